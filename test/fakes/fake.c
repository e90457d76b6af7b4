/* SPDX-License-Identifier: MIT */
/* The fakes' lock, fault injection, and tracking of the library's allocations and locks. */
#include "fakes/fake_internal.h"

#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	ADDRESS_SLACK_BITS = 36,
	RECENT_BLOCKS = 64,
	MAX_HELD_MUTEXES = 16,
	MAX_STACK_DEPTH = 256 * 1024
};

/* What -ftrivial-auto-var-init=pattern leaves in a variable. malloc() below does as gcc does. */
static const uint32_t gcc_fill_pattern = 0xfefefefe;
static const uint32_t clang_fill_pattern = 0xaaaaaaaa;

static pthread_mutex_t lock;

static _Thread_local struct {
	uint32_t countdown;
	const char *failed_point;
	uint32_t held_mutex_count;
	const pthread_mutex_t *held_mutexes[MAX_HELD_MUTEXES];
	uint32_t next_block;
	struct block {
		uintptr_t inverted; /* or the leak checker would count it as a reference */
		size_t size;
	} blocks[RECENT_BLOCKS];
} thread;

WRAP(malloc);
WRAP(calloc);
WRAP(realloc);
WRAP(reallocarray);
WRAP(aligned_alloc);
WRAP(strdup);
WRAP(strndup);
WRAP(tsearch);
WRAP(pthread_mutex_lock);
WRAP(pthread_mutex_trylock);
WRAP(pthread_mutex_unlock);

void fake_fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fputs("violation:  ", stderr);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	if (thread.failed_point)
		fprintf(stderr, " (after an injected fault in %s)", thread.failed_point);
	fputc('\n', stderr);
	abort();
}

#ifdef UNDER_TSAN
#define ANNOTATE(what) AnnotateIgnore##what(__FILE__, __LINE__)
void AnnotateIgnoreSyncBegin(const char *file, int line);
void AnnotateIgnoreSyncEnd(const char *file, int line);
void AnnotateIgnoreWritesBegin(const char *file, int line); /* and reads */
void AnnotateIgnoreWritesEnd(const char *file, int line);
#else
#define ANNOTATE(what) ((void)0)
#endif

/* musl has no static initializer for a recursive mutex. */
__attribute__((constructor)) static void init_lock(void)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&lock, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

void fake_lock(void)
{
	ANNOTATE(SyncBegin);
	ANNOTATE(WritesBegin);
	real_pthread_mutex_lock(&lock);
}

void fake_unlock(void)
{
	real_pthread_mutex_unlock(&lock);
	ANNOTATE(WritesEnd);
	ANNOTATE(SyncEnd);
}

void fault_arm(uint32_t nth)
{
	thread.countdown = nth;
	thread.failed_point = NULL;
}

bool should_inject_fault(const char *name)
{
	if (thread.countdown == 0 || --thread.countdown != 0)
		return false;
	thread.failed_point = name;
	return true;
}

const char *fault_get_failed_point(void)
{
	return thread.failed_point;
}

const char *fault_disarm(void)
{
	thread.countdown = 0;
	return thread.failed_point;
}

void *fake_alloc(size_t size)
{
	void *block = real_calloc(1, size);

	fake_require(block, "the fakes are out of memory");
	return block;
}

static void *track_block(void *block, size_t size)
{
	if (block)
		thread.blocks[thread.next_block++ % RECENT_BLOCKS] =
			(struct block){ ~(uintptr_t)block, size };
	return block;
}

static void *fail_allocation(void)
{
	errno = ENOMEM;
	return NULL;
}

static void *fill_uninitialized(void *block, size_t size)
{
	return block ? memset(block, (uint8_t)gcc_fill_pattern, size) : NULL;
}

void *wrap_malloc(size_t size)
{
	return should_inject_fault("malloc")
		       ? fail_allocation()
		       : track_block(fill_uninitialized(real_malloc(size), size), size);
}

void *wrap_aligned_alloc(size_t alignment, size_t size)
{
	if (should_inject_fault("aligned_alloc"))
		return fail_allocation();
	return track_block(fill_uninitialized(real_aligned_alloc(alignment, size), size), size);
}

void *wrap_calloc(size_t count, size_t size)
{
	return should_inject_fault("calloc") ? fail_allocation()
					     : track_block(real_calloc(count, size), count * size);
}

void *wrap_realloc(void *block, size_t size)
{
	return should_inject_fault("realloc") ? fail_allocation()
					      : track_block(real_realloc(block, size), size);
}

void *wrap_reallocarray(void *block, size_t count, size_t size)
{
	if (should_inject_fault("reallocarray"))
		return fail_allocation();
	return track_block(real_reallocarray(block, count, size), count * size);
}

char *wrap_strdup(const char *text)
{
	return should_inject_fault("strdup") ? fail_allocation() : real_strdup(text);
}

char *wrap_strndup(const char *text, size_t length)
{
	return should_inject_fault("strndup") ? fail_allocation() : real_strndup(text, length);
}

void *wrap_tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
	if (!tfind(key, root, compare) && should_inject_fault("tsearch"))
		return NULL;
	return real_tsearch(key, root, compare);
}

static int track_lock(const pthread_mutex_t *mutex, int error)
{
	fake_require(thread.held_mutex_count < MAX_HELD_MUTEXES, "a thread holds %d mutexes",
		     MAX_HELD_MUTEXES);
	if (!error)
		thread.held_mutexes[thread.held_mutex_count++] = mutex;
	return error;
}

/* Returns the index of `mutex` in held_mutexes, or held_mutex_count. */
static uint32_t find_held_mutex(const pthread_mutex_t *mutex)
{
	uint32_t index = 0;

	while (index < thread.held_mutex_count && thread.held_mutexes[index] != mutex)
		index++;
	return index;
}

bool fake_is_mutex_held(const pthread_mutex_t *mutex)
{
	return find_held_mutex(mutex) < thread.held_mutex_count;
}

int wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
	return track_lock(mutex, real_pthread_mutex_lock(mutex));
}

int wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	return track_lock(mutex, real_pthread_mutex_trylock(mutex));
}

int wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	const uint32_t index = find_held_mutex(mutex);

	fake_require(index < thread.held_mutex_count,
		     "a thread unlocks a mutex that it does not hold");
	thread.held_mutexes[index] = thread.held_mutexes[--thread.held_mutex_count];
	return real_pthread_mutex_unlock(mutex);
}

void fake_check_unlocked(const char *what)
{
	fake_require(thread.held_mutex_count == 0, "%s is called with a lock held", what);
}

static bool is_in_range(uintptr_t address, size_t length, uintptr_t start, size_t size)
{
	return address >= start && length <= size && address - start <= size - length;
}

bool fake_is_staging(uintptr_t address, size_t length)
{
	if (is_in_range(address, length, (uintptr_t)__builtin_frame_address(0), MAX_STACK_DEPTH))
		return true;
	for (size_t i = 0; i < RECENT_BLOCKS; i++)
		if (is_in_range(address, length, ~thread.blocks[i].inverted, thread.blocks[i].size))
			return true;
	return false;
}

void fake_check_staging(const void *data, size_t length)
{
	fake_require(length == 0 || fake_is_staging((uintptr_t)data, length),
		     "the %zu bytes at %p are not the library's staging", length, data);
}

bool fake_is_uninitialized(const void *data, size_t length)
{
	for (size_t offset = 0; offset + sizeof(uint32_t) <= length; offset += sizeof(uint32_t)) {
		uint64_t word = load_integer((const uint8_t *)data + offset, sizeof(uint32_t));

		if (word == gcc_fill_pattern || word == clang_fill_pattern)
			return true;
	}
	return false;
}

bool fake_has_sandbox_address(const void *data, size_t length)
{
	bool found = false;

	fake_lock();
	for (size_t offset = 0; !found && offset + sizeof(uint64_t) <= length;
	     offset += sizeof(uint32_t)) {
		uint64_t word = load_integer((const uint8_t *)data + offset, sizeof(uint64_t));

		found = word > UINT32_MAX && (fake_is_staging(word, 1) || is_mirror_or_ram(word));
	}
	fake_unlock();
	return found;
}

bool fake_resembles_leak(const void *data, size_t length)
{
	/* All of this process's memory lies between its code and its stack, within the slack. */
	uint64_t lowest = (uintptr_t)&lock >> ADDRESS_SLACK_BITS;
	uint64_t highest = ((uintptr_t)__builtin_frame_address(0) >> ADDRESS_SLACK_BITS) + 1;

	for (size_t offset = 0; offset + sizeof(uint32_t) <= length; offset++) {
		const uint8_t *bytes = (const uint8_t *)data + offset;
		uint64_t high = 0;

		if (offset + sizeof(uint64_t) <= length)
			high = load_integer(bytes, sizeof(uint64_t)) >> ADDRESS_SLACK_BITS;
		if (fake_is_uninitialized(bytes, sizeof(uint32_t)) ||
		    (high && high >= lowest && high <= highest))
			return true;
	}
	return false;
}
