/* SPDX-License-Identifier: MIT */
/* Memory regions, memory windows and device memory. */
#include <inttypes.h>

#include "uverbs/spec.h"

enum {
	NEWER_UVERBS_METHOD_REG_MR = 5,
	NEWER_UVERBS_METHOD_DMAH_ALLOC = 0,
	NEWER_UVERBS_METHOD_DMAH_FREE = 1,
	NEWER_UVERBS_METHOD_DMABUF_ALLOC = 0
};

enum {
	NEWER_UVERBS_ATTR_REG_MR_HANDLE,
	NEWER_UVERBS_ATTR_REG_MR_PD_HANDLE,
	NEWER_UVERBS_ATTR_REG_MR_DMA_HANDLE, /* has no spec, so it is refused */
	NEWER_UVERBS_ATTR_REG_MR_IOVA,
	NEWER_UVERBS_ATTR_REG_MR_ADDR,
	NEWER_UVERBS_ATTR_REG_MR_LENGTH,
	NEWER_UVERBS_ATTR_REG_MR_ACCESS_FLAGS,
	NEWER_UVERBS_ATTR_REG_MR_FD,
	NEWER_UVERBS_ATTR_REG_MR_FD_OFFSET,
	NEWER_UVERBS_ATTR_REG_MR_RESP_LKEY,
	NEWER_UVERBS_ATTR_REG_MR_RESP_RKEY
};

/* From the kernel's include/rdma/ib_verbs.h. */
enum {
	IB_ACCESS_SUPPORTED = ((1 << 10) - 1) | IB_UVERBS_ACCESS_OPTIONAL_RANGE,
	IB_MR_REREG_TRANS = 1 << 0,
	IB_MR_REREG_PD = 1 << 1,
	IB_MR_REREG_ACCESS = 1 << 2,
	IB_MR_REREG_SUPPORTED = IB_MR_REREG_TRANS | IB_MR_REREG_PD | IB_MR_REREG_ACCESS
};

#define REASON_HOST_CPU "a DMA handle steers writes to a host CPU, which is not granted"

/* Makes the checks that the kernel makes before it pins, so that a bad request pins nothing. */
static int check_reg_mr(struct rdmaproxy_call *call)
{
	const uint64_t address = rdmaproxy__get_param(call, RDMAPROXY_PARAM_ADDRESS);
	const uint64_t iova = rdmaproxy__get_param(call, RDMAPROXY_PARAM_IOVA);

	if (rdmaproxy__has_param(call, RDMAPROXY_PARAM_ADDRESS) &&
	    rdmaproxy__has_param(call, RDMAPROXY_PARAM_IOVA) &&
	    (address ^ iova) & (call->proxy->page_size - 1))
		return rdmaproxy__refuse(call, -EINVAL,
					 "address %#" PRIx64 " and iova %#" PRIx64
					 " have different page offsets",
					 address, iova);
	return rdmaproxy__check_access(call);
}

/*
 * With a descriptor, the method performs REG_DMABUF_MR. Some kernels give the driver a NULL udata
 * here, which one that needs a payload dereferences. EPROTONOSUPPORT makes libibverbs use the write
 * command instead.
 */
static int check_reg_mr_method(struct rdmaproxy_call *call)
{
	if (rdmaproxy__has_param(call, RDMAPROXY_PARAM_DMABUF))
		call->extension =
			call->file->device->method_table->extensions[RDMAPROXY_VERB_REG_DMABUF_MR];
	FOR_EACH_SPEC(struct rdmaproxy_payload, layout, call->extension->payloads)
		if (layout->min_size)
			return rdmaproxy__refuse(call, -EPROTONOSUPPORT,
						 "the driver needs a payload, which not every "
						 "kernel passes from this method");
	return check_reg_mr(call);
}

static bool changes_range(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_FLAGS) & IB_MR_REREG_TRANS;
}

static bool changes_pd(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_FLAGS) & IB_MR_REREG_PD;
}

static bool changes_access(const struct rdmaproxy_call *call)
{
	return rdmaproxy__get_param(call, RDMAPROXY_PARAM_FLAGS) & IB_MR_REREG_ACCESS;
}

/*
 * After a failed REREG_MR a driver may have other access flags than we recorded (irdma does). So a
 * new range is always forwarded with the access flags that it is pinned for.
 */
static void restate_access(struct rdmaproxy_call *call)
{
	struct ib_uverbs_rereg_mr *request = get_core_request(call);

	rdmaproxy__set_param(call, RDMAPROXY_PARAM_ACCESS, call->target->subtype);
	if (changes_range(call)) {
		request->flags |= IB_MR_REREG_ACCESS;
		request->access_flags = call->target->subtype;
	}
}

/* call->hook_data is not NULL while the request holds the charge for a second MR. */
static int check_rereg_mr(struct rdmaproxy_call *call)
{
	const struct pinned_range *pins = call->target->pins;
	int error;

	if (!changes_access(call))
		restate_access(call);
	error = check_reg_mr(call);
	if (error)
		return error;
	/* The pages are not pinned again, and the guest may have no right to write them. */
	if (!changes_range(call) && pins && !(pins->flags & PINNED_WRITABLE) &&
	    rdmaproxy__is_access_writable(rdmaproxy__get_param(call, RDMAPROXY_PARAM_ACCESS)))
		return rdmaproxy__refuse(call, -EACCES, "the region was pinned read-only");
	/* The kernel too charges for a second MR, in case it cannot destroy the old one. */
	call->hook_data = call->target;
	return rdmaproxy__charge_object(call->proxy, UVERBS_OBJECT_MR, &call->reason);
}

static void finish_rereg_mr(struct rdmaproxy_call *call)
{
	if (rdmaproxy__defer_replaced_pins(call))
		call->hook_data = NULL;
}

static void clean_up_rereg_mr(struct rdmaproxy_call *call, bool host_succeeded)
{
	(void)host_succeeded;
	if (call->hook_data)
		rdmaproxy__uncharge_object(call->proxy, UVERBS_OBJECT_MR);
}

/* Runs before the host allocates the MW, since it can be bound as soon as it exists. */
static int check_alloc_mw(struct rdmaproxy_call *call)
{
	to_uverbs_file(call->file)->has_mws = true;
	return 0;
}

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__mr_specs[] = {
	{ "REG_MR", WRITE_COMMAND, IB_USER_VERBS_CMD_REG_MR,
	  .verb = RDMAPROXY_VERB_REG_MR, .has_uhw = true, .check = check_reg_mr,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_reg_mr,
			RDMAPROXY_FIELD(ib_uverbs_reg_mr, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_reg_mr, start, RDMAPROXY_REGION),
			RDMAPROXY_FIELD(ib_uverbs_reg_mr, length, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_LENGTH),
			RDMAPROXY_FIELD(ib_uverbs_reg_mr, hca_va, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_IOVA),
			RDMAPROXY_FIELD(ib_uverbs_reg_mr, access_flags, RDMAPROXY_FLAGS,
					.mask = IB_ACCESS_SUPPORTED, .error = EINVAL,
					.param = RDMAPROXY_PARAM_ACCESS),
			RDMAPROXY_FIELD(ib_uverbs_reg_mr, pd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_PD)),
		CORE_OUT(ib_uverbs_reg_mr_resp,
			RDMAPROXY_FIELD(ib_uverbs_reg_mr_resp, mr_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_MR),
			RDMAPROXY_FIELD(ib_uverbs_reg_mr_resp, lkey, RDMAPROXY_VALUE))) },
	{ "REG_MR", UVERBS_OBJECT_MR, NEWER_UVERBS_METHOD_REG_MR,
	  .verb = RDMAPROXY_VERB_REG_MR, .has_uhw = true, .check = check_reg_mr_method,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", NEWER_UVERBS_ATTR_REG_MR_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_MR),
		HANDLE_ATTR("PD_HANDLE", NEWER_UVERBS_ATTR_REG_MR_PD_HANDLE, RDMAPROXY_PARENT,
			    UVERBS_OBJECT_PD),
		RDMAPROXY_IN("IOVA", NEWER_UVERBS_ATTR_REG_MR_IOVA, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_IOVA),
		RDMAPROXY_IN("ADDR", NEWER_UVERBS_ATTR_REG_MR_ADDR, 0, 8, RDMAPROXY_REGION),
		RDMAPROXY_IN("LENGTH", NEWER_UVERBS_ATTR_REG_MR_LENGTH, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_LENGTH),
		RDMAPROXY_FLAGS_IN("ACCESS_FLAGS", NEWER_UVERBS_ATTR_REG_MR_ACCESS_FLAGS,
				   RDMAPROXY_REQUIRED, IB_ACCESS_SUPPORTED, RDMAPROXY_PARAM_ACCESS),
		RDMAPROXY_WORD("FD", NEWER_UVERBS_ATTR_REG_MR_FD, 0, RDMAPROXY_DMABUF,
			       .param = RDMAPROXY_PARAM_DMABUF),
		RDMAPROXY_IN("FD_OFFSET", NEWER_UVERBS_ATTR_REG_MR_FD_OFFSET, 0, 8,
			     RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP_LKEY", NEWER_UVERBS_ATTR_REG_MR_RESP_LKEY, RDMAPROXY_REQUIRED,
			      4, RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP_RKEY", NEWER_UVERBS_ATTR_REG_MR_RESP_RKEY, RDMAPROXY_REQUIRED,
			      4, RDMAPROXY_VALUE)) },
	{ "REG_DMABUF_MR", UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR,
	  .verb = RDMAPROXY_VERB_REG_DMABUF_MR,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_REG_DMABUF_MR_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_MR),
		HANDLE_ATTR("PD_HANDLE", UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, RDMAPROXY_PARENT,
			    UVERBS_OBJECT_PD),
		RDMAPROXY_IN("OFFSET", UVERBS_ATTR_REG_DMABUF_MR_OFFSET, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE),
		RDMAPROXY_IN("LENGTH", UVERBS_ATTR_REG_DMABUF_MR_LENGTH, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_LENGTH),
		RDMAPROXY_IN("IOVA", UVERBS_ATTR_REG_DMABUF_MR_IOVA, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_IOVA),
		RDMAPROXY_IN("FD", UVERBS_ATTR_REG_DMABUF_MR_FD, RDMAPROXY_REQUIRED, 4,
			     RDMAPROXY_DMABUF, .param = RDMAPROXY_PARAM_DMABUF),
		RDMAPROXY_FLAGS_IN("ACCESS_FLAGS", UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, 0,
				   IB_ACCESS_SUPPORTED & ~IB_UVERBS_ACCESS_ON_DEMAND,
				   RDMAPROXY_PARAM_ACCESS),
		RDMAPROXY_OUT("RESP_LKEY", UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, RDMAPROXY_REQUIRED,
			      4, RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP_RKEY", UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, RDMAPROXY_REQUIRED,
			      4, RDMAPROXY_VALUE)) },
	{ "REREG_MR", WRITE_COMMAND, IB_USER_VERBS_CMD_REREG_MR,
	  .verb = RDMAPROXY_VERB_REREG_MR, .has_uhw = true,
	  .check = check_rereg_mr, .done = finish_rereg_mr, .cleanup = clean_up_rereg_mr,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_rereg_mr,
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, flags, RDMAPROXY_FLAGS,
					.mask = IB_MR_REREG_SUPPORTED,
					.param = RDMAPROXY_PARAM_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, mr_handle, RDMAPROXY_CHANGE,
					.type = UVERBS_OBJECT_MR),
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, start, RDMAPROXY_REGION,
					.when = changes_range),
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, length, RDMAPROXY_VALUE,
					.when = changes_range, .param = RDMAPROXY_PARAM_LENGTH),
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, hca_va, RDMAPROXY_VALUE,
					.when = changes_range, .param = RDMAPROXY_PARAM_IOVA),
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, access_flags, RDMAPROXY_FLAGS,
					.when = changes_access, .mask = IB_ACCESS_SUPPORTED,
					.error = EINVAL, .param = RDMAPROXY_PARAM_ACCESS),
			RDMAPROXY_FIELD(ib_uverbs_rereg_mr, pd_handle, RDMAPROXY_PARENT,
					.when = changes_pd, .type = UVERBS_OBJECT_PD)),
		PLAIN_CORE_OUT(ib_uverbs_rereg_mr_resp)) },
	{ "QUERY_MR", UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_QUERY_MR_HANDLE, RDMAPROXY_USE, UVERBS_OBJECT_MR),
		RDMAPROXY_OUT("RESP_LKEY", UVERBS_ATTR_QUERY_MR_RESP_LKEY, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP_RKEY", UVERBS_ATTR_QUERY_MR_RESP_RKEY, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP_LENGTH", UVERBS_ATTR_QUERY_MR_RESP_LENGTH, RDMAPROXY_REQUIRED,
			      8, RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP_IOVA", UVERBS_ATTR_QUERY_MR_RESP_IOVA, 0, 8,
			      RDMAPROXY_VALUE)) },
	{ "MR_DESTROY", UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_MR_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_MR)) },
	{ "DEREG_MR", WRITE_COMMAND, IB_USER_VERBS_CMD_DEREG_MR,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_dereg_mr,
			RDMAPROXY_FIELD(ib_uverbs_dereg_mr, mr_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_MR)),
		NO_CORE_OUT) },
	{ "REG_SMR", WRITE_COMMAND, IB_USER_VERBS_CMD_REG_SMR, .refused = REASON_NO_HANDLER },
	{ "QUERY_MR", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_MR, .refused = REASON_NO_HANDLER },
	{ "ADVISE_MR", UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR,
	  .refused = "on-demand paging would use the sandbox's page tables" },
	{ "DMAH_ALLOC", NEWER_UVERBS_OBJECT_DMAH, NEWER_UVERBS_METHOD_DMAH_ALLOC,
	  .refused = REASON_HOST_CPU },
	{ "DMAH_FREE", NEWER_UVERBS_OBJECT_DMAH, NEWER_UVERBS_METHOD_DMAH_FREE,
	  .refused = REASON_HOST_CPU },
	{ "DMABUF_ALLOC", NEWER_UVERBS_OBJECT_DMABUF, NEWER_UVERBS_METHOD_DMABUF_ALLOC,
	  .refused = "an exported page of the device could not be revoked" },

	{ "ALLOC_MW", WRITE_COMMAND, IB_USER_VERBS_CMD_ALLOC_MW,
	  .verb = RDMAPROXY_VERB_ALLOC_MW, .has_uhw = true, .check = check_alloc_mw,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_alloc_mw,
			RDMAPROXY_FIELD(ib_uverbs_alloc_mw, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_alloc_mw, pd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_PD),
			RDMAPROXY_FIELD(ib_uverbs_alloc_mw, mw_type, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_TYPE)),
		CORE_OUT(ib_uverbs_alloc_mw_resp,
			RDMAPROXY_FIELD(ib_uverbs_alloc_mw_resp, mw_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_MW))) },
	{ "BIND_MW", WRITE_COMMAND, IB_USER_VERBS_CMD_BIND_MW, .refused = REASON_NO_HANDLER },
	{ "MW_DESTROY", UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_MW_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_MW)) },
	{ "DEALLOC_MW", WRITE_COMMAND, IB_USER_VERBS_CMD_DEALLOC_MW,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_dealloc_mw,
			RDMAPROXY_FIELD(ib_uverbs_dealloc_mw, mw_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_MW)),
		NO_CORE_OUT) },

	{ "DM_ALLOC", UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC,
	  .verb = RDMAPROXY_VERB_ALLOC_DM, .needs = RDMAPROXY_ALLOW_DEVICE_MEMORY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_ALLOC_DM_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_DM),
		RDMAPROXY_IN("LENGTH", UVERBS_ATTR_ALLOC_DM_LENGTH, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_LENGTH),
		RDMAPROXY_IN("ALIGNMENT", UVERBS_ATTR_ALLOC_DM_ALIGNMENT, RDMAPROXY_REQUIRED, 4,
			     RDMAPROXY_VALUE)) },
	{ "DM_MR_REG", UVERBS_OBJECT_MR, UVERBS_METHOD_DM_MR_REG,
	  .needs = RDMAPROXY_ALLOW_DEVICE_MEMORY, .check = check_reg_mr,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_REG_DM_MR_HANDLE, RDMAPROXY_CREATE,
			    UVERBS_OBJECT_MR),
		RDMAPROXY_IN("OFFSET", UVERBS_ATTR_REG_DM_MR_OFFSET, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE),
		RDMAPROXY_IN("LENGTH", UVERBS_ATTR_REG_DM_MR_LENGTH, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_LENGTH),
		HANDLE_ATTR("PD_HANDLE", UVERBS_ATTR_REG_DM_MR_PD_HANDLE, RDMAPROXY_PARENT,
			    UVERBS_OBJECT_PD),
		RDMAPROXY_FLAGS_IN("ACCESS_FLAGS", UVERBS_ATTR_REG_DM_MR_ACCESS_FLAGS, 0,
				   IB_ACCESS_SUPPORTED, RDMAPROXY_PARAM_ACCESS),
		HANDLE_ATTR("DM_HANDLE", UVERBS_ATTR_REG_DM_MR_DM_HANDLE, RDMAPROXY_PARENT,
			    UVERBS_OBJECT_DM),
		RDMAPROXY_OUT("RESP_LKEY", UVERBS_ATTR_REG_DM_MR_RESP_LKEY, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE),
		RDMAPROXY_OUT("RESP_RKEY", UVERBS_ATTR_REG_DM_MR_RESP_RKEY, RDMAPROXY_REQUIRED, 4,
			      RDMAPROXY_VALUE)) },
	{ "DM_FREE", UVERBS_OBJECT_DM, UVERBS_METHOD_DM_FREE,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_FREE_DM_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_DM)) },
	{ .name = NULL },
};
/* clang-format on */
