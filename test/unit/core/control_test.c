/* SPDX-License-Identifier: MIT */
/* Inspecting and changing a running instance: statistics, limits and the log level. */
#include "support/verbs_fixture.h"

struct statistics_query {
	const char *device;
	const char *type;
	struct rdmaproxy_statistics result;
};

static void match_statistics(void *opaque, const struct rdmaproxy_statistics *statistics)
{
	struct statistics_query *query = opaque;

	ck_assert_ptr_nonnull(statistics->type);
	if (statistics->device && strcmp(statistics->device, query->device) == 0 &&
	    strcmp(statistics->type, query->type) == 0)
		query->result = *statistics;
}

static void assert_statistics(const char *device, const char *type, uint64_t objects,
			      uint64_t requests, uint64_t refusals)
{
	struct statistics_query query = { .device = device, .type = type };

	rdmaproxy_get_statistics(guest->proxy, match_statistics, &query);
	ck_assert_ptr_nonnull(query.result.type);
	ck_assert_uint_eq(query.result.objects, objects);
	ck_assert_uint_eq(query.result.requests, requests);
	ck_assert_uint_eq(query.result.refusals, refusals);
}

TEST_EACH(objects_requests_and_refusals_are_counted_by_device_and_type, TRANSPORT_COUNT)
{
	START_GUEST(RXE0, RXE1);

	const struct verbs_fixture fixture = open_fixture(_i);

	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR,
				 ASSERT_OK(fixture_reg_mr(&fixture, 1, 0))));
	ASSERT_REFUSED(ENOENT, destroy_object(&fixture.context, UVERBS_OBJECT_MR, UNUSED_HANDLE));
	ASSERT_OK(create_channel(&fixture.context));
	assert_statistics("rxe0", "mr", 1, 4, 1);
	assert_statistics("rxe0", "pd", 1, 1, 0);
	assert_statistics("rxe0", "comp_channel", 1, 1, 0);
	assert_statistics("rxe0", "context", 1, 1, 0);
	assert_statistics("rxe1", "mr", 0, 0, 0);
	close_device(&fixture.context);
	assert_statistics("rxe0", "mr", 0, 4, 1);
}

TEST(a_limit_below_current_use_refuses_new_requests_and_takes_nothing_away)
{
	const struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	const int first = ASSERT_OK(fixture_reg_mr(&fixture, 2, 0));
	const int second = ASSERT_OK(fixture_reg_mr(&fixture, 2, 0));

	ASSERT_OK(fixture_reg_mr(&fixture, 2, 0));
	ASSERT_OK(rdmaproxy_set_limit(guest->proxy, RDMAPROXY_QUOTA_PINNED, 3 * PAGE));
	ck_assert_uint_eq(guest->counts.live_pins, 3);
	ASSERT_REFUSED(ENOMEM, fixture_reg_mr(&fixture, 1, 0));

	/* What is released while the guest is still over the limit cannot be taken again. */
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, first));
	ASSERT_REFUSED(ENOMEM, fixture_reg_mr(&fixture, 1, 0));
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, second));
	ASSERT_REFUSED(ENOMEM, fixture_reg_mr(&fixture, 2, 0));
	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));

	ASSERT_OK(rdmaproxy_set_limit(guest->proxy, RDMAPROXY_QUOTA_PINNED, UINT64_MAX));
	ASSERT_OK(fixture_reg_mr(&fixture, 100, 0));
	ck_assert_uint_eq(get_current_usage().limit[RDMAPROXY_QUOTA_PINNED], UINT64_MAX);
	ASSERT_ERRNO(EINVAL, rdmaproxy_set_limit(guest->proxy, RDMAPROXY_QUOTA_COUNT, 1));
}

TEST(the_trace_can_be_switched_off_and_on)
{
	const struct context context = open_context(RXE0, TRANSPORT_METHOD);

	guest_clear_log(guest);
	rdmaproxy_set_log_level(guest->proxy, RDMAPROXY_LOG_REFUSAL);
	ASSERT_OK(alloc_pd(&context));
	ck_assert_uint_eq(guest->log_length, 0);
	rdmaproxy_set_log_level(guest->proxy, RDMAPROXY_LOG_TRACE);
	ASSERT_OK(alloc_pd(&context));
	ASSERT_LOGGED("ALLOC_PD(-> pd_handle=1) = 0");
}
