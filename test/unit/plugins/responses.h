/* SPDX-License-Identifier: MIT */
/* Helpers of the plug-ins' suites: scripted driver responses, and the mappings that they offer. */
#ifndef UNIT_RESPONSES_H
#define UNIT_RESPONSES_H

#include "support/harness.h"

/* Makes the host write `output` to attribute `id` of the next request, as far as it fits. */
void set_next_output(uint16_t id, struct buffer output);

/* Copies the start of the next payload that the host receives to `payload`. */
void capture_next_payload(struct buffer payload);

/* Maps one page at `offset` and unmaps it. Returns its enum rdmaproxy_memory_type, or an errno. */
int probe_memory_type(const struct context *context, uint64_t offset);

#endif
