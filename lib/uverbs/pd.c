/* SPDX-License-Identifier: MIT */
/* Protection domains and XRC domains. */
#include "uverbs/spec.h"

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__pd_specs[] = {
	{ "ALLOC_PD", WRITE_COMMAND, IB_USER_VERBS_CMD_ALLOC_PD,
	  .verb = RDMAPROXY_VERB_ALLOC_PD, .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_alloc_pd, RDMAPROXY_FIELD(ib_uverbs_alloc_pd, response,
							    RDMAPROXY_ZERO)),
		CORE_OUT(ib_uverbs_alloc_pd_resp,
			RDMAPROXY_FIELD(ib_uverbs_alloc_pd_resp, pd_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_PD))) },
	{ "PD_DESTROY", UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_PD_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_PD)) },
	{ "DEALLOC_PD", WRITE_COMMAND, IB_USER_VERBS_CMD_DEALLOC_PD,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_dealloc_pd,
			RDMAPROXY_FIELD(ib_uverbs_dealloc_pd, pd_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_PD)),
		NO_CORE_OUT) },

	{ "OPEN_XRCD", WRITE_COMMAND, IB_USER_VERBS_CMD_OPEN_XRCD,
	  .has_uhw = true,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_open_xrcd,
			RDMAPROXY_FIELD(ib_uverbs_open_xrcd, response, RDMAPROXY_ZERO),
			RDMAPROXY_FIELD(ib_uverbs_open_xrcd, fd, RDMAPROXY_INODE)),
		CORE_OUT(ib_uverbs_open_xrcd_resp,
			RDMAPROXY_FIELD(ib_uverbs_open_xrcd_resp, xrcd_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_XRCD))) },
	{ "XRCD_DESTROY", UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_XRCD_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_XRCD)) },
	{ "CLOSE_XRCD", WRITE_COMMAND, IB_USER_VERBS_CMD_CLOSE_XRCD,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_close_xrcd,
			RDMAPROXY_FIELD(ib_uverbs_close_xrcd, xrcd_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_XRCD)),
		NO_CORE_OUT) },
	{ .name = NULL },
};
/* clang-format on */
