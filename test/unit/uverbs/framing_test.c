/* SPDX-License-Identifier: MIT */
/* A malformed request gets the kernel's errno, on each transport, and never reaches the host. */
#include <poll.h>

#include "support/verbs_fixture.h"

enum {
	UNKNOWN_ID = 0x777
};

static struct context context;
static struct request request;
static struct ib_uverbs_query_port_resp_ex port;

/* Each builds a new valid request, for the test to corrupt. */

static struct ib_uverbs_ioctl_hdr *build_port_method(void)
{
	request_init_method(&request, &context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT);
	request_add_u64(&request, UVERBS_ATTR_QUERY_PORT_PORT_NUM, 1);
	request_add_output(&request, UVERBS_ATTR_QUERY_PORT_RESP, BUFFER(port));
	return request.ioctl;
}

static void build_port_command(void)
{
	struct ib_uverbs_query_port in = { .port_num = 1 };

	request_init_command(&request, &context, CMD(QUERY_PORT), BUFFER(in),
			     BUFFER(port.legacy_resp), NULL);
}

static struct ib_uverbs_ex_cmd_hdr *build_cq_command(void)
{
	static struct ib_uverbs_ex_create_cq_resp out;
	struct ib_uverbs_ex_create_cq in = { .cqe = 1, .comp_channel = -1 };

	request_init_command(&request, &context, EX_CMD(CREATE_CQ), BUFFER(in), BUFFER(out), NULL);
	return request.write ? (struct ib_uverbs_ex_cmd_hdr *)(request.write + 1) : NULL;
}

/* Runs `build` and `corrupt`, and asserts that the request is refused with `error`. */
#define ASSERT_CORRUPT_REFUSED(error, build, corrupt) \
	((build), (corrupt), ASSERT_REFUSED(error, request_send(&request)))

TEST(a_bad_ioctl_header_is_refused)
{
	context = open_context(RXE0, TRANSPORT_METHOD);
	build_port_method();
	ASSERT_REFUSED(ENOTTY, rdmaproxy_ioctl(context.file, context.task, RDMA_VERBS_IOCTL + 1,
					       request.address));
	ASSERT_CORRUPT_REFUSED(EFAULT, build_port_method(), request.address = UNMAPPED_ADDRESS);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(), request.ioctl->length++);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(), request.ioctl->num_attrs++);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(),
			       (request.ioctl->num_attrs = 255, request.ioctl->length = 4104));
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(), request.ioctl->reserved1 = 1);
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(), request.ioctl->reserved2 = 1);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(),
			       request.ioctl->driver_id = RDMA_DRIVER_MLX5);
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(),
			       request.ioctl->object_id = UNKNOWN_ID);
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(),
			       request.ioctl->method_id = UNKNOWN_ID);
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(),
			       request.ioctl->method_id = DRIVER_NS);
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(),
			       request.ioctl->object_id = UVERBS_OBJECT_COMP_CHANNEL);
}

TEST(a_bad_attribute_is_refused)
{
	context = open_context(RXE0, TRANSPORT_METHOD);
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(),
			       request_add_u32(&request, UNKNOWN_ID, 0));
	ASSERT_CORRUPT_REFUSED(EPROTONOSUPPORT, build_port_method(),
			       request_add_u32(&request, UVERBS_ATTR_UHW_IN, 0));
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(),
			       request_add_u64(&request, UVERBS_ATTR_QUERY_PORT_PORT_NUM, 1));
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(), request.ioctl->attrs[0].len = 4);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(), request.ioctl->attrs[0].len = 16);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(),
			       request.ioctl->attrs[0].attr_data.reserved = 1);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(), request.ioctl->attrs[1].len = 8);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_method(),
			       (request.ioctl->num_attrs--, request.ioctl->length -= 16));
}

TEST(an_unknown_optional_attribute_is_dropped)
{
	context = open_context(RXE0, TRANSPORT_METHOD);
	build_port_method();
	request_add_u64(&request, UNKNOWN_ID, GUEST_BASE)->flags = 0;
	ASSERT_OK(request_send(&request));
	ck_assert_uint_eq(fake_host.last.attr_count, 2);
}

TEST(a_header_may_fill_a_page_or_cross_one)
{
	const uint16_t most = (PAGE - sizeof(*request.ioctl)) / sizeof(*request.ioctl->attrs);
	uint64_t pages = guest_alloc(guest, 2 * PAGE, MEMORY_SCATTERED);
	struct ib_uverbs_ioctl_hdr *header;

	context = open_context(RXE0, TRANSPORT_METHOD);
	header = build_port_method();
	for (uint64_t before = 8; before <= header->length; before += 8) {
		guest_poke(guest, pages + PAGE - before, header, header->length);
		ASSERT_OK(rdmaproxy_ioctl(context.file, context.task, RDMA_VERBS_IOCTL,
					  pages + PAGE - before));
	}

	/* Nothing past its end is read, where a hole follows. */
	guest_poke(guest, pages + 2 * PAGE - header->length, header, header->length);
	ASSERT_OK(rdmaproxy_ioctl(context.file, context.task, RDMA_VERBS_IOCTL,
				  pages + 2 * PAGE - header->length));

	header->attrs[1].data = pages;
	while (header->num_attrs < most) {
		header->attrs[header->num_attrs++] =
			(struct ib_uverbs_attr){ .attr_id = UNKNOWN_ID };
		header->length += sizeof(*header->attrs);
	}
	ASSERT_OK(request_send(&request));
}

TEST(all_64_bits_and_the_type_of_a_handle_are_compared)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	const struct {
		int64_t handle;
		uint16_t length;
		int error;
	} cases[] = {
		{ UNUSED_HANDLE, 0, ENOENT }, { (int64_t)1 << 32 | fixture.pd, 0, ENOENT },
		{ INT32_MAX, 0, ENOENT },     { -1, 0, EINVAL },
		{ fixture.cq, 0, EINVAL },    { fixture.pd, 4, EINVAL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		request_init_method(&request, &fixture.context, UVERBS_OBJECT_PD,
				    UVERBS_METHOD_PD_DESTROY);
		request_add_word(&request, UVERBS_ATTR_DESTROY_PD_HANDLE, cases[i].handle)->len =
			cases[i].length;
		ASSERT_REFUSED(cases[i].error, request_send(&request));
	}
}

TEST(only_flags_new_handles_and_outputs_are_written_back)
{
	struct ib_uverbs_attr before[2];
	struct ib_uverbs_ioctl_hdr *header;

	context = open_context(RXE0, TRANSPORT_METHOD);
	header = build_port_method();
	memcpy(before, header->attrs, sizeof(before));
	ASSERT_OK(request_send(&request));
	before[1].flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	ck_assert_mem_eq(header->attrs, before, sizeof(before));
	ck_assert_uint_eq(port.legacy_resp.gid_tbl_len, FIXTURE_GIDS);

	build_port_method()->attrs[1].data = UNMAPPED_ADDRESS;
	ASSERT_ERRNO(EFAULT, request_send(&request));
}

TEST(the_probe_for_invoke_write_is_not_counted_as_a_refusal)
{
	context = open_device(RXE0, TRANSPORT_INVOKE);
	ASSERT_ERRNO(ENOSPC, send_command(&context, CMD(QUERY_DEVICE), NO_BUFFER, NO_BUFFER, NULL));
	ck_assert_uint_eq(get_current_usage().refusals, 0);
}

TEST(a_bad_invoke_write_is_refused)
{
	context = open_context(RXE0, TRANSPORT_INVOKE);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(),
			       request.ioctl->attrs[0].attr_id = UNKNOWN_ID);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(), request.ioctl->attrs[0].len = 4);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(),
			       request_add_u64(&request, UVERBS_ATTR_WRITE_CMD, CMD(QUERY_PORT)));
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(),
			       request.ioctl->attrs[0].data |= 1 << 8);
	ASSERT_CORRUPT_REFUSED(EOPNOTSUPP, build_port_command(),
			       request.ioctl->attrs[0].data = 200);
	ASSERT_CORRUPT_REFUSED(EOPNOTSUPP, build_port_command(),
			       request.ioctl->attrs[0].data |= IB_USER_VERBS_CMD_FLAG_EXTENDED);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(), request.ioctl->attrs[1].len = 2);
	ASSERT_CORRUPT_REFUSED(ENOSPC, build_port_command(), request.ioctl->attrs[1].len -= 4);
	ASSERT_CORRUPT_REFUSED(ENOSPC, build_port_command(), request.ioctl->attrs[2].len -= 4);
	ASSERT_CORRUPT_REFUSED(ENOSPC, build_port_command(),
			       (request.ioctl->num_attrs--, request.ioctl->length -= 16));
	ASSERT_CORRUPT_REFUSED(EFAULT, build_port_command(),
			       request.ioctl->attrs[1].data = UNMAPPED_ADDRESS);
}

TEST(a_bad_plain_write_is_refused)
{
	context = open_context(RXE0, TRANSPORT_WRITE);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(), request.length = 4);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(), request.length += 4);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(), request.write->command |= 1 << 8);
	ASSERT_CORRUPT_REFUSED(EOPNOTSUPP, build_port_command(), request.write->command = 200);
	ASSERT_CORRUPT_REFUSED(ENOSPC, build_port_command(),
			       (request.write->in_words--, request.length -= 4));
	ASSERT_CORRUPT_REFUSED(ENOSPC, build_port_command(), request.write->out_words--);
	ASSERT_CORRUPT_REFUSED(EFAULT, build_port_command(), request.address = UNMAPPED_ADDRESS);

	/* INVOKE_WRITE, by which it would be forwarded, has no larger attribute. */
	ASSERT_CORRUPT_REFUSED(EINVAL, build_port_command(), request.write->out_words = UINT16_MAX);
}

TEST(a_bad_extended_write_is_refused)
{
	struct ib_uverbs_ex_cmd_hdr *header;

	context = open_context(RXE0, TRANSPORT_WRITE);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_cq_command(), request.length = 16);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_cq_command(), request.write->in_words++);
	ASSERT_CORRUPT_REFUSED(EINVAL, header = build_cq_command(), header->provider_in_words++);
	ASSERT_CORRUPT_REFUSED(EINVAL, header = build_cq_command(), header->cmd_hdr_reserved = 1);
	ASSERT_CORRUPT_REFUSED(EINVAL, header = build_cq_command(), header->response = 0);
	ASSERT_CORRUPT_REFUSED(EINVAL, build_cq_command(), request.write->out_words = 0);
	ASSERT_CORRUPT_REFUSED(ENOSPC, build_cq_command(), request.write->out_words--);
	ASSERT_CORRUPT_REFUSED(ENOSPC, build_cq_command(),
			       (request.write->in_words--, request.length -= 8));
}

TEST(an_extended_write_with_no_response_still_creates)
{
	context = open_context(RXE0, TRANSPORT_WRITE);
	build_cq_command()->response = 0;
	request.write->out_words = 0;
	ASSERT_OK(request_send(&request));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, 0));
}

TEST(the_old_short_destroy_cq_is_read_whole)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_WRITE);
	struct ib_uverbs_destroy_cq in = { .cq_handle = fixture.cq };
	struct ib_uverbs_destroy_cq_resp out = { 0 };

	request_init_command(&request, &fixture.context, CMD(DESTROY_CQ), BUFFER(in), BUFFER(out),
			     NULL);
	request.length = 16;
	request.write->in_words = 4;
	ASSERT_OK(request_send(&request));
	ck_assert_int_eq(fake_host_get_type(&fixture.context, fixture.cq), -1);
}

TEST_EACH(bytes_past_a_known_request_must_be_zero, TRANSPORT_COUNT)
{
	static uint8_t in[3 * PAGE] = { [offsetof(struct ib_uverbs_query_port, port_num)] = 1 };
	uint64_t payload[2] = { 0 };
	uint64_t pd[1] = { 0 };

	context = open_context(RXE0, _i);
	ASSERT_OK(send_command(&context, CMD(QUERY_PORT), BUFFER(in), BUFFER(port), NULL));
	in[sizeof(in) - 1] = 1;
	ASSERT_REFUSED(EOPNOTSUPP,
		       send_command(&context, CMD(QUERY_PORT), BUFFER(in), BUFFER(port), NULL));

	/* So must a payload for which the plug-in has no table entry. */
	ASSERT_OK(send_command(&context, CMD(ALLOC_PD), BUFFER(pd), BUFFER(pd), UHW_IN(payload)));
	payload[1] = GUEST_BASE;
	ASSERT_REFUSED(EOPNOTSUPP, send_command(&context, CMD(ALLOC_PD), BUFFER(pd), BUFFER(pd),
						UHW_IN(payload)));
}

TEST_EACH(spare_core_output_is_cleared_and_the_drivers_is_kept, TRANSPORT_COUNT)
{
	struct ib_uverbs_query_port in = { .port_num = 1 };
	struct ib_uverbs_alloc_pd alloc = { 0 };
	uint8_t out[2 * PAGE];
	uint32_t pd = 0;

	context = open_context(RXE0, _i);
	memset(out, 1, sizeof(out));
	ASSERT_OK(send_command(&context, CMD(QUERY_PORT), BUFFER(in), BUFFER(out), NULL));
	ck_assert(is_zero(out + sizeof(port), sizeof(out) - sizeof(port)));

	/* The fake driver writes four bytes. */
	memset(out, 1, sizeof(out));
	ASSERT_OK(send_command(&context, CMD(ALLOC_PD), BUFFER(alloc), BUFFER(pd), UHW_OUT(out)));
	ck_assert_uint_eq(out[3], 0);
	ck_assert_uint_eq(out[4], 1);
	ck_assert_uint_eq(out[sizeof(out) - 1], 1);
}

TEST_EACH(a_request_takes_few_copies, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	struct ib_uverbs_modify_qp change = { .qp_handle = ASSERT_OK(fixture_create_qp(
						      &fixture, IB_UVERBS_QPT_RC)) };

	guest->counts = (struct guest_counts){ 0 };
	ASSERT_OK(query_port(&fixture.context, 1, &port.legacy_resp));
	ck_assert_uint_le(guest->counts.copies_in, _i == TRANSPORT_INVOKE ? 2 : 1);
	ck_assert_uint_eq(guest->counts.copies_out, 1);

	/* A query allocates nothing: its points are two copies and the host call. */
	fault_arm(4);

	int result = modify_qp(&fixture.context, &change);

	ck_assert_ptr_null(fault_disarm());
	ASSERT_OK(result);
}

static int report_unsupported(struct fake_request *forwarded)
{
	return forwarded->command == NO_COMMAND ? -EPROTONOSUPPORT : -EOPNOTSUPP;
}

TEST_EACH(an_unsupported_verb_is_reported_before_any_other_error, TRANSPORT_COUNT)
{
	context = open_context(RXE0, _i);
	fake_host.before = report_unsupported;
	ASSERT_REFUSED(_i == TRANSPORT_METHOD ? EPROTONOSUPPORT : EOPNOTSUPP,
		       destroy_object(&context, UVERBS_OBJECT_MW, UNUSED_HANDLE));
}

TEST_EACH(a_verb_needs_a_context_and_there_is_only_one, TRANSPORT_COUNT)
{
	context = open_device(RXE0, _i);
	ASSERT_ERRNO(EINVAL, alloc_pd(&context));
	ASSERT_ERRNO(EINVAL, reg_mr(&context, 0, context.scratch, PAGE, 0));
	ASSERT_OK(get_context(&context, NULL));
	ASSERT_ERRNO(EINVAL, get_context(&context, NULL));
}

TEST(unsupported_file_operations_match_linux)
{
	context = open_context(RXE0, TRANSPORT_METHOD);

	struct rdmaproxy_file *events = guest_get_file(guest, context.async_fd);

	ASSERT_REFUSED(EINVAL, rdmaproxy_read(context.file, context.task, context.scratch, 16));
	ASSERT_REFUSED(EBADF, rdmaproxy_write(events, context.task, context.scratch, 16));
	ASSERT_REFUSED(ENOTTY,
		       rdmaproxy_ioctl(events, context.task, RDMA_VERBS_IOCTL, context.scratch));
	ASSERT_REFUSED(ENODEV, rdmaproxy_mmap(events, context.task,
					      &(struct rdmaproxy_mapping){ .length = PAGE }));
	ck_assert_int_eq(rdmaproxy_poll_fd(context.file), -1);
	ck_assert(rdmaproxy_poll(context.file) & POLLOUT);
}
