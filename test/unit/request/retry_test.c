/* SPDX-License-Identifier: MIT */
/* An embedder whose guest is remote: callbacks that ask for a retry, and prepare_reply. */
#include <rdma/mlx5-abi.h>

#include "fakes/fake_internal.h"
#include "support/verbs_fixture.h"

static bool has_replies = true;
static uint32_t query_count;
static uint32_t reply_flags;
static size_t reply_length;
static int reply_result;

static int pin_remotely(void *task, uint64_t address, uint64_t length, uint32_t access,
			struct rdmaproxy_pin *pin, void **token)
{
	query_count += !has_replies;
	return has_replies ? guest_callbacks.pin(task, address, length, access, pin, token)
			   : RDMAPROXY_RETRY;
}

static int find_file_remotely(void *task, int32_t fd, struct rdmaproxy_file **file)
{
	query_count += !has_replies;
	return has_replies ? guest_callbacks.find_file(task, fd, file) : RDMAPROXY_RETRY;
}

static int prepare_reply(void *task, const struct rdmaproxy_span *spans, size_t count,
			 uint32_t flags)
{
	(void)task;
	reply_flags = flags;
	reply_length = 0;
	for (size_t i = 0; i < count; i++)
		reply_length += spans[i].length;
	return reply_result;
}

TEST_EACH(one_pass_requests_every_descriptor_and_pin_and_has_no_effect, 2)
{
	guest->callbacks.pin = pin_remotely;
	guest->callbacks.find_file = find_file_remotely;
	guest->callbacks.prepare_reply = _i ? prepare_reply : NULL;

	const struct context context = open_context(MLX5, TRANSPORT_METHOD);
	const struct cq_init init = { .entries = 1,
				      .channel = ASSERT_OK(create_channel(&context)) };
	struct mlx5_ib_create_cq payload = { .buf_addr = guest_alloc(guest, PAGE, 0),
					     .db_addr = guest_alloc(guest, PAGE, 0),
					     .cqe_size = 64 };
	const uint64_t host_call_count = fake_host.requests + fake_host.probes;

	has_replies = false;
	guest_clear_log(guest);
	ck_assert_int_eq(create_cq(&context, &init, UHW_IN(payload)), RDMAPROXY_RETRY);
	ck_assert_uint_eq(query_count,
			  4); /* the channel, the async file, the ring and the doorbell */
	ck_assert_uint_eq(fake_host.requests + fake_host.probes, host_call_count);
	ck_assert_uint_eq(guest->log_length + get_current_usage().refusals, 0);
	has_replies = true;
	ASSERT_OK(create_cq(&context, &init, UHW_IN(payload)));
}

TEST(prepare_reply_sees_the_outputs_and_can_fail_the_request)
{
	guest->callbacks.prepare_reply = prepare_reply;

	const struct context context = open_context(RXE0, TRANSPORT_WRITE);

	ck_assert_uint_eq(reply_flags, RDMAPROXY_REPLY_UNDOABLE | RDMAPROXY_REPLY_INSTALLS_FILE);
	ASSERT_OK(query_port(&context, 1, &(struct ib_uverbs_query_port_resp){ 0 }));
	ck_assert_uint_eq(reply_flags, 0);
	ck_assert_uint_eq(reply_length, sizeof(struct ib_uverbs_query_port_resp));
	reply_result = -EFAULT;
	ASSERT_REFUSED(EFAULT, alloc_pd(&context));
	ck_assert_uint_eq(reply_flags, RDMAPROXY_REPLY_UNDOABLE);
}
