/* SPDX-License-Identifier: MIT */
/* The commands that set an id's path and options: RESOLVE_IB_SERVICE, RESOLVE_ROUTE, SET_OPTION. */
#include "cm/cm_commands.h"
#include "core/gid.h"

/* The kernel makes the first service record the id's destination, with no RESOLVE_ADDR to check. */
static int handle_resolve_ib_service(struct cm_request *request)
{
	if (request->call.proxy->peers.count)
		return rdmaproxy__refuse(&request->call, -EOPNOTSUPP,
					 "the peer policy cannot check a service record's GID");
	return rdmaproxy__cm_forward_request(request);
}

const struct cm_command rdmaproxy__cm_cmd_resolve_ib_service = {
	CM_REQUEST("RESOLVE_IB_SERVICE", cm_resolve_ib_service, CM_ID_FIELD(cm_resolve_ib_service),
		   RDMAPROXY_FIELD(cm_resolve_ib_service, service_id, RDMAPROXY_VALUE),
		   RDMAPROXY_FIELD(cm_resolve_ib_service, flags, RDMAPROXY_FLAGS,
				   .mask = CM_SERVICE_FLAG_ID | CM_SERVICE_FLAG_NAME)),
	.flags = CM_NEEDS_ADDRINFO | CM_NEEDS_DEVICE | CM_STARTS_RESOLVE,
	.next_state = CM_STATE_ADDRINFO_QUERY,
	.handle = handle_resolve_ib_service,
};

static int handle_resolve_route(struct cm_request *request)
{
	struct cm_binding binding;
	const int error = rdmaproxy__cm_require_gid_entry(request, &binding);

	return error ? error : rdmaproxy__cm_forward_request(request);
}

const struct cm_command rdmaproxy__cm_cmd_resolve_route = {
	CM_REQUEST("RESOLVE_ROUTE", rdma_ucm_resolve_route, CM_ID_FIELD(rdma_ucm_resolve_route)),
	.flags = CM_NEEDS_DEVICE | CM_STARTS_RESOLVE,
	.next_state = CM_STATE_ROUTE_QUERY,
	.handle = handle_resolve_route,
};

static union cm_address get_path_gid(const struct ib_path_rec_data *path, size_t offset)
{
	union cm_address address = { .ib.family = AF_IB };

	memcpy(&address.ib.gid, (const uint8_t *)path->path_rec + offset, sizeof(address.ib.gid));
	return address;
}

/* Returns whether the guest can see `gid` in the table of the bound port. */
static bool has_visible_gid(struct rdmaproxy *proxy, const struct cm_binding *binding,
			    const struct in6_addr *gid)
{
	for (uint32_t index = 0;; index++) {
		uint8_t entry[GID_SIZE];
		const int error = rdmaproxy__read_visible_gid(proxy, binding->device, binding->port,
							      index, entry);

		if (!error && memcmp(entry, gid, sizeof(entry)) == 0)
			return true;
		if (error && error != -ENODATA)
			return false;
	}
}

/* The path's GIDs select the sending port and the peer, whichever addresses were resolved. */
static int check_path(struct cm_request *request, const struct ib_path_rec_data *path)
{
	struct rdmaproxy *proxy = request->call.proxy;
	const union cm_address source = get_path_gid(path, CM_PATH_SGID_OFFSET);
	const union cm_address destination = get_path_gid(path, CM_PATH_DGID_OFFSET);
	const uint8_t hop_limit = ((const uint8_t *)path->path_rec)[CM_PATH_HOP_LIMIT_OFFSET];
	struct cm_binding binding;
	int error = rdmaproxy__cm_require_gid_entry(request, &binding);

	if (error)
		return error;
	if (!has_visible_gid(proxy, &binding, &source.ib.gid))
		return rdmaproxy__refuse(&request->call, -ENODEV,
					 "SGID %s is not one of the guest's GIDs on %s port %u",
					 rdmaproxy__cm_format_address(&source).text,
					 request->id->device->host->name, binding.port);
	error = rdmaproxy__cm_check_peer(request, &destination);
	if (!error && proxy->peers.count && !hop_limit)
		return rdmaproxy__refuse(
			&request->call, -EINVAL,
			"hop limit 0 routes by LID: the peer policy needs a global route");
	return error;
}

static int set_ib_path(struct cm_request *request, const struct ib_path_rec_data *paths,
		       size_t path_count)
{
	size_t index = 0;
	int error = rdmaproxy__cm_check_device(request);

	if (!error)
		error = rdmaproxy__cm_check_resolve_limit(request);

	/* The kernel uses only the first primary path, and fails if there is none. */
	while (index < path_count && paths[index].flags != CM_PATH_FLAGS_PRIMARY)
		index++;
	if (!error && index < path_count)
		error = check_path(request, &paths[index]);
	if (!error)
		error = rdmaproxy__cm_forward_request(request);
	if (error)
		return error;

	/* The kernel queues ROUTE_RESOLVED, as it does for RESOLVE_ROUTE. */
	request->id->state = CM_STATE_ROUTE_QUERY;
	request->id->pending_resolve_count++;
	return 0;
}

static int set_id_option(struct cm_request *request, struct cm_option *option, const void *value,
			 uint32_t length)
{
	if (!length || length > sizeof(option->value))
		return rdmaproxy__refuse(&request->call, -EINVAL, "optlen %u, expected 1 to %zu",
					 length, sizeof(option->value));

	const int error = rdmaproxy__cm_forward_request(request);

	if (!error) {
		memcpy(option->value, value, length);
		option->length = length;
	}
	return error;
}

static int handle_set_option(struct cm_request *request)
{
	const struct rdma_ucm_set_option *body = request->body;
	const void *value = (const void *)(uintptr_t)body->optval;

	if (body->optlen && !value)
		return rdmaproxy__refuse(&request->call, -EFAULT, "optval is NULL, with optlen %u",
					 body->optlen);
	if (body->level == RDMA_OPTION_IB && body->optname == RDMA_OPTION_IB_PATH)
		return set_ib_path(request, value, body->optlen / sizeof(struct ib_path_rec_data));
	if (body->level == RDMA_OPTION_ID && body->optname < CM_OPTION_COUNT)
		return set_id_option(request, &request->id->options[body->optname], value,
				     body->optlen);
	return rdmaproxy__refuse(&request->call, -ENOSYS, "level %u has no optname %u", body->level,
				 body->optname);
}

const struct cm_command rdmaproxy__cm_cmd_set_option = {
	CM_REQUEST("SET_OPTION", rdma_ucm_set_option, CM_ID_FIELD(rdma_ucm_set_option),
		   RDMAPROXY_FIELD(rdma_ucm_set_option, level, RDMAPROXY_VALUE),
		   RDMAPROXY_FIELD(rdma_ucm_set_option, optname, RDMAPROXY_VALUE),
		   RDMAPROXY_FIELD(rdma_ucm_set_option, optlen, RDMAPROXY_VALUE,
				   .param = RDMAPROXY_PARAM_LENGTH),
		   RDMAPROXY_FIELD(rdma_ucm_set_option, optval, RDMAPROXY_INPUT,
				   .param = RDMAPROXY_PARAM_LENGTH)),
	.handle = handle_set_option,
};
