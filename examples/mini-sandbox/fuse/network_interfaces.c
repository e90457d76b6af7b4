/* SPDX-License-Identifier: MIT */
/*
 * The network interfaces of the guest's namespace that the library's tree lacks. Each appears as a
 * virtual device without symbolic links, so it reveals no PCI function or RDMA device of the host.
 */
#include "network_interfaces.h"

#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <rdmaproxy/snapshot.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLASS_PATH "/sys/class/net"
#define DEVICES_PATH "/sys/devices/virtual/net"
#define LINK_PREFIX "../../devices/virtual/net/"

static int class_fd = -1; /* class/net, in a sysfs of the supervisor's network namespace */

void network_interfaces_init(int sysfs_fd)
{
	class_fd = sysfs_fd >= 0 ? openat(sysfs_fd, "class/net", O_PATH | O_CLOEXEC)
				 : open(CLASS_PATH, O_PATH | O_CLOEXEC);
}

/* Returns `path` relative to `directory`, or NULL unless it is strictly below that. */
static const char *get_subpath(const char *directory, const char *path)
{
	size_t length = strlen(directory);

	return strncmp(directory, path, length) == 0 && path[length] == '/' ? path + length + 1
									    : NULL;
}

/* Returns whether the library shows the interface that starts `subpath` under its PCI function. */
static bool is_shown_elsewhere(const char *subpath)
{
	int length = (int)strcspn(subpath, "/");
	struct rdmaproxy_sysfs_entry entry;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "class/net/%.*s", length, subpath);
	if (rdmaproxy_sysfs_lookup(sandbox.proxy, path, &entry) < 0)
		return false;
	snprintf(path, sizeof(path), "devices/virtual/net/%.*s", length, subpath);
	return rdmaproxy_sysfs_lookup(sandbox.proxy, path, &entry) < 0;
}

/* `subpath` is NAME, which is followed to its directory, or a file or directory below that. */
static bool stat_interface_file(const char *subpath, struct stat *status)
{
	bool is_top = !strchr(subpath, '/');

	return fstatat(class_fd, subpath, status, is_top ? 0 : AT_SYMLINK_NOFOLLOW) == 0 &&
	       (S_ISDIR(status->st_mode) || (S_ISREG(status->st_mode) && !is_top)) &&
	       (status->st_mode & S_IROTH) && !is_shown_elsewhere(subpath);
}

int network_interfaces_lookup(const char *path, struct fuse_tree_entry *entry)
{
	const char *name = get_subpath(CLASS_PATH, path);
	const char *subpath = name ? name : get_subpath(DEVICES_PATH, path);
	struct stat status;

	if (!subpath || !stat_interface_file(subpath, &status))
		return -ENOENT;
	*entry = (struct fuse_tree_entry){ .mode = name ? S_IFLNK | 0777 : status.st_mode,
					   .size = (uint64_t)status.st_size,
					   .is_volatile = true };
	return 0;
}

int network_interfaces_open(const char *path, int flags)
{
	const char *subpath = strcmp(path, CLASS_PATH) == 0 || strcmp(path, DEVICES_PATH) == 0
				      ? "."
				      : get_subpath(DEVICES_PATH, path);

	return subpath && class_fd >= 0 ? (int)result_or_errno(openat(class_fd, subpath, flags))
					: -ENOENT;
}

int64_t network_interfaces_read_link(const char *path, char *buffer, size_t buffer_size)
{
	return snprintf(buffer, buffer_size, LINK_PREFIX "%.*s", IFNAMSIZ,
			get_subpath(CLASS_PATH, path));
}
