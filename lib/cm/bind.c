/* SPDX-License-Identifier: MIT */
/*
 * The commands that bind an id to a port and a device: BIND, RESOLVE_ADDR, their older IP-only
 * forms, and LISTEN. Where it can, a temporary id first shows which device the kernel would select.
 * The guest gets the result that a host without the ungranted devices would give.
 */
#include <rdma/ib_user_ioctl_verbs.h>

#include "cm/cm_commands.h"
#include "cm/cm_forward.h"
#include "core/gid.h"

/*
 * The kernel takes an id's interfaces, routes and IP ports from the sandbox's network namespace. It
 * reports only the address that it chose, which an interface of the guest's could have too.
 */
static int check_namespace(struct cm_request *request, sa_family_t family)
{
	if ((family != AF_INET && family != AF_INET6) ||
	    !rdmaproxy__has_foreign_netns(request->call.proxy))
		return 0;
	return rdmaproxy__refuse(
		&request->call, -ENODEV,
		"IP addresses need the sandbox to run in the guest's network namespace");
}

/*
 * Binds a temporary id to `source`, or if that is NULL resolves `destination`. Fails with -ENODEV
 * if the guest may not use the resulting binding. The id takes an ephemeral port in RDMA_PS_IB,
 * which few programs use, so that it does not conflict with their binds.
 */
static int probe_binding(struct cm_file *file, const union cm_address *source,
			 const union cm_address *destination)
{
	union cm_address address = source ? *source : (union cm_address){ 0 };
	struct cm_binding binding;
	uint32_t host_handle;

	if (address.family == AF_IB)
		address.ib.service_id = address.ib.service_id_mask = 0;
	else
		address.in.sin_port = 0; /* sin6_port has the same offset */

	int error =
		rdmaproxy__cm_host_create_id(file, 0, RDMA_PS_IB, IB_UVERBS_QPT_RC, &host_handle);

	if (error)
		return error;
	if (source)
		error = rdmaproxy__cm_host_bind(file, host_handle, &address);
	else
		error = rdmaproxy__cm_host_resolve_addr(file, host_handle, &address, destination,
							1);
	if (!error)
		error = rdmaproxy__cm_query_binding(file, host_handle, &binding);
	rdmaproxy__cm_host_destroy(file, RDMAPROXY_OBJECT_CM_ID, host_handle);
	return error;
}

/* Gives -ENODEV its reason. Any other error is the host's. */
static int explain_bind_error(struct cm_request *request, int error, const union cm_address *source)
{
	if (error != -ENODEV)
		return error;
	return rdmaproxy__refuse(&request->call, error, CM_FOREIGN_SOURCE_FORMAT,
				 rdmaproxy__cm_format_address(source).text);
}

static int check_source(struct cm_request *request, const union cm_address *source)
{
	const uint16_t port = rdmaproxy__cm_get_port(source);
	int error = check_namespace(request, source->family);

	if (!error && !rdmaproxy__cm_is_wildcard(source))
		error = explain_bind_error(request, probe_binding(request->file, source, NULL),
					   source);
	if (error)
		return error;
	if (source->family && port && port < IPPORT_RESERVED)
		return rdmaproxy_call_need(&request->call, RDMAPROXY_ALLOW_LOW_PORTS);
	return 0;
}

static void trace_address(struct cm_request *request, const char *name,
			  const union cm_address *address)
{
	if (address->family && request->call.is_traced)
		rdmaproxy__trace_text(&request->call, name,
				      rdmaproxy__cm_format_address(address).text);
}

/* Parses a sockaddr_storage field whose size the request states separately. */
static int parse_sized_address(struct cm_request *request, const char *name,
			       const struct __kernel_sockaddr_storage *field, uint16_t stated_size,
			       union cm_address *address)
{
	const int error =
		rdmaproxy__cm_parse_address_field(request, name, field, sizeof(*field), address);
	const uint16_t size = rdmaproxy__cm_get_address_size(address);

	if (error || stated_size == size)
		return error;
	return rdmaproxy__refuse(&request->call, -EINVAL, "%s: size %u, expected %u for family %u",
				 name, stated_size, size, address->family);
}

static int bind_id(struct cm_request *request, const union cm_address *address)
{
	struct cm_id *id = request->id;
	struct cm_binding binding;

	trace_address(request, "addr", address);
	if (id->state != CM_STATE_IDLE)
		return rdmaproxy__refuse(&request->call, -EINVAL, "id %u is already bound",
					 id->object.base.handle);

	int error = check_source(request, address);

	if (!error)
		error = rdmaproxy__cm_host_bind(id->file, id->object.host_handle, address);
	if (error || rdmaproxy__cm_is_wildcard(address))
		return error;

	/* The address can have moved to another device since the probe. */
	error = rdmaproxy__cm_verify_device(id, &binding);
	if (error)
		(void)rdmaproxy__cm_recreate_host_id(id, id->file);
	return explain_bind_error(request, error, address);
}

static int handle_bind(struct cm_request *request)
{
	const struct rdma_ucm_bind *body = request->body;
	union cm_address address;
	const int error =
		parse_sized_address(request, "addr", &body->addr, body->addr_size, &address);

	return error ? error : bind_id(request, &address);
}

const struct cm_command rdmaproxy__cm_cmd_bind = {
	CM_REQUEST("BIND", rdma_ucm_bind, CM_ID_FIELD(rdma_ucm_bind),
		   RDMAPROXY_FIELD(rdma_ucm_bind, reserved, RDMAPROXY_FLAGS, .error = EINVAL)),
	.next_state = CM_STATE_ADDR_BOUND,
	.handle = handle_bind,
};

static int handle_bind_ip(struct cm_request *request)
{
	const struct rdma_ucm_bind_ip *body = request->body;
	union cm_address address;
	const int error = rdmaproxy__cm_parse_address_field(request, "addr", &body->addr,
							    sizeof(body->addr), &address);

	return error ? error : bind_id(request, &address);
}

const struct cm_command rdmaproxy__cm_cmd_bind_ip = {
	CM_REQUEST("BIND_IP", rdma_ucm_bind_ip, CM_ID_FIELD(rdma_ucm_bind_ip)),
	.next_state = CM_STATE_ADDR_BOUND,
	.handle = handle_bind_ip,
};

/*
 * Whether the library must select the source address. The host's routes ignore config.addresses,
 * and for a loopback or AF_IB destination the kernel takes the first suitable device.
 */
static bool needs_source_selection(struct cm_id *id, const union cm_address *source,
				   const union cm_address *destination)
{
	const bool has_wildcard_source = id->state == CM_STATE_IDLE
						 ? rdmaproxy__cm_is_wildcard(source)
						 : id->state == CM_STATE_ADDR_BOUND;

	if (id->device || !has_wildcard_source)
		return false;
	if (id->file->base.proxy->addresses.count)
		return true;
	return (destination->family == AF_IB || rdmaproxy__cm_is_wildcard(destination)) &&
	       probe_binding(id->file, NULL, destination) == -ENODEV;
}

/* Replaces a wildcard `source` by one of the guest's addresses, with the id's port if it has one.
 */
static int select_source(struct cm_request *request, union cm_address *source,
			 const union cm_address *destination)
{
	struct cm_id *id = request->id;
	const bool is_bound = id->state == CM_STATE_ADDR_BOUND;
	struct cm_binding binding = { .source = *source };
	const int error =
		is_bound ? rdmaproxy__cm_query_binding(id->file, id->object.host_handle, &binding)
			 : 0;

	if (error)
		return error;
	*source = binding.source.family ? binding.source : (union cm_address){ 0 };
	if (source->family && source->family != destination->family)
		return rdmaproxy__refuse(&request->call, -EINVAL,
					 "dst_addr: family %u, expected the source's %u",
					 destination->family, source->family);
	if (!rdmaproxy__cm_select_source(request->call.proxy, destination, source))
		return rdmaproxy__refuse(&request->call, -ENODEV,
					 "the guest has no address in the family and scope of %s",
					 rdmaproxy__cm_format_address(destination).text);

	/* The kernel ignores the source if the id is bound. */
	return is_bound ? rdmaproxy__cm_recreate_host_id(id, id->file) : 0;
}

static int resolve_address(struct cm_request *request, union cm_address *source,
			   const union cm_address *destination, uint32_t timeout_ms)
{
	struct cm_id *id = request->id;
	struct cm_binding binding;

	if (source->family && !rdmaproxy__cm_get_address_size(source))
		return rdmaproxy__refuse(&request->call, -EAFNOSUPPORT,
					 "src_addr: family %u is unknown", source->family);
	trace_address(request, "src_addr", source);
	trace_address(request, "dst_addr", destination);

	int error = check_namespace(request, destination->family);

	if (!error)
		error = rdmaproxy__cm_check_peer(request, destination);
	if (!error && needs_source_selection(id, source, destination))
		error = select_source(request, source, destination);
	if (!error && id->state == CM_STATE_IDLE)
		error = check_source(request, source);
	if (error)
		return error;

	/*
	 * Once the id is bound, the kernel ignores the source or fails. But given none,
	 * cma_bind_addr() first sets the id's interface to the destination's sin6_scope_id. That
	 * would redirect a later join, and change the id's key in cma.c's id_table.
	 */
	if (id->state != CM_STATE_IDLE)
		*source = (union cm_address){ .ib.family = destination->family };
	error = rdmaproxy__cm_host_resolve_addr(id->file, id->object.host_handle, source,
						destination, timeout_ms);

	/* A failure can leave the id bound. An ungranted device is handled at ADDR_RESOLVED. */
	if (!rdmaproxy__cm_verify_device(id, &binding) && id->device && id->state == CM_STATE_IDLE)
		id->state = CM_STATE_ADDR_BOUND;
	return error;
}

static int handle_resolve_addr(struct cm_request *request)
{
	const struct rdma_ucm_resolve_addr *body = request->body;
	union cm_address source;
	union cm_address destination;
	int error = 0;

	/* The kernel uses a source that has a family even if src_size is 0. */
	if (body->src_size)
		error = parse_sized_address(request, "src_addr", &body->src_addr, body->src_size,
					    &source);
	else
		rdmaproxy__cm_parse_address(&source, &body->src_addr, sizeof(body->src_addr));
	if (!error)
		error = parse_sized_address(request, "dst_addr", &body->dst_addr, body->dst_size,
					    &destination);
	return error ? error : resolve_address(request, &source, &destination, body->timeout_ms);
}

const struct cm_command rdmaproxy__cm_cmd_resolve_addr = {
	CM_REQUEST(
		"RESOLVE_ADDR", rdma_ucm_resolve_addr, CM_ID_FIELD(rdma_ucm_resolve_addr),
		RDMAPROXY_FIELD(rdma_ucm_resolve_addr, reserved, RDMAPROXY_FLAGS, .error = EINVAL)),
	.flags = CM_STARTS_RESOLVE,
	.next_state = CM_STATE_ADDR_QUERY,
	.handle = handle_resolve_addr,
};

static int handle_resolve_ip(struct cm_request *request)
{
	const struct rdma_ucm_resolve_ip *body = request->body;
	union cm_address source = { 0 };
	union cm_address destination;
	int error = 0;

	if (body->src_addr.sin6_family)
		error = rdmaproxy__cm_parse_address_field(request, "src_addr", &body->src_addr,
							  sizeof(body->src_addr), &source);
	if (!error)
		error = rdmaproxy__cm_parse_address_field(request, "dst_addr", &body->dst_addr,
							  sizeof(body->dst_addr), &destination);
	return error ? error : resolve_address(request, &source, &destination, body->timeout_ms);
}

const struct cm_command rdmaproxy__cm_cmd_resolve_ip = {
	CM_REQUEST("RESOLVE_IP", rdma_ucm_resolve_ip, CM_ID_FIELD(rdma_ucm_resolve_ip)),
	.flags = CM_STARTS_RESOLVE,
	.next_state = CM_STATE_ADDR_QUERY,
	.handle = handle_resolve_ip,
};

static int handle_listen(struct cm_request *request)
{
	const struct rdma_ucm_listen *body = request->body;
	struct cm_id *id = request->id;

	/* ucma_listen() would fail too, but only after resetting the backlog that bounds requests.
	 */
	if (id->state == CM_STATE_LISTEN)
		return rdmaproxy__refuse(&request->call, -EINVAL, "id %u is already listening",
					 id->object.base.handle);

	/* The kernel binds an unbound id to 0.0.0.0. */
	const int error = id->state == CM_STATE_IDLE ? check_namespace(request, AF_INET) : 0;

	id->backlog = body->backlog;
	return error ? error : rdmaproxy__cm_forward_request(request);
}

const struct cm_command rdmaproxy__cm_cmd_listen = {
	CM_REQUEST("LISTEN", rdma_ucm_listen, CM_ID_FIELD(rdma_ucm_listen),
		   RDMAPROXY_FIELD(rdma_ucm_listen, backlog, RDMAPROXY_VALUE)),
	.next_state = CM_STATE_LISTEN,
	.handle = handle_listen,
};
