/* SPDX-License-Identifier: MIT */
/* Replaces shadow ranges with private memory. */
#include "shadow.h"

/* Returns the address of a writable private mapping that is not in place yet. */
static int64_t prepare_private_mapping(struct task *task, const struct vma *vma,
				       enum restored_content content)
{
	const uint64_t length = vma->end - vma->start, page_size = vma->backing->page_size;
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	int64_t error = 0;

	if (!vma->saved_address) {
		if (vma->private_flags & VM_NORESERVE)
			flags |= MAP_NORESERVE;
		if (page_size > sandbox.page_size)
			flags |= MAP_HUGETLB | __builtin_ctzll(page_size) << MAP_HUGE_SHIFT;
		return map_at_remote_address(task, length, PROT_READ | PROT_WRITE, flags, NO_FD, 0);
	}
	error = INJECT(task, madvise, vma->saved_address, length, MADV_DONTNEED_LOCKED);
	if (!error && content == CONTENT_COPIED)
		error = INJECT(task, mprotect, vma->saved_address, length, PROT_READ | PROT_WRITE);
	return error ? error : (int64_t)vma->saved_address;
}

/*
 * Anonymous memory is filled after the move if it can be, because only an empty mapping merges
 * with its neighbours. That copy fails only when the task is being killed for lack of memory.
 */
int map_private_memory(struct task *task, const struct vma *vma, const struct mapping_info *shadow,
		       enum restored_content content)
{
	const uint64_t length = vma->end - vma->start;
	const bool is_plain = !vma->saved_address && shadow->protection == (PROT_READ | PROT_WRITE);
	const bool fills_in_place = is_plain && vma->backing->page_size == sandbox.page_size;
	struct mapping_info info = *shadow;
	int64_t address = prepare_private_mapping(task, vma, content);
	int error = 0;

	if (address < 0)
		return (int)address;
	info.start = vma->start;
	info.end = vma->end;
	info.flags = (info.flags & ~(uint32_t)VM_PRIVATE_FLAGS) | vma->private_flags;
	if (content == CONTENT_COPIED && !fills_in_place)
		error = copy_shadow_pages(task, TO_GUEST, vma, address);
	if (!error && (!is_plain || has_mapping_attributes(&info)))
		error = set_mapping_attributes(task, address, &info);
	if (!error)
		error = move_mapping(task, address, vma->start, length, 0);
	if (error) {
		if (!vma->saved_address)
			INJECT(task, munmap, address, length);
		return error;
	}
	if (content == CONTENT_COPIED && fills_in_place &&
	    copy_shadow_pages(task, TO_GUEST, vma, vma->start) < 0) {
		log_resource_failure(task, "copy registered memory, so it is killed", -ENOMEM);
		task_kill(task);
		return -ESRCH;
	}
	vma_insert(task->space, &(struct vma){ .start = vma->start, .end = vma->end });
	set_mapping_lock(task, &info);
	return 0;
}

int restore_range(struct task *task, uint64_t start, uint64_t end, enum restored_content content)
{
	struct mapping_info info;
	int error = 0;

	while (start < end && !error &&
	       !(error = query_mapping(task, start, MIN(end, start + MIGRATION_STEP), &info))) {
		const struct vma part =
			vma_clip(vma_find_first(task->space, start, end), start, info.end);

		part.backing->references++;
		error = map_private_memory(task, &part, &info, content);
		if (!error)
			backing_punch_hole(part.backing, part.offset, part.end - part.start);
		backing_put(part.backing);
		start = part.end;
	}
	return error;
}

void restore_unpinned_ranges(struct task *task, uint64_t start, uint64_t end)
{
	const struct vma *vma;

	while (!task->dead && (vma = vma_find_first(task->space, start, end))) {
		start = vma->end;
		if (is_shadow_vma(vma) && vma->backing->pin_count == 0 &&
		    !aio_is_writing(task, vma->start, vma->end))
			restore_range(task, vma->start, vma->end, CONTENT_COPIED);
	}
}
