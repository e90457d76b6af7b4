/* SPDX-License-Identifier: MIT */
/* Commands to the host's rdma_cm node. Those with a result return 0 or a negative errno. */
#ifndef CM_CM_FORWARD_H
#define CM_CM_FORWARD_H

#include "cm/cm_types.h"

/* Writes one command. `response_size` is that of the buffer which `body` points to, if any. */
int rdmaproxy__cm_host_write(const struct cm_file *file, uint32_t command, const void *body,
			     uint16_t body_size, uint16_t response_size);

int rdmaproxy__cm_host_create_id(const struct cm_file *file, uint64_t token, uint16_t port_space,
				 uint8_t qp_type, uint32_t *host_handle);

/*
 * Destroys an id, which rejects an unaccepted child, or leaves a group. The kernel has no reason to
 * fail; if it does, closing the file destroys the object.
 */
void rdmaproxy__cm_host_destroy(const struct cm_file *file, uint16_t object_type,
				uint32_t host_handle);

int rdmaproxy__cm_host_bind(const struct cm_file *file, uint32_t host_handle,
			    const union cm_address *address);
int rdmaproxy__cm_host_resolve_addr(const struct cm_file *file, uint32_t host_handle,
				    const union cm_address *source,
				    const union cm_address *destination, uint32_t timeout_ms);
int rdmaproxy__cm_host_query_addr(const struct cm_file *file, uint32_t host_handle,
				  struct rdma_ucm_query_addr_resp *response);

/*
 * Returns 0 if the kernel has RESOLVE_IB_SERVICE and WRITE_CM_EVENT, which came in one release, and
 * -EINVAL if it is older.
 */
int rdmaproxy__cm_host_probe_addrinfo(struct cm_file *file);

#endif
