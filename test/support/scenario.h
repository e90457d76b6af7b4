/* SPDX-License-Identifier: MIT */
/*
 * A scenario in which a guest uses every feature once, and continues after any failure. It needs no
 * Check, so it can run with a fault armed, or under a seccomp filter.
 */
#ifndef SUPPORT_SCENARIO_H
#define SUPPORT_SCENARIO_H

#include "fakes/fake_host.h"

struct verbs_scenario {
	struct guest *guest;
	enum fixture_index device;
	enum transport transport;
	bool ends_by_revocation; /* and not by destroying each object */

	/* The first step that failed; NULL and 0 if none did. */
	const char *failed_step;
	int error;

	/* The step during which an injected fault occurred, or NULL. */
	const char *faulted_step;

	struct context context;
	bool is_revoked;
};

/* Gives a guest that has not started the grants that the scenario needs. */
void scenario_prepare(struct guest *guest);

/*
 * Runs the core verbs on an rxe device, or creates another vendor's queues, in a started guest.
 * After each step, the library's resource usage must equal the fakes' counts.
 */
void scenario_run(struct verbs_scenario *scenario);

/*
 * Makes the calls of lib/host/device_io.c that the fake host otherwise intercepts, on nodes that
 * are a new pseudo-terminal. It edits the fixture at `root`. `on_created` is called once the
 * instance exists.
 */
void scenario_run_on_real_nodes(const char *root, void (*on_created)(void));

#endif
