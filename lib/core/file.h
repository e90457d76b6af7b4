/* SPDX-License-Identifier: MIT */
/* A guest's open file description. Each protocol embeds one at the start of its own struct. */
#ifndef CORE_FILE_H
#define CORE_FILE_H

#include "core/instance.h"

struct resource_walk;

/* A NULL operation fails as it does on a Linux file that lacks it. */
struct file_ops {
	size_t size; /* of the protocol's struct */
	int (*ioctl)(struct rdmaproxy_file *file, void *task, uint64_t address);
	int64_t (*write)(struct rdmaproxy_file *file, void *task, uint64_t address,
			 uint64_t length);
	int64_t (*read)(struct rdmaproxy_file *file, void *task, uint64_t address, uint64_t length);
	int (*poll)(struct rdmaproxy_file *file);
	int (*mmap)(struct rdmaproxy_file *file, void *task,
		    const struct rdmaproxy_mapping *mapping);

	/* Visits the objects from walk->position on. Returns false if the visitor stopped it. */
	bool (*list)(struct rdmaproxy_file *file, struct resource_walk *walk);

	/* Called once on every file, oldest first, after device->revoked is set. */
	void (*revoke)(struct rdmaproxy_file *file, struct device *device);

	/* Called when the last reference is dropped, before the file's descriptors are closed. */
	void (*release)(struct rdmaproxy_file *file);
};

enum file_feature {
	FILE_HAS_HOST_FD = 1 << 0,
	FILE_POLLS_HOST_FD = 1 << 1,
	FILE_HAS_EVENTFD = 1 << 2 /* the library itself can make the file readable */
};

struct rdmaproxy_file {
	const struct file_ops *ops;
	struct rdmaproxy *proxy;
	struct device *device; /* NULL unless the file belongs to one device */
	const char *name;      /* for the log */
	uint16_t type;         /* an event file's uverbs object id; otherwise 0 */
	int host_fd;           /* each of these three is -1 if unused */
	int event_fd;
	int poll_fd;
	uint32_t features; /* enum file_feature */
	_Atomic uint64_t driver_data[RDMAPROXY_FILE_NOTES];

	uint64_t serial; /* `serial` and `link` are guarded by proxy->lock */
	struct list_node link;

	_Alignas(CACHE_LINE) _Atomic uint32_t references;
	pthread_mutex_t lock;   /* guards changes to its objects, and what the protocol specifies */
	void *mmap_offsets;     /* a tsearch() tree of struct mmap_offset, guarded by `lock` */
	pthread_cond_t drained; /* signalled when a running call or a query lock ends */
};

/* file.c */

/*
 * Allocates a zeroed file with one reference. Its descriptors are charged now, so that the host is
 * never asked for one that the quota would refuse. rdmaproxy_close() frees it, registered or not.
 */
int rdmaproxy__alloc_file(struct rdmaproxy *proxy, const struct file_ops *ops, const char *name,
			  uint32_t features, struct rdmaproxy_file **file,
			  struct rdmaproxy_reason *reason);

/*
 * Adds the file to the instance's list. Takes ownership of `host_fd` (or -1), on failure too.
 * Returns -ENXIO if file->device has been revoked.
 */
int rdmaproxy__register_file(struct rdmaproxy_file *file, int host_fd);

/* Signals or clears the eventfd of a FILE_HAS_EVENTFD file. */
void rdmaproxy__set_file_readable(struct rdmaproxy_file *file, bool is_readable);

/* Takes a reference, unless the file is already closing. The caller holds proxy->lock. */
bool rdmaproxy__try_hold_file(struct rdmaproxy_file *file);

/* Returns a reference to the oldest open file whose serial is at least `serial`, or NULL. */
struct rdmaproxy_file *rdmaproxy__get_first_file(struct rdmaproxy *proxy, uint64_t serial);

/* Returns a reference to the next open file, or NULL. Drops the reference to `file`. */
struct rdmaproxy_file *rdmaproxy__get_next_file(struct rdmaproxy_file *file);

/* Waits for the files that other threads are closing now. */
void rdmaproxy__wait_for_closing_files(struct rdmaproxy *proxy);

/* file_ops.c: copies between `buffer` and guest memory at `address`. */

int rdmaproxy__copy_in(struct rdmaproxy *proxy, void *task, void *buffer, uint64_t address,
		       size_t length);
int rdmaproxy__copy_out(struct rdmaproxy *proxy, void *task, uint64_t address, void *buffer,
			size_t length);

#endif
