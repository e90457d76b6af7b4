/* SPDX-License-Identifier: MIT */
/* The three framings of a uverbs request. */
#include "support/request.h"

#include <assert.h>
#include <string.h>

enum {
	PLAIN_WORD = 4,
	EX_WORD = 8
};

static size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) / unit * unit;
}

static void init_request(struct request *request, const struct context *context)
{
	request->context = context;
	request->ioctl = NULL;
	request->write = NULL;
	request->address = context->scratch;
	request->length = 0;
	request->used = 0;
	request->output_count = 0;
}

/* Copies a buffer to the end of what is used, padded with zeros to a whole unit. */
static void *append_buffer(struct request *request, struct buffer buffer, size_t unit)
{
	uint8_t *view = request->context->scratch_view + request->used;
	size_t padded = round_up(buffer.size, unit);

	assert(request->used + padded <= request->context->scratch_size);
	memset(view, 0, padded);
	if (buffer.data)
		memcpy(view, buffer.data, buffer.size);
	request->used += padded;
	return view;
}

static uint64_t get_next_address(const struct request *request)
{
	return request->context->scratch + request->used;
}

static void append_output(struct request *request, struct buffer out, size_t unit)
{
	assert(request->output_count < REQUEST_MAX_ATTRS);
	request->outputs[request->output_count++] =
		(struct request_output){ out, append_buffer(request, out, unit) };
}

void request_init_method(struct request *request, const struct context *context, uint16_t object,
			 uint16_t method)
{
	init_request(request, context);
	request->ioctl = (struct ib_uverbs_ioctl_hdr *)context->scratch_view;
	*request->ioctl = (struct ib_uverbs_ioctl_hdr){ .length = sizeof(*request->ioctl),
							.object_id = object,
							.method_id = method,
							.driver_id = context->driver_id };
	request->used = sizeof(*request->ioctl) + REQUEST_MAX_ATTRS * sizeof(struct ib_uverbs_attr);
}

struct ib_uverbs_attr *request_add_word(struct request *request, uint16_t id, int64_t handle_or_fd)
{
	struct ib_uverbs_attr *attr = &request->ioctl->attrs[request->ioctl->num_attrs++];

	assert(request->ioctl->num_attrs <= REQUEST_MAX_ATTRS);
	request->ioctl->length += sizeof(*attr);
	*attr = (struct ib_uverbs_attr){ .attr_id = id,
					 .flags = UVERBS_ATTR_F_MANDATORY,
					 .data_s64 = handle_or_fd };
	return attr;
}

struct ib_uverbs_attr *request_add_input(struct request *request, uint16_t id, struct buffer in)
{
	struct ib_uverbs_attr *attr = request_add_word(request, id, 0);

	attr->len = in.size;
	if (in.size > sizeof(attr->data)) {
		attr->data = get_next_address(request);
		append_buffer(request, in, EX_WORD);
	} else if (in.data) {
		memcpy(&attr->data, in.data, in.size);
	}
	return attr;
}

struct ib_uverbs_attr *request_add_u32(struct request *request, uint16_t id, uint32_t value)
{
	return request_add_input(request, id, BUFFER(value));
}

struct ib_uverbs_attr *request_add_u64(struct request *request, uint16_t id, uint64_t value)
{
	return request_add_input(request, id, BUFFER(value));
}

struct ib_uverbs_attr *request_add_output(struct request *request, uint16_t id, struct buffer out)
{
	struct ib_uverbs_attr *attr = request_add_word(request, id, get_next_address(request));

	attr->len = out.size;
	append_output(request, out, EX_WORD);
	return attr;
}

void request_add_uhw(struct request *request, const struct uhw *uhw)
{
	if (uhw && uhw->in.size)
		request_add_input(request, UVERBS_ATTR_UHW_IN, uhw->in);
	if (uhw && uhw->out.size)
		request_add_output(request, UVERBS_ATTR_UHW_OUT, uhw->out);
}

static void build_invoke(struct request *request, const struct context *context, uint32_t command,
			 struct buffer in, struct buffer out, const struct uhw *uhw)
{
	request_init_method(request, context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
	request_add_u64(request, UVERBS_ATTR_WRITE_CMD, command);
	if (in.size)
		request_add_input(request, UVERBS_ATTR_CORE_IN, in);
	if (out.size)
		request_add_output(request, UVERBS_ATTR_CORE_OUT, out);
	request_add_uhw(request, uhw);
}

static void build_write(struct request *request, const struct context *context, uint32_t command,
			struct buffer in, struct buffer out, const struct uhw *uhw)
{
	bool is_extended = command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	size_t unit = is_extended ? EX_WORD : PLAIN_WORD;
	struct ib_uverbs_ex_cmd_hdr *extended = NULL;

	init_request(request, context);
	request->write =
		append_buffer(request, (struct buffer){ NULL, sizeof(*request->write) }, unit);
	request->write->command = command;
	if (is_extended)
		extended = append_buffer(request, (struct buffer){ NULL, sizeof(*extended) }, unit);

	void *body = append_buffer(request, in, unit);

	append_buffer(request, uhw->in, unit);
	request->length = request->used;
	request->used = round_up(request->used, EX_WORD);

	uint64_t response = get_next_address(request);

	append_output(request, out, unit);
	append_output(request, uhw->out, unit);
	if (is_extended) {
		request->write->in_words = round_up(in.size, unit) / unit;
		request->write->out_words = round_up(out.size, unit) / unit;
		extended->provider_in_words = round_up(uhw->in.size, unit) / unit;
		extended->provider_out_words = round_up(uhw->out.size, unit) / unit;
		extended->response = out.size ? response : 0;
		return;
	}
	request->write->in_words = request->length / unit;
	request->write->out_words = (get_next_address(request) - response) / unit;
	if (out.size && in.size >= sizeof(response))
		memcpy(body, &response, sizeof(response));
}

void request_init_command(struct request *request, const struct context *context, uint32_t command,
			  struct buffer in, struct buffer out, const struct uhw *uhw)
{
	static const struct uhw none;

	if (context->transport == TRANSPORT_WRITE)
		build_write(request, context, command, in, out, uhw ? uhw : &none);
	else
		build_invoke(request, context, command, in, out, uhw);
}

int request_send(struct request *request)
{
	const struct context *context = request->context;
	int64_t result;

	if (request->ioctl)
		result = rdmaproxy_ioctl(context->file, context->task, RDMA_VERBS_IOCTL,
					 request->address);
	else
		result = rdmaproxy_write(context->file, context->task, request->address,
					 request->length);
	assert(result < 0 || (uint64_t)result == request->length);

	for (size_t i = 0; i < request->output_count; i++) {
		const struct request_output *output = &request->outputs[i];

		if (output->caller.data)
			memcpy(output->caller.data, output->view, output->caller.size);
	}
	return result < 0 ? (int)result : 0;
}

int send_command(const struct context *context, uint32_t command, struct buffer in,
		 struct buffer out, const struct uhw *uhw)
{
	struct request request;

	request_init_command(&request, context, command, in, out, uhw);
	return request_send(&request);
}
