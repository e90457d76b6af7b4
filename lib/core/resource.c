/* SPDX-License-Identifier: MIT */
/* Iterates over the objects of all the guest's files. */
#include "core/resource.h"

bool rdmaproxy__walk_resources(struct rdmaproxy *proxy, struct resource_walk *walk)
{
	struct rdmaproxy_file *file = rdmaproxy__get_first_file(proxy, walk->file_serial);

	for (; file; file = rdmaproxy__get_next_file(file)) {
		if (file->serial != walk->file_serial) {
			walk->file_serial = file->serial;
			walk->position = 0;
		}
		if (file->ops->list && !file->ops->list(file, walk)) {
			rdmaproxy_close(file);
			return false;
		}
	}
	return true;
}

/* Ids are assigned on first use, so that creating an object touches no shared counter. */
uint32_t rdmaproxy__get_resource_id(struct rdmaproxy *proxy, _Atomic uint32_t *id)
{
	uint32_t unassigned = 0;

	while (!*id)
		atomic_compare_exchange_strong(id, &unassigned, ++proxy->last_resource_id);
	return *id;
}
