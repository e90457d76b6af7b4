/* SPDX-License-Identifier: MIT */
/* The steps that the handlers of several rdma_cm commands share. */
#include "cm/cm_request.h"

#include "cm/cm_forward.h"
#include "cm/id.h"
#include "core/gid.h"

enum {
	MAX_PENDING_RESOLVES = 64 /* librdmacm has one at a time */
};

int rdmaproxy__cm_lock_target(struct cm_request *request, struct cm_file *file,
			      uint16_t object_type, uint32_t handle)
{
	struct rdmaproxy_call *call = &request->call;
	struct cm_object *object = rdmaproxy__cm_lock_by_handle(file, handle);
	struct cm_id *id = object ? object->id : NULL;

	request->object = object;
	request->id = id;
	if (!object || object->base.type != object_type || id->is_hidden)
		return rdmaproxy__refuse(call, -ENOENT, "id %u does not exist", handle);
	if (id->file != file)
		return rdmaproxy__refuse(call, -EINVAL, "id %u belongs to another file", handle);
	if (!(request->command->flags & CM_ALLOWS_NO_HOST_ID) &&
	    (id->object.base.is_destroyed || (id->device && id->device->revoked)))
		return rdmaproxy__refuse(call, -ENXIO, "the device of id %u was removed", handle);
	return 0;
}

void rdmaproxy__cm_unlock_target(struct cm_request *request)
{
	if (request->id)
		rdmaproxy__cm_unlock_id(request->id);
	request->id = NULL;
}

/* The guest can send the next command without reading ADDR_RESOLVED, so this may ask the host. */
int rdmaproxy__cm_check_device(struct cm_request *request)
{
	struct cm_binding binding;
	const int error = rdmaproxy__cm_verify_device(request->id, &binding);

	if (error == -ENODEV)
		return rdmaproxy__refuse(&request->call, -EINVAL, CM_FOREIGN_SOURCE_FORMAT,
					 rdmaproxy__cm_format_address(&binding.source).text);
	if (!error && !request->id->device)
		return rdmaproxy__refuse(&request->call, -EINVAL, "id %u has no device",
					 request->id->object.base.handle);
	return error;
}

/*
 * A loopback or AF_IB destination gives an id a device but no sgid_attr. The InfiniBand CM then
 * sends through the first device that has the path's source GID (get_cm_port_from_path()), and on
 * RoCE several devices and namespaces can have one GID. Linux itself returns ENODEV for such an id,
 * unless an earlier, failed command has left an interface in bound_dev_if.
 */
int rdmaproxy__cm_require_gid_entry(struct cm_request *request, struct cm_binding *binding)
{
	const struct cm_id *id = request->id;
	const int error = rdmaproxy__cm_query_binding(id->file, id->object.host_handle, binding);

	if (error || rdmaproxy__cm_is_specific_ip(&binding->source) ||
	    !rdmaproxy__is_ethernet_port(id->device, binding->port))
		return error;
	return rdmaproxy__refuse(&request->call, -ENODEV,
				 "source %s has no entry in the GID table of %s port %u",
				 rdmaproxy__cm_format_address(&binding->source).text,
				 id->device->host->name, binding->port);
}

/* The kernel queues the events of failed resolutions without limit, in unaccounted memory. */
int rdmaproxy__cm_check_resolve_limit(struct cm_request *request)
{
	if (request->id->pending_resolve_count < MAX_PENDING_RESOLVES)
		return 0;
	return rdmaproxy__refuse(&request->call, -ENOMEM,
				 "id %u is at the limit of %d unread resolve events",
				 request->id->object.base.handle, MAX_PENDING_RESOLVES);
}

int rdmaproxy__cm_check_peer(struct cm_request *request, const union cm_address *peer)
{
	if (rdmaproxy__cm_match_address(&request->call.proxy->peers, peer))
		return 0;
	return rdmaproxy__refuse(&request->call, -EPERM, CM_FOREIGN_PEER_FORMAT,
				 rdmaproxy__cm_format_address(peer).text);
}

int rdmaproxy__cm_parse_address_field(struct cm_request *request, const char *name,
				      const void *field, size_t field_size,
				      union cm_address *address)
{
	if (rdmaproxy__cm_parse_address(address, field, field_size))
		return 0;
	return rdmaproxy__refuse(&request->call, -EINVAL,
				 "%s: family %u is unknown or exceeds %zu bytes", name,
				 address->family, field_size);
}

int rdmaproxy__cm_forward_request(struct cm_request *request)
{
	return rdmaproxy__cm_host_write(request->file, request->command_number, request->body,
					request->command->request.size,
					request->response ? request->response->length : 0);
}

static void destroy_unreported_object(struct cm_request *request, bool is_replied)
{
	struct cm_object *object =
		is_replied ? NULL : rdmaproxy__cm_lock_by_token(request->file, request->token);

	if (!object)
		return;

	struct cm_id *id = object->id;

	rdmaproxy__cm_destroy_object(object);
	rdmaproxy__cm_unlock_id(id);
}

int rdmaproxy__cm_finish_create(struct cm_request *request, struct cm_object *object, int error)
{
	if (error) {
		rdmaproxy__cm_remove_object(object);
		return error;
	}
	store_integer(request->response->bytes, sizeof(uint32_t), object->base.handle);
	request->call.starts_results = true;
	rdmaproxy__cm_trace_value(request, "id", object->base.handle);
	request->token = object->token;
	request->cleanup = destroy_unreported_object;
	return 0;
}

/* The host's events_reported is replaced, because it includes the events that were filtered out. */
int rdmaproxy__cm_handle_destroy(struct cm_request *request)
{
	struct cm_object *object = request->object;
	const int error = object->base.is_destroyed ? 0 : rdmaproxy__cm_forward_request(request);

	if (error)
		return error;
	store_integer(request->response->bytes, sizeof(uint32_t), object->events_reported);
	rdmaproxy__cm_remove_object(object);
	return 0;
}

void rdmaproxy__cm_trace_value(struct cm_request *request, const char *name, int64_t value)
{
	if (request->call.is_traced)
		rdmaproxy__trace_number(&request->call, name, value);
}
