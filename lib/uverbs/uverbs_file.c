/* SPDX-License-Identifier: MIT */
/* An open uverbs node: open, revocation and release. */
#include "uverbs/uverbs.h"

/* Reads `started` last, so that equality proves a moment at which no call was running. */
static bool has_running_calls(const struct call_counters *calls)
{
	uint64_t finished = 0;

	for (size_t type = 0; type < ARRAY_SIZE(calls->finished); type++)
		finished += calls->finished[type];
	return calls->started != finished;
}

static void drain_calls(struct uverbs_file *file)
{
	file->state = UVERBS_DRAINING;
	pthread_mutex_lock(&file->base.lock);
	for (size_t i = 0; i < SHARD_COUNT; i++)
		while (has_running_calls(&file->calls[i]))
			pthread_cond_wait(&file->base.drained, &file->base.lock);
	pthread_mutex_unlock(&file->base.lock);
}

static void revoke_file(struct rdmaproxy_file *base, struct device *device)
{
	struct uverbs_file *file = to_uverbs_file(base);

	if (base->device != device)
		return;
	drain_calls(file);
	rdmaproxy__replace_mappings(file);
	rdmaproxy__teardown_file(file);
	file->state = UVERBS_REVOKED;
}

static void release_file(struct rdmaproxy_file *base)
{
	struct uverbs_file *file = to_uverbs_file(base);
	const uint64_t handle_limit = rdmaproxy__get_handle_limit(&file->table);

	rdmaproxy__retire_request_counts(file);
	if (file->state == UVERBS_OPEN)
		rdmaproxy__teardown_file(file);
	for (uint64_t handle = 0; handle < handle_limit; handle++)
		rdmaproxy__free_object(base->proxy, rdmaproxy__peek_object(&file->table, handle));
	rdmaproxy__free_table(&file->table);
	rdmaproxy__free_mmap_offsets(base);
}

static const struct file_ops uverbs_ops = {
	.size = sizeof(struct uverbs_file),
	.ioctl = rdmaproxy__handle_uverbs_ioctl,
	.write = rdmaproxy__handle_uverbs_write,
	.mmap = rdmaproxy__handle_uverbs_mmap,
	.list = rdmaproxy__list_uverbs_resources,
	.revoke = revoke_file,
	.release = release_file,
};

int rdmaproxy__open_uverbs_file(struct rdmaproxy *proxy, struct device *device,
				struct rdmaproxy_file **file, struct rdmaproxy_reason *reason)
{
	const struct snapshot_node *node = &device->host->node;
	int result = rdmaproxy__alloc_file(proxy, &uverbs_ops, node->name, FILE_HAS_HOST_FD, file,
					   reason);

	if (result)
		return result;
	(*file)->device = device;
	result = rdmaproxy__host_open_node(proxy->device_directory_fd, node->name, node->number);

	/* The host reuses a removed device's node number for the next, which is not granted. */
	if (result >= 0 && !rdmaproxy__is_device_present(device->host)) {
		rdmaproxy__host_close(result);
		result = -ENXIO;
	}
	if (result >= 0)
		result = rdmaproxy__register_file(*file, result);
	if (result) {
		rdmaproxy__set_reason(reason, result, "the host's node cannot be opened");
		rdmaproxy_close(*file);
		*file = NULL;
	}
	return result;
}
