/* SPDX-License-Identifier: MIT */
/*
 * usage: resource-limits [--mib SIZE] SCENARIO...
 * Makes calls at a resource limit, and prints their results. A call may fail, but every MR must
 * remain coherent, and the device must be usable afterwards.
 */
#include "measure.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	BUFFER_PAGES = 64,
	BUFFER_BYTES = BUFFER_PAGES * PAGE_BYTES,
	MAX_VMA_COUNT = 1000,    /* the suite sets a lower vm.max_map_count */
	MAX_THREAD_COUNT = 1000, /* and a lower pids.max */
	MAX_FD_COUNT = 32,
	SHARED_MAPPING_COUNT = 300,
	WORKER_COUNT = 8,
};

static size_t large_size;

/* The operands of one call. All pages are filled with 'A'. */
struct operands {
	uint8_t *unregistered, *registered, *spare;
	struct ibv_mr *mr;     /* the middle half of `registered` */
	struct ibv_mr *new_mr; /* set by a call that registers memory */
};

static int try_register(struct ibv_mr **mr, void *address, size_t length)
{
	*mr = ibv_reg_mr(get_loopback_nic()->pd, address, length, ACCESS_READ_WRITE);
	return *mr ? 0 : errno;
}

static int call_register(struct operands *operands)
{
	return try_register(&operands->new_mr, operands->unregistered + PAGE_BYTES,
			    BUFFER_BYTES / 2);
}

static int call_fork(struct operands *operands)
{
	const pid_t child = fork();

	if (child == 0) {
		const size_t wrong_count =
			count_wrong_bytes(operands->registered, BUFFER_BYTES, 'A');

		memset(operands->registered, 'C', BUFFER_BYTES);
		_exit(wrong_count ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	if (child < 0)
		return errno;
	CHECK(wait_for_child(child) == 0);
	return 0;
}

static int call_mremap(struct operands *operands)
{
	if (mremap(operands->registered, BUFFER_BYTES, BUFFER_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
		   operands->spare) == MAP_FAILED)
		return errno;
	operands->registered = operands->spare;
	return 0;
}

/* Discards one page in the middle of the MR. */
static int call_madvise(struct operands *operands)
{
	uint8_t *page = operands->registered + BUFFER_BYTES / 2;

	if (madvise(page, PAGE_BYTES, MADV_DONTNEED))
		return errno;
	CHECK(count_wrong_bytes(page, PAGE_BYTES, 0) == 0);
	memset(page, 'A', PAGE_BYTES);
	return 0;
}

static int call_mlock(struct operands *operands)
{
	return mlock(operands->registered, BUFFER_BYTES) ? errno : 0;
}

static int call_create_cq(struct operands *operands)
{
	struct ibv_cq *cq = ibv_create_cq(operands->mr->context, 1, NULL, NULL, 0);

	return cq ? ibv_destroy_cq(cq) : errno;
}

static void check_operands(const struct operands *operands)
{
	const struct ibv_mr *mr = operands->mr;
	uint8_t *first_byte = operands->registered + BUFFER_BYTES / 4;

	CHECK(count_wrong_bytes(operands->unregistered, BUFFER_BYTES, 'A') == 0);
	CHECK(count_wrong_bytes(operands->registered, BUFFER_BYTES, 'A') == 0);
	CHECK(!dma_write(get_loopback_nic(), mr->rkey, (uintptr_t)mr->addr, "D", 1));
	CHECK(*first_byte == 'D' && (!operands->new_mr || is_mr_coherent(operands->new_mr)));
	*first_byte = 'A';
}

/* Makes each call with `resource` exhausted, and again without the limit if it failed. */
static void make_calls_at_limit(void (*set_exhausted)(int resource, bool), int resource)
{
	static const struct {
		const char *name;
		int (*run)(struct operands *);
	} calls[] = {
		{ "ibv_reg_mr", call_register }, { "fork", call_fork },
		{ "mremap", call_mremap },       { "madvise", call_madvise },
		{ "mlock", call_mlock },         { "ibv_create_cq", call_create_cq },
	};

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		struct operands operands = { .unregistered = map_filled(BUFFER_BYTES, 'A'),
					     .registered = map_filled(BUFFER_BYTES, 'A'),
					     .spare = map_filled(BUFFER_BYTES, 'A') };

		operands.mr =
			register_pages(operands.registered + BUFFER_BYTES / 4, BUFFER_PAGES / 2);
		set_exhausted(resource, true);
		const int error = calls[i].run(&operands);
		set_exhausted(resource, false);
		report_errno(calls[i].name, error);
		check_operands(&operands);
		CHECK(!error || !calls[i].run(&operands));
		check_operands(&operands);
	}
}

static void set_rlimit_exhausted(int resource, bool is_exhausted)
{
	static rlim_t original_limit;

	/* A limit of 0 has special meanings for RLIMIT_MEMLOCK and RLIMIT_DATA. */
	if (is_exhausted)
		original_limit = set_soft_limit(resource, 1);
	else
		set_soft_limit(resource, original_limit);
}

/* Fills the descriptor table up to the hard limit, which a sandbox cannot raise. */
static void set_fds_exhausted(int resource, bool is_exhausted)
{
	static int fds[MAX_FD_COUNT], fd_count;

	CHECK(!setrlimit(resource, &(struct rlimit){ MAX_FD_COUNT, MAX_FD_COUNT }));
	while (is_exhausted && (fds[fd_count] = dup(STDOUT_FILENO)) >= 0)
		fd_count++;
	while (!is_exhausted && fd_count > 0)
		CHECK(!close(fds[--fd_count]));
}

/* Splits a mapping until the process has vm.max_map_count VMAs. */
static void set_vmas_exhausted(int unused, bool is_exhausted)
{
	static uint8_t *pages;
	size_t index = 0;

	(void)unused;
	if (!is_exhausted) {
		CHECK(!munmap(pages, MAX_VMA_COUNT * PAGE_BYTES));
		return;
	}
	pages = map_filled(MAX_VMA_COUNT * PAGE_BYTES, 0);
	while (!mprotect(pages + index * PAGE_BYTES, PAGE_BYTES, index % 2 ? PROT_EXEC : PROT_READ))
		CHECK(++index < MAX_VMA_COUNT);
	CHECK(errno == ENOMEM);
}

static void test_rlimit_memlock(void)
{
	make_calls_at_limit(set_rlimit_exhausted, RLIMIT_MEMLOCK);
}

static void test_rlimit_as(void)
{
	make_calls_at_limit(set_rlimit_exhausted, RLIMIT_AS);
}

static void test_rlimit_data(void)
{
	make_calls_at_limit(set_rlimit_exhausted, RLIMIT_DATA);
}

static void test_rlimit_nofile(void)
{
	make_calls_at_limit(set_fds_exhausted, RLIMIT_NOFILE);
}

static void test_max_map_count(void)
{
	make_calls_at_limit(set_vmas_exhausted, 0);
}

/* Under MCL_FUTURE, each mapping that a sandbox makes for fork() counts against the limit. */
static void test_fork_near_memlock_limit(void)
{
	const size_t limit = 8 * MIB;

	set_soft_limit(RLIMIT_MEMLOCK, limit);
	const struct ibv_mr *mr = register_pages(map_filled(MIB, 'A'), MIB / PAGE_BYTES);
	CHECK(!mlockall(MCL_FUTURE));
	map_pages((limit - 3 * MIB) / PAGE_BYTES);
	for (int i = 0; i < 8; i++) {
		report_errno("fork", fork_and_wait());
		CHECK(is_mr_coherent(mr));
	}
	printf("VmLck: %zu KiB\n", get_status_bytes("VmLck:") / KIB);
}

static void check_device_usable(void)
{
	CHECK(is_mr_coherent(register_pages(map_pages(1), 1)));
}

/*
 * Registers `count` mappings and unmaps each at once. They then cost the guest nothing, so a
 * sandbox that keeps a descriptor or a mapping for each reaches a limit of its own.
 */
static void register_unmapped(size_t count, size_t length, int flags)
{
	const struct ibv_mr *first_mr = register_pages(map_pages(1), 1);
	struct ibv_mr **mrs = calloc(count, sizeof(struct ibv_mr *));
	size_t mr_count = 0;
	int error = 0;

	CHECK(mrs);
	while (!error && mr_count < count) {
		void *address = mmap(NULL, length, PROT_RW, flags, -1, 0);

		error = address == MAP_FAILED ? errno
					      : try_register(&mrs[mr_count], address, length);
		mr_count += !error;
		CHECK(address == MAP_FAILED || !munmap(address, length));
	}
	report_errno("mmap and ibv_reg_mr", error);
	CHECK(mr_count > 0 && is_mr_coherent(first_mr));
	while (mr_count > 0)
		deregister_mr(mrs[--mr_count]);
	free(mrs);
	check_device_usable();
}

static void test_many_shared_mappings(void)
{
	register_unmapped(SHARED_MAPPING_COUNT, PAGE_BYTES, MAP_SHARED_ANON);
}

static void test_large_private_mappings(void)
{
	register_unmapped(large_size / (16 * MIB), 16 * MIB, MAP_PRIVATE_ANON);
}

/* Run with a memory.max below the size. Natively the OOM killer ends the process. */
static void test_register_over_memory_max(void)
{
	const struct ibv_mr *first_mr = register_pages(map_pages(1), 1);
	struct ibv_mr *mr;

	report_errno("ibv_reg_mr", try_register(&mr, map_filled(large_size, 0), large_size));
	CHECK(is_mr_coherent(first_mr));
	check_device_usable();
}

/* Run with a memory.max below twice the size. Linux too copies pinned pages for the child. */
static void test_fork_over_memory_max(void)
{
	const struct ibv_mr *mr =
		register_pages(map_filled(large_size, 'A'), large_size / PAGE_BYTES);

	report_errno("fork", fork_and_wait());
	CHECK(is_mr_coherent(mr) && count_wrong_bytes(mr->addr, large_size, 'A') == 0);
	check_device_usable();
}

static void *register_after_barrier(void *barrier)
{
	pthread_barrier_wait(barrier);
	for (int i = 0; i < 20; i++)
		register_pages(map_pages(1), 1);
	return NULL;
}

static void *sleep_forever(void *unused)
{
	pause();
	return unused;
}

/* Run under pids.max. Concurrent verbs must succeed when the sandbox can start no thread. */
static void test_pids_max(void)
{
	const struct ibv_mr *mr = register_pages(map_pages(1), 1);
	pthread_t workers[WORKER_COUNT], idle_thread;
	pthread_barrier_t barrier;
	int error = 0;

	CHECK(!pthread_barrier_init(&barrier, NULL, WORKER_COUNT + 1));
	for (int i = 0; i < WORKER_COUNT; i++)
		CHECK(!pthread_create(&workers[i], NULL, register_after_barrier, &barrier));
	for (int i = 0; i < MAX_THREAD_COUNT && !error; i++)
		error = pthread_create(&idle_thread, NULL, sleep_forever, NULL);
	report_errno("pthread_create", error);
	report_errno("fork", fork_and_wait());
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < WORKER_COUNT; i++)
		CHECK(!pthread_join(workers[i], NULL));
	CHECK(error == EAGAIN && is_mr_coherent(mr));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "rlimit-memlock", test_rlimit_memlock },
		{ "rlimit-as", test_rlimit_as },
		{ "rlimit-data", test_rlimit_data },
		{ "rlimit-nofile", test_rlimit_nofile },
		{ "max-map-count", test_max_map_count },
		{ "fork-near-memlock-limit", test_fork_near_memlock_limit },
		{ "many-shared-mappings", test_many_shared_mappings },
		{ "large-private-mappings", test_large_private_mappings },
		{ "register-over-memory-max", test_register_over_memory_max },
		{ "fork-over-memory-max", test_fork_over_memory_max },
		{ "pids-max", test_pids_max },
	};

	large_size = parse_number_option(&argc, &argv, "--mib", 64) * MIB;
	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
