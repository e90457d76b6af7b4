/* SPDX-License-Identifier: MIT */
/* The callback table through which the library reaches the guest, and its short callbacks. */
#include "syscalls/syscalls.h"

#include "memory/guest_memory.h"

#include <fcntl.h>
#include <string.h>

static int copy_in(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	const struct rdmaproxy_span *prefetched = &((struct task *)task)->request.prefetched;

	if (prefetched->local && count == 1 && spans->guest == prefetched->guest &&
	    spans->length <= prefetched->length) {
		memcpy(spans->local, prefetched->local, spans->length);
		return 0;
	}
	return copy_spans(task, FROM_GUEST, spans, count);
}

static int copy_out(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	return copy_spans(task, TO_GUEST, spans, count);
}

static int install_file(void *task, struct rdmaproxy_file *file)
{
	const struct proxy_fd model = {
		.file = file,
		.kind = PROXY_FD_EVENTS,
		.access = O_RDONLY,
	};

	return proxy_fd_install(task, &model, O_CLOEXEC);
}

/* The guest holds this descriptor already, and the host kernel checks its kind. */
static int import_fd(void *task, int32_t fd, enum rdmaproxy_fd_kind kind)
{
	(void)kind;
	return task_import_fd(task, fd);
}

static uint64_t get_task_id(void *task)
{
	return ((const struct task *)task)->id;
}

/* The guest has one PID namespace. The low 32 bits of `id` are the host's thread id. */
static int32_t get_task_pid(void *caller, uint64_t id)
{
	struct task *task = task_get((pid_t)(uint32_t)id);

	(void)caller;
	if (!task)
		return 0;
	int32_t pid = task->id == id ? task_get_guest_tid(task) : 0;
	task_put(task);
	return pid;
}

const struct rdmaproxy_callbacks callbacks = {
	.size = sizeof(callbacks),
	.copy_in = copy_in,
	.copy_out = copy_out,
	.pin = memory_pin,
	.unpin = memory_unpin,
	.install_file = install_file,
	.find_file = proxy_fd_get_file,
	.import_fd = import_fd,
	.identify_fd = hold_inode,
	.release_inode = release_inode,
	.map = memory_map_device,
	.replace_mapping = memory_replace_mapping,
	.release_mapping = memory_release_mapping,
	.task_id = get_task_id,
	.task_pid = get_task_pid,
	.log = log_library_message,
};
