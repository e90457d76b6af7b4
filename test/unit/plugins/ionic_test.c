/* SPDX-License-Identifier: MIT */
/* The ionic plug-in. Payloads are written as 64-bit words at the offsets of the kernel's ABI. */
#include <errno.h>

#include "unit/plugins/responses.h"
#include "unit/plugins/rings.h"

enum {
	CMB_ENABLE = 1,
	CMB_WC = 8,
	CMB_UC = 16,
	FLAGS_OFFSET = 32, /* of the word after the two queue descriptors */
	SQ_CMB_SHIFT = 16,
	RQ_CMB_SHIFT = 24
};

static struct context context;

static void set_up_context(enum transport transport)
{
	uint64_t payload = UINT64_MAX;
	uint64_t response[5] = { [4] = 9 * PAGE }; /* phc_offset */
	uint64_t received[5] = { 0 };

	context = open_device(IONIC, transport);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(response));
	ASSERT_OK(get_context(&context, UHW(payload, received)));
}

static int create_test_cq(uint64_t first_ring, uint64_t second_ring, uint64_t udma_mask)
{
	uint64_t payload[5] = { first_ring, 2 * PAGE, second_ring, 3 * PAGE, udma_mask };

	return create_cq(&context, &(struct cq_init){ .entries = 1 }, UHW_IN(payload));
}

static int create_test_qp(uint64_t sq, uint64_t rq, uint64_t flags, struct buffer response)
{
	const int cq = ASSERT_OK(create_test_cq(alloc_ring(2 * PAGE), 0, 1));
	struct qp_init init = { .type = IB_UVERBS_QPT_RC,
				.pd = ASSERT_OK(alloc_pd(&context)),
				.send_cq = cq,
				.recv_cq = cq };
	uint64_t payload[5] = { sq, PAGE, rq, 4 * PAGE, flags };
	uint64_t received[3] = { 0 };

	set_next_output(UVERBS_ATTR_UHW_OUT, response);
	return create_qp(&context, &init, UHW(payload, received));
}

TEST_EACH(a_cq_has_a_ring_for_each_engine_in_its_mask, TRANSPORT_COUNT)
{
	set_up_context(_i);
	const uint64_t first = alloc_ring(2 * PAGE);
	const uint64_t second = alloc_ring(3 * PAGE);
	int cq = ASSERT_OK(create_test_cq(first, second, 3));

	assert_ring(fake_host_get_pin(&context, cq, 0), first, 2 * PAGE);
	assert_ring(fake_host_get_pin(&context, cq, 1), second, 3 * PAGE);
	cq = ASSERT_OK(create_test_cq(UNMAPPED_ADDRESS, second, UINT64_MAX << 1));
	ck_assert_uint_eq(get_forwarded_u64(0), 0);
	ck_assert_uint_eq(get_forwarded_u64(FLAGS_OFFSET), 0xfe);
	assert_ring(fake_host_get_pin(&context, cq, 0), second, 3 * PAGE);
	ASSERT_REFUSED(EFAULT, create_test_cq(first, UNMAPPED_ADDRESS, 3));
	ASSERT_PIN_COUNT(3);
}

/* rdma-core 65 leaves the reserved bytes uninitialised, and always requests the CMB. */
TEST_EACH(without_the_grant_a_qp_uses_host_memory, TRANSPORT_COUNT)
{
	uint64_t response[3] = { 0 };

	set_up_context(_i);
	const uint64_t sq = alloc_ring(PAGE);
	const uint64_t rq = alloc_ring(4 * PAGE);
	const int qp = ASSERT_OK(create_test_qp(sq, rq, UINT64_MAX, BUFFER(response)));

	ck_assert_uint_eq(get_forwarded_u64(FLAGS_OFFSET), 0xff0000ffff);
	assert_ring(fake_host_get_pin(&context, qp, 0), sq, PAGE);
	assert_ring(fake_host_get_pin(&context, qp, 1), rq, 4 * PAGE);
}

TEST_EACH(with_the_grant_each_cmb_ring_has_the_type_that_the_driver_chose, TRANSPORT_COUNT)
{
	const uint64_t flags = CMB_ENABLE << SQ_CMB_SHIFT | CMB_ENABLE << RQ_CMB_SHIFT;
	const uint64_t chosen = (CMB_ENABLE | CMB_WC) | (CMB_ENABLE | CMB_UC) << 8;
	uint64_t response[3] = { chosen << 32, PAGE, 2 * PAGE };

	guest->config.allow = RDMAPROXY_ALLOW_DEVICE_MEMORY;
	set_up_context(_i);
	ASSERT_OK(create_test_qp(alloc_ring(PAGE), alloc_ring(4 * PAGE), flags, BUFFER(response)));
	ck_assert_uint_eq(get_forwarded_u64(FLAGS_OFFSET), flags);
	ck_assert_int_eq(probe_memory_type(&context, 0), RDMAPROXY_MEMORY_UNCACHED);
	ck_assert_int_eq(probe_memory_type(&context, PAGE), RDMAPROXY_MEMORY_WRITE_COMBINING);
	ck_assert_int_eq(probe_memory_type(&context, 2 * PAGE), RDMAPROXY_MEMORY_UNCACHED);
	ck_assert_int_eq(probe_memory_type(&context, 9 * PAGE), RDMAPROXY_MEMORY_RAM);
}

TEST(an_srq_has_no_table_entry)
{
	set_up_context(TRANSPORT_METHOD);
	const struct srq_init init = { .pd = ASSERT_OK(alloc_pd(&context)) };
	uint64_t payload[3] = { alloc_ring(PAGE), PAGE };

	ASSERT_REFUSED(EOPNOTSUPP, create_srq(&context, &init, UHW_IN(payload)));
}
