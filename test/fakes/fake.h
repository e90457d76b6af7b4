/* SPDX-License-Identifier: MIT */
/*
 * What the fakes share: their lock, the report of a violated invariant, and injected faults. They
 * do not need Check, so the fuzz targets use them too.
 */
#ifndef FAKES_FAKE_H
#define FAKES_FAKE_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/util.h"

enum {
	PAGE = 4096
};

/* Prints which invariant the library violated, and aborts. */
PRINTF(1, 2) _Noreturn void fake_fail(const char *format, ...);

#define fake_require(condition, ...) ((condition) ? (void)0 : fake_fail(__VA_ARGS__))

/* One recursive lock guards all the fakes. ThreadSanitizer does not see it, so it hides no race. */
void fake_lock(void);
void fake_unlock(void);

/* Whether the calling thread holds one of the library's mutexes. */
bool fake_is_mutex_held(const pthread_mutex_t *mutex);

/* Zeroed memory that no fault is injected into. Release it with free(). */
void *fake_alloc(size_t size);

/* Requires a buffer that the host is given to be on this thread's stack, or just allocated. */
void fake_check_staging(const void *data, size_t length);

/* Whether any four bytes are memory that was never written, or any eight a sandbox address. */
bool fake_is_uninitialized(const void *data, size_t length);
bool fake_has_sandbox_address(const void *data, size_t length);

/* Whether the guest's own bytes would be mistaken for either, if a reply echoed them. */
bool fake_resembles_leak(const void *data, size_t length);

/*
 * Faults. Each allocation, callback and host call calls should_inject_fault(). After fault_arm(n),
 * the nth such call on this thread returns true, counted from 1.
 */
void fault_arm(uint32_t nth);
bool should_inject_fault(const char *name);

/* Both return the name of the point that failed since fault_arm(), or NULL if none did. */
const char *fault_get_failed_point(void);
const char *fault_disarm(void);

#endif
