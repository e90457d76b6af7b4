/* SPDX-License-Identifier: MIT */
/*
 * Broadcom NetXtreme. The kernel clamps each ring to device limits that the library cannot read, so
 * the lengths here are upper bounds, computed from the options that the context negotiated.
 */
#include <inttypes.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>

#include <rdmaproxy/plugins.h>

#include "../plugin_output.h"
#include "bnxt_re_abi.h"

/* From the kernel driver's private headers. */
enum {
	CQE_SIZE = 32,
	WQE_HEADER_SIZE = 32,
	SLOT_SIZE = 16, /* an SGE, or an entry of the PSN table after an RC send ring */
	STATIC_SGE_COUNT = 6,
	MAX_SGE_COUNT = 13,
	STATIC_STRIDE = WQE_HEADER_SIZE + STATIC_SGE_COUNT * SLOT_SIZE,
	RESERVED_SEND_WQES = 128
};

/* Indexes for rdmaproxy_call_file_note(): members of the GET_CONTEXT and QUERY_DEVICE responses. */
enum {
	FILE_COMP_MASK,
	FILE_WQE_MODE,
	FILE_MAX_SRQ_SGE
};

/* Ring lengths depend on the negotiated mode, so the response buffer must include it. */
static int check_context(struct rdmaproxy_call *call)
{
	const struct bnxt_context *const requested = rdmaproxy_call_payload(call);
	const size_t min_length = RDMAPROXY_END(bnxt_re_uctx_resp, mode);
	size_t length;

	rdmaproxy_call_attr(call, UVERBS_ATTR_UHW_OUT, &length);
	if (requested->comp_mask && length < min_length)
		return rdmaproxy_call_refusef(
			call, EINVAL,
			"response length %zu, expected at least %zu to return the WQE mode", length,
			min_length);
	return 0;
}

static void save_context_response(struct rdmaproxy_call *call)
{
	struct bnxt_re_uctx_resp *const context =
		get_response(call, RDMAPROXY_END(bnxt_re_uctx_resp, mode));

	if (!context)
		return;
	context->comp_mask &= KNOWN_CONTEXT_CAPS;
	rdmaproxy_call_set_file_note(call, FILE_COMP_MASK, context->comp_mask);
	rdmaproxy_call_set_file_note(call, FILE_WQE_MODE, context->mode);
}

static bool has_variable_wqes(const struct rdmaproxy_call *call)
{
	return rdmaproxy_call_file_note(call, FILE_WQE_MODE) == BNXT_QPLIB_WQE_MODE_VARIABLE;
}

/* As bnxt_re_init_depth(): the entries in `param`, one empty entry, and `reserved_count` more. */
static uint64_t get_depth(const struct rdmaproxy_call *call, enum rdmaproxy_param param,
			  uint32_t reserved_count)
{
	const uint64_t entries = rdmaproxy_call_param(call, param) + reserved_count + 1;

	if (rdmaproxy_call_file_note(call, FILE_COMP_MASK) & BNXT_RE_UCNTX_CMASK_POW2_DISABLED)
		return entries;
	return rdmaproxy_power_of_two(entries);
}

static uint64_t get_cq_length(const struct rdmaproxy_call *call)
{
	return get_depth(call, RDMAPROXY_PARAM_ENTRIES, 0) * CQE_SIZE;
}

/* Both forms of the response start with the same struct. */
static void save_max_srq_sge(struct rdmaproxy_call *call)
{
	size_t length;
	const struct ib_uverbs_query_device_resp *const device =
		rdmaproxy_call_attr(call, UVERBS_ATTR_CORE_OUT, &length);

	rdmaproxy_call_set_file_note(call, FILE_MAX_SRQ_SGE, device->max_srq_sge);
}

/*
 * bnxt_re_create_srq() sizes each WQE for the firmware's SGE limit. The provider queries the device
 * first; until then, the only bound is that the firmware reports the limit in one byte.
 */
static uint64_t get_srq_length(const struct rdmaproxy_call *call)
{
	const uint64_t reported = rdmaproxy_call_file_note(call, FILE_MAX_SRQ_SGE);
	const uint64_t sge_count = reported != 0 ? reported : UINT8_MAX;

	return get_depth(call, RDMAPROXY_PARAM_RECV_WR, 0) *
	       (WQE_HEADER_SIZE + sge_count * SLOT_SIZE);
}

/* As bnxt_re_init_sq_attr() and bnxt_re_init_user_qp(). */
static uint64_t get_sq_length(const struct rdmaproxy_call *call)
{
	const struct bnxt_qp *const qp = rdmaproxy_call_payload(call);
	const uint64_t entries = has_variable_wqes(call) ? qp->sq_slots
							 : get_depth(call, RDMAPROXY_PARAM_SEND_WR,
								     RESERVED_SEND_WQES);
	const uint64_t ring_length =
		entries * (has_variable_wqes(call) ? SLOT_SIZE : STATIC_STRIDE);

	if (rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE) != IB_UVERBS_QPT_RC)
		return ring_length;
	return ring_length + rdmaproxy_power_of_two(entries) * SLOT_SIZE;
}

/* As bnxt_re_init_rq_attr(). A static WQE has the device's maximum SGE count. */
static uint64_t get_rq_length(const struct rdmaproxy_call *call)
{
	const uint64_t requested = rdmaproxy_call_param(call, RDMAPROXY_PARAM_RECV_SGE);
	uint64_t sge_count = MAX_SGE_COUNT;

	if (has_variable_wqes(call))
		sge_count = requested < MAX_SGE_COUNT ? requested : MAX_SGE_COUNT;
	else if (rdmaproxy_call_file_note(call, FILE_COMP_MASK) & BNXT_RE_UCNTX_CMASK_HAVE_MODE)
		sge_count = STATIC_SGE_COUNT;
	return get_depth(call, RDMAPROXY_PARAM_RECV_WR, 0) *
	       (WQE_HEADER_SIZE + sge_count * SLOT_SIZE);
}

/* A buffer descriptor replaces the payload's address, which is then cleared. */
static bool uses_cq_va(const struct rdmaproxy_call *call)
{
	return !rdmaproxy_call_has(call, RDMAPROXY_PARAM_BUFFER);
}

static bool uses_qpsva(const struct rdmaproxy_call *call)
{
	return !rdmaproxy_call_has(call, RDMAPROXY_PARAM_SQ_BUFFER);
}

static bool uses_qprva(const struct rdmaproxy_call *call)
{
	return !rdmaproxy_call_has(call, RDMAPROXY_PARAM_SRQ) &&
	       !rdmaproxy_call_has(call, RDMAPROXY_PARAM_RQ_BUFFER);
}

/*
 * The NIC writes to the old ring until the provider has drained it and sends POLL_CQ. The CQ's
 * driver data is nonzero until then.
 */
static void begin_resize(struct rdmaproxy_call *call)
{
	rdmaproxy_call_keep_rings(call, RDMAPROXY_RINGS_BOTH);
	*rdmaproxy_call_object_note(call) = true;
}

/* ib_uverbs_poll_cq() does not call the driver for zero entries. */
static void finish_resize(struct rdmaproxy_call *call)
{
	if (rdmaproxy_call_param(call, RDMAPROXY_PARAM_ENTRIES) == 0)
		return;
	rdmaproxy_call_keep_rings(call, RDMAPROXY_RINGS_SETTLE);
	*rdmaproxy_call_object_note(call) = false;
}

/* bnxt_re_destroy_cq() unpins only one ring, so complete a pending resize first. */
static int prepare_destroy(struct rdmaproxy_file *file, uint16_t type, uint32_t handle,
			   uint64_t is_resizing)
{
	const struct ib_uverbs_poll_cq poll = { .cq_handle = handle, .ne = 1 };
	uint8_t response[sizeof(struct ib_uverbs_poll_cq_resp) + sizeof(struct ib_uverbs_wc)];

	if (type != UVERBS_OBJECT_CQ || !is_resizing)
		return 0;
	return rdmaproxy_send_command(file, IB_USER_VERBS_CMD_POLL_CQ, &poll, sizeof(poll),
				      response, sizeof(response));
}

static const struct rdmaproxy_field context_fields[] = {
	RDMAPROXY_FIELD(bnxt_context, comp_mask, RDMAPROXY_FLAGS,
			.mask = BNXT_RE_COMP_MASK_REQ_UCNTX_POW2_SUPPORT |
				BNXT_RE_COMP_MASK_REQ_UCNTX_VAR_WQE_SUPPORT),
	{ .name = NULL },
};

/* Also used for bnxt_resize, which has cq_va at the same offset. */
static const struct rdmaproxy_field cq_fields[] = {
	RDMAPROXY_FIELD(bnxt_cq, cq_va, RDMAPROXY_RING_BOUND, .when = uses_cq_va,
			.length = get_cq_length),
	{ .name = NULL },
};

static const struct rdmaproxy_field qp_fields[] = {
	RDMAPROXY_FIELD(bnxt_qp, qpsva, RDMAPROXY_RING_BOUND, .when = uses_qpsva,
			.length = get_sq_length),
	RDMAPROXY_FIELD(bnxt_qp, qprva, RDMAPROXY_RING_BOUND, .when = uses_qprva,
			.length = get_rq_length),
	/* Linux 6.12 ignores these two, and rdma-core 56 sends them uninitialised. */
	RDMAPROXY_FIELD(bnxt_qp, comp_mask, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(bnxt_qp, sq_npsn, RDMAPROXY_ZERO),
	{ .name = NULL },
};

/* Linux 6.12 would read a missing sq_slots from uninitialised stack memory. */
static const struct rdmaproxy_payload create_qp[] = {
	RDMAPROXY_PAYLOAD(bnxt_qp, RDMAPROXY_END(bnxt_qp, sq_slots), .when = has_variable_wqes,
			  .fields = qp_fields),
	RDMAPROXY_PAYLOAD(bnxt_qp, RDMAPROXY_END(bnxt_qp, qp_handle), .fields = qp_fields),
	{ .name = NULL },
};

static const struct rdmaproxy_field srq_fields[] = {
	RDMAPROXY_FIELD(bnxt_re_srq_req, srqva, RDMAPROXY_RING_BOUND, .length = get_srq_length),
	{ .name = NULL },
};

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_GET_CONTEXT,
	  .payloads = RDMAPROXY_LAYOUT(bnxt_context, 0, context_fields),
	  .check = check_context,
	  .done = save_context_response,
	  .response_size = sizeof(struct bnxt_re_uctx_resp) },
	{ .verb = RDMAPROXY_VERB_QUERY_DEVICE, .done = save_max_srq_sge },
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(bnxt_cq, sizeof(struct bnxt_cq), cq_fields),
	  .response = RDMAPROXY_FIELDS(
		  RDMAPROXY_FIELD(bnxt_re_cq_resp, cqid, RDMAPROXY_KEY, .type = UVERBS_OBJECT_CQ)),
	  .response_size = CQ_RESPONSE_SIZE },
	{ .verb = RDMAPROXY_VERB_RESIZE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(bnxt_resize, sizeof(struct bnxt_resize), cq_fields),
	  .done = begin_resize },
	{ .verb = RDMAPROXY_VERB_POLL_CQ, .done = finish_resize },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .payloads = create_qp,
	  .response_size = sizeof(struct bnxt_re_qp_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_SRQ,
	  .payloads = RDMAPROXY_LAYOUT(bnxt_re_srq_req, sizeof(struct bnxt_re_srq_req), srq_fields),
	  .response = RDMAPROXY_FIELDS(RDMAPROXY_FIELD(bnxt_re_srq_resp, srqid, RDMAPROXY_KEY,
						       .type = UVERBS_OBJECT_SRQ)),
	  .response_size = SRQ_RESPONSE_SIZE },
	{ .verb = RDMAPROXY_VERB_NONE },
};

/* On a device without pacing, Linux 6.12 would let the guest map physical page 0. */
static int check_page(struct rdmaproxy_call *call)
{
	const uint64_t type = rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE);

	if (type != BNXT_RE_ALLOC_WC_PAGE && !(rdmaproxy_call_file_note(call, FILE_COMP_MASK) &
					       BNXT_RE_UCNTX_CMASK_DBR_PACING_ENABLED))
		return rdmaproxy_call_refusef(call, EOPNOTSUPP,
					      "page type %" PRIu64
					      " needs doorbell pacing, which the device lacks",
					      type);
	return 0;
}

static void add_page_offset(struct rdmaproxy_call *call)
{
	const uint64_t page_type = rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE);
	enum rdmaproxy_memory_type type = RDMAPROXY_MEMORY_UNCACHED;

	if (page_type == BNXT_RE_ALLOC_WC_PAGE)
		type = RDMAPROXY_MEMORY_WRITE_COMBINING;
	else if (page_type == BNXT_RE_ALLOC_DBR_PAGE)
		type = RDMAPROXY_MEMORY_RAM;
	add_mmap_offset_attr(call, BNXT_RE_ALLOC_PAGE_MMAP_OFFSET, type);
}

static const struct rdmaproxy_attr alloc_page[] = {
	RDMAPROXY_WORD("page", BNXT_RE_ALLOC_PAGE_HANDLE, RDMAPROXY_REQUIRED, RDMAPROXY_CREATE,
		       .type = BNXT_RE_OBJECT_ALLOC_PAGE),
	RDMAPROXY_IN("type", BNXT_RE_ALLOC_PAGE_TYPE, RDMAPROXY_REQUIRED, 8, RDMAPROXY_VALUE,
		     .param = RDMAPROXY_PARAM_TYPE),
	RDMAPROXY_OUT("dpi", BNXT_RE_ALLOC_PAGE_DPI, RDMAPROXY_REQUIRED, 4, RDMAPROXY_VALUE),
	RDMAPROXY_OUT("offset", BNXT_RE_ALLOC_PAGE_MMAP_OFFSET, RDMAPROXY_REQUIRED, 8,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("length", BNXT_RE_ALLOC_PAGE_MMAP_LENGTH, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static bool is_srq_toggle(const struct rdmaproxy_call *call)
{
	size_t length;
	const uint64_t *const type = rdmaproxy_call_attr(call, BNXT_RE_TOGGLE_MEM_TYPE, &length);

	return length == sizeof(*type) && *type == BNXT_RE_SRQ_TOGGLE_MEM;
}

static bool is_cq_toggle(const struct rdmaproxy_call *call)
{
	return !is_srq_toggle(call);
}

/*
 * The kernel looks up the id among the queues of all contexts, so restrict it to this file's. The
 * kernel also frees the page with the queue but keeps its mmap entry, and the provider never
 * releases the toggle object. So the queue owns that object, which is destroyed first.
 */
static const struct rdmaproxy_field toggle_queue[] = {
	{ "cqid", .size = 4, .kind = RDMAPROXY_KEY_OWNER, .type = UVERBS_OBJECT_CQ, .error = EINVAL,
	  .when = is_cq_toggle, .is_union = true },
	{ "srqid", .size = 4, .kind = RDMAPROXY_KEY_OWNER, .type = UVERBS_OBJECT_SRQ,
	  .error = EINVAL, .when = is_srq_toggle, .is_union = true },
	{ .name = NULL },
};

static void add_toggle_offset(struct rdmaproxy_call *call)
{
	add_mmap_offset_attr(call, BNXT_RE_TOGGLE_MEM_MMAP_PAGE, RDMAPROXY_MEMORY_RAM);
}

static const struct rdmaproxy_attr get_toggle[] = {
	RDMAPROXY_WORD("toggle", BNXT_RE_TOGGLE_MEM_HANDLE, RDMAPROXY_REQUIRED, RDMAPROXY_CREATE,
		       .type = BNXT_RE_OBJECT_GET_TOGGLE_MEM),
	RDMAPROXY_IN("type", BNXT_RE_TOGGLE_MEM_TYPE, RDMAPROXY_REQUIRED, 8, RDMAPROXY_FLAGS,
		     .mask = BNXT_RE_CQ_TOGGLE_MEM | BNXT_RE_SRQ_TOGGLE_MEM),
	RDMAPROXY_BUFFER("queue", BNXT_RE_TOGGLE_MEM_RES_ID, RDMAPROXY_ATTR_IN, RDMAPROXY_REQUIRED,
			 4, 4, .fields = toggle_queue),
	RDMAPROXY_OUT("offset", BNXT_RE_TOGGLE_MEM_MMAP_PAGE, RDMAPROXY_REQUIRED, 8,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("start", BNXT_RE_TOGGLE_MEM_MMAP_OFFSET, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("length", BNXT_RE_TOGGLE_MEM_MMAP_LENGTH, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr destroy_page[] = {
	RDMAPROXY_WORD("page", BNXT_RE_DESTROY_PAGE_HANDLE, RDMAPROXY_REQUIRED, RDMAPROXY_DESTROY,
		       .type = BNXT_RE_OBJECT_ALLOC_PAGE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr release_toggle[] = {
	RDMAPROXY_WORD("toggle", BNXT_RE_RELEASE_TOGGLE_MEM_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_DESTROY, .type = BNXT_RE_OBJECT_GET_TOGGLE_MEM),
	{ .name = NULL },
};

static const char dbr_refusal[] = "additional doorbell regions are not supported";

static const struct rdmaproxy_method methods[] = {
	{ "BNXT_ALLOC_PAGE", BNXT_RE_OBJECT_ALLOC_PAGE, BNXT_RE_METHOD_ALLOC_PAGE,
	  .attrs = alloc_page, .check = check_page, .done = add_page_offset },
	{ "BNXT_DESTROY_PAGE", BNXT_RE_OBJECT_ALLOC_PAGE, BNXT_RE_METHOD_DESTROY_PAGE,
	  .attrs = destroy_page },
	{ "BNXT_NOTIFY_PACING", BNXT_RE_OBJECT_NOTIFY_DRV, BNXT_RE_METHOD_NOTIFY_DRV,
	  .attrs = NULL },
	{ "BNXT_GET_TOGGLE", BNXT_RE_OBJECT_GET_TOGGLE_MEM, BNXT_RE_METHOD_GET_TOGGLE_MEM,
	  .attrs = get_toggle, .done = add_toggle_offset },
	{ "BNXT_RELEASE_TOGGLE", BNXT_RE_OBJECT_GET_TOGGLE_MEM, BNXT_RE_METHOD_RELEASE_TOGGLE_MEM,
	  .attrs = release_toggle },
	{ "BNXT_ALLOC_DOORBELL", BNXT_RE_OBJECT_DBR, BNXT_RE_METHOD_DBR_ALLOC,
	  .refused = dbr_refusal },
	{ "BNXT_FREE_DOORBELL", BNXT_RE_OBJECT_DBR, BNXT_RE_METHOD_DBR_FREE,
	  .refused = dbr_refusal },
	{ "BNXT_GET_DOORBELL", BNXT_RE_OBJECT_DEFAULT_DBR, BNXT_RE_METHOD_GET_DEFAULT_DBR,
	  .refused = dbr_refusal },
	{ .name = NULL },
};

/* The offsets that are not recorded: the context's shared page at 0, and a PD's doorbell page. */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)page_size;
	return mapping->offset == 0 ? RDMAPROXY_MEMORY_RAM : RDMAPROXY_MEMORY_UNCACHED;
}

const struct rdmaproxy_driver rdmaproxy_bnxt_re = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "bnxt_re",
	.id = RDMA_DRIVER_BNXT_RE,
	.abi = BNXT_RE_ABI_VERSION,
	.extensions = extensions,
	.methods = RDMAPROXY_METHOD_LISTS(methods),
	.get_memory_type = get_memory_type,
	.prepare_destroy = prepare_destroy,
};
