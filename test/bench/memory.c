/* SPDX-License-Identifier: MIT */
/* Registration at scale: large, scattered, among many objects, and beside another thread. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "bench.h"

enum {
	FEW = 10,
	MANY = 1000 * 1000,
	HUGE_EXTENTS = 512,   /* 1 GiB of a guest that has transparent huge pages */
	SMALL_EXTENTS = 28000 /* 256 MiB of a fragmented guest */
};

static void walk_pages(void *address, uint64_t length)
{
	CHECK(madvise(address, length, MADV_POPULATE_WRITE) == 0);
}

static double time_pin_walk(void)
{
	const double start = get_time_ns();

	walk_pages(embedder.ram, GIB);
	return get_time_ns() - start;
}

/* The system calls alone that build a mirror, walk it once and unmap it. */
static double time_mirror(uint64_t length, size_t extent_count, bool by_fd)
{
	const double start = get_time_ns();
	uint8_t *mirror = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *next = mirror;

	CHECK(mirror != MAP_FAILED);
	for (size_t i = 0; i < extent_count; i++) {
		const struct extent extent = get_extent(length, extent_count, i);

		CHECK(next ==
		      (by_fd ? mmap(next, extent.length, PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_FIXED, embedder.ram_fd, (off_t)extent.offset)
			     : mremap(embedder.ram + extent.offset, 0, extent.length,
				      MREMAP_MAYMOVE | MREMAP_FIXED, next)));
		next += extent.length;
	}
	walk_pages(mirror, length);
	munmap(mirror, length);
	return get_time_ns() - start;
}

static double time_registration(uint64_t length, size_t extent_count)
{
	struct device device;
	struct mr_pair pair;
	double time;

	device_open(&device, MLX5);
	mr_pair_prepare(&pair, &device, length);
	embedder.extent_count = extent_count;
	time = get_time_ns();
	send_prepared(&pair.create);
	time = get_time_ns() - time;
	embedder.extent_count = 0;
	device_close(&device);
	return time;
}

/* clang-format off */
DEFINE_TIMER(register_1g, time_registration(GIB, 0))
DEFINE_TIMER(register_1g_scattered, time_registration(GIB, HUGE_EXTENTS))
DEFINE_TIMER(register_256m_scattered, time_registration(GIB / 4, SMALL_EXTENTS))
DEFINE_TIMER(time_mr_1g, time_in_mode(register_1g, WALK_PAGES))
DEFINE_TIMER(time_mr_1g_scattered, time_in_mode(register_1g_scattered, WALK_PAGES))
DEFINE_TIMER(time_mr_28k_extents, time_in_mode(register_256m_scattered, WALK_PAGES | PIN_BY_FD))
DEFINE_TIMER(time_1g_mirror, time_mirror(GIB, HUGE_EXTENTS, false))
DEFINE_TIMER(time_28k_mirror, time_mirror(GIB / 4, SMALL_EXTENTS, true))
/* clang-format on */

static double time_mr_pair_among(size_t count)
{
	struct device device;
	struct mr_pair pair;
	double time;

	device_open(&device, MLX5);
	mr_pair_prepare(&pair, &device, SMALL_MR);
	for (size_t i = 0; i < count; i++)
		send_prepared(&pair.create);
	time = time_operation(mr_pair_send, &pair);
	device_close(&device);
	return time;
}

static double time_among_few(void)
{
	return time_mr_pair_among(FEW);
}

static double time_among_many(void)
{
	return time_mr_pair_among(MANY);
}

struct worker {
	struct mr_pair pair;
	_Alignas(64) uint32_t handle;
	_Alignas(64) atomic_bool has_started, should_stop;
};

static void *register_until_stopped(void *argument)
{
	struct worker *worker = argument;

	stub_next_handle = &worker->handle;
	worker->has_started = true;
	while (!worker->should_stop)
		mr_pair_send(&worker->pair);
	return NULL;
}

/* Times this thread's mr_pair while another, on the same file and PD, registers `length` bytes. */
static double time_mr_pair_beside(uint64_t length)
{
	struct worker worker = { 0 };
	struct device device;
	struct mr_pair pair;
	pthread_t thread;
	double time;

	device_open(&device, MLX5);
	mr_pair_prepare(&pair, &device, SMALL_MR);
	mr_pair_prepare(&worker.pair, &device, length);
	worker.handle = *stub_next_handle + 1;
	CHECK(pthread_create(&thread, NULL, register_until_stopped, &worker) == 0);
	while (!worker.has_started)
		continue;
	time = time_operation(mr_pair_send, &pair);
	worker.should_stop = true;
	CHECK(pthread_join(thread, NULL) == 0);
	device_close(&device);
	return time;
}

static double time_two_threads(void)
{
	return time_mr_pair_beside(SMALL_MR);
}

static double time_beside_1g(void)
{
	double time;

	embedder.extent_count = HUGE_EXTENTS;
	time = time_mr_pair_beside(GIB);
	embedder.extent_count = 0;
	return time;
}

const struct benchmark memory_benchmarks[] = {
	{ "mr_1g", time_mr_1g, time_pin_walk },
	{ "mr_1g_scattered", time_mr_1g_scattered, time_1g_mirror },
	{ "mr_28k_extents", time_mr_28k_extents, time_28k_mirror },
	{ "two_threads", time_two_threads, time_among_few },
	{ "many_objects", time_among_many, time_among_few },
	{ "beside_1g", time_beside_1g, time_among_few },
	{ NULL, NULL, NULL },
};
