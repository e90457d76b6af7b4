/* SPDX-License-Identifier: MIT */
/* A guest's rdma_cm commands. Each returns 0 or the stated value, or else a negative errno. */
#ifndef SUPPORT_CM_CALLS_H
#define SUPPORT_CM_CALLS_H

#include "cm/cm_abi.h"
#include "fakes/fake_guest.h"

union cm_sockaddr {
	struct __kernel_sockaddr_storage storage;
	sa_family_t family;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct cm_sockaddr_ib ib;
};

/* An open rdma_cm file, and the task that uses it. */
struct channel {
	struct task *task;
	int32_t fd;
	struct rdmaproxy_file *file;
};

/* The guest address to put in a command's `response` field. */
uint64_t cm_get_response_address(const struct channel *channel);

/* Writes one command, and copies its response to `response` unless that is NULL. */
int cm_write(const struct channel *channel, uint32_t command, const void *body, uint16_t body_size,
	     void *response, uint16_t response_size);

/* The same for a body that is a compound literal, without and with a response. */
#define CM_WRITE(channel, command, ...) CM_TRANSACT(channel, command, NULL, 0, __VA_ARGS__)
#define CM_TRANSACT(channel, command, response, response_size, ...) \
	cm_write(channel, command, &(__VA_ARGS__), sizeof(__VA_ARGS__), response, response_size)

/* Parses an IPv4 or IPv6 address, or an AF_IB one if it starts with "ib:". NULL gives AF_UNSPEC. */
union cm_sockaddr cm_parse_sockaddr(const char *text, uint16_t port);

/* These two return the new handle. */
int cm_create(const struct channel *channel, uint16_t port_space, uint64_t uid);
int cm_join(const struct channel *channel, uint32_t id, const char *group_address, uint64_t uid);

/* These three return events_reported. */
int cm_destroy(const struct channel *channel, uint32_t id);
int cm_leave(const struct channel *channel, uint32_t group);
int cm_migrate(const struct channel *destination, uint32_t id, int32_t source_fd);

int cm_bind(const struct channel *channel, uint32_t id, const char *address, uint16_t port);
int cm_resolve(const struct channel *channel, uint32_t id, const char *source,
	       const char *destination);
int cm_resolve_route(const struct channel *channel, uint32_t id);
int cm_listen(const struct channel *channel, uint32_t id);
int cm_connect(const struct channel *channel, uint32_t id, uint32_t qp_number);
int cm_accept(const struct channel *channel, uint32_t id, uint32_t qp_number, uint64_t uid);
int cm_notify(const struct channel *channel, uint32_t id, uint32_t event);
int cm_query_addr(const struct channel *channel, uint32_t id,
		  struct rdma_ucm_query_addr_resp *response);
int cm_set_option(const struct channel *channel, uint32_t id, uint32_t level, uint32_t name,
		  const void *value, uint32_t length);

int cm_write_event(const struct channel *channel, uint32_t id, uint32_t type, uint64_t arg);

/* Returns a primary path. The GIDs are written as IPv6 addresses. */
struct ib_path_rec_data cm_make_path(const char *source_gid, const char *destination_gid,
				     uint8_t hop_limit);
int cm_set_path(const struct channel *channel, uint32_t id, struct ib_path_rec_data path);

/* Returns the event's type. */
int cm_get_event(const struct channel *channel, struct rdma_ucm_event_resp *event);

#endif
