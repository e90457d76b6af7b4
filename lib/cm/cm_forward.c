/* SPDX-License-Identifier: MIT */
/* Builds commands and writes them to the host's rdma_cm node. */
#include "cm/cm_forward.h"

#include "host/host.h"

int rdmaproxy__cm_host_write(const struct cm_file *file, uint32_t command, const void *body,
			     uint16_t body_size, uint16_t response_size)
{
	struct cm_message message = {
		.header = { .cmd = command, .in = body_size, .out = response_size }
	};

	memcpy(message.body, body, body_size);

	const ssize_t result = rdmaproxy__host_write(file->base.host_fd, &message,
						     sizeof(message.header) + body_size);

	return result < 0 ? (int)result : 0;
}

int rdmaproxy__cm_host_create_id(const struct cm_file *file, uint64_t token, uint16_t port_space,
				 uint8_t qp_type, uint32_t *host_handle)
{
	struct rdma_ucm_create_id_resp response = { 0 };
	const struct rdma_ucm_create_id body = {
		.uid = token, .response = (uintptr_t)&response, .ps = port_space, .qp_type = qp_type
	};
	const int error = rdmaproxy__cm_host_write(file, RDMA_USER_CM_CMD_CREATE_ID, &body,
						   sizeof(body), sizeof(response));

	*host_handle = response.id;
	return error;
}

void rdmaproxy__cm_host_destroy(const struct cm_file *file, uint16_t object_type,
				uint32_t host_handle)
{
	struct rdma_ucm_destroy_id_resp response;
	const struct rdma_ucm_destroy_id body = { .response = (uintptr_t)&response,
						  .id = host_handle };
	const uint32_t command = object_type == RDMAPROXY_OBJECT_CM_ID
					 ? RDMA_USER_CM_CMD_DESTROY_ID
					 : RDMA_USER_CM_CMD_LEAVE_MCAST;

	(void)rdmaproxy__cm_host_write(file, command, &body, sizeof(body), sizeof(response));
}

int rdmaproxy__cm_host_bind(const struct cm_file *file, uint32_t host_handle,
			    const union cm_address *address)
{
	struct rdma_ucm_bind body = { .id = host_handle,
				      .addr_size = rdmaproxy__cm_get_address_size(address) };

	memcpy(&body.addr, address, body.addr_size);
	return rdmaproxy__cm_host_write(file, RDMA_USER_CM_CMD_BIND, &body, sizeof(body), 0);
}

int rdmaproxy__cm_host_resolve_addr(const struct cm_file *file, uint32_t host_handle,
				    const union cm_address *source,
				    const union cm_address *destination, uint32_t timeout_ms)
{
	struct rdma_ucm_resolve_addr body = {
		.id = host_handle,
		.timeout_ms = timeout_ms,
		.src_size = rdmaproxy__cm_get_address_size(source),
		.dst_size = rdmaproxy__cm_get_address_size(destination),
	};

	memcpy(&body.src_addr, source, body.src_size);
	memcpy(&body.dst_addr, destination, body.dst_size);
	return rdmaproxy__cm_host_write(file, RDMA_USER_CM_CMD_RESOLVE_ADDR, &body, sizeof(body),
					0);
}

int rdmaproxy__cm_host_query_addr(const struct cm_file *file, uint32_t host_handle,
				  struct rdma_ucm_query_addr_resp *response)
{
	const struct rdma_ucm_query body = { .response = (uintptr_t)response,
					     .id = host_handle,
					     .option = RDMA_USER_CM_QUERY_ADDR };

	memset(response, 0, sizeof(*response));
	return rdmaproxy__cm_host_write(file, RDMA_USER_CM_CMD_QUERY, &body, sizeof(body),
					sizeof(*response));
}

int rdmaproxy__cm_host_probe_addrinfo(struct cm_file *file)
{
	const struct cm_resolve_ib_service body = { .id = UINT32_MAX };

	if (file->has_addrinfo_commands)
		return 0;

	/* A kernel that has the command gets as far as looking up the id. */
	const int error =
		rdmaproxy__cm_host_write(file, CM_CMD_RESOLVE_IB_SERVICE, &body, sizeof(body), 0);

	if (error != -ENOENT)
		return error;
	file->has_addrinfo_commands = true;
	return 0;
}
