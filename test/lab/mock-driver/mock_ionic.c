// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mock ionic, control path only. It pins the same ranges as the kernel's ionic_controlpath.c. */
#include "mock_driver.h"

#if MOCK_HAS_LINUX_7_2

#include <rdma/ionic-abi.h>

enum {
	IONIC_RDMA_VERSION = 2,
	IONIC_OPCODE_COUNT = 16,
	IONIC_UDMA_COUNT = 2,
	IONIC_MAX_STRIDE_LOG2 = 9,
	IONIC_MAX_SGE = 8,
	IONIC_MAX_DEPTH = 0xffff,
	IONIC_CQ_GRACE = 100,
	IONIC_MAX_CMB_SIZE = SZ_64K,
};

/* The doorbell page is at offset 0. */
static int ionic_alloc_context(struct mock_context *context, struct ib_udata *udata)
{
	const struct ionic_ctx_resp response = {
		.page_shift = PAGE_SHIFT,
		.version = IONIC_RDMA_VERSION,
		.qp_opcodes = IONIC_OPCODE_COUNT,
		.max_stride = IONIC_MAX_STRIDE_LOG2,
		.max_spec = IONIC_MAX_SGE,
		.udma_count = IONIC_UDMA_COUNT,
	};
	struct ionic_ctx_req request;
	u64 offset;

	return FIRST_ERROR(mock_copy_request(udata, &request, sizeof(request), sizeof(request)),
			   mock_add_mmap_key(&context->resources, PAGE_SIZE, MOCK_MMAP_IO, &offset),
			   mock_copy_response(udata, &response, sizeof(response)));
}

static int ionic_create_ah(u32 number, struct ib_udata *udata)
{
	const struct ionic_ah_resp response = { .ahid = number };

	return mock_copy_response(udata, &response, sizeof(response));
}

/* As ionic_validate_qdesc(), and the pin that follows it. */
static int ionic_pin_queue(struct mock_resources *resources, const char *name,
			   const struct ionic_qdesc *queue, u32 access)
{
	if (!queue->addr || !PAGE_ALIGNED(queue->addr) || !in_range(queue->depth_log2, 1, 16) ||
	    !in_range(queue->stride_log2, 1, 16) || queue->mask != BIT(queue->depth_log2) - 1 ||
	    queue->size < BIT_ULL(queue->depth_log2 + queue->stride_log2))
		return -EINVAL;
	return PTR_ERR_OR_ZERO(mock_pin_memory(resources, name, queue->addr, queue->size, access));
}

static int ionic_create_cq(struct mock_cq *cq, u32 entries, struct ib_udata *udata)
{
	struct ionic_cq_resp response = {};
	struct ionic_cq_req request = {};
	int error = mock_copy_request(udata, &request, sizeof(request), sizeof(request));

	response.udma_mask = request.udma_mask & (BIT(IONIC_UDMA_COUNT) - 1);
	if (!response.udma_mask)
		return -EINVAL;
	for (size_t i = 0; !error && i < IONIC_UDMA_COUNT; i++) {
		if (!(response.udma_mask & BIT(i)))
			continue;
		response.cqid[i] = mock_alloc_number();
		error = ionic_pin_queue(&cq->resources, "CQ", &request.cq[i],
					IB_ACCESS_LOCAL_WRITE);
	}
	return error ?: mock_copy_response(udata, &response, sizeof(response));
}

/* A ring that is too large for the controller memory stays in host memory. */
static int ionic_add_cmb_ring(struct mock_qp *qp, u32 size, u8 requested, u8 *granted, u64 *offset)
{
	if (!(requested & IONIC_CMB_ENABLE) || size > IONIC_MAX_CMB_SIZE)
		return 0;
	*granted = IONIC_CMB_ENABLE | IONIC_CMB_WC;
	return mock_add_mmap_key(&qp->resources, size, MOCK_MMAP_IO, offset);
}

static int ionic_create_qp(struct mock_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct ionic_qp_resp response = { .qpid = qp->ib.qp_num };
	struct ionic_qp_req request;

	if (init->qp_type > IB_QPT_UD)
		return -EOPNOTSUPP;

	int error =
		FIRST_ERROR(mock_copy_request(udata, &request, sizeof(request), sizeof(request)),
			    ionic_pin_queue(&qp->resources, "SQ", &request.sq, 0),
			    ionic_pin_queue(&qp->resources, "RQ", &request.rq, 0));
	return FIRST_ERROR(error,
			   ionic_add_cmb_ring(qp, request.sq.size, request.sq_cmb, &response.sq_cmb,
					      &response.sq_cmb_offset),
			   ionic_add_cmb_ring(qp, request.rq.size, request.rq_cmb, &response.rq_cmb,
					      &response.rq_cmb_offset),
			   mock_copy_response(udata, &response, sizeof(response)));
}

static const struct ib_device_ops ionic_ops = {
	.driver_id = RDMA_DRIVER_IONIC,
	.uverbs_abi_ver = IONIC_ABI_VERSION,
};

const struct mock_vendor mock_ionic = {
	.name = "ionic",
	.pci_driver = "ionic",
	.pci_vendor = 0x1dd8,
	.pci_device = 0x1002,
	.device_name = "ionic_%d",
	.node_type = RDMA_NODE_IB_CA,
	.max_wr = IONIC_MAX_DEPTH,
	.max_sge = IONIC_MAX_SGE,
	.max_cqe = IONIC_MAX_DEPTH - IONIC_CQ_GRACE,
	.ops = &ionic_ops,
	.alloc_context = ionic_alloc_context,
	.create_ah = ionic_create_ah,
	.create_cq = ionic_create_cq,
	.create_qp = ionic_create_qp,
};

#endif
