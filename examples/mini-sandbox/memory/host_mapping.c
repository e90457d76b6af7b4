/* SPDX-License-Identifier: MIT */
#include "host_mapping.h"

#include <pthread.h>
#include <rdmaproxy/mirror.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	DEFAULT_MAX_MAP_COUNT = 65530,
	VMAS_PER_MAPPING = 2,
	ADDRESS_SPACE_RESERVE = 8 << 20, /* for the supervisor's own heap and stacks */
};

/* These mappings may use a third of vm.max_map_count. The library's mirrors may use half. */
static atomic_long vma_count;
static long max_vma_count = DEFAULT_MAX_MAP_COUNT / 3;

static void read_max_map_count(void)
{
	FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
	char text[32];

	if (file && fgets(text, sizeof(text), file))
		max_vma_count = strtol(text, NULL, 10) / 3;
	if (file)
		fclose(file);
}

bool host_mapping_reserve(struct host_mapping *mapping, uint64_t length, uint64_t alignment)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const uint64_t size = alignment + length + ADDRESS_SPACE_RESERVE;

	*mapping = (struct host_mapping){ 0 };
	pthread_once(&once, read_max_map_count);
	char *start = vma_count < max_vma_count
			      ? mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
			      : MAP_FAILED;
	if (start == MAP_FAILED)
		return false;

	char *address = start + -(uintptr_t)start % alignment;
	char *end = address + length + sandbox.page_size;
	if (mmap(address + length, sandbox.page_size, PROT_NONE,
		 MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
		munmap(start, size);
		return false;
	}
	if (address > start)
		munmap(start, (size_t)(address - start));
	munmap(end, (size_t)(start + size - end));
	vma_count += VMAS_PER_MAPPING;
	*mapping = (struct host_mapping){ .address = address, .length = length };
	return true;
}

bool host_mapping_map_file(struct host_mapping *mapping, int fd, uint64_t length,
			   uint64_t page_size, int protection)
{
	if (host_mapping_reserve(mapping, length, page_size) &&
	    mmap(mapping->address, length, protection, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, fd,
		 0) != MAP_FAILED)
		return true;
	host_mapping_release(mapping);
	*mapping = (struct host_mapping){ 0 };
	return false;
}

void host_mapping_declare(struct host_mapping *mapping)
{
	const struct rdmaproxy_memory_config config = {
		.size = sizeof(config),
		.fd = -1,
		.address = mapping->address,
		.length = mapping->length,
		.flags = RDMAPROXY_MEMORY_HAS_GUARD,
	};

	rdmaproxy_memory_declare(sandbox.proxy, &config, &mapping->declaration, NULL);
}

void host_mapping_release(const struct host_mapping *mapping)
{
	if (!mapping->address)
		return;
	rdmaproxy_memory_release(mapping->declaration);
	munmap(mapping->address, mapping->length + sandbox.page_size);
	vma_count -= VMAS_PER_MAPPING;
}
