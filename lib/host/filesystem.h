/* SPDX-License-Identifier: MIT */
/*
 * The system calls behind a snapshot. Each returns a negative errno on failure. A `path` is
 * relative to `directory` and has no "." or ".." in it.
 */
#ifndef HOST_FILESYSTEM_H
#define HOST_FILESYSTEM_H

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

enum {
	TREE_OPEN_FLAGS = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC
};

/* Only these three are called after confinement. They follow no link. */

int rdmaproxy__open_tree_path(int directory, const char *path);
ssize_t rdmaproxy__read_tree_file(int directory, const char *path, void *data, size_t buffer_size);
void rdmaproxy__close_tree_fd(int fd); /* ignores a negative `fd` */

/* Opens the root of a tree. With `create`, first creates the directory if it is missing. */
int rdmaproxy__open_tree_root(const char *path, bool create);
bool rdmaproxy__is_sysfs_tree(int directory);

/* As scandir(), in strverscmp() order, with d_type filled in and without "." and "..". */
int rdmaproxy__list_tree_directory(int directory, struct dirent ***entries);
ssize_t rdmaproxy__read_tree_link(int directory, const char *name, char *target,
				  size_t buffer_size);

/* Creates a directory, link or file, according to `mode`. A link's `data` ends in NUL. */
int rdmaproxy__create_tree_path(int directory, const char *path, mode_t mode, const char *data,
				size_t length);
void rdmaproxy__remove_tree_path(int directory, const char *path, mode_t mode);

/*
 * rdma_netlink.c. Sends `request` to the host's NETLINK_RDMA, and passes each reply datagram to
 * `receive` until that returns 0 or an error. Returns its last result.
 */
int rdmaproxy__host_query_nldev(const void *request, size_t length,
				int (*receive)(void *opaque, const void *data, size_t length),
				void *opaque);

#endif
