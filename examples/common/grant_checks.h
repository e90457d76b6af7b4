/* SPDX-License-Identifier: MIT */
/* Start-up checks for grants that the guest could never use. These exit with the remedy. */
#ifndef GRANT_CHECKS_H
#define GRANT_CHECKS_H

#include "options.h"

#include <rdmaproxy/snapshot.h>

/* Checks that the caller can open the node of each device in `snapshot`. */
void check_device_nodes(const struct rdmaproxy_snapshot *snapshot);

/* Checks that each of `addresses`, which `proxy` has accepted, is on a device in `snapshot`. */
void check_addresses(struct rdmaproxy *proxy, const struct rdmaproxy_snapshot *snapshot,
		     const struct string_list *addresses);

#endif
