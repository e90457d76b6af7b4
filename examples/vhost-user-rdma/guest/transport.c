// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The virtqueues: round trips on one, and events for file handles on the other. */
#include <linux/pid_namespace.h>
#include <linux/scatterlist.h>

#include "virtio_rdmaproxy.h"

enum {
	INITIAL_REQUEST_SIZE = 4096
};

struct vrdma_device *vrdma_create_device(struct virtio_device *virtio)
{
	struct vrdma_device *device = kzalloc(sizeof(*device), GFP_KERNEL);

	if (device)
		device->event_buffer = kzalloc(sizeof(*device->event_buffer), GFP_KERNEL);
	if (!device || !device->event_buffer) {
		kfree(device);
		return NULL;
	}
	kref_init(&device->references);
	device->virtio = virtio;
	get_device(&virtio->dev);
	spin_lock_init(&device->queue_lock);
	INIT_LIST_HEAD(&device->pending_calls);
	init_waitqueue_head(&device->queue_space);
	xa_init_flags(&device->files, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ);
	xa_init_flags(&device->pins, XA_FLAGS_ALLOC);
	init_rwsem(&device->mapping_lock);
	INIT_LIST_HEAD(&device->mappings);
	mutex_init(&device->publish_lock);
	INIT_LIST_HEAD(&device->sysfs_directories);
	INIT_LIST_HEAD(&device->sysfs_leaves);
	return device;
}

static void free_device(struct kref *references)
{
	struct vrdma_device *device = container_of(references, struct vrdma_device, references);

	xa_destroy(&device->files);
	xa_destroy(&device->pins);
	put_device(&device->virtio->dev);
	kfree(device->event_buffer);
	kfree(device);
}

void vrdma_put_device(struct vrdma_device *device)
{
	kref_put(&device->references, free_device);
}

/* Needs the queue lock. A length of 0 means that there is no response. */
static void complete_call(struct vrdma_call *call, size_t response_length)
{
	call->response_length = response_length;
	list_del(&call->link);
	complete(&call->completion);
}

static void handle_responses(struct virtqueue *queue)
{
	struct vrdma_device *device = queue->vdev->priv;
	struct vrdma_call *call;
	unsigned long flags;
	unsigned int length;

	spin_lock_irqsave(&device->queue_lock, flags);
	while (!device->is_stopped && (call = virtqueue_get_buf(queue, &length)))
		complete_call(call, length);
	spin_unlock_irqrestore(&device->queue_lock, flags);
	wake_up(&device->queue_space);
}

/* Needs the lock of `device->files`. */
static void wake_file(struct vrdma_file *file)
{
	atomic_inc(&file->wake_count);
	wake_up_interruptible_all(&file->waiters);
}

/* Needs the queue lock. */
static int post_event_buffer(struct vrdma_device *device)
{
	struct virtqueue *queue = device->queues[VRDMA_QUEUE_EVENTS];
	struct scatterlist buffer;
	int error;

	sg_init_one(&buffer, device->event_buffer, sizeof(*device->event_buffer));
	error = virtqueue_add_inbuf(queue, &buffer, 1, device->event_buffer, GFP_ATOMIC);
	virtqueue_kick(queue);
	return error;
}

static void handle_events(struct virtqueue *queue)
{
	struct vrdma_device *device = queue->vdev->priv;
	const struct vrdma_event *event;
	unsigned long flags;
	unsigned int length;

	spin_lock_irqsave(&device->queue_lock, flags);
	while (!device->is_stopped && (event = virtqueue_get_buf(queue, &length))) {
		xa_lock(&device->files);
		for (u32 i = 0; i < event->handle_count; i++) {
			struct vrdma_file *file = xa_load(&device->files, event->handles[i]);

			if (file)
				wake_file(file);
		}
		xa_unlock(&device->files);
		if (event->flags & VRDMA_EVENT_DEVICE_REMOVED)
			queue_work(system_long_wq, &device->removal_work);
		post_event_buffer(device);
	}
	spin_unlock_irqrestore(&device->queue_lock, flags);
}

int vrdma_start_queues(struct vrdma_device *device)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
	struct virtqueue_info queues[] = { { .name = "calls", .callback = handle_responses },
					   { .name = "events", .callback = handle_events } };
	int error =
		virtio_find_vqs(device->virtio, VRDMA_QUEUE_COUNT, device->queues, queues, NULL);
#else
	vq_callback_t *callbacks[] = { handle_responses, handle_events };
	const char *const names[] = { "calls", "events" };
	int error = virtio_find_vqs(device->virtio, VRDMA_QUEUE_COUNT, device->queues, callbacks,
				    names, NULL);
#endif

	if (error)
		return error;
	virtio_device_ready(device->virtio);
	spin_lock_irq(&device->queue_lock);
	error = post_event_buffer(device);
	spin_unlock_irq(&device->queue_lock);
	return error;
}

void vrdma_stop_queues(struct vrdma_device *device)
{
	struct vrdma_call *call, *next;
	struct vrdma_file *file;
	unsigned long handle;
	u32 status;

	spin_lock_irq(&device->queue_lock);
	device->is_stopped = true;
	spin_unlock_irq(&device->queue_lock);

	/* The reset returns when a live backend has destroyed every host object. */
	virtio_reset_device(device->virtio);
	status = READ_ONCE(device->status);
	vrdma_release_all_pins(device,
			       status == VRDMA_STATUS_STOPPED || status == VRDMA_STATUS_EXITED);

	spin_lock_irq(&device->queue_lock);
	list_for_each_entry_safe(call, next, &device->pending_calls, link)
		complete_call(call, 0);
	spin_unlock_irq(&device->queue_lock);
	wake_up_all(&device->queue_space);

	xa_lock_irq(&device->files);
	xa_for_each(&device->files, handle, file)
		wake_file(file);
	xa_unlock_irq(&device->files);
}

/* These allocations must not fail, since close() and munmap() depend on them. */
void vrdma_begin_call(struct vrdma_call *call, struct vrdma_device *device,
		      enum vrdma_opcode opcode, u32 handle)
{
	*call = (struct vrdma_call){
		.device = device,
		.request = kmalloc(INITIAL_REQUEST_SIZE, GFP_KERNEL | __GFP_NOFAIL),
		.request_length = sizeof(*call->request),
		.request_capacity = INITIAL_REQUEST_SIZE,
		.response = kmalloc(VRDMA_MIN_RESPONSE_SIZE, GFP_KERNEL | __GFP_NOFAIL),
		.response_capacity = VRDMA_MIN_RESPONSE_SIZE,
	};
	*call->request = (struct vrdma_request){
		.opcode = opcode,
		.flags = task_active_pid_ns(current) == &init_pid_ns ? VRDMA_REQUEST_SEES_PIDS : 0,
		.handle = handle,
		.pid = task_pid_nr(current),
	};
}

void vrdma_end_call(struct vrdma_call *call)
{
	kfree(call->request);
	kfree(call->response);
}

void *vrdma_extend_request(struct vrdma_call *call, size_t length)
{
	const size_t old_length = call->request_length;
	size_t new_length;
	void *start;

	if (length > VRDMA_MAX_MESSAGE_SIZE - old_length)
		return ERR_PTR(-E2BIG);
	new_length = old_length + VRDMA_ALIGN(length);
	if (new_length > call->request_capacity) {
		const size_t capacity = roundup_pow_of_two(new_length);
		void *request = krealloc(call->request, capacity, GFP_KERNEL | __GFP_NOWARN);

		if (!request)
			return ERR_PTR(-ENOMEM);
		call->request = request;
		call->request_capacity = capacity;
	}
	start = (u8 *)call->request + old_length;
	memset(start + length, 0, VRDMA_ALIGN(length) - length);
	call->request_length = new_length;
	return start;
}

int vrdma_set_request_data(struct vrdma_call *call, const void *data, size_t length)
{
	void *buffer = vrdma_extend_request(call, length);

	if (IS_ERR(buffer))
		return PTR_ERR(buffer);
	memcpy(buffer, data, length);
	call->request->data_length = length;
	return 0;
}

int vrdma_reserve_response(struct vrdma_call *call, size_t size)
{
	void *response;

	size = VRDMA_ALIGN(min_t(size_t, size, VRDMA_MAX_MESSAGE_SIZE));
	if (size <= call->response_capacity)
		return 0;
	response = kmalloc(size, GFP_KERNEL | __GFP_NOWARN);
	if (!response)
		return -ENOMEM;
	kfree(call->response);
	call->response = response;
	call->response_capacity = size;
	return 0;
}

static int submit_call(struct vrdma_call *call)
{
	struct vrdma_device *device = call->device;
	struct scatterlist request, response, *buffers[] = { &request, &response };
	int error = -EIO;

	sg_init_one(&request, call->request, call->request_length);
	sg_init_one(&response, call->response, call->response_capacity);
	spin_lock_irq(&device->queue_lock);
	if (!device->is_stopped)
		error = virtqueue_add_sgs(device->queues[VRDMA_QUEUE_CALLS], buffers, 1, 1, call,
					  GFP_ATOMIC);
	if (!error) {
		list_add(&call->link, &device->pending_calls);
		device->round_trip_count++;
		virtqueue_kick(device->queues[VRDMA_QUEUE_CALLS]);
	}
	spin_unlock_irq(&device->queue_lock);
	return error;
}

struct vrdma_record *vrdma_get_next_record(const struct vrdma_call *call,
					   const struct vrdma_record *previous)
{
	u8 *next = previous ? (u8 *)(previous + 1) + VRDMA_ALIGN(previous->data_length)
			    : (u8 *)(call->response + 1) + VRDMA_ALIGN(call->response->data_length);

	return next < (u8 *)call->response + call->response_length ? (void *)next : NULL;
}

static int exchange_messages(struct vrdma_call *call)
{
	const struct vrdma_record *record = NULL;
	int error;

	init_completion(&call->completion);
	wait_event(call->device->queue_space, (error = submit_call(call)) != -ENOSPC);
	if (error)
		return -EIO;
	wait_for_completion(&call->completion);
	if (call->response_length < sizeof(*call->response))
		return -EIO;
	while ((record = vrdma_get_next_record(call, record))) {
		const u32 *ids = (const void *)(record + 1);

		if (record->type != VRDMA_RECORD_UNPIN)
			continue;
		for (size_t i = 0; i < record->data_length / sizeof(*ids); i++)
			vrdma_release_pin(call->device, ids[i]);
	}
	return 0;
}

int vrdma_send_request(struct vrdma_call *call)
{
	const int error = exchange_messages(call);
	struct vrdma_call nop;

	if (error || !(call->response->flags & VRDMA_RESPONSE_MORE_UNPINS))
		return error;
	vrdma_begin_call(&nop, call->device, VRDMA_OP_NOP, 0);
	while (!exchange_messages(&nop) && nop.response->flags & VRDMA_RESPONSE_MORE_UNPINS)
		cond_resched();
	vrdma_end_call(&nop);
	return 0;
}

s64 vrdma_run_call(struct vrdma_call *call)
{
	const int error = vrdma_send_request(call);

	return error ? error : call->response->result;
}

s64 vrdma_run_simple_call(struct vrdma_device *device, enum vrdma_opcode opcode, u32 handle,
			  u64 argument)
{
	struct vrdma_call call;
	s64 result;

	vrdma_begin_call(&call, device, opcode, handle);
	call.request->arguments[0] = argument;
	result = vrdma_run_call(&call);
	vrdma_end_call(&call);
	return result;
}

struct vrdma_file *vrdma_create_file(struct vrdma_device *device)
{
	struct vrdma_file *file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);
	int error;

	if (!file)
		return ERR_PTR(-ENOMEM);
	file->device = device;
	xa_init(&file->held_paths);
	init_waitqueue_head(&file->waiters);
	spin_lock_init(&file->poll_lock);
	error = xa_alloc_irq(&device->files, &file->handle, file,
			     XA_LIMIT(0, VRDMA_MAX_HANDLES - 1), GFP_KERNEL);
	if (error) {
		kfree(file);
		return ERR_PTR(error == -EBUSY ? -ENFILE : error);
	}
	kref_get(&device->references);
	return file;
}

void vrdma_destroy_file(struct vrdma_file *file)
{
	unsigned long index;
	struct path *path;

	/* The handle stays reserved until the backend has let go of it. */
	if (file->is_open)
		vrdma_run_simple_call(file->device, VRDMA_OP_CLOSE, file->handle, 0);
	xa_erase_irq(&file->device->files, file->handle);
	xa_for_each(&file->held_paths, index, path) {
		path_put(path);
		kfree(path);
	}
	xa_destroy(&file->held_paths);
	vrdma_put_device(file->device);
	kfree(file);
}
