/* SPDX-License-Identifier: MIT */
/* A snapshot describes the granted devices and their position in the host's topology. It backs the
 * guest's /sys and its RDMA netlink. It is immutable, so threads and instances may share one. */
#ifndef RDMAPROXY_SNAPSHOT_H
#define RDMAPROXY_SNAPSHOT_H

#include <rdmaproxy/rdmaproxy.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rdmaproxy_snapshot_config {
	size_t size; /* sizeof(struct rdmaproxy_snapshot_config); it grows only at the end */

	/* A sysfs tree, or a directory that rdmaproxy_snapshot_save() wrote. Default: /sys. */
	const char *root;

	/*
	 * The devices, ending with NULL. Each is an RDMA device ("mlx5_0"), its node ("uverbs0" or
	 * "/dev/infiniband/uverbs0"), or an interface of the guest's network namespace that is on
	 * it ("eth0"). An empty list grants none, and a NULL list every usable device.
	 */
	const char *const *devices;

	/*
	 * PCI addresses of the guest's GPUs ("0000:3b:00.0"), ending with NULL. If the list is
	 * NULL, a saved snapshot includes the GPUs that it was taken with, and any other root none.
	 */
	const char *const *gpus;

	/*
	 * PCI vendor and device ids ("15b3:2100"), ending with NULL; may be NULL. Every function
	 * with one of them is included as a GPU is, such as the data direct function of a
	 * ConnectX-8.
	 */
	const char *const *pci_ids;

	/*
	 * As in struct rdmaproxy_config; NULL means the caller's namespace. The guest's
	 * /sys/class/net has that namespace's interfaces only if `root` is a sysfs that was mounted
	 * in it.
	 */
	const char *network_namespace;
};

/**
 * Takes a snapshot. Call this before confinement.
 *
 * The snapshot keeps descriptors for the files that are read live, such as port state.
 *
 * @config: the source and the devices; not referenced after the call
 * @snapshot: receives the snapshot, which the caller frees, or NULL on failure
 * @reason: receives the cause of a failure; may be NULL. After a success with no device list, it
 *   names each unusable device that was left out, with the cause, and is otherwise empty.
 *
 * @returns 0; -ENODEV if a named device or GPU is missing or unusable; -EINVAL if an interface is
 * on two devices, or the root is neither sysfs nor an intact saved snapshot; -ENOTSUP for a later
 * format version; -EFBIG or -ENAMETOOLONG past a limit of docs/snapshot.md; or the errno of a
 * failed system call.
 */
int rdmaproxy_snapshot_take(const struct rdmaproxy_snapshot_config *config,
			    struct rdmaproxy_snapshot **snapshot, struct rdmaproxy_reason *reason);

/**
 * Frees a snapshot and closes its descriptors.
 *
 * @snapshot: may be NULL. Every instance that uses it must have been destroyed.
 */
void rdmaproxy_snapshot_free(struct rdmaproxy_snapshot *snapshot);

/**
 * Writes a snapshot as a directory with the layout of sysfs. Call this before confinement.
 *
 * Live files are saved with their current contents. The directory can be mounted for a guest, or
 * used as the root of another snapshot.
 *
 * @snapshot: borrowed for this call
 * @directory: a path that is missing or an empty directory. A failure leaves it empty.
 * @reason: receives the cause of a failure; may be NULL
 *
 * @returns 0, -ENOTEMPTY, or the errno of a failed system call.
 */
int rdmaproxy_snapshot_save(const struct rdmaproxy_snapshot *snapshot, const char *directory,
			    struct rdmaproxy_reason *reason);

/* A granted device. */
struct rdmaproxy_device_info {
	char name[64];      /* "mlx5_0" */
	char node[32];      /* "uverbs0" */
	uint32_t driver_id; /* enum rdma_driver_id */
};

/**
 * Describes one of the granted devices.
 *
 * @snapshot: borrowed for this call
 * @index: from 0
 * @info: receives the description
 *
 * @returns 0, or -ENOENT if `index` is past the last device.
 */
int rdmaproxy_snapshot_device(const struct rdmaproxy_snapshot *snapshot, size_t index,
			      struct rdmaproxy_device_info *info);

/*
 * The guest's /sys is the snapshot without revoked or removed devices. A GID that the guest may not
 * use reads as an empty slot. In the functions below, `proxy` is the guest's instance and `path` is
 * relative to /sys, with "" for its root. Links inside a path are followed. Each can fail as path
 * resolution does: with -ENOENT, -ENOTDIR, -ELOOP or -ENAMETOOLONG.
 */

struct rdmaproxy_sysfs_entry {
	char name[256];
	uint32_t mode;  /* as st_mode: a directory, a regular file or a link */
	uint64_t size;  /* as st_size */
	uint64_t inode; /* nonzero, and stable for the life of the snapshot */
};

/**
 * Implements lstat().
 *
 * @entry: receives the description of `path`
 *
 * @returns 0 or a negative errno.
 */
int rdmaproxy_sysfs_lookup(struct rdmaproxy *proxy, const char *path,
			   struct rdmaproxy_sysfs_entry *entry);

/**
 * Reads one entry of the directory at `path`. "." and ".." are not listed.
 *
 * @position: 0 for the first entry; advanced past the one returned
 * @entry: receives the entry
 *
 * @returns 1, 0 at the end of the directory, or a negative errno.
 */
int rdmaproxy_sysfs_list(struct rdmaproxy *proxy, const char *path, uint64_t *position,
			 struct rdmaproxy_sysfs_entry *entry);

/**
 * Reads several entries of the directory at `path`, resolving it only once.
 *
 * @position: as for rdmaproxy_sysfs_list()
 * @entries: receives the entries
 * @max_count: the length of `entries`
 *
 * @returns the number of entries, which is below `max_count` only at the end, or a negative errno.
 */
int64_t rdmaproxy_sysfs_list_entries(struct rdmaproxy *proxy, const char *path, uint64_t *position,
				     struct rdmaproxy_sysfs_entry *entries, size_t max_count);

/**
 * Reads the file at `path` from its start, or the target of the link at `path`.
 *
 * @data: receives the bytes, with no NUL appended
 * @size: the size of `data`; longer contents are truncated
 *
 * @returns the number of bytes, -EISDIR, or for a live file the errno of the host's read().
 */
int64_t rdmaproxy_sysfs_read(struct rdmaproxy *proxy, const char *path, void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif
