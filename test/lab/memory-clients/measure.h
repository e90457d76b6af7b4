/* SPDX-License-Identifier: MIT */
/* For the memory clients: size options, resource counters, and checks for lost writes. */
#ifndef MEASURE_H
#define MEASURE_H

#include "../clients/pages.h"

#include <sys/resource.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* If the arguments begin with "NAME VALUE", removes both and returns VALUE. */
size_t parse_number_option(int *argc, char ***argv, const char *name, size_t default_value);

/* Returns a field of /proc/self/status that is given in kB, such as "VmSize:", in bytes. */
size_t get_status_bytes(const char *field);

/* Returns the machine's anonymous plus shared memory in bytes. The lab VM is otherwise idle. */
size_t get_used_memory(void);

size_t count_vmas(void);
size_t count_open_fds(void);

/* Sets the soft limit of `resource`, and returns the previous one. */
rlim_t set_soft_limit(int resource, rlim_t limit);

/* Returns private anonymous memory in a VMA of its own. A `value` of 0 leaves it untouched. */
uint8_t *map_filled(size_t length, uint8_t value);

/* Returns how many of the `length` bytes differ from `expected`. */
size_t count_wrong_bytes(const uint8_t *bytes, size_t length, uint8_t expected);

/* Tests whether the CPU sees the device's writes, and the reverse, at both ends of `mr`. */
bool is_mr_coherent(const struct ibv_mr *mr);

/* Forks a child that exits at once, and checks its status. Returns 0 or the errno of fork(). */
int fork_and_wait(void);

#endif
