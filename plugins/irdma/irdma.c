/* SPDX-License-Identifier: MIT */
/*
 * Intel irdma, which Google's NICs also use. The provider registers each ring as an MR of a special
 * type, which the library mirrors like any other. A queue then refers to that MR by its iova, which
 * is a key and is forwarded unchanged. The MR owns the pin, so it must outlive the queue.
 */
#include <inttypes.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/irdma-abi.h>

#include <rdmaproxy/plugins.h>

#include "../plugin_output.h"

/* struct irdma_alloc_ucontext_req, which is shorter in Linux 6.1. */
struct irdma_context {
	uint32_t rsvd32;
	uint8_t userspace_ver;
	uint8_t rsvd8[3];
	uint64_t comp_mask;
};

/* struct irdma_create_qp_req, without the padding of newer headers. */
struct irdma_qp {
	uint64_t user_wqe_bufs;
	uint64_t user_compl_ctx;
};

/* struct irdma_create_srq_req, which Linux 6.12 lacks. */
struct irdma_srq {
	uint64_t user_srq_buf;
	uint64_t user_shadow_area; /* within the ring's MR */
};

enum {
	CONTEXT_FLAGS = 0xf, /* WQE sizing and format options */
	MR_TYPE_MASK = 0x3,  /* enum irdma_memreg_type: MEM, QP, CQ or SRQ */
	IRDMA_FEATURE_CQ_RESIZE = 1 << 1,
	MIN_CQ_SIZE = 4,
	SRQ_RESPONSE_SIZE = 8 /* struct irdma_create_srq_resp */
};

/* Indexes for rdmaproxy_call_file_note(). */
enum {
	FILE_FEATURE_FLAGS
};

#define PARAM_MR_TYPE RDMAPROXY_PARAM_DRIVER_0

static const struct rdmaproxy_field context_fields[] = {
	RDMAPROXY_FIELD(irdma_context, comp_mask, RDMAPROXY_FLAGS, .mask = CONTEXT_FLAGS),
	{ .name = NULL },
};

static void save_feature_flags(struct rdmaproxy_call *call)
{
	const struct irdma_alloc_ucontext_resp *const context =
		get_response(call, RDMAPROXY_END(irdma_alloc_ucontext_resp, feature_flags));

	if (context)
		rdmaproxy_call_set_file_note(call, FILE_FEATURE_FLAGS, context->feature_flags);
}

static const struct rdmaproxy_field mr_fields[] = {
	RDMAPROXY_FIELD(irdma_mem_reg_req, reg_type, RDMAPROXY_FLAGS, .mask = MR_TYPE_MASK,
			.error = EINVAL, .param = PARAM_MR_TYPE),
	{ .name = NULL },
};

/* Stores the MR type as the object's driver data, and makes a ring's iova its key. */
static int check_mr(struct rdmaproxy_call *call)
{
	const uint64_t type = rdmaproxy_call_param(call, PARAM_MR_TYPE);
	const uint64_t access = rdmaproxy_call_param(call, RDMAPROXY_PARAM_ACCESS);

	if (type == IRDMA_MEMREG_TYPE_MEM)
		return 0;

	/* The NIC writes to a ring regardless of the MR's access flags. */
	if (!(access & IB_UVERBS_ACCESS_LOCAL_WRITE))
		return rdmaproxy_call_refusef(call, EINVAL,
					      "access flags %#" PRIx64
					      " lack LOCAL_WRITE, which reg_type %" PRIu64 " needs",
					      access, type);
	*rdmaproxy_call_object_note(call) = type;
	return rdmaproxy_call_set_key(call, rdmaproxy_call_param(call, RDMAPROXY_PARAM_IOVA));
}

/* Some kernels allow this, and would unpin a ring that is in use. */
static int check_rereg(struct rdmaproxy_call *call)
{
	const uint64_t type = *rdmaproxy_call_object_note(call);

	if (type != IRDMA_MEMREG_TYPE_MEM)
		return rdmaproxy_call_refusef(call, EINVAL,
					      "an MR of reg_type %" PRIu64
					      " is a ring, and cannot be reregistered",
					      type);
	return 0;
}

/* On a device that can resize CQs, the shadow area has a separate MR. */
static bool has_shadow_mr(const struct rdmaproxy_call *call)
{
	return rdmaproxy_call_file_note(call, FILE_FEATURE_FLAGS) & IRDMA_FEATURE_CQ_RESIZE;
}

static const struct rdmaproxy_field cq_fields[] = {
	RDMAPROXY_FIELD(irdma_create_cq_req, user_cq_buf, RDMAPROXY_KEY_PARENT,
			.type = UVERBS_OBJECT_MR, .error = EPROTO),
	RDMAPROXY_FIELD(irdma_create_cq_req, user_shadow_area, RDMAPROXY_KEY_PARENT,
			.type = UVERBS_OBJECT_MR, .error = EPROTO, .when = has_shadow_mr),
	{ .name = NULL },
};

/*
 * Stores the CQ size as the object's driver data. irdma_resize_cq() succeeds without switching
 * rings if the requested size is one less than the current size.
 */
static void update_cq_size(struct rdmaproxy_call *call)
{
	const int32_t requested = (int32_t)rdmaproxy_call_param(call, RDMAPROXY_PARAM_ENTRIES);
	const uint64_t size = requested < MIN_CQ_SIZE ? MIN_CQ_SIZE : requested;
	uint64_t *const current_size = rdmaproxy_call_object_note(call);

	if (size + 1 == *current_size)
		rdmaproxy_call_keep_rings(call, RDMAPROXY_RINGS_OLD);
	else
		*current_size = size;
}

static const struct rdmaproxy_field resize_fields[] = {
	RDMAPROXY_FIELD(irdma_resize_cq_req, user_cq_buffer, RDMAPROXY_KEY_PARENT,
			.type = UVERBS_OBJECT_MR, .error = ENOMEM),
	{ .name = NULL },
};

static const struct rdmaproxy_field qp_fields[] = {
	RDMAPROXY_FIELD(irdma_qp, user_wqe_bufs, RDMAPROXY_KEY_PARENT, .type = UVERBS_OBJECT_MR,
			.error = ENODATA),
	{ .name = NULL },
};

static struct irdma_modify_qp_resp *get_push_response(const struct rdmaproxy_call *call)
{
	return get_response(call, RDMAPROXY_END(irdma_modify_qp_resp, push_valid));
}

/* The driver does not always write the response, and the guest's bytes must not pass for one. */
static int clear_push_valid(struct rdmaproxy_call *call)
{
	struct irdma_modify_qp_resp *const response = get_push_response(call);

	if (response)
		response->push_valid = 0;
	return 0;
}

/* irdma_setup_push_mmap_entries() */
static void add_push_offsets(struct rdmaproxy_call *call)
{
	const struct irdma_modify_qp_resp *const response = get_push_response(call);

	if (!response || !response->push_valid)
		return;
	rdmaproxy_call_add_mmap_offset(call, response->push_wqe_mmap_key,
				       RDMAPROXY_MEMORY_WRITE_COMBINING);
	rdmaproxy_call_add_mmap_offset(call, response->push_db_mmap_key, RDMAPROXY_MEMORY_UNCACHED);
}

static const struct rdmaproxy_field srq_fields[] = {
	RDMAPROXY_FIELD(irdma_srq, user_srq_buf, RDMAPROXY_KEY_PARENT, .type = UVERBS_OBJECT_MR,
			.error = EPROTO),
	{ .name = NULL },
};

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_GET_CONTEXT,
	  .payloads = RDMAPROXY_LAYOUT(irdma_context, RDMAPROXY_END(irdma_context, rsvd8),
				       context_fields),
	  .done = save_feature_flags,
	  .response_size = sizeof(struct irdma_alloc_ucontext_resp) },
	{ .verb = RDMAPROXY_VERB_REG_MR,
	  .payloads =
		  RDMAPROXY_LAYOUT(irdma_mem_reg_req, sizeof(struct irdma_mem_reg_req), mr_fields),
	  .check = check_mr },
	{ .verb = RDMAPROXY_VERB_REREG_MR, .check = check_rereg },
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(irdma_create_cq_req, sizeof(struct irdma_create_cq_req),
				       cq_fields),
	  .done = update_cq_size,
	  .response_size = sizeof(struct irdma_create_cq_resp) },
	{ .verb = RDMAPROXY_VERB_RESIZE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(irdma_resize_cq_req, sizeof(struct irdma_resize_cq_req),
				       resize_fields),
	  .done = update_cq_size },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .payloads = RDMAPROXY_LAYOUT(irdma_qp, sizeof(struct irdma_qp), qp_fields),
	  .response_size = sizeof(struct irdma_create_qp_resp) },
	{ .verb = RDMAPROXY_VERB_MODIFY_QP,
	  .payloads = RDMAPROXY_LAYOUT(irdma_modify_qp_req, 0, NULL),
	  .check = clear_push_valid,
	  .done = add_push_offsets,
	  .response_size = sizeof(struct irdma_modify_qp_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_SRQ,
	  .payloads = RDMAPROXY_LAYOUT(irdma_srq, sizeof(struct irdma_srq), srq_fields),
	  .response_size = SRQ_RESPONSE_SIZE },
	{ .verb = RDMAPROXY_VERB_NONE },
};

/* The only offset that is not recorded is the context's doorbell page. */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)mapping;
	(void)page_size;
	return RDMAPROXY_MEMORY_UNCACHED;
}

const struct rdmaproxy_driver rdmaproxy_irdma = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "irdma",
	.id = RDMA_DRIVER_IRDMA,
	.abi = IRDMA_ABI_VER,
	.extensions = extensions,
	.get_memory_type = get_memory_type,
};
