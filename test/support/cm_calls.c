/* SPDX-License-Identifier: MIT */
/* Builds rdma_cm commands in a task's scratch memory, and writes them. */
#include "support/cm_calls.h"

#include <arpa/inet.h>
#include <endian.h>

enum {
	OPTION_VALUE_OFFSET = PAGE,
	RESPONSE_OFFSET = 2 * PAGE,
	TIMEOUT_MS = 2000
};

uint64_t cm_get_response_address(const struct channel *channel)
{
	return channel->task->scratch + RESPONSE_OFFSET;
}

int cm_write(const struct channel *channel, uint32_t command, const void *body, uint16_t body_size,
	     void *response, uint16_t response_size)
{
	struct task *task = channel->task;
	const struct rdma_ucm_cmd_hdr header = { command, body_size, response_size };
	const int64_t length = (int64_t)sizeof(header) + body_size;

	memcpy(task->scratch_view, &header, sizeof(header));
	memcpy(task->scratch_view + sizeof(header), body, body_size);

	const int64_t result = rdmaproxy_write(channel->file, task, task->scratch, length);

	if (result < 0)
		return (int)result;
	fake_require(result == length, "rdma_cm command %u: short write", command);
	if (response)
		memcpy(response, task->scratch_view + RESPONSE_OFFSET, response_size);
	return 0;
}

union cm_sockaddr cm_parse_sockaddr(const char *text, uint16_t port)
{
	static const char ib_prefix[] = "ib:";
	union cm_sockaddr address = { 0 };
	void *bytes = &address.in6.sin6_addr;

	if (!text)
		return address;
	if (strncmp(text, ib_prefix, strlen(ib_prefix)) == 0) {
		address.family = AF_IB;
		address.ib.service_id = htobe64(port);
		address.ib.service_id_mask = htobe64(UINT16_MAX);
		bytes = &address.ib.gid;
		text += strlen(ib_prefix);
	} else {
		address.family = strchr(text, ':') ? AF_INET6 : AF_INET;
		address.in.sin_port = htons(port);
		if (address.family == AF_INET)
			bytes = &address.in.sin_addr;
	}
	fake_require(inet_pton(address.family == AF_INET ? AF_INET : AF_INET6, text, bytes) == 1,
		     "'%s' is not an address", text);
	return address;
}

static uint16_t get_sockaddr_size(const union cm_sockaddr *address)
{
	if (address->family == AF_IB)
		return sizeof(address->ib);
	if (address->family == AF_INET6)
		return sizeof(address->in6);
	return address->family == AF_INET ? sizeof(address->in) : 0;
}

/* Writes a command whose response is one integer, and returns that integer. */
static int write_for_integer(const struct channel *channel, uint32_t command, const void *body,
			     uint16_t body_size)
{
	int32_t value = 0;
	const int error = cm_write(channel, command, body, body_size, &value, sizeof(value));

	return error ? error : value;
}

int cm_create(const struct channel *channel, uint16_t port_space, uint64_t uid)
{
	const struct rdma_ucm_create_id body = { .uid = uid,
						 .response = cm_get_response_address(channel),
						 .ps = port_space };

	return write_for_integer(channel, RDMA_USER_CM_CMD_CREATE_ID, &body, sizeof(body));
}

int cm_join(const struct channel *channel, uint32_t id, const char *group_address, uint64_t uid)
{
	const union cm_sockaddr address = cm_parse_sockaddr(group_address, 0);
	const struct rdma_ucm_join_mcast body = { .response = cm_get_response_address(channel),
						  .uid = uid,
						  .id = id,
						  .addr_size = get_sockaddr_size(&address),
						  .addr = address.storage };

	return write_for_integer(channel, RDMA_USER_CM_CMD_JOIN_MCAST, &body, sizeof(body));
}

static int destroy_object(const struct channel *channel, uint32_t command, uint32_t handle)
{
	const struct rdma_ucm_destroy_id body = { .response = cm_get_response_address(channel),
						  .id = handle };

	return write_for_integer(channel, command, &body, sizeof(body));
}

int cm_destroy(const struct channel *channel, uint32_t id)
{
	return destroy_object(channel, RDMA_USER_CM_CMD_DESTROY_ID, id);
}

int cm_leave(const struct channel *channel, uint32_t group)
{
	return destroy_object(channel, RDMA_USER_CM_CMD_LEAVE_MCAST, group);
}

int cm_migrate(const struct channel *destination, uint32_t id, int32_t source_fd)
{
	const struct rdma_ucm_migrate_id body = { .response = cm_get_response_address(destination),
						  .id = id,
						  .fd = source_fd };

	return write_for_integer(destination, RDMA_USER_CM_CMD_MIGRATE_ID, &body, sizeof(body));
}

int cm_bind(const struct channel *channel, uint32_t id, const char *address, uint16_t port)
{
	const union cm_sockaddr source = cm_parse_sockaddr(address, port);

	return CM_WRITE(channel, RDMA_USER_CM_CMD_BIND,
			(struct rdma_ucm_bind){ .id = id,
						.addr_size = get_sockaddr_size(&source),
						.addr = source.storage });
}

int cm_resolve(const struct channel *channel, uint32_t id, const char *source,
	       const char *destination)
{
	const union cm_sockaddr src_addr = cm_parse_sockaddr(source, 0);
	const union cm_sockaddr dst_addr = cm_parse_sockaddr(destination, 0);

	return CM_WRITE(channel, RDMA_USER_CM_CMD_RESOLVE_ADDR,
			(struct rdma_ucm_resolve_addr){ .id = id,
							.timeout_ms = TIMEOUT_MS,
							.src_size = get_sockaddr_size(&src_addr),
							.dst_size = get_sockaddr_size(&dst_addr),
							.src_addr = src_addr.storage,
							.dst_addr = dst_addr.storage });
}

int cm_resolve_route(const struct channel *channel, uint32_t id)
{
	return CM_WRITE(channel, RDMA_USER_CM_CMD_RESOLVE_ROUTE,
			(struct rdma_ucm_resolve_route){ .id = id, .timeout_ms = TIMEOUT_MS });
}

int cm_listen(const struct channel *channel, uint32_t id)
{
	return CM_WRITE(channel, RDMA_USER_CM_CMD_LISTEN, (struct rdma_ucm_listen){ .id = id });
}

int cm_connect(const struct channel *channel, uint32_t id, uint32_t qp_number)
{
	return CM_WRITE(channel, RDMA_USER_CM_CMD_CONNECT,
			(struct rdma_ucm_connect){
				.conn_param = { .qp_num = qp_number, .valid = 1 }, .id = id });
}

int cm_accept(const struct channel *channel, uint32_t id, uint32_t qp_number, uint64_t uid)
{
	return CM_WRITE(channel, RDMA_USER_CM_CMD_ACCEPT,
			(struct rdma_ucm_accept){ .uid = uid,
						  .conn_param = { .qp_num = qp_number, .valid = 1 },
						  .id = id });
}

int cm_notify(const struct channel *channel, uint32_t id, uint32_t event)
{
	return CM_WRITE(channel, RDMA_USER_CM_CMD_NOTIFY,
			(struct rdma_ucm_notify){ .id = id, .event = event });
}

int cm_query_addr(const struct channel *channel, uint32_t id,
		  struct rdma_ucm_query_addr_resp *response)
{
	return CM_TRANSACT(channel, RDMA_USER_CM_CMD_QUERY, response, sizeof(*response),
			   (struct rdma_ucm_query){ .response = cm_get_response_address(channel),
						    .id = id,
						    .option = RDMA_USER_CM_QUERY_ADDR });
}

int cm_set_option(const struct channel *channel, uint32_t id, uint32_t level, uint32_t name,
		  const void *value, uint32_t length)
{
	const uint64_t optval = channel->task->scratch + OPTION_VALUE_OFFSET;

	memcpy(channel->task->scratch_view + OPTION_VALUE_OFFSET, value, length);
	return CM_WRITE(channel, RDMA_USER_CM_CMD_SET_OPTION,
			(struct rdma_ucm_set_option){ optval, id, level, name, length });
}

int cm_write_event(const struct channel *channel, uint32_t id, uint32_t type, uint64_t arg)
{
	return CM_WRITE(channel, CM_CMD_WRITE_CM_EVENT,
			(struct cm_write_cm_event){ .id = id, .event = type, .param.arg = arg });
}

struct ib_path_rec_data cm_make_path(const char *source_gid, const char *destination_gid,
				     uint8_t hop_limit)
{
	const struct in6_addr sgid = cm_parse_sockaddr(source_gid, 0).in6.sin6_addr;
	const struct in6_addr dgid = cm_parse_sockaddr(destination_gid, 0).in6.sin6_addr;
	struct ib_path_rec_data path = { .flags = CM_PATH_FLAGS_PRIMARY };
	uint8_t *record = (uint8_t *)path.path_rec;

	memcpy(record + CM_PATH_SGID_OFFSET, &sgid, sizeof(sgid));
	memcpy(record + CM_PATH_DGID_OFFSET, &dgid, sizeof(dgid));
	record[CM_PATH_HOP_LIMIT_OFFSET] = hop_limit;
	return path;
}

int cm_set_path(const struct channel *channel, uint32_t id, struct ib_path_rec_data path)
{
	return cm_set_option(channel, id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &path, sizeof(path));
}

int cm_get_event(const struct channel *channel, struct rdma_ucm_event_resp *event)
{
	const int error =
		CM_TRANSACT(channel, RDMA_USER_CM_CMD_GET_EVENT, event, sizeof(*event),
			    (struct rdma_ucm_get_event){ cm_get_response_address(channel) });

	return error ? error : (int)event->event;
}
