/* SPDX-License-Identifier: MIT */
/* Maps device memory into the guest, with a host descriptor that no guest code can reach. */
#include "shadow.h"

#include <stdlib.h>
#include <time.h>

enum {
	REVOCATION_RETRY_NS = 1000000
};

/* One mapping is revoked at a time. */
static pthread_mutex_t revocation_lock = PTHREAD_MUTEX_INITIALIZER;

struct revoke_job {
	struct backing *backing;
	bool has_vmas;
	sem_t progress; /* posted when an address space has replaced its VMAs */
};

/* For the tracer: the revocation that has VMAs left, or NULL. */
static struct revoke_job *current_revocation;

struct map_job {
	struct task *task;
	int host_fd;
	const struct rdmaproxy_mapping *mapping;
	int64_t result;
};

static int64_t map_with_host_fd(struct task *task, int host_fd,
				const struct rdmaproxy_mapping *mapping)
{
	int guest_fd = install_temporary_fd(task, host_fd);

	if (guest_fd < 0) {
		log_resource_failure(task, "map device memory", guest_fd);
		return -ENOMEM;
	}
	const struct syscall call = {
		SYS_mmap,
		{ task->call.args[0], mapping->length, (uint32_t)mapping->protection,
		  (uint32_t)mapping->flags, (uint64_t)guest_fd, mapping->offset },
	};
	int64_t result = run_mmap(task, &call, mapping->cookie);

	/* A guest's own seccomp filter could skip the close, or kill only this thread. */
	INJECT(task, close, guest_fd);
	if (task->dead || task_identify_fd(task, guest_fd, &(struct inode_identity){ 0 }) != -EBADF)
		task_kill(task);
	return result;
}

/* Every process is stopped meanwhile, because any could reopen the descriptor through /proc. */
static void map_device(void *argument)
{
	struct map_job *job = argument;
	struct task *task = job->task;

	job->result = intercept_memory_syscalls(task);
	if (job->result < 0)
		return;
	task->space->syscall_address = task->syscall_address;
	tracer_stop_all_processes(task->space);
	job->result = map_with_host_fd(task, job->host_fd, job->mapping);
	tracer_resume_all_processes();
}

int memory_map_device(void *task, int host_fd, const struct rdmaproxy_mapping *mapping)
{
	struct map_job job = { task, host_fd, mapping, 0 };
	struct backing *backing = mapping->cookie;

	tracer_run_job(task, map_device, &job);
	job.task->request.mapped_address = (uint64_t)job.result;
	if (job.result >= 0)
		backing->token = mapping->token;
	return (int)MIN(job.result, 0);
}

/* Any thread of an address space can replace its VMAs, at its next stop. */
static void interrupt_mapping_users(void *argument)
{
	struct revoke_job *job = argument;
	struct task *task;
	struct vma *vma;

	job->has_vmas = !LIST_EMPTY(&job->backing->vmas);
	current_revocation = job->has_vmas ? job : NULL;
	LIST_FOREACH(vma, &job->backing->vmas, device_link)
		vma->space->has_revoked = true;
	LIST_FOREACH(task, &tasks, link)
		if (task->space && task->space->has_revoked)
			task_interrupt(task);
}

/* A process may fork or exit instead of stopping, so the interrupts are repeated. */
void memory_replace_mapping(void *opaque, void *cookie)
{
	struct revoke_job job = { .backing = cookie };
	struct timespec deadline;

	(void)opaque;
	sem_init(&job.progress, 0, 0);
	pthread_mutex_lock(&revocation_lock);
	for (;;) {
		tracer_run_job(NULL, interrupt_mapping_users, &job);
		if (!job.has_vmas)
			break;
		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_nsec += REVOCATION_RETRY_NS;
		deadline.tv_sec += deadline.tv_nsec / NSEC_PER_SEC;
		deadline.tv_nsec %= NSEC_PER_SEC;
		sem_clockwait(&job.progress, CLOCK_MONOTONIC, &deadline);
	}
	pthread_mutex_unlock(&revocation_lock);
}

void memory_release_mapping(void *opaque, void *cookie)
{
	(void)opaque;
	free(cookie);
}

static const struct vma *find_revoked_vma(const struct address_space *space)
{
	const struct vma *vma = NULL;

	if (current_revocation)
		LIST_FOREACH(vma, &current_revocation->backing->vmas, device_link)
			if (vma->space == space)
				break;
	return vma;
}

void memory_replace_revoked(struct task *task)
{
	struct address_space *space = task->space;
	const struct vma *vma;

	task_begin_handling(task, false);
	task->syscall_address = space->syscall_address;
	address_space_write_lock(space);
	while ((vma = find_revoked_vma(space))) {
		if (INJECT(task, mmap, vma->start, vma->end - vma->start, vma->protection,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, NO_FD,
			   0) != (int64_t)vma->start)
			task_kill(task);
		vmas_erase(space, vma->start, vma->end);
	}
	space->has_revoked = false;
	address_space_write_unlock(space);
	if (current_revocation)
		sem_post(&current_revocation->progress);

	/* It may have been in a system call, which the kernel restarts only after a stop. */
	task->stop_after_resume = true;
	task_resume_with_regs(task, &task->regs);
}
