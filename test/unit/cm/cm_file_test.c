/* SPDX-License-Identifier: MIT */
/* Listing a file's ids, revoking their device, and closing the file after injected faults. */
#include "unit/cm/cm_fixture.h"

enum {
	LARGE_ID_COUNT = 100000
};

TEST(ids_are_listed_in_their_current_state)
{
	guest->config.allow = RDMAPROXY_ALLOW_ANY_QPN;
	start_cm_guest_with_two_devices();
	create_id();
	create_listener("0.0.0.0");
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	cm.task = guest_get_task(guest, 1);
	ASSERT_OK(cm_accept(&cm, expect_event(CM_EVENT_CONNECT_REQUEST), QP_NUMBER, UID));

	struct cm_id_listing listing = list_ids(1);
	const uint64_t listener_owner = listing.last.owner;

	ck_assert_uint_eq(listing.count, 1);
	ck_assert_uint_eq(listing.last.state, CM_STATE_LISTEN);
	ck_assert_uint_eq(listing.last.port, 0);
	listing = list_ids(0);
	ck_assert_uint_eq(listing.count, 2);
	ck_assert_uint_eq(listing.last.state, CM_STATE_CONNECT);
	ck_assert_uint_eq(listing.last.qp_number, QP_NUMBER);
	ck_assert_uint_eq(listing.last.owner, listener_owner);
	ck_assert_uint_eq(listing.last.destination.ss_family, AF_INET);

	/* The listing reads both events from the host, and the guest still gets them. */
	fake_cm_disconnect_all();
	ck_assert_uint_eq(list_ids(0).last.state, CM_STATE_DISCONNECT);
	ck_assert(is_poll_fd_readable(&cm));
	expect_event(CM_EVENT_ESTABLISHED);
	expect_event(CM_EVENT_DISCONNECTED);
}

TEST(many_ids_are_created_listed_and_revoked)
{
	guest->config.log_level = RDMAPROXY_LOG_ERROR;
	start_cm_guest(RXE0);
	for (int i = 0; i < LARGE_ID_COUNT; i++)
		ASSERT_OK(cm_bind(&cm, create_id(), RXE0_ADDRESS, 0));
	ck_assert_uint_eq(list_ids(0).count, LARGE_ID_COUNT);
	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	ck_assert_uint_eq(fake_cm.ids, 0);
}

TEST(revocation_destroys_only_the_ids_on_that_device)
{
	struct rdma_ucm_query_addr_resp response;

	start_cm_guest_with_two_devices();

	const int id = create_routed_id();

	create_listener("0.0.0.0");
	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	ck_assert_uint_eq(fake_cm.ids, 1);
	ASSERT_ERRNO(EFAULT, CM_TRANSACT(&cm, RDMA_USER_CM_CMD_GET_EVENT, NULL, sizeof(event),
					 (struct rdma_ucm_get_event){ .response = 0 }));
	ck_assert(is_poll_fd_readable(&cm));
	ck_assert_int_eq(expect_event(CM_EVENT_DEVICE_REMOVAL), id);
	ck_assert_uint_eq(event.uid, UID);
	ASSERT_ERRNO(ENXIO, cm_query_addr(&cm, id, &response));

	/* This reuses the host handle of the revoked id. */
	const int new_id = create_id();

	ASSERT_ERRNO(ENODEV, cm_bind(&cm, new_id, RXE0_ADDRESS, 0));
	ck_assert_int_eq(cm_destroy(&cm, id), 3);
	ASSERT_OK(cm_bind(&cm, new_id, RXE1_ADDRESS, 0));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE1_ADDRESS, PORT));
	assert_binding(expect_event(CM_EVENT_CONNECT_REQUEST), RXE1, RXE1_ADDRESS, PORT);
}

TEST(a_device_that_is_removed_and_revoked_is_reported_once)
{
	struct rdma_ucm_query_addr_resp response;

	start_cm_guest(RXE0);

	const int id = create_routed_id();

	fake_cm_remove(RXE0);
	ASSERT_ERRNO(ENXIO, cm_query_addr(&cm, id, &response));
	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	expect_event(CM_EVENT_DEVICE_REMOVAL);
	ASSERT_ERRNO(EAGAIN, cm_get_event(&cm, &event));
	ck_assert_int_eq(cm_destroy(&cm, id), 3);
}

/*
 * Runs every command that allocates, and goes on after a failure: a negative handle names no id.
 * Returns true if all succeeded.
 */
static bool run_allocating_commands(void)
{
	const uint8_t tos = TOS;
	const int fd = guest_open(guest, "rdma_cm");

	if (fd < 0)
		return false;

	const struct channel channel = { guest->task, fd, guest_get_file(guest, fd) };
	const int listener = cm_create(&channel, RDMA_PS_TCP, UID);
	const int id = cm_create(&channel, RDMA_PS_UDP, UID);
	int results =
		cm_bind(&channel, listener, RXE0_ADDRESS, PORT); /* negative after a failure */

	results |= cm_listen(&channel, listener);
	results |=
		cm_set_option(&channel, id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof(tos));
	results |= cm_resolve(&channel, id, NULL, RXE1_PEER);
	results |= cm_get_event(&channel, &event);
	results |= cm_resolve(&channel, id, NULL, RXE0_PEER);
	results |= cm_get_event(&channel, &event);
	results |= cm_leave(&channel, cm_join(&channel, id, GROUP_ADDRESS, UID));
	results |= cm_join(&channel, id, GROUP_ADDRESS, UID);
	results |= cm_write_event(&channel, id, CM_EVENT_USER, 0);
	results |= cm_migrate(&cm, id, fd);
	for (int i = 0; i < 3; i++)
		results |= fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT);
	if (cm_get_event(&channel, &event) == CM_EVENT_CONNECT_REQUEST)
		results |= cm_accept(&channel, event.id, QP_NUMBER, UID);
	else
		results = -1;
	list_ids(0);

	const int migrate_result = cm_migrate(&cm, listener, fd);

	results |= migrate_result | cm_destroy(migrate_result < 0 ? &channel : &cm, listener);
	guest_close(guest, fd);
	return results >= 0;
}

TEST(nothing_leaks_when_any_step_fails)
{
	const char *failed_call = "";

	start_cm_guest(RXE0);
	for (uint32_t fault_index = 1; failed_call; fault_index++) {
		fault_arm(fault_index);

		const bool has_succeeded = run_allocating_commands();

		failed_call = fault_disarm();
		ck_assert_msg(failed_call || has_succeeded,
			      "a command failed with no fault injected");
		guest_close(guest, cm.fd);
		ck_assert_uint_eq(fake_cm.ids + fake_cm.groups + fake_cm.queued_event_count, 0);
		ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], 0);
		ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_DESCRIPTORS], 0);
		cm = open_channel();
	}
}
