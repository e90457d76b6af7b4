/* SPDX-License-Identifier: MIT */
/*
 * Runs the steps on its command line, such as `bind=192.0.2.1 listen accept`, on one librdmacm id,
 * and prints the result of each. A failed call does not stop the later steps.
 */
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../clients/client.h"

enum {
	TIMEOUT_MS = 60000,
	BACKLOG = 8,
	RETRY_COUNT = 7
};

static const char private_data[] = "hello";
static struct rdma_event_channel *channel;
static struct rdma_cm_id *id;
static const char *port = "7471";
static const char *source;

static int parse_integer(const char *text)
{
	return (int)strtol(text, NULL, 0);
}

static struct sockaddr *parse_address(struct sockaddr_storage *address, const char *host,
				      const char *service)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST };
	struct addrinfo *result;

	if (!host)
		return NULL;
	CHECK(getaddrinfo(host, service, &hints, &result) == 0);
	memcpy(address, result->ai_addr, result->ai_addrlen);
	freeaddrinfo(result);
	return (struct sockaddr *)address;
}

static void print_binding(const char *label, struct rdma_cm_id *cm_id)
{
	char host[NI_MAXHOST];

	CHECK(getnameinfo(rdma_get_local_addr(cm_id), sizeof(struct sockaddr_in6), host,
			  sizeof(host), NULL, 0, NI_NUMERICHOST) == 0);
	printf("%s: %s on %s\n", label, host, cm_id->verbs ? cm_id->verbs->device->name : "any");
}

/* Waits for an event and returns its id. Prints the event unless its type is `expected`. */
static struct rdma_cm_id *read_event(enum rdma_cm_event_type expected, bool *is_expected)
{
	struct rdma_cm_event *event;

	CHECK(rdma_get_cm_event(channel, &event) == 0);

	struct rdma_cm_id *event_id = event->id;
	const struct rdma_conn_param *peer = &event->param.conn;

	*is_expected = event->event == expected;
	if (!*is_expected && event->status > 0)
		printf("event: %s reason %d\n", rdma_event_str(event->event), event->status);
	else if (!*is_expected)
		printf("event: %s %s\n", rdma_event_str(event->event),
		       get_error_name(-event->status));
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		CHECK(peer->private_data_len >= sizeof(private_data) &&
		      strcmp(peer->private_data, private_data) == 0);
	CHECK(rdma_ack_cm_event(event) == 0);
	return event_id;
}

static struct rdma_cm_id *expect_event(enum rdma_cm_event_type expected)
{
	bool is_expected;
	struct rdma_cm_id *event_id = read_event(expected, &is_expected);

	CHECK(is_expected);
	return event_id;
}

/* Prints the result of a call, or of the event that completes it. Returns true on success. */
static bool report_completion(const char *label, int result, enum rdma_cm_event_type expected)
{
	bool is_expected = false;

	if (result == 0)
		read_event(expected, &is_expected);
	if (result != 0 || is_expected)
		report_call(label, result);
	return is_expected;
}

/* Creates the id's QP, and returns `param` filled in for a connect or accept. */
static struct rdma_conn_param *create_qp(struct rdma_cm_id *cm_id, struct rdma_conn_param *param)
{
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC };

	CHECK(rdma_create_qp(cm_id, NULL, &attr) == 0);
	*param = (struct rdma_conn_param){ .private_data = private_data,
					   .private_data_len = sizeof(private_data),
					   .retry_count = RETRY_COUNT };
	return param;
}

static void destroy_id(struct rdma_cm_id *cm_id)
{
	if (cm_id->qp)
		rdma_destroy_qp(cm_id);
	CHECK(rdma_destroy_id(cm_id) == 0);
}

static void set_port(const char *value)
{
	port = value;
}

static void set_source(const char *value)
{
	source = value;
}

static void replace_id(const char *port_space)
{
	if (id)
		destroy_id(id);
	CHECK(rdma_create_id(channel, &id, NULL,
			     strcmp(port_space, "udp") ? RDMA_PS_TCP : RDMA_PS_UDP) == 0);
}

static void set_afonly(const char *value)
{
	int flag = parse_integer(value);

	CHECK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &flag, sizeof(flag)) == 0);
}

static void bind_address(const char *host)
{
	struct sockaddr_storage address;

	report_call("bind", rdma_bind_addr(id, parse_address(&address, host, port)));
}

static void resolve_address(const char *host)
{
	struct sockaddr_storage src_addr;
	struct sockaddr_storage dst_addr;

	if (report_completion("resolve",
			      rdma_resolve_addr(id, parse_address(&src_addr, source, "0"),
						parse_address(&dst_addr, host, port), TIMEOUT_MS),
			      RDMA_CM_EVENT_ADDR_RESOLVED))
		print_binding("source", id);
}

static void resolve_route(const char *unused)
{
	(void)unused;
	report_completion("route", rdma_resolve_route(id, TIMEOUT_MS),
			  RDMA_CM_EVENT_ROUTE_RESOLVED);
}

/* Unless `qp_number` is empty, it states that number and creates no QP. */
static void connect_id(const char *qp_number)
{
	struct rdma_conn_param param = { .qp_num = parse_integer(qp_number) };

	report_completion("connect", rdma_connect(id, *qp_number ? &param : create_qp(id, &param)),
			  RDMA_CM_EVENT_ESTABLISHED);
}

static void listen_on_id(const char *unused)
{
	(void)unused;
	report_call("listen", rdma_listen(id, BACKLOG));
}

static void wait_for_request(const char *unused)
{
	(void)unused;
	print_binding("request", expect_event(RDMA_CM_EVENT_CONNECT_REQUEST));
}

/* Accepts one connection, and waits until the peer disconnects. */
static void accept_connection(const char *unused)
{
	struct rdma_cm_id *child = expect_event(RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_conn_param param;

	(void)unused;
	print_binding("accept", child);
	CHECK(rdma_accept(child, create_qp(child, &param)) == 0);
	expect_event(RDMA_CM_EVENT_ESTABLISHED);
	expect_event(RDMA_CM_EVENT_DISCONNECTED);
	destroy_id(child);
}

static void join_group(const char *group)
{
	struct sockaddr_storage address;

	report_completion("join",
			  rdma_join_multicast(id, parse_address(&address, group, "0"), NULL),
			  RDMA_CM_EVENT_MULTICAST_JOIN);
}

static void leave_group(const char *group)
{
	struct sockaddr_storage address;

	report_call("leave", rdma_leave_multicast(id, parse_address(&address, group, "0")));
}

/* Connects a new id to the listener `id`. Returns it, and the accepted id in *child. */
static struct rdma_cm_id *connect_to_self(struct rdma_cm_id **child)
{
	struct rdma_conn_param param;
	struct rdma_cm_id *active;

	CHECK(rdma_create_id(channel, &active, NULL, RDMA_PS_TCP) == 0);
	CHECK(rdma_resolve_addr(active, NULL, rdma_get_local_addr(id), TIMEOUT_MS) == 0);
	expect_event(RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(rdma_resolve_route(active, TIMEOUT_MS) == 0);
	expect_event(RDMA_CM_EVENT_ROUTE_RESOLVED);
	CHECK(rdma_connect(active, create_qp(active, &param)) == 0);
	*child = expect_event(RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(rdma_accept(*child, create_qp(*child, &param)) == 0);
	CHECK(expect_event(RDMA_CM_EVENT_ESTABLISHED) == active);
	CHECK(expect_event(RDMA_CM_EVENT_ESTABLISHED) == *child);
	return active;
}

static void keep_self_connection(const char *unused)
{
	struct rdma_cm_id *child;

	(void)unused;
	connect_to_self(&child);
}

static void repeat_self_connection(const char *count)
{
	for (int i = 0; i < parse_integer(count); i++) {
		struct rdma_cm_id *child;
		struct rdma_cm_id *active = connect_to_self(&child);

		CHECK(rdma_disconnect(active) == 0);
		CHECK(expect_event(RDMA_CM_EVENT_DISCONNECTED) == child);
		CHECK(rdma_disconnect(child) == 0);
		CHECK(expect_event(RDMA_CM_EVENT_DISCONNECTED) == active);
		destroy_id(child);
		destroy_id(active);
	}
	printf("repeat: %s\n", count);
}

static void wait_for_removal(const char *unused)
{
	(void)unused;
	CHECK(expect_event(RDMA_CM_EVENT_DEVICE_REMOVAL) == id);
}

static void run_shell_command(const char *command)
{
	CHECK(system(command) == 0);
}

static const struct {
	const char *name;
	void (*run)(const char *value);
} steps[] = {
	{ "port", set_port },
	{ "from", set_source },
	{ "new", replace_id },
	{ "afonly", set_afonly },
	{ "bind", bind_address },
	{ "resolve", resolve_address },
	{ "route", resolve_route },
	{ "connect", connect_id },
	{ "listen", listen_on_id },
	{ "request", wait_for_request },
	{ "accept", accept_connection },
	{ "join", join_group },
	{ "leave", leave_group },
	{ "self", keep_self_connection },
	{ "repeat", repeat_self_connection },
	{ "run", run_shell_command },
	{ "removal", wait_for_removal },
	{ "checkpoint", wait_at_checkpoint },
};

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
	channel = rdma_create_event_channel();
	CHECK(channel);
	replace_id("tcp");
	for (int i = 1; i < argc; i++) {
		char *value = argv[i];
		const char *name = strsep(&value, "=");
		size_t step = 0;

		while (step < ARRAY_SIZE(steps) && strcmp(steps[step].name, name) != 0)
			step++;
		CHECK(step < ARRAY_SIZE(steps));
		steps[step].run(value ? value : "");
	}
	destroy_id(id);
	puts("destroy: ok");
	return 0;
}
