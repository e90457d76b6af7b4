/* SPDX-License-Identifier: MIT */
/* Copies pages between a guest's private memory and an arena. */
#include "shadow.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	BUFFER_SIZE = 128 << 10, /* it stays in the CPU's cache */
	MAX_INLINE_LENGTH = 64 << 10,
	MAX_BUFFER_PAGES = BUFFER_SIZE / 4096,
};

/* A pagemap entry with none of these is a page that reads as zeros: present, swapped, guard. */
#define PAGEMAP_USED (UINT64_C(1) << 63 | UINT64_C(1) << 62 | UINT64_C(1) << 58)

struct page_copy {
	struct task *task;
	enum copy_direction direction;
	const struct vma *vma;
	uint64_t address;
	int error;
};

static bool is_zero_page(const char *page)
{
	return page[0] == 0 && memcmp(page, page + 1, sandbox.page_size - 1) == 0;
}

/* Transfers `data` to or from the guest, or else the arena, at `position` in the range. */
static int transfer_pages(const struct page_copy *copy, bool is_write, uint64_t position,
			  char *data, size_t length)
{
	const struct arena *arena = copy->vma->backing->arena;
	off_t offset = (off_t)(copy->vma->offset + position);

	if (is_write == (copy->direction == TO_GUEST))
		return copy_unlocked(copy->task, copy->direction, copy->address + position, data,
				     length);
	/* hugetlbfs has no write(). */
	if (is_write && arena->page_size > sandbox.page_size) {
		memcpy(arena->mapping.address + offset, data, length);
		return 0;
	}
	ssize_t result = is_write ? pwrite(arena->fd, data, length, offset)
				  : pread(arena->fd, data, length, offset);
	return result == (ssize_t)length ? 0 : -ENOMEM;
}

/* Pages of zeros are skipped, unless the destination is a mapping of a file. */
static int write_pages(const struct page_copy *copy, uint64_t position, char *data, size_t length)
{
	bool writes_zeros = copy->direction == TO_GUEST && copy->vma->is_file;
	int error = 0;

	for (size_t start = 0, end; start < length && !error; start = end + sandbox.page_size) {
		for (end = start; end < length && (writes_zeros || !is_zero_page(data + end));)
			end += sandbox.page_size;
		if (end > start)
			error = transfer_pages(copy, true, position + start, data + start,
					       end - start);
	}
	return error;
}

/* Narrows [*start, *end), which fits the buffer, to the guest's pages that are in use. */
static void trim_to_used_pages(const struct page_copy *copy, int pagemap_fd, uint64_t *start,
			       uint64_t *end)
{
	const uint64_t page_size = sandbox.page_size;
	uint64_t entries[MAX_BUFFER_PAGES], first = 0, count = (*end - *start) / page_size;
	off_t offset = (off_t)((copy->address + *start) / page_size * sizeof(*entries));

	if (pread(pagemap_fd, entries, count * sizeof(*entries), offset) !=
	    (ssize_t)(count * sizeof(*entries)))
		return;
	for (; first < count && !(entries[first] & PAGEMAP_USED); first++)
		*start += page_size;
	for (; count > first && !(entries[count - 1] & PAGEMAP_USED); count--)
		*end -= page_size;
}

/* Narrows [*start, *end) to the arena's first run of data. */
static void trim_to_arena_data(const struct vma *vma, uint64_t *start, uint64_t *end)
{
	off_t data = lseek(vma->backing->handle, (off_t)(vma->offset + *start), SEEK_DATA);

	*start = data < 0 ? *end : MIN((uint64_t)data - vma->offset, *end);
	if (*start < *end)
		*end = MIN((uint64_t)lseek(vma->backing->handle, data, SEEK_HOLE) - vma->offset,
			   *end);
}

static void copy_range(struct page_copy *copy, int pagemap_fd, uint64_t position, uint64_t limit)
{
	char buffer[BUFFER_SIZE];

	for (; position < limit && !copy->error; position += BUFFER_SIZE) {
		uint64_t start = position, end = MIN(position + BUFFER_SIZE, limit);

		if (pagemap_fd >= 0)
			trim_to_used_pages(copy, pagemap_fd, &start, &end);
		if (start < end &&
		    !(copy->error = transfer_pages(copy, false, start, buffer, end - start)))
			copy->error = write_pages(copy, start, buffer, end - start);
	}
}

/* Anonymous memory may be sparse. Its untouched pages are not even read. */
static void run_page_copy(void *argument)
{
	struct page_copy *copy = argument;
	const struct vma *vma = copy->vma;
	const uint64_t length = vma->end - vma->start;
	const bool is_sparse = !vma->is_populated && !vma->is_file && length > MAX_INLINE_LENGTH;
	int pagemap_fd = -1;
	char path[64];

	if (is_sparse && copy->direction == FROM_GUEST) {
		snprintf(path, sizeof(path), "/proc/%d/pagemap", copy->task->tid);
		pagemap_fd = open(path, O_RDONLY | O_CLOEXEC);
	}
	for (uint64_t start = 0, end; start < length && !copy->error; start = end) {
		end = length;
		if (is_sparse && copy->direction == TO_GUEST)
			trim_to_arena_data(vma, &start, &end);
		copy_range(copy, pagemap_fd, start, end);
	}
	if (pagemap_fd >= 0)
		close(pagemap_fd);
}

int copy_shadow_pages(struct task *task, enum copy_direction direction, const struct vma *vma,
		      uint64_t address)
{
	struct page_copy copy = { task, direction, vma, address, 0 };

	if (vma->end - vma->start > MAX_INLINE_LENGTH || vma->is_file)
		coroutine_offload(run_page_copy, &copy);
	else
		run_page_copy(&copy);
	return copy.error;
}
