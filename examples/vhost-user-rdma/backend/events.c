/* SPDX-License-Identifier: MIT */
/* Pending events are a bitmap, so a guest that posts no buffers cannot make them grow. */
#include "events.h"

#include "../../common/logging.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
	WORD_BITS = 64
};

void events_init(struct pending_events *events)
{
	events->epoll_fd = check_or_exit(epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
	events_clear(events);
}

void events_destroy(struct pending_events *events)
{
	close(events->epoll_fd);
}

void events_clear(struct pending_events *events)
{
	events->flags = events->ready_count = 0;
	memset(events->ready_bitmap, 0, sizeof(events->ready_bitmap));
}

/* The kernel removes the descriptor from the set when the library closes it. */
int events_arm(struct pending_events *events, const struct rdmaproxy_file *file, uint32_t handle)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.u32 = handle };
	const int fd = rdmaproxy_poll_fd(file);

	if (fd < 0 || !epoll_ctl(events->epoll_fd, EPOLL_CTL_MOD, fd, &event) ||
	    !epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return 0;
	return errno == EEXIST ? 0 : -ENOMEM;
}

void events_collect(struct pending_events *events)
{
	struct epoll_event ready[VRDMA_MAX_EVENT_HANDLES];
	const int count = epoll_wait(events->epoll_fd, ready, ARRAY_SIZE(ready), 0);

	for (int i = 0; i < count; i++) {
		uint64_t *word = &events->ready_bitmap[ready[i].data.u32 / WORD_BITS];
		const uint64_t bit = UINT64_C(1) << ready[i].data.u32 % WORD_BITS;

		events->ready_count += !(*word & bit);
		*word |= bit;
	}
}

static void fill_event(struct pending_events *events, struct vrdma_event *event)
{
	event->flags = events->flags;
	event->handle_count = 0;
	events->flags = 0;
	for (size_t index = 0;
	     events->ready_count && event->handle_count < VRDMA_MAX_EVENT_HANDLES;) {
		uint64_t *word = &events->ready_bitmap[index];

		if (!*word) {
			index++;
			continue;
		}
		event->handles[event->handle_count++] = index * WORD_BITS + __builtin_ctzll(*word);
		*word &= *word - 1;
		events->ready_count--;
	}
}

void events_deliver(struct pending_events *events, struct virtqueue *queue,
		    struct guest_memory *memory)
{
	struct descriptor_chain chain;
	struct vrdma_event event;

	/* A buffer that is too small consumes its event, so that this loop always ends. */
	while ((events->flags || events->ready_count) && virtqueue_pop(queue, memory, &chain)) {
		fill_event(events, &event);
		virtqueue_push(queue, &chain, &event,
			       offsetof(struct vrdma_event, handles) +
				       event.handle_count * sizeof(*event.handles));
	}
}
