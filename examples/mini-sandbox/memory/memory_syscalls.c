/* SPDX-License-Identifier: MIT */
/* Dispatches the trapped memory calls. One that touches no VMA in the table runs unchanged. */
#include "shadow.h"

#include <sched.h>

static uint64_t get_range_end(const struct syscall *call)
{
	return round_up(call->args[0] + call->args[1], sandbox.page_size);
}

/* Each of these runs with the write lock held since before the call. */

static void record_munmap(struct task *task, int64_t result)
{
	if (result == 0)
		release_range(task, task->call.args[0], get_range_end(&task->call));
}

static void record_mprotect(struct task *task, int64_t result)
{
	const uint64_t start = task->call.args[0], end = get_range_end(&task->call);
	const int protection = (int)task->call.args[2];

	/* A failed call may have changed part of the range, and PROT_GROWSDOWN extends it. */
	if (result < 0 || (protection & ~PROT_MASK)) {
		sync_vmas(task);
		return;
	}
	vmas_split(task->space, start, end);
	FOR_EACH_VMA(vma, task->space, start, end)
		vma->protection = protection;
}

static void record_brk(struct task *task, int64_t result)
{
	if (result < 0)
		return;
	uint64_t old_end = round_up(task->space->brk, sandbox.page_size);
	uint64_t new_end = round_up((uint64_t)result, sandbox.page_size);
	if (new_end < old_end)
		release_range(task, new_end, old_end);
	task->space->brk = (uint64_t)result;
}

static void record_segment_change(struct task *task, int64_t result)
{
	if (result >= 0)
		sync_vmas(task);
}

static int64_t run_and_record(struct task *task, void (*record)(struct task *task, int64_t result))
{
	address_space_write_lock(task->space);
	int64_t result = task_inject(task, &task->call);
	record(task, result);
	address_space_write_unlock(task->space);
	return result;
}

static int64_t handle_munmap(struct task *task)
{
	return run_and_record(task, record_munmap);
}

static int64_t handle_mprotect(struct task *task)
{
	return run_and_record(task, record_mprotect);
}

static int64_t handle_segment_call(struct task *task)
{
	return run_and_record(task, record_segment_change);
}

static int64_t handle_brk(struct task *task)
{
	int64_t brk = task->space->brk ? (int64_t)task->space->brk : INJECT(task, brk, 0);

	if (brk < 0)
		return brk;
	task->space->brk = (uint64_t)brk;
	return run_and_record(task, record_brk);
}

/* The copy must not overlap a migration in the process that it reads or writes. */
static int64_t handle_remote_copy(struct task *task)
{
	struct task *target = task_find_by_guest_tid((pid_t)task->call.args[0]);
	struct address_space *space = target ? target->space : NULL;

	if (space)
		address_space_remote_lock(space);
	int64_t result = task_inject(task, &task->call);
	if (space)
		address_space_remote_unlock(space);
	return result;
}

/* Each of these returns whether the call needs its handler. */

static bool overlaps_table(struct task *task)
{
	return vma_find_first(task->space, task->call.args[0], get_range_end(&task->call));
}

static bool has_vmas(struct task *task)
{
	return task->space->vma_count > 0;
}

static bool is_tracked_mmap(struct task *task)
{
	const uint64_t *args = task->call.args;

	return (args[3] & MAP_SHARED) || overlaps_table(task) ||
	       (has_vmas(task) && args[0] % MIN_HUGE_PAGE_SIZE == 0);
}

static bool is_tracked_fork(struct task *task)
{
	return has_vmas(task) &&
	       (task->call.number != SYS_clone || !(task->call.args[0] & CLONE_VM));
}

static bool observe_mremap(struct task *task)
{
	aio_record_move(task, task->call.args[0], get_range_end(&task->call));
	return has_vmas(task);
}

static bool observe_mlockall(struct task *task)
{
	task->space->may_lock_future = true;
	return false;
}

static bool observe_io_submit(struct task *task)
{
	aio_begin_submission(task);
	return false;
}

static bool observe_io_destroy(struct task *task)
{
	aio_destroy_context(task, task->call.args[0]);
	return false;
}

static const struct memory_syscall {
	int number;
	bool (*inspect)(struct task *task); /* NULL if the handler always runs */
	int64_t (*handle)(struct task *task);
} memory_syscalls[] = {
	{ SYS_brk, NULL, handle_brk },
	{ SYS_clone, is_tracked_fork, handle_fork },
#ifdef SYS_fork
	{ SYS_fork, is_tracked_fork, handle_fork },
#endif
	{ SYS_io_destroy, observe_io_destroy, NULL },
	{ SYS_io_submit, observe_io_submit, NULL },
	{ SYS_madvise, overlaps_table, handle_madvise },
	{ SYS_mlockall, observe_mlockall, NULL },
	{ SYS_mmap, is_tracked_mmap, handle_mmap },
	{ SYS_mprotect, overlaps_table, handle_mprotect },
	{ SYS_mremap, observe_mremap, handle_mremap },
	{ SYS_munmap, overlaps_table, handle_munmap },
	{ SYS_pkey_mprotect, overlaps_table, handle_mprotect },
	{ SYS_process_vm_readv, NULL, handle_remote_copy },
	{ SYS_process_vm_writev, NULL, handle_remote_copy },
	{ SYS_shmat, NULL, handle_segment_call },
	{ SYS_shmdt, NULL, handle_segment_call },
};

static const struct memory_syscall *find_memory_syscall(const struct syscall *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(memory_syscalls); i++)
		if (memory_syscalls[i].number == call->number)
			return &memory_syscalls[i];
	return NULL;
}

bool is_memory_syscall(const struct syscall *call)
{
	return find_memory_syscall(call) != NULL;
}

bool handle_memory_syscall(struct task *task, int64_t *result)
{
	const struct memory_syscall *entry = find_memory_syscall(&task->call);

	if (entry->inspect && !entry->inspect(task))
		return false;
	*result = entry->handle(task);
	return true;
}
