/* SPDX-License-Identifier: MIT */
/* ConnectX's flow steering, under RDMAPROXY_ALLOW_RAW: counters, matchers, rules and actions. */
#include "mlx5.h"

enum {
	MATCH_SIZE = sizeof(struct mlx5_ib_match_params),
	MODIFY_ACTION_SIZE = 8,
	MAX_FLOW_ACTIONS = 2,
	IB_FLOW_ATTR_FLAGS_EGRESS = 1 << 2, /* enum ib_flow_flags, which is not in a UAPI header */
	RULE_FLAGS =
		MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DEFAULT_MISS | MLX5_IB_ATTR_CREATE_FLOW_FLAGS_DROP
};

/* NIC_RX is 0 and NIC_TX is 1. The other tables steer the e-switch or all tenants' RDMA. */
enum {
	ALLOWED_TABLE_TYPES =
		MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_RX | MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX
};

/* struct mlx5_ib_create_flow, with the one element of `data` that the kernel accepts. */
struct counted_flow {
	uint32_t ncounters_data;
	uint32_t reserved;
	uint64_t counters_data;
	uint32_t ncounters;
	uint32_t data_reserved;
};

static bool has_counters(const struct rdmaproxy_call *call)
{
	const struct counted_flow *const flow = rdmaproxy_call_payload(call);

	return flow->ncounters_data != 0;
}

/* The length that mlx5_ib_flow_counters_set_data() copies. */
static uint64_t get_counters_length(const struct rdmaproxy_call *call)
{
	const struct counted_flow *const flow = rdmaproxy_call_payload(call);

	return (uint64_t)flow->ncounters * sizeof(struct mlx5_ib_flow_counters_desc);
}

static const struct rdmaproxy_field counted_fields[] = {
	RDMAPROXY_FIELD(counted_flow, ncounters_data, RDMAPROXY_FLAGS, .mask = 1, .error = EINVAL),
	RDMAPROXY_FIELD(counted_flow, counters_data, RDMAPROXY_INPUT,
			.length = get_counters_length),
	{ .name = NULL },
};

const struct rdmaproxy_payload rdmaproxy__mlx5_create_flow[] = {
	RDMAPROXY_PAYLOAD(counted_flow, sizeof(struct counted_flow), .when = has_counters,
			  .fields = counted_fields),
	RDMAPROXY_PAYLOAD(mlx5_ib_create_flow, 0),
	{ .name = NULL },
};

static const struct rdmaproxy_attr create_matcher[] = {
	RDMAPROXY_WORD("matcher", MLX5_IB_ATTR_FLOW_MATCHER_CREATE_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_CREATE, .type = MLX5_IB_OBJECT_FLOW_MATCHER),
	RDMAPROXY_BUFFER("mask", MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, 1, MATCH_SIZE),

	/* The enum id may select a sniffer, but the kernel adds rules to normal matchers only. */
	RDMAPROXY_BUFFER("priority", MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE, RDMAPROXY_ATTR_ENUM,
			 RDMAPROXY_REQUIRED, 0, sizeof(uint16_t)),
	RDMAPROXY_IN("criteria", MLX5_IB_ATTR_FLOW_MATCHER_MATCH_CRITERIA, RDMAPROXY_REQUIRED, 1,
		     RDMAPROXY_VALUE),
	RDMAPROXY_FLAGS_IN("flags", MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS, 0,
			   IB_FLOW_ATTR_FLAGS_EGRESS, RDMAPROXY_PARAM_NONE),
	RDMAPROXY_IN("table", MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE, 0, 8, RDMAPROXY_FLAGS,
		     .mask = ALLOWED_TABLE_TYPES, .error = EPERM),
	{ .name = NULL },
};

static const struct rdmaproxy_attr destroy_matcher[] = {
	RDMAPROXY_WORD("matcher", MLX5_IB_ATTR_FLOW_MATCHER_DESTROY_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_DESTROY, .type = MLX5_IB_OBJECT_FLOW_MATCHER),
	{ .name = NULL },
};

static const struct rdmaproxy_field action_handle[] = {
	{ .name = "action",
	  .size = 4,
	  .kind = RDMAPROXY_PARENT,
	  .type = UVERBS_OBJECT_FLOW_ACTION },
	{ .name = NULL },
};

static const struct rdmaproxy_field counter_handle[] = {
	{ .name = "counter", .size = 4, .kind = RDMAPROXY_USE, .type = MLX5_IB_OBJECT_DEVX_OBJ },
	{ .name = NULL },
};

static const struct rdmaproxy_attr create_rule[] = {
	RDMAPROXY_WORD("flow", MLX5_IB_ATTR_CREATE_FLOW_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_CREATE, .type = UVERBS_OBJECT_FLOW),
	RDMAPROXY_BUFFER("value", MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, 1, MATCH_SIZE),
	RDMAPROXY_WORD("qp", MLX5_IB_ATTR_CREATE_FLOW_DEST_QP, 0, RDMAPROXY_PARENT,
		       .type = UVERBS_OBJECT_QP),
	RDMAPROXY_WORD("destination", MLX5_IB_ATTR_CREATE_FLOW_DEST_DEVX, 0, RDMAPROXY_USE,
		       .type = MLX5_IB_OBJECT_DEVX_OBJ),
	RDMAPROXY_WORD("matcher", MLX5_IB_ATTR_CREATE_FLOW_MATCHER, RDMAPROXY_REQUIRED,
		       RDMAPROXY_PARENT, .type = MLX5_IB_OBJECT_FLOW_MATCHER),
	RDMAPROXY_BUFFER("actions", MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS, RDMAPROXY_ATTR_ARRAY,
			 0, 4, 4 * MAX_FLOW_ACTIONS, .fields = action_handle),
	RDMAPROXY_IN("tag", MLX5_IB_ATTR_CREATE_FLOW_TAG, 0, 4, RDMAPROXY_VALUE),
	RDMAPROXY_BUFFER("counters", MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX,
			 RDMAPROXY_ATTR_ARRAY, 0, 4, 4, .fields = counter_handle),
	RDMAPROXY_IN("counter_offset", MLX5_IB_ATTR_CREATE_FLOW_ARR_COUNTERS_DEVX_OFFSET, 0, 4,
		     RDMAPROXY_VALUE),
	RDMAPROXY_FLAGS_IN("flags", MLX5_IB_ATTR_CREATE_FLOW_FLAGS, 0, RULE_FLAGS,
			   RDMAPROXY_PARAM_NONE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr destroy_rule[] = {
	RDMAPROXY_WORD("flow", MLX5_IB_ATTR_DESTROY_FLOW_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_DESTROY, .type = UVERBS_OBJECT_FLOW),
	{ .name = NULL },
};

static const struct rdmaproxy_attr create_modify_header[] = {
	RDMAPROXY_WORD("action", MLX5_IB_ATTR_CREATE_MODIFY_HEADER_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_CREATE, .type = UVERBS_OBJECT_FLOW_ACTION),
	RDMAPROXY_BUFFER("changes", MLX5_IB_ATTR_CREATE_MODIFY_HEADER_ACTIONS_PRM,
			 RDMAPROXY_ATTR_IN, RDMAPROXY_REQUIRED, MODIFY_ACTION_SIZE,
			 RDMAPROXY_ANY_SIZE),
	RDMAPROXY_IN("table", MLX5_IB_ATTR_CREATE_MODIFY_HEADER_FT_TYPE, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_FLAGS, .mask = ALLOWED_TABLE_TYPES, .error = EPERM),
	{ .name = NULL },
};

static const struct rdmaproxy_attr create_reformat[] = {
	RDMAPROXY_WORD("action", MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_CREATE, .type = UVERBS_OBJECT_FLOW_ACTION),
	RDMAPROXY_IN("type", MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_TYPE, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_VALUE),
	RDMAPROXY_IN("table", MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_FT_TYPE, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_FLAGS, .mask = ALLOWED_TABLE_TYPES, .error = EPERM),
	RDMAPROXY_BUFFER("header", MLX5_IB_ATTR_CREATE_PACKET_REFORMAT_DATA_BUF, RDMAPROXY_ATTR_IN,
			 0, 1, RDMAPROXY_ANY_SIZE),
	{ .name = NULL },
};

const struct rdmaproxy_method rdmaproxy__mlx5_flow_methods[] = {
	{ "MLX5_CREATE_MATCHER", MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_CREATE,
	  .needs = RDMAPROXY_ALLOW_RAW, .attrs = create_matcher },
	{ "MLX5_DESTROY_MATCHER", MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_DESTROY,
	  .attrs = destroy_matcher },
	{ "MLX5_CREATE_FLOW", UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_CREATE_FLOW,
	  .needs = RDMAPROXY_ALLOW_RAW, .attrs = create_rule },
	{ "MLX5_DESTROY_FLOW", UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_DESTROY_FLOW,
	  .attrs = destroy_rule },
	{ "MLX5_CREATE_MODIFY_HEADER", UVERBS_OBJECT_FLOW_ACTION,
	  MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER, .needs = RDMAPROXY_ALLOW_RAW,
	  .attrs = create_modify_header },
	{ "MLX5_CREATE_REFORMAT", UVERBS_OBJECT_FLOW_ACTION,
	  MLX5_IB_METHOD_FLOW_ACTION_CREATE_PACKET_REFORMAT, .needs = RDMAPROXY_ALLOW_RAW,
	  .attrs = create_reformat },
	{ "MLX5_CREATE_ANCHOR", MLX5_IB_OBJECT_STEERING_ANCHOR,
	  MLX5_IB_METHOD_STEERING_ANCHOR_CREATE, .refused = "software steering is not supported",
	  .error = EOPNOTSUPP },
	{ "MLX5_DESTROY_ANCHOR", MLX5_IB_OBJECT_STEERING_ANCHOR,
	  MLX5_IB_METHOD_STEERING_ANCHOR_DESTROY, .refused = "software steering is not supported",
	  .error = EOPNOTSUPP },
	{ .name = NULL },
};
