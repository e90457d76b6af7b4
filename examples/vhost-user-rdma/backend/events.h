/* SPDX-License-Identifier: MIT */
/* What the guest has yet to be told on the event queue. */
#ifndef EVENTS_H
#define EVENTS_H

#include "virtqueue.h"

/* Only events_arm() may be called from a thread other than the main loop's. */
struct pending_events {
	int epoll_fd; /* the files that the guest waits for; readable when one is ready */
	uint32_t flags;
	uint32_t ready_count;
	uint64_t ready_bitmap[VRDMA_MAX_HANDLES / 64];
};

void events_init(struct pending_events *events);
void events_destroy(struct pending_events *events);
void events_clear(struct pending_events *events);

/* Reports `handle` once, when `file` may be ready. */
int events_arm(struct pending_events *events, const struct rdmaproxy_file *file, uint32_t handle);

/* Moves the files that have become ready from the epoll set to the bitmap. */
void events_collect(struct pending_events *events);

/* Sends as much as the guest has posted buffers for. */
void events_deliver(struct pending_events *events, struct virtqueue *queue,
		    struct guest_memory *memory);

#endif
