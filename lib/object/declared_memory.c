/* SPDX-License-Identifier: MIT */
/*
 * Declared guest memory. Every pin searches the declarations, so that takes no lock: each slot has
 * a sequence count that is odd while the slot is in use, and a reader checks that it did not
 * change.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "object/pin.h"

#define LOAD(member) atomic_load_explicit(&(member), memory_order_acquire)

struct rdmaproxy_memory {
	_Atomic uint32_t sequence;
	_Atomic int fd;
	_Atomic uint64_t offset;
	_Atomic uintptr_t source; /* the embedder's mapping, or 0 */
	_Atomic uint64_t length;
	_Atomic(uint8_t *) address; /* the library's mapping */
	void *reservation;
	size_t reservation_size;
};

struct declaration_table {
	_Atomic size_t used_count; /* no later slot has ever been used */
	struct rdmaproxy_memory slots[RDMAPROXY_MAX_DECLARATIONS];
};

uint8_t *rdmaproxy__find_declared(const struct rdmaproxy *proxy, int fd, uint64_t start,
				  uint64_t length)
{
	const struct declaration_table *table = proxy->declarations;
	const size_t count = table ? table->used_count : 0;

	for (size_t i = 0; i < count; i++) {
		const struct rdmaproxy_memory *memory = &table->slots[i];
		const uint32_t sequence = LOAD(memory->sequence);
		const uint64_t base = fd < 0 ? LOAD(memory->source) : LOAD(memory->offset);
		const uint64_t size = LOAD(memory->length);
		uint8_t *address = LOAD(memory->address);

		if (sequence % 2 && (fd < 0 ? base != 0 : LOAD(memory->fd) == fd) &&
		    length <= size && start - base <= size - length &&
		    LOAD(memory->sequence) == sequence)
			return address + (start - base);
	}
	return NULL;
}

static int map_declaration(const struct rdmaproxy *proxy,
			   const struct rdmaproxy_memory_config *config, struct mirror *mirror)
{
	int error;

	if (config->flags & RDMAPROXY_MEMORY_HAS_GUARD) {
		mirror->address = config->address;
		return 0;
	}
	if (config->fd < 0) {
		error = rdmaproxy__alias_guarded(proxy, config->address, config->length, mirror);
	} else {
		error = rdmaproxy__reserve_mirror(
			proxy, rdmaproxy__get_alignment(proxy, config->offset, config->length),
			config->length, mirror);
		if (!error)
			error = rdmaproxy__host_map_fd(mirror->address, config->length, config->fd,
						       config->offset, true);
	}
	return error ? error : rdmaproxy__host_exclude_from_fork(mirror->address, config->length);
}

/* The caller holds proxy->lock. */
static int store_declaration(struct rdmaproxy *proxy, const struct rdmaproxy_memory_config *config,
			     const struct mirror *mirror, struct rdmaproxy_memory **result)
{
	struct declaration_table *table = proxy->declarations;
	struct rdmaproxy_memory *memory;
	size_t index = 0;

	if (!table) {
		table = calloc(1, sizeof(*table));
		if (!table)
			return -ENOMEM;
		proxy->declarations = table;
	}
	while (index < table->used_count && table->slots[index].sequence % 2)
		index++;
	if (index == RDMAPROXY_MAX_DECLARATIONS)
		return -ENOSPC;
	*result = memory = &table->slots[index];
	memory->fd = config->fd;
	memory->offset = config->offset;
	memory->source = (uintptr_t)config->address;
	memory->length = config->length;
	memory->address = mirror->address;
	memory->reservation = mirror->reservation;
	memory->reservation_size = mirror->reservation_size;
	memory->sequence++;
	table->used_count = MAX(table->used_count, index + 1);
	return 0;
}

int rdmaproxy_memory_declare(struct rdmaproxy *proxy, const struct rdmaproxy_memory_config *config,
			     struct rdmaproxy_memory **memory, struct rdmaproxy_reason *reason)
{
	struct rdmaproxy_memory_config range;
	struct mirror mirror = { 0 };
	int error;

	*memory = NULL;
	if (rdmaproxy__copy_sized_struct(&range, sizeof(range), config,
					 RDMAPROXY_END(rdmaproxy_memory_config, flags)))
		return rdmaproxy__set_reason(reason, -EINVAL,
					     "memory config: missing, or wrong size field");
	if ((range.fd < 0 && !range.address) || !range.length || range.length > PTRDIFF_MAX ||
	    (range.offset | range.length | (uintptr_t)range.address) & (proxy->page_size - 1))
		return rdmaproxy__set_reason(reason, -EINVAL,
					     "memory config: it needs an fd or an address, and a "
					     "nonzero length, in whole pages");
	if (range.flags & ~RDMAPROXY_MEMORY_HAS_GUARD || (range.flags && !range.address))
		return rdmaproxy__set_reason(
			reason, -EINVAL, "memory config: flags %#x are unknown, or need an address",
			range.flags);
	error = map_declaration(proxy, &range, &mirror);
	if (error) {
		const char *errno_name = rdmaproxy__get_errno_name(error);

		error = rdmaproxy__set_reason(
			reason, error == -ENOMEM ? error : -EINVAL,
			"cannot map %" PRIu64
			" bytes of guest memory (%s): it must be writable and shared, and hugetlb "
			"memory needs an fd and whole huge pages",
			range.length, errno_name ? errno_name : "?");
	} else {
		pthread_mutex_lock(&proxy->lock);
		error = store_declaration(proxy, &range, &mirror, memory);
		pthread_mutex_unlock(&proxy->lock);
		if (error)
			rdmaproxy__set_reason(reason, error,
					      "out of memory, or over the limit of %d declarations",
					      RDMAPROXY_MAX_DECLARATIONS);
	}
	if (error && mirror.reservation)
		rdmaproxy__host_unmap(mirror.reservation, mirror.reservation_size);
	return error;
}

void rdmaproxy_memory_release(struct rdmaproxy_memory *memory)
{
	if (!memory)
		return;

	void *const reservation = memory->reservation;
	const size_t size = memory->reservation_size;

	memory->sequence++;
	if (reservation)
		rdmaproxy__host_unmap(reservation, size);
}

void rdmaproxy__free_declarations(struct rdmaproxy *proxy)
{
	struct declaration_table *table = proxy->declarations;

	for (size_t i = 0; table && i < table->used_count; i++)
		if (table->slots[i].sequence % 2)
			rdmaproxy_memory_release(&table->slots[i]);
	free(table);
}
