/* SPDX-License-Identifier: MIT */
/* The verbs for queues, and for what steers traffic to them. */
#include "support/verbs_calls.h"

#include <assert.h>
#include <string.h>

enum {
	MAX_TABLE = 16,
	MAX_SPECS = 256
};

static void add_event_fd(struct request *request, uint16_t id)
{
	if (request->context->async_fd)
		request_add_word(request, id, request->context->async_fd);
}

int create_channel(const struct context *context)
{
	struct ib_uverbs_create_comp_channel in = { 0 };
	struct ib_uverbs_create_comp_channel_resp out = { 0 };
	int result = send_command(context, CMD(CREATE_COMP_CHANNEL), BUFFER(in), BUFFER(out), NULL);

	return result < 0 ? result : (int)out.fd;
}

static int create_cq_by_method(const struct context *context, const struct cq_init *init,
			       const struct uhw *uhw)
{
	struct request request;
	uint32_t entries = 0;

	request_init_method(&request, context, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_CQ_HANDLE, 0);
	request_add_output(&request, UVERBS_ATTR_CREATE_CQ_RESP_CQE, BUFFER(entries));
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_CQE, init->entries);
	request_add_u64(&request, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, init->cookie);
	if (init->channel)
		request_add_word(&request, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL, init->channel);
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 0);
	add_event_fd(&request, UVERBS_ATTR_CREATE_CQ_EVENT_FD);
	if (init->flags)
		request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_FLAGS, init->flags);
	request_add_uhw(&request, uhw);
	return send_create(&request);
}

int create_cq(const struct context *context, const struct cq_init *init, const struct uhw *uhw)
{
	int32_t channel = init->channel ? init->channel : -1;
	struct ib_uverbs_create_cq plain = { .user_handle = init->cookie,
					     .cqe = init->entries,
					     .comp_channel = channel };
	struct ib_uverbs_ex_create_cq extended = { .user_handle = init->cookie,
						   .cqe = init->entries,
						   .comp_channel = channel,
						   .flags = init->flags };
	struct ib_uverbs_ex_create_cq_resp out = { 0 };
	int result;

	if (context->transport == TRANSPORT_METHOD)
		return create_cq_by_method(context, init, uhw);
	if (init->is_extended || init->flags)
		result = send_command(context, EX_CMD(CREATE_CQ), BUFFER(extended), BUFFER(out),
				      uhw);
	else
		result =
			send_command(context, CMD(CREATE_CQ), BUFFER(plain), BUFFER(out.base), uhw);
	return result < 0 ? result : (int)out.base.cq_handle;
}

int resize_cq(const struct context *context, uint32_t cq, uint32_t entries, const struct uhw *uhw)
{
	struct ib_uverbs_resize_cq in = { .cq_handle = cq, .cqe = entries };
	struct ib_uverbs_resize_cq_resp out = { 0 };

	return send_command(context, CMD(RESIZE_CQ), BUFFER(in), BUFFER(out), uhw);
}

static void add_qp_parents(struct request *request, const struct qp_init *init)
{
	if (init->type == IB_UVERBS_QPT_XRC_TGT) {
		request_add_word(request, UVERBS_ATTR_CREATE_QP_XRCD_HANDLE, init->pd);
		return;
	}
	request_add_word(request, UVERBS_ATTR_CREATE_QP_PD_HANDLE, init->pd);
	if (!init->has_table || init->cap.max_send_wr)
		request_add_word(request, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, init->send_cq);
	if (init->has_table)
		request_add_word(request, UVERBS_ATTR_CREATE_QP_IND_TABLE_HANDLE, init->table);
	else if (init->type != IB_UVERBS_QPT_XRC_INI)
		request_add_word(request, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, init->recv_cq);
	if (init->has_srq)
		request_add_word(request, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE, init->srq);
}

static int create_qp_by_method(const struct context *context, struct qp_init *init,
			       const struct uhw *uhw)
{
	struct ib_uverbs_qp_cap cap = { 0 };
	struct request request;

	request_init_method(&request, context, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_QP_HANDLE, 0);
	add_qp_parents(&request, init);
	request_add_u64(&request, UVERBS_ATTR_CREATE_QP_TYPE, init->type);
	request_add_u64(&request, UVERBS_ATTR_CREATE_QP_USER_HANDLE, init->cookie);
	request_add_input(&request, UVERBS_ATTR_CREATE_QP_CAP, BUFFER(init->cap));
	add_event_fd(&request, UVERBS_ATTR_CREATE_QP_EVENT_FD);
	if (init->source_qpn)
		request_add_u32(&request, UVERBS_ATTR_CREATE_QP_SOURCE_QPN, init->source_qpn);
	if (init->flags)
		request_add_u32(&request, UVERBS_ATTR_CREATE_QP_FLAGS, init->flags);
	request_add_output(&request, UVERBS_ATTR_CREATE_QP_RESP_CAP, BUFFER(cap));
	request_add_output(&request, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, BUFFER(init->qpn));
	request_add_uhw(&request, uhw);
	return send_create(&request);
}

int create_qp(const struct context *context, struct qp_init *init, const struct uhw *uhw)
{
	struct ib_uverbs_ex_create_qp in = {
		.user_handle = init->cookie,
		.pd_handle = init->pd,
		.send_cq_handle = init->send_cq,
		.recv_cq_handle = init->recv_cq,
		.srq_handle = init->srq,
		.max_send_wr = init->cap.max_send_wr,
		.max_recv_wr = init->cap.max_recv_wr,
		.max_send_sge = init->cap.max_send_sge,
		.max_recv_sge = init->cap.max_recv_sge,
		.max_inline_data = init->cap.max_inline_data,
		.qp_type = init->type,
		.is_srq = init->has_srq,
		.comp_mask = init->has_table ? IB_UVERBS_CREATE_QP_MASK_IND_TABLE : 0,
		.create_flags = init->flags | (init->source_qpn ? QP_FLAG_SOURCE_QPN : 0),
		.rwq_ind_tbl_handle = init->table,
		.source_qpn = init->source_qpn,
	};
	struct ib_uverbs_create_qp plain = { 0 };
	struct ib_uverbs_ex_create_qp_resp out = { 0 };
	int result;

	if (context->transport == TRANSPORT_METHOD)
		return create_qp_by_method(context, init, uhw);

	/* After its response address, the plain request is the start of the extended one. */
	memcpy((uint8_t *)&plain + sizeof(plain.response), &in,
	       sizeof(plain) - sizeof(plain.response));
	if (init->is_extended || in.comp_mask || in.create_flags)
		result = send_command(context, EX_CMD(CREATE_QP), BUFFER(in), BUFFER(out), uhw);
	else
		result =
			send_command(context, CMD(CREATE_QP), BUFFER(plain), BUFFER(out.base), uhw);
	init->qpn = out.base.qpn;
	return result < 0 ? result : (int)out.base.qp_handle;
}

int modify_qp(const struct context *context, const struct ib_uverbs_modify_qp *change)
{
	struct ib_uverbs_modify_qp in = *change;

	return send_command(context, CMD(MODIFY_QP), BUFFER(in), NO_BUFFER, NULL);
}

int open_qp(const struct context *context, uint32_t xrcd, uint32_t qpn)
{
	struct ib_uverbs_open_qp in = { .pd_handle = xrcd,
					.qpn = qpn,
					.qp_type = IB_UVERBS_QPT_XRC_TGT };
	struct ib_uverbs_create_qp_resp out = { 0 };
	int result = send_command(context, CMD(OPEN_QP), BUFFER(in), BUFFER(out), NULL);

	return result < 0 ? result : (int)out.qp_handle;
}

static int create_srq_by_method(const struct context *context, const struct srq_init *init,
				const struct uhw *uhw)
{
	struct request request;
	uint32_t out = 0;

	request_init_method(&request, context, UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_SRQ_HANDLE, 0);
	request_add_u64(&request, UVERBS_ATTR_CREATE_SRQ_TYPE, init->type);
	request_add_word(&request, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE, init->pd);
	request_add_u64(&request, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE, init->cookie);
	request_add_u32(&request, UVERBS_ATTR_CREATE_SRQ_MAX_WR, init->max_wr);
	request_add_u32(&request, UVERBS_ATTR_CREATE_SRQ_MAX_SGE, init->max_sge);
	request_add_u32(&request, UVERBS_ATTR_CREATE_SRQ_LIMIT, 0);
	if (init->type != IB_UVERBS_SRQT_BASIC)
		request_add_word(&request, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE, init->cq);
	if (init->type == IB_UVERBS_SRQT_TM)
		request_add_u32(&request, UVERBS_ATTR_CREATE_SRQ_MAX_NUM_TAGS, 1);
	if (init->type == IB_UVERBS_SRQT_XRC) {
		request_add_word(&request, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE, init->xrcd);
		request_add_output(&request, UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, BUFFER(out));
	}
	add_event_fd(&request, UVERBS_ATTR_CREATE_SRQ_EVENT_FD);
	request_add_output(&request, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, BUFFER(out));
	request_add_output(&request, UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, BUFFER(out));
	request_add_uhw(&request, uhw);
	return send_create(&request);
}

int create_srq(const struct context *context, const struct srq_init *init, const struct uhw *uhw)
{
	struct ib_uverbs_create_srq basic = { .user_handle = init->cookie,
					      .pd_handle = init->pd,
					      .max_wr = init->max_wr,
					      .max_sge = init->max_sge };
	struct ib_uverbs_create_xsrq typed = { .user_handle = init->cookie,
					       .srq_type = init->type,
					       .pd_handle = init->pd,
					       .max_wr = init->max_wr,
					       .max_sge = init->max_sge,
					       .max_num_tags = init->type == IB_UVERBS_SRQT_TM,
					       .xrcd_handle = init->xrcd,
					       .cq_handle = init->cq };
	struct ib_uverbs_create_srq_resp out = { 0 };
	int result;

	if (context->transport == TRANSPORT_METHOD)
		return create_srq_by_method(context, init, uhw);
	if (init->type == IB_UVERBS_SRQT_BASIC)
		result = send_command(context, CMD(CREATE_SRQ), BUFFER(basic), BUFFER(out), uhw);
	else
		result = send_command(context, CMD(CREATE_XSRQ), BUFFER(typed), BUFFER(out), uhw);
	return result < 0 ? result : (int)out.srq_handle;
}

static int create_wq_by_method(const struct context *context, const struct wq_init *init,
			       const struct uhw *uhw)
{
	struct request request;
	uint32_t out = 0;

	request_init_method(&request, context, UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_WQ_HANDLE, 0);
	request_add_u64(&request, UVERBS_ATTR_CREATE_WQ_USER_HANDLE, init->cookie);
	request_add_word(&request, UVERBS_ATTR_CREATE_WQ_PD_HANDLE, init->pd);
	request_add_word(&request, UVERBS_ATTR_CREATE_WQ_CQ_HANDLE, init->cq);
	request_add_u64(&request, UVERBS_ATTR_CREATE_WQ_TYPE, IB_UVERBS_WQT_RQ);
	request_add_u32(&request, UVERBS_ATTR_CREATE_WQ_MAX_WR, init->max_wr);
	request_add_u32(&request, UVERBS_ATTR_CREATE_WQ_MAX_SGE, init->max_sge);
	request_add_u32(&request, UVERBS_ATTR_CREATE_WQ_FLAGS, init->flags);
	add_event_fd(&request, UVERBS_ATTR_CREATE_WQ_EVENT_FD);
	request_add_output(&request, UVERBS_ATTR_CREATE_WQ_RESP_MAX_WR, BUFFER(out));
	request_add_output(&request, UVERBS_ATTR_CREATE_WQ_RESP_MAX_SGE, BUFFER(out));
	request_add_output(&request, UVERBS_ATTR_CREATE_WQ_RESP_WQ_NUM, BUFFER(out));
	request_add_uhw(&request, uhw);
	return send_create(&request);
}

int create_wq(const struct context *context, const struct wq_init *init, const struct uhw *uhw)
{
	struct ib_uverbs_ex_create_wq in = { .user_handle = init->cookie,
					     .pd_handle = init->pd,
					     .cq_handle = init->cq,
					     .max_wr = init->max_wr,
					     .max_sge = init->max_sge,
					     .create_flags = init->flags };
	struct ib_uverbs_ex_create_wq_resp out = { 0 };

	if (context->transport == TRANSPORT_METHOD)
		return create_wq_by_method(context, init, uhw);

	int result = send_command(context, EX_CMD(CREATE_WQ), BUFFER(in), BUFFER(out), uhw);

	return result < 0 ? result : (int)out.wq_handle;
}

int create_rwq_ind_table(const struct context *context, const uint32_t *wqs, uint32_t log_size)
{
	uint32_t in[2 + MAX_TABLE] = { 0, log_size };
	struct ib_uverbs_ex_create_rwq_ind_table_resp out = { 0 };
	size_t tail = sizeof(*wqs) << log_size;

	assert(tail <= MAX_TABLE * sizeof(*wqs));
	memcpy(in + 2, wqs, tail);

	struct buffer used = { in, sizeof(struct ib_uverbs_ex_create_rwq_ind_table) + tail };
	int result = send_command(context, EX_CMD(CREATE_RWQ_IND_TBL), used, BUFFER(out), NULL);

	return result < 0 ? result : (int)out.ind_tbl_handle;
}

int create_flow(const struct context *context, uint32_t qp, uint32_t type, struct buffer specs,
		uint8_t count, const struct uhw *uhw)
{
	struct ib_uverbs_create_flow head = {
		.qp_handle = qp,
		.flow_attr = { .type = type, .size = specs.size, .num_of_specs = count, .port = 1 }
	};
	struct ib_uverbs_create_flow_resp out = { 0 };
	uint8_t in[sizeof(head) + MAX_SPECS];

	assert(specs.size <= MAX_SPECS);
	memcpy(in, &head, sizeof(head));
	if (specs.size)
		memcpy(in + sizeof(head), specs.data, specs.size);

	struct buffer used = { in, sizeof(head) + specs.size };
	int result = send_command(context, EX_CMD(CREATE_FLOW), used, BUFFER(out), uhw);

	return result < 0 ? result : (int)out.flow_handle;
}

int send_multicast(const struct context *context, uint32_t command, uint32_t qp, uint8_t group)
{
	struct ib_uverbs_attach_mcast in = { .gid = { 0xff, 0x0e, [15] = group },
					     .qp_handle = qp,
					     .mlid = 0xc000 + group };

	return send_command(context, command, BUFFER(in), NO_BUFFER, NULL);
}

int ring_doorbell(const struct context *context, uint32_t qp)
{
	struct ib_uverbs_post_send in = { .qp_handle = qp,
					  .wqe_size = sizeof(struct ib_uverbs_send_wr) };
	struct ib_uverbs_post_send_resp out = { 0 };
	struct context by_write = *context;

	by_write.transport = TRANSPORT_WRITE;
	return send_command(&by_write, CMD(POST_SEND), BUFFER(in), BUFFER(out), NULL);
}
