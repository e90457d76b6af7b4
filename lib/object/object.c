/* SPDX-License-Identifier: MIT */
/* Allocates objects, and releases the resources that they own. */
#include "object/object.h"

#include <stdlib.h>

int rdmaproxy__alloc_object(struct rdmaproxy *proxy, uint64_t owner, uint16_t type, size_t size,
			    struct object **object, struct rdmaproxy_reason *reason)
{
	const int error = rdmaproxy__charge_object(proxy, type, reason);
	struct object *new_object;

	if (error)
		return error;
	/* glibc's calloc() bypasses the thread cache and takes the arena lock. */
	new_object = malloc(size);
	if (!new_object) {
		rdmaproxy__uncharge_object(proxy, type);
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	}
	zero_small(new_object, offsetof(struct object, parents));
	new_object->type = type;
	new_object->owner = owner;
	if (size > sizeof(*new_object))
		memset(new_object + 1, 0, size - sizeof(*new_object));
	*object = new_object;
	return 0;
}

void rdmaproxy__release_object_resources(struct rdmaproxy *proxy, struct object *object)
{
	if (object->alternate_id)
		rdmaproxy__remove_alternate_id(proxy, object->alternate_id);
	if (object->inode)
		rdmaproxy__put_surrogate_inode(proxy, object->inode);
	if (object->pins)
		rdmaproxy__unpin_ranges(proxy, object->pins);
	if (object->driver_memory)
		rdmaproxy__release_driver_memory(object->driver_memory);
	object->driver_memory = NULL;
	object->alternate_id = NULL;
	object->inode = NULL;
	object->pins = NULL;
	while (object->parent_count)
		rdmaproxy__unlock_object(object->parents[--object->parent_count], NULL,
					 OBJECT_LOCK_PARENT);
	while (object->memberships) {
		struct mcast_membership *membership = object->memberships;

		object->memberships = membership->next;
		free(membership);
		rdmaproxy__uncharge(proxy, RDMAPROXY_QUOTA_OBJECTS, 1);
	}
}

void rdmaproxy__free_object(struct rdmaproxy *proxy, struct object *object)
{
	if (!object)
		return;
	rdmaproxy__release_object_resources(proxy, object);
	rdmaproxy__uncharge_object(proxy, object->type);
	free(object);
}
