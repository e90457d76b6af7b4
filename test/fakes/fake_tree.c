/* SPDX-License-Identifier: MIT */
/* Faults for the calls behind a snapshot. The files are real; the host's netlink is never asked. */
#include "fakes/fake_internal.h"

#include "host/filesystem.h"

WRAP(rdmaproxy__host_query_nldev);
WRAP(rdmaproxy__is_sysfs_tree);
WRAP(rdmaproxy__list_tree_directory);
WRAP(rdmaproxy__create_tree_path);
WRAP(rdmaproxy__open_tree_path);
WRAP(rdmaproxy__read_tree_file);
WRAP(rdmaproxy__read_tree_link);
WRAP(rdmaproxy__open_tree_root);

int wrap_rdmaproxy__host_query_nldev(const void *request, size_t length,
				     int (*receive)(void *opaque, const void *data, size_t length),
				     void *opaque)
{
	if (should_inject_fault("host_netlink"))
		return -ENOMEM;
	return fake_host.netlink ? fake_host.netlink(request, length, receive, opaque)
				 : -EPROTONOSUPPORT;
}

bool wrap_rdmaproxy__is_sysfs_tree(int directory)
{
	return real_rdmaproxy__is_sysfs_tree(directory) || fake_host.netlink;
}

int wrap_rdmaproxy__list_tree_directory(int directory, struct dirent ***list)
{
	return should_inject_fault("tree_list")
		       ? -ENOMEM
		       : real_rdmaproxy__list_tree_directory(directory, list);
}

int wrap_rdmaproxy__create_tree_path(int directory, const char *path, mode_t mode, const char *data,
				     size_t length)
{
	return should_inject_fault("tree_make")
		       ? -ENOSPC
		       : real_rdmaproxy__create_tree_path(directory, path, mode, data, length);
}

int wrap_rdmaproxy__open_tree_path(int directory, const char *path)
{
	return should_inject_fault("tree_open") ? -EMFILE
						: real_rdmaproxy__open_tree_path(directory, path);
}

ssize_t wrap_rdmaproxy__read_tree_file(int directory, const char *path, void *data,
				       size_t buffer_size)
{
	return should_inject_fault("tree_read")
		       ? -EMFILE
		       : real_rdmaproxy__read_tree_file(directory, path, data, buffer_size);
}

ssize_t wrap_rdmaproxy__read_tree_link(int directory, const char *name, char *target,
				       size_t buffer_size)
{
	return should_inject_fault("tree_read_link")
		       ? -ENOMEM
		       : real_rdmaproxy__read_tree_link(directory, name, target, buffer_size);
}

int wrap_rdmaproxy__open_tree_root(const char *path, bool create)
{
	return should_inject_fault("tree_root") ? -EMFILE
						: real_rdmaproxy__open_tree_root(path, create);
}
