/* SPDX-License-Identifier: MIT */
/* Idle workers wait on one edge-triggered epoll set, so a kick wakes the thread that handles it. */
#include "workers.h"

#include "../../common/logging.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

static void *run_worker(void *argument);

static int add_worker(struct worker_pool *pool)
{
	int error = -EAGAIN;

	pthread_mutex_lock(&pool->lock);
	if (!pool->is_stopping && pool->worker_count < MAX_WORKERS) {
		struct worker_thread *worker = &pool->workers[pool->worker_count];

		worker->pool = pool;
		worker->buffers = malloc(sizeof(*worker->buffers));
		pool->idle_count++;
		error = worker->buffers ? -pthread_create(&worker->thread, NULL, run_worker, worker)
					: -ENOMEM;
		if (error) {
			pool->idle_count--;
			free(worker->buffers);
		} else {
			pool->worker_count++;
		}
	}
	pthread_mutex_unlock(&pool->lock);
	return error;
}

static void *run_worker(void *argument)
{
	const struct worker_thread *worker = argument;
	struct worker_pool *pool = worker->pool;
	struct virtqueue *queue = &pool->device->queues[VRDMA_QUEUE_CALLS];
	struct descriptor_chain chain;
	struct epoll_event event;

	while (!pool->is_stopping) {
		if (!virtqueue_pop(queue, &pool->device->memory, &chain)) {
			epoll_wait(pool->epoll_fd, &event, 1, -1);
			continue;
		}
		/* If no thread can be added, further calls stay queued until one is idle. */
		if (--pool->idle_count == 0)
			add_worker(pool);
		else if (virtqueue_has_available(queue))
			eventfd_write(pool->wake_fd, 1); /* one kick can announce several calls */
		handle_call(pool->device, &chain, worker->buffers);
		pool->idle_count++;
	}
	return NULL;
}

static int watch_fd(const struct worker_pool *pool, int fd, uint32_t events)
{
	return epoll_ctl(pool->epoll_fd, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = events });
}

int workers_start(struct worker_pool *pool, struct virtio_device *device)
{
	eventfd_t value;

	*pool = (struct worker_pool){ .device = device,
				      .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
				      .wake_fd = eventfd(0, EFD_CLOEXEC),
				      .lock = PTHREAD_MUTEX_INITIALIZER };
	eventfd_read(device->stop_fd, &value);
	if (pool->epoll_fd < 0 || pool->wake_fd < 0 ||
	    watch_fd(pool, device->queues[VRDMA_QUEUE_CALLS].kick_fd, EPOLLIN | EPOLLET) ||
	    watch_fd(pool, pool->wake_fd, EPOLLIN | EPOLLET) ||
	    watch_fd(pool, device->stop_fd, EPOLLIN))
		return -errno;
	return add_worker(pool);
}

void workers_stop(struct worker_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->is_stopping = true;
	pthread_mutex_unlock(&pool->lock);
	eventfd_write(pool->device->stop_fd, 1);
	for (size_t i = 0; i < pool->worker_count; i++) {
		pthread_join(pool->workers[i].thread, NULL);
		free(pool->workers[i].buffers);
	}
	replace_fd(&pool->epoll_fd, -1);
	replace_fd(&pool->wake_fd, -1);
	pthread_mutex_destroy(&pool->lock);
}
