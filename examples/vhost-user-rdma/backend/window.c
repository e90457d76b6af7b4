/* SPDX-License-Identifier: MIT */
/* Allocates ranges of the window, and has the front end map and unmap them. */
#include "window.h"

#include "../../common/logging.h"
#include "../protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

void window_init(struct mapping_window *window, struct rdmaproxy *proxy, int cancel_fd)
{
	struct rdmaproxy_node node;

	*window = (struct mapping_window){ .lock = PTHREAD_MUTEX_INITIALIZER };
	while (!rdmaproxy_node(proxy, window->node_count, &node))
		window->node_count++;
	window->node_numbers = allocate_or_exit((window->node_count + 1) * sizeof(dev_t));
	for (size_t i = 0; i < window->node_count && !rdmaproxy_node(proxy, i, &node); i++)
		window->node_numbers[i] = makedev(node.major, node.minor);
	window->zero_fd = check_or_exit(memfd_create("revoked", MFD_CLOEXEC), "create a memfd");
	check_or_exit(ftruncate(window->zero_fd, WINDOW_SIZE), "resize a memfd");
	channel_init(&window->channel, cancel_fd);
}

void window_destroy(struct mapping_window *window)
{
	channel_destroy(&window->channel);
	close(window->zero_fd);
	free(window->node_numbers);
	pthread_mutex_destroy(&window->lock);
}

bool window_maps_file(const struct mapping_window *window, int fd)
{
	struct stat status, zero_status;

	if (fstat(fd, &status) || fstat(window->zero_fd, &zero_status))
		return false;
	for (size_t i = 0; S_ISCHR(status.st_mode) && i < window->node_count; i++)
		if (status.st_rdev == window->node_numbers[i])
			return true;
	return status.st_dev == zero_status.st_dev && status.st_ino == zero_status.st_ino;
}

int window_set_channel(struct mapping_window *window, int fd)
{
	int error;

	pthread_mutex_lock(&window->lock);
	error = channel_set_socket(&window->channel, fd);
	pthread_mutex_unlock(&window->lock);
	return error;
}

/* Maps `fd` at the range of `mapping`, or unmaps that range if `fd` is -1. */
static int send_request(struct mapping_window *window, const struct window_mapping *mapping, int fd,
			uint64_t file_offset)
{
	const struct vhost_user_mmap payload = { .region_id = VRDMA_WINDOW_ID,
						 .file_offset = file_offset,
						 .region_offset = mapping->offset,
						 .length = mapping->length,
						 .flags = fd < 0 ? 0 : VHOST_USER_FLAG_MAP_RW };

	return channel_request(&window->channel,
			       fd < 0 ? VHOST_USER_BACKEND_SHMEM_UNMAP
				      : VHOST_USER_BACKEND_SHMEM_MAP,
			       &payload, fd);
}

/* First fit. Sets `mapping->offset`, and returns the index at which to insert it, or -ENOMEM. */
static int find_free_range(const struct mapping_window *window, struct window_mapping *mapping)
{
	size_t index = 0;

	for (mapping->offset = 0; index < window->mapping_count; index++) {
		const struct window_mapping *next = &window->mappings[index];

		if (mapping->length <= next->offset - mapping->offset)
			break;
		mapping->offset = next->offset + next->length;
	}
	return mapping->length <= WINDOW_SIZE - mapping->offset ? (int)index : -ENOMEM;
}

int64_t window_map(struct mapping_window *window, struct rdmaproxy_file *file, int host_fd,
		   const struct rdmaproxy_mapping *mapping, size_t max_count)
{
	struct window_mapping new_mapping = { .length = mapping->length, .file = file };
	int index, error;

	if (mapping->length % (uint64_t)getpagesize() ||
	    mapping->offset > (uint64_t)INT64_MAX - WINDOW_SIZE)
		return -EINVAL;
	/* QEMU maps every page writable, which the plug-in has not approved for this request. */
	if (!(mapping->protection & PROT_WRITE))
		return -EINVAL;

	pthread_mutex_lock(&window->lock);
	index = window->mapping_count < max_count ? find_free_range(window, &new_mapping) : -ENOMEM;
	if (index < 0)
		log_ratelimited("mmap of %" PRIu64 " bytes refused: %zu device mappings exist, and "
				"the limits are %zu mappings and %d bytes",
				mapping->length, window->mapping_count, max_count, WINDOW_SIZE);
	error = index < 0 ? index : send_request(window, &new_mapping, host_fd, mapping->offset);
	if (!error) {
		memmove(&window->mappings[index + 1], &window->mappings[index],
			(window->mapping_count++ - index) * sizeof(new_mapping));
		window->mappings[index] = new_mapping;
	}
	pthread_mutex_unlock(&window->lock);
	if (error)
		return error == -ECANCELED ? -EIO : error;
	return (int64_t)new_mapping.offset;
}

/* If the front end cannot be asked, the range stays reserved and the result is false. */
static bool remove_mapping(struct mapping_window *window, size_t index)
{
	struct window_mapping *mapping = &window->mappings[index];

	mapping->file = NULL;
	if (send_request(window, mapping, -1, 0) == -ECANCELED)
		return false;
	fallocate(window->zero_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  (off_t)mapping->offset, (off_t)mapping->length);
	memmove(mapping, mapping + 1, (--window->mapping_count - index) * sizeof(*mapping));
	return true;
}

int window_unmap(struct mapping_window *window, uint64_t offset)
{
	struct rdmaproxy_file *file = NULL;

	pthread_mutex_lock(&window->lock);
	for (size_t i = 0; i < window->mapping_count; i++) {
		if (window->mappings[i].offset == offset) {
			file = window->mappings[i].file;
			remove_mapping(window, i);
			break;
		}
	}
	pthread_mutex_unlock(&window->lock);
	if (!file)
		return -EINVAL;
	rdmaproxy_munmap(file);
	return 0;
}

void window_replace_mappings(struct mapping_window *window, const struct rdmaproxy_file *file)
{
	pthread_mutex_lock(&window->lock);
	for (size_t i = 0; i < window->mapping_count; i++) {
		const struct window_mapping *mapping = &window->mappings[i];

		if (mapping->file == file &&
		    (send_request(window, mapping, -1, 0) == -EINVAL ||
		     send_request(window, mapping, window->zero_fd, mapping->offset) == -EINVAL))
			log_message("the front end did not replace the mapping at offset %#" PRIx64,
				    mapping->offset);
	}
	pthread_mutex_unlock(&window->lock);
}

void window_release_files(struct mapping_window *window)
{
	struct rdmaproxy_file *files[MAX_DEVICE_MAPPINGS];
	size_t count = 0;

	pthread_mutex_lock(&window->lock);
	for (size_t i = 0; i < window->mapping_count; i++) {
		if (window->mappings[i].file)
			files[count++] = window->mappings[i].file;
		window->mappings[i].file = NULL;
	}
	pthread_mutex_unlock(&window->lock);
	while (count)
		rdmaproxy_munmap(files[--count]);
}

void window_remove_stale(struct mapping_window *window)
{
	pthread_mutex_lock(&window->lock);
	for (size_t i = window->mapping_count; i--;)
		if (!window->mappings[i].file && !remove_mapping(window, i))
			break;
	pthread_mutex_unlock(&window->lock);
}
