/* SPDX-License-Identifier: MIT */
/* Validates a plug-in's tables once, so that the interpreter can trust them on every request. */
#include <rdma/ib_user_ioctl_cmds.h>

#include "request/field_kind.h"
#include "request/registry.h"

struct validator {
	const char *driver_name;
	struct rdmaproxy_reason *reason;
};

static int reject_spec(const struct validator *validator, const char *spec_name, const char *cause)
{
	return rdmaproxy__set_reason(validator->reason, -EINVAL, "plug-in %s: %s: %s",
				     validator->driver_name, spec_name, cause);
}

/* Two fields that are rewritten may share bytes only as the alternatives of a union. */
static bool are_conflicting(const struct rdmaproxy_field *a, const struct rdmaproxy_field *b)
{
	const bool overlap = a->offset < b->offset + b->size && b->offset < a->offset + a->size;

	return overlap && !rdmaproxy__has_property(a, FIELD_IS_PLAIN) &&
	       !rdmaproxy__has_property(b, FIELD_IS_PLAIN) &&
	       !(a->when && b->when && a->is_union && b->is_union);
}

/* Returns why `field` is invalid in a buffer of `buffer_size` bytes, or NULL. */
static const char *find_field_error(const struct rdmaproxy_field *field, size_t buffer_size,
				    bool is_output)
{
	if (!rdmaproxy__has_property(field, FIELD_IS_KNOWN) ||
	    field->param >= RDMAPROXY_PARAM_COUNT)
		return "unknown kind or param";
	if (!field->size || field->size > sizeof(uint64_t) || field->size & (field->size - 1))
		return "its size is not 1, 2, 4 or 8";
	if (field->offset + field->size > buffer_size)
		return "it extends past the end of its buffer";
	if (rdmaproxy__has_property(field, FIELD_IS_ADDRESS) && field->size != sizeof(uint64_t))
		return "an address must be 8 bytes";
	if (rdmaproxy__has_property(field, FIELD_NEEDS_LENGTH) && !field->length && !field->param)
		return "it has no length";
	if (field->kind == RDMAPROXY_BUFFER_DESC &&
	    (field->offset != offsetof(struct buffer_desc, addr) ||
	     buffer_size != sizeof(struct buffer_desc) || field->when))
		return "a buffer descriptor must be a whole buffer, with no `when`";
	if (is_output && !rdmaproxy__has_property(field, FIELD_MAY_BE_OUTPUT))
		return "an output cannot contain this kind";
	return NULL;
}

static int validate_fields(const struct validator *validator, const struct rdmaproxy_field *fields,
			   size_t buffer_size, bool is_output)
{
	FOR_EACH_SPEC(struct rdmaproxy_field, field, fields) {
		const char *cause = find_field_error(field, buffer_size, is_output);

		if (cause)
			return reject_spec(validator, field->name, cause);
		for (const struct rdmaproxy_field *other = fields; other != field; other++)
			if (are_conflicting(field, other))
				return reject_spec(validator, field->name,
						   "it overlaps another field");
	}
	return 0;
}

static int validate_attrs(const struct validator *validator, const struct rdmaproxy_attr *attrs,
			  size_t max_count)
{
	FOR_EACH_SPEC(struct rdmaproxy_attr, attr, attrs) {
		size_t size = attr->size == RDMAPROXY_ANY_SIZE ? attr->min_size : attr->size;

		if ((size_t)(attr - attrs) >= max_count)
			return reject_spec(validator, attr->name, "too many attributes");
		if (attr->form > RDMAPROXY_ATTR_ARRAY || attr->min_size > attr->size)
			return reject_spec(validator, attr->name, "bad form or sizes");
		if (attr->form == RDMAPROXY_ATTR_WORD &&
		    (attr->size != sizeof(uint64_t) || !attr->fields))
			return reject_spec(validator, attr->name,
					   "a handle or descriptor is one field of 8 bytes");
		for (const struct rdmaproxy_attr *other = attrs; other != attr; other++)
			if (other->id == attr->id)
				return reject_spec(validator, attr->name, "duplicate id");
		if (attr->form == RDMAPROXY_ATTR_ARRAY)
			size = sizeof(uint32_t);
		if (validate_fields(validator, attr->fields, size,
				    attr->form == RDMAPROXY_ATTR_OUT))
			return -EINVAL;
	}
	return 0;
}

static int validate_extension(const struct validator *validator,
			      const struct rdmaproxy_extension *extension)
{
	FOR_EACH_SPEC(struct rdmaproxy_payload, payload, extension->payloads) {
		if (payload->min_size > payload->size || payload->size > RDMAPROXY_MAX_PAYLOAD)
			return reject_spec(validator, payload->name, "bad sizes");
		if (validate_fields(validator, payload->fields, payload->size, false))
			return -EINVAL;
	}
	if (validate_fields(validator, extension->response,
			    MAX(extension->response_size, RDMAPROXY_DEFAULT_RESPONSE_SIZE), true))
		return -EINVAL;
	return validate_attrs(validator, extension->attrs, MAX_DRIVER_ATTRS);
}

static int validate_method(const struct validator *validator,
			   const struct rdmaproxy_method *const *methods,
			   const struct rdmaproxy_method *method)
{
	const struct rdmaproxy_attr *new_handle =
		rdmaproxy__find_attr_by_kind(method, RDMAPROXY_CREATE);

	if (rdmaproxy__find_method(methods, method->object, method->method) != method)
		return reject_spec(validator, method->name, "duplicate id");
	if (method->verb || method->forward)
		return reject_spec(validator, method->name,
				   "only the core's methods have a verb or a forward hook");
	if (new_handle && new_handle->fields->type & UVERBS_ID_NS_MASK &&
	    !rdmaproxy__find_destroy_method(methods, new_handle->fields->type))
		return reject_spec(validator, method->name, "no method destroys what it creates");
	return validate_attrs(validator, method->attrs, MAX_METHOD_ATTRS);
}

int rdmaproxy__validate_driver(const struct rdmaproxy_driver *driver,
			       struct rdmaproxy_reason *reason)
{
	const struct validator validator = { driver->name, reason };
	uint64_t verb_mask = 0;

	for (const struct rdmaproxy_extension *extension = driver->extensions;
	     extension && extension->verb; extension++) {
		if (extension->verb >= RDMAPROXY_VERB_COUNT ||
		    verb_mask & UINT64_C(1) << extension->verb)
			return reject_spec(&validator, "extensions", "unknown or duplicate verb");
		verb_mask |= UINT64_C(1) << extension->verb;
		if (validate_extension(&validator, extension))
			return -EINVAL;
	}
	for (size_t i = 0; driver->methods && driver->methods[i]; i++)
		FOR_EACH_SPEC(struct rdmaproxy_method, method, driver->methods[i])
			if (validate_method(&validator, driver->methods, method))
				return -EINVAL;
	return 0;
}
