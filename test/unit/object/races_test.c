/* SPDX-License-Identifier: MIT */
/*
 * Threads that race on one file. The fakes check each outcome, under AddressSanitizer with the
 * other tests and again under ThreadSanitizer. The choices are seeded; the schedule is not.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <linux/netlink.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_netlink.h>
#include <rdmaproxy/netlink.h>

#include "support/verbs_fixture.h"

enum {
	WORKER_COUNT = 4,
	STEPS = 3000,
	ROUNDS = 25,
	HANDLE_COUNT = 12, /* few, so that the workers collide */
	RING = 4 * PAGE
};

struct worker {
	pthread_t thread;
	struct context context;
	enum fixture_index device;
	struct rdmaproxy_file *socket;
	unsigned int seed;
	uint32_t steps;
	uint64_t memory;
	uint32_t successes;
};

static sem_t workers_started;

static uint32_t pick_random(struct worker *worker, uint32_t choices)
{
	return rand_r(&worker->seed) % choices;
}

static int dump_resources(const struct worker *worker, struct rdmaproxy_file *socket,
			  uint16_t command)
{
	struct {
		struct nlmsghdr header;
		struct nlattr attribute;
		uint32_t device;
	} request = { { sizeof(request), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command),
			NLM_F_REQUEST | NLM_F_DUMP, 0, 0 },
		      { NLA_HDRLEN + sizeof(request.device), RDMA_NLDEV_ATTR_DEV_INDEX },
		      worker->device + 1 };
	int64_t result =
		rdmaproxy_netlink_send(socket, worker->context.task, &request, sizeof(request));

	while (rdmaproxy_netlink_receive(socket, worker->context.task, &request, sizeof(request),
					 0) > 0)
		continue;
	return (int)result;
}

/* mlx5's queues have rings that could leak; rxe's have none, but can join groups. */
static int use_queue(struct worker *worker, uint32_t handle)
{
	const bool is_mlx5 = worker->device == MLX5;
	struct mlx5_ib_create_cq cq = { .buf_addr = worker->memory,
					.db_addr = worker->memory,
					.cqe_size = 64 };
	struct mlx5_ib_resize_cq resize = { .buf_addr = worker->memory, .cqe_size = 64 };
	struct mlx5_ib_create_qp qp = { .buf_addr = worker->memory,
					.db_addr = worker->memory,
					.sq_wqe_count = 128 };
	struct qp_init init = { .type = IB_UVERBS_QPT_UD, .send_cq = handle, .recv_cq = handle };
	const struct context *context = &worker->context;

	switch (pick_random(worker, 6)) {
	case 0:
		return create_cq(context, &(struct cq_init){ .entries = 1 },
				 is_mlx5 ? UHW_IN(cq) : NULL);
	case 1:
		return resize_cq(context, handle, 1 << pick_random(worker, 8),
				 is_mlx5 ? UHW_IN(resize) : NULL);
	case 2:
		return create_qp(context, &init, is_mlx5 ? UHW_IN(qp) : NULL);
	case 3:
		return send_multicast(
			context, pick_random(worker, 3) ? CMD(DETACH_MCAST) : CMD(ATTACH_MCAST),
			handle, 1);
	case 4:
		return destroy_object(context, UVERBS_OBJECT_QP, handle);
	default:
		return destroy_object(context, UVERBS_OBJECT_CQ, handle);
	}
}

static int run_random_verb(struct worker *worker)
{
	const uint16_t dumps[] = { RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_CMD_RES_MR_GET,
				   RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_CMD_RES_GET };
	struct region region = { 0, worker->memory, 1 + pick_random(worker, RING), ACCESS_WRITE };
	uint32_t handle = 1 + pick_random(worker, HANDLE_COUNT);
	struct context *context = &worker->context;
	int result;

	context->transport = pick_random(worker, TRANSPORT_COUNT);
	switch (pick_random(worker, 10)) {
	case 0:
		result = reg_mr_uhw(context, &region, NULL);
		return result > HANDLE_COUNT ? destroy_object(context, UVERBS_OBJECT_MR, result)
					     : result;
	case 1:
		return rereg_mr(context, handle, REREG_TRANSLATION | REREG_PD, &region);
	case 2:
	case 3:
		return destroy_object(context, UVERBS_OBJECT_MR, handle);
	case 4:
		return dump_resources(worker, worker->socket,
				      dumps[pick_random(worker, ARRAY_SIZE(dumps))]);
	default:
		return use_queue(worker, handle);
	}
}

/* A worker has a reference of its own to the file, and drops it when it is done. */
static void *run_worker(void *argument)
{
	struct worker *worker = argument;

	for (uint32_t i = 0; i < worker->steps; i++) {
		int result = run_random_verb(worker);

		fake_require(result >= 0 || result == -EBUSY || result == -ENOENT ||
				     result == -EINVAL || result == -EIO,
			     "a worker got errno %d", -result);
		worker->successes += result >= 0;
		if (i == worker->steps / 2)
			sem_post(&workers_started);
	}
	rdmaproxy_close(worker->socket);
	rdmaproxy_close(worker->context.file);
	return NULL;
}

/* With few cores, a thread would otherwise seldom be stopped inside a call. */
static int yield_before(struct fake_request *request)
{
	if (request->attr_count % 2)
		sched_yield();
	return 0;
}

static void yield_after(struct fake_request *request)
{
	if (request->result == 0)
		sched_yield();
}

/* Returns when a worker is halfway. */
static struct context start_race(struct worker workers[WORKER_COUNT], enum fixture_index device,
				 uint32_t steps, uint32_t round)
{
	struct context context = open_context(device, TRANSPORT_METHOD);

	ck_assert_int_eq(alloc_pd(&context), 0);
	ck_assert_int_eq(sem_init(&workers_started, 0, 0), 0);
	fake_host.before = yield_before;
	fake_host.after = yield_after;
	for (uint32_t i = 0; i < WORKER_COUNT; i++) {
		workers[i] = (struct worker){ .context = copy_context_for_task(&context, i + 1),
					      .device = device,
					      .seed = round * WORKER_COUNT + i,
					      .steps = steps,
					      .memory = guest_alloc(guest, RING,
								    i % 2 ? MEMORY_SCATTERED : 0) };
		ASSERT_OK(rdmaproxy_netlink_open(guest->proxy, &workers[i].socket));
		rdmaproxy_hold(context.file);
	}
	for (uint32_t i = 0; i < WORKER_COUNT; i++)
		ck_assert_int_eq(pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]),
				 0);
	sem_wait(&workers_started);
	return context;
}

static uint32_t finish_race(struct worker workers[WORKER_COUNT])
{
	uint32_t successes = 0;

	for (uint32_t i = 0; i < WORKER_COUNT; i++) {
		ck_assert_int_eq(pthread_join(workers[i].thread, NULL), 0);
		successes += workers[i].successes;
	}
	return successes;
}

static const enum fixture_index devices[] = { RXE0, MLX5 };

TEST_EACH(concurrent_verbs_and_dumps_keep_usage_exact, ARRAY_SIZE(devices))
{
	struct worker workers[WORKER_COUNT];

	start_race(workers, devices[_i], STEPS, 0);
	ck_assert_uint_gt(finish_race(workers), STEPS / 2);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], fake_host.objects);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_PINNED],
			  guest->counts.live_bytes);
	ck_assert_uint_eq(guest->counts.live_pins, fake_host.pins);
}

TEST_EACH(the_last_reference_closes_the_file, ARRAY_SIZE(devices))
{
	struct worker workers[WORKER_COUNT];

	for (uint32_t round = 0; round < ROUNDS; round++) {
		struct context context = start_race(workers, devices[_i], STEPS / ROUNDS, round);

		close_device(&context);
		finish_race(workers);
		ck_assert_uint_eq(fake_host.objects + fake_host.mirrors + guest->counts.live_pins,
				  0);
	}
}

static uint64_t count_live_pins(void)
{
	fake_lock();

	uint64_t pins = guest->counts.live_pins + fake_host.objects;

	fake_unlock();
	return pins;
}

/* In every second round the file may be closing just then. */
TEST_EACH(a_revocation_returns_only_after_every_unpin, ARRAY_SIZE(devices))
{
	const struct rdmaproxy_snapshot *snapshot = TAKE_SNAPSHOT(devices[_i]);
	struct worker workers[WORKER_COUNT];

	for (uint32_t round = 0; round < 2 * ROUNDS; round++) {
		ASSERT_OK(guest_start(guest, snapshot));

		struct context context =
			start_race(workers, devices[_i], round % 2 ? 8 : STEPS / ROUNDS, round);

		if (round % 2)
			close_device(&context);
		ASSERT_OK(rdmaproxy_revoke(guest->proxy, fixture_devices[devices[_i]].name));
		ck_assert_uint_eq(count_live_pins(), 0);
		finish_race(workers);
		ck_assert_uint_eq(count_live_pins(), 0);
		guest_free(guest);
		guest = guest_new();
	}
}

static atomic_bool is_done;

/* Flips random bits of another thread's request, and flips them back. */
static void *rewrite_request(void *argument)
{
	const struct request *request = argument;
	unsigned int seed = 1;

	while (!is_done) {
		uint64_t address = request->address + rand_r(&seed) % request->used;
		uint8_t bit = 1 << rand_r(&seed) % 8;
		uint8_t byte;

		for (int i = 0; i < 2; i++) {
			guest_peek(guest, address, &byte, 1);
			byte ^= bit;
			guest_poke(guest, address, &byte, 1);
			sched_yield();
		}
	}
	return NULL;
}

static void yield_to_rewriter(struct guest *reading)
{
	(void)reading;
	sched_yield();
}

TEST_EACH(a_guest_may_rewrite_its_request_during_the_call, TRANSPORT_COUNT)
{
	struct context context = open_context(MLX5, _i);
	uint64_t ring = guest_alloc(guest, RING, MEMORY_MIXED);
	struct mlx5_ib_create_cq payload = { .buf_addr = ring, .db_addr = ring, .cqe_size = 64 };
	struct context other = copy_context_for_task(&context, 1);
	struct request request = { .address = context.scratch };
	uint8_t original[PAGE];
	uint32_t successes = 0;
	pthread_t rewriter;

	/* The scratch memory keeps the request, to be sent again and again. */
	ASSERT_OK(destroy_object(&other, UVERBS_OBJECT_CQ,
				 ASSERT_OK(create_cq(&context, &(struct cq_init){ .entries = 127 },
						     UHW_IN(payload)))));
	request.length =
		((struct ib_uverbs_cmd_hdr *)context.scratch_view)->in_words * sizeof(uint32_t);
	request.used = _i == TRANSPORT_WRITE ? request.length : 640;
	guest_peek(guest, context.scratch, original, sizeof(original));
	guest->on_copy_in = yield_to_rewriter;

	ck_assert_int_eq(pthread_create(&rewriter, NULL, rewrite_request, &request), 0);
	for (int i = 0; i < STEPS; i++) {
		guest_poke(guest, context.scratch, original, sizeof(original));
		if (_i == TRANSPORT_WRITE)
			rdmaproxy_write(context.file, context.task, request.address,
					request.length);
		else
			rdmaproxy_ioctl(context.file, context.task, RDMA_VERBS_IOCTL,
					request.address);
		successes += destroy_object(&other, UVERBS_OBJECT_CQ, 0) == 0;
	}
	is_done = true;
	ck_assert_int_eq(pthread_join(rewriter, NULL), 0);
	ck_assert_uint_gt(successes, 0);
}

static sem_t is_querying;
static atomic_bool is_query_complete;

/* Stays in the library's own query until the guest's destroy has had time to arrive. */
static int delay_query(struct fake_request *request)
{
	if (request->command != CMD(QUERY_QP))
		return 0;
	sem_post(&is_querying);
	for (int i = 0; i < 100; i++)
		sched_yield();
	is_query_complete = true;
	return 0;
}

static void *dump_qps(void *argument)
{
	struct worker *worker = argument;

	dump_resources(worker, worker->socket, RDMA_NLDEV_CMD_RES_QP_GET);
	return NULL;
}

TEST_EACH(a_destroy_or_a_revocation_waits_for_an_internal_query, 2)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	struct worker worker = { .context = copy_context_for_task(&fixture.context, 1),
				 .device = RXE0 };
	int qp = ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RC));

	ck_assert_int_eq(sem_init(&is_querying, 0, 0), 0);
	ASSERT_OK(rdmaproxy_netlink_open(guest->proxy, &worker.socket));
	fake_host.before = delay_query;
	ck_assert_int_eq(pthread_create(&worker.thread, NULL, dump_qps, &worker), 0);
	sem_wait(&is_querying);
	ASSERT_OK(_i ? rdmaproxy_revoke(guest->proxy, "rxe0")
		     : destroy_object(&fixture.context, UVERBS_OBJECT_QP, qp));
	ck_assert(is_query_complete);
	ck_assert_int_eq(pthread_join(worker.thread, NULL), 0);
	rdmaproxy_close(worker.socket);
}
