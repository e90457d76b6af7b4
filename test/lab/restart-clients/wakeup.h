/* SPDX-License-Identifier: MIT */
/*
 * Events that leave a blocked thread asleep natively, but wake it under ptrace. $WAKEUP selects
 * one: "register" registers new memory, and "signal" sends a signal that the thread ignores.
 */
#ifndef WAKEUP_H
#define WAKEUP_H

#include "../clients/client.h"

/* Makes the calling thread the target of trigger_wakeup(). Call it before starting threads. */
void init_wakeup(void);
void trigger_wakeup(void);

/* These return the end for the call under test in fds[0], and its peer in fds[1]. */
void open_unix_pair(int fds[2], int type);
void open_tcp_pair(int fds[2]);
void open_raw_terminal(int fds[2], uint8_t vmin, uint8_t vtime);

/* Returns a TCP socket that listens on a loopback port. */
int open_tcp_listener(int backlog);
int connect_to_listener(int fd, int listener);

void set_int_option(int fd, int option, int value);

#endif
