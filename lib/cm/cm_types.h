/* SPDX-License-Identifier: MIT */
/*
 * A guest's rdma_cm files, ids, multicast groups and events.
 *
 * The guest names an id by a handle that the library allocates, because the host's id can be
 * recreated or revoked while the guest's remains. The host is given a token as the id's uid, so
 * that each event identifies its id whatever uid the guest chose.
 *
 * Commands on one id wait for each other, as in ucma.c: librdmacm lets a destroy race with a query,
 * and does not handle EBUSY. The lock order is:
 *
 *	cm_file.event_mutex    of two files, the one at the lower address first
 *	cm_id.mutex            a listener's before its child's
 *	cm_id_table.lock       never held across a host call
 *
 * No callback runs under any of them.
 */
#ifndef CM_CM_TYPES_H
#define CM_CM_TYPES_H

#include "cm/sockaddr.h"
#include "object/object.h"

enum {
	CM_OPTION_COUNT = RDMA_OPTION_ID_ACK_TIMEOUT + 1,
	CM_MAX_QUEUED_EVENTS = 4096 /* in the library, for one file */
};

/* An id or a multicast group. The id's mutex guards both. */
struct cm_object {
	struct object base;
	struct cm_id *id; /* this id, or the one that joined this group */
	uint64_t token;   /* the host's uid; written under the table's lock too */
	uint64_t uid;     /* the guest's */
	uint32_t host_handle;
	uint32_t events_reported; /* delivered to the guest, which waits to acknowledge them all */
	struct list_node group_link;
};

/* An event that the guest has yet to read. */
struct cm_event {
	struct list_node file_link;
	struct list_node id_link;
	struct cm_object *object; /* whose events_reported will count it */
	uint64_t child_token;     /* the new id of a CONNECT_REQUEST; otherwise 0 */
	struct rdma_ucm_event_resp response;
};

/* An option of level RDMA_OPTION_ID, saved so that it can be set on a recreated host id. */
struct cm_option {
	uint8_t value[sizeof(int32_t)];
	uint8_t length; /* 0 if the guest has not set it */
};

struct cm_id {
	struct cm_object object;
	struct cm_id_table *table;
	_Atomic uint32_t reference_count; /* the table's, and one per holder or waiter of `mutex` */

	/* Guards the rest. `file`, `file_link` and `position` also take the table's lock to write.
	 */
	pthread_mutex_t mutex;
	struct cm_file *file;
	struct list_node file_link;
	uint64_t position;     /* increases along file->ids */
	struct device *device; /* set once the host id is verified to be on a granted device */
	bool is_hidden;        /* a child whose CONNECT_REQUEST the guest has not read */
	enum cm_state state; /* no command returns it, so it is derived from commands and events */
	uint16_t port_space;
	uint8_t qp_type;
	uint32_t qp_number;
	uint32_t backlog;
	uint32_t
		pending_resolve_count; /* resolutions whose event has not been read from the host */
	struct cm_option options[CM_OPTION_COUNT];
	struct linked_list groups;
	struct linked_list events;
	struct cm_event removal_event; /* preallocated, so that revocation cannot fail */
};

/* One for all the files of a guest, because an id keeps its handle when it migrates. */
struct cm_id_table {
	struct rdmaproxy *proxy;
	size_t file_count; /* guarded by proxy->lock */

	pthread_mutex_t lock;       /* guards the rest, and the lists of each file */
	struct cm_object **objects; /* indexed by handle */
	size_t capacity;
	size_t object_count;
	uint32_t next_handle;
	uint64_t last_serial; /* the source of tokens and positions */
};

struct cm_file {
	struct rdmaproxy_file base;
	struct cm_id_table *table;
	atomic_bool has_addrinfo_commands; /* set once the host is known to have them */

	/* Guarded by table->lock. */
	struct linked_list ids;
	struct cm_id *cursor; /* the id before the last one found, so that a walk is linear */
	struct linked_list events;
	size_t event_count;

	pthread_mutex_t event_mutex; /* held to read or add events, which keeps them in order */
	bool is_eventfd_signaled;    /* guarded by event_mutex */
};

#endif
