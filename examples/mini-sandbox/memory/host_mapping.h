/* SPDX-License-Identifier: MIT */
/* The supervisor's own mappings of guest memory. Each is followed by a guard page. */
#ifndef HOST_MAPPING_H
#define HOST_MAPPING_H

#include "../sandbox.h"

struct host_mapping {
	char *address; /* NULL if there is none */
	uint64_t length;
	struct rdmaproxy_memory *declaration; /* or NULL */
};

/*
 * Reserves `length` bytes at a multiple of `alignment`, which the caller replaces with MAP_FIXED.
 * Returns false if too little of RLIMIT_AS or vm.max_map_count would remain for the supervisor.
 */
bool host_mapping_reserve(struct host_mapping *mapping, uint64_t length, uint64_t alignment);

/* Reserves a range, and maps the first `length` bytes of `fd` there. */
bool host_mapping_map_file(struct host_mapping *mapping, int fd, uint64_t length,
			   uint64_t page_size, int protection);

/*
 * Declares a writable mapping as guest memory, so that the library uses rings in it in place. Past
 * RDMAPROXY_MAX_DECLARATIONS it stays undeclared, and the library mirrors each ring.
 */
void host_mapping_declare(struct host_mapping *mapping);

/* Accepts an empty mapping. */
void host_mapping_release(const struct host_mapping *mapping);

#endif
