/* SPDX-License-Identifier: MIT */
/* Builds a mirror from the extents that the pin callback reports. */
#include <inttypes.h>

#include "object/pin.h"

enum {
	/* From this length, prefaulting with fault-around is faster than the pin's own faults. */
	MIN_POPULATE_LENGTH = 256 << 10
};

#define FAIL_PIN(pin, code, ...) \
	((pin)->error = rdmaproxy__set_reason((pin)->reason, code, __VA_ARGS__))

static int check_map_result(struct rdmaproxy_pin *pin, int error)
{
	if (error == -ENOMEM)
		return FAIL_PIN(pin, error,
				"the sandbox is out of mappings (vm.max_map_count) or of address "
				"space, for a mirror of %zu bytes",
				pin->length);
	if (error)
		return FAIL_PIN(pin, -EFAULT,
				"an extent cannot be mapped again: it must be shared memory, and "
				"part of a hugetlb page must be one extent of declared memory");
	return 0;
}

/* Each mapping is charged before it is made, so concurrent pins cannot exceed the limit. */
static int charge_mappings(struct rdmaproxy_pin *pin, uint32_t count)
{
	struct rdmaproxy_reason cause;
	const int error = rdmaproxy__charge(pin->proxy, RDMAPROXY_QUOTA_MAPPINGS, count, &cause);

	if (error)
		return FAIL_PIN(pin, error,
				"%zu bytes have too many extents for the mappings quota, whose "
				"default follows vm.max_map_count: %s",
				pin->length, cause.text);
	pin->mirror.mapping_count += count;
	return 0;
}

/* Returns the address at which to map the next extent, or NULL after a failure. */
static void *get_next_address(struct rdmaproxy_pin *pin, size_t alignment, size_t length)
{
	const bool has_padding = alignment > pin->proxy->page_size;

	if (!pin->mirror.reservation &&
	    (charge_mappings(pin, 1 + has_padding) ||
	     check_map_result(pin, rdmaproxy__reserve_mirror(pin->proxy, alignment, pin->length,
							     &pin->mirror))))
		return NULL;
	if (charge_mappings(pin, 1))
		return NULL;
	pin->mapped_length += length;
	return pin->mirror.address + pin->mapped_length - length;
}

static int use_in_place(struct rdmaproxy_pin *pin, uint8_t *address)
{
	pin->mirror.address = address;
	pin->mapped_length = pin->length;
	return 0;
}

static int check_extent(struct rdmaproxy_pin *pin, uint64_t start, uint64_t length)
{
	if (pin->error)
		return pin->error;
	if (!length || (start | length) & (pin->proxy->page_size - 1))
		return FAIL_PIN(pin, -EFAULT,
				"the pin callback gave an extent of %" PRIu64
				" bytes that is not whole pages",
				length);
	if (length > pin->length - pin->mapped_length)
		return FAIL_PIN(pin, -EFAULT,
				"the pin callback gave more than the %zu bytes requested",
				pin->length);
	return 0;
}

static int mirror_single_extent(struct rdmaproxy_pin *pin, void *address)
{
	uint8_t *declared;

	if (!(pin->flags & PINNED_GUARDED))
		return use_in_place(pin, address);
	declared = rdmaproxy__find_declared(pin->proxy, -1, (uintptr_t)address, pin->length);
	if (declared)
		return use_in_place(pin, declared);
	if (charge_mappings(pin, 2))
		return pin->error;
	pin->mapped_length = pin->length;
	return check_map_result(
		pin, rdmaproxy__alias_guarded(pin->proxy, address, pin->length, &pin->mirror));
}

/* Adjacent extents are not merged: they may be two VMAs, and mremap() aliases only the first. */
int rdmaproxy_pin_address(struct rdmaproxy_pin *pin, void *address, uint64_t length)
{
	void *target;

	if (check_extent(pin, (uintptr_t)address, length))
		return pin->error;
	if (length == pin->length)
		return mirror_single_extent(pin, address);
	target = get_next_address(pin, pin->proxy->page_size, length);
	return target ? check_map_result(pin, rdmaproxy__host_alias(target, length, address))
		      : pin->error;
}

static int map_extent(struct rdmaproxy_pin *pin, int fd, uint64_t offset, uint64_t length,
		      bool is_writable)
{
	void *target =
		get_next_address(pin, rdmaproxy__get_alignment(pin->proxy, offset, length), length);

	if (!target)
		return pin->error;
	pin->has_file_extents = true;
	return check_map_result(pin,
				rdmaproxy__host_map_fd(target, length, fd, offset, is_writable));
}

/* Only a regular file's inode identifies its pages. */
static int map_doorbell(struct rdmaproxy_pin *pin, int fd, uint64_t offset)
{
	struct file_page page = { .offset = offset };
	const bool can_share = rdmaproxy__host_identify_file(fd, page.identity);

	if (can_share && rdmaproxy__find_doorbell(pin->proxy, &page, &pin->mirror))
		return use_in_place(pin, pin->mirror.address);
	if (!map_extent(pin, fd, offset, pin->length, true) && can_share &&
	    rdmaproxy__share_doorbell(pin->proxy, &page, &pin->mirror))
		return FAIL_PIN(pin, -ENOMEM, OUT_OF_MEMORY);
	return pin->error;
}

int rdmaproxy_pin_fd(struct rdmaproxy_pin *pin, int fd, uint64_t offset, uint64_t length,
		     uint32_t access)
{
	uint8_t *declared;

	if (check_extent(pin, offset, length))
		return pin->error;
	if (length == pin->length && fd >= 0 &&
	    (declared = rdmaproxy__find_declared(pin->proxy, fd, offset, length)))
		return use_in_place(pin, declared);
	if (pin->flags & PINNED_DOORBELL)
		return map_doorbell(pin, fd, offset);
	return map_extent(pin, fd, offset, length,
			  pin->flags & PINNED_WRITABLE || access & RDMAPROXY_PIN_WRITE);
}

int rdmaproxy__finish_mirror(struct rdmaproxy_pin *pin)
{
	if (pin->error)
		return pin->error;
	if (pin->mapped_length != pin->length)
		return FAIL_PIN(pin, -EFAULT,
				"the pin callback gave %zu of the %zu bytes requested",
				pin->mapped_length, pin->length);
	if (pin->has_file_extents &&
	    check_map_result(pin,
			     rdmaproxy__host_exclude_from_fork(pin->mirror.address, pin->length)))
		return pin->error;
	/* Fault-around stops at the end of a mapping, so it gains nothing on single pages. */
	if (pin->mirror.reservation && pin->length >= MIN_POPULATE_LENGTH &&
	    pin->length / pin->mirror.mapping_count >= 4 * pin->proxy->page_size)
		rdmaproxy__host_populate(pin->mirror.address, pin->length);
	return 0;
}

void rdmaproxy__release_mirror(struct rdmaproxy *proxy, struct mirror *mirror)
{
	if (mirror->doorbell)
		rdmaproxy__put_doorbell(proxy, mirror);
	if (mirror->reservation)
		rdmaproxy__host_unmap(mirror->reservation, mirror->reservation_size);
	if (mirror->mapping_count)
		rdmaproxy__uncharge(proxy, RDMAPROXY_QUOTA_MAPPINGS, mirror->mapping_count);
	*mirror = (struct mirror){ 0 };
}
