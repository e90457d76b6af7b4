/* SPDX-License-Identifier: MIT */
/* The commands of rdmaproxyctl(1). */
#ifndef CONTROL_COMMANDS_H
#define CONTROL_COMMANDS_H

#include "control_protocol.h"

#include <rdmaproxy/snapshot.h>
#include <stdbool.h>
#include <stdio.h>

struct control_target {
	struct rdmaproxy *proxy;
	const struct rdmaproxy_snapshot *snapshot;
};

/* Executes `request`, which it modifies, and writes the whole reply to `output`. May sleep. */
void run_control_command(const struct control_target *target, char *request, FILE *output);

#endif
