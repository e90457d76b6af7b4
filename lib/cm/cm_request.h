/* SPDX-License-Identifier: MIT */
/* The table entry of an rdma_cm command, a request in progress, and what handlers share. */
#ifndef CM_CM_REQUEST_H
#define CM_CM_REQUEST_H

#include "cm/binding.h"
#include "request/guest_copy.h"

struct cm_request {
	struct cm_file *file;
	uint32_t command_number;
	const struct cm_command *command;
	void *body;               /* the staged copy, with the host's handle and response address */
	struct arg *response;     /* NULL if the command has none */
	struct cm_object *object; /* the id or group that the request names */
	struct cm_id *id;         /* that id, or the group's. Locked until the handler returns */

	/* Runs last, with no mutex held. `is_replied` is false if the guest was given an error. */
	void (*cleanup)(struct cm_request *request, bool is_replied);
	uint64_t token;         /* for cleanup: of the new object, or of the event's object */
	struct cm_event *event; /* for cleanup: the event read, unless it is a removal_event */
	struct object_ref qp;   /* for cleanup: the QP of a connect or accept */
	struct rdmaproxy_call call;
};

enum cm_command_flag {
	CM_NEEDS_DEVICE = 1 << 0,      /* EINVAL unless the id is on a granted device */
	CM_STARTS_RESOLVE = 1 << 1,    /* the host queues an event, and the guest can repeat it */
	CM_ALLOWS_NO_HOST_ID = 1 << 2, /* works after the device was revoked */
	CM_NEEDS_ADDRINFO = 1 << 3,    /* EINVAL unless the host kernel has the command */
	CM_IS_UNDOABLE = 1 << 4,       /* its cleanup undoes it if the reply fails */
};

struct cm_command {
	/*
	 * With a min_size, the body is as long as the header says; otherwise it is read in full. If
	 * the first field has a `type`, it is the handle of the object to lock.
	 */
	struct rdmaproxy_attr request;
	struct rdmaproxy_attr response;
	uint16_t response_pointer_offset;
	uint8_t flags;      /* enum cm_command_flag */
	uint8_t next_state; /* enum cm_state that the id enters on success, unless 0 */

	/* True if this request's response can fill all of `out`, even past response.size. */
	bool (*has_unbounded_response)(const void *body);

	/* Checks and forwards the request. NULL stands for rdmaproxy__cm_forward_request(). */
	int (*handle)(struct cm_request *request);
};

/* Initializers of a cm_command: its name, struct and fields; its response; the field of its id. */
#define CM_REQUEST(name_, tag, ...)                                  \
	.request.name = (name_), .request.size = sizeof(struct tag), \
	.request.fields = RDMAPROXY_FIELDS(__VA_ARGS__)
#define CM_RESPONSE(tag, min_size_, max_size_)                                                    \
	.response = RDMAPROXY_BUFFER("response", 0, RDMAPROXY_ATTR_OUT, 0, min_size_, max_size_), \
	.response_pointer_offset = offsetof(struct tag, response)
#define CM_ID_FIELD(tag) RDMAPROXY_FIELD(tag, id, RDMAPROXY_VALUE, .type = RDMAPROXY_OBJECT_CM_ID)

/* Locks the object that has `handle` in `file`, and sets request->object and request->id. */
int rdmaproxy__cm_lock_target(struct cm_request *request, struct cm_file *file,
			      uint16_t object_type, uint32_t handle);

/* Unlocks request->id, if it is set. */
void rdmaproxy__cm_unlock_target(struct cm_request *request);

/* These refuse unless the id is on a granted device, is below its limit, or may reach `peer`. */
int rdmaproxy__cm_check_device(struct cm_request *request);
int rdmaproxy__cm_check_resolve_limit(struct cm_request *request);
int rdmaproxy__cm_check_peer(struct cm_request *request, const union cm_address *peer);

/*
 * Refuses with ENODEV an id that is on an Ethernet port, but not on an entry of its GID table. The
 * id must have a device. Fills in `binding`.
 */
int rdmaproxy__cm_require_gid_entry(struct cm_request *request, struct cm_binding *binding);

/* Refuses with EINVAL an address field that rdmaproxy__cm_parse_address() rejects. */
int rdmaproxy__cm_parse_address_field(struct cm_request *request, const char *name,
				      const void *field, size_t field_size,
				      union cm_address *address);

/* Writes the staged request to the host. */
int rdmaproxy__cm_forward_request(struct cm_request *request);

/*
 * Completes CREATE_ID or a join, given the host's result in `error`. On success the response is the
 * handle of `object`, which is destroyed again if the reply fails. Otherwise `object` is removed.
 */
int rdmaproxy__cm_finish_create(struct cm_request *request, struct cm_object *object, int error);

/* The handler of DESTROY_ID and LEAVE_MCAST. */
int rdmaproxy__cm_handle_destroy(struct cm_request *request);

/* Adds a value to the trace, if that is enabled. */
void rdmaproxy__cm_trace_value(struct cm_request *request, const char *name, int64_t value);

#endif
