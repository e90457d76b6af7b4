/* SPDX-License-Identifier: MIT */
/* Builds GID table entries from the host's sysfs, which names an interface but has no index. */
#include <stdlib.h>

#include "core/gid.h"

struct sysfs_port {
	struct rdmaproxy *proxy;
	const struct device *device;
	uint32_t number;
};

bool rdmaproxy__is_ethernet_port(const struct device *device, uint32_t port)
{
	return rdmaproxy__has_ethernet_link_layer(device->host, port);
}

/*
 * Returns -ENODATA if the entry is empty or none of the guest's interfaces matches it, and -EINVAL
 * past the end of the table. Otherwise it gets the index of the interface that matches.
 */
static int read_roce_entry(const struct sysfs_port *port, uint32_t index,
			   struct ib_uverbs_gid_entry *entry)
{
	const struct snapshot_device *host = port->device->host;
	uint8_t *gid = (uint8_t *)entry->gid;
	char name[GID_ATTRIBUTE_SIZE];
	char type[GID_ATTRIBUTE_SIZE];
	int64_t result;

	*entry = (struct ib_uverbs_gid_entry){ .gid_index = index, .port_num = port->number };
	result = rdmaproxy__read_sysfs_gid(host, port->number, index, gid);
	if (result || is_zero(gid, GID_SIZE))
		return result ? (int)result : -ENODATA;
	if ((result = rdmaproxy__read_gid_attribute(host, port->number, "ndevs", index, name)) ||
	    (result = rdmaproxy__read_gid_attribute(host, port->number, "types", index, type)))
		return (int)result;
	result = rdmaproxy__find_gid_interface(port->proxy, gid, name);
	entry->netdev_ifindex = result;
	entry->gid_type = strcmp(type, "RoCE v2") == 0 ? IB_UVERBS_GID_TYPE_ROCE_V2
						       : IB_UVERBS_GID_TYPE_ROCE_V1;
	return (int)MIN(result, 0);
}

/* Leaves out the entries that match none of the guest's interfaces, since they decide nothing. */
static int list_roce_entries(void *source, struct ib_uverbs_gid_entry **entries)
{
	const struct sysfs_port *port = source;
	const size_t table_size = rdmaproxy__count_gid_slots(port->device->host, port->number);
	int count = 0;

	*entries = calloc(table_size + 1, sizeof(**entries));
	if (!*entries)
		return -ENOMEM;
	for (uint32_t index = 0; index < table_size; index++) {
		const int error = read_roce_entry(port, index, &(*entries)[count]);

		if (error && error != -ENODATA && error != -EINVAL)
			return error;
		count += !error;
	}
	return count;
}

int rdmaproxy__read_visible_gid(struct rdmaproxy *proxy, const struct device *device, uint32_t port,
				uint32_t index, uint8_t gid[GID_SIZE])
{
	struct sysfs_port source = { proxy, device, port };
	struct ib_uverbs_gid_entry entry = { .gid_type = IB_UVERBS_GID_TYPE_IB };
	int error;

	/* A saved snapshot describes another host, so only the address policy applies to it. */
	if (rdmaproxy__is_snapshot_live(proxy->snapshot) &&
	    rdmaproxy__is_roce_port(device->host, port))
		error = read_roce_entry(&source, index, &entry);
	else
		error = rdmaproxy__read_sysfs_gid(device->host, port, index, (uint8_t *)entry.gid);
	if (!error)
		error = is_zero(entry.gid, GID_SIZE)
				? -ENODATA
				: rdmaproxy__check_gid_entry(proxy, device, &entry,
							     list_roce_entries, &source);
	if (!error)
		memcpy(gid, entry.gid, GID_SIZE);
	return error;
}
