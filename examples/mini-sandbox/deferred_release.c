/* SPDX-License-Identifier: MIT */
/*
 * Releases the library's files and mappings on a worker, because that can sleep. In Linux the
 * release is complete when close() returns, so a call that could observe it waits for it first.
 */
#include "sandbox.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

struct release {
	TAILQ_ENTRY(release) link;
	uint64_t serial;
	void (*release)(void *object);
	void *object;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the list and the serial */
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(, release) in_progress = TAILQ_HEAD_INITIALIZER(in_progress);
static _Atomic uint64_t last_serial;

static void run_release(void *argument)
{
	struct release *release = argument;

	release->release(release->object);
	pthread_mutex_lock(&lock);
	TAILQ_REMOVE(&in_progress, release, link);
	pthread_cond_broadcast(&finished);
	pthread_mutex_unlock(&lock);
	free(release);
}

void defer_release(void (*function)(void *object), void *object)
{
	struct release *release = allocate_or_exit(sizeof(*release));

	pthread_mutex_lock(&lock);
	*release =
		(struct release){ .serial = ++last_serial, .release = function, .object = object };
	TAILQ_INSERT_TAIL(&in_progress, release, link);
	pthread_mutex_unlock(&lock);
	spawn_worker(run_release, release);
}

uint64_t get_release_serial(void)
{
	return last_serial;
}

/* The caller holds the lock. */
static bool has_release_between(uint64_t after_serial, uint64_t newest_serial)
{
	const struct release *release;

	TAILQ_FOREACH(release, &in_progress, link)
		if (release->serial > after_serial)
			return release->serial <= newest_serial;
	return false;
}

void wait_for_releases_after(uint64_t serial)
{
	pthread_mutex_lock(&lock);
	const uint64_t newest_serial = last_serial;
	while (has_release_between(serial, newest_serial))
		pthread_cond_wait(&finished, &lock);
	pthread_mutex_unlock(&lock);
}

void wait_for_releases(void)
{
	wait_for_releases_after(0);
}
