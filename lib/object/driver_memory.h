/* SPDX-License-Identifier: MIT */
/*
 * Memory that a kernel driver allocates or exposes for one object: its quota charge, and the
 * offsets at which the guest can map it. The kernel keeps such memory for as long as a mapping of
 * it exists, so each mapping holds a reference, as the object does.
 */
#ifndef OBJECT_DRIVER_MEMORY_H
#define OBJECT_DRIVER_MEMORY_H

#include "core/file.h"

/* A node of file->mmap_offsets. */
struct mmap_offset {
	uint64_t offset;
	enum rdmaproxy_memory_type type;
	struct driver_memory *memory; /* NULL if the file owns the node */
};

struct driver_memory {
	struct rdmaproxy_file *file;
	_Atomic uint32_t references;
	uint32_t offset_count;
	uint64_t charged_bytes;
	struct mmap_offset offsets[RDMAPROXY_MAX_MMAP_OFFSETS];
};

/* Returns it with one reference, which is the object's, or NULL if out of memory. */
struct driver_memory *rdmaproxy__alloc_driver_memory(struct rdmaproxy_file *file);

/* Removes the offsets from the file and drops the object's reference. Accepts NULL. */
void rdmaproxy__release_driver_memory(struct driver_memory *memory);

/* Drops a mapping's reference. Accepts NULL. */
void rdmaproxy__put_driver_memory(struct driver_memory *memory);

/* Each replaces an earlier record of `offset`, which the kernel must have reused. */
int rdmaproxy__add_mmap_offset(struct driver_memory *memory, uint64_t offset,
			       enum rdmaproxy_memory_type type);
int rdmaproxy__add_file_mmap_offset(struct rdmaproxy_file *file, uint64_t offset,
				    enum rdmaproxy_memory_type type);

/* Returns the type recorded for `offset`, or -ENOENT. Sets *memory to a new reference, or to NULL.
 */
int rdmaproxy__find_mmap_offset(struct rdmaproxy_file *file, uint64_t offset,
				struct driver_memory **memory);

/* Frees the offsets that the file owns. Its objects must be freed first. */
void rdmaproxy__free_mmap_offsets(struct rdmaproxy_file *file);

#endif
