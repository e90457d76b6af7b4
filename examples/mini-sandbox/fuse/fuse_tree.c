/* SPDX-License-Identifier: MIT */
/*
 * The contents of /sys and /dev/infiniband: the library's sysfs tree and nodes, merged with the
 * few parts of the host's /sys that ordinary programs need and that show no device.
 */
#include "fuse_filesystem.h"

#include "network_interfaces.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <rdmaproxy/snapshot.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
	DIRECTORY_MODE = S_IFDIR | 0755,
	NODE_MODE = S_IFCHR | 0666,
};

const char *const host_sysfs_mount_points[] = { "/sys/devices/system/cpu", "/sys/fs/cgroup", NULL };

static const char *const host_paths[] = {
	"/sys/devices/system",
	"/sys/fs/cgroup",
	"/sys/kernel/mm/hugepages",
	"/sys/kernel/mm/transparent_hugepage",
};

/* These exist even if empty. libpci, which perftest uses, exits if the first is missing. */
static const char *const required_directories[] = {
	"/sys/bus/pci/devices",
	"/sys/class/net",
	"/sys/devices/virtual/net",
};

/* Returns `path` relative to `directory`, "" if they are equal, or NULL if it is outside. */
static const char *get_relative_path(const char *directory, const char *path)
{
	size_t length = strlen(directory);

	if (strncmp(directory, path, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length + (path[length] == '/');
}

static bool is_host_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_paths); i++)
		if (get_relative_path(host_paths[i], path))
			return true;
	return false;
}

/* Returns whether `path` is a directory that exists even if the library's tree lacks it. */
static bool is_synthetic_directory(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_paths); i++)
		if (get_relative_path(path, host_paths[i]))
			return !is_host_path(path);
	for (size_t i = 0; i < ARRAY_SIZE(required_directories); i++)
		if (get_relative_path(path, required_directories[i]))
			return true;
	return false;
}

/* Omits a file that is not world-readable, which the supervisor's privileges would expose. */
static bool lookup_on_host(const char *path, struct fuse_tree_entry *entry)
{
	struct stat status;

	if (!is_host_path(path) || lstat(path, &status) < 0 || !(status.st_mode & S_IROTH))
		return false;
	*entry = (struct fuse_tree_entry){ .mode = status.st_mode,
					   .size = (uint64_t)status.st_size };
	return true;
}

static int lookup_in_library(const char *path, struct fuse_tree_entry *entry)
{
	const char *name = get_relative_path(FUSE_SYS_PATH, path);
	struct rdmaproxy_sysfs_entry sysfs_entry;
	int error = name ? rdmaproxy_sysfs_lookup(sandbox.proxy, name, &sysfs_entry) : -ENOENT;

	if (!error)
		*entry = (struct fuse_tree_entry){ .mode = sysfs_entry.mode,
						   .size = sysfs_entry.size };
	return error;
}

static int lookup_device_node(const char *name, struct fuse_tree_entry *entry)
{
	struct rdmaproxy_node node;

	for (int i = 0; rdmaproxy_node(sandbox.proxy, (size_t)i, &node) == 0; i++) {
		if (strcmp(node.name, name) == 0) {
			*entry =
				(struct fuse_tree_entry){ .mode = NODE_MODE,
							  .device = makedev(node.major, node.minor),
							  .node = node };
			return 0;
		}
	}
	return -ENOENT;
}

int fuse_tree_lookup(const char *path, struct fuse_tree_entry *entry)
{
	const char *node = get_relative_path(FUSE_NODES_PATH, path);

	if (node && *node)
		return lookup_device_node(node, entry);
	if (lookup_on_host(path, entry))
		return 0;
	if (node || is_synthetic_directory(path)) {
		*entry = (struct fuse_tree_entry){ .mode = DIRECTORY_MODE };
		return 0;
	}

	int error = lookup_in_library(path, entry);
	return error == -ENOENT ? network_interfaces_lookup(path, entry) : error;
}

/* Returns a descriptor for the host's file or directory behind `path`. */
static int open_on_host(const char *path, int flags)
{
	int fd = network_interfaces_open(path, flags | O_CLOEXEC);

	if (fd != -ENOENT || (!is_host_path(path) && !is_synthetic_directory(path)))
		return fd;
	return (int)result_or_errno(open(path, flags | O_CLOEXEC));
}

static int64_t read_on_host(const char *path, void *buffer, size_t buffer_size)
{
	int fd = open_on_host(path, O_RDONLY | O_NOFOLLOW);

	if (fd < 0)
		return fd;
	int64_t length = result_or_errno(read(fd, buffer, buffer_size));
	close(fd);
	return length;
}

int64_t fuse_tree_read(const char *path, void *buffer, size_t buffer_size)
{
	const char *name = get_relative_path(FUSE_SYS_PATH, path);
	struct fuse_tree_entry entry;

	if (lookup_on_host(path, &entry))
		return S_ISLNK(entry.mode)
			       ? result_or_errno(readlinkat(AT_FDCWD, path, buffer, buffer_size))
			       : read_on_host(path, buffer, buffer_size);

	int64_t length =
		name ? rdmaproxy_sysfs_read(sandbox.proxy, name, buffer, buffer_size) : -ENOENT;
	if (length != -ENOENT || network_interfaces_lookup(path, &entry) < 0)
		return length;
	return S_ISLNK(entry.mode) ? network_interfaces_read_link(path, buffer, buffer_size)
				   : read_on_host(path, buffer, buffer_size);
}

/* Adds the host's entries that the library's tree does not have. */
static int list_on_host(const char *path, fuse_tree_add_entry *add_entry, void *context)
{
	int fd = open_on_host(path, O_RDONLY | O_DIRECTORY);
	struct fuse_tree_entry entry;
	char child_path[PATH_MAX];

	if (fd < 0)
		return fd == -ENOENT || fd == -EACCES ? 0 : fd;
	DIR *directory = fdopendir(fd);
	if (!directory) {
		close(fd);
		return -ENOMEM;
	}
	for (const struct dirent *host_entry; (host_entry = readdir(directory));) {
		snprintf(child_path, sizeof(child_path), "%s/%s", path, host_entry->d_name);
		if (host_entry->d_name[0] != '.' && lookup_in_library(child_path, &entry) < 0 &&
		    fuse_tree_lookup(child_path, &entry) == 0)
			add_entry(context, host_entry->d_name, entry.mode);
	}
	closedir(directory);
	return 0;
}

int fuse_tree_list(const char *path, fuse_tree_add_entry *add_entry, void *context)
{
	const char *name = get_relative_path(FUSE_SYS_PATH, path);
	struct rdmaproxy_sysfs_entry entry;
	struct rdmaproxy_node node;
	uint64_t position = 0;

	if (!name) {
		while (rdmaproxy_node(sandbox.proxy, position++, &node) == 0)
			add_entry(context, node.name, NODE_MODE);
		return 0;
	}
	while (rdmaproxy_sysfs_list(sandbox.proxy, name, &position, &entry) > 0)
		add_entry(context, entry.name, entry.mode);
	return list_on_host(path, add_entry, context);
}
