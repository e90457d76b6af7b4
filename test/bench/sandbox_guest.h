/* SPDX-License-Identifier: MIT */
/* The parts of `guest`, the program that the mini-sandbox's benchmarks run. */
#ifndef SANDBOX_GUEST_H
#define SANDBOX_GUEST_H

#include "bench.h"

/* sandbox_device.c: one open device for each process. */

extern struct context guest_context;
extern uint32_t guest_pd;

/* Opens a device of the fixture, and allocates a context and guest_pd. */
void open_guest_device(enum fixture_index index);

/* Maps private anonymous memory in small pages, and writes to it if `is_touched`. */
uint8_t *map_buffer(size_t length, bool is_touched);

/* Returns the handle of a new writable MR. */
int register_buffer(void *address, size_t length);

/* sandbox_memory.c: each returns nanoseconds. `is_registered` must be false outside a sandbox. */

double time_memfd_copy(void);
double time_page_walk(void);
double time_ptrace_stop(void);

/* Times the operation "register", "register-untouched", "fork" or "dofork" on 1 GiB. */
double time_large_operation(const char *name, bool is_registered);

/* Times this process's verbs while another repeats that operation, or is idle if `name` is NULL. */
double time_verbs_during(const char *name);

#endif
