/* SPDX-License-Identifier: MIT */
/* Indexes the core's specs for a device, and selects the spec and extension of a request. */
#include <inttypes.h>
#include <stdlib.h>

#include "uverbs/spec.h"
#include "uverbs/uverbs_request.h"

const struct rdmaproxy_method *const rdmaproxy__core_spec_lists[] = {
	rdmaproxy__device_specs,
	rdmaproxy__gid_specs,
	rdmaproxy__pd_specs,
	rdmaproxy__mr_specs,
	rdmaproxy__cq_specs,
	rdmaproxy__qp_specs,
	rdmaproxy__srq_specs,
	rdmaproxy__wq_specs,
	rdmaproxy__ah_specs,
	rdmaproxy__mcast_specs,
	rdmaproxy__flow_specs,
	rdmaproxy__counters_specs,
	NULL,
};

const struct rdmaproxy_attr rdmaproxy__uhw_in =
	RDMAPROXY_BUFFER("UHW_IN", UVERBS_ATTR_UHW_IN, RDMAPROXY_ATTR_IN, 0, 0, RDMAPROXY_ANY_SIZE);
const struct rdmaproxy_attr rdmaproxy__uhw_out = RDMAPROXY_BUFFER(
	"UHW_OUT", UVERBS_ATTR_UHW_OUT, RDMAPROXY_ATTR_OUT, 0, 0, RDMAPROXY_ANY_SIZE);

static const struct rdmaproxy_extension empty_extension; /* its verb is RDMAPROXY_VERB_NONE */

static uint64_t get_required_mask(const struct rdmaproxy_attr *specs)
{
	uint64_t mask = 0;

	FOR_EACH_SPEC(struct rdmaproxy_attr, spec, specs)
		if (spec->flags & RDMAPROXY_REQUIRED)
			mask |= UINT64_C(1) << (spec - specs);
	return mask;
}

static bool is_data_path_verb(enum rdmaproxy_verb verb)
{
	return verb == RDMAPROXY_VERB_POST_SEND || verb == RDMAPROXY_VERB_POLL_CQ ||
	       verb == RDMAPROXY_VERB_NOTIFY_CQ;
}

/* A write command counts under the object that it acts on, or else under the one that it uses. */
static uint8_t get_statistics_type(const struct rdmaproxy_method *method)
{
	uint16_t type = is_write_command(method) ? UVERBS_OBJECT_DEVICE : method->object;

	FOR_EACH_SPEC(struct rdmaproxy_attr, attr, is_write_command(method) ? method->attrs : NULL)
		FOR_EACH_SPEC(struct rdmaproxy_field, field, attr->fields)
			if (field->kind == RDMAPROXY_CREATE || field->kind == RDMAPROXY_CHANGE ||
			    field->kind == RDMAPROXY_DESTROY || field->kind == RDMAPROXY_USE ||
			    (field->kind == RDMAPROXY_NEW_EVENT_FILE && !method->verb))
				type = field->type;
	return MIN(type, STATISTICS_DRIVER_TYPE);
}

static struct method_entry make_entry(const struct method_table *table,
				      const struct rdmaproxy_method *method)
{
	const struct rdmaproxy_extension *extension = table->extensions[method->verb];
	struct method_entry entry = {
		.method = method,
		.extension = extension,
		.required_attrs = get_required_mask(method->attrs),
		.statistics_type = get_statistics_type(method),
		.is_refused = method->refused ||
			      (extension == &empty_extension && is_data_path_verb(method->verb)),
	};

	FOR_EACH_SPEC(struct rdmaproxy_attr, spec, method->attrs)
		entry.attr_count++;
	if (!is_write_command(method))
		entry.required_attrs |= get_required_mask(extension->attrs) << MAX_CORE_ATTRS;
	return entry;
}

static void index_spec(struct method_table *table, const struct rdmaproxy_method *method)
{
	const struct method_entry entry = make_entry(table, method);

	if (is_write_command(method)) {
		table->commands[method->object == WRITE_EX_COMMAND][method->method] = entry;
		return;
	}
	table->methods[method->object][method->method] = entry;
	if (rdmaproxy__find_attr_by_kind(method, RDMAPROXY_DESTROY))
		table->destroy_methods[method->object] = method;
}

int rdmaproxy__build_method_table(struct device *device)
{
	struct method_table *table = calloc(1, sizeof(*table));

	if (!table)
		return -ENOMEM;
	for (size_t verb = 0; verb < RDMAPROXY_VERB_COUNT; verb++)
		table->extensions[verb] = &empty_extension;
	for (const struct rdmaproxy_extension *extension = device->driver.extensions;
	     extension && extension->verb; extension++)
		table->extensions[extension->verb] = extension;
	for (size_t i = 0; rdmaproxy__core_spec_lists[i]; i++)
		FOR_EACH_SPEC(struct rdmaproxy_method, method, rdmaproxy__core_spec_lists[i])
			index_spec(table, method);
	device->method_table = table;
	return 0;
}

/* An "absent" errno tells a client that this transport lacks the verb, so that it tries another. */
COLD static int check_refused_entry(struct uverbs_request *request,
				    const struct method_entry *entry)
{
	const struct rdmaproxy_method *method = entry->method;
	const int absent_errno = is_write_command(method) ? -EOPNOTSUPP : -EPROTONOSUPPORT;

	if (method->refused)
		return rdmaproxy__refuse(&request->call,
					 method->error ? -method->error : absent_errno, "%s",
					 method->refused);
	if (entry->is_refused)
		return rdmaproxy__refuse(&request->call, absent_errno,
					 "this driver's data path does not use it");
	if (!rdmaproxy__find_attr_by_kind(method, RDMAPROXY_DESTROY))
		return rdmaproxy__refuse(&request->call, -EIO, REASON_REVOKED);
	return 0;
}

static ALWAYS_INLINE int select_entry(struct uverbs_request *request,
				      const struct method_entry *entry)
{
	int error;

	request->call.name = entry->method->name;
	request->call.statistics_type = entry->statistics_type;
	if (UNLIKELY(entry->is_refused || request->is_revoked) &&
	    (error = check_refused_entry(request, entry)))
		return error;
	request->method = entry->method;
	request->required_attrs = entry->required_attrs;
	request->method_attr_count = entry->attr_count;
	request->call.extension = entry->extension;
	begin_spec(&request->message, &request->file->base, entry->method);
	request->host_attrs = &request->message.header.attrs[request->message.header.num_attrs];
	return 0;
}

COLD static int refuse_unknown_id(struct rdmaproxy_call *call, int error, const char *name,
				  uint64_t id)
{
	rdmaproxy__trace_number(call, name, (int64_t)id);
	return rdmaproxy__refuse(call, error, "%s %#" PRIx64 " has no table entry", name, id);
}

static NOINLINE int select_driver_method(struct uverbs_request *request, uint16_t object_id,
					 uint16_t method_id)
{
	const struct device *device = request->file->base.device;
	const struct rdmaproxy_method *method =
		(object_id | method_id) & UVERBS_ID_NS_MASK
			? rdmaproxy__find_method(device->driver.methods, object_id, method_id)
			: NULL;
	struct method_entry entry;

	if (!method) {
		rdmaproxy__trace_number(&request->call, "object", object_id);
		return refuse_unknown_id(&request->call, -EPROTONOSUPPORT, "method", method_id);
	}
	/* Every driver method needs a context, but not every driver checks for one. */
	if (!method->refused && !request->file->has_context) {
		request->call.name = method->name;
		return rdmaproxy__refuse(&request->call, -EINVAL, REASON_NO_CONTEXT);
	}
	entry = make_entry(device->method_table, method);
	return select_entry(request, &entry);
}

int rdmaproxy__select_method(struct uverbs_request *request, uint16_t object_id, uint16_t method_id)
{
	const struct method_table *table = request->file->base.device->method_table;

	if (object_id < CORE_OBJECT_COUNT && method_id <= MAX_METHOD_ID &&
	    table->methods[object_id][method_id].method)
		return select_entry(request, &table->methods[object_id][method_id]);
	return select_driver_method(request, object_id, method_id);
}

int rdmaproxy__select_command(struct uverbs_request *request, uint64_t command)
{
	const bool is_extended = command & IB_USER_VERBS_CMD_FLAG_EXTENDED;
	const struct method_entry *entries =
		request->file->base.device->method_table->commands[is_extended];
	const size_t number = command & IB_USER_VERBS_CMD_COMMAND_MASK;

	if (command & ~(uint64_t)(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK))
		return refuse_unknown_id(&request->call, -EINVAL, "command", command);
	if (number > MAX_COMMAND_NUMBER || !entries[number].method)
		return refuse_unknown_id(&request->call, -EOPNOTSUPP,
					 is_extended ? "ex_command" : "command", number);
	return select_entry(request, &entries[number]);
}
