/* SPDX-License-Identifier: MIT */
/* The state of a guest's open file that decides how long I/O on it blocks. */
#ifndef FILE_PROPERTIES_H
#define FILE_PROPERTIES_H

#include "task.h"

enum file_class {
	FILE_CLASS_OTHER,
	FILE_CLASS_PIPE,
	FILE_CLASS_SOCKET,
	FILE_CLASS_TERMINAL,
	FILE_CLASS_MEMORY_DEVICE, /* /dev/zero, /dev/urandom and the like */
};

struct file_properties {
	enum file_class class;
	bool is_nonblocking;
	uint32_t min_read_size;              /* SO_RCVLOWAT or VMIN */
	int64_t read_timeout, write_timeout; /* SO_RCVTIMEO or VTIME, and SO_SNDTIMEO, in ns */

	/* Sockets only. */
	bool is_stream, is_unix, has_peek_offset;
	bool is_shut_down;    /* no more data will arrive */
	bool has_urgent_data; /* a receive stops at the urgent mark */
};

/* Returns FILE_CLASS_OTHER if `fd` is not open, or, with a log line, cannot be examined. */
struct file_properties get_file_properties(const struct task *task, int fd);

/* Returns and clears SO_ERROR of the socket `fd`. */
int consume_socket_error(const struct task *task, int fd);

#endif
