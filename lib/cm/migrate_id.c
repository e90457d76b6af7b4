/* SPDX-License-Identifier: MIT */
/* MIGRATE_ID, which moves an id from another file to the one that the command is written to. */
#include "cm/cm_commands.h"
#include "cm/cm_forward.h"
#include "cm/event_queue.h"
#include "cm/id.h"

static int restart_listener(struct cm_id *id, const union cm_address *address)
{
	const struct rdma_ucm_listen body = { .id = id->object.host_handle,
					      .backlog = id->backlog };
	struct cm_binding binding;
	int error = rdmaproxy__cm_host_bind(id->file, id->object.host_handle, address);

	if (!error)
		error = rdmaproxy__cm_verify_device(id, &binding);
	if (!error)
		error = rdmaproxy__cm_host_write(id->file, RDMA_USER_CM_CMD_LISTEN, &body,
						 sizeof(body), 0);
	return error;
}

/*
 * ucma_migrate_id() moves a listener's queued requests but leaves their child ids in the old file,
 * whose close then frees them while the events still point to them. So the host id is recreated
 * instead. If that fails, the id stays in its file and is marked as destroyed.
 */
static int migrate_listener(struct cm_id *id, struct cm_file *destination)
{
	struct cm_file *source = id->file;
	struct cm_binding binding;
	int error = rdmaproxy__cm_query_binding(source, id->object.host_handle, &binding);

	if (error || destination == source)
		return error;
	rdmaproxy__cm_reject_queued_requests(id);
	error = rdmaproxy__cm_recreate_host_id(id, destination);
	if (!error)
		error = restart_listener(id, &binding.source);
	id->state = CM_STATE_LISTEN;
	if (!error)
		return 0;
	if (!id->object.base.is_destroyed)
		rdmaproxy__cm_host_destroy(destination, RDMAPROXY_OBJECT_CM_ID,
					   id->object.host_handle);
	id->object.base.is_destroyed = true;
	rdmaproxy__cm_move_id(id, source);
	return error;
}

static int migrate_id(struct cm_request *request)
{
	struct rdma_ucm_migrate_id *body = request->body;
	struct cm_id *id = request->id;

	store_integer(request->response->bytes, sizeof(uint32_t), id->object.events_reported);
	if (id->state == CM_STATE_LISTEN && id->file != request->file && id->groups.first)
		return rdmaproxy__refuse(&request->call, -EBUSY,
					 "id %u is a listener with multicast groups", body->id);
	if (id->state == CM_STATE_LISTEN)
		return migrate_listener(id, request->file);

	uint32_t host_events_reported; /* unused: it includes the events that were filtered out */

	*body = (struct rdma_ucm_migrate_id){ .response = (uintptr_t)&host_events_reported,
					      .id = id->object.host_handle,
					      .fd = id->file->base.host_fd };

	const int error = rdmaproxy__cm_forward_request(request);

	if (!error)
		rdmaproxy__cm_move_id(id, request->file);
	return error;
}

static int lock_and_migrate(struct cm_request *request, struct cm_file *source, uint32_t handle)
{
	const bool is_source_first = (uintptr_t)source < (uintptr_t)request->file;
	struct cm_file *first = is_source_first ? source : request->file;
	struct cm_file *second = is_source_first ? request->file : source;

	rdmaproxy__cm_lock_events(first);
	if (second != first)
		rdmaproxy__cm_lock_events(second);

	int error = rdmaproxy__cm_lock_target(request, source, RDMAPROXY_OBJECT_CM_ID, handle);

	if (!error)
		error = migrate_id(request);

	/* The caller may drop the last reference to `source`, which locks each id still in it. */
	rdmaproxy__cm_unlock_target(request);
	if (second != first)
		rdmaproxy__cm_unlock_events(second);
	rdmaproxy__cm_unlock_events(first);
	return error;
}

static int handle_migrate_id(struct cm_request *request)
{
	const struct rdma_ucm_migrate_id *body = request->body;
	const int32_t fd = (int32_t)body->fd;
	struct rdmaproxy_call *call = &request->call;
	struct rdmaproxy_file *source;
	int error = -EBADF;

	if (call->proxy->callbacks.find_file)
		error = call->proxy->callbacks.find_file(call->task, fd, &source);
	if (error)
		return rdmaproxy__refuse(call, error == -EBADF ? -ENOENT : error,
					 "fd %d is not an open RDMA file", fd);
	if (source->ops == request->file->base.ops && source->proxy == call->proxy)
		error = lock_and_migrate(request, (struct cm_file *)source, body->id);
	else
		error = rdmaproxy__refuse(call, -EINVAL,
					  "fd %d is not an rdma_cm file of this guest", fd);
	rdmaproxy_close(source);
	return error;
}

/* The id is in the other file, so the handler locks it. */
const struct cm_command rdmaproxy__cm_cmd_migrate_id = {
	CM_REQUEST("MIGRATE_ID", rdma_ucm_migrate_id,
		   RDMAPROXY_FIELD(rdma_ucm_migrate_id, id, RDMAPROXY_VALUE),
		   RDMAPROXY_FIELD(rdma_ucm_migrate_id, fd, RDMAPROXY_VALUE)),
	CM_RESPONSE(rdma_ucm_migrate_id, 0, sizeof(struct rdma_ucm_migrate_resp)),
	.handle = handle_migrate_id,
};
