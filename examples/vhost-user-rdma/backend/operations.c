/* SPDX-License-Identifier: MIT */
/* Passes each of the guest's calls to the library. */
#include "operations.h"

#include "../../common/logging.h"
#include "../../common/statistics.h"
#include "proxy_callbacks.h"
#include "sysfs_requests.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <rdmaproxy/netlink.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static int64_t handle_hello(struct guest_call *call)
{
	const __u64 *arguments = call->request->arguments;
	struct virtio_device *device = call->device;
	uint32_t *word = guest_memory_translate(&device->memory, arguments[2], sizeof(*word));

	if (arguments[0] != VRDMA_VERSION || arguments[1] != (uint64_t)getpagesize()) {
		log_ratelimited("the guest driver has protocol version %llu and page size %llu, "
				"expected %d and %d",
				arguments[0], arguments[1], VRDMA_VERSION, getpagesize());
		return -EPROTO;
	}
	if (device->memory.has_hugetlb)
		return -EMEDIUMTYPE;
	if (!word || (uintptr_t)word % sizeof(*word))
		return -EFAULT;
	window_remove_stale(&device->window);
	return status_word_attach(&device->status, word);
}

static int64_t handle_nop(struct guest_call *call)
{
	(void)call;
	return 0;
}

static int64_t handle_get_node(struct guest_call *call)
{
	struct rdmaproxy_node node;
	size_t size;
	const int error = rdmaproxy_node(call->device->proxy, call->request->arguments[0], &node);

	if (error)
		return error;
	memcpy(call_get_data_buffer(call, &size), node.name, strlen(node.name));
	call_set_data_length(call, strlen(node.name));
	return 0;
}

/* Takes over `file`, on failure too. */
static int publish_file(struct guest_call *call, struct rdmaproxy_file *file)
{
	const int error = file_table_insert(&call->device->files, call->request->handle, file);

	if (error)
		rdmaproxy_close(file);
	return error;
}

static int64_t handle_open(struct guest_call *call)
{
	struct rdmaproxy_file *file;
	struct rdmaproxy_node node;
	int error = call_get_string(call, node.name, sizeof(node.name));

	if (!error)
		error = rdmaproxy_open(call->device->proxy, node.name, &file);
	return error ? error : publish_file(call, file);
}

static int64_t handle_close(struct guest_call *call)
{
	return file_table_close(&call->device->files, call->request->handle);
}

/* Arranges an event if the call would block. Returns `result`, or the error of that. */
static int64_t arm_if_blocked(struct guest_call *call, bool would_block, int64_t result)
{
	const int error =
		would_block ? events_arm(&call->device->events, call->file, call->request->handle)
			    : 0;

	return error ? error : result;
}

static int64_t handle_ioctl(struct guest_call *call)
{
	return rdmaproxy_ioctl(call->file, call, call->request->arguments[1],
			       call->request->arguments[0]);
}

static int64_t handle_write(struct guest_call *call)
{
	const int64_t result = rdmaproxy_write(call->file, call, call->request->arguments[0],
					       call->request->arguments[1]);

	return arm_if_blocked(call, result == -EAGAIN, result);
}

/* A read consumes its event, so it asks for no more than the response can hold. */
static int64_t handle_read(struct guest_call *call)
{
	const size_t max_length =
		call->response_capacity - sizeof(*call->response) - sizeof(struct vrdma_record);
	const int64_t result = rdmaproxy_read(call->file, call, call->request->arguments[0],
					      MIN(call->request->arguments[1], max_length));

	return arm_if_blocked(call, result == -EAGAIN, result);
}

static int64_t handle_poll(struct guest_call *call)
{
	const int events = rdmaproxy_poll(call->file);

	return arm_if_blocked(call, !(events & (POLLIN | POLLERR)), events);
}

static int64_t handle_mmap(struct guest_call *call)
{
	const struct rdmaproxy_mapping mapping = {
		.offset = call->request->arguments[0],
		.length = call->request->arguments[1],
		.protection = call->request->arguments[2] & (PROT_READ | PROT_WRITE | PROT_EXEC),
		.flags = MAP_SHARED,
	};
	const int error = rdmaproxy_mmap(call->file, call, &mapping);

	return error ? error : call->window_offset;
}

static int64_t handle_munmap(struct guest_call *call)
{
	return window_unmap(&call->device->window, call->request->arguments[0]);
}

static int64_t handle_netlink_send(struct guest_call *call)
{
	struct rdmaproxy_file *file;
	int64_t result = rdmaproxy_netlink_open(call->device->proxy, &file);

	if (result)
		return result;
	result = rdmaproxy_netlink_send(file, call, call->data, call->request->data_length);
	if (result >= 0)
		return publish_file(call, file);
	rdmaproxy_close(file);
	return result;
}

static int64_t handle_netlink_receive(struct guest_call *call)
{
	size_t size;
	void *buffer = call_get_data_buffer(call, &size);
	const int64_t length = rdmaproxy_netlink_receive(call->file, call, buffer, size, 0);

	if (length > 0)
		call_set_data_length(call, MIN((size_t)length, size));
	return length;
}

static const struct {
	int64_t (*handle)(struct guest_call *call);
	bool takes_file;
} operations[VRDMA_OP_COUNT] = {
	[VRDMA_OP_HELLO] = { handle_hello, false },
	[VRDMA_OP_NOP] = { handle_nop, false },
	[VRDMA_OP_GET_NODE] = { handle_get_node, false },
	[VRDMA_OP_OPEN] = { handle_open, false },
	[VRDMA_OP_CLOSE] = { handle_close, false },
	[VRDMA_OP_IOCTL] = { handle_ioctl, true },
	[VRDMA_OP_WRITE] = { handle_write, true },
	[VRDMA_OP_READ] = { handle_read, true },
	[VRDMA_OP_POLL] = { handle_poll, true },
	[VRDMA_OP_MMAP] = { handle_mmap, true },
	[VRDMA_OP_MUNMAP] = { handle_munmap, false },
	[VRDMA_OP_NETLINK_SEND] = { handle_netlink_send, false },
	[VRDMA_OP_NETLINK_RECEIVE] = { handle_netlink_receive, true },
	[VRDMA_OP_SYSFS_LIST] = { handle_sysfs_list, false },
	[VRDMA_OP_SYSFS_READ] = { handle_sysfs_read, false },
};

static int64_t dispatch_call(struct guest_call *call)
{
	const uint16_t opcode = call->request->opcode;
	int64_t result;

	if (opcode >= VRDMA_OP_COUNT)
		return -EOPNOTSUPP;
	if (opcode != VRDMA_OP_HELLO && !call->device->status.word)
		return -EIO;
	if (operations[opcode].takes_file) {
		call->file = file_table_get(&call->device->files, call->request->handle);
		if (!call->file)
			return -EBADF;
	}
	current_call = call;
	result = operations[opcode].handle(call);
	rdmaproxy_close(call->file);
	current_call = NULL;
	return result;
}

void handle_call(struct virtio_device *device, const struct descriptor_chain *chain,
		 struct call_buffers *buffers)
{
	struct guest_call *call = &buffers->call;
	size_t length = 0;

	count_request();
	if (chain->readable_size <= VRDMA_MAX_MESSAGE_SIZE &&
	    chain->writable_size >= VRDMA_MIN_RESPONSE_SIZE) {
		int error;

		virtqueue_read_chain(chain, buffers->request);
		error = call_begin(call, device, buffers->request, chain->readable_size,
				   buffers->response,
				   MIN(chain->writable_size, VRDMA_MAX_MESSAGE_SIZE));
		length = call_end(call, error ? error : dispatch_call(call));
	} else if (chain->buffer_count) {
		log_ratelimited("call refused: request size %" PRIu64 ", expected at most %d; "
				"response size %" PRIu64 ", expected at least %d",
				chain->readable_size, VRDMA_MAX_MESSAGE_SIZE, chain->writable_size,
				VRDMA_MIN_RESPONSE_SIZE);
	}
	virtqueue_push(&device->queues[VRDMA_QUEUE_CALLS], chain, buffers->response, length);
}
