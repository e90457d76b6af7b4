// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Mock irdma (E810), control path only. The provider registers each queue as an MR. As in
 * irdma_get_pbl(), a create or resize then finds that MR by its iova, and removes it from the list.
 */
#include "mock_driver.h"

#include <rdma/irdma-abi.h>

enum {
	IRDMA_GENERATION = 2,
	IRDMA_CAN_RESIZE_CQ = 2,
	IRDMA_MAX_QUANTA = 32768,
	IRDMA_MAX_SGE = 13,
	IRDMA_MAX_CQE = SZ_1M - 1,
};

static int irdma_alloc_context(struct mock_context *context, struct ib_udata *udata)
{
	struct irdma_alloc_ucontext_req request = {};
	struct irdma_alloc_ucontext_resp response = {
		.kernel_ver = IRDMA_ABI_VER,
		.hw_rev = IRDMA_GENERATION,
		.feature_flags = IRDMA_CAN_RESIZE_CQ,
		.max_hw_wq_frags = IRDMA_MAX_SGE,
		.max_hw_read_sges = IRDMA_MAX_SGE,
		.max_hw_inline = 101,
		.max_hw_rq_quanta = IRDMA_MAX_QUANTA,
		.max_hw_wq_quanta = IRDMA_MAX_QUANTA,
		.max_hw_sq_chunk = 8,
		.min_hw_cq_size = 1,
		.max_hw_cq_size = IRDMA_MAX_CQE,
		.comp_mask = IRDMA_ALLOC_UCTX_USE_RAW_ATTR | IRDMA_ALLOC_UCTX_MIN_HW_WQ_SIZE,
		.min_hw_wq_size = 8,
	};
	int error = mock_copy_request(udata, &request, sizeof(request),
				      offsetofend(struct irdma_alloc_ucontext_req, rsvd8));

	if (error || request.userspace_ver != IRDMA_ABI_VER)
		return error ?: -EINVAL;
	return FIRST_ERROR(mock_add_mmap_key(&context->resources, PAGE_SIZE, MOCK_MMAP_IO,
					     &response.db_mmap_key),
			   mock_copy_response(udata, &response, sizeof(response)));
}

static int irdma_alloc_pd(struct mock_pd *pd, struct ib_udata *udata)
{
	const struct irdma_alloc_pd_resp response = { .pd_id = pd->number };

	return mock_copy_response(udata, &response, sizeof(response));
}

static int irdma_create_ah(u32 number, struct ib_udata *udata)
{
	const struct irdma_create_ah_resp response = { .ah_id = number };

	return mock_copy_response(udata, &response, sizeof(response));
}

static int irdma_reg_mr(struct mock_mr *mr, struct ib_udata *udata)
{
	struct irdma_mem_reg_req request = {};
	int error = mock_copy_request(udata, &request, sizeof(request), sizeof(request));
	u64 pages = DIV_ROUND_UP(offset_in_page(mr->ib.iova) + mr->ib.length, PAGE_SIZE);

	mr->reg_type = request.reg_type;
	if (error || request.reg_type == IRDMA_MEMREG_TYPE_MEM)
		return error;
	if (request.reg_type == IRDMA_MEMREG_TYPE_CQ && request.cq_pages <= pages)
		return 0;
	/* A QP has a page of doorbell records after its rings. */
	if (request.reg_type == IRDMA_MEMREG_TYPE_QP && request.sq_pages + request.rq_pages < pages)
		return 0;
	return -EINVAL;
}

static bool irdma_take_queue_mr(const struct mock_resources *resources, enum irdma_memreg_type type,
				u64 key)
{
	struct mock_mr *mr;
	unsigned long number;

	guard(mutex)(&mock_lock);
	xa_for_each(&mock_mrs, number, mr) {
		if (mr->resources.context == resources->context && mr->reg_type == type &&
		    mr->ib.iova == key) {
			mr->reg_type = IRDMA_MEMREG_TYPE_MEM;
			return true;
		}
	}
	return false;
}

static int irdma_create_cq(struct mock_cq *cq, u32 entries, struct ib_udata *udata)
{
	const struct irdma_create_cq_resp response = { .cq_id = cq->number, .cq_size = entries };
	struct irdma_create_cq_req request = {};
	int error = mock_copy_request(udata, &request, sizeof(request),
				      offsetofend(struct irdma_create_cq_req, user_cq_buf));

	if (error ||
	    !irdma_take_queue_mr(&cq->resources, IRDMA_MEMREG_TYPE_CQ, request.user_cq_buf) ||
	    !irdma_take_queue_mr(&cq->resources, IRDMA_MEMREG_TYPE_CQ, request.user_shadow_area))
		return error ?: -EPROTO;
	return mock_copy_response(udata, &response, sizeof(response));
}

static int irdma_resize_cq(struct ib_cq *cq, mock_cqe_count_t entries, struct ib_udata *udata)
{
	struct irdma_resize_cq_req request;
	int error = mock_copy_request(udata, &request, sizeof(request), sizeof(request));

	if (error || entries > IRDMA_MAX_CQE)
		return error ?: -EINVAL;
	if (!irdma_take_queue_mr(&to_mock(cq, cq)->resources, IRDMA_MEMREG_TYPE_CQ,
				 request.user_cq_buffer))
		return -ENOMEM;
	cq->cqe = entries;
	return 0;
}

static int irdma_create_qp(struct mock_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	/* Only providers that round the depths themselves read these sizes. */
	const struct irdma_create_qp_resp response = {
		.qp_id = qp->ib.qp_num,
		.actual_sq_size = roundup_pow_of_two(init->cap.max_send_wr ?: 1),
		.actual_rq_size = roundup_pow_of_two(init->cap.max_recv_wr ?: 1),
	};
	struct irdma_create_qp_req request;

	if (init->qp_type != IB_QPT_RC && init->qp_type != IB_QPT_UD)
		return -EOPNOTSUPP;

	int error = mock_copy_request(udata, &request, sizeof(request), sizeof(request));
	if (error ||
	    !irdma_take_queue_mr(&qp->resources, IRDMA_MEMREG_TYPE_QP, request.user_wqe_bufs))
		return error ?: -ENODATA;
	return mock_copy_response(udata, &response, sizeof(response));
}

static const struct ib_device_ops irdma_ops = {
	.driver_id = RDMA_DRIVER_IRDMA,
	.uverbs_abi_ver = IRDMA_ABI_VER,
	.resize_user_cq = irdma_resize_cq,
};

#define IRDMA_COMMON_FIELDS                                                                        \
	.pci_vendor = PCI_VENDOR_ID_INTEL, .device_name = "irdma%d", .node_type = RDMA_NODE_IB_CA, \
	.max_wr = 4063, .max_sge = IRDMA_MAX_SGE, .max_cqe = IRDMA_MAX_CQE, .ops = &irdma_ops,     \
	.alloc_context = irdma_alloc_context, .alloc_pd = irdma_alloc_pd, .reg_mr = irdma_reg_mr,  \
	.create_ah = irdma_create_ah, .create_cq = irdma_create_cq, .create_qp = irdma_create_qp

const struct mock_vendor mock_irdma = {
	IRDMA_COMMON_FIELDS,
	.name = "irdma",
	.pci_driver = "ice",
	.pci_device = 0x1592,
};

/* No rdma-core release lists this PCI id, so the provider matches by driver id only. */
const struct mock_vendor mock_irdma_unlisted = {
	IRDMA_COMMON_FIELDS,
	.name = "irdma-unlisted",
	.pci_driver = "idpf",
	.pci_device = 0xfff0,
};
