/* SPDX-License-Identifier: MIT */
/* The calls of a well-behaved guest kernel: their results, and their round trips. */
#include "sim_tests.h"

#include <errno.h>
#include <poll.h>
#include <rdma/mlx5-abi.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

enum {
	SCATTERED_PAGES = 3 * VRDMA_MAX_CHUNK_EXTENTS + 7,
	MANY_REGIONS = 5000 /* more ids than one response holds */
};

/* Requires that `call` succeeds in `count` round trips. Its result goes to `result`. */
#define REQUIRE_ROUND_TRIPS(count, result, call)                   \
	do {                                                       \
		const uint64_t before = sim.round_trip_count;      \
                                                                   \
		(result) = (call);                                 \
		REQUIRE((result) >= 0);                            \
		REQUIRE(sim.round_trip_count - before == (count)); \
	} while (0)

static void test_round_trips(void)
{
	struct ib_uverbs_gid_entry gids[512];
	struct ib_uverbs_query_port_resp port;
	struct cq_init cq_init = { .entries = 1 };
	struct qp_init qp_init = { .type = IB_UVERBS_QPT_RC };
	struct context context;
	uint64_t gid_count;
	int result, pd, mr, cq, qp;

	sim_boot();
	context = sim_open_context(RXE0);
	REQUIRE_ROUND_TRIPS(1, result, query_port(&context, 1, &port));
	REQUIRE_ROUND_TRIPS(1, result,
			    query_gid_table(&context, BUFFER(gids), sizeof(*gids), &gid_count));
	REQUIRE_ROUND_TRIPS(1, pd, alloc_pd(&context));
	REQUIRE_ROUND_TRIPS(2, mr, reg_mr(&context, pd, SIM_HEAP, 10000, ACCESS_WRITE));
	REQUIRE_ROUND_TRIPS(2, cq_init.channel, create_channel(&context));
	REQUIRE_ROUND_TRIPS(2, cq, create_cq(&context, &cq_init, NULL));
	qp_init.pd = pd;
	qp_init.send_cq = qp_init.recv_cq = cq;
	REQUIRE_ROUND_TRIPS(2, qp, create_qp(&context, &qp_init, NULL));
	REQUIRE_ROUND_TRIPS(1, result,
			    modify_qp(&context, &(struct ib_uverbs_modify_qp){ .qp_handle = qp }));
	REQUIRE(sim.pin_count == 1);
	REQUIRE_ROUND_TRIPS(1, result, destroy_object(&context, UVERBS_OBJECT_MR, mr));
	REQUIRE(sim.pin_count == 0);
	context.transport = TRANSPORT_WRITE;
	REQUIRE_ROUND_TRIPS(1, result, query_port(&context, 1, &port));
	REQUIRE_ROUND_TRIPS(2, mr, reg_mr(&context, pd, SIM_HEAP, 10000, ACCESS_WRITE));
}

static void test_all_questions_at_once(void)
{
	struct mlx5_ib_create_cq payload = { .buf_addr = SIM_HEAP,
					     .db_addr = SIM_HEAP + 8 * SIM_PAGE_SIZE,
					     .cqe_size = 64 };
	struct cq_init init = { .entries = 100 };
	struct rdmaproxy_usage usage;
	struct context context;
	int cq;

	sim_boot();
	context = sim_open_context(MLX5);
	init.channel = create_channel(&context);
	REQUIRE_ROUND_TRIPS(2, cq, create_cq(&context, &init, UHW_IN(payload)));
	REQUIRE(sim.pin_count == 2 && sim_host.object_count == 1);
	rdmaproxy_usage(sim.vmm.proxy, &usage);
	REQUIRE(usage.refusals == 0);
	REQUIRE(destroy_object(&context, UVERBS_OBJECT_CQ, cq) == 0 && sim.pin_count == 0);

	/* The ring is pinned before the doorbell fails. */
	payload.db_addr = SIM_READ_ONLY;
	REQUIRE(create_cq(&context, &init, UHW_IN(payload)) == -EFAULT);
	REQUIRE(sim.pin_count == 0 && sim_host.object_count == 0);
}

static void test_unwritable_output(void)
{
	struct ib_uverbs_alloc_pd command = { 0 };
	struct ib_uverbs_alloc_pd_resp response;
	struct request request;
	struct context context;

	sim_boot();
	context = sim_open_context(RXE0);
	request_init_command(&request, &context, CMD(ALLOC_PD), BUFFER(command), BUFFER(response),
			     NULL);
	request.ioctl->attrs[request.ioctl->num_attrs - 1].data = SIM_READ_ONLY;
	REQUIRE(request_send(&request) == -EFAULT && sim_host.object_count == 0);
	request.ioctl->attrs[request.ioctl->num_attrs - 1].data = SIM_HEAP;
	REQUIRE(request_send(&request) == 0 && sim_host.object_count == 1);
}

static void test_no_free_descriptor(void)
{
	struct context context;

	sim_boot();
	context = sim_open_context(RXE0);
	memset(sim.is_open, true, sizeof(sim.is_open));
	REQUIRE(create_channel(&context) == -EMFILE);
}

static size_t matching_page_count;

static void count_matching_pages(const uint8_t *mirror, uint64_t length)
{
	for (uint32_t i = 0; i < length / SIM_PAGE_SIZE; i++)
		matching_page_count += !memcmp(mirror + (size_t)i * SIM_PAGE_SIZE, &i, sizeof(i));
}

static void test_scattered_pages(void)
{
	struct context context;
	int pd;

	sim_boot();
	context = sim_open_context(RXE0);
	pd = alloc_pd(&context);
	for (uint32_t i = 0; i < SCATTERED_PAGES; i++)
		memcpy(sim.vmm.ram + sim_translate_address(SIM_SCATTERED + i * SIM_PAGE_SIZE), &i,
		       sizeof(i));
	sim_host.on_register = count_matching_pages;
	REQUIRE(reg_mr(&context, pd, SIM_SCATTERED, SCATTERED_PAGES * SIM_PAGE_SIZE,
		       ACCESS_WRITE) >= 0);
	REQUIRE(matching_page_count == SCATTERED_PAGES);

	/* Only the first page of this range is mapped. */
	REQUIRE(reg_mr(&context, pd, SIM_USER_END - 1, 2, ACCESS_WRITE) == -EFAULT);
	REQUIRE(sim.pin_count == 1);
}

static void test_many_unpins(void)
{
	struct context context;
	int pd;

	sim_boot();
	context = sim_open_context(RXE0);
	pd = alloc_pd(&context);
	for (size_t i = 0; i < MANY_REGIONS; i++)
		REQUIRE(reg_mr(&context, pd, SIM_HEAP, 1, ACCESS_WRITE) >= 0);
	REQUIRE(sim_run_call(VRDMA_OP_CLOSE, sim_get_fd(&context), 0, 0, 0) == 0);
	REQUIRE(sim.pin_count > 0 && sim_host.object_count == 0);
	while (sim_get_response(0)->flags & VRDMA_RESPONSE_MORE_UNPINS)
		sim_run_call(VRDMA_OP_NOP, 0, 0, 0, 0);
	REQUIRE(sim.pin_count == 0);
}

static void test_events(void)
{
	const struct vrdma_event *event;
	struct context context;
	int channel;

	sim_boot();
	context = sim_open_context(RXE0);
	channel = create_channel(&context);
	for (size_t round = 0; round < 2; round++) {
		if (round == 0)
			REQUIRE(sim_run_syscall(VRDMA_OP_READ, channel, SIM_HEAP, 8) == -EAGAIN);
		else
			REQUIRE(!(sim_run_call(VRDMA_OP_POLL, channel, 0, 0, 0) & POLLIN));
		REQUIRE(!eventfd_write(sim_host.last_event_fd, 1));
		event = sim_wait_for_event();
		REQUIRE(event->handle_count == 1 && event->handles[0] == (uint32_t)channel);
		REQUIRE(sim_run_call(VRDMA_OP_POLL, channel, 0, 0, 0) & POLLIN);
		sim.vmm.ram[SIM_HEAP] = 0;
		REQUIRE(sim_run_syscall(VRDMA_OP_READ, channel, SIM_HEAP, 8) == 8);
		REQUIRE(sim.vmm.ram[SIM_HEAP] == 1);
	}
}

static int64_t run_path_call(enum vrdma_opcode opcode, const char *path)
{
	sim_begin_call(opcode, 0, 0, 0, 0);
	sim_set_data(path, strlen(path));
	return sim_send_call();
}

static void test_sysfs_listing(void)
{
	const struct vrdma_response *response;
	size_t count = 0;

	sim_boot();
	response = sim_get_response(0);
	REQUIRE(run_path_call(VRDMA_OP_SYSFS_LIST, "class/infiniband/rxe0/ports/1/gids") == 0);
	for (size_t offset = 0; offset < response->data_length; count++) {
		const struct vrdma_sysfs_entry *entry =
			(const void *)((const char *)(response + 1) + offset);

		REQUIRE(S_ISREG(entry->mode) && entry->name_size == 2 && !entry->target_size);
		offset += VRDMA_ALIGN(sizeof(*entry) + entry->name_size);
	}
	REQUIRE(count == FIXTURE_GIDS && response->value == 0);
	REQUIRE(run_path_call(VRDMA_OP_SYSFS_READ, "class/infiniband/rxe0/ports/1/gids/1") == 40);
	REQUIRE(!memcmp(response + 1, "0000:0000:0000:0000:0000:ffff:c000:0201\n", 40));
	REQUIRE(run_path_call(VRDMA_OP_SYSFS_READ, "class/infiniband/rxe1") == -ENOENT);
	REQUIRE(run_path_call(VRDMA_OP_SYSFS_READ, "../etc/passwd") == -ENOENT);
}

const struct sim_test call_tests[] = {
	{ "a query or modify takes one round trip, and a create at most two", test_round_trips },
	{ "one retry asks for two descriptors, a ring and a doorbell", test_all_questions_at_once },
	{ "a create whose output cannot be written is undone", test_unwritable_output },
	{ "an event file without a free descriptor leaks nothing", test_no_free_descriptor },
	{ "scattered pages reach the host in order", test_scattered_pages },
	{ "a close returns every pin, over several responses", test_many_unpins },
	{ "a blocked read or poll is followed by one event", test_events },
	{ "sysfs is listed in one call, and has only granted devices", test_sysfs_listing },
	{ NULL, NULL },
};
