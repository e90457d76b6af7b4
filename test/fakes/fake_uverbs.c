/* SPDX-License-Identifier: MIT */
/* The fake kernel's ioctl: it checks a forwarded request and runs it by the tables of fake_abi.c.
 */
#include "fakes/fake_kernel.h"

#include <inttypes.h>

#define REQUEST_FORMAT "object %#x method %#x command %#x"
#define REQUEST_OF(call) (call)->request->object, (call)->request->method, (call)->request->command

void set_value(struct kernel_call *call, enum value value, uint64_t number)
{
	call->values[value] = number;
	call->value_mask |= 1U << value;
}

void require_grant(const struct kernel_call *call, uint32_t allow, const char *what)
{
	fake_require((call->context->guest->config.allow & allow) == allow,
		     REQUEST_FORMAT ": %s is forwarded without its grant", REQUEST_OF(call), what);
}

int add_parent(struct kernel_call *call, uint64_t handle, uint16_t type)
{
	struct kernel_object *parent;
	int result = object_find(call->context, handle, type, &parent);

	if (result == 0)
		object_add_parent(&call->changes, parent);
	return result;
}

int add_pin(struct kernel_call *call, uint64_t address, uint64_t length, uint32_t flags)
{
	struct kernel_object *changes = &call->changes;
	int result = kernel_pin(call->context->guest, address, length, flags,
				&changes->pins[changes->pin_count]);

	changes->pin_count += result == 0;
	return result;
}

void copy_response(struct buffer out, const void *data, size_t size)
{
	if (out.size)
		memcpy(out.data, data, MIN(out.size, size));
}

static struct buffer get_attr_buffer(struct ib_uverbs_attr *attr, bool is_output)
{
	bool is_inline = !is_output && attr->len <= sizeof(attr->data);

	return (struct buffer){ is_inline ? &attr->data : (void *)(uintptr_t)attr->data,
				attr->len };
}

static struct buffer get_staged_buffer(const struct kernel_call *call, struct ib_uverbs_attr *attr,
				       bool is_output)
{
	struct buffer buffer = get_attr_buffer(attr, is_output);

	fake_check_staging(buffer.data, buffer.size);
	fake_require(is_output || call->context->guest->skips_leak_checks ||
			     !fake_is_uninitialized(buffer.data, buffer.size),
		     REQUEST_FORMAT ": attribute %#x has uninitialized bytes", REQUEST_OF(call),
		     attr->attr_id);
	return buffer;
}

static struct ib_uverbs_attr *find_attr(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	for (uint16_t i = 0; i < header->num_attrs; i++)
		if (header->attrs[i].attr_id == id)
			return &header->attrs[i];
	return NULL;
}

static int check_foreign_fd(const struct kernel_call *call, int64_t number,
			    const struct fake_fd_ops *ops)
{
	const struct fake_fd *fd = number <= INT32_MAX ? fake_fd_get(number) : NULL;

	if (number < 0)
		return -EBADF;
	fake_require(fd && fd->ops == ops && fd->guest == call->context->guest,
		     "descriptor %" PRId64 " is not a %s that the embedder gave", number,
		     ops->name);
	return 0;
}

static int use_event_file(struct kernel_call *call, int64_t fd, uint16_t type)
{
	struct kernel_object *changes = &call->changes;

	return event_file_find(call->context, fd, type,
			       type == UVERBS_OBJECT_ASYNC_EVENT ? &changes->async
								 : &changes->channel);
}

int add_parents(struct kernel_call *call, struct buffer handles, uint16_t type)
{
	int result = handles.size % sizeof(uint32_t) ? -EINVAL : 0;

	for (size_t offset = 0; !result && offset < handles.size; offset += sizeof(uint32_t))
		result = add_parent(call, load_integer((uint8_t *)handles.data + offset, 4), type);
	return result;
}

static uint64_t read_integer(struct buffer bytes)
{
	uint64_t value = 0;

	if (bytes.size <= sizeof(value))
		memcpy(&value, bytes.data, bytes.size);
	return value;
}

/* Runs any field but an output, which waits until the object is known. */
static int run_field(struct kernel_call *call, const struct abi_field *field, struct buffer bytes)
{
	uint64_t value = read_integer(bytes);
	int64_t fd = bytes.size == sizeof(int32_t) ? (int32_t)value : (int64_t)value;
	struct kernel_object *used;

	set_value(call, field->value, value);
	switch (field->role) {
	case ROLE_USE:
		return object_find(call->context, value, field->arg, &used);
	case ROLE_PARENT:
		return add_parent(call, value, field->arg);
	case ROLE_PARENTS:
		return add_parents(call, bytes, field->arg);
	case ROLE_TARGET:
	case ROLE_DESTROY:
		call->operation = field->role;
		return object_find(call->context, value, field->arg, &call->object);
	case ROLE_NEW:
		call->operation = ROLE_NEW;
		call->object = object_new(call->context, field->arg);
		store_integer(bytes.data, bytes.size, call->object->handle);
		return 0;
	case ROLE_FILE:
		return fd < 0 && call->request->command != NO_COMMAND
			       ? 0
			       : use_event_file(call, fd, field->arg);
	case ROLE_NEW_FILE:
		call->new_file_type = field->arg;
		call->new_file_at = bytes.data;
		call->new_file_size = bytes.size;
		return 0;
	case ROLE_DMABUF:
		return check_foreign_fd(call, fd, &dmabuf_ops);
	case ROLE_EVENTFD:
		return fd < 0 ? 0 : check_foreign_fd(call, fd, &eventfd_ops);
	case ROLE_INODE:
		fake_require(fd < 0 || fake_fd_is_memfd(fd),
			     "descriptor %" PRId64 ", for an XRC domain, is not the library's", fd);
		return fd < -1 ? -EBADF : 0;
	default:
		return 0;
	}
}

static void fill_output(const struct kernel_call *call, const struct abi_field *field,
			struct buffer out, size_t size)
{
	uint32_t start = call->object ? call->object->number : 0;

	if (field->value)
		start = call->values[field->value];
	out.size = MIN(out.size, size);
	if (out.data)
		memset(out.data, 0, out.size);
	copy_response(out, &start, sizeof(start));
}

static int run_handler(struct kernel_call *call, int (*handler)(struct kernel_call *call))
{
	/* The core's responses for a new queue start with its number too. */
	if (call->operation == ROLE_NEW)
		copy_response(call->uhw_out, &call->object->number, sizeof(call->object->number));
	if (call->operation == ROLE_DESTROY && (call->object->users || call->object->group_count))
		return -EBUSY;
	return handler ? handler(call) : 0;
}

/* Which calls need a context, and which still work after device removal. */
static int check_state(const struct kernel_call *call, const struct abi_field *fields,
		       bool is_driver_method)
{
	const struct abi_field *field = fields;
	bool has_handle = false;
	bool destroys = false;

	for (; field->role; field++) {
		has_handle |= field->role > ROLE_OUT;
		destroys |= field->role == ROLE_DESTROY;
	}
	if (call->context->is_removed && (!destroys || is_driver_method))
		return -EIO;
	if (call->request->command == CMD(GET_CONTEXT))
		return 0;
	return has_handle && !call->context->has_context ? -EINVAL : 0;
}

static bool parse_uhw(struct kernel_call *call, struct ib_uverbs_attr *attr)
{
	if (attr->attr_id == UVERBS_ATTR_UHW_IN)
		call->uhw_in = get_staged_buffer(call, attr, false);
	else if (attr->attr_id == UVERBS_ATTR_UHW_OUT)
		call->uhw_out = get_staged_buffer(call, attr, true);
	else
		return false;
	return true;
}

static int run_command_fields(struct kernel_call *call, const struct abi_command *spec)
{
	for (const struct abi_field *field = spec->fields; field->role; field++) {
		bool is_written = field->role == ROLE_OUT || field->role == ROLE_NEW ||
				  field->role == ROLE_NEW_FILE;
		uint8_t *base = is_written ? call->out.data : call->request->in;
		struct buffer bytes = { base + field->offset, field->size };
		int result = 0;

		if (is_written && field->offset + field->size > call->out.size)
			fake_require(field->role == ROLE_OUT,
				     "a response is too short for its handle");
		else if (field->role == ROLE_OUT)
			fill_output(call, field, bytes, field->size);
		else
			result = run_field(call, field, bytes);
		if (result < 0)
			return result;
	}
	return run_handler(call, spec->run);
}

static int run_command(struct kernel_call *call)
{
	struct ib_uverbs_ioctl_hdr *header = call->request->header;
	const struct abi_command *spec = abi_commands;

	for (struct ib_uverbs_attr *attr = header->attrs; attr < header->attrs + header->num_attrs;
	     attr++) {
		if (attr->attr_id == UVERBS_ATTR_CORE_IN)
			call->in = get_staged_buffer(call, attr, false);
		else if (attr->attr_id == UVERBS_ATTR_CORE_OUT)
			call->out = get_staged_buffer(call, attr, true);
		else if (attr->attr_id != UVERBS_ATTR_WRITE_CMD)
			fake_require(parse_uhw(call, attr), "INVOKE_WRITE has attribute %#x",
				     attr->attr_id);
	}
	while (spec->fields && spec->command != call->request->command)
		spec++;
	fake_require(spec->fields || call->request->is_probe, REQUEST_FORMAT " is unknown",
		     REQUEST_OF(call));

	bool is_data_path = spec->run == run_post || spec->run == run_poll_cq;

	if (!spec->fields ||
	    (is_data_path &&
	     !(get_driver_model(call->context->driver_id)->data_path >> spec->command & 1)))
		return -EOPNOTSUPP;
	if (call->in.size < spec->in_size || call->out.size < spec->out_size)
		return -ENOSPC;

	int result = check_state(call, spec->fields, false);

	if (result < 0)
		return result;
	if (call->out.size)
		memset(call->out.data, 0,
		       spec->run == run_poll_cq ? spec->out_size : call->out.size);
	return run_command_fields(call, spec);
}

static const struct abi_method *find_next_method(const struct kernel_call *call,
						 const struct abi_method *spec)
{
	for (; spec->attrs; spec++)
		if (spec->object == call->request->object &&
		    spec->method == call->request->method &&
		    (!spec->driver_id || spec->driver_id == call->context->driver_id))
			return spec;
	return NULL;
}

static const struct abi_field *find_method_field(const struct kernel_call *call,
						 const struct abi_method *spec, uint16_t id)
{
	for (; spec; spec = find_next_method(call, spec + 1))
		for (uint16_t i = 0; spec->attrs[i].role; i++)
			if (spec->first + i == id)
				return &spec->attrs[i];
	fake_fail(REQUEST_FORMAT ": attribute %#x is unknown", REQUEST_OF(call), id);
}

static int run_attr(struct kernel_call *call, const struct abi_field *field,
		    struct ib_uverbs_attr *attr)
{
	bool is_buffer = field->role == ROLE_IN || field->role == ROLE_PARENTS ||
			 field->size == sizeof(int32_t);

	if (field->role == ROLE_OUT)
		return 0;
	if (is_buffer)
		return run_field(call, field, get_staged_buffer(call, attr, false));
	return attr->len ? -EINVAL : run_field(call, field, BUFFER(attr->data));
}

static bool lacks_object(const struct kernel_call *call, const struct abi_method *spec)
{
	for (uint16_t i = 0; spec->attrs[i].role; i++) {
		enum role role = spec->attrs[i].role;

		if ((role == ROLE_TARGET || role == ROLE_DESTROY || role == ROLE_NEW ||
		     role == ROLE_NEW_FILE) &&
		    !find_attr(call->request->header, spec->first + i))
			return true;
	}
	return false;
}

static int run_method(struct kernel_call *call)
{
	struct ib_uverbs_attr *attrs = call->request->header->attrs;
	struct ib_uverbs_attr *end = attrs + call->request->attr_count;
	const struct abi_method *spec = find_next_method(call, abi_methods);

	fake_require(spec || call->request->is_probe, REQUEST_FORMAT " is unknown",
		     REQUEST_OF(call));
	if (!spec)
		return -EPROTONOSUPPORT;

	int result = lacks_object(call, spec)
			     ? -EINVAL
			     : check_state(call, spec->attrs, spec->driver_id != 0);

	if (!call->request->is_probe)
		require_grant(call, spec->needs, "the method");
	for (struct ib_uverbs_attr *attr = attrs; !result && attr < end; attr++)
		if (!spec->has_uhw || !parse_uhw(call, attr))
			result = run_attr(call, find_method_field(call, spec, attr->attr_id), attr);

	for (struct ib_uverbs_attr *attr = attrs; !result && attr < end; attr++) {
		if (spec->has_uhw && attr->attr_id >= DRIVER_NS &&
		    attr->attr_id <= UVERBS_ATTR_UHW_OUT)
			continue;

		const struct abi_field *field = find_method_field(call, spec, attr->attr_id);

		if (field->role == ROLE_OUT) {
			call->out = get_staged_buffer(call, attr, true);
			fill_output(call, field, call->out, field->arg);
			attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
		}
	}
	return result < 0 ? result : run_handler(call, spec->run);
}

static void commit_new(struct kernel_call *call)
{
	struct kernel_object *object = call->object;
	struct kernel_object *changes = &call->changes;

	object->cookie = call->values[COOKIE];
	object->subtype = call->values[TYPE];
	object->parents = changes->parents;
	object->parent_count = changes->parent_count;
	memcpy(object->pins, changes->pins, sizeof(object->pins));
	object->pin_count = changes->pin_count;
	object->channel = changes->channel;
	object->async =
		changes->async ? changes->async : event_file_get(call->context->default_async);
	*changes = (struct kernel_object){ 0 };
}

static void mark_written(struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	struct ib_uverbs_attr *attr = find_attr(header, id);

	if (attr)
		attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static void finish_call(struct kernel_call *call, int result)
{
	if (call->operation == ROLE_NEW && result == 0)
		commit_new(call);
	else if (call->operation == (result == 0 ? ROLE_DESTROY : ROLE_NEW))
		object_free(call->context, call->object);
	object_clear(call->context, &call->changes);
	if (result < 0)
		return;
	if (call->new_file_type)
		store_integer(call->new_file_at, call->new_file_size,
			      event_file_new(call->context, call->new_file_type));
	if (call->uhw_out.size)
		mark_written(call->request->header, UVERBS_ATTR_UHW_OUT);
	if (call->request->command != NO_COMMAND)
		mark_written(call->request->header, UVERBS_ATTR_CORE_OUT);
}

static int execute_request(int fd, struct fake_request *request)
{
	struct ib_uverbs_ioctl_hdr *header = request->header;
	const struct fake_fd *open = fake_fd_get(fd);

	fake_require(open && open->ops == &uverbs_ops, "a device is closed during a call on it");

	struct kernel_call call = { .context = open->state, .request = request };

	if (header->driver_id != call.context->driver_id)
		return -EINVAL;

	int result = request->command == NO_COMMAND ? run_method(&call) : run_command(&call);

	finish_call(&call, result);
	return result;
}

static uint32_t copy_input(struct ib_uverbs_ioctl_hdr *header, uint16_t id, struct buffer to)
{
	struct ib_uverbs_attr *attr = find_attr(header, id);
	struct buffer from = attr ? get_attr_buffer(attr, false) : NO_BUFFER;

	fake_check_staging(from.data, from.size);
	if (from.size)
		copy_response(to, from.data, from.size);
	return from.size;
}

static void parse_request(struct fake_request *request, struct ib_uverbs_ioctl_hdr *header)
{
	fake_check_staging(header, sizeof(*header));
	fake_check_staging(header, header->length);
	fake_require(header->length ==
				     sizeof(*header) + header->num_attrs * sizeof(*header->attrs) &&
			     !header->reserved1 && !header->reserved2,
		     "a request has a bad header");
	*request = (struct fake_request){ .object = header->object_id,
					  .method = header->method_id,
					  .command = NO_COMMAND,
					  .attr_count = header->num_attrs,
					  .is_probe = header->num_attrs == 0,
					  .header = header };
	for (uint16_t i = 0; i < header->num_attrs; i++)
		fake_require(find_attr(header, header->attrs[i].attr_id) == &header->attrs[i],
			     "attribute %#x is forwarded twice", header->attrs[i].attr_id);

	const struct ib_uverbs_attr *command = find_attr(header, UVERBS_ATTR_WRITE_CMD);

	if (command && request->object == UVERBS_OBJECT_DEVICE &&
	    request->method == UVERBS_METHOD_INVOKE_WRITE) {
		request->command = command->data;
		request->is_probe = header->num_attrs == 1;
		request->in_length = copy_input(header, UVERBS_ATTR_CORE_IN, BUFFER(request->in));
	}

	/* In a driver's own methods, the first driver attribute is something else. */
	if (request->object < DRIVER_NS && request->method < DRIVER_NS &&
	    request->object != UVERBS_OBJECT_DM)
		request->uhw_length = copy_input(header, UVERBS_ATTR_UHW_IN, BUFFER(request->uhw));
}

int uverbs_ioctl(int fd, struct ib_uverbs_ioctl_hdr *header)
{
	struct fake_request request;

	parse_request(&request, header);
	fake_lock();
	if (request.is_probe) {
		fake_host.probes++;
	} else if (request.object == UVERBS_OBJECT_DEVICE &&
		   (request.method == UVERBS_METHOD_QUERY_GID_ENTRY ||
		    request.method == UVERBS_METHOD_QUERY_GID_TABLE)) {
		fake_host.gid_queries++;
	} else {
		fake_host.requests++;
		fake_host.last = request;
	}
	fake_unlock();

	request.result = fake_host.before ? fake_host.before(&request) : 0;
	if (request.result != 0)
		return request.result;
	fake_lock();
	request.result = execute_request(fd, &request);
	fake_unlock();
	if (fake_host.after)
		fake_host.after(&request);
	return request.result;
}

void *fake_request_get_attr(const struct fake_request *request, uint16_t id, size_t *length)
{
	struct ib_uverbs_attr *attr = find_attr(request->header, id);

	if (length)
		*length = attr ? attr->len : 0;
	if (!attr)
		return NULL;

	/* A short output is a pointer, which a short input, being a value, never is. */
	return get_attr_buffer(attr, attr->len && fake_is_staging(attr->data, attr->len)).data;
}
