/* SPDX-License-Identifier: MIT */
/* Parses /proc/TID/maps and /proc/TID/smaps. */
#include "shadow.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	/* The kernel formats only the VMAs that a read asks for, so a short buffer is cheaper. */
	SINGLE_VMA_BUFFER_SIZE = 128,
	KIB = 1024,
};

struct maps_reader {
	FILE *stream;
	enum maps_file file;
	char *line;
	size_t line_size;
};

static const struct {
	const char *mnemonic;
	enum vm_flag flag;
} vm_flag_names[] = {
	{ " dc", VM_DONTCOPY },   { " dd", VM_DONTDUMP },  { " lo", VM_LOCKED },
	{ " wf", VM_WIPEONFORK }, { " hg", VM_HUGEPAGE },  { " nh", VM_NOHUGEPAGE },
	{ " nr", VM_NORESERVE },  { " gd", VM_GROWSDOWN },
};

static int open_reader(const struct task *task, enum maps_file file, struct maps_reader *reader)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", task->tid,
		 file == PROC_MAPS ? "maps" : "smaps");
	if (task->dead)
		return -ESRCH;
	*reader = (struct maps_reader){ .stream = fopen(path, "re"), .file = file };
	return reader->stream ? 0 : -errno;
}

static void close_reader(struct maps_reader *reader)
{
	free(reader->line);
	fclose(reader->stream);
}

/* Returns the text after `prefix`, or NULL if `text` does not start with it. */
static const char *skip_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* "start-end rwxp offset major:minor inode name" */
static void parse_header(char *text, struct mapping_info *info)
{
	*info = (struct mapping_info){ .start = strtoull(text, &text, 16) };
	info->end = strtoull(text + 1, &text, 16);
	info->protection = (text[1] == 'r' ? PROT_READ : 0) | (text[2] == 'w' ? PROT_WRITE : 0) |
			   (text[3] == 'x' ? PROT_EXEC : 0);
	info->is_shared = text[4] == 's';
	info->offset = strtoull(text + 5, &text, 16);
	info->inode = strtoull(text + 1 + strcspn(text + 1, " "), &text, 10);
	text += strspn(text, " ");
	info->is_file = info->inode != 0 && !skip_prefix(text, "/anon_hugepage ");
	info->is_segment = info->is_shared && skip_prefix(text, "/SYSV");
}

/* Returns true for the last line of a VMA. */
static bool parse_field(const char *text, struct mapping_info *info)
{
	const char *value;

	if ((value = skip_prefix(text, "KernelPageSize:")))
		info->page_size = strtoull(value, NULL, 10) * KIB;
	else if ((value = skip_prefix(text, "Rss:")) || (value = skip_prefix(text, "Swap:")))
		info->used_size += strtoull(value, NULL, 10) * KIB;
	else if ((value = skip_prefix(text, "ProtectionKey:")))
		info->protection_key = (int)strtol(value, NULL, 10);
	if (!(value = skip_prefix(text, "VmFlags:")))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(vm_flag_names); i++)
		if (strstr(value, vm_flag_names[i].mnemonic))
			info->flags |= vm_flag_names[i].flag;
	info->used_size += strstr(value, " gu") != NULL;
	return true;
}

static bool read_line(struct maps_reader *reader)
{
	return getline(&reader->line, &reader->line_size, reader->stream) > 0;
}

static bool read_mapping(struct maps_reader *reader, struct mapping_info *info)
{
	bool is_complete = reader->file == PROC_MAPS;

	if (!read_line(reader))
		return false;
	parse_header(reader->line, info);
	while (!is_complete && read_line(reader))
		is_complete = parse_field(reader->line, info);
	return is_complete;
}

int read_next_mapping(const struct task *task, enum maps_file file, uint64_t address,
		      struct mapping_info *info)
{
	char buffer[SINGLE_VMA_BUFFER_SIZE * 8];
	struct maps_reader reader;
	bool is_found;
	int error = open_reader(task, file, &reader);

	if (error)
		return error;
	setvbuf(reader.stream, buffer, _IOFBF,
		file == PROC_MAPS ? SINGLE_VMA_BUFFER_SIZE : sizeof(buffer));
	while ((is_found = read_mapping(&reader, info)) && info->end <= address)
		continue;
	close_reader(&reader);
	return is_found ? 0 : -EFAULT;
}

int read_shared_mappings(const struct task *task, enum maps_file file, struct mapping_list *list)
{
	struct mapping_info info = { 0 };
	struct maps_reader reader;
	size_t capacity = 0;
	int error = open_reader(task, file, &reader);

	*list = (struct mapping_list){ 0 };
	if (error)
		return error;
	while (read_mapping(&reader, &info)) {
		if (!info.is_shared)
			continue;
		if (list->count == capacity) {
			capacity = 2 * capacity + 16;
			void *items = reallocarray(list->items, capacity, sizeof(info));
			if (!items)
				break;
			list->items = items;
		}
		list->items[list->count++] = info;
	}
	/* A task that is being killed lists nothing. */
	error = !feof(reader.stream) ? -ENOMEM : info.end ? 0 : -ESRCH;
	close_reader(&reader);
	return error;
}
