/* SPDX-License-Identifier: MIT */
/* The device and addresses that the kernel has bound a host id to, and how to undo that. */
#ifndef CM_BINDING_H
#define CM_BINDING_H

#include "cm/cm_types.h"

/* The reasons for -ENODEV from rdmaproxy__cm_query_binding(), and for a peer that is not allowed.
 */
#define CM_FOREIGN_SOURCE_FORMAT "source %s is not an address of the guest on a granted device"
#define CM_FOREIGN_PEER_FORMAT "destination %s is outside the guest's peer networks"

struct cm_binding {
	struct device *device; /* NULL if the id has none yet, or one that the guest may not use */
	uint8_t port;
	union cm_address source;
	union cm_address destination;
};

/*
 * Asks the host for an id's binding. Fails with -ENODEV if the guest may not use its device or
 * source address; the addresses are then still filled in.
 */
int rdmaproxy__cm_query_binding(const struct cm_file *file, uint32_t host_handle,
				struct cm_binding *binding);

/* The rest need the id's mutex. */

/*
 * Sets id->device if the host id has acquired a device. Fails as rdmaproxy__cm_query_binding()
 * does, and `binding` is valid only then.
 */
int rdmaproxy__cm_verify_device(struct cm_id *id, struct cm_binding *binding);

/*
 * Replaces the host id by an unbound one in `file`, with the same options. If that cannot be
 * created, the id is marked as destroyed.
 */
int rdmaproxy__cm_recreate_host_id(struct cm_id *id, struct cm_file *file);

/* Releases the id's device, and binds it to the port of `source`, as after a failed resolve. */
void rdmaproxy__cm_unbind_device(struct cm_id *id, const union cm_address *source);

#endif
