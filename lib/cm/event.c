/* SPDX-License-Identifier: MIT */
/*
 * GET_EVENT and WRITE_CM_EVENT. Only the events that the guest reads count in events_reported, so
 * rdma_destroy_id() never waits for the acknowledgement of one that was filtered out.
 */
#include <stdlib.h>

#include "cm/cm_commands.h"
#include "cm/event_filter.h"
#include "cm/event_queue.h"
#include "cm/id.h"

/* A multicast event counts for both the group and its id. */
static void adjust_events_reported(struct cm_object *object, int delta)
{
	object->events_reported += delta;
	if (object != &object->id->object)
		object->id->object.events_reported += delta;
}

/* Returns false if the event's object has been removed or has migrated meanwhile. */
static bool requeue_event(struct cm_request *request)
{
	struct cm_file *file = request->file;

	rdmaproxy__cm_lock_events(file);

	struct cm_object *object = rdmaproxy__cm_lock_by_token(file, request->token);
	const bool is_in_file = object && object->id->file == file;

	if (is_in_file)
		rdmaproxy__cm_prepend_event(request->event ? request->event
							   : &object->id->removal_event);
	if (object) {
		adjust_events_reported(object, -1);
		rdmaproxy__cm_unlock_id(object->id);
	}
	rdmaproxy__cm_unlock_events(file);
	return is_in_file;
}

/* As in the kernel, an event that cannot be copied to the guest stays first in the queue. */
static void free_or_requeue_event(struct cm_request *request, bool is_replied)
{
	if (is_replied || !requeue_event(request))
		free(request->event);
}

/* Counts the event before the reply, so that a concurrent rdma_destroy_id() waits for it. */
static void deliver_event(struct cm_request *request, struct cm_event *event)
{
	struct cm_object *object = event->object;
	struct cm_object *child = rdmaproxy__cm_lock_by_token(request->file, event->child_token);

	if (child) {
		child->id->is_hidden = false;
		rdmaproxy__cm_unlock_id(child->id);
	}
	memcpy(request->response->bytes, &event->response, sizeof(event->response));
	request->call.starts_results = true;
	rdmaproxy__cm_trace_value(request, "id", event->response.id);
	rdmaproxy__cm_trace_value(request, "event", event->response.event);
	rdmaproxy__cm_trace_value(request, "status", (int32_t)event->response.status);
	request->event = event == &object->id->removal_event ? NULL : event;
	request->token = object->token;
	request->cleanup = free_or_requeue_event;
	adjust_events_reported(object, 1);
	rdmaproxy__cm_dequeue_event(event);
}

static int handle_get_event(struct cm_request *request)
{
	struct cm_file *file = request->file;
	struct cm_event *event = NULL;
	int error = 0;

	rdmaproxy__cm_lock_events(file);
	while (!error && !(event = rdmaproxy__cm_lock_first_event(file)))
		error = rdmaproxy__cm_read_host_events(file, 1);
	if (event) {
		deliver_event(request, event);
		rdmaproxy__cm_unlock_id(event->object->id);
	}
	rdmaproxy__cm_unlock_events(file);
	return error;
}

const struct cm_command rdmaproxy__cm_cmd_get_event = {
	CM_REQUEST("GET_EVENT", rdma_ucm_get_event, { .name = NULL }),
	CM_RESPONSE(rdma_ucm_get_event, offsetof(struct rdma_ucm_event_resp, reserved),
		    sizeof(struct rdma_ucm_event_resp)),
	.flags = CM_IS_UNDOABLE,
	.handle = handle_get_event,
};

static int queue_user_event(struct cm_request *request, const struct cm_write_cm_event *body)
{
	struct cm_object *object = request->object;

	if (!object->uid)
		return rdmaproxy__refuse(&request->call, -EINVAL, "id %u has uid 0", body->id);
	if (rdmaproxy__cm_count_events(request->file) >= CM_MAX_QUEUED_EVENTS)
		return rdmaproxy__refuse(&request->call, -ENOMEM,
					 "the file is at the limit of %d unread events",
					 CM_MAX_QUEUED_EVENTS);

	struct cm_event *event = calloc(1, sizeof(*event));

	if (!event)
		return rdmaproxy__refuse(&request->call, -ENOMEM, OUT_OF_MEMORY);
	event->object = object;
	event->response.uid = object->uid;
	event->response.id = body->id;
	event->response.event = body->event;
	event->response.status = body->status;
	memcpy(&event->response.param, &body->param.arg, sizeof(body->param.arg));
	rdmaproxy__cm_append_event(event);
	return 0;
}

/*
 * The event is queued in the library, behind all that the host has now. The kernel would queue such
 * events without limit, and lose them if the host id were recreated.
 */
static int handle_write_cm_event(struct cm_request *request)
{
	const struct cm_write_cm_event *body = request->body;

	if (body->event != CM_EVENT_USER && body->event != CM_EVENT_INTERNAL)
		return rdmaproxy__refuse(&request->call, -EINVAL,
					 "event %u, expected %d (USER) or %d (INTERNAL)",
					 body->event, CM_EVENT_USER, CM_EVENT_INTERNAL);
	rdmaproxy__cm_lock_events(request->file);

	int error = rdmaproxy__cm_read_host_events(request->file, CM_MAX_QUEUED_EVENTS);

	if (!error || error == -EAGAIN)
		error = rdmaproxy__cm_lock_target(request, request->file, RDMAPROXY_OBJECT_CM_ID,
						  body->id);
	if (!error)
		error = queue_user_event(request, body);
	rdmaproxy__cm_unlock_target(request);
	rdmaproxy__cm_unlock_events(request->file);
	return error;
}

/* The handler locks the id, because the event mutex comes first in the lock order. */
const struct cm_command rdmaproxy__cm_cmd_write_cm_event = {
	CM_REQUEST("WRITE_CM_EVENT", cm_write_cm_event,
		   RDMAPROXY_FIELD(cm_write_cm_event, id, RDMAPROXY_VALUE),
		   RDMAPROXY_FIELD(cm_write_cm_event, event, RDMAPROXY_VALUE)),
	.flags = CM_NEEDS_ADDRINFO,
	.handle = handle_write_cm_event,
};
