/* SPDX-License-Identifier: MIT */
/* RDMA netlink: the socket, the kernel's framing, and the replies about devices and objects. */
#include <poll.h>
#include <sys/socket.h>

#include "unit/snapshot/saved_tree.h"
#include "util/nlmsg.h"

#define SEND(type, flags, ...) send_request(type, flags, (const uint32_t[]){ __VA_ARGS__, 0 })
#define ASSERT_INTEGER(attribute, type, expected) \
	ck_assert_uint_eq(get_integer(reply_payload, attribute, sizeof(type)), expected)
#define ASSERT_STRING(attribute, expected) \
	ck_assert(rdmaproxy__is_nla_string(rdmaproxy__find_nla(reply_payload, attribute), expected))
#define ASSERT_ABSENT(attribute) \
	ck_assert_ptr_null(rdmaproxy__find_nla(reply_payload, attribute).data)

/* A request's attributes are pairs of a type and a 32-bit value. */
#define RXE0_INDEX RDMA_NLDEV_ATTR_DEV_INDEX, RXE0 + 1
#define SAVED_DEVICE_INDEX RDMA_NLDEV_ATTR_DEV_INDEX, 7
#define PORT_INDEX(number) RDMA_NLDEV_ATTR_PORT_INDEX, number

enum {
	SEQUENCE = 77,
	FRMR_POOLS_GET = 29, /* since Linux 7.2 */
	FRMR_POOLS_SET = 30,
	LARGE_QP_COUNT = 100000
};

/* Every sanitizer has this, but gcc has no header for it. */
size_t get_heap_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

static struct rdmaproxy_file *netlink;
static struct nlmsg_buffer sent_request;
static struct nlmsghdr header; /* these two are the last message received */
static struct byte_span reply_payload;

static void open_socket(void)
{
	ASSERT_OK(rdmaproxy_netlink_open(guest->proxy, &netlink));
	ASSERT_OK(guest_install(guest, netlink));
}

static void start_on_saved_tree(void)
{
	enter_saved_tree();
	start_guest_on_tree();
	open_socket();
}

static void begin_request(uint16_t type, uint16_t flags, const uint32_t *attributes)
{
	rdmaproxy__trim_nlmsg(&sent_request, 0);
	rdmaproxy__begin_nlmsg(&sent_request,
			       &(struct nlmsghdr){ 0, type, NLM_F_REQUEST | flags, SEQUENCE, 0 });
	for (; *attributes; attributes += 2)
		put_u32(&sent_request, attributes[0], attributes[1]);
}

static void send_built_request(void)
{
	rdmaproxy__end_nlmsg(&sent_request, 0);
	ck_assert_int_eq(rdmaproxy_netlink_send(netlink, guest->task, sent_request.data,
						sent_request.length),
			 sent_request.length);
}

static void send_request(uint16_t type, uint16_t flags, const uint32_t *attributes)
{
	begin_request(type, flags, attributes);
	send_built_request();
}

/* Returns 1 for a data message, the status in NLMSG_ERROR or NLMSG_DONE, or the socket's error. */
static int receive_reply(void)
{
	static uint8_t data[RDMAPROXY_NETLINK_MAX_REPLY];
	const int64_t length =
		rdmaproxy_netlink_receive(netlink, guest->task, data, sizeof(data), 0);
	struct byte_span datagram = { data, length };

	if (length < 0)
		return length;
	ck_assert(rdmaproxy__next_nlmsg(&datagram, &header, &reply_payload) &&
		  datagram.length == 0);
	ck_assert_uint_eq(header.nlmsg_seq, SEQUENCE);
	ck_assert_uint_eq(header.nlmsg_pid, rdmaproxy_netlink_port(netlink));
	return header.nlmsg_type < NLMSG_MIN_TYPE ? (int32_t)load_integer(reply_payload.data, 4)
						  : 1;
}

static void receive_data_reply(void)
{
	ck_assert_int_eq(receive_reply(), 1);
}

static uint64_t get_integer(struct byte_span from, uint16_t attribute, size_t size)
{
	const struct byte_span value = rdmaproxy__find_nla(from, attribute);

	fake_require(value.length == size, "attribute %u has %zu bytes", attribute, value.length);
	return load_integer(value.data, size);
}

static bool next_entry(struct byte_span *table, struct byte_span *entry)
{
	const size_t length = table->length ? load_integer(table->data, sizeof(uint16_t)) : 0;

	if (length == 0)
		return false;
	*entry = (struct byte_span){ table->data + NLA_HDRLEN, length - NLA_HDRLEN };
	*table = (struct byte_span){ table->data + length, table->length - length };
	return true;
}

/*
 * Receives one message of a dump. Returns its entry count, and leaves the last in `reply_payload`.
 */
static size_t receive_entries(uint16_t attribute)
{
	size_t count = 0;

	if (ASSERT_OK(receive_reply()))
		for (struct byte_span table = rdmaproxy__find_nla(reply_payload, attribute);
		     next_entry(&table, &reply_payload);)
			count++;
	return count;
}

static size_t count_dump(uint16_t attribute)
{
	size_t total = 0;

	for (size_t count; (count = receive_entries(attribute));)
		total += count;
	return total;
}

static int create_small_srq(const struct context *context, uint32_t pd)
{
	return ASSERT_OK(create_srq(
		context, &(struct srq_init){ .pd = pd, .max_wr = 1, .max_sge = 1 }, NULL));
}

/* Opens rxe0 and a socket, and describes an RC QP with a new PD and CQ. */
static struct context open_for_qps(struct qp_init *init)
{
	const struct context context = open_context(RXE0, TRANSPORT_METHOD);

	*init = (struct qp_init){ .type = IB_UVERBS_QPT_RC, .pd = ASSERT_OK(alloc_pd(&context)) };
	init->send_cq = init->recv_cq =
		ASSERT_OK(create_cq(&context, &(struct cq_init){ .entries = 1 }, NULL));
	open_socket();
	return context;
}

TEST(with_no_device_there_is_no_protocol)
{
	ASSERT_OK(guest_start(
		guest, harness_take_snapshot((const enum fixture_index[]){ FIXTURE_DEVICES })));
	ASSERT_ERRNO(EPROTONOSUPPORT, rdmaproxy_netlink_open(guest->proxy, &netlink));
}

TEST(ports_and_options_behave_as_in_linux)
{
	START_GUEST(RXE0);
	open_socket();
	ASSERT_OK(rdmaproxy_netlink_bind(netlink, guest->task, 0));
	ck_assert_uint_eq(rdmaproxy_netlink_port(netlink), GUEST_FIRST_PID);
	ASSERT_OK(rdmaproxy_netlink_bind(netlink, guest->task, GUEST_FIRST_PID));
	ASSERT_ERRNO(EINVAL, rdmaproxy_netlink_bind(netlink, guest->task, 5));
	open_socket();
	ASSERT_ERRNO(EADDRINUSE, rdmaproxy_netlink_bind(netlink, guest->task, GUEST_FIRST_PID));
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_SYS_GET), 0, 0);
	ck_assert_int_lt((int32_t)rdmaproxy_netlink_port(netlink), 0);
	ASSERT_OK(rdmaproxy_netlink_option(netlink, NETLINK_ADD_MEMBERSHIP, 4));
	ASSERT_ERRNO(EINVAL, rdmaproxy_netlink_option(netlink, NETLINK_ADD_MEMBERSHIP, 0));
	ASSERT_ERRNO(ENOPROTOOPT, rdmaproxy_netlink_option(netlink, 99, 1));
	ASSERT_ERRNO(ENODATA, rdmaproxy_netlink_send(netlink, guest->task, NULL, 0));
	ASSERT_ERRNO(EMSGSIZE,
		     rdmaproxy_write(netlink, guest->task, 0, RDMAPROXY_NETLINK_MAX_SEND + 1));
	ASSERT_ERRNO(EFAULT, rdmaproxy_write(netlink, guest->task, 0, NLMSG_HDRLEN));
}

TEST(a_datagram_can_be_polled_peeked_at_and_read)
{
	struct pollfd ready = { .events = POLLIN };
	uint8_t data[PAGE];
	int64_t length;
	int fd;

	START_GUEST(RXE0);
	ASSERT_OK(rdmaproxy_netlink_open(guest->proxy, &netlink));
	fd = ASSERT_OK(guest_install(guest, netlink));
	ready.fd = rdmaproxy_poll_fd(netlink);
	begin_request(NLDEV_TYPE(RDMA_NLDEV_CMD_SYS_GET), 0, (const uint32_t[]){ 0 });
	rdmaproxy__end_nlmsg(&sent_request, 0);
	ASSERT_OK(guest_write(guest, fd, sent_request.data, sent_request.length));
	length = ASSERT_OK(rdmaproxy_netlink_receive(netlink, guest->task, NULL, 0, MSG_PEEK));
	ck_assert(rdmaproxy_poll(netlink) & POLLIN && poll(&ready, 1, 0) == 1);
	ck_assert_int_eq(guest_read(guest, fd, data, sizeof(data)), length);
	ck_assert(!(rdmaproxy_poll(netlink) & POLLIN) && poll(&ready, 1, 0) == 0);
	ASSERT_ERRNO(EAGAIN, guest_read(guest, fd, data, sizeof(data)));
}

TEST(acknowledgements_are_framed_as_in_linux)
{
	START_GUEST(RXE0);
	open_socket();
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_SYS_GET), NLM_F_ACK, 0);
	receive_data_reply();
	ck_assert(receive_reply() == 0 && header.nlmsg_flags == NLM_F_CAPPED);
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_GET), 0, RDMA_NLDEV_ATTR_DEV_INDEX, RXE1 + 1);
	ASSERT_ERRNO(EINVAL, receive_reply());
	ck_assert_mem_eq(reply_payload.data + sizeof(int32_t), sent_request.data,
			 sent_request.length);
	ASSERT_LOGGED(
		"GET(dev_index=2) = -1 EINVAL (refused: the guest has no device with index 2)");
	ASSERT_OK(rdmaproxy_netlink_option(netlink, NETLINK_CAP_ACK, 1));
	send_built_request();
	ASSERT_ERRNO(EINVAL, receive_reply());
	ck_assert_uint_eq(reply_payload.length, sizeof(struct nlmsgerr));
	SEND(NLMSG_NOOP, NLM_F_ACK, 0);
	ck_assert_int_eq(receive_reply(), 0);

	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_GET), NLM_F_DUMP | NLM_F_ACK, 0);
	send_built_request();
	ck_assert(receive_reply() == 1 && header.nlmsg_flags == NLM_F_MULTI);
	ASSERT_ERRNO(EBUSY, receive_reply());
	ck_assert(receive_reply() == 0 && header.nlmsg_type == NLMSG_DONE);
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_PORT_GET), NLM_F_DUMP, 0);
	ck_assert(receive_reply() == -EINVAL && header.nlmsg_type == NLMSG_DONE);
	ASSERT_ERRNO(EAGAIN, receive_reply());
}

TEST(each_complete_request_of_a_datagram_gets_a_reply)
{
	struct nlmsghdr three[3];

	START_GUEST(RXE0);
	open_socket();
	for (size_t i = 0; i < ARRAY_SIZE(three); i++)
		three[i] = (struct nlmsghdr){ NLMSG_HDRLEN, NLDEV_TYPE(RDMA_NLDEV_CMD_SYS_GET),
					      NLM_F_REQUEST, SEQUENCE, 0 };
	three[2].nlmsg_len++;
	ASSERT_OK(rdmaproxy_netlink_send(netlink, guest->task, three, sizeof(three)));
	receive_data_reply();
	receive_data_reply();
	ASSERT_ERRNO(EAGAIN, receive_reply());
}

TEST(unread_replies_are_dropped_past_a_bound)
{
	size_t queued_count = 0;

	START_GUEST(RXE0);
	open_socket();
	for (int i = 0; i < 2000; i++)
		SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_SYS_GET), 0, 0);
	ck_assert(rdmaproxy_poll(netlink) & POLLERR);
	ASSERT_ERRNO(ENOBUFS, receive_reply());
	while (receive_reply() == 1)
		queued_count++;
	ck_assert(queued_count > 256 && queued_count < 2000);
}

static const struct {
	uint16_t type;
	uint16_t flags;
	int error;
	uint32_t attributes[7];
} failures[] = {
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_SET), 0, EPERM, { RXE0_INDEX } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_DELLINK), NLM_F_DUMP, EPERM, { RXE0_INDEX } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_RES_QP_GET_RAW), 0, EPERM, { RXE0_INDEX } },
	{ NLDEV_TYPE(0), 0, EINVAL, { 0 } },
	{ NLDEV_TYPE(28), 0, EINVAL, { 0 } },
	{ NLDEV_TYPE(FRMR_POOLS_SET), 0, EPERM, { RXE0_INDEX } },
	{ NLDEV_TYPE(FRMR_POOLS_GET), 0, EINVAL, { RXE0_INDEX } },
	{ NLDEV_TYPE(FRMR_POOLS_GET), NLM_F_DUMP, EINVAL, { 0 } },
	{ NLDEV_TYPE(FRMR_POOLS_GET), NLM_F_DUMP, EINVAL, { RDMA_NLDEV_ATTR_DEV_INDEX, RXE1 + 1 } },
	{ RDMA_NL_GET_TYPE(RDMA_NL_IWCM, 1), 0, EINVAL, { 0 } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_SYS_GET), NLM_F_DUMP, EINVAL, { 0 } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_GET), 0, EINVAL, { 0 } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_PORT_GET), 0, EINVAL, { RXE0_INDEX, PORT_INDEX(2) } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_GET_CHARDEV), 0, EINVAL, { RXE0_INDEX } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_GET_CHARDEV),
	  0,
	  EOPNOTSUPP,
	  { RXE0_INDEX, RDMA_NLDEV_ATTR_CHARDEV_TYPE, 'x' } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_GET_CHARDEV),
	  0,
	  EINVAL,
	  { RDMA_NLDEV_ATTR_CHARDEV_TYPE, UINT32_MAX } }, /* no NUL */
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_RES_PD_GET), 0, EINVAL, { RXE0_INDEX } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_RES_PD_GET),
	  0,
	  EINVAL,
	  { RXE0_INDEX, PORT_INDEX(1), RDMA_NLDEV_ATTR_RES_PDN, 1 } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_RES_PD_GET),
	  0,
	  ENOENT,
	  { RXE0_INDEX, RDMA_NLDEV_ATTR_RES_PDN, 1 } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_RES_QP_GET),
	  0,
	  EINVAL,
	  { RXE0_INDEX, RDMA_NLDEV_ATTR_RES_LQPN, 1 } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_RES_QP_GET),
	  NLM_F_DUMP,
	  EINVAL,
	  { RXE0_INDEX, PORT_INDEX(0) } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_STAT_GET), NLM_F_DUMP, EINVAL, { RXE0_INDEX } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_STAT_GET),
	  0,
	  EINVAL,
	  { RXE0_INDEX, PORT_INDEX(1), RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_CQ } },
	{ NLDEV_TYPE(RDMA_NLDEV_CMD_STAT_GET_STATUS), 0, EINVAL, { RXE0_INDEX } },
};

TEST_EACH(a_bad_request_gets_the_kernels_errno, ARRAY_SIZE(failures))
{
	START_GUEST(RXE0);
	open_socket();
	send_request(failures[_i].type, failures[_i].flags, failures[_i].attributes);
	ASSERT_ERRNO(failures[_i].error, receive_reply());
	ASSERT_ERRNO(EAGAIN, receive_reply());
}

TEST(the_dump_of_frmr_pools_is_empty)
{
	START_GUEST(RXE0);
	open_socket();
	SEND(NLDEV_TYPE(FRMR_POOLS_GET), NLM_F_DUMP, RXE0_INDEX);
	ck_assert_int_eq(receive_reply(), 0);
	ck_assert_uint_eq(header.nlmsg_type, NLMSG_DONE);
	ASSERT_ERRNO(EAGAIN, receive_reply());
}

TEST(a_short_attribute_is_refused)
{
	START_GUEST(RXE0);
	open_socket();
	begin_request(NLDEV_TYPE(RDMA_NLDEV_CMD_GET), 0, (const uint32_t[]){ 0 });
	put_u8(&sent_request, RDMA_NLDEV_ATTR_DEV_INDEX, RXE0 + 1);
	send_built_request();
	ASSERT_ERRNO(EINVAL, receive_reply());
	ASSERT_LOGGED("attribute dev_index is too short: length 1, expected 4");
}

TEST(discovery_gives_the_device_without_on_demand_paging)
{
	start_on_saved_tree();
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_GET), NLM_F_DUMP, 0);
	receive_data_reply();
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_DEV_INDEX, uint32_t, 7);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t, 1);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_CAP_FLAGS, uint64_t, 0x100001234);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_NODE_GUID, uint64_t, 0x02000000000000a1);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, uint64_t, 0x02000000000000a0);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, uint8_t, 1);
	ASSERT_STRING(RDMA_NLDEV_ATTR_DEV_NAME, "mlx5_0");
	ASSERT_STRING(RDMA_NLDEV_ATTR_FW_VERSION, "28.39.1002");
	ASSERT_STRING(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "ib");
	ck_assert_int_eq(receive_reply(), 0);

	begin_request(NLDEV_TYPE(RDMA_NLDEV_CMD_GET_CHARDEV), 0,
		      (const uint32_t[]){ SAVED_DEVICE_INDEX, 0 });
	put_string(&sent_request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs");
	send_built_request();
	receive_data_reply();
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, uint32_t, RDMA_DRIVER_MLX5);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_CHARDEV, uint64_t, 231 << 8 | 194);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_CHARDEV_ABI, uint64_t, 1);
	ASSERT_STRING(RDMA_NLDEV_ATTR_CHARDEV_NAME, "uverbs2");

	begin_request(NLDEV_TYPE(RDMA_NLDEV_CMD_GET_CHARDEV), 0, (const uint32_t[]){ 0 });
	put_string(&sent_request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "rdma_cm");
	send_built_request();
	receive_data_reply();
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_CHARDEV_ABI, uint64_t, 4);
}

TEST_EACH(copy_on_fork_follows_the_config, 2)
{
	guest->config.flags = _i ? RDMAPROXY_COPY_ON_FORK : 0;
	start_on_saved_tree();
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_SYS_GET), 0, 0);
	receive_data_reply();
	ASSERT_INTEGER(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, uint8_t, _i);
	ASSERT_INTEGER(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, uint8_t, 0);
}

TEST(a_port_and_its_counters_are_live)
{
	start_on_saved_tree();
	write_tree_file(DEVICE "/ports/1/state", "1: DOWN\n");
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_PORT_GET), NLM_F_DUMP, SAVED_DEVICE_INDEX);
	receive_data_reply();
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_PORT_STATE, uint8_t, 1);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_LID, uint32_t, 0x1c);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_SUBNET_PREFIX, uint64_t, 0xfe80000000000000);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_NDEV_INDEX, uint32_t, 9);
	ASSERT_STRING(RDMA_NLDEV_ATTR_NDEV_NAME, "ib0");
	ck_assert_int_eq(receive_reply(), 0);
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_STAT_GET), 0, SAVED_DEVICE_INDEX, PORT_INDEX(1));
	ck_assert_uint_eq(receive_entries(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS), 1);
	ASSERT_STRING(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, "out_of_buffer");
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, uint64_t, UINT64_MAX);
}

TEST(a_revoked_device_disappears)
{
	START_GUEST(RXE0, RXE1);
	open_socket();
	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_GET), NLM_F_DUMP, 0);
	receive_data_reply();
	ASSERT_STRING(RDMA_NLDEV_ATTR_DEV_NAME, "rxe1");
	ck_assert_int_eq(receive_reply(), 0);
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_GET), 0, RXE0_INDEX);
	ASSERT_ERRNO(EINVAL, receive_reply());
}

TEST(an_mr_is_listed_without_keys_and_outlives_its_pid)
{
	struct qp_init init;
	const struct context context = open_for_qps(&init);
	uint32_t id;

	ASSERT_OK(reg_mr(&context, init.pd, guest_alloc(guest, PAGE, 0), 100, ACCESS_WRITE));
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_MR_GET), NLM_F_DUMP, RXE0_INDEX);
	ck_assert_uint_eq(receive_entries(RDMA_NLDEV_ATTR_RES_MR), 1);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_RES_MRLEN, uint64_t, 100);
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_RES_PID, uint32_t, GUEST_FIRST_PID);
	ASSERT_ABSENT(RDMA_NLDEV_ATTR_RES_RKEY);
	ASSERT_ABSENT(RDMA_NLDEV_ATTR_RES_LKEY);
	id = get_integer(reply_payload, RDMA_NLDEV_ATTR_RES_MRN, sizeof(id));
	ck_assert_int_eq(receive_reply(), 0);
	guest->task->has_exited = true;
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_MR_GET), 0, RXE0_INDEX, RDMA_NLDEV_ATTR_RES_MRN, id);
	receive_data_reply();
	ASSERT_INTEGER(RDMA_NLDEV_ATTR_RES_MRLEN, uint64_t, 100);
	ASSERT_ABSENT(RDMA_NLDEV_ATTR_RES_PID);
}

TEST(the_summary_counts_each_type)
{
	struct qp_init init;
	const struct context context = open_for_qps(&init);
	const uint64_t expected[] = { 1, 1, 2, 0, 0, 1, 0 }; /* pd cq qp cm_id mr ctx srq */
	struct byte_span table;

	ASSERT_OK(create_qp(&context, &init, NULL));
	ASSERT_OK(create_qp(&context, &init, NULL));
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_GET), 0, RXE0_INDEX);
	receive_data_reply();
	table = rdmaproxy__find_nla(reply_payload, RDMA_NLDEV_ATTR_RES_SUMMARY);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		ck_assert(next_entry(&table, &reply_payload));
		ASSERT_INTEGER(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, uint64_t, expected[i]);
	}
}

/* Receives a dump of SRQs, and returns how many QPs their ranges cover. */
static size_t count_srq_users(void)
{
	size_t total = 0;

	while (ASSERT_OK(receive_reply())) {
		struct byte_span srqs = rdmaproxy__find_nla(reply_payload, RDMA_NLDEV_ATTR_RES_SRQ);
		struct byte_span srq;
		struct byte_span range;

		while (next_entry(&srqs, &srq))
			for (struct byte_span qps =
				     rdmaproxy__find_nla(srq, RDMA_NLDEV_ATTR_RES_QP);
			     next_entry(&qps, &range); total++)
				if (!rdmaproxy__find_nla(range, RDMA_NLDEV_ATTR_RES_LQPN).data)
					total += get_integer(range, RDMA_NLDEV_ATTR_MAX_RANGE, 4) -
						 get_integer(range, RDMA_NLDEV_ATTR_MIN_RANGE, 4);
	}
	return total;
}

TEST(an_srq_with_many_scattered_qps_loses_none)
{
	struct qp_init init;
	const struct context context = open_for_qps(&init);
	const uint32_t srqs[] = { create_small_srq(&context, init.pd),
				  create_small_srq(&context, init.pd) };

	init.has_srq = true;
	for (int i = 0; i < 1500; i++) {
		init.srq = srqs[i % 3 == 0];
		ASSERT_OK(create_qp(&context, &init, NULL));
	}
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_SRQ_GET), NLM_F_DUMP, RXE0_INDEX);
	ck_assert_uint_eq(count_srq_users(), 1500);
	send_built_request(); /* left unread, for the socket's close to free */
}

static struct context racing_context;
static int racing_qp;

static int destroy_during_query(struct fake_request *request)
{
	(void)request;
	fake_host.before = NULL;
	return destroy_object(&racing_context, UVERBS_OBJECT_QP, racing_qp);
}

TEST(a_dump_survives_destroyed_objects)
{
	struct qp_init init;

	racing_context = open_for_qps(&init);
	for (int i = 0; i < 200; i++)
		racing_qp = ASSERT_OK(create_qp(&racing_context, &init, NULL));
	fake_host.before = destroy_during_query;
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_QP_GET), NLM_F_DUMP, RXE0_INDEX);
	ck_assert_uint_eq(count_dump(RDMA_NLDEV_ATTR_RES_QP), 199);
	send_built_request();
	close_device(&racing_context);
	ck_assert_uint_eq(fake_host.objects, 0);
	ck_assert_uint_lt(count_dump(RDMA_NLDEV_ATTR_RES_QP), 199);
}

TEST(each_allocation_may_fail)
{
	struct qp_init init;
	const struct context context = open_for_qps(&init);

	init.has_srq = true;
	init.srq = create_small_srq(&context, init.pd);
	ASSERT_OK(create_qp(&context, &init, NULL));
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_SRQ_GET), NLM_F_DUMP, RXE0_INDEX);
	ck_assert_uint_eq(count_srq_users(), 1);
	for (uint32_t fault_index = 1;; fault_index++) {
		const char *failed;

		fault_arm(fault_index);
		rdmaproxy_netlink_send(netlink, guest->task, sent_request.data,
				       sent_request.length);
		failed = fault_disarm();
		if (!failed)
			break;
		if (strcmp(failed, "malloc") == 0)
			ASSERT_ERRNO(ENOMEM, receive_reply());
		else
			ck_assert_uint_eq(count_srq_users(), 1);
	}
	ck_assert_uint_eq(count_srq_users(), 1);
}

/* Work is counted, not timed: each visit to a QP in a dump is one query of the host. */
TEST(a_large_dump_is_linear_and_bounded)
{
	struct qp_init init;
	const struct context context = open_for_qps(&init);
	size_t before;
	size_t total = 0;
	uint64_t queries;

	init.has_srq = true;
	for (int i = 0; i < LARGE_QP_COUNT; i++) {
		if (i % 4 == 0)
			init.srq = create_small_srq(&context, init.pd);
		ASSERT_OK(create_qp(&context, &init, NULL));
	}
	before = get_heap_bytes();
	queries = fake_host.requests;
	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_QP_GET), NLM_F_DUMP, RXE0_INDEX);
	ck_assert_uint_lt(fake_host.requests - queries, 100);
	for (size_t count; (count = receive_entries(RDMA_NLDEV_ATTR_RES_QP)); total += count)
		ck_assert_uint_lt(get_heap_bytes(), before + 4 * PAGE);
	ck_assert_uint_eq(total, LARGE_QP_COUNT);
	ck_assert_uint_lt(fake_host.requests - queries, LARGE_QP_COUNT + LARGE_QP_COUNT / 20);

	SEND(NLDEV_TYPE(RDMA_NLDEV_CMD_RES_SRQ_GET), NLM_F_DUMP, RXE0_INDEX);
	ck_assert_uint_lt(get_heap_bytes(), before + 8 * LARGE_QP_COUNT + 4 * PAGE);
	ck_assert_uint_eq(count_srq_users(), LARGE_QP_COUNT);
}
