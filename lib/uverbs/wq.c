/* SPDX-License-Identifier: MIT */
/* Work queues, and the indirection tables that spread received packets over them. */
#include "uverbs/spec.h"

/* From the kernel's include/rdma/ib_verbs.h. */
enum {
	IB_WQ_STATE = 1 << 0,
	IB_WQ_CUR_STATE = 1 << 1,
	IB_WQ_FLAGS = 1 << 2,
	IB_WQS_ERR = 2 /* the last state */
};

enum {
	WQ_FLAGS_SUPPORTED = (IB_UVERBS_WQ_FLAGS_PCI_WRITE_END_PADDING << 1) - 1
};

static int check_create_wq(struct rdmaproxy_call *call)
{
	if (rdmaproxy__get_param(call, RDMAPROXY_PARAM_FLAGS) & IB_UVERBS_WQ_FLAGS_DELAY_DROP)
		return rdmaproxy__refuse(call, -EOPNOTSUPP,
					 "delay drop would inherit the sandbox's CAP_SYS_RAWIO");
	return 0;
}

static int check_modify_wq(struct rdmaproxy_call *call)
{
	const struct ib_uverbs_ex_modify_wq *request = get_core_request(call);

	if ((request->attr_mask & IB_WQ_STATE && request->wq_state > IB_WQS_ERR) ||
	    (request->attr_mask & IB_WQ_CUR_STATE && request->curr_wq_state > IB_WQS_ERR))
		return rdmaproxy__refuse(call, -EINVAL,
					 "wq_state %u or curr_wq_state %u exceeds %d",
					 request->wq_state, request->curr_wq_state, IB_WQS_ERR);
	return 0;
}

static int check_create_ind_table(struct rdmaproxy_call *call)
{
	static const struct rdmaproxy_field wq_handle = { .name = "wq_handle",
							  .size = sizeof(uint32_t),
							  .kind = RDMAPROXY_USE,
							  .type = UVERBS_OBJECT_WQ };
	const struct ib_uverbs_ex_create_rwq_ind_table *request = get_core_request(call);
	uint8_t *handles;
	size_t length;
	int error;

	if (request->log_ind_tbl_size > IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE)
		return rdmaproxy__refuse(
			call, -EINVAL, "log_ind_tbl_size %u exceeds the limit of %d",
			request->log_ind_tbl_size, IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE);
	length = (size_t)wq_handle.size << request->log_ind_tbl_size;
	error = get_trailing_array(call, sizeof(*request), length, &handles);
	for (size_t offset = 0; offset < length && !error; offset += wq_handle.size)
		error = rdmaproxy__check_field(call, &wq_handle, handles + offset);
	return error;
}

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__wq_specs[] = {
	{ "WQ_CREATE", UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE,
	  .verb = RDMAPROXY_VERB_CREATE_WQ, .has_uhw = true, .check = check_create_wq,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_CREATE_WQ_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_WQ),
		HANDLE_ATTR("PD_HANDLE", UVERBS_ATTR_CREATE_WQ_PD_HANDLE, RDMAPROXY_PARENT,
			    UVERBS_OBJECT_PD),
		RDMAPROXY_IN("TYPE", UVERBS_ATTR_CREATE_WQ_TYPE, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_TYPE),
		OPAQUE_IN("USER_HANDLE", UVERBS_ATTR_CREATE_WQ_USER_HANDLE, 8),
		RDMAPROXY_IN("MAX_WR", UVERBS_ATTR_CREATE_WQ_MAX_WR, RDMAPROXY_REQUIRED, 4,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_RECV_WR),
		RDMAPROXY_IN("MAX_SGE", UVERBS_ATTR_CREATE_WQ_MAX_SGE, RDMAPROXY_REQUIRED, 4,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_RECV_SGE),
		RDMAPROXY_FLAGS_IN("FLAGS", UVERBS_ATTR_CREATE_WQ_FLAGS, RDMAPROXY_REQUIRED,
				   WQ_FLAGS_SUPPORTED, RDMAPROXY_PARAM_FLAGS),
		HANDLE_ATTR("CQ_HANDLE", UVERBS_ATTR_CREATE_WQ_CQ_HANDLE, RDMAPROXY_PARENT,
			    UVERBS_OBJECT_CQ),
		RDMAPROXY_WORD("EVENT_FD", UVERBS_ATTR_CREATE_WQ_EVENT_FD, 0, RDMAPROXY_EVENT_FILE,
			       .type = UVERBS_OBJECT_ASYNC_EVENT),
		OPAQUE_OUT("RESP_MAX_WR", UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR, 4),
		OPAQUE_OUT("RESP_MAX_SGE", UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE, 4),
		RDMAPROXY_OUT("RESP_WQ_NUM", UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, 0, 4,
			      RDMAPROXY_VALUE)) },
	{ "EX_CREATE_WQ", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_CREATE_WQ,
	  .verb = RDMAPROXY_VERB_CREATE_WQ, .check = check_create_wq,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN_SIZED(RDMAPROXY_END(ib_uverbs_ex_create_wq, max_sge),
			      sizeof(struct ib_uverbs_ex_create_wq),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq, comp_mask, RDMAPROXY_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq, wq_type, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_TYPE),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq, max_wr, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_RECV_WR),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq, max_sge, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_RECV_SGE),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq, create_flags, RDMAPROXY_FLAGS,
					.mask = WQ_FLAGS_SUPPORTED, .param = RDMAPROXY_PARAM_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq, pd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_PD),
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq, cq_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_CQ)),
		CORE_OUT(ib_uverbs_ex_create_wq_resp,
			RDMAPROXY_FIELD(ib_uverbs_ex_create_wq_resp, wq_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_WQ))) },
	{ "EX_MODIFY_WQ", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_MODIFY_WQ,
	  .verb = RDMAPROXY_VERB_MODIFY_WQ, .check = check_modify_wq,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN_SIZED(RDMAPROXY_END(ib_uverbs_ex_modify_wq, curr_wq_state),
			      sizeof(struct ib_uverbs_ex_modify_wq),
			RDMAPROXY_FIELD(ib_uverbs_ex_modify_wq, attr_mask, RDMAPROXY_FLAGS,
					.mask = IB_WQ_STATE | IB_WQ_CUR_STATE | IB_WQ_FLAGS,
					.error = EINVAL, .param = RDMAPROXY_PARAM_MASK),
			RDMAPROXY_FIELD(ib_uverbs_ex_modify_wq, wq_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_WQ)),
		NO_CORE_OUT) },
	{ "WQ_DESTROY", UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_WQ_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_WQ),
		RDMAPROXY_OUT("RESP", UVERBS_ATTR_DESTROY_WQ_RESP, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_EVENTS)) },
	{ "EX_DESTROY_WQ", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_DESTROY_WQ,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_ex_destroy_wq,
			RDMAPROXY_FIELD(ib_uverbs_ex_destroy_wq, comp_mask, RDMAPROXY_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_ex_destroy_wq, wq_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_WQ)),
		CORE_OUT(ib_uverbs_ex_destroy_wq_resp,
			RDMAPROXY_FIELD(ib_uverbs_ex_destroy_wq_resp, events_reported,
					RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_EVENTS))) },

	{ "EX_CREATE_RWQ_IND_TBL", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_CREATE_RWQ_IND_TBL,
	  .verb = RDMAPROXY_VERB_CREATE_TABLE, .check = check_create_ind_table,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN_SIZED(sizeof(struct ib_uverbs_ex_create_rwq_ind_table), RDMAPROXY_ANY_SIZE,
			RDMAPROXY_FIELD(ib_uverbs_ex_create_rwq_ind_table, comp_mask,
					RDMAPROXY_FLAGS)),
		CORE_OUT(ib_uverbs_ex_create_rwq_ind_table_resp,
			RDMAPROXY_FIELD(ib_uverbs_ex_create_rwq_ind_table_resp, ind_tbl_handle,
					RDMAPROXY_CREATE, .type = UVERBS_OBJECT_RWQ_IND_TBL))) },
	{ "RWQ_IND_TBL_DESTROY", UVERBS_OBJECT_RWQ_IND_TBL, UVERBS_METHOD_RWQ_IND_TBL_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_RWQ_IND_TBL_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_RWQ_IND_TBL)) },
	{ "EX_DESTROY_RWQ_IND_TBL", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_DESTROY_RWQ_IND_TBL,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_ex_destroy_rwq_ind_table,
			RDMAPROXY_FIELD(ib_uverbs_ex_destroy_rwq_ind_table, comp_mask,
					RDMAPROXY_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_ex_destroy_rwq_ind_table, ind_tbl_handle,
					RDMAPROXY_DESTROY, .type = UVERBS_OBJECT_RWQ_IND_TBL)),
		NO_CORE_OUT) },
	{ .name = NULL },
};
/* clang-format on */
