/* SPDX-License-Identifier: MIT */
/* Mirrors as the real kernel of this machine sees them, and invalid extents from an embedder. */
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>
#include <rdmaproxy/mirror.h>

#include "support/verbs_fixture.h"

static const uint32_t memory_flags[] = { 0, MEMORY_BY_FD, MEMORY_SCATTERED | MEMORY_MIXED };

/* Walks the page as a pin does. */
static bool can_pin(const uint8_t *page, bool for_writing)
{
	return madvise((void *)page, PAGE,
		       for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

static int create_mlx5_cq(const struct context *context, uint64_t ring, uint64_t pages,
			  uint64_t doorbell)
{
	struct mlx5_ib_create_cq payload = { .buf_addr = ring,
					     .db_addr = doorbell,
					     .cqe_size = 64 };

	return create_cq(context, &(struct cq_init){ .entries = pages * PAGE / 64 - 1 },
			 UHW_IN(payload));
}

TEST_EACH(a_ring_ends_in_a_guard_page_although_guest_memory_continues, ARRAY_SIZE(memory_flags))
{
	struct context context = open_context(MLX5, TRANSPORT_METHOD);
	uint64_t memory = guest_alloc(guest, 4 * PAGE, memory_flags[_i]);
	int cq = ASSERT_OK(create_mlx5_cq(&context, memory, 2, memory + 3 * PAGE + 64));
	struct fake_range ring = fake_host_get_pin(&context, cq, 0);
	struct fake_range doorbell = fake_host_get_pin(&context, cq, 1);

	ck_assert(can_pin(ring.host, true) && can_pin(ring.host + PAGE, true));
	ck_assert(!can_pin(ring.host + 2 * PAGE, false));
	ck_assert_uint_eq(doorbell.guest, memory + 3 * PAGE + 64);
	ck_assert(doorbell.is_in_place || memory_flags[_i]);
}

static uint64_t count_mirror_mappings(void)
{
	return get_current_usage().current[RDMAPROXY_QUOTA_MAPPINGS];
}

TEST_EACH(only_a_doorbell_stays_mapped_after_its_verb, ARRAY_SIZE(memory_flags))
{
	struct context context = open_context(MLX5, TRANSPORT_METHOD);

	fake_host.delays_munmap = false;

	const int cq =
		ASSERT_OK(create_mlx5_cq(&context, guest_alloc(guest, 2 * PAGE, memory_flags[_i]),
					 2, guest_alloc(guest, PAGE, MEMORY_BY_FD)));
	const uint8_t *doorbell = fake_host_get_pin(&context, cq, 1).host;

	ck_assert(!can_pin(fake_host_get_pin(&context, cq, 0).host, false));
	ck_assert(can_pin(doorbell, true));
	ck_assert_uint_eq(count_mirror_mappings(), 2);
	ck_assert_uint_eq(guest->counts.live_pins, 2);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));
	ck_assert(!can_pin(doorbell, false));
	ck_assert_uint_eq(count_mirror_mappings(), 0);
}

TEST(objects_that_share_a_doorbell_page_share_its_mirror)
{
	struct context context = open_context(MLX5, TRANSPORT_METHOD);
	const uint64_t ring = guest_alloc(guest, PAGE, 0);
	const uint64_t doorbells = guest_alloc(guest, 2 * PAGE, MEMORY_BY_FD);
	const int first = ASSERT_OK(create_mlx5_cq(&context, ring, 1, doorbells));
	const int second = ASSERT_OK(create_mlx5_cq(&context, ring, 1, doorbells + 64));
	const int other = ASSERT_OK(create_mlx5_cq(&context, ring, 1, doorbells + PAGE));

	ck_assert_ptr_eq(fake_host_get_pin(&context, second, 1).host,
			 fake_host_get_pin(&context, first, 1).host + 64);
	ck_assert_uint_eq(fake_host_get_pin(&context, other, 1).guest, doorbells + PAGE);
	ck_assert_uint_eq(fake_host.mirrors, 2);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, first));
	ck_assert_uint_eq(fake_host.mirrors, 2);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, second));
	ck_assert_uint_eq(fake_host.mirrors, 1);
}

TEST_EACH(a_hundred_thousand_connectx_qps_fit_the_default_quotas, 2)
{
	enum {
		QP_COUNT = 100000,
		DOORBELL_STRIDE = 64,
		DOORBELL_PAGES = (QP_COUNT * DOORBELL_STRIDE + PAGE - 1) / PAGE
	};

	guest->config.log_level = RDMAPROXY_LOG_REFUSAL;

	struct context context = open_context(MLX5, TRANSPORT_METHOD);
	const uint32_t kind = _i ? MEMORY_BY_FD : 0;
	const uint64_t doorbells = guest_alloc(guest, DOORBELL_PAGES * PAGE, kind);
	struct mlx5_ib_create_qp payload = { .buf_addr = guest_alloc(guest, PAGE, kind),
					     .sq_wqe_count = 1 };
	struct qp_init init = { .type = IB_UVERBS_QPT_RC, .pd = ASSERT_OK(alloc_pd(&context)) };

	init.send_cq = init.recv_cq =
		ASSERT_OK(create_mlx5_cq(&context, payload.buf_addr, 1, doorbells));
	for (uint64_t i = 0; i < QP_COUNT; i++) {
		payload.db_addr = doorbells + i * DOORBELL_STRIDE;

		const int result = create_qp(&context, &init, UHW_IN(payload));

		if (result < 0)
			ASSERT_OK(result);
	}
	ck_assert_uint_eq(fake_host.pins, 2 * (QP_COUNT + 1));
	ck_assert_uint_eq(count_mirror_mappings(), _i ? 2 * DOORBELL_PAGES : 0);
}

static struct rdmaproxy_memory *declare_ram(uint64_t address, uint64_t length, bool by_fd)
{
	const struct rdmaproxy_memory_config config = {
		.size = sizeof(config),
		.fd = by_fd ? guest->ram_fd : -1,
		.offset = address - GUEST_BASE,
		.address = by_fd ? NULL : guest->ram + (address - GUEST_BASE),
		.length = length
	};
	struct rdmaproxy_memory *memory;

	ASSERT_OK(rdmaproxy_memory_declare(guest->proxy, &config, &memory, NULL));
	return memory;
}

TEST_EACH(a_ring_in_declared_memory_is_used_in_place_before_one_guard_page, 2)
{
	struct context context = open_context(MLX5, TRANSPORT_METHOD);
	const uint64_t address = guest_alloc(guest, 8 * PAGE, _i ? MEMORY_BY_FD : 0);
	struct rdmaproxy_memory *memory = declare_ram(address + PAGE, 4 * PAGE, _i);
	const int cq = ASSERT_OK(create_mlx5_cq(&context, address + 2 * PAGE, 2, address + PAGE));
	const struct fake_range ring = fake_host_get_pin(&context, cq, 0);

	ck_assert_uint_eq(ring.guest, address + 2 * PAGE);
	ck_assert_uint_eq(get_current_usage().peak[RDMAPROXY_QUOTA_MAPPINGS], 0);

	/* A kernel that pinned more than the plug-in computed gets the guest's page, then a fault.
	 */
	guest_poke(guest, address + 4 * PAGE, "x", 1);
	ck_assert_uint_eq(ring.host[2 * PAGE], 'x');
	ck_assert(!can_pin(ring.host + 3 * PAGE, false));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_CQ, cq));

	/* A ring that is only partly inside, at either end, gets a mirror of its own. */
	for (uint64_t page = 0; page <= 4; page += 4) {
		const int outside = ASSERT_OK(
			create_mlx5_cq(&context, address + page * PAGE, 2, address + 7 * PAGE));

		ck_assert(!can_pin(fake_host_get_pin(&context, outside, 0).host + 2 * PAGE, false));
	}
	rdmaproxy_memory_release(memory);
	ck_assert_ptr_ne(fake_host_get_pin(&context,
					   ASSERT_OK(create_mlx5_cq(&context, address + 2 * PAGE, 2,
								    address + 7 * PAGE)),
					   0)
				 .host,
			 ring.host);
}

TEST(a_bad_declaration_is_refused_with_its_cause)
{
	static _Alignas(PAGE) uint8_t private_page[PAGE];
	const struct rdmaproxy_memory_config configs[] = {
		{ .size = 1, .fd = guest->ram_fd, .length = PAGE },
		{ .size = sizeof(configs[0]), .fd = -1, .length = PAGE },
		{ .size = sizeof(configs[0]), .fd = guest->ram_fd },
		{ .size = sizeof(configs[0]),
		  .fd = guest->ram_fd,
		  .length = PAGE,
		  .flags = RDMAPROXY_MEMORY_HAS_GUARD },
		{ .size = sizeof(configs[0]), .fd = guest->ram_fd, .offset = 1, .length = PAGE },
		{ .size = sizeof(configs[0]), .fd = GUEST_FIRST_FD, .length = PAGE },
		{ .size = sizeof(configs[0]), .fd = -1, .address = private_page, .length = PAGE },
	};
	const struct rdmaproxy_memory_config valid = { .size = sizeof(valid),
						       .fd = guest->ram_fd,
						       .length = PAGE };
	struct rdmaproxy_memory *memory = NULL;

	START_GUEST(RXE0);
	for (size_t i = 0; i < ARRAY_SIZE(configs); i++) {
		struct rdmaproxy_reason reason = { "" };

		ASSERT_ERRNO(EINVAL,
			     rdmaproxy_memory_declare(guest->proxy, &configs[i], &memory, &reason));
		ck_assert(reason.text[0] && !memory && !fake_host.mirrors);
	}
	for (size_t i = 0; i < RDMAPROXY_MAX_DECLARATIONS; i++)
		ASSERT_OK(rdmaproxy_memory_declare(guest->proxy, &valid, &memory, NULL));
	ASSERT_ERRNO(ENOSPC, rdmaproxy_memory_declare(guest->proxy, &valid,
						      &(struct rdmaproxy_memory *){ NULL }, NULL));
	rdmaproxy_memory_release(memory);
	ASSERT_OK(rdmaproxy_memory_declare(guest->proxy, &valid, &memory, NULL));
}

TEST(a_ring_and_a_doorbell_need_writable_pages_and_a_whole_record)
{
	struct context context = open_context(MLX5, TRANSPORT_METHOD);
	uint64_t good = guest_alloc(guest, PAGE, 0);
	uint64_t read_only = guest_alloc(guest, PAGE, MEMORY_READ_ONLY);

	ASSERT_REFUSED(EFAULT, create_mlx5_cq(&context, read_only, 1, good));
	ASSERT_REFUSED(EFAULT, create_mlx5_cq(&context, good, 1, read_only));
	ASSERT_REFUSED(EFAULT, create_mlx5_cq(&context, good, 2, good));
	ASSERT_REFUSED(EINVAL, create_mlx5_cq(&context, good, 1, good + PAGE - 4));
	ck_assert_uint_eq(fake_host.mirrors + guest->counts.live_pins, 0);
}

TEST(a_read_only_extent_is_mapped_read_only)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t address = guest_alloc(guest, PAGE, MEMORY_BY_FD | MEMORY_READ_ONLY);
	int mr = ASSERT_OK(reg_mr(&fixture.context, fixture.pd, address, PAGE, ACCESS_READ));
	const uint8_t *mirror = fake_host_get_pin(&fixture.context, mr, 0).host;

	ck_assert(can_pin(mirror, false) && !can_pin(mirror, true));
}

TEST(the_sandboxs_children_do_not_inherit_a_files_mirror)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	const uint8_t *mirror =
		fake_host_get_pin(&fixture.context,
				  ASSERT_OK(fixture_reg_mr(&fixture, 1, MEMORY_BY_FD)), 0)
			.host;
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(can_pin(mirror, false));
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
}

/* Huge pages map only on their own boundaries. */
TEST(a_large_aligned_extent_gets_an_aligned_mirror)
{
	enum {
		HUGE_PAGE = 2 << 20
	};
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t address = (guest_alloc(guest, 2 * HUGE_PAGE, MEMORY_BY_FD) + HUGE_PAGE) &
			   -(uint64_t)HUGE_PAGE;
	int mr = ASSERT_OK(reg_mr(&fixture.context, fixture.pd, address, HUGE_PAGE, ACCESS_WRITE));
	const uint8_t *mirror = fake_host_get_pin(&fixture.context, mr, 0).host;

	ck_assert_uint_eq((uintptr_t)mirror % HUGE_PAGE, 0);
	ck_assert(!can_pin(mirror + HUGE_PAGE, false));
}

/* What a pin callback reports for two pages, one extent at a time. */
enum extent_error {

	TOO_LITTLE,
	TOO_MUCH,
	NOTHING,
	EMPTY,
	MISALIGNED,
	PRIVATE_MEMORY,
	CLOSED_DESCRIPTOR,
	FAILS_LATE,
	EXTENT_ERROR_COUNT
};

static enum extent_error extent_error;
static int unpins;

static int pin_invalid_extents(void *task, uint64_t address, uint64_t length, uint32_t access,
			       struct rdmaproxy_pin *pin, void **token)
{
	static _Alignas(PAGE) uint8_t private[PAGE];
	uint8_t *first = guest->ram + (address - GUEST_BASE);

	(void)task, (void)length, (void)access, (void)token;
	if (extent_error == NOTHING)
		return 0;
	rdmaproxy_pin_fd(pin, guest->ram_fd, first - guest->ram, PAGE, RDMAPROXY_PIN_WRITE);
	if (extent_error == TOO_MUCH || extent_error == EMPTY)
		rdmaproxy_pin_address(pin, first + PAGE, extent_error == EMPTY ? 0 : 2 * PAGE);
	if (extent_error == CLOSED_DESCRIPTOR)
		rdmaproxy_pin_fd(pin, -1, 0, PAGE, RDMAPROXY_PIN_WRITE);
	if (extent_error != TOO_LITTLE)
		rdmaproxy_pin_address(pin,
				      extent_error == PRIVATE_MEMORY
					      ? private
					      : first + PAGE + (extent_error == MISALIGNED),
				      PAGE);
	return extent_error == FAILS_LATE ? -EFAULT : 0;
}

static void count_unpin(void *opaque, void *token)
{
	(void)opaque, (void)token;
	unpins++;
}

TEST_EACH(an_invalid_extent_fails_the_request_and_leaks_nothing, EXTENT_ERROR_COUNT)
{
	extent_error = _i;
	guest->callbacks.pin = pin_invalid_extents;
	guest->callbacks.unpin = count_unpin;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_REFUSED(EFAULT, fixture_reg_mr(&fixture, 2, 0));
	ck_assert_int_eq(unpins, extent_error != FAILS_LATE);
	ck_assert_uint_eq(fake_host.mirrors, 0);
}

static uint8_t *adjacent_mappings;

static int pin_two_mappings(void *task, uint64_t address, uint64_t length, uint32_t access,
			    struct rdmaproxy_pin *pin, void **token)
{
	(void)task, (void)address, (void)length, (void)access, (void)token;
	rdmaproxy_pin_address(pin, adjacent_mappings, PAGE);
	return rdmaproxy_pin_address(pin, adjacent_mappings + PAGE, PAGE);
}

static int inspect_mirror_and_fail(struct fake_request *request)
{
	const uint8_t *ring = (const uint8_t *)load_integer(request->uhw, sizeof(uint64_t));

	return ring[0] == 1 && ring[PAGE] == 2 ? -ECANCELED : -EIO;
}

/* One mremap() of both would map only the first one's file. */
TEST(adjacent_extents_may_belong_to_two_files)
{
	adjacent_mappings =
		mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ck_assert_ptr_eq(mmap(adjacent_mappings + PAGE, PAGE, PROT_READ | PROT_WRITE,
			      MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 adjacent_mappings + PAGE);
	adjacent_mappings[0] = 1;
	adjacent_mappings[PAGE] = 2;
	guest->callbacks.pin = pin_two_mappings;
	guest->callbacks.unpin = count_unpin;

	struct context context = open_context(MLX5, TRANSPORT_METHOD);

	fake_host.before = inspect_mirror_and_fail;
	ASSERT_ERRNO(ECANCELED, create_mlx5_cq(&context, GUEST_BASE, 2, 0));
}

static int expect_ring_in_place(struct fake_request *request)
{
	return load_integer(request->uhw, sizeof(uint64_t)) == (uintptr_t)guest->ram + PAGE
		       ? -ECANCELED
		       : -EIO;
}

TEST(memory_that_has_its_own_guard_is_not_mapped_again)
{
	struct context context = open_context(MLX5, TRANSPORT_METHOD);
	const struct rdmaproxy_memory_config config = { .size = sizeof(config),
							.fd = -1,
							.address = guest->ram,
							.length = 2 * PAGE,
							.flags = RDMAPROXY_MEMORY_HAS_GUARD };
	struct rdmaproxy_memory *memory;

	ASSERT_OK(rdmaproxy_memory_declare(guest->proxy, &config, &memory, NULL));
	ck_assert_uint_eq(fake_host.mirrors, 0);
	fake_host.before = expect_ring_in_place;
	ASSERT_ERRNO(ECANCELED, create_mlx5_cq(&context, GUEST_BASE + PAGE, 1, 0));
}
