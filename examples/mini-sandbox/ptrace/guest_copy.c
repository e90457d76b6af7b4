/* SPDX-License-Identifier: MIT */
/* Copies to and from the guest's memory, with the guest's own permissions. */
#include "task.h"

#include "../memory/address_space.h"

#include <sys/param.h>

enum {
	SPANS_PER_CALL = 32
};

static int copy_batch(struct task *task, enum copy_direction direction,
		      const struct rdmaproxy_span *spans, size_t count)
{
	struct iovec local[SPANS_PER_CALL], remote[SPANS_PER_CALL];
	size_t total = 0;

	for (size_t i = 0; i < count; i++) {
		local[i] = (struct iovec){ spans[i].local, spans[i].length };
		remote[i] = (struct iovec){ (void *)(uintptr_t)spans[i].guest, spans[i].length };
		total += spans[i].length;
	}
	if (task->dead) /* its tid may have been reused */
		return -EFAULT;
	ssize_t copied = (direction == TO_GUEST ? process_vm_writev : process_vm_readv)(
		task->tid, local, count, remote, count, 0);
	return copied == (ssize_t)total ? 0 : -EFAULT;
}

int copy_spans(struct task *task, enum copy_direction direction, const struct rdmaproxy_span *spans,
	       size_t count)
{
	int error = 0;

	address_space_read_lock(task->space);
	for (size_t done = 0; done < count && !error; done += SPANS_PER_CALL)
		error = copy_batch(task, direction, spans + done,
				   MIN(count - done, SPANS_PER_CALL));
	address_space_read_unlock(task->space);
	return error;
}

int copy_from_guest(struct task *task, void *data, uint64_t address, size_t length)
{
	return copy_spans(task, FROM_GUEST, &(struct rdmaproxy_span){ address, data, length }, 1);
}

int copy_to_guest(struct task *task, uint64_t address, const void *data, size_t length)
{
	return copy_spans(task, TO_GUEST, &(struct rdmaproxy_span){ address, (void *)data, length },
			  1);
}

int copy_unlocked(struct task *task, enum copy_direction direction, uint64_t address, void *data,
		  size_t length)
{
	return copy_batch(task, direction, &(struct rdmaproxy_span){ address, data, length }, 1);
}

int copy_iovec_from_guest(struct task *task, uint64_t array, uint64_t index, struct iovec *vector)
{
	return copy_from_guest(task, vector, array + index * sizeof(*vector), sizeof(*vector));
}
