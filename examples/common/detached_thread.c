/* SPDX-License-Identifier: MIT */
/* The default stack size follows RLIMIT_STACK in glibc, and is only 128 KiB in musl. */
#include "detached_thread.h"

#include <errno.h>
#include <pthread.h>

enum {
	THREAD_STACK_SIZE = 256 << 10
};

int start_detached_thread(void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	int error = pthread_create(&thread, &attributes, function, argument);
	pthread_attr_destroy(&attributes);
	errno = error;
	return error ? -1 : 0;
}
