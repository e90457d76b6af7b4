/* SPDX-License-Identifier: MIT */
/*
 * Substitutes a blocking call for the guest's own, follows it with PTRACE_SYSCALL, and restores the
 * registers afterwards. The task sleeps in the kernel, so the tracer is free in the meantime and a
 * signal handler interrupts the call as it would natively.
 */
#include "tracer.h"

#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>

enum {
	MAX_WAIT_MS = 3600000,
	PROGRESS_CHECKS_PER_TIMEOUT = 16,
};

static bool is_interruption(int64_t result)
{
	return result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND);
}

bool restart_has_modified_regs(const struct task *task)
{
	return task->restart.kind != RESTART_NONE;
}

/* A read into address 0 blocks like any other, then fails with EFAULT and consumes nothing. */
void restart_after_poll(struct task *task, int fd)
{
	const struct syscall blocking_read = { SYS_read, { (uint64_t)fd, 0, 1 } };
	struct regs regs = task->regs;

	task->restart = (struct restart_state){ .kind = RESTART_POLL,
						.regs = task->regs,
						.entered = task->at_entry };
	if (task->at_entry)
		regs_replace_syscall(&regs, &blocking_read);
	else
		regs_prepare_syscall(&regs, task->syscall_address, &blocking_read);
	task_resume_with_regs(task, &regs);
}

/* Restarts the guest's call if `read_result` is -EFAULT, and otherwise gives it that result. */
static void finish_poll(struct task *task, int64_t read_result)
{
	struct regs regs = task->restart.regs;
	const struct syscall call = regs_get_syscall(&regs);

	if (read_result == -EFAULT)
		regs_prepare_syscall(&regs, regs_get_syscall_address(&regs), &call);
	else
		regs_set_result(&regs, read_result);
	task->restart.kind = RESTART_NONE;
	regs_set(task->tid, &regs);
}

/* Returns from the guest's call. If it is still interrupted, the kernel's signal rules apply. */
static void finish_continuation(struct task *task)
{
	int64_t result = task->restart.continuation.result;
	struct regs regs = task->restart.regs;

	if (!is_interruption(result))
		regs.number = NO_SYSCALL; /* so that a later stop does not continue it again */
	regs_set_result(&regs, result);
	task->restart.kind = RESTART_NONE;
	task->restart.progress_check_time = 0;
	regs_set(task->tid, &regs);
}

static void start_step(struct task *task)
{
	struct regs regs = task->restart.regs;

	regs_prepare_syscall(&regs, regs_get_syscall_address(&regs),
			     &task->restart.continuation.step);
	task->restart.kind = RESTART_CONTINUE;
	task->restart.entered = false;
	task->restart.progress_check_time = 0;
	regs_set(task->tid, &regs);
}

/* Counts the timeout from the call's entry, or from now if it has been reset or was not trapped. */
static void set_deadline(struct task *task)
{
	struct restart_state *restart = &task->restart;
	const struct continuation *continuation = &restart->continuation;
	int64_t start_time = continuation->entry.time;

	restart->timeout = syscall_get_timeout(task, &continuation->call, continuation->result);
	if (!start_time || (continuation->result > 0 && restart->timeout.resets_on_progress))
		start_time = get_monotonic_time();
	restart->deadline = restart->timeout.duration ? start_time + restart->timeout.duration : 0;
	restart->expired = false;
}

static void handle_step_exit(struct task *task, int64_t step_result)
{
	struct restart_state *restart = &task->restart;
	struct continuation *continuation = &restart->continuation;
	bool may_continue;

	if (is_interruption(step_result)) {
		may_continue = !restart->expired;
		if (restart->expired && continuation->result < 0)
			continuation->result = restart->timeout.result;
	} else {
		continuation_finish_step(task, continuation, step_result);
		if (step_result > 0 && restart->timeout.resets_on_progress)
			set_deadline(task);
		may_continue = step_result > 0 &&
			       (!restart->expired || step_result == continuation->step_length);
	}
	if (may_continue && continuation_prepare_step(task, continuation))
		start_step(task);
	else
		finish_continuation(task);
}

void restart_on_syscall_entry(struct task *task)
{
	struct restart_state *restart = &task->restart;

	restart->entered = true;
	if (restart->kind == RESTART_CONTINUE && restart->deadline) {
		int64_t now = get_monotonic_time();

		if (restart->timeout.resets_on_progress)
			restart->progress_check_time =
				now + MAX(restart->timeout.duration / PROGRESS_CHECKS_PER_TIMEOUT,
					  MIN_PROGRESS_CHECK_INTERVAL);
		/* An overdue step gets 1 ms, for data that arrived while the task was stopped. */
		if (restart->expired || restart->deadline <= now) {
			restart->expired = true;
			restart->deadline = now + NSEC_PER_MSEC;
		}
	}
}

void restart_on_syscall_exit(struct task *task)
{
	struct regs regs;

	if (regs_get(task->tid, &regs) < 0 ||
	    (restart_has_modified_regs(task) && !task->restart.entered))
		return;

	/* This stop has consumed any PTRACE_INTERRUPT; send another for the return to user mode. */
	int64_t result = regs_get_result(&regs);
	if (task->wakeup_pending || is_interruption(result))
		task_interrupt(task);
	if (task->restart.kind == RESTART_POLL)
		finish_poll(task, result);
	else if (task->restart.kind == RESTART_CONTINUE)
		handle_step_exit(task, result);
}

/* If /proc is unreadable this returns true, since a handler must not run in a step's registers. */
static bool has_signal_handler(const struct task *task, int signal)
{
	if (!signal)
		return false;

	uint64_t caught = task_read_status_field(task->tid, "SigCgt:", 16);
	return caught ? caught >> (signal - 1) & 1
		      : !task_read_status_field(task->tid, "Tgid:", 10);
}

/*
 * x86-64 keeps the call's number after it has set up a restart or a signal frame, and the task can
 * stop again before it reaches user mode. Until then, rcx holds the address after `syscall`.
 */
static bool holds_syscall_result(const struct regs *regs)
{
#ifdef __x86_64__
	if (regs->user.rcx != regs->user.rip)
		return false;
#endif
	return regs->number != NO_SYSCALL;
}

/* Returns false if the call in `regs` is complete, or needs no more than a plain restart. */
static bool start_continuation(struct task *task, const struct regs *regs)
{
	struct restart_state *restart = &task->restart;
	struct continuation *continuation = &restart->continuation;

	*continuation = (struct continuation){ .call = regs_get_syscall(regs),
					       .result = regs_get_result(regs) };
	if (memcmp(&continuation->call, &restart->last_entry.call, sizeof(struct syscall)) == 0)
		continuation->entry = restart->last_entry;
	if (continuation->result > 0 && !continuation_prepare_step(task, continuation))
		return false;
	set_deadline(task);
	if (continuation->result < 0) {
		if (!restart->deadline && !continuation->entry.batch_deadline)
			return false;
		continuation_prepare_step(task, continuation);
	}
	restart->regs = *regs;
	start_step(task);
	return true;
}

void restart_on_user_return(struct task *task, int signal)
{
	struct regs regs;

	if (task->restart.kind == RESTART_POLL && signal)
		finish_poll(task, -EFAULT);
	if (task->restart.kind == RESTART_CONTINUE && has_signal_handler(task, signal)) {
		finish_continuation(task);
		return;
	}
	if (restart_has_modified_regs(task) || regs_get(task->tid, &regs) < 0 ||
	    !holds_syscall_result(&regs))
		return;

	const struct syscall call = regs_get_syscall(&regs);
	int64_t result = regs_get_result(&regs);
	if (result == -ERESTARTSYS && call.number == SYS_ioctl &&
	    (uint32_t)call.args[1] == RDMA_VERBS_IOCTL) {
		/* The listener has not received it, so the signal counts as preceding the call. */
		regs_set_result(&regs, -ERESTARTNOINTR);
		regs_set(task->tid, &regs);
		return;
	}
	if ((result <= 0 && !is_interruption(result)) || has_signal_handler(task, signal) ||
	    start_continuation(task, &regs))
		return;
	/* close() has released the descriptor even if it reports EINTR. */
	if (result == -EINTR && call.number != SYS_close) {
		regs_set_result(&regs, -ERESTARTNOHAND);
		regs_set(task->tid, &regs);
	}
}

/* Interrupts `task` if one of its timers is due. Returns the time of the next, or INT64_MAX. */
static int64_t run_timers(struct task *task, int64_t now)
{
	struct restart_state *restart = &task->restart;
	bool is_in_step = restart->kind == RESTART_CONTINUE && restart->entered;
	int64_t deadline = is_in_step && restart->deadline ? restart->deadline : INT64_MAX;

	if (deadline <= now) {
		restart->expired = true;
		task_interrupt(task);
		return INT64_MAX;
	}
	if (restart->progress_check_time > now)
		return MIN(deadline, restart->progress_check_time);
	if (restart->progress_check_time &&
	    (is_in_step || needs_progress_check(task, &restart->last_entry.call)))
		task_interrupt(task);
	restart->progress_check_time = 0;
	return deadline;
}

int restart_expire_timeouts(void)
{
	int64_t now = get_monotonic_time(), next_time = INT64_MAX;
	struct task *task;

	LIST_FOREACH(task, &tasks, link) {
		if (task->state == TASK_RUNNING && !task->interrupt_requested) {
			int64_t task_time = run_timers(task, now);

			next_time = MIN(next_time, task_time);
		}
	}
	return next_time == INT64_MAX
		       ? -1
		       : (int)MIN((next_time - now) / NSEC_PER_MSEC + 1, MAX_WAIT_MS);
}
