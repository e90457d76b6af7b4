/* SPDX-License-Identifier: MIT */
/* The system calls on an RDMA netlink socket. */
#ifndef NETLINK_SOCKET_H
#define NETLINK_SOCKET_H

#include "proxy_fd.h"

/* For a worker. These return the result of the task's socket() call, or its call on the socket. */
int64_t handle_netlink_socket(struct task *task);
int64_t handle_netlink_call(struct task *task);

/* For the tracer thread, which alone may access `proxy_fd`. */
int64_t handle_netlink_getsockopt(struct task *task, const struct proxy_fd *proxy_fd);

/* Copies `value`, truncated to the socklen_t at `length_address`, and stores `length` there. */
int copy_option_to_guest(struct task *task, uint64_t guest_address, uint64_t length_address,
			 const void *value, int32_t length);

#endif
