/* SPDX-License-Identifier: MIT */
/* Address handles. */
#include "uverbs/spec.h"

static int check_create_ah(struct rdmaproxy_call *call)
{
	const struct ib_uverbs_create_ah *request = get_core_request(call);
	struct ib_uverbs_qp_dest path = { .is_global = request->attr.is_global,
					  .port_num = request->attr.port_num,
					  .sgid_index = request->attr.grh.sgid_index };

	memcpy(path.dgid, request->attr.grh.dgid, GID_SIZE);
	call->hook_data = NULL;
	return rdmaproxy__check_path(call, &path);
}

static void finish_create_ah(struct rdmaproxy_call *call)
{
	call->override_errno = rdmaproxy__recheck_paths(call);
}

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__ah_specs[] = {
	{ "CREATE_AH", WRITE_COMMAND, IB_USER_VERBS_CMD_CREATE_AH,
	  .verb = RDMAPROXY_VERB_CREATE_AH, .has_uhw = true,
	  .check = check_create_ah, .done = finish_create_ah,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_create_ah,
			RDMAPROXY_FIELD(ib_uverbs_create_ah, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_create_ah, pd_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_PD)),
		CORE_OUT(ib_uverbs_create_ah_resp,
			RDMAPROXY_FIELD(ib_uverbs_create_ah_resp, ah_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_AH))) },
	{ "MODIFY_AH", WRITE_COMMAND, IB_USER_VERBS_CMD_MODIFY_AH, .refused = REASON_NO_HANDLER },
	{ "QUERY_AH", WRITE_COMMAND, IB_USER_VERBS_CMD_QUERY_AH, .refused = REASON_NO_HANDLER },
	{ "AH_DESTROY", UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_AH_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_AH)) },
	{ "DESTROY_AH", WRITE_COMMAND, IB_USER_VERBS_CMD_DESTROY_AH,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_destroy_ah,
			RDMAPROXY_FIELD(ib_uverbs_destroy_ah, ah_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_AH)),
		NO_CORE_OUT) },
	{ .name = NULL },
};
/* clang-format on */
