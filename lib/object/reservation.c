/* SPDX-License-Identifier: MIT */
/* Reserves the address range of a mirror, which always ends in a guard page. */
#include "object/pin.h"

enum {
	MIN_HUGE_PAGE_SIZE = 2 << 20,
	MAX_ALIGNMENT = 1 << 30
};

/* Huge pages map only at their own alignment, so a mirror is as aligned as its first extent. */
size_t rdmaproxy__get_alignment(const struct rdmaproxy *proxy, uint64_t offset, uint64_t length)
{
	const uint64_t bits = offset | length | MAX_ALIGNMENT;

	return (bits & -bits) >= MIN_HUGE_PAGE_SIZE ? bits & -bits : proxy->page_size;
}

int rdmaproxy__reserve_mirror(const struct rdmaproxy *proxy, size_t alignment, size_t length,
			      struct mirror *mirror)
{
	const size_t size = alignment + length; /* the padding, and one guard page */
	void *reservation;
	const int error = rdmaproxy__host_reserve(proxy->guard_fd, size, &reservation);

	if (error)
		return error;
	mirror->reservation = reservation;
	mirror->reservation_size = size;
	mirror->address = (uint8_t *)align_up((uintptr_t)reservation, alignment);
	return 0;
}

int rdmaproxy__alias_guarded(const struct rdmaproxy *proxy, void *source, size_t length,
			     struct mirror *mirror)
{
	void *alias;
	const int error = rdmaproxy__host_alias_guarded(source, length, proxy->page_size, &alias);

	if (error)
		return error;
	mirror->reservation = mirror->address = alias;
	mirror->reservation_size = length + proxy->page_size;
	return 0;
}
