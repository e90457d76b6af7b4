/* SPDX-License-Identifier: MIT */
/*
 * open, read, write and mmap on the library's device and event files.
 *
 * open() is not trapped. The kernel resolves the path, looks the node up in the FUSE file system,
 * and fails with EACCES. The lookup has interrupted the task by then, so the tracer can replace
 * that error with a descriptor.
 */
#include "syscalls.h"

#include "../memory/backing.h"
#include "../ptrace/tracer.h"

#include <fcntl.h>
#include <limits.h>
#include <rdma/ib_user_verbs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

struct lookup_job {
	pid_t guest_tid;
	const struct rdmaproxy_node *node;
};

static void interrupt_opener(void *argument)
{
	const struct lookup_job *job = argument;
	struct task *task = task_find_by_guest_tid(job->guest_tid);

	if (task && task->state == TASK_RUNNING && !task->is_injecting) {
		task->opening_node = *job->node;
		task_interrupt(task);
	}
}

void device_expect_open(pid_t guest_tid, const struct rdmaproxy_node *node)
{
	tracer_run_job(NULL, interrupt_opener, &(struct lookup_job){ guest_tid, node });
}

/* The flags of an open call, or -1 for any other. */
static int get_open_flags(struct task *task, const struct syscall *call)
{
	uint64_t flags;

	switch (call->number) {
#ifdef SYS_open
	case SYS_open:
		return (int)call->args[1] & INT_MAX;
#endif
	case SYS_openat:
		return (int)call->args[2] & INT_MAX;
	case SYS_openat2:
		if (copy_from_guest(task, &flags, call->args[2], sizeof(flags)) < 0)
			return -1;
		return (int)flags & INT_MAX;
	default:
		return -1;
	}
}

/* The node is opened by name, because revoking a device changes the indices of the others. */
static int64_t handle_open(struct task *task)
{
	const struct rdmaproxy_node *node = &task->request.node;
	int flags = task->request.open_flags;
	struct proxy_fd description = {
		.kind = PROXY_FD_DEVICE,
		.access = flags & O_ACCMODE,
		.device = makedev(node->major, node->minor),
	};

	wait_for_releases();
	int result = rdmaproxy_open(sandbox.proxy, node->name, &description.file);
	if (result < 0)
		return result;
	result = proxy_fd_install(task, &description, flags);
	if (result < 0)
		rdmaproxy_close(description.file);
	return result;
}

bool device_finish_open(struct task *task)
{
	task->request.node = task->opening_node;
	task->opening_node.name[0] = '\0';
	task_begin_handling(task, false);
	task->call = regs_get_returning_syscall(&task->regs);
	task->request.open_flags = get_open_flags(task, &task->call);
	if (task->request.open_flags < 0 || regs_get_result(&task->regs) != -EACCES)
		return false;
	proxy_fds_process_events();
	request_start(task, NULL, handle_open);
	return true;
}

static int64_t transfer_buffer(struct task *task, bool is_write, uint64_t address, uint64_t length)
{
	count_request();
	return (is_write ? rdmaproxy_write : rdmaproxy_read)(task->request.file, task, address,
							     length);
}

/* These files have no vectored operations, so Linux makes one call for each buffer. */
static int64_t transfer_vector(struct task *task, bool is_write, uint64_t array, uint64_t count)
{
	int64_t total = 0;

	if (count > IOV_MAX)
		return -EINVAL;
	for (uint64_t i = 0; i < count; i++) {
		struct iovec vector;
		int64_t transferred = copy_iovec_from_guest(task, array, i, &vector);

		if (transferred == 0 && vector.iov_len > 0)
			transferred = transfer_buffer(task, is_write, (uintptr_t)vector.iov_base,
						      vector.iov_len);
		if (transferred < 0)
			return total ? total : transferred;
		total += transferred;
		if ((uint64_t)transferred != vector.iov_len)
			break;
	}
	return total;
}

int64_t handle_read_write(struct task *task)
{
	const struct syscall *call = &task->call;

	if (call->number == SYS_read || call->number == SYS_write)
		return transfer_buffer(task, call->number == SYS_write, call->args[1],
				       call->args[2]);
	return transfer_vector(task, call->number == SYS_writev || call->number == SYS_pwritev2,
			       call->args[1], call->args[2]);
}

/* The library receives the bytes that were checked, so the guest cannot substitute another verb. */
bool device_try_doorbell_write(struct task *task, const struct proxy_fd *proxy_fd)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint8_t request[sizeof(struct ib_uverbs_post_send)];
	} doorbell;
	const struct syscall *call = &task->call;

	if (call->number != SYS_write || call->args[2] != sizeof(doorbell) ||
	    rdmaproxy_poll_fd(proxy_fd->file) >= 0 ||
	    copy_from_guest(task, &doorbell, call->args[1], sizeof(doorbell)) < 0 ||
	    doorbell.header.command != IB_USER_VERBS_CMD_POST_SEND)
		return false;
	task->request.file = proxy_fd->file;
	task->request.prefetched =
		(struct rdmaproxy_span){ call->args[1], &doorbell, sizeof(doorbell) };
	int64_t result = handle_read_write(task);
	task->request.prefetched = (struct rdmaproxy_span){ 0 };
	task_resume_with_result(task, result);
	return true;
}

int64_t handle_device_mmap(struct task *task)
{
	const uint64_t *args = task->call.args;
	const struct rdmaproxy_mapping mapping = {
		.offset = args[5],
		.length = args[1],
		.protection = (int32_t)args[2],
		.flags = (int32_t)args[3],
		.cookie = backing_create_device(),
	};

	task->request.may_block = false;
	count_request();
	int error = rdmaproxy_mmap(task->request.file, task, &mapping);
	backing_put(mapping.cookie);
	return error ? error : (int64_t)task->request.mapped_address;
}
