/* SPDX-License-Identifier: MIT */
/* The table interpreter: the check for each kind of field, in core and vendor specs alike. */
#include <inttypes.h>

#include "request/call.h"

COLD static int refuse_handle(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			      uint64_t handle, int error)
{
	const char *cause = error == -ENOENT  ? "no such object"
			    : error == -EBUSY ? "the object is in use"
					      : "not a handle of the right type";

	return rdmaproxy__refuse_field(call, field->name, field->error ? -field->error : error,
				       "%s (%#" PRIx64 ")", cause, handle);
}

static inline int lock_named_object(struct rdmaproxy_call *call,
				    const struct rdmaproxy_field *field, uint64_t value,
				    bool is_alternate_id, enum object_lock_mode mode,
				    struct object_slot **slot)
{
	int error = -EINVAL;

	if (is_alternate_id)
		error = rdmaproxy__lock_in_file_by_alternate_id(call->file, field->type, value,
								mode, slot);
	else if ((int64_t)value >= 0)
		error = rdmaproxy__lock_object(call->table, call->file, value, field->type, mode,
					       slot);
	return error ? refuse_handle(call, field, value, error) : 0;
}

static int lock_for_reading(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			    uint64_t value, struct object **object)
{
	struct cleanup_entry *entry = rdmaproxy__add_cleanup(call);
	const int error =
		entry ? lock_named_object(call, field, value, field->kind != RDMAPROXY_USE,
					  OBJECT_LOCK_READ, &entry->slot)
		      : -ENOMEM;

	if (error)
		return error;
	entry->kind = CLEANUP_READ_LOCK;
	*object = rdmaproxy__get_slot_object(entry->slot);
	if (!call->used_object)
		call->used_object = *object;
	return 0;
}

static int lock_parent(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
		       uint64_t value)
{
	int error;

	if (call->parent_count == MAX_PARENTS)
		return rdmaproxy__refuse_field(call, field->name, -EINVAL,
					       "more than %d parent objects", MAX_PARENTS);
	error = lock_named_object(call, field, value, field->kind == RDMAPROXY_KEY_PARENT,
				  OBJECT_LOCK_PARENT, &call->parents[call->parent_count]);
	call->parent_count += !error;
	return error;
}

/* Allocates or locks the one object that the request creates, changes or destroys. */
static int acquire_target(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			  uint8_t *bytes, uint64_t handle)
{
	int error;

	if (call->operation)
		return rdmaproxy__refuse_field(call, field->name, -EINVAL,
					       "the request already has a target object");
	if (field->kind == RDMAPROXY_CREATE) {
		call->new_handle_field = field;
		call->new_handle = bytes;
		call->target_slot = NULL;
		error = rdmaproxy__alloc_object(
			call->proxy, rdmaproxy__get_task_id(call->proxy, call->task), field->type,
			sizeof(struct object), &call->target, &call->reason);
	} else {
		error = lock_named_object(call, field, handle, false,
					  field->kind == RDMAPROXY_CHANGE ? OBJECT_LOCK_WRITE
									  : OBJECT_LOCK_DESTROY,
					  &call->target_slot);
		if (!error)
			call->target = rdmaproxy__get_slot_object(call->target_slot);
	}
	if (!error)
		call->operation = field->kind;
	return error;
}

/* Returns the host descriptor of the guest's event file `fd`. */
static int find_event_file(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			   int32_t fd, struct cleanup_entry *entry)
{
	const struct rdmaproxy_callbacks *callbacks = &call->proxy->callbacks;
	const int error =
		callbacks->find_file ? callbacks->find_file(call->task, fd, &entry->file) : -EBADF;

	if (error)
		return rdmaproxy__refuse_field(call, field->name, error == -EINVAL ? -EBADF : error,
					       "descriptor %d is not an event file", fd);
	entry->kind = CLEANUP_FILE;
	if (entry->file->proxy != call->proxy || entry->file->type != field->type)
		return rdmaproxy__refuse_field(call, field->name, -EBADF,
					       "descriptor %d is not an event file of type %#x", fd,
					       field->type);
	return entry->file->host_fd;
}

/* Returns a new host descriptor for the guest's dma-buf or eventfd `fd`. */
static int import_descriptor(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			     int32_t fd, struct cleanup_entry *entry)
{
	entry->fd = call->proxy->callbacks.import_fd(
		call->task, fd,
		field->kind == RDMAPROXY_DMABUF ? RDMAPROXY_FD_DMABUF : RDMAPROXY_FD_EVENTFD);
	if (entry->fd < 0)
		return rdmaproxy__refuse_field(call, field->name, entry->fd,
					       "descriptor %d cannot be passed to the host", fd);
	entry->kind = CLEANUP_DESCRIPTOR;
	return entry->fd;
}

/* A negative descriptor is forwarded as -1, because clients probe for dma-buf support that way. */
static int translate_descriptor(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
				uint8_t *bytes, uint64_t value)
{
	const bool is_event_file = field->kind == RDMAPROXY_EVENT_FILE;
	const int32_t fd = (int32_t)value;
	struct cleanup_entry *entry = rdmaproxy__add_cleanup(call);
	int host_fd = -1;

	if (!entry)
		return -ENOMEM;
	if (field->size == sizeof(uint64_t) && (int64_t)value != fd)
		return rdmaproxy__refuse_field(call, field->name, -EINVAL,
					       "%#" PRIx64 " is not a descriptor", value);
	if (!is_event_file && !call->proxy->callbacks.import_fd)
		return rdmaproxy__refuse_field(call, field->name, -EOPNOTSUPP,
					       "the embedder has no import_fd callback");
	if (fd >= 0) {
		host_fd = is_event_file ? find_event_file(call, field, fd, entry)
					: import_descriptor(call, field, fd, entry);
		if (host_fd == RDMAPROXY_RETRY)
			call->needs_retry = true;
		else if (host_fd < 0)
			return host_fd;
	}
	store_integer(bytes, field->size, (int64_t)host_fd);
	return 0;
}

/* A descriptor of a dma-buf is complete after this. One of a virtual address is left to be pinned.
 */
static int check_buffer_desc(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			     struct buffer_desc *desc)
{
	const struct rdmaproxy_field fd_field = { .name = field->name,
						  .size = sizeof(desc->fd),
						  .kind = RDMAPROXY_DMABUF };

	if (desc->flags || (desc->type != BUFFER_TYPE_DMABUF && desc->type != BUFFER_TYPE_VA))
		return rdmaproxy__refuse_field(call, field->name, -EINVAL,
					       "unknown buffer type %u or flags %#x", desc->type,
					       desc->flags);
	rdmaproxy__set_param(call, field->param, desc->length);
	desc->optional_flags = 0;
	if (desc->type == BUFFER_TYPE_DMABUF)
		return translate_descriptor(call, &fd_field, (uint8_t *)&desc->fd, desc->fd);
	desc->fd = -1;
	return 0;
}

static int defer_address(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			 uint8_t *bytes, uint64_t address)
{
	if (call->address_count == MAX_ADDRESSES)
		return rdmaproxy__refuse_field(call, field->name, -EINVAL, "more than %d addresses",
					       MAX_ADDRESSES);
	if (field->kind == RDMAPROXY_REGION)
		rdmaproxy__set_param(call, RDMAPROXY_PARAM_ADDRESS, address);
	call->addresses[call->address_count++] = (struct field_ref){ field, bytes };
	return field->kind == RDMAPROXY_BUFFER_DESC
		       ? check_buffer_desc(call, field, rdmaproxy__get_buffer_desc(bytes))
		       : 0;
}

/* An identity belongs to the new object, which a later argument may allocate. */
static int defer_identity(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			  uint8_t *bytes)
{
	if (call->identity_count == MAX_IDENTITIES)
		return rdmaproxy__refuse_field(call, field->name, -EINVAL,
					       "more than %d keys and inodes", MAX_IDENTITIES);
	call->identities[call->identity_count++] = (struct field_ref){ field, bytes };
	return 0;
}

/* The host should not read a field whose `when` is false. If it does, it finds an invalid value. */
static void invalidate_field(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			     uint8_t *bytes)
{
	call->param_mask &= ~(1U << field->param);
	if (rdmaproxy__has_property(field, FIELD_IS_REFERENCE) &&
	    !rdmaproxy__has_property(field, FIELD_IS_PLAIN) && !field->is_union)
		store_integer(bytes, field->size, UINT64_MAX);
}

static ALWAYS_INLINE int check_field(struct rdmaproxy_call *call,
				     const struct rdmaproxy_field *field, uint8_t *bytes)
{
	const uint64_t value = load_integer(bytes, field->size);
	int error;

	if (field->kind != RDMAPROXY_VALUE && rdmaproxy__has_property(field, FIELD_IS_ADDRESS))
		return defer_address(call, field, bytes, value);
	if (field->when && !field->when(call)) {
		invalidate_field(call, field, bytes);
		return 0;
	}
	if (field->param)
		rdmaproxy__set_param(call, field->param, value);
	if (UNLIKELY(call->is_traced))
		rdmaproxy__trace_field(call, field, value);
	if (field->kind == RDMAPROXY_VALUE)
		return 0;

	switch ((enum rdmaproxy_field_kind)field->kind) {
	case RDMAPROXY_FLAGS:
		if (!(value & ~field->mask))
			return 0;
		return rdmaproxy__refuse_field(
			call, field->name, field->error ? -field->error : -EOPNOTSUPP,
			"unknown flag in %#" PRIx64 ", supported: %#" PRIx64, value, field->mask);
	case RDMAPROXY_GATE:
		return value & field->mask
			       ? rdmaproxy__check_grants(call->proxy, field->needs, &call->reason)
			       : 0;
	case RDMAPROXY_ZERO:
		store_integer(bytes, field->size, 0);
		return 0;
	case RDMAPROXY_MASK:
		store_integer(bytes, field->size, value & field->mask);
		rdmaproxy__set_param(call, field->param, value & field->mask);
		return 0;
	case RDMAPROXY_USE:
	case RDMAPROXY_KEY_USE:
		return lock_for_reading(call, field, value, &(struct object *){ NULL });
	case RDMAPROXY_PARENT:
	case RDMAPROXY_KEY_PARENT:
		return lock_parent(call, field, value);
	case RDMAPROXY_CHANGE:
	case RDMAPROXY_DESTROY:
	case RDMAPROXY_CREATE:
		return acquire_target(call, field, bytes, value);
	case RDMAPROXY_KEY_OWNER:
		error = lock_for_reading(call, field, value, &call->owner);
		return error ? error : defer_identity(call, field, bytes);
	case RDMAPROXY_KEY:
	case RDMAPROXY_INODE:
		return defer_identity(call, field, bytes);
	case RDMAPROXY_EVENT_FILE:
	case RDMAPROXY_DMABUF:
	case RDMAPROXY_EVENTFD:
		return translate_descriptor(call, field, bytes, value);
	case RDMAPROXY_NEW_EVENT_FILE:
		call->new_file_field = field;
		call->new_file = bytes;
		return 0;
	default:
		return 0;
	}
}

int rdmaproxy__check_field(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			   uint8_t *bytes)
{
	return check_field(call, field, bytes);
}

static int check_array(struct rdmaproxy_call *call, const struct arg *arg)
{
	int error = 0;

	for (size_t offset = 0; offset < arg->length && !error; offset += sizeof(uint32_t))
		error = rdmaproxy__check_field(call, arg->fields, arg->bytes + offset);
	return error;
}

/* The host would read only part of a translated value that the buffer's length cuts through. */
static int check_truncation(struct rdmaproxy_call *call, const struct arg *arg)
{
	FOR_EACH_SPEC(struct rdmaproxy_field, field, arg->fields)
		if (field->offset < arg->length && arg->length < field->offset + field->size &&
		    rdmaproxy__has_property(field, FIELD_IS_REFERENCE))
			return rdmaproxy__refuse_field(call, field->name, -EINVAL,
						       "truncated by the buffer's length of %u",
						       arg->length);
	return 0;
}

/* An output's only fields to check are those that reserve a new handle or descriptor. */
static int check_output(struct rdmaproxy_call *call, const struct arg *arg)
{
	int error;

	for (const struct rdmaproxy_field *field = arg->fields; field->name; field++)
		if (rdmaproxy__has_property(field, FIELD_IS_SET_BY_HOST) &&
		    (error = rdmaproxy__check_field(call, field, arg->bytes + field->offset)))
			return error;
	return 0;
}

static inline int check_arg(struct rdmaproxy_call *call, const struct arg *arg)
{
	const struct rdmaproxy_attr *spec = arg->spec;
	int error;

	if (UNLIKELY(arg->length > spec->size) && spec->form != RDMAPROXY_ATTR_OUT &&
	    (error = rdmaproxy__check_unknown_bytes(call, arg, spec->size)))
		return error;
	if (UNLIKELY(spec->needs) &&
	    (error = rdmaproxy__check_grants(call->proxy, spec->needs, &call->reason)))
		return error;
	if (!arg->fields)
		return 0;
	if (spec->form == RDMAPROXY_ATTR_OUT)
		return check_output(call, arg);
	if (UNLIKELY(spec->form == RDMAPROXY_ATTR_ARRAY))
		return check_array(call, arg);
	if (arg->length < spec->size && (error = check_truncation(call, arg)))
		return error;
	for (const struct rdmaproxy_field *field = arg->fields; field->name; field++) {
		error = check_field(call, field, arg->bytes + field->offset);
		if (error)
			return error;
	}
	return 0;
}

int rdmaproxy__check_args(struct rdmaproxy_call *call, const struct arg *args, size_t count)
{
	for (const struct arg *arg = args; arg < args + count; arg++) {
		const int error = check_arg(call, arg);

		if (error)
			return error;
	}
	return 0;
}

int rdmaproxy__check_unknown_bytes(struct rdmaproxy_call *call, const struct arg *arg,
				   size_t known_size)
{
	if (arg->length <= known_size || is_zero(arg->bytes + known_size, arg->length - known_size))
		return 0;
	return rdmaproxy__refuse_field(call, arg->spec->name, -EOPNOTSUPP,
				       "length %u, with nonzero bytes after the %zu that are known",
				       arg->length, known_size);
}

int rdmaproxy__parse_output(struct rdmaproxy_call *call, const struct arg *arg)
{
	/* The host writes a whole core response whatever length the guest stated. */
	const size_t written_length = MAX(arg->length, arg->spec->min_size);

	FOR_EACH_SPEC(struct rdmaproxy_field, field, arg->fields) {
		uint64_t value;

		if (rdmaproxy__has_property(field, FIELD_IS_SET_BY_HOST) ||
		    field->offset + field->size > written_length ||
		    (field->when && !field->when(call)))
			continue;
		value = load_integer(arg->bytes + field->offset, field->size);
		rdmaproxy__set_param(call, field->param, value);
		if (UNLIKELY(call->is_traced))
			rdmaproxy__trace_field(call, field, value);
		if (field->kind == RDMAPROXY_KEY && call->operation == RDMAPROXY_CREATE &&
		    rdmaproxy__add_alternate_id(call->file, call->target, value, false))
			return rdmaproxy__refuse_field(call, field->name, -ENOMEM, OUT_OF_MEMORY);
	}
	return 0;
}
