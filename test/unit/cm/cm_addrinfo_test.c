/* SPDX-License-Identifier: MIT */
/* The commands behind rdma_resolve_addrinfo() and rdma_write_cm_event(), which Linux 6.12 lacks. */
#include "unit/cm/cm_fixture.h"

enum {
	MAX_QUEUED_EVENTS = 4096,
	UNUSED_ID = 1000,
	FILL_BYTE = 0xa5
};

static void expect_user_event(int id, uint64_t arg)
{
	ck_assert_int_eq(expect_event(CM_EVENT_USER), id);
	ck_assert_uint_eq(event.uid, UID);
	ck_assert_mem_eq(&event.param, &arg, sizeof(arg));
}

static int resolve_service(int id)
{
	return CM_WRITE(&cm, CM_CMD_RESOLVE_IB_SERVICE,
			(struct cm_resolve_ib_service){ .id = id, .flags = CM_SERVICE_FLAG_ID });
}

static int query_services(int id, uint64_t response_address, uint16_t out_size)
{
	return CM_TRANSACT(&cm, RDMA_USER_CM_CMD_QUERY, NULL, out_size,
			   (struct rdma_ucm_query){ response_address, id, CM_QUERY_IB_SERVICE });
}

static int create_bound_id(void)
{
	const int id = create_id();

	ASSERT_OK(cm_bind(&cm, id, RXE0_ADDRESS, 0));
	return id;
}

TEST(a_user_event_follows_the_hosts_earlier_events)
{
	start_cm_guest(RXE0);

	const int id = create_id();

	ASSERT_OK(cm_resolve(&cm, id, NULL, RXE0_PEER));
	ASSERT_OK(cm_write_event(&cm, id, CM_EVENT_USER, UINT64_MAX));
	ASSERT_OK(cm_resolve_route(&cm, id));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	expect_user_event(id, UINT64_MAX);
	expect_event(CM_EVENT_ROUTE_RESOLVED);
	ck_assert(!is_poll_fd_readable(&cm));
	ASSERT_OK(cm_write_event(&cm, id, CM_EVENT_INTERNAL, 0));
	ck_assert(is_poll_fd_readable(&cm));
	expect_event(CM_EVENT_INTERNAL);
	ck_assert_int_eq(cm_destroy(&cm, id), 4);
}

TEST(invalid_user_events_are_refused)
{
	start_cm_guest(RXE0);
	FAILS_WITH_REASON(EINVAL, cm_write_event(&cm, UNUSED_ID, CM_EVENT_ADDR_RESOLVED, 0),
			  "event 0, expected 18");
	ASSERT_ERRNO(ENOENT, cm_write_event(&cm, UNUSED_ID, CM_EVENT_USER, 0));
	FAILS_WITH_REASON(
		EINVAL,
		cm_write_event(&cm, ASSERT_OK(cm_create(&cm, RDMA_PS_TCP, 0)), CM_EVENT_USER, 0),
		"has uid 0");
	ASSERT_ERRNO(EAGAIN, cm_get_event(&cm, &event));
}

TEST(user_events_are_bounded)
{
	guest->config.log_level = RDMAPROXY_LOG_REFUSAL;
	start_cm_guest(RXE0);

	const int id = create_id();

	for (int i = 0; i < MAX_QUEUED_EVENTS; i++)
		ASSERT_OK(cm_write_event(&cm, id, CM_EVENT_USER, i));
	FAILS_WITH_REASON(ENOMEM, cm_write_event(&cm, id, CM_EVENT_USER, 0),
			  "limit of 4096 unread events");
	ck_assert_uint_eq(fake_cm.queued_event_count, 0);
	expect_user_event(id, 0);
	ASSERT_OK(cm_write_event(&cm, id, CM_EVENT_USER, 0));
	ck_assert_int_eq(cm_destroy(&cm, id), 1);
	ck_assert_int_eq(rdmaproxy_poll(cm.file), 0);
}

TEST(a_user_event_migrates_with_its_listener)
{
	start_cm_guest(RXE0);

	const struct channel source = cm;
	const int listener = create_listener(RXE0_ADDRESS);

	ASSERT_OK(cm_write_event(&cm, listener, CM_EVENT_USER, 1));
	cm = open_channel();
	ASSERT_OK(cm_migrate(&cm, listener, source.fd));
	expect_user_event(listener, 1);
}

TEST(service_records_are_returned_as_far_as_they_fit)
{
	static const size_t capacities[] = { 0, 1, FAKE_CM_SERVICE_COUNT,
					     FAKE_CM_SERVICE_COUNT + 1 };
	const size_t header_size = sizeof(struct cm_query_ib_service_resp);

	use_infiniband_ports();
	start_cm_guest(RXE0);

	const int id = create_bound_id();
	const uint64_t address = cm_get_response_address(&cm);
	uint8_t *buffer = cm.task->scratch_view + (address - cm.task->scratch);

	ASSERT_ERRNO(ENODATA, query_services(id, address, PAGE));
	ASSERT_OK(resolve_service(id));
	expect_event(CM_EVENT_ADDRINFO_RESOLVED);
	ck_assert_uint_eq(list_ids(0).last.state, CM_STATE_ADDRINFO_RESOLVED);
	for (size_t i = 0; i < ARRAY_SIZE(capacities); i++) {
		const size_t count = MIN(capacities[i], FAKE_CM_SERVICE_COUNT);
		const size_t length = count ? header_size + count * CM_SERVICE_RECORD_SIZE : 0;

		memset(buffer, FILL_BYTE, length + 1);
		ASSERT_OK(query_services(id, address,
					 header_size + capacities[i] * CM_SERVICE_RECORD_SIZE));
		ck_assert_uint_eq(buffer[length], FILL_BYTE);
		if (count) {
			ck_assert_uint_eq(load_integer(buffer, sizeof(uint32_t)),
					  FAKE_CM_SERVICE_COUNT);
			ck_assert_uint_eq(buffer[length - 1], count - 1);
		}
	}
	ASSERT_OK(cm_resolve_route(&cm, id));
}

TEST(a_service_lookup_is_refused_under_a_peer_policy)
{
	guest->config.peers = STRING_LIST(RXE0_PEER "/32");
	use_infiniband_ports();
	start_cm_guest(RXE0);
	FAILS_WITH_REASON(EINVAL, resolve_service(create_id()), "has no device");
	FAILS_WITH_REASON(EOPNOTSUPP, resolve_service(create_bound_id()), "peer policy");
}

TEST(an_older_kernel_gives_its_own_errno)
{
	fake_cm.is_linux_6_12 = true;
	start_cm_guest(RXE0);

	const int id = create_bound_id();

	ASSERT_ERRNO(EINVAL, cm_write_event(&cm, id, CM_EVENT_USER, 0));
	ASSERT_ERRNO(EINVAL, cm_write_event(&cm, UNUSED_ID, CM_EVENT_USER, 0));
	ASSERT_ERRNO(EINVAL, resolve_service(id));
	ASSERT_ERRNO(EINVAL, resolve_service(UNUSED_ID));
	ASSERT_ERRNO(ENOSYS, query_services(id, cm_get_response_address(&cm), PAGE));
}
