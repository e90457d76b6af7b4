/* SPDX-License-Identifier: MIT */
/*
 * Calls that overlap, in orders that a race would rarely produce. A hook makes the second call
 * from inside the first, as another thread could.
 */
#include "support/verbs_fixture.h"

static struct verbs_fixture fixture;
static struct context second_context;
static uint32_t mr;
static int results[3];

static void open_for_two_tasks(enum transport transport)
{
	fixture = open_fixture(transport);
	second_context = copy_context_for_task(&fixture.context, 1);
	mr = ASSERT_OK(fixture_reg_mr(&fixture, 2, MEMORY_SCATTERED));
}

static int interleave_calls(struct fake_request *request)
{
	struct region region = { fixture.pd, second_context.scratch, PAGE, 0 };

	(void)request;
	fake_host.before = NULL;
	results[0] = rereg_mr(&second_context, mr, REREG_TRANSLATION, &region);
	results[1] = destroy_object(&second_context, UVERBS_OBJECT_MR, mr);
	results[2] = alloc_pd(&second_context);
	return 0;
}

TEST_EACH(a_rereg_or_a_destroy_locks_its_object_exclusively, 2)
{
	open_for_two_tasks(TRANSPORT_METHOD);
	fake_host.before = interleave_calls;
	if (_i)
		ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, mr));
	else
		ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_PD,
				   &(struct region){ .pd = fixture.pd }));
	ASSERT_ERRNO(EBUSY, results[0]);
	ASSERT_ERRNO(EBUSY, results[1]);
	ASSERT_OK(results[2]);
}

static void destroy_pd_during_pin(struct guest *pinning)
{
	pinning->on_pin = NULL;
	results[0] = destroy_object(&second_context, UVERBS_OBJECT_PD, fixture.pd);
	results[1] = reg_mr(&second_context, fixture.pd, second_context.scratch, PAGE, 0);
}

TEST(a_slow_pin_locks_its_pd_and_blocks_no_other_call)
{
	open_for_two_tasks(TRANSPORT_METHOD);
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, mr));
	guest->on_pin = destroy_pd_during_pin;
	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	ASSERT_ERRNO(EBUSY, results[0]);
	ASSERT_OK(results[1]);
}

static void reuse_handle(struct fake_request *request)
{
	(void)request;
	fake_host.after = NULL;
	results[0] = reg_mr(&second_context, fixture.pd, second_context.scratch, PAGE, 0);
}

TEST_EACH(a_create_may_reuse_the_handle_of_a_destroy_in_progress, TRANSPORT_COUNT)
{
	open_for_two_tasks(_i);
	fake_host.after = reuse_handle;
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, mr));
	ck_assert_int_eq(results[0], mr);
	ck_assert_uint_eq(guest->counts.live_bytes, PAGE);
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, mr));
	ck_assert_uint_eq(guest->counts.live_bytes, 0);
}

static void destroy_unpublished_handle(struct fake_request *request)
{
	(void)request;
	fake_host.after = NULL;
	results[0] = destroy_object(&second_context, UVERBS_OBJECT_MR, mr + 1);
}

TEST(an_object_cannot_be_destroyed_before_it_is_committed)
{
	open_for_two_tasks(TRANSPORT_METHOD);
	fake_host.after = destroy_unpublished_handle;
	ck_assert_int_eq(fixture_reg_mr(&fixture, 1, 0), mr + 1);
	ASSERT_ERRNO(ENOENT, results[0]);
}

static int32_t channel;

static int close_channel(struct fake_request *request)
{
	(void)request;
	guest_close(guest, channel);
	return 0;
}

TEST_EACH(a_descriptor_that_a_request_names_stays_open_on_the_host, TRANSPORT_COUNT)
{
	open_for_two_tasks(_i);
	channel = ASSERT_OK(create_channel(&fixture.context));
	fake_host.before = close_channel;
	ASSERT_OK(create_cq(&fixture.context, &(struct cq_init){ .entries = 1, .channel = channel },
			    NULL));
	ck_assert_ptr_null(guest_get_file(guest, channel));
}

static int (*original_copy_in)(void *task, const struct rdmaproxy_span *spans, size_t count);
static bool is_corrupting;

/* Corrupts each byte of the request as soon as it has been read. */
static int copy_in_and_corrupt(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	int result = original_copy_in(task, spans, count);

	for (size_t i = 0; is_corrupting && i < count; i++)
		for (uint64_t at = spans[i].guest; at < spans[i].guest + spans[i].length; at++)
			guest_poke(guest, at, &(uint8_t){ UINT8_MAX }, 1);
	return result;
}

TEST_EACH(what_was_checked_is_what_is_forwarded, TRANSPORT_COUNT)
{
	original_copy_in = guest->callbacks.copy_in;
	guest->callbacks.copy_in = copy_in_and_corrupt;
	open_for_two_tasks(_i);

	struct ib_uverbs_reg_mr in = { 0,          second_context.scratch,
				       PAGE,       second_context.scratch,
				       fixture.pd, ACCESS_READ };
	struct ib_uverbs_reg_mr_resp out = { 0 };
	struct request request;

	request_init_command(&request, &fixture.context, CMD(REG_MR), BUFFER(in), BUFFER(out),
			     NULL);
	is_corrupting = true;
	ASSERT_OK(request_send(&request));
	ck_assert_uint_eq(fake_host_get_pin(&fixture.context, out.mr_handle, 0).guest,
			  second_context.scratch);
	ck_assert_uint_eq(((struct ib_uverbs_reg_mr *)fake_host.last.in)->access_flags,
			  ACCESS_READ);
}
