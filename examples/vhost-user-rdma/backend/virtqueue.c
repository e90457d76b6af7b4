/* SPDX-License-Identifier: MIT */
/* Each index and descriptor is read from guest memory once, and checked as a copy. */
#include "virtqueue.h"

#include "../../common/logging.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the rings are little-endian");

enum {
	MAX_QUEUE_SIZE = 32768
};

void virtqueue_init(struct virtqueue *queue)
{
	*queue = (struct virtqueue){ .kick_fd = -1,
				     .call_fd = -1,
				     .lock = PTHREAD_MUTEX_INITIALIZER };
}

void virtqueue_destroy(struct virtqueue *queue)
{
	replace_fd(&queue->kick_fd, -1);
	replace_fd(&queue->call_fd, -1);
	pthread_mutex_destroy(&queue->lock);
}

void virtqueue_set_call_fd(struct virtqueue *queue, int fd)
{
	pthread_mutex_lock(&queue->lock);
	replace_fd(&queue->call_fd, fd);
	/* The front end may not have seen an interrupt that went to the old descriptor. */
	if (fd >= 0 && queue->used)
		eventfd_write(fd, 1);
	pthread_mutex_unlock(&queue->lock);
}

static void *translate_ring(struct guest_memory *memory, uint64_t address, uint64_t length,
			    size_t alignment)
{
	void *ring = guest_memory_translate_frontend(memory, address, length);

	return (uintptr_t)ring % alignment ? NULL : ring;
}

int virtqueue_start(struct virtqueue *queue, struct guest_memory *memory)
{
	const uint64_t size = queue->size;
	int error = -EINVAL;

	pthread_mutex_lock(&queue->lock);
	queue->descriptors =
		translate_ring(memory, queue->address.descriptors, size * sizeof(struct vring_desc),
			       VRING_DESC_ALIGN_SIZE);
	queue->available = translate_ring(memory, queue->address.available,
					  sizeof(struct vring_avail) + size * sizeof(uint16_t),
					  VRING_AVAIL_ALIGN_SIZE);
	queue->used =
		translate_ring(memory, queue->address.used,
			       sizeof(struct vring_used) + size * sizeof(struct vring_used_elem),
			       VRING_USED_ALIGN_SIZE);
	if (queue->descriptors && queue->available && queue->used && size &&
	    size <= MAX_QUEUE_SIZE && powerof2(size)) {
		/* A stop completes every request that was taken, so the two indexes are equal. */
		queue->next_used = queue->next_available;
		queue->is_broken = false;
		error = 0;
	}
	pthread_mutex_unlock(&queue->lock);
	return error;
}

static uint16_t count_available(const struct virtqueue *queue)
{
	if (queue->is_broken)
		return 0;
	return __atomic_load_n(&queue->available->idx, __ATOMIC_ACQUIRE) - queue->next_available;
}

bool virtqueue_has_available(struct virtqueue *queue)
{
	bool has_available;

	pthread_mutex_lock(&queue->lock);
	has_available = count_available(queue) != 0;
	pthread_mutex_unlock(&queue->lock);
	return has_available;
}

static bool pop_head(struct virtqueue *queue, uint16_t *head)
{
	const uint16_t count = count_available(queue);

	if (!count)
		return false;
	*head = __atomic_load_n(&queue->available->ring[queue->next_available % queue->size],
				__ATOMIC_RELAXED);
	if (count > queue->size || *head >= queue->size) {
		log_ratelimited("virtqueue of size %u has %u available entries and head %u; it is "
				"stopped until the device is reset",
				queue->size, count, *head);
		queue->is_broken = true;
		return false;
	}
	queue->next_available++;
	return true;
}

/* Returns what is wrong with the chain, or NULL. The limit on its length also ends a loop. */
static const char *translate_chain(const struct virtqueue *queue, struct guest_memory *memory,
				   struct descriptor_chain *chain)
{
	for (uint16_t index = chain->head;;) {
		const struct vring_desc descriptor = queue->descriptors[index];
		void *buffer = guest_memory_translate(memory, descriptor.addr, descriptor.len);

		if (descriptor.flags & VRING_DESC_F_INDIRECT)
			return "an indirect descriptor";
		if (!buffer)
			return "a buffer outside RAM";
		if (chain->buffer_count == VRDMA_MAX_CHAIN_LENGTH)
			return "too many descriptors";
		if (descriptor.flags & VRING_DESC_F_WRITE) {
			chain->writable_size += descriptor.len;
		} else if (chain->readable_count == chain->buffer_count) {
			chain->readable_size += descriptor.len;
			chain->readable_count++;
		} else {
			return "a readable buffer after a writable one";
		}
		chain->buffers[chain->buffer_count++] = (struct iovec){ buffer, descriptor.len };
		if (!(descriptor.flags & VRING_DESC_F_NEXT))
			return NULL;
		index = descriptor.next;
		if (index >= queue->size)
			return "a next index outside the table";
	}
}

static void clear_chain(struct descriptor_chain *chain)
{
	chain->readable_count = chain->buffer_count = 0;
	chain->readable_size = chain->writable_size = 0;
}

bool virtqueue_pop(struct virtqueue *queue, struct guest_memory *memory,
		   struct descriptor_chain *chain)
{
	const char *defect;
	bool has_chain;

	pthread_mutex_lock(&queue->lock);
	has_chain = pop_head(queue, &chain->head);
	pthread_mutex_unlock(&queue->lock);
	if (!has_chain)
		return false;
	clear_chain(chain);
	defect = translate_chain(queue, memory, chain);
	if (defect) {
		log_ratelimited("descriptor chain %u has %s", chain->head, defect);
		clear_chain(chain);
	}
	return true;
}

void virtqueue_read_chain(const struct descriptor_chain *chain, void *data)
{
	for (size_t i = 0; i < chain->readable_count; i++)
		data = mempcpy(data, chain->buffers[i].iov_base, chain->buffers[i].iov_len);
}

void virtqueue_push(struct virtqueue *queue, const struct descriptor_chain *chain, const void *data,
		    size_t length)
{
	size_t written = 0;

	for (size_t i = chain->readable_count; i < chain->buffer_count && written < length; i++) {
		const size_t part = MIN(length - written, chain->buffers[i].iov_len);

		memcpy(chain->buffers[i].iov_base, (const char *)data + written, part);
		written += part;
	}
	pthread_mutex_lock(&queue->lock);
	queue->used->ring[queue->next_used++ % queue->size] =
		(struct vring_used_elem){ chain->head, written };
	__atomic_store_n(&queue->used->idx, queue->next_used, __ATOMIC_RELEASE);
	if (queue->call_fd >= 0)
		eventfd_write(queue->call_fd, 1);
	pthread_mutex_unlock(&queue->lock);
}
