/* SPDX-License-Identifier: MIT */
/*
 * Coroutines on the tracer thread. Only that thread may call ptrace(), so each handler runs in a
 * coroutine, and one that waits for a task or for a worker does not delay the others.
 */
#ifndef COROUTINE_H
#define COROUTINE_H

#include "../sandbox.h"

enum {
	NO_TIMEOUT = -1
};

/* For the event loop. */

/* Returns an eventfd that wake_event_loop() signals. */
int coroutines_init(void);

/* Allocates a stack if none is idle. Returns whether coroutine_start() may be called. */
bool coroutine_reserve(void);

/* Runs `function` until it returns or first waits. */
void coroutine_start(void (*function)(void *argument), void *argument);

/* Resumes the first coroutine whose wait is over. Returns whether there was one. */
bool coroutines_resume(void);

/* Returns the smaller of `timeout_ms` and the time until a coroutine's wait times out. */
int coroutines_limit_timeout(int timeout_ms);
bool has_waiting_coroutines(void);

/* For any thread. */

void wake_event_loop(void);
bool is_tracer_thread(void);

/* For a coroutine. */

/* Waits until `condition` holds, and returns true; or returns false after `timeout_ms`. */
bool coroutine_wait_until(bool (*condition)(const void *argument), const void *argument,
			  int timeout_ms);

/* Runs `function` on a worker and waits for it. At the task limit it runs on this thread. */
void coroutine_offload(void (*function)(void *argument), void *argument);

/* The same in two parts, so that the coroutine can do other work in between. */
struct offloaded_call {
	void (*function)(void *argument);
	void *argument;
	atomic_bool is_running;
};
void coroutine_start_offload(struct offloaded_call *call);
void coroutine_finish_offload(const struct offloaded_call *call);

#endif
