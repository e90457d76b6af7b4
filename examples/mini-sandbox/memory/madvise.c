/* SPDX-License-Identifier: MIT */
/* The madvise() advice that acts differently on private memory and on a shared mapping. */
#include "shadow.h"

/*
 * On a shared mapping MADV_DONTNEED changes no data, and fails where it would on the private one.
 * Returns the length that precedes the first locked page, or an error if that is 0.
 */
static int64_t get_discardable_length(struct task *task, const struct vma *vma, int advice)
{
	const uint64_t page_size = vma->backing->page_size;
	uint64_t length = vma->end - vma->start;
	int64_t error;

	while ((error = INJECT(task, madvise, vma->start, length, advice)) == -EINVAL &&
	       length > page_size)
		length = round_up(length / 2, page_size);
	return error ? error : (int64_t)length;
}

/* A hole reads as zeros. The device keeps the pages that it has pinned, as in Linux. */
static int64_t discard_pages(struct task *task, const struct vma *vma, int advice)
{
	const uint64_t page_size = vma->backing->page_size;

	if (vma->is_file && !vma->saved_address) {
		log_ratelimited("host process %d: cannot discard registered pages of a private "
				"mapping of a hugetlbfs file",
				task->tgid);
		return -EINVAL;
	}
	int64_t length = get_discardable_length(task, vma, advice);
	if (length < 0)
		return length;
	if (!vma->is_file) {
		punch_shadow_ranges(task->space, vma->start,
				    vma->start + round_down(length, page_size));
		vma_find_first(task->space, vma->start, vma->end)->is_populated = false;
		return length;
	}
	tracer_stop_threads(task->space);
	int error = restore_range(task, vma->start, vma->start + length, CONTENT_DISCARDED);
	if (error)
		log_resource_failure(task, "discard registered pages of a file", error);
	return error ? -EAGAIN : length;
}

/* Linux may free the pages at any time, unless they are pinned or written again. */
static int64_t free_pages_lazily(struct task *task, const struct vma *vma)
{
	if (vma->backing->pin_count > 0 || !LIST_EMPTY(&task->space->aio_contexts))
		return get_discardable_length(task, vma, MADV_DONTNEED);
	return discard_pages(task, vma, MADV_DONTNEED);
}

static int64_t set_wipe_on_fork(struct task *task, const struct vma *part, bool is_wiped)
{
	vmas_split(task->space, part->start, part->end);

	struct vma *vma = vma_find_first(task->space, part->start, part->end);
	vma->private_flags &= ~(uint32_t)VM_WIPEONFORK;
	vma->private_flags |= is_wiped ? VM_WIPEONFORK : 0;
	return (int64_t)(part->end - part->start);
}

/* Returns the number of bytes at the start of `vma` that it has handled. */
static int64_t advise_shadow(struct task *task, const struct vma *vma, int advice)
{
	bool is_anonymous = !vma->is_file && vma->backing->page_size == sandbox.page_size;

	switch (advice) {
	case MADV_DONTNEED:
	case MADV_DONTNEED_LOCKED:
		return discard_pages(task, vma, advice);
	case MADV_FREE:
		return is_anonymous ? free_pages_lazily(task, vma) : -EINVAL;
	case MADV_WIPEONFORK:
		return is_anonymous ? set_wipe_on_fork(task, vma, true) : -EINVAL;
	case MADV_KEEPONFORK:
		return set_wipe_on_fork(task, vma, false);
	case MADV_REMOVE:
		return is_anonymous ? -EINVAL : -EACCES;
	case MADV_GUARD_INSTALL: /* callers fall back to mprotect(), as on Linux before 6.13 */
		return -EINVAL;
	default: /* a filter of the guest's own has trapped it */
		return MIN(INJECT(task, madvise, vma->start, vma->end - vma->start, advice), 0)
			       ? -EINVAL
			       : (int64_t)(vma->end - vma->start);
	}
}

/* As in Linux, an error ends the call, except that ENOMEM only reports an unmapped part. */
int64_t handle_madvise(struct task *task)
{
	const uint64_t *args = task->call.args;
	const uint64_t end = args[0] + round_up(args[1], sandbox.page_size);
	const int advice = (int)args[2];
	int64_t result = 0, length = 0;

	if (args[0] % sandbox.page_size)
		return -EINVAL;
	address_space_write_lock(task->space);
	for (uint64_t start = args[0]; start < end && length >= 0; start += (uint64_t)length) {
		const struct vma *vma = vma_find_first(task->space, start, end);

		while (vma && !is_shadow_vma(vma))
			vma = vma_find_first(task->space, vma->end, end);
		if (vma && vma->start <= start) {
			const struct vma part = vma_clip(vma, start, end);

			length = advise_shadow(task, &part, advice);
			continue;
		}
		length = (int64_t)((vma ? vma->start : end) - start);
		int64_t error = INJECT(task, madvise, start, length, advice);
		if (error == -ENOMEM)
			result = error;
		else if (error)
			length = error;
	}
	address_space_write_unlock(task->space);
	return length < 0 ? length : result;
}
