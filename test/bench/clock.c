/* SPDX-License-Identifier: MIT */
/* Timing, and the unit of most benchmarks. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

enum {
	BATCH = 64,
	RUN_NS = 10 * 1000 * 1000
};

void fail_check(const char *file, int line, const char *condition)
{
	errx(EXIT_FAILURE, "%s:%d: %s", file, line, condition);
}

double get_time_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

double time_operation(void (*operation)(void *), void *argument)
{
	double start, elapsed;
	size_t count = 0;

	operation(argument);
	start = get_time_ns();
	do {
		for (size_t i = 0; i < BATCH; i++)
			operation(argument);
		count += BATCH;
		elapsed = get_time_ns() - start;
	} while (elapsed < RUN_NS);
	return elapsed / (double)count;
}

static void send_empty_ioctl(void *fd)
{
	CHECK(ioctl(*(int *)fd, RDMA_VERBS_IOCTL, NULL) == -1);
}

double time_empty_ioctl(void)
{
	int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	double time;

	CHECK(fd >= 0);
	time = time_operation(send_empty_ioctl, &fd);
	close(fd);
	return time;
}
