/* SPDX-License-Identifier: MIT */
/* Decodes write() into the buffers of INVOKE_WRITE, with the errors of ib_uverbs_write(). */
#include <inttypes.h>

#include "uverbs/uverbs_request.h"

enum {
	PLAIN_HEADER_SIZE = sizeof(struct ib_uverbs_cmd_hdr),
	EX_HEADER_SIZE = PLAIN_HEADER_SIZE + sizeof(struct ib_uverbs_ex_cmd_hdr),
	PLAIN_WORD_SIZE = 4,
	EX_WORD_SIZE = 8,
	READ_AHEAD_SIZE = 256,     /* most requests are no longer */
	OLD_DESTROY_CQ_LENGTH = 16 /* old libibverbs wrote this much, and the kernel reads on */
};

/* The start of the write(), which has been copied in. */
struct write_prefix {
	uint64_t address;
	size_t length;
	union {
		struct {
			struct ib_uverbs_cmd_hdr header;
			struct ib_uverbs_ex_cmd_hdr ex_header;
		};
		uint8_t bytes[READ_AHEAD_SIZE];
	};
};

/* In the request and in the response, the core part comes first and the driver's follows it. */
struct write_layout {
	size_t request_offset;
	uint64_t response_address;
	size_t core_in_size;
	size_t driver_in_size;
	size_t core_out_size;
	size_t driver_out_size;
};

COLD static int refuse_write_length(struct uverbs_request *request, uint64_t length,
				    size_t expected)
{
	return rdmaproxy__refuse(&request->call, -EINVAL,
				 "write length %" PRIu64 ", but its header needs %zu", length,
				 expected);
}

static int check_min_size(struct uverbs_request *request, uint16_t attr_id, size_t size)
{
	const struct rdmaproxy_attr *spec = &request->method->attrs[attr_id];

	if (size >= spec->min_size)
		return 0;
	return rdmaproxy__refuse_field(&request->call, spec->name, -ENOSPC,
				       "length %zu, expected at least %u", size, spec->min_size);
}

static int get_extended_layout(struct uverbs_request *request, const struct write_prefix *prefix,
			       uint64_t length, struct write_layout *layout)
{
	size_t stated_length;

	if (length < EX_HEADER_SIZE)
		return refuse_write_length(request, length, EX_HEADER_SIZE);
	*layout = (struct write_layout){
		.request_offset = EX_HEADER_SIZE,
		.response_address = prefix->ex_header.response,
		.core_in_size = prefix->header.in_words * EX_WORD_SIZE,
		.driver_in_size = prefix->ex_header.provider_in_words * EX_WORD_SIZE,
		.core_out_size = prefix->header.out_words * EX_WORD_SIZE,
		.driver_out_size = prefix->ex_header.provider_out_words * EX_WORD_SIZE,
	};
	stated_length = EX_HEADER_SIZE + layout->core_in_size + layout->driver_in_size;
	if (stated_length != length)
		return refuse_write_length(request, length, stated_length);
	if (check_min_size(request, UVERBS_ATTR_CORE_IN, layout->core_in_size))
		return -ENOSPC;
	if (prefix->ex_header.cmd_hdr_reserved)
		return rdmaproxy__refuse(&request->call, -EINVAL, "cmd_hdr_reserved is set");
	if (!layout->response_address != !(layout->core_out_size + layout->driver_out_size))
		return rdmaproxy__refuse(&request->call, -EINVAL,
					 "only one of the response's address and length is zero");
	return layout->response_address
		       ? check_min_size(request, UVERBS_ATTR_CORE_OUT, layout->core_out_size)
		       : 0;
}

static int get_plain_layout(struct uverbs_request *request, const struct write_prefix *prefix,
			    uint64_t length, struct write_layout *layout)
{
	const size_t request_size = request->method->attrs[UVERBS_ATTR_CORE_IN].min_size;
	const size_t response_size = request->method->attrs[UVERBS_ATTR_CORE_OUT].min_size;
	const size_t stated_length = prefix->header.in_words * PLAIN_WORD_SIZE;
	const size_t out_size = response_size ? prefix->header.out_words * PLAIN_WORD_SIZE : 0;
	const bool has_uhw = request->method->has_uhw;
	size_t in_size = length - PLAIN_HEADER_SIZE;

	if (stated_length != length)
		return refuse_write_length(request, length, stated_length);
	if (request->method->method == IB_USER_VERBS_CMD_DESTROY_CQ &&
	    length == OLD_DESTROY_CQ_LENGTH)
		in_size = request_size;
	if (check_min_size(request, UVERBS_ATTR_CORE_IN, in_size) ||
	    check_min_size(request, UVERBS_ATTR_CORE_OUT, out_size))
		return -ENOSPC;
	*layout = (struct write_layout){
		.request_offset = PLAIN_HEADER_SIZE,
		.core_in_size = has_uhw ? request_size : in_size,
		.driver_in_size = has_uhw ? in_size - request_size : 0,
		.core_out_size = has_uhw ? response_size : out_size,
		.driver_out_size = has_uhw ? out_size - response_size : 0,
	};
	/* A request that has a response starts with its address. */
	if (response_size)
		layout->response_address =
			load_integer(prefix->bytes + PLAIN_HEADER_SIZE, sizeof(uint64_t));
	return 0;
}

static int add_buffer(struct uverbs_request *request, const struct rdmaproxy_attr *spec,
		      uint64_t guest_address, const void *data, size_t length)
{
	if (length > UINT16_MAX)
		return rdmaproxy__refuse_field(&request->call, spec->name, -EINVAL,
					       "length %zu exceeds the limit of %d bytes", length,
					       UINT16_MAX);
	if (!length && !spec->min_size)
		return 0;
	return add_staged_arg(request, spec, guest_address, data, length) ? 0 : -ENOMEM;
}

/* An input that lies wholly in the prefix is taken from there, and any other from the guest. */
static int add_input_buffer(struct uverbs_request *request, const struct rdmaproxy_attr *spec,
			    const struct write_prefix *prefix, size_t offset, size_t length)
{
	return add_buffer(request, spec, prefix->address + offset,
			  offset + length <= prefix->length ? prefix->bytes + offset : NULL,
			  length);
}

static int add_buffers(struct uverbs_request *request, const struct write_prefix *prefix,
		       const struct write_layout *layout)
{
	const struct rdmaproxy_attr *specs = request->method->attrs;
	int error;

	if ((error = add_input_buffer(request, &specs[UVERBS_ATTR_CORE_IN], prefix,
				      layout->request_offset, layout->core_in_size)) ||
	    (error = add_buffer(request, &specs[UVERBS_ATTR_CORE_OUT], layout->response_address,
				NULL, layout->core_out_size)) ||
	    (error = add_input_buffer(request, &rdmaproxy__uhw_in, prefix,
				      layout->request_offset + layout->core_in_size,
				      layout->driver_in_size)))
		return error;
	return add_buffer(request, &rdmaproxy__uhw_out,
			  layout->response_address + layout->core_out_size, NULL,
			  layout->driver_out_size);
}

int rdmaproxy__decode_write(struct uverbs_request *request, uint64_t address, uint64_t length)
{
	struct write_layout layout = { 0 };
	struct write_prefix prefix;
	int64_t copied;
	int error;

	if (length < PLAIN_HEADER_SIZE)
		return refuse_write_length(request, length, PLAIN_HEADER_SIZE);
	copied = rdmaproxy__read_header(&request->call, prefix.bytes, address,
					MIN(length, EX_HEADER_SIZE), MIN(length, READ_AHEAD_SIZE));
	if (copied < 0)
		return (int)copied;
	prefix.address = address;
	prefix.length = copied;
	error = rdmaproxy__select_command(request, prefix.header.command);
	if (!error)
		error = request->method->object == WRITE_EX_COMMAND
				? get_extended_layout(request, &prefix, length, &layout)
				: get_plain_layout(request, &prefix, length, &layout);
	return error ? error : add_buffers(request, &prefix, &layout);
}
