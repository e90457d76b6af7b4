/* SPDX-License-Identifier: MIT */
/* The lifetime, lookup and locking of ids and multicast groups. cm_types.h has the lock order. */
#ifndef CM_ID_H
#define CM_ID_H

#include "cm/cm_types.h"

/* Returns the guest's table, which its first rdma_cm file allocates; NULL if out of memory. */
struct cm_id_table *rdmaproxy__cm_get_id_table(struct rdmaproxy *proxy);
void rdmaproxy__cm_put_id_table(struct cm_id_table *table);

/* These two charge the quota and allocate a handle, but nothing on the host. The id is locked. */
int rdmaproxy__cm_alloc_id(struct cm_file *file, uint64_t owner, struct cm_id **id,
			   struct rdmaproxy_reason *reason);
int rdmaproxy__cm_alloc_group(struct cm_id *id, struct cm_object **group,
			      struct rdmaproxy_reason *reason);

/*
 * These lock an id and take a reference to it, or return NULL if there is no match. The first two
 * lock object->id, which can be in any file of the guest.
 */
struct cm_object *rdmaproxy__cm_lock_by_handle(struct cm_file *file, uint32_t handle);
struct cm_object *rdmaproxy__cm_lock_by_token(struct cm_file *file, uint64_t token);

/* Locks the file's first id whose position is at least `position`. */
struct cm_id *rdmaproxy__cm_lock_by_position(struct cm_file *file, uint64_t position);

/* Returns the file's oldest event and locks its id. Needs the event mutex. */
struct cm_event *rdmaproxy__cm_lock_first_event(struct cm_file *file);

/* Also drops the reference, which frees an id that has been removed. */
void rdmaproxy__cm_unlock_id(struct cm_id *id);

/* The rest need the id's mutex, and leave it locked. */

/* Gives the id a new token, so that events of its former host id no longer match it. */
void rdmaproxy__cm_renew_token(struct cm_id *id);

/* Moves an id and its queued events to another file. Needs the event mutex of both files. */
void rdmaproxy__cm_move_id(struct cm_id *id, struct cm_file *destination);

/* Frees a listener's queued CONNECT_REQUEST events, and rejects them by destroying their ids. */
void rdmaproxy__cm_reject_queued_requests(struct cm_id *id);

/* Removes an id or group that the host no longer has, with its events, groups and hidden children.
 */
void rdmaproxy__cm_remove_object(struct cm_object *object);

/* Destroys an id or group on the host, and then removes it. */
void rdmaproxy__cm_destroy_object(struct cm_object *object);

#endif
