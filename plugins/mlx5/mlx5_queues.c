/* SPDX-License-Identifier: MIT */
/*
 * ConnectX rings and doorbell records, which are in guest memory. Each length hook names the kernel
 * function that passes the same length to ib_umem_get().
 */
#include <inttypes.h>

#include "mlx5.h"

enum {
	MLX5_SEND_WQE_BB = 64,
	SEGMENT_SIZE = 16, /* an SRQ WQE has a link segment and one segment per SGE */
	MIN_SRQ_STRIDE = 32,
	DOORBELL_RECORD_SIZE = 8,
	CQE_SIZE_64 = 64,
	CQE_SIZE_128 = 128,

	CQ_FLAGS = MLX5_IB_CREATE_CQ_FLAGS_CQE_128B_PAD | MLX5_IB_CREATE_CQ_FLAGS_UAR_PAGE_INDEX |
		   MLX5_IB_CREATE_CQ_FLAGS_REAL_TIME_TS,
	DC_FLAGS = MLX5_QP_FLAG_TYPE_DCT | MLX5_QP_FLAG_TYPE_DCI,
	RSS_FLAGS = MLX5_QP_FLAG_TUNNEL_OFFLOADS | MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_UC |
		    MLX5_QP_FLAG_TIR_ALLOW_SELF_LB_MC,
	QP_FLAGS = DC_FLAGS | RSS_FLAGS | MLX5_QP_FLAG_SIGNATURE | MLX5_QP_FLAG_SCATTER_CQE |
		   MLX5_QP_FLAG_BFREG_INDEX | MLX5_QP_FLAG_ALLOW_SCATTER_CQE |
		   MLX5_QP_FLAG_PACKET_BASED_CREDIT_MODE | MLX5_QP_FLAG_UAR_PAGE_INDEX |
		   MLX5_QP_FLAG_DCI_STREAM,
	OUTER_HASH_FIELDS = (MLX5_RX_HASH_IPSEC_SPI << 1) - 1
};

#define PARAM_CQE_SIZE RDMAPROXY_PARAM_DRIVER_0
#define PARAM_QP_FLAGS RDMAPROXY_PARAM_DRIVER_0
#define PARAM_DOORBELL_DESC RDMAPROXY_PARAM_DRIVER_1

/*
 * Replaces a length that overflows the kernel's int. The library refuses it, and the sum of two
 * does not wrap.
 */
#define OVERFLOW_LENGTH (UINT64_C(1) << 62)

static uint64_t get_ring_length(uint64_t entries, uint64_t stride)
{
	return entries != 0 && stride > INT32_MAX / entries ? OVERFLOW_LENGTH : entries * stride;
}

static uint64_t get_rq_length(uint32_t entries, uint32_t shift)
{
	return get_ring_length(entries, shift < 32 ? UINT64_C(1) << shift : OVERFLOW_LENGTH);
}

/* A CQ or an SRQ keeps one entry empty. */
static uint64_t get_entry_count(const struct rdmaproxy_call *call, enum rdmaproxy_param param)
{
	return rdmaproxy_power_of_two(rdmaproxy_call_param(call, param) + 1);
}

/* create_cq_user(), resize_user() */
static uint64_t get_cq_length(const struct rdmaproxy_call *call)
{
	return get_ring_length(get_entry_count(call, RDMAPROXY_PARAM_ENTRIES),
			       rdmaproxy_call_param(call, PARAM_CQE_SIZE));
}

/* resize_user() pins by any cqe_size, but the NIC then uses 64 or 128 bytes. */
int rdmaproxy__mlx5_check_cq(struct rdmaproxy_call *call)
{
	const uint64_t size = rdmaproxy_call_param(call, PARAM_CQE_SIZE);

	if (size != CQE_SIZE_64 && size != CQE_SIZE_128)
		return rdmaproxy_call_refusef(call, EINVAL,
					      "cqe_size %" PRIu64 ", expected 64 or 128", size);
	return 0;
}

/*
 * Stores the entry count as the CQ's driver data. A resize to the current count succeeds without
 * pinning the new ring.
 */
void rdmaproxy__mlx5_update_cq_size(struct rdmaproxy_call *call)
{
	const uint64_t entries = get_entry_count(call, RDMAPROXY_PARAM_ENTRIES);
	uint64_t *const current_entries = rdmaproxy_call_object_note(call);

	if (entries == *current_entries)
		rdmaproxy_call_keep_rings(call, RDMAPROXY_RINGS_OLD);
	*current_entries = entries;
}

/* A buffer descriptor replaces the payload's address, which is then cleared. */
static bool uses_buf_addr(const struct rdmaproxy_call *call)
{
	return !rdmaproxy_call_has(call, RDMAPROXY_PARAM_BUFFER);
}

static bool uses_db_addr(const struct rdmaproxy_call *call)
{
	return !rdmaproxy_call_has(call, PARAM_DOORBELL_DESC);
}

const struct rdmaproxy_attr rdmaproxy__mlx5_cq_attrs[] = {
	RDMAPROXY_IN("uar", MLX5_IB_ATTR_CREATE_CQ_UAR_INDEX, 0, 4, RDMAPROXY_VALUE),
	RDMAPROXY_DESC_ATTR("doorbell", MLX5_IB_ATTR_CREATE_CQ_DBR_BUF_UMEM, 0,
			    .mask = DOORBELL_RECORD_SIZE, .param = PARAM_DOORBELL_DESC),
	{ .name = NULL },
};

const struct rdmaproxy_attr rdmaproxy__mlx5_qp_attrs[] = {
	RDMAPROXY_DESC_ATTR("doorbell", MLX5_IB_ATTR_CREATE_QP_DBR_BUF_UMEM, 0,
			    .mask = DOORBELL_RECORD_SIZE, .param = PARAM_DOORBELL_DESC),
	{ .name = NULL },
};

static const struct rdmaproxy_field cq_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_create_cq, buf_addr, RDMAPROXY_RING, .when = uses_buf_addr,
			.length = get_cq_length),
	RDMAPROXY_FIELD(mlx5_ib_create_cq, db_addr, RDMAPROXY_DOORBELL, .when = uses_db_addr),
	RDMAPROXY_FIELD(mlx5_ib_create_cq, cqe_size, RDMAPROXY_VALUE, .param = PARAM_CQE_SIZE),
	RDMAPROXY_FIELD(mlx5_ib_create_cq, flags, RDMAPROXY_FLAGS, .mask = CQ_FLAGS,
			.error = EINVAL),
	{ .name = NULL },
};

const struct rdmaproxy_payload rdmaproxy__mlx5_create_cq[] = {
	RDMAPROXY_PAYLOAD(mlx5_ib_create_cq, offsetof(struct mlx5_ib_create_cq, flags),
			  .fields = cq_fields),
	{ .name = NULL },
};

static const struct rdmaproxy_field resize_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_resize_cq, buf_addr, RDMAPROXY_RING, .length = get_cq_length),
	RDMAPROXY_FIELD(mlx5_ib_resize_cq, cqe_size, RDMAPROXY_VALUE, .param = PARAM_CQE_SIZE),
	{ .name = NULL },
};

const struct rdmaproxy_payload rdmaproxy__mlx5_resize_cq[] = {
	RDMAPROXY_PAYLOAD(mlx5_ib_resize_cq, sizeof(struct mlx5_ib_resize_cq),
			  .fields = resize_fields),
	{ .name = NULL },
};

static bool has_type(const struct rdmaproxy_call *call, enum ib_uverbs_qp_type type)
{
	return rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE) == type;
}

static bool is_xrc_target(const struct rdmaproxy_call *call)
{
	return has_type(call, IB_UVERBS_QPT_XRC_TGT);
}

static bool is_rss(const struct rdmaproxy_call *call)
{
	return rdmaproxy_call_has(call, RDMAPROXY_PARAM_TABLE);
}

static bool is_dct(const struct rdmaproxy_call *call)
{
	const struct mlx5_ib_create_qp *const qp = rdmaproxy_call_payload(call);

	return has_type(call, IB_UVERBS_QPT_DRIVER) &&
	       (qp->flags & DC_FLAGS) == MLX5_QP_FLAG_TYPE_DCT;
}

/* Raw packet and underlay QPs have the send ring in a separate buffer, sq_buf_addr. */
static bool has_separate_sq(const struct rdmaproxy_call *call)
{
	return has_type(call, IB_UVERBS_QPT_RAW_PACKET) ||
	       rdmaproxy_call_has(call, RDMAPROXY_PARAM_SOURCE_QPN);
}

/* mlx5_qp_buf_attr() */
static bool qp_uses_buf_addr(const struct rdmaproxy_call *call)
{
	if (has_separate_sq(call))
		return !rdmaproxy_call_has(call, RDMAPROXY_PARAM_RQ_BUFFER);
	return uses_buf_addr(call);
}

static bool uses_sq_buf_addr(const struct rdmaproxy_call *call)
{
	return has_separate_sq(call) && !rdmaproxy_call_has(call, RDMAPROXY_PARAM_SQ_BUFFER);
}

/* set_user_buf_size() computes this length and the next. */
static uint64_t get_sq_length(const struct rdmaproxy_call *call)
{
	const struct mlx5_ib_create_qp *const qp = rdmaproxy_call_payload(call);

	return get_ring_length(qp->sq_wqe_count, MLX5_SEND_WQE_BB);
}

static uint64_t get_qp_length(const struct rdmaproxy_call *call)
{
	const struct mlx5_ib_create_qp *const qp = rdmaproxy_call_payload(call);

	return get_rq_length(qp->rq_wqe_count, qp->rq_wqe_shift) +
	       (has_separate_sq(call) ? 0 : get_sq_length(call));
}

/*
 * The kernel lets a DC flag override the QP type, and ignores both flags together. In either case
 * it would parse a different layout than the library, and the address policy would check the wrong
 * QP type.
 */
int rdmaproxy__mlx5_check_qp(struct rdmaproxy_call *call)
{
	const uint64_t dc_flags = rdmaproxy_call_param(call, PARAM_QP_FLAGS) & DC_FLAGS;
	const uint64_t type = rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE);

	if (is_rss(call) && type != IB_UVERBS_QPT_RAW_PACKET)
		return rdmaproxy_call_refusef(
			call, EINVAL,
			"qp_type %" PRIu64 " has an indirection table, which needs a raw packet QP",
			type);
	if (dc_flags == DC_FLAGS || (dc_flags != 0) != (type == IB_UVERBS_QPT_DRIVER))
		return rdmaproxy_call_refusef(call, EINVAL,
					      "DC flags %#" PRIx64 " do not match qp_type %" PRIu64,
					      dc_flags, type);
	if (dc_flags != 0 && has_separate_sq(call))
		return rdmaproxy_call_refusef(
			call, EINVAL, "DC flags %#" PRIx64 " conflict with a source QPN", dc_flags);
	return 0;
}

/* ib_core does not pass the payload of an XRC target to the driver. */
static const struct rdmaproxy_field xrc_target_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_create_qp, buf_addr, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, db_addr, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, flags, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, sq_buf_addr, RDMAPROXY_ZERO),
	{ .name = NULL },
};

static const struct rdmaproxy_field rss_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_create_qp_rss, rx_hash_fields_mask, RDMAPROXY_FLAGS,
			.mask = OUTER_HASH_FIELDS | MLX5_RX_HASH_INNER),
	RDMAPROXY_FIELD(mlx5_ib_create_qp_rss, rx_hash_function, RDMAPROXY_FLAGS,
			.mask = MLX5_RX_HASH_FUNC_TOEPLITZ),
	RDMAPROXY_FIELD(mlx5_ib_create_qp_rss, comp_mask, RDMAPROXY_FLAGS, .mask = 0),
	RDMAPROXY_FIELD(mlx5_ib_create_qp_rss, flags, RDMAPROXY_FLAGS, .mask = RSS_FLAGS,
			.error = EINVAL),
	{ .name = NULL },
};

/* A DCT has no rings. sq_buf_addr shares a union with its access key, which must not be traced. */
static const struct rdmaproxy_field dct_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_create_qp, buf_addr, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, db_addr, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, flags, RDMAPROXY_FLAGS, .mask = QP_FLAGS,
			.error = EINVAL, .param = PARAM_QP_FLAGS),
	{ .name = NULL },
};

static const struct rdmaproxy_field qp_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_create_qp, buf_addr, RDMAPROXY_RING, .when = qp_uses_buf_addr,
			.length = get_qp_length),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, db_addr, RDMAPROXY_DOORBELL, .when = uses_db_addr),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, flags, RDMAPROXY_FLAGS, .mask = QP_FLAGS,
			.error = EINVAL, .param = PARAM_QP_FLAGS),
	RDMAPROXY_FIELD(mlx5_ib_create_qp, sq_buf_addr, RDMAPROXY_RING, .when = uses_sq_buf_addr,
			.length = get_sq_length),
	{ .name = NULL },
};

const struct rdmaproxy_payload rdmaproxy__mlx5_create_qp[] = {
	RDMAPROXY_PAYLOAD(mlx5_ib_create_qp, 0, .when = is_xrc_target, .fields = xrc_target_fields),
	RDMAPROXY_PAYLOAD(mlx5_ib_create_qp_rss, sizeof(struct mlx5_ib_create_qp_rss),
			  .when = is_rss, .fields = rss_fields),
	RDMAPROXY_PAYLOAD(mlx5_ib_create_qp, RDMAPROXY_END(mlx5_ib_create_qp, access_key),
			  .when = is_dct, .fields = dct_fields),
	RDMAPROXY_PAYLOAD(mlx5_ib_create_qp, RDMAPROXY_END(mlx5_ib_create_qp, sq_buf_addr),
			  .fields = qp_fields),
	{ .name = NULL },
};

/* mlx5_ib_create_srq() */
static uint64_t get_srq_length(const struct rdmaproxy_call *call)
{
	const uint64_t segments = 1 + rdmaproxy_call_param(call, RDMAPROXY_PARAM_RECV_SGE);
	const uint64_t stride = rdmaproxy_power_of_two(segments * SEGMENT_SIZE);

	return get_ring_length(get_entry_count(call, RDMAPROXY_PARAM_RECV_WR),
			       stride < MIN_SRQ_STRIDE ? MIN_SRQ_STRIDE : stride);
}

static const struct rdmaproxy_field srq_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_create_srq, buf_addr, RDMAPROXY_RING, .length = get_srq_length),
	RDMAPROXY_FIELD(mlx5_ib_create_srq, db_addr, RDMAPROXY_DOORBELL),
	RDMAPROXY_FIELD(mlx5_ib_create_srq, flags, RDMAPROXY_FLAGS,
			.mask = MLX5_SRQ_FLAG_SIGNATURE),
	{ .name = NULL },
};

const struct rdmaproxy_payload rdmaproxy__mlx5_create_srq[] = {
	RDMAPROXY_PAYLOAD(mlx5_ib_create_srq, RDMAPROXY_END(mlx5_ib_create_srq, db_addr),
			  .fields = srq_fields),
	{ .name = NULL },
};

/* set_user_rq_size() */
static uint64_t get_wq_length(const struct rdmaproxy_call *call)
{
	const struct mlx5_ib_create_wq *const wq = rdmaproxy_call_payload(call);

	return get_rq_length(wq->rq_wqe_count, wq->rq_wqe_shift);
}

static const struct rdmaproxy_field wq_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_create_wq, buf_addr, RDMAPROXY_RING, .length = get_wq_length),
	RDMAPROXY_FIELD(mlx5_ib_create_wq, db_addr, RDMAPROXY_DOORBELL),
	RDMAPROXY_FIELD(mlx5_ib_create_wq, flags, RDMAPROXY_FLAGS, .mask = MLX5_WQ_FLAG_SIGNATURE),
	RDMAPROXY_FIELD(mlx5_ib_create_wq, comp_mask, RDMAPROXY_FLAGS,
			.mask = MLX5_IB_CREATE_WQ_STRIDING_RQ),
	{ .name = NULL },
};

const struct rdmaproxy_payload rdmaproxy__mlx5_create_wq[] = {
	RDMAPROXY_PAYLOAD(mlx5_ib_create_wq,
			  RDMAPROXY_END(mlx5_ib_create_wq, single_stride_log_num_of_bytes),
			  .fields = wq_fields),
	{ .name = NULL },
};
