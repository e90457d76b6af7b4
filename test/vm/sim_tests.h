/* SPDX-License-Identifier: MIT */
/* The backend's tests. Each runs in a process of its own, and must leave no resource behind. */
#ifndef SIM_TESTS_H
#define SIM_TESTS_H

#include "sim_host.h"

struct sim_test {
	const char *title;
	void (*run)(void); /* calls vmm_launch() or sim_boot(), and may disconnect */
};

/* Each list ends with an entry that has no title. */
extern const struct sim_test call_tests[], lifecycle_tests[], invalid_input_tests[];

/* Disconnects if the test has not. Returns the backend's result. */
int finish_backend(void);

void require_log(const char *text);

#endif
