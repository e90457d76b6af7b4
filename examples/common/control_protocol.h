/* SPDX-License-Identifier: MIT */
/*
 * The protocol between rdmaproxyctl and --control, on a Unix stream socket. The client sends one
 * line of words. The server replies CONTROL_OK and the output, or CONTROL_ERROR and a message, and
 * closes the connection.
 */
#ifndef CONTROL_PROTOCOL_H
#define CONTROL_PROTOCOL_H

#include "logging.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CONTROL_OK "ok\n"
#define CONTROL_ERROR "error: "

enum {
	MAX_CONTROL_REQUEST = 256 /* bytes, including the newline */
};

/* Exits unless `path` fits. An empty one would be an abstract address, which has no permissions. */
static inline struct sockaddr_un get_control_address(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(path);

	if (length == 0 || length >= sizeof(address.sun_path))
		log_fatal("the control socket's path has %zu bytes, expected 1 to %zu", length,
			  sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, path, length);
	return address;
}

#endif
