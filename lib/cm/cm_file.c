/* SPDX-License-Identifier: MIT */
/* The operations of an rdma_cm file other than write(): open, poll, list, revoke and release. */
#include <poll.h>

#include "cm/binding.h"
#include "cm/cm.h"
#include "cm/cm_dispatch.h"
#include "cm/cm_forward.h"
#include "cm/event_filter.h"
#include "cm/event_queue.h"
#include "cm/id.h"
#include "core/resource.h"
#include "host/host.h"

static int lock_and_read_host_events(struct cm_file *file, size_t event_count)
{
	rdmaproxy__cm_lock_events(file);

	const int error = rdmaproxy__cm_read_host_events(file, event_count);

	rdmaproxy__cm_unlock_events(file);
	return error;
}

/* An error other than EAGAIN makes the file readable, so that GET_EVENT returns it. */
static int poll_file(struct rdmaproxy_file *base)
{
	const int error = lock_and_read_host_events((struct cm_file *)base, 1);

	return error == -EAGAIN ? 0 : POLLIN | POLLRDNORM;
}

/* As restrack does, this lists an id once it has a device, and a wildcard listener on each. */
static bool describe_id(struct cm_id *id, const struct device *device, struct resource *resource)
{
	struct object *base = &id->object.base;
	const bool is_on_device = id->device ? id->device == device : id->state == CM_STATE_LISTEN;
	struct cm_binding binding;

	if (base->is_destroyed || !is_on_device ||
	    rdmaproxy__cm_query_binding(id->file, id->object.host_handle, &binding))
		return false;
	*resource = (struct resource){
		.id = rdmaproxy__get_resource_id(id->file->base.proxy, &base->resource_id),
		.owner = base->owner,
		.qp_number = id->qp_number,
		.subtype = id->qp_type,
		.port = binding.port,
		.state = id->state,
		.port_space = id->port_space,
	};
	memcpy(&resource->source, &binding.source, sizeof(binding.source));
	if (id->device)
		memcpy(&resource->destination, &binding.destination, sizeof(binding.destination));
	return true;
}

static bool list_ids(struct rdmaproxy_file *base, struct resource_walk *walk)
{
	struct cm_file *file = (struct cm_file *)base;
	struct cm_id *id;

	if (walk->type != RESOURCE_CM_ID)
		return true;

	/* The ids' states depend on events that the guest may not have read. */
	if (!walk->position)
		(void)lock_and_read_host_events(file, CM_MAX_QUEUED_EVENTS);
	while ((id = rdmaproxy__cm_lock_by_position(file, walk->position))) {
		struct resource resource;
		const bool is_listed = describe_id(id, walk->device, &resource);

		walk->position = id->position;
		rdmaproxy__cm_unlock_id(id);
		if (is_listed && !walk->visit(walk, &resource))
			return false;
		walk->position++;
	}
	return true;
}

/* Destroys the host id, and queues DEVICE_REMOVAL unless the kernel already has. */
static void revoke_id(struct cm_id *id)
{
	struct cm_object *object = &id->object;

	rdmaproxy__cm_host_destroy(id->file, RDMAPROXY_OBJECT_CM_ID, object->host_handle);
	object->base.is_destroyed = true;
	if (!object->uid || id->state == CM_STATE_DEVICE_REMOVAL)
		return;
	id->removal_event = (struct cm_event){ .object = object,
					       .response = { .uid = object->uid,
							     .id = object->base.handle,
							     .event = CM_EVENT_DEVICE_REMOVAL } };
	rdmaproxy__cm_append_event(&id->removal_event);
}

/* A wildcard listener keeps listening on the other devices, as it does when Linux removes one. */
static void revoke_device(struct rdmaproxy_file *base, struct device *device)
{
	struct cm_file *file = (struct cm_file *)base;
	struct cm_id *id;

	rdmaproxy__cm_lock_events(file);
	(void)rdmaproxy__cm_read_host_events(file, CM_MAX_QUEUED_EVENTS);
	for (uint64_t position = 0; (id = rdmaproxy__cm_lock_by_position(file, position));) {
		if (id->device == device && !id->object.base.is_destroyed)
			revoke_id(id);
		position = id->position + 1;
		rdmaproxy__cm_unlock_id(id);
	}
	rdmaproxy__cm_unlock_events(file);
}

static void release_file(struct rdmaproxy_file *base)
{
	struct cm_file *file = (struct cm_file *)base;
	struct cm_id *id;

	pthread_mutex_destroy(&file->event_mutex);
	if (!file->table)
		return;
	while ((id = rdmaproxy__cm_lock_by_position(file, 0))) {
		rdmaproxy__cm_destroy_object(&id->object);
		rdmaproxy__cm_unlock_id(id);
	}
	rdmaproxy__cm_put_id_table(file->table);
}

static const struct file_ops cm_file_ops = {
	.size = sizeof(struct cm_file),
	.write = rdmaproxy__cm_write,
	.poll = poll_file,
	.list = list_ids,
	.revoke = revoke_device,
	.release = release_file,
};

static int init_file(struct cm_file *file, const struct snapshot_node *node)
{
	struct rdmaproxy *proxy = file->base.proxy;

	pthread_mutex_init(&file->event_mutex, NULL);
	file->table = rdmaproxy__cm_get_id_table(proxy);
	if (!file->table)
		return -ENOMEM;

	const int fd =
		rdmaproxy__host_open_node(proxy->device_directory_fd, node->name, node->number);

	return fd < 0 ? fd : rdmaproxy__register_file(&file->base, fd);
}

int rdmaproxy__cm_open(struct rdmaproxy *proxy, const struct snapshot_node *node,
		       struct rdmaproxy_file **file, struct rdmaproxy_reason *reason)
{
	const uint32_t features = FILE_HAS_HOST_FD | FILE_POLLS_HOST_FD | FILE_HAS_EVENTFD;
	struct rdmaproxy_file *base;
	int error = rdmaproxy__alloc_file(proxy, &cm_file_ops, node->name, features, &base, reason);

	if (error)
		return error;
	error = init_file((struct cm_file *)base, node);
	if (error)
		rdmaproxy_close(base);
	else
		*file = base;
	return error;
}
