/* SPDX-License-Identifier: MIT */
/* Runs every benchmark, or those named, and prints the median of interleaved runs. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

enum {
	RUNS = 15
};

struct run {
	double subject, baseline;
};

static int compare_ratios(const void *left, const void *right)
{
	const struct run *a = left, *b = right;
	const double difference = a->subject / a->baseline - b->subject / b->baseline;

	return (difference > 0) - (difference < 0);
}

static void run_benchmark(const struct benchmark *benchmark)
{
	struct run runs[RUNS];
	const struct run *median = &runs[RUNS / 2];

	for (size_t i = 0; i < RUNS; i++) {
		runs[i].baseline = benchmark->baseline();
		runs[i].subject = benchmark->subject();
	}
	qsort(runs, RUNS, sizeof(*runs), compare_ratios);
	printf("%-20s %12.0f ns / %12.0f ns = %9.2f\n", benchmark->name, median->subject,
	       median->baseline, median->subject / median->baseline);
	fflush(stdout);
}

/* A NULL name matches every benchmark. */
static bool run_named_benchmarks(const char *name)
{
	const struct benchmark *const lists[] = { verb_benchmarks, memory_benchmarks,
						  view_benchmarks, sandbox_benchmarks,
						  vm_benchmarks,   NULL };
	bool found = false;

	for (size_t i = 0; lists[i]; i++) {
		for (const struct benchmark *benchmark = lists[i]; benchmark->name; benchmark++) {
			if (!name || strcmp(name, benchmark->name) == 0) {
				run_benchmark(benchmark);
				found = true;
			}
		}
	}
	return found;
}

int main(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	embedder_start();
	if (argc == 1)
		run_named_benchmarks(NULL);
	for (int i = 1; i < argc; i++) {
		if (!run_named_benchmarks(argv[i])) {
			warnx("no benchmark is named '%s'", argv[i]);
			status = EXIT_FAILURE;
		}
	}
	embedder_stop();
	return status;
}
