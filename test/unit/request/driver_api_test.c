/* SPDX-License-Identifier: MIT */
/* What a plug-in's hooks can rely on, tested with small plug-ins on the fake rxe device. */
#include "support/verbs_fixture.h"

#define EXTENSIONS(...)                                    \
	.extensions = (const struct rdmaproxy_extension[]) \
	{                                                  \
		__VA_ARGS__,                               \
		{                                          \
			.verb = RDMAPROXY_VERB_NONE        \
		}                                          \
	}

enum {
	LARGE_RESPONSE_SIZE = 8000
};

/* AddressSanitizer reports the write if the buffer is shorter. */
static int write_large_response(struct fake_request *request)
{
	void *response = fake_request_get_attr(request, UVERBS_ATTR_UHW_OUT, &(size_t){ 0 });

	if (response)
		memset(response, 0, LARGE_RESPONSE_SIZE);
	return 0;
}

TEST(the_response_buffer_has_the_size_that_the_extension_states)
{
	const struct rdmaproxy_driver driver = { EXTENSIONS(
		{ .verb = RDMAPROXY_VERB_CREATE_CQ, .response_size = LARGE_RESPONSE_SIZE }) };
	const struct verbs_fixture fixture = open_fixture_with_driver(&driver, TRANSPORT_METHOD);
	uint64_t response = 0;

	fake_host.before = write_large_response;
	ASSERT_OK(
		create_cq(&fixture.context, &(struct cq_init){ .entries = 1 }, UHW_OUT(response)));
	close_device(&fixture.context);
}

static uint64_t last_note;

static int increment_note(struct rdmaproxy_call *call)
{
	last_note = ++*rdmaproxy_call_object_note(call);
	return 0;
}

TEST(every_request_has_an_object_note)
{
	const struct rdmaproxy_driver driver = { EXTENSIONS(
		{ .verb = RDMAPROXY_VERB_CREATE_QP, .check = increment_note },
		{ .verb = RDMAPROXY_VERB_MODIFY_QP, .check = increment_note },
		{ .verb = RDMAPROXY_VERB_QUERY_DEVICE, .check = increment_note }) };
	const struct verbs_fixture fixture = open_fixture_with_driver(&driver, TRANSPORT_METHOD);
	const struct ib_uverbs_modify_qp request = { .qp_handle = ASSERT_OK(fixture_create_qp(
							     &fixture, IB_UVERBS_QPT_RC)) };

	ASSERT_OK(modify_qp(&fixture.context, &request));
	ck_assert_uint_eq(last_note, 2);
	ASSERT_OK(query_device(&fixture.context, &(struct ib_uverbs_ex_query_device_resp){ 0 },
			       NULL));
	ck_assert_uint_eq(last_note, 1);
	close_device(&fixture.context);
}

static void set_note_past_the_last(struct rdmaproxy_call *call)
{
	rdmaproxy_call_set_file_note(call, 0, 7);
	rdmaproxy_call_set_file_note(call, RDMAPROXY_FILE_NOTES, 9);
	ck_assert_uint_eq(rdmaproxy_call_file_note(call, 0), 7);
	ck_assert_uint_eq(rdmaproxy_call_file_note(call, RDMAPROXY_FILE_NOTES), 0);
}

TEST(a_file_note_index_out_of_range_fails_the_request)
{
	const struct rdmaproxy_driver driver = { EXTENSIONS(
		{ .verb = RDMAPROXY_VERB_CREATE_QP, .done = set_note_past_the_last }) };
	const struct verbs_fixture fixture = open_fixture_with_driver(&driver, TRANSPORT_METHOD);

	ASSERT_ERRNO(EINVAL, fixture_create_qp(&fixture, IB_UVERBS_QPT_RC));
	ASSERT_LOGGED("plug-in test: file note index 4 exceeds the limit of 3");
	close_device(&fixture.context);
}
