/* SPDX-License-Identifier: MIT */
/* Creating an instance: its settings, its nodes, its optional callbacks, and its log. */
#include <fcntl.h>

#include <rdmaproxy/plugins.h>

#include "support/scenario.h"
#include "support/verbs_fixture.h"

#define ASSERT_CREATE_FAILS(error, message)                                                   \
	do {                                                                                  \
		ASSERT_ERRNO(error, guest_start(guest, snapshot));                            \
		ck_assert_ptr_null(guest->proxy);                                             \
		ck_assert_msg(strstr(guest->reason.text, message), "%s", guest->reason.text); \
		guest->config = config;                                                       \
		guest->callbacks = callbacks;                                                 \
	} while (0)

TEST(a_bad_setting_is_named)
{
	const struct rdmaproxy_snapshot *snapshot = TAKE_SNAPSHOT(MLX5);
	const struct rdmaproxy_callbacks callbacks = guest->callbacks;
	const struct rdmaproxy_config config = guest->config;

	guest->config.size = sizeof(size_t);
	ASSERT_CREATE_FAILS(EINVAL, "config");
	guest->config.callbacks = NULL;
	ASSERT_CREATE_FAILS(EINVAL, "callbacks");
	guest->callbacks.size = 0;
	ASSERT_CREATE_FAILS(EINVAL, "callbacks");
	guest->callbacks.pin = NULL;
	ASSERT_CREATE_FAILS(EINVAL, "pin");
	guest->config.flags = 1 << 30;
	ASSERT_CREATE_FAILS(EINVAL, "flags");
	guest->config.allow = 1 << 30;
	ASSERT_CREATE_FAILS(EINVAL, "allow");
	guest->config.addresses = (const char *const[]){ "eth0\n", NULL };
	ASSERT_CREATE_FAILS(EINVAL, "'eth0?' is not an IP address");
	guest->config.drivers =
		(const struct rdmaproxy_driver *const[]){ &rdmaproxy_rxe, &rdmaproxy_efa, NULL };
	ASSERT_CREATE_FAILS(ENODEV,
			    "mlx5_0: its driver, mlx5 (id 1), has no plug-in; supported: rxe, efa");
	guest->config.drivers = NULL;
	ASSERT_CREATE_FAILS(ENODEV, "supported: none");
	snapshot = NULL;
	ASSERT_CREATE_FAILS(EINVAL, "snapshot");

	ASSERT_ERRNO(EINVAL, rdmaproxy_create(NULL, &guest->proxy, NULL));
	rdmaproxy_destroy(NULL);
}

TEST(a_driver_with_another_abi_is_refused)
{
	fixture_write(create_private_fixture(), "class/infiniband_verbs/uverbs0/abi_version",
		      "1\n");
	ASSERT_ERRNO(ENODEV, guest_start(guest, TAKE_SNAPSHOT(RXE0)));
	ck_assert_ptr_nonnull(strstr(guest->reason.text, "ABI 1"));
}

TEST(a_newer_embedders_config_passes_while_its_new_fields_are_zero)
{
	struct {
		struct rdmaproxy_config known;
		uint64_t newer;
	} config = { guest->config, 1 };

	config.known.size = sizeof(config);
	config.known.snapshot = TAKE_SNAPSHOT(RXE0);
	ASSERT_ERRNO(EINVAL, rdmaproxy_create(&config.known, &guest->proxy, NULL));
	config.newer = 0;
	ASSERT_OK(rdmaproxy_create(&config.known, &guest->proxy, NULL));
}

TEST(the_nodes_are_those_of_the_granted_devices)
{
	const struct rdmaproxy_node nodes[] = {
		{ "uverbs1", FIXTURE_MAJOR, FIXTURE_FIRST_MINOR + RXE1 },
		{ "uverbs3", FIXTURE_MAJOR, FIXTURE_FIRST_MINOR + EFA },
		{ "rdma_cm", FIXTURE_CM_MAJOR, FIXTURE_CM_MINOR },
	};
	struct rdmaproxy_node node;

	START_GUEST(RXE1, EFA);
	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		ASSERT_OK(rdmaproxy_node(guest->proxy, i, &node));
		ck_assert_str_eq(node.name, nodes[i].name);
		ck_assert_uint_eq(node.major, nodes[i].major);
		ck_assert_uint_eq(node.minor, nodes[i].minor);
	}
	ASSERT_ERRNO(ENOENT, rdmaproxy_node(guest->proxy, ARRAY_SIZE(nodes), &node));
	ASSERT_REFUSED(ENOENT, guest_open(guest, "uverbs0"));
	ASSERT_REFUSED(ENOENT, guest_open(guest, "../infiniband/uverbs1"));
}

TEST(a_real_node_is_opened_only_if_it_has_the_snapshots_number)
{
	scenario_run_on_real_nodes(create_private_fixture(), NULL);
}

TEST(with_no_device_there_is_no_node)
{
	ASSERT_OK(guest_start(guest,
			      harness_take_snapshot(&(enum fixture_index){ FIXTURE_DEVICES })));
	ASSERT_ERRNO(ENOENT, rdmaproxy_node(guest->proxy, 0, &(struct rdmaproxy_node){ 0 }));
	ASSERT_REFUSED(ENOENT, guest_open(guest, "rdma_cm"));
}

TEST(three_callbacks_are_enough_for_memory_and_queues)
{
	guest->callbacks = (struct rdmaproxy_callbacks){ .size = sizeof(guest->callbacks),
							 .copy_in = guest->callbacks.copy_in,
							 .copy_out = guest->callbacks.copy_out,
							 .pin = guest->callbacks.pin };
	guest->allows_leaked_pins = true;

	struct verbs_fixture fixture = { .context = open_device(RXE0, TRANSPORT_METHOD) };

	/* That creates the context, and then finds that there can be no event file. */
	ASSERT_ERRNO(EOPNOTSUPP, get_context(&fixture.context, NULL));
	fixture.pd = ASSERT_OK(alloc_pd(&fixture.context));
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR,
				 ASSERT_OK(fixture_reg_mr(&fixture, 2, MEMORY_SCATTERED))));
	ASSERT_REFUSED(EBADF, create_cq(&fixture.context,
					&(struct cq_init){ .entries = 1, .channel = 3 }, NULL));
	ASSERT_REFUSED(EOPNOTSUPP, reg_dmabuf_mr(&fixture.context,
						 &(struct region){ fixture.pd, 0, PAGE, 0 }, -1));
	ASSERT_REFUSED(EOPNOTSUPP, open_xrcd(&fixture.context, 3, O_CREAT));
	ASSERT_REFUSED(ENODEV, rdmaproxy_mmap(fixture.context.file, guest->task,
					      &(struct rdmaproxy_mapping){ .length = PAGE }));
	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
}

TEST(each_request_is_one_line_with_the_guests_own_values)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);
	uint64_t address = guest_alloc(guest, 2 * PAGE, MEMORY_SCATTERED);

	ck_assert_uint_eq(address, 0x1002a000);
	guest_clear_log(guest);
	ASSERT_OK(reg_mr(&fixture.context, fixture.pd, address, 2 * PAGE, ACCESS_WRITE));
	ASSERT_OK(destroy_object(&fixture.context, UVERBS_OBJECT_MR, 2));
	ASSERT_ERRNO(ENOENT, destroy_object(&fixture.context, UVERBS_OBJECT_MR, 2));
	ASSERT_OK(create_channel(&fixture.context));
	fake_host.before = fail_with_enomem;
	ASSERT_ERRNO(ENOMEM, alloc_pd(&fixture.context));
	ASSERT_ERRNO(ENOENT, guest_open(guest, "a\nb\033[0m%s"));
	ck_assert_str_eq(
		guest->log,
		"uverbs0: REG_MR(length=8192, hca_va=0x1002a000, access_flags=0x3, pd_handle=0, "
		"start=0x1002a000 -> mr_handle=2, lkey=18) = 0\n"
		"uverbs0: MR_DESTROY(HANDLE=2) = 0\n"
		"uverbs0: MR_DESTROY(HANDLE=2) = -1 ENOENT (refused: HANDLE: no such object "
		"(0x2))\n"
		"uverbs0: CREATE_COMP_CHANNEL(-> fd=5002) = 0\n"
		"uverbs0: ALLOC_PD() = -1 ENOMEM\n"
		"a?b?[0m%s: open() = -1 ENOENT (refused: no such node is granted)\n");
}

TEST_EACH(the_log_level_filters_the_lines, RDMAPROXY_LOG_TRACE + 1)
{
	guest->config.log_level = _i;

	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_REFUSED(EPERM, fixture_create_qp(&fixture, IB_UVERBS_QPT_RAW_PACKET));
	ck_assert_uint_eq(guest->counts.lines[RDMAPROXY_LOG_ERROR], 0);
	ck_assert_uint_eq(guest->counts.lines[RDMAPROXY_LOG_REFUSAL], _i >= RDMAPROXY_LOG_REFUSAL);
	ck_assert((guest->counts.lines[RDMAPROXY_LOG_TRACE] > 0) == (_i == RDMAPROXY_LOG_TRACE));
}
