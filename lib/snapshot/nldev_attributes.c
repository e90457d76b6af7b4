/* SPDX-License-Identifier: MIT */
/* The device attributes that sysfs lacks: queried from the host's netlink, or else inferred. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdio.h>

#include "host/filesystem.h"
#include "snapshot/collector.h"
#include "util/nlmsg.h"

/* Driver ids that are newer than Linux 6.1's headers. */
enum {
	DRIVER_MANA = 20,
	DRIVER_IONIC = 21
};

const struct device_attribute_spec rdmaproxy__device_attribute_specs[DEVICE_ATTR_COUNT] = {
	[DEVICE_ATTR_INDEX] = { "index", RDMA_NLDEV_ATTR_DEV_INDEX, sizeof(uint32_t) },
	[DEVICE_ATTR_DRIVER_ID] = { "driver", RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, sizeof(uint32_t) },
	[DEVICE_ATTR_CAP_FLAGS] = { "capabilities", RDMA_NLDEV_ATTR_CAP_FLAGS, sizeof(uint64_t) },
	[DEVICE_ATTR_DIM] = { "dim", RDMA_NLDEV_ATTR_DEV_DIM, sizeof(uint8_t) },
	[DEVICE_ATTR_NAME_ASSIGN_TYPE] = { "naming", NLDEV_NAME_ASSIGN_TYPE, sizeof(uint8_t) },
};

/* Maps the driver of a device's PCI function, usually a network driver, to the RDMA driver id. */
static const struct function_driver {
	const char *name;
	uint32_t id;
} function_drivers[] = { { "bnxt_en", RDMA_DRIVER_BNXT_RE },
			 { "cxgb4", RDMA_DRIVER_CXGB4 },
			 { "efa", RDMA_DRIVER_EFA },
			 { "erdma", RDMA_DRIVER_ERDMA },
			 { "hfi1", RDMA_DRIVER_HFI1 },
			 { "hns3", RDMA_DRIVER_HNS },
			 { "i40e", RDMA_DRIVER_IRDMA },
			 { "ib_mthca", RDMA_DRIVER_MTHCA },
			 { "ib_qib", RDMA_DRIVER_QIB },
			 { "ice", RDMA_DRIVER_IRDMA },
			 { "idpf", RDMA_DRIVER_IRDMA },
			 { "ionic", DRIVER_IONIC },
			 { "mana", DRIVER_MANA },
			 { "mlx4_core", RDMA_DRIVER_MLX4 },
			 { "mlx5_core", RDMA_DRIVER_MLX5 },
			 { "qede", RDMA_DRIVER_QEDR },
			 { "vmw_pvrdma", RDMA_DRIVER_VMW_PVRDMA },
			 { NULL, RDMA_DRIVER_UNKNOWN } };

static void read_bus_driver(struct collector *collector, struct snapshot_device *device)
{
	const char *line = strstr(
		rdmaproxy__load_text(collector, device->directory, "device/uevent"), "DRIVER=");
	const char *name = line ? line + strlen("DRIVER=") : "";

	snprintf(device->bus_driver, sizeof(device->bus_driver), "%.*s",
		 (int)strcspn(name, ".\r\n"), name);
}

static uint32_t infer_driver_id(struct collector *collector, const struct snapshot_device *device)
{
	FOR_EACH_SPEC(struct function_driver, spec, function_drivers)
		if (strcmp(spec->name, device->bus_driver) == 0)
			return spec->id;
	if (device->bus_driver[0])
		return RDMA_DRIVER_UNKNOWN;
	if (strstr(rdmaproxy__load_text(collector, device->directory, "node_desc"),
		   "Software iWARP"))
		return RDMA_DRIVER_SIW;
	return rdmaproxy__find_child(device->directory, "parent") ? RDMA_DRIVER_RXE
								  : RDMA_DRIVER_UNKNOWN;
}

void rdmaproxy__infer_device_attributes(struct collector *collector)
{
	const struct tree_entry *class = rdmaproxy__find_entry(collector->root, "class/infiniband");

	for (size_t i = 0; class && i < collector->snapshot->device_count; i++) {
		struct snapshot_device *device = &collector->snapshot->devices[i];

		device->attributes[DEVICE_ATTR_INDEX] =
			rdmaproxy__find_child(class, device->name) - class->children;
		read_bus_driver(collector, device);
		device->attributes[DEVICE_ATTR_DRIVER_ID] = infer_driver_id(collector, device);
	}
}

struct nldev_query {
	struct rdmaproxy_snapshot *snapshot;
	struct snapshot_device *device; /* the subject of the reply; NULL if the reply names it */
	size_t matched_device_count;
	uint32_t port; /* if nonzero, the query only sets has_netdev for this port */
	bool has_netdev;
};

static void parse_attributes(struct nldev_query *query, struct byte_span reply)
{
	struct rdmaproxy_snapshot *snapshot = query->snapshot;
	const struct byte_span name = rdmaproxy__find_nla(reply, RDMA_NLDEV_ATTR_DEV_NAME);
	struct snapshot_device *device = query->device;

	rdmaproxy__get_nla_integer(reply, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, sizeof(uint8_t),
				   &snapshot->shares_netns);
	for (size_t i = 0; !device && i < snapshot->device_count; i++)
		if (rdmaproxy__is_nla_string(name, snapshot->devices[i].name)) {
			device = &snapshot->devices[i];
			query->matched_device_count++;
		}
	for (size_t i = 0; device && i < DEVICE_ATTR_COUNT; i++)
		rdmaproxy__get_nla_integer(reply, rdmaproxy__device_attribute_specs[i].attribute,
					   rdmaproxy__device_attribute_specs[i].size,
					   &device->attributes[i]);
}

static int handle_reply(void *opaque, const void *data, size_t length)
{
	struct nldev_query *query = opaque;
	struct byte_span datagram = { data, length };
	struct nlmsghdr header;
	struct byte_span payload;

	while (rdmaproxy__next_nlmsg(&datagram, &header, &payload)) {
		if (header.nlmsg_type < NLMSG_MIN_TYPE)
			return payload.length < sizeof(int32_t)
				       ? -EPROTO
				       : (int32_t)load_integer(payload.data, sizeof(int32_t));
		if (query->port)
			query->has_netdev |=
				rdmaproxy__find_nla(payload, RDMA_NLDEV_ATTR_NDEV_INDEX).length !=
				0;
		else
			parse_attributes(query, payload);
	}
	return 1;
}

/* The reply ends with an ACK, or for a dump with NLMSG_DONE. */
static int send_query(struct nldev_query *query, uint16_t command, uint16_t flags)
{
	struct nlmsg_buffer buffer = { 0 };

	rdmaproxy__begin_nlmsg(&buffer, &(struct nlmsghdr){ .nlmsg_type = NLDEV_TYPE(command),
							    .nlmsg_flags = NLM_F_REQUEST | flags });
	if (query->device)
		put_u32(&buffer, RDMA_NLDEV_ATTR_DEV_INDEX,
			query->device->attributes[DEVICE_ATTR_INDEX]);
	if (query->port)
		put_u32(&buffer, RDMA_NLDEV_ATTR_PORT_INDEX, query->port);
	if (command == RDMA_NLDEV_CMD_GET_CHARDEV)
		put_string(&buffer, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs");
	rdmaproxy__end_nlmsg(&buffer, 0);
	return rdmaproxy__host_query_nldev(buffer.data, buffer.length, handle_reply, query);
}

/*
 * A live snapshot needs the real index: with an inferred one, rdma_cm would accept another device.
 */
void rdmaproxy__query_device_attributes(struct collector *collector)
{
	struct nldev_query query = { .snapshot = collector->snapshot };
	int error = send_query(&query, RDMA_NLDEV_CMD_GET, NLM_F_DUMP);

	if (!error && query.matched_device_count != collector->snapshot->device_count)
		SET_ERROR(collector, -ENODEV, "%s has a device that this network namespace lacks",
			  collector->path);
	if (!error)
		error = send_query(&query, RDMA_NLDEV_CMD_SYS_GET, NLM_F_ACK);
	for (size_t i = 0; !error && i < collector->snapshot->device_count; i++) {
		query.device = &collector->snapshot->devices[i];
		error = send_query(&query, RDMA_NLDEV_CMD_GET_CHARDEV, NLM_F_ACK);
	}
	if (error)
		SET_ERROR(collector, error,
			  "cannot query the host's RDMA netlink for device ids: %s",
			  strerror(-error));
}

bool rdmaproxy__has_port_netdev(struct collector *collector, struct snapshot_device *device,
				uint32_t port)
{
	struct nldev_query query = { .device = device, .port = port };
	const int error = send_query(&query, RDMA_NLDEV_CMD_PORT_GET, NLM_F_ACK);

	if (error)
		SET_ERROR(collector, error,
			  "cannot query the host's RDMA netlink for a port of %s: %s", device->name,
			  strerror(-error));
	return query.has_netdev;
}
