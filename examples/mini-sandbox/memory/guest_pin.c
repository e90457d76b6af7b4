/* SPDX-License-Identifier: MIT */
/* The pin callback. Memory that is shared, or has been migrated already, needs no ptrace stop. */
#include "shadow.h"

#include "../launch/launch.h"
#include "../syscalls/seccomp_filter.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <rdmaproxy/mirror.h>
#include <stdlib.h>
#include <sys/resource.h>

enum {
	MAX_UNPOPULATED_LENGTH = 1 << 20
};

struct pin_token {
	struct address_space *space;
	uint64_t length;
	bool has_stack;
	struct pinned_extents extents;
};

struct pin_request {
	struct task *task;
	uint64_t start, end;
	int protection;
	int error;
};

static _Atomic uint64_t total_pinned_bytes;

/*
 * Returns the number of VMAs that cover the range, or -EFAULT, or 0 if the tracer must migrate or
 * populate part of it first.
 */
static int64_t count_vmas(const struct pin_request *request)
{
	uint64_t covered_length = 0, unpopulated_length = 0;
	int64_t count = 0;

	FOR_EACH_VMA(vma, request->task->space, request->start, request->end) {
		uint64_t length = MIN(vma->end, request->end) - MAX(vma->start, request->start);

		if (!vma->backing)
			continue;
		if (vma->backing->kind == BACKING_DEVICE ||
		    !(vma->protection & request->protection))
			return -EFAULT;
		covered_length += length;
		unpopulated_length += vma->is_populated ? 0 : length;
		count++;
	}
	bool is_ready = covered_length == request->end - request->start &&
			unpopulated_length <= MAX_UNPOPULATED_LENGTH;
	return is_ready ? count : 0;
}

/* A read fault maps the neighbouring pages too, which the write faults of a pin do not. */
static void prefault_shadow(void *argument)
{
	const struct vma *vma = argument;

	madvise(vma->backing->mapping.address + vma->offset, vma->end - vma->start,
		MADV_POPULATE_READ);
}

/*
 * The guest allocates untouched pages itself. Its cgroup and NUMA policy then apply to them, and at
 * memory.max the OOM killer ends the allocation, which it could not do in the supervisor. Meanwhile
 * a worker maps the previous VMA in the supervisor. After an error, the pin reports it.
 */
static void populate_range(const struct pin_request *request)
{
	const int advice =
		request->protection == PROT_WRITE ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	struct task *task = request->task;
	struct vma previous;
	struct offloaded_call prefault = { .function = prefault_shadow, .argument = &previous };

	vmas_split(task->space, request->start, request->end);
	FOR_EACH_VMA(vma, task->space, request->start, request->end) {
		bool has_pages = vma->is_populated || INJECT(task, madvise, vma->start,
							     vma->end - vma->start, advice) == 0;

		vma->is_populated = true;
		coroutine_finish_offload(&prefault);
		previous = *vma;
		if (has_pages && is_shadow_vma(vma) &&
		    vma->end - vma->start > MAX_UNPOPULATED_LENGTH)
			coroutine_start_offload(&prefault);
	}
	coroutine_finish_offload(&prefault);
}

static void prepare_range(void *argument)
{
	struct pin_request *request = argument;
	struct task *task = request->task;

	request->error = task_ensure_stopped(task);
	if (!request->error)
		request->error = intercept_memory_syscalls(task);
	if (request->error)
		return;
	lock_and_stop_threads(task);
	request->error = migrate_range(task, request->start, request->end, request->protection);
	if (!request->error && request->end - request->start > MAX_UNPOPULATED_LENGTH)
		populate_range(request);
	if (task->dead)
		request->error = -ESRCH;
	address_space_write_unlock(task->space);
}

/* Returns NULL after an error, or if the tracer must prepare the range first. */
static struct pin_token *try_pin(struct pin_request *request, struct rdmaproxy_pin *pin)
{
	struct address_space *space = request->task->space;
	struct pin_token *token = NULL;

	address_space_read_lock(space);
	int64_t count = request->task->intercept_mask & INTERCEPT_MEMORY ? count_vmas(request) : 0;
	request->error = (int)MIN(count, 0);
	if (count > 0) {
		token = allocate_or_exit(sizeof(*token));
		token->space = space;
		token->length = request->end - request->start;
		token->has_stack =
			request->start < space->stack_end && request->end > space->stack_start;
		space->references++;
		request->error = pin_extents(space, request->start, request->end, (size_t)count,
					     pin, &token->extents);
	}
	address_space_read_unlock(space);
	return token;
}

static bool exceeds_memlock_limit(pid_t tid, uint64_t total, uint64_t *limit)
{
	struct rlimit limits = { 0 };

	prlimit(tid, RLIMIT_MEMLOCK, NULL, &limits);
	*limit = limits.rlim_cur;
	return total > *limit && !has_capability(tid, CAP_IPC_LOCK);
}

static void uncharge_pinned_bytes(struct address_space *space, uint64_t length)
{
	space->pinned_bytes -= length;
	total_pinned_bytes -= length;
}

/* As ib_umem_get() does. The host kernel also applies the supervisor's limit to the sum. */
static int charge_pinned_bytes(const struct task *task, uint64_t length)
{
	uint64_t total = atomic_fetch_add(&task->space->pinned_bytes, length) + length, limit;
	uint64_t sandbox_total = atomic_fetch_add(&total_pinned_bytes, length) + length;
	const char *owner = "its";

	if (!exceeds_memlock_limit(task->tid, total, &limit)) {
		/* The supervisor's limit is the hard limit that the guest inherited. */
		if (sandbox_total == total || !exceeds_memlock_limit(0, sandbox_total, &limit))
			return 0;
		total = sandbox_total;
		owner = "the supervisor's";
	}
	uncharge_pinned_bytes(task->space, length);
	log_ratelimited("host process %d: cannot pin %" PRIu64 " bytes: the total of %" PRIu64
			" would exceed %s RLIMIT_MEMLOCK of %" PRIu64
			"; raise it with ulimit -l, or grant CAP_IPC_LOCK",
			task->tgid, length, total, owner, limit);
	return limit ? -ENOMEM : -EPERM;
}

int memory_pin(void *task, uint64_t address, uint64_t length, uint32_t access,
	       struct rdmaproxy_pin *pin, void **token)
{
	struct pin_request request = {
		.task = task,
		.start = address,
		.end = address + length,
		.protection = access & RDMAPROXY_PIN_WRITE ? PROT_WRITE : PROT_READ,
		.error = charge_pinned_bytes(task, length),
	};
	struct pin_token *new_token = NULL;

	if (request.error)
		return request.error;
	/* Another thread can change the range again between the migration and the pin. */
	while (!request.error && !(new_token = try_pin(&request, pin)) && !request.error)
		tracer_run_job(task, prepare_range, &request);
	if (!new_token)
		uncharge_pinned_bytes(request.task->space, length);
	else if (request.error)
		memory_unpin(NULL, new_token);
	else
		*token = new_token;
	return request.error;
}

void memory_unpin(void *opaque, void *token)
{
	struct pin_token *pin = token;

	(void)opaque;
	unpin_extents(&pin->extents);
	if (pin->has_stack)
		pin->space->has_unpinned_stack = true;
	uncharge_pinned_bytes(pin->space, pin->length);
	address_space_put(pin->space);
	free(pin);
}

static void restore_stack(void *argument)
{
	struct task *task = argument;

	if (task_ensure_stopped(task) < 0)
		return;
	lock_and_stop_threads(task);
	restore_unpinned_ranges(task, task->space->stack_start, task->space->stack_end);
	address_space_write_unlock(task->space);
}

/* pthread_getattr_np() reports only the part of the main stack that is above a shadow range. */
void memory_restore_unpinned_stack(struct task *task)
{
	if (task->space->has_unpinned_stack &&
	    atomic_exchange(&task->space->has_unpinned_stack, false))
		tracer_run_job(task, restore_stack, task);
}
