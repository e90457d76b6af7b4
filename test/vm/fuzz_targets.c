/* SPDX-License-Identifier: MIT */
/* An input is a list of valid steps, each with edits, so that even a short one gets deep. */
#include "fuzz_targets.h"

#include "sim_host.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
	RAM_SIZE = SIM_USER_END + (1 << 20),
	MAX_STEPS = 40,
	MAX_EDITS = 4,
	RING_SIZE = 512, /* covers the descriptors and both rings of a queue */
	EDITED_CHUNK_SIZE = 128,
	PROBED_FD_COUNT = 64
};

static struct {
	const uint8_t *data;
	size_t size;
} input;

/* Returns the next `size` bytes as an integer. Past its end, the input is zeros. */
static uint64_t take_integer(size_t size)
{
	uint64_t value = 0;

	size = MIN(size, input.size);
	if (size)
		memcpy(&value, input.data, size);
	input.data += size;
	input.size -= size;
	return value;
}

/* Overwrites up to MAX_EDITS - 1 fields of 1, 2, 4 or 8 bytes. */
static void edit_bytes(void *bytes, size_t length)
{
	for (size_t count = take_integer(1) % MAX_EDITS; count && length; count--) {
		const uint64_t choice = take_integer(1);
		const size_t width = (size_t)1 << choice % 4;
		const size_t distance = take_integer(choice & 8 ? 2 : 1) * width % length;
		/* The answers of a retried request are at its end. */
		const size_t offset =
			choice & 4 ? (length - 1 - distance) / width * width : distance;
		const uint64_t value = take_integer(width);

		memcpy((uint8_t *)bytes + offset, &value, MIN(width, length - offset));
	}
}

static int count_open_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < PROBED_FD_COUNT; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static void edit_request(struct vrdma_request *request, size_t *length)
{
	const uint64_t choice = take_integer(1);

	if (choice % 8 == 5)
		edit_bytes(sim.vmm.ram + SIM_CHUNKS, EDITED_CHUNK_SIZE);
	else if (choice % 8 == 6)
		edit_bytes(request, *length);
	else if (choice == 7)
		*length = take_integer(2) & ~UINT64_C(7);
}

static void send_path(enum vrdma_opcode opcode, const char *path)
{
	sim_begin_call(opcode, take_integer(1), take_integer(1) / 64, 0, 0);
	sim_set_data(path, strlen(path));
	sim_send_call();
}

static void run_other_call(uint64_t choice, const struct context *context)
{
	static const char *const paths[] = { "", "class/infiniband",
					     "class/infiniband/rxe0/node_guid",
					     "devices/pci8000:00/8000:00:01.0", "rdma_cm" };
	const struct nlmsghdr dump = { sizeof(dump),
				       RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
				       NLM_F_REQUEST | NLM_F_DUMP, 0, 0 };
	const enum vrdma_opcode opcode = choice % VRDMA_OP_COUNT;

	if (opcode == VRDMA_OP_SYSFS_LIST || opcode == VRDMA_OP_SYSFS_READ ||
	    opcode == VRDMA_OP_OPEN) {
		send_path(opcode, paths[take_integer(1) % (sizeof(paths) / sizeof(*paths))]);
	} else if (opcode == VRDMA_OP_NETLINK_SEND) {
		sim_begin_call(opcode, take_integer(1) % 16, 0, 0, 0);
		sim_set_data(&dump, sizeof(dump));
		sim_send_call();
	} else if (opcode == VRDMA_OP_MMAP) {
		sim_run_call(opcode, sim_get_fd(context), 0, take_integer(1) * SIM_PAGE_SIZE,
			     PROT_WRITE);
	} else if (opcode >= VRDMA_OP_IOCTL && opcode <= VRDMA_OP_READ) {
		sim_run_syscall(opcode, take_integer(1) % 16, context->scratch, take_integer(2));
	} else {
		sim_run_call(opcode, take_integer(1) % 16, take_integer(1) * SIM_PAGE_SIZE, 0, 0);
	}
}

static void run_guest_step(struct context *contexts)
{
	struct mlx5_ib_create_cq payload = { SIM_SCATTERED, SIM_HEAP, .cqe_size = 64 };
	const uint64_t choice = take_integer(1), operand = take_integer(1);
	struct context *context = &contexts[choice & 1];
	struct ib_uverbs_query_port_resp port;

	context->transport = choice & 2 ? TRANSPORT_WRITE : TRANSPORT_METHOD;
	switch (choice / 4 % 8) {
	case 0:
		query_port(context, 1, &port);
		break;
	case 1:
		reg_mr(context, choice & 1, choice & 32 ? SIM_SCATTERED : SIM_HEAP,
		       operand * SIM_PAGE_SIZE, ACCESS_WRITE);
		break;
	case 2:
		create_channel(context);
		break;
	case 3:
		create_cq(context, &(struct cq_init){ .entries = 100, .channel = operand % 16 },
			  choice & 1 ? UHW_IN(payload) : NULL);
		break;
	case 4:
		destroy_object(context, choice & 32 ? UVERBS_OBJECT_CQ : UVERBS_OBJECT_MR,
			       operand % 8);
		break;
	default:
		run_other_call(operand, context);
	}
}

/* The simulated driver cannot use the rings afterwards, so this is an input's last step. */
static void corrupt_rings(void)
{
	struct vring_used_elem used;

	sim.vmm.queues[VRDMA_QUEUE_EVENTS].ring.desc[0] =
		(struct vring_desc){ SIM_EVENT_BUFFER, SIM_PAGE_SIZE, VRING_DESC_F_WRITE, 0 };
	for (enum vrdma_queue queue = 0; queue < VRDMA_QUEUE_COUNT; queue++) {
		vmm_post_chain(&sim.vmm, queue, 0);
		edit_bytes(sim.vmm.queues[queue].ring.desc, 2 * sizeof(struct vring_desc));
		edit_bytes(sim.vmm.queues[queue].ring.desc, RING_SIZE);
		vmm_kick(&sim.vmm, queue);
	}
	vmm_wait_for_used(&sim.vmm, VRDMA_QUEUE_CALLS, &used, 1);
}

static void launch_backend(const uint8_t *data, size_t size)
{
	input.data = data;
	input.size = size;
	sim = (struct sim_guest){ .vmm = { .snapshot = sim_get_snapshot(), .ram_size = RAM_SIZE },
				  .run_size = SIM_PAGE_SIZE };
	vmm_launch(&sim.vmm);
}

static void require_clean_exit(int descriptor_count)
{
	vmm_disconnect(&sim.vmm);
	sim.vmm.ram = NULL;
	require_no_resources(&sim.vmm.final_usage);
	REQUIRE(count_open_descriptors() == descriptor_count);
}

void fuzz_queue(const uint8_t *data, size_t size)
{
	const int descriptor_count = (sim_get_snapshot(), count_open_descriptors());
	struct context contexts[2];
	uint64_t ending;

	launch_backend(data, size);
	vmm_negotiate(&sim.vmm);
	sim_start_session();
	for (size_t i = 0; i < 2; i++) {
		contexts[i] = sim_open_context(i ? MLX5 : RXE0);
		REQUIRE(alloc_pd(&contexts[i]) == (int)i);
	}
	ending = take_integer(1);
	sim.edit_request = edit_request;
	for (size_t step = 0; step < MIN(ending / 4, MAX_STEPS); step++)
		run_guest_step(contexts);
	if (ending & 1)
		REQUIRE(!eventfd_write(sim.vmm.revoke_fd, 1));
	if (ending & 2)
		corrupt_rings();

	/* No guest may end the connection: each message of a stop is still answered. */
	vmm_stop_queues(&sim.vmm);
	REQUIRE(sim_host.object_count == 0);
	require_clean_exit(descriptor_count);
}

/* Gives a message the payload and descriptor that a real front end would. */
static void fill_message(struct vhost_user_message *message, uint32_t index)
{
	const uint64_t rings = SIM_FRONTEND_BASE + index * SIM_PAGE_SIZE;
	union vhost_user_payload *payload = &message->payload;

	message->header.size = sizeof(payload->u64);
	payload->state.index = index;
	switch (message->header.request) {
	case VHOST_USER_SET_FEATURES:
	case VHOST_USER_SET_PROTOCOL_FEATURES:
		payload->u64 = UINT64_MAX;
		break;
	case VHOST_USER_SET_VRING_NUM:
	case VHOST_USER_SET_VRING_ENABLE:
		payload->state.value = SIM_QUEUE_SIZE;
		break;
	case VHOST_USER_SET_VRING_ADDR:
		payload->address =
			(struct vhost_user_vring_address){ index,       0,           rings,
							   rings + 512, rings + 256, 0 };
		message->header.size = sizeof(payload->address);
		break;
	case VHOST_USER_ADD_MEM_REG:
	case VHOST_USER_REM_MEM_REG:
		payload->memory.region =
			(struct vhost_user_region){ 0, RAM_SIZE, SIM_FRONTEND_BASE, 0 };
		message->header.size = sizeof(payload->memory);
		message->fd = sim.vmm.ram_fd;
		break;
	case VHOST_USER_SET_VRING_KICK:
	case VHOST_USER_SET_VRING_CALL:
	case VHOST_USER_SET_VRING_ERR:
		message->fd = sim.vmm.queues[index].kick_fd;
		break;
	case VHOST_USER_SET_VRING_BASE:
	case VHOST_USER_GET_VRING_BASE:
		break;
	default:
		message->header.size = 0;
	}
}

/* Returns false once the backend has ended the connection. */
static bool run_frontend_step(void)
{
	static const uint8_t requests[] = { 1,  2,  3,  8,  9,  10, 11, 12, 13,
					    14, 15, 16, 18, 21, 36, 37, 38, 44 };
	const uint64_t choice = take_integer(1), variation = take_integer(1);
	const int fds[] = { -1, sim.vmm.ram_fd, sim.vmm.queues[0].call_fd, sim.vmm.revoke_fd };
	struct vhost_user_message message = {
		.header = { requests[choice / 2 % sizeof(requests)],
			    VHOST_USER_VERSION | VHOST_USER_NEED_REPLY, 0 },
		.fd = -1
	};

	fill_message(&message, choice & 1);
	if (variation & 1)
		edit_bytes(&message.payload, message.header.size);
	if (variation & 2)
		message.fd = fds[variation / 4 % 4];
	if (variation & 16)
		vmm_kick(&sim.vmm, VRDMA_QUEUE_CALLS);
	if (variation < 0xf0)
		return vmm_send_message(&sim.vmm, message.header.request, &message.payload,
					message.header.size, message.fd) != -1;

	/* The stream may then end in the middle of a message. */
	edit_bytes(&message.header, sizeof(message.header));
	vhost_user_send_bytes(sim.vmm.socket_fd, &message.header, sizeof(message.header),
			      message.fd);
	vhost_user_send_bytes(sim.vmm.socket_fd, input.data, input.size, -1);
	return false;
}

void fuzz_messages(const uint8_t *data, size_t size)
{
	const int descriptor_count = (sim_get_snapshot(), count_open_descriptors());
	uint64_t stage;

	launch_backend(data, size);
	stage = take_integer(1) % 3;
	if (stage >= 1)
		vmm_negotiate(&sim.vmm);
	if (stage == 2) {
		struct context context;

		sim_start_session();
		context = sim_open_context(RXE0);
		REQUIRE(reg_mr(&context, alloc_pd(&context), SIM_HEAP, 1, ACCESS_WRITE) >= 0);
	}
	for (size_t step = 0; step < MAX_STEPS && input.size && run_frontend_step(); step++)
		continue;
	require_clean_exit(descriptor_count);
}
