/* SPDX-License-Identifier: MIT */
/* The state of rdmaproxy_snapshot_take(), which copies entries from a source tree into a snapshot.
 * Every function accepts a NULL entry, and a missing path is not an error. */
#ifndef SNAPSHOT_COLLECTOR_H
#define SNAPSHOT_COLLECTOR_H

#include "snapshot/tree.h"

#define MANIFEST_NAME "rdmaproxy-snapshot"

/* An empty file in each otherwise empty directory of a saved snapshot, which git would drop. */
#define PLACEHOLDER_NAME ".keep"

enum {
	FORMAT_VERSION = 1
};

struct collector {
	struct rdmaproxy_snapshot *snapshot;
	struct tree_entry *root;
	const char *path;
	int fd;
	bool is_saved;                             /* the source has a manifest */
	bool is_live;                              /* the source is the host's own sysfs */
	const struct tree_entry *cached_directory; /* the last directory that was opened */
	int cached_fd;
	const char *netns_path; /* the guest's network namespace; NULL for the caller's */
	struct interface_gid *interface_gids; /* of that namespace; loaded on first use */
	size_t interface_gid_count;
	bool has_interface_gids;
	char *buffer;
	size_t allocated_bytes;
	uint64_t last_inode;
	int error; /* the first failure, after which nothing more is loaded */
	struct rdmaproxy_reason *reason;
};

/* Records a failure and its reason, unless one is recorded already. */
#define SET_ERROR(collector, code, ...)                                            \
	((void)((collector)->error || ((collector)->error = rdmaproxy__set_reason( \
					       (collector)->reason, code, __VA_ARGS__))))

/* collector.c */

/* Allocates an empty collector->snapshot. Close the collector even if this sets its error. */
void rdmaproxy__open_collector(struct collector *collector, const char *path,
			       struct rdmaproxy_reason *reason);
void rdmaproxy__close_collector(struct collector *collector);

/* Loads the entry at `path`, following links, without including it in the snapshot. */
struct tree_entry *rdmaproxy__load_path(struct collector *collector, struct tree_entry *from,
					const char *path);

/* Likewise loads a file, and returns its text, or "" if there is none. */
const char *rdmaproxy__load_text(struct collector *collector, struct tree_entry *from,
				 const char *path);

/* Includes the directory at `path` in the snapshot, with every link that leads to it. */
struct tree_entry *rdmaproxy__include_directory(struct collector *collector,
						struct tree_entry *from, const char *path);

/*
 * Includes the entries that match any of the shell `patterns`, which are separated by spaces. A
 * link includes its target directory without that directory's contents, and patterns do not descend
 * through it.
 */
void rdmaproxy__include_matches(struct collector *collector, struct tree_entry *directory,
				const char *patterns, enum content_type content);

/* topology.c */

/* Includes `directory`, and the PCI functions and buses from it up to the root. */
void rdmaproxy__collect_pci_ancestors(struct collector *collector, struct tree_entry *directory);
void rdmaproxy__collect_pci_siblings(struct collector *collector,
				     const struct tree_entry *function);
void rdmaproxy__collect_gpu(struct collector *collector, const char *address);
void rdmaproxy__collect_pci_id(struct collector *collector, const char *id);

void rdmaproxy__collect_numa_and_dmi(struct collector *collector);

/* netdevs.c */

/* Returns whether the guest's interface `name` is on the device at `device_link`. */
bool rdmaproxy__has_netdev(struct collector *collector, struct tree_entry *device_link,
			   const char *name);
void rdmaproxy__collect_port_netdevs(struct collector *collector, struct snapshot_device *device);

/* Includes the guest's other interfaces that GIDs name. Call it after every port has its netdev. */
void rdmaproxy__collect_upper_netdevs(struct collector *collector, struct snapshot_device *device);

/* nldev_attributes.c */

struct device_attribute_spec {
	const char *name; /* in the manifest */
	uint16_t attribute;
	uint8_t size;
};

extern const struct device_attribute_spec rdmaproxy__device_attribute_specs[DEVICE_ATTR_COUNT];

void rdmaproxy__query_device_attributes(struct collector *collector);
void rdmaproxy__infer_device_attributes(struct collector *collector);

/* Returns whether the port's netdev is in the caller's network namespace. */
bool rdmaproxy__has_port_netdev(struct collector *collector, struct snapshot_device *device,
				uint32_t port);

/* manifest.c */

/* Fails if the links of a saved snapshot were replaced by copies of their targets, or by text. */
void rdmaproxy__check_saved_links(struct collector *collector);

/* Fails unless the manifest is text and has a supported version. */
void rdmaproxy__check_manifest_version(struct collector *collector);

/*
 * Sets the devices' attributes from the manifest. With `with_gpus`, includes the GPUs that it
 * lists.
 */
void rdmaproxy__load_manifest(struct collector *collector, bool with_gpus);

#endif
