/* SPDX-License-Identifier: MIT */
/* Which events the guest gets, how they count in events_reported, and how many can be queued. */
#include <poll.h>

#include "unit/cm/cm_fixture.h"

enum {
	MAX_PENDING_RESOLVES = 64
};

TEST(a_request_on_another_device_is_rejected_and_not_counted)
{
	start_cm_guest(RXE0);

	const int listener = create_listener("0.0.0.0");

	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE1_ADDRESS, PORT));
	ck_assert_int_eq(rdmaproxy_poll(cm.file), 0);
	ck_assert(!is_poll_fd_readable(&cm));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE1_ADDRESS, PORT));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));

	const int child = expect_event(CM_EVENT_CONNECT_REQUEST);

	ck_assert_uint_eq(event.uid, UID);
	ck_assert_uint_eq(fake_cm.rejected_count, 2);
	ASSERT_OK(cm_accept(&cm, child, QP_NUMBER, SECOND_UID));
	ck_assert_int_eq(expect_event(CM_EVENT_ESTABLISHED), child);
	ck_assert_uint_eq(event.uid, SECOND_UID);
	ck_assert_int_eq(cm_destroy(&cm, listener), 1);
	ck_assert_int_eq(cm_destroy(&cm, child), 1);
}

TEST(an_unread_child_is_hidden_and_destroyed_with_its_listener)
{
	start_cm_guest(RXE0);

	const int listener = create_listener(RXE0_ADDRESS);

	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	ck_assert(rdmaproxy_poll(cm.file) & POLLIN);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], 2);
	ASSERT_ERRNO(ENOENT, cm_destroy(&cm, listener + 1));
	ck_assert_int_eq(cm_destroy(&cm, listener), 0);
	ck_assert_uint_eq(fake_cm.ids, 0);
	ASSERT_ERRNO(EAGAIN, cm_get_event(&cm, &event));
	ck_assert(!is_poll_fd_readable(&cm));
}

TEST(an_event_that_cannot_be_copied_stays_queued)
{
	start_cm_guest(RXE0);
	ASSERT_OK(cm_resolve(&cm, create_id(), NULL, RXE0_PEER));
	ASSERT_ERRNO(EFAULT, CM_TRANSACT(&cm, RDMA_USER_CM_CMD_GET_EVENT, NULL, sizeof(event),
					 (struct rdma_ucm_get_event){ .response = 0 }));
	ck_assert(is_poll_fd_readable(&cm));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	ck_assert(!is_poll_fd_readable(&cm));
}

static int poll_events_in_log;

static void poll_from_log(void *opaque, enum rdmaproxy_log_level level, const char *line)
{
	(void)opaque;
	(void)line;
	if (level == RDMAPROXY_LOG_REFUSAL)
		poll_events_in_log |= rdmaproxy_poll(cm.file);
}

/* This deadlocks if the log callback runs under the listener's mutex or the file's. */
TEST(the_log_callback_can_use_the_file)
{
	guest->callbacks.log = poll_from_log;
	start_cm_guest(RXE0);
	create_listener("0.0.0.0");
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE1_ADDRESS, PORT));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	expect_event(CM_EVENT_CONNECT_REQUEST);
	ck_assert(poll_events_in_log & POLLIN);
}

TEST(an_id_with_uid_zero_gets_no_events)
{
	start_cm_guest(RXE0);
	ASSERT_OK(cm_resolve(&cm, ASSERT_OK(cm_create(&cm, RDMA_PS_TCP, 0)), NULL, RXE0_PEER));
	ASSERT_ERRNO(EAGAIN, cm_get_event(&cm, &event));
}

TEST(a_multicast_event_counts_for_the_group_and_its_id)
{
	start_cm_guest(RXE0);

	const int id = ASSERT_OK(cm_create(&cm, RDMA_PS_UDP, UID));

	ASSERT_OK(cm_bind(&cm, id, RXE0_ADDRESS, 0));

	const int group = ASSERT_OK(cm_join(&cm, id, GROUP_ADDRESS, SECOND_UID));
	const int unread_group = ASSERT_OK(cm_join(&cm, id, GROUP_ADDRESS, SECOND_UID));
	const struct rdma_ucm_join_ip_mcast join = { cm_get_response_address(&cm), UID,
						     cm_parse_sockaddr(GROUP_ADDRESS, 0).in6, id };

	ck_assert_int_eq(expect_event(CM_EVENT_MULTICAST_JOIN), group);
	ck_assert_uint_eq(event.uid, SECOND_UID);
	ck_assert(rdmaproxy_poll(cm.file) & POLLIN);
	ck_assert_int_eq(cm_leave(&cm, unread_group), 0);
	ASSERT_ERRNO(EAGAIN, cm_get_event(&cm, &event));
	ck_assert_int_eq(cm_leave(&cm, group), 1);
	ASSERT_OK(CM_TRANSACT(&cm, RDMA_USER_CM_CMD_JOIN_IP_MCAST, NULL, sizeof(uint32_t), join));
	ck_assert_int_eq(cm_destroy(&cm, id), 1);
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], 0);
}

TEST(ids_and_children_count_against_the_quota)
{
	guest->config.object_limits = &(struct rdmaproxy_object_limit){ RDMAPROXY_OBJECT_CM_ID, 2 };
	guest->config.object_limit_count = 1;
	start_cm_guest(RXE0);
	create_listener(RXE0_ADDRESS);
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));

	const int child = expect_event(CM_EVENT_CONNECT_REQUEST);

	FAILS_WITH_REASON(EAGAIN, cm_get_event(&cm, &event),
			  "CONNECT_REQUEST = -1 ENOMEM (refused");
	ck_assert_uint_eq(fake_cm.rejected_count, 1);
	ASSERT_ERRNO(ENOMEM, cm_create(&cm, RDMA_PS_TCP, UID));
	ASSERT_OK(cm_destroy(&cm, child));
	create_id();
}

TEST(unread_resolve_events_are_bounded)
{
	start_cm_guest(RXE0);

	const int id = create_id();

	for (int i = 0; i < MAX_PENDING_RESOLVES; i++)
		ASSERT_OK(cm_resolve(&cm, id, NULL, UNREACHABLE_PEER));
	FAILS_WITH_REASON(ENOMEM, cm_resolve(&cm, id, NULL, UNREACHABLE_PEER),
			  "limit of 64 unread resolve events");
	expect_event(CM_EVENT_ADDR_ERROR);
	ASSERT_OK(cm_resolve(&cm, id, NULL, RXE0_PEER));
	ck_assert_uint_eq(list_ids(0).last.state, CM_STATE_ADDR_RESOLVED);
}
