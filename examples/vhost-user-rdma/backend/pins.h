/* SPDX-License-Identifier: MIT */
/* The pins that the guest has handed over, from their request until their ids are returned. */
#ifndef PINS_H
#define PINS_H

#include "../protocol.h"
#include "guest_ram.h"

/* The library's pin token. Its call holds one reference, and so does each use by the library. */
struct guest_pin {
	struct guest_pin *next;
	_Atomic uint32_t references;
	uint32_t id;
};

struct pin_list {
	struct guest_pin *first;
};

struct pin_tracker {
	_Atomic size_t pin_count; /* in use, or released with its id not yet returned */
	pthread_mutex_t lock;     /* guards `released` */
	struct pin_list released; /* outside any call, or more than a response could hold */
};

/* Returns a pin with one reference, or NULL. */
struct guest_pin *pins_create(struct pin_tracker *tracker, uint32_t id);
void pins_free(struct pin_tracker *tracker, struct guest_pin *pin);

/* Drops a reference. The last one moves the pin to `list`, or if that is NULL to the tracker's. */
void pins_put(struct pin_tracker *tracker, struct guest_pin *pin, struct pin_list *list);

/*
 * Frees released pins and stores at most `max_count` of their ids, first those of `list`, whose
 * rest moves to the tracker. Returns the count, and sets `*has_more`.
 */
size_t pins_collect_ids(struct pin_tracker *tracker, struct pin_list *list, uint32_t *ids,
			size_t max_count, bool *has_more);

/* Frees the tracker's released pins, at the end of a session. */
void pins_discard_released(struct pin_tracker *tracker);

/* Reports the first `length` bytes of the guest's list of chunks to the library. */
int pins_report_extents(struct guest_memory *memory, uint64_t chunk_address, uint64_t length,
			struct rdmaproxy_pin *pin);

#endif
