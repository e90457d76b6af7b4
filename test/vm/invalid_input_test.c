/* SPDX-License-Identifier: MIT */
/* Malformed descriptor chains, requests, page lists and vhost-user messages. */
#include "sim_tests.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
	NEXT = VRING_DESC_F_NEXT,
	WRITE = VRING_DESC_F_WRITE,
	REQUEST_SIZE = sizeof(struct vrdma_request),
	RESPONSE_SIZE = VRDMA_MIN_RESPONSE_SIZE,
	BUFFER_ADDRESS = SIM_CALL_BUFFERS
};

static void test_descriptor_chains(void)
{
	const struct vring_desc request = { BUFFER_ADDRESS, REQUEST_SIZE, NEXT, 1 };
	const struct vring_desc response = { SIM_HEAP, RESPONSE_SIZE, WRITE, 0 };
	const struct vring_desc chains[][2] = {
		{ { sim.vmm.ram_size, REQUEST_SIZE, NEXT, 1 }, response },
		{ { UINT64_MAX - 7, REQUEST_SIZE, NEXT, 1 }, response },
		{ request, { sim.vmm.ram_size - RESPONSE_SIZE + 1, RESPONSE_SIZE, WRITE, 0 } },
		{ { BUFFER_ADDRESS, REQUEST_SIZE, NEXT, SIM_QUEUE_SIZE }, response },
		{ { BUFFER_ADDRESS, REQUEST_SIZE, NEXT, 0 }, response },
		{ { BUFFER_ADDRESS, REQUEST_SIZE, NEXT | VRING_DESC_F_INDIRECT, 1 }, response },
		{ { SIM_HEAP, RESPONSE_SIZE, NEXT | WRITE, 1 }, { BUFFER_ADDRESS, 8, 0, 0 } },
		{ { BUFFER_ADDRESS, VRDMA_MAX_MESSAGE_SIZE + 1, NEXT, 1 }, response },
		{ request, { SIM_HEAP, RESPONSE_SIZE - 1, WRITE, 0 } },
	};
	struct vring_used_elem used;

	sim_boot();
	for (size_t i = 0; i < sizeof(chains) / sizeof(*chains); i++) {
		sim_begin_call(VRDMA_OP_NOP, 0, 0, 0, 0);
		memcpy(sim.vmm.queues[VRDMA_QUEUE_CALLS].ring.desc, chains[i], sizeof(chains[i]));
		vmm_post_chain(&sim.vmm, VRDMA_QUEUE_CALLS, 0);
		vmm_kick(&sim.vmm, VRDMA_QUEUE_CALLS);
		REQUIRE(vmm_wait_for_used(&sim.vmm, VRDMA_QUEUE_CALLS, &used, SIM_TIMEOUT_MS));
		REQUIRE(used.id == 0 && used.len == 0);
		REQUIRE(sim_send_call() == 0);
	}
	require_log("descriptor chain 0 has a buffer outside RAM");
}

static void test_corrupt_ring(void)
{
	struct vring_used_elem used;

	sim_boot();
	vmm_post_chain(&sim.vmm, VRDMA_QUEUE_CALLS, SIM_QUEUE_SIZE);
	sim_post_call(0, sim.request_length, RESPONSE_SIZE);
	vmm_kick(&sim.vmm, VRDMA_QUEUE_CALLS);
	vmm_stop_queues(&sim.vmm);
	REQUIRE(!vmm_wait_for_used(&sim.vmm, VRDMA_QUEUE_CALLS, &used, 0));
	sim_start_session();
}

static int64_t send_record(const struct vrdma_record *record, size_t size)
{
	sim_begin_call(VRDMA_OP_NOP, 0, 0, 0, 0);
	memcpy(sim_get_request(0) + 1, record, sizeof(*record));
	sim.request_length += size;
	return sim_send_call();
}

static void test_requests(void)
{
	const size_t size = sizeof(struct vrdma_record);
	struct context context;

	sim_boot();
	context = sim_open_context(RXE0);
	REQUIRE(send_record(&(struct vrdma_record){ 0 }, size) == 0);
	REQUIRE(send_record(&(struct vrdma_record){ 0 }, size - 1) == -EBADMSG);
	REQUIRE(send_record(&(struct vrdma_record){ .data_length = UINT32_MAX }, size) == -EBADMSG);
	REQUIRE(send_record(&(struct vrdma_record){ .range.length = 8 }, size) == -EBADMSG);
	REQUIRE(send_record(&(struct vrdma_record){ .error = 1 }, size) == -EBADMSG);
	REQUIRE(send_record(&(struct vrdma_record){ .error = RDMAPROXY_RETRY }, size) == -EBADMSG);
	REQUIRE(send_record(&(struct vrdma_record){ .type = VRDMA_RECORD_UNPIN }, size) ==
		-EBADMSG);
	REQUIRE(sim_run_call(VRDMA_OP_COUNT, 0, 0, 0, 0) == -EOPNOTSUPP);
	REQUIRE(sim_run_call(VRDMA_OP_POLL, VRDMA_NO_HANDLE, 0, 0, 0) == -EBADF);
	REQUIRE(sim_run_call(VRDMA_OP_CLOSE, VRDMA_MAX_HANDLES, 0, 0, 0) == -EBADF);
	for (size_t i = 0; i < 2; i++) {
		sim_begin_call(VRDMA_OP_OPEN, i ? VRDMA_MAX_HANDLES : sim_get_fd(&context), 0, 0,
			       0);
		sim_set_data("uverbs0", strlen("uverbs0"));
		REQUIRE(sim_send_call() == -EBADF);
	}
}

static int64_t send_hello(uint64_t version, uint64_t status_address)
{
	return sim_run_call(VRDMA_OP_HELLO, 0, version, SIM_PAGE_SIZE, status_address);
}

static void test_hello(void)
{
	vmm_launch(&sim.vmm);
	vmm_negotiate(&sim.vmm);
	vmm_start_queues(&sim.vmm);
	REQUIRE(send_hello(VRDMA_VERSION + 1, SIM_STATUS_WORD) == -EPROTO);
	require_log("protocol version 2");
	REQUIRE(send_hello(VRDMA_VERSION, SIM_STATUS_WORD + 1) == -EFAULT);
	REQUIRE(send_hello(VRDMA_VERSION, sim.vmm.ram_size) == -EFAULT);
	REQUIRE(sim_run_call(VRDMA_OP_GET_NODE, 0, 0, 0, 0) == -EIO);
	REQUIRE(send_hello(VRDMA_VERSION, SIM_STATUS_WORD) == 0);
	REQUIRE(send_hello(VRDMA_VERSION, SIM_HEAP) == -EBUSY);
}

static struct {
	uint64_t next, extent_count;
	struct vrdma_extent extent;
} replacement_chunk;

static void replace_chunk(struct vrdma_request *request, size_t *length)
{
	(void)request, (void)length;
	memcpy(sim.vmm.ram + SIM_CHUNKS, &replacement_chunk, sizeof(replacement_chunk));
}

static void test_page_lists(void)
{
	const uint64_t page = SIM_PAGE_SIZE, end = sim.vmm.ram_size;
	const __typeof__(replacement_chunk) chunks[] = {
		{ 0, 1, { end - page, 2 * page } },
		{ 0, 1, { -page, 2 * page } },
		{ 0, 1, { SIM_HEAP + 1, 2 * page } },
		{ end - 8, 1, { SIM_HEAP, page } },
		{ SIM_CHUNKS, 1, { SIM_HEAP, 0 } },
		{ SIM_CHUNKS, 0, { SIM_HEAP, 2 * page } },
		{ 0, VRDMA_MAX_CHUNK_EXTENTS + 1, { SIM_HEAP, 2 * page } },
	};
	struct context context;
	int pd;

	sim_boot();
	context = sim_open_context(RXE0);
	pd = alloc_pd(&context);
	sim.edit_request = replace_chunk;
	for (size_t i = 0; i < sizeof(chunks) / sizeof(*chunks); i++) {
		replacement_chunk = chunks[i];
		REQUIRE(reg_mr(&context, pd, SIM_HEAP, 2 * page, ACCESS_WRITE) == -EFAULT);
		REQUIRE(sim.pin_count == 0 && sim_host.object_count == 1);
	}
}

/* QEMU reports other devices' memory too, and the guest knows its physical address. */
static void test_device_region(void)
{
	const union vhost_user_payload payload = {
		.memory.region = { .guest_address = sim.vmm.ram_size, .size = SIM_PAGE_SIZE }
	};
	const int fd = open("/dev/zero", O_RDWR | O_CLOEXEC);
	struct context context;
	int pd;

	sim_boot();
	context = sim_open_context(RXE0);
	pd = alloc_pd(&context);
	REQUIRE(!vmm_send_message(&sim.vmm, VHOST_USER_ADD_MEM_REG, &payload,
				  sizeof(payload.memory), fd));
	close(fd);
	replacement_chunk =
		(__typeof__(replacement_chunk)){ 0, 1, { sim.vmm.ram_size, SIM_PAGE_SIZE } };
	sim.edit_request = replace_chunk;
	REQUIRE(reg_mr(&context, pd, SIM_HEAP, 1, ACCESS_WRITE) == -EFAULT);
}

/* The guest chooses the addresses, and QEMU would abort if the backend then disconnected. */
static void test_rings_outside_ram(void)
{
	const struct vhost_user_vring_address address = { .descriptors = SIM_FRONTEND_BASE - 16 };
	const uint32_t enable[] = { VRDMA_QUEUE_CALLS, 1 };

	sim_boot();
	REQUIRE(!vmm_send_message(&sim.vmm, VHOST_USER_SET_VRING_ADDR, &address, sizeof(address),
				  -1));
	REQUIRE(!vmm_send_message(&sim.vmm, VHOST_USER_SET_VRING_ENABLE, enable, sizeof(enable),
				  -1));
	require_log("not in shared memory");
	vmm_stop_queues(&sim.vmm);
	sim_start_session();
}

static void test_region_past_file(void)
{
	const union vhost_user_payload payload = {
		.memory.region = { .size = sim.vmm.ram_size, .file_offset = SIM_PAGE_SIZE }
	};

	vmm_launch(&sim.vmm);
	REQUIRE(vmm_send_message(&sim.vmm, VHOST_USER_ADD_MEM_REG, &payload, sizeof(payload.memory),
				 sim.vmm.ram_fd) == -1);
	REQUIRE(finish_backend() == -EINVAL);
}

const struct sim_test invalid_input_tests[] = {
	{ "a malformed descriptor chain is completed empty", test_descriptor_chains },
	{ "a corrupt ring is ignored until the device is reset", test_corrupt_ring },
	{ "malformed requests and handles are refused", test_requests },
	{ "a session needs a valid version and status word", test_hello },
	{ "a malformed page list pins nothing", test_page_lists },
	{ "another device's memory is not RAM", test_device_region },
	{ "rings outside RAM keep the connection", test_rings_outside_ram },
	{ "a region past the end of its file is refused", test_region_past_file },
	{ NULL, NULL },
};
