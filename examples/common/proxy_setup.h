/* SPDX-License-Identifier: MIT */
/* Applies the common options to the library. */
#ifndef PROXY_SETUP_H
#define PROXY_SETUP_H

#include "options.h"

#include <rdmaproxy/snapshot.h>

/*
 * Enters the namespace of --netns, so call it before starting a thread. Takes the snapshot of the
 * granted devices, and saves it if --save-snapshot was given. Exits on failure, and with a list of
 * the host's devices if no --device was given.
 */
struct rdmaproxy_snapshot *create_snapshot(const struct proxy_options *options);

/*
 * Creates an instance with every plug-in, or exits. The caller sets the `callbacks`, `opaque`,
 * `flags` and `snapshot` of `config`; the other members are set from `options`.
 */
struct rdmaproxy *create_proxy(const struct proxy_options *options,
			       struct rdmaproxy_config *config);

/*
 * Returns a detached sysfs of the caller's network namespace, or -1 with errno set. /sys shows the
 * namespace in which it was mounted. This needs CAP_SYS_ADMIN.
 */
int mount_namespace_sysfs(void);

/* Calls rdmaproxy_revoke(), or the program's handler if it has set one. */
int revoke_device(struct rdmaproxy *proxy, const char *name);

/* For a program that must act on each revocation. Call it before a thread can revoke. */
void set_revoke_handler(int (*handler)(void *opaque, const char *name), void *opaque);

/* Revokes and logs each device of `snapshot`. May sleep. */
void revoke_all_devices(struct rdmaproxy *proxy, const struct rdmaproxy_snapshot *snapshot);

#endif
