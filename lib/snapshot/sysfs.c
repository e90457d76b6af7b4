/* SPDX-License-Identifier: MIT */
/* A guest's /sys: the snapshot without revoked or removed devices, and without others' GIDs. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/gid.h"
#include "snapshot/tree.h"

static const char empty_gid[] = "0000:0000:0000:0000:0000:0000:0000:0000\n";

static bool has_allowed_gid(const struct rdmaproxy *proxy, const struct tree_entry *netdev)
{
	for (size_t i = 0; i < netdev->gid_count; i++)
		if (rdmaproxy__match_prefix_list(&proxy->addresses, netdev->gids[i]))
			return true;
	return false;
}

static bool is_visible(void *opaque, struct tree_entry *entry)
{
	const struct rdmaproxy *proxy = opaque;

	if (entry->upper_netdev && !has_allowed_gid(proxy, entry->upper_netdev))
		return false;
	if (!entry->device)
		return entry->is_included;
	return !proxy->devices[entry->device - proxy->snapshot->devices].revoked &&
	       !rdmaproxy__is_device_removed(entry->device);
}

static int find_visible_entry(struct rdmaproxy *proxy, const char *path, bool follows_last_link,
			      struct tree_entry **found)
{
	if (strnlen(path, PATH_MAX) == PATH_MAX)
		return -ENAMETOOLONG;
	return rdmaproxy__walk_tree(&(struct tree_walker){ is_visible, proxy },
				    &proxy->snapshot->root, path, follows_last_link, found);
}

static void describe_entry(const struct tree_entry *entry,
			   struct rdmaproxy_sysfs_entry *description)
{
	*description = (struct rdmaproxy_sysfs_entry){ .mode = entry->mode, .inode = entry->inode };
	snprintf(description->name, sizeof(description->name), "%s", entry->name);
	if (S_ISLNK(entry->mode))
		description->size = entry->size;
	else if (S_ISREG(entry->mode))
		description->size = MAX(entry->size, ATTRIBUTE_SIZE);
}

int rdmaproxy_sysfs_lookup(struct rdmaproxy *proxy, const char *path,
			   struct rdmaproxy_sysfs_entry *entry)
{
	struct tree_entry *found;
	const int error = find_visible_entry(proxy, path, false, &found);

	if (!error)
		describe_entry(found, entry);
	return error;
}

int64_t rdmaproxy_sysfs_list_entries(struct rdmaproxy *proxy, const char *path, uint64_t *position,
				     struct rdmaproxy_sysfs_entry *entries, size_t max_count)
{
	size_t count = 0;
	struct tree_entry *directory;
	const int error = find_visible_entry(proxy, path, true, &directory);

	if (error)
		return error;
	if (!S_ISDIR(directory->mode))
		return -ENOTDIR;
	while (count < max_count && *position < directory->size) {
		struct tree_entry *child = &directory->children[(*position)++];

		if (is_visible(proxy, child))
			describe_entry(child, &entries[count++]);
	}
	return (int64_t)count;
}

int rdmaproxy_sysfs_list(struct rdmaproxy *proxy, const char *path, uint64_t *position,
			 struct rdmaproxy_sysfs_entry *entry)
{
	return (int)rdmaproxy_sysfs_list_entries(proxy, path, position, entry, 1);
}

/* `file` is ports/PORT/gids/INDEX or ports/PORT/gid_attrs/ATTRIBUTE/INDEX. */
static int read_entry_gid(struct rdmaproxy *proxy, const struct tree_entry *file,
			  uint8_t gid[GID_SIZE])
{
	const struct tree_entry *port =
		file->content == CONTENT_GID ? file->parent->parent : file->parent->parent->parent;
	const struct snapshot_device *host = port->parent->parent->device;

	return rdmaproxy__read_visible_gid(proxy, &proxy->devices[host - proxy->snapshot->devices],
					   strtoul(port->name, NULL, 10),
					   strtoul(file->name, NULL, 10), gid);
}

/*
 * A hidden GID reads as an empty slot does: as zeros, with attributes that give EINVAL. The host
 * can reuse the slot at any time, so it is checked both before and after the file is read.
 */
static int64_t read_gid_file(struct rdmaproxy *proxy, const struct tree_entry *file, void *data,
			     size_t size)
{
	uint8_t gid_before[GID_SIZE], gid_after[GID_SIZE];
	char text[VALUE_SIZE];
	int error = read_entry_gid(proxy, file, gid_before);
	ssize_t length = rdmaproxy__read_entry(file, text, sizeof(text));

	if (length < 0)
		return length;
	if (!error)
		error = read_entry_gid(proxy, file, gid_after);
	if (is_resource_exhaustion(error))
		return error;
	if (error || memcmp(gid_before, gid_after, GID_SIZE) != 0) {
		if (file->content == CONTENT_GID_ATTRIBUTE)
			return -EINVAL;
		length = snprintf(text, sizeof(text), "%s", empty_gid);
	}
	memcpy(data, text, MIN(size, (size_t)length));
	return MIN(size, (size_t)length);
}

int64_t rdmaproxy_sysfs_read(struct rdmaproxy *proxy, const char *path, void *data, size_t size)
{
	const bool has_filter =
		proxy->addresses.count || rdmaproxy__is_snapshot_live(proxy->snapshot);
	struct tree_entry *file;
	const int error = find_visible_entry(proxy, path, false, &file);

	if (error)
		return error;
	if (has_filter && size > 0 &&
	    (file->content == CONTENT_GID || file->content == CONTENT_GID_ATTRIBUTE))
		return read_gid_file(proxy, file, data, size);
	return rdmaproxy__read_entry(file, data, size);
}
