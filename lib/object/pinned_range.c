/* SPDX-License-Identifier: MIT */
/* Has the embedder pin and unpin guest pages, and charges them to the quota. */
#include <inttypes.h>
#include <stdlib.h>

#include "object/pin.h"

/* The embedder may reuse the pages once it has unpinned them, so the mirror is unmapped first. */
static void unmap_and_unpin(struct rdmaproxy *proxy, struct pinned_range *range)
{
	rdmaproxy__release_mirror(proxy, &range->mirror);
	if (proxy->callbacks.unpin)
		proxy->callbacks.unpin(proxy->opaque, range->token);
}

static int pin_and_mirror(struct rdmaproxy *proxy, void *task, uint64_t address,
			  struct pinned_range *range, struct rdmaproxy_reason *reason)
{
	const uint32_t access = range->flags & PINNED_WRITABLE ? RDMAPROXY_PIN_WRITE : 0;
	struct rdmaproxy_pin pin = {
		.proxy = proxy, .length = range->length, .flags = range->flags, .reason = reason
	};
	int error = proxy->callbacks.pin(task, address, range->length, access, &pin, &range->token);

	if (error) {
		rdmaproxy__release_mirror(proxy, &pin.mirror);
		if (pin.error)
			return error;
		return rdmaproxy__set_reason(reason, error,
					     "the guest's pages cannot be pinned for %s: %zu bytes "
					     "at %#" PRIx64,
					     access ? "writing" : "reading", range->length,
					     address);
	}
	error = rdmaproxy__finish_mirror(&pin);
	range->mirror = pin.mirror;
	if (error)
		unmap_and_unpin(proxy, range);
	return error;
}

int rdmaproxy__pin_range(struct rdmaproxy *proxy, void *task, uint64_t address, uint64_t length,
			 uint32_t flags, struct pinned_range **list,
			 struct rdmaproxy_reason *reason)
{
	int error = rdmaproxy__charge(proxy, RDMAPROXY_QUOTA_PINNED, length, reason);
	struct pinned_range *range;

	if (error)
		return error;
	range = malloc(sizeof(*range));
	if (range) {
		*range = (struct pinned_range){ .next = *list, .length = length, .flags = flags };
		error = pin_and_mirror(proxy, task, address, range, reason);
	} else {
		error = rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	}
	if (error) {
		rdmaproxy__uncharge(proxy, RDMAPROXY_QUOTA_PINNED, length);
		free(range);
		return error;
	}
	*list = range;
	return 0;
}

void rdmaproxy__unmap_transient_mirrors(struct rdmaproxy *proxy, struct pinned_range *list)
{
	for (; list; list = list->next)
		if (list->mirror.reservation && !(list->flags & PINNED_DOORBELL))
			rdmaproxy__release_mirror(proxy, &list->mirror);
}

void rdmaproxy__unpin_ranges(struct rdmaproxy *proxy, struct pinned_range *list)
{
	for (struct pinned_range *next; list; list = next) {
		next = list->next;
		unmap_and_unpin(proxy, list);
		rdmaproxy__uncharge(proxy, RDMAPROXY_QUOTA_PINNED, list->length);
		free(list);
	}
}

void rdmaproxy__leak_ranges(struct rdmaproxy *proxy, struct pinned_range *list)
{
	for (struct pinned_range *next; list; list = next) {
		next = list->next;
		rdmaproxy__log(proxy, RDMAPROXY_LOG_ERROR,
			       "%zu bytes stay pinned: the host failed to destroy their object",
			       list->length);
		free(list);
	}
}
