/* SPDX-License-Identifier: MIT */
/* Answers the library from the records of the request, and asks the guest for any that it lacks. */
#include "proxy_callbacks.h"

#include "../../common/logging.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum {
	/* The guest can split its RAM into a few more regions, through the chipset's registers. */
	SPARE_MEMORY_SLOTS = 32
};

_Thread_local struct guest_call *current_call;

/* A record with an error answers only for its exact range, since any part of it may be at fault. */
static const struct vrdma_record *find_range(const struct guest_call *call,
					     enum vrdma_record_type type,
					     const struct rdmaproxy_span *span)
{
	for (size_t i = 0; i < call->record_count; i++) {
		const struct vrdma_record *record = call->records[i].record;
		const uint64_t offset = span->guest - record->range.address;

		if (record->type != type)
			continue;
		if (record->error ? !offset && span->length == record->range.length
				  : offset <= record->range.length &&
					    span->length <= record->range.length - offset)
			return record;
	}
	return NULL;
}

static int ask_for_range(struct guest_call *call, enum vrdma_record_type type,
			 const struct rdmaproxy_span *span)
{
	return call_add_question(
		call,
		&(struct vrdma_record){ .type = type, .range = { span->guest, span->length } });
}

static int copy_in(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	int result = 0;

	for (const struct rdmaproxy_span *span = spans; span < spans + count; span++) {
		const struct vrdma_record *record = find_range(task, VRDMA_RECORD_INPUT, span);

		if (!record)
			result = ask_for_range(task, VRDMA_RECORD_INPUT, span);
		else if (record->error)
			return -EFAULT;
		else
			memcpy(span->local,
			       (const char *)(record + 1) + (span->guest - record->range.address),
			       span->length);
	}
	return result;
}

/* The guest copies the output when the call has ended, and reports a late fault itself. */
static int copy_out(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	for (const struct rdmaproxy_span *span = spans; span < spans + count; span++) {
		const struct vrdma_record *writable = find_range(task, VRDMA_RECORD_WRITABLE, span);
		const struct vrdma_record output = { .type = VRDMA_RECORD_OUTPUT,
						     .data_length = span->length,
						     .range = { span->guest, span->length } };

		if ((writable && writable->error) || call_add_record(task, &output, span->local))
			return -EFAULT;
	}
	return 0;
}

static const struct vrdma_record *find_new_file(const struct guest_call *call)
{
	for (size_t i = 0; i < call->record_count; i++)
		if (call->records[i].record->type == VRDMA_RECORD_NEW_FILE)
			return call->records[i].record;
	return NULL;
}

static int prepare_reply(void *task, const struct rdmaproxy_span *spans, size_t count,
			 uint32_t flags)
{
	struct guest_call *call = task;
	size_t size = 0;
	int result = 0;

	for (const struct rdmaproxy_span *span = spans; span < spans + count; span++) {
		size += sizeof(struct vrdma_record) + VRDMA_ALIGN(span->length);
		if (flags & RDMAPROXY_REPLY_UNDOABLE &&
		    !find_range(call, VRDMA_RECORD_WRITABLE, span))
			result = ask_for_range(call, VRDMA_RECORD_WRITABLE, span);
	}
	if (flags & RDMAPROXY_REPLY_INSTALLS_FILE) {
		/* The library copies the output out before and after it installs the file. */
		size = 2 * size + sizeof(struct vrdma_record);
		if (!find_new_file(call))
			result = call_add_question(
				call, &(struct vrdma_record){ .type = VRDMA_RECORD_NEW_FILE });
		else if (find_new_file(call)->error)
			return find_new_file(call)->error;
	}
	size += sizeof(struct vrdma_response);
	if (size > VRDMA_MAX_MESSAGE_SIZE)
		return -E2BIG;
	if (size > call->response_capacity) {
		call->required_capacity = size;
		result = RDMAPROXY_RETRY;
	}
	return result;
}

/* A shorter range at the same address uses the same pin: the library may bisect a ring's length. */
static int pin_pages(void *task, uint64_t address, uint64_t length, uint32_t access,
		     struct rdmaproxy_pin *pin, void **token)
{
	struct guest_call *call = task;
	const bool is_writable = access & RDMAPROXY_PIN_WRITE;

	for (size_t i = 0; i < call->record_count; i++) {
		const struct vrdma_record *record = call->records[i].record;
		int error;

		if (record->type != VRDMA_RECORD_PIN || record->range.address != address ||
		    record->range.length < length || !record->pin.is_writable != !is_writable)
			continue;
		if (!call->records[i].pin || record->pin.pinned_length < length)
			return record->error ? record->error : -EFAULT;
		error = pins_report_extents(&call->device->memory, record->pin.first_chunk, length,
					    pin);
		if (!error) {
			call->records[i].pin->references++;
			*token = call->records[i].pin;
		}
		return error;
	}
	return call_add_question(call, &(struct vrdma_record){ .type = VRDMA_RECORD_PIN,
							       .range = { address, length },
							       .pin.is_writable = is_writable });
}

static void unpin_pages(void *opaque, void *token)
{
	struct virtio_device *device = opaque;

	pins_put(&device->pins, token, current_call ? &current_call->released_pins : NULL);
}

static int install_file(void *task, struct rdmaproxy_file *file)
{
	struct guest_call *call = task;
	const struct vrdma_record *reserved = find_new_file(call);
	const size_t old_length = call->response_length;
	int error;

	if (!reserved || reserved->descriptor.fd < 0)
		return -EBADF;
	error = call_add_record(call,
				&(struct vrdma_record){ .type = VRDMA_RECORD_NEW_FILE,
							.descriptor = reserved->descriptor },
				NULL);
	if (!error)
		error = file_table_insert(&call->device->files, reserved->descriptor.handle, file);
	if (error)
		call->response_length = old_length;
	return error ? error : reserved->descriptor.fd;
}

static int find_descriptor(struct guest_call *call, int32_t fd, const struct vrdma_record **found)
{
	for (size_t i = 0; i < call->record_count; i++) {
		*found = call->records[i].record;
		if ((*found)->type == VRDMA_RECORD_DESCRIPTOR && (*found)->descriptor.fd == fd)
			return (*found)->error;
	}
	call_add_question(call, &(struct vrdma_record){ .type = VRDMA_RECORD_DESCRIPTOR,
							.descriptor.fd = fd });
	return RDMAPROXY_RETRY;
}

static int find_file(void *task, int32_t fd, struct rdmaproxy_file **file)
{
	struct guest_call *call = task;
	const struct vrdma_record *record;
	const int error = find_descriptor(call, fd, &record);

	if (error)
		return error;
	*file = file_table_get(&call->device->files, record->descriptor.handle);
	return *file ? 0 : -EINVAL;
}

static int identify_fd(void *task, int32_t fd, uint64_t identity[2])
{
	const struct vrdma_record *record;
	const int error = find_descriptor(task, fd, &record);

	if (!error)
		memcpy(identity, record->descriptor.identity, sizeof(record->descriptor.identity));
	return error;
}

static enum vrdma_memory_type convert_memory_type(const struct rdmaproxy_mapping *mapping)
{
	switch (mapping->memory_type) {
	case RDMAPROXY_MEMORY_RAM:
		return VRDMA_MEMORY_RAM;
	case RDMAPROXY_MEMORY_WRITE_COMBINING:
		return VRDMA_MEMORY_WRITE_COMBINING;
	default:
		return VRDMA_MEMORY_UNCACHED;
	}
}

static int map_device(void *task, int host_fd, const struct rdmaproxy_mapping *mapping)
{
	struct guest_call *call = task;
	const size_t reserved_slots =
		guest_memory_count_regions(&call->device->memory) + SPARE_MEMORY_SLOTS;
	const size_t free_slots = MAX_MEMORY_SLOTS - MIN(reserved_slots, MAX_MEMORY_SLOTS);

	call->response->value = convert_memory_type(mapping);
	call->window_offset = window_map(&call->device->window, call->file, host_fd, mapping,
					 MIN(free_slots, MAX_DEVICE_MAPPINGS));
	return (int)MIN(call->window_offset, 0);
}

static void replace_mappings(void *opaque, struct rdmaproxy_file *file)
{
	window_replace_mappings(&((struct virtio_device *)opaque)->window, file);
}

static uint64_t get_task_id(void *task)
{
	return ((const struct guest_call *)task)->request->pid;
}

static int32_t get_task_pid(void *task, uint64_t id)
{
	const struct guest_call *call = task;

	return call->request->flags & VRDMA_REQUEST_SEES_PIDS && id <= INT32_MAX ? (int32_t)id : 0;
}

const struct rdmaproxy_callbacks device_callbacks = {
	.size = sizeof(device_callbacks),
	.copy_in = copy_in,
	.copy_out = copy_out,
	.pin = pin_pages,
	.unpin = unpin_pages,
	.install_file = install_file,
	.find_file = find_file,
	.identify_fd = identify_fd,
	.map = map_device,
	.replace_mappings = replace_mappings,
	.task_id = get_task_id,
	.task_pid = get_task_pid,
	.log = log_library_message,
	.prepare_reply = prepare_reply,
};
