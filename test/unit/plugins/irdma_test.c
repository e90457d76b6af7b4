/* SPDX-License-Identifier: MIT */
/* The irdma plug-in: keys are forwarded unchanged, and a ring's MR outlives its queue. */
#include <errno.h>

#include <rdma/irdma-abi.h>

#include "unit/plugins/responses.h"
#include "unit/plugins/rings.h"

enum {
	MR_TYPE_SRQ = 3,
	FEATURE_CQ_RESIZE = 2
};

struct ring_mr {
	uint64_t key;
	int mr;
};

static struct context context;
static int pd;

static void set_up_context(enum transport transport, uint64_t device_features)
{
	struct irdma_alloc_ucontext_req payload = { .userspace_ver = IRDMA_ABI_VER };
	struct irdma_alloc_ucontext_resp response = { .feature_flags = device_features };
	struct irdma_alloc_ucontext_resp received = { 0 };

	context = open_device(IRDMA, transport);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(response));
	ASSERT_OK(get_context(&context, UHW(payload, received)));
	pd = ASSERT_OK(alloc_pd(&context));
}

static int register_typed_mr(uint16_t type, uint64_t address, uint32_t access)
{
	struct irdma_mem_reg_req payload = { .reg_type = type, .cq_pages = 1 };

	return reg_mr_uhw(&context, &(struct region){ pd, address, 2 * PAGE, access },
			  UHW_IN(payload));
}

static struct ring_mr register_ring(uint16_t type)
{
	const uint64_t address = alloc_ring(2 * PAGE);
	const int mr = ASSERT_OK(register_typed_mr(type, address, ACCESS_WRITE));

	assert_ring(fake_host_get_pin(&context, mr, 0), address, 2 * PAGE);
	return (struct ring_mr){ address, mr };
}

static int deregister_ring(struct ring_mr ring)
{
	return destroy_object(&context, UVERBS_OBJECT_MR, ring.mr);
}

static int create_test_cq(uint64_t ring, uint64_t shadow)
{
	struct irdma_create_cq_req payload = { ring, shadow };

	return create_cq(&context, &(struct cq_init){ .entries = 100 }, UHW_IN(payload));
}

static int create_test_qp(int cq, uint64_t ring)
{
	uint64_t payload[4] = { ring,
				UNMAPPED_ADDRESS }; /* with a cookie, and newer headers' padding */
	struct qp_init init = { .type = IB_UVERBS_QPT_RC, .pd = pd, .send_cq = cq, .recv_cq = cq };

	return create_qp(&context, &init, UHW_IN(payload));
}

TEST_EACH(a_queue_references_the_mrs_of_its_keys, TRANSPORT_COUNT)
{
	set_up_context(_i, FEATURE_CQ_RESIZE);
	const struct ring_mr rings[] = { register_ring(IRDMA_MEMREG_TYPE_CQ),
					 register_ring(IRDMA_MEMREG_TYPE_CQ),
					 register_ring(IRDMA_MEMREG_TYPE_QP),
					 register_ring(MR_TYPE_SRQ) };
	uint64_t srq_payload[2] = { rings[3].key, rings[3].key + PAGE };

	const int cq = ASSERT_OK(create_test_cq(rings[0].key, rings[1].key));
	ck_assert(get_forwarded_u64(0) == rings[0].key && get_forwarded_u64(8) == rings[1].key);
	const int qp = ASSERT_OK(create_test_qp(cq, rings[2].key));
	ck_assert(get_forwarded_u64(0) == rings[2].key && get_forwarded_u64(8) == UNMAPPED_ADDRESS);
	const int srq = ASSERT_OK(
		create_srq(&context, &(struct srq_init){ .pd = pd }, UHW_IN(srq_payload)));
	ck_assert_mem_eq(fake_host.last.uhw, srq_payload, sizeof(srq_payload));

	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		ASSERT_REFUSED(EBUSY, deregister_ring(rings[i]));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_SRQ, srq));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	ASSERT_PIN_COUNT(ARRAY_SIZE(rings));
	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		ASSERT_OK(deregister_ring(rings[i]));
	ASSERT_PIN_COUNT(0);
}

TEST_EACH(an_unknown_key_has_the_kernels_errno, TRANSPORT_COUNT)
{
	set_up_context(_i, FEATURE_CQ_RESIZE);
	const struct ring_mr ring = register_ring(IRDMA_MEMREG_TYPE_CQ);
	const struct ring_mr shadow = register_ring(IRDMA_MEMREG_TYPE_CQ);
	struct ring_mr plain = register_ring(IRDMA_MEMREG_TYPE_MEM);

	ASSERT_REFUSED(EPROTO, create_test_cq(plain.key, shadow.key));
	ASSERT_REFUSED(EPROTO, create_test_cq(ring.key, plain.key));
	const int cq = ASSERT_OK(create_test_cq(ring.key, shadow.key));

	ASSERT_REFUSED(ENODATA, create_test_qp(cq, plain.key));
	ASSERT_REFUSED(ENOMEM, resize_cq(&context, cq, 200, UHW_IN(plain.key)));
}

TEST_EACH(a_resize_frees_the_old_ring_but_not_the_shadow, TRANSPORT_COUNT)
{
	set_up_context(_i, FEATURE_CQ_RESIZE);
	const struct ring_mr old = register_ring(IRDMA_MEMREG_TYPE_CQ);
	const struct ring_mr shadow = register_ring(IRDMA_MEMREG_TYPE_CQ);
	struct ring_mr ignored = register_ring(IRDMA_MEMREG_TYPE_CQ);
	struct ring_mr larger = register_ring(IRDMA_MEMREG_TYPE_CQ);
	const int cq = ASSERT_OK(create_test_cq(old.key, shadow.key));

	/* irdma_resize_cq() treats this as the current size. */
	ASSERT_OK(resize_cq(&context, cq, 99, UHW_IN(ignored.key)));
	ASSERT_REFUSED(EBUSY, deregister_ring(old));
	ASSERT_OK(deregister_ring(ignored));

	ASSERT_OK(resize_cq(&context, cq, 200, UHW_IN(larger.key)));
	ASSERT_OK(deregister_ring(old));
	ASSERT_REFUSED(EBUSY, deregister_ring(shadow));
	ASSERT_REFUSED(EBUSY, deregister_ring(larger));
}

TEST(the_first_generation_has_no_shadow_mr)
{
	set_up_context(TRANSPORT_METHOD, 0);
	const struct ring_mr ring = register_ring(IRDMA_MEMREG_TYPE_CQ);

	ASSERT_OK(create_test_cq(ring.key, ring.key + PAGE));
	ck_assert(get_forwarded_u64(0) == ring.key && get_forwarded_u64(8) == UINT64_MAX);
}

TEST(a_ring_mr_must_be_writable_and_unique_and_cannot_be_reregistered)
{
	set_up_context(TRANSPORT_INVOKE, FEATURE_CQ_RESIZE);
	const struct ring_mr ring = register_ring(IRDMA_MEMREG_TYPE_QP);
	const struct region other = { pd, alloc_ring(2 * PAGE), PAGE, ACCESS_WRITE };

	ASSERT_REFUSED(EINVAL, register_typed_mr(IRDMA_MEMREG_TYPE_CQ, other.address, ACCESS_READ));
	ASSERT_LOGGED("lack LOCAL_WRITE, which reg_type 2 needs");
	ASSERT_REFUSED(EINVAL, register_typed_mr(MR_TYPE_SRQ + 1, other.address, ACCESS_WRITE));
	ASSERT_REFUSED(EINVAL, register_typed_mr(IRDMA_MEMREG_TYPE_QP, ring.key, ACCESS_WRITE));
	ASSERT_REFUSED(EINVAL, rereg_mr(&context, ring.mr, REREG_TRANSLATION, &other));
	ASSERT_OK(deregister_ring(ring));
	ASSERT_OK(register_typed_mr(IRDMA_MEMREG_TYPE_QP, ring.key, ACCESS_WRITE));
}

TEST(rereg_sends_the_access_flags_that_the_new_range_was_pinned_for)
{
	const uint32_t access = ACCESS_READ | IB_UVERBS_ACCESS_RELAXED_ORDERING;
	const struct ib_uverbs_rereg_mr *sent = (const void *)fake_host.last.in;

	set_up_context(TRANSPORT_INVOKE, FEATURE_CQ_RESIZE);
	const int mr =
		ASSERT_OK(register_typed_mr(IRDMA_MEMREG_TYPE_MEM, alloc_ring(2 * PAGE), access));
	const struct region read_only = { pd, guest_alloc(guest, PAGE, MEMORY_READ_ONLY), PAGE,
					  ACCESS_WRITE };

	ASSERT_OK(rereg_mr(&context, mr, REREG_TRANSLATION, &read_only));
	ck_assert_uint_eq(sent->flags, REREG_TRANSLATION | REREG_ACCESS);
	ck_assert_uint_eq(sent->access_flags, access);
}

/* irdma_reg_user_mr() dereferences udata, which some kernels pass as NULL from this method. */
TEST(the_reg_mr_method_is_refused_except_for_a_dmabuf)
{
	set_up_context(TRANSPORT_METHOD, FEATURE_CQ_RESIZE);
	const struct region region = { pd, alloc_ring(PAGE), PAGE, ACCESS_WRITE };
	const int dmabuf = ASSERT_OK(guest_create_fd(guest, GUEST_FD_DMABUF, 1));

	ASSERT_REFUSED(EPROTONOSUPPORT, reg_mr_ex(&context, &region, 0));
	ASSERT_PIN_COUNT(0);
	ASSERT_OK(reg_mr_ex(&context, &(struct region){ pd, 0, PAGE, ACCESS_WRITE }, dmabuf));
	ASSERT_OK(register_typed_mr(IRDMA_MEMREG_TYPE_MEM, region.address, ACCESS_WRITE));
}
