/* SPDX-License-Identifier: MIT */
/*
 * Event files: completion channels, async events and a driver's own. The kernel counts an event as
 * delivered when it is read, so the host's file is read only when the guest reads.
 */
#include <poll.h>
#include <stdlib.h>

#include "uverbs/uverbs.h"

enum {
	MAX_DRIVER_EVENT_SIZE = 1 << 17,
	EVENT_DEVICE_FATAL = 8 /* the kernel's IB_EVENT_DEVICE_FATAL */
};

struct event_file {
	struct rdmaproxy_file base;
	atomic_bool has_fatal_event; /* set by a revocation, until the guest reads it */
};

static int64_t read_fatal_event(struct event_file *file, struct ib_uverbs_async_event_desc *event,
				size_t buffer_size)
{
	if (buffer_size < sizeof(*event))
		return -EINVAL;
	if (!atomic_exchange(&file->has_fatal_event, false))
		return -EAGAIN;
	rdmaproxy__set_file_readable(&file->base, false);
	*event = (struct ib_uverbs_async_event_desc){ .event_type = EVENT_DEVICE_FATAL };
	return sizeof(*event);
}

static int64_t read_event(struct rdmaproxy_file *base, void *task, uint64_t address,
			  uint64_t length)
{
	struct event_file *file = (struct event_file *)base;
	struct ib_uverbs_async_event_desc inline_event = { 0 };
	const size_t buffer_size =
		MIN(length,
		    base->type & UVERBS_ID_NS_MASK ? MAX_DRIVER_EVENT_SIZE : sizeof(inline_event));
	void *event = buffer_size > sizeof(inline_event) ? malloc(buffer_size) : &inline_event;
	int64_t result = event ? rdmaproxy__host_read(base->host_fd, event, buffer_size) : -ENOMEM;

	if (result == -EAGAIN && file->has_fatal_event)
		result = read_fatal_event(file, &inline_event, buffer_size);
	if (result > 0 && rdmaproxy__copy_out(base->proxy, task, address, event, result))
		result = -EFAULT;
	if (event != &inline_event)
		free(event);
	return result == -EAGAIN
		       ? result
		       : rdmaproxy__log_result(base->proxy, base->name, "read()", result, NULL);
}

static int poll_event_file(struct rdmaproxy_file *base)
{
	return ((struct event_file *)base)->has_fatal_event ? POLLIN | POLLRDNORM
							    : rdmaproxy__host_poll(base->host_fd);
}

/* The host itself closes the other kinds of event file when their context is destroyed. */
static void revoke_event_file(struct rdmaproxy_file *base, struct device *device)
{
	struct event_file *file = (struct event_file *)base;

	if (base->device != device || base->type != UVERBS_OBJECT_ASYNC_EVENT)
		return;
	file->has_fatal_event = true;
	rdmaproxy__set_file_readable(base, true);
	/* A reader may have consumed the event before the eventfd was signalled. */
	if (!file->has_fatal_event)
		rdmaproxy__set_file_readable(base, false);
}

static const struct file_ops event_ops = {
	.size = sizeof(struct event_file),
	.read = read_event,
	.poll = poll_event_file,
	.revoke = revoke_event_file,
};

int rdmaproxy__alloc_event_file(struct uverbs_file *parent, uint16_t type,
				struct rdmaproxy_file **file, struct rdmaproxy_reason *reason)
{
	const bool is_async = type == UVERBS_OBJECT_ASYNC_EVENT;
	const char *name = is_async                             ? "async"
			   : type == UVERBS_OBJECT_COMP_CHANNEL ? "channel"
								: "events";
	int error;

	if (!parent->base.proxy->callbacks.install_file)
		return rdmaproxy__set_reason(reason, -EOPNOTSUPP,
					     "the embedder has no install_file callback");
	error = rdmaproxy__alloc_file(parent->base.proxy, &event_ops, name,
				      FILE_HAS_HOST_FD | FILE_POLLS_HOST_FD |
					      (is_async ? FILE_HAS_EVENTFD : 0),
				      file, reason);
	if (error)
		return error;
	(*file)->device = parent->base.device;
	(*file)->type = type;
	return 0;
}

int rdmaproxy__register_event_file(struct rdmaproxy_file *file, int host_fd)
{
	const int error = rdmaproxy__register_file(file, host_fd);

	if (error)
		return error == -ENXIO ? -EIO : error;
	return rdmaproxy__host_set_nonblocking(host_fd);
}
