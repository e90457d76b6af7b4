/* SPDX-License-Identifier: MIT */
/* Loads entries from the source tree on demand. Links are resolved in the loaded tree, never by the
 * host, and only names from a directory listing are opened, so no path leaves the root. */
#include "snapshot/collector.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/filesystem.h"

enum {
	MAX_FILE_MIB = 1,
	MAX_SNAPSHOT_MIB = 256,
	MIB = 1 << 20,
	MAX_PATH = 1024,
	PUBLIC_CONFIG_SIZE = 64 /* the PCI configuration space that any user may read */
};

static void check_exhaustion(struct collector *collector, const struct tree_entry *entry,
			     ssize_t result)
{
	if (is_resource_exhaustion(result))
		SET_ERROR(collector, result, "%s/%s: %s", collector->path, entry->path,
			  strerror(-result));
}

static void *allocate_zeroed(struct collector *collector, size_t size)
{
	void *memory = NULL;

	collector->allocated_bytes += size;
	if (collector->allocated_bytes > (size_t)MAX_SNAPSHOT_MIB * MIB)
		SET_ERROR(collector, -EFBIG, "%s: the snapshot would exceed %d MiB",
			  collector->path, MAX_SNAPSHOT_MIB);
	if (!collector->error)
		memory = calloc(1, size);
	if (!memory)
		SET_ERROR(collector, -ENOMEM, OUT_OF_MEMORY);
	return memory;
}

static int open_directory(struct collector *collector, const struct tree_entry *directory)
{
	if (collector->cached_directory != directory) {
		rdmaproxy__close_tree_fd(collector->cached_fd);
		collector->cached_directory = directory;
		collector->cached_fd = rdmaproxy__open_tree_path(collector->fd, directory->path);
	}
	return collector->cached_fd;
}

/* The only binary file of a snapshot. */
static bool is_pci_config(const char *name)
{
	return strcmp(name, "config") == 0;
}

static void add_child(struct collector *collector, struct tree_entry *directory,
		      const struct dirent *found)
{
	const size_t prefix = directory->parent ? strlen(directory->path) + 1 : 0;
	const size_t size = prefix + strlen(found->d_name) + 1;
	const mode_t type = DTTOIF(found->d_type);
	char *path;

	if ((!S_ISDIR(type) && !S_ISREG(type) && !S_ISLNK(type)) ||
	    strcmp(found->d_name, PLACEHOLDER_NAME) == 0)
		return;
	if (size > MAX_PATH)
		SET_ERROR(collector, -ENAMETOOLONG, "%s: a path is longer than %d bytes: %s",
			  collector->path, MAX_PATH, directory->path);
	path = allocate_zeroed(collector, size);
	if (!path)
		return;
	snprintf(path, size, "%s%s%s", directory->path, prefix ? "/" : "", found->d_name);
	directory->children[directory->size++] = (struct tree_entry){
		.path = path,
		.name = path + prefix,
		.parent = directory,
		.may_have_crlf =
			!collector->is_live && S_ISREG(type) && !is_pci_config(found->d_name),
		.inode = ++collector->last_inode,
		.mode = type | (S_ISDIR(type) ? 0755 : (S_ISLNK(type) ? 0777 : 0444)),
		.fd = -1,
	};
}

static ssize_t load_directory(struct collector *collector, struct tree_entry *directory)
{
	const int fd = open_directory(collector, directory);
	struct dirent **list = NULL;
	const int count = fd < 0 ? fd : rdmaproxy__list_tree_directory(fd, &list);

	if (count > 0)
		directory->children = allocate_zeroed(collector, count * sizeof(*directory));
	for (int i = 0; i < count; i++) {
		if (directory->children)
			add_child(collector, directory, list[i]);
		free(list[i]);
	}
	free(list);
	return count;
}

static ssize_t load_data(struct collector *collector, struct tree_entry *entry)
{
	const size_t limit = (size_t)MAX_FILE_MIB * MIB;
	const size_t buffer_size = is_pci_config(entry->name) ? PUBLIC_CONFIG_SIZE : limit + 1;
	const int fd = open_directory(collector, entry->parent);
	ssize_t length = fd;

	if (fd >= 0 && S_ISLNK(entry->mode))
		length = rdmaproxy__read_tree_link(fd, entry->name, collector->buffer, PATH_MAX);
	else if (fd >= 0)
		length = rdmaproxy__read_tree_file(fd, entry->name, collector->buffer, buffer_size);
	if (length < 0)
		return length;
	if ((size_t)length > limit)
		SET_ERROR(collector, -EFBIG, "%s/%s is longer than %d MiB", collector->path,
			  entry->path, MAX_FILE_MIB);
	if (entry->may_have_crlf)
		length = rdmaproxy__convert_crlf(collector->buffer, length);
	entry->data = allocate_zeroed(collector, length + 1);
	if (entry->data) {
		memcpy(entry->data, collector->buffer, length);
		entry->size = length;
	}
	return length;
}

static bool load_entry(void *opaque, struct tree_entry *entry)
{
	struct collector *collector = opaque;

	if (!entry->is_loaded && !collector->error) {
		const ssize_t result = S_ISDIR(entry->mode) ? load_directory(collector, entry)
							    : load_data(collector, entry);

		check_exhaustion(collector, entry, result);
		entry->is_loaded = result >= 0;
	}
	return entry->is_loaded && !collector->error;
}

static bool mark_included(void *opaque, struct tree_entry *entry)
{
	(void)opaque;
	for (; entry && !entry->is_included; entry = entry->parent)
		entry->is_included = true;
	return true;
}

struct tree_entry *rdmaproxy__load_path(struct collector *collector, struct tree_entry *from,
					const char *path)
{
	struct tree_entry *found;

	rdmaproxy__walk_tree(&(struct tree_walker){ load_entry, collector }, from, path, true,
			     &found);
	return found;
}

const char *rdmaproxy__load_text(struct collector *collector, struct tree_entry *from,
				 const char *path)
{
	const struct tree_entry *file = rdmaproxy__load_path(collector, from, path);

	return file && S_ISREG(file->mode) ? file->data : "";
}

struct tree_entry *rdmaproxy__include_directory(struct collector *collector,
						struct tree_entry *from, const char *path)
{
	struct tree_entry *found = rdmaproxy__load_path(collector, from, path);

	if (!found || !S_ISDIR(found->mode) || !found->parent)
		return NULL;
	rdmaproxy__walk_tree(&(struct tree_walker){ mark_included, NULL }, from, path, true,
			     &found);
	return found;
}

/* Only these links can lead to a directory that is saved empty. */
static void check_dangling_link(struct collector *collector, const struct tree_entry *link)
{
	if (collector->is_saved && S_ISLNK(link->mode) && link->data && link->data[0] != '/' &&
	    (strcmp(link->name, "driver") == 0 || strcmp(link->name, "iommu_group") == 0 ||
	     strcmp(link->name, "subsystem") == 0))
		SET_ERROR(collector, -EINVAL,
			  "%s/%s is a dangling link to %s: create that empty directory, which git "
			  "does not store",
			  collector->path, link->path, link->data);
}

static void include_entry(struct collector *collector, struct tree_entry *entry,
			  enum content_type content)
{
	if (!S_ISREG(entry->mode)) {
		if (!rdmaproxy__include_directory(collector, entry->parent, entry->name))
			check_dangling_link(collector, entry);
	} else if (content != CONTENT_FIXED || load_entry(collector, entry)) {
		entry->content = MAX(entry->content, content);
		mark_included(NULL, entry);
	}
}

static void include_pattern(struct collector *collector, struct tree_entry *directory,
			    const char *pattern, enum content_type content)
{
	const int length = strcspn(pattern, "/ ");
	char name[VALUE_SIZE];

	if (!S_ISDIR(directory->mode) || !load_entry(collector, directory))
		return;
	snprintf(name, sizeof(name), "%.*s", length, pattern);
	FOR_EACH_CHILD(child, directory) {
		if (fnmatch(name, child->name, 0) != 0)
			continue;
		if (pattern[length] == '/')
			include_pattern(collector, child, pattern + length + 1, content);
		else
			include_entry(collector, child, content);
	}
}

void rdmaproxy__include_matches(struct collector *collector, struct tree_entry *directory,
				const char *patterns, enum content_type content)
{
	if (!directory || !directory->parent || !S_ISDIR(directory->mode))
		return;
	if (content != CONTENT_FIXED && directory->fd < 0) {
		directory->fd = rdmaproxy__open_tree_path(collector->fd, directory->path);
		check_exhaustion(collector, directory, directory->fd);
		if (directory->fd < 0)
			return;
	}
	do {
		include_pattern(collector, directory, patterns, content);
		patterns += strcspn(patterns, " ");
	} while (*patterns++);
}

void rdmaproxy__open_collector(struct collector *collector, const char *path,
			       struct rdmaproxy_reason *reason)
{
	*collector = (struct collector){
		.path = path, .cached_fd = -1, .last_inode = 1, .reason = reason
	};
	collector->fd = rdmaproxy__open_tree_root(path, false);
	if (collector->fd < 0)
		SET_ERROR(collector, collector->fd, "%s: %s", path, strerror(-collector->fd));
	else
		collector->is_live = rdmaproxy__is_sysfs_tree(collector->fd);
	collector->buffer = allocate_zeroed(collector, (size_t)MAX_FILE_MIB * MIB + 1);
	collector->snapshot = allocate_zeroed(collector, sizeof(*collector->snapshot));
	if (!collector->snapshot)
		return;
	collector->snapshot->shares_netns = true;
	collector->root = &collector->snapshot->root;
	*collector->root = (struct tree_entry){
		.name = "", .inode = 1, .mode = S_IFDIR | 0755, .fd = -1, .is_included = true
	};
	collector->root->path = allocate_zeroed(collector, 1);
}

void rdmaproxy__close_collector(struct collector *collector)
{
	rdmaproxy__close_tree_fd(collector->cached_fd);
	rdmaproxy__close_tree_fd(collector->fd);
	free(collector->interface_gids);
	free(collector->buffer);
}
