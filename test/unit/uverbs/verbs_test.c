/* SPDX-License-Identifier: MIT */
/* The core's objects: what each references, and what the table entries and hooks check. */
#include <fcntl.h>

#include "support/verbs_fixture.h"

struct created_object {
	uint16_t type;
	uint32_t handle;
};

/* One object of each type that has a write command, parents first. Returns how many. */
static size_t create_one_of_each(const struct verbs_fixture *fixture,
				 struct created_object *created)
{
	const struct context *context = &fixture->context;
	struct srq_init srq = { .pd = fixture->pd };
	uint32_t wq = ASSERT_OK(fixture_create_wq(fixture));
	uint32_t qp = ASSERT_OK(fixture_create_qp(fixture, IB_UVERBS_QPT_RAW_PACKET));
	size_t count = 0;

	created[count++] = (struct created_object){ UVERBS_OBJECT_PD, fixture->pd };
	created[count++] = (struct created_object){ UVERBS_OBJECT_CQ, fixture->cq };
	created[count++] = (struct created_object){ UVERBS_OBJECT_WQ, wq };
	created[count++] = (struct created_object){ UVERBS_OBJECT_QP, qp };
	created[count++] =
		(struct created_object){ UVERBS_OBJECT_MR,
					 ASSERT_OK(fixture_reg_mr(fixture, 2, MEMORY_SCATTERED)) };
	created[count++] = (struct created_object){ UVERBS_OBJECT_MW,
						    ASSERT_OK(alloc_mw(context, fixture->pd)) };
	created[count++] = (struct created_object){ UVERBS_OBJECT_SRQ,
						    ASSERT_OK(create_srq(context, &srq, NULL)) };
	created[count++] = (struct created_object){ UVERBS_OBJECT_XRCD,
						    ASSERT_OK(open_xrcd(context, -1, O_CREAT)) };
	created[count++] =
		(struct created_object){ UVERBS_OBJECT_RWQ_IND_TBL,
					 ASSERT_OK(create_rwq_ind_table(context, &wq, 0)) };
	created[count++] = (struct created_object){
		UVERBS_OBJECT_AH,
		ASSERT_OK(create_ah(context, fixture->pd,
				    &(struct ib_uverbs_ah_attr){ .port_num = 1 }, NULL))
	};
	created[count++] = (struct created_object){
		UVERBS_OBJECT_FLOW, ASSERT_OK(create_flow(context, qp, 0, NO_BUFFER, 0, NULL))
	};
	return count;
}

TEST_EACH(an_object_created_on_one_transport_is_destroyed_on_another,
	  TRANSPORT_COUNT *TRANSPORT_COUNT)
{
	guest->config.allow = RDMAPROXY_ALLOW_RAW;

	struct verbs_fixture fixture = open_fixture(_i / TRANSPORT_COUNT);
	struct created_object created[UVERBS_OBJECT_ASYNC_EVENT];
	size_t count = create_one_of_each(&fixture, created);

	fixture.context.transport = _i % TRANSPORT_COUNT;
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], count);
	while (count--) {
		ck_assert_int_eq(fake_host_get_type(&fixture.context, created[count].handle),
				 created[count].type);
		ASSERT_OK(destroy_object(&fixture.context, created[count].type,
					 created[count].handle));
		ASSERT_REFUSED(ENOENT, destroy_object(&fixture.context, created[count].type,
						      created[count].handle));
	}
	ck_assert_uint_eq(fake_host.objects + fake_host.mirrors + guest->counts.live_pins, 0);
}

TEST_EACH(an_object_in_use_is_busy, TRANSPORT_COUNT)
{
	guest->config.allow = RDMAPROXY_ALLOW_RAW;

	struct verbs_fixture fixture = open_fixture(_i);
	struct created_object created[UVERBS_OBJECT_ASYNC_EVENT];
	size_t count = create_one_of_each(&fixture, created);

	/* The first four have children. */
	for (size_t i = 0; i < 4; i++)
		ASSERT_ERRNO(EBUSY,
			     destroy_object(&fixture.context, created[i].type, created[i].handle));
	ck_assert_uint_eq(fake_host.objects, count);
}

TEST_EACH(a_handle_must_be_this_files_and_of_the_right_type, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	struct context other = open_context(RXE0, _i);
	struct qp_init init = fixture_make_qp_init(&fixture, IB_UVERBS_QPT_RC);

	ASSERT_REFUSED(ENOENT, create_qp(&other, &init, NULL));
	init.recv_cq = fixture.pd;
	ASSERT_REFUSED(EINVAL, create_qp(&fixture.context, &init, NULL));
	ASSERT_REFUSED(EINVAL, alloc_mw(&fixture.context, fixture.cq));
	ASSERT_REFUSED(EINVAL, destroy_object(&fixture.context, UVERBS_OBJECT_MR, fixture.pd));
	ASSERT_REFUSED(EINVAL, resize_cq(&fixture.context, fixture.pd, 1, NULL));

	/* None of those requests leaked a lock. */
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_PD, fixture.pd));
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_CQ, fixture.cq));
}

TEST_EACH(a_qp_references_only_the_handles_that_its_type_uses, 2 * TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i / 2);
	struct qp_init init = fixture_make_qp_init(&fixture, IB_UVERBS_QPT_XRC_INI);
	uint32_t xrcd = ASSERT_OK(open_xrcd(&fixture.context, -1, O_CREAT));

	init.is_extended = _i % 2;
	init.recv_cq = init.srq = init.table = UNUSED_HANDLE;
	ASSERT_OK(create_qp(&fixture.context, &init, NULL));

	init.type = IB_UVERBS_QPT_XRC_TGT;
	init.pd = xrcd;
	init.send_cq = UNUSED_HANDLE;
	ASSERT_OK(create_qp(&fixture.context, &init, NULL));
	ASSERT_OK(open_qp(&fixture.context, xrcd, init.qpn));
	ASSERT_ERRNO(EBUSY, destroy_object(&fixture.context, UVERBS_OBJECT_XRCD, xrcd));
	ASSERT_REFUSED(EINVAL, open_qp(&fixture.context, UNUSED_HANDLE, init.qpn));
}

TEST_EACH(unknown_types_and_flags_are_refused, TRANSPORT_COUNT)
{
	const int unknown_flag = _i == TRANSPORT_METHOD ? EINVAL : EOPNOTSUPP;
	struct verbs_fixture fixture = open_fixture(_i);
	struct qp_init qp = fixture_make_qp_init(&fixture, IB_UVERBS_QPT_RC);
	struct wq_init wq = { .pd = fixture.pd, .cq = fixture.cq, .flags = 1 << 20 };
	struct ib_uverbs_modify_qp change = {
		.qp_handle = ASSERT_OK(create_qp(&fixture.context, &qp, NULL)), .attr_mask = 1 << 30
	};

	ASSERT_REFUSED(EOPNOTSUPP, modify_qp(&fixture.context, &change));
	ASSERT_REFUSED(EINVAL, fixture_create_qp(&fixture, 1)); /* the kernel's own GSI type */
	qp.flags = 1 << 20;
	ASSERT_REFUSED(EINVAL, create_qp(&fixture.context, &qp, NULL));
	ASSERT_REFUSED(unknown_flag,
		       create_cq(&fixture.context,
				 &(struct cq_init){ .entries = 1, .flags = 1 << 20 }, NULL));
	ASSERT_REFUSED(unknown_flag, create_wq(&fixture.context, &wq, NULL));
	wq.flags = IB_UVERBS_WQ_FLAGS_DELAY_DROP;
	ASSERT_REFUSED(EOPNOTSUPP, create_wq(&fixture.context, &wq, NULL));
}

TEST_EACH(a_wq_state_is_range_checked, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	struct ib_uverbs_ex_modify_wq change = { .wq_handle =
							 ASSERT_OK(fixture_create_wq(&fixture)),
						 .wq_state = 3,
						 .curr_wq_state = 3 };

	ASSERT_OK(
		send_command(&fixture.context, EX_CMD(MODIFY_WQ), BUFFER(change), NO_BUFFER, NULL));
	for (change.attr_mask = 1; change.attr_mask <= 2; change.attr_mask++)
		ASSERT_REFUSED(EINVAL, send_command(&fixture.context, EX_CMD(MODIFY_WQ),
						    BUFFER(change), NO_BUFFER, NULL));
}

TEST_EACH(an_indirection_table_lists_its_wqs_in_a_trailing_array, TRANSPORT_COUNT)
{
	static uint32_t in[2 + (1 << IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE)];
	struct ib_uverbs_ex_create_rwq_ind_table_resp out = { 0 };
	struct verbs_fixture fixture = open_fixture(_i);
	uint32_t wq = ASSERT_OK(fixture_create_wq(&fixture));

#define SEND_TABLE() \
	send_command(&fixture.context, EX_CMD(CREATE_RWQ_IND_TBL), input, BUFFER(out), NULL)
	struct buffer input = BUFFER(in);

	in[1] = IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE;
	for (size_t i = 2; i < ARRAY_SIZE(in); i++)
		in[i] = wq;
	ASSERT_OK(SEND_TABLE());
	in[1]++;
	ASSERT_REFUSED(EINVAL, SEND_TABLE());
	in[1] -= 2;
	ASSERT_REFUSED(EOPNOTSUPP, SEND_TABLE());
	input.size = PAGE;
	ASSERT_REFUSED(ENOSPC, SEND_TABLE());
	ASSERT_REFUSED(EINVAL,
		       create_rwq_ind_table(&fixture.context, (uint32_t[]){ wq, fixture.cq }, 1));
}

TEST_EACH(flow_specs_are_walked_and_their_handles_checked, TRANSPORT_COUNT)
{
	guest->config.allow = RDMAPROXY_ALLOW_RAW;

	struct verbs_fixture fixture = open_fixture(_i);
	uint32_t qp = ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RAW_PACKET));
	struct {
		struct ib_uverbs_flow_spec_eth ethernet;
		struct ib_uverbs_flow_spec_action_count count;
	} specs = { { .type = FLOW_SPEC_ETH, .size = sizeof(specs.ethernet) },
		    { .type = FLOW_SPEC_ACTION_COUNT,
		      .size = sizeof(specs.count),
		      .handle = ASSERT_OK(create_counters(&fixture.context)) } };

#define SEND_FLOW(type, count) create_flow(&fixture.context, qp, type, BUFFER(specs), count, NULL)
	ASSERT_OK(SEND_FLOW(0, 2));
	ASSERT_ERRNO(EBUSY,
		     destroy_object(&fixture.context, UVERBS_OBJECT_COUNTERS, specs.count.handle));
	ASSERT_REFUSED(EINVAL, SEND_FLOW(0, 1));
	ASSERT_REFUSED(EINVAL, SEND_FLOW(0, 3));
	ASSERT_REFUSED(EINVAL, SEND_FLOW(0, 11));
	ASSERT_REFUSED(EINVAL, SEND_FLOW(FLOW_TYPE_SNIFFER + 1, 2));
	specs.count.type = FLOW_SPEC_ACTION_HANDLE;
	ASSERT_REFUSED(EINVAL, SEND_FLOW(0, 2));
	specs.count.type = 0x7777;
	ASSERT_REFUSED(EINVAL, SEND_FLOW(0, 2));
	specs.ethernet.size = 0;
	ASSERT_REFUSED(EINVAL, SEND_FLOW(0, 2));
}

TEST(the_data_path_is_only_the_drivers_own)
{
	START_GUEST(RXE0, EFA, BNXT_RE);

	struct verbs_fixture fixture = open_fixture(TRANSPORT_WRITE);
	struct context efa = open_context(EFA, TRANSPORT_WRITE);
	struct context bnxt_re = open_context(BNXT_RE, TRANSPORT_WRITE);
	struct ib_uverbs_post_send post = {
		.qp_handle = ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RC)), .wr_count = 1
	};
	uint64_t ring[2] = { guest_alloc(guest, PAGE, 0) };
	struct ib_uverbs_poll_cq poll = {
		.ne = 1,
		.cq_handle = ASSERT_OK(
			create_cq(&bnxt_re, &(struct cq_init){ .entries = 1 }, UHW_IN(ring)))
	};
	uint64_t out = 0;

	ASSERT_OK(ring_doorbell(&fixture.context, post.qp_handle));
	ASSERT_REFUSED(EOPNOTSUPP, ring_doorbell(&efa, 0));
	ASSERT_REFUSED(EOPNOTSUPP, send_command(&fixture.context, CMD(POST_SEND), BUFFER(post),
						BUFFER(out), NULL));
	ASSERT_REFUSED(EOPNOTSUPP, send_command(&fixture.context, CMD(POLL_CQ), BUFFER(poll),
						BUFFER(out), NULL));

	/* The kernel would write the completion past the response. */
	ASSERT_REFUSED(ENOSPC,
		       send_command(&bnxt_re, CMD(POLL_CQ), BUFFER(poll), BUFFER(out), NULL));
}

static int32_t get_forwarded_xrcd_fd(void)
{
	return ((const struct ib_uverbs_open_xrcd *)fake_host.last.in)->fd;
}

TEST_EACH(an_xrc_domain_is_keyed_by_a_surrogate_memfd, TRANSPORT_COUNT)
{
	struct context context = open_context(RXE0, _i);
	uint64_t descriptors = fake_host.descriptors;
	int first =
		ASSERT_OK(open_xrcd(&context, guest_create_fd(guest, GUEST_FD_PLAIN, 1), O_CREAT));
	int32_t stand_in = get_forwarded_xrcd_fd();
	int same =
		ASSERT_OK(open_xrcd(&context, guest_create_fd(guest, GUEST_FD_PLAIN, 1), O_CREAT));

	ck_assert_int_eq(get_forwarded_xrcd_fd(), stand_in);

	int other =
		ASSERT_OK(open_xrcd(&context, guest_create_fd(guest, GUEST_FD_PLAIN, 2), O_CREAT));

	ck_assert_int_ne(get_forwarded_xrcd_fd(), stand_in);
	ASSERT_REFUSED(EBADF, open_xrcd(&context, stand_in, O_CREAT));

	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_XRCD, first));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_XRCD, other));
	ck_assert_uint_eq(fake_host.descriptors, descriptors + 1);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_XRCD, same));
	ck_assert_uint_eq(fake_host.descriptors, descriptors);
}

TEST(a_dmabuf_is_imported_for_the_call_and_pins_nothing)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	struct region region = { fixture.pd, 0, PAGE, ACCESS_WRITE };
	int32_t dmabuf = guest_create_fd(guest, GUEST_FD_DMABUF, 0);
	uint64_t descriptors = fake_host.descriptors;

	ASSERT_OK(reg_dmabuf_mr(&fixture.context, &region, dmabuf));
	ASSERT_OK(reg_mr_ex(&fixture.context, &region, dmabuf));
	ck_assert_uint_eq(guest->counts.pins, 0);
	ck_assert_uint_eq(fake_host.descriptors, descriptors);

	ASSERT_REFUSED(EBADF, reg_dmabuf_mr(&fixture.context, &region, 3));
	ASSERT_REFUSED(EINVAL, reg_dmabuf_mr(&fixture.context, &region, fixture.context.async_fd));

	/* Clients probe with -1, and depend on the host's own errno. */
	ASSERT_ERRNO(EBADF, reg_dmabuf_mr(&fixture.context, &region, -1));
	ck_assert_uint_eq(fake_host.last.method, UVERBS_METHOD_REG_DMABUF_MR);
	region.access |= IB_UVERBS_ACCESS_ON_DEMAND;
	ASSERT_REFUSED(EINVAL, reg_dmabuf_mr(&fixture.context, &region, dmabuf));
}

TEST(newer_attributes_that_hold_addresses_or_descriptors_are_refused)
{
	struct context context = open_device(RXE0, TRANSPORT_METHOD);
	const uint16_t cases[][3] = {
		{ UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, NEWER_ATTR_GET_CONTEXT_FD_ARR },
		{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, NEWER_ATTR_CREATE_CQ_BUFFER_VA + 5 },
		{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE, NEWER_ATTR_CREATE_QP_BUF_UMEM + 3 },
		{ UVERBS_OBJECT_MR, NEWER_METHOD_REG_MR, NEWER_REG_MR_DMAH },
	};
	struct request request;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		request_init_method(&request, &context, cases[i][0], cases[i][1]);
		request_add_u64(&request, cases[i][2], context.scratch);
		ASSERT_REFUSED(EPROTONOSUPPORT, request_send(&request));
	}
}

TEST(twenty_thousand_objects_are_created_and_destroyed)
{
	enum {
		COUNT = 20000
	};

	guest->config.log_level = RDMAPROXY_LOG_REFUSAL;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t page = guest_alloc(guest, PAGE, 0);

	for (int i = 0; i < COUNT; i++)
		ASSERT_OK(reg_mr(&fixture.context, fixture.pd, page, PAGE, ACCESS_WRITE));
	for (uint32_t handle = fixture.cq + 1; handle <= fixture.cq + COUNT; handle += 2)
		ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, handle));
	ck_assert_uint_eq(guest->counts.live_pins, COUNT / 2);

	/* The close asks the host once for each object. */
	uint64_t expected = fake_host.requests + fake_host.objects;

	close_device(&fixture.context);
	ck_assert_uint_eq(fake_host.requests, expected);
}

TEST(an_inode_is_held_for_as_long_as_its_xrc_domain)
{
	const struct context context = open_context(RXE0, TRANSPORT_METHOD);
	const int32_t fd = guest_create_fd(guest, GUEST_FD_PLAIN, 7);
	const uint32_t xrcd = ASSERT_OK(open_xrcd(&context, fd, O_CREAT));

	guest_close(guest, fd);
	ck_assert_uint_eq(guest->counts.live_inodes, 1);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_XRCD, xrcd));
	ck_assert_uint_eq(guest->counts.live_inodes, 0);
}
