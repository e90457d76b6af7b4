/* SPDX-License-Identifier: MIT */
/* One O_DIRECT read from blocking-fs by Linux AIO, which stays in flight until it is finished. */
#ifndef ASYNC_READ_H
#define ASYNC_READ_H

#include <stddef.h>

/* Returns this process's O_DIRECT descriptor of BLOCKING_FS_FILE, opened on first use. */
int get_direct_fd(void);

/*
 * Submits a read that fills `buffer` with the uppercase `letter`. It completes by itself after
 * `timeout_ms`, because a sandbox may wait for it before it migrates the buffer.
 */
void start_async_read(void *buffer, size_t length, char letter, unsigned timeout_ms);

/* Lets the read complete. Returns its byte count, or a negative errno. */
long finish_async_read(void);

#endif
