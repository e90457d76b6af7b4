// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mock MANA, control path only. It pins the same ranges as the kernel's mana/{cq,qp,wq}.c. */
#include "mock_driver.h"

#include <rdma/mana-abi.h>

enum {
	MANA_CQE_SIZE = 64
};

static int mana_pin_ring(struct mock_resources *resources, const char *name, u64 address, u32 size)
{
	return PTR_ERR_OR_ZERO(
		mock_pin_memory(resources, name, address, size, IB_ACCESS_LOCAL_WRITE));
}

/* The doorbell page is at offset 0. */
static int mana_alloc_context(struct mock_context *context, struct ib_udata *udata)
{
	return PTR_ERR_OR_ZERO(
		mock_add_mmap_entry(&context->resources, PAGE_SIZE, MOCK_MMAP_IO, 0));
}

static int mana_create_cq(struct mock_cq *cq, u32 entries, struct ib_udata *udata)
{
	const struct mana_ib_create_cq_resp response = { .cqid = cq->number };
	struct mana_ib_create_cq request = {};

	return FIRST_ERROR(
		mock_copy_request(udata, &request, sizeof(request), sizeof(request.buf_addr)),
		mana_pin_ring(&cq->resources, "CQ", request.buf_addr, entries * MANA_CQE_SIZE),
		mock_copy_response(udata, &response, sizeof(response)));
}

static int mana_create_wq(struct mock_wq *wq, struct ib_udata *udata)
{
	struct mana_ib_create_wq request;

	return FIRST_ERROR(
		mock_copy_request(udata, &request, sizeof(request), sizeof(request)),
		mana_pin_ring(&wq->resources, "WQ", request.wq_buf_addr, request.wq_buf_size));
}

static int mana_create_rss_qp(const struct ib_rwq_ind_table *table, struct ib_udata *udata)
{
	struct mana_ib_create_qp_rss_resp response = { .num_entries =
							       BIT(table->log_ind_tbl_size) };
	struct mana_ib_create_qp_rss request;
	int error = mock_copy_request(udata, &request, sizeof(request), sizeof(request));

	if (error || response.num_entries > ARRAY_SIZE(response.entries) ||
	    request.rx_hash_function != MANA_IB_RX_HASH_FUNC_TOEPLITZ || request.port != MOCK_PORT)
		return error ?: -EINVAL;
	for (size_t i = 0; i < response.num_entries; i++) {
		response.entries[i].cqid = to_mock(table->ind_tbl[i]->cq, cq)->number;
		response.entries[i].wqid = table->ind_tbl[i]->wq_num;
	}
	return mock_copy_response(udata, &response, sizeof(response));
}

static int mana_create_raw_qp(struct mock_qp *qp, struct ib_udata *udata)
{
	const struct mana_ib_create_qp_resp response = {
		.sqid = qp->ib.qp_num,
		.cqid = to_mock(qp->ib.send_cq, cq)->number,
	};
	struct mana_ib_create_qp request;
	int error = mock_copy_request(udata, &request, sizeof(request), sizeof(request));

	if (error || request.port != MOCK_PORT)
		return error ?: -EINVAL;
	return FIRST_ERROR(
		mana_pin_ring(&qp->resources, "SQ", request.sq_buf_addr, request.sq_buf_size),
		mock_copy_response(udata, &response, sizeof(response)));
}

static int mana_create_rc_qp(struct mock_qp *qp, struct ib_udata *udata)
{
	struct mana_ib_create_rc_qp_resp response;
	struct mana_ib_create_rc_qp request;
	int error = mock_copy_request(udata, &request, sizeof(request), sizeof(request));

	for (size_t i = 0; !error && i < ARRAY_SIZE(request.queue_buf); i++) {
		error = mana_pin_ring(&qp->resources, "RC queue", request.queue_buf[i],
				      request.queue_size[i]);
		response.queue_id[i] = mock_alloc_number();
	}
	return error ?: mock_copy_response(udata, &response, sizeof(response));
}

static int mana_create_qp(struct mock_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	if (init->qp_type == IB_QPT_RC)
		return mana_create_rc_qp(qp, udata);
	if (init->qp_type != IB_QPT_RAW_PACKET)
		return -EINVAL;
	if (init->rwq_ind_tbl)
		return mana_create_rss_qp(init->rwq_ind_tbl, udata);
	return mana_create_raw_qp(qp, udata);
}

static const struct ib_device_ops mana_ops = {
	.driver_id = RDMA_DRIVER_MANA,
	.uverbs_abi_ver = MANA_IB_UVERBS_ABI_VERSION,
};

const struct mock_vendor mock_mana = {
	.name = "mana",
	.pci_driver = "mana",
	.pci_vendor = PCI_VENDOR_ID_MICROSOFT,
	.pci_device = 0x00ba,
	.device_name = "mana_%d",
	.node_type = RDMA_NODE_IB_CA,
	.max_wr = SZ_8K,
	.max_sge = 15,
	.max_cqe = SZ_64K,
	.wq_size = sizeof(struct mock_wq),
	.ops = &mana_ops,
	.alloc_context = mana_alloc_context,
	.create_cq = mana_create_cq,
	.create_wq = mana_create_wq,
	.create_qp = mana_create_qp,
};
