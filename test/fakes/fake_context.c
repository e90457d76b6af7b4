/* SPDX-License-Identifier: MIT */
/* The fake kernel's open devices and their objects, and the functions that tests call on them. */
#include "fakes/fake_kernel.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/file.h"

enum {
	FIRST_NUMBER = 16,
	INITIAL_CAPACITY = 16
};

static LIST_HEAD(, kernel_context) contexts;
static bool is_removed[FIXTURE_DEVICES];
static uint32_t next_number = FIRST_NUMBER;

/* Moves an array to a larger, zeroed one. */
static void *grow_array(void *array, size_t size, size_t new_size)
{
	void *grown = fake_alloc(new_size);

	if (array)
		memcpy(grown, array, size);
	free(array);
	return grown;
}

struct kernel_object *object_new(struct kernel_context *context, uint16_t type)
{
	struct kernel_object *object = fake_alloc(sizeof(*object));
	uint32_t handle = context->first_free;

	while (handle < context->object_capacity && context->objects[handle])
		handle++;
	if (handle == context->object_capacity) {
		context->object_capacity = MAX(INITIAL_CAPACITY, 2 * handle);
		context->objects = grow_array(context->objects, handle * sizeof(void *),
					      context->object_capacity * sizeof(void *));
	}
	object->type = type;
	object->handle = handle;
	object->number = next_number++;
	context->objects[handle] = object;
	context->first_free = handle + 1;
	fake_host.objects++;
	return object;
}

int object_find(struct kernel_context *context, uint64_t handle, uint16_t type,
		struct kernel_object **object)
{
	if (handle >= context->object_capacity || !context->objects[handle])
		return -ENOENT;
	*object = context->objects[handle];
	return type == ANY_OBJECT || type == (*object)->type ? 0 : -EINVAL;
}

void object_add_parent(struct kernel_object *object, struct kernel_object *parent)
{
	size_t count = object->parent_count++;

	if ((count & (count - 1)) == 0)
		object->parents = grow_array(object->parents, count * sizeof(void *),
					     MAX(1, 2 * count) * sizeof(void *));
	object->parents[count] = parent;
	parent->users++;
}

void object_clear(struct kernel_context *context, struct kernel_object *object)
{
	while (object->parent_count)
		object->parents[--object->parent_count]->users--;
	while (object->pin_count)
		kernel_unpin(context->guest, &object->pins[--object->pin_count]);
	if (object->queue_mr)
		object->queue_mr->queue_count--;
	event_file_put(object->channel, object);
	event_file_put(object->async, object);
	free(object->parents);
	free(object->groups);
	object->parents = NULL;
	object->groups = NULL;
	fake_host.attachments -= object->group_count;
	object->group_count = 0;
	object->queue_mr = NULL;
	object->channel = object->async = NULL;
}

void object_free(struct kernel_context *context, struct kernel_object *object)
{
	fake_require(object->queue_count == 0,
		     "MR %" PRIu32 " is released while a queue lives in it", object->handle);
	object_clear(context, object);
	context->objects[object->handle] = NULL;
	context->first_free = MIN(context->first_free, object->handle);
	fake_host.objects--;
	free(object);
}

int uverbs_open(struct fake_fd *fd, enum fixture_index device)
{
	if (is_removed[device])
		return -ENXIO;

	struct kernel_context *context = fake_alloc(sizeof(*context));

	context->guest = fd->guest;
	context->device = device;
	context->driver_id = fixture_devices[device].driver_id;
	LIST_INSERT_HEAD(&contexts, context, link);
	fd->state = context;
	return 0;
}

/*
 * A mapping might keep the kernel's objects alive past this point, and the fake assumes that one
 * does. So what is still pinned here stays pinned, and a later unpin is a violation.
 */
static void uverbs_close(struct fake_fd *fd)
{
	struct kernel_context *context = fd->state;

	for (uint32_t handle = 0; handle < context->object_capacity; handle++) {
		if (context->objects[handle]) {
			context->objects[handle]->pin_count = 0;
			object_clear(context, context->objects[handle]);
		}
	}
	for (uint32_t handle = 0; handle < context->object_capacity; handle++)
		if (context->objects[handle])
			object_free(context, context->objects[handle]);
	context->is_closed = true;
	shut_down_event_files(context);
	LIST_REMOVE(context, link);
	free(context->objects);
	free(context);
}

const struct fake_fd_ops uverbs_ops = { .name = "uverbs file", .close = uverbs_close };

void fake_host_remove(enum fixture_index device)
{
	struct kernel_context *context;

	fake_lock();
	is_removed[device] = true;
	LIST_FOREACH(context, &contexts, link) {
		if (context->device != device || context->is_removed)
			continue;
		context->is_removed = true;
		for (uint32_t handle = 0; handle < context->object_capacity; handle++)
			if (context->objects[handle])
				object_clear(context, context->objects[handle]);
		shut_down_event_files(context);
	}
	fake_unlock();
}

void fake_host_reset(void)
{
	fake_lock();
	fake_require(LIST_EMPTY(&contexts), "the fake host is reset while a device is open");
	memset(is_removed, 0, sizeof(is_removed));
	next_number = FIRST_NUMBER;
	fake_host = (struct fake_host){ .descriptors = fake_host.descriptors,
					.mirrors = fake_host.mirrors };
	fake_unlock();
}

/* Takes the lock. */
static struct kernel_object *lock_object(const struct context *context, uint32_t handle)
{
	struct kernel_object *object = NULL;

	fake_lock();

	const struct fake_fd *fd = fake_fd_get(context->file->host_fd);

	if (fd && fd->ops == &uverbs_ops)
		object_find(fd->state, handle, ANY_OBJECT, &object);
	return object;
}

struct fake_range fake_host_get_pin(const struct context *context, uint32_t handle, size_t index)
{
	const struct kernel_object *object = lock_object(context, handle);
	struct fake_range range = { 0 };

	if (object && index < object->pin_count)
		range = object->pins[index];
	fake_unlock();
	return range;
}

int fake_host_get_type(const struct context *context, uint32_t handle)
{
	const struct kernel_object *object = lock_object(context, handle);
	int type = object ? object->type : -1;

	fake_unlock();
	return type;
}

void fake_host_queue_completion(const struct context *context, uint32_t cq)
{
	struct kernel_object *object = lock_object(context, cq);

	if (object && object->channel)
		event_file_queue(object->channel, object, BUFFER(object->cookie));
	fake_unlock();
}

void fake_host_queue_async_event(const struct context *context, uint32_t handle,
				 uint32_t event_type)
{
	struct kernel_object *object = lock_object(context, handle);

	if (object && object->async) {
		struct ib_uverbs_async_event_desc event = { object->cookie, event_type, 0 };

		event_file_queue(object->async, object, BUFFER(event));
	}
	fake_unlock();
}

void fake_host_queue_record(struct guest *guest, int32_t fd, const void *record, size_t length)
{
	const struct rdmaproxy_file *file = guest_get_file(guest, fd);

	fake_lock();
	if (file)
		fake_fd_queue(fake_fd_get(file->host_fd),
			      (struct buffer){ (void *)record, length });
	fake_unlock();
}
