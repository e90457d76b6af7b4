/* SPDX-License-Identifier: MIT */
/* An id's path starts at a GID of the guest on the id's own port, and ends at an allowed peer. */
#include <stdio.h>

#include "unit/cm/cm_fixture.h"

static int create_resolved_id(const char *source, const char *destination)
{
	const int id = ASSERT_OK(cm_create(&cm, RDMA_PS_UDP, UID));

	ASSERT_OK(cm_resolve(&cm, id, source, destination));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	return id;
}

static int set_path(int id, const char *source_gid, const char *destination_gid)
{
	return cm_set_path(&cm, id, cm_make_path(source_gid, destination_gid, 1));
}

TEST(a_path_obeys_the_address_and_peer_policies)
{
	guest->config.addresses = STRING_LIST(RXE0_ADDRESS);
	guest->config.peers = STRING_LIST(RXE0_PEER "/32");
	start_cm_guest(RXE0);

	const int id = create_resolved_id(NULL, RXE0_PEER);

	FAILS_WITH_REASON(EPERM, set_path(id, AS_GID(RXE0_ADDRESS), AS_GID(RXE1_PEER)),
			  "peer networks");
	FAILS_WITH_REASON(
		EINVAL,
		cm_set_path(&cm, id, cm_make_path(AS_GID(RXE0_ADDRESS), AS_GID(RXE0_PEER), 0)),
		"global route");
	ASSERT_ERRNO(ENODEV, set_path(id, AS_GID(RXE0_SECOND_ADDRESS), AS_GID(RXE0_PEER)));
	ASSERT_OK(set_path(id, AS_GID(RXE0_ADDRESS), AS_GID(RXE0_PEER)));
	expect_event(CM_EVENT_ROUTE_RESOLVED);
}

TEST(a_path_must_start_at_a_gid_of_the_ids_own_port)
{
	start_cm_guest_with_two_devices();

	const int id = create_resolved_id(RXE0_ADDRESS, RXE0_PEER);

	FAILS_WITH_REASON(ENODEV, set_path(id, AS_GID(RXE1_ADDRESS), AS_GID(RXE0_PEER)),
			  "[::ffff:192.0.2.2]:0 is not one of the guest's GIDs on rxe0 port 1");
	ASSERT_ERRNO(ENODEV, set_path(id, "::", AS_GID(RXE0_PEER)));
	ASSERT_OK(set_path(id, AS_GID(RXE0_SECOND_ADDRESS), AS_GID(RXE0_PEER)));
}

TEST(the_path_that_the_kernel_selects_is_the_one_checked)
{
	const struct ib_path_rec_data own = cm_make_path("fe80::1", "fe80::64", 1);
	const struct ib_path_rec_data foreign = cm_make_path("fe80::2", "fe80::64", 1);
	struct ib_path_rec_data own_first[] = { own, foreign };
	struct ib_path_rec_data foreign_first[] = { foreign, own };

	own_first[0].flags = foreign_first[0].flags = IB_PATH_ALTERNATE;
	start_cm_guest(RXE0);

	const int id = create_resolved_id(RXE0_ADDRESS, RXE0_PEER);

	ASSERT_ERRNO(ENODEV, cm_set_option(&cm, id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, own_first,
					   sizeof(own_first)));
	ASSERT_OK(cm_set_option(&cm, id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, foreign_first,
				sizeof(foreign_first)));
}

static const char *const loopback_addresses[] = { "127.0.0.1", "::1", "ib:::1" };

TEST_EACH(a_roce_id_without_a_gid_entry_cannot_send, ARRAY_SIZE(loopback_addresses))
{
	start_cm_guest(RXE0);

	const int id = create_resolved_id(NULL, loopback_addresses[_i]);

	FAILS_WITH_REASON(ENODEV, set_path(id, "2001:db8::1", "2001:db8::1"),
			  "has no entry in the GID table of rxe0 port 1");
	ASSERT_ERRNO(ENODEV, cm_resolve_route(&cm, id));
	ASSERT_ERRNO(ENODEV, cm_join(&cm, id, GROUP_ADDRESS, UID));
}

TEST(an_af_ib_destination_does_not_select_a_roce_gid)
{
	start_cm_guest(RXE0);
	ASSERT_ERRNO(ENODEV, cm_resolve(&cm, create_id(), NULL, "ib:2001:db8::64"));
}

static const char *const infiniband_destinations[] = { "127.0.0.1", "ib:::1", "ib:fe80::64" };

TEST_EACH(an_infiniband_id_without_a_gid_entry_stays_on_its_port,
	  ARRAY_SIZE(infiniband_destinations))
{
	use_infiniband_ports();
	start_cm_guest(RXE0);

	const int id = create_resolved_id(NULL, infiniband_destinations[_i]);

	ASSERT_ERRNO(ENODEV, set_path(id, "fe80::2", "fe80::64"));
	ASSERT_OK(set_path(id, "fe80::1", "fe80::64"));
	expect_event(CM_EVENT_ROUTE_RESOLVED);
	ASSERT_OK(cm_resolve_route(&cm, create_resolved_id(NULL, infiniband_destinations[_i])));
}

TEST(an_ipv4_group_needs_an_ipv4_source_on_roce)
{
	start_cm_guest(RXE0);

	const int id = create_resolved_id("2001:db8::1", "2001:db8::65");

	FAILS_WITH_REASON(EINVAL, cm_join(&cm, id, GROUP_ADDRESS, UID), "needs an IPv4 source");
	ASSERT_OK(cm_join(&cm, id, "ff0e::1", UID));
}

/* A device that moves to another network namespace keeps its index and GUID, but loses its node. */
TEST(a_moved_device_is_not_selected)
{
	char path[FIXTURE_PATH_SIZE];

	use_infiniband_ports();
	start_cm_guest(RXE0);
	snprintf(path, sizeof(path), "%s/class/infiniband_verbs/uverbs0", fixture_root);
	fixture_remove(path);
	ASSERT_ERRNO(ENODEV, cm_resolve(&cm, create_id(), NULL, "ib:fe80::64"));
}
