/* SPDX-License-Identifier: MIT */
/* Dispatches the system calls that a filter traps. Those on ordinary files continue unchanged. */
#include "syscalls.h"

#include "../memory/guest_memory.h"
#include "../ptrace/tracer.h"
#include "seccomp_filter.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
	MAX_CONTROL_LENGTH = 1 << 17 /* the default of net.core.optmem_max */
};

static const struct proxy_fd *find_argument_proxy_fd(const struct task *task, size_t argument)
{
	int fd = (int)task->call.args[argument];

	return task->intercept_mask & intercept_mask_for_fd(fd) ? proxy_fd_find(task, fd) : NULL;
}

static uint16_t get_file_mode(const struct proxy_fd *proxy_fd)
{
	static const uint16_t modes[] = {
		[PROXY_FD_DEVICE] = S_IFCHR | 0666,
		[PROXY_FD_EVENTS] = 0600,
		[PROXY_FD_SOCKET] = S_IFSOCK | 0777,
	};

	return modes[proxy_fd->kind];
}

/* The kernel describes the pipe. The file type and the device number are replaced. */
static int64_t correct_stat(struct task *task, const struct proxy_fd *proxy_fd, uint64_t address)
{
	struct stat status;

	if (copy_from_guest(task, &status, address, sizeof(status)) < 0)
		return -EFAULT;
	status.st_mode = get_file_mode(proxy_fd);
	status.st_rdev = proxy_fd->device;
	return copy_to_guest(task, address, &status, sizeof(status));
}

static int64_t correct_statx(struct task *task, const struct proxy_fd *proxy_fd, uint64_t address)
{
	struct statx status;

	if (copy_from_guest(task, &status, address, sizeof(status)) < 0)
		return -EFAULT;
	status.stx_mode = get_file_mode(proxy_fd);
	status.stx_rdev_major = major(proxy_fd->device);
	status.stx_rdev_minor = minor(proxy_fd->device);
	return copy_to_guest(task, address, &status, sizeof(status));
}

static void handle_stat(struct task *task, const struct proxy_fd *proxy_fd)
{
	const struct syscall *call = &task->call;
	char path = '\0';

	if (call->number != SYS_fstat)
		copy_from_guest(task, &path, call->args[1], sizeof(path));
	if (path) {
		task_resume_syscall(task);
		return;
	}

	int64_t result = task_inject(task, call);
	if (result == 0 && call->number == SYS_statx)
		result = correct_statx(task, proxy_fd, call->args[4]);
	else if (result == 0)
		result =
			correct_stat(task, proxy_fd, call->args[call->number == SYS_fstat ? 1 : 2]);
	task_resume_with_result(task, result);
}

/* Runs a call that closes or duplicates proxy fds, and updates the intercepts and the table. */
static void handle_descriptor_change(struct task *task, bool duplicates)
{
	int64_t result = task_inject(task, &task->call);

	if (duplicates && result >= 0)
		task_add_intercepts(task, intercept_mask_for_fd((int)result));
	proxy_fds_invalidate_cache();
	proxy_fds_process_events();
	request_return_after_releases(task, result);
}

static void handle_fcntl(struct task *task, const struct proxy_fd *proxy_fd)
{
	int command = (int)task->call.args[1];

	if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) {
		handle_descriptor_change(task, true);
	} else if (command == F_GETFL) {
		int64_t flags = task_inject(task, &task->call);

		task_resume_with_result(task, flags < 0 ? flags
							: (flags & ~O_ACCMODE) | proxy_fd->access);
	} else {
		task_resume_syscall(task);
	}
}

static void handle_transfer(struct task *task, const struct proxy_fd *proxy_fd, int access)
{
	const struct syscall *call = &task->call;

	if ((call->number == SYS_preadv2 || call->number == SYS_pwritev2) &&
	    call->args[3] != UINT64_MAX)
		task_resume_with_result(task, -ESPIPE);
	else if (proxy_fd->access != access && proxy_fd->access != O_RDWR)
		task_resume_with_result(task, -EBADF);
	else if (proxy_fd->kind == PROXY_FD_SOCKET)
		request_start(task, proxy_fd, handle_netlink_call);
	else if (!device_try_doorbell_write(task, proxy_fd))
		request_start(task, proxy_fd, handle_read_write);
}

static void handle_proxy_fd_call(struct task *task, const struct proxy_fd *proxy_fd)
{
	switch (task->call.number) {
	case SYS_read:
	case SYS_readv:
	case SYS_preadv2:
		handle_transfer(task, proxy_fd, O_RDONLY);
		break;
	case SYS_write:
	case SYS_writev:
	case SYS_pwritev2:
		handle_transfer(task, proxy_fd, O_WRONLY);
		break;
	case SYS_fstat:
	case SYS_newfstatat:
	case SYS_statx:
		handle_stat(task, proxy_fd);
		break;
	case SYS_fcntl:
		handle_fcntl(task, proxy_fd);
		break;
	case SYS_close:
		handle_descriptor_change(task, false);
		break;
#ifdef SYS_dup2
	case SYS_dup2:
#endif
	case SYS_dup:
	case SYS_dup3:
		handle_descriptor_change(task, true);
		break;
	default:
		if (proxy_fd->kind != PROXY_FD_SOCKET)
			task_resume_syscall(task);
		else if (task->call.number == SYS_getsockopt)
			task_resume_with_result(task, handle_netlink_getsockopt(task, proxy_fd));
		else
			request_start(task, proxy_fd, handle_netlink_call);
	}
}

static bool contains_proxy_fd(struct task *task, const struct cmsghdr *rights, size_t buffer_size)
{
	for (size_t offset = CMSG_LEN(0);
	     offset + sizeof(int) <= MIN(rights->cmsg_len, buffer_size); offset += sizeof(int)) {
		int fd;

		memcpy(&fd, (const char *)rights + offset, sizeof(fd));
		if (proxy_fd_find(task, fd))
			return true;
	}
	return false;
}

static bool sends_proxy_fd(struct task *task)
{
	struct msghdr message;
	bool found = false;

	if (copy_from_guest(task, &message, task->call.args[1], sizeof(message)) < 0 ||
	    message.msg_controllen == 0 || message.msg_controllen > MAX_CONTROL_LENGTH)
		return false;

	uint64_t address = (uintptr_t)message.msg_control;
	char *control = message.msg_control = allocate_or_exit(message.msg_controllen);
	copy_from_guest(task, control, address, message.msg_controllen);
	for (struct cmsghdr *header = CMSG_FIRSTHDR(&message); header;
	     header = CMSG_NXTHDR(&message, header))
		if (header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
			found |= contains_proxy_fd(
				task, header,
				(size_t)(control + message.msg_controllen - (char *)header));
	free(control);
	return found;
}

static void handle_ordinary_file_call(struct task *task)
{
	bool replaces = task->call.number == SYS_dup3;

#ifdef SYS_dup2
	replaces |= task->call.number == SYS_dup2;
#endif
	if (replaces && find_argument_proxy_fd(task, 1)) {
		handle_descriptor_change(task, false);
		return;
	}
	/* The receiving process and the descriptor number that it will get are unknown. */
	if (task->call.number == SYS_sendmsg && sends_proxy_fd(task))
		add_intercepts_to_all_tasks(INTERCEPT_ALL_FDS);
	task_resume_syscall(task);
}

static void dispatch_memory_syscall(struct task *task)
{
	int64_t result;

	if (handle_memory_syscall(task, &result))
		request_return_after_releases(task, result);
	else
		task_resume_syscall(task);
}

static void dispatch_mmap(struct task *task)
{
	const uint64_t *args = task->call.args;
	const struct proxy_fd *proxy_fd =
		args[3] & MAP_ANONYMOUS ? NULL : find_argument_proxy_fd(task, 4);

	if (!proxy_fd)
		dispatch_memory_syscall(task);
	else if (args[1] == 0 || args[5] % sandbox.page_size)
		task_resume_with_result(task, -EINVAL);
	else if (proxy_fd->access == O_WRONLY ||
		 (proxy_fd->access == O_RDONLY && (args[2] & PROT_WRITE) && (args[3] & MAP_SHARED)))
		task_resume_with_result(task, -EACCES);
	else
		request_start(task, proxy_fd, handle_device_mmap);
}

/* A filter that the guest has installed can trap any call, so every number is checked. */
void dispatch_seccomp_trap(struct task *task)
{
	const struct syscall *call = &task->call;
	const struct proxy_fd *proxy_fd;

	if (restart_on_seccomp_trap(task))
		return;
	task->request.release_serial = get_release_serial();
	if (call->number == SYS_socket) {
		proxy_fds_process_events();
		request_start(task, NULL, handle_netlink_socket);
	} else if (call->number == SYS_close_range) {
		handle_descriptor_change(task, false);
	} else if (call->number == SYS_mmap) {
		dispatch_mmap(task);
	} else if (is_memory_syscall(call)) {
		dispatch_memory_syscall(task);
	} else if ((proxy_fd = find_argument_proxy_fd(task, 0))) {
		/* The table can change during an injected call. */
		const struct proxy_fd copy = *proxy_fd;

		handle_proxy_fd_call(task, &copy);
	} else {
		handle_ordinary_file_call(task);
	}
}
