/* SPDX-License-Identifier: MIT */
/* Linear searches in lists of method specs. */
#include "request/registry.h"
#include "util/util.h"

const struct rdmaproxy_method *rdmaproxy__find_method(const struct rdmaproxy_method *const *lists,
						      uint16_t object_id, uint16_t method_id)
{
	for (; lists && *lists; lists++)
		FOR_EACH_SPEC(struct rdmaproxy_method, method, *lists)
			if (method->object == object_id && method->method == method_id)
				return method;
	return NULL;
}

const struct rdmaproxy_attr *rdmaproxy__find_attr_by_kind(const struct rdmaproxy_method *method,
							  enum rdmaproxy_field_kind kind)
{
	FOR_EACH_SPEC(struct rdmaproxy_attr, attr, method->attrs)
		FOR_EACH_SPEC(struct rdmaproxy_field, field, attr->fields)
			if (field->kind == kind)
				return attr;
	return NULL;
}

const struct rdmaproxy_method *
rdmaproxy__find_destroy_method(const struct rdmaproxy_method *const *lists, uint16_t object_id)
{
	for (; lists && *lists; lists++)
		FOR_EACH_SPEC(struct rdmaproxy_method, method, *lists)
			if (method->object == object_id &&
			    rdmaproxy__find_attr_by_kind(method, RDMAPROXY_DESTROY))
				return method;
	return NULL;
}
