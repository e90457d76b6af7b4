/* SPDX-License-Identifier: MIT */
/* The devices of a snapshot, as the rest of the library uses them. */
#ifndef SNAPSHOT_DEVICES_H
#define SNAPSHOT_DEVICES_H

#include <stdbool.h>
#include <sys/types.h>

#include <rdmaproxy/snapshot.h>

struct snapshot_node {
	char name[32];
	dev_t number;
	uint32_t abi;
};

/* The nldev attributes of a device that sysfs does not expose. */
enum device_attribute {
	DEVICE_ATTR_INDEX,
	DEVICE_ATTR_DRIVER_ID,
	DEVICE_ATTR_CAP_FLAGS,
	DEVICE_ATTR_DIM,
	DEVICE_ATTR_NAME_ASSIGN_TYPE,
	DEVICE_ATTR_COUNT
};

struct snapshot_device {
	char name[64];
	struct snapshot_node node; /* its uverbs node, with the driver's ABI version */
	uint32_t driver_id;
	char bus_driver[32]; /* the driver of its PCI function, such as "ib_qib"; may be empty */
	uint32_t index;      /* the kernel's, as netlink and rdma_cm give it */
	uint64_t node_guid;  /* in host order */
	uint32_t port_count;
	uint64_t attributes[DEVICE_ATTR_COUNT];
	bool is_in_manifest;          /* a saved snapshot's manifest has a line for it */
	struct tree_entry *directory; /* tree.h */
	struct tree_entry *node_directory;
};

size_t rdmaproxy__count_snapshot_devices(const struct rdmaproxy_snapshot *snapshot);
const struct snapshot_device *
rdmaproxy__get_snapshot_device(const struct rdmaproxy_snapshot *snapshot, size_t index);

/* The rdma_cm node; NULL if the host has none, or no device is granted. */
const struct snapshot_node *rdmaproxy__get_cm_node(const struct rdmaproxy_snapshot *snapshot);

/*
 * Returns false once the host has removed the device or moved it to another network namespace, even
 * if another device now has its name and node number.
 */
bool rdmaproxy__is_device_present(const struct snapshot_device *device);

/* The negation, except that both return false if resource exhaustion prevents the check. */
bool rdmaproxy__is_device_removed(const struct snapshot_device *device);

/* Returns whether the snapshot was taken from this host's own sysfs. */
bool rdmaproxy__is_snapshot_live(const struct rdmaproxy_snapshot *snapshot);

/* Each returns true if the port's link layer cannot be read. iWARP is Ethernet, but not RoCE. */
bool rdmaproxy__has_ethernet_link_layer(const struct snapshot_device *device, uint32_t port);
bool rdmaproxy__is_roce_port(const struct snapshot_device *device, uint32_t port);

size_t rdmaproxy__count_gid_slots(const struct snapshot_device *device, uint32_t port);

/* Reads a GID's current value, with no policy applied. An empty slot gives zeros. */
int rdmaproxy__read_sysfs_gid(const struct snapshot_device *device, uint32_t port, uint32_t index,
			      uint8_t gid[16]);

enum {
	GID_ATTRIBUTE_SIZE = 128
};

/* Reads gid_attrs/`attribute`/`index`. `text` is empty for an empty slot, which is no error. */
int rdmaproxy__read_gid_attribute(const struct snapshot_device *device, uint32_t port,
				  const char *attribute, uint32_t index,
				  char text[GID_ATTRIBUTE_SIZE]);

#endif
