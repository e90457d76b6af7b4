/* SPDX-License-Identifier: MIT */
/* The host kernel memory that Soft-RoCE and EFA allocate for a guest's queues, and its quota. */
#include <errno.h>
#include <sys/mman.h>

#include <rdma/efa-abi.h>
#include <rdma/rdma_user_rxe.h>

#include <rdmaproxy/plugins.h>

#include "unit/plugins/responses.h"

enum {
	MIB = 1 << 20,
	RXE_MAX_WR = 1 << 20,
	QUEUE_OFFSET = 16 * PAGE
};

static struct context context;
static int pd;

static void set_up_context(enum fixture_index device, enum transport transport, uint64_t limit)
{
	guest->config.drivers = rdmaproxy_all_drivers;
	guest->config.limits[RDMAPROXY_QUOTA_PINNED] = limit;
	context = open_context(device, transport);
	pd = ASSERT_OK(alloc_pd(&context));
}

#define ASSERT_CHARGED(bytes) \
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_PINNED], bytes)

static int create_rxe_cq(uint32_t entries)
{
	return create_cq(&context, &(struct cq_init){ .entries = entries }, NULL);
}

static int create_rxe_qp(int cq, struct ib_uverbs_qp_cap cap)
{
	struct qp_init init = {
		.type = IB_UVERBS_QPT_RC, .pd = pd, .send_cq = cq, .recv_cq = cq, .cap = cap
	};

	return create_qp(&context, &init, NULL);
}

static int create_rxe_srq(uint32_t max_wr, uint32_t max_sge)
{
	return create_srq(&context,
			  &(struct srq_init){ .pd = pd, .max_wr = max_wr, .max_sge = max_sge },
			  NULL);
}

static int modify_rxe_srq(int srq, uint32_t mask, uint32_t max_wr)
{
	struct ib_uverbs_modify_srq command = { .srq_handle = srq,
						.attr_mask = mask,
						.max_wr = max_wr };
	uint64_t address = guest_alloc(guest, PAGE, 0);

	return send_command(&context, CMD(MODIFY_SRQ), BUFFER(command), NO_BUFFER, UHW_IN(address));
}

/* A queue is a 384-byte header, then a power of two of slots, of which one is unused. */
TEST_EACH(an_rxe_cq_is_charged_128_bytes_a_slot, TRANSPORT_COUNT)
{
	set_up_context(RXE0, _i, MIB);
	const int cq = ASSERT_OK(create_rxe_cq(15));

	ASSERT_CHARGED(PAGE);
	ASSERT_OK(resize_cq(&context, cq, 1023, NULL));
	ASSERT_CHARGED(1024 * 128 + PAGE);
	ASSERT_OK(resize_cq(&context, cq, 1024, NULL));
	ASSERT_CHARGED(2048 * 128 + PAGE);
	ASSERT_REFUSED(ENOMEM, resize_cq(&context, cq, 4096, NULL));
	ASSERT_REFUSED(ENOMEM, create_rxe_cq(4096));
	ASSERT_LOGGED("kernel memory");
	ASSERT_CHARGED(2048 * 128 + PAGE);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	ASSERT_CHARGED(0);
}

/* A send WQE has 208 bytes and a receive WQE 40, plus 16 for each SGE or the inline data. */
TEST_EACH(an_rxe_qp_is_charged_for_both_queues, TRANSPORT_COUNT)
{
	static const struct {
		struct ib_uverbs_qp_cap cap;
		uint64_t slot_bytes;
	} cases[] = {
		{ { 255, 255, 3, 1, 0 }, 256 * 256 + 256 * 64 },
		{ { 256, 255, 4, 2, 0 }, 512 * 512 + 256 * 128 },
		{ { 255, 256, 1, 0, 49 }, 256 * 512 + 512 * 64 },
		{ { 127, 127, 32, 32, 512 }, 128 * 1024 + 128 * 1024 },
	};

	set_up_context(RXE0, _i, MIB);
	const int cq = ASSERT_OK(create_rxe_cq(1));

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const int qp = ASSERT_OK(create_rxe_qp(cq, cases[i].cap));

		ASSERT_CHARGED(cases[i].slot_bytes + 3 * PAGE);
		ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));
	}
	ASSERT_REFUSED(ENOMEM,
		       create_rxe_qp(cq, (struct ib_uverbs_qp_cap){ RXE_MAX_WR, 1, 1, 1, 0 }));
	ASSERT_REFUSED(ENOMEM,
		       create_rxe_qp(cq, (struct ib_uverbs_qp_cap){ 1, RXE_MAX_WR, 1, 1, 0 }));
	ASSERT_CHARGED(PAGE);
}

TEST_EACH(an_rxe_qp_with_an_srq_has_no_receive_queue, TRANSPORT_COUNT)
{
	set_up_context(RXE0, _i, MIB);
	const int cq = ASSERT_OK(create_rxe_cq(1));
	struct qp_init init = { .type = IB_UVERBS_QPT_RC,
				.pd = pd,
				.send_cq = cq,
				.recv_cq = cq,
				.has_srq = true,
				.srq = ASSERT_OK(create_rxe_srq(1, 1)),
				.cap = { 1, 2 * RXE_MAX_WR, 1, 33, 0 } };

	ASSERT_OK(create_qp(&context, &init, NULL));
	ASSERT_CHARGED(3 * PAGE);
}

TEST_EACH(an_rxe_srq_keeps_its_sge_count_in_a_resize, TRANSPORT_COUNT)
{
	set_up_context(RXE0, _i, MIB);
	const int srq = ASSERT_OK(create_rxe_srq(255, 6));

	ASSERT_CHARGED(256 * 256 + PAGE);
	ASSERT_OK(modify_rxe_srq(srq, SRQ_MASK_MAX_WR, 1023));
	ASSERT_CHARGED(1024 * 256 + PAGE);
	ASSERT_OK(modify_rxe_srq(srq, 0, RXE_MAX_WR));
	ASSERT_REFUSED(ENOMEM, modify_rxe_srq(srq, SRQ_MASK_MAX_WR, 2048));
	ASSERT_REFUSED(ENOMEM, create_rxe_srq(2048, 6));
	ASSERT_CHARGED(1024 * 256 + PAGE);
}

TEST_EACH(a_size_above_an_rxe_limit_gives_einval_under_any_quota, TRANSPORT_COUNT)
{
	static const struct ib_uverbs_qp_cap caps[] = {
		{ .max_send_wr = RXE_MAX_WR + 1 },
		{ .max_recv_wr = UINT32_MAX },
		{ .max_send_sge = 33 },
		{ .max_recv_sge = 33 },
		{ .max_inline_data = 513 },
	};

	set_up_context(RXE0, _i, 2 * PAGE);
	const int cq = ASSERT_OK(create_rxe_cq(1));
	const int srq = ASSERT_OK(create_rxe_srq(1, 1));

	ASSERT_REFUSED(EINVAL, create_rxe_cq(32768));
	ASSERT_LOGGED("cqe 32768 exceeds the device's limit of 32767");
	ASSERT_REFUSED(EINVAL, resize_cq(&context, cq, UINT32_MAX, NULL));
	ASSERT_REFUSED(EINVAL, create_rxe_srq(RXE_MAX_WR + 1, 1));
	ASSERT_REFUSED(EINVAL, create_rxe_srq(1, 28));
	ASSERT_REFUSED(EINVAL, modify_rxe_srq(srq, SRQ_MASK_MAX_WR, RXE_MAX_WR + 1));
	for (size_t i = 0; i < ARRAY_SIZE(caps); i++)
		ASSERT_REFUSED(EINVAL, create_rxe_qp(cq, caps[i]));
}

static void ignore_replacement(void *opaque, void *cookie)
{
	(void)opaque;
	(void)cookie;
}

/* One mapped page holds a reference to the whole queue in rxe_mmap(). */
TEST(a_mapping_keeps_an_rxe_queue_charged)
{
	const struct rdmaproxy_mapping mapping = {
		.offset = QUEUE_OFFSET, .length = PAGE, .protection = PROT_READ, .flags = MAP_SHARED
	};
	struct rxe_create_cq_resp response = { .mi.offset = QUEUE_OFFSET };
	struct rxe_create_cq_resp received = { 0 };

	guest->callbacks.replace_mapping = ignore_replacement;
	set_up_context(RXE0, TRANSPORT_METHOD, MIB);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(response));
	const int cq = ASSERT_OK(
		create_cq(&context, &(struct cq_init){ .entries = 1023 }, UHW_OUT(received)));

	ASSERT_OK(rdmaproxy_mmap(context.file, context.task, &mapping));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	ASSERT_CHARGED(1024 * 128 + PAGE);
	rdmaproxy_munmap_token(guest->last_mapping.token);
	ASSERT_CHARGED(0);
}

static int create_efa_cq(uint32_t entries, uint32_t entry_size)
{
	struct efa_ibv_create_cq payload = { .cq_entry_size = entry_size, .num_sub_cqs = 2 };

	return create_cq(&context, &(struct cq_init){ .entries = entries }, UHW_IN(payload));
}

static int create_efa_qp(int cq, uint32_t rq_ring_size)
{
	struct efa_ibv_create_qp payload = { .rq_ring_size = rq_ring_size, .sq_ring_size = MIB };
	struct qp_init init = { .type = IB_UVERBS_QPT_UD, .pd = pd, .send_cq = cq, .recv_cq = cq };

	return create_qp(&context, &init, UHW_IN(payload));
}

TEST_EACH(efa_is_charged_for_cqs_and_receive_rings, TRANSPORT_COUNT)
{
	set_up_context(EFA, _i, MIB);
	const int cq = ASSERT_OK(create_efa_cq(1025, 32));

	ASSERT_CHARGED(17 * PAGE);
	ASSERT_OK(create_efa_qp(cq, 0));
	ASSERT_CHARGED(17 * PAGE);
	const int qp = ASSERT_OK(create_efa_qp(cq, 3 * PAGE + 1));

	ASSERT_CHARGED(21 * PAGE);
	ASSERT_REFUSED(ENOMEM, create_efa_cq(16384, 32));
	ASSERT_REFUSED(ENOMEM, create_efa_qp(cq, MIB));
	ASSERT_REFUSED(EINVAL, create_efa_cq(1024, 1 << 21));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));
	ASSERT_CHARGED(17 * PAGE);
}
