/* SPDX-License-Identifier: MIT */
/*
 * usage: random-selectors SEED ROUND_COUNT REQUEST_COUNT FOREIGN_QP_NUMBER IFINDEX...
 * Sends random rdma_cm and verbs requests whose addresses, GIDs, interface indexes, ports and QP
 * numbers come from both of the lab's devices. After each round of REQUEST_COUNT requests it waits
 * at the checkpoint "round" with its objects alive. Prints "NAME: SUCCEEDED of SENT" at the end.
 */
#include "../clients/raw.h"
#include "raw-cm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
	ID_COUNT = 4,
	QP_COUNT = 4,
	FIRST_PORT = 7471,
	GSI_QP_NUMBER = 1,
	FIRST_IFINDEX_ARGUMENT = 5,
	QKEY = 0x11111111,
};

/* How far an id has come, as far as the results show. It only guides the choice of requests. */
enum progress {
	CREATED,
	ADDRESS_RESOLVED,
	ROUTE_RESOLVED,
	FINISHED,
};

enum address_family {
	IPV4,
	IPV6,
	INFINIBAND,
};

static struct id_slot {
	uint32_t id;
	uint64_t uid;
	enum address_family family;
	enum progress progress;
	unsigned int pending_event_count;
} slots[ID_COUNT], *slot;

/* The wildcard, the loopback address, and for each device its own address and a neighbor's. */
static const char *const ipv4_addresses[] = { "0.0.0.0",   "127.0.0.1",    "192.0.2.1",
					      "192.0.2.9", "198.51.100.1", "198.51.100.9" };
static const char *const ipv6_addresses[] = {
	"::",
	"::1",
	"2001:db8::1",
	"2001:db8::9",
	"2001:db8:1::1",
	"2001:db8:1::9",
	"fe80::9",
	"fe80::ff:fe00:1",
	"fe80::ff:fe00:101",
};
static const char *const groups[] = { "239.1.1.1", "239.1.1.2", "ff0e::1" };

static uint64_t random_state;
static uint32_t foreign_qp_number;
static char **ifindexes;
static size_t ifindex_count;
static struct nic nic;
static struct ibv_qp *qps[QP_COUNT];

static uint32_t draw_below(uint32_t limit)
{
	return random_next(&random_state) % limit;
}

#define DRAW_FROM(array) ((array)[draw_below(ARRAY_SIZE(array))])

static union ibv_gid draw_gid(void)
{
	return parse_gid(draw_below(2) ? DRAW_FROM(ipv4_addresses) : DRAW_FROM(ipv6_addresses));
}

/* Mostly in the family of the current id, since the kernel refuses a mixture early. */
static struct cm_endpoint draw_endpoint(void)
{
	const enum address_family family = draw_below(16) ? slot->family : draw_below(3);
	const char *address =
		family == IPV4 ? DRAW_FROM(ipv4_addresses) : DRAW_FROM(ipv6_addresses);
	char text[64];

	if (family == IPV6)
		snprintf(text, sizeof(text), "%s%%%s", address,
			 ifindexes[draw_below(ifindex_count)]);
	else
		snprintf(text, sizeof(text), "%s%s", family == INFINIBAND ? "ib:" : "", address);
	return parse_endpoint(text, FIRST_PORT + draw_below(ID_COUNT));
}

static uint32_t draw_qp_number(void)
{
	return draw_below(4)   ? DRAW_FROM(qps)->qp_num
	       : draw_below(2) ? foreign_qp_number
			       : GSI_QP_NUMBER;
}

static struct ibv_ah_attr draw_ah_attr(void)
{
	struct ibv_ah_attr attr = { .grh = { .dgid = draw_gid(), .hop_limit = 64 } };

	attr.grh.sgid_index = draw_below(4);
	attr.is_global = draw_below(16) != 0;
	attr.port_num = draw_below(8) ? PORT_NUM : draw_below(3);
	return attr;
}

static void handle_event(const struct rdma_ucm_event_resp *event)
{
	struct id_slot *owner = &slots[event->uid % ID_COUNT];

	if (event->event == CM_EVENT_CONNECT_REQUEST) {
		(void)cm_accept(event->id, 0, qps[0]->qp_num);
		CHECK(!cm_destroy_id(event->id));
	} else if (event->event < CM_EVENT_CONNECT_REQUEST && event->uid == owner->uid) {
		/* ADDR_RESOLVED, ADDR_ERROR, ROUTE_RESOLVED or ROUTE_ERROR. */
		CHECK(owner->pending_event_count-- > 0);
		if (event->status)
			owner->progress = event->event / 2;
	}
}

static void read_pending_events(const struct id_slot *owner)
{
	while (owner->pending_event_count) {
		const struct rdma_ucm_event_resp event = cm_wait_event();

		handle_event(&event);
	}
}

/* Records a request that an event will answer. One in four is left unread for now. */
static int expect_event(int error, enum progress progress)
{
	const bool read_now = draw_below(4);

	if (error)
		return error;
	slot->progress = progress;
	slot->pending_event_count++;
	if (read_now)
		read_pending_events(slot);
	return 0;
}

static int finish_id(int error)
{
	if (!error)
		slot->progress = FINISHED;
	return error;
}

static int recreate_id(void)
{
	static const uint16_t port_spaces[] = { RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB };
	static const enum address_family families[] = { IPV4, IPV6, IPV6, IPV6, INFINIBAND };
	const uint64_t uid = (slot->uid ? slot->uid : (uint64_t)(slot - slots)) + ID_COUNT;

	CHECK(!slot->uid || !cm_destroy_id(slot->id));
	*slot = (struct id_slot){ .uid = uid, .family = DRAW_FROM(families) };
	slot->id = cm_create_id(DRAW_FROM(port_spaces), uid);
	return 0;
}

static int bind_address(void)
{
	const struct cm_endpoint address = draw_endpoint();

	return cm_bind(slot->id, &address);
}

static int listen_on_id(void)
{
	return finish_id(cm_listen(slot->id));
}

static int resolve_address(void)
{
	const struct cm_endpoint source =
		draw_below(4) ? parse_endpoint("none", 0) : draw_endpoint();
	const struct cm_endpoint destination = draw_endpoint();

	return expect_event(cm_resolve_address(slot->id, &source, &destination), ADDRESS_RESOLVED);
}

static int resolve_route(void)
{
	return expect_event(cm_resolve_route(slot->id), ROUTE_RESOLVED);
}

static int set_path(void)
{
	static const char *const sources[] = { "192.0.2.1", "2001:db8::1", "198.51.100.1",
					       "2001:db8:1::1", "fe80::ff:fe00:101" };
	const union ibv_gid source = parse_gid(DRAW_FROM(sources));

	return expect_event(cm_set_path(slot->id, source, draw_gid()), ROUTE_RESOLVED);
}

static int connect_id(void)
{
	return finish_id(cm_connect(slot->id, draw_qp_number()));
}

static int join_group(void)
{
	const struct cm_endpoint group = parse_endpoint(DRAW_FROM(groups), 0);

	return cm_join_group(slot->id, slot->uid, &group);
}

/* No reply may name another device than the granted one. */
static int query_address(void)
{
	struct rdma_ucm_query_addr_resp response = { 0 };
	const int error = cm_query_address(slot->id, &response);

	CHECK(!response.node_guid ||
	      response.node_guid == ibv_get_device_guid(nic.context->device));
	return error;
}

/* The even elements of `qps` are UC, the odd ones UD. Neither retransmits. */
static void create_qps(void)
{
	for (size_t i = 0; i < QP_COUNT; i++) {
		struct ibv_qp_init_attr attr = { .send_cq = nic.cq,
						 .recv_cq = nic.cq,
						 .cap = { QUEUE_DEPTH, 1, 1, 1, 0 },
						 .qp_type = i % 2 ? IBV_QPT_UD : IBV_QPT_UC };

		CHECK((qps[i] = ibv_create_qp(nic.pd, &attr)));
	}
}

/* Takes `qp` from any state to RTS. A connected QP gets the path in `attr`. */
static int restart_qp(struct ibv_qp *qp, struct ibv_qp_attr attr)
{
	const bool is_datagram = qp->qp_type == IBV_QPT_UD;
	const struct {
		enum ibv_qp_state state;
		int mask;
	} transitions[] = {
		{ IBV_QPS_RESET, 0 },
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					(is_datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS) },
		{ IBV_QPS_RTR,
		  is_datagram ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN },
	};
	int error = 0;

	for (size_t i = 0; !error && i < ARRAY_SIZE(transitions); i++) {
		attr.qp_state = transitions[i].state;
		error = ibv_modify_qp(qp, &attr, IBV_QP_STATE | transitions[i].mask);
	}
	return error;
}

/* Sends an empty message over a random path, and waits for its completion, whatever the status. */
static int send_message(void)
{
	struct ibv_qp *qp = DRAW_FROM(qps);
	struct ibv_qp_attr attr = { .path_mtu = IBV_MTU_1024, .qkey = QKEY };
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *failed_request;

	attr.ah_attr = draw_ah_attr();
	attr.port_num = attr.ah_attr.port_num;
	request.wr.ud.remote_qpn = attr.dest_qp_num = draw_qp_number();
	request.wr.ud.remote_qkey = QKEY;

	const int error = restart_qp(qp, attr);
	if (error)
		return error;
	if (qp->qp_type == IBV_QPT_UD && !(request.wr.ud.ah = ibv_create_ah(nic.pd, &attr.ah_attr)))
		return errno;
	CHECK(!ibv_post_send(qp, &request, &failed_request));
	nic_wait_completion(&nic);
	CHECK(!request.wr.ud.ah || !ibv_destroy_ah(request.wr.ud.ah));
	return 0;
}

static int attach_multicast(void)
{
	struct ibv_qp *qp = DRAW_FROM(qps);
	const union ibv_gid group = parse_gid("ff0e::1");

	return draw_below(2) ? ibv_attach_mcast(qp, &group, 0) : ibv_detach_mcast(qp, &group, 0);
}

/* CREATE_AH by write(), where libibverbs uses the ioctl. The handles stay until the exit. */
static int create_raw_ah(void)
{
	const struct ibv_ah_attr attr = draw_ah_attr();
	struct ib_uverbs_create_ah request = {
		.pd_handle = nic.pd->handle,
		.attr = { .grh.sgid_index = attr.grh.sgid_index,
			  .is_global = attr.is_global,
			  .port_num = attr.port_num },
	};
	struct ib_uverbs_create_ah_resp response;

	memcpy(request.attr.grh.dgid, attr.grh.dgid.raw, sizeof(attr.grh.dgid.raw));
	return command_write(nic.context->cmd_fd,
			     &(struct command){ IB_USER_VERBS_CMD_CREATE_AH, &request,
						sizeof(request), &response, sizeof(response), 0 });
}

/* weights[PROGRESS] is the relative frequency of a request for an id that has come that far. */
static struct request_type {
	const char *name;
	int (*send)(void);
	uint8_t weights[FINISHED + 1];
	unsigned int sent_count, success_count;
} request_types[] = {
	{ .name = "CREATE_ID", recreate_id, { 2, 6, 2, 30 } },
	{ .name = "BIND", bind_address, { 3, 1, 1, 1 } },
	{ .name = "LISTEN", listen_on_id, { 1, 1, 1, 1 } },
	{ .name = "RESOLVE_ADDR", resolve_address, { 30, 1, 1, 1 } },
	{ .name = "RESOLVE_ROUTE", resolve_route, { 1, 6, 1, 1 } },
	{ .name = "SET_OPTION", set_path, { 1, 16, 1, 1 } },
	{ .name = "CONNECT", connect_id, { 1, 1, 30, 1 } },
	{ .name = "JOIN_MCAST", join_group, { 1, 6, 1, 1 } },
	{ .name = "QUERY", query_address, { 1, 2, 1, 1 } },
	{ .name = "POST_SEND", send_message, { 2, 2, 2, 2 } },
	{ .name = "ATTACH_MCAST", attach_multicast, { 1, 1, 1, 1 } },
	{ .name = "CREATE_AH", create_raw_ah, { 1, 1, 1, 1 } },
};

static void send_random_request(void)
{
	struct request_type *type = request_types;
	uint32_t total_weight = 0;

	slot = &DRAW_FROM(slots);
	for (size_t i = 0; i < ARRAY_SIZE(request_types); i++)
		total_weight += request_types[i].weights[slot->progress];
	for (uint32_t value = draw_below(total_weight); value >= type->weights[slot->progress];
	     type++)
		value -= type->weights[slot->progress];
	type->sent_count++;
	type->success_count += type->send() == 0;
}

int main(int argc, char **argv)
{
	unsigned int sent_count = 0, success_count = 0;

	CHECK(argc > FIRST_IFINDEX_ARGUMENT);
	random_state = strtoull(argv[1], NULL, 0);
	foreign_qp_number = strtoul(argv[4], NULL, 0);
	ifindexes = argv + FIRST_IFINDEX_ARGUMENT;
	ifindex_count = argc - FIRST_IFINDEX_ARGUMENT;
	nic_open(&nic, NULL, DEFAULT_GID_INDEX);
	create_qps();
	cm_open();
	for (slot = slots; slot < slots + ID_COUNT; slot++)
		recreate_id();

	for (long round = strtol(argv[2], NULL, 0); round > 0; round--) {
		for (long request = strtol(argv[3], NULL, 0); request > 0; request--)
			send_random_request();
		for (size_t i = 0; i < ID_COUNT; i++)
			read_pending_events(&slots[i]);
		wait_at_checkpoint("round");
	}
	for (size_t i = 0; i < ARRAY_SIZE(request_types); i++) {
		const struct request_type *type = &request_types[i];

		printf("%s: %u of %u\n", type->name, type->success_count, type->sent_count);
		sent_count += type->sent_count;
		success_count += type->success_count;
	}
	printf("total: %u of %u\n", success_count, sent_count);
	return EXIT_SUCCESS;
}
