/* SPDX-License-Identifier: MIT */
/* The table of NLDEV commands, and the checks and loops that they share. */
#include <inttypes.h>
#include <stdio.h>

#include "nldev/nldev.h"

/* Commands that are newer than Linux 6.1's headers. */
enum {
	NLDEV_RES_SRQ_GET_RAW = 25,
	NLDEV_NEWDEV,
	NLDEV_DELDEV,
	NLDEV_FRMR_POOLS_GET = 29,
	NLDEV_FRMR_POOLS_SET
};

struct nldev_command {
	const char *name;
	int (*get)(struct nldev_request *request);
	int (*dump)(struct nldev_request *request);
	bool needs_device;
	const struct resource_spec *resource_spec;
	const char *refusal_reason; /* Linux requires CAP_NET_ADMIN, which no guest has */
};

static bool is_device_available(const struct device *device)
{
	return !device->revoked && !rdmaproxy__is_device_removed(device->host);
}

static int write_message(struct nldev_request *request)
{
	const size_t start = rdmaproxy__begin_nlmsg(request->buffer, &request->reply);
	const int error = request->command->get(request);

	rdmaproxy__end_nlmsg(request->buffer, start);
	return !error && request->buffer->overflow ? -EMSGSIZE : error;
}

static int dump_next_device(struct nldev_request *request)
{
	while (request->position < request->proxy->device_count) {
		request->device = &request->proxy->devices[request->position++];
		if (is_device_available(request->device)) {
			const int error = write_message(request);

			return error ? error : 1;
		}
	}
	return 0;
}

static int dump_next_port(struct nldev_request *request)
{
	int error;

	if (request->position == request->device->host->port_count)
		return 0;
	request->value[ARG_PORT] = ++request->position;
	error = write_message(request);
	return error ? error : 1;
}

/* No counter is ever bound to a guest's QP. */
static int dump_counters(struct nldev_request *request)
{
	if (request->resource_spec)
		return rdmaproxy__dump_resources(request);
	return request->value[ARG_STAT_RESOURCE] == RDMA_NLDEV_ATTR_RES_QP ? 0 : -EINVAL;
}

/* Fast registration pools belong to the kernel's own clients, so a guest has none. */
static int dump_no_pools(struct nldev_request *request)
{
	(void)request;
	return 0;
}

static int fill_statistics(struct nldev_request *request)
{
	return request->resource_spec ? rdmaproxy__fill_resource_info(request)
				      : rdmaproxy__fill_port_statistics(request);
}

#define CHANGES_HOST .refusal_reason = "the command would change the host"
#define EXPOSES_HARDWARE .refusal_reason = "the command would expose hardware state"
#define RESOURCE_HANDLERS(type)                                                  \
	.get = rdmaproxy__fill_resource_info, .dump = rdmaproxy__dump_resources, \
	.needs_device = true, .resource_spec = &rdmaproxy__resource_specs[type]

static const struct nldev_command commands[] = {
	[RDMA_NLDEV_CMD_GET] = { "GET", .get = rdmaproxy__fill_device_info,
				 .dump = dump_next_device, .needs_device = true },
	[RDMA_NLDEV_CMD_PORT_GET] = { "PORT_GET", .get = rdmaproxy__fill_port_info,
				      .dump = dump_next_port, .needs_device = true },
	[RDMA_NLDEV_CMD_SYS_GET] = { "SYS_GET", .get = rdmaproxy__fill_system_info },
	[RDMA_NLDEV_CMD_GET_CHARDEV] = { "GET_CHARDEV", .get = rdmaproxy__fill_chardev_info },
	[RDMA_NLDEV_CMD_STAT_GET] = { "STAT_GET", .get = fill_statistics, .dump = dump_counters,
				      .needs_device = true },
	[RDMA_NLDEV_CMD_STAT_GET_STATUS] = { "STAT_GET_STATUS",
					     .get = rdmaproxy__fill_counter_status,
					     .needs_device = true },
	[RDMA_NLDEV_CMD_RES_GET] = { "RES_GET", .get = rdmaproxy__fill_resource_summary,
				     .dump = dump_next_device, .needs_device = true },
	[RDMA_NLDEV_CMD_RES_QP_GET] = { "RES_QP_GET", RESOURCE_HANDLERS(RESOURCE_QP) },
	[RDMA_NLDEV_CMD_RES_CM_ID_GET] = { "RES_CM_ID_GET", RESOURCE_HANDLERS(RESOURCE_CM_ID) },
	[RDMA_NLDEV_CMD_RES_CQ_GET] = { "RES_CQ_GET", RESOURCE_HANDLERS(RESOURCE_CQ) },
	[RDMA_NLDEV_CMD_RES_MR_GET] = { "RES_MR_GET", RESOURCE_HANDLERS(RESOURCE_MR) },
	[RDMA_NLDEV_CMD_RES_PD_GET] = { "RES_PD_GET", RESOURCE_HANDLERS(RESOURCE_PD) },
	[RDMA_NLDEV_CMD_RES_CTX_GET] = { "RES_CTX_GET", RESOURCE_HANDLERS(RESOURCE_CTX) },
	[RDMA_NLDEV_CMD_RES_SRQ_GET] = { "RES_SRQ_GET", RESOURCE_HANDLERS(RESOURCE_SRQ) },
	[NLDEV_FRMR_POOLS_GET] = { "FRMR_POOLS_GET", .dump = dump_no_pools, .needs_device = true },
	[RDMA_NLDEV_CMD_SET] = { "SET", CHANGES_HOST },
	[RDMA_NLDEV_CMD_NEWLINK] = { "NEWLINK", CHANGES_HOST },
	[RDMA_NLDEV_CMD_DELLINK] = { "DELLINK", CHANGES_HOST },
	[RDMA_NLDEV_CMD_SYS_SET] = { "SYS_SET", CHANGES_HOST },
	[RDMA_NLDEV_CMD_STAT_SET] = { "STAT_SET", CHANGES_HOST },
	[RDMA_NLDEV_CMD_STAT_DEL] = { "STAT_DEL", CHANGES_HOST },
	[NLDEV_NEWDEV] = { "NEWDEV", CHANGES_HOST },
	[NLDEV_DELDEV] = { "DELDEV", CHANGES_HOST },
	[NLDEV_FRMR_POOLS_SET] = { "FRMR_POOLS_SET", CHANGES_HOST },
	[RDMA_NLDEV_CMD_RES_QP_GET_RAW] = { "RES_QP_GET_RAW", EXPOSES_HARDWARE },
	[RDMA_NLDEV_CMD_RES_CQ_GET_RAW] = { "RES_CQ_GET_RAW", EXPOSES_HARDWARE },
	[RDMA_NLDEV_CMD_RES_MR_GET_RAW] = { "RES_MR_GET_RAW", EXPOSES_HARDWARE },
	[NLDEV_RES_SRQ_GET_RAW] = { "RES_SRQ_GET_RAW", EXPOSES_HARDWARE },
};

static const struct {
	const char *name;
	uint16_t attribute;
	uint8_t size;
} argument_specs[NLDEV_ARG_COUNT] = {
	[ARG_DEVICE] = { "dev_index", RDMA_NLDEV_ATTR_DEV_INDEX, sizeof(uint32_t) },
	[ARG_PORT] = { "port", RDMA_NLDEV_ATTR_PORT_INDEX, sizeof(uint32_t) },
	[ARG_DETAILS] = { "driver_details", NLDEV_DRIVER_DETAILS, sizeof(uint8_t) },
	[ARG_STAT_RESOURCE] = { "stat_res", RDMA_NLDEV_ATTR_STAT_RES, sizeof(uint32_t) },
	[ARG_STAT_MODE] = { "stat_mode", RDMA_NLDEV_ATTR_STAT_MODE, sizeof(uint32_t) },
	[ARG_ID] = { "id", 0, sizeof(uint32_t) },
};

static void read_argument(struct nldev_request *request, enum nldev_argument argument,
			  uint16_t attribute)
{
	const int result = rdmaproxy__get_nla_integer(request->payload, attribute,
						      argument_specs[argument].size,
						      &request->value[argument]);

	request->has_value[argument] = result > 0;
	if (result >= 0)
		return;
	request->has_short_attribute = true;
	REFUSE(request, result, "attribute %s is too short: length %zu, expected %u",
	       argument_specs[argument].name,
	       rdmaproxy__find_nla(request->payload, attribute).length,
	       argument_specs[argument].size);
}

int rdmaproxy__decode_nldev_request(struct nldev_request *request, const struct nlmsghdr *header)
{
	const unsigned int number = header->nlmsg_type - NLDEV_TYPE(0);
	const struct nldev_command *command =
		number < ARRAY_SIZE(commands) ? &commands[number] : NULL;

	if (!command || !command->name)
		return REFUSE(request, -EINVAL, "unknown command");
	request->command = command;
	if (command->refusal_reason)
		return REFUSE(request, -EPERM, "%s", command->refusal_reason);
	if (is_dump(header) && !command->dump)
		return REFUSE(request, -EINVAL, "the command does not support NLM_F_DUMP");
	if (!is_dump(header) && !command->get)
		return REFUSE(request, -EINVAL, "the command needs NLM_F_DUMP");
	request->reply.nlmsg_type = header->nlmsg_type;
	request->reply.nlmsg_flags = is_dump(header) ? NLM_F_MULTI : 0;

	for (enum nldev_argument i = 0; i < ARG_ID; i++)
		read_argument(request, i, argument_specs[i].attribute);
	request->resource_spec = command->resource_spec;
	if (number == RDMA_NLDEV_CMD_STAT_GET &&
	    request->value[ARG_STAT_RESOURCE] == RDMA_NLDEV_ATTR_RES_MR)
		request->resource_spec = &rdmaproxy__resource_specs[RESOURCE_SPEC_MR_COUNTERS];
	if (request->resource_spec)
		read_argument(request, ARG_ID, request->resource_spec->id_attribute);
	return 0;
}

/* A device that is not granted gets the errno of one that does not exist. */
static int find_device(struct nldev_request *request)
{
	if (request->command->get == rdmaproxy__fill_system_info)
		return request->has_short_attribute ? -ERANGE : 0;
	if (request->has_short_attribute)
		return -EINVAL;
	if (!request->has_value[ARG_DEVICE])
		return request->command->needs_device ? -EINVAL : 0;
	request->device =
		rdmaproxy__find_device_by_index(request->proxy, request->value[ARG_DEVICE]);
	if (!request->device || !is_device_available(request->device))
		return REFUSE(request, -EINVAL, "the guest has no device with index %" PRIu64,
			      request->value[ARG_DEVICE]);
	return 0;
}

int rdmaproxy__handle_nldev_get(struct nldev_request *request)
{
	const int error = find_device(request);

	return error ? error : write_message(request);
}

int rdmaproxy__continue_nldev_dump(struct nldev_request *request)
{
	int error = 0;

	if (request->command->dump != dump_next_device)
		error = find_device(request);
	return error ? error : request->command->dump(request);
}

void rdmaproxy__log_nldev_request(const struct nldev_request *request,
				  const struct nlmsghdr *header, int result)
{
	char text[LOG_LINE_SIZE];
	const char *separator = is_dump(header) ? ", " : "";
	int length;

	if (request->command)
		length = snprintf(text, sizeof(text), "%s(", request->command->name);
	else
		length = snprintf(text, sizeof(text), "type %#x(", header->nlmsg_type);
	length += snprintf(text + length, sizeof(text) - length, "%s", *separator ? "dump" : "");
	for (enum nldev_argument i = 0; i < NLDEV_ARG_COUNT; i++)
		if (request->has_value[i]) {
			length += snprintf(text + length, sizeof(text) - length, "%s%s=%" PRIu64,
					   separator, argument_specs[i].name, request->value[i]);
			separator = ", ";
		}
	snprintf(text + length, sizeof(text) - length, ")");
	rdmaproxy__log_result(request->proxy, "netlink", text, result, request->reason.text);
}
