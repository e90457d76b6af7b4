/* SPDX-License-Identifier: MIT */
/* A uverbs request, in the form that every transport decodes to. Hooks see only its `call`. */
#ifndef UVERBS_UVERBS_REQUEST_H
#define UVERBS_UVERBS_REQUEST_H

#include "request/guest_copy.h"
#include "uverbs/message.h"

/* Iterates `index` over the bits that are set in a 64-bit `mask`, lowest first. */
#define FOR_EACH_BIT(index, mask)                                                                 \
	for (uint64_t bits_ = (mask), (index); bits_ && ((index) = __builtin_ctzll(bits_), true); \
	     bits_ &= bits_ - 1)

struct uverbs_request {
	struct uverbs_file *file;
	const struct rdmaproxy_method *method; /* NULL until it is selected */
	struct arg *payload;                   /* UHW_IN */
	struct ib_uverbs_attr *guest_attrs;    /* the copy of an ioctl's; arg->index indexes it */
	struct rdmaproxy_file *new_event_file;

	/* These have a bit for each of call.args. */
	uint64_t outputs;      /* the host writes it, a new handle or descriptor included */
	uint64_t short_inputs; /* it is staged, but short enough that the host takes it inline */
	bool is_revoked;
	bool needs_cleanup; /* the method's check hook has succeeded */

	/* The rest starts uninitialized. */
	uint64_t guest_attrs_address;
	uint64_t required_attrs;
	uint8_t method_attr_count;
	struct ib_uverbs_attr *host_attrs; /* in `message`, one for each of call.args */
	struct rdmaproxy_call call;
	union ioctl_message message; /* built while the arguments are added; must be last */
};

/* decode_ioctl.c and decode_write.c: each selects the request's spec and adds its arguments. */

int rdmaproxy__decode_ioctl(struct uverbs_request *request, uint64_t address);
int rdmaproxy__decode_write(struct uverbs_request *request, uint64_t address, uint64_t length);

/* method_table.c */

extern const struct rdmaproxy_attr rdmaproxy__uhw_in;
extern const struct rdmaproxy_attr rdmaproxy__uhw_out;

/* Each sets request->method and starts request->message, or refuses the request. */
int rdmaproxy__select_method(struct uverbs_request *request, uint16_t object_id,
			     uint16_t method_id);
int rdmaproxy__select_command(struct uverbs_request *request, uint64_t command);

/* host_request.c */

/* Returns the host's errno if it lacks the request's method or command, and otherwise 0. */
int rdmaproxy__probe_method(const struct uverbs_request *request);

/* Adds an argument whose value is the host attribute's own `data`, so that checks rewrite it there.
 */
static inline struct arg *add_inline_arg(struct uverbs_request *request,
					 const struct rdmaproxy_attr *spec, uint64_t value,
					 uint16_t length)
{
	const bool is_word = spec->form == RDMAPROXY_ATTR_WORD;
	struct ib_uverbs_attr *attr = append_attr(&request->message, spec->id, length, value);

	if (is_word && rdmaproxy__has_property(spec->fields, FIELD_IS_SET_BY_HOST))
		request->outputs |= UINT64_C(1) << request->call.arg_count;
	return rdmaproxy__append_arg(&request->call, spec, &attr->data,
				     is_word ? sizeof(value) : length);
}

/* As rdmaproxy__add_arg(), with the buffer size that `spec` needs, and with its host attribute. */
static ALWAYS_INLINE struct arg *add_staged_arg(struct uverbs_request *request,
						const struct rdmaproxy_attr *spec,
						uint64_t guest_address, const void *data,
						uint16_t length)
{
	struct rdmaproxy_call *call = &request->call;
	const uint64_t bit = UINT64_C(1) << call->arg_count;
	const uint32_t buffer_size = spec->size != RDMAPROXY_ANY_SIZE ? spec->size
				     : spec == &rdmaproxy__uhw_in     ? RDMAPROXY_MAX_PAYLOAD
				     : spec == &rdmaproxy__uhw_out
					     ? rdmaproxy__get_response_size(call->extension)
					     : spec->min_size;
	struct arg *arg = rdmaproxy__add_arg(call, spec, guest_address, data, length, buffer_size);

	if (!arg)
		return NULL;
	if (spec->form == RDMAPROXY_ATTR_OUT) {
		request->outputs |= bit;
		/* The library needs a new object's handle even if the guest takes no response. */
		length = MAX(length, spec->min_size);
		if (spec == &rdmaproxy__uhw_out)
			arg->fields = call->extension->response;
	} else if (length <= sizeof(uint64_t)) {
		request->short_inputs |= bit;
	}
	if (spec == &rdmaproxy__uhw_in) {
		request->payload = arg;
		call->payload = arg->bytes;
	}
	append_attr(&request->message, spec->id, length, (uintptr_t)arg->bytes);
	return arg;
}

/* Sends the checked copy of the guest's request to the host. */
static inline int forward_request(struct uverbs_request *request)
{
	struct arg *args = request->call.args;
	int error;

	FOR_EACH_BIT(i, request->short_inputs)
		request->host_attrs[i].data = load_integer(args[i].bytes, sizeof(uint64_t));
	error = send_message(&request->message, &request->file->base);
	FOR_EACH_BIT(i, request->outputs)
		args[i].is_written = args[i].spec->form == RDMAPROXY_ATTR_OUT &&
				     request->host_attrs[i].flags & UVERBS_ATTR_F_VALID_OUTPUT;
	return error;
}

#endif
