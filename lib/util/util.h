/* SPDX-License-Identifier: MIT */
/* Small helpers that every layer uses. */
#ifndef UTIL_UTIL_H
#define UTIL_UTIL_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <rdmaproxy/rdmaproxy.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Marks a function that only failures and traces call, which keeps it off the fast path. */
#define COLD __attribute__((cold))

#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* Returns -1, 0 or 1 as unsigned integer `a` is less than, equal to or greater than `b`. */
#define COMPARE(a, b) (((uintmax_t)(a) > (uintmax_t)(b)) - ((uintmax_t)(a) < (uintmax_t)(b)))

#define OUT_OF_MEMORY "out of memory"

/* Iterates over a list of specs, which may be NULL and ends with a spec whose name is NULL. */
#define FOR_EACH_SPEC(type, spec, list) \
	for (const type *(spec) = (list); (spec) && (spec)->name; (spec)++)

enum {
	CACHE_LINE = 64
};

/* Formats `reason` as printable text, unless it is NULL. Returns `error`. */
COLD PRINTF(3, 4) int rdmaproxy__set_reason(struct rdmaproxy_reason *reason, int error,
					    const char *format, ...);

/* Returns "EINVAL" for -EINVAL, and NULL for a value that no RDMA or file operation returns. */
const char *rdmaproxy__get_errno_name(int64_t error);

/* Replaces each control character in `text` with '?'. */
void rdmaproxy__make_printable(char *text);

/*
 * Copies `source`, a caller's struct that starts with its own size, into the `size` bytes of
 * `destination`, and zeroes the remainder. Returns -EINVAL if `source` is NULL, is shorter than
 * `min_size`, or has a nonzero byte past `size`.
 */
int rdmaproxy__copy_sized_struct(void *destination, size_t size, const void *source,
				 size_t min_size);

static inline bool is_zero(const void *data, size_t length)
{
	const uint8_t *bytes = data;

	return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

/*
 * Zeroes a constant `size` of at most 128 bytes with plain stores. For one longer memset() GCC
 * emits `rep stos`, whose start-up alone is a tenth of a whole request.
 */
static ALWAYS_INLINE void zero_small(void *data, size_t size)
{
	memset(data, 0, MIN(size, CACHE_LINE));
	if (size > CACHE_LINE)
		memset((uint8_t *)data + CACHE_LINE, 0, size - CACHE_LINE);
}

/* `alignment` is a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & -alignment;
}

/* Reads an integer of 1, 2, 4 or 8 bytes at any alignment. */
static inline uint64_t load_integer(const uint8_t *bytes, size_t size)
{
	uint64_t value64;
	uint32_t value32;
	uint16_t value16;

	if (size == sizeof(value32))
		return *(uint32_t *)memcpy(&value32, bytes, sizeof(value32));
	if (size == sizeof(value64))
		return *(uint64_t *)memcpy(&value64, bytes, sizeof(value64));
	if (size == sizeof(value16))
		return *(uint16_t *)memcpy(&value16, bytes, sizeof(value16));
	return *bytes;
}

/* Writes an integer of 1, 2, 4 or 8 bytes at any alignment. */
static inline void store_integer(uint8_t *bytes, size_t size, uint64_t value)
{
	if (size == sizeof(uint64_t))
		memcpy(bytes, &value, sizeof(uint64_t));
	else if (size == sizeof(uint32_t))
		memcpy(bytes, &(uint32_t){ value }, sizeof(uint32_t));
	else if (size == sizeof(uint16_t))
		memcpy(bytes, &(uint16_t){ value }, sizeof(uint16_t));
	else
		*bytes = value;
}

#endif
