/* SPDX-License-Identifier: MIT */
/* The fake kernel's event files: completion channels, async files and mlx5's two kinds. */
#include "fakes/fake_kernel.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>

struct event {
	STAILQ_ENTRY(event) link;
	struct kernel_object *object; /* counts it on delivery; may be NULL */
	size_t size;
	uint8_t bytes[];
};

struct event_file {
	struct fake_fd *fd;             /* NULL once closed */
	struct kernel_context *context; /* likewise */
	uint16_t type;
	bool is_shut_down;
	uint32_t references;
	STAILQ_HEAD(, event) events;
	LIST_ENTRY(event_file) link;
};

static void update_poll_events(const struct event_file *file)
{
	int idle = file->is_shut_down ? POLLERR : 0;

	if (file->fd)
		fake_fd_set_events(file->fd,
				   STAILQ_EMPTY(&file->events) ? idle : POLLIN | POLLRDNORM);
}

/* Drops the events of one object, or with NULL all of them. */
static void purge_events(struct event_file *file, const struct kernel_object *object)
{
	struct event *event = STAILQ_FIRST(&file->events);

	STAILQ_INIT(&file->events);
	while (event) {
		struct event *next = STAILQ_NEXT(event, link);

		if (object && event->object != object)
			STAILQ_INSERT_TAIL(&file->events, event, link);
		else
			free(event);
		event = next;
	}
	update_poll_events(file);
}

struct event_file *event_file_get(struct event_file *file)
{
	if (file)
		file->references++;
	return file;
}

void event_file_put(struct event_file *file, const struct kernel_object *object)
{
	if (!file)
		return;
	if (object)
		purge_events(file, object);
	if (--file->references)
		return;
	if (file->context)
		LIST_REMOVE(file, link);
	free(file);
}

void event_file_queue(struct event_file *file, struct kernel_object *object, struct buffer record)
{
	if (!file->fd || file->is_shut_down)
		return;

	struct event *event = fake_alloc(sizeof(*event) + record.size);

	event->object = object;
	event->size = record.size;
	memcpy(event->bytes, record.data, record.size);
	STAILQ_INSERT_TAIL(&file->events, event, link);
	update_poll_events(file);
}

static ssize_t event_read(struct fake_fd *fd, void *data, size_t length)
{
	struct event_file *file = fd->state;
	struct event *event = STAILQ_FIRST(&file->events);

	if (!event)
		return file->is_shut_down ? -EIO : -EAGAIN;

	size_t size = event->size;

	if (length < size)
		return -EINVAL;
	if (event->object)
		event->object->delivered[file->type == UVERBS_OBJECT_ASYNC_EVENT]++;
	memcpy(data, event->bytes, size);
	STAILQ_REMOVE_HEAD(&file->events, link);
	free(event);
	update_poll_events(file);
	return size;
}

static void event_close(struct fake_fd *fd)
{
	struct event_file *file = fd->state;

	file->fd = NULL;
	purge_events(file, NULL);
	event_file_put(file, NULL);
}

static const struct fake_fd_ops event_ops = { .name = "event file",
					      .read = event_read,
					      .close = event_close };

int event_file_new(struct kernel_context *context, uint16_t type)
{
	struct event_file *file = fake_alloc(sizeof(*file));

	file->fd = fake_fd_new(context->guest, &event_ops);
	file->fd->state = file;
	file->context = context;
	file->type = type;
	file->references = 1;
	STAILQ_INIT(&file->events);
	LIST_INSERT_HEAD(&context->event_files, file, link);
	if (type == UVERBS_OBJECT_ASYNC_EVENT && !context->default_async)
		context->default_async = event_file_get(file);
	return file->fd->number;
}

int event_file_find(struct kernel_context *context, int64_t number, uint16_t type,
		    struct event_file **found)
{
	if (number < 0)
		return -EBADF;

	const struct fake_fd *fd = number <= INT32_MAX ? fake_fd_get(number) : NULL;

	fake_require(fd && fd->guest == context->guest,
		     "descriptor %" PRId64 ", for an event file, is not one of this guest's",
		     number);

	struct event_file *file = fd->state;

	if (fd->ops != &event_ops || file->context != context || file->type != type)
		return -EBADF;
	*found = event_file_get(file);
	return 0;
}

void shut_down_event_files(struct kernel_context *context)
{
	struct ib_uverbs_async_event_desc fatal = { .event_type = EVENT_DEVICE_FATAL };
	struct event_file *file;

	LIST_FOREACH(file, &context->event_files, link) {
		if (file->type != UVERBS_OBJECT_ASYNC_EVENT)
			file->is_shut_down = true;
		else if (!context->is_closed)
			event_file_queue(file, NULL, BUFFER(fatal));
		if (context->is_closed)
			file->context = NULL;
		update_poll_events(file);
	}
	if (context->is_closed)
		event_file_put(context->default_async, NULL);
}

void fake_fd_queue(struct fake_fd *fd, struct buffer record)
{
	if (fd && fd->ops == &event_ops)
		event_file_queue(fd->state, NULL, record);
}
