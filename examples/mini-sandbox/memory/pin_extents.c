/* SPDX-License-Identifier: MIT */
/* Tells the library where the supervisor reaches the pages of a guest range. */
#include "shadow.h"

#include <rdmaproxy/mirror.h>
#include <stdlib.h>

static int fail_at_limit(const char *limit)
{
	log_ratelimited("cannot register shared memory: the supervisor is at %s", limit);
	return -ENOMEM;
}

/* Returns the part of the range from `start` that is contiguous in one file or segment. */
static struct vma get_extent(const struct address_space *space, uint64_t start, uint64_t end)
{
	struct vma extent = vma_clip(vma_find_first(space, start, end), start, end);

	FOR_EACH_VMA(vma, space, extent.end, end) {
		if (vma->backing->kind != extent.backing->kind ||
		    vma->backing->handle != extent.backing->handle ||
		    vma->offset != extent.offset + (extent.end - extent.start))
			break;
		extent.end = MIN(vma->end, end);
	}
	return extent;
}

static int report_extent(struct rdmaproxy_pin *pin, const struct vma *extent)
{
	const struct backing *backing = extent->backing;
	const uint64_t length = extent->end - extent->start;
	int error = -ENOMEM;

	if (backing->handle < 0)
		return fail_at_limit("RLIMIT_NOFILE, or was when the memory was mapped");
	if (extent->offset + length <= backing->mapping.length)
		error = rdmaproxy_pin_address(pin, backing->mapping.address + extent->offset,
					      length);
	else if (backing->kind == BACKING_FILE) /* it has grown, is sealed, or is too large */
		error = rdmaproxy_pin_fd(
			pin, backing->handle, extent->offset, length,
			backing->is_writable && backing->mapping.address ? RDMAPROXY_PIN_WRITE : 0);

	/* The library reports its own errors to the guest. */
	if (error == -ENOMEM && !backing->mapping.address)
		return fail_at_limit("RLIMIT_AS or vm.max_map_count");
	return 0;
}

/* Returns the page size if the whole range is in huge pages of one size, or else 0. */
static uint64_t get_huge_page_size(const struct pinned_extents *extents)
{
	const uint64_t page_size = extents->backings[0]->page_size;

	for (size_t i = 0; i < extents->backing_count; i++)
		if (extents->backings[i]->page_size != page_size ||
		    !extents->backings[i]->is_writable)
			return 0;
	return page_size > sandbox.page_size ? page_size : 0;
}

/* The library cannot mirror part of a huge page, so whole pages are mapped side by side here. */
static int mirror_huge_pages(const struct address_space *space, uint64_t start, uint64_t end,
			     struct rdmaproxy_pin *pin, struct pinned_extents *extents)
{
	const uint64_t page_size = get_huge_page_size(extents);
	const uint64_t first = round_down(start, page_size), last = round_up(end, page_size);

	if (!host_mapping_reserve(&extents->mirror, last - first, page_size))
		return fail_at_limit("RLIMIT_AS or vm.max_map_count");

	char *mirror = extents->mirror.address;
	for (uint64_t address = start; address < end;) {
		const struct vma extent = get_extent(space, address, end);
		const uint64_t page = round_down(address, page_size);

		if (mmap(mirror + (page - first), round_up(extent.end, page_size) - page,
			 PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE,
			 extent.backing->handle,
			 (off_t)round_down(extent.offset, page_size)) == MAP_FAILED)
			return fail_at_limit("vm.max_map_count");
		address = extent.end;
	}
	host_mapping_declare(&extents->mirror);
	rdmaproxy_pin_address(pin, mirror + (start - first), end - start);
	return 0;
}

int pin_extents(const struct address_space *space, uint64_t start, uint64_t end, size_t vma_count,
		struct rdmaproxy_pin *pin, struct pinned_extents *extents)
{
	int error = 0;

	extents->backings = allocate_or_exit(vma_count * sizeof(struct backing *));
	FOR_EACH_VMA(vma, space, start, end) {
		extents->backings[extents->backing_count++] = vma->backing;
		backing_pin(vma->backing);
	}
	for (uint64_t address = start; address < end && !error;) {
		const struct vma extent = get_extent(space, address, end);

		if (address == start && extent.end < end && get_huge_page_size(extents))
			return mirror_huge_pages(space, start, end, pin, extents);
		error = report_extent(pin, &extent);
		address = extent.end;
	}
	return error;
}

void unpin_extents(const struct pinned_extents *extents)
{
	host_mapping_release(&extents->mirror);
	for (size_t i = 0; i < extents->backing_count; i++)
		backing_unpin(extents->backings[i]);
	free(extents->backings);
}
