/* SPDX-License-Identifier: MIT */
/*
 * Soft-RoCE. The kernel allocates every queue and the guest maps it, so there is no ring to mirror,
 * but each queue's memory is charged. There is no hardware doorbell: posting a send and arming a CQ
 * are system calls.
 */
#include <inttypes.h>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include <rdmaproxy/plugins.h>

#include "../plugin_output.h"

/* From the kernel's private headers. */
enum {
	IB_SRQ_MAX_WR = 1 << 0, /* enum ib_srq_attr_mask */
	RXE_MAX_CQE = (1 << 15) - 1,
	RXE_MAX_QP_WR = 1 << 20,
	RXE_MAX_SGE = 32,
	RXE_MAX_INLINE_DATA = RXE_MAX_SGE * sizeof(struct rxe_sge),
	RXE_MAX_SRQ_WR = 1 << 20,
	RXE_MAX_SRQ_SGE = 27,
	RXE_CQE_SIZE = 72 /* sizeof(struct rxe_cqe), which contains a struct ib_wc */
};

/*
 * Refuses what the driver would refuse, before the charge can fail with another errno. It also
 * keeps the sizes below from overflowing.
 */
static int check_limit(struct rdmaproxy_call *call, const char *name, enum rdmaproxy_param param,
		       uint32_t limit)
{
	const uint64_t value = rdmaproxy_call_param(call, param);

	if (value <= limit)
		return 0;
	return rdmaproxy_call_refusef(call, EINVAL,
				      "%s %" PRIu64 " exceeds the device's limit of %" PRIu32, name,
				      value, limit);
}

/* Charges what rxe_queue_init() allocates for the entry count in `param`. */
static int charge_queue(struct rdmaproxy_call *call, enum rdmaproxy_param param,
			uint64_t entry_size)
{
	const uint64_t slot_count = rdmaproxy_power_of_two(rdmaproxy_call_param(call, param) + 1);

	return rdmaproxy_call_charge(call, sizeof(struct rxe_queue_buf) +
						   slot_count * rdmaproxy_power_of_two(entry_size));
}

/* rxe_init_rq(), rxe_srq_from_init() */
static int charge_receive_queue(struct rdmaproxy_call *call, uint64_t sge_count)
{
	return charge_queue(call, RDMAPROXY_PARAM_RECV_WR,
			    sizeof(struct rxe_recv_wqe) + sge_count * sizeof(struct rxe_sge));
}

/* rxe_init_sq() */
static int charge_send_queue(struct rdmaproxy_call *call)
{
	const uint64_t sge_size =
		rdmaproxy_call_param(call, RDMAPROXY_PARAM_SEND_SGE) * sizeof(struct rxe_sge);
	const uint64_t inline_size = rdmaproxy_call_param(call, RDMAPROXY_PARAM_INLINE);

	return charge_queue(call, RDMAPROXY_PARAM_SEND_WR,
			    sizeof(struct rxe_send_wqe) +
				    (sge_size > inline_size ? sge_size : inline_size));
}

static int check_cq(struct rdmaproxy_call *call)
{
	const int error = check_limit(call, "cqe", RDMAPROXY_PARAM_ENTRIES, RXE_MAX_CQE);

	return error ? error : charge_queue(call, RDMAPROXY_PARAM_ENTRIES, RXE_CQE_SIZE);
}

static int check_qp(struct rdmaproxy_call *call)
{
	int error;

	if ((error = check_limit(call, "max_send_wr", RDMAPROXY_PARAM_SEND_WR, RXE_MAX_QP_WR)) ||
	    (error = check_limit(call, "max_send_sge", RDMAPROXY_PARAM_SEND_SGE, RXE_MAX_SGE)) ||
	    (error = check_limit(call, "max_inline_data", RDMAPROXY_PARAM_INLINE,
				 RXE_MAX_INLINE_DATA)))
		return error;
	if (rdmaproxy_call_has(call, RDMAPROXY_PARAM_SRQ))
		return charge_send_queue(call);
	if ((error = check_limit(call, "max_recv_wr", RDMAPROXY_PARAM_RECV_WR, RXE_MAX_QP_WR)) ||
	    (error = check_limit(call, "max_recv_sge", RDMAPROXY_PARAM_RECV_SGE, RXE_MAX_SGE)) ||
	    (error = charge_send_queue(call)))
		return error;
	return charge_receive_queue(call, rdmaproxy_call_param(call, RDMAPROXY_PARAM_RECV_SGE));
}

/* An SRQ's driver data is its SGE count, which a resize keeps. */
static int check_srq_size(struct rdmaproxy_call *call)
{
	const int error = check_limit(call, "max_wr", RDMAPROXY_PARAM_RECV_WR, RXE_MAX_SRQ_WR);

	return error ? error : charge_receive_queue(call, *rdmaproxy_call_object_note(call));
}

static int check_create_srq(struct rdmaproxy_call *call)
{
	const int error = check_limit(call, "max_sge", RDMAPROXY_PARAM_RECV_SGE, RXE_MAX_SRQ_SGE);

	*rdmaproxy_call_object_note(call) = rdmaproxy_call_param(call, RDMAPROXY_PARAM_RECV_SGE);
	return error ? error : check_srq_size(call);
}

static bool is_resize(const struct rdmaproxy_call *call)
{
	return rdmaproxy_call_param(call, RDMAPROXY_PARAM_MASK) & IB_SRQ_MAX_WR;
}

static int check_modify_srq(struct rdmaproxy_call *call)
{
	return is_resize(call) ? check_srq_size(call) : 0;
}

static void add_queue_offset(struct rdmaproxy_call *call, const struct mminfo *info)
{
	if (info)
		rdmaproxy_call_add_mmap_offset(call, info->offset, RDMAPROXY_MEMORY_RAM);
}

/* The responses for a CQ and an SRQ start with their queue's mminfo. */
static void add_response_offset(struct rdmaproxy_call *call)
{
	add_queue_offset(call, get_response(call, sizeof(struct mminfo)));
}

/* A QP with an SRQ has no receive queue, and the driver does not write rq_mi. */
static void add_qp_offsets(struct rdmaproxy_call *call)
{
	const struct rxe_create_qp_resp *response = get_response(call, sizeof(*response));

	if (!response)
		return;
	add_queue_offset(call, &response->sq_mi);
	if (!rdmaproxy_call_has(call, RDMAPROXY_PARAM_SRQ))
		add_queue_offset(call, &response->rq_mi);
}

/* After translation, mmap_info_addr is the library's staging buffer or 0. */
static void add_resized_srq_offset(struct rdmaproxy_call *call)
{
	const struct rxe_modify_srq_cmd *command = rdmaproxy_call_payload(call);

	add_queue_offset(call, (const struct mminfo *)(uintptr_t)command->mmap_info_addr);
}

static uint64_t get_mminfo_length(const struct rdmaproxy_call *call)
{
	(void)call;
	return sizeof(struct mminfo);
}

/* MODIFY_SRQ has no response, so the kernel writes the new queue's mminfo through a pointer. */
static const struct rdmaproxy_field modify_srq_fields[] = {
	RDMAPROXY_FIELD(rxe_modify_srq_cmd, mmap_info_addr, RDMAPROXY_OUTPUT, .when = is_resize,
			.length = get_mminfo_length),
	{ .name = NULL },
};

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .check = check_cq,
	  .done = add_response_offset,
	  .response_size = sizeof(struct rxe_create_cq_resp) },
	{ .verb = RDMAPROXY_VERB_RESIZE_CQ,
	  .check = check_cq,
	  .done = add_response_offset,
	  .response_size = sizeof(struct rxe_resize_cq_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .check = check_qp,
	  .done = add_qp_offsets,
	  .response_size = sizeof(struct rxe_create_qp_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_SRQ,
	  .check = check_create_srq,
	  .done = add_response_offset,
	  .response_size = sizeof(struct rxe_create_srq_resp) },
	{ .verb = RDMAPROXY_VERB_MODIFY_SRQ,
	  .payloads = RDMAPROXY_LAYOUT(rxe_modify_srq_cmd, sizeof(struct rxe_modify_srq_cmd),
				       modify_srq_fields),
	  .check = check_modify_srq,
	  .done = add_resized_srq_offset },
	{ .verb = RDMAPROXY_VERB_POST_SEND },
	{ .verb = RDMAPROXY_VERB_NOTIFY_CQ },
	{ .verb = RDMAPROXY_VERB_NONE },
};

/*
 * Refuses an offset that is not recorded yet: a thread that guessed it during the verb would get a
 * mapping that keeps the queue without its charge.
 */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)mapping;
	(void)page_size;
	return -EINVAL;
}

const struct rdmaproxy_driver rdmaproxy_rxe = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "rxe",
	.id = RDMA_DRIVER_RXE,
	.abi = 2,
	.extensions = extensions,
	.get_memory_type = get_memory_type,
};
