/* SPDX-License-Identifier: MIT */
/* Shared receive queues. */
#include "uverbs/spec.h"

enum {
	IB_SRQ_MAX_WR = 1 << 0 /* from the kernel's include/rdma/ib_verbs.h */
};

static bool is_resized(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_MASK) & IB_SRQ_MAX_WR;
}

static bool is_not_resized(const struct rdmaproxy_call *call)
{
	return !is_resized(call);
}

static bool has_xrcd(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_TYPE) == IB_UVERBS_SRQT_XRC;
}

static bool has_cq(const struct rdmaproxy_call *call)
{
	return has_xrcd(call) ||
	       rdmaproxy__get_param(call, RDMAPROXY_PARAM_TYPE) == IB_UVERBS_SRQT_TM;
}

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__srq_specs[] = {
	{ "SRQ_CREATE", UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE,
	  .verb = RDMAPROXY_VERB_CREATE_SRQ, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_CREATE_SRQ_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_SRQ),
		HANDLE_ATTR("PD_HANDLE", UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, RDMAPROXY_PARENT,
			    UVERBS_OBJECT_PD),
		RDMAPROXY_IN("TYPE", UVERBS_ATTR_CREATE_SRQ_TYPE, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_TYPE),
		OPAQUE_IN("USER_HANDLE", UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, 8),
		RDMAPROXY_IN("MAX_WR", UVERBS_ATTR_CREATE_SRQ_MAX_WR, RDMAPROXY_REQUIRED, 4,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_RECV_WR),
		RDMAPROXY_IN("MAX_SGE", UVERBS_ATTR_CREATE_SRQ_MAX_SGE, RDMAPROXY_REQUIRED, 4,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_RECV_SGE),
		OPAQUE_IN("LIMIT", UVERBS_ATTR_CREATE_SRQ_LIMIT, 4),
		RDMAPROXY_WORD("XRCD_HANDLE", UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, 0,
			       RDMAPROXY_PARENT, .type = UVERBS_OBJECT_XRCD),
		RDMAPROXY_WORD("CQ_HANDLE", UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, 0, RDMAPROXY_PARENT,
			       .type = UVERBS_OBJECT_CQ),
		RDMAPROXY_BUFFER("MAX_NUM_TAGS", UVERBS_ATTR_CREATE_SRQ_MAX_NUM_TAGS,
				 RDMAPROXY_ATTR_IN, 0, 4, 4),
		RDMAPROXY_WORD("EVENT_FD", UVERBS_ATTR_CREATE_SRQ_EVENT_FD, 0, RDMAPROXY_EVENT_FILE,
			       .type = UVERBS_OBJECT_ASYNC_EVENT),
		OPAQUE_OUT("RESP_MAX_WR", UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, 4),
		OPAQUE_OUT("RESP_MAX_SGE", UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, 4),
		RDMAPROXY_OUT("RESP_SRQ_NUM", UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, 0, 4,
			      RDMAPROXY_VALUE)) },
	{ "CREATE_SRQ", WRITE_COMMAND, IB_USER_VERBS_CMD_CREATE_SRQ,
	  .verb = RDMAPROXY_VERB_CREATE_SRQ, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_create_srq,
			RDMAPROXY_FIELD(ib_uverbs_create_srq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_create_srq, pd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_PD),
			RDMAPROXY_FIELD(ib_uverbs_create_srq, max_wr, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_RECV_WR),
			RDMAPROXY_FIELD(ib_uverbs_create_srq, max_sge, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_RECV_SGE)),
		CORE_OUT(ib_uverbs_create_srq_resp,
			RDMAPROXY_FIELD(ib_uverbs_create_srq_resp, srq_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_SRQ))) },
	{ "CREATE_XSRQ", WRITE_COMMAND, IB_USER_VERBS_CMD_CREATE_XSRQ,
	  .verb = RDMAPROXY_VERB_CREATE_SRQ, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_create_xsrq,
			RDMAPROXY_FIELD(ib_uverbs_create_xsrq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_create_xsrq, srq_type, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_TYPE),
			RDMAPROXY_FIELD(ib_uverbs_create_xsrq, max_wr, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_RECV_WR),
			RDMAPROXY_FIELD(ib_uverbs_create_xsrq, max_sge, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_RECV_SGE),
			RDMAPROXY_FIELD(ib_uverbs_create_xsrq, xrcd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_XRCD, .when = has_xrcd,
					.error = EINVAL),
			RDMAPROXY_FIELD(ib_uverbs_create_xsrq, cq_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_CQ, .when = has_cq),
			RDMAPROXY_FIELD(ib_uverbs_create_xsrq, pd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_PD)),
		CORE_OUT(ib_uverbs_create_srq_resp,
			RDMAPROXY_FIELD(ib_uverbs_create_srq_resp, srq_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_SRQ))) },
	{ "MODIFY_SRQ", WRITE_COMMAND, IB_USER_VERBS_CMD_MODIFY_SRQ,
	  .verb = RDMAPROXY_VERB_MODIFY_SRQ, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_modify_srq,
			RDMAPROXY_FIELD(ib_uverbs_modify_srq, attr_mask, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_MASK),
			RDMAPROXY_FIELD(ib_uverbs_modify_srq, srq_handle, RDMAPROXY_CHANGE,
					.type = UVERBS_OBJECT_SRQ, .when = is_resized, .is_union = true),
			RDMAPROXY_FIELD(ib_uverbs_modify_srq, srq_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_SRQ, .when = is_not_resized,
					.is_union = true),
			RDMAPROXY_FIELD(ib_uverbs_modify_srq, max_wr, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_RECV_WR)),
		NO_CORE_OUT) },
	{ "QUERY_SRQ", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_SRQ,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_query_srq,
			RDMAPROXY_FIELD(ib_uverbs_query_srq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_query_srq, srq_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_SRQ)),
		PLAIN_CORE_OUT(ib_uverbs_query_srq_resp)) },
	{ "SRQ_DESTROY", UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_SRQ_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_SRQ),
		RDMAPROXY_OUT("RESP", UVERBS_ATTR_DESTROY_SRQ_RESP, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_EVENTS)) },
	{ "DESTROY_SRQ", WRITE_COMMAND, IB_USER_VERBS_CMD_DESTROY_SRQ,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_destroy_srq,
			RDMAPROXY_FIELD(ib_uverbs_destroy_srq, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_destroy_srq, srq_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_SRQ)),
		CORE_OUT(ib_uverbs_destroy_srq_resp,
			RDMAPROXY_FIELD(ib_uverbs_destroy_srq_resp, events_reported,
					RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_EVENTS))) },
	{ "POST_SRQ_RECV", WRITE_COMMAND, IB_USER_VERBS_CMD_POST_SRQ_RECV,
	  .refused = REASON_KERNEL_QUEUES },
	{ .name = NULL },
};
/* clang-format on */
