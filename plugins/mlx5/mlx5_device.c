/* SPDX-License-Identifier: MIT */
/* ConnectX methods for UAR pages and device memory, and its queries. */
#include "../plugin_output.h"
#include "mlx5.h"

static void add_uar_offset(struct rdmaproxy_call *call)
{
	const bool is_uncached =
		rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE) == MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC;

	add_mmap_offset_attr(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET,
			     is_uncached ? RDMAPROXY_MEMORY_UNCACHED
					 : RDMAPROXY_MEMORY_WRITE_COMBINING);
}

static const struct rdmaproxy_attr alloc_uar[] = {
	RDMAPROXY_WORD("uar", MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_CREATE, .type = MLX5_IB_OBJECT_UAR),
	RDMAPROXY_IN("type", MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_FLAGS, .mask = MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC,
		     .param = RDMAPROXY_PARAM_TYPE),
	RDMAPROXY_OUT("offset", MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, RDMAPROXY_REQUIRED, 8,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("length", MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("page", MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr destroy_uar[] = {
	RDMAPROXY_WORD("uar", MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_DESTROY, .type = MLX5_IB_OBJECT_UAR),
	{ .name = NULL },
};

/* All types but MEMIC are steering tables, for which the kernel requires CAP_SYS_RAWIO. */
const struct rdmaproxy_attr rdmaproxy__mlx5_alloc_dm[] = {
	RDMAPROXY_OUT("offset", MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, RDMAPROXY_REQUIRED, 8,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("page", MLX5_IB_ATTR_ALLOC_DM_RESP_PAGE_INDEX, 0, 2, RDMAPROXY_VALUE),
	RDMAPROXY_IN("type", MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, 0, 8, RDMAPROXY_FLAGS,
		     .mask = MLX5_IB_UAPI_DM_TYPE_MEMIC, .error = EPERM),
	{ .name = NULL },
};

static const struct rdmaproxy_attr map_dm_operation[] = {
	RDMAPROXY_WORD("dm", MLX5_IB_ATTR_DM_MAP_OP_ADDR_REQ_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_USE, .type = UVERBS_OBJECT_DM),
	RDMAPROXY_IN("op", MLX5_IB_ATTR_DM_MAP_OP_ADDR_REQ_OP, RDMAPROXY_REQUIRED, 1,
		     RDMAPROXY_VALUE),
	RDMAPROXY_OUT("offset", MLX5_IB_ATTR_DM_MAP_OP_ADDR_RESP_START_OFFSET, RDMAPROXY_REQUIRED,
		      8, RDMAPROXY_VALUE),
	RDMAPROXY_OUT("page", MLX5_IB_ATTR_DM_MAP_OP_ADDR_RESP_PAGE_INDEX, 0, 2, RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr query_dm[] = {
	RDMAPROXY_WORD("dm", MLX5_IB_ATTR_QUERY_DM_REQ_HANDLE, RDMAPROXY_REQUIRED, RDMAPROXY_USE,
		       .type = UVERBS_OBJECT_DM),
	RDMAPROXY_OUT("offset", MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET, RDMAPROXY_REQUIRED, 8,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("page", MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX, RDMAPROXY_REQUIRED, 2,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("length", MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, RDMAPROXY_REQUIRED, 8,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr query_pd[] = {
	RDMAPROXY_WORD("pd", MLX5_IB_ATTR_QUERY_PD_HANDLE, RDMAPROXY_REQUIRED, RDMAPROXY_USE,
		       .type = UVERBS_OBJECT_PD),
	RDMAPROXY_OUT("pdn", MLX5_IB_ATTR_QUERY_PD_RESP_PDN, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr query_port[] = {
	RDMAPROXY_IN("port", MLX5_IB_ATTR_QUERY_PORT_PORT_NUM, RDMAPROXY_REQUIRED, 4,
		     RDMAPROXY_VALUE),
	RDMAPROXY_BUFFER("info", MLX5_IB_ATTR_QUERY_PORT, RDMAPROXY_ATTR_OUT,
			 RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE,
			 RDMAPROXY_END(mlx5_ib_uapi_query_port, reg_c0),
			 sizeof(struct mlx5_ib_uapi_query_port)),
	{ .name = NULL },
};

static const struct rdmaproxy_attr get_data_direct_path[] = {
	RDMAPROXY_BUFFER("path", MLX5_IB_ATTR_GET_DATA_DIRECT_SYSFS_PATH, RDMAPROXY_ATTR_OUT,
			 RDMAPROXY_REQUIRED, 0, RDMAPROXY_ANY_SIZE),
	{ .name = NULL },
};

/* NCCL treats ENODEV as "no such function", and disables RDMA after any other error. */
static int check_data_direct_path(struct rdmaproxy_call *call)
{
	if (rdmaproxy_call_has_grant(call, RDMAPROXY_ALLOW_DATA_DIRECT))
		return 0;
	return rdmaproxy_call_refuse(call, ENODEV, "needs the data-direct grant");
}

const struct rdmaproxy_method rdmaproxy__mlx5_device_methods[] = {
	{ "MLX5_ALLOC_UAR", MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, .attrs = alloc_uar,
	  .done = add_uar_offset },
	{ "MLX5_DESTROY_UAR", MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY,
	  .attrs = destroy_uar },
	{ "MLX5_MAP_DM_OP", UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_MAP_OP_ADDR,
	  .needs = RDMAPROXY_ALLOW_DEVICE_MEMORY, .attrs = map_dm_operation },
	{ "MLX5_QUERY_DM", UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_QUERY,
	  .needs = RDMAPROXY_ALLOW_DEVICE_MEMORY, .attrs = query_dm },
	{ "MLX5_QUERY_PD", UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, .attrs = query_pd },
	{ "MLX5_QUERY_PORT", UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT, .attrs = query_port },
	{ "MLX5_GET_DATA_DIRECT_PATH", UVERBS_OBJECT_DEVICE,
	  MLX5_IB_METHOD_GET_DATA_DIRECT_SYSFS_PATH, .attrs = get_data_direct_path,
	  .check = check_data_direct_path },
	{ "MLX5_ALLOC_VAR", MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_ALLOC,
	  .refused = "device emulation is not supported", .error = EOPNOTSUPP },
	{ "MLX5_DESTROY_VAR", MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_DESTROY,
	  .refused = "device emulation is not supported", .error = EOPNOTSUPP },
	{ .name = NULL },
};
