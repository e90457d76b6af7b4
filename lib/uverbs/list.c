/* SPDX-License-Identifier: MIT */
/* Describes a file's objects for RDMA netlink's resource dumps. */
#include "uverbs/uverbs.h"

enum {
	/* IB_QP_STATE, _PORT, _RQ_PSN, _SQ_PSN, _PATH_MIG_STATE and _DEST_QPN */
	QUERY_QP_MASK = 1 << 0 | 1 << 5 | 1 << 12 | 1 << 16 | 1 << 18 | 1 << 20
};

static const uint16_t object_types[RESOURCE_TYPES] = {
	[RESOURCE_PD] = UVERBS_OBJECT_PD,   [RESOURCE_CQ] = UVERBS_OBJECT_CQ,
	[RESOURCE_QP] = UVERBS_OBJECT_QP,   [RESOURCE_MR] = UVERBS_OBJECT_MR,
	[RESOURCE_SRQ] = UVERBS_OBJECT_SRQ,
};

static void describe_object(struct uverbs_file *file, const struct object_slot *slot,
			    struct resource *resource)
{
	struct rdmaproxy *proxy = file->base.proxy;
	struct object *object = rdmaproxy__get_slot_object(slot);

	pthread_mutex_lock(&file->base.lock);
	*resource = (struct resource){
		.id = rdmaproxy__get_resource_id(proxy, &object->resource_id),
		.owner = object->owner,
		.context = rdmaproxy__get_resource_id(proxy, &file->context_id),
		.users = rdmaproxy__count_children(slot),
		.qp_number = object->type == UVERBS_OBJECT_QP && object->alternate_id
				     ? object->alternate_id->value
				     : 0,
		.size = object->size,
		.subtype = object->type == UVERBS_OBJECT_MR ? 0 : object->subtype,
	};
	for (size_t i = 0; i < object->parent_count; i++) {
		struct object *parent = rdmaproxy__get_slot_object(object->parents[i]);

		if (parent->type == UVERBS_OBJECT_PD)
			resource->pd = rdmaproxy__get_resource_id(proxy, &parent->resource_id);
		else if (parent->type == UVERBS_OBJECT_SRQ)
			resource->srq = rdmaproxy__get_resource_id(proxy, &parent->resource_id);
		else if (parent->type == UVERBS_OBJECT_CQ && object->type == UVERBS_OBJECT_SRQ)
			resource->cq = rdmaproxy__get_resource_id(proxy, &parent->resource_id);
	}
	pthread_mutex_unlock(&file->base.lock);
}

/* Values cached from MODIFY_QP would miss a transition to the error state. */
static void query_qp(struct uverbs_file *file, uint32_t handle, struct resource *resource)
{
	const struct ib_uverbs_query_qp query = { .qp_handle = handle, .attr_mask = QUERY_QP_MASK };
	struct ib_uverbs_query_qp_resp response = { 0 };

	if (rdmaproxy_send_command(&file->base, IB_USER_VERBS_CMD_QUERY_QP, &query, sizeof(query),
				   &response, sizeof(response)))
		return;
	resource->port = response.port_num;
	resource->state = response.qp_state;
	resource->migration_state = response.path_mig_state;
	resource->remote_qp_number = response.dest_qp_num;
	resource->rq_psn = response.rq_psn;
	resource->sq_psn = response.sq_psn;
}

/* Finds the next object at or after the walk's position. It leaves nothing locked. */
static bool find_next_object(struct uverbs_file *file, struct resource_walk *walk,
			     struct resource *resource)
{
	const uint64_t handle_limit = rdmaproxy__get_handle_limit(&file->table);

	for (; walk->position < handle_limit && object_types[walk->type]; walk->position++) {
		struct object_slot *slot;

		if (rdmaproxy__lock_object(&file->table, &file->base, walk->position,
					   object_types[walk->type], OBJECT_LOCK_QUERY, &slot))
			continue;
		describe_object(file, slot, resource);
		if (walk->type == RESOURCE_QP && walk->detailed)
			query_qp(file, walk->position, resource);
		rdmaproxy__unlock_object(slot, &file->base, OBJECT_LOCK_QUERY);
		return true;
	}
	return false;
}

static bool find_next_resource(struct uverbs_file *file, struct resource_walk *walk,
			       struct resource *resource)
{
	const enum uverbs_state state = rdmaproxy__enter_file(file);
	bool found = state == UVERBS_OPEN && file->has_context;

	if (found && walk->type == RESOURCE_CTX) {
		*resource = (struct resource){ .id = rdmaproxy__get_resource_id(file->base.proxy,
										&file->context_id),
					       .owner = file->context_owner };
		found = walk->position == 0;
	} else if (found) {
		found = find_next_object(file, walk, resource);
	}
	rdmaproxy__leave_file(file, UNCOUNTED_CALL);
	return found;
}

bool rdmaproxy__list_uverbs_resources(struct rdmaproxy_file *base, struct resource_walk *walk)
{
	struct resource resource;

	for (; base->device == walk->device &&
	       find_next_resource(to_uverbs_file(base), walk, &resource);
	     walk->position++)
		if (!walk->visit(walk, &resource))
			return false;
	return true;
}
