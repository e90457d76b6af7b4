/* SPDX-License-Identifier: MIT */
/* Updates the object table after the host has succeeded. Nothing fails once a slot is reserved. */
#include "request/call.h"

int rdmaproxy__reserve_new_handle(struct rdmaproxy_call *call)
{
	const uint32_t handle = load_integer(call->new_handle, call->new_handle_field->size);

	call->target->handle = handle;
	if (UNLIKELY(call->is_traced))
		rdmaproxy__trace_number(call, call->new_handle_field->name, handle);
	call->target_slot = rdmaproxy__reserve_slot(call->table, handle);
	return call->target_slot ? 0 : rdmaproxy__refuse(call, -ENOMEM, OUT_OF_MEMORY);
}

/* Replaces the object's first parent of the same type. Returns the slot to unlock, or NULL. */
static struct object_slot *replace_parent(struct object *object, struct object_slot *parent)
{
	const uint16_t type = rdmaproxy__get_slot_object(parent)->type;

	for (size_t i = 0; i < object->parent_count; i++) {
		struct object_slot *old_parent = object->parents[i];

		if (rdmaproxy__get_slot_object(old_parent)->type == type) {
			object->parents[i] = parent;
			return old_parent;
		}
	}
	if (object->parent_count == MAX_PARENTS)
		return parent;
	object->parents[object->parent_count++] = parent;
	return NULL;
}

/* Leaves the replaced parents with the call, which unlocks them. */
static void replace_parents(struct rdmaproxy_call *call)
{
	const size_t new_count = call->parent_count;

	call->parent_count = 0;
	for (size_t i = 0; i < new_count; i++) {
		struct object_slot *old_parent = replace_parent(call->target, call->parents[i]);

		if (old_parent)
			call->parents[call->parent_count++] = old_parent;
	}
}

static inline void store_params(const struct rdmaproxy_call *call, struct object *object)
{
	if (rdmaproxy__has_param(call, RDMAPROXY_PARAM_TYPE))
		object->subtype = call->params[RDMAPROXY_PARAM_TYPE];
	if (rdmaproxy__has_param(call, RDMAPROXY_PARAM_ACCESS))
		object->subtype = call->params[RDMAPROXY_PARAM_ACCESS];
	if (rdmaproxy__has_param(call, RDMAPROXY_PARAM_LENGTH))
		object->size = call->params[RDMAPROXY_PARAM_LENGTH];
	if (rdmaproxy__has_param(call, RDMAPROXY_PARAM_SIZE))
		object->size = call->params[RDMAPROXY_PARAM_SIZE];
}

/* Gives the object the ranges that the host now pins, and leaves the others with the call. */
static void replace_pins(struct rdmaproxy_call *call)
{
	struct pinned_range *kept_list = call->pins;
	const bool has_new_pins = kept_list != NULL;

	call->pins = NULL;
	for (struct pinned_range *range = call->target->pins, *next; range; range = next) {
		const bool is_replaced = has_new_pins && !(range->flags & PINNED_DOORBELL);
		const bool is_released =
			call->rings == RDMAPROXY_RINGS_SETTLE
				? range->flags & PINNED_RETIRED
				: call->rings == RDMAPROXY_RINGS_NEW && is_replaced;
		struct pinned_range **list = is_released ? &call->pins : &kept_list;

		next = range->next;
		range->flags |= is_replaced ? PINNED_RETIRED : 0;
		range->next = *list;
		*list = range;
	}
	call->target->pins = kept_list;
}

static void commit_create(struct rdmaproxy_call *call)
{
	struct object *object = call->target;

	store_params(call, object);
	for (size_t i = 0; i < call->parent_count; i++)
		object->parents[i] = call->parents[i];
	object->parent_count = call->parent_count;
	object->pins = call->pins;
	object->driver_memory = call->driver_memory;
	call->driver_memory = NULL;
	call->parent_count = 0;
	call->pins = NULL;
	if (object->alternate_id)
		rdmaproxy__publish_alternate_id(object->alternate_id, call->table);
	rdmaproxy__publish_object(call->target_slot, object);
	call->operation = 0;
}

static void commit_change(struct rdmaproxy_call *call)
{
	const bool is_applied = call->rings != RDMAPROXY_RINGS_OLD;

	pthread_mutex_lock(&call->file->lock);
	store_params(call, call->target);
	if (is_applied)
		replace_parents(call);
	pthread_mutex_unlock(&call->file->lock);
	if (is_applied)
		replace_pins(call);
	if (is_applied && call->is_charged) {
		struct driver_memory *old_memory = call->target->driver_memory;

		call->target->driver_memory = call->driver_memory;
		call->driver_memory = old_memory;
	}
}

static void commit_destroy(struct rdmaproxy_call *call)
{
	rdmaproxy__remove_object(call->target_slot, call->target);
	rdmaproxy__free_object(call->proxy, call->target);
	call->operation = 0;
}

void rdmaproxy__commit_call(struct rdmaproxy_call *call)
{
	if (call->operation == RDMAPROXY_CREATE)
		commit_create(call);
	else if (call->operation == RDMAPROXY_CHANGE)
		commit_change(call);
	else if (call->operation == RDMAPROXY_DESTROY)
		commit_destroy(call);
}
