/* SPDX-License-Identifier: MIT */
/* Configures the stub host inside the benchmark's mini-sandbox. */
#include <stdlib.h>

#include "bench.h"

static __attribute__((constructor)) void configure_stub(void)
{
	stub_walks_pages = getenv("BENCH_WALK_PAGES") != NULL;
}
