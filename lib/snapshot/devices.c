/* SPDX-License-Identifier: MIT */
/* Accessors for the devices of a snapshot, and rdmaproxy_snapshot_free(). */
#include <stdio.h>
#include <stdlib.h>

#include "host/filesystem.h"
#include "snapshot/tree.h"

enum {
	NODE_TYPE_RNIC = 4 /* iWARP, in the kernel's enum rdma_node_type */
};

size_t rdmaproxy__count_snapshot_devices(const struct rdmaproxy_snapshot *snapshot)
{
	return snapshot->device_count;
}

const struct snapshot_device *
rdmaproxy__get_snapshot_device(const struct rdmaproxy_snapshot *snapshot, size_t index)
{
	return &snapshot->devices[index];
}

const struct snapshot_node *rdmaproxy__get_cm_node(const struct rdmaproxy_snapshot *snapshot)
{
	return snapshot->cm.name[0] ? &snapshot->cm : NULL;
}

struct tree_entry *rdmaproxy__get_port_directory(const struct snapshot_device *device,
						 uint32_t port)
{
	char path[VALUE_SIZE];

	snprintf(path, sizeof(path), "ports/%u", port);
	return rdmaproxy__find_entry(device->directory, path);
}

/*
 * The kernel deletes a uverbs node's directory before it frees the node's number, and a deleted
 * directory stays empty. The device's own directory would survive a move to another namespace.
 */
static int probe_node(const struct snapshot_device *device)
{
	const int fd = device->node_directory
			       ? rdmaproxy__open_tree_path(device->node_directory->fd, "dev")
			       : -ENOENT;

	rdmaproxy__close_tree_fd(fd);
	return MIN(fd, 0);
}

bool rdmaproxy__is_device_present(const struct snapshot_device *device)
{
	return probe_node(device) == 0;
}

bool rdmaproxy__is_device_removed(const struct snapshot_device *device)
{
	return probe_node(device) == -ENOENT;
}

bool rdmaproxy__is_snapshot_live(const struct rdmaproxy_snapshot *snapshot)
{
	return snapshot->is_live;
}

bool rdmaproxy__has_ethernet_link_layer(const struct snapshot_device *device, uint32_t port)
{
	char text[VALUE_SIZE];

	return rdmaproxy__read_entry_line(rdmaproxy__get_port_directory(device, port), "link_layer",
					  text) ||
	       strcmp(text, "Ethernet") == 0;
}

bool rdmaproxy__is_roce_port(const struct snapshot_device *device, uint32_t port)
{
	uint64_t node_type;

	rdmaproxy__read_entry_number(device->directory, "node_type", &node_type);
	return node_type != NODE_TYPE_RNIC && rdmaproxy__has_ethernet_link_layer(device, port);
}

size_t rdmaproxy__count_gid_slots(const struct snapshot_device *device, uint32_t port)
{
	const struct tree_entry *gids =
		rdmaproxy__find_entry(rdmaproxy__get_port_directory(device, port), "gids");

	return gids ? gids->size : 0;
}

int rdmaproxy__read_sysfs_gid(const struct snapshot_device *device, uint32_t port, uint32_t index,
			      uint8_t gid[16])
{
	char path[VALUE_SIZE];
	char text[VALUE_SIZE];
	int error;

	snprintf(path, sizeof(path), "ports/%u/gids/%u", port, index);
	error = rdmaproxy__read_entry_line(device->directory, path, text);
	if (is_resource_exhaustion(error))
		return error;
	return rdmaproxy__parse_gid(text, gid) ? 0 : -EINVAL;
}

int rdmaproxy__read_gid_attribute(const struct snapshot_device *device, uint32_t port,
				  const char *attribute, uint32_t index,
				  char text[GID_ATTRIBUTE_SIZE])
{
	char path[VALUE_SIZE];
	int error;

	_Static_assert((int)GID_ATTRIBUTE_SIZE == VALUE_SIZE, "the buffer holds one value");
	snprintf(path, sizeof(path), "ports/%u/gid_attrs/%s/%u", port, attribute, index);
	error = rdmaproxy__read_entry_line(device->directory, path, text);
	return is_resource_exhaustion(error) ? error : 0;
}

int rdmaproxy_snapshot_device(const struct rdmaproxy_snapshot *snapshot, size_t index,
			      struct rdmaproxy_device_info *info)
{
	if (index >= snapshot->device_count)
		return -ENOENT;
	memcpy(info->name, snapshot->devices[index].name, sizeof(info->name));
	memcpy(info->node, snapshot->devices[index].node.name, sizeof(info->node));
	info->driver_id = snapshot->devices[index].driver_id;
	return 0;
}

static void free_entry(struct tree_entry *entry)
{
	FOR_EACH_CHILD(child, entry)
		free_entry(child);
	rdmaproxy__close_tree_fd(entry->fd);
	free(entry->children);
	free(entry->gids);
	free(entry->data);
	free(entry->path);
}

void rdmaproxy_snapshot_free(struct rdmaproxy_snapshot *snapshot)
{
	if (!snapshot)
		return;
	free_entry(&snapshot->root);
	free(snapshot->devices);
	free(snapshot);
}
