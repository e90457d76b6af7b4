/* SPDX-License-Identifier: MIT */
/* Messages on stderr, and fatal errors, for the example programs. */
#ifndef LOGGING_H
#define LOGGING_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <rdmaproxy/rdmaproxy.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_FORMAT __attribute__((format(printf, 1, 2)))

/* The exit statuses of env(1) and timeout(1). */
enum exit_status {
	EXIT_PROXY_FAILED = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* The prefix of every message. Each program defines it. */
extern const char program_name[];

PRINTF_FORMAT void log_message(const char *format, ...);

/* Logs the message and exits with EXIT_PROXY_FAILED. */
_Noreturn PRINTF_FORMAT void log_fatal(const char *format, ...);

/* For a message that the guest can trigger repeatedly: at most 20 are printed in 10 seconds. */
PRINTF_FORMAT void log_ratelimited(const char *format, ...);

/* The library's log callback. Trace lines are not rate-limited. */
void log_library_message(void *opaque, enum rdmaproxy_log_level level, const char *line);

_Noreturn void print_version_and_exit(void);

/* Like strerror(), but also names the resource limits that cause `error`. */
const char *describe_error(int error);

/* Returns `result`, or exits with "cannot ACTION" and the text of errno if it is negative. */
int check_or_exit(int64_t result, const char *action);

/* The same, and appends `remedy` unless errno names a resource limit. */
int check_with_remedy(int64_t result, const char *action, const char *remedy);

/* The same for fork() or clone(), whose EAGAIN means a limit on the number of tasks. */
int check_task_creation(int64_t result, const char *action);

/* Returns `size` zeroed bytes, or exits. */
void *allocate_or_exit(size_t size);

#endif
