/* SPDX-License-Identifier: MIT */
/* Rings and doorbells given by buffer descriptor, as the host receives them. */
#include "request/field_kind.h"
#include "support/verbs_fixture.h"

enum {
	ATTR_BUFFER_VA = 8,
	ATTR_BUFFER_LENGTH = 9,
	ATTR_BUF_UMEM = 12,
	ATTR_DOORBELL = DRIVER_NS + 7,
	ATTR_CAPABILITIES
};

static uint16_t attr_id;
static struct buffer_desc forwarded;
static uint8_t first_byte;
static bool has_buffer_param;

static int record_params(struct rdmaproxy_call *call)
{
	has_buffer_param = rdmaproxy_call_has(call, RDMAPROXY_PARAM_BUFFER);
	return 0;
}

/* Fails the request, since what matters here is what the host was sent. */
static int record_attr(struct fake_request *request)
{
	size_t length;
	const void *bytes = fake_request_get_attr(request, attr_id, &length);

	if (!bytes)
		return 0;
	memcpy(&forwarded, bytes, MIN(length, sizeof(forwarded)));
	if (attr_id == ATTR_BUFFER_VA)
		first_byte = **(uint8_t *const *)bytes;
	else if (length == sizeof(forwarded) && forwarded.type == BUFFER_TYPE_VA)
		first_byte = *(uint8_t *)(uintptr_t)forwarded.addr;
	return -ECANCELED;
}

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .check = record_params,
	  .attrs = RDMAPROXY_ATTRS(RDMAPROXY_DOORBELL_DESC_ATTR("doorbell", ATTR_DOORBELL, 0),
				   RDMAPROXY_IN("capabilities", ATTR_CAPABILITIES, 0, 4,
						RDMAPROXY_MASK, .mask = 3)) },
	{ .verb = RDMAPROXY_VERB_NONE },
};

static struct context open_test_device(void)
{
	const struct verbs_fixture fixture = open_fixture_with_driver(
		&(struct rdmaproxy_driver){ .extensions = extensions }, TRANSPORT_METHOD);

	fake_host.before = record_attr;
	return fixture.context;
}

static int create_cq_with(const struct context *context, uint16_t id, struct buffer input)
{
	struct request request;

	attr_id = id;
	request_init_method(&request, context, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE);
	request_add_word(&request, UVERBS_ATTR_CREATE_CQ_HANDLE, 0);
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_CQE, 1);
	request_add_u64(&request, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 0);
	request_add_u32(&request, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 0);
	request_add_output(&request, UVERBS_ATTR_CREATE_CQ_RESP_CQE, (struct buffer){ NULL, 4 });
	request_add_input(&request, id, input);
	if (id == ATTR_BUFFER_VA)
		request_add_u64(&request, ATTR_BUFFER_LENGTH, 2 * PAGE);
	return request_send(&request);
}

static uint64_t alloc_marked_pages(uint64_t count)
{
	const uint64_t address = guest_alloc(guest, count * PAGE, 0);

	guest_poke(guest, address, "x", 1);
	return address;
}

TEST(a_virtual_address_is_mirrored_for_its_stated_length)
{
	const struct context context = open_test_device();
	struct buffer_desc desc = { .type = BUFFER_TYPE_VA,
				    .fd = 3,
				    .optional_flags = 1,
				    .addr = alloc_marked_pages(2),
				    .length = 2 * PAGE };

	ASSERT_ERRNO(ECANCELED, create_cq_with(&context, ATTR_BUF_UMEM, BUFFER(desc)));
	ck_assert(first_byte == 'x' && has_buffer_param);
	ck_assert(forwarded.fd == -1 && forwarded.optional_flags == 0 &&
		  forwarded.length == 2 * PAGE);
	ck_assert_uint_eq(get_current_usage().peak[RDMAPROXY_QUOTA_PINNED], 2 * PAGE);
	desc.length++;
	ASSERT_REFUSED(EFAULT, create_cq_with(&context, ATTR_BUF_UMEM, BUFFER(desc)));
}

TEST(the_older_cq_attributes_are_mirrored_too)
{
	const struct context context = open_test_device();
	uint64_t address = alloc_marked_pages(2);

	ASSERT_ERRNO(ECANCELED, create_cq_with(&context, ATTR_BUFFER_VA, BUFFER(address)));
	ck_assert(first_byte == 'x' && has_buffer_param);
	ck_assert_uint_eq(get_current_usage().peak[RDMAPROXY_QUOTA_PINNED], 2 * PAGE);
}

TEST(a_doorbell_is_cut_to_its_record)
{
	const struct context context = open_test_device();
	struct buffer_desc desc = { .type = BUFFER_TYPE_VA,
				    .addr = alloc_marked_pages(1),
				    .length = 1 << 30 };

	ASSERT_ERRNO(ECANCELED, create_cq_with(&context, ATTR_DOORBELL, BUFFER(desc)));
	ck_assert(first_byte == 'x' && forwarded.length == 8 && !has_buffer_param);
}

TEST(a_dma_buf_is_imported_and_keeps_its_offset)
{
	const struct context context = open_test_device();
	struct buffer_desc desc = { .type = BUFFER_TYPE_DMABUF,
				    .fd = guest_create_fd(guest, GUEST_FD_DMABUF, 1),
				    .addr = 3 * PAGE,
				    .length = PAGE };

	ASSERT_ERRNO(ECANCELED, create_cq_with(&context, ATTR_BUF_UMEM, BUFFER(desc)));
	ck_assert(forwarded.fd >= 0 && forwarded.fd < GUEST_FIRST_FD && forwarded.addr == 3 * PAGE);
	ck_assert_uint_eq(guest->counts.pins, 0);
	desc.fd++;
	ASSERT_REFUSED(EBADF, create_cq_with(&context, ATTR_BUF_UMEM, BUFFER(desc)));
}

TEST(an_unknown_type_or_required_flag_or_a_short_descriptor_is_refused)
{
	const struct context context = open_test_device();
	struct buffer_desc unknown_type = { .type = 2 };
	struct buffer_desc flagged = { .type = BUFFER_TYPE_VA, .flags = 1 };

	ASSERT_REFUSED(EINVAL, create_cq_with(&context, ATTR_BUF_UMEM, BUFFER(unknown_type)));
	ASSERT_REFUSED(EINVAL, create_cq_with(&context, ATTR_BUF_UMEM, BUFFER(flagged)));
	ASSERT_REFUSED(EINVAL,
		       create_cq_with(&context, ATTR_BUF_UMEM, (struct buffer){ &flagged, 24 }));
}

TEST(a_mask_field_clears_unknown_bits)
{
	const struct context context = open_test_device();
	uint32_t capabilities = 0x80000006;

	ASSERT_ERRNO(ECANCELED, create_cq_with(&context, ATTR_CAPABILITIES, BUFFER(capabilities)));
	ck_assert_uint_eq(forwarded.type, 2);
}
