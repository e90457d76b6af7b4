/* SPDX-License-Identifier: MIT */
/*
 * Records the start time and the overwritten arguments of blocking calls, which the kernel does not
 * report once a call has been interrupted. A call with a timeout argument is always trapped. Calls
 * on a descriptor are trapped once the process has set a timeout or SO_RCVLOWAT on it.
 */
#include "file_properties.h"

#include "../syscalls/netlink_socket.h"
#include "../syscalls/seccomp_filter.h"
#include "tracer.h"

#include <asm/termbits.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum {
	INT_SIGN_BIT = 31,
	MAX_DEFERRED_ERRORS = 64,
};

#define IS_NONZERO(index)                \
	{                                \
		index, SCMP_CMP_NE, 0, 0 \
	}
#define INT_EQUALS(index, value)                             \
	{                                                    \
		index, SCMP_CMP_MASKED_EQ, UINT32_MAX, value \
	}

static const struct trap_rule {
	int number;
	unsigned condition_count;
	struct scmp_arg_cmp conditions[2];
} trap_rules[] = {
	{ SYS_epoll_pwait2, 1, { IS_NONZERO(3) } },
	{ SYS_io_getevents, 2, { IS_NONZERO(1), IS_NONZERO(4) } },
	{ SYS_io_pgetevents, 2, { IS_NONZERO(1), IS_NONZERO(4) } },
	{ SYS_rt_sigtimedwait, 1, { IS_NONZERO(2) } },
	{ SYS_semtimedop, 1, { IS_NONZERO(3) } },
	{ SYS_recvmmsg, 1, { IS_NONZERO(4) } },
	{ SYS_recvmsg, 1, { { 2, SCMP_CMP_MASKED_EQ, MSG_WAITALL, MSG_WAITALL } } },
	{ SYS_setsockopt, 2, { INT_EQUALS(1, SOL_SOCKET), INT_EQUALS(2, SO_RCVLOWAT) } },
	{ SYS_setsockopt, 2, { INT_EQUALS(1, SOL_SOCKET), INT_EQUALS(2, SO_RCVTIMEO_OLD) } },
	{ SYS_setsockopt, 2, { INT_EQUALS(1, SOL_SOCKET), INT_EQUALS(2, SO_RCVTIMEO_NEW) } },
	{ SYS_setsockopt, 2, { INT_EQUALS(1, SOL_SOCKET), INT_EQUALS(2, SO_SNDTIMEO_OLD) } },
	{ SYS_setsockopt, 2, { INT_EQUALS(1, SOL_SOCKET), INT_EQUALS(2, SO_SNDTIMEO_NEW) } },
	{ SYS_ioctl, 1, { INT_EQUALS(1, TCSETS) } },
	{ SYS_ioctl, 1, { INT_EQUALS(1, TCSETSW) } },
	{ SYS_ioctl, 1, { INT_EQUALS(1, TCSETSF) } },
	{ SYS_ioctl, 1, { INT_EQUALS(1, TCSETS2) } },
	{ SYS_ioctl, 1, { INT_EQUALS(1, TCSETSW2) } },
	{ SYS_ioctl, 1, { INT_EQUALS(1, TCSETSF2) } },
};

/* A ring, because the guest may close a socket without collecting its error. */
static struct deferred_error {
	struct inode_identity socket;
	int fd, error;
} deferred_errors[MAX_DEFERRED_ERRORS];

static bool has_file_timeouts; /* a guest process has set one */

/* libseccomp has one comparison per argument, so the range is matched one bit at a time. */
static int trap_positive_timeouts(scmp_filter_ctx filter, int number)
{
	int error = 0;

	for (uint64_t bit = 0; bit < INT_SIGN_BIT && !error; bit++)
		error = seccomp_rule_add(
			filter, SCMP_ACT_TRACE(0), number, 1,
			SCMP_A3(SCMP_CMP_MASKED_EQ, 1U << INT_SIGN_BIT | 1U << bit, 1U << bit));
	return error;
}

void install_restart_filter(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	/* The base filter refuses other architectures, with ENOSYS. */
	int error = filter ? seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW)
			   : -ENOMEM;
	for (size_t i = 0; i < ARRAY_SIZE(trap_rules) && !error; i++)
		error = seccomp_rule_add_array(filter, SCMP_ACT_TRACE(0), trap_rules[i].number,
					       trap_rules[i].condition_count,
					       trap_rules[i].conditions);
#ifdef SYS_epoll_wait
	if (!error)
		error = trap_positive_timeouts(filter, SYS_epoll_wait);
#endif
	if (!error)
		error = trap_positive_timeouts(filter, SYS_epoll_pwait);
	if (!error)
		error = seccomp_load(filter);
	if (error)
		log_fatal("cannot install the guest's restart filter: %s", describe_error(-error));
	seccomp_release(filter);
}

/* The tracer adds the filter before the next call of `task`, for one class or for all. */
static void request_intercepts(struct task *task, uint64_t mask)
{
	if (mask & ~(task->intercept_mask | task->pending_intercept_mask))
		task->pending_intercept_mask =
			task->pending_intercept_mask ? INTERCEPT_ALL_FDS : mask;
}

void defer_socket_error(struct task *task, int fd, int error)
{
	static size_t next_index;
	struct deferred_error deferred = { .fd = fd, .error = error };

	if (task_identify_fd(task, fd, &deferred.socket) < 0)
		return;
	deferred_errors[next_index++ % MAX_DEFERRED_ERRORS] = deferred;
	request_intercepts(task, intercept_mask_for_fd(fd));
}

static int consume_deferred_error(const struct task *task, int fd)
{
	struct inode_identity file;

	for (size_t i = 0; i < MAX_DEFERRED_ERRORS; i++) {
		struct deferred_error *deferred = &deferred_errors[i];
		int error = deferred->error;

		if (error && deferred->fd == fd && task_identify_fd(task, fd, &file) == 0 &&
		    file.device == deferred->socket.device &&
		    file.inode == deferred->socket.inode) {
			deferred->error = 0;
			return error;
		}
	}
	return 0;
}

/* Returns true if the call of `task` reports sk_err, and has returned a deferred error. */
static bool report_deferred_error(struct task *task)
{
	const uint64_t *args = task->call.args;
	int error;

	switch (task->call.number) {
	case SYS_getsockopt:
		if ((int)args[1] != SOL_SOCKET || (int)args[2] != SO_ERROR ||
		    !(error = consume_deferred_error(task, (int)args[0])))
			return false;
		task_resume_with_result(
			task, copy_option_to_guest(task, args[3], args[4], &error, sizeof(error)));
		return true;
	case SYS_read:
	case SYS_readv:
	case SYS_preadv2:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_write:
	case SYS_writev:
	case SYS_pwritev2:
	case SYS_sendto:
	case SYS_sendmsg:
	case SYS_sendmmsg:
		error = consume_deferred_error(task, (int)args[0]);
		if (error)
			task_resume_with_result(task, -error);
		return error != 0;
	default:
		return false;
	}
}

static bool sets_socket_timeout_or_lowat(struct task *task)
{
	const uint64_t *args = task->call.args;
	int option = (int)args[2], low_water_mark;

	if ((int)args[1] != SOL_SOCKET)
		return false;
	if (option == SO_RCVLOWAT)
		return copy_from_guest(task, &low_water_mark, args[3], sizeof(int)) == 0 &&
		       low_water_mark > 1;
	/* A struct timeval has the layout of a struct timespec, and only zero matters here. */
	return (option == SO_RCVTIMEO_OLD || option == SO_RCVTIMEO_NEW ||
		option == SO_SNDTIMEO_OLD || option == SO_SNDTIMEO_NEW) &&
	       read_guest_timespec(task, args[3]) != 0;
}

static bool sets_terminal_timeout(struct task *task)
{
	struct termios settings; /* a prefix of struct termios2 */

	return copy_from_guest(task, &settings, task->call.args[2], sizeof(settings)) == 0 &&
	       !(settings.c_lflag & ICANON) && settings.c_cc[VTIME];
}

/* Returns whether the call makes a new descriptor with the socket options of its first argument. */
static bool copies_socket_options(const struct syscall *call)
{
	switch (call->number) {
	case SYS_fcntl:
		return (int)call->args[1] == F_DUPFD || (int)call->args[1] == F_DUPFD_CLOEXEC;
#ifdef SYS_dup2
	case SYS_dup2:
#endif
	case SYS_dup:
	case SYS_dup3:
	case SYS_accept:
	case SYS_accept4:
		return true;
	default:
		return false;
	}
}

static void update_intercepts(struct task *task)
{
	const struct syscall *call = &task->call;
	int fd = (int)call->args[0];

	if ((call->number == SYS_setsockopt && sets_socket_timeout_or_lowat(task)) ||
	    (call->number == SYS_ioctl && sets_terminal_timeout(task))) {
		has_file_timeouts = true;
		request_intercepts(task, intercept_mask_for_fd(fd));
	} else if (copies_socket_options(call) && (INTERCEPT_ALL_FDS & ~task->intercept_mask)) {
		const struct file_properties file = get_file_properties(task, fd);

		/* The number of the new descriptor is not known yet. */
		if (file.class == FILE_CLASS_SOCKET &&
		    (file.read_timeout || file.write_timeout || file.min_read_size > 1))
			request_intercepts(task, INTERCEPT_ALL_FDS);
	}
}

static void record_entry(struct task *task)
{
	struct syscall_entry *entry = &task->restart.last_entry;
	const struct syscall *call = &task->call;
	struct msghdr message;

	*entry = (struct syscall_entry){ .call = *call, .time = get_monotonic_time() };
	if (has_file_timeouts)
		task->restart.progress_check_time = entry->time + MIN_PROGRESS_CHECK_INTERVAL;
	if (call->number == SYS_recvmsg &&
	    copy_from_guest(task, &message, call->args[1], sizeof(message)) == 0)
		entry->control_size = message.msg_controllen;

	int64_t timeout =
		call->number == SYS_recvmmsg ? read_guest_timespec(task, call->args[4]) : 0;
	if (timeout)
		entry->batch_deadline = entry->time + timeout;
}

bool restart_on_seccomp_trap(struct task *task)
{
	if (report_deferred_error(task))
		return true;
	update_intercepts(task);
	record_entry(task);

	/* The caller would mistake their first argument for a descriptor. */
	if (task->call.number != SYS_semtimedop && task->call.number != SYS_rt_sigtimedwait)
		return false;
	task_resume_syscall(task);
	return true;
}
