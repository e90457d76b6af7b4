/* SPDX-License-Identifier: MIT */
/*
 * The FUSE filesystem behind the guest's /sys and /dev/infiniband. A path is "" for its root, and
 * otherwise starts with "/". Functions that can fail return a negative errno.
 */
#ifndef FILESYSTEM_H
#define FILESYSTEM_H

#include "../sandbox.h"

#define FUSE_SYS_PATH "/sys"
#define FUSE_NODES_PATH "/infiniband"

/* fuse_tree.c */

/* The host directories that are bind-mounted over the filesystem. NULL-terminated. */
extern const char *const host_sysfs_mount_points[];

struct fuse_tree_entry {
	uint32_t mode;
	uint64_t size;
	dev_t device;
	struct rdmaproxy_node node; /* of a device node */
	bool is_volatile;           /* it can disappear, so the kernel must not cache it */
};

typedef void fuse_tree_add_entry(void *context, const char *name, uint32_t mode);

int fuse_tree_lookup(const char *path, struct fuse_tree_entry *entry);

/* Reads a file, or the target of a symbolic link, from offset 0. Returns the length. */
int64_t fuse_tree_read(const char *path, void *buffer, size_t buffer_size);

/* Calls `add_entry` with `context` for each entry of the directory, except "." and "..". */
int fuse_tree_list(const char *path, fuse_tree_add_entry *add_entry, void *context);

/* fuse_server.c */

/* `fd` is the /dev/fuse descriptor. If `entries_removable`, the kernel caches no entry. */
void fuse_init(int fd, bool entries_removable);

/* Handles requests until the filesystem is unmounted. */
void fuse_run(void);

#endif
