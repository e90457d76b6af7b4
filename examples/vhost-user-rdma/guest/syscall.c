// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Forwards a system call, and answers the backend's questions about the calling process. Nothing
 * here depends on the verb: what is sent unasked only saves round trips.
 */
#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/uaccess.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "virtio_rdmaproxy.h"

enum {
	/* libibverbs builds a command and its response on the stack, close together. */
	PREFETCH_BEFORE = 1024,
	PREFETCH_AFTER = 2048,
	MAX_PREFETCHED_ATTRS = 32,
	MAX_PREFETCHED_SIZE = VRDMA_MAX_MESSAGE_SIZE / 2,
	MAX_EVENT_SIZE = 128 << 10,
	MAX_HELD_FILES = 8
};

struct forwarded_syscall {
	struct vrdma_call call;
	struct file *file;
	size_t held_count;
	struct file *held_files[MAX_HELD_FILES]; /* so that their handles are not reused */
	struct file *new_file;                   /* with `new_fd` reserved, and not yet installed */
	int new_fd;
};

/* Returns the new record, which is valid until the request grows again, or an ERR_PTR. */
static struct vrdma_record *add_record(struct vrdma_call *call, const struct vrdma_record *header)
{
	struct vrdma_record *record =
		vrdma_extend_request(call, sizeof(*record) + (size_t)header->data_length);

	if (!IS_ERR(record))
		*record = *header;
	return record;
}

static void remove_last_record(struct vrdma_call *call, const struct vrdma_record *record)
{
	call->request_length = (const u8 *)record - (const u8 *)call->request;
}

/* A speculative copy takes no page fault, and adds no record if it fails. */
static int add_input(struct vrdma_call *call, u64 address, u64 length, bool is_speculative)
{
	struct vrdma_record header = { .type = VRDMA_RECORD_INPUT,
				       .data_length = min_t(u64, length, VRDMA_MAX_MESSAGE_SIZE),
				       .range = { address, length } };
	struct vrdma_record *record = add_record(call, &header);

	if (IS_ERR(record))
		return PTR_ERR(record);
	if (is_speculative ? !copy_from_user_nofault(record + 1, u64_to_user_ptr(address), length)
			   : !copy_from_user(record + 1, u64_to_user_ptr(address), length))
		return 0;
	remove_last_record(call, record);
	if (is_speculative)
		return -EFAULT;
	header.error = -EFAULT;
	header.data_length = 0;
	return PTR_ERR_OR_ZERO(add_record(call, &header));
}

static bool is_mapped_writable(u64 address)
{
	struct page *page;

	if (!get_user_page_fast_only(address & PAGE_MASK, FOLL_WRITE, &page))
		return false;
	put_page(page);
	return true;
}

/* Adds the buffers that the attributes of an ioctl point to, unless they are in `window`. */
static void prefetch_attributes(struct vrdma_call *call, u64 address, size_t window_offset)
{
	for (size_t i = 0; i < MAX_PREFETCHED_ATTRS; i++) {
		const struct vrdma_record *window = (void *)call->request + window_offset;
		const u64 start = window->range.address, end = start + window->range.length;
		const u8 *bytes = (const u8 *)(window + 1) + (address - start);
		struct ib_uverbs_ioctl_hdr header;
		struct ib_uverbs_attr attr;

		if (sizeof(header) + (i + 1) * sizeof(attr) > end - address)
			return;
		memcpy(&header, bytes, sizeof(header));
		memcpy(&attr, bytes + sizeof(header) + i * sizeof(attr), sizeof(attr));
		if (i >= header.num_attrs || call->request_length > MAX_PREFETCHED_SIZE)
			return;
		if (attr.len > sizeof(attr.data) &&
		    (attr.data < start || attr.data + attr.len > end))
			add_input(call, attr.data, attr.len, true);
	}
}

static void prefetch_arguments(struct vrdma_call *call, u64 address)
{
	const size_t window_offset = call->request_length;
	u64 start = address - PREFETCH_BEFORE, end = address + PREFETCH_AFTER;

	if (start > end)
		return;
	if (add_input(call, start, end - start, true)) {
		start = max_t(u64, start, address & PAGE_MASK);
		end = min_t(u64, end, (address & PAGE_MASK) + PAGE_SIZE);
		if (add_input(call, start, end - start, true))
			return;
	}
	if (is_mapped_writable(start) && is_mapped_writable(end - 1))
		add_record(call, &(struct vrdma_record){ .type = VRDMA_RECORD_WRITABLE,
							 .range = { start, end - start } });
	if (call->request->opcode == VRDMA_OP_IOCTL)
		prefetch_attributes(call, address, window_offset);
}

static int check_writable(const struct vrdma_record *record)
{
	const char __user *start = u64_to_user_ptr(record->range.address);

	if (!access_ok(start, record->range.length) ||
	    fault_in_safe_writeable(start, record->range.length))
		return -EFAULT;
	return 0;
}

/* Keeps the inode allocated, so that no other file gets its identity and with it its XRC domain. */
static int hold_inode(struct vrdma_file *state, const struct file *file)
{
	struct path *path = kmemdup(&file->f_path, sizeof(*path), GFP_KERNEL_ACCOUNT);
	int error = -ENOMEM;

	if (path)
		error = xa_insert(&state->held_paths, (uintptr_t)file_inode(file), path,
				  GFP_KERNEL_ACCOUNT);
	if (error)
		kfree(path);
	else
		path_get(path);
	return error == -EBUSY ? 0 : error;
}

static int describe_descriptor(struct forwarded_syscall *syscall, struct vrdma_record *record)
{
	const struct vrdma_file *state;
	struct file *file;

	if (syscall->held_count == MAX_HELD_FILES)
		return -E2BIG;
	file = fget(record->descriptor.fd);
	if (!file)
		return -EBADF;
	syscall->held_files[syscall->held_count++] = file;
	state = file->f_op == syscall->file->f_op ? file->private_data : NULL;
	record->descriptor.handle =
		state && state->device == syscall->call.device ? state->handle : VRDMA_NO_HANDLE;
	record->descriptor.identity[0] = (uintptr_t)file_inode(file);
	return hold_inode(syscall->file->private_data, file);
}

/* Everything that can fail is done before the host creates its side of the event file. */
static int reserve_new_file(struct forwarded_syscall *syscall, struct vrdma_record *record)
{
	struct vrdma_file *state;
	struct file *file;
	int fd;

	if (syscall->new_file)
		return -EBUSY;
	state = vrdma_create_file(syscall->call.device);
	if (IS_ERR(state))
		return PTR_ERR(state);
	file = anon_inode_getfile("[infinibandevent]", syscall->file->f_op, state, O_RDONLY);
	if (IS_ERR(file)) {
		vrdma_destroy_file(state);
		return PTR_ERR(file);
	}
	fd = get_unused_fd_flags(O_CLOEXEC);
	if (fd < 0) {
		fput(file);
		return fd;
	}
	syscall->new_file = file;
	syscall->new_fd = record->descriptor.fd = fd;
	record->descriptor.handle = state->handle;
	return 0;
}

static int answer_question(struct forwarded_syscall *syscall, const struct vrdma_record *question)
{
	struct vrdma_record *answer;

	if (question->type == VRDMA_RECORD_INPUT)
		return add_input(&syscall->call, question->range.address, question->range.length,
				 false);
	answer = add_record(&syscall->call, question);
	if (IS_ERR(answer))
		return PTR_ERR(answer);
	if (answer->type == VRDMA_RECORD_WRITABLE)
		answer->error = check_writable(answer);
	else if (answer->type == VRDMA_RECORD_PIN)
		vrdma_pin_range(syscall->call.device, answer);
	else if (answer->type == VRDMA_RECORD_DESCRIPTOR)
		answer->error = describe_descriptor(syscall, answer);
	else
		answer->error = reserve_new_file(syscall, answer);
	return 0;
}

static int answer_questions(struct forwarded_syscall *syscall)
{
	struct vrdma_call *call = &syscall->call;
	const struct vrdma_record *record = NULL;
	int error = 0;

	while (!error && (record = vrdma_get_next_record(call, record)))
		if (record->type != VRDMA_RECORD_UNPIN)
			error = answer_question(syscall, record);
	return error ? error : vrdma_reserve_response(call, call->response->value);
}

static void install_new_file(struct forwarded_syscall *syscall)
{
	struct vrdma_file *state = syscall->new_file->private_data;
	struct vrdma_file *parent = syscall->file->private_data;

	/* A context's first event file is the one for its asynchronous events. */
	atomic_set(&state->owes_fatal_event, !READ_ONCE(parent->has_event_file));
	WRITE_ONCE(parent->has_event_file, true);
	state->is_open = true;
	fd_install(syscall->new_fd, syscall->new_file);
	syscall->new_file = NULL;
}

static long apply_response(struct forwarded_syscall *syscall)
{
	const struct vrdma_record *record = NULL;
	long result = syscall->call.response->result;

	while ((record = vrdma_get_next_record(&syscall->call, record))) {
		if (record->type == VRDMA_RECORD_NEW_FILE && syscall->new_file)
			install_new_file(syscall);
		else if (record->type == VRDMA_RECORD_OUTPUT &&
			 copy_to_user(u64_to_user_ptr(record->range.address), record + 1,
				      record->data_length) &&
			 result >= 0)
			result = -EFAULT;
	}
	return result;
}

static void release_request_pins(const struct vrdma_call *call)
{
	for (size_t offset = sizeof(*call->request); offset < call->request_length;) {
		const struct vrdma_record *record = (void *)call->request + offset;

		if (record->type == VRDMA_RECORD_PIN && record->pin.pinned_length)
			vrdma_release_pin(call->device, record->pin.id);
		offset += sizeof(*record) + VRDMA_ALIGN(record->data_length);
	}
}

long vrdma_forward_syscall(struct file *file, enum vrdma_opcode opcode, u64 address, u64 argument)
{
	const struct vrdma_file *state = file->private_data;
	struct forwarded_syscall syscall = { .file = file };
	struct vrdma_call *call = &syscall.call;
	size_t output_size = min_t(u64, argument, MAX_EVENT_SIZE);
	long result;

	vrdma_begin_call(call, state->device, opcode, state->handle);
	call->request->arguments[0] = address;
	call->request->arguments[1] = argument;
	if (opcode != VRDMA_OP_READ) {
		prefetch_arguments(call, address);
		output_size = call->request_length; /* the prefetch includes the output buffers */
	}
	result = vrdma_reserve_response(call, sizeof(*call->response) +
						      sizeof(struct vrdma_record) + output_size);
	while (!result && !(result = vrdma_send_request(call)) &&
	       call->response->flags & VRDMA_RESPONSE_RETRY)
		result = answer_questions(&syscall);

	if (result || !(call->response->flags & VRDMA_RESPONSE_OWNS_PINS))
		release_request_pins(call);
	if (!result)
		result = apply_response(&syscall);
	if (syscall.new_file) {
		put_unused_fd(syscall.new_fd);
		fput(syscall.new_file);
	}
	while (syscall.held_count)
		fput(syscall.held_files[--syscall.held_count]);
	vrdma_end_call(call);
	if (opcode != VRDMA_OP_READ)
		atomic_inc(&state->device->command_count);
	return result;
}
