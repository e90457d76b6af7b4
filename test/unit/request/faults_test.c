/* SPDX-License-Identifier: MIT */
/*
 * Each allocation, callback and host call fails in turn. The fakes abort if anything is released
 * early, guest_free() if anything leaks, and LeakSanitizer checks the heap.
 */
#include "support/scenario.h"
#include "support/verbs_fixture.h"

/* The faults that the library absorbs: the step in which they occur still succeeds. */
static const struct {
	const char *point;
	const char *step_prefix;
} tolerated_faults[] = {
	/* Teardown repeats a failed destroy, or leaves the object to the close of the host's file.
	 */
	{ "host_ioctl", "close_fd(" },
	{ "host_ioctl", "rdmaproxy_revoke(" },
	{ "host_write", "close_fd(" },

	/* The rereg succeeded. If the MRs cannot be listed, the old pin is deferred. */
	{ "host_ioctl", "rereg_mr(" },
	{ "calloc", "rereg_mr(" },

	/* The commands around RESOLVE_ADDR, such as the destroy of the probe id. */
	{ "host_write", "cm_resolve(" },

	/* If live state cannot be read, the reply has the recorded state. */
	{ "host_ioctl", "dump_qps(" },
	{ "tree_open", "dump_qps(" },
	{ "tree_open", "rdmaproxy_sysfs_read(" },
};

static void check_fault_is_reported(const struct verbs_scenario *scenario, const char *point)
{
	const char *step = scenario->faulted_step ? scenario->faulted_step : "guest_free";

	if (scenario->failed_step == step)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(tolerated_faults); i++)
		if (strcmp(point, tolerated_faults[i].point) == 0 &&
		    strstr(step, tolerated_faults[i].step_prefix) == step)
			return;
	ck_abort_msg("%s failed during %s, which reported no error", point, step);
}

/* Runs the scenario with a fault at point `nth`. Returns that point's name, or NULL past the last.
 */
static const char *run_with_fault(const struct rdmaproxy_snapshot *snapshot,
				  struct verbs_scenario *scenario, uint32_t nth)
{
	static const struct rdmaproxy_object_limit limit = { UVERBS_OBJECT_MR, 100 };
	static const char *const all_peers[] = { "::/0", NULL };
	static const char *const own_addresses[] = { "192.0.2.1", NULL };

	scenario->guest = guest_new();
	scenario_prepare(scenario->guest);
	scenario->guest->config.allow |= RDMAPROXY_ALLOW_UNBOUND;
	scenario->guest->config.object_limits = &limit;
	scenario->guest->config.object_limit_count = 1;
	scenario->guest->config.addresses = own_addresses;
	scenario->guest->config.peers = all_peers;
	scenario->guest->config.log_level = RDMAPROXY_LOG_REFUSAL;

	fault_arm(nth);

	const bool has_started = guest_start(scenario->guest, snapshot) == 0;

	if (has_started && fault_get_failed_point())
		scenario->faulted_step = "guest_start";
	if (has_started)
		scenario_run(scenario);
	else
		fake_require(scenario->guest->reason.text[0], "an instance fails with no reason");
	guest_free(scenario->guest);

	const char *point = fault_disarm();

	if (point && has_started)
		check_fault_is_reported(scenario, point);
	return point;
}

static void fail_each_point(enum fixture_index device, enum transport transport,
			    bool ends_by_revocation)
{
	const struct rdmaproxy_snapshot *snapshot = TAKE_SNAPSHOT(device);

	for (uint32_t nth = 1;; nth++) {
		struct verbs_scenario scenario = { .device = device,
						   .transport = transport,
						   .ends_by_revocation = ends_by_revocation };

		if (run_with_fault(snapshot, &scenario, nth))
			continue;
		/* `nth` is past the last point, so this run had no fault. */
		ck_assert_msg(!scenario.error, "%s gave %s", scenario.failed_step,
			      strerror(-scenario.error));
		ck_assert_uint_gt(nth, 1);
		return;
	}
}

TEST_EACH(each_point_of_the_core_may_fail, TRANSPORT_COUNT)
{
	fail_each_point(RXE0, _i, false);
}

TEST(each_point_of_a_revocation_may_fail)
{
	fail_each_point(RXE0, TRANSPORT_METHOD, true);
}

TEST_EACH(each_point_of_a_vendors_queues_may_fail, FIXTURE_DEVICES - MLX5)
{
	fail_each_point(MLX5 + _i, TRANSPORT_METHOD, false);
	fail_each_point(MLX5 + _i, TRANSPORT_WRITE, true);
}

static int fail_destroys(struct fake_request *request)
{
	return request->object == UVERBS_OBJECT_MR ? -ENOMEM : 0;
}

TEST(a_failed_destroy_keeps_the_pages)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	int mr = ASSERT_OK(fixture_reg_mr(&fixture, 2, MEMORY_SCATTERED));

	fake_host.before = fail_destroys;
	ASSERT_ERRNO(ENOMEM, destroy_object(&fixture.context, UVERBS_OBJECT_MR, mr));
	ck_assert_uint_eq(guest->counts.live_pins, 1);
	fake_host.before = NULL;
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, mr));
	ck_assert_uint_eq(guest->counts.live_pins, 0);
}

static int register_with_no_reply(const struct verbs_fixture *fixture)
{
	uint64_t address = guest_alloc(guest, PAGE, 0);

	guest_protect(guest, fixture->context.scratch, PAGE, MEMORY_READ_ONLY);

	int result = reg_mr(&fixture->context, fixture->pd, address, PAGE, ACCESS_WRITE);

	guest_protect(guest, fixture->context.scratch, PAGE, 0);
	return result;
}

TEST_EACH(a_create_whose_reply_faults_is_undone, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	uint64_t objects = fake_host.objects;

	ASSERT_ERRNO(EFAULT, register_with_no_reply(&fixture));
	ck_assert_uint_eq(fake_host.objects, objects);
	ck_assert_uint_eq(guest->counts.live_pins, 0);
}

TEST(a_create_that_cannot_be_undone_is_released_at_close)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	fake_host.before = fail_destroys;
	ASSERT_ERRNO(EFAULT, register_with_no_reply(&fixture));
	ck_assert_uint_eq(guest->counts.live_pins, 1);
	fake_host.before = NULL;
	close_device(&fixture.context);
	ck_assert_uint_eq(guest->counts.live_pins, 0);
}

TEST_EACH(a_destroy_whose_reply_faults_is_not_undone, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);

	guest_protect(guest, fixture.context.scratch, PAGE, MEMORY_READ_ONLY);
	ASSERT_ERRNO(EFAULT, destroy_object(&fixture.context, UVERBS_OBJECT_CQ, fixture.cq));
	guest_protect(guest, fixture.context.scratch, PAGE, 0);
	ck_assert_int_eq(fake_host_get_type(&fixture.context, fixture.cq), -1);
	ASSERT_REFUSED(ENOENT, destroy_object(&fixture.context, UVERBS_OBJECT_CQ, fixture.cq));
}

TEST(pages_that_the_host_does_not_release_are_never_unpinned)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	fake_host.before = fail_destroys;
	close_device(&fixture.context);
	ck_assert_uint_eq(guest->counts.live_pins, 1);
	ck_assert_uint_eq(guest->counts.lines[RDMAPROXY_LOG_ERROR], 1);
	ASSERT_LOGGED("4096 bytes stay pinned");
	guest->allows_leaked_pins = true;
}
