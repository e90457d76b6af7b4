// SPDX-License-Identifier: GPL-2.0 OR MIT
/* DEVX command completion and event descriptors, which deliver variable-size events. */
#include "mock_mlx5.h"

#include <linux/poll.h>

struct cx_channel {
	struct ib_uobject object;
	wait_queue_head_t readers;
	struct list_head events; /* under mock_lock */
	bool is_destroyed;
};

struct cx_event {
	struct list_head node;
	size_t size;
	u64 cookie; /* `size` includes this field */
	u8 data[];
};

struct cx_channel *cx_get_channel(struct uverbs_attr_bundle *attrs, u16 id)
{
	return container_of(uverbs_attr_get_uobject(attrs, id), struct cx_channel, object);
}

void cx_queue_event(struct cx_channel *channel, u64 cookie, size_t size,
		    const struct cx_object *object)
{
	struct cx_event *event = kvzalloc(sizeof(*event) + size, GFP_KERNEL | __GFP_NOFAIL);

	event->size = sizeof(cookie) + size;
	event->cookie = cookie;
	cx_fill_output(event->data, size, object);
	list_add_tail(&event->node, &channel->events);
	wake_up_interruptible(&channel->readers);
}

static bool cx_is_readable(const struct cx_channel *channel)
{
	return READ_ONCE(channel->is_destroyed) || !list_empty(&channel->events);
}

static ssize_t cx_dequeue_event(struct cx_channel *channel, char __user *to, size_t size)
{
	guard(mutex)(&mock_lock);
	struct cx_event *event = list_first_entry_or_null(&channel->events, typeof(*event), node);

	if (!event)
		return channel->is_destroyed ? -EIO : -EAGAIN;
	if (event->size > size)
		return -EINVAL;

	ssize_t result =
		copy_to_user(to, (u8 *)event + offsetof(struct cx_event, cookie), event->size)
			? -EFAULT
			: event->size;
	list_del(&event->node);
	kvfree(event);
	return result;
}

static ssize_t cx_read_channel(struct file *file, char __user *to, size_t size, loff_t *position)
{
	struct cx_channel *channel = file->private_data;

	for (;;) {
		ssize_t result = cx_dequeue_event(channel, to, size);

		if (result != -EAGAIN || file->f_flags & O_NONBLOCK)
			return result;
		if (wait_event_interruptible(channel->readers, cx_is_readable(channel)))
			return -ERESTARTSYS;
	}
}

static __poll_t cx_poll_channel(struct file *file, poll_table *table)
{
	struct cx_channel *channel = file->private_data;

	poll_wait(file, &channel->readers, table);
	return cx_is_readable(channel) ? EPOLLIN | EPOLLRDNORM : 0;
}

static const struct file_operations cx_channel_ops = {
	.owner = THIS_MODULE,
	.read = cx_read_channel,
	.poll = cx_poll_channel,
	.release = uverbs_uobject_fd_release,
};

static int cx_open_channel(struct cx_channel *channel)
{
	init_waitqueue_head(&channel->readers);
	INIT_LIST_HEAD(&channel->events);
	return 0;
}

static void cx_close_channel(struct ib_uobject *object, enum rdma_remove_reason why)
{
	struct cx_channel *channel = container_of(object, struct cx_channel, object);
	struct cx_event *event, *next;

	guard(mutex)(&mock_lock);
	cx_unsubscribe(channel);
	list_for_each_entry_safe(event, next, &channel->events, node)
		kvfree(event);
	INIT_LIST_HEAD(&channel->events);
	channel->is_destroyed = true;
	wake_up_interruptible(&channel->readers);
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC)(struct uverbs_attr_bundle *attrs)
{
	return cx_open_channel(cx_get_channel(attrs, MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE));
}

static int
UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC)(struct uverbs_attr_bundle *attrs)
{
	return cx_open_channel(
		cx_get_channel(attrs, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE));
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC,
			    UVERBS_ATTR_FD(MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE,
					   MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD, UVERBS_ACCESS_NEW,
					   UA_MANDATORY));

DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD,
			    UVERBS_TYPE_ALLOC_FD(sizeof(struct cx_channel), cx_close_channel,
						 &cx_channel_ops, "[devx_async_cmd]", O_RDONLY),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC,
			    UVERBS_ATTR_FD(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE,
					   MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, UVERBS_ACCESS_NEW,
					   UA_MANDATORY),
			    UVERBS_ATTR_FLAGS_IN(MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS,
						 enum mlx5_ib_uapi_devx_create_event_channel_flags,
						 UA_MANDATORY));

DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
			    UVERBS_TYPE_ALLOC_FD(sizeof(struct cx_channel), cx_close_channel,
						 &cx_channel_ops, "[devx_async_event]", O_RDONLY),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC));

const struct uapi_definition cx_channel_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD),
	{},
};
