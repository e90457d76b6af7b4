/* SPDX-License-Identifier: MIT */
/* Completion channels and async event files. */
#include <poll.h>

#include "support/verbs_fixture.h"

enum {
	COOKIE = 0x5150
};

/* The library and its poll descriptor must agree. */
static int poll_guest_fd(int32_t fd)
{
	struct pollfd host = { rdmaproxy_poll_fd(guest_get_file(guest, fd)), POLLIN, 0 };
	int events = ASSERT_OK(rdmaproxy_poll(guest_get_file(guest, fd)));

	ck_assert_int_eq(poll(&host, 1, 0), events != 0);
	return events;
}

TEST_EACH(events_are_read_one_at_a_time_and_counted, TRANSPORT_COUNT)
{
	struct context context = open_context(RXE0, _i);
	struct cq_init init = { .entries = 1,
				.channel = ASSERT_OK(create_channel(&context)),
				.cookie = COOKIE };
	int cq = ASSERT_OK(create_cq(&context, &init, NULL));
	struct ib_uverbs_async_event_desc events[2];

	ck_assert_int_ge(init.channel, GUEST_FIRST_FD);
	ck_assert_int_eq(poll_guest_fd(init.channel), 0);
	ASSERT_ERRNO(EAGAIN, guest_read(guest, init.channel, events, sizeof(events)));
	for (int i = 0; i < 2; i++) {
		fake_host_queue_completion(&context, cq);
		fake_host_queue_async_event(&context, cq, EVENT_QP_FATAL);
	}
	ck_assert(poll_guest_fd(init.channel) & poll_guest_fd(context.async_fd) & POLLIN);
	ASSERT_ERRNO(EINVAL, guest_read(guest, init.channel, events, 4));

	ck_assert_int_eq(guest_read(guest, init.channel, events, sizeof(events)), sizeof(uint64_t));
	ck_assert_uint_eq(events[0].element, COOKIE);
	ck_assert_int_eq(guest_read(guest, context.async_fd, events, sizeof(events)),
			 sizeof(*events));
	ck_assert_uint_eq(events[0].event_type, EVENT_QP_FATAL);

	/* libibverbs waits for as many acknowledgements, so reading ahead would hang it. */
	ck_assert_int_eq(destroy_object(&context, UVERBS_OBJECT_CQ, cq), 2);
	ck_assert_int_eq(poll_guest_fd(init.channel) | poll_guest_fd(context.async_fd), 0);
}

TEST(a_queue_may_name_a_second_async_file)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	int32_t first = fixture.context.async_fd;

	fixture.context.async_fd = ASSERT_OK(alloc_async_file(&fixture.context));
	fake_host_queue_async_event(&fixture.context,
				    ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RC)),
				    EVENT_QP_FATAL);
	ck_assert_int_eq(poll_guest_fd(first), 0);
	ck_assert(poll_guest_fd(fixture.context.async_fd) & POLLIN);
}

TEST_EACH(a_channel_must_have_the_right_type_and_file, TRANSPORT_COUNT)
{
	struct context context = open_context(RXE0, _i);
	struct context other = open_context(RXE0, _i);
	const int32_t wrong[] = { 3, GUEST_FIRST_FD, context.async_fd,
				  guest_create_fd(guest, GUEST_FD_PLAIN, 0) };
	struct cq_init init = { .entries = 1 };

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++) {
		init.channel = wrong[i];
		ASSERT_REFUSED(EBADF, create_cq(&context, &init, NULL));
	}
	init.channel = ASSERT_OK(create_channel(&other));
	ASSERT_ERRNO(EBADF, create_cq(&context, &init, NULL));
}

TEST(another_guests_channel_is_not_accepted)
{
	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	struct guest *stranger = guest_new();

	ASSERT_OK(guest_start(stranger, guest->config.snapshot));

	struct context theirs =
		guest_make_context(stranger->task, ASSERT_OK(guest_open(stranger, "uverbs0")),
				   RDMA_DRIVER_RXE, TRANSPORT_METHOD);

	ASSERT_OK(get_context(&theirs, NULL));

	/* As if one guest had passed the descriptor to the other. */
	struct rdmaproxy_file *channel =
		guest_get_file(stranger, ASSERT_OK(create_channel(&theirs)));

	rdmaproxy_hold(channel);

	struct cq_init init = { .entries = 1, .channel = ASSERT_OK(guest_install(guest, channel)) };

	ASSERT_REFUSED(EBADF, create_cq(&context, &init, NULL));
	guest_close(guest, init.channel);
	guest_free(stranger);
}

TEST(all_64_bits_of_a_descriptor_are_compared)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	struct request request;

	request_init_method(&request, &fixture.context, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_CQ_HANDLE, 0);
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_CQE, 1);
	request_add_u64(&request, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 0);
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 0);
	request_add_output(&request, UVERBS_ATTR_CREATE_CQ_RESP_CQE, (struct buffer){ NULL, 4 });
	request_add_word(&request, UVERBS_ATTR_CREATE_CQ_EVENT_FD,
			 (int64_t)1 << 32 | fixture.context.async_fd);
	ASSERT_REFUSED(EINVAL, request_send(&request));
}

TEST(an_event_file_outlives_its_device_file_and_does_not_hold_it)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	int32_t channel = ASSERT_OK(create_channel(&fixture.context));
	uint64_t event[2];

	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	close_device(&fixture.context);
	ck_assert_uint_eq(guest->counts.live_pins, 0);
	ck_assert(poll_guest_fd(channel) & POLLERR);
	ASSERT_ERRNO(EIO, guest_read(guest, channel, event, sizeof(event)));
	ASSERT_ERRNO(EAGAIN, guest_read(guest, fixture.context.async_fd, event, sizeof(event)));
}

TEST(a_read_into_a_hole_fails)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	fake_host_queue_async_event(&fixture.context, fixture.cq, EVENT_CQ_ERROR);
	ASSERT_ERRNO(EFAULT, rdmaproxy_read(guest_get_file(guest, fixture.context.async_fd),
					    guest->task, UNMAPPED_ADDRESS, 16));
}

TEST_EACH(a_channel_that_cannot_be_installed_is_closed, TRANSPORT_COUNT)
{
	struct context context = open_context(RXE0, _i);
	uint64_t descriptors = fake_host.descriptors;

	guest_protect(guest, context.scratch, PAGE, MEMORY_READ_ONLY);
	ASSERT_ERRNO(EFAULT, create_channel(&context));
	guest_protect(guest, context.scratch, PAGE, 0);
	ck_assert_ptr_null(guest_get_file(guest, context.async_fd + 1));

	while (guest_create_fd(guest, GUEST_FD_PLAIN, 0) >= 0)
		continue;
	ASSERT_ERRNO(EMFILE, create_channel(&context));
	ck_assert_uint_eq(fake_host.descriptors, descriptors);
}
