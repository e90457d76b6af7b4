/* SPDX-License-Identifier: MIT */
/* The verbs for contexts, queries and memory, and the destroy verbs. */
#include "support/verbs_calls.h"

#include <string.h>

int send_create(struct request *request)
{
	int result = request_send(request);

	return result < 0 ? result : (int)request->ioctl->attrs[0].data;
}

static int get_context_by_method(struct context *context, const struct uhw *uhw)
{
	struct request request;
	uint32_t vectors = 0;
	uint64_t support = 0;

	request_init_method(&request, context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT);
	request_add_output(&request, UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, BUFFER(vectors));
	request_add_output(&request, UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, BUFFER(support));
	request_add_uhw(&request, uhw);

	int result = request_send(&request);

	return result < 0 ? result : alloc_async_file(context);
}

int alloc_async_file(const struct context *context)
{
	struct request request;

	request_init_method(&request, context, UVERBS_OBJECT_ASYNC_EVENT,
			    UVERBS_METHOD_ASYNC_EVENT_ALLOC);
	request_add_word(&request, UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, 0);
	return send_create(&request);
}

static int get_context_by_command(struct context *context, const struct uhw *uhw)
{
	struct ib_uverbs_get_context in = { 0 };
	struct ib_uverbs_get_context_resp out = { 0 };
	int result = send_command(context, CMD(GET_CONTEXT), BUFFER(in), BUFFER(out), uhw);

	return result < 0 ? result : (int)out.async_fd;
}

int get_context(struct context *context, const struct uhw *uhw)
{
	int fd = context->transport == TRANSPORT_METHOD ? get_context_by_method(context, uhw)
							: get_context_by_command(context, uhw);

	if (fd < 0)
		return fd;
	context->async_fd = fd;
	return 0;
}

int query_device(const struct context *context, struct ib_uverbs_ex_query_device_resp *device,
		 const struct uhw *uhw)
{
	struct ib_uverbs_ex_query_device in = { 0 };

	memset(device, 0, sizeof(*device));
	return send_command(context, EX_CMD(QUERY_DEVICE), BUFFER(in), BUFFER(*device), uhw);
}

int query_port(const struct context *context, uint8_t port, struct ib_uverbs_query_port_resp *out)
{
	struct ib_uverbs_query_port in = { .port_num = port };
	struct ib_uverbs_query_port_resp_ex extended = { 0 };
	struct request request;

	if (context->transport == TRANSPORT_METHOD) {
		request_init_method(&request, context, UVERBS_OBJECT_DEVICE,
				    UVERBS_METHOD_QUERY_PORT);
		request_add_u64(&request, UVERBS_ATTR_QUERY_PORT_PORT_NUM, port);
		request_add_output(&request, UVERBS_ATTR_QUERY_PORT_RESP, BUFFER(extended));
	} else {
		request_init_command(&request, context, CMD(QUERY_PORT), BUFFER(in),
				     BUFFER(extended.legacy_resp), NULL);
	}

	int result = request_send(&request);

	*out = extended.legacy_resp;
	return result;
}

int query_gid(const struct context *context, uint32_t index, struct ib_uverbs_gid_entry *entry)
{
	struct request request;

	memset(entry, 0, sizeof(*entry));
	request_init_method(&request, context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY);
	request_add_u64(&request, UVERBS_ATTR_QUERY_GID_ENTRY_PORT, 1);
	request_add_u64(&request, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, index);
	request_add_u32(&request, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, 0);
	request_add_output(&request, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, BUFFER(*entry));
	return request_send(&request);
}

int query_gid_table(const struct context *context, struct buffer entries, uint64_t entry_size,
		    uint64_t *count)
{
	struct request request;

	*count = 0;
	memset(entries.data, 0, entries.size);
	request_init_method(&request, context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE);
	request_add_u64(&request, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, entry_size);
	request_add_u32(&request, UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0);
	request_add_output(&request, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, entries);
	request_add_output(&request, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, BUFFER(*count));
	return request_send(&request);
}

int alloc_pd(const struct context *context)
{
	struct ib_uverbs_alloc_pd in = { 0 };
	struct ib_uverbs_alloc_pd_resp out = { 0 };
	int result = send_command(context, CMD(ALLOC_PD), BUFFER(in), BUFFER(out), NULL);

	return result < 0 ? result : (int)out.pd_handle;
}

int reg_mr_uhw(const struct context *context, const struct region *region, const struct uhw *uhw)
{
	struct ib_uverbs_reg_mr in = { .start = region->address,
				       .length = region->length,
				       .hca_va = region->address,
				       .pd_handle = region->pd,
				       .access_flags = region->access };
	struct ib_uverbs_reg_mr_resp out = { 0 };
	int result = send_command(context, CMD(REG_MR), BUFFER(in), BUFFER(out), uhw);

	return result < 0 ? result : (int)out.mr_handle;
}

int reg_mr(const struct context *context, uint32_t pd, uint64_t address, uint64_t length,
	   uint32_t access)
{
	return reg_mr_uhw(context, &(struct region){ pd, address, length, access }, NULL);
}

int rereg_mr(const struct context *context, uint32_t mr, uint32_t flags,
	     const struct region *region)
{
	struct ib_uverbs_rereg_mr in = { .mr_handle = mr,
					 .flags = flags,
					 .start = region->address,
					 .length = region->length,
					 .hca_va = region->address,
					 .pd_handle = region->pd,
					 .access_flags = region->access };
	struct ib_uverbs_rereg_mr_resp out = { 0 };

	return send_command(context, CMD(REREG_MR), BUFFER(in), BUFFER(out), NULL);
}

int reg_mr_ex(const struct context *context, const struct region *region, int32_t fd)
{
	struct request request;
	uint32_t key = 0;

	request_init_method(&request, context, UVERBS_OBJECT_MR, NEWER_METHOD_REG_MR);
	request_add_word(&request, NEWER_REG_MR_HANDLE, 0);
	request_add_word(&request, NEWER_REG_MR_PD, region->pd);
	request_add_u64(&request, NEWER_REG_MR_IOVA, region->address);
	request_add_u64(&request, NEWER_REG_MR_LENGTH, region->length);
	request_add_u32(&request, NEWER_REG_MR_ACCESS, region->access);
	if (fd)
		request_add_word(&request, NEWER_REG_MR_FD, fd);
	request_add_u64(&request, fd ? NEWER_REG_MR_FD_OFFSET : NEWER_REG_MR_ADDR, region->address);
	request_add_output(&request, NEWER_REG_MR_LKEY, BUFFER(key));
	request_add_output(&request, NEWER_REG_MR_RKEY, BUFFER(key));
	return send_create(&request);
}

int reg_dmabuf_mr(const struct context *context, const struct region *region, int32_t fd)
{
	struct request request;
	uint32_t key = 0;

	request_init_method(&request, context, UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR);
	request_add_word(&request, UVERBS_ATTR_REG_DMABUF_MR_HANDLE, 0);
	request_add_word(&request, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, region->pd);
	request_add_u64(&request, UVERBS_ATTR_REG_DMABUF_MR_OFFSET, region->address);
	request_add_u64(&request, UVERBS_ATTR_REG_DMABUF_MR_LENGTH, region->length);
	request_add_u64(&request, UVERBS_ATTR_REG_DMABUF_MR_IOVA, region->address);
	request_add_u32(&request, UVERBS_ATTR_REG_DMABUF_MR_FD, fd);
	request_add_u32(&request, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, region->access);
	request_add_output(&request, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, BUFFER(key));
	request_add_output(&request, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, BUFFER(key));
	return send_create(&request);
}

int alloc_mw(const struct context *context, uint32_t pd)
{
	struct ib_uverbs_alloc_mw in = { .pd_handle = pd, .mw_type = 1 };
	struct ib_uverbs_alloc_mw_resp out = { 0 };
	int result = send_command(context, CMD(ALLOC_MW), BUFFER(in), BUFFER(out), NULL);

	return result < 0 ? result : (int)out.mw_handle;
}

int alloc_dm(const struct context *context, uint64_t length)
{
	struct request request;

	request_init_method(&request, context, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC);
	request_add_word(&request, UVERBS_ATTR_ALLOC_DM_HANDLE, 0);
	request_add_u64(&request, UVERBS_ATTR_ALLOC_DM_LENGTH, length);
	request_add_u32(&request, UVERBS_ATTR_ALLOC_DM_ALIGNMENT, 0);
	return send_create(&request);
}

int reg_dm_mr(const struct context *context, uint32_t pd, uint32_t dm, uint64_t length)
{
	struct request request;
	uint32_t key = 0;

	request_init_method(&request, context, UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG);
	request_add_word(&request, UVERBS_ATTR_REG_DM_MR_HANDLE, 0);
	request_add_u64(&request, UVERBS_ATTR_REG_DM_MR_OFFSET, 0);
	request_add_u64(&request, UVERBS_ATTR_REG_DM_MR_LENGTH, length);
	request_add_word(&request, UVERBS_ATTR_REG_DM_MR_PD_HANDLE, pd);
	request_add_u32(&request, UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, IB_UVERBS_ACCESS_ZERO_BASED);
	request_add_word(&request, UVERBS_ATTR_REG_DM_MR_DM_HANDLE, dm);
	request_add_output(&request, UVERBS_ATTR_REG_DM_MR_RESP_LKEY, BUFFER(key));
	request_add_output(&request, UVERBS_ATTR_REG_DM_MR_RESP_RKEY, BUFFER(key));
	return send_create(&request);
}

int create_ah(const struct context *context, uint32_t pd, const struct ib_uverbs_ah_attr *attr,
	      const struct uhw *uhw)
{
	struct ib_uverbs_create_ah in = { .pd_handle = pd, .attr = *attr };
	struct ib_uverbs_create_ah_resp out = { 0 };
	int result = send_command(context, CMD(CREATE_AH), BUFFER(in), BUFFER(out), uhw);

	return result < 0 ? result : (int)out.ah_handle;
}

int open_xrcd(const struct context *context, int32_t fd, uint32_t flags)
{
	struct ib_uverbs_open_xrcd in = { .fd = fd, .oflags = flags };
	struct ib_uverbs_open_xrcd_resp out = { 0 };
	int result = send_command(context, CMD(OPEN_XRCD), BUFFER(in), BUFFER(out), NULL);

	return result < 0 ? result : (int)out.xrcd_handle;
}

int create_counters(const struct context *context)
{
	struct request request;

	request_init_method(&request, context, UVERBS_OBJECT_COUNTERS,
			    UVERBS_METHOD_COUNTERS_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_COUNTERS_HANDLE, 0);
	return send_create(&request);
}

/* How each type is destroyed. Sizes and offsets are in 32-bit words. */
static const struct destroy_spec {
	uint16_t method;
	uint8_t method_out;
	uint32_t command; /* 0 if there is none */
	uint8_t in, handle_at, out, events_at;
} destroyers[] = {
	[UVERBS_OBJECT_PD] = { UVERBS_METHOD_PD_DESTROY, 0, CMD(DEALLOC_PD), 1, 0, 0, 0 },
	[UVERBS_OBJECT_CQ] = { UVERBS_METHOD_CQ_DESTROY, 2, CMD(DESTROY_CQ), 4, 2, 2, 0 },
	[UVERBS_OBJECT_QP] = { UVERBS_METHOD_QP_DESTROY, 1, CMD(DESTROY_QP), 4, 2, 1, 0 },
	[UVERBS_OBJECT_SRQ] = { UVERBS_METHOD_SRQ_DESTROY, 1, CMD(DESTROY_SRQ), 4, 2, 1, 0 },
	[UVERBS_OBJECT_AH] = { UVERBS_METHOD_AH_DESTROY, 0, CMD(DESTROY_AH), 1, 0, 0, 0 },
	[UVERBS_OBJECT_MR] = { UVERBS_METHOD_MR_DESTROY, 0, CMD(DEREG_MR), 1, 0, 0, 0 },
	[UVERBS_OBJECT_MW] = { UVERBS_METHOD_MW_DESTROY, 0, CMD(DEALLOC_MW), 1, 0, 0, 0 },
	[UVERBS_OBJECT_FLOW] = { UVERBS_METHOD_FLOW_DESTROY, 0, EX_CMD(DESTROY_FLOW), 2, 1, 0, 0 },
	[UVERBS_OBJECT_XRCD] = { UVERBS_METHOD_XRCD_DESTROY, 0, CMD(CLOSE_XRCD), 1, 0, 0, 0 },
	[UVERBS_OBJECT_RWQ_IND_TBL] = { UVERBS_METHOD_RWQ_IND_TBL_DESTROY, 0,
					EX_CMD(DESTROY_RWQ_IND_TBL), 2, 1, 0, 0 },
	[UVERBS_OBJECT_WQ] = { UVERBS_METHOD_WQ_DESTROY, 1, EX_CMD(DESTROY_WQ), 2, 1, 4, 2 },
	[UVERBS_OBJECT_FLOW_ACTION] = { .method = UVERBS_METHOD_FLOW_ACTION_DESTROY },
	[UVERBS_OBJECT_DM] = { .method = UVERBS_METHOD_DM_FREE },
	[UVERBS_OBJECT_COUNTERS] = { .method = UVERBS_METHOD_COUNTERS_DESTROY },
	[NEWER_OBJECT_DMAH] = { .method = NEWER_METHOD_DESTROY },
	[NEWER_OBJECT_COMP_CNTR] = { .method = NEWER_METHOD_DESTROY },
};

int destroy_object(const struct context *context, uint16_t type, uint32_t handle)
{
	const struct destroy_spec *how = &destroyers[type];
	uint32_t in[4] = { 0 };
	uint32_t out[4] = { 0 };
	const uint32_t *events = out;
	struct request request;

	if (context->transport == TRANSPORT_METHOD || !how->command) {
		request_init_method(&request, context, type, how->method);
		request_add_word(&request, UVERBS_ATTR_DESTROY_CQ_HANDLE, handle);
		if (how->method_out)
			request_add_output(&request, UVERBS_ATTR_DESTROY_CQ_RESP,
					   (struct buffer){ out, how->method_out * sizeof(*out) });
	} else {
		in[how->handle_at] = handle;
		events += how->events_at;
		request_init_command(&request, context, how->command,
				     (struct buffer){ in, how->in * sizeof(*in) },
				     (struct buffer){ out, how->out * sizeof(*out) }, NULL);
	}

	int result = request_send(&request);

	/* A CQ has two counts. */
	return result < 0 ? result : (int)(events[0] + events[1]);
}
