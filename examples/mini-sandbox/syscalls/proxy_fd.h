/* SPDX-License-Identifier: MIT */
/*
 * The guest's descriptors for the library's files. Each proxy fd is a pipe, so the kernel
 * duplicates, passes, polls and closes it, and the guest never holds a host descriptor.
 */
#ifndef PROXY_FD_H
#define PROXY_FD_H

#include "../ptrace/task.h"

enum proxy_fd_kind {
	PROXY_FD_DEVICE,
	PROXY_FD_EVENTS,
	PROXY_FD_SOCKET,
};

struct proxy_fd {
	struct rdmaproxy_file *file;
	enum proxy_fd_kind kind;
	int access;      /* O_RDONLY, O_WRONLY or O_RDWR */
	dev_t device;    /* of a device */
	int socket_type; /* of a socket */

	/* Set by proxy_fd_install(). */
	uint64_t inode;
	int write_fd; /* the supervisor's end of the pipe */
};

void proxy_fds_init(void);

/* For the tracer: a descriptor that is readable when proxy_fds_process_events() has work. */
int proxy_fds_get_epoll_fd(void);
void proxy_fds_process_events(void);

/* For the tracer: the proxy fd behind a descriptor, or NULL. Valid until the handler waits. */
const struct proxy_fd *proxy_fd_find(const struct task *task, int fd);

/* Call this when a descriptor of a proxy fd has been closed or replaced. */
void proxy_fds_invalidate_cache(void);

/* The remaining functions are for the thread that handles the task's call. */

/*
 * Installs a descriptor in the task, with O_CLOEXEC and O_NONBLOCK as in `flags`, and returns its
 * number. Success takes over the reference to `description->file`.
 */
int proxy_fd_install(struct task *task, const struct proxy_fd *description, int flags);

/* The library's find_file callback. */
int proxy_fd_get_file(void *cookie, int32_t fd, struct rdmaproxy_file **file);

/* Makes poll() agree with the library after a call on the proxy fd with this inode, or 0. */
void proxy_fd_update_readiness(uint64_t inode);

#endif
