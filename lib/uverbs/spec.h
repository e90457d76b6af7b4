/* SPDX-License-Identifier: MIT */
/*
 * What the per-object files share. Each defines one list with its ioctl methods and write commands,
 * under the kernel's names, next to their hooks. They use the macros of <rdmaproxy/uhw.h> and
 * these.
 */
#ifndef UVERBS_SPEC_H
#define UVERBS_SPEC_H

#include "uverbs/uverbs.h"

/* A write command's attributes are its request, CORE_IN, and then its response, CORE_OUT. */
#define CORE_IN_SIZED(min_size, max_size, ...)                                          \
	RDMAPROXY_BUFFER("CORE_IN", UVERBS_ATTR_CORE_IN, RDMAPROXY_ATTR_IN,             \
			 RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE, min_size, max_size, \
			 .fields = RDMAPROXY_FIELDS(__VA_ARGS__))
#define CORE_OUT_SIZED(min_size, max_size, field_list)                                  \
	RDMAPROXY_BUFFER("CORE_OUT", UVERBS_ATTR_CORE_OUT, RDMAPROXY_ATTR_OUT,          \
			 RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE, min_size, max_size, \
			 .fields = (field_list))
#define CORE_IN(tag, ...) CORE_IN_SIZED(sizeof(struct tag), sizeof(struct tag), __VA_ARGS__)
#define CORE_OUT(tag, ...) \
	CORE_OUT_SIZED(sizeof(struct tag), sizeof(struct tag), RDMAPROXY_FIELDS(__VA_ARGS__))
#define PLAIN_CORE_OUT(tag) CORE_OUT_SIZED(sizeof(struct tag), sizeof(struct tag), NULL)
#define NO_CORE_OUT                                                            \
	RDMAPROXY_BUFFER("CORE_OUT", UVERBS_ATTR_CORE_OUT, RDMAPROXY_ATTR_OUT, \
			 RDMAPROXY_EXTENSIBLE, 0, 0)

/* A method's mandatory attributes that are copied without a check or a trace. */
#define OPAQUE_IN(name, id, size) \
	RDMAPROXY_BUFFER(name, id, RDMAPROXY_ATTR_IN, RDMAPROXY_REQUIRED, size, size)
#define OPAQUE_OUT(name, id, size) \
	RDMAPROXY_BUFFER(name, id, RDMAPROXY_ATTR_OUT, RDMAPROXY_REQUIRED, size, size)

/* A method's mandatory handle attribute. `kind` is RDMAPROXY_CREATE, _USE and so on. */
#define HANDLE_ATTR(name, id, kind, object_id) \
	RDMAPROXY_WORD(name, id, RDMAPROXY_REQUIRED, kind, .type = (object_id))

#define REASON_NO_HANDLER "Linux has no handler for it"
#define REASON_KERNEL_QUEUES "no supported driver keeps its receive queues in the kernel"

/* Returns a write command's request, zero-padded to the size of its struct. */
static inline void *get_core_request(const struct rdmaproxy_call *call)
{
	return rdmaproxy__find_arg(call, UVERBS_ATTR_CORE_IN)->bytes;
}

/* Finds the `length` bytes that follow the `fixed_size` of a request. Any more must be zero. */
static inline int get_trailing_array(struct rdmaproxy_call *call, size_t fixed_size, size_t length,
				     uint8_t **array)
{
	size_t total;

	*array = (uint8_t *)rdmaproxy_call_attr(call, UVERBS_ATTR_CORE_IN, &total) + fixed_size;
	if (total < fixed_size + length)
		return rdmaproxy__refuse(call, -ENOSPC,
					 "request length %zu, expected %zu with its trailing array",
					 total, fixed_size + length);
	if (!is_zero(*array + length, total - fixed_size - length))
		return rdmaproxy__refuse(call, -EOPNOTSUPP, "nonzero bytes after offset %zu",
					 fixed_size + length);
	return 0;
}

extern const struct rdmaproxy_method rdmaproxy__ah_specs[];
extern const struct rdmaproxy_method rdmaproxy__counters_specs[];
extern const struct rdmaproxy_method rdmaproxy__cq_specs[];
extern const struct rdmaproxy_method rdmaproxy__device_specs[];
extern const struct rdmaproxy_method rdmaproxy__flow_specs[];
extern const struct rdmaproxy_method rdmaproxy__gid_specs[];
extern const struct rdmaproxy_method rdmaproxy__mcast_specs[];
extern const struct rdmaproxy_method rdmaproxy__mr_specs[];
extern const struct rdmaproxy_method rdmaproxy__pd_specs[];
extern const struct rdmaproxy_method rdmaproxy__qp_specs[];
extern const struct rdmaproxy_method rdmaproxy__srq_specs[];
extern const struct rdmaproxy_method rdmaproxy__wq_specs[];

#endif
