/* SPDX-License-Identifier: MIT */
/*
 * usage: scale COUNT PAGES
 * Registers COUNT MRs of PAGES pages each, checks a sample by RDMA, and prints the times.
 */
#include "../clients/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
	SAMPLE_COUNT = 200,
};

/* Returns the time since the previous call. */
static double get_interval_seconds(void)
{
	static double previous_time;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	double start_time = previous_time;
	previous_time = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
	return previous_time - start_time;
}

static void check_page(const struct ibv_mr *mr, uint64_t *word, uint64_t expected)
{
	uint64_t value;

	CHECK(!dma_read(get_loopback_nic(), mr->rkey, (uintptr_t)word, &value, sizeof(value)));
	CHECK(value == expected);
	value = ~expected;
	CHECK(!dma_write(get_loopback_nic(), mr->rkey, (uintptr_t)word, &value, sizeof(value)));
	CHECK(*word == value);
	*word = expected;
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	size_t mr_count = strtoul(argv[1], NULL, 0), pages_per_mr = strtoul(argv[2], NULL, 0);
	size_t page_count = mr_count * pages_per_mr;
	CHECK(page_count > 0);
	struct ibv_mr **mrs = calloc(mr_count, sizeof(struct ibv_mr *));
	uint64_t(*pages)[PAGE_BYTES / sizeof(uint64_t)] = (void *)map_pages(page_count);

	CHECK(mrs && get_loopback_nic());
	for (size_t page = 0; page < page_count; page++)
		pages[page][0] = page;
	get_interval_seconds();
	for (size_t i = 0; i < mr_count; i++)
		mrs[i] = register_pages(pages[i * pages_per_mr], pages_per_mr);
	printf("%zu x %zu pages: registered in %.2f s", mr_count, pages_per_mr,
	       get_interval_seconds());
	for (size_t sample = 0; sample <= SAMPLE_COUNT; sample++) {
		size_t page = sample * (page_count - 1) / SAMPLE_COUNT;

		check_page(mrs[page / pages_per_mr], pages[page], page);
	}
	get_interval_seconds();
	for (size_t i = 0; i < mr_count; i++)
		deregister_mr(mrs[i]);
	printf(", deregistered in %.2f s\n", get_interval_seconds());
	for (size_t page = 0; page < page_count; page++)
		CHECK(pages[page][0] == page);
	free(mrs);
	return EXIT_SUCCESS;
}
