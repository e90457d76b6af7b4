/* SPDX-License-Identifier: MIT */
/* NLDEV replies that come from the snapshot: devices, ports, nodes, the system and counters. */
#include <rdma/ib_user_ioctl_verbs.h>

#include "nldev/nldev.h"
#include "snapshot/tree.h"

#define CHARDEV_TYPE_SIZE 33U /* with its NUL */

/* The kernel's enum rdma_node_type. */
enum {
	NODE_CA = 1,
	NODE_RNIC = 4,
	NODE_USNIC,
	NODE_USNIC_UDP
};

static const struct port_attribute_spec {
	const char *name;
	uint16_t attribute;
	uint8_t size;
	bool is_infiniband_only;
} port_attribute_specs[] = {
	{ "cap_mask", RDMA_NLDEV_ATTR_CAP_FLAGS, sizeof(uint64_t), true },
	{ "lid", RDMA_NLDEV_ATTR_LID, sizeof(uint32_t), true },
	{ "sm_lid", RDMA_NLDEV_ATTR_SM_LID, sizeof(uint32_t), true },
	{ "lid_mask_count", RDMA_NLDEV_ATTR_LMC, sizeof(uint8_t), true },
	{ "state", RDMA_NLDEV_ATTR_PORT_STATE, sizeof(uint8_t), false },
	{ "phys_state", RDMA_NLDEV_ATTR_PORT_PHYS_STATE, sizeof(uint8_t), false },
	{ 0 },
};

static bool has_link_layer(const struct tree_entry *port, const char *name)
{
	char text[VALUE_SIZE];

	rdmaproxy__read_entry_line(port, "link_layer", text);
	return strcmp(text, name) == 0;
}

static const char *get_protocol_name(const struct snapshot_device *device, uint64_t node_type)
{
	const struct tree_entry *port = rdmaproxy__get_port_directory(device, 1);

	if (node_type == NODE_RNIC)
		return "iw";
	if (node_type == NODE_USNIC || node_type == NODE_USNIC_UDP)
		return "usnic";
	if (has_link_layer(port, "InfiniBand"))
		return device->driver_id == RDMA_DRIVER_HFI1 ? "opa" : "ib";
	return has_link_layer(port, "Ethernet") ? "roce" : NULL;
}

static void put_guid(struct nlmsg_buffer *buffer, uint16_t attribute, const struct tree_entry *from,
		     const char *path)
{
	char text[VALUE_SIZE];
	uint64_t guid;

	rdmaproxy__read_entry_line(from, path, text);
	if (rdmaproxy__parse_guid(text, &guid))
		put_u64(buffer, attribute, guid);
}

int rdmaproxy__fill_device_info(struct nldev_request *request)
{
	const struct snapshot_device *device = request->device->host;
	struct nlmsg_buffer *buffer = request->buffer;
	char firmware[VALUE_SIZE];
	const char *protocol;
	uint64_t node_type;

	if (rdmaproxy__read_entry_number(device->directory, "node_type", &node_type) < 0)
		node_type = NODE_CA;
	rdmaproxy__read_entry_line(device->directory, "fw_ver", firmware);
	protocol = get_protocol_name(device, node_type);

	put_device_handle(request);
	put_u32(buffer, RDMA_NLDEV_ATTR_PORT_INDEX, device->port_count);
	put_u64(buffer, RDMA_NLDEV_ATTR_CAP_FLAGS,
		device->attributes[DEVICE_ATTR_CAP_FLAGS] &
			~rdmaproxy__get_hidden_capabilities(request->proxy));
	if (firmware[0])
		put_string(buffer, RDMA_NLDEV_ATTR_FW_VERSION, firmware);
	put_u64(buffer, RDMA_NLDEV_ATTR_NODE_GUID, device->node_guid);
	put_guid(buffer, RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, device->directory, "sys_image_guid");
	put_u8(buffer, RDMA_NLDEV_ATTR_DEV_NODE_TYPE, node_type);
	put_u8(buffer, RDMA_NLDEV_ATTR_DEV_DIM, device->attributes[DEVICE_ATTR_DIM]);
	put_u8(buffer, NLDEV_NAME_ASSIGN_TYPE, device->attributes[DEVICE_ATTR_NAME_ASSIGN_TYPE]);
	if (protocol)
		put_string(buffer, RDMA_NLDEV_ATTR_DEV_PROTOCOL, protocol);
	return 0;
}

/* Starts a reply about the request's port. Returns the port's directory, or NULL. */
static const struct tree_entry *begin_port_reply(struct nldev_request *request)
{
	put_device_handle(request);
	put_u32(request->buffer, RDMA_NLDEV_ATTR_PORT_INDEX, request->value[ARG_PORT]);
	return rdmaproxy__get_port_directory(request->device->host, request->value[ARG_PORT]);
}

int rdmaproxy__fill_port_info(struct nldev_request *request)
{
	const struct tree_entry *port = begin_port_reply(request);
	const bool is_infiniband = has_link_layer(port, "InfiniBand");
	uint64_t value;

	if (!port)
		return -EINVAL;
	if (is_infiniband)
		put_guid(request->buffer, RDMA_NLDEV_ATTR_SUBNET_PREFIX, port, "gids/0");
	FOR_EACH_SPEC(struct port_attribute_spec, spec, port_attribute_specs) {
		int error;

		if (spec->is_infiniband_only && !is_infiniband)
			continue;
		error = rdmaproxy__read_entry_number(port, spec->name, &value);
		if (!error)
			rdmaproxy__put_nla_integer(request->buffer, spec->attribute, spec->size,
						   value);
		else if (error != -ENOENT)
			return error;
	}
	if (rdmaproxy__read_entry_number(port->netdev, "ifindex", &value) == 0) {
		put_u32(request->buffer, RDMA_NLDEV_ATTR_NDEV_INDEX, value);
		put_string(request->buffer, RDMA_NLDEV_ATTR_NDEV_NAME, port->netdev->name);
	}
	return 0;
}

int rdmaproxy__fill_system_info(struct nldev_request *request)
{
	const struct rdmaproxy *proxy = request->proxy;

	put_u8(request->buffer, RDMA_NLDEV_SYS_ATTR_NETNS_MODE, proxy->snapshot->shares_netns);
	put_u8(request->buffer, NLDEV_PRIVILEGED_QKEY_MODE,
	       !!(proxy->allow & RDMAPROXY_ALLOW_QKEY));
	put_u8(request->buffer, NLDEV_MONITOR_MODE, 0);
	put_u8(request->buffer, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK,
	       !!(proxy->flags & RDMAPROXY_COPY_ON_FORK));
	return 0;
}

int rdmaproxy__fill_chardev_info(struct nldev_request *request)
{
	const struct byte_span type =
		rdmaproxy__find_nla(request->payload, RDMA_NLDEV_ATTR_CHARDEV_TYPE);
	const struct snapshot_device *device = request->device ? request->device->host : NULL;
	const struct snapshot_node *node = NULL;

	if (!type.data || !memchr(type.data, 0, MIN(type.length, CHARDEV_TYPE_SIZE)) ||
	    (request->has_value[ARG_PORT] && !has_valid_port(request)))
		return -EINVAL;
	if (device && rdmaproxy__is_nla_string(type, "uverbs")) {
		if (request->has_value[ARG_PORT])
			return -EINVAL;
		node = &device->node;
		put_u32(request->buffer, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, device->driver_id);
	} else if (!device && rdmaproxy__is_nla_string(type, "rdma_cm")) {
		node = rdmaproxy__get_cm_node(request->proxy->snapshot);
	}
	if (!node)
		return REFUSE(request, -EOPNOTSUPP, "the guest has no node of type \"%s\"",
			      (const char *)type.data);
	/* For the device numbers that Linux assigns, libc's dev_t encoding equals the kernel's. */
	put_u64(request->buffer, RDMA_NLDEV_ATTR_CHARDEV, node->number);
	put_u64(request->buffer, RDMA_NLDEV_ATTR_CHARDEV_ABI, node->abi);
	put_string(request->buffer, RDMA_NLDEV_ATTR_CHARDEV_NAME, node->name);
	return 0;
}

static int put_counters(struct nlmsg_buffer *buffer, const struct tree_entry *counters)
{
	const size_t table =
		rdmaproxy__begin_nla_nest(buffer, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS | NLA_F_NESTED);

	FOR_EACH_CHILD(counter, counters) {
		uint64_t value;
		size_t entry;
		int error;

		if (strcmp(counter->name, "lifespan") == 0) /* a setting, not a counter */
			continue;
		error = rdmaproxy__read_entry_number(counters, counter->name, &value);
		if (is_resource_exhaustion(error))
			return error;
		if (error)
			continue;
		entry = rdmaproxy__begin_nla_nest(buffer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY |
								  NLA_F_NESTED);
		put_string(buffer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, counter->name);
		put_u64(buffer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, value);
		rdmaproxy__end_nla_nest(buffer, entry);
	}
	rdmaproxy__end_nla_nest(buffer, table);
	return 0;
}

int rdmaproxy__fill_port_statistics(struct nldev_request *request)
{
	const struct tree_entry *port = begin_port_reply(request);

	if (!port)
		return -EINVAL;
	if (!request->has_value[ARG_STAT_RESOURCE])
		return put_counters(request->buffer, rdmaproxy__find_entry(port, "hw_counters"));
	if (request->value[ARG_STAT_RESOURCE] != RDMA_NLDEV_ATTR_RES_QP)
		return -EINVAL;
	if (rdmaproxy__find_nla(request->payload, RDMA_NLDEV_ATTR_STAT_COUNTER_ID).data)
		return -ENOENT;
	put_u32(request->buffer, RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_NONE);
	return request->has_value[ARG_STAT_MODE] ? 0 : -EINVAL;
}

/* The table lists the enabled optional counters. sysfs exposes none, so it is empty. */
int rdmaproxy__fill_counter_status(struct nldev_request *request)
{
	return begin_port_reply(request) ? put_counters(request->buffer, NULL) : -EINVAL;
}
