/* SPDX-License-Identifier: MIT */
/*
 * The guest chooses the ring addresses and sizes that the front end passes on. A bad one only keeps
 * the device from starting: QEMU 11.1 aborts if a guest starts a device that has lost its backend.
 */
#include "frontend.h"

#include "../../common/logging.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/virtio_config.h>
#include <string.h>

#define DEVICE_FEATURES                                                         \
	(UINT64_C(1) << VIRTIO_F_VERSION_1 | UINT64_C(1) << VRDMA_FEATURE_BIT | \
	 VHOST_USER_F_PROTOCOL_FEATURES)

#define PAYLOAD_SIZE(member) sizeof(((union vhost_user_payload *)NULL)->member)

enum {
	/* All are required. */
	PROTOCOL_FEATURES = VHOST_USER_PROTOCOL_F_REPLY_ACK | VHOST_USER_PROTOCOL_F_BACKEND_REQ |
			    VHOST_USER_PROTOCOL_F_BACKEND_SEND_FD |
			    VHOST_USER_PROTOCOL_F_CONFIGURE_MEM_SLOTS | VHOST_USER_PROTOCOL_F_SHMEM
};

/* A handler may take over `message.fd`, and leaves its reply in `message.payload`. */
struct frontend_request {
	struct frontend_connection *connection;
	struct virtio_device *device;
	struct virtqueue *queue; /* for a message about one */
	struct vhost_user_message message;
	bool is_declined; /* the acknowledgement is negative, and the connection continues */
};

static int take_fd(struct frontend_request *request)
{
	const int fd = request->message.fd;

	request->message.fd = -1;
	return fd;
}

static void stop_session(struct frontend_request *request)
{
	session_stop(request->connection->session, VRDMA_STATUS_STOPPED);
}

static int refuse_frontend(uint64_t protocol_features)
{
	log_message("the front end lacks vhost-user protocol features %#" PRIx64
		    ", of which %#x is SHMEM; use QEMU 11.1 or later",
		    PROTOCOL_FEATURES & ~protocol_features, VHOST_USER_PROTOCOL_F_SHMEM);
	return -EPROTONOSUPPORT;
}

static int start_if_ready(struct frontend_request *request)
{
	const struct frontend_connection *connection = request->connection;
	const bool needs_enable = connection->features & VHOST_USER_F_PROTOCOL_FEATURES;

	if (!connection->has_protocol_features)
		return refuse_frontend(0);
	for (size_t i = 0; i < VRDMA_QUEUE_COUNT; i++) {
		const struct virtqueue *queue = &request->device->queues[i];

		if (queue->kick_fd < 0 || (needs_enable && !queue->is_enabled))
			return 0;
	}
	if (!connection->session->is_running)
		session_start(connection->session);
	return 0;
}

static int ignore_message(struct frontend_request *request)
{
	(void)request;
	return 0;
}

static int get_features(struct frontend_request *request)
{
	request->message.payload.u64 = DEVICE_FEATURES;
	return 0;
}

static int set_features(struct frontend_request *request)
{
	request->connection->features = request->message.payload.u64;
	return 0;
}

static int get_protocol_features(struct frontend_request *request)
{
	request->message.payload.u64 = PROTOCOL_FEATURES;
	return 0;
}

static int set_protocol_features(struct frontend_request *request)
{
	if (PROTOCOL_FEATURES & ~request->message.payload.u64)
		return refuse_frontend(request->message.payload.u64);
	request->connection->has_protocol_features = true;
	return 0;
}

static int get_max_mem_slots(struct frontend_request *request)
{
	request->message.payload.u64 = MAX_MEMORY_SLOTS;
	return 0;
}

static int get_shmem_config(struct frontend_request *request)
{
	request->message.payload.shmem.count = 1;
	request->message.payload.shmem.sizes[VRDMA_WINDOW_ID] = WINDOW_SIZE;
	return 0;
}

static int set_backend_req_fd(struct frontend_request *request)
{
	stop_session(request);
	return window_set_channel(&request->device->window, take_fd(request));
}

/*
 * QEMU 11.1 reports each device mapping as a region, and keeps a pointer into those that the
 * backend accepts. A reset frees the mapping but not that pointer, and the next start crashes on
 * it. For a declined region, QEMU only logs "vhost_set_mem_table failed".
 */
static int add_mem_reg(struct frontend_request *request)
{
	request->is_declined = window_maps_file(&request->device->window, request->message.fd);
	if (request->is_declined)
		return 0;
	return guest_memory_add_region(&request->device->memory,
				       &request->message.payload.memory.region, take_fd(request));
}

static int rem_mem_reg(struct frontend_request *request)
{
	guest_memory_remove_region(&request->device->memory,
				   &request->message.payload.memory.region);
	return 0;
}

static int set_vring_num(struct frontend_request *request)
{
	stop_session(request);
	request->queue->size = request->message.payload.state.value;
	return 0;
}

static int set_vring_addr(struct frontend_request *request)
{
	stop_session(request);
	request->queue->address = request->message.payload.address;
	return 0;
}

static int set_vring_base(struct frontend_request *request)
{
	stop_session(request);
	request->queue->next_available = request->message.payload.state.value;
	return 0;
}

static int get_vring_base(struct frontend_request *request)
{
	stop_session(request);
	replace_fd(&request->queue->kick_fd, -1);
	request->message.payload.state.value = request->queue->next_available;
	return 0;
}

static int set_vring_kick(struct frontend_request *request)
{
	stop_session(request);
	replace_fd(&request->queue->kick_fd, take_fd(request));
	return start_if_ready(request);
}

static int set_vring_call(struct frontend_request *request)
{
	/* A worker writes to it with the queue's lock held. */
	if (request->message.fd >= 0 && fcntl(request->message.fd, F_SETFL, O_NONBLOCK))
		return -errno;
	virtqueue_set_call_fd(request->queue, take_fd(request));
	return 0;
}

static int set_vring_enable(struct frontend_request *request)
{
	request->queue->is_enabled = request->message.payload.state.value != 0;
	if (request->queue->is_enabled)
		return start_if_ready(request);
	stop_session(request);
	return 0;
}

enum queue_index_field {
	NO_QUEUE = 0,
	INDEX_IN_U32 = -1,
	INDEX_IN_U8 = VHOST_USER_VRING_INDEX_MASK
};

static const struct message_spec {
	int (*handle)(struct frontend_request *request);
	uint32_t request_size;
	uint32_t reply_size;               /* 0: an acknowledgement, if one was asked for */
	enum queue_index_field index_mask; /* of the payload's first 32 bits */
} message_specs[VHOST_USER_REQUEST_COUNT] = {
	[VHOST_USER_GET_FEATURES] = { get_features, 0, PAYLOAD_SIZE(u64), NO_QUEUE },
	[VHOST_USER_SET_FEATURES] = { set_features, PAYLOAD_SIZE(u64), 0, NO_QUEUE },
	[VHOST_USER_SET_OWNER] = { ignore_message, 0, 0, NO_QUEUE },
	[VHOST_USER_SET_VRING_NUM] = { set_vring_num, PAYLOAD_SIZE(state), 0, INDEX_IN_U32 },
	[VHOST_USER_SET_VRING_ADDR] = { set_vring_addr, PAYLOAD_SIZE(address), 0, INDEX_IN_U32 },
	[VHOST_USER_SET_VRING_BASE] = { set_vring_base, PAYLOAD_SIZE(state), 0, INDEX_IN_U32 },
	[VHOST_USER_GET_VRING_BASE] = { get_vring_base, PAYLOAD_SIZE(state), PAYLOAD_SIZE(state),
					INDEX_IN_U32 },
	[VHOST_USER_SET_VRING_KICK] = { set_vring_kick, PAYLOAD_SIZE(u64), 0, INDEX_IN_U8 },
	[VHOST_USER_SET_VRING_CALL] = { set_vring_call, PAYLOAD_SIZE(u64), 0, INDEX_IN_U8 },
	[VHOST_USER_SET_VRING_ERR] = { ignore_message, PAYLOAD_SIZE(u64), 0, INDEX_IN_U8 },
	[VHOST_USER_GET_PROTOCOL_FEATURES] = { get_protocol_features, 0, PAYLOAD_SIZE(u64),
					       NO_QUEUE },
	[VHOST_USER_SET_PROTOCOL_FEATURES] = { set_protocol_features, PAYLOAD_SIZE(u64), 0,
					       NO_QUEUE },
	[VHOST_USER_SET_VRING_ENABLE] = { set_vring_enable, PAYLOAD_SIZE(state), 0, INDEX_IN_U32 },
	[VHOST_USER_SET_BACKEND_REQ_FD] = { set_backend_req_fd, 0, 0, NO_QUEUE },
	[VHOST_USER_GET_MAX_MEM_SLOTS] = { get_max_mem_slots, 0, PAYLOAD_SIZE(u64), NO_QUEUE },
	[VHOST_USER_ADD_MEM_REG] = { add_mem_reg, PAYLOAD_SIZE(memory), 0, NO_QUEUE },
	[VHOST_USER_REM_MEM_REG] = { rem_mem_reg, PAYLOAD_SIZE(memory), 0, NO_QUEUE },
	[VHOST_USER_GET_SHMEM_CONFIG] = { get_shmem_config, 0, PAYLOAD_SIZE(shmem), NO_QUEUE },
};

/* Returns the size of the reply, or a negative errno. */
static int dispatch_message(struct frontend_request *request)
{
	const struct vhost_user_header *header = &request->message.header;
	const struct message_spec *spec =
		header->request < VHOST_USER_REQUEST_COUNT ? &message_specs[header->request] : NULL;
	uint32_t index;
	int error;

	if (!spec || !spec->handle || header->size != spec->request_size) {
		log_message("vhost-user request %u with %u bytes of payload is not supported",
			    header->request, header->size);
		return -EOPNOTSUPP;
	}
	index = request->message.payload.state.index & (uint32_t)spec->index_mask;
	if (index >= VRDMA_QUEUE_COUNT) {
		log_message("the front end set up virtqueue %u; give the device num_vqs=%d", index,
			    VRDMA_QUEUE_COUNT);
		return -EINVAL;
	}
	request->queue = &request->device->queues[index];
	error = spec->handle(request);
	if (error && error != -EPROTONOSUPPORT)
		log_message("vhost-user request %u failed: %s", header->request, strerror(-error));
	return error ? error : (int)spec->reply_size;
}

int frontend_handle_message(struct frontend_connection *connection)
{
	struct frontend_request request = { .connection = connection,
					    .device = &connection->session->device };
	struct vhost_user_message *message = &request.message;
	int result = vhost_user_receive(connection->socket_fd, message);

	if (result && result != -ECONNRESET)
		log_message("cannot receive a vhost-user message: %s", strerror(-result));
	if (result)
		return result;
	result = dispatch_message(&request);
	replace_fd(&message->fd, -1);
	if (result < 0 || (!result && !(message->header.flags & VHOST_USER_NEED_REPLY)))
		return result;
	if (!result)
		message->payload.u64 = request.is_declined;
	message->header.flags = VHOST_USER_VERSION | VHOST_USER_REPLY;
	message->header.size = result ? (uint32_t)result : PAYLOAD_SIZE(u64);
	return vhost_user_send(connection->socket_fd, message);
}
