/* SPDX-License-Identifier: MIT */
/* The commands that raw-cm.h describes. */
#include "raw-cm.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <infiniband/sa.h>
#include <poll.h>
#include <rdma/ib_user_sa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	RESOLVE_TIMEOUT_MS = 200,
	EVENT_TIMEOUT_MS = 60000,
	DEFAULT_PKEY = 0xffff,
};

/* struct sockaddr_ib, whose header conflicts with the kernel's rdma_user_cm.h. */
struct ib_socket_address {
	uint16_t family;
	__be16 pkey;
	__be32 flow_info;
	union ibv_gid gid;
	__be64 service_id;
	__be64 service_mask;
	uint64_t scope_id;
};

#define SEND_COMMAND(name, body, response_size) \
	send_command(RDMA_USER_CM_CMD_##name, &(body), sizeof(body), response_size)

static int cm_fd = -1;

union ibv_gid parse_gid(const char *text)
{
	char mapped[sizeof("::ffff:") + INET6_ADDRSTRLEN];
	union ibv_gid gid;

	snprintf(mapped, sizeof(mapped), "%s%s", strchr(text, ':') ? "" : "::ffff:", text);
	CHECK(inet_pton(AF_INET6, mapped, &gid) == 1);
	return gid;
}

static struct cm_endpoint make_endpoint(const void *address, uint16_t size)
{
	struct cm_endpoint endpoint = { .size = size };

	memcpy(&endpoint.storage, address, size);
	return endpoint;
}

struct cm_endpoint parse_endpoint(const char *text, uint16_t port)
{
	struct sockaddr_in ipv4 = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct sockaddr_in6 ipv6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	const int host_length = strcspn(text, "%");
	char host[INET6_ADDRSTRLEN];

	if (strcmp(text, "none") == 0)
		return (struct cm_endpoint){ .size = 0 };
	if (strncmp(text, "ib:", strlen("ib:")) == 0) {
		const struct ib_socket_address ib = {
			.family = AF_IB,
			.pkey = htons(DEFAULT_PKEY),
			.gid = parse_gid(text + strlen("ib:")),
			.service_id = htobe64((uint64_t)RDMA_PS_TCP << 16 | port),
			.service_mask = UINT64_MAX,
		};

		return make_endpoint(&ib, sizeof(ib));
	}
	if (inet_pton(AF_INET, text, &ipv4.sin_addr) == 1)
		return make_endpoint(&ipv4, sizeof(ipv4));
	snprintf(host, sizeof(host), "%.*s", host_length, text);
	CHECK(inet_pton(AF_INET6, host, &ipv6.sin6_addr) == 1);
	if (text[host_length])
		ipv6.sin6_scope_id = strtoul(text + host_length + 1, NULL, 10);
	return make_endpoint(&ipv6, sizeof(ipv6));
}

void cm_open(void)
{
	cm_fd = open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	CHECK(cm_fd >= 0);
}

static int send_command(uint32_t command, const void *body, uint16_t body_size,
			uint16_t response_size)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		uint8_t body[512];
	} message = { .header = { .cmd = command, .in = body_size, .out = response_size } };

	CHECK(body_size <= sizeof(message.body));
	memcpy(message.body, body, body_size);
	return write(cm_fd, &message, sizeof(message.header) + body_size) < 0 ? errno : 0;
}

struct rdma_ucm_event_resp cm_wait_event(void)
{
	struct rdma_ucm_event_resp event = { 0 };
	const struct rdma_ucm_get_event request = { .response = (uintptr_t)&event };
	struct pollfd readable = { .fd = cm_fd, .events = POLLIN };
	int error;

	while ((error = SEND_COMMAND(GET_EVENT, request, sizeof(event))) == EAGAIN)
		CHECK(poll(&readable, 1, EVENT_TIMEOUT_MS) == 1);
	CHECK(!error);
	return event;
}

uint32_t cm_create_id(uint16_t port_space, uint64_t uid)
{
	struct rdma_ucm_create_id_resp response = { 0 };
	const struct rdma_ucm_create_id request = { .uid = uid,
						    .response = (uintptr_t)&response,
						    .ps = port_space,
						    .qp_type = IBV_QPT_RC };

	CHECK(!SEND_COMMAND(CREATE_ID, request, sizeof(response)));
	return response.id;
}

int cm_destroy_id(uint32_t id)
{
	struct rdma_ucm_destroy_id_resp response;
	const struct rdma_ucm_destroy_id request = { .response = (uintptr_t)&response, .id = id };

	return SEND_COMMAND(DESTROY_ID, request, sizeof(response));
}

int cm_bind(uint32_t id, const struct cm_endpoint *address)
{
	struct rdma_ucm_bind request = { .id = id, .addr_size = address->size };

	memcpy(&request.addr, &address->storage, address->size);
	return SEND_COMMAND(BIND, request, 0);
}

int cm_listen(uint32_t id)
{
	const struct rdma_ucm_listen request = { .id = id, .backlog = QUEUE_DEPTH };

	return SEND_COMMAND(LISTEN, request, 0);
}

int cm_resolve_address(uint32_t id, const struct cm_endpoint *source,
		       const struct cm_endpoint *destination)
{
	struct rdma_ucm_resolve_addr request = { .id = id,
						 .timeout_ms = RESOLVE_TIMEOUT_MS,
						 .src_size = source->size,
						 .dst_size = destination->size };

	memcpy(&request.src_addr, &source->storage, source->size);
	memcpy(&request.dst_addr, &destination->storage, destination->size);
	return SEND_COMMAND(RESOLVE_ADDR, request, 0);
}

int cm_resolve_route(uint32_t id)
{
	const struct rdma_ucm_resolve_route request = { .id = id,
							.timeout_ms = RESOLVE_TIMEOUT_MS };

	return SEND_COMMAND(RESOLVE_ROUTE, request, 0);
}

int cm_set_path(uint32_t id, union ibv_gid source, union ibv_gid destination)
{
	const uint8_t exactly = 2 << 6; /* the selector in the top bits of MTU, rate and lifetime */
	const struct ibv_path_record record = {
		.dgid = destination,
		.sgid = source,
		.flowlabel_hoplimit = htonl(64),
		.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
		.pkey = htons(DEFAULT_PKEY),
		.mtu = exactly | IBV_MTU_1024,
		.rate = exactly | IBV_RATE_10_GBPS,
		.packetlifetime = exactly | 16,
	};
	struct ib_path_rec_data path = { .flags = IB_PATH_GMP | IB_PATH_PRIMARY |
						  IB_PATH_BIDIRECTIONAL };
	const struct rdma_ucm_set_option request = { .optval = (uintptr_t)&path,
						     .id = id,
						     .level = RDMA_OPTION_IB,
						     .optname = RDMA_OPTION_IB_PATH,
						     .optlen = sizeof(path) };

	memcpy(path.path_rec, &record, sizeof(path.path_rec));
	return SEND_COMMAND(SET_OPTION, request, 0);
}

int cm_connect(uint32_t id, uint32_t qp_number)
{
	const struct rdma_ucm_connect request = { .conn_param = { .qp_num = qp_number, .valid = 1 },
						  .id = id };

	return SEND_COMMAND(CONNECT, request, 0);
}

int cm_accept(uint32_t id, uint64_t uid, uint32_t qp_number)
{
	const struct rdma_ucm_accept request = {
		.uid = uid, .conn_param = { .qp_num = qp_number, .valid = qp_number != 0 }, .id = id
	};

	return SEND_COMMAND(ACCEPT, request, 0);
}

int cm_notify(uint32_t id, uint32_t event)
{
	const struct rdma_ucm_notify request = { .id = id, .event = event };

	return SEND_COMMAND(NOTIFY, request, 0);
}

int cm_join_group(uint32_t id, uint64_t uid, const struct cm_endpoint *group)
{
	struct rdma_ucm_create_id_resp response;
	struct rdma_ucm_join_mcast request = {
		.response = (uintptr_t)&response, .uid = uid, .id = id, .addr_size = group->size
	};

	memcpy(&request.addr, &group->storage, group->size);
	return SEND_COMMAND(JOIN_MCAST, request, sizeof(response));
}

int cm_query_address(uint32_t id, struct rdma_ucm_query_addr_resp *response)
{
	const struct rdma_ucm_query request = { .response = (uintptr_t)response,
						.id = id,
						.option = RDMA_USER_CM_QUERY_ADDR };

	return SEND_COMMAND(QUERY, request, sizeof(*response));
}
