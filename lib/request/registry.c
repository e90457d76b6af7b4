/* SPDX-License-Identifier: MIT */
/* Matches devices to plug-ins by the kernel's driver id. */
#include "request/registry.h"

#include <stdio.h>

#include "util/util.h"

/* Indexed by enum rdma_driver_id, so that a refusal can name a driver that has no plug-in. */
static const char *const kernel_drivers[] = {
	"unknown", "mlx5",  "mlx4",       "cxgb3", "cxgb4", "mthca", "bnxt_re", "ocrdma",
	"nes",     "irdma", "vmw_pvrdma", "qedr",  "hns",   "usnic", "rxe",     "hfi1",
	"qib",     "efa",   "siw",        "erdma", "mana",  "ionic",
};

static int refuse_device(const struct rdmaproxy_driver *const *drivers,
			 const struct snapshot_device *device, struct rdmaproxy_reason *reason)
{
	const uint32_t id = device->driver_id;
	const bool is_known = id > 0 && id < ARRAY_SIZE(kernel_drivers);
	const char *name = is_known || !device->bus_driver[0] ? kernel_drivers[is_known ? id : 0]
							      : device->bus_driver;
	char supported[256] = "none";
	size_t length = 0;

	for (; drivers && *drivers && length < sizeof(supported); drivers++)
		length += snprintf(supported + length, sizeof(supported) - length, "%s%s",
				   length ? ", " : "", (*drivers)->name);
	return rdmaproxy__set_reason(reason, -ENODEV,
				     "%s: its driver, %s (id %u), has no plug-in; supported: %s",
				     device->name, name, id, supported);
}

static int load_driver(const struct rdmaproxy_driver *source, const struct snapshot_device *device,
		       struct rdmaproxy_driver *driver, struct rdmaproxy_reason *reason)
{
	if (rdmaproxy__copy_sized_struct(driver, sizeof(*driver), source,
					 RDMAPROXY_END(rdmaproxy_driver, check_mmap)))
		return rdmaproxy__set_reason(reason, -EINVAL, "plug-in %s: wrong size field",
					     source->name);
	if (driver->abi != device->node.abi)
		return rdmaproxy__set_reason(
			reason, -ENODEV, "%s: its driver has ABI %u, and the %s plug-in ABI %u",
			device->name, device->node.abi, driver->name, driver->abi);
	return rdmaproxy__validate_driver(driver, reason);
}

int rdmaproxy__select_driver(const struct rdmaproxy_driver *const *drivers,
			     const struct snapshot_device *device, struct rdmaproxy_driver *driver,
			     struct rdmaproxy_reason *reason)
{
	for (size_t i = 0; drivers && drivers[i]; i++)
		if (drivers[i]->id == device->driver_id)
			return load_driver(drivers[i], device, driver, reason);
	return refuse_device(drivers, device, reason);
}
