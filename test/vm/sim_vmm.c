/* SPDX-License-Identifier: MIT */
/* The messages are in the order of QEMU's vhost_dev_start() and vhost_dev_stop(). */
#include "sim_vmm.h"

#include "../../examples/vhost-user-rdma/backend/server.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	MAPPING_LIMIT = 60000 /* the backend's default, with the kernel's vm.max_map_count */
};

const char program_name[] = "backend";

void abort_at(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
	abort();
}

static void *run_backend(void *argument)
{
	/* With --sysfs, the nodes of /dev/infiniband need not exist. */
	const struct proxy_options options = { .sysfs = "fixture",
					       .limits[RDMAPROXY_QUOTA_MAPPINGS] = MAPPING_LIMIT };
	struct sim_vmm *vmm = argument;
	struct backend_server *server = server_create(&options, vmm->snapshot);

	vmm->proxy = server_get_proxy(server);
	vmm->backend_result = server_run(server, vmm->backend_socket_fd, -1, vmm->revoke_fd);
	rdmaproxy_usage(vmm->proxy, &vmm->final_usage);
	server_destroy(server);
	close(vmm->backend_socket_fd);
	return NULL;
}

static void *answer_channel(void *argument)
{
	struct sim_vmm *vmm = argument;
	struct vhost_user_message message;
	struct stat status;

	while (!vhost_user_receive(vmm->channel_fd, &message)) {
		if (message.header.request == VHOST_USER_BACKEND_SHMEM_MAP) {
			REQUIRE(!fstat(message.fd, &status));
			vmm->memfd_mapping_count += S_ISREG(status.st_mode);
			vmm->mapping_count++;
		} else if (message.header.request == VHOST_USER_BACKEND_SHMEM_UNMAP) {
			vmm->mapping_count--;
		}
		replace_fd(&message.fd, -1);
		if (!(message.header.flags & VHOST_USER_NEED_REPLY))
			continue;
		message.header.flags = VHOST_USER_VERSION | VHOST_USER_REPLY;
		message.header.size = sizeof(message.payload.u64);
		message.payload.u64 = 0;
		vhost_user_send(vmm->channel_fd, &message);
	}
	return NULL;
}

void vmm_launch(struct sim_vmm *vmm)
{
	int sockets[2];

	vmm->ram_fd = memfd_create("ram", MFD_CLOEXEC | vmm->memfd_flags);
	REQUIRE(vmm->ram_fd >= 0 && !ftruncate(vmm->ram_fd, (off_t)vmm->ram_size));
	vmm->ram = mmap(NULL, vmm->ram_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE,
			vmm->ram_fd, 0);
	REQUIRE(vmm->ram != MAP_FAILED);
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets));
	vmm->socket_fd = sockets[0];
	vmm->backend_socket_fd = sockets[1];
	vmm->channel_fd = -1;
	vmm->revoke_fd = eventfd(0, EFD_CLOEXEC);
	for (size_t i = 0; i < VRDMA_QUEUE_COUNT; i++) {
		vmm->queues[i].kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		vmm->queues[i].call_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
		vring_init(&vmm->queues[i].ring, SIM_QUEUE_SIZE, vmm->ram + i * SIM_PAGE_SIZE,
			   VRING_USED_ALIGN_SIZE);
	}
	REQUIRE(!pthread_create(&vmm->backend_thread, NULL, run_backend, vmm));
}

int vmm_disconnect(struct sim_vmm *vmm)
{
	close(vmm->socket_fd);
	REQUIRE(!pthread_join(vmm->backend_thread, NULL));
	if (vmm->channel_fd >= 0 && !vmm->is_channel_manual)
		REQUIRE(!pthread_join(vmm->channel_thread, NULL));
	replace_fd(&vmm->channel_fd, -1);
	for (size_t i = 0; i < VRDMA_QUEUE_COUNT; i++) {
		close(vmm->queues[i].kick_fd);
		close(vmm->queues[i].call_fd);
	}
	close(vmm->revoke_fd);
	close(vmm->ram_fd);
	munmap(vmm->ram, vmm->ram_size);
	return vmm->backend_result;
}

int64_t vmm_send_message(struct sim_vmm *vmm, uint32_t request, const void *payload, size_t size,
			 int fd)
{
	struct vhost_user_message message = {
		.header = { request, VHOST_USER_VERSION | VHOST_USER_NEED_REPLY, size }, .fd = fd
	};

	if (size)
		memcpy(&message.payload, payload, size);
	if (vhost_user_send(vmm->socket_fd, &message) ||
	    vhost_user_receive(vmm->socket_fd, &message))
		return -1;
	REQUIRE(message.header.request == request && message.header.flags & VHOST_USER_REPLY);
	return (int64_t)message.payload.u64;
}

static int64_t send_u64(struct sim_vmm *vmm, uint32_t request, uint64_t value, int fd)
{
	return vmm_send_message(vmm, request, &value, sizeof(value), fd);
}

static int64_t send_state(struct sim_vmm *vmm, uint32_t request, uint32_t index, uint64_t value)
{
	return send_u64(vmm, request, value << 32 | index, -1);
}

void vmm_negotiate(struct sim_vmm *vmm)
{
	const union vhost_user_payload ram = { .memory.region = { 0, vmm->ram_size,
								  SIM_FRONTEND_BASE, 0 } };
	const int64_t features = vmm_send_message(vmm, VHOST_USER_GET_FEATURES, NULL, 0, -1);
	const int64_t protocol_features =
		vmm_send_message(vmm, VHOST_USER_GET_PROTOCOL_FEATURES, NULL, 0, -1);
	int sockets[2];

	REQUIRE(!send_u64(vmm, VHOST_USER_SET_PROTOCOL_FEATURES, protocol_features, -1));
	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets));
	REQUIRE(!vmm_send_message(vmm, VHOST_USER_SET_BACKEND_REQ_FD, NULL, 0, sockets[1]));
	close(sockets[1]);
	vmm->channel_fd = sockets[0];
	if (!vmm->is_channel_manual)
		REQUIRE(!pthread_create(&vmm->channel_thread, NULL, answer_channel, vmm));
	REQUIRE(!send_u64(vmm, VHOST_USER_SET_FEATURES, features, -1));
	REQUIRE(!vmm_send_message(vmm, VHOST_USER_ADD_MEM_REG, &ram, sizeof(ram.memory),
				  vmm->ram_fd));
}

static uint64_t get_frontend_address(const struct sim_vmm *vmm, const void *pointer)
{
	return SIM_FRONTEND_BASE + ((const uint8_t *)pointer - vmm->ram);
}

void vmm_start_queues(struct sim_vmm *vmm)
{
	memset(vmm->ram, 0, VRDMA_QUEUE_COUNT * SIM_PAGE_SIZE);
	for (uint32_t i = 0; i < VRDMA_QUEUE_COUNT; i++) {
		struct sim_queue *queue = &vmm->queues[i];
		const struct vhost_user_vring_address address = {
			.index = i,
			.descriptors = get_frontend_address(vmm, queue->ring.desc),
			.used = get_frontend_address(vmm, queue->ring.used),
			.available = get_frontend_address(vmm, queue->ring.avail),
		};

		queue->next_used = 0;
		REQUIRE(!send_state(vmm, VHOST_USER_SET_VRING_NUM, i, SIM_QUEUE_SIZE));
		REQUIRE(!send_state(vmm, VHOST_USER_SET_VRING_BASE, i, 0));
		REQUIRE(!vmm_send_message(vmm, VHOST_USER_SET_VRING_ADDR, &address, sizeof(address),
					  -1));
		REQUIRE(!send_u64(vmm, VHOST_USER_SET_VRING_KICK, i, queue->kick_fd));
		REQUIRE(!send_u64(vmm, VHOST_USER_SET_VRING_CALL, i, queue->call_fd));
	}
	for (uint32_t i = 0; i < VRDMA_QUEUE_COUNT; i++)
		REQUIRE(!send_state(vmm, VHOST_USER_SET_VRING_ENABLE, i, 1));
}

void vmm_stop_queues(struct sim_vmm *vmm)
{
	for (uint32_t i = 0; i < VRDMA_QUEUE_COUNT; i++)
		REQUIRE(!send_state(vmm, VHOST_USER_SET_VRING_ENABLE, i, 0));
	for (uint32_t i = 0; i < VRDMA_QUEUE_COUNT; i++)
		REQUIRE(send_state(vmm, VHOST_USER_GET_VRING_BASE, i, 0) >= 0);
}

void vmm_post_chain(struct sim_vmm *vmm, enum vrdma_queue queue, uint16_t head)
{
	struct vring_avail *available = vmm->queues[queue].ring.avail;

	available->ring[available->idx % SIM_QUEUE_SIZE] = head;
	__atomic_store_n(&available->idx, available->idx + 1, __ATOMIC_RELEASE);
}

void vmm_kick(struct sim_vmm *vmm, enum vrdma_queue queue)
{
	REQUIRE(!eventfd_write(vmm->queues[queue].kick_fd, 1));
}

bool vmm_wait_for_used(struct sim_vmm *vmm, enum vrdma_queue index, struct vring_used_elem *used,
		       int timeout_ms)
{
	struct sim_queue *queue = &vmm->queues[index];
	eventfd_t value;

	while (__atomic_load_n(&queue->ring.used->idx, __ATOMIC_ACQUIRE) == queue->next_used) {
		if (poll(&(struct pollfd){ queue->call_fd, POLLIN, 0 }, 1, timeout_ms) == 0)
			return false;
		eventfd_read(queue->call_fd, &value);
	}
	*used = queue->ring.used->ring[queue->next_used++ % SIM_QUEUE_SIZE];
	return true;
}
