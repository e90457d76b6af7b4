// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mock ERDMA, control path only. It pins the same ranges as the kernel's erdma_verbs.c. */
#include "mock_driver.h"

#include <rdma/erdma-abi.h>

enum {
	ERDMA_ENTRY_SIZE = 32,
	ERDMA_WQEBBS_PER_SEND = 4,
	ERDMA_MAX_WR = 8192,
};

static int erdma_alloc_context(struct mock_context *context, struct ib_udata *udata)
{
	struct erdma_uresp_alloc_ctx response = { .dev_id = mock_erdma.pci_device };

	if (udata->outlen < sizeof(response))
		return -EINVAL;
	return FIRST_ERROR(
		mock_add_mmap_key(&context->resources, PAGE_SIZE, MOCK_MMAP_IO, &response.sdb),
		mock_add_mmap_key(&context->resources, PAGE_SIZE, MOCK_MMAP_IO, &response.rdb),
		mock_add_mmap_key(&context->resources, PAGE_SIZE, MOCK_MMAP_IO, &response.cdb),
		mock_copy_response(udata, &response, sizeof(response)));
}

static int erdma_create_cq(struct mock_cq *cq, u32 entries, struct ib_udata *udata)
{
	const struct erdma_uresp_create_cq response = {
		.cq_id = cq->number,
		.num_cqe = roundup_pow_of_two(entries),
	};
	struct erdma_ureq_create_cq request = {};

	cq->ib.cqe = response.num_cqe;
	return FIRST_ERROR(mock_copy_request(udata, &request, sizeof(request), 0),
			   PTR_ERR_OR_ZERO(mock_pin_memory(&cq->resources, "CQ", request.qbuf_va,
							   request.qbuf_len, 0)),
			   PTR_ERR_OR_ZERO(mock_map_doorbell(&cq->resources, request.db_record_va)),
			   mock_copy_response(udata, &response, sizeof(response)));
}

static int erdma_create_qp(struct mock_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct erdma_ureq_create_qp request = {};

	if (init->qp_type != IB_QPT_RC)
		return -EOPNOTSUPP;
	if (!in_range(init->cap.max_send_wr, 1, ERDMA_MAX_WR) ||
	    !in_range(init->cap.max_recv_wr, 1, ERDMA_MAX_WR))
		return -EINVAL;

	struct erdma_uresp_create_qp response = {
		.qp_id = qp->ib.qp_num,
		.num_sqe = roundup_pow_of_two(init->cap.max_send_wr * ERDMA_WQEBBS_PER_SEND),
		.num_rqe = roundup_pow_of_two(init->cap.max_recv_wr),
	};
	size_t sq_size = response.num_sqe * ERDMA_ENTRY_SIZE;
	size_t rq_size = response.num_rqe * ERDMA_ENTRY_SIZE;
	int error = mock_copy_request(udata, &request, sizeof(request), 0);

	response.rq_offset = ALIGN(sq_size, SZ_4K);
	if (error || request.qbuf_len < response.rq_offset + rq_size)
		return error ?: -EINVAL;

	struct mock_pin *pin = mock_pin_memory(&qp->resources, "SQ", request.qbuf_va, sq_size, 0);
	if (!IS_ERR(pin))
		pin = mock_pin_memory(&qp->resources, "RQ", request.qbuf_va + response.rq_offset,
				      rq_size, 0);
	if (IS_ERR(pin))
		return PTR_ERR(pin);
	pin->start_offset = response.rq_offset;
	return FIRST_ERROR(PTR_ERR_OR_ZERO(mock_map_doorbell(&qp->resources, request.db_record_va)),
			   mock_copy_response(udata, &response, sizeof(response)));
}

static const struct ib_device_ops erdma_ops = {
	.driver_id = RDMA_DRIVER_ERDMA,
	.uverbs_abi_ver = ERDMA_ABI_VERSION,
};

const struct mock_vendor mock_erdma = {
	.name = "erdma",
	.pci_driver = "erdma",
	.pci_vendor = PCI_VENDOR_ID_ALIBABA,
	.pci_device = 0x107f,
	.device_name = "erdma_%d",
	.node_type = RDMA_NODE_IB_CA,
	.max_wr = ERDMA_MAX_WR,
	.max_sge = 6,
	.max_cqe = SZ_1M,
	.ops = &erdma_ops,
	.alloc_context = erdma_alloc_context,
	.create_cq = erdma_create_cq,
	.create_qp = erdma_create_qp,
};
