/* SPDX-License-Identifier: MIT */
/*
 * Writes rdma_cm commands that librdmacm does not: the IP-only forms, unusual lengths and invalid
 * values. It prints every result, for a suite to compare with the native kernel's.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/rdma_user_cm.h>

#include "../clients/client.h"

#define RXE0_ADDRESS "192.0.2.1"
#define ADDRESS_OF(pointer) ((uintptr_t)(pointer))

/* Writes a command whose body is `struct tag` with these initializers. Returns 0 or the errno. */
#define WRITE(fd, command, out, tag, ...) \
	write_command(fd, command, &(struct tag){ __VA_ARGS__ }, sizeof(struct tag), out)

enum {
	UID = 0x1d,
	GROUP_UID = 0x96,
	UNUSED_ID = 1000000,
	UNMAPPED_ADDRESS = 8,
	TIMEOUT_MS = 60000,
	TEST_PORT = 7500,
	FILL_BYTE = 0xa5,
	IB_ADDRESS_SIZE = 48,
	PATH_SGID_OFFSET = 24,
	PRIMARY_PATH = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL
};

/* Newer than the UAPI headers of Linux 6.12. */
enum {
	CMD_RESOLVE_IB_SERVICE = 23,
	CMD_WRITE_CM_EVENT = 24,
	EVENT_USER = 18,
	SERVICE_FIELDS_SIZE = 84
};

struct ucm_resolve_ib_service {
	uint32_t id;
	uint8_t fields[SERVICE_FIELDS_SIZE];
};

struct ucm_write_cm_event {
	uint32_t id;
	uint32_t reserved;
	uint32_t event;
	uint32_t status;
	union {
		struct rdma_ucm_ud_param ud;
		uint64_t arg;
	} param;
};

struct ucm_message {
	struct rdma_ucm_cmd_hdr header;
	uint8_t body[sizeof(struct ucm_write_cm_event)];
};

static int write_command(int fd, uint32_t command, const void *body, uint16_t in, uint16_t out)
{
	struct ucm_message message = { .header = { command, in, out } };

	memcpy(message.body, body, in);

	ssize_t result = write(fd, &message, sizeof(message.header) + in);

	CHECK(result < 0 || (size_t)result == sizeof(message.header) + in);
	return result < 0 ? errno : 0;
}

static int open_cm(int flags)
{
	int fd = open("/dev/infiniband/rdma_cm", O_RDWR | flags);

	CHECK(fd >= 0);
	return fd;
}

static uint32_t create_id(int fd, uint16_t port_space, uint64_t uid)
{
	uint32_t id;

	CHECK(WRITE(fd, RDMA_USER_CM_CMD_CREATE_ID, 4, rdma_ucm_create_id, .uid = uid,
		    .response = ADDRESS_OF(&id), .ps = port_space) == 0);
	return id;
}

static void destroy_id(int fd, uint32_t id)
{
	uint32_t events_reported = 0;

	report_errno("destroy", WRITE(fd, RDMA_USER_CM_CMD_DESTROY_ID, 4, rdma_ucm_destroy_id,
				      .response = ADDRESS_OF(&events_reported), .id = id));
	printf("events reported: %u\n", events_reported);
}

/* The IP-only commands carry an IPv4 address in a sockaddr_in6 field. */
static struct sockaddr_in6 parse_ipv4(const char *text, uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 field = { 0 };

	CHECK(inet_pton(AF_INET, text, &address.sin_addr) == 1);
	memcpy(&field, &address, sizeof(address));
	return field;
}

static void resolve_own_address(int fd, uint32_t id)
{
	report_errno("resolve", WRITE(fd, RDMA_USER_CM_CMD_RESOLVE_IP, 0, rdma_ucm_resolve_ip,
				      .dst_addr = parse_ipv4(RXE0_ADDRESS, TEST_PORT), .id = id,
				      .timeout_ms = TIMEOUT_MS));
}

static bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

static struct rdma_ucm_event_resp print_next_event(int fd, uint32_t id)
{
	struct rdma_ucm_event_resp event;

	CHECK(WRITE(fd, RDMA_USER_CM_CMD_GET_EVENT, sizeof(event), rdma_ucm_get_event,
		    ADDRESS_OF(&event)) == 0);
	printf("event %u, status %d, uid %#llx, %s id\n", event.event, (int)event.status, event.uid,
	       event.id == id ? "same" : "other");
	return event;
}

static void test_framing(void)
{
	int fd = open_cm(O_NONBLOCK);
	uint8_t *pages = map_pages(2);
	uint32_t id;
	struct ucm_message message = { .header = { RDMA_USER_CM_CMD_CREATE_ID, 0, sizeof(id) } };
	const struct rdma_ucm_create_id body = { .response = ADDRESS_OF(&id), .ps = RDMA_PS_TCP };
	const size_t length = sizeof(message.header) + sizeof(body);

	CHECK(munmap(pages + PAGE_BYTES, PAGE_BYTES) == 0);
	memcpy(message.body, &body, sizeof(body));
	report_call("short header", write(fd, &message, sizeof(message.header) - 1));
	report_call("unreadable", write(fd, pages + PAGE_BYTES, length));
	report_call("body not counted", write(fd, &message, sizeof(message.header)));
	report_call("ends before an unmapped page",
		    write(fd, memcpy(pages + PAGE_BYTES - length, &message, length), length));
	report_call(
		"ends in an unmapped page",
		write(fd, memcpy(pages + PAGE_BYTES - length + 1, &message, length - 1), length));
	message.header.in = sizeof(body);
	report_call("shorter than stated", write(fd, &message, length - 1));
	report_errno("unknown command", write_command(fd, UINT32_MAX, "", 0, 0));
	report_errno("first unassigned command",
		     write_command(fd, CMD_WRITE_CM_EVENT + 1, "", 0, 0));
	report_errno("get option", write_command(fd, RDMA_USER_CM_CMD_GET_OPTION, "", 0, 0));
	report_errno("short connect", write_command(fd, RDMA_USER_CM_CMD_CONNECT, "", 0, 0));
	report_errno("short out", WRITE(fd, RDMA_USER_CM_CMD_CREATE_ID, 3, rdma_ucm_create_id,
					.ps = RDMA_PS_TCP));
	report_errno("bad port space", WRITE(fd, RDMA_USER_CM_CMD_CREATE_ID, 4, rdma_ucm_create_id,
					     .response = ADDRESS_OF(&id)));
	report_errno("bad response", WRITE(fd, RDMA_USER_CM_CMD_CREATE_ID, 4, rdma_ucm_create_id,
					   .response = UNMAPPED_ADDRESS, .ps = RDMA_PS_TCP));
	report_call("read", read(fd, &id, sizeof(id)));
}

static void run_id_commands(const char *title, int fd, uint32_t id)
{
	uint8_t out[sizeof(struct rdma_ucm_query_addr_resp)];

	puts(title);
	report_errno("route", WRITE(fd, RDMA_USER_CM_CMD_RESOLVE_ROUTE, 0, rdma_ucm_resolve_route,
				    id, TIMEOUT_MS));
	report_errno("query route", WRITE(fd, RDMA_USER_CM_CMD_QUERY_ROUTE, sizeof(out),
					  rdma_ucm_query, ADDRESS_OF(out), id, 0));
	report_errno("query", WRITE(fd, RDMA_USER_CM_CMD_QUERY, sizeof(out), rdma_ucm_query,
				    ADDRESS_OF(out), id, 0));
	report_errno("connect", WRITE(fd, RDMA_USER_CM_CMD_CONNECT, 0, rdma_ucm_connect,
				      .conn_param.valid = 1, .id = id));
	report_errno("accept", WRITE(fd, RDMA_USER_CM_CMD_ACCEPT, 0, rdma_ucm_accept, .id = id));
	report_errno("reject", WRITE(fd, RDMA_USER_CM_CMD_REJECT, 0, rdma_ucm_reject, .id = id));
	report_errno("disconnect",
		     WRITE(fd, RDMA_USER_CM_CMD_DISCONNECT, 0, rdma_ucm_disconnect, id));
	report_errno("qp attr", WRITE(fd, RDMA_USER_CM_CMD_INIT_QP_ATTR, sizeof(out),
				      rdma_ucm_init_qp_attr, ADDRESS_OF(out), id, 1));
	report_errno("notify", WRITE(fd, RDMA_USER_CM_CMD_NOTIFY, 0, rdma_ucm_notify, .id = id));
	report_errno("join", WRITE(fd, RDMA_USER_CM_CMD_JOIN_IP_MCAST, 4, rdma_ucm_join_ip_mcast,
				   ADDRESS_OF(out), 0, parse_ipv4("239.1.1.1", 0), id));
	report_errno("leave", WRITE(fd, RDMA_USER_CM_CMD_LEAVE_MCAST, 4, rdma_ucm_destroy_id,
				    .response = ADDRESS_OF(out), .id = id));
	report_errno("service",
		     WRITE(fd, CMD_RESOLVE_IB_SERVICE, 0, ucm_resolve_ib_service, .id = id));
	report_errno("user event", WRITE(fd, CMD_WRITE_CM_EVENT, 0, ucm_write_cm_event, .id = id,
					 .event = EVENT_USER));
	report_errno("listen", WRITE(fd, RDMA_USER_CM_CMD_LISTEN, 0, rdma_ucm_listen, .id = id));
	destroy_id(fd, id);
}

static void test_ids(void)
{
	int fd = open_cm(0);

	run_id_commands("unknown:", fd, UNUSED_ID);
	run_id_commands("another file's:", fd, create_id(open_cm(0), RDMA_PS_TCP, UID));
	run_id_commands("without a device:", fd, create_id(fd, RDMA_PS_TCP, UID));
}

/* Prints how many bytes of its buffer a query writes. */
static void print_query_length(int fd, uint32_t command, uint32_t id, uint32_t option,
			       uint16_t out_size)
{
	uint8_t out[PAGE_BYTES];
	const struct rdma_ucm_query query = { ADDRESS_OF(out), id, option };
	size_t written = sizeof(out);

	memset(out, FILL_BYTE, sizeof(out));

	int error = write_command(fd, command, &query, sizeof(query), out_size);

	while (written && out[written - 1] == FILL_BYTE)
		written--;
	printf("command %u, option %u, out %u: %s, %zu bytes\n", command, option, out_size,
	       get_error_name(error), written);
}

static void test_queries(void)
{
	static const uint16_t out_sizes[] = { 4, 8, 79, 199, 200, 204, 271, 272, 280, PAGE_BYTES };
	int fd = open_cm(0);
	uint32_t id = create_id(fd, RDMA_PS_TCP, UID);
	struct rdma_ucm_query_route_resp route;
	struct ib_uverbs_qp_attr attr;

	resolve_own_address(fd, id);
	print_next_event(fd, id);
	report_errno("route", WRITE(fd, RDMA_USER_CM_CMD_RESOLVE_ROUTE, 0, rdma_ucm_resolve_route,
				    id, TIMEOUT_MS));
	print_next_event(fd, id);
	for (size_t i = 0; i < ARRAY_SIZE(out_sizes); i++) {
		print_query_length(fd, RDMA_USER_CM_CMD_QUERY_ROUTE, id, 0, out_sizes[i]);
		for (uint32_t option = 0; option <= RDMA_USER_CM_QUERY_GID; option++)
			print_query_length(fd, RDMA_USER_CM_CMD_QUERY, id, option, out_sizes[i]);
	}
	print_query_length(fd, RDMA_USER_CM_CMD_QUERY, id, RDMA_USER_CM_QUERY_GID + 1, PAGE_BYTES);
	print_query_length(fd, RDMA_USER_CM_CMD_QUERY, id, RDMA_USER_CM_QUERY_GID + 2, PAGE_BYTES);
	CHECK(WRITE(fd, RDMA_USER_CM_CMD_QUERY_ROUTE, sizeof(route), rdma_ucm_query,
		    ADDRESS_OF(&route), id, 0) == 0);
	printf("device %u, guid %llx, port %u, paths %u\n", route.ibdev_index, route.node_guid,
	       route.port_num, route.num_paths);
	CHECK(WRITE(fd, RDMA_USER_CM_CMD_INIT_QP_ATTR, sizeof(attr), rdma_ucm_init_qp_attr,
		    ADDRESS_OF(&attr), id, 1) == 0);
	printf("mask %#x, port %u\n", attr.qp_attr_mask, attr.port_num);
	destroy_id(fd, id);
}

static void test_options(void)
{
	int fd = open_cm(0);
	uint32_t id = create_id(fd, RDMA_PS_TCP, UID);
	struct ib_path_rec_data path = { .flags = PRIMARY_PATH };
	const struct rdma_ucm_set_option set_path = { ADDRESS_OF(&path), id, RDMA_OPTION_IB,
						      RDMA_OPTION_IB_PATH, sizeof(path) };
	const uint64_t one = 1;

	CHECK(inet_pton(AF_INET6, "::ffff:" RXE0_ADDRESS,
			(uint8_t *)path.path_rec + PATH_SGID_OFFSET) == 1);

	for (uint32_t name = 0; name <= RDMA_OPTION_ID_ACK_TIMEOUT + 1; name++)
		for (uint32_t size = 0; size <= sizeof(one); size++)
			printf("option %u, size %u: %s\n", name, size,
			       get_error_name(WRITE(fd, RDMA_USER_CM_CMD_SET_OPTION, 0,
						    rdma_ucm_set_option, ADDRESS_OF(&one), id,
						    RDMA_OPTION_ID, name, size)));
	report_errno("bad level", WRITE(fd, RDMA_USER_CM_CMD_SET_OPTION, 0, rdma_ucm_set_option,
					ADDRESS_OF(&one), id, 2, 0, 1));
	report_errno("null value", WRITE(fd, RDMA_USER_CM_CMD_SET_OPTION, 0, rdma_ucm_set_option, 0,
					 id, 0, 0, 1));
	report_errno("bad value", WRITE(fd, RDMA_USER_CM_CMD_SET_OPTION, 0, rdma_ucm_set_option,
					UNMAPPED_ADDRESS, id, 0, 0, 1));
	report_errno("huge value", WRITE(fd, RDMA_USER_CM_CMD_SET_OPTION, 0, rdma_ucm_set_option,
					 ADDRESS_OF(&one), id, 0, 0, UINT32_MAX));
	report_errno("early path", write_command(fd, RDMA_USER_CM_CMD_SET_OPTION, &set_path,
						 sizeof(set_path), 0));
	resolve_own_address(fd, id);
	print_next_event(fd, id);
	report_errno("path", write_command(fd, RDMA_USER_CM_CMD_SET_OPTION, &set_path,
					   sizeof(set_path), 0));
	print_next_event(fd, id);
	destroy_id(fd, id);
}

static void test_addresses(void)
{
	int fd = open_cm(0);
	uint32_t id = create_id(fd, RDMA_PS_TCP, UID);
	uint32_t other = create_id(fd, RDMA_PS_TCP, UID);
	const struct sockaddr_in6 own = parse_ipv4(RXE0_ADDRESS, TEST_PORT);

	report_errno("no family",
		     WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, .id = id));
	report_errno("AF_IB by BIND_IP", WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip,
					       .addr.sin6_family = AF_IB, .id = id));
	report_errno("wrong size", WRITE(fd, RDMA_USER_CM_CMD_BIND, 0, rdma_ucm_bind, id, 1, 0,
					 .addr.ss_family = AF_INET));
	report_errno("reserved", WRITE(fd, RDMA_USER_CM_CMD_BIND, 0, rdma_ucm_bind, id,
				       IB_ADDRESS_SIZE, 1, .addr.ss_family = AF_IB));
	report_errno("not local", WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, 0,
					parse_ipv4("192.0.2.99", 0), id));
	report_errno("bind", WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, 0, own, id));
	report_errno("again", WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, 0, own, id));
	report_errno("same port",
		     WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, 0, own, other));
	report_errno("wildcard", WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, 0,
				       parse_ipv4("0.0.0.0", TEST_PORT), other));
	report_errno("no destination", WRITE(fd, RDMA_USER_CM_CMD_RESOLVE_ADDR, 0,
					     rdma_ucm_resolve_addr, .id = other));
	report_errno("AF_IB", WRITE(fd, RDMA_USER_CM_CMD_BIND, 0, rdma_ucm_bind, other,
				    IB_ADDRESS_SIZE, 0, .addr.ss_family = AF_IB));
	report_errno("mixed families", WRITE(fd, RDMA_USER_CM_CMD_RESOLVE_IP, 0,
					     rdma_ucm_resolve_ip, .dst_addr = own, .id = other));
	report_errno("AF_IB loopback",
		     WRITE(fd, RDMA_USER_CM_CMD_RESOLVE_ADDR, 0, rdma_ucm_resolve_addr, .id = other,
			   .dst_size = IB_ADDRESS_SIZE, .dst_addr.ss_family = AF_IB));
	print_next_event(fd, other);
}

static void test_events(void)
{
	int fd = open_cm(O_NONBLOCK);
	uint32_t id = create_id(fd, RDMA_PS_TCP, UID);
	struct rdma_ucm_event_resp event;
	const uint16_t min_size = offsetof(struct rdma_ucm_event_resp, reserved);

	report_errno("none", WRITE(fd, RDMA_USER_CM_CMD_GET_EVENT, sizeof(event),
				   rdma_ucm_get_event, ADDRESS_OF(&event)));
	printf("readable: %d\n", is_readable(fd, 0));
	resolve_own_address(fd, id);
	CHECK(is_readable(fd, TIMEOUT_MS));
	report_errno("short out", WRITE(fd, RDMA_USER_CM_CMD_GET_EVENT, min_size - 1,
					rdma_ucm_get_event, ADDRESS_OF(&event)));
	report_errno("bad response", WRITE(fd, RDMA_USER_CM_CMD_GET_EVENT, sizeof(event),
					   rdma_ucm_get_event, UNMAPPED_ADDRESS));
	printf("readable: %d\n", is_readable(fd, TIMEOUT_MS));
	memset(&event, FILL_BYTE, sizeof(event));
	report_errno("minimum out", WRITE(fd, RDMA_USER_CM_CMD_GET_EVENT, min_size,
					  rdma_ucm_get_event, ADDRESS_OF(&event)));
	printf("event %u, then %#x\n", event.event, event.reserved);

	/* An event that was never read is discarded with its id, and is not counted. */
	report_errno("route", WRITE(fd, RDMA_USER_CM_CMD_RESOLVE_ROUTE, 0, rdma_ucm_resolve_route,
				    id, TIMEOUT_MS));
	CHECK(is_readable(fd, TIMEOUT_MS));
	destroy_id(fd, id);
	report_errno("none", WRITE(fd, RDMA_USER_CM_CMD_GET_EVENT, sizeof(event),
				   rdma_ucm_get_event, ADDRESS_OF(&event)));
}

static void test_multicast(void)
{
	int fd = open_cm(0);
	uint32_t id = create_id(fd, RDMA_PS_UDP, UID);
	const struct sockaddr_in6 address = parse_ipv4("239.1.1.1", 0);
	uint32_t group;
	uint32_t count;
	struct rdma_ucm_join_mcast join = { .response = ADDRESS_OF(&group),
					    .uid = GROUP_UID,
					    .id = id,
					    .addr_size = sizeof(struct sockaddr_in) };

	memcpy(&join.addr, &address, sizeof(address));
	report_errno("bind", WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, 0,
				   parse_ipv4(RXE0_ADDRESS, 0), id));
	report_errno("bad response",
		     WRITE(fd, RDMA_USER_CM_CMD_JOIN_IP_MCAST, 4, rdma_ucm_join_ip_mcast,
			   UNMAPPED_ADDRESS, 1, address, id));
	report_errno("JOIN_IP_MCAST",
		     WRITE(fd, RDMA_USER_CM_CMD_JOIN_IP_MCAST, 4, rdma_ucm_join_ip_mcast,
			   ADDRESS_OF(&group), GROUP_UID, address, id));
	printf("qkey %#x\n", print_next_event(fd, group).param.ud.qkey);
	report_errno("leave", WRITE(fd, RDMA_USER_CM_CMD_LEAVE_MCAST, 4, rdma_ucm_destroy_id,
				    ADDRESS_OF(&count), group, 0));
	printf("events reported: %u\n", count);
	report_errno("again", WRITE(fd, RDMA_USER_CM_CMD_LEAVE_MCAST, 4, rdma_ucm_destroy_id,
				    ADDRESS_OF(&count), group, 0));
	for (; join.join_flags <= RDMA_MC_JOIN_FLAG_RESERVED; join.join_flags++) {
		int error = write_command(fd, RDMA_USER_CM_CMD_JOIN_MCAST, &join, sizeof(join), 4);

		report_errno("join", error);
		if (!error)
			print_next_event(fd, group);
	}
	destroy_id(fd, id);
	report_errno("after its id", WRITE(fd, RDMA_USER_CM_CMD_LEAVE_MCAST, 4, rdma_ucm_destroy_id,
					   ADDRESS_OF(&count), group, 0));
}

static void test_migration(void)
{
	int source = open_cm(0);
	int destination = open_cm(0);
	uint32_t id = create_id(source, RDMA_PS_TCP, UID);
	uint32_t count;

	resolve_own_address(source, id);
	print_next_event(source, id);
	report_errno("route", WRITE(source, RDMA_USER_CM_CMD_RESOLVE_ROUTE, 0,
				    rdma_ucm_resolve_route, id, TIMEOUT_MS));
	CHECK(is_readable(source, TIMEOUT_MS));
	report_errno("not open", WRITE(destination, RDMA_USER_CM_CMD_MIGRATE_ID, 4,
				       rdma_ucm_migrate_id, ADDRESS_OF(&count), id, UNUSED_ID));
	report_errno("not rdma_cm",
		     WRITE(destination, RDMA_USER_CM_CMD_MIGRATE_ID, 4, rdma_ucm_migrate_id,
			   ADDRESS_OF(&count), id, STDOUT_FILENO));
	report_errno("wrong file", WRITE(destination, RDMA_USER_CM_CMD_MIGRATE_ID, 4,
					 rdma_ucm_migrate_id, ADDRESS_OF(&count), id, destination));
	report_errno("to itself", WRITE(source, RDMA_USER_CM_CMD_MIGRATE_ID, 4, rdma_ucm_migrate_id,
					ADDRESS_OF(&count), id, source));
	report_errno("migrate", WRITE(destination, RDMA_USER_CM_CMD_MIGRATE_ID, 0,
				      rdma_ucm_migrate_id, ADDRESS_OF(&count), id, source));
	printf("events reported: %u\n", count);
	destroy_id(source, id);
	CHECK(close(source) == 0);
	CHECK(is_readable(destination, TIMEOUT_MS));
	print_next_event(destination, id);
	destroy_id(destination, id);
}

static void test_addrinfo(void)
{
	int fd = open_cm(O_NONBLOCK);
	uint32_t id = create_id(fd, RDMA_PS_TCP, UID);

	report_errno("uid 0", WRITE(fd, CMD_WRITE_CM_EVENT, 0, ucm_write_cm_event,
				    .id = create_id(fd, RDMA_PS_TCP, 0), .event = EVENT_USER));
	report_errno("bind", WRITE(fd, RDMA_USER_CM_CMD_BIND_IP, 0, rdma_ucm_bind_ip, 0,
				   parse_ipv4(RXE0_ADDRESS, 0), id));
	report_errno("service",
		     WRITE(fd, CMD_RESOLVE_IB_SERVICE, 0, ucm_resolve_ib_service, .id = id));
	resolve_own_address(fd, id);
	CHECK(is_readable(fd, TIMEOUT_MS));
	for (uint32_t type = EVENT_USER - 1; type <= EVENT_USER + 2; type++) {
		struct ucm_write_cm_event body;

		memset(&body, FILL_BYTE, sizeof(body));
		body.id = id;
		body.event = type;
		report_errno("write event",
			     write_command(fd, CMD_WRITE_CM_EVENT, &body, sizeof(body), 0));
	}
	while (is_readable(fd, 0)) {
		const struct rdma_ucm_event_resp event = print_next_event(fd, id);

		printf("param checksum %#x\n", compute_checksum(&event.param, sizeof(event.param)));
	}
	destroy_id(fd, id);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "framing", test_framing },     { "ids", test_ids },
		{ "queries", test_queries },     { "options", test_options },
		{ "addresses", test_addresses }, { "events", test_events },
		{ "multicast", test_multicast }, { "migration", test_migration },
		{ "addrinfo", test_addrinfo },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
