/* SPDX-License-Identifier: MIT */
/* Completion queues and completion channels. */
#include <inttypes.h>

#include "uverbs/spec.h"

enum {
	CQ_FLAGS_SUPPORTED =
		IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN,
	IB_CQ_MODERATE = 1 << 0 /* from the kernel's include/rdma/ib_verbs.h */
};

enum {
	NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_VA = 8,
	NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_LENGTH,
	NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_FD,
	NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_OFFSET,
	NEWER_UVERBS_ATTR_CREATE_CQ_BUF_UMEM
};

/* The kernel writes as many completions as were requested, whatever the response length is. */
static int check_poll_cq(struct rdmaproxy_call *call)
{
	const uint64_t entries = rdmaproxy__get_param(call, RDMAPROXY_PARAM_ENTRIES);
	size_t length;

	rdmaproxy_call_attr(call, UVERBS_ATTR_CORE_OUT, &length);
	if (length < sizeof(struct ib_uverbs_poll_cq_resp) + entries * sizeof(struct ib_uverbs_wc))
		return rdmaproxy__refuse(call, -ENOSPC,
					 "response length %zu is too short for %" PRIu64
					 " completions",
					 length, entries);
	return 0;
}

/* clang-format off */
/* The extended response starts with the plain one. */
static const struct rdmaproxy_field create_cq_response[] = {
	RDMAPROXY_FIELD(ib_uverbs_create_cq_resp, cq_handle, RDMAPROXY_CREATE,
			.type = UVERBS_OBJECT_CQ),
	RDMAPROXY_FIELD(ib_uverbs_create_cq_resp, cqe, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_SIZE),
	{ .name = NULL },
};

const struct rdmaproxy_method rdmaproxy__cq_specs[] = {
	{ "CREATE_COMP_CHANNEL", WRITE_COMMAND, IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_create_comp_channel,
			RDMAPROXY_FIELD(ib_uverbs_create_comp_channel, response, RDMAPROXY_ZERO)),
		CORE_OUT(ib_uverbs_create_comp_channel_resp,
			RDMAPROXY_FIELD(ib_uverbs_create_comp_channel_resp, fd,
					RDMAPROXY_NEW_EVENT_FILE,
					.type = UVERBS_OBJECT_COMP_CHANNEL))) },

	{ "CQ_CREATE", UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE,
	  .verb = RDMAPROXY_VERB_CREATE_CQ, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_CREATE_CQ_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_CQ),
		RDMAPROXY_IN("CQE", UVERBS_ATTR_CREATE_CQ_CQE, RDMAPROXY_REQUIRED, 4,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_ENTRIES),
		OPAQUE_IN("USER_HANDLE", UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 8),
		RDMAPROXY_WORD("COMP_CHANNEL", UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, 0,
			       RDMAPROXY_EVENT_FILE, .type = UVERBS_OBJECT_COMP_CHANNEL),
		OPAQUE_IN("COMP_VECTOR", UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 4),
		RDMAPROXY_FLAGS_IN("FLAGS", UVERBS_ATTR_CREATE_CQ_FLAGS, 0, CQ_FLAGS_SUPPORTED,
				   RDMAPROXY_PARAM_FLAGS),
		RDMAPROXY_OUT("RESP_CQE", UVERBS_ATTR_CREATE_CQ_RESP_CQE, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_SIZE),
		RDMAPROXY_WORD("EVENT_FD", UVERBS_ATTR_CREATE_CQ_EVENT_FD, 0, RDMAPROXY_EVENT_FILE,
			       .type = UVERBS_OBJECT_ASYNC_EVENT),
		RDMAPROXY_IN("BUFFER_VA", NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_VA, 0, 8,
			     RDMAPROXY_RING, .param = RDMAPROXY_PARAM_BUFFER),
		RDMAPROXY_IN("BUFFER_LENGTH", NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_LENGTH, 0, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_BUFFER),
		RDMAPROXY_WORD("BUFFER_FD", NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_FD, 0,
			       RDMAPROXY_DMABUF, .param = RDMAPROXY_PARAM_DMABUF),
		RDMAPROXY_IN("BUFFER_OFFSET", NEWER_UVERBS_ATTR_CREATE_CQ_BUFFER_OFFSET, 0, 8,
			     RDMAPROXY_VALUE),
		RDMAPROXY_DESC_ATTR("BUF_UMEM", NEWER_UVERBS_ATTR_CREATE_CQ_BUF_UMEM, 0,
				    .param = RDMAPROXY_PARAM_BUFFER)) },
	{ "CREATE_CQ", WRITE_COMMAND, IB_USER_VERBS_CMD_CREATE_CQ,
	  .verb = RDMAPROXY_VERB_CREATE_CQ, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_create_cq,
			RDMAPROXY_FIELD(ib_uverbs_create_cq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_create_cq, cqe, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_ENTRIES),
			RDMAPROXY_FIELD(ib_uverbs_create_cq, comp_channel, RDMAPROXY_EVENT_FILE,
					.type = UVERBS_OBJECT_COMP_CHANNEL)),
		CORE_OUT_SIZED(sizeof(struct ib_uverbs_create_cq_resp),
			       sizeof(struct ib_uverbs_create_cq_resp), create_cq_response)) },
	{ "EX_CREATE_CQ", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_CREATE_CQ,
	  .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_ex_create_cq,
			RDMAPROXY_FIELD(ib_uverbs_ex_create_cq, comp_mask, RDMAPROXY_FLAGS,
					.error = EINVAL),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_cq, cqe, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_ENTRIES),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_cq, flags, RDMAPROXY_FLAGS,
					.mask = CQ_FLAGS_SUPPORTED, .param = RDMAPROXY_PARAM_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_cq, comp_channel, RDMAPROXY_EVENT_FILE,
					.type = UVERBS_OBJECT_COMP_CHANNEL)),
		CORE_OUT_SIZED(sizeof(struct ib_uverbs_ex_create_cq_resp),
			       sizeof(struct ib_uverbs_ex_create_cq_resp), create_cq_response)) },
	{ "RESIZE_CQ", WRITE_COMMAND, IB_USER_VERBS_CMD_RESIZE_CQ,
	  .verb = RDMAPROXY_VERB_RESIZE_CQ, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_resize_cq,
			RDMAPROXY_FIELD(ib_uverbs_resize_cq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_resize_cq, cq_handle, RDMAPROXY_CHANGE,
					.type = UVERBS_OBJECT_CQ),
			RDMAPROXY_FIELD(ib_uverbs_resize_cq, cqe, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_ENTRIES)),
		CORE_OUT(ib_uverbs_resize_cq_resp,
			RDMAPROXY_FIELD(ib_uverbs_resize_cq_resp, cqe, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_SIZE))) },
	{ "EX_MODIFY_CQ", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_MODIFY_CQ,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_ex_modify_cq,
			RDMAPROXY_FIELD(ib_uverbs_ex_modify_cq, attr_mask, RDMAPROXY_FLAGS,
					.mask = IB_CQ_MODERATE, .param = RDMAPROXY_PARAM_MASK),
			RDMAPROXY_FIELD(ib_uverbs_ex_modify_cq, cq_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_CQ)),
		NO_CORE_OUT) },
	{ "CQ_DESTROY", UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_CQ_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_CQ),
		RDMAPROXY_OUT("RESP", UVERBS_ATTR_DESTROY_CQ_RESP, RDMAPROXY_REQUIRED, 8,
			      RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_EVENTS)) },
	{ "DESTROY_CQ", WRITE_COMMAND, IB_USER_VERBS_CMD_DESTROY_CQ,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_destroy_cq,
			RDMAPROXY_FIELD(ib_uverbs_destroy_cq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_destroy_cq, cq_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_CQ)),
		/* One field covers the counts of both completion and async events. */
		CORE_OUT(ib_uverbs_destroy_cq_resp,
			{ .name = "events_reported", .size = 8,
			  .param = RDMAPROXY_PARAM_EVENTS })) },

	/* A poll is a change, because a driver may complete a resize in it. */
	{ "POLL_CQ", WRITE_COMMAND, IB_USER_VERBS_CMD_POLL_CQ,
	  .verb = RDMAPROXY_VERB_POLL_CQ, .check = check_poll_cq,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_poll_cq,
			RDMAPROXY_FIELD(ib_uverbs_poll_cq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_poll_cq, cq_handle, RDMAPROXY_CHANGE,
					.type = UVERBS_OBJECT_CQ),
			RDMAPROXY_FIELD(ib_uverbs_poll_cq, ne, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_ENTRIES)),
		CORE_OUT_SIZED(sizeof(struct ib_uverbs_poll_cq_resp), RDMAPROXY_ANY_SIZE, NULL)) },
	{ "PEEK_CQ", WRITE_COMMAND, IB_USER_VERBS_CMD_PEEK_CQ, .refused = REASON_NO_HANDLER },
	{ "REQ_NOTIFY_CQ", WRITE_COMMAND, IB_USER_VERBS_CMD_REQ_NOTIFY_CQ,
	  .verb = RDMAPROXY_VERB_NOTIFY_CQ,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_req_notify_cq,
			RDMAPROXY_FIELD(ib_uverbs_req_notify_cq, cq_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_CQ)),
		NO_CORE_OUT) },
	{ .name = NULL },
};
/* clang-format on */
