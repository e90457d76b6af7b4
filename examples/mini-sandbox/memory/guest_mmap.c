/* SPDX-License-Identifier: MIT */
/*
 * mmap(). The file behind a shared mapping is captured when it is mapped, because an unprivileged
 * supervisor cannot open it later.
 */
#include "shadow.h"

#include "../syscalls/seccomp_filter.h"

#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
	HUGE_SIZE_BITS = (int)((uint32_t)MAP_HUGE_MASK << MAP_HUGE_SHIFT),
	DEV_ZERO_MINOR = 5,

	/* The C library maps a few read-only files shared. That alone should not trap munmap(). */
	MAX_UNTRACKED_FILES = 8,
};

/* Linux rounds the length of a hugetlb mapping up to whole huge pages. */
static bool may_map_huge_pages(const struct syscall *call, uint64_t address)
{
	return (call->args[3] & MAP_HUGETLB || !(call->args[3] & MAP_ANONYMOUS)) &&
	       address % MIN_HUGE_PAGE_SIZE == 0;
}

int64_t run_mmap(struct task *task, const struct syscall *call, struct backing *backing)
{
	const bool is_fixed = call->args[3] & MAP_FIXED;

	/* MAP_POPULATE can take long, so the lock is taken first only if a mapping is replaced. */
	if (is_fixed)
		address_space_write_lock(task->space);
	int64_t result = task_inject(task, call);
	if (!is_fixed)
		address_space_write_lock(task->space);

	if (result >= 0) {
		const struct vma vma = {
			.start = (uint64_t)result,
			.end = result + round_up(call->args[1],
						 backing ? backing->page_size : sandbox.page_size),
			.protection = (int)call->args[2] & PROT_MASK,
			.backing = backing,
			.offset = call->args[5],
		};

		release_range(task, vma.start, vma.end);
		if (backing)
			vma_insert(task->space, &vma);
	}
	/* A failed call may have unmapped the range. */
	if (is_fixed && (result < 0 || may_map_huge_pages(call, call->args[0])))
		sync_vmas(task);
	address_space_write_unlock(task->space);
	return result;
}

/* Takes over `backing`. */
static int64_t map_backing(struct task *task, const struct syscall *call, struct backing *backing)
{
	int64_t result = run_mmap(task, call, backing);

	backing_put(backing);
	return result;
}

/* Anonymous shared memory has no descriptor to capture, so a memfd replaces it. */
static int64_t map_anonymous(struct task *task)
{
	struct syscall call = task->call;
	uint32_t flags = (uint32_t)call.args[3];
	uint32_t huge_flags = flags & MAP_HUGETLB ? MFD_HUGETLB | (flags & HUGE_SIZE_BITS) : 0;
	struct backing *backing =
		backing_create_file(memfd_create("shared", MFD_CLOEXEC | huge_flags));
	uint64_t length = round_up(call.args[1], backing->page_size);
	bool is_valid = length && call.args[5] % sandbox.page_size == 0 &&
			ftruncate(backing->handle, (off_t)length) == 0;
	int guest_fd = is_valid ? install_temporary_fd(task, backing->handle) : -1;

	if (guest_fd < 0) {
		backing_put(backing);
		return map_backing(task, &task->call, backing_create_file(-1));
	}
	call.args[3] &= ~(uint64_t)MAP_ANONYMOUS;
	call.args[4] = (uint64_t)guest_fd;
	call.args[5] = 0;

	int64_t result = map_backing(task, &call, backing);
	INJECT(task, close, guest_fd);
	return result;
}

/* The supervisor's descriptor can outlive an untracked mapping, and must not hold its flock(). */
static int reopen_read_only(int fd)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	int new_fd = (int)result_or_errno(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
	close(fd);
	return new_fd;
}

static int64_t map_shared_file(struct task *task)
{
	int fd = task_import_fd(task, (int)task->call.args[4]);
	struct stat status = { 0 };

	if (fd >= 0 && (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))) {
		close(fd);
		fd = -1;
	}
	bool is_dev_zero =
		S_ISCHR(status.st_mode) && status.st_rdev == makedev(MEM_MAJOR, DEV_ZERO_MINOR);
	bool is_untracked = fd >= 0 && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY &&
			    !(task->intercept_mask & INTERCEPT_MEMORY) &&
			    task->space->untracked_file_count++ < MAX_UNTRACKED_FILES;

	if (is_untracked)
		fd = reopen_read_only(fd);
	else if (fd >= 0 || fd == -EMFILE || is_dev_zero)
		intercept_memory_syscalls(task);
	if (is_dev_zero)
		return map_anonymous(task);
	return map_backing(task, &task->call,
			   fd >= 0 || fd == -EMFILE ? backing_create_file(fd) : NULL);
}

int64_t handle_mmap(struct task *task)
{
	uint64_t flags = task->call.args[3];

	if ((flags & MAP_SHARED) && !(flags & MAP_ANONYMOUS))
		return map_shared_file(task);
	if ((flags & MAP_TYPE) == MAP_SHARED && intercept_memory_syscalls(task) == 0)
		return map_anonymous(task);
	return run_mmap(task, &task->call, NULL);
}
