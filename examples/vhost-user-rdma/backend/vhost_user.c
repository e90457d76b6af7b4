/* SPDX-License-Identifier: MIT */
/* Sends and receives vhost-user messages on a blocking stream socket. */
#include "vhost_user.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union fd_control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void replace_fd(int *fd, int new_fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = new_fd;
}

int vhost_user_send_bytes(int socket_fd, const void *data, size_t length, int fd)
{
	union fd_control control = { .bytes = { 0 } };
	struct iovec vector = { (void *)data, length };
	struct msghdr message = { .msg_iov = &vector, .msg_iovlen = 1 };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	while (vector.iov_len) {
		const ssize_t sent = sendmsg(socket_fd, &message, MSG_NOSIGNAL);

		if (sent < 0 && errno == EINTR)
			continue;
		if (sent < 0)
			return errno == EPIPE ? -ECONNRESET : -errno;
		vector = (struct iovec){ (char *)vector.iov_base + sent, vector.iov_len - sent };
		message.msg_controllen = 0;
	}
	return 0;
}

int vhost_user_send(int socket_fd, const struct vhost_user_message *message)
{
	char bytes[sizeof(message->header) + sizeof(message->payload)];

	memcpy(bytes, &message->header, sizeof(message->header));
	memcpy(bytes + sizeof(message->header), &message->payload, message->header.size);
	return vhost_user_send_bytes(socket_fd, bytes,
				     sizeof(message->header) + message->header.size, message->fd);
}

/* Keeps the last descriptor that arrives with the bytes in `*fd`. */
static int receive_bytes(int socket_fd, void *data, size_t length, int *fd)
{
	while (length) {
		union fd_control control;
		struct iovec vector = { data, length };
		/* With this length, the kernel closes any descriptor after the first. */
		struct msghdr message = { .msg_iov = &vector,
					  .msg_iovlen = 1,
					  .msg_control = &control,
					  .msg_controllen = CMSG_LEN(sizeof(int)) };
		const ssize_t received = recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC);
		int new_fd;

		if (received < 0 && errno == EINTR)
			continue;
		if (received <= 0)
			return received ? -errno : -ECONNRESET;
		if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS) {
			memcpy(&new_fd, CMSG_DATA(&control.header), sizeof(new_fd));
			replace_fd(fd, new_fd);
		}
		data = (char *)data + received;
		length -= received;
	}
	return 0;
}

int vhost_user_receive(int socket_fd, struct vhost_user_message *message)
{
	struct vhost_user_header *header = &message->header;
	int error;

	memset(message, 0, sizeof(*message));
	message->fd = -1;
	error = receive_bytes(socket_fd, header, sizeof(*header), &message->fd);
	if (!error && ((header->flags & VHOST_USER_VERSION_MASK) != VHOST_USER_VERSION ||
		       header->size > sizeof(message->payload)))
		error = -EPROTO;
	if (!error)
		error = receive_bytes(socket_fd, &message->payload, header->size, &message->fd);
	if (error)
		replace_fd(&message->fd, -1);
	return error;
}
