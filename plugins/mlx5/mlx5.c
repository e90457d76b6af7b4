/* SPDX-License-Identifier: MIT */
/* NVIDIA ConnectX: its extensions to the core verbs, and the checks on its mmap offsets. */
#include <sys/mman.h>

#include <rdmaproxy/plugins.h>

#include "../plugin_output.h"
#include "mlx5.h"

/* Bits 8 to 15 of an mmap page offset are an enum mlx5_ib_mmap_cmd. */
enum {
	MMAP_COMMAND_SHIFT = 8,
	MMAP_COMMAND_MASK = 0xff
};

/* Linux 7.2 would read the `flags` of a shorter request from uninitialised stack memory. */
enum {
	MIN_CONTEXT_REQUEST_SIZE = offsetof(struct mlx5_ib_alloc_ucontext_req_v2, max_cqe_version)
};

static const struct rdmaproxy_field context_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_alloc_ucontext_req_v2, flags, RDMAPROXY_FLAGS,
			.mask = MLX5_IB_ALLOC_UCTX_DEVX),
	RDMAPROXY_FIELD(mlx5_ib_alloc_ucontext_req_v2, comp_mask, RDMAPROXY_FLAGS, .mask = 0),
	RDMAPROXY_FIELD(mlx5_ib_alloc_ucontext_req_v2, lib_caps, RDMAPROXY_MASK,
			.mask = MLX5_LIB_CAP_4K_UAR | MLX5_LIB_CAP_DYN_UAR),
	{ .name = NULL },
};

/* libmlx5 requests DEVX at every open, and retries without it unless the caller requires it. */
static int check_context(struct rdmaproxy_call *call)
{
	const struct mlx5_ib_alloc_ucontext_req_v2 *const context = rdmaproxy_call_payload(call);

	if (!(context->flags & MLX5_IB_ALLOC_UCTX_DEVX))
		return 0;

	const int error = rdmaproxy_call_need_quietly(call, RDMAPROXY_ALLOW_DEVX);

	return error ? error : rdmaproxy__mlx5_check_devx(call);
}

static const struct rdmaproxy_attr query_context[] = {
	RDMAPROXY_BUFFER("context", MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX, RDMAPROXY_ATTR_OUT,
			 RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE,
			 RDMAPROXY_END(mlx5_ib_alloc_ucontext_resp, dump_fill_mkey),
			 sizeof(struct mlx5_ib_alloc_ucontext_resp)),
	{ .name = NULL },
};

/* A provider may enable any feature that is reported, so report only the known ones. */
static void filter_device_flags(struct rdmaproxy_call *call)
{
	struct mlx5_ib_query_device_resp *const device =
		get_response(call, RDMAPROXY_END(mlx5_ib_query_device_resp, flags));

	if (device)
		device->flags &= (MLX5_IB_QUERY_DEV_RESP_FLAGS_OOO_DP << 1) - 1;
}

static const struct rdmaproxy_attr reg_dmabuf[] = {
	RDMAPROXY_FLAGS_IN("data_direct", MLX5_IB_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, 0,
			   MLX5_IB_UAPI_REG_DMABUF_ACCESS_DATA_DIRECT, RDMAPROXY_PARAM_DRIVER_0),
	{ .name = NULL },
};

/* The only flag routes DMA through a second PCI function. */
static int check_reg_dmabuf(struct rdmaproxy_call *call)
{
	if (rdmaproxy_call_param(call, RDMAPROXY_PARAM_DRIVER_0) == 0)
		return 0;
	return rdmaproxy_call_need(call, RDMAPROXY_ALLOW_DATA_DIRECT);
}

static const struct rdmaproxy_field mw_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_alloc_mw, comp_mask, RDMAPROXY_FLAGS, .mask = 0),
	{ .name = NULL },
};

static const struct rdmaproxy_field modify_qp_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_modify_qp, comp_mask, RDMAPROXY_FLAGS,
			.mask = MLX5_IB_MODIFY_QP_OOO_DP),
	{ .name = NULL },
};

static const struct rdmaproxy_field modify_wq_fields[] = {
	RDMAPROXY_FIELD(mlx5_ib_modify_wq, comp_mask, RDMAPROXY_FLAGS, .mask = 0),
	{ .name = NULL },
};

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_GET_CONTEXT,
	  .payloads = RDMAPROXY_LAYOUT(mlx5_ib_alloc_ucontext_req_v2, MIN_CONTEXT_REQUEST_SIZE,
				       context_fields),
	  .check = check_context,
	  .response_size = sizeof(struct mlx5_ib_alloc_ucontext_resp) },
	{ .verb = RDMAPROXY_VERB_QUERY_CONTEXT, .attrs = query_context },
	{ .verb = RDMAPROXY_VERB_QUERY_DEVICE,
	  .done = filter_device_flags,
	  .response_size = sizeof(struct mlx5_ib_query_device_resp) },
	{ .verb = RDMAPROXY_VERB_REG_DMABUF_MR, .attrs = reg_dmabuf, .check = check_reg_dmabuf },
	{ .verb = RDMAPROXY_VERB_ALLOC_MW,
	  .payloads = RDMAPROXY_LAYOUT(mlx5_ib_alloc_mw, 0, mw_fields) },
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .payloads = rdmaproxy__mlx5_create_cq,
	  .attrs = rdmaproxy__mlx5_cq_attrs,
	  .check = rdmaproxy__mlx5_check_cq,
	  .done = rdmaproxy__mlx5_update_cq_size,
	  .response_size = sizeof(struct mlx5_ib_create_cq_resp) },
	{ .verb = RDMAPROXY_VERB_RESIZE_CQ,
	  .payloads = rdmaproxy__mlx5_resize_cq,
	  .check = rdmaproxy__mlx5_check_cq,
	  .done = rdmaproxy__mlx5_update_cq_size },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .payloads = rdmaproxy__mlx5_create_qp,
	  .attrs = rdmaproxy__mlx5_qp_attrs,
	  .check = rdmaproxy__mlx5_check_qp,
	  .response_size = sizeof(struct mlx5_ib_create_qp_resp) },
	{ .verb = RDMAPROXY_VERB_MODIFY_QP,
	  .payloads = RDMAPROXY_LAYOUT(mlx5_ib_modify_qp, 0, modify_qp_fields),
	  .response_size = sizeof(struct mlx5_ib_modify_qp_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_SRQ,
	  .payloads = rdmaproxy__mlx5_create_srq,
	  .response_size = sizeof(struct mlx5_ib_create_srq_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_WQ,
	  .payloads = rdmaproxy__mlx5_create_wq,
	  .response_size = sizeof(struct mlx5_ib_create_wq_resp) },
	{ .verb = RDMAPROXY_VERB_MODIFY_WQ,
	  .payloads = RDMAPROXY_LAYOUT(mlx5_ib_modify_wq, sizeof(struct mlx5_ib_modify_wq),
				       modify_wq_fields) },
	{ .verb = RDMAPROXY_VERB_CREATE_FLOW, .payloads = rdmaproxy__mlx5_create_flow },
	{ .verb = RDMAPROXY_VERB_ALLOC_DM, .attrs = rdmaproxy__mlx5_alloc_dm },
	{ .verb = RDMAPROXY_VERB_NONE },
};

static uint64_t get_mmap_command(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	return mapping->offset / page_size >> MMAP_COMMAND_SHIFT & MMAP_COMMAND_MASK;
}

/* The kernel accepts any other offset only from the context that it was allocated for. */
static int check_mmap(const struct rdmaproxy_mapping *mapping, size_t page_size, uint32_t allow)
{
	switch (get_mmap_command(mapping, page_size)) {
	case MLX5_IB_MMAP_CORE_CLOCK:
	case MLX5_IB_MMAP_CLOCK_INFO:
		/* All users of the device share these two pages. */
		if (mapping->length > page_size)
			return -EINVAL;
		return mapping->protection & PROT_WRITE ? -EPERM : 0;
	case MLX5_IB_MMAP_DEVICE_MEM:
		return allow & RDMAPROXY_ALLOW_DEVICE_MEMORY ? 0 : -EINVAL;
	default:
		return 0;
	}
}

/* As mlx5_ib_mmap(). The offset of a UAR object is recorded, and does not reach this hook. */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	switch (get_mmap_command(mapping, page_size)) {
	case MLX5_IB_MMAP_CLOCK_INFO:
		return RDMAPROXY_MEMORY_RAM;
	case MLX5_IB_MMAP_CORE_CLOCK:
	case MLX5_IB_MMAP_NC_PAGE:
		return RDMAPROXY_MEMORY_UNCACHED;
	default:
		return RDMAPROXY_MEMORY_WRITE_COMBINING;
	}
}

const struct rdmaproxy_driver rdmaproxy_mlx5 = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "mlx5",
	.id = RDMA_DRIVER_MLX5,
	.abi = MLX5_IB_UVERBS_ABI_VERSION,
	.extensions = extensions,
	.methods =
		RDMAPROXY_METHOD_LISTS(rdmaproxy__mlx5_device_methods, rdmaproxy__mlx5_flow_methods,
				       rdmaproxy__mlx5_devx_methods),
	.check_mmap = check_mmap,
	.get_memory_type = get_memory_type,
};
