/* SPDX-License-Identifier: MIT */
/* The device side of a split virtqueue whose driver is untrusted. */
#ifndef VIRTQUEUE_H
#define VIRTQUEUE_H

#include "../protocol.h"
#include "guest_ram.h"

#include <linux/virtio_ring.h>
#include <sys/uio.h>

struct virtqueue {
	/* Set by the front end while no session is running. */
	uint32_t size;
	struct vhost_user_vring_address address;
	int kick_fd;
	bool is_enabled;

	pthread_mutex_t lock; /* guards the rest */
	int call_fd;
	uint16_t next_available, next_used;
	bool is_broken; /* the guest corrupted the available ring; cleared by a restart */
	const volatile struct vring_desc *descriptors;
	const struct vring_avail *available;
	struct vring_used *used;
};

/* The buffers of one request, checked and translated. The readable ones come first. */
struct descriptor_chain {
	uint16_t head;
	size_t readable_count, buffer_count;
	uint64_t readable_size, writable_size;
	struct iovec buffers[VRDMA_MAX_CHAIN_LENGTH];
};

void virtqueue_init(struct virtqueue *queue);
void virtqueue_destroy(struct virtqueue *queue);

/* Takes over `fd`, which may be -1. */
void virtqueue_set_call_fd(struct virtqueue *queue, int fd);

/* Fails with -EINVAL unless the rings are aligned, in RAM, and of a valid size. */
int virtqueue_start(struct virtqueue *queue, struct guest_memory *memory);

bool virtqueue_has_available(struct virtqueue *queue);

/* Returns false if the queue is empty. A malformed chain is returned with no buffers. */
bool virtqueue_pop(struct virtqueue *queue, struct guest_memory *memory,
		   struct descriptor_chain *chain);

/* Copies all `chain->readable_size` bytes to `data`. */
void virtqueue_read_chain(const struct descriptor_chain *chain, void *data);

/* Writes at most `chain->writable_size` bytes, marks the chain used and interrupts the guest. */
void virtqueue_push(struct virtqueue *queue, const struct descriptor_chain *chain, const void *data,
		    size_t length);

#endif
