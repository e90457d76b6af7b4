/* SPDX-License-Identifier: MIT */
/*
 * The kernel selects an id's device among all of the host's, and has no command to unbind it. So
 * the library queries the result, and recreates a host id that is on the wrong device.
 */
#include "cm/binding.h"

#include <endian.h>

#include "cm/cm_forward.h"
#include "cm/id.h"
#include "core/gid.h"

static bool is_source_allowed(struct rdmaproxy *proxy, const struct device *device, uint8_t port,
			      const union cm_address *source)
{
	if (!rdmaproxy__cm_match_address(&proxy->addresses, source))
		return false;

	/* The kernel found this address on an interface of the id's network namespace. */
	if (rdmaproxy__cm_is_specific_ip(source))
		return true;

	/*
	 * cma_bind_loopback() and cma_resolve_ib_dev() ignore namespaces. Both can select a device
	 * that has moved to another, and on RoCE the second can select any interface's GID.
	 */
	return rdmaproxy__is_device_present(device->host) &&
	       (rdmaproxy__cm_is_wildcard(source) || !rdmaproxy__is_ethernet_port(device, port));
}

int rdmaproxy__cm_query_binding(const struct cm_file *file, uint32_t host_handle,
				struct cm_binding *binding)
{
	struct rdmaproxy *proxy = file->base.proxy;
	struct rdma_ucm_query_addr_resp response;
	const int error = rdmaproxy__cm_host_query_addr(file, host_handle, &response);

	*binding = (struct cm_binding){ .port = response.port_num };
	rdmaproxy__cm_parse_address(&binding->source, &response.src_addr,
				    sizeof(response.src_addr));
	rdmaproxy__cm_parse_address(&binding->destination, &response.dst_addr,
				    sizeof(response.dst_addr));
	if (error || !binding->port)
		return error;

	/* The GUID detects a device that has reused the index since the snapshot was taken. */
	struct device *device = rdmaproxy__find_device_by_index(proxy, response.ibdev_index);

	if (!device || device->host->node_guid != be64toh(response.node_guid) ||
	    !is_source_allowed(proxy, device, binding->port, &binding->source))
		return -ENODEV;
	binding->device = device;
	return 0;
}

int rdmaproxy__cm_verify_device(struct cm_id *id, struct cm_binding *binding)
{
	if (id->device)
		return 0;

	const int error = rdmaproxy__cm_query_binding(id->file, id->object.host_handle, binding);

	id->device = binding->device;
	return error;
}

static int restore_option(const struct cm_id *id, uint32_t name)
{
	const struct cm_option option = id->options[name];
	const struct rdma_ucm_set_option body = { .optval = (uintptr_t)option.value,
						  .id = id->object.host_handle,
						  .level = RDMA_OPTION_ID,
						  .optname = name,
						  .optlen = option.length };

	if (!option.length)
		return 0;
	return rdmaproxy__cm_host_write(id->file, RDMA_USER_CM_CMD_SET_OPTION, &body, sizeof(body),
					0);
}

int rdmaproxy__cm_recreate_host_id(struct cm_id *id, struct cm_file *file)
{
	struct cm_object *object = &id->object;

	rdmaproxy__cm_host_destroy(id->file, RDMAPROXY_OBJECT_CM_ID, object->host_handle);
	if (file != id->file)
		rdmaproxy__cm_move_id(id, file);
	rdmaproxy__cm_renew_token(id);
	id->device = NULL;
	id->state = CM_STATE_IDLE;
	id->pending_resolve_count = 0;

	int error = rdmaproxy__cm_host_create_id(file, object->token, id->port_space, id->qp_type,
						 &object->host_handle);

	object->base.is_destroyed = error != 0;
	for (uint32_t name = 0; !error && name < CM_OPTION_COUNT; name++)
		error = restore_option(id, name);
	return error;
}

/* If `source` has no family the bind fails, and the id stays unbound. */
void rdmaproxy__cm_unbind_device(struct cm_id *id, const union cm_address *source)
{
	const union cm_address wildcard = rdmaproxy__cm_make_wildcard(source);

	if (!rdmaproxy__cm_recreate_host_id(id, id->file) &&
	    !rdmaproxy__cm_host_bind(id->file, id->object.host_handle, &wildcard))
		id->state = CM_STATE_ADDR_BOUND;
}
