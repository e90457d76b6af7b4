/* SPDX-License-Identifier: MIT */
/* Selecting and validating a device's plug-in, and searching lists of specs. */
#ifndef REQUEST_REGISTRY_H
#define REQUEST_REGISTRY_H

#include <rdmaproxy/driver.h>

#include "snapshot/devices.h"

enum {
	MAX_CORE_ATTRS = 18,
	MAX_DRIVER_ATTRS = 14,
	MAX_METHOD_ATTRS = MAX_CORE_ATTRS + MAX_DRIVER_ATTRS
};

static inline uint16_t rdmaproxy__get_response_size(const struct rdmaproxy_extension *extension)
{
	return extension->response_size ? extension->response_size
					: RDMAPROXY_DEFAULT_RESPONSE_SIZE;
}

/* registry.c */

/* Finds the plug-in for `device` among `drivers`, validates it, and copies it to `driver`. */
int rdmaproxy__select_driver(const struct rdmaproxy_driver *const *drivers,
			     const struct snapshot_device *device, struct rdmaproxy_driver *driver,
			     struct rdmaproxy_reason *reason);

/* validate.c */

/* Returns -EINVAL, and names the spec in `reason`, if the interpreter could not trust a table. */
int rdmaproxy__validate_driver(const struct rdmaproxy_driver *driver,
			       struct rdmaproxy_reason *reason);

/* spec_search.c. Each returns the first match, or NULL. `lists` ends with NULL, or is NULL. */

const struct rdmaproxy_method *rdmaproxy__find_method(const struct rdmaproxy_method *const *lists,
						      uint16_t object_id, uint16_t method_id);
const struct rdmaproxy_method *
rdmaproxy__find_destroy_method(const struct rdmaproxy_method *const *lists, uint16_t object_id);
const struct rdmaproxy_attr *rdmaproxy__find_attr_by_kind(const struct rdmaproxy_method *method,
							  enum rdmaproxy_field_kind kind);

#endif
