/* SPDX-License-Identifier: MIT */
/*
 * fork(). The parent keeps its registered pages. The child inherits the shadow ranges as shared
 * mappings, and gets private copies of them before it runs. MADV_DONTFORK needs no handling.
 */
#include "shadow.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* Bytes that the kernel writes for the child before it has its copy, and so in the parent too. */
struct preserved_bytes {
	uint64_t address;
	size_t length;
	uint8_t data[32];
};

struct shared_mappings_job {
	const struct task *task;
	struct mapping_list *list;
	int error;
};

static bool has_shadow_vma(const struct address_space *space, uint64_t start, uint64_t end)
{
	FOR_EACH_VMA(vma, space, start, end)
		if (is_shadow_vma(vma))
			return true;
	return false;
}

static void preserve_bytes(struct task *task, struct preserved_bytes *bytes, uint64_t address,
			   size_t length)
{
	*bytes = (struct preserved_bytes){ .address = address };
	if (has_shadow_vma(task->space, address, address + length) &&
	    copy_from_guest(task, bytes->data, address, length) == 0)
		bytes->length = length;
}

static void restore_bytes(struct task *task, const struct preserved_bytes *bytes)
{
	if (bytes->length)
		copy_to_guest(task, bytes->address, bytes->data, bytes->length);
}

static void read_child_smaps(void *argument)
{
	struct shared_mappings_job *job = argument;

	job->error = read_shared_mappings(job->task, PROC_SMAPS, job->list);
}

static int copy_shadows_to_child(const struct address_space *parent, struct task *child)
{
	struct mapping_list list;
	struct shared_mappings_job job = { child, &list, 0 };

	coroutine_offload(read_child_smaps, &job);
	for (size_t i = 0; i < list.count && !job.error; i++) {
		const struct mapping_info *info = &list.items[i];

		FOR_EACH_VMA(vma, parent, info->start, info->end) {
			const struct vma part = vma_clip(vma, info->start, info->end);

			if (!job.error && is_shadow_vma(vma))
				job.error = map_private_memory(child, &part, info,
							       vma->private_flags & VM_WIPEONFORK
								       ? CONTENT_DISCARDED
								       : CONTENT_COPIED);
		}
	}
	free(list.items);
	return job.error;
}

/* Updates the child's table. Returns whether it has inherited a shadow range, or an error. */
static int inspect_child(const struct task *parent, struct task *child)
{
	struct mapping_list list;
	bool has_shadows = false;
	int error = read_shared_mappings(child, PROC_MAPS, &list);

	if (!error)
		sync_vmas_with_list(child, &list);
	for (size_t i = 0; i < list.count && !has_shadows; i++)
		has_shadows = has_shadow_vma(parent->space, list.items[i].start, list.items[i].end);
	free(list.items);
	return error ? error : has_shadows;
}

static int prepare_child(struct task *parent, struct task *child)
{
	struct __ptrace_rseq_configuration rseq = { 0 };
	struct preserved_bytes rseq_area;

	if (!wait_for_task_stop(child))
		return 0;
	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, child->tid, sizeof(rseq), &rseq);
	preserve_bytes(parent, &rseq_area, rseq.rseq_abi_pointer, sizeof(rseq_area.data));
	task_begin_handling(child, false);
	int error = copy_shadows_to_child(parent->space, child);
	restore_bytes(parent, &rseq_area);
	if (!error)
		task_resume_with_regs(child, &child->regs);
	return error;
}

/*
 * A child that cannot get its copy is killed and reaped, and fork() fails. If it needs no copy,
 * a `result` of RESULT_PENDING is returned unchanged, and the parent does not stop again.
 */
static int64_t finish_fork(struct task *task, struct task *child, int64_t result)
{
	address_space_write_lock(child->space);
	int inherits_shadows = inspect_child(task, child);
	if (inherits_shadows && result == RESULT_PENDING)
		result = task_step_syscall(task);
	int error = inherits_shadows > 0 ? prepare_child(task, child) : inherits_shadows;
	address_space_write_unlock(child->space);

	/* If another process has killed the child, fork() has still succeeded. */
	if (error && error != -ESRCH && !child->dead) {
		log_resource_failure(child, "copy registered memory for fork()", error);
		task_kill(child);
		if (result > 0)
			INJECT(task, wait4, result, 0, __WALL | WNOHANG);
		result = -ENOMEM;
	}
	child->space->has_handler = false;
	task_put(child);
	return result;
}

static uint64_t get_child_tid_address(const struct syscall *call)
{
	if (call->number != SYS_clone || !(call->args[0] & CLONE_CHILD_SETTID))
		return 0;
	return call->args[CLONE_CHILD_TID_ARGUMENT];
}

/* The task's own call runs only up to its fork event. A pending signal makes it restart. */
static int64_t start_fork(struct task *task)
{
	struct syscall call = task->call;

	/* The handler cannot wait for the child's exec, and separate memory does not require it. */
	if (call.number == SYS_clone && (call.args[0] & CLONE_VFORK)) {
		call.args[0] &= ~(uint64_t)CLONE_VFORK;
	} else if (task->at_entry) {
		int64_t result = task_step_syscall(task);

		if (result != -ERESTARTNOINTR)
			return result;
	}
	return task_inject(task, &call);
}

int64_t handle_fork(struct task *task)
{
	struct preserved_bytes child_tid;

	if (has_shadow_vma(task->space, 0, UINT64_MAX))
		tracer_stop_threads(task->space);
	address_space_write_lock(task->space);

	/* Deregistered memory becomes private again, so that children share it copy-on-write. */
	restore_unpinned_ranges(task, 0, UINT64_MAX);
	preserve_bytes(task, &child_tid, get_child_tid_address(&task->call), sizeof(pid_t));
	task->is_forking = true;
	int64_t result = start_fork(task);
	task->is_forking = false;
	if (task->forked_child)
		result = finish_fork(task, task->forked_child, result);
	task->forked_child = NULL;
	restore_bytes(task, &child_tid);
	address_space_write_unlock(task->space);
	return result;
}
