/* SPDX-License-Identifier: MIT */
/*
 * QEMU 11.1 dereferences NULL if it handles SHMEM_MAP or SHMEM_UNMAP after the device has stopped,
 * and a guest can stop it at any time by a reset. A message cannot be taken back once it is sent,
 * so only its first byte is sent at first. When QEMU has consumed that, it is blocked in its
 * handler with the global lock held, and the device cannot stop before the reply. If the device
 * stops first, the remaining bytes turn the message into an unknown request, which QEMU ignores.
 */
#include "channel.h"

#include "../../common/logging.h"

#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
	UNKNOWN_REQUEST_BITS = 0x7fffff00
};

void channel_init(struct backend_channel *channel, int cancel_fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	channel->socket_fd = -1;
	channel->cancel_fd = cancel_fd;
	channel->epoll_fd = check_or_exit(epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
	check_or_exit(epoll_ctl(channel->epoll_fd, EPOLL_CTL_ADD, cancel_fd, &event),
		      "poll an eventfd");
}

static void close_socket(struct backend_channel *channel)
{
	epoll_ctl(channel->epoll_fd, EPOLL_CTL_DEL, channel->socket_fd, NULL);
	replace_fd(&channel->socket_fd, -1);
}

void channel_destroy(struct backend_channel *channel)
{
	close_socket(channel);
	close(channel->epoll_fd);
}

int channel_set_socket(struct backend_channel *channel, int fd)
{
	/* A Unix socket reports an EPOLLOUT edge whenever its peer consumes data. */
	struct epoll_event event = { .events = EPOLLOUT | EPOLLET };

	close_socket(channel);
	channel->socket_fd = fd;
	return epoll_ctl(channel->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static bool is_cancelled(const struct backend_channel *channel)
{
	return poll(&(struct pollfd){ .fd = channel->cancel_fd, .events = POLLIN }, 1, 0) > 0;
}

/* Returns false if the session ends first. */
static bool wait_until_consumed(const struct backend_channel *channel)
{
	while (!is_cancelled(channel)) {
		struct epoll_event event;
		int queued_bytes;

		/* sock_wfree() wakes this thread while it still holds one byte of the count. */
		if (ioctl(channel->socket_fd, SIOCOUTQ, &queued_bytes) || queued_bytes <= 1)
			return true;
		epoll_wait(channel->epoll_fd, &event, 1, -1);
	}
	return false;
}

static int receive_status(const struct backend_channel *channel, uint64_t *status)
{
	struct pollfd fds[] = { { .fd = channel->socket_fd, .events = POLLIN },
				{ .fd = channel->cancel_fd, .events = POLLIN } };
	struct vhost_user_message reply;
	int error;

	while (poll(fds, ARRAY_SIZE(fds), -1) < 0)
		if (errno != EINTR)
			return -errno;
	if (!fds[0].revents)
		return -ECANCELED;
	error = vhost_user_receive(channel->socket_fd, &reply);
	if (error)
		return error;
	replace_fd(&reply.fd, -1);
	*status = reply.payload.u64;
	return reply.header.size == sizeof(*status) ? 0 : -EPROTO;
}

int channel_request(struct backend_channel *channel, enum vhost_user_backend_request request,
		    const struct vhost_user_mmap *payload, int fd)
{
	struct vhost_user_header header = { request, VHOST_USER_VERSION | VHOST_USER_NEED_REPLY,
					    sizeof(*payload) };
	uint8_t bytes[sizeof(header) + sizeof(*payload)] = { request };
	bool is_consumed = false;
	uint64_t status = 0;
	int error;

	if (channel->socket_fd < 0 || is_cancelled(channel))
		return -ECANCELED;
	error = vhost_user_send_bytes(channel->socket_fd, bytes, 1, fd);
	if (!error) {
		is_consumed = wait_until_consumed(channel);
		if (!is_consumed)
			header = (struct vhost_user_header){ request | UNKNOWN_REQUEST_BITS,
							     VHOST_USER_VERSION, 0 };
		memcpy(mempcpy(bytes, &header, sizeof(header)), payload, sizeof(*payload));
		error = vhost_user_send_bytes(channel->socket_fd, bytes + 1,
					      sizeof(header) + header.size - 1, -1);
	}
	if (!error && is_consumed)
		error = receive_status(channel, &status);
	if (error)
		close_socket(channel);
	if (error || !is_consumed)
		return -ECANCELED;
	return status ? -EINVAL : 0;
}
