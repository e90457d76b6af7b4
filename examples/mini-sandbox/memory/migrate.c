/* SPDX-License-Identifier: MIT */
/* Migrates private pages to an arena, at their first registration. */
#include "shadow.h"

#include <fcntl.h>

enum {
	/*
	 * Each shadow range splits a kernel VMA. As the table grows, aligned blocks are migrated
	 * instead of single pages, so that shadow ranges merge and stay below vm.max_map_count.
	 */
	VMA_COUNT_FOR_SMALL_BLOCKS = 32,
	VMA_COUNT_FOR_LARGE_BLOCKS = 2048,
	SMALL_BLOCK_SIZE = 64 << 10,
};

struct migration {
	struct task *task;
	uint64_t end;   /* of the registered range */
	int protection; /* that the registration needs */
	uint64_t max_step;
	uint64_t previous_end; /* of the last step, or 0 */

	/* The arena for which the task holds a descriptor, or NULL. */
	struct arena *arena;
	int guest_fd;
};

void lock_and_stop_threads(struct task *task)
{
	tracer_stop_threads(task->space);
	address_space_write_lock(task->space);
}

static void close_guest_fd(struct migration *migration)
{
	if (migration->arena)
		INJECT(migration->task, close, migration->guest_fd);
	arena_put(migration->arena);
	migration->arena = NULL;
}

static int install_arena_fd(struct migration *migration, struct arena *arena)
{
	if (migration->arena == arena)
		return 0;
	close_guest_fd(migration);
	migration->guest_fd = install_temporary_fd(migration->task, arena->fd);
	if (migration->guest_fd < 0)
		return migration->guest_fd;
	arena->references++;
	migration->arena = arena;
	return 0;
}

/* process_vm_readv() needs PROT_READ, although a write-only page can be registered. */
static int copy_to_arena(struct task *task, const struct vma *vma)
{
	const uint64_t length = vma->end - vma->start;

	if (vma->protection & PROT_READ)
		return copy_shadow_pages(task, FROM_GUEST, vma, vma->start);
	int error = (int)INJECT(task, mprotect, vma->start, length, vma->protection | PROT_READ);
	if (error)
		return error;
	error = copy_shadow_pages(task, FROM_GUEST, vma, vma->start);
	int protect_error = (int)INJECT(task, mprotect, vma->start, length, vma->protection);
	return error ? error : protect_error;
}

/* Replaces the private mapping atomically. Attributes are set on a temporary mapping first. */
static int map_arena(const struct migration *migration, const struct vma *vma,
		     const struct mapping_info *info)
{
	const uint64_t length = vma->end - vma->start, fd = (uint64_t)migration->guest_fd;
	struct task *task = migration->task;
	int64_t address;

	if (!has_mapping_attributes(info)) {
		address = INJECT(task, mmap, vma->start, length, vma->protection,
				 MAP_SHARED | MAP_FIXED, fd, vma->offset);
		return (int)MIN(address, 0);
	}
	address = map_at_remote_address(task, length, vma->protection, MAP_SHARED, fd, vma->offset);
	if (address < 0)
		return (int)address;
	int error = set_mapping_attributes(task, address, info);
	if (!error)
		error = move_mapping(task, address, vma->start, length, 0);
	if (error)
		INJECT(task, munmap, address, length);
	return error;
}

/*
 * The original mapping is kept if a new one could not replace it later: a file cannot be opened
 * again, and only the main stack's own VMA merges with the rest of the stack.
 */
static int save_and_map_arena(const struct migration *migration, struct vma *vma,
			      const struct mapping_info *info)
{
	const uint64_t length = vma->end - vma->start;
	struct task *task = migration->task;
	int error = reserve_spare_mappings(task);
	int64_t saved = error ? error
			      : map_at_remote_address(task, length, PROT_NONE,
						      MAP_PRIVATE | MAP_ANONYMOUS, NO_FD, 0);

	if (saved < 0)
		return (int)saved;
	/* A stack grows only from its lowest page, so a fault first adds a page below the range. */
	if (vma->private_flags & VM_GROWSDOWN)
		INJECT(task, rt_sigprocmask, SIG_BLOCK, vma->start - sizeof(uint64_t), 0,
		       sizeof(uint64_t));
	error = move_mapping(task, vma->start, saved, length,
			     is_used_by_injection(task, vma->start, vma->end) ? MREMAP_DONTUNMAP
									      : 0);
	if (error) {
		INJECT(task, munmap, saved, length);
		return error;
	}
	if ((error = map_arena(migration, vma, info))) {
		while (move_mapping(task, saved, vma->start, length, 0) < 0 &&
		       recover_failed_rollback(task))
			continue;
		return error;
	}
	vma->saved_address = (uint64_t)saved;
	if (info->flags & VM_LOCKED)
		INJECT(task, munlock, saved, length);
	if (info->flags & VM_DONTCOPY)
		INJECT(task, madvise, saved, length, MADV_DOFORK);
	INJECT(task, madvise, saved, length, MADV_DONTNEED_LOCKED);
	return 0;
}

/* Consecutive steps share a table entry and a backing, if they are alike. */
static bool try_extend_previous(const struct migration *migration, const struct vma *vma)
{
	struct vma *previous = vma_find_first(migration->task->space, vma->start - 1, vma->start);

	if (migration->previous_end != vma->start || !previous ||
	    previous->backing->arena != vma->backing->arena ||
	    previous->offset + previous->backing->length != vma->offset ||
	    previous->backing->length >= MAX_SHADOW_LENGTH ||
	    previous->protection != vma->protection ||
	    previous->private_flags != vma->private_flags || previous->is_file || vma->is_file ||
	    vma->saved_address)
		return false;
	vmas_erase(migration->task->space, vma->start, vma->end);
	previous->end = vma->end;
	previous->is_populated &= vma->is_populated;
	previous->backing->length += vma->backing->length;
	vma->backing->length = 0;
	return true;
}

static void record_shadow(struct migration *migration, const struct vma *vma)
{
	struct address_space *space = migration->task->space;

	if (!try_extend_previous(migration, vma))
		vma_insert(space, vma);
	migration->previous_end = vma->end;
	if (vma->private_flags & VM_GROWSDOWN) {
		space->stack_start =
			space->stack_end ? MIN(space->stack_start, vma->start) : vma->start;
		space->stack_end = MAX(space->stack_end, vma->end);
	}
}

/* Migrates the range of `original`, which is at most one step, to `backing`. Takes that over. */
static int replace_with_shadow(struct migration *migration, const struct mapping_info *original,
			       struct backing *backing)
{
	if (!backing)
		return -ENOSPC;
	const bool is_huge = original->page_size > sandbox.page_size;
	struct task *task = migration->task;
	struct mapping_info info = *original;
	struct vma vma = {
		.start = info.start,
		.end = info.end,
		.protection = info.protection,
		.backing = backing,
		.offset = backing->offset,
		.is_populated = is_huge || info.used_size >= info.end - info.start,
		.private_flags = info.flags & VM_PRIVATE_FLAGS,
		.is_file = info.is_file,
	};
	int error = install_arena_fd(migration, backing->arena);

	info.flags &= ~(uint32_t)VM_PRIVATE_FLAGS;
	if (!error && (info.used_size > 0 || info.is_file || is_huge))
		error = copy_to_arena(task, &vma);
	if (!error)
		error = (info.is_file && !is_huge) || (vma.private_flags & VM_GROWSDOWN)
				? save_and_map_arena(migration, &vma, &info)
				: map_arena(migration, &vma, &info);
	if (!error) {
		record_shadow(migration, &vma);
		/* This step is complete, so the error must not be -EAGAIN, which repeats it. */
		error = set_mapping_lock(task, &info) < 0 ? -ENOMEM : 0;
	}
	backing_put(backing);
	return error;
}

static struct backing *create_small_shadow(const struct migration *migration,
					   const struct mapping_info *info)
{
	return backing_create_shadow(&migration->task->space->arena, sandbox.page_size,
				     info->end - info->start,
				     MAX(migration->end, info->end) - info->start);
}

static bool allocate_huge_page(const struct backing *backing)
{
	return fallocate(backing->arena->fd, 0, (off_t)backing->offset, (off_t)backing->length) ==
	       0;
}

/* If the pool is empty, moving the content to small pages first frees the huge page that it had. */
static int migrate_huge_page(struct migration *migration, const struct mapping_info *info)
{
	struct backing *backing = backing_create_shadow(
		&migration->task->space->huge_arena, info->page_size, info->page_size,
		round_up(migration->end, info->page_size) - info->start);
	int error = 0;

	if (backing && !allocate_huge_page(backing)) {
		error = replace_with_shadow(migration, info, create_small_shadow(migration, info));
		if (!error && !allocate_huge_page(backing)) {
			log_ratelimited("cannot register private hugetlb memory: no huge page is "
					"free; check vm.nr_hugepages and the hugetlb cgroup");
			error = -ENOSPC;
		}
	}
	if (!error)
		return replace_with_shadow(migration, info, backing);
	backing_put(backing);
	return error;
}

/* After mlockall(MCL_FUTURE), the old and the new mapping both count while a step is replaced. */
static int migrate_mapping(struct migration *migration, const struct mapping_info *whole)
{
	struct mapping_info step = *whole;
	int error = 0;

	/* It is not known which steps have the untouched pages. */
	if (whole->used_size < whole->end - whole->start)
		step.used_size = MIN(whole->used_size, 1);
	while (!error && step.start < whole->end) {
		if (whole->page_size > sandbox.page_size) {
			step.end = step.start + whole->page_size;
			error = migrate_huge_page(migration, &step);
		} else {
			step.end = MIN(whole->end, step.start + migration->max_step);
			error = replace_with_shadow(migration, &step,
						    create_small_shadow(migration, &step));
		}
		if (error == -EAGAIN && migration->max_step > sandbox.page_size) {
			migration->max_step /= 2;
			error = 0;
		} else {
			step.start = step.end;
		}
	}
	return error;
}

/* Migrates anonymous memory around `start` too, up to the block's bounds or another VMA. */
static bool try_migrate_block(struct migration *migration, uint64_t start, uint64_t end)
{
	struct task *task = migration->task;
	const uint64_t block_size = task->space->vma_count >= VMA_COUNT_FOR_LARGE_BLOCKS
					    ? MIGRATION_STEP
					    : SMALL_BLOCK_SIZE;
	uint64_t block_start = round_down(start, block_size), block_end = round_up(end, block_size);
	const uint64_t heap_end = round_up(task->space->brk, sandbox.page_size);
	struct mapping_info info;

	/* The heap grows in small increments, and each is migrated in one step. */
	if (end <= heap_end && heap_end - end <= MIGRATION_STEP)
		block_end = heap_end;
	FOR_EACH_VMA(vma, task->space, block_start, block_end) {
		if (vma->backing && vma->end <= start)
			block_start = vma->end;
		else if (vma->backing)
			block_end = MIN(block_end, vma->start);
	}
	if (task->space->vma_count < VMA_COUNT_FOR_SMALL_BLOCKS ||
	    (block_start == start && block_end == end) ||
	    query_mapping(task, block_start, block_end, &info) < 0)
		return false;
	return info.end > start && !info.is_shared && !info.is_file &&
	       info.page_size == sandbox.page_size && !(info.flags & VM_GROWSDOWN) &&
	       (info.protection & migration->protection) &&
	       !aio_is_writing(task, info.start, info.end) &&
	       migrate_mapping(migration, &info) == 0;
}

/* Migrates at least the page at `start`. */
static int migrate_next_mapping(struct migration *migration, uint64_t start, uint64_t end)
{
	struct task *task = migration->task;
	const struct vma *vma;
	struct mapping_info info;

	if (try_migrate_block(migration, start, end) ||
	    ((vma = vma_find_first(task->space, start, start + 1)) && vma->backing))
		return 0;
	int error = query_mapping(task, start, end, &info);
	if (error)
		return error;
	if (!(info.protection & migration->protection))
		return -EFAULT;
	if (info.is_shared) {
		log_ratelimited("host process %d: cannot register a shared mapping that is not of "
				"a regular file",
				task->tgid);
		return -EFAULT;
	}
	error = aio_wait_for_range(task, info.start, info.end);
	return error ? error : migrate_mapping(migration, &info);
}

int migrate_range(struct task *task, uint64_t start, uint64_t end, int protection)
{
	struct migration migration = { task, end, protection, .max_step = MIGRATION_STEP };
	int error = 0;

	while (start < end && !error) {
		const struct vma *vma = vma_find_first(task->space, start, end);

		while (vma && !vma->backing)
			vma = vma_find_first(task->space, vma->end, end);
		if (vma && vma->start <= start)
			start = vma->end;
		else
			error = migrate_next_mapping(&migration, start, vma ? vma->start : end);
	}
	close_guest_fd(&migration);
	if (error == 0 || error == -EFAULT || error == -EBUSY)
		return error;
	if (error != -ENOSPC) /* which has been logged already */
		log_resource_failure(task, "register private memory", error);
	return -ENOMEM;
}
