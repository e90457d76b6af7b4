// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mock ConnectX queues. They pin the same ranges as the kernel's mlx5/{cq,srq,qp}.c. */
#include "mock_mlx5.h"

static bool cx_is_valid_cqe_size(u32 size)
{
	return size == 64 || size == 128;
}

/* As mlx5_ib_db_map_user(). This pins a descriptor's record directly, without the cache. */
static void *cx_map_doorbell(struct mock_resources *resources, struct ib_udata *udata, u16 attr_id,
			     u64 address)
{
	struct ib_umem *umem =
		ib_umem_get_attr(resources->context->ib.device,
				 rdma_udata_to_uverbs_attr_bundle(udata), attr_id, sizeof(u64), 0);

	if (!umem)
		return mock_map_doorbell(resources, address);

	struct mock_pin *pin = mock_add_umem(resources, "doorbell record", umem);
	return IS_ERR(pin) ? ERR_CAST(pin) : pin->bytes;
}

int cx_create_cq(struct mock_cq *base, u32 entries, struct ib_udata *udata)
{
	const struct mlx5_ib_create_cq_resp response = { .cqn = base->number };
	struct cx_cq *cq = to_cx(&base->ib, cq);
	struct mlx5_ib_create_cq request = {};
	int error = mock_copy_request(udata, &request, sizeof(request),
				      offsetof(struct mlx5_ib_create_cq, flags));

	if (error || !cx_is_valid_cqe_size(request.cqe_size) || request.reserved0 ||
	    request.reserved1)
		return error ?: -EINVAL;
	entries = roundup_pow_of_two(entries + 1);
	base->ib.cqe = entries - 1;
	base->ring = mock_add_umem(
		&base->resources, "CQ",
		ib_umem_get_cq_buf_or_va(base->ib.device, rdma_udata_to_uverbs_attr_bundle(udata),
					 request.buf_addr, entries * request.cqe_size,
					 IB_ACCESS_LOCAL_WRITE));
	if (IS_ERR(base->ring))
		return PTR_ERR(base->ring);
	cq->record = cx_map_doorbell(&base->resources, udata, MLX5_IB_ATTR_CREATE_CQ_DBR_BUF_UMEM,
				     request.db_addr);
	if (IS_ERR(cq->record))
		return PTR_ERR(cq->record);
	cq->record[1] = cpu_to_be32(CX_ARM_CONSUMED);
	cq->entry_size = request.cqe_size;
	cq->uar = request.uar_page_index;
	return mock_copy_response(udata, &response, sizeof(response));
}

int cx_resize_cq(struct ib_cq *ib, mock_cqe_count_t entries, struct ib_udata *udata)
{
	struct cx_cq *cq = to_cx(ib, cq);
	struct mlx5_ib_resize_cq request;

	if (entries < 1 || entries > CX_MAX_CQE)
		return -EINVAL;
	entries = roundup_pow_of_two(entries + 1);

	guard(mutex)(&mock_lock);
	if (entries == ib->cqe + 1)
		return 0;
	if (ib_copy_from_udata(&request, udata, sizeof(request)))
		return -EFAULT;
	if (!cx_is_valid_cqe_size(request.cqe_size) || request.reserved0 || request.reserved1)
		return -EINVAL;

	struct mock_pin *ring = mock_pin_memory(&cq->base.resources, "CQ", request.buf_addr,
						entries * request.cqe_size, IB_ACCESS_LOCAL_WRITE);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	/* This CQE terminates the old ring. The provider skips it, so it must raise no event. */
	cx_write_cqe(ib, &(struct cx_completion){ .opcode = MLX5_CQE_RESIZE_CQ });
	cq->produced_solicited++;
	cq->arm = (cq->arm & MLX5_CQ_DB_REQ_NOT_SOL) | ((cq->arm + 1) & CX_INDEX_MASK);
	mock_unpin_memory(cq->base.ring);
	cq->base.ring = ring;
	cq->entry_size = request.cqe_size;
	ib->cqe = entries - 1;
	return 0;
}

/* Pins the ring and its doorbell record. ring->count and ring->shift must be set. */
static int cx_pin_receive_ring(struct mock_resources *resources, const char *name,
			       struct cx_ring *ring, u64 address, u64 record)
{
	struct mock_pin *pin = mock_pin_memory(resources, name, address, cx_get_ring_size(ring), 0);

	if (IS_ERR(pin))
		return PTR_ERR(pin);
	ring->bytes = pin->bytes;
	ring->doorbell_counter = mock_map_doorbell(resources, record);
	return PTR_ERR_OR_ZERO(ring->doorbell_counter);
}

static bool cx_is_valid_ring_size(u32 count, u32 shift)
{
	return count == 0 || (is_power_of_2(count) && count <= CX_MAX_WR &&
			      shift >= ilog2(sizeof(struct mlx5_wqe_data_seg)) &&
			      shift <= ilog2(CX_MAX_WQE_SIZE));
}

int cx_create_srq(struct mock_srq *base, struct ib_udata *udata)
{
	const struct mlx5_ib_create_srq_resp response = { .srqn = base->number };
	struct cx_ring *ring = &to_cx(&base->ib, srq)->ring;
	struct mlx5_ib_create_srq request = {};
	size_t entry = sizeof(struct mlx5_wqe_srq_next_seg) +
		       base->attr.max_sge * sizeof(struct mlx5_wqe_data_seg);

	ring->count = roundup_pow_of_two(base->attr.max_wr + 1);
	ring->shift = order_base_2(max_t(size_t, entry, 32));
	ring->linked = true;
	base->attr.max_wr = ring->count - 1;
	base->ib.ext.xrc.srq_num = base->number;

	int error = mock_copy_request(udata, &request, sizeof(request), 0);
	if (error || request.reserved0 || request.reserved1)
		return error ?: -EINVAL;
	error = cx_pin_receive_ring(&base->resources, "SRQ", ring, request.buf_addr,
				    request.db_addr);
	return error ?: mock_copy_response(udata, &response, sizeof(response));
}

int cx_create_wq(struct mock_wq *base, struct ib_udata *udata)
{
	struct cx_wq *wq = to_cx(&base->ib, wq);
	struct mlx5_ib_create_wq request = {};
	int error = mock_copy_request(
		udata, &request, sizeof(request),
		offsetofend(struct mlx5_ib_create_wq, single_stride_log_num_of_bytes));

	if (error || !request.rq_wqe_count ||
	    !cx_is_valid_ring_size(request.rq_wqe_count, request.rq_wqe_shift))
		return error ?: -EINVAL;
	wq->ring.count = request.rq_wqe_count;
	wq->ring.shift = request.rq_wqe_shift;
	wq->user_index = request.user_index;
	return cx_pin_receive_ring(&base->resources, "WQ", &wq->ring, request.buf_addr,
				   request.db_addr);
}

static int cx_pin_queue(struct cx_qp *qp, const char *name, struct ib_udata *udata, u16 attr_id,
			u64 address, size_t length, u8 **bytes)
{
	if (length == 0)
		return 0;

	struct mock_pin *pin = mock_add_umem(
		&qp->base.resources, name,
		ib_umem_get_attr_or_va(qp->base.ib.device, rdma_udata_to_uverbs_attr_bundle(udata),
				       attr_id, address, length, 0));
	if (IS_ERR(pin))
		return PTR_ERR(pin);
	*bytes = pin->bytes;
	return 0;
}

/* The send queue follows the receive queue, or has a buffer of its own. */
static int cx_pin_queues(struct cx_qp *qp, const struct mlx5_ib_create_qp *request,
			 struct ib_udata *udata, bool split)
{
	size_t rq_size = cx_get_ring_size(&qp->rq);
	size_t sq_size = cx_get_ring_size(&qp->sq);

	if (split)
		return FIRST_ERROR(cx_pin_queue(qp, "RQ", udata, UVERBS_ATTR_CREATE_QP_RQ_BUF_UMEM,
						request->buf_addr, rq_size, &qp->rq.bytes),
				   cx_pin_queue(qp, "SQ", udata, UVERBS_ATTR_CREATE_QP_SQ_BUF_UMEM,
						request->sq_buf_addr, sq_size, &qp->sq.bytes));

	int error = cx_pin_queue(qp, "QP", udata, UVERBS_ATTR_CREATE_QP_BUF_UMEM, request->buf_addr,
				 rq_size + sq_size, &qp->rq.bytes);
	qp->sq.bytes = qp->rq.bytes + rq_size;
	return error;
}

static int cx_create_queues(struct cx_qp *qp, const struct ib_qp_init_attr *init,
			    const struct mlx5_ib_create_qp *request, struct ib_udata *udata)
{
	bool has_rq = init->qp_type != IB_QPT_XRC_INI && !init->srq && init->cap.max_recv_wr;
	bool split =
		init->qp_type == IB_QPT_RAW_PACKET || init->create_flags & IB_QP_CREATE_SOURCE_QPN;

	qp->sq.count = request->sq_wqe_count;
	qp->sq.shift = ilog2(MLX5_SEND_WQE_BB);
	qp->rq.count = request->rq_wqe_count;
	qp->rq.shift = qp->rq.count ? request->rq_wqe_shift : 0;
	if (!cx_is_valid_ring_size(qp->sq.count, qp->sq.shift) ||
	    !cx_is_valid_ring_size(qp->rq.count, qp->rq.shift) || (qp->rq.count && !has_rq) ||
	    !(request->flags & MLX5_QP_FLAG_UAR_PAGE_INDEX))
		return -EINVAL;

	int error = cx_pin_queues(qp, request, udata, split);
	if (error)
		return error;

	const __be32 *record = cx_map_doorbell(
		&qp->base.resources, udata, MLX5_IB_ATTR_CREATE_QP_DBR_BUF_UMEM, request->db_addr);
	if (IS_ERR(record))
		return PTR_ERR(record);
	qp->rq.doorbell_counter = &record[MLX5_RCV_DBR];
	qp->sq.doorbell_counter = &record[MLX5_SND_DBR];
	qp->uar = request->bfreg_index;
	return 0;
}

int cx_create_qp(struct mock_qp *base, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	const struct mlx5_ib_create_qp_resp response = {};
	struct cx_qp *qp = to_cx(&base->ib, qp);
	struct mlx5_ib_create_qp request = {};

	if (init->qp_type == IB_QPT_XRC_TGT)
		return 0;
	if (init->rwq_ind_tbl) {
		struct mlx5_ib_create_qp_rss rss;
		int error = mock_copy_request(udata, &rss, sizeof(rss), sizeof(rss));

		if (error || rss.rx_hash_function != MLX5_RX_HASH_FUNC_TOEPLITZ ||
		    rss.rx_hash_fields_mask >= MLX5_RX_HASH_IPSEC_SPI)
			return error ?: -EOPNOTSUPP;
		return mock_copy_response(udata, &response, sizeof(response));
	}

	int error = mock_copy_request(udata, &request, sizeof(request),
				      offsetof(struct mlx5_ib_create_qp, ece_options));
	if (error)
		return error;
	qp->user_index = request.uidx;
	qp->is_dct = request.flags & MLX5_QP_FLAG_TYPE_DCT;
	if ((init->qp_type == IB_QPT_DRIVER) !=
	    (qp->is_dct || request.flags & MLX5_QP_FLAG_TYPE_DCI))
		return -EINVAL;
	/* QUERY_QP returns the access key, which shares a union with sq_buf_addr, as the qkey. */
	if (qp->is_dct)
		base->attr.qkey = lower_32_bits(request.access_key);
	else
		error = cx_create_queues(qp, init, &request, udata);
	return error ?: mock_copy_response(udata, &response, sizeof(response));
}

int cx_modify_qp(struct mock_qp *base, struct ib_udata *udata)
{
	struct cx_qp *qp = to_cx(&base->ib, qp);
	const struct mlx5_ib_modify_qp_resp response = {
		.response_length = sizeof(response),
		.dctn = base->ib.qp_num,
	};

	if (base->attr.qp_state == IB_QPS_RESET)
		qp->sq.consumed = qp->rq.consumed = qp->doorbell_count = 0;
	if (base->attr.qp_state >= IB_QPS_RTR)
		xa_set_mark(&mock_qps, base->ib.qp_num, CX_ACTIVE);
	return qp->is_dct ? mock_copy_response(udata, &response, sizeof(response)) : 0;
}

#if MOCK_HAS_LINUX_7_2
ADD_UVERBS_ATTRIBUTES_SIMPLE(cx_cq_attributes, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE,
			     UVERBS_ATTR_UMEM(MLX5_IB_ATTR_CREATE_CQ_DBR_BUF_UMEM, UA_OPTIONAL));

ADD_UVERBS_ATTRIBUTES_SIMPLE(cx_qp_attributes, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE,
			     UVERBS_ATTR_UMEM(MLX5_IB_ATTR_CREATE_QP_DBR_BUF_UMEM, UA_OPTIONAL));
#endif

const struct uapi_definition cx_queue_methods[] = {
#if MOCK_HAS_LINUX_7_2
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_CQ, &cx_cq_attributes),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_QP, &cx_qp_attributes),
#endif
	{},
};
