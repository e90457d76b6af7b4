/* SPDX-License-Identifier: MIT */
/* Implements measure.h. */
#include "measure.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

size_t parse_number_option(int *argc, char ***argv, const char *name, size_t default_value)
{
	char *end;

	if (*argc < 3 || strcmp((*argv)[1], name) != 0)
		return default_value;
	const size_t value = strtoul((*argv)[2], &end, 0);
	CHECK(*end == '\0');
	*argc -= 2;
	*argv += 2;
	return value;
}

static size_t read_kib_field(const char *path, const char *field)
{
	FILE *file = fopen(path, "r");
	char line[256];

	CHECK(file);
	do
		CHECK(fgets(line, sizeof(line), file));
	while (strncmp(line, field, strlen(field)) != 0);
	CHECK(!fclose(file));
	return strtoul(line + strlen(field), NULL, 10) * KIB;
}

size_t get_status_bytes(const char *field)
{
	return read_kib_field("/proc/self/status", field);
}

size_t get_used_memory(void)
{
	return read_kib_field("/proc/meminfo", "AnonPages:") +
	       read_kib_field("/proc/meminfo", "Shmem:");
}

size_t count_vmas(void)
{
	FILE *file = fopen("/proc/self/maps", "r");
	size_t count = 0;

	CHECK(file);
	for (int character; (character = getc(file)) != EOF;)
		count += character == '\n';
	CHECK(!fclose(file));
	return count;
}

size_t count_open_fds(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	CHECK(directory);
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	CHECK(!closedir(directory));
	return count - 1; /* without the directory's own */
}

rlim_t set_soft_limit(int resource, rlim_t limit)
{
	struct rlimit previous;

	CHECK(!getrlimit(resource, &previous));
	CHECK(!setrlimit(resource, &(struct rlimit){ limit, previous.rlim_max }));
	return previous.rlim_cur;
}

uint8_t *map_filled(size_t length, uint8_t value)
{
	const size_t page_count = length / PAGE_BYTES;
	/* A guard page at each end prevents a merge with an adjacent VMA. */
	uint8_t *reserved = map_pages_at(NULL, page_count + 2, PROT_NONE, MAP_PRIVATE_ANON, -1);
	uint8_t *bytes =
		map_pages_at(reserved + PAGE_BYTES, page_count, PROT_RW, MAP_PRIVATE_ANON, -1);

	return value ? memset(bytes, value, length) : bytes;
}

size_t count_wrong_bytes(const uint8_t *bytes, size_t length, uint8_t expected)
{
	size_t count = 0;

	if (bytes[0] == expected && memcmp(bytes, bytes + 1, length - 1) == 0)
		return 0;
	for (size_t i = 0; i < length; i++)
		count += bytes[i] != expected;
	return count;
}

/* Leaves the byte with its original value, if it is coherent. */
static bool is_byte_coherent(const struct ibv_mr *mr, volatile uint8_t *byte)
{
	const uint8_t original = *byte, inverted = ~original;
	uint8_t device_value;

	*byte = inverted;
	CHECK(!dma_read(get_loopback_nic(), mr->rkey, (uintptr_t)byte, &device_value, 1));
	CHECK(!dma_write(get_loopback_nic(), mr->rkey, (uintptr_t)byte, &original, 1));
	return device_value == inverted && *byte == original;
}

bool is_mr_coherent(const struct ibv_mr *mr)
{
	uint8_t *bytes = mr->addr;

	return is_byte_coherent(mr, bytes) && is_byte_coherent(mr, bytes + mr->length - 1);
}

int fork_and_wait(void)
{
	const pid_t child = fork();

	if (child == 0)
		_exit(EXIT_SUCCESS);
	if (child < 0)
		return errno;
	CHECK(wait_for_child(child) == 0);
	return 0;
}
