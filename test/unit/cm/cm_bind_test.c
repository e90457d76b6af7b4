/* SPDX-License-Identifier: MIT */
/* Bind, resolve and listen keep an id on the guest's devices and addresses. */
#include "unit/cm/cm_fixture.h"

#define FOREIGN_SOURCE "is not an address of the guest on a granted device"

static const struct {
	const char *rxe0_address;
	const char *rxe1_address;
	const char *loopback_address;
	bool needs_infiniband;
} families[] = {
	{ RXE0_ADDRESS, RXE1_ADDRESS, "127.0.0.1", false },
	{ "2001:db8::1", "2001:db8::2", "::1", false },
	{ "ib:fe80::1", "ib:fe80::2", "ib:::1", true },
};

TEST_EACH(an_id_is_usable_after_a_bind_to_another_device, ARRAY_SIZE(families))
{
	const char *address = families[_i].rxe0_address;

	if (families[_i].needs_infiniband)
		use_infiniband_ports();
	start_cm_guest(RXE0);

	const int id = create_id();

	FAILS_WITH_REASON(ENODEV, cm_bind(&cm, id, families[_i].rxe1_address, PORT),
			  ":7471 " FOREIGN_SOURCE);
	FAILS_WITH_REASON(EACCES, cm_bind(&cm, id, address, IPPORT_RESERVED - 1), "low-ports");
	ASSERT_OK(cm_bind(&cm, id, address, IPPORT_RESERVED));
	ASSERT_ERRNO(EINVAL, cm_bind(&cm, id, address, PORT));
	ck_assert_uint_eq(fake_cm.ids, 1);
}

TEST(the_ip_only_commands_check_the_device)
{
	const struct sockaddr_in6 rxe0_address = cm_parse_sockaddr(RXE0_ADDRESS, PORT).in6;
	const struct sockaddr_in6 rxe1_address = cm_parse_sockaddr(RXE1_ADDRESS, 0).in6;
	const struct sockaddr_in6 peer = cm_parse_sockaddr(RXE0_PEER, 0).in6;

	start_cm_guest(RXE0);

	const int id = create_id();

	ASSERT_ERRNO(ENODEV, CM_WRITE(&cm, RDMA_USER_CM_CMD_BIND_IP,
				      (struct rdma_ucm_bind_ip){ .addr = rxe1_address, .id = id }));
	ASSERT_ERRNO(ENODEV, CM_WRITE(&cm, RDMA_USER_CM_CMD_RESOLVE_IP,
				      (struct rdma_ucm_resolve_ip){ rxe1_address, peer, id, 1 }));
	ASSERT_OK(CM_WRITE(&cm, RDMA_USER_CM_CMD_BIND_IP,
			   (struct rdma_ucm_bind_ip){ .addr = rxe0_address, .id = id }));
	assert_binding(id, RXE0, RXE0_ADDRESS, PORT);
}

/* The kernel reads the source by its family, and does not check a src_size of 0. */
TEST(a_source_with_size_zero_is_checked)
{
	start_cm_guest(RXE0);

	const struct rdma_ucm_resolve_addr body = {
		.id = create_id(),
		.dst_size = sizeof(struct sockaddr_in),
		.src_addr = cm_parse_sockaddr("0.0.0.0", 1).storage,
		.dst_addr = cm_parse_sockaddr(RXE0_PEER, 0).storage,
	};

	ASSERT_ERRNO(EACCES, CM_WRITE(&cm, RDMA_USER_CM_CMD_RESOLVE_ADDR, body));
}

TEST_EACH(a_loopback_address_resolves_to_a_granted_device, ARRAY_SIZE(families))
{
	if (families[_i].needs_infiniband)
		use_infiniband_ports();
	start_cm_guest(RXE1);

	const int id = create_id();

	ASSERT_OK(cm_resolve(&cm, id, NULL, families[_i].loopback_address));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	assert_binding(id, RXE1, families[_i].rxe1_address, 0);
}

TEST(a_route_through_another_device_fails_and_can_be_retried)
{
	const uint8_t tos = TOS;
	struct rdma_ucm_query_addr_resp response;

	start_cm_guest(RXE0);

	const int id = create_id();

	ASSERT_OK(cm_set_option(&cm, id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos)));
	ASSERT_OK(cm_bind(&cm, id, "0.0.0.0", PORT));
	ASSERT_OK(cm_resolve(&cm, id, NULL, RXE1_PEER));

	/* The device is checked even if the guest does not read the event. */
	FAILS_WITH_REASON(EINVAL, cm_resolve_route(&cm, id), RXE1_ADDRESS ":7471 " FOREIGN_SOURCE);
	ASSERT_OK(cm_query_addr(&cm, id, &response));
	ck_assert(is_zero(&response, sizeof(response)));
	expect_event(CM_EVENT_ADDR_ERROR);
	ck_assert_int_eq((int32_t)event.status, -ENODEV);

	ASSERT_OK(cm_resolve(&cm, id, NULL, RXE0_PEER));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	assert_binding(id, RXE0, RXE0_ADDRESS, PORT);
	ASSERT_OK(cm_resolve_route(&cm, id));
	ASSERT_OK(cm_connect(&cm, id, QP_NUMBER));
	ck_assert_uint_eq(fake_cm.connect_tos, TOS);
	ck_assert_int_eq(cm_destroy(&cm, id), 2);
}

TEST(a_second_resolve_cannot_change_the_interface)
{
	start_cm_guest(RXE0);

	const int id = create_routed_id();

	ASSERT_ERRNO(EINVAL, cm_resolve(&cm, id, NULL, "fe80::64"));
	ASSERT_OK(cm_connect(&cm, id, QP_NUMBER));
}

TEST(the_address_policy_limits_sources_and_requests)
{
	guest->config.addresses = STRING_LIST("203.0.113.1", RXE0_SECOND_ADDRESS);
	start_cm_guest(RXE0);

	const int id = create_id();

	ASSERT_ERRNO(ENODEV, cm_bind(&cm, id, RXE0_ADDRESS, 0));
	FAILS_WITH_REASON(ENODEV, cm_resolve(&cm, id, NULL, "2001:db8::64"),
			  "no address in the family and scope of [2001:db8::64]");
	ASSERT_OK(cm_bind(&cm, id, "0.0.0.0", PORT + 1));
	ASSERT_ERRNO(EINVAL, cm_resolve(&cm, id, NULL, "2001:db8::64"));
	ASSERT_OK(cm_resolve(&cm, id, NULL, "198.51.100.100"));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	assert_binding(id, RXE0, RXE0_SECOND_ADDRESS, PORT + 1);

	create_listener("0.0.0.0");
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	ASSERT_ERRNO(EAGAIN, cm_get_event(&cm, &event));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_SECOND_ADDRESS, PORT));
	expect_event(CM_EVENT_CONNECT_REQUEST);
}

TEST(the_peer_policy_limits_destinations_groups_and_requests)
{
	guest->config.peers = STRING_LIST(RXE0_PEER "/32");
	start_cm_guest(RXE0);

	const int id = ASSERT_OK(cm_create(&cm, RDMA_PS_UDP, UID));

	FAILS_WITH_REASON(EPERM, cm_resolve(&cm, id, NULL, UNREACHABLE_PEER),
			  UNREACHABLE_PEER ":0 is outside the guest's peer networks");
	ASSERT_OK(cm_resolve(&cm, id, NULL, RXE0_PEER));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	FAILS_WITH_REASON(EPERM, cm_join(&cm, id, GROUP_ADDRESS, UID), "peer networks");

	create_listener(RXE0_ADDRESS);
	ASSERT_OK(fake_cm_request(UNREACHABLE_PEER, RXE0_ADDRESS, PORT));
	FAILS_WITH_REASON(EAGAIN, cm_get_event(&cm, &event), "peer networks");
	ck_assert_uint_eq(fake_cm.rejected_count, 1);
}

TEST(a_second_listen_does_not_reset_the_hosts_backlog)
{
	start_cm_guest(RXE0);
	FAILS_WITH_REASON(EINVAL, cm_listen(&cm, create_listener(RXE0_ADDRESS)),
			  "already listening");
}

TEST(ip_addresses_are_refused_in_a_namespace_other_than_the_sandboxs)
{
	static const char *const addresses[] = { RXE0_ADDRESS, "0.0.0.0", "127.0.0.1",
						 "2001:db8::1", "::" };

	guest->config.network_namespace = "/run/netns/pod";
	use_infiniband_ports();
	start_cm_guest(RXE0);

	const int id = create_id();
	const uint64_t command_count = fake_cm.command_count;

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		FAILS_WITH_REASON(ENODEV, cm_bind(&cm, id, addresses[i], PORT),
				  "network namespace");
		ASSERT_ERRNO(ENODEV, cm_resolve(&cm, id, NULL, addresses[i]));
		ASSERT_ERRNO(ENODEV, cm_resolve(&cm, id, addresses[i], RXE0_PEER));
	}
	ASSERT_ERRNO(ENODEV, cm_listen(&cm, id));
	ck_assert_uint_eq(fake_cm.command_count, command_count);
	ASSERT_ERRNO(ENODEV, cm_resolve(&cm, id, RXE0_ADDRESS, "ib:fe80::64"));

	ASSERT_OK(cm_resolve(&cm, id, NULL, "ib:fe80::64"));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	ASSERT_OK(cm_resolve_route(&cm, id));
	create_listener("ib:fe80::1");
}
