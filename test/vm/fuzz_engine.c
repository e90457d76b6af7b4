/* SPDX-License-Identifier: MIT */
/* libFuzzer's entry points. The first argument is --queue or --messages. */
#include "fuzz_targets.h"

#include <string.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void (*target)(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	target = *argc > 1 && strcmp((*argv)[1], "--messages") == 0 ? fuzz_messages : fuzz_queue;
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	target(data, size);
	return 0;
}
