/* SPDX-License-Identifier: MIT */
/*
 * Tracks a guest's Linux AIO reads. A direct read writes to the pages that were mapped when it was
 * submitted, so those must not be copied before it completes. Submissions are trapped, and
 * completions are read from the context's ring in guest memory.
 */
#include "shadow.h"

#include "../syscalls/seccomp_filter.h"
#include "aio_context.h"

#include <limits.h>
#include <linux/aio_abi.h>
#include <stdlib.h>

#define AIO_RING_MAGIC 0xa10a10a1

enum {
	POLL_INTERVAL_MS = 2,
	WAIT_TIMEOUT_MS = 30000,
	MAX_SUBMISSION_COUNT = 1 << 24, /* above the largest ring that Linux creates */
};

/* struct aio_ring of fs/aio.c, which libaio reads too. The events follow it. */
struct aio_ring_header {
	uint32_t id, event_count, head, tail;
	uint32_t magic, compatible_features, incompatible_features, header_length;
};

struct aio_submission {
	uint64_t ring_address;
	uint64_t count;
	uint64_t iocb_addresses[];
};

static struct aio_context *find_context(const struct task *task, uint64_t ring_address)
{
	struct aio_context *context;

	LIST_FOREACH(context, &task->space->aio_contexts, link)
		if (context->ring_address == ring_address)
			break;
	return context;
}

static bool read_ring_header(struct task *task, uint64_t address, struct aio_ring_header *ring)
{
	return copy_from_guest(task, ring, address, sizeof(*ring)) == 0 &&
	       ring->magic == AIO_RING_MAGIC && ring->tail < ring->event_count &&
	       ring->event_count <= MAX_SUBMISSION_COUNT;
}

/* This precedes each submission, so the ring cannot wrap between two calls. */
static void collect_completions(struct task *task, struct aio_context *context)
{
	struct aio_ring_header ring;
	struct io_event event;

	if (!read_ring_header(task, context->ring_address, &ring))
		return;
	for (; context->tail != ring.tail; context->tail = (context->tail + 1) % ring.event_count) {
		if (copy_from_guest(task, &event,
				    context->ring_address + sizeof(ring) +
					    context->tail * sizeof(event),
				    sizeof(event)) < 0)
			return;
		aio_context_remove_request(context, event.obj);
	}
}

static int record_request(struct task *task, struct aio_context *context, uint64_t iocb_address)
{
	uint64_t start = UINT64_MAX, end = 0;
	struct iovec vector;
	struct iocb iocb;

	if (copy_from_guest(task, &iocb, iocb_address, sizeof(iocb)) < 0)
		return -EFAULT;
	if (iocb.aio_lio_opcode == IOCB_CMD_PREAD) {
		start = iocb.aio_buf;
		end = start + iocb.aio_nbytes;
	} else if (iocb.aio_lio_opcode == IOCB_CMD_PREADV) {
		for (uint64_t i = 0; i < MIN(iocb.aio_nbytes, IOV_MAX) &&
				     copy_iovec_from_guest(task, iocb.aio_buf, i, &vector) == 0;
		     i++) {
			start = MIN(start, (uintptr_t)vector.iov_base);
			end = MAX(end, (uintptr_t)vector.iov_base + vector.iov_len);
		}
	}
	/* The buffer could move without aio_record_move() being called. */
	if (start < end && !(task->intercept_mask & INTERCEPT_MEMORY)) {
		start = 0;
		end = UINT64_MAX;
	}
	aio_context_add_request(context, iocb_address, start, end);
	return 0;
}

/* io_submit() can block, so it is not injected: its requests are recorded, and its exit traced. */
void aio_begin_submission(struct task *task)
{
	const uint64_t *args = task->call.args;
	struct aio_context *context = find_context(task, args[0]);
	struct aio_ring_header ring;

	/* With a pending wakeup the call is restarted, and is trapped again. */
	if (task->wakeup_pending || (int64_t)args[1] <= 0 ||
	    !read_ring_header(task, args[0], &ring))
		return;
	if (!context) {
		context = allocate_or_exit(sizeof(*context));
		context->ring_address = args[0];
		context->tail = ring.tail;
		TAILQ_INIT(&context->requests);
		LIST_INSERT_HEAD(&task->space->aio_contexts, context, link);
	}
	collect_completions(task, context);

	uint64_t max_count = MIN(args[1], ring.event_count);
	struct aio_submission *submission =
		allocate_or_exit(sizeof(*submission) + max_count * sizeof(uint64_t));
	uint64_t *address = submission->iocb_addresses;
	submission->ring_address = args[0];
	for (; submission->count < max_count; submission->count++, address++)
		if (copy_from_guest(task, address, args[2] + submission->count * sizeof(*address),
				    sizeof(*address)) < 0 ||
		    record_request(task, context, *address) < 0)
			break;
	task->aio_submission = submission;
}

void aio_finish_submission(struct task *task)
{
	struct aio_submission *submission = task->aio_submission;
	struct regs regs;

	if (!submission || regs_get(task->tid, &regs) < 0)
		return;
	struct aio_context *context = find_context(task, submission->ring_address);
	for (uint64_t i = (uint64_t)MAX(regs_get_result(&regs), 0);
	     context && i < submission->count; i++)
		aio_context_remove_request(context, submission->iocb_addresses[i]);
	free(submission);
	task->aio_submission = NULL;
}

/* The caller of io_destroy() cannot be stopped until the context's requests have completed. */
void aio_destroy_context(struct task *task, uint64_t ring_address)
{
	struct aio_context *context = find_context(task, ring_address);

	if (context && !task->wakeup_pending)
		aio_context_destroy(context);
}

/* A read follows its pages to their new address, which is not known yet. */
void aio_record_move(struct task *task, uint64_t start, uint64_t end)
{
	struct aio_request *request;
	struct aio_context *context;

	LIST_FOREACH(context, &task->space->aio_contexts, link) {
		TAILQ_FOREACH(request, &context->requests, link) {
			if (request->start < end && request->end > start) {
				request->start = 0;
				request->end = UINT64_MAX;
			}
		}
	}
}

bool aio_is_writing(struct task *task, uint64_t start, uint64_t end)
{
	const struct aio_request *request;
	struct aio_context *context;
	struct task *thread;

	if (LIST_EMPTY(&task->space->aio_contexts))
		return false;
	LIST_FOREACH(thread, &tasks, link)
		if (thread->space == task->space && thread->state == TASK_STOPPED)
			aio_finish_submission(thread);
	LIST_FOREACH(context, &task->space->aio_contexts, link) {
		collect_completions(task, context);
		TAILQ_FOREACH(request, &context->requests, link)
			if (request->start < end && request->end > start)
				return true;
	}
	return false;
}

static bool is_task_dead(const void *task)
{
	return ((const struct task *)task)->dead;
}

int aio_wait_for_range(struct task *task, uint64_t start, uint64_t end)
{
	for (int waited_ms = 0; aio_is_writing(task, start, end); waited_ms += POLL_INTERVAL_MS) {
		if (waited_ms >= WAIT_TIMEOUT_MS) {
			log_ratelimited("host process %d: cannot register memory: an asynchronous "
					"read into it has not completed in %d ms",
					task->tgid, WAIT_TIMEOUT_MS);
			return -EBUSY;
		}
		if (coroutine_wait_until(is_task_dead, task, POLL_INTERVAL_MS))
			return -ESRCH;
	}
	return 0;
}
