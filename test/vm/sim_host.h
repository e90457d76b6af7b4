/* SPDX-License-Identifier: MIT */
/*
 * The host kernel of the simulated guest's tests: the benchmark's stub, with an ioctl that counts
 * objects and is thread-safe. It also routes the request builder's calls to the simulated guest.
 */
#ifndef SIM_HOST_H
#define SIM_HOST_H

#include "sim_guest.h"
#include "support/fixture.h"
#include "support/verbs_calls.h"

struct sim_host {
	_Atomic int object_count;
	_Atomic int last_event_fd; /* an eventfd: a write to it is one 8-byte event */

	/* Optional hooks, which run on the backend's thread. */
	void (*on_query_port)(void);
	void (*on_register)(const uint8_t *mirror, uint64_t length);
};

extern struct sim_host sim_host;

/* Returns a snapshot of the fixture's rxe0 and mlx5_0. Its files are removed at exit. */
const struct rdmaproxy_snapshot *sim_get_snapshot(void);

/* Opens one of those devices, with a context and an asynchronous event file. */
struct context sim_open_context(enum fixture_index device);

/* Requires that no host object and no charge to a quota is left. */
void require_no_resources(const struct rdmaproxy_usage *usage);

#endif
