/* SPDX-License-Identifier: MIT */
/* The part of the FUSE tree below /sys/class/net and /sys/devices/virtual/net. */
#ifndef NETWORK_INTERFACES_H
#define NETWORK_INTERFACES_H

#include "fuse_filesystem.h"

/* `sysfs_fd` is a sysfs of the caller's network namespace, or negative for /sys. It is borrowed. */
void network_interfaces_init(int sysfs_fd);

int network_interfaces_lookup(const char *path, struct fuse_tree_entry *entry);

/* Opens the host's file behind `path`, which the lookup has found, or its parent directories. */
int network_interfaces_open(const char *path, int flags);

/* Reads the target of a link that the lookup has found. Returns its length. */
int64_t network_interfaces_read_link(const char *path, char *buffer, size_t buffer_size);

#endif
