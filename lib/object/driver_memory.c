/* SPDX-License-Identifier: MIT */
/* Reference counting for a driver's memory, and each file's tree of mmap offsets. */
#include "object/driver_memory.h"

#include <search.h>
#include <stdlib.h>

static int compare_offsets(const void *left, const void *right)
{
	return COMPARE(((const struct mmap_offset *)left)->offset,
		       ((const struct mmap_offset *)right)->offset);
}

struct driver_memory *rdmaproxy__alloc_driver_memory(struct rdmaproxy_file *file)
{
	struct driver_memory *memory = malloc(sizeof(*memory));

	if (memory)
		*memory = (struct driver_memory){ .file = file, .references = 1 };
	return memory;
}

void rdmaproxy__put_driver_memory(struct driver_memory *memory)
{
	if (!memory || --memory->references)
		return;
	rdmaproxy__uncharge(memory->file->proxy, RDMAPROXY_QUOTA_PINNED, memory->charged_bytes);
	free(memory);
}

void rdmaproxy__release_driver_memory(struct driver_memory *memory)
{
	if (!memory)
		return;
	pthread_mutex_lock(&memory->file->lock);
	for (struct mmap_offset *entry = memory->offsets;
	     entry < memory->offsets + memory->offset_count; entry++) {
		struct mmap_offset *const *node =
			tfind(entry, &memory->file->mmap_offsets, compare_offsets);

		if (node && *node == entry)
			tdelete(entry, &memory->file->mmap_offsets, compare_offsets);
	}
	pthread_mutex_unlock(&memory->file->lock);
	rdmaproxy__put_driver_memory(memory);
}

static int insert_offset(struct rdmaproxy_file *file, struct mmap_offset *entry)
{
	struct mmap_offset **node;

	pthread_mutex_lock(&file->lock);
	node = tsearch(entry, &file->mmap_offsets, compare_offsets);
	if (node && *node != entry && !(*node)->memory)
		free(*node);
	if (node)
		*node = entry;
	pthread_mutex_unlock(&file->lock);
	return node ? 0 : -ENOMEM;
}

int rdmaproxy__add_mmap_offset(struct driver_memory *memory, uint64_t offset,
			       enum rdmaproxy_memory_type type)
{
	if (memory->offset_count == RDMAPROXY_MAX_MMAP_OFFSETS)
		return -ENOMEM;
	memory->offsets[memory->offset_count] = (struct mmap_offset){ offset, type, memory };
	return insert_offset(memory->file, &memory->offsets[memory->offset_count++]);
}

int rdmaproxy__add_file_mmap_offset(struct rdmaproxy_file *file, uint64_t offset,
				    enum rdmaproxy_memory_type type)
{
	struct mmap_offset *entry = malloc(sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	*entry = (struct mmap_offset){ offset, type, NULL };
	if (insert_offset(file, entry) == 0)
		return 0;
	free(entry);
	return -ENOMEM;
}

int rdmaproxy__find_mmap_offset(struct rdmaproxy_file *file, uint64_t offset,
				struct driver_memory **memory)
{
	struct mmap_offset *const *node;
	int result;

	pthread_mutex_lock(&file->lock);
	node = tfind(&(struct mmap_offset){ .offset = offset }, &file->mmap_offsets,
		     compare_offsets);
	result = node ? (int)(*node)->type : -ENOENT;
	*memory = node ? (*node)->memory : NULL;
	if (*memory)
		(*memory)->references++;
	pthread_mutex_unlock(&file->lock);
	return result;
}

void rdmaproxy__free_mmap_offsets(struct rdmaproxy_file *file)
{
	tdestroy(file->mmap_offsets, free);
}
