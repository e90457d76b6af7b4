/* SPDX-License-Identifier: MIT */
/* The threads that handle the call queue. One is kept idle, so a slow call delays no other. */
#ifndef WORKERS_H
#define WORKERS_H

#include "operations.h"

enum {
	MAX_WORKERS = 128
};

struct worker_thread {
	struct worker_pool *pool;
	pthread_t thread;
	struct call_buffers *buffers;
};

struct worker_pool {
	struct virtio_device *device;
	int epoll_fd; /* the queue's kick_fd, `wake_fd` and the device's stop_fd */
	int wake_fd;
	_Atomic bool is_stopping;
	_Atomic size_t idle_count;

	pthread_mutex_t lock; /* guards the rest, and the setting of `is_stopping` */
	size_t worker_count;
	struct worker_thread workers[MAX_WORKERS];
};

/* After a failure too, call workers_stop(). */
int workers_start(struct worker_pool *pool, struct virtio_device *device);

/* Makes the device's stop_fd readable, and waits for the calls that are running. */
void workers_stop(struct worker_pool *pool);

#endif
