/* SPDX-License-Identifier: MIT */
/* The ConnectX plug-in's payloads: each address field on each transport, and the refusals. */
#include <errno.h>
#include <string.h>

#include <rdma/mlx5-abi.h>

#include "unit/plugins/rings.h"

enum {
	CQ_BYTES = 128 * 64, /* create_test_cq(): 101 entries, rounded up */
	RQ_BYTES = 256 << 5, /* make_qp_payload() */
	SQ_BYTES = 512 * 64
};

static struct context context;
static int pd;
static int cq;

static struct mlx5_ib_create_cq make_cq_payload(uint64_t length, uint32_t entry_size)
{
	return (struct mlx5_ib_create_cq){ .buf_addr = alloc_ring(length),
					   .db_addr = alloc_doorbell(),
					   .cqe_size = entry_size };
}

static int create_test_cq(struct mlx5_ib_create_cq payload)
{
	return create_cq(&context, &(struct cq_init){ .entries = 100 }, UHW_IN(payload));
}

/* Also creates a CQ, which holds two pins. */
static void set_up_context(enum transport transport, uint32_t allow)
{
	struct mlx5_ib_alloc_ucontext_req_v2 payload = { .lib_caps = MLX5_LIB_CAP_DYN_UAR };

	guest->config.allow = allow;
	context = open_device(MLX5, transport);
	ASSERT_OK(get_context(&context, UHW_IN(payload)));
	pd = ASSERT_OK(alloc_pd(&context));
	cq = ASSERT_OK(create_test_cq(make_cq_payload(CQ_BYTES, 64)));
}

static struct fake_range get_pin(int handle, size_t index)
{
	return fake_host_get_pin(&context, handle, index);
}

static int resize_test_cq(uint32_t entries, uint64_t ring, uint16_t entry_size)
{
	struct mlx5_ib_resize_cq payload = { .buf_addr = ring, .cqe_size = entry_size };

	return resize_cq(&context, cq, entries, UHW_IN(payload));
}

static struct mlx5_ib_create_qp make_qp_payload(uint32_t flags)
{
	return (struct mlx5_ib_create_qp){ .buf_addr = alloc_ring(RQ_BYTES + SQ_BYTES),
					   .db_addr = alloc_doorbell(),
					   .sq_wqe_count = 512,
					   .rq_wqe_count = 256,
					   .rq_wqe_shift = 5,
					   .flags = flags,
					   .sq_buf_addr = alloc_ring(SQ_BYTES) };
}

static struct qp_init get_qp_init(uint8_t type)
{
	return (struct qp_init){
		.type = type,
		.pd = pd,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 }
	};
}

static int create_test_qp(struct qp_init init, struct mlx5_ib_create_qp payload)
{
	return create_qp(&context, &init, UHW_IN(payload));
}

static int create_test_srq(struct srq_init init, struct mlx5_ib_create_srq payload)
{
	init.pd = pd;
	init.cq = cq;
	return create_srq(&context, &init, UHW_IN(payload));
}

static struct mlx5_ib_create_wq make_wq_payload(void)
{
	return (struct mlx5_ib_create_wq){ .buf_addr = alloc_ring(RQ_BYTES),
					   .db_addr = alloc_doorbell(),
					   .rq_wqe_count = 256,
					   .rq_wqe_shift = 5 };
}

static int create_test_wq(struct mlx5_ib_create_wq payload)
{
	const struct wq_init init = { .pd = pd, .cq = cq, .max_wr = 1, .max_sge = 1 };

	return create_wq(&context, &init, UHW_IN(payload));
}

TEST_EACH(a_cq_ring_is_a_power_of_two_with_one_unused_entry, TRANSPORT_COUNT)
{
	static const struct {
		struct cq_init init;
		uint32_t entry_size;
		uint64_t length;
	} cases[] = {
		{ { .entries = 1 }, 64, 128 },
		{ { .entries = 127 }, 64, 8192 },
		{ { .entries = 128 }, 64, 16384 },
		{ { .entries = 128, .is_extended = true }, 128, 32768 },
	};

	set_up_context(_i, 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct mlx5_ib_create_cq payload =
			make_cq_payload(cases[i].length, cases[i].entry_size);

		payload.buf_addr += i * 64;
		const int new_cq = ASSERT_OK(create_cq(&context, &cases[i].init, UHW_IN(payload)));

		assert_ring(get_pin(new_cq, 0), payload.buf_addr, cases[i].length);
		assert_doorbell(get_pin(new_cq, 1), payload.db_addr);
		ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, new_cq));
		ASSERT_PIN_COUNT(2);
	}
}

TEST_EACH(an_invalid_cq_pins_nothing, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	const struct mlx5_ib_create_cq valid = make_cq_payload(CQ_BYTES, 64);
	struct mlx5_ib_create_cq invalid[] = { valid, valid, valid, valid, valid };
	struct {
		struct mlx5_ib_create_cq known;
		uint64_t newer;
	} longer = { valid, UNMAPPED_ADDRESS };
	const struct uhw shorter = { { &longer, 2 * sizeof(uint64_t) }, NO_BUFFER };

	invalid[0].cqe_size = 96;
	invalid[1].flags = 1 << 3;
	invalid[2].db_addr += 4;
	invalid[3].db_addr = UNMAPPED_ADDRESS;
	invalid[4].buf_addr = guest_alloc(guest, CQ_BYTES, MEMORY_READ_ONLY);
	ASSERT_REFUSED(EINVAL, create_test_cq(invalid[0]));
	ASSERT_LOGGED("cqe_size 96, expected 64 or 128");
	ASSERT_REFUSED(EINVAL, create_test_cq(invalid[1]));
	ASSERT_REFUSED(EINVAL, create_test_cq(invalid[2]));
	ASSERT_REFUSED(EFAULT, create_test_cq(invalid[3]));
	ASSERT_REFUSED(EFAULT, create_test_cq(invalid[4]));
	ASSERT_REFUSED(EINVAL, create_cq(&context, &(struct cq_init){ .entries = 1 }, &shorter));
	ASSERT_REFUSED(EOPNOTSUPP,
		       create_cq(&context, &(struct cq_init){ .entries = 1 }, UHW_IN(longer)));
	ASSERT_REFUSED(EINVAL, create_cq(&context, &(struct cq_init){ .entries = UINT32_MAX },
					 UHW_IN(longer.known)));
	ASSERT_PIN_COUNT(2);
}

TEST_EACH(a_resize_swaps_the_ring_and_keeps_the_doorbell, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	const uint64_t doorbell = get_pin(cq, 1).guest;
	const uint64_t ring = alloc_ring(256 * 128);

	ASSERT_OK(resize_test_cq(200, ring, 128));
	assert_ring(get_pin(cq, 0), ring, 256 * 128);
	assert_doorbell(get_pin(cq, 1), doorbell);
	ck_assert_uint_eq(guest->counts.live_bytes, 256 * 128 + PAGE);
}

TEST_EACH(a_resize_to_the_current_size_keeps_the_old_ring, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	const uint64_t first = get_pin(cq, 0).guest;
	const uint64_t second = alloc_ring(2 * CQ_BYTES);

	ASSERT_OK(resize_test_cq(127, second, 64));
	assert_ring(get_pin(cq, 0), first, CQ_BYTES);
	ASSERT_OK(resize_test_cq(128, second, 64));
	ASSERT_OK(resize_test_cq(255, first, 64));
	assert_ring(get_pin(cq, 0), second, 2 * CQ_BYTES);
	ASSERT_PIN_COUNT(2);
}

static int fail_with_enomem(struct fake_request *request)
{
	(void)request;
	return -ENOMEM;
}

TEST(a_failed_resize_changes_nothing)
{
	set_up_context(TRANSPORT_INVOKE, 0);
	const uint64_t first = get_pin(cq, 0).guest;
	const uint64_t second = alloc_ring(2 * CQ_BYTES);

	ASSERT_REFUSED(EINVAL, resize_test_cq(200, second, 32));
	fake_host.before = fail_with_enomem;
	ASSERT_ERRNO(ENOMEM, resize_test_cq(200, second, 64));
	fake_host.before = NULL;
	assert_ring(get_pin(cq, 0), first, CQ_BYTES);
	ASSERT_OK(resize_test_cq(200, second, 64));
	assert_ring(get_pin(cq, 0), second, 2 * CQ_BYTES);
}

TEST_EACH(a_shared_doorbell_page_outlives_its_first_queue, 2)
{
	set_up_context(TRANSPORT_METHOD, 0);
	const uint64_t page = guest_alloc(guest, PAGE, _i ? MEMORY_BY_FD : 0);
	struct mlx5_ib_create_cq first = make_cq_payload(CQ_BYTES, 64);
	struct mlx5_ib_create_qp second = make_qp_payload(0);

	first.db_addr = page;
	second.db_addr = page + 64;
	const int other_cq = ASSERT_OK(create_test_cq(first));
	const int qp = ASSERT_OK(create_test_qp(get_qp_init(IB_UVERBS_QPT_RC), second));

	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, other_cq));
	assert_doorbell(get_pin(qp, 1), page + 64);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));
	ASSERT_PIN_COUNT(2);
}

TEST_EACH(a_qp_has_both_rings_in_one_buffer, TRANSPORT_COUNT)
{
	static const uint8_t types[] = { IB_UVERBS_QPT_RC, IB_UVERBS_QPT_UC, IB_UVERBS_QPT_UD };

	set_up_context(_i, 0);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		const struct mlx5_ib_create_qp payload = make_qp_payload(MLX5_QP_FLAG_SCATTER_CQE);
		struct qp_init init = get_qp_init(types[i]);

		init.is_extended = i == 0;
		const int qp = ASSERT_OK(create_test_qp(init, payload));

		ck_assert_uint_eq(
			get_forwarded_u64(offsetof(struct mlx5_ib_create_qp, sq_buf_addr)), 0);
		assert_ring(get_pin(qp, 0), payload.buf_addr, RQ_BYTES + SQ_BYTES);
		assert_doorbell(get_pin(qp, 1), payload.db_addr);
		ASSERT_PIN_COUNT(2 + 2 * (i + 1));
	}
}

TEST_EACH(initiators_have_only_a_send_ring, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	for (int is_dc = 0; is_dc < 2; is_dc++) {
		struct mlx5_ib_create_qp payload =
			make_qp_payload(is_dc ? MLX5_QP_FLAG_TYPE_DCI : 0);
		struct qp_init init =
			get_qp_init(is_dc ? IB_UVERBS_QPT_DRIVER : IB_UVERBS_QPT_XRC_INI);

		payload.rq_wqe_count = payload.rq_wqe_shift = 0;
		init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
		const int qp = ASSERT_OK(create_test_qp(init, payload));

		assert_ring(get_pin(qp, 0), payload.buf_addr, SQ_BYTES);
		assert_doorbell(get_pin(qp, 1), payload.db_addr);
	}
}

TEST_EACH(raw_and_underlay_qps_have_a_second_buffer, 2 * TRANSPORT_COUNT)
{
	set_up_context(_i % TRANSPORT_COUNT, RDMAPROXY_ALLOW_RAW);
	const bool is_raw = _i < TRANSPORT_COUNT;
	const struct mlx5_ib_create_qp payload = make_qp_payload(0);
	struct qp_init init = get_qp_init(is_raw ? IB_UVERBS_QPT_RAW_PACKET : IB_UVERBS_QPT_UD);

	init.source_qpn = is_raw ? 0 : 77;
	const int qp = ASSERT_OK(create_test_qp(init, payload));

	assert_ring(get_pin(qp, 0), payload.buf_addr, RQ_BYTES);
	assert_doorbell(get_pin(qp, 1), payload.db_addr);
	assert_ring(get_pin(qp, 2), payload.sq_buf_addr, SQ_BYTES);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));
	ASSERT_PIN_COUNT(2);
}

TEST_EACH(an_empty_ring_passes_no_address, TRANSPORT_COUNT)
{
	set_up_context(_i, RDMAPROXY_ALLOW_RAW);
	struct mlx5_ib_create_qp payload = make_qp_payload(0);

	payload.sq_wqe_count = 0;
	ASSERT_OK(create_test_qp(get_qp_init(IB_UVERBS_QPT_RAW_PACKET), payload));
	ck_assert_uint_eq(get_forwarded_u64(offsetof(struct mlx5_ib_create_qp, sq_buf_addr)), 0);
	ASSERT_PIN_COUNT(4);
}

TEST_EACH(targets_pin_nothing_and_a_dct_keeps_its_key, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	const struct mlx5_ib_create_srq srq_payload = { .buf_addr = alloc_ring(PAGE),
							.db_addr = alloc_doorbell() };
	struct mlx5_ib_create_qp payload = { .buf_addr = UNMAPPED_ADDRESS,
					     .db_addr = UNMAPPED_ADDRESS,
					     .access_key = UNMAPPED_ADDRESS };
	struct qp_init xrc = get_qp_init(IB_UVERBS_QPT_XRC_TGT);
	struct qp_init dct = get_qp_init(IB_UVERBS_QPT_DRIVER);

	xrc.pd = ASSERT_OK(open_xrcd(&context, -1, 0));
	ASSERT_OK(create_test_qp(xrc, payload));
	ck_assert(is_zero(fake_host.last.uhw, sizeof(payload)));
	ASSERT_OK(create_qp(&context, &xrc, NULL));

	dct.has_srq = true;
	dct.srq = ASSERT_OK(
		create_test_srq((struct srq_init){ .max_wr = 1, .max_sge = 1 }, srq_payload));
	payload.flags = MLX5_QP_FLAG_TYPE_DCT;
	ASSERT_OK(create_test_qp(dct, payload));
	ck_assert(is_zero(fake_host.last.uhw, 2 * sizeof(uint64_t)));
	ck_assert_uint_eq(get_forwarded_u64(offsetof(struct mlx5_ib_create_qp, access_key)),
			  UNMAPPED_ADDRESS);
	ASSERT_PIN_COUNT(4);
}

TEST_EACH(a_qp_with_an_ambiguous_layout_is_refused, TRANSPORT_COUNT)
{
	const uint32_t both = MLX5_QP_FLAG_TYPE_DCT | MLX5_QP_FLAG_TYPE_DCI;

	set_up_context(_i, RDMAPROXY_ALLOW_RAW);
	struct qp_init dc = get_qp_init(IB_UVERBS_QPT_DRIVER);
	struct mlx5_ib_create_qp huge = make_qp_payload(0);

	ASSERT_REFUSED(EINVAL, create_test_qp(dc, make_qp_payload(0)));
	ASSERT_REFUSED(EINVAL, create_test_qp(dc, make_qp_payload(both)));
	ASSERT_LOGGED("DC flags 0x30 do not match qp_type 255");
	ASSERT_REFUSED(EINVAL, create_test_qp(get_qp_init(IB_UVERBS_QPT_RAW_PACKET),
					      make_qp_payload(both)));
	ASSERT_REFUSED(EINVAL, create_test_qp(get_qp_init(IB_UVERBS_QPT_RC),
					      make_qp_payload(MLX5_QP_FLAG_TYPE_DCI)));
	ASSERT_REFUSED(EINVAL,
		       create_test_qp(get_qp_init(IB_UVERBS_QPT_RC), make_qp_payload(1 << 12)));
	dc.source_qpn = 77;
	ASSERT_REFUSED(EINVAL, create_test_qp(dc, make_qp_payload(MLX5_QP_FLAG_TYPE_DCI)));
	for (huge.rq_wqe_shift = 23; huge.rq_wqe_shift < 70; huge.rq_wqe_shift++)
		ASSERT_REFUSED(EINVAL, create_test_qp(get_qp_init(IB_UVERBS_QPT_RC), huge));
	ASSERT_PIN_COUNT(2);
}

TEST_EACH(an_srq_entry_is_a_link_and_its_segments, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	const uint32_t xrcd = ASSERT_OK(open_xrcd(&context, -1, 0));
	const struct {
		struct srq_init init;
		uint64_t length;
	} cases[] = {
		{ { .max_wr = 255, .max_sge = 0 }, 256 * 32 },
		{ { .max_wr = 256, .max_sge = 1 }, 512 * 32 },
		{ { .type = IB_UVERBS_SRQT_XRC, .xrcd = xrcd, .max_wr = 255, .max_sge = 3 },
		  256 * 64 },
		{ { .type = IB_UVERBS_SRQT_TM, .max_wr = 255, .max_sge = 4 }, 256 * 128 },
	};
	struct mlx5_ib_create_srq payload = { .buf_addr = alloc_ring(256 * 128),
					      .db_addr = alloc_doorbell() };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const int srq = ASSERT_OK(create_test_srq(cases[i].init, payload));

		assert_ring(get_pin(srq, 0), payload.buf_addr, cases[i].length);
		assert_doorbell(get_pin(srq, 1), payload.db_addr);
	}
	ASSERT_REFUSED(EINVAL, create_test_srq((struct srq_init){ .max_wr = UINT32_MAX,
								  .max_sge = UINT32_MAX },
					       payload));
	payload.flags = 1 << 1;
	ASSERT_REFUSED(EOPNOTSUPP, create_test_srq(cases[0].init, payload));
}

TEST_EACH(a_wq_has_a_ring_and_its_rss_qp_has_none, TRANSPORT_COUNT)
{
	set_up_context(_i, RDMAPROXY_ALLOW_RAW);
	struct mlx5_ib_create_wq payload = make_wq_payload();
	const uint32_t wq = ASSERT_OK(create_test_wq(payload));
	struct mlx5_ib_create_qp_rss rss = { .rx_hash_fields_mask = MLX5_RX_HASH_DST_IPV4,
					     .rx_hash_function = MLX5_RX_HASH_FUNC_TOEPLITZ };
	struct qp_init init = { .type = IB_UVERBS_QPT_RAW_PACKET, .pd = pd, .has_table = true };

	assert_ring(get_pin(wq, 0), payload.buf_addr, RQ_BYTES);
	assert_doorbell(get_pin(wq, 1), payload.db_addr);
	init.table = ASSERT_OK(create_rwq_ind_table(&context, &wq, 0));
	memset(rss.rx_hash_key, 0x6d, sizeof(rss.rx_hash_key));
	ASSERT_OK(create_qp(&context, &init, UHW_IN(rss)));
	ck_assert_mem_eq(fake_host.last.uhw, &rss, sizeof(rss));

	init.type = IB_UVERBS_QPT_RC;
	ASSERT_REFUSED(EINVAL, create_qp(&context, &init, UHW_IN(rss)));
	payload.comp_mask = 1 << 1;
	ASSERT_REFUSED(EOPNOTSUPP, create_test_wq(payload));
	ASSERT_PIN_COUNT(4);
}

static const struct mlx5_ib_flow_counters_desc descriptions[] = { { 0, 1 }, { 1, 0 } };

static int assert_descriptions(struct fake_request *request)
{
	const void *staged;

	if (request->is_probe)
		return 0;
	memcpy(&staged, request->uhw + sizeof(struct mlx5_ib_create_flow), sizeof(staged));
	fake_check_staging(staged, sizeof(descriptions));
	ck_assert_int_eq(memcmp(staged, descriptions, sizeof(descriptions)), 0);
	return -EALREADY;
}

TEST_EACH(flow_counters_are_copied_and_not_pinned, TRANSPORT_COUNT)
{
	set_up_context(_i, RDMAPROXY_ALLOW_RAW);
	const int qp = ASSERT_OK(
		create_test_qp(get_qp_init(IB_UVERBS_QPT_RAW_PACKET), make_qp_payload(0)));
	struct {
		uint32_t count, reserved;
		uint64_t address;
		uint32_t counters, data_reserved;
	} flow = { .count = 1, .counters = ARRAY_SIZE(descriptions) };
	uint64_t header = 0;

	ASSERT_OK(create_flow(&context, qp, 0, NO_BUFFER, 0, NULL));
	ASSERT_OK(create_flow(&context, qp, 0, NO_BUFFER, 0, UHW_IN(header)));

	flow.address = guest_alloc(guest, PAGE, MEMORY_READ_ONLY) + PAGE - sizeof(descriptions);
	guest_poke(guest, flow.address, descriptions, sizeof(descriptions));
	fake_host.before = assert_descriptions;
	ASSERT_ERRNO(EALREADY, create_flow(&context, qp, 0, NO_BUFFER, 0, UHW_IN(flow)));
	fake_host.before = NULL;

	flow.counters++;
	ASSERT_REFUSED(EFAULT, create_flow(&context, qp, 0, NO_BUFFER, 0, UHW_IN(flow)));
	memcpy(&header, &flow, sizeof(header));
	ASSERT_REFUSED(EINVAL, create_flow(&context, qp, 0, NO_BUFFER, 0, UHW_IN(header)));
	flow.count = 2;
	ASSERT_REFUSED(EINVAL, create_flow(&context, qp, 0, NO_BUFFER, 0, UHW_IN(flow)));
	flow.count = 0;
	ASSERT_REFUSED(EOPNOTSUPP, create_flow(&context, qp, 0, NO_BUFFER, 0, UHW_IN(flow)));
	ASSERT_PIN_COUNT(5);
}
