/* SPDX-License-Identifier: MIT */
/* Allocation, reference counting and iteration of a guest's open files. */
#include "core/file.h"

#include <stdlib.h>

static bool needs_epoll_set(uint32_t features)
{
	return features & FILE_POLLS_HOST_FD && features & FILE_HAS_EVENTFD;
}

static uint32_t count_descriptors(uint32_t features)
{
	return !!(features & FILE_HAS_HOST_FD) + !!(features & FILE_HAS_EVENTFD) +
	       needs_epoll_set(features);
}

int rdmaproxy__alloc_file(struct rdmaproxy *proxy, const struct file_ops *ops, const char *name,
			  uint32_t features, struct rdmaproxy_file **file,
			  struct rdmaproxy_reason *reason)
{
	const uint32_t descriptors = count_descriptors(features);
	const int error =
		rdmaproxy__charge(proxy, RDMAPROXY_QUOTA_DESCRIPTORS, descriptors, reason);

	*file = NULL;
	if (error)
		return error;
	*file = aligned_alloc(_Alignof(struct rdmaproxy_file), ops->size);
	if (!*file) {
		rdmaproxy__uncharge(proxy, RDMAPROXY_QUOTA_DESCRIPTORS, descriptors);
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	}
	memset(*file, 0, ops->size);
	**file = (struct rdmaproxy_file){
		.ops = ops,
		.proxy = proxy,
		.name = name,
		.host_fd = -1,
		.event_fd = -1,
		.poll_fd = -1,
		.features = features,
		.references = 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.drained = PTHREAD_COND_INITIALIZER,
	};
	return 0;
}

static int create_poll_fd(struct rdmaproxy_file *file)
{
	if (file->features & FILE_HAS_EVENTFD) {
		file->poll_fd = file->event_fd = rdmaproxy__host_create_eventfd();
		if (file->event_fd < 0)
			return file->event_fd;
	}
	if (file->features & FILE_POLLS_HOST_FD) {
		file->poll_fd =
			needs_epoll_set(file->features)
				? rdmaproxy__host_create_epoll_set(file->host_fd, file->event_fd)
				: file->host_fd;
		return MIN(file->poll_fd, 0);
	}
	return 0;
}

int rdmaproxy__register_file(struct rdmaproxy_file *file, int host_fd)
{
	struct rdmaproxy *proxy = file->proxy;
	int error;

	file->host_fd = host_fd;
	error = create_poll_fd(file);
	if (error)
		return error;

	/* A concurrent revocation either finds the file in the list, or is detected here. */
	pthread_mutex_lock(&proxy->lock);
	if (file->device && file->device->revoked) {
		error = -ENXIO;
	} else {
		file->serial = ++proxy->last_file_serial;
		append_node(&proxy->files, &file->link);
	}
	pthread_mutex_unlock(&proxy->lock);
	return error;
}

void rdmaproxy__set_file_readable(struct rdmaproxy_file *file, bool is_readable)
{
	rdmaproxy__host_set_eventfd(file->event_fd, is_readable);
}

void rdmaproxy_hold(struct rdmaproxy_file *file)
{
	file->references++;
}

void rdmaproxy_close(struct rdmaproxy_file *file)
{
	struct rdmaproxy *proxy;

	if (!file || --file->references)
		return;
	proxy = file->proxy;
	if (file->ops->release)
		file->ops->release(file);
	if (needs_epoll_set(file->features))
		rdmaproxy__host_close(file->poll_fd);
	rdmaproxy__host_close(file->event_fd);
	rdmaproxy__host_close(file->host_fd);
	rdmaproxy__uncharge(proxy, RDMAPROXY_QUOTA_DESCRIPTORS, count_descriptors(file->features));

	if (file->serial) {
		pthread_mutex_lock(&proxy->lock);
		remove_node(&proxy->files, &file->link);
		pthread_cond_broadcast(&proxy->file_closed);
		pthread_mutex_unlock(&proxy->lock);
	}
	pthread_cond_destroy(&file->drained);
	pthread_mutex_destroy(&file->lock);
	free(file);
}

bool rdmaproxy__try_hold_file(struct rdmaproxy_file *file)
{
	uint32_t references = file->references;

	while (references &&
	       !atomic_compare_exchange_weak(&file->references, &references, references + 1))
		continue;
	return references != 0;
}

static struct rdmaproxy_file *find_open_file(struct rdmaproxy *proxy,
					     struct rdmaproxy_file *previous, uint64_t serial)
{
	struct rdmaproxy_file *file;

	pthread_mutex_lock(&proxy->lock);
	file = LIST_ITEM(previous ? previous->link.next : proxy->files.first, struct rdmaproxy_file,
			 link);
	while (file && (file->serial < serial || !rdmaproxy__try_hold_file(file)))
		file = LIST_ITEM(file->link.next, struct rdmaproxy_file, link);
	pthread_mutex_unlock(&proxy->lock);
	return file;
}

struct rdmaproxy_file *rdmaproxy__get_first_file(struct rdmaproxy *proxy, uint64_t serial)
{
	return find_open_file(proxy, NULL, serial);
}

struct rdmaproxy_file *rdmaproxy__get_next_file(struct rdmaproxy_file *file)
{
	struct rdmaproxy_file *next = find_open_file(file->proxy, file, 0);

	rdmaproxy_close(file);
	return next;
}

static bool is_any_file_closing(const struct rdmaproxy *proxy, uint64_t last_serial)
{
	FOR_EACH_ITEM(struct rdmaproxy_file, file, &proxy->files, link)
		if (file->serial <= last_serial && !file->references)
			return true;
	return false;
}

void rdmaproxy__wait_for_closing_files(struct rdmaproxy *proxy)
{
	pthread_mutex_lock(&proxy->lock);
	for (const uint64_t last_serial = proxy->last_file_serial;
	     is_any_file_closing(proxy, last_serial);)
		pthread_cond_wait(&proxy->file_closed, &proxy->lock);
	pthread_mutex_unlock(&proxy->lock);
}
