/* SPDX-License-Identifier: MIT */
/* The server behind --control. control_protocol.h describes its protocol. */
#ifndef CONTROL_SOCKET_H
#define CONTROL_SOCKET_H

#include "logging.h"

#include <rdmaproxy/snapshot.h>

/* What the server calls in addition to the library's system calls and those of threads. */
#define CONTROL_SYSCALLS SCMP_SYS(accept4), SCMP_SYS(getsockopt), SCMP_SYS(unlinkat)

/* Listens at `path`, with mode 0600, or exits. A NULL `path` disables the server. */
void control_socket_open(const char *path);

/*
 * Starts the server's thread, which inherits the caller's capabilities and seccomp filter. SIGPIPE
 * must be blocked or ignored. `proxy` and `snapshot` are in use until control_socket_close().
 */
void control_socket_start(struct rdmaproxy *proxy, const struct rdmaproxy_snapshot *snapshot);

/* Removes the socket, waits for the commands that are running, and refuses further ones. */
void control_socket_close(void);

#endif
