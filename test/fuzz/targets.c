/* SPDX-License-Identifier: MIT */
/* The list of fuzz targets, and the directory that they work in. */
#include "fuzz.h"

#include <err.h>
#include <stdlib.h>

const struct target targets[] = {
	{ "rxe", fuzz_uverbs, RXE0 },
	{ "mlx5", fuzz_uverbs, MLX5 },
	{ "efa", fuzz_uverbs, EFA },
	{ "irdma", fuzz_uverbs, IRDMA },
	{ "mana", fuzz_uverbs, MANA },
	{ "bnxt_re", fuzz_uverbs, BNXT_RE },
	{ "erdma", fuzz_uverbs, ERDMA },
	{ "ionic", fuzz_uverbs, IONIC },
	{ .name = "cm", .run = fuzz_cm },
	{ .name = "netlink", .run = fuzz_netlink },
	{ .name = "snapshot", .run = fuzz_snapshot },
	{ .name = NULL },
};

static char directory[FIXTURE_PATH_SIZE];

const struct target *find_target(const char *name)
{
	FOR_EACH_SPEC(struct target, target, targets)
		if (strcmp(target->name, name) == 0)
			return target;
	errx(EXIT_FAILURE, "no target named '%s'; test/fuzz/run --help lists them", name);
}

static void remove_directory(void)
{
	fixture_remove(directory);
}

const char *get_fuzz_directory(void)
{
	if (!directory[0]) {
		fixture_create(directory);
		atexit(remove_directory);
	}
	return directory;
}
