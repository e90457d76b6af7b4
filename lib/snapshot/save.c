/* SPDX-License-Identifier: MIT */
/* rdmaproxy_snapshot_save(): writes a snapshot as a directory tree and a manifest. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/filesystem.h"
#include "snapshot/collector.h"

static int save_manifest(const struct rdmaproxy_snapshot *snapshot, int directory)
{
	const struct tree_entry *functions =
		rdmaproxy__find_entry(&snapshot->root, "bus/pci/devices");
	char *text = NULL;
	size_t length = 0;
	FILE *stream = open_memstream(&text, &length);
	int error;

	if (!stream)
		return -ENOMEM;
	fprintf(stream, "version %d\nnetns %" PRIu64 "\n", FORMAT_VERSION, snapshot->shares_netns);
	for (size_t i = 0; i < snapshot->device_count; i++) {
		fprintf(stream, "device %s", snapshot->devices[i].node.name);
		for (size_t j = 0; j < DEVICE_ATTR_COUNT; j++)
			fprintf(stream,
				j == DEVICE_ATTR_CAP_FLAGS ? " %s=%#" PRIx64 : " %s=%" PRIu64,
				rdmaproxy__device_attribute_specs[j].name,
				snapshot->devices[i].attributes[j]);
		fputc('\n', stream);
	}
	FOR_EACH_CHILD(function, functions)
		if (function->is_gpu)
			fprintf(stream, "gpu %s\n", function->name);
	error = ferror(stream);
	if (fclose(stream) || error || !text)
		error = -ENOMEM;
	else
		error = rdmaproxy__create_tree_path(directory, MANIFEST_NAME, S_IFREG, text,
						    length);
	free(text);
	return error;
}

static int save_entry(const struct tree_entry *entry, int directory)
{
	char live_data[ATTRIBUTE_SIZE];
	ssize_t length;

	if (entry->content == CONTENT_FIXED)
		return rdmaproxy__create_tree_path(directory, entry->path, entry->mode, entry->data,
						   entry->size);
	length = rdmaproxy__read_entry(entry, live_data, sizeof(live_data));
	if (is_resource_exhaustion(length))
		return length;
	return rdmaproxy__create_tree_path(directory, entry->path, entry->mode, live_data,
					   MAX(length, 0));
}

/* Writes the path of a placeholder for `entry`. Returns false if it needs none. */
static bool get_placeholder_path(const struct tree_entry *entry, char path[PATH_MAX])
{
	FOR_EACH_CHILD(child, entry)
		if (child->is_included)
			return false;
	snprintf(path, PATH_MAX, "%s/" PLACEHOLDER_NAME, entry->path);
	return S_ISDIR(entry->mode);
}

static int save_placeholder(const struct tree_entry *entry, int directory)
{
	char path[PATH_MAX];

	return get_placeholder_path(entry, path)
		       ? rdmaproxy__create_tree_path(directory, path, S_IFREG, "", 0)
		       : 0;
}

static void remove_placeholder(const struct tree_entry *entry, int directory)
{
	char path[PATH_MAX];

	if (get_placeholder_path(entry, path))
		rdmaproxy__remove_tree_path(directory, path, S_IFREG);
}

static int save_children(const struct tree_entry *parent, int directory)
{
	int error = 0;

	FOR_EACH_CHILD(child, parent)
		if (child->is_included && !error) {
			error = save_entry(child, directory);
			if (!error)
				error = save_children(child, directory);
			if (!error)
				error = save_placeholder(child, directory);
		}
	return error;
}

static void remove_children(const struct tree_entry *parent, int directory)
{
	FOR_EACH_CHILD(child, parent)
		if (child->is_included) {
			remove_children(child, directory);
			remove_placeholder(child, directory);
			rdmaproxy__remove_tree_path(directory, child->path, child->mode);
		}
}

static int check_empty(int directory)
{
	struct dirent **list = NULL;
	const int count = rdmaproxy__list_tree_directory(directory, &list);

	for (int i = 0; i < count; i++)
		free(list[i]);
	free(list);
	return count > 0 ? -ENOTEMPTY : count;
}

int rdmaproxy_snapshot_save(const struct rdmaproxy_snapshot *snapshot, const char *directory,
			    struct rdmaproxy_reason *reason)
{
	const int fd = rdmaproxy__open_tree_root(directory, true);
	int error = fd < 0 ? fd : check_empty(fd);

	if (!error) {
		error = save_children(&snapshot->root, fd);
		if (!error)
			error = save_manifest(snapshot, fd);
		/* A partial snapshot would load as the sysfs tree of a smaller machine. */
		if (error) {
			remove_children(&snapshot->root, fd);
			rdmaproxy__remove_tree_path(fd, MANIFEST_NAME, S_IFREG);
		}
	}
	rdmaproxy__close_tree_fd(fd);
	if (error)
		rdmaproxy__set_reason(reason, error, "cannot save a snapshot in %s: %s", directory,
				      strerror(-error));
	return error;
}
