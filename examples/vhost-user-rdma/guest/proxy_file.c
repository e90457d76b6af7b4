// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The file operations of the device nodes and of event files. */
#include <linux/module.h>
#include <linux/uaccess.h>
#include <rdma/ib_user_verbs.h>

#include "virtio_rdmaproxy.h"

enum {
	EVENT_DEVICE_FATAL = 8 /* IB_EVENT_DEVICE_FATAL */
};

static int open_on_host(struct vrdma_file *state, dev_t number)
{
	char name[VRDMA_NODE_NAME_SIZE];
	const size_t length = vrdma_get_node_name(number, name);
	struct vrdma_call call;
	int error;

	if (!length)
		return -ENXIO;
	vrdma_begin_call(&call, state->device, VRDMA_OP_OPEN, state->handle);
	error = vrdma_set_request_data(&call, name, length);
	if (!error)
		error = vrdma_run_call(&call);
	vrdma_end_call(&call);
	state->is_open = !error;
	return error;
}

static int open_file(struct inode *inode, struct file *file)
{
	struct vrdma_device *device = vrdma_get_published_device();
	struct vrdma_file *state;
	int error;

	if (!device)
		return -ENXIO;
	state = vrdma_create_file(device);
	vrdma_put_device(device);
	if (IS_ERR(state))
		return PTR_ERR(state);
	error = open_on_host(state, inode->i_rdev);
	if (error) {
		vrdma_destroy_file(state);
		return error;
	}
	file->private_data = state;
	return stream_open(inode, file);
}

static int release_file(struct inode *inode, struct file *file)
{
	vrdma_destroy_file(file->private_data);
	return 0;
}

static long forward_ioctl(struct file *file, unsigned int number, unsigned long address)
{
	return vrdma_forward_syscall(file, VRDMA_OP_IOCTL, address, number);
}

static ssize_t forward_blocking(struct file *file, enum vrdma_opcode opcode,
				const char __user *buffer, size_t length)
{
	struct vrdma_file *state = file->private_data;

	for (;;) {
		const int wake_count = atomic_read(&state->wake_count);
		const long result = vrdma_forward_syscall(file, opcode, (uintptr_t)buffer, length);

		/* uverbs never blocks, so there -EAGAIN is the driver's own answer. */
		if (result != -EAGAIN || file->f_flags & O_NONBLOCK ||
		    READ_ONCE(state->has_event_file))
			return result;
		if (wait_event_interruptible(state->waiters,
					     atomic_read(&state->wake_count) != wake_count))
			return -ERESTARTSYS;
	}
}

/* The backend's own EIO can arrive before the status word has been polled. */
static bool has_session_ended(const struct vrdma_device *device)
{
	return READ_ONCE(device->is_stopped) || READ_ONCE(device->status) == VRDMA_STATUS_STOPPED;
}

/* Without a backend, an asynchronous event file reports the removal once, as ib_uverbs does. */
static ssize_t read_file(struct file *file, char __user *buffer, size_t length, loff_t *position)
{
	const struct ib_uverbs_async_event_desc fatal = { .event_type = EVENT_DEVICE_FATAL };
	const ssize_t result = forward_blocking(file, VRDMA_OP_READ, buffer, length);
	struct vrdma_file *state = file->private_data;

	if (result != -EIO || !has_session_ended(state->device) || length < sizeof(fatal) ||
	    !atomic_xchg(&state->owes_fatal_event, false))
		return result;
	return copy_to_user(buffer, &fatal, sizeof(fatal)) ? -EFAULT : (ssize_t)sizeof(fatal);
}

static ssize_t write_file(struct file *file, const char __user *buffer, size_t length,
			  loff_t *position)
{
	/* As ib_safe_file_access(): a setuid program's output must not become a command. */
	if (file->f_cred != current_cred())
		return -EACCES;
	return forward_blocking(file, VRDMA_OP_WRITE, buffer, length);
}

/*
 * A file that was not ready needs no round trip until the backend reports it. That report is
 * asynchronous, so any command, which may have queued an event, also ends the idle state.
 */
static __poll_t poll_file(struct file *file, poll_table *table)
{
	struct vrdma_file *state = file->private_data;
	int wake_count, command_count;
	__poll_t events;
	bool is_idle;
	s64 result;

	poll_wait(file, &state->waiters, table);
	spin_lock(&state->poll_lock);
	wake_count = atomic_read(&state->wake_count);
	command_count = atomic_read(&state->device->command_count);
	is_idle = state->has_idle_state && state->idle_wake_count == wake_count &&
		  state->idle_command_count == command_count;
	events = state->idle_events;
	spin_unlock(&state->poll_lock);
	if (is_idle)
		return events;

	result = vrdma_run_simple_call(state->device, VRDMA_OP_POLL, state->handle, 0);
	if (result < 0)
		return atomic_read(&state->owes_fatal_event) ? EPOLLIN | EPOLLRDNORM : EPOLLERR;
	events = demangle_poll(result);
	spin_lock(&state->poll_lock);
	state->has_idle_state = !(events & (EPOLLIN | EPOLLERR));
	state->idle_events = events;
	state->idle_wake_count = wake_count;
	state->idle_command_count = command_count;
	spin_unlock(&state->poll_lock);
	return events;
}

const struct file_operations vrdma_file_operations = {
	.owner = THIS_MODULE,
	.open = open_file,
	.release = release_file,
	.unlocked_ioctl = forward_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.read = read_file,
	.write = write_file,
	.poll = poll_file,
	.mmap = vrdma_mmap,
};
