/* SPDX-License-Identifier: MIT */
/* Allocates and destroys an instance, and revokes its devices. */
#include <stdlib.h>

#include "core/file.h"
#include "core/gid.h"
#include "host/netns.h"

#define DEFAULT_DEVICE_DIRECTORY "/dev/infiniband"

static int copy_callbacks(struct rdmaproxy *proxy, const struct rdmaproxy_config *config,
			  struct rdmaproxy_reason *reason)
{
	struct rdmaproxy_callbacks *callbacks = &proxy->callbacks;

	if (rdmaproxy__copy_sized_struct(callbacks, sizeof(*callbacks), config->callbacks,
					 RDMAPROXY_END(rdmaproxy_callbacks, log)))
		return rdmaproxy__set_reason(reason, -EINVAL,
					     "callbacks: missing, or wrong size field");
	if (!callbacks->copy_in || !callbacks->copy_out || !callbacks->pin)
		return rdmaproxy__set_reason(reason, -EINVAL,
					     "callbacks: copy_in, copy_out and pin are required");
	proxy->opaque = config->opaque;
	rdmaproxy_set_log_level(proxy, config->log_level);
	return 0;
}

static int grant_devices(struct rdmaproxy *proxy, const struct rdmaproxy_config *config,
			 struct rdmaproxy_reason *reason)
{
	const char *directory =
		config->device_directory ? config->device_directory : DEFAULT_DEVICE_DIRECTORY;
	size_t device_count;
	int fd;

	if (!config->snapshot)
		return rdmaproxy__set_reason(reason, -EINVAL, "a snapshot is required");
	proxy->snapshot = config->snapshot;
	device_count = rdmaproxy__count_snapshot_devices(config->snapshot);
	if (!device_count)
		return 0;
	proxy->devices = calloc(device_count, sizeof(*proxy->devices));
	if (!proxy->devices)
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	proxy->device_count = device_count;
	for (size_t i = 0; i < device_count; i++)
		proxy->devices[i].host = rdmaproxy__get_snapshot_device(config->snapshot, i);

	/* sysfs and netlink work without the directory, so its absence fails only open(). */
	fd = proxy->device_directory_fd = rdmaproxy__host_open_directory(directory);
	if (fd < 0 && fd != -ENOENT)
		return rdmaproxy__set_reason(reason, fd, "%s: %s", directory, strerror(-fd));
	return rdmaproxy__open_guest_netns(proxy, config->network_namespace, reason);
}

static int configure_instance(struct rdmaproxy *proxy, const struct rdmaproxy_config *config,
			      struct rdmaproxy_reason *reason)
{
	struct host_limits host;
	int error;

	if (config->flags & ~RDMAPROXY_COPY_ON_FORK)
		return rdmaproxy__set_reason(reason, -EINVAL, "flags: unknown bit in %#x",
					     config->flags);
	proxy->flags = config->flags;
	if ((error = copy_callbacks(proxy, config, reason)) ||
	    (error = rdmaproxy__init_policy(proxy, config, reason)) ||
	    (error = grant_devices(proxy, config, reason)))
		return error;

	rdmaproxy__host_get_limits(&host);
	if (rdmaproxy__init_quotas(proxy, config, &host))
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	proxy->page_size = host.page_size;
	proxy->may_own_netns = rdmaproxy__host_may_own_netns();
	proxy->guard_fd = rdmaproxy__host_create_memfd();
	if (proxy->guard_fd < 0)
		return rdmaproxy__set_reason(reason, proxy->guard_fd,
					     "cannot create the memfd for guard pages: %s",
					     strerror(-proxy->guard_fd));
	return 0;
}

int rdmaproxy__create_instance(const struct rdmaproxy_config *config, struct rdmaproxy **proxy,
			       struct rdmaproxy_reason *reason)
{
	struct rdmaproxy *new_proxy = aligned_alloc(_Alignof(struct rdmaproxy), sizeof(*new_proxy));
	int error;

	if (!new_proxy)
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	*new_proxy = (struct rdmaproxy){
		.device_directory_fd = -1,
		.guard_fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.file_closed = PTHREAD_COND_INITIALIZER,
	};
	error = configure_instance(new_proxy, config, reason);
	if (error)
		rdmaproxy__free_instance(new_proxy);
	else
		*proxy = new_proxy;
	return error;
}

void rdmaproxy__free_instance(struct rdmaproxy *proxy)
{
	rdmaproxy__host_close(proxy->device_directory_fd);
	rdmaproxy__host_close(proxy->guard_fd);
	rdmaproxy__close_guest_netns(proxy);
	pthread_cond_destroy(&proxy->file_closed);
	pthread_mutex_destroy(&proxy->lock);
	for (size_t i = 0; i < proxy->device_count; i++)
		free(proxy->devices[i].method_table);
	free(proxy->addresses.list);
	free(proxy->peers.list);
	free(proxy->quotas);
	free(proxy->devices);
	free(proxy);
}

struct device *rdmaproxy__find_device_by_index(struct rdmaproxy *proxy, uint32_t kernel_index)
{
	for (size_t i = 0; i < proxy->device_count; i++)
		if (proxy->devices[i].host->index == kernel_index && !proxy->devices[i].revoked)
			return &proxy->devices[i];
	return NULL;
}

int rdmaproxy_revoke(struct rdmaproxy *proxy, const char *name)
{
	for (size_t i = 0; i < proxy->device_count; i++) {
		struct device *device = &proxy->devices[i];

		if (strcmp(device->host->name, name) != 0 ||
		    atomic_exchange(&device->revoked, true))
			continue;
		for (struct rdmaproxy_file *file = rdmaproxy__get_first_file(proxy, 0); file;
		     file = rdmaproxy__get_next_file(file))
			if (file->ops->revoke)
				file->ops->revoke(file, device);
		rdmaproxy__wait_for_closing_files(proxy);
		return 0;
	}
	return -ENODEV;
}
