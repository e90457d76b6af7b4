/* SPDX-License-Identifier: MIT */
/* Tracks the guest's pins, and walks their page lists in guest memory. */
#include "pins.h"

#include "../../common/logging.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	/* Twice the default object quota. It bounds a guest that never collects its ids. */
	MAX_PINS = 1 << 22
};

struct guest_pin *pins_create(struct pin_tracker *tracker, uint32_t id)
{
	struct guest_pin *pin = tracker->pin_count < MAX_PINS ? malloc(sizeof(*pin)) : NULL;

	if (pin) {
		*pin = (struct guest_pin){ .references = 1, .id = id };
		tracker->pin_count++;
	}
	return pin;
}

void pins_free(struct pin_tracker *tracker, struct guest_pin *pin)
{
	tracker->pin_count--;
	free(pin);
}

static void push_pin(struct pin_list *list, struct guest_pin *pin)
{
	pin->next = list->first;
	list->first = pin;
}

void pins_put(struct pin_tracker *tracker, struct guest_pin *pin, struct pin_list *list)
{
	if (--pin->references)
		return;
	if (list) {
		push_pin(list, pin);
		return;
	}
	pthread_mutex_lock(&tracker->lock);
	push_pin(&tracker->released, pin);
	pthread_mutex_unlock(&tracker->lock);
}

static struct guest_pin *pop_pin(struct pin_list *list)
{
	struct guest_pin *pin = list->first;

	if (pin)
		list->first = pin->next;
	return pin;
}

size_t pins_collect_ids(struct pin_tracker *tracker, struct pin_list *list, uint32_t *ids,
			size_t max_count, bool *has_more)
{
	struct guest_pin *pin;
	size_t count = 0;

	pthread_mutex_lock(&tracker->lock);
	while ((pin = pop_pin(list)))
		push_pin(&tracker->released, pin);
	while (count < max_count && (pin = pop_pin(&tracker->released))) {
		ids[count++] = pin->id;
		pins_free(tracker, pin);
	}
	*has_more = tracker->released.first != NULL;
	pthread_mutex_unlock(&tracker->lock);
	return count;
}

void pins_discard_released(struct pin_tracker *tracker)
{
	struct guest_pin *pin;

	pthread_mutex_lock(&tracker->lock);
	while ((pin = pop_pin(&tracker->released)))
		pins_free(tracker, pin);
	pthread_mutex_unlock(&tracker->lock);
}

static int copy_from_guest(struct guest_memory *memory, void *data, uint64_t address, size_t length)
{
	const void *source = guest_memory_translate(memory, address, length);

	if (!source)
		return -EFAULT;
	memcpy(data, source, length);
	return 0;
}

/* Each extent covers at least one page of `length`, so a circular list ends too. */
static int walk_chunks(struct guest_memory *memory, uint64_t chunk_address, uint64_t length,
		       struct rdmaproxy_pin *pin)
{
	const uint64_t page_mask = (uint64_t)getpagesize() - 1;
	struct vrdma_extent extents[VRDMA_MAX_CHUNK_EXTENTS];
	struct vrdma_extent run = { 0 }; /* adjacent extents, which cost one mapping together */
	struct vrdma_chunk chunk;

	for (; length; chunk_address = chunk.next) {
		if (copy_from_guest(memory, &chunk, chunk_address, sizeof(chunk)) ||
		    !chunk.extent_count || chunk.extent_count > VRDMA_MAX_CHUNK_EXTENTS ||
		    copy_from_guest(memory, extents, chunk_address + sizeof(chunk),
				    chunk.extent_count * sizeof(*extents)))
			return -EFAULT;
		for (size_t i = 0; i < chunk.extent_count && length; i++) {
			const uint64_t part = MIN(extents[i].length, length);

			if (!part || (extents[i].address | part) & page_mask)
				return -EFAULT;
			if (extents[i].address != run.address + run.length) {
				const int error = guest_memory_add_to_pin(memory, pin, run.address,
									  run.length);

				if (error)
					return error;
				run = (struct vrdma_extent){ extents[i].address, 0 };
			}
			run.length += part;
			length -= part;
		}
	}
	return guest_memory_add_to_pin(memory, pin, run.address, run.length);
}

int pins_report_extents(struct guest_memory *memory, uint64_t chunk_address, uint64_t length,
			struct rdmaproxy_pin *pin)
{
	const int error = walk_chunks(memory, chunk_address, length, pin);

	if (error == -EFAULT)
		log_ratelimited("the page list at %#" PRIx64 " does not describe %" PRIu64
				" bytes of RAM",
				chunk_address, length);
	return error;
}
