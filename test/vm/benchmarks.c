/* SPDX-License-Identifier: MIT */
/* The benchmarks of vhost-user-rdma, on the real CPU, with a simulated guest. */
#include "bench/bench.h"

#include "sim_guest.h"

#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>

enum {
	/* 4 GiB is then 32,768 extents, which the default vm.max_map_count can map. */
	RUN_SIZE = 128 << 10,
	SMALL_REGION_SIZE = 64 << 20
};

static struct context context;
static struct ib_uverbs_alloc_pd_resp pd;

static void send_request(void *argument)
{
	const struct request *request = argument;

	CHECK(!sim_run_syscall(VRDMA_OP_IOCTL, sim_get_fd(&context), request->address,
			       RDMA_VERBS_IOCTL));
}

static void run_command(uint32_t command, struct buffer input, struct buffer output)
{
	struct request request;

	request_init_command(&request, &context, command, input, output, NULL);
	send_request(&request);
	if (output.size)
		memcpy(output.data, request.outputs[0].view, output.size);
}

/* The backend's threads are idle during other benchmarks, and end with the process. */
static void boot_once(void)
{
	struct ib_uverbs_alloc_pd command = { 0 };
	struct request request;

	if (sim.vmm.ram)
		return;
	sim.vmm.snapshot = embedder.snapshot;
	sim.vmm.ram_size = SIM_USER_END + 4 * GIB;
	sim.run_size = RUN_SIZE;
	sim_boot();
	context = sim_open_node(fixture_devices[RXE0].node, fixture_devices[RXE0].driver_id);
	request_init_method(&request, &context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT);
	send_request(&request);
	run_command(CMD(ALLOC_PD), BUFFER(command), BUFFER(pd));
}

static void send_nop(void *unused)
{
	(void)unused;
	CHECK(!sim_run_call(VRDMA_OP_NOP, 0, 0, 0, 0));
}

static double time_empty_round_trip(void)
{
	boot_once();
	return time_operation(send_nop, NULL);
}

static double time_verb(void)
{
	struct ib_uverbs_query_port command = { .port_num = 1 };
	struct ib_uverbs_query_port_resp response = { 0 };
	struct request request;

	boot_once();
	request_init_command(&request, &context, CMD(QUERY_PORT), BUFFER(command), BUFFER(response),
			     NULL);
	return time_operation(send_request, &request);
}

/* Returns the time to register and deregister `length` bytes, for one MiB. */
static double time_registration(uint64_t length)
{
	struct ib_uverbs_reg_mr region = { .start = SIM_SCATTERED,
					   .length = length,
					   .hca_va = SIM_SCATTERED,
					   .access_flags = ACCESS_WRITE };
	struct ib_uverbs_reg_mr_resp response = { 0 };
	struct request request;
	double start;

	boot_once();
	region.pd_handle = pd.pd_handle;
	start = get_time_ns();
	run_command(CMD(REG_MR), BUFFER(region), BUFFER(response));
	request_init_method(&request, &context, UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY);
	request_add_word(&request, UVERBS_ATTR_DESTROY_MR_HANDLE, response.mr_handle);
	send_request(&request);
	return (get_time_ns() - start) / (double)(length >> 20);
}

static double time_small_registration(void)
{
	return time_registration(SMALL_REGION_SIZE);
}

static double time_large_registration(void)
{
	return time_registration(4 * GIB);
}

const struct benchmark vm_benchmarks[] = {
	{ "vm-verb", time_verb, time_empty_round_trip },
	{ "vm-scattered-4g", time_large_registration, time_small_registration },
	{ NULL, NULL, NULL },
};
