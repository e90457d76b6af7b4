/* SPDX-License-Identifier: MIT */
/* Finding and reading the entries of a snapshot. */
#include "snapshot/tree.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/filesystem.h"

enum {
	MAX_LINKS = 40 /* in one path, as in Linux */
};

static int compare_name(const void *name, const void *entry)
{
	return strverscmp(name, ((const struct tree_entry *)entry)->name);
}

struct tree_entry *rdmaproxy__find_child(const struct tree_entry *directory, const char *name)
{
	if (!directory || !directory->children)
		return NULL;
	return bsearch(name, directory->children, directory->size, sizeof(*directory),
		       compare_name);
}

static int walk_component(const struct tree_walker *walker, struct tree_entry **current,
			  const char *start, size_t length)
{
	char name[NAME_MAX + 1];

	if (!S_ISDIR((*current)->mode))
		return -ENOTDIR;
	if (length > NAME_MAX)
		return -ENAMETOOLONG;
	*(char *)mempcpy(name, start, length) = '\0';
	if (strcmp(name, "..") == 0)
		*current = (*current)->parent;
	else if (length > 0 && strcmp(name, ".") != 0)
		*current = rdmaproxy__find_child(*current, name);
	return *current && walker->visit(walker->opaque, *current) ? 0 : -ENOENT;
}

static int walk_path(const struct tree_walker *walker, struct tree_entry **current,
		     const char *path, bool follows_last_link, unsigned int *link_count)
{
	int error;

	do {
		const size_t length = strcspn(path, "/");

		error = walk_component(walker, current, path, length);
		path += length;
		if (!error && S_ISLNK((*current)->mode) && (follows_last_link || *path)) {
			const char *target = (*current)->data;

			if (++*link_count > MAX_LINKS)
				return -ELOOP;
			*current = (*current)->parent;
			error = *target == '/'
					? -ENOENT
					: walk_path(walker, current, target, true, link_count);
		}
	} while (!error && *path++);
	return error;
}

int rdmaproxy__walk_tree(const struct tree_walker *walker, const struct tree_entry *from,
			 const char *path, bool follows_last_link, struct tree_entry **found)
{
	unsigned int link_count = 0;
	int error = -ENOENT;

	*found = (struct tree_entry *)from;
	if (from && walker->visit(walker->opaque, *found))
		error = walk_path(walker, found, path, follows_last_link, &link_count);
	if (error)
		*found = NULL;
	return error;
}

static bool is_entry_included(void *opaque, struct tree_entry *entry)
{
	(void)opaque;
	return entry->is_included;
}

struct tree_entry *rdmaproxy__find_entry(const struct tree_entry *from, const char *path)
{
	struct tree_entry *found;

	rdmaproxy__walk_tree(&(struct tree_walker){ is_entry_included, NULL }, from, path, true,
			     &found);
	return found;
}

size_t rdmaproxy__convert_crlf(char *text, size_t length)
{
	size_t new_length = 0;

	for (size_t i = 0; i < length; i++)
		if (text[i] != '\r' || i + 1 == length || text[i + 1] != '\n')
			text[new_length++] = text[i];
	return new_length;
}

static ssize_t read_live_file(const struct tree_entry *entry, char text[ATTRIBUTE_SIZE])
{
	const struct tree_entry *open_ancestor = entry;
	ssize_t length;

	while (open_ancestor->fd < 0)
		open_ancestor = open_ancestor->parent;
	length = rdmaproxy__read_tree_file(open_ancestor->fd,
					   entry->path + strlen(open_ancestor->path) + 1, text,
					   ATTRIBUTE_SIZE);
	if (length > 0 && entry->may_have_crlf)
		length = rdmaproxy__convert_crlf(text, length);
	/* A saved snapshot records a read that the kernel refused as an empty file. */
	return length ? length : -EINVAL;
}

ssize_t rdmaproxy__read_entry(const struct tree_entry *entry, void *data, size_t buffer_size)
{
	const bool is_fixed = entry->content == CONTENT_FIXED;
	char live_text[ATTRIBUTE_SIZE];
	ssize_t length;

	if (S_ISDIR(entry->mode))
		return -EISDIR;
	if (buffer_size == 0)
		return 0;
	length = is_fixed ? (ssize_t)entry->size : read_live_file(entry, live_text);
	if (length < 0)
		return length;
	length = MIN(buffer_size, (size_t)length);
	memcpy(data, is_fixed ? entry->data : live_text, length);
	return length;
}

int rdmaproxy__read_entry_line(const struct tree_entry *from, const char *path,
			       char text[VALUE_SIZE])
{
	const struct tree_entry *entry = rdmaproxy__find_entry(from, path);
	const ssize_t result = entry ? rdmaproxy__read_entry(entry, text, VALUE_SIZE - 1) : -ENOENT;
	size_t length;

	text[MAX(result, 0)] = '\0';
	length = strcspn(text, "\n");
	while (length > 0 && isspace((uint8_t)text[length - 1]))
		length--;
	text[length] = '\0';
	return MIN(result, 0);
}

int rdmaproxy__read_entry_number(const struct tree_entry *from, const char *path, uint64_t *value)
{
	char text[VALUE_SIZE];
	const int error = rdmaproxy__read_entry_line(from, path, text);
	char *end;

	*value = strtoull(text, &end, 0);
	return error || end > text ? error : -EINVAL;
}

bool rdmaproxy__parse_guid(const char *text, uint64_t *value)
{
	uint16_t part[4] = { 0 };
	const int part_count =
		sscanf(text, "%4hx:%4hx:%4hx:%4hx", part, part + 1, part + 2, part + 3);

	*value = 0;
	for (size_t i = 0; i < ARRAY_SIZE(part); i++)
		*value = *value << 16 | part[i];
	return part_count == ARRAY_SIZE(part);
}

bool rdmaproxy__parse_gid(const char *text, uint8_t gid[16])
{
	char word[VALUE_SIZE];

	snprintf(word, sizeof(word), "%.*s", (int)strcspn(text, " \r\n"), text);
	return inet_pton(AF_INET6, word, gid) == 1;
}
