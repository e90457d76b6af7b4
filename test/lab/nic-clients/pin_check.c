/* SPDX-License-Identifier: MIT */
/*
 * Checks a pin in both directions: writes a pattern through the driver's pinned pages and expects
 * it at an address that the provider sent, then writes a second pattern at that address and reads
 * it back through the driver.
 */
#include "pin_check.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	PROBE_SIZE = 8
};

struct pin_info {
	uint64_t number;
	size_t length;
	int64_t start_offset;
	char name[32];
};

static uint64_t last_checked_number;

static bool read_next_pin(FILE *list, struct pin_info *pin)
{
	return fscanf(list, "%" SCNu64 " %zu %" SCNd64 " %31[^\n]", &pin->number, &pin->length,
		      &pin->start_offset, pin->name) == 4;
}

/* Most recorded words are not addresses, so probe with writev(), which fails with EFAULT. */
static uint8_t *find_pattern(const struct pin_info *pin, const uint8_t *pattern)
{
	uint8_t *found = NULL;
	int pipe_fds[2];

	CHECK(!pipe(pipe_fds));
	for (size_t age = 0; !found && get_recorded_word(age); age++) {
		uint8_t *start = (uint8_t *)(get_recorded_word(age) + pin->start_offset);
		uint8_t probe[PROBE_SIZE];

		if (writev(pipe_fds[1], &(struct iovec){ start, PROBE_SIZE }, 1) > 0 &&
		    read(pipe_fds[0], probe, PROBE_SIZE) == PROBE_SIZE &&
		    memcmp(probe, pattern, PROBE_SIZE) == 0)
			found = start;
	}
	CHECK(!close(pipe_fds[0]) && !close(pipe_fds[1]));
	return found;
}

static void fill_pattern(uint64_t *pattern, size_t length, uint64_t seed)
{
	for (size_t i = 0; i * sizeof(*pattern) < length; i++)
		pattern[i] = random_next(&seed);
}

static void check_pin(int memory_fd, const struct pin_info *pin)
{
	const off_t file_offset = (off_t)(pin->number << 32);
	const ssize_t length = (ssize_t)pin->length;
	void *saved = malloc(length);
	void *pattern = malloc(length + sizeof(uint64_t));

	CHECK(saved && pattern && pread(memory_fd, saved, length, file_offset) == length);
	fill_pattern(pattern, length, pin->number);
	CHECK(pwrite(memory_fd, pattern, length, file_offset) == length);

	uint8_t *local = find_pattern(pin, pattern);
	if (!local || memcmp(local, pattern, length) != 0) {
		fprintf(stderr, "the %s of %zd bytes is not this process's memory\n", pin->name,
			length);
		exit(EXIT_FAILURE);
	}
	fill_pattern(pattern, length, ~pin->number);
	memcpy(local, pattern, length);
	memset(pattern, 0, length);
	CHECK(pread(memory_fd, pattern, length, file_offset) == length &&
	      memcmp(local, pattern, length) == 0);
	memcpy(local, saved, length);
	free(pattern);
	free(saved);
}

size_t check_new_pins(const char *label)
{
	FILE *list = fopen("/proc/mock_rdma/pins", "re");
	int memory_fd = open("/proc/mock_rdma/memory", O_RDWR | O_CLOEXEC);
	size_t count = 0;
	struct pin_info pin;

	CHECK(list && memory_fd >= 0);
	if (label)
		printf("%s pins:", label);
	while (read_next_pin(list, &pin)) {
		if (pin.number <= last_checked_number)
			continue;
		last_checked_number = pin.number;
		check_pin(memory_fd, &pin);
		if (strstr(pin.name, "doorbell"))
			continue;
		if (label)
			printf("%s %s of %zu", count ? "," : "", pin.name, pin.length);
		count++;
	}
	if (label)
		puts(count ? "" : " nothing");
	clear_recorded_words();
	CHECK(!fclose(list) && !close(memory_fd));
	return count;
}

size_t count_pins(void)
{
	FILE *list = fopen("/proc/mock_rdma/pins", "re");
	size_t count = 0;
	struct pin_info pin;

	CHECK(list);
	while (read_next_pin(list, &pin))
		count++;
	CHECK(!fclose(list));
	return count;
}
