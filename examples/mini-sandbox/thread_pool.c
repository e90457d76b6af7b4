/* SPDX-License-Identifier: MIT */
/* A thread pool that grows on demand, so that slow work delays other work only at a task limit. */
#include "sandbox.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum {
	WORKER_STACK_SIZE = 512 << 10
};

struct work_item {
	STAILQ_ENTRY(work_item) link;
	void (*work)(void *argument);
	void *argument;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the queue and the count */
static pthread_cond_t work_queued = PTHREAD_COND_INITIALIZER;
static STAILQ_HEAD(, work_item) queue = STAILQ_HEAD_INITIALIZER(queue);
static int64_t available_count; /* idle threads minus queued items */

static _Thread_local void (*blocking_hook)(void);

static void *run_worker(void *unused)
{
	for (;;) {
		pthread_mutex_lock(&lock);
		while (STAILQ_EMPTY(&queue))
			pthread_cond_wait(&work_queued, &lock);
		struct work_item *item = STAILQ_FIRST(&queue);
		STAILQ_REMOVE_HEAD(&queue, link);
		pthread_mutex_unlock(&lock);

		item->work(item->argument);
		free(item);
		pthread_mutex_lock(&lock);
		available_count++;
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

/* The caller holds the lock. Returns 0 or a positive errno. */
static int create_worker(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
	int error = pthread_create(&thread, &attributes, run_worker, NULL);
	pthread_attr_destroy(&attributes);
	available_count += error == 0;
	return error;
}

static bool submit_work(void (*work)(void *argument), void *argument, bool may_queue)
{
	pthread_mutex_lock(&lock);
	if (available_count <= 0)
		create_worker();
	bool is_accepted = available_count > 0 || may_queue;
	if (is_accepted) {
		struct work_item *item = allocate_or_exit(sizeof(*item));

		*item = (struct work_item){ .work = work, .argument = argument };
		STAILQ_INSERT_TAIL(&queue, item, link);
		available_count--;
	}
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&work_queued);
	return is_accepted;
}

void spawn_worker(void (*work)(void *argument), void *argument)
{
	submit_work(work, argument, true);
}

bool try_spawn_worker(void (*work)(void *argument), void *argument)
{
	return submit_work(work, argument, false);
}

void reserve_workers(unsigned count)
{
	int error = 0;

	pthread_mutex_lock(&lock);
	while (!error && available_count < count)
		error = create_worker();
	pthread_mutex_unlock(&lock);
	if (error)
		log_fatal("cannot create a thread: %s; check pids.max, RLIMIT_NPROC and RLIMIT_AS",
			  strerror(error));
}

void set_blocking_hook(void (*hook)(void))
{
	blocking_hook = hook;
}

void prepare_to_block(void)
{
	if (blocking_hook)
		blocking_hook();
}
