/* SPDX-License-Identifier: MIT */
/* The bnxt_re plug-in: bounds on its rings, two rings during a resize, and toggle pages. */
#include <errno.h>

#include <rdma/bnxt_re-abi.h>

#include "unit/plugins/responses.h"
#include "unit/plugins/rings.h"

/* Constants of the GET_CONTEXT request and response, and of the driver methods. */
enum {
	REQUEST_POW2_SUPPORT = 0x1,
	REQUEST_VAR_WQE_SUPPORT = 0x2,
	DBR_PACING_ENABLED = 0x08,
	POW2_DISABLED = 0x10,
	OBJECT_PAGE = DRIVER_NS,
	OBJECT_NOTIFY,
	OBJECT_TOGGLE,
	OBJECT_DOORBELL,
	ALLOC_WC_PAGE = 0,
	ALLOC_DBR_BAR_PAGE = 1,
	ALLOC_DBR_PAGE = 2,
	CQ_TOGGLE_MEM = 0,
	SRQ_TOGGLE_MEM = 1
};

static struct context context;
static int pd;
static struct bnxt_re_uctx_resp negotiated;

static void report_max_srq_sge(uint32_t max_srq_sge)
{
	struct ib_uverbs_ex_query_device_resp device = { .base.max_srq_sge = max_srq_sge };
	struct ib_uverbs_ex_query_device_resp received;

	set_next_output(UVERBS_ATTR_CORE_OUT, BUFFER(device.base));
	ASSERT_OK(query_device(&context, &received, NULL));
}

/* The host enables every option in `request_mask`. */
static void set_up_context(enum transport transport, uint64_t request_mask)
{
	struct bnxt_re_uctx_resp response = { 0 };

	negotiated.comp_mask = BNXT_RE_UCNTX_CMASK_HAVE_MODE |
			       (request_mask & REQUEST_POW2_SUPPORT ? POW2_DISABLED : 0);
	negotiated.mode = request_mask & REQUEST_VAR_WQE_SUPPORT ? BNXT_QPLIB_WQE_MODE_VARIABLE : 0;
	context = open_device(BNXT_RE, transport);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(negotiated));
	ASSERT_OK(get_context(&context, UHW(request_mask, response)));
	report_max_srq_sge(6);
	pd = ASSERT_OK(alloc_pd(&context));
}

static struct fake_range get_pin(int handle, size_t index)
{
	return fake_host_get_pin(&context, handle, index);
}

static int create_test_cq(uint32_t entries, uint64_t ring, struct bnxt_re_cq_resp *response)
{
	uint64_t payload[2] = { ring, UNMAPPED_ADDRESS }; /* with a cookie */

	return create_cq(&context, &(struct cq_init){ .entries = entries },
			 UHW(payload, *response));
}

static struct qp_init get_qp_init(uint8_t type)
{
	const int cq =
		ASSERT_OK(create_test_cq(1, alloc_ring(PAGE), &(struct bnxt_re_cq_resp){ 0 }));

	return (struct qp_init){ .type = type,
				 .pd = pd,
				 .send_cq = cq,
				 .recv_cq = cq,
				 .cap = { .max_send_wr = 200,
					  .max_recv_wr = 256,
					  .max_send_sge = 1,
					  .max_recv_sge = 2 } };
}

static int poll_cq(int cq, uint32_t entries)
{
	struct ib_uverbs_poll_cq in = { .cq_handle = cq, .ne = entries };
	uint8_t out[sizeof(struct ib_uverbs_poll_cq_resp) + sizeof(struct ib_uverbs_wc)] = { 0 };

	return send_command(&context, CMD(POLL_CQ), BUFFER(in), BUFFER(out), NULL);
}

static int get_toggle(uint64_t type, uint32_t id)
{
	struct request request;
	uint64_t offset = 0;
	uint32_t word = 0;

	request_init_method(&request, &context, OBJECT_TOGGLE, DRIVER_NS);
	request_add_word(&request, DRIVER_NS, 0);
	request_add_u32(&request, DRIVER_NS + 2, id);
	request_add_u64(&request, DRIVER_NS + 1, type);
	request_add_output(&request, DRIVER_NS + 3, BUFFER(offset));
	request_add_output(&request, DRIVER_NS + 4, BUFFER(word));
	request_add_output(&request, DRIVER_NS + 5, BUFFER(word));
	return send_create(&request);
}

/* The pinned length depends on the device, so only the mirror's length is checked exactly. */
static void assert_ring_bound(struct fake_range range, uint64_t address, uint64_t bound)
{
	ck_assert_uint_le(range.length, (bound + PAGE - 1) / PAGE * PAGE);
	assert_bounded_ring(range, address, range.length, bound);
}

TEST_EACH(depths_are_rounded_up_unless_pow2_is_disabled, 2 * TRANSPORT_COUNT)
{
	const bool is_exact = _i >= TRANSPORT_COUNT;
	const uint64_t depth = is_exact ? 257 : 512;

	set_up_context(_i % TRANSPORT_COUNT, is_exact ? REQUEST_POW2_SUPPORT : 0);
	struct bnxt_re_srq_req payload = { alloc_ring(depth * 128), UNMAPPED_ADDRESS };
	const uint64_t ring = alloc_ring(depth * 32);
	const int cq = ASSERT_OK(create_test_cq(256, ring, &(struct bnxt_re_cq_resp){ 0 }));
	const int srq = ASSERT_OK(create_srq(
		&context, &(struct srq_init){ .pd = pd, .max_wr = 256 }, UHW_IN(payload)));

	assert_ring_bound(get_pin(cq, 0), ring, depth * 32);
	assert_ring_bound(get_pin(srq, 0), payload.srqva, depth * 128);
}

TEST_EACH(a_static_qp_has_reserved_wqes_and_rc_has_a_psn_table, 2 * TRANSPORT_COUNT)
{
	const bool is_rc = _i < TRANSPORT_COUNT;
	const uint64_t send_length = 512 * (128 + (is_rc ? 16 : 0));

	set_up_context(_i % TRANSPORT_COUNT, 0);
	struct qp_init init = get_qp_init(is_rc ? IB_UVERBS_QPT_RC : IB_UVERBS_QPT_UD);
	uint64_t payload[3] = { alloc_ring(send_length), alloc_ring(512 * 128), UNMAPPED_ADDRESS };
	const int qp = ASSERT_OK(create_qp(&context, &init, UHW_IN(payload)));

	assert_ring_bound(get_pin(qp, 0), payload[0], send_length);
	assert_ring_bound(get_pin(qp, 1), payload[1], 512 * 128);
	ck_assert_uint_eq(get_forwarded_u64(16), UNMAPPED_ADDRESS);
}

TEST(an_srq_wqe_has_the_sge_count_that_the_device_reports)
{
	context = open_context(BNXT_RE, TRANSPORT_METHOD);
	const struct srq_init init = { .pd = ASSERT_OK(alloc_pd(&context)), .max_wr = 63 };
	struct bnxt_re_srq_req payload = { alloc_ring(64 * (32 + 16 * 255)), 0 };

	assert_ring_bound(get_pin(ASSERT_OK(create_srq(&context, &init, UHW_IN(payload))), 0),
			  payload.srqva, 64 * (32 + 16 * 255));
	report_max_srq_sge(13);
	assert_ring_bound(get_pin(ASSERT_OK(create_srq(&context, &init, UHW_IN(payload))), 0),
			  payload.srqva, 64 * (32 + 16 * 13));
}

TEST(unknown_context_capabilities_are_hidden)
{
	struct bnxt_re_uctx_resp response = { 0 };

	context = open_device(BNXT_RE, TRANSPORT_METHOD);
	negotiated.comp_mask = 0xffff;
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(negotiated));
	ASSERT_OK(get_context(&context, UHW_OUT(response)));
	ck_assert_uint_eq(response.comp_mask, 0xdf);
}

TEST(without_a_mode_a_receive_entry_may_have_thirteen_sges)
{
	context = open_context(BNXT_RE, TRANSPORT_METHOD);
	pd = ASSERT_OK(alloc_pd(&context));
	struct qp_init init = get_qp_init(IB_UVERBS_QPT_UD);
	uint64_t payload[3] = { alloc_ring(512 * 128), alloc_ring(512 * 240) };
	const int qp = ASSERT_OK(create_qp(&context, &init, UHW_IN(payload)));

	assert_ring_bound(get_pin(qp, 1), payload[1], 512 * 240);
}

TEST_EACH(a_variable_qp_states_its_slots, TRANSPORT_COUNT)
{
	set_up_context(_i, REQUEST_POW2_SUPPORT | REQUEST_VAR_WQE_SUPPORT);
	struct qp_init init = get_qp_init(IB_UVERBS_QPT_RC);
	struct {
		uint64_t words[4];
		uint32_t slots;
		uint32_t reserved;
	} payload = { { alloc_ring(8 * PAGE), alloc_ring(8 * PAGE) }, 768, 0 };
	const int qp = ASSERT_OK(create_qp(&context, &init, UHW_IN(payload)));

	assert_ring_bound(get_pin(qp, 0), payload.words[0], (768 + 1024) * 16);
	assert_ring_bound(get_pin(qp, 1), payload.words[1], 257 * 64);
	ASSERT_REFUSED(EINVAL, create_qp(&context, &init, UHW_IN(payload.words)));
}

TEST_EACH(fields_that_a_provider_leaves_uninitialised_are_cleared, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	struct qp_init init = get_qp_init(IB_UVERBS_QPT_UD);
	uint64_t payload[5] = { alloc_ring(512 * 128), alloc_ring(512 * 128), 0, UINT64_MAX,
				UINT64_MAX };

	ASSERT_OK(create_qp(&context, &init, UHW_IN(payload)));
	ck_assert_uint_eq(get_forwarded_u64(24), 0);
	ck_assert_uint_eq(get_forwarded_u64(32),
			  UINT32_MAX); /* sq_slots, and then a cleared sq_npsn */
}

TEST_EACH(a_qp_with_an_srq_passes_no_receive_ring, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	struct qp_init init = get_qp_init(IB_UVERBS_QPT_RC);
	struct bnxt_re_srq_req srq_payload = { alloc_ring(PAGE), 0 };
	uint64_t payload[3] = { alloc_ring(512 * 144), UNMAPPED_ADDRESS };

	init.has_srq = true;
	init.srq = ASSERT_OK(
		create_srq(&context, &(struct srq_init){ .pd = pd }, UHW_IN(srq_payload)));
	ASSERT_OK(create_qp(&context, &init, UHW_IN(payload)));
	ck_assert_uint_eq(get_forwarded_u64(8), 0);
	ASSERT_PIN_COUNT(3);
}

TEST(a_ring_shorter_than_its_bound_ends_at_the_guard)
{
	set_up_context(TRANSPORT_METHOD, 0);
	const uint64_t ring = guest_alloc(guest, 3 * PAGE, MEMORY_SCATTERED);

	ASSERT_ERRNO(EFAULT, create_test_cq(511, ring, &(struct bnxt_re_cq_resp){ 0 }));
	ck_assert_uint_eq(fake_host.guard_hits, 1);
	ASSERT_PIN_COUNT(0);
}

TEST_EACH(both_rings_stay_pinned_until_a_poll_completes_the_resize, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	const int cq =
		ASSERT_OK(create_test_cq(127, alloc_ring(PAGE), &(struct bnxt_re_cq_resp){ 0 }));
	uint64_t ring = alloc_ring(2 * PAGE);

	ASSERT_OK(poll_cq(cq, 1));
	ASSERT_OK(resize_cq(&context, cq, 255, UHW_IN(ring)));
	ASSERT_OK(poll_cq(cq, 0));
	ck_assert_uint_eq(guest->counts.live_bytes, 3 * PAGE);
	ASSERT_OK(poll_cq(cq, 1));
	ck_assert_uint_eq(guest->counts.live_bytes, 2 * PAGE);
	assert_ring(get_pin(cq, 0), ring, 2 * PAGE);
}

/* The kernel releases only one ring of a CQ that it destroys. */
static int assert_one_ring(struct fake_request *request)
{
	ck_assert(request->object != UVERBS_OBJECT_CQ || fake_host.pins == 1);
	return 0;
}

TEST_EACH(a_resize_is_completed_before_a_destroy_or_a_close, 2)
{
	set_up_context(TRANSPORT_METHOD, 0);
	const int cq =
		ASSERT_OK(create_test_cq(127, alloc_ring(PAGE), &(struct bnxt_re_cq_resp){ 0 }));
	uint64_t ring = alloc_ring(2 * PAGE);

	ASSERT_OK(resize_cq(&context, cq, 255, UHW_IN(ring)));
	fake_host.before = assert_one_ring;
	if (_i)
		close_device(&context);
	else
		ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	ASSERT_PIN_COUNT(0);
}

TEST(a_toggle_page_must_belong_to_a_queue_of_this_context)
{
	struct bnxt_re_cq_resp response = { 0 };
	struct request request;

	set_up_context(TRANSPORT_METHOD, 0);
	const int cq = ASSERT_OK(create_test_cq(1, alloc_ring(PAGE), &response));

	ASSERT_OK(get_toggle(CQ_TOGGLE_MEM, response.cqid));
	ASSERT_REFUSED(EINVAL, get_toggle(SRQ_TOGGLE_MEM, response.cqid));
	ASSERT_REFUSED(EINVAL, get_toggle(CQ_TOGGLE_MEM, response.cqid + 1));
	ASSERT_REFUSED(EOPNOTSUPP, get_toggle(SRQ_TOGGLE_MEM + 1, response.cqid));

	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	ASSERT_OK(create_test_cq(1, alloc_ring(PAGE), &response));
	set_up_context(TRANSPORT_METHOD, 0);
	ASSERT_REFUSED(EINVAL, get_toggle(CQ_TOGGLE_MEM, response.cqid));

	request_init_method(&request, &context, OBJECT_DOORBELL, DRIVER_NS);
	ASSERT_REFUSED(EPROTONOSUPPORT, request_send(&request));
}

static int release_toggle(int toggle)
{
	struct request request;

	request_init_method(&request, &context, OBJECT_TOGGLE, DRIVER_NS + 1);
	request_add_word(&request, DRIVER_NS, toggle);
	return request_send(&request);
}

TEST(a_toggle_is_destroyed_with_its_own_queue_only)
{
	struct bnxt_re_cq_resp first = { 0 }, second = { 0 };

	set_up_context(TRANSPORT_METHOD, 0);
	const int first_cq = ASSERT_OK(create_test_cq(1, alloc_ring(PAGE), &first));
	const int second_cq = ASSERT_OK(create_test_cq(1, alloc_ring(PAGE), &second));
	const int toggle = ASSERT_OK(get_toggle(CQ_TOGGLE_MEM, first.cqid));

	ASSERT_REFUSED(EINVAL, get_toggle(CQ_TOGGLE_MEM, first.cqid));
	ASSERT_OK(release_toggle(toggle));
	ck_assert_int_eq(get_toggle(CQ_TOGGLE_MEM, second.cqid), toggle);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, first_cq));
	ck_assert_int_eq(fake_host_get_type(&context, toggle), OBJECT_TOGGLE);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, second_cq));
	ck_assert_int_eq(fake_host_get_type(&context, toggle), -1);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], fake_host.objects);
}

static int alloc_page(uint64_t type)
{
	struct request request;
	uint64_t offset = 0;
	uint32_t word = 0;

	request_init_method(&request, &context, OBJECT_PAGE, DRIVER_NS);
	request_add_word(&request, DRIVER_NS, 0);
	request_add_u64(&request, DRIVER_NS + 1, type);
	request_add_output(&request, DRIVER_NS + 2, BUFFER(word));
	request_add_output(&request, DRIVER_NS + 3, BUFFER(offset));
	request_add_output(&request, DRIVER_NS + 4, BUFFER(word));
	return send_create(&request);
}

TEST(pacing_pages_need_a_device_with_pacing)
{
	set_up_context(TRANSPORT_METHOD, 0);
	ASSERT_OK(alloc_page(ALLOC_WC_PAGE));
	ASSERT_REFUSED(EOPNOTSUPP, alloc_page(ALLOC_DBR_BAR_PAGE));
	ASSERT_REFUSED(EOPNOTSUPP, alloc_page(ALLOC_DBR_PAGE));

	context = open_device(BNXT_RE, TRANSPORT_METHOD);
	negotiated.comp_mask = DBR_PACING_ENABLED;
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(negotiated));
	ASSERT_OK(get_context(&context, UHW_OUT(negotiated)));
	ASSERT_OK(alloc_page(ALLOC_DBR_BAR_PAGE));
	ASSERT_OK(alloc_page(ALLOC_DBR_PAGE));
}

TEST(each_page_has_the_memory_type_of_its_kind)
{
	static const enum rdmaproxy_memory_type types[] = {
		[ALLOC_WC_PAGE] = RDMAPROXY_MEMORY_WRITE_COMBINING,
		[ALLOC_DBR_BAR_PAGE] = RDMAPROXY_MEMORY_UNCACHED,
		[ALLOC_DBR_PAGE] = RDMAPROXY_MEMORY_RAM,
	};
	struct bnxt_re_cq_resp response = { 0 };
	uint64_t offset = PAGE;

	context = open_device(BNXT_RE, TRANSPORT_METHOD);
	negotiated.comp_mask = DBR_PACING_ENABLED;
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(negotiated));
	ASSERT_OK(get_context(&context, UHW_OUT(negotiated)));
	for (size_t type = 0; type < ARRAY_SIZE(types); type++, offset += PAGE) {
		set_next_output(DRIVER_NS + 3, BUFFER(offset));
		ASSERT_OK(alloc_page(type));
		ck_assert_int_eq(probe_memory_type(&context, offset), types[type]);
	}
	const int cq = ASSERT_OK(create_test_cq(1, alloc_ring(PAGE), &response));

	set_next_output(DRIVER_NS + 3, BUFFER(offset));
	ASSERT_OK(get_toggle(CQ_TOGGLE_MEM, response.cqid));
	ck_assert_int_eq(probe_memory_type(&context, offset), RDMAPROXY_MEMORY_RAM);
	ck_assert_int_eq(probe_memory_type(&context, 0), RDMAPROXY_MEMORY_RAM);

	/* The kernel may now reuse the toggle page's offset for a PD's doorbell page. */
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	ck_assert_int_eq(probe_memory_type(&context, offset), RDMAPROXY_MEMORY_UNCACHED);
}

TEST_EACH(a_short_response_buffer_is_not_overrun, TRANSPORT_COUNT)
{
	set_up_context(_i, 0);
	struct bnxt_re_srq_req payload = { alloc_ring(PAGE), 0 };
	uint64_t response = 0; /* the driver writes 16 bytes */

	ASSERT_OK(create_srq(&context, &(struct srq_init){ .pd = pd }, UHW(payload, response)));
	ck_assert_uint_ne(response, 0);
}

TEST(driver_methods_need_a_context_whose_mode_is_known)
{
	uint64_t request_mask = REQUEST_VAR_WQE_SUPPORT;
	uint8_t short_response[offsetof(struct bnxt_re_uctx_resp, mode)] = { 0 };
	struct request request;

	context = open_device(BNXT_RE, TRANSPORT_METHOD);
	ASSERT_REFUSED(EINVAL, get_context(&context, UHW(request_mask, short_response)));
	ASSERT_LOGGED("response length 40, expected at least 44");
	request_init_method(&request, &context, OBJECT_NOTIFY, DRIVER_NS);
	ASSERT_REFUSED(EINVAL, request_send(&request));
	ASSERT_OK(get_context(&context, NULL));
	request_init_method(&request, &context, OBJECT_NOTIFY, DRIVER_NS);
	ASSERT_OK(request_send(&request));
}
