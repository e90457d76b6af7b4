/* SPDX-License-Identifier: MIT */
/* Reads events from the host, updates their ids, and drops those that the guest may not see. */
#include "cm/event_filter.h"

#include <stdlib.h>

#include "cm/binding.h"
#include "cm/cm_forward.h"
#include "cm/event_queue.h"
#include "cm/id.h"

/* A refused event, which is logged once no mutex is held. */
struct event_refusal {
	const char *event_name;
	int error;
	struct rdmaproxy_reason reason; /* empty if the error is the host's */
};

/* The state change that each result of a resolution causes. `from` is 0 for other events. */
static const struct {
	enum cm_state from;
	enum cm_state to;
} resolve_transitions[] = {
	[CM_EVENT_ADDR_RESOLVED] = { CM_STATE_ADDR_QUERY, CM_STATE_ADDR_RESOLVED },
	[CM_EVENT_ADDR_ERROR] = { CM_STATE_ADDR_QUERY, CM_STATE_ADDR_BOUND },
	[CM_EVENT_ROUTE_RESOLVED] = { CM_STATE_ROUTE_QUERY, CM_STATE_ROUTE_RESOLVED },
	[CM_EVENT_ROUTE_ERROR] = { CM_STATE_ROUTE_QUERY, CM_STATE_ADDR_RESOLVED },
	[CM_EVENT_ADDRINFO_RESOLVED] = { CM_STATE_ADDRINFO_QUERY, CM_STATE_ADDRINFO_RESOLVED },
	[CM_EVENT_ADDRINFO_ERROR] = { CM_STATE_ADDRINFO_QUERY, CM_STATE_ADDR_BOUND },
};

static void update_id_state(struct cm_id *id, uint32_t event_type)
{
	if (event_type == CM_EVENT_DISCONNECTED)
		id->state = CM_STATE_DISCONNECT;
	if (event_type == CM_EVENT_DEVICE_REMOVAL)
		id->state = CM_STATE_DEVICE_REMOVAL;
	if (event_type >= ARRAY_SIZE(resolve_transitions) ||
	    !resolve_transitions[event_type].from || !id->pending_resolve_count)
		return;

	/* The event is out of date if the guest has sent further commands without reading it. */
	if (--id->pending_resolve_count == 0 && id->state == resolve_transitions[event_type].from)
		id->state = resolve_transitions[event_type].to;
}

/* Gives -ENODEV from rdmaproxy__cm_query_binding(), or -EPERM for the peer, its reason. */
static int explain_binding_error(struct event_refusal *refusal, int error,
				 const struct cm_binding *binding)
{
	if (error == -ENODEV)
		rdmaproxy__set_reason(&refusal->reason, error, CM_FOREIGN_SOURCE_FORMAT,
				      rdmaproxy__cm_format_address(&binding->source).text);
	else if (error == -EPERM)
		rdmaproxy__set_reason(&refusal->reason, error, CM_FOREIGN_PEER_FORMAT,
				      rdmaproxy__cm_format_address(&binding->destination).text);
	return error;
}

/* Turns ADDR_RESOLVED into ADDR_ERROR if the host's route leaves through an ungranted device. */
static void check_resolved_device(struct cm_id *id, struct rdma_ucm_event_resp *response,
				  struct event_refusal *refusal)
{
	struct cm_binding binding;
	const int error = rdmaproxy__cm_verify_device(id, &binding);

	if (!error)
		return;
	refusal->event_name = "ADDR_RESOLVED";
	refusal->error = explain_binding_error(refusal, error, &binding);
	rdmaproxy__cm_unbind_device(id, &binding.source);
	response->event = CM_EVENT_ADDR_ERROR;
	response->status = (uint32_t)error;
}

/*
 * Allocates the guest's id for a CONNECT_REQUEST. The kernel has matched the request's port,
 * family, address and device with the listener's; this checks them against the guest's grants.
 */
static int create_child_id(struct cm_id *listener, struct cm_event *event,
			   struct event_refusal *refusal)
{
	struct cm_file *file = listener->file;
	struct cm_binding binding;
	struct cm_id *child;
	int error = rdmaproxy__cm_query_binding(file, event->response.id, &binding);

	if (!error && !binding.device)
		error = -ENODEV;
	if (!error && !rdmaproxy__cm_match_address(&file->base.proxy->peers, &binding.destination))
		error = -EPERM;
	if (error)
		return explain_binding_error(refusal, error, &binding);
	error = rdmaproxy__cm_alloc_id(file, listener->object.base.owner, &child, &refusal->reason);
	if (error)
		return error;
	child->object.host_handle = event->response.id;
	child->device = binding.device;
	child->is_hidden = true;
	child->state = CM_STATE_CONNECT;
	child->port_space = listener->port_space;
	child->qp_type = listener->qp_type;
	event->child_token = child->object.token;
	event->response.id = child->object.base.handle;
	rdmaproxy__cm_unlock_id(child);
	return 0;
}

/* Returns true if the guest is to get the event. event->object is NULL if it has been removed. */
static bool filter_event(struct cm_file *file, struct cm_event *event,
			 struct event_refusal *refusal)
{
	struct rdma_ucm_event_resp *response = &event->response;
	struct cm_object *object = event->object;
	const bool is_live = object && !object->id->object.base.is_destroyed;

	if (response->event == CM_EVENT_CONNECT_REQUEST) {
		refusal->event_name = "CONNECT_REQUEST";
		refusal->error =
			is_live ? create_child_id(object->id, event, refusal) : -ECONNABORTED;
		if (refusal->error)
			rdmaproxy__cm_host_destroy(file, RDMAPROXY_OBJECT_CM_ID, response->id);
		return is_live && !refusal->error;
	}
	if (!is_live)
		return false;
	if (response->event == CM_EVENT_ADDR_RESOLVED)
		check_resolved_device(object->id, response, refusal);
	update_id_state(object->id, response->event);
	response->id = object->base.handle;

	/* As in ucma_event_handler(), an id whose uid is 0 gets no events. */
	return object->id->object.uid != 0;
}

/* Allocates before it reads, so that a failed allocation loses no event. */
static int read_host_event(struct cm_file *file, struct event_refusal *refusal)
{
	struct cm_event *event = calloc(1, sizeof(*event));

	if (!event)
		return -ENOMEM;

	const struct rdma_ucm_get_event body = { .response = (uintptr_t)&event->response };
	const int error = rdmaproxy__cm_host_write(file, RDMA_USER_CM_CMD_GET_EVENT, &body,
						   sizeof(body), sizeof(event->response));
	struct cm_object *object =
		error ? NULL : rdmaproxy__cm_lock_by_token(file, event->response.uid);

	event->object = object;
	if (!error && filter_event(file, event, refusal)) {
		event->response.uid = object->uid;
		rdmaproxy__cm_append_event(event);
	} else {
		free(event);
	}
	if (object)
		rdmaproxy__cm_unlock_id(object->id);
	return error;
}

/* The number of reads is bounded, so that a flood of refused requests cannot block the caller. */
int rdmaproxy__cm_read_host_events(struct cm_file *file, size_t event_count)
{
	for (size_t read_count = 0; rdmaproxy__cm_count_events(file) < event_count; read_count++) {
		struct event_refusal refusal = { 0 };
		const int error = read_count < CM_MAX_QUEUED_EVENTS
					  ? read_host_event(file, &refusal)
					  : -EAGAIN;

		if (error)
			return error;
		if (!refusal.error)
			continue;
		rdmaproxy__cm_unlock_events(file);
		rdmaproxy__log_result(file->base.proxy, file->base.name, refusal.event_name,
				      refusal.error, refusal.reason.text);
		rdmaproxy__cm_lock_events(file);
	}
	return 0;
}
