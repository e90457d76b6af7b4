/* SPDX-License-Identifier: MIT */
/* Queue pairs. */
#include <inttypes.h>

#include "uverbs/spec.h"

/* From the kernel's include/rdma/ib_verbs.h. */
enum {
	IB_QPS_INIT = 1,
	IB_QPS_ERR = 6,
	IB_QP_STATE = 1 << 0,
	IB_QP_PORT = 1 << 5,
	IB_QP_QKEY = 1 << 6,
	IB_QP_AV = 1 << 7,
	IB_QP_ALT_PATH = 1 << 14,
	IB_QP_ATTR_STANDARD_BITS = (1 << 21) - 1,
	IB_QP_RATE_LIMIT = 1 << 25,
	IB_QP_CREATE_CROSS_CHANNEL = 1 << 2,
	IB_QP_CREATE_MANAGED_SEND = 1 << 3,
	IB_QP_CREATE_MANAGED_RECV = 1 << 4,
	IB_QP_CREATE_SOURCE_QPN = 1 << 10
};

enum {
	COMMON_CREATE_FLAGS =
		IB_UVERBS_QP_CREATE_BLOCK_MULTICAST_LOOPBACK | IB_UVERBS_QP_CREATE_SCATTER_FCS |
		IB_UVERBS_QP_CREATE_CVLAN_STRIPPING | IB_UVERBS_QP_CREATE_PCI_WRITE_END_PADDING,
	METHOD_CREATE_FLAGS = COMMON_CREATE_FLAGS | IB_UVERBS_QP_CREATE_SQ_SIG_ALL,
	COMMAND_CREATE_FLAGS = COMMON_CREATE_FLAGS | IB_QP_CREATE_CROSS_CHANNEL |
			       IB_QP_CREATE_MANAGED_SEND | IB_QP_CREATE_MANAGED_RECV |
			       IB_QP_CREATE_SOURCE_QPN,
	QP_CAP_SIZE = sizeof(struct ib_uverbs_qp_cap)
};

enum {
	NEWER_UVERBS_ATTR_CREATE_QP_BUF_UMEM = 15,
	NEWER_UVERBS_ATTR_CREATE_QP_RQ_BUF_UMEM,
	NEWER_UVERBS_ATTR_CREATE_QP_SQ_BUF_UMEM
};

#define PRIVILEGED_QKEY (UINT32_C(1) << 31)

/* Each says whether the kernel's create_qp() reads a field, from the fields listed before it. */

static bool is_xrc_target(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_TYPE) == IB_UVERBS_QPT_XRC_TGT;
}

static bool has_pd(const struct rdmaproxy_call *call)
{
	return !is_xrc_target(call);
}

static bool has_ind_table(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_MASK) &
	       IB_UVERBS_CREATE_QP_MASK_IND_TABLE;
}

static bool has_send_cq(const struct rdmaproxy_call *call)
{
	return has_pd(call) &&
	       (!has_ind_table(call) || rdmaproxy__get_param(call, RDMAPROXY_PARAM_SEND_WR));
}

static bool has_recv_cq(const struct rdmaproxy_call *call)
{
	return has_pd(call) &&
	       rdmaproxy__get_param(call, RDMAPROXY_PARAM_TYPE) != IB_UVERBS_QPT_XRC_INI &&
	       !has_ind_table(call);
}

/* Until the srq_handle field is checked, RDMAPROXY_PARAM_SRQ has the value of is_srq. */
static bool has_srq(const struct rdmaproxy_call *call)
{
	return has_recv_cq(call) && rdmaproxy__get_param(call, RDMAPROXY_PARAM_SRQ);
}

static bool has_source_qpn(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_FLAGS) & IB_QP_CREATE_SOURCE_QPN;
}

static int check_create_qp(struct rdmaproxy_call *call)
{
	const uint64_t type = rdmaproxy__get_param(call, RDMAPROXY_PARAM_TYPE);
	const uint32_t grants =
		rdmaproxy__has_param(call, RDMAPROXY_PARAM_SOURCE_QPN) ? RDMAPROXY_ALLOW_RAW : 0;

	switch (type) {
	case IB_UVERBS_QPT_RC:
	case IB_UVERBS_QPT_UC:
	case IB_UVERBS_QPT_XRC_INI:
	case IB_UVERBS_QPT_XRC_TGT:
		return grants ? rdmaproxy_call_need(call, grants) : 0;
	case IB_UVERBS_QPT_UD:
	case IB_UVERBS_QPT_DRIVER:
		/* Their destinations are in work requests, which bypass the kernel. */
		return rdmaproxy_call_need(call, grants | RDMAPROXY_ALLOW_UNBOUND);
	case IB_UVERBS_QPT_RAW_PACKET:
		return rdmaproxy_call_need(call, RDMAPROXY_ALLOW_RAW);
	default:
		return rdmaproxy__refuse(call, -EINVAL, "unknown QP type %" PRIu64, type);
	}
}

static bool sets_qkey(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_MASK) & IB_QP_QKEY;
}

/* A path keeps its GID index when only the port changes, and so selects from another table. */
static NOINLINE int check_port_change(struct rdmaproxy_call *call,
				      const struct ib_uverbs_modify_qp *request)
{
	const struct ib_uverbs_query_qp query = { .qp_handle = request->qp_handle,
						  .attr_mask = IB_QP_STATE | IB_QP_AV };
	struct ib_uverbs_query_qp_resp response = { 0 };
	int error;

	if (call->file->device->host->port_count == 1 ||
	    (request->attr_mask & IB_QP_STATE && request->qp_state == IB_QPS_INIT))
		return 0;
	error = rdmaproxy_send_command(call->file, IB_USER_VERBS_CMD_QUERY_QP, &query,
				       sizeof(query), &response, sizeof(response));
	if (error || !response.dest.is_global)
		return error;
	response.dest.port_num = request->port_num;
	return rdmaproxy__check_path(call, &response.dest);
}

static int check_modify_qp(struct rdmaproxy_call *call)
{
	const struct ib_uverbs_modify_qp *request = get_core_request(call);
	int error = 0;

	/* Rate limits fill a table that all users of the device share. */
	if (request->attr_mask & IB_QP_RATE_LIMIT &&
	    (error = rdmaproxy_call_need(call, RDMAPROXY_ALLOW_RAW)))
		return error;
	call->hook_data = NULL;
	/* Its work requests choose their own path, and UCX probes for DC with a dummy one here. */
	if (call->used_object->subtype == IB_UVERBS_QPT_DRIVER)
		return 0;
	if (request->attr_mask & IB_QP_AV)
		error = rdmaproxy__check_path(call, &request->dest);
	else if (request->attr_mask & IB_QP_PORT)
		error = check_port_change(call, request);
	if (!error && request->attr_mask & IB_QP_ALT_PATH)
		error = rdmaproxy__check_path(call, &request->alt_dest);
	return error;
}

COLD static void move_to_error_state(struct rdmaproxy_call *call)
{
	const struct ib_uverbs_modify_qp request = { .qp_handle = call->used_object->handle,
						     .attr_mask = IB_QP_STATE,
						     .qp_state = IB_QPS_ERR };

	rdmaproxy_send_command(call->file, IB_USER_VERBS_CMD_MODIFY_QP, &request, sizeof(request),
			       NULL, 0);
}

/* A modification cannot be undone, so a QP that got another's GID is moved to the error state. */
static void finish_modify_qp(struct rdmaproxy_call *call)
{
	if (call->hook_data && (call->override_errno = rdmaproxy__recheck_paths(call)))
		move_to_error_state(call);
}

/* clang-format off */
/* The plain and the extended commands share these fields. */
#define CREATE_QP_VALUES(tag) \
	RDMAPROXY_FIELD(tag, qp_type, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_TYPE), \
	RDMAPROXY_FIELD(tag, max_send_wr, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_SEND_WR), \
	RDMAPROXY_FIELD(tag, max_recv_wr, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_RECV_WR), \
	RDMAPROXY_FIELD(tag, max_send_sge, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_SEND_SGE), \
	RDMAPROXY_FIELD(tag, max_recv_sge, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_RECV_SGE), \
	RDMAPROXY_FIELD(tag, max_inline_data, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_INLINE), \
	RDMAPROXY_FIELD(tag, is_srq, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_SRQ)

#define CREATE_QP_PARENTS(tag) \
	RDMAPROXY_FIELD(tag, pd_handle, RDMAPROXY_PARENT, .type = UVERBS_OBJECT_XRCD, \
			.when = is_xrc_target, .is_union = true, .error = EINVAL), \
	RDMAPROXY_FIELD(tag, srq_handle, RDMAPROXY_PARENT, .type = UVERBS_OBJECT_SRQ, \
			.when = has_srq, .param = RDMAPROXY_PARAM_SRQ), \
	RDMAPROXY_FIELD(tag, recv_cq_handle, RDMAPROXY_PARENT, .type = UVERBS_OBJECT_CQ, \
			.when = has_recv_cq), \
	RDMAPROXY_FIELD(tag, send_cq_handle, RDMAPROXY_PARENT, .type = UVERBS_OBJECT_CQ, \
			.when = has_send_cq), \
	RDMAPROXY_FIELD(tag, pd_handle, RDMAPROXY_PARENT, .type = UVERBS_OBJECT_PD, \
			.when = has_pd, .is_union = true)

#define CREATE_QP_RESULTS \
	RDMAPROXY_FIELD(ib_uverbs_create_qp_resp, qp_handle, RDMAPROXY_CREATE, \
			.type = UVERBS_OBJECT_QP), \
	RDMAPROXY_FIELD(ib_uverbs_create_qp_resp, qpn, RDMAPROXY_KEY)

#define MODIFY_QP_FIELDS(supported_mask) \
	RDMAPROXY_FIELD(ib_uverbs_modify_qp, attr_mask, RDMAPROXY_FLAGS, .mask = (supported_mask), \
			.param = RDMAPROXY_PARAM_MASK), \
	RDMAPROXY_FIELD(ib_uverbs_modify_qp, qp_handle, RDMAPROXY_USE, .type = UVERBS_OBJECT_QP), \
	RDMAPROXY_FIELD(ib_uverbs_modify_qp, qp_state, RDMAPROXY_VALUE), \
	RDMAPROXY_FIELD(ib_uverbs_modify_qp, qkey, RDMAPROXY_GATE, .when = sets_qkey, \
			.mask = PRIVILEGED_QKEY, .needs = RDMAPROXY_ALLOW_QKEY)

static const struct rdmaproxy_field qp_cap_fields[] = {
	RDMAPROXY_FIELD(ib_uverbs_qp_cap, max_send_wr, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_SEND_WR),
	RDMAPROXY_FIELD(ib_uverbs_qp_cap, max_recv_wr, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_RECV_WR),
	RDMAPROXY_FIELD(ib_uverbs_qp_cap, max_send_sge, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_SEND_SGE),
	RDMAPROXY_FIELD(ib_uverbs_qp_cap, max_recv_sge, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_RECV_SGE),
	RDMAPROXY_FIELD(ib_uverbs_qp_cap, max_inline_data, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_INLINE),
	{ .name = NULL },
};

const struct rdmaproxy_method rdmaproxy__qp_specs[] = {
	{ "QP_CREATE", UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE,
	  .verb = RDMAPROXY_VERB_CREATE_QP, .has_uhw = true, .check = check_create_qp,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_CREATE_QP_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_QP),
		RDMAPROXY_WORD("XRCD_HANDLE", UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, 0,
			       RDMAPROXY_PARENT, .type = UVERBS_OBJECT_XRCD),
		RDMAPROXY_WORD("PD_HANDLE", UVERBS_ATTR_CREATE_QP_PD_HANDLE, 0, RDMAPROXY_PARENT,
			       .type = UVERBS_OBJECT_PD),
		RDMAPROXY_WORD("SRQ_HANDLE", UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, 0, RDMAPROXY_PARENT,
			       .type = UVERBS_OBJECT_SRQ, .param = RDMAPROXY_PARAM_SRQ),
		RDMAPROXY_WORD("SEND_CQ_HANDLE", UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, 0,
			       RDMAPROXY_PARENT, .type = UVERBS_OBJECT_CQ),
		RDMAPROXY_WORD("RECV_CQ_HANDLE", UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, 0,
			       RDMAPROXY_PARENT, .type = UVERBS_OBJECT_CQ),
		RDMAPROXY_WORD("IND_TABLE_HANDLE", UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE, 0,
			       RDMAPROXY_PARENT, .type = UVERBS_OBJECT_RWQ_IND_TBL,
			       .param = RDMAPROXY_PARAM_TABLE),
		OPAQUE_IN("USER_HANDLE", UVERBS_ATTR_CREATE_QP_USER_HANDLE, 8),
		RDMAPROXY_BUFFER("CAP", UVERBS_ATTR_CREATE_QP_CAP, RDMAPROXY_ATTR_IN,
				 RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE, QP_CAP_SIZE,
				 QP_CAP_SIZE, .fields = qp_cap_fields),
		RDMAPROXY_IN("TYPE", UVERBS_ATTR_CREATE_QP_TYPE, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_TYPE),
		RDMAPROXY_FLAGS_IN("FLAGS", UVERBS_ATTR_CREATE_QP_FLAGS, 0, METHOD_CREATE_FLAGS,
				   RDMAPROXY_PARAM_FLAGS),
		RDMAPROXY_IN("SOURCE_QPN", UVERBS_ATTR_CREATE_QP_SOURCE_QPN, 0, 4, RDMAPROXY_VALUE,
			     .param = RDMAPROXY_PARAM_SOURCE_QPN),
		RDMAPROXY_WORD("EVENT_FD", UVERBS_ATTR_CREATE_QP_EVENT_FD, 0, RDMAPROXY_EVENT_FILE,
			       .type = UVERBS_OBJECT_ASYNC_EVENT),
		RDMAPROXY_BUFFER("RESP_CAP", UVERBS_ATTR_CREATE_QP_RESP_CAP, RDMAPROXY_ATTR_OUT,
				 RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE, QP_CAP_SIZE,
				 QP_CAP_SIZE),
		RDMAPROXY_OUT("RESP_QP_NUM", UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, RDMAPROXY_REQUIRED,
			      4, RDMAPROXY_KEY),
		RDMAPROXY_DESC_ATTR("BUF_UMEM", NEWER_UVERBS_ATTR_CREATE_QP_BUF_UMEM, 0,
				    .param = RDMAPROXY_PARAM_BUFFER),
		RDMAPROXY_DESC_ATTR("RQ_BUF_UMEM", NEWER_UVERBS_ATTR_CREATE_QP_RQ_BUF_UMEM, 0,
				    .param = RDMAPROXY_PARAM_RQ_BUFFER),
		RDMAPROXY_DESC_ATTR("SQ_BUF_UMEM", NEWER_UVERBS_ATTR_CREATE_QP_SQ_BUF_UMEM, 0,
				    .param = RDMAPROXY_PARAM_SQ_BUFFER)) },
	{ "CREATE_QP", WRITE_COMMAND, IB_USER_VERBS_CMD_CREATE_QP,
	  .verb = RDMAPROXY_VERB_CREATE_QP, .has_uhw = true, .check = check_create_qp,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_create_qp,
			RDMAPROXY_FIELD(ib_uverbs_create_qp, response, RDMAPROXY_ZERO),
			CREATE_QP_VALUES(ib_uverbs_create_qp),
			CREATE_QP_PARENTS(ib_uverbs_create_qp)),
		CORE_OUT(ib_uverbs_create_qp_resp, CREATE_QP_RESULTS)) },
	{ "EX_CREATE_QP", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_CREATE_QP,
	  .verb = RDMAPROXY_VERB_CREATE_QP, .check = check_create_qp,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN_SIZED(RDMAPROXY_END(ib_uverbs_ex_create_qp, comp_mask),
			      sizeof(struct ib_uverbs_ex_create_qp),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_qp, comp_mask, RDMAPROXY_FLAGS,
					.mask = IB_UVERBS_CREATE_QP_MASK_IND_TABLE, .error = EINVAL,
					.param = RDMAPROXY_PARAM_MASK),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_qp, create_flags, RDMAPROXY_FLAGS,
					.mask = COMMAND_CREATE_FLAGS, .error = EINVAL,
					.param = RDMAPROXY_PARAM_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_qp, source_qpn, RDMAPROXY_VALUE,
					.when = has_source_qpn,
					.param = RDMAPROXY_PARAM_SOURCE_QPN),
			CREATE_QP_VALUES(ib_uverbs_ex_create_qp),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_qp, rwq_ind_tbl_handle,
					RDMAPROXY_PARENT, .type = UVERBS_OBJECT_RWQ_IND_TBL,
					.when = has_ind_table, .param = RDMAPROXY_PARAM_TABLE),
			CREATE_QP_PARENTS(ib_uverbs_ex_create_qp)),
		CORE_OUT(ib_uverbs_ex_create_qp_resp, CREATE_QP_RESULTS)) },
	{ "OPEN_QP", WRITE_COMMAND, IB_USER_VERBS_CMD_OPEN_QP,
	  .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_open_qp,
			RDMAPROXY_FIELD(ib_uverbs_open_qp, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_open_qp, qp_type, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_TYPE),
			RDMAPROXY_FIELD(ib_uverbs_open_qp, qpn, RDMAPROXY_VALUE),
			RDMAPROXY_FIELD(ib_uverbs_open_qp, pd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_XRCD, .error = EINVAL)),
		CORE_OUT(ib_uverbs_create_qp_resp, CREATE_QP_RESULTS)) },

	{ "QUERY_QP", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_QP,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_query_qp,
			RDMAPROXY_FIELD(ib_uverbs_query_qp, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_query_qp, qp_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_QP)),
		PLAIN_CORE_OUT(ib_uverbs_query_qp_resp)) },
	{ "MODIFY_QP", WRITE_COMMAND, IB_USER_VERBS_CMD_MODIFY_QP,
	  .verb = RDMAPROXY_VERB_MODIFY_QP, .check = check_modify_qp, .done = finish_modify_qp,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_modify_qp, MODIFY_QP_FIELDS(IB_QP_ATTR_STANDARD_BITS)),
		NO_CORE_OUT) },
	{ "EX_MODIFY_QP", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_MODIFY_QP,
	  .verb = RDMAPROXY_VERB_MODIFY_QP, .check = check_modify_qp, .done = finish_modify_qp,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN_SIZED(sizeof(struct ib_uverbs_modify_qp),
			      sizeof(struct ib_uverbs_ex_modify_qp),
			MODIFY_QP_FIELDS(IB_QP_ATTR_STANDARD_BITS | IB_QP_RATE_LIMIT)),
		PLAIN_CORE_OUT(ib_uverbs_ex_modify_qp_resp)) },

	{ "QP_DESTROY", UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_QP_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_QP),
		RDMAPROXY_OUT("RESP", UVERBS_ATTR_DESTROY_QP_RESP, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_EVENTS)) },
	{ "DESTROY_QP", WRITE_COMMAND, IB_USER_VERBS_CMD_DESTROY_QP,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_destroy_qp,
			RDMAPROXY_FIELD(ib_uverbs_destroy_qp, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_destroy_qp, qp_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_QP)),
		CORE_OUT(ib_uverbs_destroy_qp_resp,
			RDMAPROXY_FIELD(ib_uverbs_destroy_qp_resp, events_reported, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_EVENTS))) },

	/* Only as a doorbell: the work requests are in the queue that the guest has mapped. */
	{ "POST_SEND", WRITE_COMMAND, IB_USER_VERBS_CMD_POST_SEND,
	  .verb = RDMAPROXY_VERB_POST_SEND,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_post_send,
			RDMAPROXY_FIELD(ib_uverbs_post_send, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_post_send, qp_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_QP),
			RDMAPROXY_FIELD(ib_uverbs_post_send, wr_count, RDMAPROXY_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_post_send, sge_count, RDMAPROXY_FLAGS)),
		PLAIN_CORE_OUT(ib_uverbs_post_send_resp)) },
	{ "POST_RECV", WRITE_COMMAND, IB_USER_VERBS_CMD_POST_RECV,
	  .refused = REASON_KERNEL_QUEUES },
	{ .name = NULL },
};
/* clang-format on */
