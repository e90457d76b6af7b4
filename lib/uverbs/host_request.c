/* SPDX-License-Identifier: MIT */
/* The requests that the library sends on its own account: probes, commands and destroys. */
#include "uverbs/uverbs_request.h"

/* Sent with no attributes, a verb that requires one fails before it has any effect. */
int rdmaproxy__probe_method(const struct uverbs_request *request)
{
	const int absent_errno = is_write_command(request->method) ? -EOPNOTSUPP : -EPROTONOSUPPORT;
	union ioctl_message message;

	FOR_EACH_SPEC(struct rdmaproxy_attr, spec, request->method->attrs) {
		if (spec->flags & RDMAPROXY_REQUIRED) {
			begin_spec(&message, &request->file->base, request->method);
			return send_message(&message, &request->file->base) == absent_errno
				       ? absent_errno
				       : 0;
		}
	}
	return 0;
}

int rdmaproxy_send_command(struct rdmaproxy_file *file, uint32_t command, const void *in,
			   uint16_t in_size, void *out, uint16_t out_size)
{
	union ioctl_message message;

	begin_command(&message, file, command);
	append_input(&message, UVERBS_ATTR_CORE_IN, in, in_size);
	if (out)
		append_output(&message, UVERBS_ATTR_CORE_OUT, out, out_size);
	return send_message(&message, file);
}

int rdmaproxy__send_destroy(struct uverbs_file *file, uint16_t type, uint32_t handle,
			    uint64_t *event_counts)
{
	const struct device *device = file->base.device;
	const struct rdmaproxy_method *method =
		type < CORE_OBJECT_COUNT
			? device->method_table->destroy_methods[type]
			: rdmaproxy__find_destroy_method(device->driver.methods, type);
	union ioctl_message message;

	*event_counts = 0;
	if (!method)
		return -EOPNOTSUPP;
	begin_message(&message, &file->base, method->object, method->method);
	append_attr(&message, rdmaproxy__find_attr_by_kind(method, RDMAPROXY_DESTROY)->id, 0,
		    handle);
	FOR_EACH_SPEC(struct rdmaproxy_attr, spec, method->attrs)
		if (spec->form == RDMAPROXY_ATTR_OUT && spec->flags & RDMAPROXY_REQUIRED)
			append_output(&message, spec->id, event_counts,
				      MIN(spec->size, sizeof(*event_counts)));
	return send_message(&message, &file->base);
}
