/* SPDX-License-Identifier: MIT */
/* The rdma_cm pipeline: the errno and reason for malformed commands, and remote guests. */
#include "unit/cm/cm_fixture.h"

TEST(invalid_headers_are_refused)
{
	const uint64_t body = 0;

	start_cm_guest(RXE0);
	FAILS_WITH_REASON(EINVAL, rdmaproxy_write(cm.file, cm.task, cm.task->scratch, 1),
			  "length 1 is below the header's 8 bytes");
	FAILS_WITH_REASON(EFAULT, rdmaproxy_write(cm.file, cm.task, 0, PAGE), "cannot be read");
	FAILS_WITH_REASON(EINVAL, cm_write(&cm, UINT32_MAX, &body, 0, NULL, 0),
			  "cmd 4294967295 has no table entry");
	FAILS_WITH_REASON(ENOSYS, cm_write(&cm, RDMA_USER_CM_CMD_GET_OPTION, &body, 0, NULL, 0),
			  "GET_OPTION");
	FAILS_WITH_REASON(EINVAL, cm_write(&cm, RDMA_USER_CM_CMD_CONNECT, &body, 0, NULL, 0),
			  "in 0 is below the minimum of 280");
	FAILS_WITH_REASON(ENOSPC,
			  cm_write(&cm, RDMA_USER_CM_CMD_GET_EVENT, &body, sizeof(body), NULL, 1),
			  "out 1 is below the minimum of 324");

	/* The scratch memory still holds that last header. */
	FAILS_WITH_REASON(EINVAL,
			  rdmaproxy_write(cm.file, cm.task, cm.task->scratch,
					  sizeof(struct rdma_ucm_cmd_hdr)),
			  "in 8 exceeds the 0 bytes after the header");
	ck_assert_uint_eq(fake_cm.command_count, 0);
}

TEST(invalid_ids_are_refused)
{
	start_cm_guest(RXE0);

	const int id = create_id();
	const struct channel other_channel = open_channel();

	FAILS_WITH_REASON(EINVAL, cm_listen(&other_channel, id), "id 0 belongs to another file");
	FAILS_WITH_REASON(ENOENT, cm_leave(&cm, id), "id 0 does not exist");
	FAILS_WITH_REASON(ENOENT, cm_listen(&cm, UINT32_MAX), "id 4294967295 does not exist");
	FAILS_WITH_REASON(EINVAL, cm_resolve_route(&cm, id), "id 0 has no device");
}

TEST(invalid_addresses_are_refused)
{
	start_cm_guest(RXE0);

	const int id = create_id();

	FAILS_WITH_REASON(EINVAL, cm_bind(&cm, id, NULL, 0), "addr: family 0");
	FAILS_WITH_REASON(EINVAL,
			  CM_WRITE(&cm, RDMA_USER_CM_CMD_BIND,
				   (struct rdma_ucm_bind){ id, 1, .addr.ss_family = AF_INET }),
			  "addr: size 1, expected 16");
	FAILS_WITH_REASON(
		EINVAL,
		CM_WRITE(&cm, RDMA_USER_CM_CMD_BIND_IP, (struct rdma_ucm_bind_ip){ .id = id }),
		"addr: family 0");
	FAILS_WITH_REASON(EINVAL, cm_resolve(&cm, id, NULL, NULL), "dst_addr: family 0");
	FAILS_WITH_REASON(EINVAL,
			  CM_WRITE(&cm, RDMA_USER_CM_CMD_RESOLVE_IP,
				   (struct rdma_ucm_resolve_ip){ .id = id }),
			  "dst_addr: family 0");
}

TEST(invalid_options_are_refused)
{
	const uint64_t value = 0;

	start_cm_guest(RXE0);

	const int id = create_id();

	FAILS_WITH_REASON(ENOSYS,
			  CM_TRANSACT(&cm, RDMA_USER_CM_CMD_QUERY, NULL, PAGE,
				      (struct rdma_ucm_query){ .id = id, .option = UINT8_MAX }),
			  "option 255 is unknown");
	FAILS_WITH_REASON(ENOSYS, cm_set_option(&cm, id, UINT8_MAX, 0, &value, 1),
			  "level 255 has no optname 0");
	FAILS_WITH_REASON(EINVAL, cm_set_option(&cm, id, RDMA_OPTION_ID, 0, &value, sizeof(value)),
			  "optlen 8, expected 1 to 4");
	FAILS_WITH_REASON(EFAULT,
			  CM_WRITE(&cm, RDMA_USER_CM_CMD_SET_OPTION,
				   (struct rdma_ucm_set_option){ .id = id, .optlen = 1 }),
			  "optval is NULL");
}

static uint32_t reply_flags;
static size_t reply_length;
static int reply_result;

static int record_reply(void *task, const struct rdmaproxy_span *spans, size_t count,
			uint32_t flags)
{
	(void)task;
	reply_flags = flags;
	reply_length = count == 1 ? spans->length : 0;
	return reply_result;
}

static void assert_reply(uint32_t flags, size_t length)
{
	ck_assert_uint_eq(reply_flags, flags);
	ck_assert_uint_eq(reply_length, length);
}

TEST(prepare_reply_gets_each_response_before_the_host_acts)
{
	guest->callbacks.prepare_reply = record_reply;
	start_cm_guest(RXE0);

	const int id = ASSERT_OK(cm_create(&cm, RDMA_PS_UDP, UID));

	assert_reply(RDMAPROXY_REPLY_UNDOABLE, sizeof(uint32_t));
	ASSERT_OK(cm_bind(&cm, id, RXE0_ADDRESS, 0));
	assert_reply(0, 0);
	ASSERT_OK(cm_join(&cm, id, GROUP_ADDRESS, UID));
	assert_reply(RDMAPROXY_REPLY_UNDOABLE, sizeof(uint32_t));
	expect_event(CM_EVENT_MULTICAST_JOIN);
	assert_reply(RDMAPROXY_REPLY_UNDOABLE, sizeof(event));
	ASSERT_ERRNO(ENODATA, CM_TRANSACT(&cm, RDMA_USER_CM_CMD_QUERY, NULL, UINT16_MAX,
					  (struct rdma_ucm_query){
						  .id = id, .option = CM_QUERY_IB_SERVICE }));
	assert_reply(0, UINT16_MAX);
	reply_result = RDMAPROXY_RETRY;
	ck_assert_int_eq(cm_destroy(&cm, id), RDMAPROXY_RETRY);
	ck_assert_uint_eq(fake_cm.ids, 1);
}

static int find_file_later(void *task, int32_t fd, struct rdmaproxy_file **file)
{
	(void)task;
	(void)fd;
	(void)file;
	return RDMAPROXY_RETRY;
}

TEST(a_migration_can_be_retried_without_effect)
{
	guest->callbacks.find_file = find_file_later;
	start_cm_guest(RXE0);

	const int id = create_id();

	guest_clear_log(guest);
	ck_assert_int_eq(cm_migrate(&cm, id, cm.fd), RDMAPROXY_RETRY);
	ck_assert_uint_eq(fake_cm.command_count, 1);
	ck_assert_uint_eq(guest->log_length + get_current_usage().refusals, 0);
}
