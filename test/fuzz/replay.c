/* SPDX-License-Identifier: MIT */
/*
 * Runs saved inputs without libFuzzer: `replay TARGET FILE...`, or with no arguments the corpus of
 * every target. A violation aborts. VERBOSE=1 prints each input's name and the library's log.
 */
#include "fuzz.h"

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <tar.h>

enum {
	MAX_INPUT_SIZE = 1 << 16,
	TAR_BLOCK_SIZE = 512
};

struct tar_header {
	char name[100];
	char mode_and_owner[24];
	char size[12]; /* octal */
	char time_and_checksum[20];
	char type;
	char unused[355];
};

static uint8_t input[MAX_INPUT_SIZE];

static FILE *open_or_exit(const char *path)
{
	FILE *file = fopen(path, "rbe");

	if (!file)
		err(EXIT_FAILURE, "%s", path);
	return file;
}

static void run_input(const struct target *target, const char *name, size_t size)
{
	if (getenv("VERBOSE"))
		warnx("%s", name);
	target->run(target, input, size);
}

static void print_result(const struct target *target, size_t input_count)
{
	if (input_count == 0)
		errx(EXIT_FAILURE, "the %s target has no input", target->name);
	printf("ok - the %s target replays %zu inputs\n", target->name, input_count);
	fflush(stdout);
}

static void replay_files(const struct target *target, char *const *paths)
{
	size_t count = 0;

	for (; paths[count]; count++) {
		FILE *file = open_or_exit(paths[count]);
		size_t size = fread(input, 1, sizeof(input), file);

		fclose(file);
		run_input(target, paths[count], size);
	}
	print_result(target, count);
}

/* A corpus is a ustar archive of regular files. A block of zeros ends it. */
static void replay_corpus(const struct target *target)
{
	struct tar_header header;
	char path[PATH_MAX];
	size_t count = 0;

	snprintf(path, sizeof(path), "%s/test/fuzz/corpus/%s.tar", SOURCE_DIRECTORY, target->name);

	FILE *archive = open_or_exit(path);

	for (;; count++) {
		if (fread(&header, sizeof(header), 1, archive) != 1)
			errx(EXIT_FAILURE, "%s: truncated after %zu members", path, count);
		if (!header.name[0])
			break;
		header.name[sizeof(header.name) - 1] = header.size[sizeof(header.size) - 1] = '\0';

		const size_t size = strtoul(header.size, NULL, 8);
		const size_t block_count = (size + TAR_BLOCK_SIZE - 1) / TAR_BLOCK_SIZE;

		if (header.type != REGTYPE || size > sizeof(input) ||
		    fread(input, TAR_BLOCK_SIZE, block_count, archive) != block_count)
			errx(EXIT_FAILURE, "%s: %s is not a complete file of at most %zu bytes",
			     path, header.name, sizeof(input));
		run_input(target, header.name, size);
	}
	fclose(archive);
	print_result(target, count);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		replay_files(find_target(argv[1]), argv + 2);
	else
		FOR_EACH_SPEC(struct target, target, targets)
			replay_corpus(target);
	return EXIT_SUCCESS;
}
