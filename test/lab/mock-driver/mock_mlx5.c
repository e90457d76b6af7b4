// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Mock ConnectX: the context, its mmap entries, device memory and queries. */
#include "mock_mlx5.h"

enum {
	CX_COMMAND_SHIFT = 8, /* an mmap offset, in pages, is a command and an index */
	CX_FIRST_UAR_PAGE = 9 << CX_COMMAND_SHIFT,
	CX_FIRST_DM_PAGE = MLX5_IB_MMAP_DEVICE_MEM << CX_COMMAND_SHIFT,
	CX_MAX_DM_SIZE = SZ_128K,
	CX_CLOCK_KHZ = 1000000,
	CX_MAX_RSS_ENTRIES = 256,
};

static int cx_query_device(struct ib_device_attr *attr, struct ib_udata *udata)
{
	struct mlx5_ib_query_device_resp response = {
		.response_length = min(sizeof(response), udata->outlen),
	};

	attr->device_cap_flags = IB_DEVICE_XRC | IB_DEVICE_MANAGED_FLOW_STEERING;
#if MOCK_HAS_LINUX_7_2
	/* libmlx5 puts queues in a dma-buf only with this flag. Pins by address still work here. */
	attr->device_cap_flags |= IB_DEVICE_CC_DMA_BOUNCE;
#endif
	attr->max_dm_size = CX_MAX_DM_SIZE;
	attr->hca_core_clock = CX_CLOCK_KHZ;
	attr->timestamp_mask = U64_MAX;
	attr->max_wq_type_rq = attr->max_qp;
	attr->rss_caps.supported_qpts = BIT(IB_QPT_RAW_PACKET);
	attr->rss_caps.max_rwq_indirection_tables = attr->max_qp;
	attr->rss_caps.max_rwq_indirection_table_size = CX_MAX_RSS_ENTRIES;
	return mock_copy_response(udata, &response, sizeof(response));
}

static const struct mlx5_ib_alloc_ucontext_resp cx_context_response = {
	.response_length = sizeof(struct mlx5_ib_alloc_ucontext_resp),
	.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_CORE_CLOCK_OFFSET,
	.qp_tab_size = SZ_64K,
	.bf_reg_size = CX_BLUEFLAME_SIZE,
	.cache_line_size = 64,
	.max_sq_desc_sz = CX_MAX_WQE_SIZE,
	.max_rq_desc_sz = CX_MAX_WQE_SIZE,
	.max_send_wqebb = CX_MAX_WR,
	.max_recv_wr = CX_MAX_WR,
	.max_srq_recv_wr = CX_MAX_WR,
	.num_ports = 1,
	.cqe_version = 1,
	.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
	.eth_min_inline = MLX5_USER_INLINE_MODE_L2,
	.clock_info_versions = BIT(MLX5_IB_CLOCK_INFO_V1),
	.log_uar_size = PAGE_SHIFT,
	.num_uars_per_page = 1,
};

/* The clock counts nanoseconds, and is frozen at the context's creation time. */
static int cx_add_clock_pages(struct mock_resources *resources)
{
	struct mock_mmap_entry *clock =
		mock_add_mmap_entry(resources, PAGE_SIZE, MOCK_MMAP_IO | MOCK_MMAP_READ_ONLY,
				    MLX5_IB_MMAP_CORE_CLOCK << CX_COMMAND_SHIFT);
	struct mock_mmap_entry *info =
		mock_add_mmap_entry(resources, PAGE_SIZE, MOCK_MMAP_READ_ONLY,
				    MLX5_IB_MMAP_CLOCK_INFO << CX_COMMAND_SHIFT);
	u64 now = ktime_get_real_ns();

	if (IS_ERR(clock) || IS_ERR(info))
		return -ENOMEM;
	*(__be64 *)clock->bytes = cpu_to_be64(now);
	*(struct mlx5_ib_clock_info *)info->bytes = (struct mlx5_ib_clock_info){
		.nsec = now,
		.cycles = now,
		.mult = 1,
		.mask = U64_MAX,
	};
	return 0;
}

static int cx_alloc_context(struct mock_context *context, struct ib_udata *udata)
{
	struct mlx5_ib_alloc_ucontext_req_v2 request = {};
	int error = mock_copy_request(udata, &request, sizeof(request),
				      sizeof(struct mlx5_ib_alloc_ucontext_req));

	if (error)
		return error;
	/* There are no static UARs, which only providers from before 2020 need. */
	if (request.flags & ~MLX5_IB_ALLOC_UCTX_DEVX || !(request.lib_caps & MLX5_LIB_CAP_DYN_UAR))
		return -EOPNOTSUPP;
	context->features = request.flags;
	error = cx_add_clock_pages(&context->resources);
	return error
		       ?: mock_copy_response(udata, &cx_context_response,
					     sizeof(cx_context_response));
}

static int cx_query_context(struct ib_ucontext *context, struct uverbs_attr_bundle *attrs)
{
	return uverbs_copy_to_struct_or_zero(attrs, MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX,
					     &cx_context_response, sizeof(cx_context_response));
}

ADD_UVERBS_ATTRIBUTES_SIMPLE(
	cx_query_context_attributes, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT,
	UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX,
			    UVERBS_ATTR_STRUCT(struct mlx5_ib_alloc_ucontext_resp, dump_fill_mkey),
			    UA_MANDATORY));

static int cx_alloc_pd(struct mock_pd *pd, struct ib_udata *udata)
{
	const struct mlx5_ib_alloc_pd_resp response = { .pdn = pd->number };

	return mock_copy_response(udata, &response, sizeof(response));
}

static int cx_create_ah(u32 number, struct ib_udata *udata)
{
	return 0;
}

static int cx_accept_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	return 0;
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_UAR_OBJ_ALLOC)(struct uverbs_attr_bundle *attrs)
{
	struct mock_mmap_entry *map = mock_add_mmap_object(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE,
							   MOCK_MMAP_IO, CX_FIRST_UAR_PAGE);
	u32 number = 0;

	if (IS_ERR(map))
		return PTR_ERR(map);
	return FIRST_ERROR(
		cx_register_uar(map->bytes, &number),
		mock_copy_to_attr(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, u32, number),
		mock_copy_to_attr(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, u32, PAGE_SIZE),
		mock_copy_to_attr(attrs, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, u64,
				  rdma_user_mmap_get_offset(&map->entry)));
}

static int cx_free_uar(struct ib_uobject *object, enum rdma_remove_reason why,
		       struct uverbs_attr_bundle *attrs)
{
	const struct mock_mmap_entry *map = object->object;

	cx_unregister_uar(map->bytes);
	return mock_free_mmap_object(object, why, attrs);
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_UAR_OBJ_ALLOC,
			    MOCK_HANDLE(MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, MLX5_IB_OBJECT_UAR,
					UVERBS_ACCESS_NEW),
			    MOCK_IN(MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, u64),
			    MOCK_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, u32),
			    MOCK_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, u32),
			    MOCK_OUT(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, u64));

DECLARE_UVERBS_NAMED_METHOD_DESTROY(MLX5_IB_METHOD_UAR_OBJ_DESTROY,
				    MOCK_HANDLE(MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE,
						MLX5_IB_OBJECT_UAR, UVERBS_ACCESS_DESTROY));

DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_UAR, UVERBS_TYPE_ALLOC_IDR(cx_free_uar),
			    &UVERBS_METHOD(MLX5_IB_METHOD_UAR_OBJ_ALLOC),
			    &UVERBS_METHOD(MLX5_IB_METHOD_UAR_OBJ_DESTROY));

struct cx_dm {
	struct ib_dm ib;
	struct mock_resources resources;
	struct mock_mmap_entry *map;
};

static int cx_free_dm(struct ib_dm *ib, struct uverbs_attr_bundle *attrs)
{
	struct cx_dm *memory = container_of(ib, struct cx_dm, ib);

	mock_release_resources(&memory->resources);
	kfree(memory);
	return 0;
}

static int cx_map_dm(struct cx_dm *memory, u64 length, struct uverbs_attr_bundle *attrs)
{
	memory->map =
		mock_add_mmap_entry(&memory->resources, length, MOCK_MMAP_IO, CX_FIRST_DM_PAGE);
	if (IS_ERR(memory->map))
		return PTR_ERR(memory->map);
	if (memory->map->entry.start_pgoff + memory->map->entry.npages > CX_FIRST_UAR_PAGE)
		return -ENOMEM;
	return FIRST_ERROR(
		mock_copy_to_attr(attrs, MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, u64, 0),
		mock_copy_to_attr(attrs, MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, u16,
				  memory->map->entry.start_pgoff - CX_FIRST_DM_PAGE));
}

static struct ib_dm *cx_alloc_dm(struct ib_device *device, struct ib_ucontext *context,
				 struct ib_dm_alloc_attr *attr, struct uverbs_attr_bundle *attrs)
{
	enum mlx5_ib_uapi_dm_type type;
	int error = uverbs_get_const_default(&type, attrs, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE,
					     MLX5_IB_UAPI_DM_TYPE_MEMIC);

	if (error || type != MLX5_IB_UAPI_DM_TYPE_MEMIC)
		return ERR_PTR(error ?: -EOPNOTSUPP);

	struct cx_dm *memory = kzalloc(sizeof(*memory), GFP_KERNEL | __GFP_NOFAIL);
	memory->resources.context = to_mock(context, context);
	error = cx_map_dm(memory, attr->length, attrs);
	if (!error)
		return &memory->ib;
	cx_free_dm(&memory->ib, attrs);
	return ERR_PTR(error);
}

static struct ib_mr *cx_reg_dm_mr(struct ib_pd *pd, struct ib_dm *ib, struct ib_dm_mr_attr *attr,
				  struct uverbs_attr_bundle *attrs)
{
	u8 *bytes = container_of(ib, struct cx_dm, ib)->map->bytes;

	return mock_reg_dm_mr(pd, bytes + attr->offset, attr->length, attr->access_flags);
}

ADD_UVERBS_ATTRIBUTES_SIMPLE(cx_dm_attributes, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC,
			     MOCK_OUT(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, u64),
			     MOCK_OUT(MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, u16),
			     UVERBS_ATTR_CONST_IN(MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE,
						  enum mlx5_ib_uapi_dm_type, UA_OPTIONAL));

static int UVERBS_HANDLER(MLX5_IB_METHOD_PD_QUERY)(struct uverbs_attr_bundle *attrs)
{
	struct ib_pd *pd = uverbs_attr_get_obj(attrs, MLX5_IB_ATTR_QUERY_PD_HANDLE);

	return mock_copy_to_attr(attrs, MLX5_IB_ATTR_QUERY_PD_RESP_PDN, u32,
				 to_mock(pd, pd)->number);
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_PD_QUERY,
			    MOCK_HANDLE(MLX5_IB_ATTR_QUERY_PD_HANDLE, UVERBS_OBJECT_PD,
					UVERBS_ACCESS_READ),
			    MOCK_OUT(MLX5_IB_ATTR_QUERY_PD_RESP_PDN, u32));

ADD_UVERBS_METHODS(cx_pd_methods, UVERBS_OBJECT_PD, &UVERBS_METHOD(MLX5_IB_METHOD_PD_QUERY));

static int UVERBS_HANDLER(MLX5_IB_METHOD_QUERY_PORT)(struct uverbs_attr_bundle *attrs)
{
	const struct mlx5_ib_uapi_query_port port = {
		.flags = MLX5_IB_UAPI_QUERY_PORT_VPORT,
		.vport = MOCK_PORT,
	};
	u32 number;

	if (uverbs_copy_from(&number, attrs, MLX5_IB_ATTR_QUERY_PORT_PORT_NUM) ||
	    number != MOCK_PORT)
		return -EINVAL;
	return uverbs_copy_to_struct_or_zero(attrs, MLX5_IB_ATTR_QUERY_PORT, &port, sizeof(port));
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_QUERY_PORT,
			    MOCK_IN(MLX5_IB_ATTR_QUERY_PORT_PORT_NUM, u32),
			    UVERBS_ATTR_PTR_OUT(MLX5_IB_ATTR_QUERY_PORT,
						UVERBS_ATTR_STRUCT(struct mlx5_ib_uapi_query_port,
								   reg_c0),
						UA_MANDATORY));

ADD_UVERBS_METHODS(cx_device_methods, UVERBS_OBJECT_DEVICE,
		   &UVERBS_METHOD(MLX5_IB_METHOD_QUERY_PORT));

static const struct uapi_definition cx_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_UAR),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &cx_query_context_attributes),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DEVICE, &cx_device_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_PD, &cx_pd_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_DM, &cx_dm_attributes),
	UAPI_DEF_CHAIN(cx_data_direct_methods),
	UAPI_DEF_CHAIN(cx_queue_methods),
	UAPI_DEF_CHAIN(cx_steering_methods),
	UAPI_DEF_CHAIN(cx_devx_methods),
	{},
};

static const struct ib_device_ops cx_ops = {
	.driver_id = RDMA_DRIVER_MLX5,
	.uverbs_abi_ver = MLX5_IB_UVERBS_ABI_VERSION,
	.query_ucontext = cx_query_context,
	.reg_user_mr_dmabuf = cx_reg_dmabuf_mr,
	.rereg_user_mr = mock_rereg_mr,
	.resize_user_cq = cx_resize_cq,
	.alloc_xrcd = cx_accept_xrcd,
	.dealloc_xrcd = cx_accept_xrcd,
	.alloc_dm = cx_alloc_dm,
	.dealloc_dm = cx_free_dm,
	.reg_dm_mr = cx_reg_dm_mr,
	.create_flow = cx_create_flow,
	.destroy_flow = cx_destroy_flow,
	.destroy_flow_action = cx_destroy_action,
	.create_counters = cx_create_counters,
	.read_counters = cx_read_counters,
	.destroy_counters = cx_destroy_counters,
	.size_ib_xrcd = sizeof(struct ib_xrcd),
	INIT_RDMA_OBJ_SIZE(ib_counters, cx_counters, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, cx_cq, base.ib),
	INIT_RDMA_OBJ_SIZE(ib_srq, cx_srq, base.ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, cx_qp, base.ib),
};

const struct mock_vendor mock_mlx5 = {
	.name = "mlx5",
	.pci_driver = "mlx5_core",
	.pci_vendor = PCI_VENDOR_ID_MELLANOX,
	.pci_device = 0x1017, /* ConnectX-5 */
	.device_name = "mlx5_%d",
	.node_type = RDMA_NODE_IB_CA,
	.max_wr = CX_MAX_WR,
	.max_sge = 30,
	.max_cqe = CX_MAX_CQE,
	.wq_size = sizeof(struct cx_wq),
	.ops = &cx_ops,
	.methods = cx_methods,
	.start = cx_start_engine,
	.query_device = cx_query_device,
	.alloc_context = cx_alloc_context,
	.alloc_pd = cx_alloc_pd,
	.create_ah = cx_create_ah,
	.create_cq = cx_create_cq,
	.create_srq = cx_create_srq,
	.create_wq = cx_create_wq,
	.create_qp = cx_create_qp,
	.modify_qp = cx_modify_qp,
};
