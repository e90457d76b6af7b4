/* SPDX-License-Identifier: MIT */
/* Registration and reregistration: which pages are pinned, with which rights, and for how long. */
#include "support/verbs_fixture.h"

static const uint32_t memory_flags[] = { 0,
					 MEMORY_BY_FD,
					 MEMORY_MIXED,
					 MEMORY_SCATTERED,
					 MEMORY_SCATTERED | MEMORY_BY_FD,
					 MEMORY_SCATTERED | MEMORY_MIXED };

/* The device writes every byte through the address that the host was given. */
static void check_dma(struct fake_range range)
{
	uint8_t seen[4 * PAGE];

	ck_assert_uint_le(range.length, sizeof(seen));
	for (size_t i = 0; i < range.length; i++)
		range.host[i] = i % 251 + 1;
	guest_peek(guest, range.guest, seen, range.length);
	ck_assert_mem_eq(seen, range.host, range.length);
}

TEST_EACH(the_host_pins_the_guests_own_bytes, TRANSPORT_COUNT)
{
	const uint64_t ranges[][2] = {
		{ 0, 4 * PAGE }, { 1, 1 }, { PAGE - 1, 2 }, { 100, 3 * PAGE }
	};
	struct verbs_fixture fixture = open_fixture(_i);

	for (size_t i = 0; i < ARRAY_SIZE(memory_flags) * ARRAY_SIZE(ranges); i++) {
		const uint64_t *range = ranges[i % ARRAY_SIZE(ranges)];
		uint64_t address =
			guest_alloc(guest, 4 * PAGE, memory_flags[i / ARRAY_SIZE(ranges)]) +
			range[0];
		int mr = ASSERT_OK(
			reg_mr(&fixture.context, fixture.pd, address, range[1], ACCESS_WRITE));
		struct fake_range pin = fake_host_get_pin(&fixture.context, mr, 0);

		ck_assert_uint_eq(((struct ib_uverbs_reg_mr *)fake_host.last.in)->hca_va, address);
		ck_assert_uint_eq(pin.guest, address);
		ck_assert_uint_eq(pin.length, range[1]);
		ck_assert_uint_eq(guest->counts.live_bytes,
				  (range[0] + range[1] + PAGE - 1) / PAGE * PAGE);
		check_dma(pin);
		ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, mr));
		ck_assert_uint_eq(fake_host.mirrors + guest->counts.live_pins, 0);
	}
}

TEST(the_newer_method_pins_likewise)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	struct region region = { fixture.pd, guest_alloc(guest, 2 * PAGE, MEMORY_SCATTERED) + 8,
				 PAGE, ACCESS_WRITE };
	struct fake_range pin = fake_host_get_pin(
		&fixture.context, ASSERT_OK(reg_mr_ex(&fixture.context, &region, 0)), 0);

	ck_assert_uint_eq(pin.guest, region.address);
	check_dma(pin);
}

TEST(a_single_mapped_extent_is_used_in_place)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ck_assert(
		fake_host_get_pin(&fixture.context, ASSERT_OK(fixture_reg_mr(&fixture, 1024, 0)), 0)
			.is_in_place);
	ck_assert_uint_eq(fake_host.mirrors, 0);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_MAPPINGS], 0);
}

TEST_EACH(overlapping_regions_outlive_each_other, ARRAY_SIZE(memory_flags))
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t address = guest_alloc(guest, 3 * PAGE, memory_flags[_i]);
	int first =
		ASSERT_OK(reg_mr(&fixture.context, fixture.pd, address, 2 * PAGE, ACCESS_WRITE));
	int second = ASSERT_OK(
		reg_mr(&fixture.context, fixture.pd, address + PAGE, 2 * PAGE, ACCESS_WRITE));

	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, first));
	check_dma(fake_host_get_pin(&fixture.context, second, 0));
}

TEST_EACH(each_right_to_write_needs_writable_pages, ARRAY_SIZE(memory_flags))
{
	const uint32_t writing[] = { IB_UVERBS_ACCESS_LOCAL_WRITE, IB_UVERBS_ACCESS_MW_BIND,
				     ACCESS_WRITE,
				     IB_UVERBS_ACCESS_LOCAL_WRITE |
					     IB_UVERBS_ACCESS_REMOTE_ATOMIC };
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t address = guest_alloc(guest, 2 * PAGE, memory_flags[_i]);

	guest_protect(guest, address + PAGE, PAGE, memory_flags[_i] | MEMORY_READ_ONLY);
	for (size_t i = 0; i < ARRAY_SIZE(writing); i++)
		ASSERT_REFUSED(EFAULT,
			       reg_mr(&fixture.context, fixture.pd, address, 2 * PAGE, writing[i]));
	ASSERT_OK(reg_mr(&fixture.context, fixture.pd, address, 2 * PAGE, ACCESS_READ));
}

TEST_EACH(a_bad_region_pins_nothing, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	const uint64_t good = guest_alloc(guest, PAGE, 0);
	const struct {
		struct region region;
		int error;
	} cases[] = {
		{ { fixture.pd, good, PAGE + 1, 0 }, EFAULT },
		{ { fixture.pd, good - 1, 2, 0 }, EFAULT },
		{ { fixture.pd, 0, PAGE, 0 }, EFAULT },
		{ { fixture.pd, (uintptr_t)guest->ram + PAGE, PAGE, 0 }, EFAULT },
		{ { fixture.pd, good, 0, 0 }, EINVAL },
		{ { fixture.pd, good, UINT64_MAX, 0 }, EINVAL },
		{ { fixture.pd, UINT64_MAX - 1, 1, 0 }, EINVAL },
		{ { fixture.pd, good, PAGE, IB_UVERBS_ACCESS_REMOTE_WRITE }, EINVAL },
		{ { fixture.pd, good, PAGE, 1 << 15 }, EINVAL },
		{ { fixture.pd, good, PAGE, IB_UVERBS_ACCESS_ON_DEMAND }, EOPNOTSUPP },
		{ { fixture.pd, 0, UINT64_MAX, IB_UVERBS_ACCESS_ON_DEMAND }, EOPNOTSUPP },
		{ { UNUSED_HANDLE, good, PAGE, 0 }, ENOENT },
	};
	struct ib_uverbs_reg_mr skewed = {
		.start = good, .length = 1, .hca_va = 1, .pd_handle = fixture.pd
	};
	struct ib_uverbs_reg_mr_resp out = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_REFUSED(cases[i].error,
			       reg_mr_uhw(&fixture.context, &cases[i].region, NULL));
		ASSERT_REFUSED(cases[i].error, reg_mr_ex(&fixture.context, &cases[i].region, 0));
	}
	ASSERT_REFUSED(EINVAL, send_command(&fixture.context, CMD(REG_MR), BUFFER(skewed),
					    BUFFER(out), NULL));
	ck_assert_uint_eq(guest->counts.pins, 0);
}

TEST(a_create_that_the_host_fails_is_unpinned)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	fake_host.before = fail_with_enomem;
	ASSERT_ERRNO(ENOMEM, fixture_reg_mr(&fixture, 2, MEMORY_SCATTERED));
	ck_assert_uint_eq(guest->counts.pins, 1);
	ck_assert_uint_eq(fake_host.mirrors + guest->counts.live_pins, 0);
	ck_assert_uint_eq(get_current_usage().refusals, 0);
}

TEST_EACH(a_rereg_swaps_the_pages_only_if_it_succeeds, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	int mr = ASSERT_OK(fixture_reg_mr(&fixture, 1, MEMORY_BY_FD));
	uint64_t old = fake_host_get_pin(&fixture.context, mr, 0).guest;
	struct region region = { UNUSED_HANDLE, guest_alloc(guest, 2 * PAGE, MEMORY_SCATTERED),
				 2 * PAGE, 0 };

	fake_host.before = fail_with_enomem;
	ASSERT_ERRNO(ENOMEM, rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	fake_host.before = NULL;
	ck_assert_uint_eq(fake_host_get_pin(&fixture.context, mr, 0).guest, old);
	ck_assert_uint_eq(guest->counts.live_bytes, PAGE);

	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	ck_assert_uint_eq(guest->counts.live_bytes, 2 * PAGE);
	check_dma(fake_host_get_pin(&fixture.context, mr, 0));
}

TEST_EACH(a_rereg_keeps_the_rights_that_it_does_not_name, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	int mr = ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	struct region region = { 0, guest_alloc(guest, PAGE, MEMORY_READ_ONLY), PAGE, ACCESS_READ };

	ASSERT_REFUSED(EFAULT, rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION | REREG_ACCESS, &region));
	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));

	/* The kernel would not pin these pages again. */
	region.access = ACCESS_WRITE;
	ASSERT_REFUSED(EACCES, rereg_mr(&fixture.context, mr, REREG_ACCESS, &region));
	region.access = IB_UVERBS_ACCESS_ON_DEMAND;
	ASSERT_REFUSED(EOPNOTSUPP, rereg_mr(&fixture.context, mr, REREG_ACCESS, &region));
	ASSERT_REFUSED(EOPNOTSUPP, rereg_mr(&fixture.context, mr, 1 << 3, &region));
}

TEST_EACH(a_rereg_can_move_a_region_to_another_pd, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	int mr = ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	struct region region = { ASSERT_OK(alloc_pd(&fixture.context)), (uintptr_t)&fixture, PAGE,
				 0 };

	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_PD, &region));
	ck_assert_uint_eq(((struct ib_uverbs_rereg_mr *)fake_host.last.in)->start, 0);
	ck_assert_uint_eq(guest->counts.pins, 1);
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_PD, fixture.pd));
	ASSERT_ERRNO(EBUSY, destroy_object(&fixture.context, UVERBS_OBJECT_PD, region.pd));
}

TEST_EACH(an_untracked_mr_keeps_its_pages, 2)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	int mr = ASSERT_OK(fixture_reg_mr(&fixture, 1, MEMORY_BY_FD));
	struct region region = { 0, guest_alloc(guest, PAGE, 0), PAGE, 0 };

	ASSERT_OK(alloc_mw(&fixture.context, fixture.pd));
	fake_host.rereg_leaks_old_mr = _i;
	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	ck_assert_uint_eq(guest->counts.live_pins, 1 + _i);
	close_device(&fixture.context);
	ck_assert_uint_eq(guest->counts.live_pins, 0);
}

/* The host lists 16,383 handles at most, and the untracked one need not be among them. */
TEST(an_untracked_mr_among_too_many_to_list_keeps_its_pages)
{
	enum {
		COUNT = 17000
	};

	guest->config.log_level = RDMAPROXY_LOG_REFUSAL;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	struct region region = { fixture.pd, guest_alloc(guest, PAGE, 0), PAGE, 0 };
	int mr = 0;

	ASSERT_OK(alloc_mw(&fixture.context, fixture.pd));
	for (int i = 0; i < COUNT; i++)
		mr = ASSERT_OK(reg_mr_uhw(&fixture.context, &region, NULL));
	fake_host.rereg_leaks_old_mr = true;
	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	ck_assert_uint_eq(guest->counts.live_pins, COUNT + 1);
}

TEST_EACH(an_untracked_mr_counts_as_an_object, 2)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	const int mr = ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	struct region region = { 0, guest_alloc(guest, PAGE, 0), PAGE, 0 };

	ASSERT_OK(alloc_mw(&fixture.context, fixture.pd));
	fake_host.rereg_leaks_old_mr = true;
	for (int i = 0; i < 3; i++) {
		ASSERT_OK(rereg_mr(&fixture.context, mr, _i ? REREG_TRANSLATION : REREG_ACCESS,
				   &region));
		ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS],
				  fake_host.objects);
	}
}

static int fail_info_handles(struct fake_request *request)
{
	const bool is_listing = request->object == UVERBS_OBJECT_DEVICE &&
				request->method == UVERBS_METHOD_INFO_HANDLES;

	return is_listing ? -ENOMEM : 0;
}

TEST(deferred_pins_are_released_once_a_rereg_finds_no_untracked_mr)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	const int mr = ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	struct region region = { 0, guest_alloc(guest, PAGE, 0), PAGE, 0 };

	ASSERT_OK(alloc_mw(&fixture.context, fixture.pd));
	fake_host.before = fail_info_handles;
	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	ck_assert_uint_eq(guest->counts.live_pins, 3);
	fake_host.before = NULL;
	ASSERT_OK(rereg_mr(&fixture.context, mr, REREG_TRANSLATION, &region));
	ck_assert_uint_eq(guest->counts.live_pins, 1);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], fake_host.objects);
}
