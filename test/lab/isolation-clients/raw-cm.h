/* SPDX-License-Identifier: MIT */
/*
 * rdma_cm commands built by hand, for sequences that librdmacm would never send. They share one
 * file, which cm_open() opens. Unless stated otherwise, a function returns 0 or an errno.
 */
#ifndef RAW_CM_H
#define RAW_CM_H

#include "../clients/client.h"

#include <rdma/rdma_user_cm.h>
#include <sys/socket.h>

/* The values of the kernel's enum rdma_cm_event_type that the clients wait for. */
enum cm_event_type {
	CM_EVENT_CONNECT_REQUEST = 4,
	CM_EVENT_CONNECT_RESPONSE = 5,
	CM_EVENT_ESTABLISHED = 9,
};

/* A socket address in any of rdma_cm's families. `size` is 0 for no address. */
struct cm_endpoint {
	struct sockaddr_storage storage;
	uint16_t size;
};

/* Parses an IPv6 address, or an IPv4 address into its mapped form. */
union ibv_gid parse_gid(const char *text);

/* Parses "none", "IPV4", "IPV6", "IPV6%IFINDEX" or "ib:GID". */
struct cm_endpoint parse_endpoint(const char *text, uint16_t port);

void cm_open(void);

/* Returns the next event, and fails the program if none arrives. */
struct rdma_ucm_event_resp cm_wait_event(void);

/* Returns the new id. RDMA_PS_UDP gives a datagram id, any other `port_space` a connected one. */
uint32_t cm_create_id(uint16_t port_space, uint64_t uid);
int cm_destroy_id(uint32_t id);
int cm_bind(uint32_t id, const struct cm_endpoint *address);
int cm_listen(uint32_t id);
int cm_resolve_address(uint32_t id, const struct cm_endpoint *source,
		       const struct cm_endpoint *destination);
int cm_resolve_route(uint32_t id);
int cm_set_path(uint32_t id, union ibv_gid source, union ibv_gid destination);
int cm_connect(uint32_t id, uint32_t qp_number);

/* A `qp_number` of 0 sends no parameters, which completes the active side of a connection. */
int cm_accept(uint32_t id, uint64_t uid, uint32_t qp_number);
int cm_notify(uint32_t id, uint32_t event);
int cm_join_group(uint32_t id, uint64_t uid, const struct cm_endpoint *group);
int cm_query_address(uint32_t id, struct rdma_ucm_query_addr_resp *response);

#endif
