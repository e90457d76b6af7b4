/* SPDX-License-Identifier: MIT */
/* Makes a stopped task execute system calls for the supervisor, and resumes it. */
#include "tracer.h"

#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* ptrace() fails here only for a task that is being killed, whose exit is then reported. */
static void continue_task(struct task *task, enum __ptrace_request request, int signal)
{
	if (task->dead)
		return;
	task->state = TASK_RUNNING;
	ptrace(request, task->tid, NULL, (uintptr_t)signal);
}

void task_resume(struct task *task, int signal)
{
	tracer_wait_until_resumable(task->space);
	if (!(task->pending_intercept_mask & ~task->intercept_mask))
		task->pending_intercept_mask = 0;

	bool traces_syscalls =
		task->restart.kind || task->pending_intercept_mask || task->aio_submission;
	continue_task(task, traces_syscalls ? PTRACE_SYSCALL : PTRACE_CONT, signal);
}

bool is_group_stop(int status)
{
	return get_ptrace_event(status) == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
}

void task_listen(struct task *task)
{
	tracer_wait_until_resumable(task->space);
	continue_task(task, PTRACE_LISTEN, 0);
}

void task_begin_handling(struct task *task, bool at_entry)
{
	regs_get(task->tid, &task->regs);
	task->syscall_address = regs_get_syscall_address(&task->regs);
	task->at_entry = at_entry;
	task->stop_after_resume = is_group_stop(task->status);
	if (at_entry)
		task->call = regs_get_syscall(&task->regs);
}

/* The task cannot stop until it has a response. The handler overwrites this one's value. */
int task_ensure_stopped(struct task *task)
{
	if (!task->dead && atomic_exchange(&task->notification_pending, false)) {
		task_interrupt(task);
		send_notification_response(task->notification_id, 0);
		if (wait_for_task_stop(task))
			task_begin_handling(task, false);
	}
	return task->dead ? -ESRCH : 0;
}

/* No signal handler may run between injected calls. */
static void block_signals(struct task *task)
{
	const uint64_t all = UINT64_MAX;

	if (task->is_injecting)
		return;
	task->is_injecting = true;
	ptrace(PTRACE_GETSIGMASK, task->tid, sizeof(task->signal_mask), &task->signal_mask);
	ptrace(PTRACE_SETSIGMASK, task->tid, sizeof(all), &all);
}

/* The guest can overwrite the system call instruction with a jump to a different call. */
static bool is_entering_syscall(const struct task *task, const struct syscall *call)
{
	struct __ptrace_syscall_info info = { 0 };

	ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info);
	return info.op == PTRACE_SYSCALL_INFO_ENTRY && info.arch == NATIVE_ARCH &&
	       info.entry.nr == (uint64_t)call->number &&
	       memcmp(info.entry.args, call->args, sizeof(call->args)) == 0;
}

static int64_t inject_once(struct task *task, const struct syscall *call)
{
	struct regs regs = task->regs;
	int syscall_stops = task->at_entry ? 1 : 2, signal = 0;

	if (task->at_entry)
		regs_replace_syscall(&regs, call);
	else
		regs_prepare_syscall(&regs, task->syscall_address, call);
	task->at_entry = false;
	regs_set(task->tid, &regs);

	while (syscall_stops > 0) {
		continue_task(task, PTRACE_SYSCALL, signal);
		if (!wait_for_task_stop(task))
			return -ESRCH;
		/* Only SIGSTOP and fatal faults are delivered despite the mask. */
		signal = get_ptrace_event(task->status) ? 0 : WSTOPSIG(task->status);
		task->stop_after_resume |= is_group_stop(task->status);
		if (signal != SYSCALL_STOP)
			continue;
		signal = 0;
		if (--syscall_stops == 1 && !is_entering_syscall(task, call)) {
			task_kill(task);
			return -ESRCH;
		}
	}
	return regs_get(task->tid, &regs) < 0 ? -ESRCH : regs_get_result(&regs);
}

int64_t task_inject(struct task *task, const struct syscall *call)
{
	int64_t result;

	if (task->dead)
		return -ESRCH;
	block_signals(task);
	do
		result = inject_once(task, call);
	while (result == -ERESTARTSYS || result == -ERESTARTNOINTR);
	return result;
}

int64_t task_step_syscall(struct task *task)
{
	struct regs regs;

	task->at_entry = false;
	continue_task(task, PTRACE_SYSCALL, 0);
	if (!wait_for_task_stop(task))
		return -ESRCH;
	/* This stop has cleared any pending interrupt. */
	task->stop_after_resume |= task->wakeup_pending;
	if (WSTOPSIG(task->status) != SYSCALL_STOP)
		return RESULT_PENDING;
	return regs_get(task->tid, &regs) < 0 ? -ESRCH : regs_get_result(&regs);
}

static void resume_after_handler(struct task *task)
{
	if (task->stop_after_resume)
		task_interrupt(task);
	task->stop_after_resume = false;
	task_resume(task, 0);
}

void task_resume_with_regs(struct task *task, const struct regs *regs)
{
	if (task->dead)
		return;
	regs_set(task->tid, regs);
	if (task->is_injecting)
		ptrace(PTRACE_SETSIGMASK, task->tid, sizeof(task->signal_mask), &task->signal_mask);
	task->is_injecting = false;
	resume_after_handler(task);
}

void task_resume_with_result(struct task *task, int64_t result)
{
	struct regs regs = task->regs;

	if (result == RESULT_PENDING) {
		resume_after_handler(task);
		return;
	}
	regs.number = NO_SYSCALL;
	regs_set_result(&regs, result);
	task_resume_with_regs(task, &regs);
}

/* An interrupted task returns to user mode first, or the interrupt would end its call early. */
void task_resume_syscall(struct task *task)
{
	struct regs regs = task->regs;

	if (task->at_entry && !task->wakeup_pending) {
		task_resume(task, 0);
		return;
	}
	regs_prepare_syscall(&regs, task->syscall_address, &task->call);
	task_resume_with_regs(task, &regs);
}
