/* SPDX-License-Identifier: MIT */
/* A snapshot's contents: a tree of entries with the layout of the source. It holds every child of
 * each directory that the collector listed, but only the entries marked `is_included` are part of
 * the snapshot. */
#ifndef SNAPSHOT_TREE_H
#define SNAPSHOT_TREE_H

#include <sys/stat.h>

#include "snapshot/devices.h"
#include "util/util.h"

enum {
	ATTRIBUTE_SIZE = 4096, /* st_size of a sysfs file, and the limit for a live file */
	VALUE_SIZE = 128       /* holds a file of one value */
};

enum content_type {
	CONTENT_FIXED,
	CONTENT_LIVE, /* this and the following are read from the source on each access */
	CONTENT_GID,
	CONTENT_GID_ATTRIBUTE
};

struct tree_entry {
	char *path;       /* from the root */
	const char *name; /* the last component of `path` */
	struct tree_entry *parent;
	struct tree_entry *children; /* in strverscmp() order */
	char *data;                  /* a fixed file's bytes or a link's target, and a NUL */
	size_t size;                 /* the number of children or bytes */
	uint64_t inode;
	mode_t mode;
	int fd; /* of a directory with live files below it; otherwise -1 */
	enum content_type content;
	bool is_loaded;
	bool may_have_crlf; /* a text file that is not on the host's own sysfs */
	bool is_included;
	bool is_gpu; /* a link in bus/pci/devices that the embedder named */
	const struct snapshot_device *device; /* if set, the entry disappears with this device */
	struct tree_entry *uverbs_node;       /* of a link in class/infiniband */
	struct tree_entry *netdev;            /* of a port */

	/* If set, the entry is visible only if the address policy allows one of that entry's
	 * `gids`. */
	const struct tree_entry *upper_netdev;
	uint8_t (*gids)[16];
	size_t gid_count;
};

struct rdmaproxy_snapshot {
	struct tree_entry root;
	struct snapshot_device *devices;
	size_t device_count;
	struct snapshot_node cm; /* its name is empty if there is none */
	uint64_t shares_netns;
	bool is_live; /* taken from this host's own sysfs */
};

#define FOR_EACH_CHILD(child, directory)                                               \
	for (struct tree_entry * (child) = (directory) ? (directory)->children : NULL; \
	     (child) && (child) < (directory)->children + (directory)->size; (child)++)

/* `visit` runs for each entry on a path. If it returns false, the walk fails with -ENOENT. */
struct tree_walker {
	bool (*visit)(void *opaque, struct tree_entry *entry);
	void *opaque;
};

struct tree_entry *rdmaproxy__find_child(const struct tree_entry *directory, const char *name);

/*
 * Resolves `path` as the kernel would, except that an absolute link, or ".." at the root, gives
 * -ENOENT.
 */
int rdmaproxy__walk_tree(const struct tree_walker *walker, const struct tree_entry *from,
			 const char *path, bool follows_last_link, struct tree_entry **found);

/* Returns the included entry at `path`, or NULL. `from` may be NULL. */
struct tree_entry *rdmaproxy__find_entry(const struct tree_entry *from, const char *path);

/* Replaces each CR LF in `text` with LF. Returns the new length. */
size_t rdmaproxy__convert_crlf(char *text, size_t length);

/* Reads a file, or a link's target. */
ssize_t rdmaproxy__read_entry(const struct tree_entry *entry, void *data, size_t buffer_size);

/*
 * Reads the first line of the file at `path`, without trailing space. On failure `text` is empty.
 */
int rdmaproxy__read_entry_line(const struct tree_entry *from, const char *path,
			       char text[VALUE_SIZE]);

/* Reads the number that starts such a line, as in "4: ACTIVE" or "0x1c". On failure *value is 0. */
int rdmaproxy__read_entry_number(const struct tree_entry *from, const char *path, uint64_t *value);

/* Parses a GUID, or the subnet prefix with which a GID starts. */
bool rdmaproxy__parse_guid(const char *text, uint64_t *value);
bool rdmaproxy__parse_gid(const char *text, uint8_t gid[16]);

/* Returns a port's directory, or NULL. */
struct tree_entry *rdmaproxy__get_port_directory(const struct snapshot_device *device,
						 uint32_t port);

/* Distinguishes a lack of memory or descriptors from an error that describes the tree. */
static inline bool is_resource_exhaustion(ssize_t error)
{
	return error == -ENOMEM || error == -EMFILE || error == -ENFILE;
}

#endif
