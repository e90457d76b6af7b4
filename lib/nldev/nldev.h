/* SPDX-License-Identifier: MIT */
/* The state of one NLDEV request, shared by the socket, the dispatcher and the handlers. */
#ifndef NLDEV_NLDEV_H
#define NLDEV_NLDEV_H

#include "core/resource.h"
#include "util/nlmsg.h"

/* The integer attributes that requests carry. */
enum nldev_argument {
	ARG_DEVICE,
	ARG_PORT,
	ARG_DETAILS,
	ARG_STAT_RESOURCE,
	ARG_STAT_MODE,
	ARG_ID, /* of a resource; the attribute depends on its type */
	NLDEV_ARG_COUNT
};

/* The QPs that use an SRQ, each as (SRQ id << 32 | QP number), in ascending order. */
struct srq_index {
	uint64_t *pairs;
	size_t count;
	size_t capacity;
	size_t next; /* the first unsent pair, while one SRQ spans several entries */
};

/* A dump keeps its request from one datagram to the next. */
struct nldev_request {
	struct resource_walk walk; /* first, so that a visitor can cast it to the request */
	struct rdmaproxy *proxy;
	void *task;                  /* the current caller */
	struct nlmsg_buffer *buffer; /* the datagram being written */
	struct byte_span payload;    /* valid only during the send call */
	struct nlmsghdr reply;       /* the header of each reply message */
	const struct nldev_command *command;
	const struct resource_spec *resource_spec;
	struct device *device;
	uint64_t value[NLDEV_ARG_COUNT];
	bool has_value[NLDEV_ARG_COUNT];
	size_t position;         /* the next device or port of a dump */
	bool is_complete;        /* a dump has written its last resource */
	uint64_t resource_count; /* these two are the results of visitors */
	int result;
	struct srq_index srq_index;
	bool has_short_attribute;
	struct rdmaproxy_reason reason;
};

/* How one type of resource is reported. */
struct resource_spec {
	const char *name;
	enum resource_type type;
	uint16_t table_attribute;
	uint16_t entry_attribute;
	uint16_t id_attribute;
	bool has_port;
	const struct resource_field_spec *fields;
};

enum {
	RESOURCE_SPEC_MR_COUNTERS = RESOURCE_TYPES,
	RESOURCE_SPEC_COUNT
};

extern const struct resource_spec rdmaproxy__resource_specs[RESOURCE_SPEC_COUNT];

/* Formats the reason for the log, and returns `error`. */
#define REFUSE(request, error, ...) rdmaproxy__set_reason(&(request)->reason, error, __VA_ARGS__)

/* Writes the attributes that identify the device, as the kernel's fill_nldev_handle() does. */
static inline void put_device_handle(struct nldev_request *request)
{
	put_u32(request->buffer, RDMA_NLDEV_ATTR_DEV_INDEX, request->device->host->index);
	put_string(request->buffer, RDMA_NLDEV_ATTR_DEV_NAME, request->device->host->name);
}

static inline bool has_valid_port(const struct nldev_request *request)
{
	return request->device && request->value[ARG_PORT] - 1 < request->device->host->port_count;
}

static inline bool is_dump(const struct nlmsghdr *header)
{
	return header->nlmsg_flags & NLM_F_DUMP;
}

/* nldev_dispatch.c */

/* Parses the command and its arguments. Reply to an error with NLMSG_ERROR, even for a dump. */
int rdmaproxy__decode_nldev_request(struct nldev_request *request, const struct nlmsghdr *header);

/* Writes the reply to a request that is not a dump. */
int rdmaproxy__handle_nldev_get(struct nldev_request *request);

/* Writes the next part of a dump. Returns 1 if there is more, 0 at its end, or its error. */
int rdmaproxy__continue_nldev_dump(struct nldev_request *request);

void rdmaproxy__log_nldev_request(const struct nldev_request *request,
				  const struct nlmsghdr *header, int result);

/* Each fill function writes the attributes of one reply message. */

/* device_get.c */

int rdmaproxy__fill_device_info(struct nldev_request *request);
int rdmaproxy__fill_port_info(struct nldev_request *request);
int rdmaproxy__fill_system_info(struct nldev_request *request);
int rdmaproxy__fill_chardev_info(struct nldev_request *request);
int rdmaproxy__fill_port_statistics(struct nldev_request *request);
int rdmaproxy__fill_counter_status(struct nldev_request *request);

/* resource_get.c */

int rdmaproxy__fill_resource_summary(struct nldev_request *request);
int rdmaproxy__fill_resource_info(struct nldev_request *request);

/* Writes a whole message or nothing. Returns as rdmaproxy__continue_nldev_dump() does. */
int rdmaproxy__dump_resources(struct nldev_request *request);

/* Call this when a request ends. */
void rdmaproxy__free_srq_index(struct nldev_request *request);

#endif
