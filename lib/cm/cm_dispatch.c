/* SPDX-License-Identifier: MIT */
/*
 * Handles a write() on rdma_cm: decode, lock the id, run the command's handler, unlock, reply and
 * clean up. The header is checked in the order of ucma_write(), so that the errno is the kernel's.
 */
#include "cm/cm_dispatch.h"

#include <inttypes.h>

#include "cm/cm_commands.h"
#include "cm/cm_forward.h"

/* Linux assigns this command a number, but no handler. */
static const struct cm_command get_option = { .request.name = "GET_OPTION" };

static const struct cm_command *const commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = &rdmaproxy__cm_cmd_create_id,
	[RDMA_USER_CM_CMD_DESTROY_ID] = &rdmaproxy__cm_cmd_destroy_id,
	[RDMA_USER_CM_CMD_BIND_IP] = &rdmaproxy__cm_cmd_bind_ip,
	[RDMA_USER_CM_CMD_RESOLVE_IP] = &rdmaproxy__cm_cmd_resolve_ip,
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = &rdmaproxy__cm_cmd_resolve_route,
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = &rdmaproxy__cm_cmd_query_route,
	[RDMA_USER_CM_CMD_CONNECT] = &rdmaproxy__cm_cmd_connect,
	[RDMA_USER_CM_CMD_LISTEN] = &rdmaproxy__cm_cmd_listen,
	[RDMA_USER_CM_CMD_ACCEPT] = &rdmaproxy__cm_cmd_accept,
	[RDMA_USER_CM_CMD_REJECT] = &rdmaproxy__cm_cmd_reject,
	[RDMA_USER_CM_CMD_DISCONNECT] = &rdmaproxy__cm_cmd_disconnect,
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = &rdmaproxy__cm_cmd_init_qp_attr,
	[RDMA_USER_CM_CMD_GET_EVENT] = &rdmaproxy__cm_cmd_get_event,
	[RDMA_USER_CM_CMD_GET_OPTION] = &get_option,
	[RDMA_USER_CM_CMD_SET_OPTION] = &rdmaproxy__cm_cmd_set_option,
	[RDMA_USER_CM_CMD_NOTIFY] = &rdmaproxy__cm_cmd_notify,
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = &rdmaproxy__cm_cmd_join_ip_mcast,
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = &rdmaproxy__cm_cmd_leave_mcast,
	[RDMA_USER_CM_CMD_MIGRATE_ID] = &rdmaproxy__cm_cmd_migrate_id,
	[RDMA_USER_CM_CMD_QUERY] = &rdmaproxy__cm_cmd_query,
	[RDMA_USER_CM_CMD_BIND] = &rdmaproxy__cm_cmd_bind,
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = &rdmaproxy__cm_cmd_resolve_addr,
	[RDMA_USER_CM_CMD_JOIN_MCAST] = &rdmaproxy__cm_cmd_join_mcast,
	[CM_CMD_RESOLVE_IB_SERVICE] = &rdmaproxy__cm_cmd_resolve_ib_service,
	[CM_CMD_WRITE_CM_EVENT] = &rdmaproxy__cm_cmd_write_cm_event,
};

static int decode_header(struct cm_request *request, const struct rdma_ucm_cmd_hdr *header,
			 uint64_t length)
{
	struct rdmaproxy_call *call = &request->call;

	if (header->cmd >= ARRAY_SIZE(commands))
		return rdmaproxy__refuse(call, -EINVAL, "cmd %u has no table entry", header->cmd);

	const struct cm_command *command = commands[header->cmd];

	request->command_number = header->cmd;
	request->command = command;
	call->name = command->request.name;
	if (sizeof(*header) + header->in > length)
		return rdmaproxy__refuse(call, -EINVAL,
					 "in %u exceeds the %" PRIu64 " bytes after the header",
					 header->in, length - sizeof(*header));
	if (!command->request.size)
		return rdmaproxy__refuse(call, -ENOSYS, "Linux does not implement this command");
	if (header->in < command->request.min_size)
		return rdmaproxy__refuse(call, -EINVAL, "in %u is below the minimum of %u",
					 header->in, command->request.min_size);
	if (header->out < command->response.min_size)
		return rdmaproxy__refuse(call, -ENOSPC, "out %u is below the minimum of %u",
					 header->out, command->response.min_size);
	if (command->flags & CM_NEEDS_ADDRINFO)
		return rdmaproxy__cm_host_probe_addrinfo(request->file);
	return 0;
}

/* Replaces the guest's response pointer in the body by the address of a staging buffer. */
static int stage_response(struct cm_request *request, uint16_t out_size)
{
	const struct cm_command *command = request->command;
	const struct rdmaproxy_attr *spec = &command->response;
	uint8_t *pointer = (uint8_t *)request->body + command->response_pointer_offset;
	uint16_t size = MIN(out_size, spec->size);

	if (!spec->min_size) /* MIGRATE_ID writes its response whatever `out` says */
		size = spec->size;
	else if (command->has_unbounded_response && command->has_unbounded_response(request->body))
		size = out_size;
	request->response =
		rdmaproxy__add_arg(&request->call, spec, load_integer(pointer, sizeof(uint64_t)),
				   NULL, size, spec->size);
	if (!request->response)
		return -ENOMEM;
	request->response->is_written = true;
	store_integer(pointer, sizeof(uint64_t), (uintptr_t)request->response->bytes);
	return 0;
}

static int decode_request(struct cm_request *request, uint64_t address, uint64_t length)
{
	struct rdmaproxy_call *call = &request->call;
	struct cm_message message;

	if (length < sizeof(message.header))
		return rdmaproxy__refuse(call, -EINVAL,
					 "length %" PRIu64 " is below the header's %zu bytes",
					 length, sizeof(message.header));

	const int64_t copied = rdmaproxy__read_header(call, &message, address,
						      sizeof(message.header), sizeof(message));
	int error = copied < 0 ? (int)copied : decode_header(request, &message.header, length);

	if (error)
		return error;

	const struct rdmaproxy_attr *spec = &request->command->request;
	const uint16_t size =
		spec->min_size && message.header.in < spec->size ? spec->min_size : spec->size;
	const bool is_copied = sizeof(message.header) + size <= (size_t)copied;
	struct arg *body = rdmaproxy__add_arg(call, spec, address + sizeof(message.header),
					      is_copied ? message.body : NULL, size, spec->size);

	if (!body)
		return -ENOMEM;
	request->body = body->bytes;
	error = rdmaproxy__copy_in_args(call);
	if (!error)
		error = rdmaproxy__check_args(call, body, 1);
	if (!error)
		error = rdmaproxy__translate_fields(call);
	if (!error && request->command->response.size)
		error = stage_response(request, message.header.out);
	if (!error)
		error = rdmaproxy__prepare_reply(
			call, (struct rdmaproxy_span){ 0 },
			request->command->flags & CM_IS_UNDOABLE ? RDMAPROXY_REPLY_UNDOABLE : 0);
	return error;
}

/* Locks the object that `field` names, and replaces the guest's handle by the host's. */
static int translate_target(struct cm_request *request, const struct rdmaproxy_field *field)
{
	uint8_t *handle = (uint8_t *)request->body + field->offset;
	int error = rdmaproxy__cm_lock_target(request, request->file, field->type,
					      load_integer(handle, field->size));

	if (error)
		return error;
	store_integer(handle, field->size, request->object->host_handle);
	if (request->command->flags & CM_NEEDS_DEVICE)
		error = rdmaproxy__cm_check_device(request);
	if (!error && request->command->flags & CM_STARTS_RESOLVE)
		error = rdmaproxy__cm_check_resolve_limit(request);
	return error;
}

static int run_command(struct cm_request *request)
{
	const struct cm_command *command = request->command;
	const struct rdmaproxy_field *first_field = command->request.fields;
	int error = first_field->type ? translate_target(request, first_field) : 0;

	if (!error)
		error = command->handle ? command->handle(request)
					: rdmaproxy__cm_forward_request(request);
	if (!error && command->next_state)
		request->id->state = command->next_state;
	if (!error && command->flags & CM_STARTS_RESOLVE)
		request->id->pending_resolve_count++;
	rdmaproxy__cm_unlock_target(request);
	return error;
}

int64_t rdmaproxy__cm_write(struct rdmaproxy_file *base, void *task, uint64_t address,
			    uint64_t length)
{
	struct cm_request request;

	memset(&request, 0, offsetof(struct cm_request, call));
	request.file = (struct cm_file *)base;
	rdmaproxy__begin_call(&request.call, base, NULL, task);

	int error = decode_request(&request, address, length);

	if (!error)
		error = run_command(&request);
	if (!error)
		error = rdmaproxy__copy_out_args(&request.call);
	if (request.cleanup)
		request.cleanup(&request, !error);
	return rdmaproxy__end_call(&request.call, error ? error : (int64_t)length);
}
