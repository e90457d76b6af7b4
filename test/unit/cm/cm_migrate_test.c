/* SPDX-License-Identifier: MIT */
/* MIGRATE_ID moves an id with its events, and leaves no child behind. */
#include <poll.h>

#include "unit/cm/cm_fixture.h"

TEST(events_migrate_in_order)
{
	start_cm_guest(RXE0);

	const struct channel source = cm;
	const int id = create_id();

	/* The first event is queued in the library, and the second in the host. */
	ASSERT_OK(cm_resolve(&cm, id, NULL, RXE0_PEER));
	ck_assert(rdmaproxy_poll(cm.file) & POLLIN);
	ASSERT_OK(cm_resolve_route(&cm, id));
	cm = open_channel();
	FAILS_WITH_REASON(ENOENT, cm_migrate(&cm, id, -1), "fd -1 is not an open RDMA file");
	FAILS_WITH_REASON(EINVAL, cm_migrate(&cm, id, ASSERT_OK(guest_open(guest, "uverbs0"))),
			  "is not an rdma_cm file");
	ck_assert_int_eq(cm_migrate(&cm, id, source.fd), 0);
	ck_assert(!is_poll_fd_readable(&source));
	guest_close(guest, source.fd);
	expect_event(CM_EVENT_ADDR_RESOLVED);
	expect_event(CM_EVENT_ROUTE_RESOLVED);
	ck_assert_int_eq(cm_migrate(&cm, id, cm.fd), 2);
}

TEST(a_listener_migrates_and_rejects_its_unread_requests)
{
	start_cm_guest(RXE0);

	const struct channel source = cm;
	const int listener = create_listener(RXE0_ADDRESS);

	for (int i = 0; i < 3; i++)
		ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));

	const int child = expect_event(CM_EVENT_CONNECT_REQUEST);

	ck_assert(rdmaproxy_poll(cm.file) & POLLIN);
	cm = open_channel();
	ck_assert_int_eq(cm_migrate(&cm, listener, source.fd), 1);
	ck_assert_uint_eq(fake_cm.rejected_count, 2);
	ASSERT_OK(cm_accept(&source, child, QP_NUMBER, UID));
	guest_close(guest, source.fd);
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	assert_binding(expect_event(CM_EVENT_CONNECT_REQUEST), RXE0, RXE0_ADDRESS, PORT);
	ck_assert_uint_eq(event.uid, UID);
	ck_assert_int_eq(cm_destroy(&cm, listener), 2);
}

TEST(a_listener_with_a_multicast_group_does_not_migrate)
{
	start_cm_guest(RXE0);

	const struct channel source = cm;
	const int id = ASSERT_OK(cm_create(&cm, RDMA_PS_UDP, UID));

	ASSERT_OK(cm_bind(&cm, id, RXE0_ADDRESS, PORT));

	const int group = ASSERT_OK(cm_join(&cm, id, GROUP_ADDRESS, SECOND_UID));

	ASSERT_OK(cm_listen(&cm, id));
	cm = open_channel();
	FAILS_WITH_REASON(EBUSY, cm_migrate(&cm, id, source.fd), "multicast groups");
	ASSERT_OK(cm_leave(&source, group));
	ASSERT_OK(cm_migrate(&cm, id, source.fd));
}
