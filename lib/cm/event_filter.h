/* SPDX-License-Identifier: MIT */
/* Moves events from the host's queue to the guest's. */
#ifndef CM_EVENT_FILTER_H
#define CM_EVENT_FILTER_H

#include "cm/cm_types.h"

/*
 * Reads the host's events until `event_count` are queued for the guest. Returns 0, -EAGAIN if the
 * host has too few, or another negative errno. Needs the event mutex, which it releases to log.
 */
int rdmaproxy__cm_read_host_events(struct cm_file *file, size_t event_count);

#endif
