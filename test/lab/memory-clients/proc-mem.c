/* SPDX-License-Identifier: MIT */
/*
 * usage: proc-mem PROCFS_MOUNT_POINT...
 * A child writes to its parent's buffer through each mount's PID/mem while the parent registers the
 * buffer. The open() may fail with EROFS, but no write that succeeds may be lost.
 */
#include "measure.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	PAGE_COUNT = 2048,
	WORDS_PER_PAGE = PAGE_BYTES / sizeof(uint64_t),
	WORD_COUNT = PAGE_COUNT * WORDS_PER_PAGE,
};

struct writer_state {
	atomic_bool should_stop;
	atomic_size_t write_count;
};

/* Consecutive indexes are in consecutive pages, and each has its own word. */
static uint64_t *get_word(uint64_t *buffer, size_t index)
{
	return buffer + index % PAGE_COUNT * WORDS_PER_PAGE + index / PAGE_COUNT;
}

static _Noreturn void run_writer(int fd, uint64_t *buffer, struct writer_state *state)
{
	while (!state->should_stop && state->write_count < WORD_COUNT) {
		const uint64_t value = state->write_count + 1;
		const off_t address = (off_t)(uintptr_t)get_word(buffer, state->write_count);

		if (pwrite(fd, &value, sizeof(value), address) == sizeof(value))
			state->write_count++;
	}
	_exit(EXIT_SUCCESS);
}

static size_t count_lost_writes(int fd)
{
	struct writer_state *state = (void *)map_pages_at(NULL, 1, PROT_RW, MAP_SHARED_ANON, -1);
	uint64_t *buffer = (void *)map_filled((size_t)PAGE_COUNT * PAGE_BYTES, 'A');
	const pid_t child = fork();
	size_t lost_count = 0;

	if (child == 0)
		run_writer(fd, buffer, state);
	CHECK(child > 0);
	while (state->write_count == 0)
		usleep(1000);
	deregister_mr(register_pages((void *)buffer, PAGE_COUNT));
	state->should_stop = true;
	CHECK(wait_for_child(child) == 0);
	for (size_t i = 0; i < state->write_count; i++)
		lost_count += *get_word(buffer, i) != i + 1;
	return lost_count;
}

int main(int argc, char **argv)
{
	char path[PATH_MAX];

	get_loopback_nic();
	for (int i = 1; i < argc; i++) {
		snprintf(path, sizeof(path), "%s/self/mem", argv[i]);
		const int fd = open(path, O_WRONLY);

		CHECK(fd >= 0 || errno == EROFS);
		printf("%s: %zu writes were lost\n", path, fd >= 0 ? count_lost_writes(fd) : 0);
	}
	return 0;
}
