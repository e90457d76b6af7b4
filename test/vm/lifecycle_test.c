/* SPDX-License-Identifier: MIT */
/* Concurrency, mappings, reset, revocation and the end of either side. */
#include "sim_tests.h"

#include "../../examples/common/proxy_setup.h"

#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	QEMU_MEMORY_SLOTS = 509,
	HUGE_PAGE_SIZE = 2 << 20
};

static uint32_t get_status_word(void)
{
	return __atomic_load_n((uint32_t *)(sim.vmm.ram + SIM_STATUS_WORD), __ATOMIC_ACQUIRE);
}

/* On mlx5, offset 0 is a doorbell page that needs no object. */
static int64_t map_page(const struct context *context)
{
	return sim_run_call(VRDMA_OP_MMAP, sim_get_fd(context), 0, SIM_PAGE_SIZE,
			    PROT_READ | PROT_WRITE);
}

/* Leaves a PD, an MR and a mapping. */
static struct context create_objects(void)
{
	const struct context context = sim_open_context(MLX5);

	REQUIRE(reg_mr(&context, alloc_pd(&context), SIM_HEAP, 1, ACCESS_WRITE) >= 0);
	REQUIRE(map_page(&context) == 0 && sim_host.object_count == 2);
	return context;
}

static sem_t call_entered, call_released;

static void block_call(void)
{
	sem_post(&call_entered);
	sem_wait(&call_released);
}

/* All the slow calls are announced by one kick. */
static void test_slow_calls(void)
{
	struct ib_uverbs_query_port_resp port;
	struct vring_used_elem used;
	struct context context;

	sim_boot();
	context = sim_open_context(RXE0);
	REQUIRE(query_port(&context, 1, &port) == 0);
	sem_init(&call_entered, 0, 0);
	sem_init(&call_released, 0, 0);
	sim_host.on_query_port = block_call;
	for (size_t slot = 1; slot < SIM_SLOT_COUNT; slot++) {
		memcpy(sim_get_request(slot), sim_get_request(0), sim.request_length);
		sim_post_call(slot, sim.request_length, VRDMA_MIN_RESPONSE_SIZE);
	}
	vmm_kick(&sim.vmm, VRDMA_QUEUE_CALLS);
	for (size_t slot = 1; slot < SIM_SLOT_COUNT; slot++)
		sem_wait(&call_entered);

	REQUIRE(reg_mr(&context, alloc_pd(&context), SIM_HEAP, 1, ACCESS_WRITE) >= 0);
	for (size_t slot = 1; slot < SIM_SLOT_COUNT; slot++) {
		sem_post(&call_released);
		REQUIRE(vmm_wait_for_used(&sim.vmm, VRDMA_QUEUE_CALLS, &used, SIM_TIMEOUT_MS));
		REQUIRE(used.id != 0 && sim_get_response(used.id / 2)->result == 0);
	}
}

static void test_reset(void)
{
	struct rdmaproxy_usage usage;
	struct context context;

	sim_boot();
	context = create_objects();
	REQUIRE(get_status_word() != VRDMA_STATUS_STOPPED);
	vmm_stop_queues(&sim.vmm);
	rdmaproxy_usage(sim.vmm.proxy, &usage);
	require_no_resources(&usage);
	REQUIRE(get_status_word() == VRDMA_STATUS_STOPPED);

	/* After a pause the old handles are dead, and the front end still has the mapping. */
	vmm_start_queues(&sim.vmm);
	REQUIRE(alloc_pd(&context) == -EIO && sim.vmm.mapping_count == 1);
	vmm_stop_queues(&sim.vmm);
	sim_start_session();
	REQUIRE(sim.vmm.mapping_count == 0 && alloc_pd(&context) == -EBADF);
	create_objects();
}

static void test_disconnection(void)
{
	sim_boot();
	create_objects();
	REQUIRE(finish_backend() == 0);
}

static void test_mapping_holds_file(void)
{
	struct context context;

	sim_boot();
	context = create_objects();
	REQUIRE(sim_run_call(VRDMA_OP_CLOSE, sim_get_fd(&context), 0, 0, 0) == 0);
	REQUIRE(sim_host.object_count == 2 && sim.pin_count == 1);
	REQUIRE(sim_run_call(VRDMA_OP_MUNMAP, 0, 0, 0, 0) == 0);
	REQUIRE(sim_host.object_count == 0 && sim.pin_count == 0 && sim.vmm.mapping_count == 0);
	REQUIRE(sim_run_call(VRDMA_OP_MUNMAP, 0, 0, 0, 0) == -EINVAL);
}

static void test_mapping_limit(void)
{
	struct context context;
	int64_t offset, count = 0;

	sim_boot();
	context = sim_open_context(MLX5);
	REQUIRE(sim_run_call(VRDMA_OP_MMAP, sim_get_fd(&context), 0, UINT64_C(1) << 40,
			     PROT_WRITE) == -ENOMEM);
	while ((offset = map_page(&context)) >= 0)
		REQUIRE(offset == count++ * SIM_PAGE_SIZE && count < QEMU_MEMORY_SLOTS);
	REQUIRE(offset == -ENOMEM && count == 448 && sim.vmm.mapping_count == count);
	require_log("448 device mappings exist");
	REQUIRE(sim_run_call(VRDMA_OP_MUNMAP, 0, 7 * SIM_PAGE_SIZE, 0, 0) == 0);
	REQUIRE(map_page(&context) == 7 * SIM_PAGE_SIZE);
}

/* QEMU would crash on a SHMEM_MAP that it finds after the device has stopped. */
static void test_reset_during_mmap(void)
{
	struct vhost_user_message message;
	struct context context;

	sim.vmm.is_channel_manual = true;
	sim_boot();
	context = sim_open_context(MLX5);
	sim_begin_call(VRDMA_OP_MMAP, sim_get_fd(&context), 0, SIM_PAGE_SIZE, PROT_WRITE);
	sim_post_call(0, sim.request_length, VRDMA_MIN_RESPONSE_SIZE);
	vmm_kick(&sim.vmm, VRDMA_QUEUE_CALLS);
	REQUIRE(poll(&(struct pollfd){ sim.vmm.channel_fd, POLLIN, 0 }, 1, SIM_TIMEOUT_MS) == 1);
	vmm_stop_queues(&sim.vmm);
	REQUIRE(sim_get_response(0)->result == -EIO);
	REQUIRE(!vhost_user_receive(sim.vmm.channel_fd, &message));
	REQUIRE(message.header.request > UINT8_MAX && message.header.flags == VHOST_USER_VERSION);
	close(message.fd);
}

/* The guest leaves a call unfinished, which must not delay the revocation. */
static void test_revocation(void)
{
	struct context context;

	sim_boot();
	context = create_objects();
	REQUIRE(sim_run_call(VRDMA_OP_IOCTL, sim_get_fd(&context), SIM_HEAP, RDMA_VERBS_IOCTL, 0) ==
		0);
	REQUIRE(sim_get_response(0)->flags & VRDMA_RESPONSE_RETRY);
	REQUIRE(!revoke_device(sim.vmm.proxy, "mlx5_0"));
	REQUIRE(sim_wait_for_event()->flags & VRDMA_EVENT_DEVICE_REMOVED);
	REQUIRE(sim_host.object_count == 0);
	REQUIRE(sim.vmm.mapping_count == 1 && sim.vmm.memfd_mapping_count == 1);
	REQUIRE(alloc_pd(&context) < 0 && sim.pin_count == 0);
	REQUIRE(sim_run_call(VRDMA_OP_MUNMAP, 0, 0, 0, 0) == 0 && sim.vmm.mapping_count == 0);
}

static void test_hugetlb_ram(void)
{
	sim.vmm.memfd_flags = MFD_HUGETLB;
	sim.vmm.ram_size = HUGE_PAGE_SIZE;
	vmm_launch(&sim.vmm);
	vmm_negotiate(&sim.vmm);
	require_log("use -object memory-backend-memfd,share=on without hugetlb=on");
	REQUIRE(finish_backend() == -EMEDIUMTYPE);
}

const struct sim_test lifecycle_tests[] = {
	{ "calls that block on the host delay no other", test_slow_calls },
	{ "a reset destroys every object before it is acknowledged", test_reset },
	{ "the front end's exit destroys every object", test_disconnection },
	{ "a mapping holds its file open", test_mapping_holds_file },
	{ "device mappings stay below QEMU's memory slots", test_mapping_limit },
	{ "a reset cancels a mapping request that QEMU has not read", test_reset_during_mmap },
	{ "revocation replaces mappings, and waits for no guest", test_revocation },
	{ "hugetlb RAM is refused with the remedy", test_hugetlb_ram },
	{ NULL, NULL },
};
