/* SPDX-License-Identifier: MIT */
/* Calls whose result depends on VMA boundaries, which a registration does not change in Linux. */
#include "measure.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	FRAME_BYTES = 4000,
	RECURSION_DEPTH = 1500, /* 6 MB of the default 8 MiB */
};

/* Registers the second quarter of a 1 MiB mapping, and then fills the mapping with 'B'. */
static struct ibv_mr *register_quarter(uint8_t *buffer)
{
	struct ibv_mr *mr = register_pages(buffer + MIB / 4, MIB / 4 / PAGE_BYTES);

	memset(buffer, 'B', MIB);
	return mr;
}

/* mremap() gives EFAULT for a range that spans VMAs. Returns the new address. */
static uint8_t *grow_mapping(uint8_t *buffer)
{
	uint8_t *grown = mremap(buffer, MIB, 4 * MIB, MREMAP_MAYMOVE);

	report_call("mremap", grown == MAP_FAILED ? -1 : 0);
	CHECK(grown != MAP_FAILED && count_wrong_bytes(grown, MIB, 'B') == 0);
	CHECK(count_wrong_bytes(grown + MIB, 3 * MIB, 0) == 0);
	return grown;
}

static void test_remap_touched(void)
{
	uint8_t *buffer = map_filled(MIB, 'A');

	deregister_mr(register_quarter(buffer));
	grow_mapping(buffer);
}

/* The parts of an untouched mapping get separate anon_vmas, so the kernel cannot merge them. */
static void test_remap_untouched(void)
{
	uint8_t *buffer = map_filled(MIB, 0);

	deregister_mr(register_quarter(buffer));
	grow_mapping(buffer);
}

static void test_remap_registered(void)
{
	uint8_t *buffer = map_filled(MIB, 0);
	const struct ibv_mr *mr = register_quarter(buffer);
	uint8_t *grown = grow_mapping(buffer);

	fill_by_dma(mr, 'D');
	CHECK(count_wrong_bytes(grown + MIB / 4, MIB / 4, 'D') == 0);
}

static void test_remap_after_fork(void)
{
	uint8_t *buffer = map_filled(MIB, 'A');
	struct ibv_mr *mr = register_quarter(buffer);

	CHECK(!fork_and_wait());
	deregister_mr(mr);
	grow_mapping(buffer);
}

static void test_remap_in_child(void)
{
	uint8_t *buffer = map_filled(MIB, 'A');

	register_quarter(buffer);
	const pid_t child = fork();
	if (child == 0) {
		grow_mapping(buffer);
		exit(EXIT_SUCCESS);
	}
	CHECK(wait_for_child(child) == 0);
}

/* glibc derives the main thread's stack size from /proc/self/maps. */
static size_t get_stack_size(void)
{
	pthread_attr_t attributes;
	void *address;
	size_t size;

	CHECK(!pthread_getattr_np(pthread_self(), &attributes));
	CHECK(!pthread_attr_getstack(&attributes, &address, &size));
	CHECK(!pthread_attr_destroy(&attributes));
	return size;
}

static __attribute__((noinline)) int grow_stack(int depth)
{
	volatile char frame[FRAME_BYTES];

	frame[0] = 1;
	return depth ? grow_stack(depth - 1) + frame[0] : 0;
}

static __attribute__((noinline)) void register_stack_buffer(void)
{
	_Alignas(PAGE_BYTES) uint8_t buffer[4 * PAGE_BYTES] = { 1 };

	deregister_mr(register_pages(buffer, sizeof(buffer) / PAGE_BYTES));
}

static void test_stack_size(void)
{
	const size_t size_before = get_stack_size();

	register_stack_buffer();
	const size_t size_after = get_stack_size();
	printf("stack size: %zu MiB before, %zu MiB after\n", (size_before + MIB / 2) / MIB,
	       (size_after + MIB / 2) / MIB);
	CHECK(size_after == size_before && grow_stack(RECURSION_DEPTH) == RECURSION_DEPTH);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "remap-touched", test_remap_touched },
		{ "remap-untouched", test_remap_untouched },
		{ "remap-registered", test_remap_registered },
		{ "remap-after-fork", test_remap_after_fork },
		{ "remap-in-child", test_remap_in_child },
		{ "stack-size", test_stack_size },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
