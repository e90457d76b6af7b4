/* SPDX-License-Identifier: MIT */
/*
 * The tracer: the supervisor's main thread, which is attached to every guest task with ptrace.
 *
 * Each stop and each job of another thread is handled in a coroutine. An address space has one
 * handler at a time, so its stopped threads stay stopped until that handler returns, while other
 * processes continue. Unless noted, these functions are for a handler, and may wait.
 */
#ifndef TRACER_H
#define TRACER_H

#include "coroutine.h"
#include "task.h"

#include <signal.h>

/* The stop signal that reports a system call entry or exit. */
#define SYSCALL_STOP (SIGTRAP | 0x80)

static inline int get_ptrace_event(int status)
{
	return status >> 16;
}

/* tracer.c, for main() */

void tracer_attach(pid_t init_pid);

/* Runs the event loop until the guest has exited, and returns the program's wait status. */
int tracer_run(void);

/* jobs.c */

/* For any thread: queues a job. */
void tracer_post_job(struct tracer_job *job);

/*
 * For other threads: runs a job as a handler of the task's address space, and waits for it. With a
 * NULL `task` the job runs in the event loop at once, and must not wait.
 */
void tracer_run_job(struct task *task, void (*run)(void *argument), void *argument);

/* For the event loop. */
void tracer_cancel_job(struct tracer_job *job);
bool tracer_start_next_job(void);

/* stop_threads.c */

/* Stops every thread of the handler's address space, until the handler returns. */
void tracer_stop_threads(const struct address_space *space);

/* Also keeps every other process from opening a file, until tracer_resume_all_processes(). */
void tracer_stop_all_processes(const struct address_space *space);
void tracer_resume_all_processes(void);

/* Waits while a handler of another address space has stopped all processes. */
void tracer_wait_until_resumable(const struct address_space *space);

/* wait_events.c */

/* For the event loop. Each stop that collect_wait_events() finds becomes a job for `handler`. */
void wait_events_init(pid_t init_pid, void (*handler)(void *task));
void collect_wait_events(void);

/* Waits for the guest's init process, and returns the program's wait status. */
int wait_for_guest_exit(void);

/* Waits for the task's next stop, which no other handler then sees. Returns false if it exited. */
bool wait_for_task_stop(struct task *task);

/* Kills the task's process, and waits until all of its threads have exited. */
void task_kill(const struct task *task);

/* For any thread. */
void tracer_signal_program(int number);

/* inject.c */

void task_resume(struct task *task, int signal);
bool is_group_stop(int status);

/* Leaves the task in its group stop, until SIGCONT. */
void task_listen(struct task *task);

/* Saves the registers of a task that is stopped at the entry to its system call, or after it. */
void task_begin_handling(struct task *task, bool at_entry);

/* Brings a task that waits for a notification response into a ptrace stop. */
int task_ensure_stopped(struct task *task);

/* Makes a stopped task execute a system call, and returns the result. */
int64_t task_inject(struct task *task, const struct syscall *call);
#define INJECT(task, name, ...) task_inject(task, &(struct syscall){ SYS_##name, { __VA_ARGS__ } })

/*
 * Runs the task's own system call up to its next stop. Returns the result, or RESULT_PENDING at a
 * ptrace event. Given that, task_resume_with_result() lets the call return with no further stop.
 */
int64_t task_step_syscall(struct task *task);
#define RESULT_PENDING INT64_MIN

/* Resume a stopped task: with a result, into its own system call, or with these registers. */
void task_resume_with_result(struct task *task, int64_t result);
void task_resume_syscall(struct task *task);
void task_resume_with_regs(struct task *task, const struct regs *regs);

/* intercept.c */

/* Installs a duplicate of the supervisor's `fd` in a stopped task, and returns its number there. */
int task_add_fd(struct task *task, int fd, uint32_t flags);

/* Makes a stopped task's process trap the system calls in `intercept_mask` too. */
int task_add_intercepts(struct task *task, uint64_t intercept_mask);

/* Makes every process do so before its next system call. */
void add_intercepts_to_all_tasks(uint64_t intercept_mask);

#endif
