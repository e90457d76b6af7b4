/* SPDX-License-Identifier: MIT */
/* Keeps guest threads out of user mode while a handler changes what they could observe. */
#include "tracer.h"

#include <sys/syscall.h>

enum {
	/* No event reports that a leader has become a zombie, or that a verb has been received. */
	RECHECK_INTERVAL_MS = 1,
	SYSCALL_OPEN_TREE_ATTR = 467, /* Linux 6.15 */
};

/* The address space whose handler has stopped every other process, or NULL. */
static const struct address_space *exclusive_space;

static bool is_open_syscall(int64_t number)
{
#ifdef SYS_open
	if (number == SYS_open || number == SYS_creat)
		return true;
#endif
	return number == SYS_openat || number == SYS_openat2 || number == SYS_open_tree ||
	       number == SYSCALL_OPEN_TREE_ATTR;
}

static bool is_outside_open(const struct task *task)
{
	int64_t number;

	return task_get_blocking_syscall(task, &number) ? !is_open_syscall(number)
							: task_is_exiting(task);
}

/* A task that makes an injected call stays under the control of its own handler. */
static bool is_running_in(const struct task *task, const struct address_space *space)
{
	return task->state == TASK_RUNNING && !task->is_injecting &&
	       (!space || task->space == space);
}

/*
 * An interrupted task that waits for a notification response cannot reach user mode without a stop,
 * and the address space's lock excludes the copies that the supervisor makes for it.
 */
static bool must_wait_for(const struct task *task, const struct address_space *space)
{
	return is_running_in(task, space) && !task->unstoppable && !task->notification_pending &&
	       (space || !task->cannot_open_files);
}

static bool are_threads_stopped(const void *space)
{
	const struct task *task;

	LIST_FOREACH(task, &tasks, link)
		if (must_wait_for(task, space))
			return false;
	return true;
}

/* A NULL `space` stands for every address space. */
static void stop_threads(const struct address_space *space)
{
	struct task *task;

	LIST_FOREACH(task, &tasks, link)
		if (is_running_in(task, space) && !task->interrupt_requested)
			task_interrupt(task);
	while (!coroutine_wait_until(are_threads_stopped, space, RECHECK_INTERVAL_MS)) {
		LIST_FOREACH(task, &tasks, link) {
			if (!must_wait_for(task, space))
				continue;
			task->unstoppable = task->tid == task->tgid && task_is_zombie(task);
			task->cannot_open_files = !space && is_outside_open(task);
		}
	}
}

void tracer_stop_threads(const struct address_space *space)
{
	stop_threads(space);
}

static bool may_run(const void *space)
{
	return !exclusive_space || exclusive_space == space;
}

void tracer_stop_all_processes(const struct address_space *space)
{
	stop_threads(space);
	tracer_wait_until_resumable(space);
	exclusive_space = space;
	stop_threads(NULL);
}

void tracer_resume_all_processes(void)
{
	exclusive_space = NULL;
}

void tracer_wait_until_resumable(const struct address_space *space)
{
	coroutine_wait_until(may_run, space, NO_TIMEOUT);
}
