/* SPDX-License-Identifier: MIT */
/* Decodes RDMA_VERBS_IOCTL, methods and INVOKE_WRITE alike, with the errors of uverbs_ioctl.c. */
#include <limits.h>

#include "uverbs/uverbs_request.h"

enum {
	HEADER_SIZE = sizeof(struct ib_uverbs_ioctl_hdr),
	READ_AHEAD_ATTRS = 14, /* the most that libibverbs sends */
	READ_AHEAD_SIZE = HEADER_SIZE + READ_AHEAD_ATTRS * sizeof(struct ib_uverbs_attr),
	UHW_IN_INDEX = MAX_METHOD_ATTRS,
	UHW_OUT_INDEX
};

/* Copies in the header and its attribute array, usually with one callback. */
static int copy_in_header(struct rdmaproxy_call *call, uint64_t address,
			  struct ib_uverbs_ioctl_hdr **result)
{
	struct ib_uverbs_ioctl_hdr *header = rdmaproxy__alloc_staging(call, READ_AHEAD_SIZE);
	const int64_t copied =
		rdmaproxy__read_header(call, header, address, HEADER_SIZE, READ_AHEAD_SIZE);

	*result = header;
	if (copied < 0)
		return (int)copied;
	if (header->length > call->proxy->page_size ||
	    header->length != HEADER_SIZE + header->num_attrs * sizeof(header->attrs[0]))
		return rdmaproxy__refuse(call, -EINVAL,
					 "header length %u does not match num_attrs %u, or exceeds "
					 "a page",
					 header->length, header->num_attrs);
	if (header->reserved1 || header->reserved2)
		return rdmaproxy__refuse(call, -EPROTONOSUPPORT, "a reserved field is set");
	if (header->driver_id != call->file->device->driver.id)
		return rdmaproxy__refuse(call, -EINVAL, "driver_id %u, expected %u",
					 header->driver_id, call->file->device->driver.id);
	if (header->length <= copied)
		return 0;

	*result = rdmaproxy__alloc_staging(call, header->length);
	if (!*result)
		return -ENOMEM;
	memcpy(*result, header, copied);
	rdmaproxy__add_span(call, address + copied, (uint8_t *)*result + copied,
			    header->length - copied);
	return rdmaproxy__copy_in_args(call);
}

/* Finds INVOKE_WRITE's WRITE_CMD attribute, and selects the command that it names. */
static int select_invoked_command(struct uverbs_request *request,
				  const struct ib_uverbs_ioctl_hdr *header,
				  const struct ib_uverbs_attr **write_cmd)
{
	for (size_t i = 0; i < header->num_attrs; i++) {
		const struct ib_uverbs_attr *attr = &header->attrs[i];

		if (attr->attr_id != UVERBS_ATTR_WRITE_CMD)
			continue;
		if (*write_cmd || attr->len != sizeof(attr->data) || attr->attr_data.reserved)
			return rdmaproxy__refuse(&request->call, -EINVAL, "WRITE_CMD is malformed");
		*write_cmd = attr;
	}
	if (!*write_cmd)
		return rdmaproxy__refuse(&request->call, -EINVAL, "WRITE_CMD is missing");
	return rdmaproxy__select_command(request, (*write_cmd)->data);
}

static const struct rdmaproxy_attr *find_spec_in_list(const struct rdmaproxy_attr *specs,
						      uint16_t id, unsigned int *index)
{
	FOR_EACH_SPEC(struct rdmaproxy_attr, spec, specs) {
		if (spec->id == id)
			return spec;
		++*index;
	}
	return NULL;
}

/* *index numbers the method's attributes from 0, the extension's from MAX_CORE_ATTRS, then UHW. */
static const struct rdmaproxy_attr *find_spec(const struct uverbs_request *request, uint16_t id,
					      unsigned int *index)
{
	const bool is_command = is_write_command(request->method);
	const struct rdmaproxy_attr *spec = find_spec_in_list(request->method->attrs, id, index);

	if (spec)
		return spec;
	if ((is_command || request->method->has_uhw) &&
	    (id == UVERBS_ATTR_UHW_IN || id == UVERBS_ATTR_UHW_OUT)) {
		*index = id == UVERBS_ATTR_UHW_IN ? UHW_IN_INDEX : UHW_OUT_INDEX;
		return id == UVERBS_ATTR_UHW_IN ? &rdmaproxy__uhw_in : &rdmaproxy__uhw_out;
	}
	*index = MAX_CORE_ATTRS;
	return is_command ? NULL : find_spec_in_list(request->call.extension->attrs, id, index);
}

static inline unsigned int get_min_length(const struct rdmaproxy_attr *spec)
{
	return spec->form == RDMAPROXY_ATTR_WORD ? 0 : spec->min_size;
}

static inline unsigned int get_max_length(const struct rdmaproxy_attr *spec)
{
	return spec->form == RDMAPROXY_ATTR_WORD    ? 0
	       : spec->flags & RDMAPROXY_EXTENSIBLE ? UINT16_MAX
						    : spec->size;
}

static inline bool is_length_valid(const struct rdmaproxy_attr *spec, uint16_t length)
{
	if (spec->form == RDMAPROXY_ATTR_WORD)
		return length == 0;
	return length >= spec->min_size &&
	       (length <= spec->size || spec->flags & RDMAPROXY_EXTENSIBLE) &&
	       (spec->form != RDMAPROXY_ATTR_ARRAY || length % sizeof(uint32_t) == 0);
}

COLD static int refuse_length(struct uverbs_request *request, const struct rdmaproxy_attr *spec,
			      uint16_t length)
{
	/* INVOKE_WRITE itself needs four bytes of CORE_IN; the command's handler needs the rest. */
	const bool is_short_command =
		length < get_min_length(spec) && is_write_command(request->method) &&
		(spec->form != RDMAPROXY_ATTR_IN || length >= sizeof(uint32_t));

	return rdmaproxy__refuse_field(
		&request->call, spec->name, is_short_command ? -ENOSPC : -EINVAL,
		"length %u, expected %u to %u", length, get_min_length(spec), get_max_length(spec));
}

/* An unknown attribute is dropped, since a newer host could read it as an address. */
COLD static int check_unknown_attr(struct rdmaproxy_call *call, const struct ib_uverbs_attr *attr)
{
	if (!(attr->flags & UVERBS_ATTR_F_MANDATORY))
		return 0;
	rdmaproxy__trace_number(call, "attribute", attr->attr_id);
	return rdmaproxy__refuse(call, -EPROTONOSUPPORT,
				 "mandatory attribute %#x has no table entry", attr->attr_id);
}

/* Returns an inline input with the bytes past its length cleared. */
static inline uint64_t get_inline_value(const struct ib_uverbs_attr *attr)
{
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the first bytes are the lowest");
	return attr->len == sizeof(attr->data)
		       ? attr->data
		       : attr->data & ((UINT64_C(1) << attr->len * CHAR_BIT) - 1);
}

static ALWAYS_INLINE int add_attr_arg(struct uverbs_request *request,
				      const struct rdmaproxy_attr *spec,
				      const struct ib_uverbs_attr *attr, uint16_t position)
{
	struct ib_uverbs_attr *host_attr = &request->host_attrs[request->call.arg_count];
	const bool is_inline = spec->form != RDMAPROXY_ATTR_OUT && attr->len <= sizeof(attr->data);
	struct arg *arg;

	if (spec->form == RDMAPROXY_ATTR_WORD)
		arg = add_inline_arg(request, spec, attr->data, 0);
	else if (is_inline && spec->size <= sizeof(attr->data))
		arg = add_inline_arg(request, spec, get_inline_value(attr), attr->len);
	else
		arg = add_staged_arg(request, spec, attr->data, is_inline ? &attr->data : NULL,
				     attr->len);
	if (!arg)
		return -ENOMEM;
	arg->index = position;
	host_attr->attr_data = attr->attr_data;
	/* The host may skip an output that it does not know, if the guest allows that. */
	if (spec->form == RDMAPROXY_ATTR_OUT)
		host_attr->flags &= attr->flags;
	return 0;
}

static inline int decode_attr(struct uverbs_request *request, const struct ib_uverbs_attr *attr,
			      uint16_t position, uint64_t *present_mask)
{
	const struct rdmaproxy_attr *spec = request->method->attrs;
	struct rdmaproxy_call *call = &request->call;
	unsigned int index = attr->attr_id;

	/* Most lists are in the order of their ids. */
	if (index < request->method_attr_count && spec[index].id == index) {
		spec += index;
	} else {
		unsigned int found_index = 0;

		spec = find_spec(request, attr->attr_id, &found_index);
		if (!spec)
			return check_unknown_attr(call, attr);
		index = found_index;
	}
	if (*present_mask & UINT64_C(1) << index)
		return rdmaproxy__refuse_field(call, spec->name, -EINVAL, "duplicate attribute");
	*present_mask |= UINT64_C(1) << index;
	if (UNLIKELY(attr->attr_data.reserved) &&
	    (spec->form != RDMAPROXY_ATTR_ENUM || attr->attr_data.enum_data.reserved))
		return rdmaproxy__refuse_field(call, spec->name, -EINVAL,
					       "a reserved field is set");
	if (!is_length_valid(spec, attr->len))
		return refuse_length(request, spec, attr->len);
	return add_attr_arg(request, spec, attr, position);
}

COLD static int refuse_missing_attr(struct uverbs_request *request, uint64_t missing_mask)
{
	const unsigned int index = __builtin_ctzll(missing_mask);
	const struct rdmaproxy_attr *specs =
		index >= MAX_CORE_ATTRS ? request->call.extension->attrs : request->method->attrs;
	const char *name =
		specs ? specs[index >= MAX_CORE_ATTRS ? index - MAX_CORE_ATTRS : index].name : NULL;

	return rdmaproxy__refuse_field(&request->call, name,
				       is_write_command(request->method) ? -ENOSPC : -EINVAL,
				       "missing");
}

int rdmaproxy__decode_ioctl(struct uverbs_request *request, uint64_t address)
{
	const struct ib_uverbs_attr *write_cmd = NULL;
	struct ib_uverbs_ioctl_hdr *header;
	uint64_t present_mask = 0;
	int error = copy_in_header(&request->call, address, &header);

	if (error)
		return error;
	request->guest_attrs = header->attrs;
	request->guest_attrs_address = address + HEADER_SIZE;
	if (header->object_id == UVERBS_OBJECT_DEVICE &&
	    header->method_id == UVERBS_METHOD_INVOKE_WRITE)
		error = select_invoked_command(request, header, &write_cmd);
	else
		error = rdmaproxy__select_method(request, header->object_id, header->method_id);
	if (error)
		return error;

	/* libibverbs probes for INVOKE_WRITE with this request, so it is not a refusal. */
	if (write_cmd && header->num_attrs == 1 &&
	    write_cmd->data == IB_USER_VERBS_CMD_QUERY_DEVICE)
		return -ENOSPC;

	for (size_t i = 0, count = header->num_attrs; i < count; i++)
		if (&header->attrs[i] != write_cmd &&
		    (error = decode_attr(request, &header->attrs[i], i, &present_mask)))
			return error;
	if (request->required_attrs & ~present_mask)
		return refuse_missing_attr(request, request->required_attrs & ~present_mask);
	return 0;
}
