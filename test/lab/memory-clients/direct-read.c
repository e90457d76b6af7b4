/* SPDX-License-Identifier: MIT */
/*
 * Registers memory or forks while an O_DIRECT read is in flight. The kernel holds references to the
 * buffer's pages, so the data is lost if a sandbox replaces those pages. Needs blocking-fs.
 */
#include "async-read.h"
#include "blocking-fs.h"
#include "measure.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	BUFFER_PAGES = 64,
	BUFFER_BYTES = BUFFER_PAGES * PAGE_BYTES,
	READ_BYTES = BUFFER_BYTES - 512,
	HOLD_TIMEOUT_MS = 1000,
};

static size_t other_buffer_count;
static uint8_t *buffer;

static void create_buffer(void)
{
	get_loopback_nic();
	buffer = map_filled(BUFFER_BYTES, 'x');
}

static void start_read(void)
{
	start_async_read(buffer, READ_BYTES, 'A', HOLD_TIMEOUT_MS);
}

/* `mr` is NULL if the buffer is not registered. */
static void check_read(long result, const struct ibv_mr *mr)
{
	const size_t wrong_count = count_wrong_bytes(buffer, READ_BYTES, 'A');

	printf("read %ld of %d bytes, %zu wrong\n", result, READ_BYTES, wrong_count);
	CHECK(result == READ_BYTES && wrong_count == 0 && (!mr || is_mr_coherent(mr)));
}

static void test_first_registration(void)
{
	create_buffer();
	start_read();
	const struct ibv_mr *mr = register_pages(buffer, BUFFER_PAGES);
	check_read(finish_async_read(), mr);
}

/* The read is submitted before the process has opened a device. */
static void test_first_use_of_rdma(void)
{
	buffer = map_filled(BUFFER_BYTES, 'x');
	start_async_read(buffer, READ_BYTES, 'A', 3 * HOLD_TIMEOUT_MS);
	const struct ibv_mr *mr = register_pages(buffer, BUFFER_PAGES);
	check_read(finish_async_read(), mr);
}

/* The MR shares the buffer's last page, but none of its bytes. */
static void test_neighbour(void)
{
	create_buffer();
	start_read();
	const struct ibv_mr *mr =
		ibv_reg_mr(get_loopback_nic()->pd, buffer + READ_BYTES + 64, 64, ACCESS_READ_WRITE);
	CHECK(mr);
	check_read(finish_async_read(), mr);
}

static void test_fork_while_registered(void)
{
	create_buffer();
	const struct ibv_mr *mr = register_pages(buffer, BUFFER_PAGES);
	start_read();
	CHECK(!fork_and_wait());
	check_read(finish_async_read(), mr);
}

static void test_fork_after_deregistration(void)
{
	create_buffer();
	deregister_mr(register_pages(buffer, BUFFER_PAGES));
	start_read();
	CHECK(!fork_and_wait());
	check_read(finish_async_read(), NULL);
}

static void test_deregistration(void)
{
	create_buffer();
	struct ibv_mr *mr = register_pages(buffer, BUFFER_PAGES);
	start_read();
	deregister_mr(mr);
	check_read(finish_async_read(), NULL);
}

static void test_mremap(void)
{
	create_buffer();
	deregister_mr(register_pages(buffer + PAGE_BYTES, BUFFER_PAGES / 2));
	start_read();
	buffer = mremap(buffer, BUFFER_BYTES, 2 * BUFFER_BYTES, MREMAP_MAYMOVE);
	CHECK(buffer != MAP_FAILED);
	check_read(finish_async_read(), NULL);
}

/* The read follows its pages, so the address that was submitted no longer identifies them. */
static void move_buffer(void)
{
	buffer = mremap(buffer, BUFFER_BYTES, BUFFER_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED,
			map_pages(BUFFER_PAGES));
	CHECK(buffer != MAP_FAILED);
}

static void test_move_then_register(void)
{
	buffer = map_filled(BUFFER_BYTES, 'x');
	start_async_read(buffer, READ_BYTES, 'A', 3 * HOLD_TIMEOUT_MS);
	move_buffer();
	const struct ibv_mr *mr = register_pages(buffer, BUFFER_PAGES);
	check_read(finish_async_read(), mr);
}

static void test_move_then_fork(void)
{
	create_buffer();
	deregister_mr(register_pages(buffer, BUFFER_PAGES));
	start_read();
	move_buffer();
	CHECK(!fork_and_wait());
	check_read(finish_async_read(), NULL);
}

/* A sandbox may reclaim deregistered ranges as more are registered, so a read spans each batch. */
static void test_sweep(void)
{
	const size_t batch_size = 32;
	uint8_t *other_pages = map_pages(other_buffer_count);

	create_buffer();
	deregister_mr(register_pages(buffer, BUFFER_PAGES));
	for (size_t index = 0; index < other_buffer_count;) {
		memset(buffer, 'x', READ_BYTES);
		start_read();
		do
			deregister_mr(register_pages(other_pages + index * PAGE_BYTES, 1));
		while (++index % batch_size != 0 && index < other_buffer_count);
		const long result = finish_async_read();
		if (index == other_buffer_count || count_wrong_bytes(buffer, READ_BYTES, 'A'))
			check_read(result, NULL);
	}
}

static void *read_synchronously(void *result)
{
	*(long *)result = pread(get_direct_fd(), buffer, READ_BYTES, 0);
	return NULL;
}

static void test_read_in_thread(void)
{
	pthread_t thread;
	long result;

	create_buffer();
	CHECK(ioctl(get_direct_fd(), BLOCKING_FS_HOLD, HOLD_TIMEOUT_MS) == 0);
	CHECK(!pthread_create(&thread, NULL, read_synchronously, &result));
	CHECK(ioctl(get_direct_fd(), BLOCKING_FS_WAIT) >= 0);
	const struct ibv_mr *mr = register_pages(buffer, BUFFER_PAGES);
	CHECK(ioctl(get_direct_fd(), BLOCKING_FS_RELEASE) >= 0 && !pthread_join(thread, NULL));
	check_read(result, mr);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "first", test_first_registration },
		{ "first-use", test_first_use_of_rdma },
		{ "neighbour", test_neighbour },
		{ "pinned", test_fork_while_registered },
		{ "fork", test_fork_after_deregistration },
		{ "deregister", test_deregistration },
		{ "mremap", test_mremap },
		{ "move-then-register", test_move_then_register },
		{ "move-then-fork", test_move_then_fork },
		{ "sweep", test_sweep },
		{ "thread", test_read_in_thread },
	};

	other_buffer_count = parse_number_option(&argc, &argv, "--count", 64);
	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
