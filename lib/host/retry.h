/* SPDX-License-Identifier: MIT */
/* The one place where the C library's errno becomes a negative return value. */
#ifndef HOST_RETRY_H
#define HOST_RETRY_H

#include <errno.h>
#include <sys/types.h>
#include <unistd.h>

static inline ssize_t to_negative_errno(ssize_t result)
{
	return result < 0 ? -errno : result;
}

/* Linux returns EINTR only from a call that has had no effect, so it is safe to repeat. */
#define RETRY_SYSCALL(call)                                       \
	__extension__({                                           \
		ssize_t syscall_result;                           \
		do {                                              \
			syscall_result = to_negative_errno(call); \
		} while (syscall_result == -EINTR);               \
		syscall_result;                                   \
	})

#endif
