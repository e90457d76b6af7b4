/* SPDX-License-Identifier: MIT */
/*
 * Definitions that every part of the mini-sandbox uses. docs/mini-sandbox.md describes the parts.
 * As in the library, a function that can fail returns a negative errno.
 */
#ifndef SANDBOX_H
#define SANDBOX_H

#include "../common/logging.h"
#include "../common/statistics.h"

#include <errno.h>
#include <rdmaproxy/rdmaproxy.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/types.h>

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102 /* Linux 6.13 */
#endif

/* Constant once the guest runs. */
struct sandbox {
	struct rdmaproxy *proxy;
	uint64_t page_size;
	int listener_fd; /* for seccomp user notifications */
	bool has_devices;
	bool has_netlink;
};

extern struct sandbox sandbox;

static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
	return value - value % unit;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
	return round_down(value + unit - 1, unit);
}

/* Converts the C library's -1 to a negative errno. */
static inline int64_t result_or_errno(int64_t result)
{
	return result < 0 ? -errno : result;
}

/* thread_pool.c */

/* Runs `work` on an idle or new thread. At the task limit it waits in a queue for an idle one. */
void spawn_worker(void (*work)(void *argument), void *argument);

/* The same, but returns false instead of queueing. */
bool try_spawn_worker(void (*work)(void *argument), void *argument);

/* Creates idle threads, so that queued work can run after the guest has reached the task limit. */
void reserve_workers(unsigned count);

/* Sets the function that prepare_to_block() calls on this thread. */
void set_blocking_hook(void (*hook)(void));

/* A thread calls this before it waits for the tracer. */
void prepare_to_block(void);

/* deferred_release.c */

/* Calls `function`, which may sleep, on a worker. */
void defer_release(void (*function)(void *object), void *object);

/* Releases are numbered from 1. Returns the number of the last one. */
uint64_t get_release_serial(void);

/* These wait for the releases that have been deferred so far: all, or those after `serial`. */
void wait_for_releases(void);
void wait_for_releases_after(uint64_t serial);

#endif
