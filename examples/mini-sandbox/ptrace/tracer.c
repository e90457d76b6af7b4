/* SPDX-License-Identifier: MIT */
/* The tracer's event loop, and the handler for each kind of ptrace stop. */
#include "tracer.h"

#include "../memory/guest_memory.h"
#include "../syscalls/syscalls.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int sigchld_fd, wakeup_fd;

static void handle_syscall_stop(struct task *task)
{
	struct __ptrace_syscall_info info = { 0 };

	ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info);
	if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
		aio_finish_submission(task);
		restart_on_syscall_exit(task);
	} else if (task->pending_intercept_mask && !restart_has_modified_regs(task) &&
		   info.arch == NATIVE_ARCH) {
		task_begin_handling(task, true);
		task_add_intercepts(task, task->pending_intercept_mask);
		task->pending_intercept_mask = 0;
		task_resume_syscall(task);
		return;
	} else {
		restart_on_syscall_entry(task);
	}
	task_resume(task, 0);
}

static void handle_interrupt_stop(struct task *task)
{
	if (task->space->has_revoked) {
		memory_replace_revoked(task);
	} else if (is_group_stop(task->status)) {
		task_listen(task);
	} else {
		restart_on_user_return(task, 0);
		task_resume(task, 0);
	}
}

static bool was_child_killed(const struct task *task)
{
	siginfo_t info = { 0 };

	ptrace(PTRACE_GETSIGINFO, task->tid, NULL, &info);
	return info.si_code == CLD_KILLED && info.si_status == SIGKILL;
}

static void handle_stop(void *argument)
{
	struct task *task = argument;
	int event = get_ptrace_event(task->status), signal = WSTOPSIG(task->status);

	if (task->opening_node.name[0] && device_finish_open(task))
		return;
	if (signal == SYSCALL_STOP) {
		handle_syscall_stop(task);
	} else if (event == PTRACE_EVENT_STOP) {
		handle_interrupt_stop(task);
	} else if (event == PTRACE_EVENT_SECCOMP && !restart_has_modified_regs(task)) {
		task_begin_handling(task, true);
		dispatch_seccomp_trap(task);
	} else if (event) {
		task->unstoppable = event == PTRACE_EVENT_VFORK;
		task_resume(task, 0);
	} else {
		/* After an OOM kill, a parent that allocated at once would be the next victim. */
		if (signal == SIGCHLD && was_child_killed(task))
			wait_for_exiting_address_spaces();
		restart_on_user_return(task, signal);
		task_resume(task, signal);
	}
}

void tracer_attach(pid_t init_pid)
{
	const uintptr_t options = PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD |
				  PTRACE_O_TRACESECCOMP | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
				  PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |
				  PTRACE_O_TRACEEXEC;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigchld_fd = check_or_exit(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC),
				   "create a signalfd");
	wakeup_fd = coroutines_init();
	check_with_remedy(ptrace(PTRACE_SEIZE, init_pid, NULL, options), "trace the guest",
			  "run it without strace -f or a debugger");
	wait_events_init(init_pid, handle_stop);
}

static void poll_events(int timeout_ms)
{
	const struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000L };
	struct pollfd fds[] = { { sigchld_fd, POLLIN, 0 },
				{ wakeup_fd, POLLIN, 0 },
				{ proxy_fds_get_epoll_fd(), POLLIN, 0 } };
	struct signalfd_siginfo signal;
	eventfd_t count;

	if (ppoll(fds, ARRAY_SIZE(fds), timeout_ms == NO_TIMEOUT ? NULL : &timeout, NULL) <= 0)
		return;
	if (fds[0].revents && read(sigchld_fd, &signal, sizeof(signal)) > 0)
		collect_wait_events();
	if (fds[1].revents)
		eventfd_read(wakeup_fd, &count);
	if (fds[2].revents)
		proxy_fds_process_events();
}

int tracer_run(void)
{
	while (!LIST_EMPTY(&tasks) || has_running_requests() || has_waiting_coroutines()) {
		poll_events(coroutines_limit_timeout(restart_expire_timeouts()));
		while (coroutines_resume() || tracer_start_next_job())
			continue;
	}
	proxy_fds_process_events();
	wait_for_releases();
	return wait_for_guest_exit();
}
