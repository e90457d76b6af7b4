/* SPDX-License-Identifier: MIT */
/* Quotas: exactly the limit passes, one more gets the kernel's errno, and the log names it. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "support/verbs_fixture.h"

TEST(the_defaults_are_finite_and_below_the_process_limits)
{
	struct rlimit descriptors;

	START_GUEST(RXE0);
	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &descriptors), 0);

	struct rdmaproxy_usage usage = get_current_usage();

	ck_assert_uint_le(usage.limit[RDMAPROXY_QUOTA_DESCRIPTORS], descriptors.rlim_cur / 2);
	ck_assert_uint_lt(usage.limit[RDMAPROXY_QUOTA_PINNED],
			  (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE);
	ck_assert_uint_eq(usage.limit[RDMAPROXY_QUOTA_OBJECTS], 2097152);
	ck_assert_uint_eq(usage.limit[RDMAPROXY_QUOTA_DEVICE_MAPPINGS], 32768);

	FILE *sysctl = fopen("/proc/sys/vm/max_map_count", "re");
	char max_map_count[16];

	ck_assert(sysctl && fgets(max_map_count, sizeof(max_map_count), sysctl));
	fclose(sysctl);
	ck_assert_uint_eq(usage.limit[RDMAPROXY_QUOTA_MAPPINGS],
			  strtoull(max_map_count, NULL, 10) / 2);
}

TEST(pinned_memory_is_counted_in_pages_and_overlaps_twice)
{
	guest->config.limits[RDMAPROXY_QUOTA_PINNED] = 4 * PAGE;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t edge = guest_alloc(guest, 2 * PAGE, 0) + PAGE - 1;
	int first = ASSERT_OK(reg_mr(&fixture.context, fixture.pd, edge, 2, 0));

	ASSERT_OK(reg_mr(&fixture.context, fixture.pd, edge, 2, 0));
	ASSERT_REFUSED(ENOMEM, reg_mr(&fixture.context, fixture.pd, edge, 1, 0));
	ASSERT_LOGGED("limit on pinned memory");
	ck_assert_uint_eq(guest->counts.pins, 2);

	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, first));
	ASSERT_OK(reg_mr(&fixture.context, fixture.pd, edge, 1, 0));

	struct rdmaproxy_usage usage = get_current_usage();

	ck_assert_uint_eq(usage.current[RDMAPROXY_QUOTA_PINNED], 3 * PAGE);
	ck_assert_uint_eq(usage.peak[RDMAPROXY_QUOTA_PINNED], 4 * PAGE);
	ck_assert_uint_eq(usage.refusals, 1);
}

TEST_EACH(objects_are_counted_across_files_and_by_type, TRANSPORT_COUNT)
{
	guest->config.limits[RDMAPROXY_QUOTA_OBJECTS] = 5;
	guest->config.object_limits =
		(const struct rdmaproxy_object_limit[]){ { UVERBS_OBJECT_QP, 1 },
							 { UVERBS_OBJECT_MW, 0 } };
	guest->config.object_limit_count = 2;

	struct verbs_fixture fixture = open_fixture(_i);
	struct verbs_fixture other = open_fixture(_i);
	int pd = ASSERT_OK(alloc_pd(&fixture.context));

	ASSERT_REFUSED(ENOMEM, fixture_create_qp(&other, IB_UVERBS_QPT_RC));
	ASSERT_LOGGED("limit on objects, which is ");
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_PD, pd));
	ASSERT_REFUSED(ENOMEM, alloc_mw(&fixture.context, fixture.pd));
	ASSERT_OK(fixture_create_qp(&other, IB_UVERBS_QPT_RC));
	guest_clear_log(guest);
	ASSERT_REFUSED(ENOMEM, fixture_create_qp(&fixture, IB_UVERBS_QPT_RC));
	ASSERT_LOGGED("limit on objects of this type");

	close_device(&other.context);
	ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RC));
}

TEST(every_host_descriptor_is_charged)
{
	guest->config.limits[RDMAPROXY_QUOTA_DESCRIPTORS] = 6;
	START_GUEST(RXE0);

	uint64_t own = fake_host.descriptors;
	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	int32_t channel = ASSERT_OK(create_channel(&context));

	ASSERT_OK(open_xrcd(&context, guest_create_fd(guest, GUEST_FD_PLAIN, 1), O_CREAT));
	ck_assert_uint_eq(fake_host.descriptors - own, 6);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_DESCRIPTORS], 6);

	ASSERT_REFUSED(EMFILE, create_channel(&context));
	ASSERT_LOGGED("limit on descriptors");
	ASSERT_REFUSED(EMFILE, alloc_async_file(&context));
	ASSERT_REFUSED(EMFILE, guest_open(guest, "uverbs0"));
	ASSERT_REFUSED(EMFILE,
		       open_xrcd(&context, guest_create_fd(guest, GUEST_FD_PLAIN, 2), O_CREAT));
	guest_close(guest, channel);
	ASSERT_OK(create_channel(&context));
}

TEST(device_mappings_have_a_limit_of_their_own)
{
	const struct rdmaproxy_mapping page = { .length = PAGE };

	guest->config.limits[RDMAPROXY_QUOTA_MAPPINGS] = 5;
	guest->config.limits[RDMAPROXY_QUOTA_DEVICE_MAPPINGS] = 1;

	struct verbs_fixture fixture =
		open_fixture_with_driver(&(struct rdmaproxy_driver){ 0 }, TRANSPORT_METHOD);

	ASSERT_OK(rdmaproxy_mmap(fixture.context.file, guest->task, &page));
	ASSERT_REFUSED(ENOMEM, rdmaproxy_mmap(fixture.context.file, guest->task, &page));
	ASSERT_LOGGED("limit on device mappings, which is 1)");

	/* Each extent is one mapping, and so is the guard page. */
	ASSERT_REFUSED(ENOMEM, fixture_reg_mr(&fixture, 5, MEMORY_SCATTERED));
	ASSERT_LOGGED("limit on mirror mappings, which is 5)");
	ASSERT_REFUSED(ENOMEM, fixture_reg_mr(&fixture, 1000, MEMORY_SCATTERED | MEMORY_BY_FD));
	ASSERT_OK(fixture_reg_mr(&fixture, 4, MEMORY_SCATTERED));
	ASSERT_OK(fixture_reg_mr(&fixture, 1000, 0));
	rdmaproxy_munmap(fixture.context.file);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_DEVICE_MAPPINGS], 0);
	ck_assert_uint_eq(get_current_usage().peak[RDMAPROXY_QUOTA_MAPPINGS], 5);
}

static sem_t finished;

static void *register_and_destroy(void *argument)
{
	const struct verbs_fixture *fixture = argument;

	ASSERT_OK(destroy_object(&fixture->context, UVERBS_OBJECT_MR,
				 ASSERT_OK(fixture_reg_mr(fixture, 2, 0))));
	sem_post(&finished);
	return NULL;
}

TEST(charges_released_by_other_threads_are_reusable_and_raise_no_peak)
{
	pthread_t threads[8];

	guest->config.limits[RDMAPROXY_QUOTA_PINNED] = 3 * PAGE;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	sem_init(&finished, 0, 0);
	/* Each is joined only at the end, so that the next cannot reuse its thread id. */
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		ck_assert_int_eq(pthread_create(&threads[i], NULL, register_and_destroy, &fixture),
				 0);
		sem_wait(&finished);
	}
	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	ck_assert_uint_eq(get_current_usage().peak[RDMAPROXY_QUOTA_PINNED], 2 * PAGE);
	ASSERT_OK(fixture_reg_mr(&fixture, 2, 0));
	ASSERT_REFUSED(ENOMEM, fixture_reg_mr(&fixture, 1, 0));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

TEST(one_guest_at_its_quota_does_not_disturb_another)
{
	struct guest *neighbour = guest_new();

	guest->config.limits[RDMAPROXY_QUOTA_OBJECTS] = 2;
	neighbour->config.limits[RDMAPROXY_QUOTA_OBJECTS] = 2;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_REFUSED(ENOMEM, fixture_reg_mr(&fixture, 1, 0));
	ASSERT_OK(guest_start(neighbour, guest->config.snapshot));

	struct context theirs =
		guest_make_context(neighbour->task, ASSERT_OK(guest_open(neighbour, "uverbs0")),
				   RDMA_DRIVER_RXE, TRANSPORT_METHOD);

	ASSERT_OK(get_context(&theirs, NULL));
	ASSERT_OK(reg_mr(&theirs, ASSERT_OK(alloc_pd(&theirs)), theirs.scratch, PAGE, 0));
	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	ck_assert_uint_eq(fake_host.objects, 2);
	ck_assert_uint_eq(neighbour->counts.live_pins, 1);
	guest_free(neighbour);
}
