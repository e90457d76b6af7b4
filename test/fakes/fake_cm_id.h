/* SPDX-License-Identifier: MIT */
/* The fake rdma_cm's ids, multicast groups and event queues. All need the fakes' lock. */
#ifndef FAKES_FAKE_CM_ID_H
#define FAKES_FAKE_CM_ID_H

#include "fakes/fake_cm.h"

#define FAKE_CM_NO_DEVICE FIXTURE_DEVICES

enum fake_cm_id_state {
	FAKE_CM_IDLE,
	FAKE_CM_BOUND,
	FAKE_CM_ADDR_RESOLVED,
	FAKE_CM_ROUTE_RESOLVED,
	FAKE_CM_LISTENING,
	FAKE_CM_REQUESTED,
	FAKE_CM_CONNECTED,
	FAKE_CM_DISCONNECTED,
	FAKE_CM_REMOVED
};

/* An id, or a multicast group if it has an owner. */
struct fake_cm_id {
	uint32_t handle;
	struct fake_fd *fd; /* NULL for a group */
	struct fake_cm_id *owner;
	uint64_t uid;
	uint16_t port_space;
	uint8_t tos;
	enum fake_cm_id_state state;
	enum fixture_index device;
	bool has_gid_entry; /* the kernel's dev_addr.sgid_attr */
	bool has_services;
	bool is_listener;
	uint32_t backlog;
	uint32_t group_count;
	union cm_sockaddr source;
	union cm_sockaddr destination;
};

struct fake_cm_event {
	TAILQ_ENTRY(fake_cm_event) link;
	struct fake_cm_id *id;
	struct fake_cm_id *child; /* of a CONNECT_REQUEST */
	struct rdma_ucm_event_resp response;
};

/* The `state` of an rdma_cm descriptor. */
TAILQ_HEAD(fake_cm_event_list, fake_cm_event);

/* Allocates an id in `fd`, or if that is NULL a group of `owner`. */
struct fake_cm_id *fake_cm_alloc_id(struct fake_fd *fd, struct fake_cm_id *owner, uint64_t uid);

/* Also frees its groups, its queued events and their children. */
void fake_cm_free_id(struct fake_cm_id *id);

/* Aborts unless `fd` has an id, or a group, with this handle. */
struct fake_cm_id *fake_cm_find_id(const struct fake_fd *fd, uint32_t handle, bool is_group);

/* Returns the first id whose handle is at least *cursor, and advances the cursor; or NULL. */
struct fake_cm_id *fake_cm_get_next_id(uint32_t *cursor);

/* Moves an id and its queued events to another descriptor. */
void fake_cm_move_id(struct fake_cm_id *id, struct fake_fd *destination);

struct fake_cm_event *fake_cm_queue_event(struct fake_cm_id *id, enum cm_event_type type);

/* Frees the oldest event of `fd` and returns its response, or returns -EAGAIN. */
int fake_cm_dequeue_event(struct fake_fd *fd, struct rdma_ucm_event_resp *response);

/* Sets the state, and queues the event unless the id's uid is 0. Returns 0. */
int fake_cm_enter_state(struct fake_cm_id *id, enum fake_cm_id_state state,
			enum cm_event_type type);

#endif
