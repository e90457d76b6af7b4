/* SPDX-License-Identifier: MIT */
/*
 * System call restart. PTRACE_INTERRUPT wakes a sleeping thread, and so does a signal that a traced
 * thread ignores. Where Linux then returns EINTR or a short count, or restarts a relative timeout,
 * the tracer has the thread continue the call. Only the tracer thread calls these functions.
 */
#ifndef RESTART_H
#define RESTART_H

#include "registers.h"

struct task;

/* The last system call that a seccomp filter trapped. Times are CLOCK_MONOTONIC nanoseconds. */
struct syscall_entry {
	struct syscall call;
	int64_t time;
	uint64_t control_size;  /* recvmsg(): msg_controllen, which the kernel overwrites */
	int64_t batch_deadline; /* recvmmsg(): when its timeout argument expires, or 0 */
};

/* An interrupted call, which is completed by a series of further calls, its steps. */
struct continuation {
	struct syscall call;
	struct syscall_entry entry; /* all zero if `call` was not trapped */
	int64_t result;             /* what `call` returns if it ends now */
	uint32_t step_count;        /* steps completed since the first short count */

	struct syscall step;
	enum {
		STEP_REPEAT,        /* its result replaces `result` */
		STEP_REMAINDER,     /* its count is added to `result` */
		STEP_BATCH_MESSAGE, /* its count is added to msg_len of the last struct mmsghdr */
	} step_kind;
	int64_t step_length; /* the count that the step returns if it completes, or 0 if unknown */
};

struct syscall_timeout {
	int64_t duration; /* in nanoseconds; 0 if there is none */
	int64_t result;   /* of a call that times out without progress */
	bool resets_on_progress;
};

struct restart_state {
	enum {
		RESTART_NONE,
		RESTART_POLL,     /* the task sleeps until a proxy fd is readable */
		RESTART_CONTINUE, /* the task executes a step of `continuation` */
	} kind;
	struct regs regs; /* saved in the guest's own call */
	bool entered;     /* the substituted call has reached its syscall-enter-stop */

	struct continuation continuation;
	struct syscall_timeout timeout;
	int64_t deadline; /* 0 if there is none */
	bool expired;

	/* When to interrupt a call whose timeout restarts on progress, to measure that; or 0. */
	int64_t progress_check_time;

	struct syscall_entry last_entry;
};

/* restart.c */

/* Resumes `task` in a sleep until the proxy fd `fd` is readable, then restarts its call. */
void restart_after_poll(struct task *task, int fd);

/* Returns whether the registers of `task` hold a substituted call. */
bool restart_has_modified_regs(const struct task *task);

void restart_on_syscall_entry(struct task *task);
void restart_on_syscall_exit(struct task *task);

/* Call at the last stop before user mode. `signal` is about to be delivered, unless it is 0. */
void restart_on_user_return(struct task *task, int signal);

/* Interrupts the tasks whose deadline has passed. Returns milliseconds until the next, or -1. */
int restart_expire_timeouts(void);

/* syscall_entry.c */

/* Makes the calling process trap the calls whose start time or arguments a restart needs. */
void install_restart_filter(void);

/* Call first at each seccomp stop. Returns true if it has resumed `task`. */
bool restart_on_seccomp_trap(struct task *task);

/* Makes the next I/O call on socket `fd` fail with `error`, which was consumed from its sk_err. */
void defer_socket_error(struct task *task, int fd, int error);

/* syscall_timeout.c */

#define MIN_PROGRESS_CHECK_INTERVAL (20 * NSEC_PER_MSEC)
#define NSEC_PER_MSEC INT64_C(1000000)
#define NSEC_PER_SEC INT64_C(1000000000)

int64_t get_monotonic_time(void);

/* Returns the guest's struct timespec at `address` in nanoseconds, or 0 if it is not valid. */
int64_t read_guest_timespec(struct task *task, uint64_t address);

/* Returns whether `task` is still in `call`, and that has a timeout that restarts on progress. */
bool needs_progress_check(struct task *task, const struct syscall *call);

/* Returns the relative timeout that applies to `call`, which has so far returned `result`. */
struct syscall_timeout syscall_get_timeout(struct task *task, const struct syscall *call,
					   int64_t result);

/* syscall_remainder.c */

/* Sets the next step of `continuation`. Returns false if Linux would have returned by now. */
bool continuation_prepare_step(struct task *task, struct continuation *continuation);

/* Accounts for a step that returned `step_result`, which is not an interruption. */
void continuation_finish_step(struct task *task, struct continuation *continuation,
			      int64_t step_result);

#endif
