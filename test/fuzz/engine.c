/* SPDX-License-Identifier: MIT */
/* libFuzzer's entry points. The first argument names the target: --mlx5, for one. */
#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct target *target;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *argument = *argc > 1 ? (*argv)[1] : "";

	target = find_target(argument + strspn(argument, "-"));
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	target->run(target, data, size);
	return 0;
}
