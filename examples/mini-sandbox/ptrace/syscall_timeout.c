/* SPDX-License-Identifier: MIT */
/*
 * The relative timeouts that Linux does not resume after an interruption. Calls that use
 * restart_syscall(), update their timeout argument or take an absolute time need no entry.
 */
#include "file_properties.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum timeout_source {
	MILLISECONDS_ARGUMENT,
	TIMESPEC_ARGUMENT,
	READ_DESCRIPTOR,
	WRITE_DESCRIPTOR,
};

/* A call with two descriptors has two entries. The first that has a timeout applies. */
static const struct timeout_spec {
	int number;
	enum timeout_source source;
	int argument_index;
	int result;
	bool resets_on_progress; /* the kernel reads the socket's timeout for each part */
} timeout_specs[] = {
#ifdef SYS_epoll_wait
	{ SYS_epoll_wait, MILLISECONDS_ARGUMENT, 3, 0, false },
#endif
	{ SYS_epoll_pwait, MILLISECONDS_ARGUMENT, 3, 0, false },
	{ SYS_epoll_pwait2, TIMESPEC_ARGUMENT, 3, 0, false },
	{ SYS_io_getevents, TIMESPEC_ARGUMENT, 4, 0, false },
	{ SYS_io_pgetevents, TIMESPEC_ARGUMENT, 4, 0, false },
	{ SYS_rt_sigtimedwait, TIMESPEC_ARGUMENT, 2, -EAGAIN, false },
	{ SYS_semtimedop, TIMESPEC_ARGUMENT, 3, -EAGAIN, false },
	{ SYS_accept, READ_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_accept4, READ_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_read, READ_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_readv, READ_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_preadv2, READ_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_recvfrom, READ_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_recvmsg, READ_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_recvmmsg, READ_DESCRIPTOR, 0, -EAGAIN, true },
	{ SYS_connect, WRITE_DESCRIPTOR, 0, -EINPROGRESS, false },
	{ SYS_write, WRITE_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_writev, WRITE_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_pwritev2, WRITE_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_sendto, WRITE_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_sendmsg, WRITE_DESCRIPTOR, 0, -EAGAIN, false },
	{ SYS_sendmmsg, WRITE_DESCRIPTOR, 0, -EAGAIN, true },
	{ SYS_sendfile, WRITE_DESCRIPTOR, 0, -EAGAIN, true },
	{ SYS_sendfile, READ_DESCRIPTOR, 1, -EAGAIN, true },
	{ SYS_splice, READ_DESCRIPTOR, 0, -EAGAIN, true },
	{ SYS_splice, WRITE_DESCRIPTOR, 2, -EAGAIN, true },
};

int64_t get_monotonic_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

int64_t read_guest_timespec(struct task *task, uint64_t address)
{
	struct timespec time;

	if (!address || copy_from_guest(task, &time, address, sizeof(time)) < 0 ||
	    (uint64_t)time.tv_sec > INT32_MAX || (uint64_t)time.tv_nsec >= NSEC_PER_SEC)
		return 0;
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

static struct syscall_timeout get_file_timeout(struct task *task, const struct timeout_spec *spec,
					       int fd, int64_t result)
{
	const struct file_properties file = get_file_properties(task, fd);
	bool is_write = spec->source == WRITE_DESCRIPTOR;
	struct syscall_timeout timeout = { is_write ? file.write_timeout : file.read_timeout,
					   spec->result, spec->resets_on_progress };

	if (file.class == FILE_CLASS_TERMINAL) {
		/* If VMIN is set, VTIME is an inter-byte timer that starts at the first byte. */
		timeout.result = 0;
		timeout.resets_on_progress = true;
		if (file.min_read_size && result < 0)
			timeout.duration = 0;
	} else if (result < 0 && result != -EINTR) {
		/* sock_intr_errno() is EINTR if there is a timeout, so this wait was on a pipe. */
		timeout.duration = 0;
	} else if (file.is_unix && is_write) {
		/* AF_UNIX reads the timeout for each skb, and its connect() fails with EAGAIN. */
		timeout.result = -EAGAIN;
		timeout.resets_on_progress = true;
	}
	return timeout;
}

struct syscall_timeout syscall_get_timeout(struct task *task, const struct syscall *call,
					   int64_t result)
{
	struct syscall_timeout timeout = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(timeout_specs) && !timeout.duration; i++) {
		const struct timeout_spec *spec = &timeout_specs[i];
		uint64_t argument = call->args[spec->argument_index];

		if (spec->number != call->number)
			continue;
		timeout.result = spec->result;
		if (spec->source == MILLISECONDS_ARGUMENT)
			timeout.duration = MAX((int)argument, 0) * NSEC_PER_MSEC;
		else if (spec->source == TIMESPEC_ARGUMENT)
			timeout.duration = read_guest_timespec(task, argument);
		else
			timeout = get_file_timeout(task, spec, (int)argument, result);
	}
	return timeout;
}

/* Returns true if /proc cannot tell, as when the task is running in the kernel. */
static bool may_be_in_syscall(const struct task *task, int64_t number)
{
	char text[32];

	snprintf(text, sizeof(text), "/proc/%d/syscall", task->tid);
	int fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return true;
	memset(text, 0, sizeof(text));
	bool is_known = read(fd, text, sizeof(text) - 1) > 0 && strncmp(text, "running", 7) != 0;
	close(fd);
	return !is_known || strtoll(text, NULL, 10) == number;
}

bool needs_progress_check(struct task *task, const struct syscall *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(timeout_specs); i++) {
		const struct timeout_spec *spec = &timeout_specs[i];

		if (spec->number != call->number ||
		    (spec->source != READ_DESCRIPTOR && spec->source != WRITE_DESCRIPTOR))
			continue;
		const struct syscall_timeout timeout =
			get_file_timeout(task, spec, (int)call->args[spec->argument_index], 1);
		if (timeout.duration && timeout.resets_on_progress)
			return may_be_in_syscall(task, call->number);
	}
	return false;
}
