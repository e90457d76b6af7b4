/* SPDX-License-Identifier: MIT */
/* Registers every kind of memory, and checks that program and device then share the same bytes. */
#include "../clients/pages.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/shm.h>
#include <unistd.h>

enum {
	PAGE_COUNT = 4,
	RANGE_BYTES = PAGE_COUNT * PAGE_BYTES,
	UNALIGNED_BYTES = 2 * PAGE_BYTES + 777,
	PAGES_PER_HUGE_PAGE = 512,
	HUGE_PAGE_BYTES = PAGES_PER_HUGE_PAGE * PAGE_BYTES,
};

static struct ibv_mr *try_register(const char *label, const void *start, size_t length,
				   unsigned access)
{
	struct ibv_pd *pd = get_loopback_nic()->pd;

	return report_object(label,
			     ibv_reg_mr_iova2(pd, (void *)start, length, (uintptr_t)start, access));
}

static void check_device_reads(const struct ibv_mr *mr, uint64_t iova, const void *bytes)
{
	static uint8_t actual[MAX_DMA_LENGTH];

	CHECK(!dma_read(get_loopback_nic(), mr->rkey, iova, actual, mr->length));
	CHECK(memcmp(actual, bytes, mr->length) == 0);
}

static void check_transfers_at(const char *label, uint8_t *start, size_t length, uint64_t iova)
{
	static uint8_t written[MAX_DMA_LENGTH];

	random_fill(start, length, 1);
	random_fill(written, length, 1);
	struct ibv_mr *mr =
		ibv_reg_mr_iova(get_loopback_nic()->pd, start, length, iova, ACCESS_READ_WRITE);
	CHECK(report_object(label, mr));
	check_device_reads(mr, iova, written);
	random_fill(start, length, 2);
	check_device_reads(mr, iova, start);
	random_fill(written, length, 3);
	CHECK(!dma_write(get_loopback_nic(), mr->rkey, iova, written, length));
	CHECK(memcmp(start, written, length) == 0);
	deregister_mr(mr);
	CHECK(memcmp(start, written, length) == 0);
}

static void check_transfers(const char *label, void *start, size_t length)
{
	check_transfers_at(label, start, length, (uintptr_t)start);
}

static void check_read_only(const char *label, const void *start, size_t length)
{
	struct ibv_mr *mr = try_register(label, start, length, ACCESS_READ_ONLY);

	CHECK(mr);
	check_device_reads(mr, (uintptr_t)start, start);
	CHECK(!try_register("  for writing", start, length, ACCESS_READ_WRITE));
	CHECK(!try_register("  for binding windows", start, length, IBV_ACCESS_MW_BIND));
	deregister_mr(mr);
}

static void test_heap(void)
{
	uint8_t *small = malloc(UNALIGNED_BYTES);
	uint8_t *large = malloc(HUGE_PAGE_BYTES);

	CHECK(small && large);
	check_transfers("small block", small, UNALIGNED_BYTES);
	check_transfers("large block", large, UNALIGNED_BYTES);
	large = realloc(large, 2 * HUGE_PAGE_BYTES);
	CHECK(large);
	printf("after realloc: %08x\n", compute_checksum(large, UNALIGNED_BYTES));
	free(large);
	free(small);
}

static void *check_stack_buffer(void *name)
{
	uint8_t bytes[UNALIGNED_BYTES];

	check_transfers(name, bytes, sizeof(bytes));
	return NULL;
}

/* Registers the lowest pages that the stack has reached, so that it must grow below them. */
static void register_growing_stack(int depth)
{
	_Alignas(PAGE_BYTES) uint8_t frame[32 * PAGE_BYTES];

	fill_pages(frame, PAGE_COUNT, 'S');
	struct ibv_mr *mr = register_pages(frame, PAGE_COUNT);
	if (depth > 1)
		register_growing_stack(depth - 1);
	fill_by_dma(mr, 'D');
	print_pages("growing stack", frame, PAGE_COUNT, mr);
	deregister_mr(mr);
}

static void test_stacks(void)
{
	static char main_name[] = "main stack", thread_name[] = "thread's stack";
	pthread_t thread;

	check_stack_buffer(main_name);
	CHECK(!pthread_create(&thread, NULL, check_stack_buffer, thread_name) &&
	      !pthread_join(thread, NULL));
	register_growing_stack(3);

	/* The stack frames of the registration itself, and the pages below them. */
	uint8_t *frame = __builtin_frame_address(0);
	deregister_mr(try_register("live frames", frame - 64 * PAGE_BYTES, 64 * PAGE_BYTES,
				   ACCESS_READ_WRITE));
	register_growing_stack(6);
}

static void test_program_image(void)
{
	static uint8_t data[UNALIGNED_BYTES] = { 1 };
	static uint8_t bss[UNALIGNED_BYTES];
	static _Thread_local uint8_t thread_local[UNALIGNED_BYTES];
	static const uint8_t constant[UNALIGNED_BYTES] = { 1, 2, 3 };

	check_transfers("data", data, sizeof(data));
	check_transfers("bss", bss, sizeof(bss));
	check_transfers("thread-local", thread_local, sizeof(thread_local));
	check_transfers("environment", environ[0], strlen(environ[0]));
	check_read_only("constants", constant, sizeof(constant));
	check_read_only("program text", (const void *)(uintptr_t)test_program_image, 64);
	check_read_only("libc text", (const void *)(uintptr_t)ioctl, 64);
}

static void test_read_only(void)
{
	uint8_t *pages = map_pages_at(NULL, PAGE_COUNT, PROT_READ, MAP_PRIVATE_ANON, -1);

	check_read_only("untouched", pages, RANGE_BYTES);
	struct ibv_mr *mr = try_register("again", pages, RANGE_BYTES, ACCESS_READ_ONLY);
	fill_pages(pages, PAGE_COUNT, 'X');
	print_pages("still not writable", pages, PAGE_COUNT, mr);
	CHECK(!mprotect(pages, RANGE_BYTES, PROT_RW));
	fill_pages(pages, 2, 'A');
	print_pages("made writable", pages, PAGE_COUNT, mr);
}

static void test_private_file(void)
{
	int fd = create_filled_file(PAGE_COUNT);
	uint8_t *file = map_pages_at(NULL, PAGE_COUNT, PROT_RW, MAP_SHARED, fd);
	uint8_t *pages = map_pages_at(NULL, PAGE_COUNT, PROT_RW, MAP_PRIVATE, fd);

	check_read_only("read-only", map_pages_at(NULL, PAGE_COUNT, PROT_READ, MAP_PRIVATE, fd),
			RANGE_BYTES);
	struct ibv_mr *mr = register_pages(pages + PAGE_BYTES, 2);
	fill_by_dma(mr, 'D');
	print_pages("the file", file, PAGE_COUNT, NULL);
	fill_pages(file, PAGE_COUNT, 'G');
	print_pages("after the file changed", pages, PAGE_COUNT, mr);
	try_register("past its end", map_pages_at(NULL, PAGE_COUNT + 1, PROT_RW, MAP_PRIVATE, fd),
		     RANGE_BYTES + 1, ACCESS_READ_WRITE);
	check_transfers(
		"/dev/zero",
		map_pages_at(NULL, PAGE_COUNT, PROT_RW, MAP_PRIVATE, open("/dev/zero", O_RDWR)),
		RANGE_BYTES);
}

static void test_shared_file(void)
{
	int fd = create_filled_file(PAGE_COUNT);
	uint8_t *file = map_pages_at(NULL, PAGE_COUNT, PROT_RW, MAP_SHARED, fd);
	uint8_t *tail = mmap(NULL, 2 * PAGE_BYTES, PROT_RW, MAP_SHARED, fd, 2 * PAGE_BYTES);
	uint8_t *read_only_mapping = map_pages_at(NULL, PAGE_COUNT, PROT_READ, MAP_SHARED, fd);
	int program = open("/bin/sh", O_RDONLY);

	try_register("past its end", map_pages_at(NULL, PAGE_COUNT + 1, PROT_RW, MAP_SHARED, fd),
		     RANGE_BYTES + 1, ACCESS_READ_WRITE);
	CHECK(!close(fd));
	struct ibv_mr *mr = register_pages(tail + PAGE_BYTES, 1);
	fill_by_dma(mr, 'D');
	print_pages("closed, unlinked, at an offset", file, PAGE_COUNT, mr);
	check_read_only("read-only", read_only_mapping, RANGE_BYTES);
	mr = try_register("again", read_only_mapping, RANGE_BYTES, ACCESS_READ_ONLY);
	fill_pages(file, 1, 'A');
	print_pages("written through another mapping", read_only_mapping, PAGE_COUNT, mr);
	check_read_only("opened read-only",
			map_pages_at(NULL, PAGE_COUNT, PROT_READ, MAP_SHARED, program),
			RANGE_BYTES);
}

/* Another process, which does not use RDMA, must share the pages with the device. */
static void share_with_child(const char *label, uint8_t *pages)
{
	int sync_pipe[2];

	CHECK(!pipe(sync_pipe));
	fill_pages(pages, PAGE_COUNT, 'A');
	pid_t child = fork();
	if (child == 0) {
		CHECK(!close(sync_pipe[1]) && read(sync_pipe[0], sync_pipe, 1) == 0);
		print_pages("the other process", pages, PAGE_COUNT, NULL);
		fill_pages(pages, 2, 'C');
		exit(EXIT_SUCCESS);
	}
	struct ibv_mr *mr = register_pages(pages, PAGE_COUNT);
	fill_by_dma(mr, 'D');
	CHECK(!close(sync_pipe[1]) && wait_for_child(child) == 0);
	print_pages(label, pages, PAGE_COUNT, mr);
	deregister_mr(mr);
}

static uint8_t *attach_segment(size_t size, int flags)
{
	int id = shmget(IPC_PRIVATE, size, flags | 0600);
	void *pages = shmat(id, NULL, 0);

	CHECK(id >= 0 && (intptr_t)pages != -1 && !shmctl(id, IPC_RMID, NULL));
	return pages;
}

static void test_shared(void)
{
	int memfd = memfd_create("shared", 0);

	CHECK(!ftruncate(memfd, RANGE_BYTES));
	share_with_child("anonymous", map_pages_at(NULL, PAGE_COUNT, PROT_RW, MAP_SHARED_ANON, -1));
	share_with_child("memfd", map_pages_at(NULL, PAGE_COUNT, PROT_RW, MAP_SHARED, memfd));
	share_with_child("/dev/zero", map_pages_at(NULL, PAGE_COUNT, PROT_RW, MAP_SHARED,
						   open("/dev/zero", O_RDWR)));
}

static void test_system_v(void)
{
	uint8_t *pages = attach_segment(RANGE_BYTES, 0);

	share_with_child("segment", pages);
	struct ibv_mr *mr = register_pages(pages + PAGE_BYTES, 2);
	report_call("detach", shmdt(pages));
	print_pages("detached", pages, PAGE_COUNT, mr);
}

static void test_huge_pages(void)
{
	uint8_t *pages = map_pages_at(NULL, 2 * PAGES_PER_HUGE_PAGE, PROT_RW,
				      MAP_PRIVATE_ANON | MAP_HUGETLB, -1);

	check_transfers("inside one", pages + PAGE_BYTES + 1, UNALIGNED_BYTES);
	check_transfers("across two", pages + HUGE_PAGE_BYTES - PAGE_BYTES, UNALIGNED_BYTES);
	share_with_child("private", pages);
	report_call("unmap", munmap(pages, 2 * HUGE_PAGE_BYTES));
	share_with_child("shared", map_pages_at(NULL, PAGES_PER_HUGE_PAGE, PROT_RW,
						MAP_SHARED_ANON | MAP_HUGETLB, -1) +
					   PAGE_BYTES);
	share_with_child("System V", attach_segment(HUGE_PAGE_BYTES, SHM_HUGETLB) + PAGE_BYTES);

	pages = aligned_alloc(HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
	CHECK(pages && !madvise(pages, HUGE_PAGE_BYTES, MADV_HUGEPAGE));
	check_transfers("transparent", pages + PAGE_BYTES, UNALIGNED_BYTES);
	free(pages);
}

/* An MR spans two private huge pages, of which the higher one was registered first. */
static void test_descending_huge_pages(void)
{
	uint8_t *pages = map_pages_at(NULL, 2 * PAGES_PER_HUGE_PAGE, PROT_RW,
				      MAP_PRIVATE_ANON | MAP_HUGETLB, -1);
	const struct ibv_mr *high_mr = register_pages(pages + HUGE_PAGE_BYTES, 1);
	const struct ibv_mr *low_mr = register_pages(pages + HUGE_PAGE_BYTES - PAGE_BYTES, 1);

	check_transfers("across both", pages + HUGE_PAGE_BYTES - PAGE_BYTES, UNALIGNED_BYTES);
	fill_by_dma(high_mr, 'H');
	fill_by_dma(low_mr, 'L');
	print_pages("the first MRs", low_mr->addr, 2, NULL);
}

/* The kernel rounds a 3 MiB segment up to two huge pages, but reports its size as 3 MiB. */
static void test_rounded_segment(void)
{
	uint8_t *pages = attach_segment(HUGE_PAGE_BYTES * 3 / 2, SHM_HUGETLB);

	CHECK(try_register("whole mapping", pages, 2 * HUGE_PAGE_BYTES, ACCESS_READ_WRITE));
	check_transfers("beyond the segment size", pages + 2 * HUGE_PAGE_BYTES - UNALIGNED_BYTES,
			UNALIGNED_BYTES);
}

static void test_alignments(void)
{
	uint8_t *pages = map_pages(PAGE_COUNT);

	fill_pages(pages, PAGE_COUNT, 'A');
	check_transfers("one byte", pages + PAGE_BYTES + 5, 1);
	check_transfers("two bytes on two pages", pages + 2 * PAGE_BYTES - 1, 2);
	printf("the bytes around them: %08x\n", compute_checksum(pages, RANGE_BYTES));
	check_transfers_at("iova 0", pages, RANGE_BYTES, 0);
	check_transfers_at("a high iova", pages + 9, UNALIGNED_BYTES, 0xabcd00000009);
	report_object("an iova at another offset",
		      ibv_reg_mr_iova(get_loopback_nic()->pd, pages + 9, PAGE_BYTES, 8,
				      ACCESS_READ_WRITE));

	map_pages_at(pages + PAGE_BYTES, 1, PROT_RW, MAP_SHARED_ANON, -1);
	map_pages_at(pages + 2 * PAGE_BYTES, 1, PROT_RW, MAP_PRIVATE, create_filled_file(1));
	map_pages_at(pages + 3 * PAGE_BYTES, 1, PROT_RW, MAP_SHARED, create_filled_file(1));
	check_transfers("four adjacent mapping types", pages + 1, RANGE_BYTES - 2);
}

static void test_overlapping(void)
{
	uint8_t *pages = map_pages(6);
	struct ibv_mr *middle = register_pages(pages + 2 * PAGE_BYTES, 2);
	struct ibv_mr *left = register_pages(pages, 3);
	struct ibv_mr *whole = register_pages(pages, 6);
	struct ibv_mr *duplicate = register_pages(pages, 6);

	fill_by_dma(left, 'L');
	fill_by_dma(middle, 'M');
	print_pages("all four", pages, 6, whole);
	deregister_mr(left);
	deregister_mr(whole);
	fill_pages(pages + 3 * PAGE_BYTES, 2, 'A');
	print_pages("the middle", pages, 6, middle);
	deregister_mr(middle);
	print_pages("the last", pages, 6, duplicate);
}

static void test_bad_ranges(void)
{
	uint8_t *pages = map_pages(PAGE_COUNT);

	fill_pages(pages, PAGE_COUNT, 'A');
	try_register("no bytes", pages, 0, ACCESS_READ_WRITE);
	try_register("null", NULL, PAGE_BYTES, ACCESS_READ_WRITE);
	try_register("wrapping", pages, SIZE_MAX, ACCESS_READ_WRITE);
	try_register("kernel address", (void *)0xffff888000000000, PAGE_BYTES, ACCESS_READ_WRITE);
	try_register("remote write alone", pages, RANGE_BYTES, IBV_ACCESS_REMOTE_WRITE);
	try_register("on demand", pages, RANGE_BYTES, ACCESS_READ_WRITE | IBV_ACCESS_ON_DEMAND);
	try_register("implicit on demand", NULL, SIZE_MAX,
		     ACCESS_READ_WRITE | IBV_ACCESS_ON_DEMAND);
	CHECK(!mprotect(pages + 2 * PAGE_BYTES, PAGE_BYTES, PROT_NONE));
	try_register("a page without access", pages, RANGE_BYTES, ACCESS_READ_WRITE);
	try_register("the same, to read", pages, RANGE_BYTES, ACCESS_READ_ONLY);
	CHECK(!munmap(pages + 2 * PAGE_BYTES, PAGE_BYTES));
	try_register("a hole inside", pages, RANGE_BYTES, ACCESS_READ_WRITE);
	try_register("a hole first", pages + 2 * PAGE_BYTES, 2 * PAGE_BYTES, ACCESS_READ_ONLY);
	try_register("one byte of a hole", pages, 2 * PAGE_BYTES + 1, ACCESS_READ_WRITE);
	print_pages("afterwards", pages, PAGE_COUNT, register_pages(pages, 2));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "heap", test_heap },
		{ "stacks", test_stacks },
		{ "program-image", test_program_image },
		{ "read-only", test_read_only },
		{ "private-file", test_private_file },
		{ "shared-file", test_shared_file },
		{ "shared", test_shared },
		{ "system-v", test_system_v },
		{ "huge-pages", test_huge_pages },
		{ "descending-huge-pages", test_descending_huge_pages },
		{ "rounded-segment", test_rounded_segment },
		{ "alignments", test_alignments },
		{ "overlapping", test_overlapping },
		{ "bad-ranges", test_bad_ranges },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
