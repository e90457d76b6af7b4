/* SPDX-License-Identifier: MIT */
/* Changes mappings and forks, during and after a registration, and prints each view of the pages.
 */
#include "../clients/pages.h"

#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	PAGE_COUNT = 4,
	RANGE_BYTES = PAGE_COUNT * PAGE_BYTES,
};

/* Four pages filled with 'A', of which the middle two are or were registered. */
struct range {
	uint8_t *pages;
	struct ibv_mr *mr;
};

/* Prints which pages the program and the device still share, and deregisters the range. */
static void print_shared_pages(struct range range)
{
	print_pages("after the call", range.pages, PAGE_COUNT, range.mr);
	fill_pages(range.pages, 2, 'B');
	print_pages("the program writes", range.pages, PAGE_COUNT, range.mr);
	if (range.mr)
		fill_by_dma(range.mr, 'D');
	print_pages("the device writes", range.pages, PAGE_COUNT, range.mr);

	struct ibv_mr *new_mr =
		ibv_reg_mr(get_loopback_nic()->pd, range.pages, RANGE_BYTES, ACCESS_READ_WRITE);
	if (report_object("registered again", new_mr))
		fill_by_dma(new_mr, 'N');
	print_pages("the new MR writes", range.pages, PAGE_COUNT, range.mr);
	if (range.mr)
		deregister_mr(range.mr);
	print_pages("the old MR is deregistered", range.pages, PAGE_COUNT, new_mr);
	if (new_mr)
		deregister_mr(new_mr);
}

static void run_on_mapping(const char *kind, int flags, void (*change)(struct range *))
{
	for (int keeps_mr = 1; keeps_mr >= 0; keeps_mr--) {
		int fd = flags & MAP_ANONYMOUS ? -1 : create_filled_file(2 * PAGE_COUNT);
		/* The unused half is reserved for growth, and the last page is a guard page. */
		uint8_t *reserved =
			map_pages_at(NULL, 2 * PAGE_COUNT + 1, PROT_NONE, MAP_PRIVATE_ANON, -1);
		struct range range = { .pages = map_pages_at(reserved, PAGE_COUNT, PROT_RW, flags,
							     fd) };

		printf("-- %s, %s\n", kind, keeps_mr ? "registered" : "deregistered");
		fill_pages(range.pages, PAGE_COUNT, 'A');
		range.mr = register_pages(range.pages + PAGE_BYTES, 2);
		if (!keeps_mr) {
			deregister_mr(range.mr);
			range.mr = NULL;
		}
		change(&range);
		print_shared_pages(range);
	}
}

static void run_on_every_mapping(void (*change)(struct range *))
{
	get_loopback_nic();
	run_on_mapping("private", MAP_PRIVATE_ANON, change);
	run_on_mapping("shared", MAP_SHARED_ANON, change);
	run_on_mapping("private file", MAP_PRIVATE, change);
	run_on_mapping("shared file", MAP_SHARED, change);
}

static void unmap_page(struct range *range)
{
	report_call("munmap", munmap(range->pages + PAGE_BYTES, PAGE_BYTES));
	print_pages("unmapped", range->pages, PAGE_COUNT, range->mr);
	map_pages_at(range->pages + PAGE_BYTES, 1, PROT_RW, MAP_PRIVATE_ANON, -1);
}

static void replace_mapping(struct range *range)
{
	map_pages_at(range->pages, PAGE_COUNT, PROT_RW, MAP_PRIVATE_ANON, -1);
}

static void remap_range(struct range *range, size_t old_count, size_t count, int flags)
{
	void *target = flags & MREMAP_FIXED ? map_pages(count) : NULL;
	void *moved =
		mremap(range->pages, old_count * PAGE_BYTES, count * PAGE_BYTES, flags, target);

	report_call("mremap", moved == MAP_FAILED ? -1 : 0);
	if (flags & MREMAP_DONTUNMAP)
		print_pages("old address", range->pages, PAGE_COUNT, NULL);
	if (moved == MAP_FAILED)
		return;
	range->pages = moved;
	print_pages("remapped", moved, count, NULL);
}

static void move_range(struct range *range)
{
	remap_range(range, PAGE_COUNT, PAGE_COUNT, MREMAP_MAYMOVE | MREMAP_FIXED);
}

static void move_without_unmap(struct range *range)
{
	remap_range(range, PAGE_COUNT, PAGE_COUNT,
		    MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP);
}

static void grow_and_move(struct range *range)
{
	remap_range(range, PAGE_COUNT, PAGE_COUNT + 2, MREMAP_MAYMOVE);
}

static void shrink_and_grow(struct range *range)
{
	remap_range(range, PAGE_COUNT, 2, 0);
	remap_range(range, 2, PAGE_COUNT, 0);
}

/* A length of zero asks for a second mapping, which only shared memory can give. */
static void create_alias(struct range *range)
{
	void *second = mremap(range->pages + PAGE_BYTES, 0, PAGE_BYTES, MREMAP_MAYMOVE);

	report_call("mremap", second == MAP_FAILED ? -1 : 0);
	if (second != MAP_FAILED)
		fill_pages(second, 1, 'S');
}

static void change_protection(struct range *range)
{
	report_call("no access", mprotect(range->pages, 2 * PAGE_BYTES, PROT_NONE));
	report_call("read-only", mprotect(range->pages + 2 * PAGE_BYTES, PAGE_BYTES, PROT_READ));
	fill_pages(range->pages, PAGE_COUNT, 'P');
	print_pages("protected", range->pages, PAGE_COUNT, range->mr);
	report_object("registered", ibv_reg_mr(get_loopback_nic()->pd, range->pages, RANGE_BYTES,
					       ACCESS_READ_WRITE));
	report_call("writable", mprotect(range->pages, RANGE_BYTES, PROT_RW));
}

static void discard_pages(struct range *range)
{
	report_call("MADV_DONTNEED", madvise(range->pages, 2 * PAGE_BYTES, MADV_DONTNEED));
}

static void punch_hole(struct range *range)
{
	report_call("MADV_REMOVE", madvise(range->pages + PAGE_BYTES, PAGE_BYTES, MADV_REMOVE));
}

static void advise_and_lock(struct range *range)
{
	report_call("MADV_FREE", madvise(range->pages, RANGE_BYTES, MADV_FREE));
	fill_pages(range->pages, PAGE_COUNT, 'K');
	report_call("MADV_WILLNEED", madvise(range->pages, RANGE_BYTES, MADV_WILLNEED));
	report_call("mlock", mlock(range->pages, RANGE_BYTES));
	report_call("MADV_DONTNEED when locked", madvise(range->pages, RANGE_BYTES, MADV_DONTNEED));
	report_call("munlock", munlock(range->pages, RANGE_BYTES));
}

/* The child reads only after the parent and the device have written. */
static void fork_and_write(struct range *range)
{
	int sync_pipe[2];

	CHECK(!pipe(sync_pipe));
	pid_t child = fork();
	if (child == 0) {
		CHECK(!close(sync_pipe[1]) && read(sync_pipe[0], sync_pipe, 1) == 0);
		print_pages("the child", range->pages, PAGE_COUNT, NULL);
		fill_pages(range->pages, PAGE_COUNT, 'C');
		_exit(EXIT_SUCCESS);
	}
	fill_pages(range->pages, 2, 'P');
	if (range->mr)
		fill_by_dma(range->mr, 'E');
	CHECK(!close(sync_pipe[0]) && !close(sync_pipe[1]) && wait_for_child(child) == 0);
}

static void *run_fork_thread(void *range)
{
	fork_and_write(range);
	return NULL;
}

static void fork_in_thread(struct range *range)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, run_fork_thread, range) &&
	      !pthread_join(thread, NULL));
}

static void fork_with_advice(struct range *range)
{
	report_call("MADV_DONTFORK", madvise(range->pages, 2 * PAGE_BYTES, MADV_DONTFORK));
	report_call("MADV_WIPEONFORK",
		    madvise(range->pages + 2 * PAGE_BYTES, PAGE_BYTES, MADV_WIPEONFORK));
	fork_and_write(range);
}

static void fork_and_register(struct range *range)
{
	pid_t child = fork();

	if (child == 0) {
		struct range child_range = { range->pages, register_pages(range->pages, 3) };

		fill_by_dma(child_range.mr, 'C');
		fork_and_write(&child_range);
		print_pages("the middle process", child_range.pages, PAGE_COUNT, child_range.mr);
		_exit(EXIT_SUCCESS);
	}
	CHECK(wait_for_child(child) == 0);
}

/* The child of posix_spawn() shares the parent's address space until it calls exec. */
static void spawn_program(struct range *range)
{
	static char name[] = "true";
	char *arguments[] = { name, NULL };
	pid_t child;

	(void)range;
	CHECK(!posix_spawnp(&child, name, NULL, NULL, arguments, environ) &&
	      wait_for_child(child) == 0);
}

#define DEFINE_TEST(change)                   \
	static void test_##change(void)       \
	{                                     \
		run_on_every_mapping(change); \
	}

DEFINE_TEST(unmap_page)
DEFINE_TEST(replace_mapping)
DEFINE_TEST(move_range)
DEFINE_TEST(move_without_unmap)
DEFINE_TEST(grow_and_move)
DEFINE_TEST(shrink_and_grow)
DEFINE_TEST(create_alias)
DEFINE_TEST(change_protection)
DEFINE_TEST(discard_pages)
DEFINE_TEST(punch_hole)
DEFINE_TEST(advise_and_lock)
DEFINE_TEST(fork_and_write)
DEFINE_TEST(fork_in_thread)
DEFINE_TEST(fork_with_advice)
DEFINE_TEST(fork_and_register)
DEFINE_TEST(spawn_program)

static void test_brk(void)
{
	get_loopback_nic();
	sbrk(PAGE_BYTES - (intptr_t)sbrk(0) % PAGE_BYTES);
	struct range range = { .pages = sbrk(RANGE_BYTES) };

	fill_pages(range.pages, PAGE_COUNT, 'A');
	range.mr = register_pages(range.pages + PAGE_BYTES, 3);
	report_call("grow", brk(range.pages + 2 * RANGE_BYTES));
	report_call("shrink", brk(range.pages + 2 * PAGE_BYTES));
	print_pages("shrunk", range.pages, PAGE_COUNT, range.mr);
	report_call("grow", brk(range.pages + RANGE_BYTES));
	print_shared_pages(range);
}

/* Advice and protection given before registration must still apply after it. */
static void test_advice_before_registration(void)
{
	struct range range = { .pages = map_pages(PAGE_COUNT) };

	fill_pages(range.pages, PAGE_COUNT, 'A');
	CHECK(!madvise(range.pages, PAGE_BYTES, MADV_DONTFORK));
	CHECK(!madvise(range.pages + PAGE_BYTES, PAGE_BYTES, MADV_WIPEONFORK));
	CHECK(!mlock(range.pages + 3 * PAGE_BYTES, PAGE_BYTES));
	range.mr = register_pages(range.pages, PAGE_COUNT);
	fork_and_write(&range);
	report_call("discard the locked page",
		    madvise(range.pages + 3 * PAGE_BYTES, PAGE_BYTES, MADV_DONTNEED));
	deregister_mr(range.mr);
	range.mr = NULL;
	fork_and_write(&range);
	print_shared_pages(range);
}

/* The child returns from fork onto a stack, and uses a heap, that were registered. */
static void test_fork_on_registered_stack(void)
{
	uint8_t *frame = __builtin_frame_address(0);
	struct range range = { .pages = aligned_alloc(PAGE_BYTES, RANGE_BYTES) };

	printf("copy on fork: %d\n", ibv_is_fork_initialized() == IBV_FORK_UNNEEDED);
	CHECK(range.pages && ibv_reg_mr(get_loopback_nic()->pd, frame - RANGE_BYTES,
					RANGE_BYTES + 64, ACCESS_READ_WRITE));
	CHECK(ibv_reg_mr(get_loopback_nic()->pd, &errno, sizeof(errno), ACCESS_READ_WRITE));
	fill_pages(range.pages, PAGE_COUNT, 'A');
	range.mr = register_pages(range.pages, PAGE_COUNT);
	fork_and_write(&range);
	print_shared_pages(range);
}

/* The sandbox may fail the fork, but the MR must remain coherent in either case. */
static void test_fork_at_descriptor_limit(void)
{
	uint8_t *pages = map_pages(PAGE_COUNT);
	struct ibv_mr *mr = register_pages(pages, PAGE_COUNT);

	CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }));
	if (fork() == 0)
		_exit(EXIT_SUCCESS);
	fill_by_dma(mr, 'D');
	print_pages("afterwards", pages, PAGE_COUNT, mr);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "unmap", test_unmap_page },
		{ "replace-mapping", test_replace_mapping },
		{ "move", test_move_range },
		{ "move-without-unmap", test_move_without_unmap },
		{ "grow-and-move", test_grow_and_move },
		{ "shrink-and-grow", test_shrink_and_grow },
		{ "alias", test_create_alias },
		{ "protect", test_change_protection },
		{ "discard", test_discard_pages },
		{ "punch", test_punch_hole },
		{ "advise", test_advise_and_lock },
		{ "advice-before-registration", test_advice_before_registration },
		{ "brk", test_brk },
		{ "fork", test_fork_and_write },
		{ "fork-in-thread", test_fork_in_thread },
		{ "fork-with-advice", test_fork_with_advice },
		{ "fork-and-register", test_fork_and_register },
		{ "fork-on-registered-stack", test_fork_on_registered_stack },
		{ "fork-at-descriptor-limit", test_fork_at_descriptor_limit },
		{ "spawn", test_spawn_program },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
