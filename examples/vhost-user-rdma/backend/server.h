/* SPDX-License-Identifier: MIT */
/* The backend's main loop, for one front end. */
#ifndef SERVER_H
#define SERVER_H

#include "../../common/options.h"

#include <rdmaproxy/snapshot.h>

struct backend_server;

/* Creates the library's instance, or exits. All functions are called on one thread. */
struct backend_server *server_create(const struct proxy_options *options,
				     const struct rdmaproxy_snapshot *snapshot);
void server_destroy(struct backend_server *server);

struct rdmaproxy *server_get_proxy(const struct backend_server *server);

/*
 * Serves `socket_fd` until the front end disconnects or `exit_fd` is readable, and then destroys
 * every host object. Revokes the devices when `revoke_fd` is readable. No descriptor is taken over,
 * and the last two may be -1. Returns 0, or a negative errno whose reason has been logged.
 */
int server_run(struct backend_server *server, int socket_fd, int exit_fd, int revoke_fd);

#endif
