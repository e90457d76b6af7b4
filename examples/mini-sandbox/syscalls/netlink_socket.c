/* SPDX-License-Identifier: MIT */
/* The system calls on an RDMA netlink socket. The library implements the protocol. */
#include "syscalls.h"

#include <fcntl.h>
#include <limits.h>
#include <rdmaproxy/netlink.h>
#include <stddef.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <linux/netlink.h>

enum {
	DEFAULT_BUFFER_SIZE = 212992 /* net.core.rmem_default and wmem_default */
};

/* The arguments of one send or receive. All addresses are guest addresses. */
struct datagram {
	uint64_t name, name_length;
	uint64_t iov_address, iov_count;
	const struct iovec *single_buffer; /* if set, replaces the iovec array */
	int32_t flags;
};

int64_t handle_netlink_socket(struct task *task)
{
	const uint64_t *args = task->call.args;
	int flags = (int)args[1] & (SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct proxy_fd socket_template = {
		.kind = PROXY_FD_SOCKET,
		.access = O_RDWR,
		.socket_type = (int)args[1] & ~flags,
	};

	if ((int)args[0] != AF_NETLINK || (int)args[2] != NETLINK_RDMA)
		return -ENOSYS;
	if (socket_template.socket_type != SOCK_RAW && socket_template.socket_type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	if (!sandbox.has_netlink)
		return -EPROTONOSUPPORT;

	wait_for_releases();
	int result = rdmaproxy_netlink_open(sandbox.proxy, &socket_template.file);
	if (result < 0)
		return result;
	result = proxy_fd_install(task, &socket_template, flags);
	if (result < 0)
		rdmaproxy_close(socket_template.file);
	return result;
}

static int copy_sockaddr_from_guest(struct task *task, uint64_t guest_address, uint64_t length,
				    struct sockaddr_nl *address)
{
	if ((int)length < (int)sizeof(*address))
		return -EINVAL;
	if (copy_from_guest(task, address, guest_address, sizeof(*address)) < 0)
		return -EFAULT;
	return address->nl_family == AF_NETLINK ? 0 : -EINVAL;
}

/* Only the kernel's port can be reached. */
static int check_destination(struct task *task, uint64_t guest_address, uint64_t length)
{
	struct sockaddr_nl address;
	int error = copy_sockaddr_from_guest(task, guest_address, length, &address);

	return error ? error : address.nl_pid || address.nl_groups ? -EPERM : 0;
}

int copy_option_to_guest(struct task *task, uint64_t guest_address, uint64_t length_address,
			 const void *value, int32_t length)
{
	int32_t buffer_size;

	if (copy_from_guest(task, &buffer_size, length_address, sizeof(buffer_size)) < 0)
		return -EFAULT;
	if (buffer_size < 0)
		return -EINVAL;
	if (copy_to_guest(task, guest_address, value, (size_t)MIN(buffer_size, length)) < 0)
		return -EFAULT;
	return copy_to_guest(task, length_address, &length, sizeof(length));
}

static int copy_sockaddr_to_guest(struct task *task, uint64_t guest_address,
				  uint64_t length_address, uint32_t port)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_pid = port };

	return copy_option_to_guest(task, guest_address, length_address, &address, sizeof(address));
}

/* Copies up to `size` bytes, and returns the total size of the guest's buffers. */
static int64_t copy_payload(struct task *task, const struct datagram *datagram,
			    enum copy_direction direction, char *data, size_t size)
{
	uint64_t count = datagram->single_buffer ? 1 : datagram->iov_count, total = 0;

	if (count > IOV_MAX)
		return -EMSGSIZE;
	for (uint64_t i = 0; i < count; i++) {
		struct iovec vector;

		if (datagram->single_buffer)
			vector = *datagram->single_buffer;
		else if (copy_iovec_from_guest(task, datagram->iov_address, i, &vector) < 0)
			return -EFAULT;

		size_t done = MIN(total, size);
		const struct rdmaproxy_span span = { (uintptr_t)vector.iov_base, data + done,
						     MIN(vector.iov_len, size - done) };
		if (span.length && copy_spans(task, direction, &span, 1) < 0)
			return -EFAULT;
		total += MIN(vector.iov_len, INT_MAX);
	}
	return (int64_t)total;
}

static int64_t send_datagram(struct task *task, const struct datagram *datagram)
{
	char data[RDMAPROXY_NETLINK_MAX_SEND];
	int64_t length = datagram->name && (int)datagram->name_length
				 ? check_destination(task, datagram->name, datagram->name_length)
				 : 0;

	task->request.may_block = false;
	if (datagram->flags & MSG_OOB)
		return -EOPNOTSUPP;
	if (length == 0)
		length = copy_payload(task, datagram, FROM_GUEST, data, sizeof(data));
	if (length < 0 || length > RDMAPROXY_NETLINK_MAX_SEND)
		return length < 0 ? length : -EMSGSIZE;
	count_request();
	return rdmaproxy_netlink_send(task->request.file, task, data, (size_t)length);
}

/* Here `name_length` is the address of the length. Stores msg_flags in `flags`. */
static int64_t receive_datagram(struct task *task, struct datagram *datagram)
{
	char data[RDMAPROXY_NETLINK_MAX_REPLY];
	int32_t input_flags = datagram->flags;

	task->request.may_block = !(input_flags & MSG_DONTWAIT);
	if (input_flags & MSG_OOB)
		return -EOPNOTSUPP;
	int64_t length = rdmaproxy_netlink_receive(task->request.file, task, data, sizeof(data),
						   input_flags & MSG_PEEK);
	int64_t buffer_size =
		length < 0 ? length : copy_payload(task, datagram, TO_GUEST, data, length);
	if (buffer_size < 0)
		return buffer_size;
	if (datagram->name &&
	    copy_sockaddr_to_guest(task, datagram->name, datagram->name_length, 0) < 0)
		return -EFAULT;
	datagram->flags = buffer_size < length ? MSG_TRUNC : 0;
	return input_flags & MSG_TRUNC ? length : MIN(length, buffer_size);
}

static int64_t transfer_message(struct task *task, bool is_send, uint64_t guest_address,
				int32_t flags)
{
	const size_t control_length = 0;
	struct msghdr message;

	if (copy_from_guest(task, &message, guest_address, sizeof(message)) < 0)
		return -EFAULT;
	struct datagram datagram = {
		.name = (uintptr_t)message.msg_name,
		.name_length = is_send ? message.msg_namelen
				       : guest_address + offsetof(struct msghdr, msg_namelen),
		.iov_address = (uintptr_t)message.msg_iov,
		.iov_count = message.msg_iovlen,
		.flags = flags,
	};
	if (is_send)
		return send_datagram(task, &datagram);

	int64_t length = receive_datagram(task, &datagram);
	const struct rdmaproxy_span results[] = {
		{ guest_address + offsetof(struct msghdr, msg_controllen), (void *)&control_length,
		  sizeof(size_t) },
		{ guest_address + offsetof(struct msghdr, msg_flags), &datagram.flags,
		  sizeof(int) },
	};
	return length >= 0 && copy_spans(task, TO_GUEST, results, ARRAY_SIZE(results)) < 0 ? -EFAULT
											   : length;
}

/* sendmmsg() and recvmmsg() may return a short count; here it is always one message. */
static int64_t transfer_first_message(struct task *task, bool is_send)
{
	const uint64_t *args = task->call.args;

	if ((uint32_t)args[2] == 0)
		return 0;
	int64_t length = transfer_message(task, is_send, args[1], (int32_t)args[3]);
	if (length < 0)
		return length;
	int error = copy_to_guest(task, args[1] + offsetof(struct mmsghdr, msg_len),
				  &(uint32_t){ (uint32_t)length }, sizeof(uint32_t));
	return error ? error : 1;
}

/* SOL_SOCKET options are accepted and ignored. */
static int handle_setsockopt(struct task *task)
{
	const uint64_t *args = task->call.args;
	int32_t value = 0;

	if ((int)args[1] != SOL_NETLINK)
		return (int)args[1] == SOL_SOCKET ? 0 : -ENOPROTOOPT;
	if ((uint32_t)args[4] >= sizeof(value) &&
	    copy_from_guest(task, &value, args[3], sizeof(value)) < 0)
		return -EFAULT;
	return rdmaproxy_netlink_option(task->request.file, (int32_t)args[2], value);
}

int64_t handle_netlink_getsockopt(struct task *task, const struct proxy_fd *proxy_fd)
{
	const uint64_t *args = task->call.args;
	const int32_t options[][2] = {
		{ SO_DOMAIN, AF_NETLINK },
		{ SO_TYPE, proxy_fd->socket_type },
		{ SO_ERROR, 0 },
		{ SO_PROTOCOL, NETLINK_RDMA },
		{ SO_SNDBUF, DEFAULT_BUFFER_SIZE },
		{ SO_RCVBUF, DEFAULT_BUFFER_SIZE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if ((int)args[1] == SOL_SOCKET && (int)args[2] == options[i][0])
			return copy_option_to_guest(task, args[3], args[4], &options[i][1],
						    sizeof(int32_t));
	return -ENOPROTOOPT;
}

static int64_t handle_datagram_call(struct task *task)
{
	const uint64_t *args = task->call.args;
	const struct iovec buffer = { (void *)(uintptr_t)args[1], args[2] };
	struct datagram plain = { .single_buffer = &buffer };
	struct datagram vectored = { .iov_address = args[1], .iov_count = args[2] };
	struct datagram addressed = { args[4], args[5], .single_buffer = &buffer,
				      (int32_t)args[3] };

	switch (task->call.number) {
	case SYS_write:
		return send_datagram(task, &plain);
	case SYS_writev:
	case SYS_pwritev2:
		return send_datagram(task, &vectored);
	case SYS_sendto:
		return send_datagram(task, &addressed);
	case SYS_read:
		return args[2] ? receive_datagram(task, &plain) : 0;
	case SYS_readv:
	case SYS_preadv2:
		return receive_datagram(task, &vectored);
	case SYS_recvfrom:
		return receive_datagram(task, &addressed);
	case SYS_sendmsg:
	case SYS_recvmsg:
		return transfer_message(task, task->call.number == SYS_sendmsg, args[1],
					(int32_t)args[2]);
	case SYS_sendmmsg:
	case SYS_recvmmsg:
		return transfer_first_message(task, task->call.number == SYS_sendmmsg);
	case SYS_accept:
	case SYS_accept4:
		return -EOPNOTSUPP;
	case SYS_ioctl:
		return -ENOTTY;
	default:
		return -EINVAL;
	}
}

int64_t handle_netlink_call(struct task *task)
{
	struct rdmaproxy_file *file = task->request.file;
	const uint64_t *args = task->call.args;
	struct sockaddr_nl address;
	int error;

	switch (task->call.number) {
	case SYS_bind:
		error = copy_sockaddr_from_guest(task, args[1], args[2], &address);
		return error ? error : rdmaproxy_netlink_bind(file, task, address.nl_pid);
	case SYS_connect:
		error = check_destination(task, args[1], args[2]);
		return error || rdmaproxy_netlink_port(file)
			       ? error
			       : rdmaproxy_netlink_bind(file, task, 0);
	case SYS_getsockname:
		return copy_sockaddr_to_guest(task, args[1], args[2], rdmaproxy_netlink_port(file));
	case SYS_getpeername:
		return copy_sockaddr_to_guest(task, args[1], args[2], 0);
	case SYS_setsockopt:
		return handle_setsockopt(task);
	default:
		return handle_datagram_call(task);
	}
}
