/* SPDX-License-Identifier: MIT */
/*
 * One process blocks on a disk read. Another must create queues, register memory and transfer data
 * before that read completes. Needs blocking-fs.
 */
#include "async-read.h"
#include "blocking-fs.h"
#include "measure.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	FILE_PAGES = 4,
	HOLD_TIMEOUT_MS = 30000, /* expires only if the test fails */
};

static void use_device(void)
{
	struct nic nic;

	nic_open_loopback(&nic);
	nic_close(&nic);
	CHECK(is_mr_coherent(register_pages(map_pages(1), 1)));
	CHECK(!fork_and_wait());
}

/* `blocking_call` runs in a child process, and gets a descriptor of the uncached file. */
static void use_device_during(void (*blocking_call)(int fd), bool child_uses_rdma)
{
	const int fd = open(BLOCKING_FS_FILE, O_RDONLY);

	CHECK(fd >= 0 && ioctl(fd, BLOCKING_FS_HOLD, HOLD_TIMEOUT_MS) == 0);
	const pid_t child = fork();
	if (child == 0) {
		if (child_uses_rdma)
			get_loopback_nic();
		blocking_call(fd);
		_exit(EXIT_SUCCESS);
	}
	CHECK(child > 0 && ioctl(fd, BLOCKING_FS_WAIT) > 0);
	use_device();
	const int held_count = ioctl(fd, BLOCKING_FS_RELEASE);
	printf("the verbs returned %s the read\n", held_count > 0 ? "before" : "after");
	CHECK(wait_for_child(child) == 0 && held_count > 0);
}

static void read_directly(int fd)
{
	(void)fd;
	CHECK(pread(get_direct_fd(), map_pages(1), PAGE_BYTES, 0) == PAGE_BYTES);
}

static void map_populated(int fd)
{
	map_pages_at(NULL, FILE_PAGES, PROT_READ, MAP_SHARED | MAP_POPULATE, fd);
}

static void read_mapping(int fd)
{
	CHECK(*map_pages_at(NULL, FILE_PAGES, PROT_READ, MAP_PRIVATE, fd) == 'A');
}

static void lock_mapping(int fd)
{
	CHECK(!mlock(map_pages_at(NULL, FILE_PAGES, PROT_READ, MAP_PRIVATE, fd),
		     FILE_PAGES * PAGE_BYTES));
}

static void register_mapping(int fd)
{
	uint8_t *pages = map_pages_at(NULL, FILE_PAGES, PROT_RW, MAP_PRIVATE, fd);

	CHECK(is_mr_coherent(register_pages(pages, FILE_PAGES)));
	CHECK(count_wrong_bytes(pages, FILE_PAGES * PAGE_BYTES, 'A') == 0);
}

static void register_read_buffer(int fd)
{
	uint8_t *page = map_pages(1);

	(void)fd;
	start_async_read(page, PAGE_BYTES, 'A', HOLD_TIMEOUT_MS);
	register_pages(page, 1);
}

static void test_read(void)
{
	use_device_during(read_directly, false);
}

static void test_populate(void)
{
	use_device_during(map_populated, false);
}

static void test_page_fault(void)
{
	use_device_during(read_mapping, false);
}

static void test_mlock(void)
{
	use_device_during(lock_mapping, true);
}

/* The registration takes a page fault on the file. */
static void test_register(void)
{
	use_device_during(register_mapping, true);
}

/* A sandbox may make the registration wait for the read. */
static void test_register_during_read(void)
{
	use_device_during(register_read_buffer, true);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "read", test_read },
		{ "populate", test_populate },
		{ "page-fault", test_page_fault },
		{ "mlock", test_mlock },
		{ "register", test_register },
		{ "register-during-read", test_register_during_read },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
