/* SPDX-License-Identifier: MIT */
/* Copies a request's buffers from and to the guest. These are inline, since every request runs
 * them. */
#ifndef REQUEST_GUEST_COPY_H
#define REQUEST_GUEST_COPY_H

#include <inttypes.h>

#include "request/call.h"

enum {
	READ_AHEAD_BLOCK = 4096 /* the smallest page size */
};

/*
 * Copies in the first `min_length` bytes of a request. To save a second copy it reads ahead, up to
 * `max_length` bytes in all, but never into a further 4096-byte block, which could fault. Returns
 * the number of bytes copied.
 */
static inline int64_t rdmaproxy__read_header(struct rdmaproxy_call *call, void *buffer,
					     uint64_t address, size_t min_length, size_t max_length)
{
	const size_t block_remainder = -(address + min_length) % READ_AHEAD_BLOCK;
	const size_t length = MIN(min_length + block_remainder, max_length);
	const int error = call->proxy->callbacks.copy_in(
		call->task, &(struct rdmaproxy_span){ address, buffer, length }, 1);

	if (!error)
		return (int64_t)length;
	rdmaproxy__refuse(call, error, "the request at %#" PRIx64 " cannot be read", address);
	return error < 0 ? error : -EFAULT;
}

/* Adds a range to the next guest copy. */
static inline void rdmaproxy__add_span(struct rdmaproxy_call *call, uint64_t guest_address,
				       void *buffer, size_t length)
{
	if (length)
		call->spans[call->span_count++] =
			(struct rdmaproxy_span){ guest_address, buffer, length };
}

/* Adds an argument whose buffer, `bytes`, the caller has filled. */
static inline struct arg *rdmaproxy__append_arg(struct rdmaproxy_call *call,
						const struct rdmaproxy_attr *spec, void *bytes,
						uint32_t length)
{
	struct arg *arg = &call->args[call->arg_count++];

	arg->spec = spec;
	arg->fields = spec->fields;
	arg->bytes = bytes;
	arg->length = length;
	arg->is_written = false;
	return arg;
}

/*
 * Adds an argument of `length` bytes, in a buffer of at least `buffer_size`. An input is copied
 * from `data`, or if that is NULL from `guest_address` by rdmaproxy__copy_in_args(). An output
 * starts as zeros, unless the host may write only part of it (RDMAPROXY_ANY_SIZE): then it starts
 * as the guest's bytes. Returns NULL after a refusal.
 */
static inline struct arg *rdmaproxy__add_arg(struct rdmaproxy_call *call,
					     const struct rdmaproxy_attr *spec,
					     uint64_t guest_address, const void *data,
					     uint32_t length, uint32_t buffer_size)
{
	const bool starts_zeroed =
		spec->form == RDMAPROXY_ATTR_OUT && spec->size != RDMAPROXY_ANY_SIZE;
	const uint32_t copy_length = starts_zeroed ? 0 : length;
	const uint32_t size = MAX(MAX(length, buffer_size), sizeof(uint64_t));
	uint8_t *bytes = rdmaproxy__alloc_staging(call, size);
	struct arg *arg;

	if (!bytes)
		return NULL;
	if (size == sizeof(uint64_t))
		memset(bytes, 0, sizeof(uint64_t));
	else if (size > copy_length)
		memset(bytes + copy_length, 0, size - copy_length);
	if (data)
		memcpy(bytes, data, copy_length);
	else
		rdmaproxy__add_span(call, guest_address, bytes, copy_length);
	arg = rdmaproxy__append_arg(call, spec, bytes, length);
	arg->guest_address = guest_address;
	return arg;
}

/* Copies in every pending span, with one callback. */
static inline int rdmaproxy__copy_in_args(struct rdmaproxy_call *call)
{
	const size_t count = call->span_count;
	const int error =
		count ? call->proxy->callbacks.copy_in(call->task, call->spans, count) : 0;

	call->span_count = 0;
	return error ? rdmaproxy__refuse(call, error, "a buffer of the request cannot be read") : 0;
}

/* Copies out every pending span with one callback, and then keeps only the first `kept_count`. */
static inline int rdmaproxy__copy_out_spans(struct rdmaproxy_call *call, uint8_t kept_count)
{
	const size_t count = call->span_count;
	const int error =
		count ? call->proxy->callbacks.copy_out(call->task, call->spans, count) : 0;

	call->span_count = kept_count;
	return error ? rdmaproxy__refuse(call, error, "the response cannot be written") : 0;
}

/* Copies out the written outputs and the spans added since the copy in. */
static inline int rdmaproxy__copy_out_args(struct rdmaproxy_call *call)
{
	const uint8_t added_count = call->span_count;

	for (const struct arg *arg = call->args; arg < call->args + call->arg_count; arg++)
		if (arg->is_written)
			rdmaproxy__add_span(call, arg->guest_address, arg->bytes, arg->length);
	return rdmaproxy__copy_out_spans(call, added_count);
}

#endif
