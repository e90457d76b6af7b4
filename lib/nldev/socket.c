/* SPDX-License-Identifier: MIT */
/* A guest's netlink socket: its port, its queue of replies, and the kernel's framing of them. */
#include <poll.h>
#include <stdlib.h>

#include "nldev/nldev.h"

enum {
	QUEUE_BYTES = 65536, /* replies past this are dropped, as from a full receive buffer */
	GROUP_COUNT = 32,    /* Linux gives every protocol at least this many */
	FIRST_FALLBACK_PORT = -4097 /* Linux's first choice if the caller's pid is bound */
};

struct queued_datagram {
	struct list_node link;
	struct nldev_request *dump; /* set if unfinished; the receiver writes the next part */
	bool is_dump_part;
	size_t length;
	uint8_t data[];
};

struct netlink_socket {
	struct rdmaproxy_file file;
	_Atomic uint32_t port; /* set once, under proxy->lock */
	atomic_bool caps_acks;
	atomic_bool is_dumping;

	struct linked_list queue; /* file.lock guards these, and the eventfd */
	size_t queued_bytes;
	bool has_overrun;
};

static const struct file_ops socket_ops;

static struct netlink_socket *to_netlink_socket(struct rdmaproxy_file *file)
{
	return file->ops == &socket_ops ? (struct netlink_socket *)file : NULL;
}

static bool is_port_bound(struct rdmaproxy *proxy, uint32_t port)
{
	FOR_EACH_ITEM(struct rdmaproxy_file, file, &proxy->files, link)
		if (to_netlink_socket(file) && to_netlink_socket(file)->port == port)
			return true;
	return false;
}

int rdmaproxy_netlink_bind(struct rdmaproxy_file *file, void *task, uint32_t port)
{
	const struct rdmaproxy_callbacks *callbacks = &file->proxy->callbacks;
	struct netlink_socket *socket = to_netlink_socket(file);
	uint32_t fallback_port = FIRST_FALLBACK_PORT - (uint32_t)file->serial;
	uint32_t new_port = port;
	int error = 0;

	if (!socket)
		return -ENOTSOCK;
	if (!port && callbacks->task_id && callbacks->task_pid)
		new_port = callbacks->task_pid(task, callbacks->task_id(task));
	pthread_mutex_lock(&file->proxy->lock);
	while (!port && (!new_port || is_port_bound(file->proxy, new_port)))
		new_port = fallback_port--;
	if (socket->port)
		error = port == socket->port ? 0 : -EINVAL;
	else if (port && is_port_bound(file->proxy, port))
		error = -EADDRINUSE;
	else
		socket->port = new_port;
	pthread_mutex_unlock(&file->proxy->lock);
	return error;
}

uint32_t rdmaproxy_netlink_port(struct rdmaproxy_file *file)
{
	return to_netlink_socket(file) ? to_netlink_socket(file)->port : 0;
}

int rdmaproxy_netlink_option(struct rdmaproxy_file *file, int32_t option, int32_t value)
{
	if (!to_netlink_socket(file))
		return -ENOTSOCK;
	switch (option) {
	case NETLINK_CAP_ACK:
		to_netlink_socket(file)->caps_acks = value != 0;
		return 0;
	case NETLINK_ADD_MEMBERSHIP: /* nothing is ever sent to a group */
	case NETLINK_DROP_MEMBERSHIP:
		return value >= 1 && value <= GROUP_COUNT ? 0 : -EINVAL;
	case NETLINK_BROADCAST_ERROR:
	case NETLINK_EXT_ACK:
	case NETLINK_GET_STRICT_CHK:
	case NETLINK_NO_ENOBUFS:
	case NETLINK_PKTINFO:
		return 0;
	case NETLINK_LISTEN_ALL_NSID:
		return -EPERM;
	default:
		return -ENOPROTOOPT;
	}
}

/* A NULL `datagram` records an overrun. A dump's is always queued, since it has only one. */
static void enqueue_datagram(struct netlink_socket *socket, struct queued_datagram *datagram)
{
	pthread_mutex_lock(&socket->file.lock);
	if (!socket->queue.first)
		rdmaproxy__set_file_readable(&socket->file, true);
	if (datagram && (datagram->is_dump_part || socket->queued_bytes < QUEUE_BYTES)) {
		socket->queued_bytes += sizeof(*datagram) + datagram->length;
		append_node(&socket->queue, &datagram->link);
	} else {
		socket->has_overrun = true;
		free(datagram);
	}
	pthread_mutex_unlock(&socket->file.lock);
}

static struct queued_datagram *fill_datagram(struct queued_datagram *datagram,
					     const struct nlmsg_buffer *buffer)
{
	if (datagram) {
		*datagram = (struct queued_datagram){ .length = buffer->length };
		memcpy(datagram->data, buffer->data, buffer->length);
	}
	return datagram;
}

static void enqueue_reply(struct netlink_socket *socket, const struct nlmsg_buffer *buffer)
{
	enqueue_datagram(
		socket,
		fill_datagram(malloc(sizeof(struct queued_datagram) + buffer->length), buffer));
}

/* Starts an NLMSG_ERROR or NLMSG_DONE. */
static void begin_status(struct nlmsg_buffer *buffer, struct nlmsghdr header, uint16_t type,
			 uint16_t flags, int32_t status)
{
	header.nlmsg_type = type;
	header.nlmsg_flags = flags;
	rdmaproxy__trim_nlmsg(buffer, 0);
	rdmaproxy__begin_nlmsg(buffer, &header);
	rdmaproxy__append_nlmsg(buffer, &status, sizeof(status));
}

static void enqueue_ack(struct netlink_socket *socket, const struct nldev_request *request,
			const struct nlmsghdr *header, int error)
{
	const bool echoes_request =
		error && !socket->caps_acks &&
		request->payload.length <=
			sizeof(request->buffer->data) - NLMSG_LENGTH(sizeof(struct nlmsgerr));

	begin_status(request->buffer, request->reply, NLMSG_ERROR,
		     echoes_request ? 0 : NLM_F_CAPPED, error);
	rdmaproxy__append_nlmsg(request->buffer, header, sizeof(*header));
	rdmaproxy__append_nlmsg(request->buffer, request->payload.data,
				echoes_request ? request->payload.length : 0);
	rdmaproxy__end_nlmsg(request->buffer, 0);
	enqueue_reply(socket, request->buffer);
}

static void free_dump(struct nldev_request *dump)
{
	if (dump)
		rdmaproxy__free_srq_index(dump);
	free(dump);
}

/*
 * Refills `datagram` with the next part of its dump, and queues it. `header` is the request for the
 * first part, and NULL afterwards.
 */
static void continue_dump(struct netlink_socket *socket, void *task,
			  struct queued_datagram *datagram, const struct nlmsghdr *header)
{
	struct nldev_request *dump = datagram->dump;
	struct nlmsg_buffer buffer;
	int result;

	rdmaproxy__trim_nlmsg(&buffer, 0);
	dump->task = task;
	dump->buffer = &buffer;
	result = rdmaproxy__continue_nldev_dump(dump);
	if (header)
		rdmaproxy__log_nldev_request(dump, header, MIN(result, 0));
	if (result <= 0) {
		begin_status(&buffer, dump->reply, NLMSG_DONE, NLM_F_MULTI, result);
		rdmaproxy__end_nlmsg(&buffer, 0);
		free_dump(dump);
		dump = NULL;
	}
	fill_datagram(datagram, &buffer)->dump = dump;
	datagram->is_dump_part = true;
	enqueue_datagram(socket, datagram);
}

static int start_dump(struct netlink_socket *socket, struct nldev_request *request,
		      const struct nlmsghdr *header)
{
	struct queued_datagram *datagram;
	struct nldev_request *dump;

	if (atomic_exchange(&socket->is_dumping, true))
		return -EBUSY;
	datagram = malloc(sizeof(*datagram) + RDMAPROXY_NETLINK_MAX_REPLY);
	dump = malloc(sizeof(*dump));
	if (!datagram || !dump) {
		free(datagram);
		free(dump);
		socket->is_dumping = false;
		return -ENOMEM;
	}
	*dump = *request;
	datagram->dump = dump;
	continue_dump(socket, request->task, datagram, header);
	return 0;
}

/* A reply that would be dropped is not computed, because that can walk every object. */
static bool is_queue_full(struct netlink_socket *socket)
{
	bool result;

	pthread_mutex_lock(&socket->file.lock);
	result = socket->queued_bytes >= QUEUE_BYTES;
	pthread_mutex_unlock(&socket->file.lock);
	return result;
}

static void handle_message(struct netlink_socket *socket, struct nldev_request *request,
			   const struct nlmsghdr *header)
{
	int error = 0;

	if (header->nlmsg_flags & NLM_F_REQUEST && header->nlmsg_type >= NLMSG_MIN_TYPE) {
		error = rdmaproxy__decode_nldev_request(request, header);
		if (!error && is_dump(header)) {
			error = start_dump(socket, request, header);
			if (!error)
				return; /* a dump is never acknowledged */
		} else if (!error && is_queue_full(socket)) {
			enqueue_datagram(socket, NULL);
		} else if (!error) {
			error = rdmaproxy__handle_nldev_get(request);
			rdmaproxy__free_srq_index(request);
			if (!error)
				enqueue_reply(socket, request->buffer);
		}
		rdmaproxy__log_nldev_request(request, header, error);
	}
	if (error || header->nlmsg_flags & NLM_F_ACK)
		enqueue_ack(socket, request, header, error);
}

static int64_t refuse_long_datagram(struct rdmaproxy_file *file, size_t length)
{
	struct rdmaproxy_reason reason;

	rdmaproxy__set_reason(&reason, 0, "datagram length %zu exceeds the limit of %d bytes",
			      length, RDMAPROXY_NETLINK_MAX_SEND);
	return rdmaproxy__log_result(file->proxy, file->name, "send()", -EMSGSIZE, reason.text);
}

int64_t rdmaproxy_netlink_send(struct rdmaproxy_file *file, void *task, const void *data,
			       size_t length)
{
	struct netlink_socket *socket = to_netlink_socket(file);
	struct byte_span remainder = { data, length };
	struct nlmsghdr header;
	struct byte_span payload;
	struct nlmsg_buffer buffer;

	if (!socket)
		return -ENOTSOCK;
	if (length == 0)
		return -ENODATA;
	if (length > RDMAPROXY_NETLINK_MAX_SEND)
		return refuse_long_datagram(file, length);
	if (!socket->port)
		rdmaproxy_netlink_bind(file, task, 0);
	while (rdmaproxy__next_nlmsg(&remainder, &header, &payload)) {
		struct nldev_request request = {
			.proxy = file->proxy,
			.task = task,
			.buffer = &buffer,
			.payload = payload,
			.reply = { .nlmsg_seq = header.nlmsg_seq, .nlmsg_pid = socket->port },
		};

		rdmaproxy__trim_nlmsg(&buffer, 0);
		handle_message(socket, &request, &header);
	}
	return length;
}

int64_t rdmaproxy_netlink_receive(struct rdmaproxy_file *file, void *task, void *data, size_t size,
				  int32_t flags)
{
	struct netlink_socket *socket = to_netlink_socket(file);
	struct queued_datagram *dequeued = NULL;
	struct queued_datagram *first;
	int64_t result = -EAGAIN;

	if (!socket)
		return -ENOTSOCK;
	pthread_mutex_lock(&file->lock);
	first = LIST_ITEM(socket->queue.first, struct queued_datagram, link);
	if (socket->has_overrun) {
		socket->has_overrun = false;
		result = -ENOBUFS;
	} else if (first) {
		result = first->length;
		if (size > 0)
			memcpy(data, first->data, MIN(size, first->length));
		if (!(flags & MSG_PEEK)) {
			dequeued = first;
			remove_node(&socket->queue, &first->link);
			socket->queued_bytes -= sizeof(*first) + first->length;
		}
	}
	if (result != -EAGAIN && !socket->queue.first)
		rdmaproxy__set_file_readable(file, false);
	pthread_mutex_unlock(&file->lock);
	if (dequeued && dequeued->dump) {
		continue_dump(socket, task, dequeued, NULL);
		return result;
	}
	if (dequeued && dequeued->is_dump_part)
		socket->is_dumping = false;
	free(dequeued);
	return result;
}

static int64_t write_socket(struct rdmaproxy_file *file, void *task, uint64_t address,
			    uint64_t length)
{
	int64_t result;
	void *data;

	/* These lengths are refused before any data is copied. */
	if (length == 0 || length > RDMAPROXY_NETLINK_MAX_SEND)
		return rdmaproxy_netlink_send(file, task, NULL, length);
	data = malloc(length);
	result = data ? rdmaproxy__copy_in(file->proxy, task, data, address, length) : -ENOMEM;
	if (result == 0)
		result = rdmaproxy_netlink_send(file, task, data, length);
	free(data);
	return result;
}

static int64_t read_socket(struct rdmaproxy_file *file, void *task, uint64_t address,
			   uint64_t length)
{
	uint8_t data[RDMAPROXY_NETLINK_MAX_REPLY];
	int64_t result = length ? rdmaproxy_netlink_receive(file, task, data, sizeof(data), 0) : 0;
	int error;

	if (result <= 0)
		return result;
	result = MIN((uint64_t)result, length);
	error = rdmaproxy__copy_out(file->proxy, task, address, data, result);
	return error ? error : result;
}

static int poll_socket(struct rdmaproxy_file *file)
{
	struct netlink_socket *socket = to_netlink_socket(file);
	int events = POLLOUT | POLLWRNORM | POLLWRBAND;

	pthread_mutex_lock(&file->lock);
	if (socket->queue.first)
		events |= POLLIN | POLLRDNORM;
	if (socket->has_overrun)
		events |= POLLERR;
	pthread_mutex_unlock(&file->lock);
	return events;
}

static void release_socket(struct rdmaproxy_file *file)
{
	FOR_EACH_ITEM(struct queued_datagram, datagram, &to_netlink_socket(file)->queue, link) {
		free_dump(datagram->dump);
		free(datagram);
	}
}

static const struct file_ops socket_ops = {
	.size = sizeof(struct netlink_socket),
	.write = write_socket,
	.read = read_socket,
	.poll = poll_socket,
	.release = release_socket,
};

int rdmaproxy_netlink_open(struct rdmaproxy *proxy, struct rdmaproxy_file **file)
{
	struct rdmaproxy_reason reason = { "" };
	int error = -EPROTONOSUPPORT;

	*file = NULL;
	if (proxy->device_count > 0)
		error = rdmaproxy__alloc_file(proxy, &socket_ops, "netlink", FILE_HAS_EVENTFD, file,
					      &reason);
	if (!error)
		error = rdmaproxy__register_file(*file, -1);
	if (error) {
		rdmaproxy_close(*file);
		*file = NULL;
	}
	return rdmaproxy__log_result(proxy, "netlink", "socket()", error, reason.text);
}
