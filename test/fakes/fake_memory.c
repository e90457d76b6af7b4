/* SPDX-License-Identifier: MIT */
/*
 * The sandbox's address space as the fake kernel sees it. The library's mappings are real; this
 * file tracks them page by page, and so knows which guest page an address would pin.
 */
#include "fakes/fake_internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/uio.h>

#include "host/host.h"

struct mirror_page {
	enum {
		PAGE_GUARD,
		PAGE_MAPPED,
		PAGE_UNMAPPED
	} state;
	bool is_writable;
	uint32_t device_pins;
	uint32_t frame;
	struct guest *guest; /* NULL if the page is not a guest's */
};

struct reservation {
	LIST_ENTRY(reservation) link;
	uintptr_t start;
	size_t count;
	size_t mapped_count; /* not yet unmapped */
	struct mirror_page pages[];
};

static LIST_HEAD(, reservation) reservations;

WRAP(rdmaproxy__host_reserve);
WRAP(rdmaproxy__host_map_fd);
WRAP(rdmaproxy__host_alias);
WRAP(rdmaproxy__host_alias_guarded);
WRAP(rdmaproxy__host_unmap);

static struct reservation *find_reservation(uintptr_t address)
{
	struct reservation *reservation;

	LIST_FOREACH(reservation, &reservations, link) {
		size_t index = (address - reservation->start) / PAGE;

		if (index < reservation->count && reservation->pages[index].state != PAGE_UNMAPPED)
			return reservation;
	}
	return NULL;
}

static struct guest *find_ram_owner(uintptr_t address)
{
	struct guest *guest;

	LIST_FOREACH(guest, &fake_guests, link)
		if ((address - (uintptr_t)guest->ram) / PAGE < GUEST_PAGES)
			break;
	return guest;
}

bool is_mirror_or_ram(uintptr_t address)
{
	return find_ram_owner(address) || find_reservation(address);
}

/* The pages that the library is about to map or unmap. They must be its own, and not in use. */
static struct mirror_page *get_pages_to_change(const void *address, size_t length)
{
	struct reservation *reservation = find_reservation((uintptr_t)address);

	fake_check_unlocked("a change of mappings");
	fake_require(reservation, "%p is not in a reservation of the library's", address);

	size_t first = ((uintptr_t)address - reservation->start) / PAGE;

	fake_require(length / PAGE <= reservation->count - first,
		     "%p+%#zx overruns its reservation", address, length);
	for (size_t i = first; i < first + length / PAGE; i++)
		fake_require(reservation->pages[i].state != PAGE_UNMAPPED &&
				     reservation->pages[i].device_pins == 0,
			     "the mirror at %p is changed while the device has it pinned, or after "
			     "it was unmapped",
			     address);
	return &reservation->pages[first];
}

static void track_mapped(struct mirror_page *pages, size_t length, struct guest *guest,
			 uint64_t offset, bool is_writable)
{
	for (size_t i = 0; i < length / PAGE; i++)
		pages[i] = (struct mirror_page){ .state = PAGE_MAPPED,
						 .is_writable = is_writable,
						 .frame = offset / PAGE + i,
						 .guest = guest };
}

static void track_aliased(struct mirror_page *pages, size_t length, const uint8_t *source)
{
	struct guest *guest = find_ram_owner((uintptr_t)source);

	track_mapped(pages, length, guest, guest ? source - guest->ram : 0, true);
}

static struct mirror_page *track_reserved(const void *address, size_t length)
{
	size_t count = length / PAGE;
	struct reservation *new = fake_alloc(sizeof(*new) + count * sizeof(new->pages[0]));

	new->start = (uintptr_t)address;
	new->count = new->mapped_count = count;
	LIST_INSERT_HEAD(&reservations, new, link);
	fake_host.mirrors++;
	return new->pages;
}

int wrap_rdmaproxy__host_reserve(int memfd, size_t length, void **address)
{
	fake_check_unlocked("host_reserve");
	if (should_inject_fault("host_reserve"))
		return -ENOMEM;
	fake_lock();

	int result = real_rdmaproxy__host_reserve(memfd, length, address);

	if (result >= 0)
		track_reserved(*address, length);
	fake_unlock();
	return result;
}

int wrap_rdmaproxy__host_alias_guarded(void *source, size_t length, size_t page_size,
				       void **address)
{
	fake_check_unlocked("host_alias_guarded");
	if (should_inject_fault("host_alias_guarded"))
		return -ENOMEM;
	fake_lock();

	int result = real_rdmaproxy__host_alias_guarded(source, length, page_size, address);

	if (result >= 0)
		track_aliased(track_reserved(*address, length + page_size), length, source);
	fake_unlock();
	return result;
}

int wrap_rdmaproxy__host_map_fd(void *address, size_t length, int fd, uint64_t offset,
				bool writable)
{
	struct guest *guest;

	if (should_inject_fault("host_map_fd"))
		return -ENOMEM;
	fake_lock();

	struct mirror_page *pages = get_pages_to_change(address, length);
	int result = real_rdmaproxy__host_map_fd(address, length, fd, offset, writable);

	LIST_FOREACH(guest, &fake_guests, link)
		if (guest->ram_fd == fd)
			break;
	if (result >= 0)
		track_mapped(pages, length, guest, offset, writable);
	fake_unlock();
	return result;
}

int wrap_rdmaproxy__host_alias(void *address, size_t length, void *source)
{
	if (should_inject_fault("host_alias"))
		return -ENOMEM;
	fake_lock();

	struct mirror_page *pages = get_pages_to_change(address, length);
	int result = real_rdmaproxy__host_alias(address, length, source);

	if (result >= 0)
		track_aliased(pages, length, source);
	fake_unlock();
	return result;
}

/* Unmaps the oldest of the delayed ranges, and delays this one instead. */
static void delay_munmap(void *address, size_t length)
{
	static struct iovec delayed[32];
	static size_t delayed_count;
	struct iovec *oldest = &delayed[delayed_count++ % ARRAY_SIZE(delayed)];

	if (oldest->iov_len)
		real_rdmaproxy__host_unmap(oldest->iov_base, oldest->iov_len);
	*oldest = (struct iovec){ address, length };
}

void wrap_rdmaproxy__host_unmap(void *address, size_t length)
{
	fake_lock();

	struct reservation *reservation = find_reservation((uintptr_t)address);
	struct mirror_page *pages = get_pages_to_change(address, length);

	for (size_t i = 0; i < length / PAGE; i++)
		pages[i].state = PAGE_UNMAPPED;
	reservation->mapped_count -= length / PAGE;
	if (reservation->mapped_count == 0) {
		LIST_REMOVE(reservation, link);
		free(reservation);
		fake_host.mirrors--;
	}
	if (fake_host.delays_munmap)
		delay_munmap(address, length);
	else
		real_rdmaproxy__host_unmap(address, length);
	fake_unlock();
}

/* The pages that a range touches. As in the kernel, an empty one inside a page touches it. */
static uint64_t count_pages(uint64_t address, uint64_t length)
{
	return (address % PAGE + length + PAGE - 1) / PAGE;
}

static struct guest_page *get_first_page(struct guest *guest, const struct fake_range *range)
{
	return &guest->pages[(range->guest - GUEST_BASE) / PAGE];
}

/* The mirror's entry for an address; NULL for one that is used in place. */
static struct mirror_page *find_mirror_page(uintptr_t address)
{
	struct reservation *reservation = find_reservation(address);

	return reservation ? &reservation->pages[(address - reservation->start) / PAGE] : NULL;
}

/* Finds the guest page behind page `index` of a range, or fails as the kernel's walk would. */
static int resolve_page(struct guest *guest, uintptr_t address, uint64_t index, uint32_t flags,
			const struct reservation *reservation, uint32_t *page)
{
	uint64_t frame = (address - (uintptr_t)guest->ram) / PAGE + index;

	if (reservation) {
		size_t page_index = (address - reservation->start) / PAGE + index;

		fake_require(page_index < reservation->count &&
				     reservation->pages[page_index].state != PAGE_UNMAPPED,
			     "the kernel would pin past the end of the mirror at %#" PRIxPTR,
			     address);

		const struct mirror_page *mirrored = &reservation->pages[page_index];

		if (mirrored->state == PAGE_GUARD) {
			fake_host.guard_hits++;
			return -EFAULT;
		}
		fake_require(mirrored->guest == guest,
			     "a mirror holds pages that are not the guest's");
		if (flags & PIN_WRITE && !mirrored->is_writable)
			return -EFAULT;
		frame = mirrored->frame;
	}
	fake_require(frame < guest->page_count,
		     "the kernel would pin %#" PRIxPTR
		     ", which is neither a mirror nor the guest's RAM",
		     (uintptr_t)(address + index * PAGE));
	*page = guest->pages[frame].frame;
	return 0;
}

static void check_guard(const struct reservation *reservation, uint64_t address)
{
	fake_require(reservation, "the ring at %#" PRIx64 " is not in a mirror", address);

	size_t page_index = (address - reservation->start) / PAGE;

	while (page_index < reservation->count &&
	       reservation->pages[page_index].state == PAGE_MAPPED)
		page_index++;
	fake_require(page_index < reservation->count &&
			     reservation->pages[page_index].state == PAGE_GUARD,
		     "the ring at %#" PRIx64 " has no guard page", address);
}

static void count_device_pins(struct guest *guest, const struct fake_range *range, int delta)
{
	struct guest_page *pages = get_first_page(guest, range);
	struct mirror_page *mirrored =
		range->is_cached ? find_mirror_page((uintptr_t)range->host) : NULL;

	for (uint64_t i = 0; i < count_pages(range->guest, range->length); i++) {
		pages[i].device_pins += delta;
		if (mirrored)
			mirrored[i].device_pins += delta;
		fake_require(pages[i].device_pins <= pages[i].pins,
			     "the kernel pins guest page %#" PRIx64
			     ", which the library has not pinned",
			     range->guest + i * PAGE);
	}
	fake_host.pins += delta;
}

bool kernel_pin_is_writable(struct guest *guest, const struct fake_range *range)
{
	for (uint64_t i = 0; i < count_pages(range->guest, range->length); i++)
		if (get_first_page(guest, range)[i].write_pins == 0)
			return false;
	return true;
}

int kernel_pin(struct guest *guest, uint64_t address, uint64_t length, uint32_t flags,
	       struct fake_range *range)
{
	const struct reservation *reservation = find_reservation(address);
	uint32_t first = 0;

	if (address + length < address || address + length > UINT64_MAX - PAGE ||
	    count_pages(address, length) == 0)
		return -EINVAL;
	if (address < PAGE)
		return -EFAULT;
	if (flags & PIN_GUARDED)
		check_guard(reservation, address);

	for (uint64_t i = 0; i < count_pages(address, length); i++) {
		uint32_t page;
		int result = resolve_page(guest, address, i, flags, reservation, &page);

		if (result < 0)
			return result;
		if (i == 0)
			first = page;
		fake_require(page == first + i, "the pages at %#" PRIx64 " are out of order",
			     address);
	}

	*range = (struct fake_range){ .guest = GUEST_BASE + (uint64_t)first * PAGE + address % PAGE,
				      .length = length,
				      .host = (uint8_t *)(uintptr_t)address,
				      .is_in_place = !reservation,
				      .is_cached = flags & PIN_CACHED };
	count_device_pins(guest, range, 1);
	fake_require(!(flags & PIN_WRITE) || kernel_pin_is_writable(guest, range),
		     "the device may write %#" PRIx64 ", which is pinned for reading",
		     range->guest);
	return 0;
}

void kernel_unpin(struct guest *guest, const struct fake_range *range)
{
	count_device_pins(guest, range, -1);
}
