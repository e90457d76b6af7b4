/* SPDX-License-Identifier: MIT */
/* A model of the commands of ucma.c, with the checks that fake_cm.h lists. */
#include "fakes/fake_cm.h"

#include <endian.h>
#include <stdlib.h>

#include "cm/cm_types.h"
#include "fakes/fake_cma.h"

enum {
	QKEY_PRIVILEGE_SHIFT = 31
};

/* The library sends BIND and RESOLVE_ADDR in place of BIND_IP and RESOLVE_IP. */
union fake_cm_body {
	struct rdma_ucm_create_id create_id;
	struct rdma_ucm_destroy_id destroy_id;
	struct rdma_ucm_bind bind;
	struct rdma_ucm_resolve_addr resolve_addr;
	struct cm_resolve_ib_service resolve_ib_service;
	struct rdma_ucm_query query;
	struct rdma_ucm_connect connect;
	struct rdma_ucm_accept accept;
	struct rdma_ucm_init_qp_attr init_qp_attr;
	struct rdma_ucm_get_event get_event;
	struct rdma_ucm_set_option set_option;
	struct rdma_ucm_notify notify;
	struct rdma_ucm_join_ip_mcast join_ip_mcast;
	struct rdma_ucm_join_mcast join_mcast;
	struct rdma_ucm_migrate_id migrate_id;
};

#define SIZE_AND_ID_OFFSET(tag) sizeof(struct tag), offsetof(struct tag, id)

static const struct {
	uint16_t size;
	uint16_t id_offset;
	bool needs_device;
} commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { sizeof(struct rdma_ucm_create_id), 0, false },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { SIZE_AND_ID_OFFSET(rdma_ucm_destroy_id), false },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { SIZE_AND_ID_OFFSET(rdma_ucm_resolve_route), true },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { SIZE_AND_ID_OFFSET(rdma_ucm_query), false },
	[RDMA_USER_CM_CMD_CONNECT] = { SIZE_AND_ID_OFFSET(rdma_ucm_connect), true },
	[RDMA_USER_CM_CMD_LISTEN] = { SIZE_AND_ID_OFFSET(rdma_ucm_listen), false },
	[RDMA_USER_CM_CMD_ACCEPT] = { SIZE_AND_ID_OFFSET(rdma_ucm_accept), true },
	[RDMA_USER_CM_CMD_REJECT] = { SIZE_AND_ID_OFFSET(rdma_ucm_reject), true },
	[RDMA_USER_CM_CMD_DISCONNECT] = { SIZE_AND_ID_OFFSET(rdma_ucm_disconnect), true },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { SIZE_AND_ID_OFFSET(rdma_ucm_init_qp_attr), true },
	[RDMA_USER_CM_CMD_GET_EVENT] = { sizeof(struct rdma_ucm_get_event), 0, false },
	[RDMA_USER_CM_CMD_SET_OPTION] = { SIZE_AND_ID_OFFSET(rdma_ucm_set_option), false },
	[RDMA_USER_CM_CMD_NOTIFY] = { SIZE_AND_ID_OFFSET(rdma_ucm_notify), true },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { SIZE_AND_ID_OFFSET(rdma_ucm_join_ip_mcast), true },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { SIZE_AND_ID_OFFSET(rdma_ucm_destroy_id), false },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { SIZE_AND_ID_OFFSET(rdma_ucm_migrate_id), false },
	[RDMA_USER_CM_CMD_QUERY] = { SIZE_AND_ID_OFFSET(rdma_ucm_query), false },
	[RDMA_USER_CM_CMD_BIND] = { SIZE_AND_ID_OFFSET(rdma_ucm_bind), false },
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = { SIZE_AND_ID_OFFSET(rdma_ucm_resolve_addr), false },
	[RDMA_USER_CM_CMD_JOIN_MCAST] = { SIZE_AND_ID_OFFSET(rdma_ucm_join_mcast), true },
	[CM_CMD_RESOLVE_IB_SERVICE] = { SIZE_AND_ID_OFFSET(cm_resolve_ib_service), true },
};

/* Copies as much of a response of `size` bytes as fits in the caller's `out_size`. */
static int write_response(uint64_t address, uint16_t out_size, const void *response,
			  size_t min_size, size_t size)
{
	void *buffer = (void *)(uintptr_t)address;

	if (out_size < min_size)
		return -ENOSPC;
	fake_check_staging(buffer, MIN(out_size, size));
	memcpy(buffer, response, MIN(out_size, size));
	return 0;
}

static int write_integer_response(uint64_t address, uint32_t value)
{
	return write_response(address, sizeof(value), &value, sizeof(value), sizeof(value));
}

static int resolve_ib_service(struct fake_cm_id *id)
{
	if (id->state != FAKE_CM_BOUND)
		return -EINVAL;
	if (!fake_cm.is_infiniband)
		return -EOPNOTSUPP;
	fake_require(!id->fd->guest->config.peers, "a service record bypasses the peer policy");
	id->has_services = true;
	return fake_cm_enter_state(id, FAKE_CM_ADDR_RESOLVED, CM_EVENT_ADDRINFO_RESOLVED);
}

static int query_services(const struct fake_cm_id *id, uint64_t address, uint16_t out_size)
{
	struct cm_query_ib_service_resp *response = (void *)(uintptr_t)address;
	const size_t capacity = (out_size - sizeof(*response)) / CM_SERVICE_RECORD_SIZE;

	if (fake_cm.is_linux_6_12)
		return -ENOSYS;
	if (!id->has_services)
		return -ENODATA;
	fake_check_staging(response, out_size);
	for (size_t i = 0; i < MIN(capacity, FAKE_CM_SERVICE_COUNT); i++) {
		response->num_service_recs = FAKE_CM_SERVICE_COUNT;
		memset(response->recs[i], (int)i, CM_SERVICE_RECORD_SIZE);
	}
	return 0;
}

static int handle_query(const struct fake_cm_id *id, const struct rdma_ucm_query *body,
			uint16_t out_size)
{
	struct rdma_ucm_query_addr_resp response = { .src_addr = id->source.storage,
						     .dst_addr = id->destination.storage };
	const uint32_t paths[2 + sizeof(struct ib_path_rec_data) / sizeof(uint32_t)] = {
		id->state == FAKE_CM_ROUTE_RESOLVED
	};

	if (body->option == CM_QUERY_IB_SERVICE)
		return query_services(id, body->response, out_size);
	if (body->option == RDMA_USER_CM_QUERY_PATH)
		return write_response(body->response, out_size, paths, 0, sizeof(paths));
	if (id->device != FAKE_CM_NO_DEVICE) {
		response.node_guid = htobe64(fixture_get_guid(id->device));
		response.ibdev_index = id->device + 1;
		response.port_num = 1;
	}
	return write_response(body->response, out_size, &response,
			      offsetof(struct rdma_ucm_query_addr_resp, ibdev_index),
			      sizeof(response));
}

/* Without sgid_attr, the kernel looks up the source GID on every device and in every namespace. */
static void require_gid_entry(const struct fake_cm_id *id)
{
	fake_require(id->has_gid_entry || fake_cm.is_infiniband,
		     "id %u uses RoCE with no GID entry", id->handle);
}

static int resolve_route(struct fake_cm_id *id)
{
	require_gid_entry(id);
	if (id->state != FAKE_CM_ADDR_RESOLVED)
		return -EINVAL;
	return fake_cm_enter_state(id, FAKE_CM_ROUTE_RESOLVED, CM_EVENT_ROUTE_RESOLVED);
}

static int set_ib_path(struct fake_cm_id *id, const struct ib_path_rec_data *path, size_t length)
{
	union cm_sockaddr source = { .ib.family = AF_IB };

	fake_cma_require_granted(id, "a path is set");
	if (length % sizeof(*path))
		return -EINVAL;
	for (; length && path->flags != CM_PATH_FLAGS_PRIMARY; length -= sizeof(*path))
		path++;
	if (!length)
		return -EINVAL;
	memcpy(&source.ib.gid, (const uint8_t *)path->path_rec + CM_PATH_SGID_OFFSET,
	       sizeof(source.ib.gid));
	fake_require(fake_cma_find_device(source) == id->device,
		     "the path of id %u starts at another device", id->handle);
	return resolve_route(id);
}

static int handle_set_option(struct fake_cm_id *id, const struct rdma_ucm_set_option *body)
{
	const void *value = (const void *)(uintptr_t)body->optval;
	const bool is_byte =
		body->optname == RDMA_OPTION_ID_TOS || body->optname == RDMA_OPTION_ID_ACK_TIMEOUT;

	fake_check_staging(value, body->optlen);
	if (body->level == RDMA_OPTION_IB)
		return set_ib_path(id, value, body->optlen);
	if (body->optlen != (is_byte ? sizeof(uint8_t) : sizeof(int32_t)))
		return -EINVAL;
	if (body->optname == RDMA_OPTION_ID_TOS)
		id->tos = *(const uint8_t *)value;
	return 0;
}

/* CONNECT and ACCEPT, which the peer answers at once. */
static int run_handshake(struct fake_cm_id *id, const struct rdma_ucm_conn_param *param,
			 enum fake_cm_id_state required_state, uint64_t uid)
{
	fake_require(!(param->qkey >> QKEY_PRIVILEGE_SHIFT) ||
			     id->fd->guest->config.allow & RDMAPROXY_ALLOW_QKEY,
		     "Q_Key %#x is used without the qkey grant", param->qkey);
	if (id->state != required_state)
		return -EINVAL;
	if (!param->valid)
		return 0;
	if (fake_cm.on_connect_param) {
		fake_unlock();
		fake_cm.on_connect_param();
		fake_lock();
	}
	id->uid = uid;
	fake_cm.connect_tos = id->tos;
	return fake_cm_enter_state(id, FAKE_CM_CONNECTED,
				   required_state == FAKE_CM_REQUESTED ? CM_EVENT_ESTABLISHED
								       : CM_EVENT_CONNECT_RESPONSE);
}

static int join_group(struct fake_cm_id *id, uint64_t response_address, uint64_t uid,
		      sa_family_t family)
{
	require_gid_entry(id);
	fake_require(family != AF_INET || id->source.family == AF_INET || fake_cm.is_infiniband,
		     "id %u can send IGMP through any interface", id->handle);
	if (id->port_space != RDMA_PS_UDP ||
	    (id->state != FAKE_CM_BOUND && id->state != FAKE_CM_ADDR_RESOLVED))
		return -EINVAL;

	struct fake_cm_id *group = fake_cm_alloc_id(NULL, id, uid);

	fake_cm_queue_event(group, CM_EVENT_MULTICAST_JOIN);
	return write_integer_response(response_address, group->handle);
}

static int run_id_command(struct fake_cm_id *id, uint32_t command, const union fake_cm_body *body,
			  uint16_t out_size)
{
	static const struct rdma_ucm_query_route_resp route;
	static const struct ib_uverbs_qp_attr qp_attr;

	switch (command) {
	case RDMA_USER_CM_CMD_BIND:
		return fake_cma_bind(id, (union cm_sockaddr){ body->bind.addr });
	case RDMA_USER_CM_CMD_RESOLVE_ADDR:
		return fake_cma_resolve_addr(id, (union cm_sockaddr){ body->resolve_addr.src_addr },
					     (union cm_sockaddr){ body->resolve_addr.dst_addr });
	case CM_CMD_RESOLVE_IB_SERVICE:
		return resolve_ib_service(id);
	case RDMA_USER_CM_CMD_RESOLVE_ROUTE:
		return resolve_route(id);
	case RDMA_USER_CM_CMD_QUERY:
		return handle_query(id, &body->query, out_size);
	case RDMA_USER_CM_CMD_QUERY_ROUTE:
		return write_response(body->query.response, out_size, &route, 0, sizeof(route));
	case RDMA_USER_CM_CMD_INIT_QP_ATTR:
		return write_response(body->init_qp_attr.response, out_size, &qp_attr,
				      sizeof(qp_attr), sizeof(qp_attr));
	case RDMA_USER_CM_CMD_SET_OPTION:
		return handle_set_option(id, &body->set_option);
	case RDMA_USER_CM_CMD_LISTEN:
		return fake_cma_listen(id);
	case RDMA_USER_CM_CMD_CONNECT:
		return run_handshake(id, &body->connect.conn_param, FAKE_CM_ROUTE_RESOLVED,
				     id->uid);
	case RDMA_USER_CM_CMD_ACCEPT:
		return run_handshake(id, &body->accept.conn_param,
				     body->accept.conn_param.valid ? FAKE_CM_REQUESTED
								   : FAKE_CM_CONNECTED,
				     body->accept.uid);
	case RDMA_USER_CM_CMD_DISCONNECT:
		if (id->state != FAKE_CM_CONNECTED)
			return -EINVAL;
		return fake_cm_enter_state(id, FAKE_CM_DISCONNECTED, CM_EVENT_DISCONNECTED);
	case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
		return join_group(id, body->join_ip_mcast.response, body->join_ip_mcast.uid,
				  body->join_ip_mcast.addr.sin6_family);
	case RDMA_USER_CM_CMD_JOIN_MCAST:
		return join_group(id, body->join_mcast.response, body->join_mcast.uid,
				  body->join_mcast.addr.ss_family);
	default: /* REJECT and NOTIFY */
		fake_require(command != RDMA_USER_CM_CMD_NOTIFY ||
				     body->notify.event == CM_NOTIFY_COMM_EST,
			     "NOTIFY with event %u can switch to another device's path",
			     body->notify.event);
		return id->state == FAKE_CM_REQUESTED || id->state == FAKE_CM_CONNECTED ? 0
											: -EINVAL;
	}
}

static int handle_create_id(struct fake_fd *fd, const struct rdma_ucm_create_id *body)
{
	if (body->ps != RDMA_PS_TCP && body->ps != RDMA_PS_UDP && body->ps != RDMA_PS_IB &&
	    body->ps != RDMA_PS_IPOIB)
		return -EINVAL;

	struct fake_cm_id *id = fake_cm_alloc_id(fd, NULL, body->uid);

	id->port_space = body->ps;
	return write_integer_response(body->response, id->handle);
}

static int handle_get_event(struct fake_fd *fd, uint64_t response_address, uint16_t out_size)
{
	struct rdma_ucm_event_resp event;
	const int error = fake_cm_dequeue_event(fd, &event);

	fake_require(out_size >= sizeof(event), "GET_EVENT with out %u truncates the event",
		     out_size);
	return error ? error : write_response(response_address, out_size, &event, 0, sizeof(event));
}

static int handle_migrate_id(struct fake_fd *destination, const struct rdma_ucm_migrate_id *body)
{
	const struct fake_fd *source = fake_fd_get((int)body->fd);

	fake_require(source && source->ops == destination->ops &&
			     source->guest == destination->guest,
		     "fd %u is not an rdma_cm file of this guest", body->fd);

	struct fake_cm_id *id = fake_cm_find_id(source, body->id, false);

	fake_require(id->state != FAKE_CM_LISTENING,
		     "listener %u migrates, which leaves its children in the old file", body->id);
	if (id->state == FAKE_CM_REMOVED)
		return -ENXIO;
	fake_cm_move_id(id, destination);
	return write_integer_response(body->response, 0);
}

static int run_command(struct fake_fd *fd, uint32_t command, const union fake_cm_body *body,
		       uint16_t out_size)
{
	if (command == RDMA_USER_CM_CMD_CREATE_ID)
		return handle_create_id(fd, &body->create_id);
	if (command == RDMA_USER_CM_CMD_GET_EVENT)
		return handle_get_event(fd, body->get_event.response, out_size);
	if (command == RDMA_USER_CM_CMD_MIGRATE_ID)
		return handle_migrate_id(fd, &body->migrate_id);
	if (command == CM_CMD_RESOLVE_IB_SERVICE && fake_cm.is_linux_6_12)
		return -EINVAL;
	if (command == CM_CMD_RESOLVE_IB_SERVICE && body->resolve_ib_service.id == UINT32_MAX)
		return -ENOENT;

	const uint32_t handle =
		load_integer((const uint8_t *)body + commands[command].id_offset, sizeof(handle));
	const bool is_destroy = command == RDMA_USER_CM_CMD_DESTROY_ID;
	const bool is_leave = command == RDMA_USER_CM_CMD_LEAVE_MCAST;
	struct fake_cm_id *id = fake_cm_find_id(fd, handle, is_leave);

	if (!is_destroy && (is_leave ? id->owner : id)->state == FAKE_CM_REMOVED)
		return -ENXIO;
	if (is_destroy || is_leave) {
		fake_cm_free_id(id);
		return write_integer_response(body->destroy_id.response, 0);
	}
	if (commands[command].needs_device)
		fake_cma_require_granted(id, "a command runs");
	return run_id_command(id, command, body, out_size);
}

/* Only an id's or a file's mutex may be held across a command. */
static void require_shared_locks_free(const struct rdmaproxy *proxy)
{
	fake_require(!fake_is_mutex_held(&proxy->lock) &&
			     !fake_is_mutex_held(&proxy->cm_id_table->lock),
		     "an rdma_cm command is written under a lock that the whole guest shares");
}

static ssize_t write_command(struct fake_fd *fd, const void *data, size_t length)
{
	struct rdma_ucm_cmd_hdr header;
	union fake_cm_body body;

	require_shared_locks_free(fd->guest->proxy);
	fake_require(length >= sizeof(header), "an rdma_cm write of %zu bytes", length);
	memcpy(&header, data, sizeof(header));
	fake_require(header.cmd < ARRAY_SIZE(commands) && commands[header.cmd].size,
		     "rdma_cm command %u is forwarded", header.cmd);

	/* The kernel reads the whole struct, whatever the lengths say. */
	fake_require(header.in == commands[header.cmd].size && length == sizeof(header) + header.in,
		     "rdma_cm command %u has in %u and length %zu", header.cmd, header.in, length);
	memcpy(&body, (const uint8_t *)data + sizeof(header), header.in);
	fake_cm.command_count++;

	const int error = run_command(fd, header.cmd, &body, header.out);

	return error ? error : (ssize_t)length;
}

static int open_file(struct fake_fd *fd)
{
	struct fake_cm_event_list *events = fake_alloc(sizeof(*events));

	TAILQ_INIT(events);
	fd->state = events;
	return 0;
}

/* Listeners are freed first, because their queued requests point to other ids. */
static void close_file(struct fake_fd *fd)
{
	struct fake_cm_id *id;

	for (uint32_t cursor = 0; (id = fake_cm_get_next_id(&cursor));)
		if (id->fd == fd && id->is_listener)
			fake_cm_free_id(id);
	for (uint32_t cursor = 0; (id = fake_cm_get_next_id(&cursor));)
		if (id->fd == fd)
			fake_cm_free_id(id);
	free(fd->state);
}

const struct fake_fd_ops fake_cm_ops = {
	.name = "rdma_cm", .open = open_file, .write = write_command, .close = close_file
};
