/* SPDX-License-Identifier: MIT */
/* The Driver API: the checks of a plug-in's tables, and how the interpreter handles unusual specs.
 */
#include <rdmaproxy/driver.h>

#include "support/verbs_fixture.h"

#define FIELDS(...) .fields = RDMAPROXY_FIELDS(__VA_ARGS__)
#define FIELD(at, bytes, ...)                                                         \
	{                                                                             \
		.name = "field", .offset = (at), .size = (bytes), .kind = __VA_ARGS__ \
	}
#define EXTENSIONS(...)                                    \
	.extensions = (const struct rdmaproxy_extension[]) \
	{                                                  \
		__VA_ARGS__,                               \
		{                                          \
			0                                  \
		}                                          \
	}
#define PAYLOAD_OF(verb_, ...)                       \
	EXTENSIONS({ .verb = RDMAPROXY_VERB_##verb_, \
		     .payloads = RDMAPROXY_PAYLOADS({ .name = "payload", __VA_ARGS__ }) })
#define PAYLOAD(...) PAYLOAD_OF(CREATE_CQ, .size = 16, FIELDS(__VA_ARGS__))
#define METHODS(...)                                                          \
	.methods = (const struct rdmaproxy_method *const[])                   \
	{                                                                     \
		(const struct rdmaproxy_method[]){ __VA_ARGS__, { 0 } }, NULL \
	}
#define METHOD(...)                                                                     \
	{                                                                               \
		.name = "METHOD", .object = DRIVER_NS, .method = DRIVER_NS, __VA_ARGS__ \
	}
#define ATTRS(...) METHODS(METHOD(.attrs = RDMAPROXY_ATTRS(__VA_ARGS__)))

/* Starts the guest with `driver` in place of the rxe plug-in. */
static int start_with_driver(struct rdmaproxy_driver driver)
{
	static struct rdmaproxy_driver copy;
	static const struct rdmaproxy_driver *const drivers[] = { &copy, NULL };

	copy = driver;
	copy.size = driver.size ? driver.size : sizeof(copy);
	copy.name = "test";
	copy.id = RDMA_DRIVER_RXE;
	copy.abi = fixture_devices[RXE0].abi;
	guest->config.drivers = drivers;
	return guest_start(guest,
			   guest->config.snapshot ? guest->config.snapshot : TAKE_SNAPSHOT(RXE0));
}

#define START_WITH(...) ASSERT_OK(start_with_driver((struct rdmaproxy_driver){ __VA_ARGS__ }))

static void check_rejected(const char *message, struct rdmaproxy_driver driver)
{
	ASSERT_ERRNO(EINVAL, start_with_driver(driver));
	ck_assert_msg(strstr(guest->reason.text, message), "no \"%s\" in: %s", message,
		      guest->reason.text);
}

#define ASSERT_REJECTED(message, ...) \
	check_rejected(message, (struct rdmaproxy_driver){ __VA_ARGS__ })

TEST(a_bad_field_is_named_at_creation)
{
	ASSERT_REJECTED("plug-in test: field: unknown kind", PAYLOAD(FIELD(0, 8, 200)));
	ASSERT_REJECTED("unknown kind or param",
			PAYLOAD(FIELD(0, 8, RDMAPROXY_VALUE, .param = 200)));
	ASSERT_REJECTED("size is not", PAYLOAD(FIELD(0, 3, RDMAPROXY_VALUE)));
	ASSERT_REJECTED("past the end", PAYLOAD(FIELD(12, 8, RDMAPROXY_VALUE)));
	ASSERT_REJECTED("address must be 8 bytes", PAYLOAD(FIELD(0, 4, RDMAPROXY_DOORBELL)));
	ASSERT_REJECTED("no length", PAYLOAD(FIELD(0, 8, RDMAPROXY_RING)));
	ASSERT_REJECTED("overlaps",
			PAYLOAD(FIELD(0, 8, RDMAPROXY_DOORBELL), FIELD(4, 4, RDMAPROXY_USE)));
	ASSERT_REJECTED(
		"an output cannot",
		EXTENSIONS({ .verb = RDMAPROXY_VERB_CREATE_CQ,
			     .response = RDMAPROXY_FIELDS(FIELD(0, 8, RDMAPROXY_DOORBELL)) }));
}

TEST(a_bad_table_is_named_at_creation)
{
	struct rdmaproxy_attr many[UINT8_MAX] = { 0 };

	for (size_t i = 0; i + 1 < ARRAY_SIZE(many); i++)
		many[i] = (struct rdmaproxy_attr){ .name = "attr", .id = DRIVER_NS + i };

	ASSERT_REJECTED("wrong size", .size = sizeof(size_t));
	ASSERT_REJECTED("bad sizes", PAYLOAD_OF(CREATE_CQ, .min_size = 16, .size = 8));
	ASSERT_REJECTED("bad sizes", PAYLOAD_OF(CREATE_CQ, .size = RDMAPROXY_MAX_PAYLOAD + 1));
	ASSERT_REJECTED("duplicate verb", EXTENSIONS({ .verb = RDMAPROXY_VERB_REG_MR },
						     { .verb = RDMAPROXY_VERB_REG_MR }));
	ASSERT_REJECTED("unknown", EXTENSIONS({ .verb = RDMAPROXY_VERB_COUNT }));
	ASSERT_REJECTED("too many",
			EXTENSIONS({ .verb = RDMAPROXY_VERB_CREATE_CQ, .attrs = many }));
	ASSERT_REJECTED("too many", METHODS(METHOD(.attrs = many)));
	ASSERT_REJECTED("METHOD: duplicate id", METHODS(METHOD(.needs = 0), METHOD(.needs = 0)));
	ASSERT_REJECTED("have a verb", METHODS(METHOD(.verb = RDMAPROXY_VERB_REG_MR)));
	ASSERT_REJECTED("attr: duplicate id", ATTRS(many[0], many[0]));
	ASSERT_REJECTED("bad form", ATTRS({ .name = "attr", .form = 200 }));
	ASSERT_REJECTED("one field of 8 bytes",
			ATTRS({ .name = "attr", .form = RDMAPROXY_ATTR_WORD }));
	ASSERT_REJECTED("past the end", ATTRS({ .name = "attr",
						.form = RDMAPROXY_ATTR_ARRAY,
						.size = 16,
						FIELDS(FIELD(0, 8, RDMAPROXY_USE)) }));
	ASSERT_REJECTED(
		"no method destroys",
		ATTRS(RDMAPROXY_WORD("attr", DRIVER_NS, 0, RDMAPROXY_CREATE, .type = DRIVER_NS)));
}

static uint64_t get_forwarded_word(size_t index)
{
	return load_integer(fake_host.last.uhw + index * sizeof(uint64_t), sizeof(uint64_t));
}

static int create_cq_with_payload(const struct context *context, struct buffer payload)
{
	return create_cq(context, &(struct cq_init){ .entries = 1 },
			 &(struct uhw){ .in = payload });
}

static bool return_false(const struct rdmaproxy_call *call)
{
	(void)call;
	return false;
}

TEST_EACH(a_field_that_is_not_in_use_passes_nothing_of_the_guests, TRANSPORT_COUNT)
{
	START_WITH(PAYLOAD_OF(
		CREATE_CQ, .size = 40,
		FIELDS(FIELD(0, 8, RDMAPROXY_ZERO),
		       FIELD(8, 8, RDMAPROXY_DOORBELL, .when = return_false),
		       FIELD(16, 8, RDMAPROXY_USE, .when = return_false),
		       FIELD(24, 8, RDMAPROXY_DOORBELL, .when = return_false, .is_union = true))));

	struct context context = open_context(RXE0, _i);
	uint64_t payload[] = { 1, 2, 3, 4, 5 };

	ASSERT_OK(create_cq_with_payload(&context, BUFFER(payload)));
	ck_assert_uint_eq(get_forwarded_word(0) | get_forwarded_word(1), 0);
	ck_assert_uint_eq(get_forwarded_word(2), UINT64_MAX);
	ck_assert_uint_eq(get_forwarded_word(3), 4);
	ck_assert_uint_eq(get_forwarded_word(4), 5);
}

TEST_EACH(payload_sizes_are_enforced_and_no_address_is_truncated, TRANSPORT_COUNT)
{
	START_WITH(PAYLOAD_OF(CREATE_CQ, .min_size = 8, .size = 16,
			      FIELDS(FIELD(8, 8, RDMAPROXY_DOORBELL))));

	struct context context = open_context(RXE0, _i);
	uint64_t payload[] = { 0, context.scratch, 0, 1 };

	ASSERT_REFUSED(EINVAL, create_cq_with_payload(&context, NO_BUFFER));
	ASSERT_REFUSED(EINVAL, create_cq_with_payload(&context, (struct buffer){ payload, 4 }));
	ASSERT_REFUSED(EINVAL, create_cq_with_payload(&context, (struct buffer){ payload, 12 }));
	ASSERT_REFUSED(EOPNOTSUPP, create_cq_with_payload(&context, BUFFER(payload)));
	ASSERT_OK(create_cq_with_payload(&context, (struct buffer){ payload, 8 }));
	ck_assert_uint_eq(guest->counts.pins, 0);
	ASSERT_OK(create_cq_with_payload(&context, (struct buffer){ payload, 24 }));
	ck_assert_uint_eq(guest->counts.live_pins, 1);
}

TEST_EACH(an_address_in_an_inline_payload_is_translated, TRANSPORT_COUNT)
{
	START_WITH(PAYLOAD_OF(CREATE_CQ, .size = 8, FIELDS(FIELD(0, 8, RDMAPROXY_DOORBELL))));

	struct context context = open_context(RXE0, _i);
	uint64_t doorbell = context.scratch + 64;

	ASSERT_OK(create_cq_with_payload(&context, BUFFER(doorbell)));
	ck_assert_uint_eq(get_forwarded_word(0), (uintptr_t)context.scratch_view + 64);
}

#define SIZED(kind)                                                              \
	PAYLOAD(FIELD(8, 8, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_DRIVER_0), \
		FIELD(0, 8, kind, .param = RDMAPROXY_PARAM_DRIVER_0))

TEST(a_ring_has_a_maximum_size)
{
	START_WITH(SIZED(RDMAPROXY_RING));

	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	uint64_t payload[] = { context.scratch, ((uint64_t)1 << 32) + 1 };

	ASSERT_REFUSED(EINVAL, create_cq_with_payload(&context, BUFFER(payload)));
}

TEST(a_staged_buffer_has_a_maximum_size_and_must_be_readable)
{
	START_WITH(SIZED(RDMAPROXY_INPUT));

	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	uint64_t payload[] = { context.scratch, 1 << 16 };

	ASSERT_OK(create_cq_with_payload(&context, BUFFER(payload)));
	payload[1]++;
	ASSERT_REFUSED(EINVAL, create_cq_with_payload(&context, BUFFER(payload)));
	payload[0] = UNMAPPED_ADDRESS;
	payload[1] = 1;
	ASSERT_REFUSED(EFAULT, create_cq_with_payload(&context, BUFFER(payload)));
}

TEST(an_upper_bound_pins_as_much_as_the_guest_has_mapped)
{
	enum {
		BOUND = 9
	};

	START_WITH(SIZED(RDMAPROXY_RING_BOUND));

	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	uint64_t payload[] = { UNMAPPED_ADDRESS, BOUND * PAGE - 64 };

	ASSERT_REFUSED(EFAULT, create_cq_with_payload(&context, BUFFER(payload)));
	for (uint64_t pages = 1; pages <= BOUND + 1; pages++) {
		payload[0] = guest_alloc(guest, pages * PAGE, MEMORY_SCATTERED) + 64;

		int cq = ASSERT_OK(create_cq_with_payload(&context, BUFFER(payload)));

		ck_assert_uint_eq(guest->counts.live_bytes, MIN(pages, BOUND) * PAGE);
		ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	}
	ck_assert_uint_eq(get_current_usage().refusals, 1);
}

TEST(a_payload_may_fit_no_layout_or_need_a_grant)
{
	START_WITH(EXTENSIONS(
		{ .verb = RDMAPROXY_VERB_CREATE_CQ,
		  .payloads = RDMAPROXY_PAYLOADS({ .name = "payload", .when = return_false }) },
		{ .verb = RDMAPROXY_VERB_ALLOC_PD,
		  .payloads = RDMAPROXY_PAYLOADS(
			  { .name = "payload", .needs = RDMAPROXY_ALLOW_RAW }) }));

	struct context context = open_context(RXE0, TRANSPORT_METHOD);

	ASSERT_REFUSED(EINVAL, create_cq_with_payload(&context, NO_BUFFER));
	ASSERT_REFUSED(EPERM, alloc_pd(&context));
}

/* Sends METHOD with one attribute that contains `bytes`. */
static int send_method(const struct context *context, struct buffer bytes)
{
	struct request request;

	request_init_method(&request, context, DRIVER_NS, DRIVER_NS);
	request_add_input(&request, DRIVER_NS, bytes);
	return request_send(&request);
}

#define ONE_ATTR(form_, ...)                    \
	ATTRS({ .name = "attr",                 \
		.id = DRIVER_NS,                \
		.form = RDMAPROXY_ATTR_##form_, \
		.size = 128,                    \
		FIELDS(__VA_ARGS__) })
#define NTH_FIELD(index, ...) FIELD(8 * (index), 8, __VA_ARGS__)
#define DOORBELL_FIELD(index) NTH_FIELD(index, RDMAPROXY_DOORBELL)

static const struct {
	const char *reason;
	struct rdmaproxy_driver driver;
} unsafe_specs[] = {
	{ "no object would own the memory", { ONE_ATTR(IN, DOORBELL_FIELD(0)) } },
	{ "creates no object", { ONE_ATTR(IN, NTH_FIELD(0, RDMAPROXY_KEY)) } },
	{ "already has a target object",
	  { ONE_ATTR(IN, NTH_FIELD(0, RDMAPROXY_CHANGE, .type = UVERBS_OBJECT_PD),
		     NTH_FIELD(1, RDMAPROXY_DESTROY, .type = UVERBS_OBJECT_PD)) } },
	{ "more than 6 parent objects",
	  { ONE_ATTR(ARRAY, FIELD(0, 4, RDMAPROXY_PARENT, .type = UVERBS_OBJECT_PD)) } },
	{ "more than 8 addresses",
	  { ONE_ATTR(IN, DOORBELL_FIELD(0), DOORBELL_FIELD(1), DOORBELL_FIELD(2), DOORBELL_FIELD(3),
		     DOORBELL_FIELD(4), DOORBELL_FIELD(5), DOORBELL_FIELD(6), DOORBELL_FIELD(7),
		     DOORBELL_FIELD(8)) } },
};

TEST_EACH(specs_that_cannot_run_safely_refuse_the_request, ARRAY_SIZE(unsafe_specs))
{
	ASSERT_OK(start_with_driver(unsafe_specs[_i].driver));

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t handles[16] = { fixture.pd };

	ASSERT_REFUSED(EINVAL, send_method(&fixture.context, BUFFER(handles)));
	ASSERT_LOGGED(unsafe_specs[_i].reason);
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_PD, fixture.pd));
}
