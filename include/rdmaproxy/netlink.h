/* SPDX-License-Identifier: MIT */
/* The guest's NETLINK_RDMA sockets. Replies come from the snapshot and from the guest's own
 * objects; no request reaches the host's netlink. A socket is a struct rdmaproxy_file, so
 * rdmaproxy_read(), rdmaproxy_write(), rdmaproxy_poll() and rdmaproxy_close() work on it too.
 * Below, `file` is such a socket (any other file gives -ENOTSOCK), and `task` is the embedder's
 * cookie for the calling guest task. */
#ifndef RDMAPROXY_NETLINK_H
#define RDMAPROXY_NETLINK_H

#include <rdmaproxy/rdmaproxy.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
	RDMAPROXY_NETLINK_MAX_SEND = 65536, /* a longer datagram gets -EMSGSIZE */
	RDMAPROXY_NETLINK_MAX_REPLY = 4096  /* no reply datagram is longer */
};

/**
 * Implements socket().
 *
 * @proxy: the guest's instance
 * @file: receives the socket, which the caller closes with rdmaproxy_close(), or NULL on failure
 *
 * @returns 0, -EMFILE, -ENOMEM, or -EPROTONOSUPPORT if no device is granted, as on a kernel
 * without RDMA.
 */
int rdmaproxy_netlink_open(struct rdmaproxy *proxy, struct rdmaproxy_file **file);

/**
 * Implements bind().
 *
 * @port: nl_pid. 0 selects a free port, as the first send on an unbound socket does.
 *
 * @returns 0, -EADDRINUSE, or -EINVAL if the socket is bound to another port.
 */
int rdmaproxy_netlink_bind(struct rdmaproxy_file *file, void *task, uint32_t port);

/**
 * Implements getsockname().
 *
 * @returns the bound port, or 0 if `file` is unbound or not a socket.
 */
uint32_t rdmaproxy_netlink_port(struct rdmaproxy_file *file);

/**
 * Implements setsockopt() at level SOL_NETLINK.
 *
 * @option: such as NETLINK_CAP_ACK
 * @value: the option's integer value
 *
 * @returns 0, -EINVAL for an invalid group, -EPERM for NETLINK_LISTEN_ALL_NSID, or -ENOPROTOOPT.
 */
int rdmaproxy_netlink_option(struct rdmaproxy_file *file, int32_t option, int32_t value);

/**
 * Sends one datagram to the kernel's port, 0, and queues the replies.
 *
 * @data: the datagram, already copied from the guest; borrowed for this call
 * @length: in bytes
 *
 * @returns `length`, -ENODATA if that is 0, or -EMSGSIZE. A request's own error is in its reply.
 */
int64_t rdmaproxy_netlink_send(struct rdmaproxy_file *file, void *task, const void *data,
			       size_t length);

/**
 * Receives the next datagram, whose sender is port 0. Never blocks.
 *
 * @data: receives the datagram
 * @size: the size of `data`; a longer datagram is truncated
 * @flags: MSG_PEEK leaves the datagram queued; other bits are ignored
 *
 * @returns the datagram's full length, -EAGAIN if there is none, or -ENOBUFS once after replies
 * were dropped.
 */
int64_t rdmaproxy_netlink_receive(struct rdmaproxy_file *file, void *task, void *data, size_t size,
				  int32_t flags);

#ifdef __cplusplus
}
#endif

#endif
