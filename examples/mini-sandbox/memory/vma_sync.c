/* SPDX-License-Identifier: MIT */
/* Keeps the VMA table in step with the kernel's mappings. */
#include "shadow.h"

#include "../syscalls/seccomp_filter.h"

#include <stdlib.h>
#include <sys/shm.h>

struct punch_job {
	const struct address_space *space;
	uint64_t start, end;
};

static void run_punch_job(void *argument)
{
	const struct punch_job *job = argument;

	FOR_EACH_VMA(vma, job->space, job->start, job->end) {
		const struct vma part = vma_clip(vma, job->start, job->end);

		if (is_shadow_vma(vma))
			backing_punch_hole(part.backing, part.offset, part.end - part.start);
	}
}

void punch_shadow_ranges(const struct address_space *space, uint64_t start, uint64_t end)
{
	struct punch_job job = { space, start, end };
	uint64_t length = 0;

	FOR_EACH_VMA(vma, space, start, end)
		length += is_shadow_vma(vma) ? MIN(vma->end, end) - MAX(vma->start, start) : 0;
	if (length > MIGRATION_STEP)
		coroutine_offload(run_punch_job, &job);
	else
		run_punch_job(&job);
}

void release_range(struct task *task, uint64_t start, uint64_t end)
{
	vmas_split(task->space, start, end);
	FOR_EACH_VMA(vma, task->space, start, end)
		if (vma->saved_address)
			INJECT(task, munmap, vma->saved_address, vma->end - vma->start);
	punch_shadow_ranges(task->space, start, end);
	vmas_erase(task->space, start, end);
}

/* Former shadow ranges are private, and stay in the table. */
static void release_shared_vmas(struct task *task, uint64_t start, uint64_t end)
{
	const struct vma *vma;

	while ((vma = vma_find_first(task->space, start, end))) {
		const struct vma part = vma_clip(vma, start, end);

		start = part.end;
		if (part.backing)
			release_range(task, part.start, part.end);
	}
}

/* The mapping of a hugetlb segment is longer than the size that shmctl() reports. */
static void record_segment(struct task *task, const struct mapping_info *info)
{
	struct shmid_ds status;

	release_range(task, info->start, info->end);
	if (shmctl((int)info->inode, IPC_STAT, &status) < 0)
		return;
	uint64_t length = MAX(round_up(status.shm_segsz, sandbox.page_size),
			      info->offset + (info->end - info->start));
	const struct vma vma = {
		.start = info->start,
		.end = info->end,
		.protection = info->protection,
		.backing = backing_create_segment((int)info->inode, length),
		.offset = info->offset,
	};
	vma_insert(task->space, &vma);
	backing_put(vma.backing);
}

void sync_vmas_with_list(struct task *task, const struct mapping_list *list)
{
	uint64_t previous_end = 0;

	for (size_t i = 0; i < list->count; i++) {
		const struct mapping_info *info = &list->items[i];

		release_shared_vmas(task, previous_end, info->start);
		if (info->is_segment)
			record_segment(task, info);
		vmas_split(task->space, info->start, info->end);
		FOR_EACH_VMA(vma, task->space, info->start, info->end)
			vma->protection = info->protection;
		previous_end = info->end;
	}
	release_shared_vmas(task, previous_end, UINT64_MAX);
}

/* A stale table would let a registration reach pages that the guest no longer maps. */
void sync_vmas(struct task *task)
{
	struct mapping_list list;
	int error = read_shared_mappings(task, PROC_MAPS, &list);

	if (!error) {
		sync_vmas_with_list(task, &list);
	} else if (error != -ESRCH) {
		log_resource_failure(task, "read its mappings, so it is killed", error);
		task_kill(task);
	}
	free(list.items);
}

int intercept_memory_syscalls(struct task *task)
{
	if (task->intercept_mask & INTERCEPT_MEMORY)
		return 0;
	int error = task_add_intercepts(task, INTERCEPT_MEMORY);
	if (error)
		return error;
	address_space_write_lock(task->space);
	sync_vmas(task);
	address_space_write_unlock(task->space);
	return 0;
}
