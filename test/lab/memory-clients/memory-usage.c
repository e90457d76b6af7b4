/* SPDX-License-Identifier: MIT */
/*
 * usage: memory-usage [--mib SIZE] [SCENARIO]...
 * Checks what a registered buffer of SIZE costs in memory, address space and context switches.
 */
#include "measure.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	RETAINED_PAGES = 4,
	POLL_INTERVAL_US = 50000,
	MAX_POLL_COUNT = 100,
};

static size_t buffer_size, initial_usage;
static uint8_t *buffer;

static void create_buffer(void)
{
	get_loopback_nic();
	initial_usage = get_used_memory();
	buffer = map_filled(buffer_size, 'A');
}

static struct ibv_mr *register_buffer(void)
{
	return register_pages(buffer, buffer_size / PAGE_BYTES);
}

/* Rounds the growth of a counter to a multiple of the buffer's size, up from one quarter. */
static size_t count_copies(size_t before, size_t after)
{
	return after > before ? (after - before + buffer_size * 3 / 4) / buffer_size : 0;
}

/* Polls, because a sandbox may free pages after the guest's call has returned. */
static void check_copies_in_memory(size_t expected_count)
{
	size_t count = count_copies(initial_usage, get_used_memory());

	for (int i = 0; i < MAX_POLL_COUNT && count > expected_count; i++) {
		usleep(POLL_INTERVAL_US);
		count = count_copies(initial_usage, get_used_memory());
	}
	printf("copies of the buffer in memory: %zu\n", count);
	CHECK(count == expected_count);
}

static uint8_t *get_retained_page(size_t index)
{
	return buffer + index * (buffer_size / RETAINED_PAGES);
}

static void discard_other_pages(void)
{
	for (size_t i = 0; i < RETAINED_PAGES; i++)
		CHECK(!madvise(get_retained_page(i) + PAGE_BYTES,
			       buffer_size / RETAINED_PAGES - PAGE_BYTES, MADV_DONTNEED));
}

static void check_only_retained_pages(void)
{
	check_copies_in_memory(0);
	for (size_t i = 0; i < RETAINED_PAGES; i++)
		CHECK(count_wrong_bytes(get_retained_page(i), PAGE_BYTES, 'A') == 0);
}

static void test_munmap(void)
{
	create_buffer();
	deregister_mr(register_buffer());
	CHECK(!munmap(buffer, buffer_size));
	check_copies_in_memory(0);
}

static void test_discard_while_registered(void)
{
	create_buffer();
	struct ibv_mr *mr = register_buffer();
	discard_other_pages();
	deregister_mr(mr);
	check_only_retained_pages();
}

static void test_discard_around_small_mrs(void)
{
	struct ibv_mr *mrs[RETAINED_PAGES];

	create_buffer();
	deregister_mr(register_buffer());
	for (size_t i = 0; i < RETAINED_PAGES; i++)
		mrs[i] = register_pages(get_retained_page(i), 1);
	discard_other_pages();
	for (size_t i = 0; i < RETAINED_PAGES; i++) {
		CHECK(is_mr_coherent(mrs[i]));
		deregister_mr(mrs[i]);
	}
	check_only_retained_pages();
}

static void test_mlockall(void)
{
	create_buffer();
	const struct ibv_mr *mr = register_buffer();
	CHECK(!mlockall(MCL_CURRENT) && is_mr_coherent(mr));
	check_copies_in_memory(1);
}

/* RLIMIT_MEMLOCK bounds locked and pinned memory separately, so both fit under one limit. */
static void test_counted_once(void)
{
	create_buffer();
	CHECK(!mlock(buffer, buffer_size));
	const size_t mapped = get_status_bytes("VmSize:"), locked = get_status_bytes("VmLck:");
	const size_t vma_count = count_vmas(), fd_count = count_open_fds();

	set_soft_limit(RLIMIT_MEMLOCK, buffer_size + MAX_DMA_LENGTH);
	set_soft_limit(RLIMIT_AS, mapped + buffer_size / 2);
	CHECK(is_mr_coherent(register_buffer()));
	printf("additional copies in VmSize: %zu\n",
	       count_copies(mapped, get_status_bytes("VmSize:")));
	printf("additional bytes in VmLck: %zd\n", (ssize_t)(get_status_bytes("VmLck:") - locked));
	printf("additional VMAs: %zd\n", (ssize_t)(count_vmas() - vma_count));
	printf("additional descriptors: %zd\n", (ssize_t)(count_open_fds() - fd_count));
	check_copies_in_memory(1);
}

/* Run with a memory.max below twice the size. ibv_fork_init() sets MADV_DONTFORK in this way. */
static void test_fork_with_dontfork(void)
{
	static char program[] = "true";
	pid_t child;

	create_buffer();
	CHECK(!madvise(buffer, buffer_size, MADV_DONTFORK));
	const struct ibv_mr *mr = register_buffer();
	report_errno("fork", fork_and_wait());
	CHECK(!posix_spawnp(&child, program, NULL, NULL, (char *[]){ program, NULL }, environ));
	CHECK(wait_for_child(child) == 0 && is_mr_coherent(mr));
	report_call("MADV_DOFORK", madvise(buffer, buffer_size, MADV_DOFORK));
	CHECK(is_mr_coherent(mr));
}

/* Run with a memory.max below the size: Linux does not charge hugetlb pages to it. */
static void test_private_hugetlb(void)
{
	buffer = map_pages_at(NULL, buffer_size / PAGE_BYTES, PROT_RW,
			      MAP_PRIVATE_ANON | MAP_HUGETLB, -1);
	memset(buffer, 'A', buffer_size);
	CHECK(is_mr_coherent(register_buffer()));
	printf("wrong bytes: %zu\n", count_wrong_bytes(buffer, buffer_size, 'A'));
}

static long count_context_switches(void)
{
	struct rusage usage;

	CHECK(!getrusage(RUSAGE_THREAD, &usage));
	return usage.ru_nvcsw;
}

/*
 * UCX unmaps a buffer before it deregisters it. After ibv_fork_init(), libibverbs then calls
 * madvise(MADV_DOFORK) once for each page. Each call that a sandbox traps is a context switch.
 */
static void test_deregister_unmapped(void)
{
	const long max_switch_count = (long)(buffer_size / PAGE_BYTES / 100);

	CHECK(!ibv_fork_init());
	create_buffer();
	struct ibv_mr *mr = register_buffer();
	CHECK(!munmap(buffer, buffer_size));
	const long initial_count = count_context_switches();
	deregister_mr(mr);
	const long switch_count = count_context_switches() - initial_count;
	printf("context switches: %s %ld\n", switch_count > max_switch_count ? "over" : "at most",
	       max_switch_count);
	CHECK(switch_count <= max_switch_count);
	check_copies_in_memory(0);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "munmap", test_munmap },
		{ "discard-early", test_discard_while_registered },
		{ "discard-partial", test_discard_around_small_mrs },
		{ "mlockall", test_mlockall },
		{ "counted-once", test_counted_once },
		{ "fork-dontfork", test_fork_with_dontfork },
		{ "private-hugetlb", test_private_hugetlb },
		{ "deregister-unmapped", test_deregister_unmapped },
	};

	buffer_size = parse_number_option(&argc, &argv, "--mib", 32) * MIB;
	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
