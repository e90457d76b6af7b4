/* SPDX-License-Identifier: MIT */
/*
 * Linked with the mini-sandbox and `ld --wrap=task_inject`, this fails one of the system calls that
 * the supervisor makes in a guest, as fault-control.h describes.
 */
#include "../../../examples/mini-sandbox/ptrace/tracer.h"
#include "fault-control.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker dictates these names. */
int64_t __real_task_inject(struct task *task, const struct syscall *call);
int64_t __wrap_task_inject(struct task *task, const struct syscall *call);
/* NOLINTEND(bugprone-reserved-identifier) */

static volatile struct fault_control *control;

/* Runs before the supervisor installs its own seccomp filter. */
static __attribute__((constructor)) void map_control_file(void)
{
	const int fd = open(FAULT_CONTROL_FILE, O_RDWR | O_CREAT | O_TRUNC, 0600);

	if (fd < 0 || ftruncate(fd, sizeof(*control)) != 0)
		err(EXIT_FAILURE, "%s", FAULT_CONTROL_FILE);
	control = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (control == MAP_FAILED)
		err(EXIT_FAILURE, "mmap of %s", FAULT_CONTROL_FILE);
	close(fd);
}

/* The supervisor uses these only to release a whole resource of its own, which cannot fail. */
static bool is_release_call(const struct task *task, const struct syscall *call)
{
	return call != &task->call && (call->number == SYS_close || call->number == SYS_munmap ||
				       call->number == SYS_wait4);
}

int64_t __wrap_task_inject(struct task *task, const struct syscall *call)
{
	if (is_release_call(task, call) || control->countdown == 0 || --control->countdown != 0)
		return __real_task_inject(task, call);
	fprintf(stderr, "faulty-sandbox: failing system call %ld\n", (long)call->number);
	return -ENOMEM;
}
