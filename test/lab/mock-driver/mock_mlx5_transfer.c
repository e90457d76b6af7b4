// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Executes ConnectX work requests: send, RDMA write and RDMA read on connected QPs, and raw frames.
 * Other requests complete with an error. WQEs and data are accessed only through pinned pages.
 * Functions return a CQE syndrome, which is zero on success.
 */
#include "mock_mlx5.h"

enum {
	CX_SEGMENT_SIZE = sizeof(struct mlx5_wqe_data_seg),
	CX_RECEIVER_NOT_READY = -1, /* returned instead of a syndrome */
};

/* A send WQE copied from its ring, with a cursor over its segments. */
struct cx_request {
	union {
		struct mlx5_wqe_ctrl_seg control;
		u8 bytes[CX_MAX_SEGMENTS * CX_SEGMENT_SIZE];
	};
	size_t offset, size;
	u8 opcode;
	struct cx_buffer local;
};

/* The receive queue, PD and CQ for an incoming message. */
struct cx_receiver {
	struct cx_ring *ring;
	struct ib_pd *pd;
	struct ib_cq *cq;
	u32 number;
	u32 user_index;
};

static void cx_append_bytes(struct cx_buffer *buffer, void *bytes, size_t length)
{
	buffer->segments[buffer->count++] = (struct kvec){ bytes, length };
	buffer->length += length;
}

static bool cx_append_region(struct cx_buffer *buffer, const struct ib_pd *pd, __be32 be_key,
			     __be64 be_iova, u64 length, u32 access)
{
	u32 key = be32_to_cpu(be_key);
	const struct mock_mr *mr = xa_load(&mock_mrs, key >> MOCK_KEY_SHIFT);
	bool remote = access & (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE);

	if (length == 0)
		return true;
	if (!mr || mr->ib.pd != pd || key != (remote ? mr->ib.rkey : mr->ib.lkey) ||
	    access & ~mr->access)
		return false;

	u64 offset = be64_to_cpu(be_iova) - mr->ib.iova;
	if (offset > mr->ib.length || length > mr->ib.length - offset)
		return false;
	cx_append_bytes(buffer, mr->bytes + offset, length);
	return true;
}

static bool cx_append_segment(struct cx_buffer *buffer, const struct ib_pd *pd,
			      const struct mlx5_wqe_data_seg *segment, u32 access)
{
	return cx_append_region(buffer, pd, segment->lkey, segment->addr,
				be32_to_cpu(segment->byte_count), access);
}

static void cx_copy_buffer(const struct cx_buffer *to, const struct cx_buffer *from)
{
	struct iov_iter target;

	iov_iter_kvec(&target, ITER_DEST, to->segments, to->count, to->length);
	for (u32 i = 0; i < from->count; i++)
		WARN_ON(_copy_to_iter(from->segments[i].iov_base, from->segments[i].iov_len,
				      &target) != from->segments[i].iov_len);
}

static bool cx_is_ring_empty(const struct cx_ring *ring)
{
	return !ring->count ||
	       ring->consumed == (u16)be32_to_cpu(smp_load_acquire(ring->doorbell_counter));
}

static struct cx_receiver cx_get_receiver(struct ib_qp *qp)
{
	if (qp->rwq_ind_tbl) {
		/* Every frame hashes to the table's last entry. */
		struct ib_wq *wq =
			qp->rwq_ind_tbl->ind_tbl[BIT(qp->rwq_ind_tbl->log_ind_tbl_size) - 1];

		return (struct cx_receiver){ &to_cx(wq, wq)->ring, wq->pd, wq->cq, wq->wq_num,
					     to_cx(wq, wq)->user_index };
	}
	return (struct cx_receiver){ qp->srq ? &to_cx(qp->srq, srq)->ring : &to_cx(qp, qp)->rq,
				     qp->srq ? qp->srq->pd : qp->pd, qp->recv_cq, qp->qp_num,
				     to_cx(qp, qp)->user_index };
}

static u8 cx_scatter_message(const struct ib_pd *pd, const struct mlx5_wqe_data_seg *segments,
			     u32 count, const struct cx_buffer *message)
{
	static struct cx_buffer target; /* too large for the stack; mock_lock guards it */

	target.count = target.length = 0;
	for (u32 i = 0; i < count && segments[i].lkey != MLX5_TERMINATE_SCATTER_LIST_LKEY; i++)
		if (!cx_append_segment(&target, pd, &segments[i], IB_ACCESS_LOCAL_WRITE))
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	if (target.length < message->length)
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	cx_copy_buffer(&target, message);
	return 0;
}

/* Consumes one receive WQE, which must be posted. A NULL `message` only generates the CQE. */
static u8 cx_consume_receive(const struct cx_receiver *receiver, const struct cx_buffer *message,
			     struct cx_completion completion)
{
	struct cx_ring *ring = receiver->ring;
	u16 index = ring->linked ? ring->head : ring->consumed;
	void *entry = ring->bytes + ((index % ring->count) << ring->shift);
	const struct mlx5_wqe_data_seg *segments = entry;

	if (ring->linked)
		ring->head = be16_to_cpu(((struct mlx5_wqe_srq_next_seg *)entry)->next_wqe_index);
	ring->consumed++;
	if (message)
		completion.syndrome = cx_scatter_message(
			receiver->pd, segments + ring->linked,
			BIT(ring->shift) / CX_SEGMENT_SIZE - ring->linked, message);
	if (completion.syndrome)
		completion.opcode = MLX5_CQE_RESP_ERR;
	completion.index = index;
	completion.qp_number = receiver->number;
	completion.user_index = receiver->user_index;
	cx_write_cqe(receiver->cq, &completion);
	return completion.syndrome;
}

static bool cx_can_receive(const struct mock_qp *qp)
{
	return qp->attr.qp_state == IB_QPS_RTR || qp->attr.qp_state == IB_QPS_RTS;
}

void cx_receive_frame(struct ib_qp *qp, const struct cx_buffer *frame)
{
	const struct cx_receiver receiver = cx_get_receiver(qp);

	if ((qp->rwq_ind_tbl || cx_can_receive(to_mock(qp, qp))) &&
	    !cx_is_ring_empty(receiver.ring))
		cx_consume_receive(
			&receiver, frame,
			(struct cx_completion){ MLX5_CQE_RESP_SEND, .length = frame->length });
}

static void cx_fetch_request(const struct cx_ring *sq, struct cx_request *request)
{
	request->size = MLX5_SEND_WQE_BB;
	for (size_t offset = 0, block = sq->consumed; offset < request->size;
	     offset += MLX5_SEND_WQE_BB, block++) {
		memcpy(request->bytes + offset, sq->bytes + (block % sq->count) * MLX5_SEND_WQE_BB,
		       MLX5_SEND_WQE_BB);
		request->size = (be32_to_cpu(request->control.qpn_ds) % CX_MAX_SEGMENTS ?: 1) *
				CX_SEGMENT_SIZE;
	}
	request->opcode = be32_to_cpu(request->control.opmod_idx_opcode);
	request->offset = sizeof(request->control);
	request->local.count = request->local.length = 0;
}

/* Appends `length` inline bytes that follow a `header`, and advances the cursor past both. */
static bool cx_append_inline(struct cx_request *request, size_t header, size_t length)
{
	if (request->offset + header + length > request->size)
		return false;
	cx_append_bytes(&request->local, request->bytes + request->offset + header, length);
	request->offset += ALIGN(header + length, CX_SEGMENT_SIZE);
	return true;
}

static u8 cx_gather_segments(const struct cx_qp *qp, struct cx_request *request, u32 access)
{
	while (request->offset < request->size) {
		const struct mlx5_wqe_data_seg *segment = (void *)request->bytes + request->offset;
		u32 length = be32_to_cpu(segment->byte_count);

		if (length & MLX5_INLINE_SEG) {
			if (!cx_append_inline(request, sizeof(struct mlx5_wqe_inline_seg),
					      length & ~MLX5_INLINE_SEG))
				return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
			continue;
		}
		if (!cx_append_segment(&request->local, qp->base.ib.pd, segment, access))
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
		request->offset += CX_SEGMENT_SIZE;
	}
	return 0;
}

static int cx_send_frame(const struct cx_qp *qp, struct cx_request *request)
{
	const struct mlx5_wqe_eth_seg *ethernet = (void *)request->bytes + request->offset;

	if (request->opcode != MLX5_OPCODE_SEND ||
	    !cx_append_inline(request, offsetof(struct mlx5_wqe_eth_seg, inline_hdr.start),
			      be16_to_cpu(ethernet->inline_hdr.sz)))
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;

	u8 syndrome = cx_gather_segments(qp, request, 0);
	if (!syndrome)
		cx_steer_frame(qp->base.ib.device, &request->local);
	return syndrome;
}

static u8 cx_access_remote(const struct cx_qp *qp, const struct mock_qp *peer,
			   struct cx_request *request, bool is_read)
{
	static struct cx_buffer remote; /* too large for the stack; mock_lock guards it */
	const struct mlx5_wqe_raddr_seg *target = (void *)request->bytes + request->offset;
	u32 access = is_read ? IB_ACCESS_REMOTE_READ : IB_ACCESS_REMOTE_WRITE;

	request->offset += sizeof(*target);
	remote.count = remote.length = 0;

	u8 syndrome = cx_gather_segments(qp, request, is_read ? IB_ACCESS_LOCAL_WRITE : 0);
	if (syndrome)
		return syndrome;
	if (!(peer->attr.qp_access_flags & access) ||
	    !cx_append_region(&remote, peer->ib.pd, target->rkey, target->raddr,
			      request->local.length, access))
		return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
	cx_copy_buffer(is_read ? &request->local : &remote, is_read ? &remote : &request->local);
	return 0;
}

/* Executes a request that consumes one of the peer's receive WQEs. */
static int cx_deliver_message(const struct cx_qp *qp, struct mock_qp *peer,
			      struct cx_request *request, u8 opcode)
{
	const struct cx_receiver receiver = cx_get_receiver(&peer->ib);
	bool is_write = opcode == MLX5_CQE_RESP_WR_IMM;

	if (cx_is_ring_empty(receiver.ring))
		return CX_RECEIVER_NOT_READY;

	u8 syndrome = is_write ? cx_access_remote(qp, peer, request, false)
			       : cx_gather_segments(qp, request, 0);
	const struct cx_completion completion = {
		.opcode = opcode,
		.solicited = request->control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED,
		.length = request->local.length,
		.immediate = request->control.imm,
	};
	if (syndrome ||
	    !cx_consume_receive(&receiver, is_write ? NULL : &request->local, completion))
		return syndrome;
	peer->attr.qp_state = IB_QPS_ERR;
	return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
}

static int cx_send_connected(const struct cx_qp *qp, struct cx_request *request)
{
	struct mock_qp *peer = xa_load(&mock_qps, qp->base.attr.dest_qp_num);

	if (!peer || !cx_is_mlx5_device(peer->ib.device) ||
	    peer->ib.qp_type != qp->base.ib.qp_type || peer->attr.qp_state == IB_QPS_ERR)
		return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
	if (!cx_can_receive(peer))
		return CX_RECEIVER_NOT_READY;

	switch (request->opcode) {
	case MLX5_OPCODE_SEND:
		return cx_deliver_message(qp, peer, request, MLX5_CQE_RESP_SEND);
	case MLX5_OPCODE_SEND_IMM:
		return cx_deliver_message(qp, peer, request, MLX5_CQE_RESP_SEND_IMM);
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		return cx_deliver_message(qp, peer, request, MLX5_CQE_RESP_WR_IMM);
	case MLX5_OPCODE_RDMA_WRITE:
		return cx_access_remote(qp, peer, request, false);
	case MLX5_OPCODE_RDMA_READ:
		return cx_access_remote(qp, peer, request, true);
	default:
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	}
}

static int cx_execute_request(const struct cx_qp *qp, struct cx_request *request)
{
	enum ib_qp_type type = qp->base.ib.qp_type;

	if (qp->base.attr.qp_state == IB_QPS_ERR)
		return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	if (type == IB_QPT_RAW_PACKET)
		return cx_send_frame(qp, request);
	if (type == IB_QPT_RC || type == IB_QPT_UC)
		return cx_send_connected(qp, request);
	return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
}

static bool cx_process_send(struct cx_qp *qp)
{
	static struct cx_request request; /* too large for the stack; mock_lock guards it */

	if (!qp->sq.count || (u16)(qp->doorbell_count - qp->sq.consumed - 1) >= qp->sq.count)
		return false;
	cx_fetch_request(&qp->sq, &request);

	int syndrome = cx_execute_request(qp, &request);
	if (syndrome == CX_RECEIVER_NOT_READY)
		return false;
	if (syndrome)
		qp->base.attr.qp_state = IB_QPS_ERR;

	const struct cx_completion completion = {
		.opcode = syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ,
		.syndrome = syndrome,
		.send_opcode = request.opcode,
		.index = qp->sq.consumed,
		.qp_number = qp->base.ib.qp_num,
		.user_index = qp->user_index,
		.length = request.local.length,
	};
	if (syndrome || request.control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
		cx_write_cqe(qp->base.ib.send_cq, &completion);
	qp->sq.consumed += DIV_ROUND_UP(request.size, MLX5_SEND_WQE_BB);
	return true;
}

bool cx_run_qp(struct cx_qp *qp)
{
	const struct cx_completion flushed = { .syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR };
	bool made_progress = false;

	if (qp->base.attr.qp_state != IB_QPS_RTS && qp->base.attr.qp_state != IB_QPS_ERR)
		return false;
	while (cx_process_send(qp))
		made_progress = true;
	while (qp->base.attr.qp_state == IB_QPS_ERR && !cx_is_ring_empty(&qp->rq)) {
		const struct cx_receiver receiver = cx_get_receiver(&qp->base.ib);

		cx_consume_receive(&receiver, NULL, flushed);
	}
	return made_progress;
}
