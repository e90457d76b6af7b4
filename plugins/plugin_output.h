/* SPDX-License-Identifier: MIT */
/* Accessors for the host's output, for the `done` hooks of the plug-ins. */
#ifndef PLUGIN_OUTPUT_H
#define PLUGIN_OUTPUT_H

#include <rdma/ib_user_ioctl_cmds.h>

#include <rdmaproxy/driver.h>

/* Returns the driver's response, or NULL if the guest's buffer is shorter than `min_length`. */
static inline void *get_response(const struct rdmaproxy_call *call, size_t min_length)
{
	size_t length;
	void *response = rdmaproxy_call_attr(call, UVERBS_ATTR_UHW_OUT, &length);

	return length >= min_length ? response : NULL;
}

/* Records the mmap offset in attribute `id`, which must be a required 64-bit output. */
static inline void add_mmap_offset_attr(struct rdmaproxy_call *call, uint16_t id,
					enum rdmaproxy_memory_type type)
{
	size_t length;
	const uint64_t *offset = rdmaproxy_call_attr(call, id, &length);

	rdmaproxy_call_add_mmap_offset(call, *offset, type);
}

#endif
