/* SPDX-License-Identifier: MIT */
/*
 * Adds seccomp filters to a running process. Its descriptor and memory calls are trapped only from
 * when they can affect RDMA, so a program that makes no RDMA call has no overhead.
 */
#include "tracer.h"

#include "../memory/address_space.h"
#include "../syscalls/seccomp_filter.h"

#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

struct filter_image {
	struct sock_fprog header;
	struct bpf_filter filter;
};

/* Only the response to a notification can install a descriptor. */
int task_add_fd(struct task *task, int fd, uint32_t flags)
{
	task->addfd_flags = flags;
	task->addfd_source = fd + 1;
	int64_t guest_fd = INJECT(task, ioctl, (uint64_t)-1, ADDFD_IOCTL);
	task->addfd_source = 0;
	return (int)guest_fd;
}

static int add_filter(struct task *task, uint64_t intercept_mask)
{
	struct filter_image program = { 0 };
	int64_t scratch = INJECT(task, mmap, 0, sizeof(program), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1, 0);

	if (scratch < 0)
		return (int)scratch;
	filter_build(intercept_mask, &program.filter);
	program.header.len = program.filter.length;
	program.header.filter =
		(void *)(uintptr_t)(scratch + offsetof(struct filter_image, filter.code));

	int error = copy_to_guest(task, scratch, &program, sizeof(program));
	if (!error)
		error = (int)INJECT(task, seccomp, SECCOMP_SET_MODE_FILTER,
				    SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH,
				    scratch);
	INJECT(task, munmap, scratch, sizeof(program));
	return error;
}

int task_add_intercepts(struct task *task, uint64_t intercept_mask)
{
	struct task *thread;

	if (!(intercept_mask & ~task->intercept_mask))
		return 0;
	/* Afterwards, no call that passed the old filters is still in progress. */
	tracer_stop_threads(task->space);
	address_space_write_lock(task->space);
	int error = add_filter(task, intercept_mask);
	address_space_write_unlock(task->space);
	if (error) {
		log_resource_failure(task, "add a seccomp filter", error);
		return -ENOMEM;
	}
	LIST_FOREACH(thread, &tasks, link)
		if (thread->tgid == task->tgid)
			thread->intercept_mask |= intercept_mask;
	return 0;
}

void add_intercepts_to_all_tasks(uint64_t intercept_mask)
{
	struct task *task;

	LIST_FOREACH(task, &tasks, link) {
		if (!(intercept_mask & ~(task->intercept_mask | task->pending_intercept_mask)))
			continue;
		task->pending_intercept_mask = intercept_mask;
		if (task->state == TASK_RUNNING)
			task_interrupt(task);
	}
}
