/* SPDX-License-Identifier: MIT */
/* Handles the vhost-user messages of the front end, which is usually QEMU. */
#ifndef FRONTEND_H
#define FRONTEND_H

#include "device_session.h"

struct frontend_connection {
	int socket_fd; /* borrowed */
	struct device_session *session;
	uint64_t features;
	bool has_protocol_features;
};

/*
 * Receives and answers one message. Returns 0, -ECONNRESET if the front end has disconnected, or
 * another negative errno, with the reason logged, if the connection cannot continue.
 */
int frontend_handle_message(struct frontend_connection *connection);

#endif
