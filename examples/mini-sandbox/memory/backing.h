/* SPDX-License-Identifier: MIT */
/* The memory behind a guest's shared mappings, as the supervisor reaches it. */
#ifndef BACKING_H
#define BACKING_H

#include "host_mapping.h"

#include <sys/queue.h>

enum {
	MIN_HUGE_PAGE_SIZE = 2 << 20
};

/* A sparse memfd that holds shadow ranges. Its offsets are allocated in order, and never reused. */
struct arena {
	atomic_uint references;
	int fd;
	struct host_mapping mapping;
	uint64_t used_length, page_size;
};

enum backing_kind {
	BACKING_SHADOW,  /* formerly private pages, migrated to an arena */
	BACKING_FILE,    /* a shared file mapping; anonymous shared memory gets a memfd */
	BACKING_SEGMENT, /* System V shared memory */
	BACKING_DEVICE,  /* a mapping of one of the library's files */
};

/* VMAs and pins hold references. */
struct backing {
	atomic_uint references, pin_count;
	enum backing_kind kind;

	/* Of the whole arena, file or segment, while it is pinned. It is empty at a limit. */
	struct host_mapping mapping;
	uint64_t page_size; /* of a shadow range or a file */

	struct arena *arena;     /* of a shadow range */
	uint64_t offset, length; /* of a shadow range in its arena; `length` also of a segment */
	int handle;              /* a file's or arena's descriptor, or a segment's id */
	bool is_writable;

	/* Of a device mapping, whose backing is the library's cookie. */
	struct rdmaproxy_mapping_token *token;
	LIST_HEAD(, vma) vmas; /* for the tracer */
};

/*
 * Allocates `length` bytes from `*arena`. If fewer than `contiguous_length` bytes are left there,
 * it first replaces `*arena` with a new one. Returns NULL, with a log line, at a resource limit.
 */
struct backing *backing_create_shadow(struct arena **arena, uint64_t page_size, uint64_t length,
				      uint64_t contiguous_length);

/* Takes over `fd`. The handle is negative if `fd` is, or if few descriptors are left. */
struct backing *backing_create_file(int fd);

struct backing *backing_create_segment(int id, uint64_t length);
struct backing *backing_create_device(void);

/* These accept NULL. */
void backing_put(struct backing *backing);
void arena_put(struct arena *arena);

/* Frees part of a shadow range. The host kernel keeps the pages that an MR has pinned. */
void backing_punch_hole(const struct backing *backing, uint64_t offset, uint64_t length);

/* A pin holds a reference, and keeps `mapping` valid. */
void backing_pin(struct backing *backing);
void backing_unpin(struct backing *backing);

#endif
