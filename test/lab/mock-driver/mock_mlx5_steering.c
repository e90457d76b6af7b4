// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The mlx5 driver methods that create flows from a matcher and actions. Only the destination MAC
 * address is matched. An action has no effect, but is busy while a flow references it.
 */
#include "mock_mlx5.h"

enum {
	CX_MATCH_SIZE = MLX5_ST_SZ_BYTES(fte_match_param),
	CX_MATCH_ADDRESS_OFFSET = MLX5_BYTE_OFF(fte_match_param, outer_headers.dmac_47_16),
	CX_MAX_ACTIONS = 2,
};

#define CX_MATCH(id) \
	UVERBS_ATTR_PTR_IN(id, UVERBS_ATTR_SIZE(1, CX_MATCH_SIZE), UA_MANDATORY, UA_ALLOC_AND_COPY)

struct cx_matcher {
	u8 mask[ETH_ALEN];
};

static void cx_copy_match_address(u8 *address, struct uverbs_attr_bundle *attrs, u16 id)
{
	if (uverbs_attr_get_len(attrs, id) >= CX_MATCH_ADDRESS_OFFSET + ETH_ALEN)
		memcpy(address, uverbs_attr_get_alloced_ptr(attrs, id) + CX_MATCH_ADDRESS_OFFSET,
		       ETH_ALEN);
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_FLOW_MATCHER_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct cx_matcher *matcher = kzalloc(sizeof(*matcher), GFP_KERNEL | __GFP_NOFAIL);

	cx_copy_match_address(matcher->mask, attrs, MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK);
	uverbs_attr_get_uobject(attrs, MLX5_IB_ATTR_FLOW_MATCHER_CREATE_HANDLE)->object = matcher;
	return 0;
}

static int cx_free_matcher(struct ib_uobject *object, enum rdma_remove_reason why,
			   struct uverbs_attr_bundle *attrs)
{
	kfree(object->object);
	return 0;
}

static const struct uverbs_attr_spec cx_flow_types[] = {
	[MLX5_IB_FLOW_TYPE_NORMAL] = { .type = UVERBS_ATTR_TYPE_PTR_IN, UVERBS_ATTR_TYPE(u16) },
	[MLX5_IB_FLOW_TYPE_SNIFFER] = { .type = UVERBS_ATTR_TYPE_PTR_IN, UVERBS_ATTR_NO_DATA() },
};

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_FLOW_MATCHER_CREATE,
			    MOCK_HANDLE(MLX5_IB_ATTR_FLOW_MATCHER_CREATE_HANDLE,
					MLX5_IB_OBJECT_FLOW_MATCHER, UVERBS_ACCESS_NEW),
			    CX_MATCH(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK),
			    UVERBS_ATTR_ENUM_IN(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE, cx_flow_types,
						UA_MANDATORY),
			    MOCK_IN(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_CRITERIA, u8),
			    UVERBS_ATTR_FLAGS_IN(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_FLAGS,
						 enum ib_flow_flags, UA_OPTIONAL),
			    UVERBS_ATTR_CONST_IN(MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE,
						 enum mlx5_ib_uapi_flow_table_type, UA_OPTIONAL));

DECLARE_UVERBS_NAMED_METHOD_DESTROY(MLX5_IB_METHOD_FLOW_MATCHER_DESTROY,
				    MOCK_HANDLE(MLX5_IB_ATTR_FLOW_MATCHER_DESTROY_HANDLE,
						MLX5_IB_OBJECT_FLOW_MATCHER,
						UVERBS_ACCESS_DESTROY));

DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_FLOW_MATCHER, UVERBS_TYPE_ALLOC_IDR(cx_free_matcher),
			    &UVERBS_METHOD(MLX5_IB_METHOD_FLOW_MATCHER_CREATE),
			    &UVERBS_METHOD(MLX5_IB_METHOD_FLOW_MATCHER_DESTROY));

static int
UVERBS_HANDLER(MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER)(struct uverbs_attr_bundle *attrs)
{
	uverbs_flow_action_fill_action(
		kzalloc(sizeof(struct ib_flow_action), GFP_KERNEL | __GFP_NOFAIL),
		uverbs_attr_get_uobject(attrs, MLX5_IB_ATTR_CREATE_MODIFY_HEADER_HANDLE),
		attrs->context->device, IB_FLOW_ACTION_UNSPECIFIED);
	return 0;
}

int cx_destroy_action(struct ib_flow_action *action)
{
	kfree(action);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER,
			    MOCK_HANDLE(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_HANDLE,
					UVERBS_OBJECT_FLOW_ACTION, UVERBS_ACCESS_NEW),
			    UVERBS_ATTR_PTR_IN(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_ACTIONS_PRM,
					       UVERBS_ATTR_MIN_SIZE(sizeof(u64)), UA_MANDATORY,
					       UA_ALLOC_AND_COPY),
			    MOCK_IN(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_FT_TYPE, u64));

ADD_UVERBS_METHODS(cx_action_methods, UVERBS_OBJECT_FLOW_ACTION,
		   &UVERBS_METHOD(MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER));

static int UVERBS_HANDLER(MLX5_IB_METHOD_CREATE_FLOW)(struct uverbs_attr_bundle *attrs)
{
	const struct cx_matcher *matcher =
		uverbs_attr_get_obj(attrs, MLX5_IB_ATTR_CREATE_FLOW_MATCHER);
	struct ib_qp *qp = uverbs_attr_get_obj(attrs, MLX5_IB_ATTR_CREATE_FLOW_DEST_QP);
	struct ib_uobject **actions;
	int count = uverbs_attr_get_uobjs_arr(attrs, MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS,
					      &actions);
	u8 address[ETH_ALEN] = {};

	if (!capable(CAP_NET_RAW))
		return -EPERM;
	if (qp->qp_type != IB_QPT_RAW_PACKET)
		return -EOPNOTSUPP;

	struct ib_uflow_resources *flow_resources = flow_resources_alloc(CX_MAX_ACTIONS);
	if (!flow_resources)
		return -ENOMEM;
	for (int i = 0; i < count; i++)
		flow_resources_add(flow_resources, IB_FLOW_SPEC_ACTION_HANDLE, actions[i]->object);
	cx_copy_match_address(address, attrs, MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE);
	ib_set_flow(uverbs_attr_get_uobject(attrs, MLX5_IB_ATTR_CREATE_FLOW_HANDLE),
		    cx_add_flow(qp, address, matcher->mask, NULL), qp, qp->device, flow_resources);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(
	MLX5_IB_METHOD_CREATE_FLOW,
	MOCK_HANDLE(MLX5_IB_ATTR_CREATE_FLOW_HANDLE, UVERBS_OBJECT_FLOW, UVERBS_ACCESS_NEW),
	CX_MATCH(MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE),
	MOCK_HANDLE(MLX5_IB_ATTR_CREATE_FLOW_MATCHER, MLX5_IB_OBJECT_FLOW_MATCHER,
		    UVERBS_ACCESS_READ),
	MOCK_HANDLE(MLX5_IB_ATTR_CREATE_FLOW_DEST_QP, UVERBS_OBJECT_QP, UVERBS_ACCESS_READ),
	UVERBS_ATTR_IDRS_ARR(MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS, UVERBS_OBJECT_FLOW_ACTION,
			     UVERBS_ACCESS_READ, 1, CX_MAX_ACTIONS, UA_OPTIONAL));

ADD_UVERBS_METHODS(cx_flow_methods, UVERBS_OBJECT_FLOW, &UVERBS_METHOD(MLX5_IB_METHOD_CREATE_FLOW));

const struct uapi_definition cx_steering_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_FLOW_MATCHER),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_FLOW_ACTION, &cx_action_methods),
	UAPI_DEF_CHAIN_OBJ_TREE(UVERBS_OBJECT_FLOW, &cx_flow_methods),
	{},
};
