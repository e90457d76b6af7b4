/* SPDX-License-Identifier: MIT */
/* The functions of <rdmaproxy/driver.h>, through which hooks read and steer a request. */
#include <inttypes.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>

#include "request/call.h"

bool rdmaproxy_call_has(const struct rdmaproxy_call *call, enum rdmaproxy_param param)
{
	return rdmaproxy__has_param(call, param);
}

uint64_t rdmaproxy_call_param(const struct rdmaproxy_call *call, enum rdmaproxy_param param)
{
	return rdmaproxy__get_param(call, param);
}

const void *rdmaproxy_call_payload(const struct rdmaproxy_call *call)
{
	static const uint64_t zeros[RDMAPROXY_MAX_PAYLOAD / sizeof(uint64_t)];

	return call->payload ? (const void *)call->payload : zeros;
}

void *rdmaproxy_call_attr(const struct rdmaproxy_call *call, uint16_t id, size_t *length)
{
	const struct arg *arg = rdmaproxy__find_arg(call, id);

	*length = arg ? arg->length : 0;
	return arg ? arg->bytes : NULL;
}

int rdmaproxy_call_refuse(struct rdmaproxy_call *call, int error, const char *reason)
{
	return rdmaproxy_call_refusef(call, error, "%s", reason ? reason : "");
}

int rdmaproxy_call_refusef(struct rdmaproxy_call *call, int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(call->reason.text, sizeof(call->reason.text), format, arguments);
	va_end(arguments);
	return error < 0 ? error : -error;
}

int rdmaproxy_call_need(struct rdmaproxy_call *call, uint32_t allow)
{
	return rdmaproxy__check_grants(call->proxy, allow, &call->reason);
}

int rdmaproxy_call_need_quietly(struct rdmaproxy_call *call, uint32_t allow)
{
	const int error = rdmaproxy_call_need(call, allow);

	call->is_quiet = error && allow & ~call->proxy->allow;
	return error;
}

bool rdmaproxy_sandbox_is_capable(int capability)
{
	return rdmaproxy__host_is_capable(capability);
}

/* Linux 7.2 checks the network capabilities in the user namespace that owns the device's netns. */
bool rdmaproxy_call_is_capable(const struct rdmaproxy_call *call, int capability)
{
	return (call->proxy->may_own_netns &&
		(capability == CAP_NET_RAW || capability == CAP_NET_ADMIN)) ||
	       rdmaproxy__host_is_capable(capability);
}

bool rdmaproxy_call_has_grant(const struct rdmaproxy_call *call, uint32_t allow)
{
	return !(allow & ~call->proxy->allow);
}

static struct driver_memory *get_driver_memory(struct rdmaproxy_call *call)
{
	if (!call->driver_memory)
		call->driver_memory = rdmaproxy__alloc_driver_memory(call->file);
	return call->driver_memory;
}

int rdmaproxy_call_charge(struct rdmaproxy_call *call, uint64_t bytes)
{
	const uint64_t page_size = call->proxy->page_size;
	int error;

	if (call->operation != RDMAPROXY_CREATE && call->operation != RDMAPROXY_CHANGE)
		return rdmaproxy__refuse(call, -EINVAL, "no object would own the driver's memory");
	if (!get_driver_memory(call))
		return rdmaproxy__refuse(call, -ENOMEM, OUT_OF_MEMORY);
	bytes = align_up(MIN(bytes, -page_size), page_size);
	error = rdmaproxy__charge(call->proxy, RDMAPROXY_QUOTA_PINNED, bytes, &call->reason);
	if (error) {
		call->error_field = "kernel memory";
		return error;
	}
	call->driver_memory->charged_bytes += bytes;
	call->is_charged = true;
	return 0;
}

void rdmaproxy_call_add_mmap_offset(struct rdmaproxy_call *call, uint64_t offset,
				    enum rdmaproxy_memory_type type)
{
	const bool is_for_object = call->operation == RDMAPROXY_CREATE || call->is_charged;
	int error = -ENOMEM;

	if (!is_for_object)
		error = rdmaproxy__add_file_mmap_offset(call->file, offset, type);
	else if (get_driver_memory(call))
		error = rdmaproxy__add_mmap_offset(call->driver_memory, offset, type);
	if (error)
		call->override_errno = rdmaproxy__refuse(
			call, error, "mmap offset %#" PRIx64 " cannot be recorded", offset);
}

uint64_t *rdmaproxy_call_object_note(struct rdmaproxy_call *call)
{
	struct object *object = call->target ? call->target : call->used_object;

	if (object)
		return &object->driver_data;
	if (!rdmaproxy__has_param(call, PARAM_SCRATCH_NOTE))
		rdmaproxy__set_param(call, PARAM_SCRATCH_NOTE, 0);
	return &call->params[PARAM_SCRATCH_NOTE];
}

static bool is_note_index_valid(const struct rdmaproxy_call *call, uint32_t index)
{
	if (index >= RDMAPROXY_FILE_NOTES)
		rdmaproxy__log(call->proxy, RDMAPROXY_LOG_ERROR,
			       "plug-in %s: file note index %u exceeds the limit of %d",
			       call->file->device->driver.name, index, RDMAPROXY_FILE_NOTES - 1);
	return index < RDMAPROXY_FILE_NOTES;
}

uint64_t rdmaproxy_call_file_note(const struct rdmaproxy_call *call, uint32_t index)
{
	return is_note_index_valid(call, index) ? call->file->driver_data[index] : 0;
}

void rdmaproxy_call_set_file_note(struct rdmaproxy_call *call, uint32_t index, uint64_t value)
{
	if (is_note_index_valid(call, index))
		call->file->driver_data[index] = value;
	else
		call->override_errno = -EINVAL;
}

void rdmaproxy_call_keep_rings(struct rdmaproxy_call *call, enum rdmaproxy_rings rings)
{
	call->rings = rings;
}

int rdmaproxy_call_set_key(struct rdmaproxy_call *call, uint64_t key)
{
	/* UINT64_MAX is reserved: an invalidated key field has that value. */
	const int error = call->operation == RDMAPROXY_CREATE && key != UINT64_MAX
				  ? rdmaproxy__add_alternate_id(call->file, call->target, key, true)
				  : -EEXIST;

	if (error == -EEXIST)
		return rdmaproxy__refuse(call, -EINVAL, "another object has the key %#" PRIx64,
					 key);
	return error ? rdmaproxy__refuse(call, error, OUT_OF_MEMORY) : 0;
}
