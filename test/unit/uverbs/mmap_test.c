/* SPDX-License-Identifier: MIT */
/* Mapping tokens, memory types, and the kernel memory that a mapping keeps alive. */
#include <sys/mman.h>

#include "support/verbs_fixture.h"

enum {
	UNCACHED_OFFSET = 1 << 30,
	MAPPING_COUNT = 3
};

struct test_mapping {
	struct rdmaproxy_mapping_token *token;
	uint32_t replace_count;
	uint32_t release_count;
	bool ends_during_replace;
};

static uint64_t last_offset;

static void replace_mapping(void *opaque, void *cookie)
{
	struct test_mapping *mapping = cookie;

	(void)opaque;
	if (mapping->ends_during_replace)
		rdmaproxy_munmap_token(mapping->token);
	ck_assert_uint_eq(mapping->release_count, 0);
	mapping->replace_count++;
}

static void release_mapping(void *opaque, void *cookie)
{
	(void)opaque;
	((struct test_mapping *)cookie)->release_count++;
}

/* The test driver allocates one byte less than a page for each CQ entry. */
static int charge_cq(struct rdmaproxy_call *call)
{
	return rdmaproxy_call_charge(
		call, rdmaproxy_call_param(call, RDMAPROXY_PARAM_ENTRIES) * PAGE - 1);
}

static void add_cq_offset(struct rdmaproxy_call *call)
{
	last_offset += PAGE;
	rdmaproxy_call_add_mmap_offset(call, last_offset, RDMAPROXY_MEMORY_RAM);
}

static void add_context_offset(struct rdmaproxy_call *call)
{
	rdmaproxy_call_add_mmap_offset(call, 0, RDMAPROXY_MEMORY_UNCACHED);
	rdmaproxy_call_add_mmap_offset(call, 0, RDMAPROXY_MEMORY_WRITE_COMBINING);
}

static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)page_size;
	return mapping->offset == UNCACHED_OFFSET ? RDMAPROXY_MEMORY_UNCACHED : -EINVAL;
}

/* Its CQ has one entry, at offset PAGE. */
static struct verbs_fixture open_test_device(void)
{
	static const struct rdmaproxy_extension extensions[] = {
		{ .verb = RDMAPROXY_VERB_GET_CONTEXT, .done = add_context_offset },
		{ .verb = RDMAPROXY_VERB_CREATE_CQ, .check = charge_cq, .done = add_cq_offset },
		{ .verb = RDMAPROXY_VERB_RESIZE_CQ, .check = charge_cq, .done = add_cq_offset },
		{ .verb = RDMAPROXY_VERB_NONE },
	};

	guest->callbacks.replace_mapping = replace_mapping;
	guest->callbacks.release_mapping = release_mapping;
	return open_fixture_with_driver(
		&(struct rdmaproxy_driver){ .extensions = extensions,
					    .get_memory_type = get_memory_type },
		TRANSPORT_METHOD);
}

/* Returns the memory type that the map callback was given. */
static int map_page(const struct verbs_fixture *fixture, uint64_t offset,
		    struct test_mapping *mapping)
{
	const struct rdmaproxy_mapping request = { .offset = offset,
						   .length = PAGE,
						   .protection = PROT_READ,
						   .flags = MAP_SHARED,
						   .cookie = mapping };
	const int error = rdmaproxy_mmap(fixture->context.file, guest->task, &request);

	if (error)
		return error;
	ck_assert_ptr_eq(guest->last_mapping.file, fixture->context.file);
	ck_assert_ptr_nonnull(mapping);
	mapping->token = guest->last_mapping.token;
	return (int)guest->last_mapping.memory_type;
}

static uint64_t count_charged_pages(void)
{
	return get_current_usage().current[RDMAPROXY_QUOTA_PINNED] / PAGE;
}

TEST(the_map_callback_is_told_the_memory_type)
{
	const struct verbs_fixture fixture = open_test_device();
	struct test_mapping mappings[MAPPING_COUNT] = { 0 };

	ck_assert_int_eq(map_page(&fixture, 0, &mappings[0]), RDMAPROXY_MEMORY_WRITE_COMBINING);
	ck_assert_int_eq(map_page(&fixture, PAGE, &mappings[1]), RDMAPROXY_MEMORY_RAM);
	ck_assert_int_eq(map_page(&fixture, UNCACHED_OFFSET, &mappings[2]),
			 RDMAPROXY_MEMORY_UNCACHED);
	ASSERT_REFUSED(EINVAL, map_page(&fixture, 2 * PAGE, NULL));
	for (size_t i = 0; i < MAPPING_COUNT; i++)
		rdmaproxy_munmap_token(mappings[i].token);
}

TEST(kernel_memory_is_charged_until_its_object_and_mappings_are_destroyed)
{
	guest->config.limits[RDMAPROXY_QUOTA_PINNED] = 10 * PAGE;

	const struct verbs_fixture fixture = open_test_device();
	struct test_mapping mapping = { 0 };

	ck_assert_uint_eq(count_charged_pages(), 1);
	ASSERT_OK(resize_cq(&fixture.context, fixture.cq, 4, NULL));
	ck_assert_uint_eq(count_charged_pages(), 4);
	ASSERT_REFUSED(EINVAL, map_page(&fixture, PAGE, NULL));
	ASSERT_OK(map_page(&fixture, 2 * PAGE, &mapping));

	ASSERT_REFUSED(ENOMEM, resize_cq(&fixture.context, fixture.cq, 7, NULL));
	ASSERT_LOGGED(
		"kernel memory: 16384 in use and 28672 more is over the limit on pinned memory");
	ASSERT_OK(resize_cq(&fixture.context, fixture.cq, 6, NULL));
	ck_assert_uint_eq(count_charged_pages(), 10);
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_CQ, fixture.cq));
	ck_assert_uint_eq(count_charged_pages(), 4);
	rdmaproxy_munmap_token(mapping.token);
	ck_assert_uint_eq(count_charged_pages(), 0);
}

TEST(a_verb_that_the_host_fails_keeps_the_earlier_charge)
{
	const struct verbs_fixture fixture = open_test_device();

	fake_host.before = fail_with_enomem;
	ASSERT_ERRNO(ENOMEM, resize_cq(&fixture.context, fixture.cq, 4, NULL));
	ASSERT_ERRNO(ENOMEM, create_cq(&fixture.context, &(struct cq_init){ .entries = 4 }, NULL));
	fake_host.before = NULL;
	ck_assert_uint_eq(count_charged_pages(), 1);
}

TEST(a_revocation_replaces_each_live_mapping_once)
{
	const struct verbs_fixture fixture = open_test_device();
	struct test_mapping unmapped = { 0 }, live = { 0 },
			    racing = { .ends_during_replace = true };

	ASSERT_OK(map_page(&fixture, 0, &unmapped));
	ASSERT_OK(map_page(&fixture, 0, &live));
	ASSERT_OK(map_page(&fixture, 0, &racing));
	rdmaproxy_munmap_token(unmapped.token);
	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	ck_assert(unmapped.replace_count == 0 && unmapped.release_count == 1);
	ck_assert(racing.replace_count == 1 && racing.release_count == 1);
	ck_assert(live.replace_count == 1 && live.release_count == 0);
	rdmaproxy_munmap_token(live.token);
	ck_assert_uint_eq(live.release_count, 1);
}

TEST_EACH(a_failed_mapping_is_never_released, 2)
{
	const struct verbs_fixture fixture = open_test_device();
	struct test_mapping mapping = { 0 };

	fault_arm(_i + 1);
	ASSERT_ERRNO(ENOMEM, map_page(&fixture, PAGE, &mapping));
	ck_assert_str_eq(fault_disarm(), _i ? "map" : "malloc");
	ck_assert_uint_eq(mapping.release_count, 0);
}
