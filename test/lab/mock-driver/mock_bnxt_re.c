// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Mock bnxt_re, control path only. It pins the same ranges as the kernel's ib_verbs.c. Send WQEs
 * have a variable size if the provider supports that, and a static size otherwise.
 */
#include "mock_driver.h"

#include <rdma/bnxt_re-abi.h>

enum {
	BNXT_CHIP_57608 = 0x1760,
	BNXT_CHIP_57508 = 0x1750,
	BNXT_SLOT_SIZE = 16,
	BNXT_WQE_HEADER_SIZE = 32,
	BNXT_CQE_SIZE = 32,
	BNXT_PSN_SIZE = 16,
	BNXT_MAX_SGE = 6,
	BNXT_STATIC_WQE_SIZE = BNXT_WQE_HEADER_SIZE + BNXT_MAX_SGE * BNXT_SLOT_SIZE,
	BNXT_RESERVED_SENDS = 128,
	BNXT_MAX_WR = 4351,
	BNXT_MAX_CQE = SZ_1M - 1,
	BNXT_FIRST_PHASE = 1,
	BNXT_CQE_TYPE_OFFSET = 24,
	BNXT_CQE_CUT_OFF = 0xf << 1,
};

static bool bnxt_is_variable(const struct mock_resources *resources)
{
	return resources->context->features & BNXT_RE_COMP_MASK_REQ_UCNTX_VAR_WQE_SUPPORT;
}

static u32 bnxt_get_depth(const struct mock_resources *resources, u32 requested, u32 max_depth)
{
	bool exact = resources->context->features & BNXT_RE_COMP_MASK_REQ_UCNTX_POW2_SUPPORT;

	return min_t(u32, exact ? requested : roundup_pow_of_two(requested), max_depth);
}

static struct mock_pin *bnxt_pin_ring(struct mock_resources *resources, const char *name,
				      u64 address, size_t size)
{
	return mock_pin_memory(resources, name, address, size, IB_ACCESS_LOCAL_WRITE);
}

static int bnxt_alloc_context(struct mock_context *context, struct ib_udata *udata)
{
	struct bnxt_re_uctx_req request = {};
	struct bnxt_re_uctx_resp response = {
		.comp_mask = BNXT_RE_UCNTX_CMASK_HAVE_CCTX | BNXT_RE_UCNTX_CMASK_WC_DPI_ENABLED |
			     BNXT_RE_UCNTX_CMASK_DBR_PACING_ENABLED,
		.chip_id0 = BNXT_CHIP_57508,
		.max_qp = SZ_64K,
		.pg_size = PAGE_SIZE,
		.cqe_sz = BNXT_CQE_SIZE,
		.max_cqd = BNXT_MAX_CQE,
	};
	int error = mock_copy_request(udata, &request, sizeof(request), 0);

	context->features = request.comp_mask;
	if (request.comp_mask & BNXT_RE_COMP_MASK_REQ_UCNTX_POW2_SUPPORT)
		response.comp_mask |= BNXT_RE_UCNTX_CMASK_POW2_DISABLED;
	if (bnxt_is_variable(&context->resources)) {
		response.comp_mask |=
			BNXT_RE_UCNTX_CMASK_HAVE_MODE | BNXT_RE_UCNTX_CMASK_MSN_TABLE_ENABLED;
		response.mode = BNXT_QPLIB_WQE_MODE_VARIABLE;
		response.chip_id0 = BNXT_CHIP_57608;
	}
	/* The page shared with the kernel is at offset 0. */
	return FIRST_ERROR(error,
			   PTR_ERR_OR_ZERO(mock_add_mmap_entry(&context->resources, PAGE_SIZE,
							       MOCK_MMAP_RAM, 0)),
			   mock_copy_response(udata, &response, sizeof(response)));
}

static int bnxt_alloc_pd(struct mock_pd *pd, struct ib_udata *udata)
{
	u64 doorbell = 0;
	int error = mock_add_mmap_key(&pd->resources, PAGE_SIZE, MOCK_MMAP_IO, &doorbell);
	const struct bnxt_re_pd_resp response = { .pdid = pd->number, .dpi = 1, .dbr = doorbell };

	return error ?: mock_copy_response(udata, &response, sizeof(response));
}

static int bnxt_create_ah(u32 number, struct ib_udata *udata)
{
	const struct mock_mmap_entry *shared =
		hlist_entry(mock_get_udata_context(udata)->resources.mmap_entries.first,
			    struct mock_mmap_entry, node);

	*(u32 *)(shared->bytes + BNXT_RE_AVID_OFFT) = number;
	return 0;
}

static int bnxt_create_cq(struct mock_cq *cq, u32 entries, struct ib_udata *udata)
{
	const struct bnxt_re_cq_resp response = {
		.cqid = cq->number,
		.phase = BNXT_FIRST_PHASE,
		.comp_mask = BNXT_RE_CQ_TOGGLE_PAGE_SUPPORT,
	};
	struct bnxt_re_cq_req request;

	if (ib_copy_from_udata(&request, udata, offsetofend(struct bnxt_re_cq_req, cq_handle)))
		return -EFAULT;
	cq->ib.cqe = bnxt_get_depth(&cq->resources, entries + 1, BNXT_MAX_CQE + 1);
	cq->ring = mock_add_umem(&cq->resources, "CQ",
				 ib_umem_get_cq_buf_or_va(cq->ib.device,
							  rdma_udata_to_uverbs_attr_bundle(udata),
							  request.cq_va, cq->ib.cqe * BNXT_CQE_SIZE,
							  IB_ACCESS_LOCAL_WRITE));
	return PTR_ERR_OR_ZERO(cq->ring) ?: mock_copy_response(udata, &response, sizeof(response));
}

/* Both rings stay pinned until the provider sees the cut-off CQE and sends POLL_CQ. */
static int bnxt_resize_cq(struct ib_cq *ib, mock_cqe_count_t entries, struct ib_udata *udata)
{
	struct mock_cq *cq = to_mock(ib, cq);
	struct bnxt_re_resize_cq_req request;

	guard(mutex)(&mock_lock);
	if (cq->next_ring)
		return -EBUSY;
	if (entries < 1 || entries > BNXT_MAX_CQE)
		return -EINVAL;
	if (ib_copy_from_udata(&request, udata, sizeof(request)))
		return -EFAULT;
	entries = bnxt_get_depth(&cq->resources, entries + 1, BNXT_MAX_CQE + 1);

	struct mock_pin *ring =
		bnxt_pin_ring(&cq->resources, "CQ", request.cq_va, entries * BNXT_CQE_SIZE);
	if (IS_ERR(ring))
		return PTR_ERR(ring);
	cq->next_ring = ring;
	ib->cqe = entries;
	/* The mock generates no completions, so the consumer index is still 0. */
	cq->ring->bytes[BNXT_CQE_TYPE_OFFSET] = BNXT_CQE_CUT_OFF | BNXT_FIRST_PHASE;
	return 0;
}

static int bnxt_poll_cq(struct ib_cq *ib, int count, struct ib_wc *completions)
{
	struct mock_cq *cq = to_mock(ib, cq);

	guard(mutex)(&mock_lock);
	if (cq->next_ring) {
		mock_unpin_memory(cq->ring);
		cq->ring = cq->next_ring;
		cq->next_ring = NULL;
	}
	return 0;
}

static int bnxt_create_srq(struct mock_srq *srq, struct ib_udata *udata)
{
	const struct bnxt_re_srq_resp response = {
		.srqid = srq->number,
		.comp_mask = BNXT_RE_SRQ_TOGGLE_PAGE_SUPPORT,
	};
	u32 depth = bnxt_get_depth(&srq->resources, srq->attr.max_wr + 1, BNXT_MAX_WR + 1);
	/* bnxt_re_get_rwqe_size() of the max_srq_sge that the device reports. */
	u32 stride =
		BNXT_WQE_HEADER_SIZE + mock_get_vendor(srq->ib.device)->max_sge * BNXT_SLOT_SIZE;
	struct bnxt_re_srq_req request;

	if (srq->ib.srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	return FIRST_ERROR(ib_copy_from_udata(&request, udata, sizeof(request)),
			   PTR_ERR_OR_ZERO(bnxt_pin_ring(&srq->resources, "SRQ", request.srqva,
							 PAGE_ALIGN(depth * stride))),
			   mock_copy_response(udata, &response, sizeof(response)));
}

/* An RC QP has a PSN table after its send ring. */
static size_t bnxt_get_sq_size(const struct mock_qp *qp, u32 slots)
{
	size_t extra = qp->ib.qp_type == IB_QPT_RC ? BNXT_PSN_SIZE : 0;
	u32 reserved_entries = BNXT_RESERVED_SENDS + 1;

	if (bnxt_is_variable(&qp->resources))
		return (size_t)slots * BNXT_SLOT_SIZE + roundup_pow_of_two(slots ?: 1) * extra;
	return bnxt_get_depth(&qp->resources, qp->attr.cap.max_send_wr + reserved_entries,
			      BNXT_MAX_WR + reserved_entries) *
	       (BNXT_STATIC_WQE_SIZE + extra);
}

static size_t bnxt_get_rq_size(const struct mock_qp *qp)
{
	u32 segments = bnxt_is_variable(&qp->resources) ? qp->attr.cap.max_recv_sge : BNXT_MAX_SGE;

	return bnxt_get_depth(&qp->resources, qp->attr.cap.max_recv_wr + 1, BNXT_MAX_WR + 1) *
	       (BNXT_WQE_HEADER_SIZE + segments * BNXT_SLOT_SIZE);
}

static int bnxt_pin_qp_ring(struct mock_qp *qp, const char *name, struct ib_udata *udata,
			    u16 attr_id, u64 address, size_t size)
{
	return PTR_ERR_OR_ZERO(mock_add_umem(
		&qp->resources, name,
		ib_umem_get_attr_or_va(qp->ib.device, rdma_udata_to_uverbs_attr_bundle(udata),
				       attr_id, address, PAGE_ALIGN(size), IB_ACCESS_LOCAL_WRITE)));
}

static int bnxt_create_qp(struct mock_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	const struct bnxt_re_qp_resp response = { .qpid = qp->ib.qp_num };
	struct bnxt_re_qp_req request = {};

	if (init->qp_type != IB_QPT_RC && init->qp_type != IB_QPT_UD)
		return -EOPNOTSUPP;
	if (init->cap.max_send_wr > BNXT_MAX_WR || init->cap.max_recv_wr > BNXT_MAX_WR ||
	    init->cap.max_send_sge > BNXT_MAX_SGE || init->cap.max_recv_sge > BNXT_MAX_SGE)
		return -EINVAL;

	int error = mock_copy_request(udata, &request, sizeof(request), 0);

	error = error
			?: bnxt_pin_qp_ring(qp, "SQ", udata, UVERBS_ATTR_CREATE_QP_SQ_BUF_UMEM,
					    request.qpsva, bnxt_get_sq_size(qp, request.sq_slots));
	if (!error && !init->srq)
		error = bnxt_pin_qp_ring(qp, "RQ", udata, UVERBS_ATTR_CREATE_QP_RQ_BUF_UMEM,
					 request.qprva, bnxt_get_rq_size(qp));
	return error ?: mock_copy_response(udata, &response, sizeof(response));
}

static int UVERBS_HANDLER(BNXT_RE_METHOD_ALLOC_PAGE)(struct uverbs_attr_bundle *attrs)
{
	enum bnxt_re_alloc_page_type type;
	int error = uverbs_get_const(&type, attrs, BNXT_RE_ALLOC_PAGE_TYPE);

	if (error || type > BNXT_RE_ALLOC_DBR_PAGE)
		return error ?: -EOPNOTSUPP;

	struct mock_mmap_entry *map = mock_add_mmap_object(
		attrs, BNXT_RE_ALLOC_PAGE_HANDLE,
		type == BNXT_RE_ALLOC_DBR_PAGE ? MOCK_MMAP_READ_ONLY : MOCK_MMAP_IO, 0);
	if (IS_ERR(map))
		return PTR_ERR(map);
	return FIRST_ERROR(mock_copy_to_attr(attrs, BNXT_RE_ALLOC_PAGE_MMAP_OFFSET, u64,
					     rdma_user_mmap_get_offset(&map->entry)),
			   mock_copy_to_attr(attrs, BNXT_RE_ALLOC_PAGE_MMAP_LENGTH, u32, PAGE_SIZE),
			   mock_copy_to_attr(attrs, BNXT_RE_ALLOC_PAGE_DPI, u32,
					     type == BNXT_RE_ALLOC_WC_PAGE));
}

DECLARE_UVERBS_NAMED_METHOD(
	BNXT_RE_METHOD_ALLOC_PAGE,
	MOCK_HANDLE(BNXT_RE_ALLOC_PAGE_HANDLE, BNXT_RE_OBJECT_ALLOC_PAGE, UVERBS_ACCESS_NEW),
	MOCK_IN(BNXT_RE_ALLOC_PAGE_TYPE, u64), MOCK_OUT(BNXT_RE_ALLOC_PAGE_MMAP_OFFSET, u64),
	MOCK_OUT(BNXT_RE_ALLOC_PAGE_MMAP_LENGTH, u32), MOCK_OUT(BNXT_RE_ALLOC_PAGE_DPI, u32));

DECLARE_UVERBS_NAMED_METHOD_DESTROY(BNXT_RE_METHOD_DESTROY_PAGE,
				    MOCK_HANDLE(BNXT_RE_DESTROY_PAGE_HANDLE,
						BNXT_RE_OBJECT_ALLOC_PAGE, UVERBS_ACCESS_DESTROY));

DECLARE_UVERBS_NAMED_OBJECT(BNXT_RE_OBJECT_ALLOC_PAGE, UVERBS_TYPE_ALLOC_IDR(mock_free_mmap_object),
			    &UVERBS_METHOD(BNXT_RE_METHOD_ALLOC_PAGE),
			    &UVERBS_METHOD(BNXT_RE_METHOD_DESTROY_PAGE));

/* Like the real driver, this accepts the id of a queue in any context. */
static int UVERBS_HANDLER(BNXT_RE_METHOD_GET_TOGGLE_MEM)(struct uverbs_attr_bundle *attrs)
{
	enum bnxt_re_get_toggle_mem_type type;
	u32 number;

	if (uverbs_get_const(&type, attrs, BNXT_RE_TOGGLE_MEM_TYPE) ||
	    uverbs_copy_from(&number, attrs, BNXT_RE_TOGGLE_MEM_RES_ID) ||
	    !xa_load(type == BNXT_RE_CQ_TOGGLE_MEM ? &mock_cqs : &mock_srqs, number))
		return -EINVAL;

	struct mock_mmap_entry *map =
		mock_add_mmap_object(attrs, BNXT_RE_TOGGLE_MEM_HANDLE, MOCK_MMAP_READ_ONLY, 0);
	if (IS_ERR(map))
		return PTR_ERR(map);
	return FIRST_ERROR(mock_copy_to_attr(attrs, BNXT_RE_TOGGLE_MEM_MMAP_PAGE, u64,
					     rdma_user_mmap_get_offset(&map->entry)),
			   mock_copy_to_attr(attrs, BNXT_RE_TOGGLE_MEM_MMAP_LENGTH, u32, PAGE_SIZE),
			   mock_copy_to_attr(attrs, BNXT_RE_TOGGLE_MEM_MMAP_OFFSET, u32, 0));
}

DECLARE_UVERBS_NAMED_METHOD(
	BNXT_RE_METHOD_GET_TOGGLE_MEM,
	MOCK_HANDLE(BNXT_RE_TOGGLE_MEM_HANDLE, BNXT_RE_OBJECT_GET_TOGGLE_MEM, UVERBS_ACCESS_NEW),
	MOCK_IN(BNXT_RE_TOGGLE_MEM_TYPE, u64), MOCK_IN(BNXT_RE_TOGGLE_MEM_RES_ID, u32),
	MOCK_OUT(BNXT_RE_TOGGLE_MEM_MMAP_PAGE, u64), MOCK_OUT(BNXT_RE_TOGGLE_MEM_MMAP_OFFSET, u32),
	MOCK_OUT(BNXT_RE_TOGGLE_MEM_MMAP_LENGTH, u32));

DECLARE_UVERBS_NAMED_METHOD_DESTROY(BNXT_RE_METHOD_RELEASE_TOGGLE_MEM,
				    MOCK_HANDLE(BNXT_RE_RELEASE_TOGGLE_MEM_HANDLE,
						BNXT_RE_OBJECT_GET_TOGGLE_MEM,
						UVERBS_ACCESS_DESTROY));

DECLARE_UVERBS_NAMED_OBJECT(BNXT_RE_OBJECT_GET_TOGGLE_MEM,
			    UVERBS_TYPE_ALLOC_IDR(mock_free_mmap_object),
			    &UVERBS_METHOD(BNXT_RE_METHOD_GET_TOGGLE_MEM),
			    &UVERBS_METHOD(BNXT_RE_METHOD_RELEASE_TOGGLE_MEM));

static const struct uapi_definition bnxt_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(BNXT_RE_OBJECT_ALLOC_PAGE),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(BNXT_RE_OBJECT_GET_TOGGLE_MEM),
	{},
};

static const struct ib_device_ops bnxt_ops = {
	.driver_id = RDMA_DRIVER_BNXT_RE,
	.uverbs_abi_ver = BNXT_RE_ABI_VERSION,
	.resize_user_cq = bnxt_resize_cq,
	.poll_cq = bnxt_poll_cq,
};

const struct mock_vendor mock_bnxt_re = {
	.name = "bnxt_re",
	.pci_driver = "bnxt_en",
	.pci_vendor = PCI_VENDOR_ID_BROADCOM,
	.pci_device = BNXT_CHIP_57508,
	.device_name = "bnxt_re%d",
	.node_type = RDMA_NODE_IB_CA,
	.max_wr = BNXT_MAX_WR,
	.max_sge = BNXT_MAX_SGE,
	.max_cqe = BNXT_MAX_CQE,
	.extra_commands = BIT_ULL(IB_USER_VERBS_CMD_POLL_CQ),
	.ops = &bnxt_ops,
	.methods = bnxt_methods,
	.alloc_context = bnxt_alloc_context,
	.alloc_pd = bnxt_alloc_pd,
	.create_ah = bnxt_create_ah,
	.create_cq = bnxt_create_cq,
	.create_srq = bnxt_create_srq,
	.create_qp = bnxt_create_qp,
};
