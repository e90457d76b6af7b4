/* SPDX-License-Identifier: MIT */
/* The character devices in the guest's /dev/infiniband. */
#include <stdio.h>
#include <sys/sysmacros.h>

#include "core/instance.h"

/* Counts the devices that are not revoked, and then rdma_cm, for which *device is NULL. */
static const struct snapshot_node *get_node(struct rdmaproxy *proxy, size_t index,
					    struct device **device)
{
	for (size_t i = 0; i < proxy->device_count; i++) {
		*device = &proxy->devices[i];
		if (!(*device)->revoked && index-- == 0)
			return &(*device)->host->node;
	}
	*device = NULL;
	return index == 0 ? rdmaproxy__get_cm_node(proxy->snapshot) : NULL;
}

int rdmaproxy_node(struct rdmaproxy *proxy, size_t index, struct rdmaproxy_node *node)
{
	const struct snapshot_node *host_node = get_node(proxy, index, &(struct device *){ NULL });

	if (!host_node)
		return -ENOENT;
	*node = (struct rdmaproxy_node){ .major = major(host_node->number),
					 .minor = minor(host_node->number) };
	snprintf(node->name, sizeof(node->name), "%s", host_node->name);
	return 0;
}

/* Does not use get_node(), whose indexes shift if another thread revokes a device. */
const struct snapshot_node *rdmaproxy__find_node(struct rdmaproxy *proxy, const char *name,
						 struct device **device)
{
	const struct snapshot_node *cm_node = rdmaproxy__get_cm_node(proxy->snapshot);

	for (size_t i = 0; i < proxy->device_count; i++) {
		*device = &proxy->devices[i];
		if (!(*device)->revoked && strcmp((*device)->host->node.name, name) == 0)
			return &(*device)->host->node;
	}
	*device = NULL;
	return cm_node && strcmp(cm_node->name, name) == 0 ? cm_node : NULL;
}
