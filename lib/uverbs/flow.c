/* SPDX-License-Identifier: MIT */
/* Flow steering rules and flow actions. */
#include "uverbs/spec.h"

/* From the kernel's include/rdma/ib_verbs.h. */
enum {
	IB_FLOW_ATTR_SNIFFER = 3, /* the last enum ib_flow_attr_type */
	IB_FLOW_ATTR_FLAGS_RESERVED = 1 << 3,
	IB_FLOW_SPEC_INNER = 0x100,
	IB_FLOW_SPEC_ACTION_HANDLE = 0x1002,
	IB_FLOW_SPEC_ACTION_COUNT = 0x1003,
	IB_FLOW_SPEC_SUPPORT_LAYERS = 10
};

#define REASON_ESP "Linux has no handler for it, and its attributes contain pointers"

/* Ethernet, IPv4, IPv6, ESP, TCP, UDP, VXLAN, GRE, MPLS, tag and drop: all are plain values. */
static const uint16_t plain_spec_types[] = { 0x20, 0x30, 0x31, 0x34,   0x40,  0x41,
					     0x50, 0x51, 0x60, 0x1000, 0x1001 };

static const struct rdmaproxy_field action_handle =
	RDMAPROXY_FIELD(ib_uverbs_flow_spec_action_handle, handle, RDMAPROXY_USE,
			.type = UVERBS_OBJECT_FLOW_ACTION);
static const struct rdmaproxy_field counters_handle = RDMAPROXY_FIELD(
	ib_uverbs_flow_spec_action_count, handle, RDMAPROXY_USE, .type = UVERBS_OBJECT_COUNTERS);

static int check_flow_spec(struct rdmaproxy_call *call,
			   const struct ib_uverbs_flow_spec_hdr *header, uint8_t *spec)
{
	const struct rdmaproxy_field *field =
		header->type == IB_FLOW_SPEC_ACTION_HANDLE  ? &action_handle
		: header->type == IB_FLOW_SPEC_ACTION_COUNT ? &counters_handle
							    : NULL;

	if (field && header->size == sizeof(struct ib_uverbs_flow_spec_action_handle))
		return rdmaproxy__check_field(call, field, spec + field->offset);
	for (size_t i = 0; i < ARRAY_SIZE(plain_spec_types); i++)
		if ((header->type & ~IB_FLOW_SPEC_INNER) == plain_spec_types[i])
			return 0;
	return rdmaproxy__refuse(call, -EINVAL, "flow spec type %#x of size %u has no table entry",
				 header->type, header->size);
}

static int check_create_flow(struct rdmaproxy_call *call)
{
	const struct ib_uverbs_create_flow *request = get_core_request(call);
	const struct ib_uverbs_flow_attr *flow = &request->flow_attr;
	size_t remaining = flow->size;
	uint8_t *spec;
	int error;

	if (flow->type > IB_FLOW_ATTR_SNIFFER)
		return rdmaproxy__refuse(call, -EINVAL, "unknown flow type %u", flow->type);
	if (flow->num_of_specs > IB_FLOW_SPEC_SUPPORT_LAYERS)
		return rdmaproxy__refuse(call, -EINVAL, "num_of_specs %u exceeds the limit of %d",
					 flow->num_of_specs, IB_FLOW_SPEC_SUPPORT_LAYERS);
	if (flow->type == IB_FLOW_ATTR_SNIFFER &&
	    (error = rdmaproxy_call_need(call, RDMAPROXY_ALLOW_SNIFF)))
		return error;
	error = get_trailing_array(call, sizeof(*request), remaining, &spec);
	for (size_t i = 0; i < flow->num_of_specs && !error; i++) {
		struct ib_uverbs_flow_spec_hdr header = { 0 };

		memcpy(&header, spec, MIN(remaining, sizeof(header)));
		if (header.size < sizeof(header) || header.size > remaining)
			return rdmaproxy__refuse(call, -EINVAL,
						 "flow spec %zu has size %u, expected %zu to %zu",
						 i, header.size, sizeof(header), remaining);
		error = check_flow_spec(call, &header, spec);
		spec += header.size;
		remaining -= header.size;
	}
	if (!error && remaining)
		return rdmaproxy__refuse(call, -EINVAL, "%zu bytes follow the last flow spec",
					 remaining);
	return error;
}

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__flow_specs[] = {
	{ "EX_CREATE_FLOW", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_CREATE_FLOW,
	  .verb = RDMAPROXY_VERB_CREATE_FLOW, .needs = RDMAPROXY_ALLOW_RAW,
	  .check = check_create_flow,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN_SIZED(sizeof(struct ib_uverbs_create_flow), RDMAPROXY_ANY_SIZE,
			RDMAPROXY_FIELD(ib_uverbs_create_flow, comp_mask, RDMAPROXY_FLAGS,
					.error = EINVAL),
			RDMAPROXY_FIELD(ib_uverbs_create_flow, flow_attr.type, RDMAPROXY_VALUE,
					.param = RDMAPROXY_PARAM_TYPE),
			RDMAPROXY_FIELD(ib_uverbs_create_flow, flow_attr.port, RDMAPROXY_VALUE),
			RDMAPROXY_FIELD(ib_uverbs_create_flow, flow_attr.flags, RDMAPROXY_FLAGS,
					.mask = IB_FLOW_ATTR_FLAGS_RESERVED - 1, .error = EINVAL,
					.param = RDMAPROXY_PARAM_FLAGS),
			RDMAPROXY_FIELD(ib_uverbs_create_flow, qp_handle, RDMAPROXY_PARENT,
					.type = UVERBS_OBJECT_QP)),
		CORE_OUT(ib_uverbs_create_flow_resp,
			RDMAPROXY_FIELD(ib_uverbs_create_flow_resp, flow_handle, RDMAPROXY_CREATE,
					.type = UVERBS_OBJECT_FLOW))) },
	{ "FLOW_DESTROY", UVERBS_OBJECT_FLOW, UVERBS_METHOD_FLOW_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_FLOW_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_FLOW)) },
	{ "EX_DESTROY_FLOW", WRITE_EX_COMMAND, IB_USER_VERBS_EX_CMD_DESTROY_FLOW,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_destroy_flow,
			RDMAPROXY_FIELD(ib_uverbs_destroy_flow, comp_mask, RDMAPROXY_FLAGS,
					.error = EINVAL),
			RDMAPROXY_FIELD(ib_uverbs_destroy_flow, flow_handle, RDMAPROXY_DESTROY,
					.type = UVERBS_OBJECT_FLOW)),
		NO_CORE_OUT) },

	{ "FLOW_ACTION_ESP_CREATE", UVERBS_OBJECT_FLOW_ACTION, UVERBS_METHOD_FLOW_ACTION_ESP_CREATE,
	  .refused = REASON_ESP },
	{ "FLOW_ACTION_ESP_MODIFY", UVERBS_OBJECT_FLOW_ACTION, UVERBS_METHOD_FLOW_ACTION_ESP_MODIFY,
	  .refused = REASON_ESP },
	{ "FLOW_ACTION_DESTROY", UVERBS_OBJECT_FLOW_ACTION, UVERBS_METHOD_FLOW_ACTION_DESTROY,
	  .attrs = RDMAPROXY_ATTRS(
		HANDLE_ATTR("HANDLE", UVERBS_ATTR_DESTROY_FLOW_ACTION_HANDLE, RDMAPROXY_DESTROY,
			    UVERBS_OBJECT_FLOW_ACTION)) },
	{ .name = NULL },
};
/* clang-format on */
