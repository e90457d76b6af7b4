/* SPDX-License-Identifier: MIT */
/*
 * usage: cm-selectors STEP[=ARGUMENT[,ARGUMENT]]...
 * Sends one raw rdma_cm command for each step, on the most recent id, and prints "STEP: ERRNO". A
 * step that produces an event waits for it and prints its status. The steps are in `steps` below.
 */
#include "raw-cm.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	SERVICE_PORT = 7471,
	UID = 1,
	SOCKADDR_IB_GID_OFFSET = 8,
};

static uint32_t id;

/* Returns `error`, or else the status of the next event that does not concern a connection. */
static int wait_for_status(int error)
{
	const uint32_t first_multicast_event = 12;
	struct rdma_ucm_event_resp event;

	if (error)
		return error;
	do
		event = cm_wait_event();
	while (event.event >= CM_EVENT_CONNECT_REQUEST && event.event < first_multicast_event);
	return -(int32_t)event.status;
}

static uint32_t wait_for_event_id(enum cm_event_type type)
{
	const struct rdma_ucm_event_resp event = cm_wait_event();

	CHECK(event.event == type);
	return event.id;
}

/* Returns the number of a new QP on the device called `name`, or by default on $RDMA_DEVICE. */
static uint32_t create_qp_number(const char *name)
{
	struct nic nic;
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };

	nic.context = open_device(name);
	CHECK((nic.pd = ibv_alloc_pd(nic.context)));
	CHECK((attr.send_cq = attr.recv_cq = ibv_create_cq(nic.context, 1, NULL, NULL, 0)));
	CHECK((nic.qp = ibv_create_qp(nic.pd, &attr)));
	return nic.qp->qp_num;
}

/* id=tcp|udp */
static int create_id(char *const *arguments)
{
	id = cm_create_id(strcmp(arguments[0], "udp") == 0 ? RDMA_PS_UDP : RDMA_PS_TCP, UID);
	return 0;
}

/* bind=ADDRESS */
static int bind_address(char *const *arguments)
{
	const struct cm_endpoint address = parse_endpoint(arguments[0], 0);

	return cm_bind(id, &address);
}

/* listen=ADDRESS */
static int listen_on_address(char *const *arguments)
{
	const struct cm_endpoint address = parse_endpoint(arguments[0], SERVICE_PORT);
	const int error = cm_bind(id, &address);

	return error ? error : cm_listen(id);
}

/* resolve=SOURCE,DESTINATION */
static int resolve_address(char *const *arguments)
{
	const struct cm_endpoint source = parse_endpoint(arguments[0], 0);
	const struct cm_endpoint destination = parse_endpoint(arguments[1], SERVICE_PORT);

	return wait_for_status(cm_resolve_address(id, &source, &destination));
}

static int resolve_route(char *const *arguments)
{
	(void)arguments;
	return wait_for_status(cm_resolve_route(id));
}

/* path=SGID,DGID */
static int set_path(char *const *arguments)
{
	return wait_for_status(cm_set_path(id, parse_gid(arguments[0]), parse_gid(arguments[1])));
}

/* connect[=DEVICE]: with the number of a new QP on DEVICE. */
static int connect_new_qp(char *const *arguments)
{
	return cm_connect(id, create_qp_number(arguments[0]));
}

/* Accepts the request that `connect` sent to this program's listener, and completes both sides. */
static int establish_connection(char *const *arguments)
{
	const uint32_t child_id = wait_for_event_id(CM_EVENT_CONNECT_REQUEST);

	(void)arguments;
	CHECK(!cm_accept(child_id, UID, create_qp_number(NULL)));
	CHECK(!cm_accept(wait_for_event_id(CM_EVENT_CONNECT_RESPONSE), UID, 0));
	CHECK(wait_for_event_id(CM_EVENT_ESTABLISHED) == child_id);
	return 0;
}

/* notify=established|migrated */
static int notify_event(char *const *arguments)
{
	return cm_notify(id, strcmp(arguments[0], "migrated") == 0 ? IBV_EVENT_PATH_MIG
								   : IBV_EVENT_COMM_EST);
}

/* join=GROUP */
static int join_group(char *const *arguments)
{
	const struct cm_endpoint group = parse_endpoint(arguments[0], 0);

	return wait_for_status(cm_join_group(id, UID, &group));
}

/* Prints the source GID of an AF_IB id. */
static int print_source_gid(char *const *arguments)
{
	struct rdma_ucm_query_addr_resp response = { 0 };
	const uint8_t *source = (const uint8_t *)&response.src_addr;
	const int error = cm_query_address(id, &response);
	char text[INET6_ADDRSTRLEN];

	(void)arguments;
	printf("source GID %s\n",
	       inet_ntop(AF_INET6, source + SOCKADDR_IB_GID_OFFSET, text, sizeof(text)));
	return error;
}

/* checkpoint=NAME */
static int wait_for_suite(char *const *arguments)
{
	wait_at_checkpoint(arguments[0]);
	return 0;
}

static const struct step {
	const char *name;
	size_t min_argument_count;
	int (*run)(char *const *arguments);
} steps[] = {
	{ "id", 1, create_id },
	{ "bind", 1, bind_address },
	{ "listen", 1, listen_on_address },
	{ "resolve", 2, resolve_address },
	{ "route", 0, resolve_route },
	{ "path", 2, set_path },
	{ "connect", 0, connect_new_qp },
	{ "establish", 0, establish_connection },
	{ "notify", 1, notify_event },
	{ "join", 1, join_group },
	{ "source", 0, print_source_gid },
	{ "checkpoint", 1, wait_for_suite },
};

static void run_step(const char *text)
{
	char *name = strdup(text);
	char *remainder = name;
	char *arguments[2];
	size_t index = 0;

	CHECK(name);
	strsep(&remainder, "=");
	arguments[0] = strsep(&remainder, ",");
	arguments[1] = remainder;
	while (index < ARRAY_SIZE(steps) && strcmp(steps[index].name, name) != 0)
		index++;
	CHECK(index < ARRAY_SIZE(steps));
	CHECK(!steps[index].min_argument_count || arguments[steps[index].min_argument_count - 1]);
	report_errno(text, steps[index].run(arguments));
	free(name);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	cm_open();
	for (int i = 1; i < argc; i++)
		run_step(argv[i]);
	return EXIT_SUCCESS;
}
