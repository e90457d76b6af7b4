/* SPDX-License-Identifier: MIT */
/* Threads that are never joined. */
#ifndef DETACHED_THREAD_H
#define DETACHED_THREAD_H

/* Runs `function` on a new thread with a fixed stack size. Returns 0, or -1 with errno set. */
int start_detached_thread(void *(*function)(void *), void *argument);

#endif
