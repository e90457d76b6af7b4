/* SPDX-License-Identifier: MIT */
/* Requests to the host's RDMA netlink. Only rdmaproxy_snapshot_take() sends them. */
#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/filesystem.h"
#include "host/retry.h"

enum {
	DATAGRAM_SIZE = 8192 /* the kernel sends none longer than this or the reader's buffer */
};

int rdmaproxy__host_query_nldev(const void *request, size_t length,
				int (*receive)(void *opaque, const void *data, size_t length),
				void *opaque)
{
	const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	char reply[DATAGRAM_SIZE];
	int result = 1;

	if (fd < 0)
		return -errno;
	/* A connected socket receives datagrams from the kernel only. */
	if (connect(fd, (const struct sockaddr *)&kernel, sizeof(kernel)) < 0 ||
	    RETRY_SYSCALL(send(fd, request, length, 0)) < 0)
		result = -errno;
	while (result > 0) {
		const ssize_t received = RETRY_SYSCALL(recv(fd, reply, sizeof(reply), 0));

		result = received < 0 ? (int)received : receive(opaque, reply, received);
	}
	close(fd);
	return result;
}
