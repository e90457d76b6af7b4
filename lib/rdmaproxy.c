/* SPDX-License-Identifier: MIT */
/* The entry points that connect the core to the layers above it: create, destroy and open. */
#include "cm/cm.h"
#include "request/registry.h"
#include "uverbs/uverbs.h"

static int bind_drivers(struct rdmaproxy *proxy, const struct rdmaproxy_driver *const *drivers,
			struct rdmaproxy_reason *reason)
{
	int error = 0;

	for (size_t i = 0; i < proxy->device_count && !error; i++) {
		struct device *device = &proxy->devices[i];

		error = rdmaproxy__select_driver(drivers, device->host, &device->driver, reason);
		if (!error && rdmaproxy__build_method_table(device))
			error = rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	}
	return error;
}

int rdmaproxy_create(const struct rdmaproxy_config *config, struct rdmaproxy **proxy,
		     struct rdmaproxy_reason *reason)
{
	struct rdmaproxy_config full_config;
	int error;

	*proxy = NULL;
	if (rdmaproxy__copy_sized_struct(&full_config, sizeof(full_config), config,
					 RDMAPROXY_END(rdmaproxy_config, peers)))
		return rdmaproxy__set_reason(reason, -EINVAL,
					     "config: missing, or wrong size field");
	error = rdmaproxy__create_instance(&full_config, proxy, reason);
	if (!error)
		error = bind_drivers(*proxy, full_config.drivers, reason);
	if (error) {
		rdmaproxy_destroy(*proxy);
		*proxy = NULL;
	}
	return error;
}

void rdmaproxy_destroy(struct rdmaproxy *proxy)
{
	if (!proxy)
		return;
	rdmaproxy__free_declarations(proxy);
	rdmaproxy__free_doorbells(proxy);
	rdmaproxy__free_instance(proxy);
}

int rdmaproxy_open(struct rdmaproxy *proxy, const char *name, struct rdmaproxy_file **file)
{
	struct rdmaproxy_reason reason = { "" };
	struct device *device;
	const struct snapshot_node *node = rdmaproxy__find_node(proxy, name, &device);
	int error;

	*file = NULL;
	if (!node)
		error = rdmaproxy__set_reason(&reason, -ENOENT, "no such node is granted");
	else if (device)
		error = rdmaproxy__open_uverbs_file(proxy, device, file, &reason);
	else
		error = rdmaproxy__cm_open(proxy, node, file, &reason);
	return (int)rdmaproxy__log_result(proxy, name, "open()", error, reason.text);
}
