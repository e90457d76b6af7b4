/* SPDX-License-Identifier: MIT */
/* Passes a stopped task's system call to a worker, and its result back to the tracer. */
#include "syscalls.h"

#include "../memory/guest_memory.h"
#include "../ptrace/tracer.h"

/* Requests that a worker is handling, or whose completion job is queued. */
static atomic_size_t running_count;

bool has_running_requests(void)
{
	return running_count > 0;
}

static void complete_request(void *argument)
{
	struct task *task = argument;
	bool must_wait = task->request.result == -EAGAIN && task->request.may_block;

	task->request.may_block = false;
	if (must_wait)
		restart_after_poll(task, (int)task->call.args[0]);
	else
		task_resume_with_result(task, task->request.result);
	task_put(task);
	running_count--;
}

static void post_completion(struct task *task, int64_t result)
{
	task->request.result = result;
	task->request.completion_job =
		(struct tracer_job){ .task = task, .run = complete_request, .argument = task };
	tracer_post_job(&task->request.completion_job);
}

void request_update_state(struct task *task, uint64_t inode)
{
	proxy_fd_update_readiness(inode);
	memory_restore_unpinned_stack(task);
}

void request_finish(struct task *task, int64_t result)
{
	uint64_t notification_id = task->notification_id;

	if (atomic_exchange(&task->notification_pending, false)) {
		send_notification_response(notification_id, result);
		task_put(task);
	} else {
		running_count++;
		post_completion(task, result);
	}
}

static void run_request(void *argument)
{
	struct task *task = argument;
	int64_t result = task->request.handler(task);

	rdmaproxy_close(task->request.file);
	request_update_state(task, task->request.inode);
	post_completion(task, result);
}

void request_start(struct task *task, const struct proxy_fd *proxy_fd,
		   int64_t (*handler)(struct task *task))
{
	struct proxy_request *request = &task->request;

	request->handler = handler;
	request->file = proxy_fd ? proxy_fd->file : NULL;
	request->may_block = proxy_fd && rdmaproxy_poll_fd(proxy_fd->file) >= 0;
	request->inode = request->may_block ? proxy_fd->inode : 0;
	if (proxy_fd)
		rdmaproxy_hold(proxy_fd->file);
	task->references++;
	running_count++;
	spawn_worker(run_request, task);
}

static int64_t wait_for_result(struct task *task)
{
	wait_for_releases_after(task->request.release_serial);
	return task->request.result;
}

void request_return_after_releases(struct task *task, int64_t result)
{
	task->request.result = result;
	if (get_release_serial() != task->request.release_serial)
		request_start(task, NULL, wait_for_result);
	else
		task_resume_with_result(task, result);
}
