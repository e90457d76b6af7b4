/* SPDX-License-Identifier: MIT */
/*
 * The rxe, ERDMA, EFA and MANA plug-ins. Payloads that Linux 6.1's headers lack are written as
 * integers at the offsets of the kernel's ABI, so that the tests share no struct with the plug-ins.
 */
#include <errno.h>
#include <string.h>

#include <rdma/efa-abi.h>
#include <rdma/erdma-abi.h>
#include <rdma/rdma_user_rxe.h>

#include <rdmaproxy/plugins.h>

#include "unit/plugins/responses.h"
#include "unit/plugins/rings.h"

static struct context context;
static int pd;

static void set_up_context(enum fixture_index device, enum transport transport)
{
	guest->config.drivers = rdmaproxy_all_drivers;
	context = open_context(device, transport);
	pd = ASSERT_OK(alloc_pd(&context));
}

static struct fake_range get_pin(int handle, size_t index)
{
	return fake_host_get_pin(&context, handle, index);
}

static int create_test_cq(uint32_t entries, const struct uhw *uhw)
{
	return create_cq(&context, &(struct cq_init){ .entries = entries }, uhw);
}

static int create_test_qp(uint8_t type, int cq, const struct uhw *uhw)
{
	struct qp_init init = { .type = type,
				.pd = pd,
				.send_cq = cq,
				.recv_cq = cq,
				.cap = { .max_send_wr = 64,
					 .max_recv_wr = 256,
					 .max_send_sge = 1,
					 .max_recv_sge = 1 } };

	return create_qp(&context, &init, uhw);
}

static int modify_rxe_srq(int srq, uint32_t mask, uint64_t address)
{
	struct ib_uverbs_modify_srq command = { .srq_handle = srq, .attr_mask = mask, .max_wr = 8 };

	return send_command(&context, CMD(MODIFY_SRQ), BUFFER(command), NO_BUFFER, UHW_IN(address));
}

static struct mminfo kernel_mminfo;

static void read_mminfo(struct fake_request *request)
{
	const void *staged;

	memcpy(&staged, request->uhw, sizeof(staged));
	memcpy(&kernel_mminfo, staged, sizeof(kernel_mminfo));
	fake_host.after = NULL;
}

TEST_EACH(rxe_returns_a_resized_srq_through_a_pointer, TRANSPORT_COUNT)
{
	set_up_context(RXE0, _i);
	struct rxe_create_srq_resp response = { 0 };
	const int srq = ASSERT_OK(create_srq(&context, &(struct srq_init){ .pd = pd, .max_wr = 4 },
					     UHW_OUT(response)));
	const uint64_t address = guest_alloc(guest, PAGE, 0) + PAGE - sizeof(struct mminfo);

	fake_host.after = read_mminfo;
	ASSERT_OK(modify_rxe_srq(srq, SRQ_MASK_MAX_WR, address));
	guest_peek(guest, address, &response.mi, sizeof(response.mi));
	ck_assert_uint_ne(kernel_mminfo.size, 0);
	ck_assert_mem_eq(&response.mi, &kernel_mminfo, sizeof(kernel_mminfo));
	ck_assert_int_eq(probe_memory_type(&context, response.mi.offset), RDMAPROXY_MEMORY_RAM);
	ASSERT_REFUSED(EFAULT, modify_rxe_srq(srq, SRQ_MASK_MAX_WR, address + 1));
	ASSERT_OK(modify_rxe_srq(srq, 0, UNMAPPED_ADDRESS));
	ck_assert_uint_eq(get_forwarded_u64(0), 0);
}

TEST_EACH(erdma_refuses_a_context_while_the_sandbox_has_cap_sys_rawio, TRANSPORT_COUNT)
{
	context = open_device(ERDMA, _i);
	ASSERT_REFUSED(EPERM, get_context(&context, NULL));
	ASSERT_LOGGED("CAP_SYS_RAWIO");
}

TEST_EACH(erdma_mirrors_the_stated_length, TRANSPORT_COUNT)
{
	fake_host.is_unprivileged = true;
	set_up_context(ERDMA, _i);
	struct erdma_ureq_create_cq cq_payload = { alloc_doorbell(), alloc_ring(3 * PAGE), 3 * PAGE,
						   0 };
	struct erdma_ureq_create_qp payload = { alloc_doorbell(), alloc_ring(4 * PAGE), 4 * PAGE,
						0 };
	const int cq = ASSERT_OK(create_test_cq(100, UHW_IN(cq_payload)));

	assert_doorbell(get_pin(cq, 0), cq_payload.db_record_va);
	assert_ring(get_pin(cq, 1), cq_payload.qbuf_va, 3 * PAGE);

	/* A QP's record is twice as long, so here it would cross the page. */
	ASSERT_REFUSED(EINVAL, create_test_qp(IB_UVERBS_QPT_RC, cq, UHW_IN(payload)));
	payload.db_record_va -= 8;
	const int qp = ASSERT_OK(create_test_qp(IB_UVERBS_QPT_RC, cq, UHW_IN(payload)));

	assert_doorbell(get_pin(qp, 0), payload.db_record_va);
	assert_bounded_ring(get_pin(qp, 1), payload.qbuf_va, 2 * PAGE, 4 * PAGE);
	assert_ring(get_pin(qp, 2), payload.qbuf_va + 2 * PAGE, 2 * PAGE);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));
	payload.rsvd0 = 1;
	ASSERT_REFUSED(EOPNOTSUPP, create_test_qp(IB_UVERBS_QPT_RC, cq, UHW_IN(payload)));
	ASSERT_PIN_COUNT(2);
}

TEST_EACH(efa_queues_pin_nothing, TRANSPORT_COUNT)
{
	set_up_context(EFA, _i);
	struct efa_ibv_create_cq cq_payload = { .cq_entry_size = 32,
						.num_sub_cqs = 2,
						.flags = EFA_CREATE_CQ_WITH_SGID };
	const int cq = ASSERT_OK(create_test_cq(100, UHW_IN(cq_payload)));
	uint32_t srd[6] = { [1] = PAGE, [2] = PAGE };
	const struct uhw short_payload = { { srd, 4 * sizeof(uint32_t) }, NO_BUFFER };

	ASSERT_OK(create_test_qp(IB_UVERBS_QPT_DRIVER, cq, &short_payload));
	srd[4] = 1; /* unsolicited writes */
	ASSERT_OK(create_test_qp(IB_UVERBS_QPT_DRIVER, cq, UHW_IN(srd)));
	ck_assert_mem_eq(fake_host.last.uhw, srd, sizeof(srd));
	ck_assert_uint_eq(guest->counts.pins, 0);

	srd[4] = 1 << 2;
	ASSERT_REFUSED(EOPNOTSUPP, create_test_qp(IB_UVERBS_QPT_DRIVER, cq, UHW_IN(srd)));
	cq_payload.comp_mask = 1;
	ASSERT_REFUSED(EINVAL, create_test_cq(100, UHW_IN(cq_payload)));
}

static void report_all_capabilities(struct fake_request *request)
{
	size_t length;
	struct efa_ibv_ex_query_device_resp *device =
		fake_request_get_attr(request, UVERBS_ATTR_UHW_OUT, &length);

	device->device_caps = 0xffff;
	fake_host.after = NULL;
}

TEST_EACH(efa_hides_unknown_capabilities, TRANSPORT_COUNT)
{
	struct ib_uverbs_ex_query_device_resp core;
	struct efa_ibv_ex_query_device_resp device = { 0 };

	set_up_context(EFA, _i);
	fake_host.after = report_all_capabilities;
	ASSERT_OK(query_device(&context, &core, UHW_OUT(device)));
	ck_assert_uint_eq(device.device_caps, 0x3ff);
}

TEST_EACH(efa_clears_unknown_context_bits, TRANSPORT_COUNT)
{
	uint32_t payload[2] = { 0xffff };

	context = open_device(EFA, _i);
	capture_next_payload(BUFFER(payload));
	ASSERT_OK(get_context(&context, UHW_IN(payload)));
	ck_assert_uint_eq(payload[0], 3);
}

TEST(mana_hides_unknown_capabilities)
{
	uint64_t comp_mask = 3;
	uint64_t received = 0;

	context = open_device(MANA, TRANSPORT_METHOD);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(comp_mask));
	ASSERT_OK(get_context(&context, UHW_OUT(received)));
	ck_assert_uint_eq(received, 0);
}

static int query_efa_mr(int mr)
{
	struct request request;
	uint16_t id = 0;

	request_init_method(&request, &context, UVERBS_OBJECT_MR, DRIVER_NS);
	request_add_word(&request, DRIVER_NS, mr);
	for (uint16_t i = 1; i <= 4; i++)
		request_add_output(&request, DRIVER_NS + i, BUFFER(id));
	return request_send(&request);
}

TEST(efa_queries_an_mr)
{
	set_up_context(EFA, TRANSPORT_METHOD);
	ASSERT_OK(query_efa_mr(
		ASSERT_OK(reg_mr(&context, pd, alloc_ring(PAGE), PAGE, ACCESS_WRITE))));
	ASSERT_REFUSED(EINVAL, query_efa_mr(pd));
}

struct sized_ring {
	uint64_t address;
	uint32_t length;
	uint32_t port;
};

/* Early providers send only the address, which is then inline in its attribute. */
static int create_mana_cq(void)
{
	uint64_t ring = alloc_ring(200 * 64);
	const int cq = ASSERT_OK(create_test_cq(200, UHW_IN(ring)));

	assert_ring(get_pin(cq, 0), ring, 200 * 64);
	return cq;
}

TEST_EACH(mana_mirrors_four_rings_for_rc, TRANSPORT_COUNT)
{
	set_up_context(MANA, _i);
	const int cq = create_mana_cq();
	struct {
		uint64_t address[4];
		uint32_t length[4];
		uint64_t fifth; /* a later kernel's field, without a table entry */
	} payload = { .fifth = 0 };

	for (size_t i = 0; i < 4; i++) {
		payload.length[i] = (i + 1) * PAGE;
		payload.address[i] = alloc_ring(payload.length[i]);
	}
	const int qp = ASSERT_OK(create_test_qp(IB_UVERBS_QPT_RC, cq, UHW_IN(payload)));

	for (size_t i = 0; i < 4; i++)
		assert_ring(get_pin(qp, i), payload.address[i], payload.length[i]);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));

	ASSERT_REFUSED(EINVAL, create_test_qp(IB_UVERBS_QPT_UC, cq, UHW_IN(payload)));
	ASSERT_REFUSED(EINVAL, create_test_qp(IB_UVERBS_QPT_RC, cq, UHW_IN(payload.address)));
	payload.fifth = UNMAPPED_ADDRESS;
	ASSERT_REFUSED(EOPNOTSUPP, create_test_qp(IB_UVERBS_QPT_RC, cq, UHW_IN(payload)));
	payload.fifth = 0;
	payload.address[3] = UNMAPPED_ADDRESS;
	ASSERT_REFUSED(EFAULT, create_test_qp(IB_UVERBS_QPT_RC, cq, UHW_IN(payload)));
	ASSERT_PIN_COUNT(1);
}

TEST_EACH(mana_raw_queues_have_a_ring_and_rss_has_none, TRANSPORT_COUNT)
{
	guest->config.allow = RDMAPROXY_ALLOW_RAW;
	set_up_context(MANA, _i);
	const struct wq_init wq_init = {
		.pd = pd, .cq = create_mana_cq(), .max_wr = 1, .max_sge = 1
	};
	struct sized_ring send = { alloc_ring(2 * PAGE), 2 * PAGE, .port = 1 };
	struct sized_ring receive = { alloc_ring(3 * PAGE), 3 * PAGE, .port = 0 };
	const int qp =
		ASSERT_OK(create_test_qp(IB_UVERBS_QPT_RAW_PACKET, wq_init.cq, UHW_IN(send)));
	const uint32_t wq = ASSERT_OK(create_wq(&context, &wq_init, UHW_IN(receive)));
	struct qp_init init = { .type = IB_UVERBS_QPT_RAW_PACKET, .pd = pd, .has_table = true };
	uint64_t short_response = 0;               /* the driver writes 520 bytes */
	uint64_t rss[8] = { UNMAPPED_ADDRESS, 1 }; /* a mask of fields, and the hash function */

	assert_ring(get_pin(qp, 0), send.address, send.length);
	assert_ring(get_pin(wq, 0), receive.address, receive.length);
	init.table = ASSERT_OK(create_rwq_ind_table(&context, &wq, 0));
	ASSERT_OK(create_qp(&context, &init, UHW(rss, short_response)));
	ck_assert_mem_eq(fake_host.last.uhw, rss, sizeof(rss));
	ASSERT_PIN_COUNT(3);
}

TEST(the_reg_mr_method_works_where_the_driver_takes_no_payload)
{
	static const enum fixture_index devices[] = { RXE0, EFA, MANA, BNXT_RE, ERDMA, MLX5 };
	uint64_t empty_payload[2] = { 0 };

	fake_host.is_unprivileged = true;
	START_GUEST(RXE0, EFA, MANA, BNXT_RE, ERDMA, MLX5);
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		context = open_device(devices[i], TRANSPORT_METHOD);
		ASSERT_OK(get_context(&context, UHW_IN(empty_payload)));
		const struct region region = { ASSERT_OK(alloc_pd(&context)), alloc_ring(PAGE),
					       PAGE, ACCESS_WRITE };

		ck_assert_uint_eq(get_pin(ASSERT_OK(reg_mr_ex(&context, &region, 0)), 0).guest,
				  region.address);
	}
}
