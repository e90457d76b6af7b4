/* SPDX-License-Identifier: MIT */
/* Prints messages on stderr, with a rate limit for those that the guest can trigger. */
#include "logging.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* configure defines it; a build from the installed library alone does not. */
#ifndef PACKAGE_VERSION
#define PACKAGE_VERSION "unknown"
#endif

enum {
	MAX_LINE_LENGTH = 2048,
	RATELIMIT_BURST = 20,
	RATELIMIT_INTERVAL_SECONDS = 10,
};

static void log_va_list(const char *format, va_list arguments)
	__attribute__((format(printf, 1, 0)));

/* Uses one write(), so that the guest's output is not interleaved with the line. */
static void log_va_list(const char *format, va_list arguments)
{
	char line[MAX_LINE_LENGTH];

	vsnprintf(line, sizeof(line), format, arguments);
	fprintf(stderr, "%s: %s\n", program_name, line);
}

void log_message(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_va_list(format, arguments);
	va_end(arguments);
}

void log_fatal(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	log_va_list(format, arguments);
	va_end(arguments);
	_exit(EXIT_PROXY_FAILED);
}

void print_version_and_exit(void)
{
	printf("%s (librdmaproxy) %s\n", program_name, PACKAGE_VERSION);
	exit(EXIT_SUCCESS);
}

const char *describe_error(int error)
{
	switch (error) {
	case EMFILE:
		return "Too many open files (RLIMIT_NOFILE)";
	case ENOMEM:
		return "Cannot allocate memory (RLIMIT_AS, RLIMIT_DATA, vm.max_map_count or "
		       "memory.max)";
	default:
		return strerror(error);
	}
}

int check_or_exit(int64_t result, const char *action)
{
	if (result < 0)
		log_fatal("cannot %s: %s", action, describe_error(errno));
	return (int)result;
}

int check_with_remedy(int64_t result, const char *action, const char *remedy)
{
	if (result < 0 && errno != EMFILE && errno != ENOMEM)
		log_fatal("cannot %s: %s; %s", action, strerror(errno), remedy);
	return check_or_exit(result, action);
}

int check_task_creation(int64_t result, const char *action)
{
	if (result < 0 && errno == EAGAIN)
		log_fatal("cannot %s: too many tasks; raise pids.max or RLIMIT_NPROC", action);
	return check_or_exit(result, action);
}

void *allocate_or_exit(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		log_fatal("cannot allocate %zu bytes: %s", size, describe_error(ENOMEM));
	return memory;
}

/* Returns the number of lines in the current interval, including this one. */
static uint64_t count_line_in_interval(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
	static time_t interval_end;
	static uint64_t line_count;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	pthread_mutex_lock(&lock);
	if (now.tv_sec >= interval_end) {
		interval_end = now.tv_sec + RATELIMIT_INTERVAL_SECONDS;
		line_count = 0;
	}
	uint64_t count = ++line_count;
	pthread_mutex_unlock(&lock);
	return count;
}

void log_ratelimited(const char *format, ...)
{
	uint64_t count = count_line_in_interval();
	va_list arguments;

	va_start(arguments, format);
	if (count <= RATELIMIT_BURST)
		log_va_list(format, arguments);
	else if (count == RATELIMIT_BURST + 1)
		log_message("too many messages; dropping them for up to %d seconds",
			    RATELIMIT_INTERVAL_SECONDS);
	va_end(arguments);
}

void log_library_message(void *opaque, enum rdmaproxy_log_level level, const char *line)
{
	(void)opaque;
	if (level == RDMAPROXY_LOG_TRACE)
		fprintf(stderr, "%s\n", line);
	else
		log_ratelimited("%s", line);
}
