/* SPDX-License-Identifier: MIT */
/* The commands that join and leave multicast groups. */
#include "cm/cm_commands.h"
#include "cm/id.h"
#include "core/gid.h"

/*
 * On RoCE the kernel sends an IPv4 group's IGMP report through the id's bound_dev_if. Only for an
 * AF_INET source is that the interface of the id's GID: an IPv6 route can leave through any other.
 */
static int check_interface(struct cm_request *request, const union cm_address *group_address)
{
	struct cm_binding binding;
	const int error = rdmaproxy__cm_require_gid_entry(request, &binding);

	if (error || group_address->family != AF_INET || binding.source.family == AF_INET ||
	    !rdmaproxy__is_ethernet_port(request->id->device, binding.port))
		return error;
	return rdmaproxy__refuse(&request->call, -EINVAL,
				 "IPv4 group %s needs an IPv4 source, not %s",
				 rdmaproxy__cm_format_address(group_address).text,
				 rdmaproxy__cm_format_address(&binding.source).text);
}

/* `uid` and `address_field` point into the staged body. */
static int join_group(struct cm_request *request, __u64 *uid, const void *address_field,
		      size_t field_size)
{
	union cm_address address;
	struct cm_object *group;
	int error = rdmaproxy__cm_parse_address_field(request, "addr", address_field, field_size,
						      &address);

	if (!error)
		error = rdmaproxy__cm_check_peer(request, &address);
	if (!error)
		error = check_interface(request, &address);
	if (!error)
		error = rdmaproxy__cm_alloc_group(request->id, &group, &request->call.reason);
	if (error)
		return error;
	group->uid = *uid;
	*uid = group->token;
	error = rdmaproxy__cm_forward_request(request);
	group->host_handle = load_integer(request->response->bytes, sizeof(group->host_handle));
	return rdmaproxy__cm_finish_create(request, group, error);
}

static int handle_join_mcast(struct cm_request *request)
{
	struct rdma_ucm_join_mcast *body = request->body;

	return join_group(request, &body->uid, &body->addr, sizeof(body->addr));
}

const struct cm_command rdmaproxy__cm_cmd_join_mcast = {
	CM_REQUEST("JOIN_MCAST", rdma_ucm_join_mcast, CM_ID_FIELD(rdma_ucm_join_mcast),
		   RDMAPROXY_FIELD(rdma_ucm_join_mcast, join_flags, RDMAPROXY_FLAGS,
				   .mask = RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER, .error = EINVAL)),
	CM_RESPONSE(rdma_ucm_join_mcast, sizeof(uint32_t), sizeof(uint32_t)),
	.flags = CM_NEEDS_DEVICE | CM_IS_UNDOABLE,
	.handle = handle_join_mcast,
};

static int handle_join_ip_mcast(struct cm_request *request)
{
	struct rdma_ucm_join_ip_mcast *body = request->body;

	return join_group(request, &body->uid, &body->addr, sizeof(body->addr));
}

const struct cm_command rdmaproxy__cm_cmd_join_ip_mcast = {
	CM_REQUEST("JOIN_IP_MCAST", rdma_ucm_join_ip_mcast, CM_ID_FIELD(rdma_ucm_join_ip_mcast)),
	CM_RESPONSE(rdma_ucm_join_ip_mcast, sizeof(uint32_t), sizeof(uint32_t)),
	.flags = CM_NEEDS_DEVICE | CM_IS_UNDOABLE,
	.handle = handle_join_ip_mcast,
};

const struct cm_command rdmaproxy__cm_cmd_leave_mcast = {
	CM_REQUEST("LEAVE_MCAST", rdma_ucm_destroy_id,
		   RDMAPROXY_FIELD(rdma_ucm_destroy_id, id, RDMAPROXY_VALUE,
				   .type = RDMAPROXY_OBJECT_CM_MULTICAST)),
	CM_RESPONSE(rdma_ucm_destroy_id, sizeof(uint32_t), sizeof(uint32_t)),
	.handle = rdmaproxy__cm_handle_destroy,
};
