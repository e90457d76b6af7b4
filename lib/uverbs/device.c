/* SPDX-License-Identifier: MIT */
/* The device and its context: GET_CONTEXT, the async event file, and device and port queries. */
#include "uverbs/message.h"
#include "uverbs/spec.h"

enum {
	NEWER_UVERBS_METHOD_QUERY_PORT_SPEED = 7,
	NEWER_UVERBS_ATTR_QUERY_PORT_SPEED_PORT_NUM = 0,
	NEWER_UVERBS_ATTR_QUERY_PORT_SPEED_RESP = 1,
	QUERY_PORT_RESPONSE_SIZE = 48 /* struct ib_uverbs_query_port_resp_ex in Linux 6.1 */
};

static void mark_context_created(struct rdmaproxy_call *call)
{
	struct uverbs_file *file = to_uverbs_file(call->file);

	file->context_owner = rdmaproxy__get_task_id(call->proxy, call->task);
	file->has_context = true;
}

/*
 * Linux 7.2 reads INVOKE_WRITE's WRITE_CMD attribute as GET_CONTEXT's list of
 * capability descriptors, and fails. So the command is sent as the two methods that replace it. The
 * first async event file becomes the context's default, as it does with the command.
 */
static int forward_get_context(struct rdmaproxy_call *call)
{
	struct arg *core_out = rdmaproxy__find_arg(call, UVERBS_ATTR_CORE_OUT);
	struct arg *uhw_out = rdmaproxy__find_arg(call, UVERBS_ATTR_UHW_OUT);
	const struct arg *uhw_in = rdmaproxy__find_arg(call, UVERBS_ATTR_UHW_IN);
	struct ib_uverbs_get_context_resp *response = (void *)core_out->bytes;
	const struct ib_uverbs_attr *fd_attr;
	union ioctl_message message;
	int error;

	begin_message(&message, call->file, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT);
	append_output(&message, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS,
		      &response->num_comp_vectors, sizeof(response->num_comp_vectors));
	if (uhw_in)
		append_input(&message, UVERBS_ATTR_UHW_IN, uhw_in->bytes, uhw_in->length);
	if (uhw_out)
		append_output(&message, UVERBS_ATTR_UHW_OUT, uhw_out->bytes, uhw_out->length);
	error = send_message(&message, call->file);
	if (error)
		return error;
	core_out->is_written = true;
	if (uhw_out)
		uhw_out->is_written = true;

	/* The context exists from here on, so the `done` hooks must run even after a failure. */
	begin_message(&message, call->file, UVERBS_OBJECT_ASYNC_EVENT,
		      UVERBS_METHOD_ASYNC_EVENT_ALLOC);
	fd_attr = append_attr(&message, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, 0, 0);
	call->override_errno = send_message(&message, call->file);
	response->async_fd = call->override_errno ? UINT32_MAX : fd_attr->data;
	return 0;
}

static void hide_capabilities(struct rdmaproxy_call *call)
{
	struct ib_uverbs_query_device_resp *response =
		rdmaproxy_call_attr(call, UVERBS_ATTR_CORE_OUT, &(size_t){ 0 });

	response->device_cap_flags &= ~rdmaproxy__get_hidden_capabilities(call->proxy);
}

static void hide_extended_capabilities(struct rdmaproxy_call *call)
{
	const uint32_t allow = call->proxy->allow;
	struct ib_uverbs_ex_query_device_resp *response =
		rdmaproxy_call_attr(call, UVERBS_ATTR_CORE_OUT, &(size_t){ 0 });

	hide_capabilities(call);
	response->device_cap_flags_ex &= ~rdmaproxy__get_hidden_capabilities(call->proxy);
	response->odp_caps = (struct ib_uverbs_odp_caps){ 0 };
	response->xrc_odp_caps = 0;
	response->raw_packet_caps &=
		allow & RDMAPROXY_ALLOW_RAW ? ~IB_UVERBS_RAW_PACKET_CAP_DELAY_DROP : 0;
	if (!(allow & RDMAPROXY_ALLOW_DEVICE_MEMORY))
		response->max_dm_size = 0;
}

/* INVOKE_WRITE has no spec: it is a transport, which decode_ioctl.c turns into a write command. */
/* clang-format off */
const struct rdmaproxy_method rdmaproxy__device_specs[] = {
	{ "GET_CONTEXT", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT,
	  .verb = RDMAPROXY_VERB_GET_CONTEXT, .has_uhw = true, .done = mark_context_created,
	  .attrs = RDMAPROXY_ATTRS(
		RDMAPROXY_OUT("NUM_COMP_VECTORS", UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, 0, 4,
			      RDMAPROXY_VALUE),
		RDMAPROXY_OUT("CORE_SUPPORT", UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, 0, 8,
			      RDMAPROXY_VALUE)) },
	{ "GET_CONTEXT", WRITE_COMMAND, IB_USER_VERBS_CMD_GET_CONTEXT,
	  .verb = RDMAPROXY_VERB_GET_CONTEXT, .has_uhw = true,
	  .forward = forward_get_context, .done = mark_context_created,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_get_context, RDMAPROXY_FIELD(ib_uverbs_get_context, response,
							       RDMAPROXY_ZERO)),
		CORE_OUT(ib_uverbs_get_context_resp,
			RDMAPROXY_FIELD(ib_uverbs_get_context_resp, async_fd,
					RDMAPROXY_NEW_EVENT_FILE,
					.type = UVERBS_OBJECT_ASYNC_EVENT))) },
	{ "QUERY_CONTEXT", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT,
	  .verb = RDMAPROXY_VERB_QUERY_CONTEXT,
	  .attrs = RDMAPROXY_ATTRS(
		RDMAPROXY_OUT("NUM_COMP_VECTORS", UVERBS_ATTR_QUERY_CONTEXT_NUM_COMP_VECTORS, 0, 4,
			      RDMAPROXY_VALUE),
		RDMAPROXY_OUT("CORE_SUPPORT", UVERBS_ATTR_QUERY_CONTEXT_CORE_SUPPORT, 0, 8,
			      RDMAPROXY_VALUE)) },
	{ "ASYNC_EVENT_ALLOC", UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("FD_HANDLE", UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE,
			    RDMAPROXY_NEW_EVENT_FILE, UVERBS_OBJECT_ASYNC_EVENT)) },
	{ "INFO_HANDLES", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES,
	  .attrs = RDMAPROXY_ATTRS(
		RDMAPROXY_IN("OBJECT_ID", UVERBS_ATTR_INFO_OBJECT_ID, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE),
		RDMAPROXY_OUT("TOTAL_HANDLES", UVERBS_ATTR_INFO_TOTAL_HANDLES, 0, 4,
			      RDMAPROXY_VALUE),
		RDMAPROXY_BUFFER("HANDLES_LIST", UVERBS_ATTR_INFO_HANDLES_LIST, RDMAPROXY_ATTR_OUT,
				 0, 4, RDMAPROXY_ANY_SIZE)) },

	{ "QUERY_DEVICE", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_DEVICE,
	  .verb = RDMAPROXY_VERB_QUERY_DEVICE, .done = hide_capabilities,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_query_device, RDMAPROXY_FIELD(ib_uverbs_query_device, response,
								RDMAPROXY_ZERO)),
		PLAIN_CORE_OUT(ib_uverbs_query_device_resp)) },
	{ "EX_QUERY_DEVICE", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
	  .verb = RDMAPROXY_VERB_QUERY_DEVICE, .done = hide_extended_capabilities,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_ex_query_device,
			RDMAPROXY_FIELD(ib_uverbs_ex_query_device, comp_mask, RDMAPROXY_FLAGS,
					.error = EINVAL)),
		CORE_OUT_SIZED(RDMAPROXY_END(ib_uverbs_ex_query_device_resp, response_length),
			       sizeof(struct ib_uverbs_ex_query_device_resp), NULL)) },

	{ "QUERY_PORT", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT,
	  .attrs = RDMAPROXY_ATTRS(
		RDMAPROXY_IN("PORT_NUM", UVERBS_ATTR_QUERY_PORT_PORT_NUM, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE),
		RDMAPROXY_BUFFER("RESP", UVERBS_ATTR_QUERY_PORT_RESP, RDMAPROXY_ATTR_OUT,
				 RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE,
				 QUERY_PORT_RESPONSE_SIZE, QUERY_PORT_RESPONSE_SIZE)) },
	{ "QUERY_PORT", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_PORT,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_query_port,
			RDMAPROXY_FIELD(ib_uverbs_query_port, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_query_port, port_num, RDMAPROXY_VALUE)),
		PLAIN_CORE_OUT(ib_uverbs_query_port_resp)) },
	{ "QUERY_PORT_SPEED", UVERBS_OBJECT_DEVICE, NEWER_UVERBS_METHOD_QUERY_PORT_SPEED,
	  .attrs = RDMAPROXY_ATTRS(
		RDMAPROXY_IN("PORT_NUM", NEWER_UVERBS_ATTR_QUERY_PORT_SPEED_PORT_NUM,
			     RDMAPROXY_REQUIRED, 8, RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP", NEWER_UVERBS_ATTR_QUERY_PORT_SPEED_RESP, RDMAPROXY_REQUIRED,
			      8, RDMAPROXY_VALUE)) },
	{ .name = NULL },
};
/* clang-format on */
