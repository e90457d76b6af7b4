// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Long-term pins of user pages, with the limits and errors of ib_umem_get(). */
#include <linux/io.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "virtio_rdmaproxy.h"

enum {
	BATCH_PAGES = 512
};

/* The list of chunks that the backend reads is also the only record of the pages. */
struct vrdma_pin {
	struct mm_struct *mm;
	unsigned long page_count;
	bool is_writable;
	struct vrdma_chunk *first_chunk, *last_chunk;
};

static void free_pin(struct vrdma_pin *pin, bool unpins_pages)
{
	for (struct vrdma_chunk *chunk = pin->first_chunk, *next; chunk; chunk = next) {
		for (size_t i = 0; unpins_pages && i < chunk->extent_count; i++)
			unpin_user_page_range_dirty_lock(
				pfn_to_page(chunk->extents[i].address >> PAGE_SHIFT),
				chunk->extents[i].length >> PAGE_SHIFT, pin->is_writable);
		next = chunk->next ? phys_to_virt(chunk->next) : NULL;
		kfree(chunk);
		cond_resched();
	}
	atomic64_sub(pin->page_count, &pin->mm->pinned_vm);
	mmdrop(pin->mm);
	kfree(pin);
}

/* `remaining_count` includes this page, and bounds the size of a new chunk. */
static int append_page(struct vrdma_pin *pin, struct page *page, unsigned long remaining_count)
{
	struct vrdma_chunk *chunk = pin->last_chunk;
	struct vrdma_extent *last = chunk ? &chunk->extents[chunk->extent_count - 1] : NULL;
	const u64 address = (u64)page_to_pfn(page) << PAGE_SHIFT;

	/* Without a virtual memmap, adjacent frames need not have adjacent struct pages. */
	if (last && last->address + last->length == address &&
	    pfn_to_page(page_to_pfn(page) - 1) + 1 == page) {
		last->length += PAGE_SIZE;
		return 0;
	}
	if (!chunk || chunk->extent_count == VRDMA_MAX_CHUNK_EXTENTS) {
		const size_t capacity = min_t(size_t, remaining_count, VRDMA_MAX_CHUNK_EXTENTS);

		chunk = kzalloc(struct_size(chunk, extents, capacity), GFP_KERNEL_ACCOUNT);
		if (!chunk)
			return -ENOMEM;
		if (pin->last_chunk)
			pin->last_chunk->next = virt_to_phys(chunk);
		else
			pin->first_chunk = chunk;
		pin->last_chunk = chunk;
	}
	chunk->extents[chunk->extent_count++] = (struct vrdma_extent){ address, PAGE_SIZE };
	return 0;
}

/* Counts the pages that it has pinned in `pin->page_count`, after a failure too. */
static int pin_pages(struct vrdma_pin *pin, unsigned long address, unsigned long page_count)
{
	const size_t batch_size = min_t(size_t, page_count, BATCH_PAGES);
	struct page **pages = kmalloc_array(batch_size, sizeof(*pages), GFP_KERNEL);
	unsigned int flags = FOLL_LONGTERM | (pin->is_writable ? FOLL_WRITE : 0);
	int error = pages ? 0 : -ENOMEM;

	/* Before Linux 6.2, a read-only pin did not break copy-on-write. */
	if (LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0) && !pin->is_writable)
		flags |= FOLL_WRITE | FOLL_FORCE;
	while (!error && pin->page_count < page_count) {
		const int count = pin_user_pages_fast(
			address + (pin->page_count << PAGE_SHIFT),
			min_t(size_t, page_count - pin->page_count, batch_size), flags, pages);

		if (count <= 0)
			error = count ? count : -EFAULT;
		for (int i = 0; i < count && !error; i++) {
			error = append_page(pin, pages[i], page_count - pin->page_count);
			if (error)
				unpin_user_pages(pages + i, count - i);
			else
				pin->page_count++;
		}
		cond_resched();
	}
	kfree(pages);
	return error;
}

static int charge_and_pin(struct vrdma_pin *pin, unsigned long address, unsigned long page_count)
{
	const u64 total = atomic64_add_return(page_count, &pin->mm->pinned_vm);
	int error = -ENOMEM;

	if (total <= rlimit(RLIMIT_MEMLOCK) >> PAGE_SHIFT || capable(CAP_IPC_LOCK))
		error = pin_pages(pin, address, page_count);
	atomic64_sub(page_count - pin->page_count, &pin->mm->pinned_vm);
	return error;
}

void vrdma_pin_range(struct vrdma_device *device, struct vrdma_record *record)
{
	struct vrdma_pin *pin = can_do_mlock() ? kzalloc(sizeof(*pin), GFP_KERNEL_ACCOUNT) : NULL;

	if (!pin) {
		record->error = can_do_mlock() ? -ENOMEM : -EPERM;
		return;
	}
	pin->mm = current->mm;
	pin->is_writable = record->pin.is_writable;
	mmgrab(pin->mm);
	record->error =
		charge_and_pin(pin, record->range.address, record->range.length >> PAGE_SHIFT);
	if (pin->page_count && (!record->error || record->error == -EFAULT)) {
		/* Once the pin has an id, vrdma_release_all_pins() can free it. */
		record->pin.pinned_length = (u64)pin->page_count << PAGE_SHIFT;
		record->pin.first_chunk = virt_to_phys(pin->first_chunk);
		if (xa_alloc_cyclic(&device->pins, &record->pin.id, pin, xa_limit_32b,
				    &device->next_pin_id, GFP_KERNEL_ACCOUNT) >= 0)
			return;
		record->pin.pinned_length = 0;
		record->error = -ENOMEM;
	}
	free_pin(pin, true);
}

void vrdma_release_pin(struct vrdma_device *device, u32 id)
{
	struct vrdma_pin *pin = xa_erase(&device->pins, id);

	if (pin)
		free_pin(pin, true);
}

void vrdma_release_all_pins(struct vrdma_device *device, bool is_dma_stopped)
{
	unsigned long id, page_count = 0;
	struct vrdma_pin *pin;

	xa_for_each(&device->pins, id, pin) {
		pin = xa_erase(&device->pins, id);
		if (!pin)
			continue;
		page_count += pin->page_count;
		free_pin(pin, is_dma_stopped);
	}
	if (page_count && !is_dma_stopped)
		dev_warn(&device->virtio->dev,
			 "%lu pages stay pinned: the backend did not confirm the end of DMA\n",
			 page_count);
}
