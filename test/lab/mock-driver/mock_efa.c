// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mock EFA, control path only. The kernel allocates the rings, except for an external CQ. */
#include "mock_driver.h"

#include <rdma/efa-abi.h>

enum {
	EFA_SUB_CQS = 2,
	EFA_MAX_SQ_WR = 4096,
	EFA_MAX_RQ_WR = 16384,
	EFA_MAX_SGE = 2,
	EFA_CAPS_CQ_WITH_EXT_MEM = MOCK_HAS_LINUX_7_2 << 7,
	EFA_CAPS_UNKNOWN = 1 << 30, /* stands for a capability of a future kernel */
	EFA_INTERCONNECT = 7,       /* an arbitrary nonzero id */
};

static int efa_query_device(struct ib_device_attr *attr, struct ib_udata *udata)
{
	const struct efa_ibv_ex_query_device_resp response = {
		.max_sq_wr = EFA_MAX_SQ_WR,
		.max_rq_wr = EFA_MAX_RQ_WR,
		.max_sq_sge = EFA_MAX_SGE,
		.max_rq_sge = EFA_MAX_SGE,
		.max_rdma_size = SZ_1G,
		.device_caps = EFA_QUERY_DEVICE_CAPS_RDMA_READ |
			       EFA_QUERY_DEVICE_CAPS_CQ_NOTIFICATIONS | EFA_CAPS_CQ_WITH_EXT_MEM |
			       EFA_CAPS_UNKNOWN,
	};

	return mock_copy_response(udata, &response, sizeof(response));
}

static int efa_alloc_context(struct mock_context *context, struct ib_udata *udata)
{
	const struct efa_ibv_alloc_ucontext_resp response = {
		.cmds_supp_udata_mask =
			EFA_USER_CMDS_SUPP_UDATA_QUERY_DEVICE | EFA_USER_CMDS_SUPP_UDATA_CREATE_AH,
		.sub_cqs_per_cq = EFA_SUB_CQS,
		.inline_buf_size = 32,
		.max_llq_size = SZ_512K,
	};

	return mock_copy_response(udata, &response, sizeof(response));
}

static int efa_alloc_pd(struct mock_pd *pd, struct ib_udata *udata)
{
	const struct efa_ibv_alloc_pd_resp response = { .pdn = pd->number };

	return mock_copy_response(udata, &response, sizeof(response));
}

static int efa_create_ah(u32 number, struct ib_udata *udata)
{
	const struct efa_ibv_create_ah_resp response = { .efa_address_handle = number };

	return mock_copy_response(udata, &response, sizeof(response));
}

static int efa_create_cq(struct mock_cq *cq, u32 entries, struct ib_udata *udata)
{
	struct efa_ibv_create_cq request = {};
	int error = mock_copy_request(udata, &request, sizeof(request),
				      offsetofend(struct efa_ibv_create_cq, num_sub_cqs));

	if (error || request.num_sub_cqs != EFA_SUB_CQS)
		return error ?: -EINVAL;

	struct efa_ibv_create_cq_resp response = {
		.cq_idx = cq->number,
		.q_mmap_size = PAGE_ALIGN((u64)request.cq_entry_size * entries * EFA_SUB_CQS),
	};
	struct ib_umem *umem =
		ib_umem_get_cq_buf(cq->ib.device, rdma_udata_to_uverbs_attr_bundle(udata),
				   response.q_mmap_size, IB_ACCESS_LOCAL_WRITE);

	if (umem) {
		error = PTR_ERR_OR_ZERO(mock_add_umem(&cq->resources, "CQ", umem));
		response.q_mmap_size = 0;
	} else {
		error = mock_add_mmap_key(&cq->resources, response.q_mmap_size, MOCK_MMAP_RAM,
					  &response.q_mmap_key);
	}
	if (!error && request.flags & EFA_CREATE_CQ_WITH_COMPLETION_CHANNEL) {
		response.comp_mask = EFA_CREATE_CQ_RESP_DB_OFF;
		error = mock_add_mmap_key(&cq->resources, PAGE_SIZE, MOCK_MMAP_IO,
					  &response.db_mmap_key);
	}
	return error ?: mock_copy_response(udata, &response, sizeof(response));
}

static int efa_map_queue(struct mock_qp *qp, u32 size, enum mock_mmap_flags flags, u64 *ring,
			 u64 *doorbell)
{
	if (size == 0)
		return 0;
	return FIRST_ERROR(mock_add_mmap_key(&qp->resources, size, flags, ring),
			   mock_add_mmap_key(&qp->resources, PAGE_SIZE, MOCK_MMAP_IO, doorbell));
}

static int efa_create_qp(struct mock_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct efa_ibv_create_qp request = {};

	if (init->qp_type != IB_QPT_UD && init->qp_type != IB_QPT_DRIVER)
		return -EOPNOTSUPP;

	int error = mock_copy_request(udata, &request, sizeof(request),
				      offsetofend(struct efa_ibv_create_qp, driver_qp_type));
	if (error || request.driver_qp_type != EFA_QP_DRIVER_TYPE_SRD)
		return error ?: -EOPNOTSUPP;

	struct efa_ibv_create_qp_resp response = { .rq_mmap_size =
							   PAGE_ALIGN(request.rq_ring_size) };
	return FIRST_ERROR(efa_map_queue(qp, request.sq_ring_size, MOCK_MMAP_IO,
					 &response.llq_desc_mmap_key, &response.sq_db_mmap_key),
			   efa_map_queue(qp, request.rq_ring_size, MOCK_MMAP_RAM,
					 &response.rq_mmap_key, &response.rq_db_mmap_key),
			   mock_copy_response(udata, &response, sizeof(response)));
}

static int UVERBS_HANDLER(EFA_IB_METHOD_MR_QUERY)(struct uverbs_attr_bundle *attrs)
{
	return FIRST_ERROR(
		mock_copy_to_attr(attrs, EFA_IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY, u16,
				  EFA_QUERY_MR_VALIDITY_RECV_IC_ID),
		mock_copy_to_attr(attrs, EFA_IB_ATTR_QUERY_MR_RESP_RECV_IC_ID, u16,
				  EFA_INTERCONNECT),
		mock_copy_to_attr(attrs, EFA_IB_ATTR_QUERY_MR_RESP_RDMA_READ_IC_ID, u16, 0),
		mock_copy_to_attr(attrs, EFA_IB_ATTR_QUERY_MR_RESP_RDMA_RECV_IC_ID, u16, 0));
}

DECLARE_UVERBS_NAMED_METHOD(EFA_IB_METHOD_MR_QUERY,
			    MOCK_HANDLE(EFA_IB_ATTR_QUERY_MR_HANDLE, UVERBS_OBJECT_MR,
					UVERBS_ACCESS_READ),
			    MOCK_OUT(EFA_IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY, u16),
			    MOCK_OUT(EFA_IB_ATTR_QUERY_MR_RESP_RECV_IC_ID, u16),
			    MOCK_OUT(EFA_IB_ATTR_QUERY_MR_RESP_RDMA_READ_IC_ID, u16),
			    MOCK_OUT(EFA_IB_ATTR_QUERY_MR_RESP_RDMA_RECV_IC_ID, u16));

ADD_UVERBS_METHODS(efa_mr_methods, UVERBS_OBJECT_MR, &UVERBS_METHOD(EFA_IB_METHOD_MR_QUERY));

static const struct uapi_definition efa_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_MR, &efa_mr_methods),
	{},
};

static const struct ib_device_ops efa_ops = {
	.driver_id = RDMA_DRIVER_EFA,
	.uverbs_abi_ver = EFA_UVERBS_ABI_VERSION,
};

const struct mock_vendor mock_efa = {
	.name = "efa",
	.pci_driver = "efa",
	.pci_vendor = PCI_VENDOR_ID_AMAZON,
	.pci_device = 0xefa1,
	.device_name = "efa_%d",
	.node_type = RDMA_NODE_UNSPECIFIED,
	.max_wr = EFA_MAX_SQ_WR,
	.max_sge = EFA_MAX_SGE,
	.max_cqe = SZ_32K,
	.ops = &efa_ops,
	.methods = efa_methods,
	.query_device = efa_query_device,
	.alloc_context = efa_alloc_context,
	.alloc_pd = efa_alloc_pd,
	.create_ah = efa_create_ah,
	.create_cq = efa_create_cq,
	.create_qp = efa_create_qp,
};
