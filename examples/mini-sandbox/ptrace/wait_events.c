/* SPDX-License-Identifier: MIT */
/*
 * Collects what waitpid() reports. Clone, exec and exit events update the task table at once,
 * because a handler may be waiting for them. Each stop is queued as a job.
 */
#include "tracer.h"

#include "../memory/address_space.h"

#include <sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void (*stop_handler)(void *task);
static pid_t guest_init_pid;
static _Atomic pid_t program_pid;
static int program_status = W_EXITCODE(EXIT_PROXY_FAILED, 0);

/* Signals that arrived before the program started, one bit each. */
static _Atomic uint64_t early_signals;

/* A task was killed in handle_fork(), so an orphan may share its parent's shadow ranges. */
static bool has_aborted_fork;

/* A task has exited, or an unknown child has stopped, since handle_orphans() last ran. */
static bool may_have_orphans;

static void post_event_job(struct task *task, void (*run)(void *task))
{
	task->event_job = (struct tracer_job){ .task = task, .run = run, .argument = task };
	tracer_post_job(&task->event_job);
}

static void handle_queued_stop(void *argument)
{
	struct task *task = argument;

	task->state = TASK_IN_HANDLER;
	stop_handler(task);
}

static void enqueue_stop(struct task *task, int status)
{
	task->status = status;
	task->state = TASK_STOPPED;
	task->wakeup_pending = task->interrupt_requested;
	task->interrupt_requested = task->unstoppable = task->cannot_open_files = false;
	post_event_job(task, handle_queued_stop);
}

static void dequeue_stop(struct task *task)
{
	if (task->state != TASK_STOPPED)
		return;
	task->state = TASK_IN_HANDLER;
	tracer_cancel_job(&task->event_job);
}

static void reap_task(void *argument)
{
	struct task *task = argument;

	address_space_detach(task->space);
	task_put(task);
}

static void record_exit(struct task *task)
{
	has_aborted_fork |= task->is_forking && !task->forked_child;
	dequeue_stop(task);
	task_remove(task);
	if (task->space)
		post_event_job(task, reap_task);
	else
		task_put(task);
}

static void send_early_signals(void)
{
	uint64_t signals = program_pid ? atomic_exchange(&early_signals, 0) : 0;

	for (; signals; signals &= signals - 1)
		kill(program_pid, __builtin_ctzll(signals) + 1);
}

static pid_t get_event_tid(const struct task *task)
{
	unsigned long tid = 0;

	ptrace(PTRACE_GETEVENTMSG, task->tid, NULL, &tid);
	return (pid_t)tid;
}

static uint64_t get_clone_flags(const struct task *parent)
{
	struct regs regs;

	regs_get(parent->tid, &regs);
	if (regs.number == SYS_clone)
		return regs_get_syscall(&regs).args[0];
	return get_ptrace_event(parent->status) == PTRACE_EVENT_VFORK ? CLONE_VM : 0;
}

/* A child's first stop can precede its parent's event. It has no address space until then. */
static struct task *add_child(pid_t tid, int status)
{
	struct task *child = task_add(tid);

	child->status = status;
	child->state = TASK_IN_HANDLER;
	return child;
}

/* With WNOHANG in `options`, a child that has not reached its first stop is TASK_RUNNING. */
static struct task *wait_for_child(pid_t tid, int options)
{
	struct task *child = task_find(tid);
	int status;

	if (child || tid <= 0)
		return child;
	pid_t result = waitpid(tid, &status, __WALL | options);
	if (result == 0)
		return task_add(tid);
	return result == tid && WIFSTOPPED(status) ? add_child(tid, status) : NULL;
}

static void record_clone(struct task *parent)
{
	uint64_t flags = get_clone_flags(parent);
	int options = parent->is_forking && !parent->is_injecting ? WNOHANG : 0;
	struct task *child = wait_for_child(get_event_tid(parent), options);

	if (!child || child->space)
		return;
	if (flags & CLONE_THREAD)
		child->tgid = parent->tgid;
	child->intercept_mask = parent->intercept_mask;
	child->pending_intercept_mask = parent->pending_intercept_mask;
	child->space = flags & CLONE_VM ? address_space_attach(parent->space)
					: address_space_fork(parent->space);
	if (parent->is_injecting)
		ptrace(PTRACE_SETSIGMASK, child->tid, sizeof(parent->signal_mask),
		       &parent->signal_mask);
	if (parent->is_forking) {
		/* The parent's handler owns the child until it has copied the shadow ranges. */
		child->space->has_handler = true;
		child->references++;
		parent->forked_child = child;
	}
	if (child->state != TASK_RUNNING)
		enqueue_stop(child, child->status);
	if (!program_pid) {
		/* From here on the init process only sleeps, and need not stop with the others. */
		ptrace(PTRACE_DETACH, parent->tid, NULL, NULL);
		record_exit(parent);
		program_pid = child->tid;
		send_early_signals();
	}
}

/* The thread that called exec now has the leader's tid. Running requests keep the old tasks. */
static struct task *record_exec(struct task *leader)
{
	struct task *caller = task_find(get_event_tid(leader));

	if (caller && caller != leader)
		record_exit(caller);
	record_exit(leader);

	struct task *task = task_add(leader->tid);
	if (caller == leader)
		task->id = leader->id;
	task->intercept_mask = leader->intercept_mask;
	task->pending_intercept_mask = leader->pending_intercept_mask;
	task->space = address_space_create();
	return task;
}

/* A parent that is killed in fork() reports no event, and its child is reparented to init. */
static void handle_orphans(void)
{
	struct task *task;

	LIST_FOREACH(task, &tasks, link) {
		if (task->space || !program_pid ||
		    task_read_status_field(task->tid, "PPid:", 10) != (uint64_t)guest_init_pid ||
		    task_read_status_field(task->tid, "Tgid:", 10) != (uint64_t)task->tid)
			continue;
		if (has_aborted_fork)
			kill(task->tid, SIGKILL);
		task->space = address_space_create();
		enqueue_stop(task, task->status);
	}
}

static void record_wait_status(pid_t tid, int status)
{
	struct task *task = task_find(tid);
	int event = get_ptrace_event(status);

	if (!WIFSTOPPED(status)) {
		if (task)
			record_exit(task);
		if (tid == program_pid && tid != guest_init_pid) {
			program_status = status;
			program_pid = guest_init_pid;
			kill(guest_init_pid, SIGKILL);
		}
		may_have_orphans = true;
	} else if (!task) {
		add_child(tid, status);
		may_have_orphans = true;
	} else {
		if (event == PTRACE_EVENT_EXEC)
			task = record_exec(task);
		dequeue_stop(task);
		enqueue_stop(task, status);
		if (event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK ||
		    event == PTRACE_EVENT_VFORK)
			record_clone(task);
	}
}

void collect_wait_events(void)
{
	int status;
	pid_t tid;

	while ((tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0)
		record_wait_status(tid, status);
	if (tid < 0 && errno == ECHILD)
		while (!LIST_EMPTY(&tasks))
			record_exit(LIST_FIRST(&tasks));
	if (may_have_orphans)
		handle_orphans();
	may_have_orphans = false;
}

static bool has_stopped(const void *argument)
{
	const struct task *task = argument;

	return task->state != TASK_RUNNING || task->dead;
}

bool wait_for_task_stop(struct task *task)
{
	coroutine_wait_until(has_stopped, task, NO_TIMEOUT);
	dequeue_stop(task);
	return !task->dead;
}

void wait_events_init(pid_t init_pid, void (*handler)(void *task))
{
	guest_init_pid = init_pid;
	stop_handler = handler;
	task_add(init_pid)->space = address_space_create();
}

int wait_for_guest_exit(void)
{
	waitpid(guest_init_pid, NULL, 0);
	return program_status;
}

void tracer_signal_program(int number)
{
	early_signals |= UINT64_C(1) << (number - 1);
	send_early_signals();
}

/* A leader's exit is reported after that of every other thread. */
static bool has_process_exited(const void *task)
{
	return !task_find(((const struct task *)task)->tgid);
}

void task_kill(const struct task *task)
{
	if (!has_process_exited(task))
		kill(task->tgid, SIGKILL);
	coroutine_wait_until(has_process_exited, task, NO_TIMEOUT);
}
