/* SPDX-License-Identifier: MIT */
/*
 * Which GID table entries a guest may see and use: those that match its address policy and that
 * belong to no interface, or to one in its network namespace. No function here calls back.
 */
#ifndef CORE_GID_H
#define CORE_GID_H

#include <rdma/ib_user_ioctl_verbs.h>

#include "core/instance.h"

/* Allocates *entries, which the caller frees, with a device's GID table. Returns their number. */
typedef int list_gids_fn(void *source, struct ib_uverbs_gid_entry **entries);

/* gid.c */

/* Opens the guest's network namespace: the one at `path`, or the sandbox's if that is NULL. */
int rdmaproxy__open_guest_netns(struct rdmaproxy *proxy, const char *path,
				struct rdmaproxy_reason *reason);
void rdmaproxy__close_guest_netns(struct rdmaproxy *proxy);

/* Returns whether the guest's network namespace is another than the sandbox's. */
bool rdmaproxy__has_foreign_netns(const struct rdmaproxy *proxy);

/* Returns the ifindex of the guest's interface `name` if it has `gid`, and otherwise -ENODATA. */
int64_t rdmaproxy__find_gid_interface(struct rdmaproxy *proxy, const uint8_t gid[GID_SIZE],
				      const char *name);

/* Removes the entries that the guest may not see from a whole table. Returns the new count. */
int rdmaproxy__filter_gid_table(struct rdmaproxy *proxy, const struct device *device,
				struct ib_uverbs_gid_entry *entries, size_t count);

/* Returns 0 if the guest may use `entry`, or -ENODATA. Calls `list_gids` if it needs the table. */
int rdmaproxy__check_gid_entry(struct rdmaproxy *proxy, const struct device *device,
			       const struct ib_uverbs_gid_entry *entry, list_gids_fn *list_gids,
			       void *source);

/* gid_sysfs.c: the same decision for callers that have no uverbs context. */

/* Returns true for a port whose link layer cannot be read, too. */
bool rdmaproxy__is_ethernet_port(const struct device *device, uint32_t port);

/* Reads a GID. Returns -ENODATA for an empty or hidden entry, and -EINVAL past the table's end. */
int rdmaproxy__read_visible_gid(struct rdmaproxy *proxy, const struct device *device, uint32_t port,
				uint32_t index, uint8_t gid[GID_SIZE]);

#endif
