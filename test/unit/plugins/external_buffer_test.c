/* SPDX-License-Identifier: MIT */
/* Rings, doorbell records and counters that a buffer descriptor gives, in place of the payload. */
#include <errno.h>

#include <rdma/efa-abi.h>
#include <rdma/mlx5-abi.h>

#include <rdmaproxy/plugins.h>

#include "unit/plugins/responses.h"
#include "unit/plugins/rings.h"

/* From the headers of Linux 7.2 and rdma-core 65. */
enum {
	CQ_BUFFER_LENGTH = 9,
	CQ_BUFFER_FD = 10,
	CQ_BUFFER_OFFSET = 11,
	CQ_BUF_UMEM = 12,
	QP_BUF_UMEM = 15,
	QP_RQ_BUF_UMEM = 16,
	QP_SQ_BUF_UMEM = 17,
	MLX5_QP_DBR_BUF_UMEM = DRIVER_NS + 2,
	MLX5_CQ_DBR_BUF_UMEM = DRIVER_NS + 3,
	EFA_COMP_BUFFER = DRIVER_NS,
	EFA_ERR_BUFFER = DRIVER_NS + 1,
	TYPE_DMABUF = 0,
	TYPE_VA = 1
};

static struct context context;
static struct request request;
static int dmabuf;

static void set_up_context(enum fixture_index device)
{
	guest->config.drivers = rdmaproxy_all_drivers;
	guest->config.allow = RDMAPROXY_ALLOW_RAW;
	context = open_context(device, TRANSPORT_METHOD);
	dmabuf = ASSERT_OK(guest_create_fd(guest, GUEST_FD_DMABUF, 1));
}

static void add_descriptor(uint16_t id, uint64_t type, uint64_t address, uint64_t length)
{
	uint64_t descriptor[4] = { (uint64_t)dmabuf << 32 | type, 0, address, length };

	request_add_input(&request, id, BUFFER(descriptor));
}

static void begin_cq(const struct uhw *uhw)
{
	static uint32_t entries;

	request_init_method(&request, &context, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_CQ_HANDLE, 0);
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_CQE, 63);
	request_add_u64(&request, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 0);
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 0);
	request_add_output(&request, UVERBS_ATTR_CREATE_CQ_RESP_CQE, BUFFER(entries));
	request_add_uhw(&request, uhw);
}

static void begin_qp(uint8_t type, int cq, const struct uhw *uhw)
{
	static struct ib_uverbs_qp_cap cap;
	static uint32_t number;
	const int pd = ASSERT_OK(alloc_pd(&context));

	request_init_method(&request, &context, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_QP_HANDLE, 0);
	request_add_word(&request, UVERBS_ATTR_CREATE_QP_PD_HANDLE, pd);
	request_add_word(&request, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE, cq);
	request_add_word(&request, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE, cq);
	request_add_u64(&request, UVERBS_ATTR_CREATE_QP_TYPE, type);
	request_add_u64(&request, UVERBS_ATTR_CREATE_QP_USER_HANDLE, 0);
	request_add_input(&request, UVERBS_ATTR_CREATE_QP_CAP, BUFFER(cap));
	request_add_output(&request, UVERBS_ATTR_CREATE_QP_RESP_CAP, BUFFER(cap));
	request_add_output(&request, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, BUFFER(number));
	request_add_uhw(&request, uhw);
}

static int create_mlx5_cq(uint64_t type, uint64_t ring, uint64_t doorbell)
{
	struct mlx5_ib_create_cq payload = { .buf_addr = UNMAPPED_ADDRESS,
					     .db_addr = UNMAPPED_ADDRESS,
					     .cqe_size = 64 };

	begin_cq(UHW_IN(payload));
	add_descriptor(CQ_BUF_UMEM, type, ring, 2 * PAGE);
	add_descriptor(MLX5_CQ_DBR_BUF_UMEM, type, doorbell, 8);
	return send_create(&request);
}

TEST(an_mlx5_cq_takes_its_ring_and_doorbell_from_descriptors)
{
	set_up_context(MLX5);
	const uint64_t ring = alloc_ring(2 * PAGE);
	const uint64_t doorbell = alloc_doorbell();

	ASSERT_OK(create_mlx5_cq(TYPE_DMABUF, 0, 2 * PAGE));
	ck_assert_uint_eq(get_forwarded_u64(0) | get_forwarded_u64(8), 0);
	ASSERT_PIN_COUNT(0);

	const int cq = ASSERT_OK(create_mlx5_cq(TYPE_VA, ring, doorbell));

	assert_ring(fake_host_get_pin(&context, cq, 0), ring, 2 * PAGE);
	assert_doorbell(fake_host_get_pin(&context, cq, 1), doorbell);
	ASSERT_REFUSED(EFAULT, create_mlx5_cq(TYPE_VA, ring, UNMAPPED_ADDRESS));
}

TEST(an_mlx5_qp_clears_only_the_addresses_that_a_descriptor_replaces)
{
	static const struct {
		uint8_t type;
		uint16_t id;
		bool has_buf_addr, has_db_addr, has_sq_buf_addr;
	} cases[] = {
		{ IB_UVERBS_QPT_RC, QP_BUF_UMEM, false, true, false },
		{ IB_UVERBS_QPT_RC, QP_RQ_BUF_UMEM, true, true, false },
		{ IB_UVERBS_QPT_RC, MLX5_QP_DBR_BUF_UMEM, true, false, false },
		{ IB_UVERBS_QPT_RAW_PACKET, QP_BUF_UMEM, true, true, true },
		{ IB_UVERBS_QPT_RAW_PACKET, QP_RQ_BUF_UMEM, false, true, true },
		{ IB_UVERBS_QPT_RAW_PACKET, QP_SQ_BUF_UMEM, true, true, false },
	};

	set_up_context(MLX5);
	const int cq = ASSERT_OK(create_mlx5_cq(TYPE_DMABUF, 0, 0));
	struct mlx5_ib_create_qp payload = { .buf_addr = alloc_ring(2 * PAGE),
					     .db_addr = alloc_doorbell(),
					     .sq_wqe_count = 64,
					     .rq_wqe_count = 64,
					     .rq_wqe_shift = 6,
					     .sq_buf_addr = alloc_ring(PAGE) };
	const struct mlx5_ib_create_qp *sent = (const void *)fake_host.last.uhw;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin_qp(cases[i].type, cq, UHW_IN(payload));
		add_descriptor(cases[i].id, TYPE_DMABUF, 0, 2 * PAGE);
		ASSERT_OK(send_create(&request));
		ck_assert_int_eq(sent->buf_addr != 0, cases[i].has_buf_addr);
		ck_assert_int_eq(sent->db_addr != 0, cases[i].has_db_addr);
		ck_assert_int_eq(sent->sq_buf_addr != 0, cases[i].has_sq_buf_addr);
	}
}

TEST(bnxt_re_takes_each_ring_from_its_descriptor)
{
	uint64_t payload[3] = { UNMAPPED_ADDRESS, UNMAPPED_ADDRESS };
	const struct uhw cq_uhw = { { payload, 2 * sizeof(*payload) }, NO_BUFFER };

	set_up_context(BNXT_RE);
	const uint64_t rq = alloc_ring(PAGE);

	begin_cq(&cq_uhw);
	add_descriptor(CQ_BUF_UMEM, TYPE_DMABUF, 0, PAGE);
	const int cq = ASSERT_OK(send_create(&request));

	begin_qp(IB_UVERBS_QPT_UD, cq, UHW_IN(payload));
	add_descriptor(QP_SQ_BUF_UMEM, TYPE_DMABUF, 0, 8 * PAGE);
	add_descriptor(QP_RQ_BUF_UMEM, TYPE_VA, rq, PAGE);
	assert_ring(fake_host_get_pin(&context, ASSERT_OK(send_create(&request)), 0), rq, PAGE);
	ASSERT_PIN_COUNT(1);
}

TEST(an_external_efa_cq_has_no_charge_and_no_mmap_offset)
{
	struct efa_ibv_create_cq payload = { .cq_entry_size = 32, .num_sub_cqs = 2 };
	struct efa_ibv_create_cq_resp response = { 0 };

	set_up_context(EFA);
	begin_cq(UHW(payload, response));
	request_add_word(&request, CQ_BUFFER_FD, dmabuf);
	request_add_u64(&request, CQ_BUFFER_OFFSET, 0);
	request_add_u64(&request, CQ_BUFFER_LENGTH, PAGE);
	ASSERT_OK(send_create(&request));
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_PINNED], 0);
	ASSERT_REFUSED(EINVAL, probe_memory_type(&context, response.q_mmap_key));
}

static int create_efa_counter(uint64_t address)
{
	request_init_method(&request, &context, NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_CREATE);
	request_add_word(&request, 0, 0);
	add_descriptor(EFA_COMP_BUFFER, TYPE_VA, address, sizeof(uint64_t));
	add_descriptor(EFA_ERR_BUFFER, TYPE_DMABUF, 0, sizeof(uint64_t));
	return send_create(&request);
}

TEST(an_efa_counter_is_in_guest_memory_or_in_a_dmabuf)
{
	set_up_context(EFA);
	const uint64_t address = alloc_doorbell();
	const int counter = ASSERT_OK(create_efa_counter(address));

	assert_doorbell(fake_host_get_pin(&context, counter, 0), address);
	ASSERT_REFUSED(EINVAL, create_efa_counter(address + 4));
	ASSERT_REFUSED(EFAULT, create_efa_counter(guest_alloc(guest, PAGE, MEMORY_READ_ONLY)));
	ASSERT_PIN_COUNT(1);
}
