/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The guest driver's types and internal interfaces, lowest layer first. It trusts the backend. */
#ifndef VRDMA_DRIVER_H
#define VRDMA_DRIVER_H

#include <linux/fs.h>
#include <linux/kref.h>
#include <linux/notifier.h>
#include <linux/poll.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <linux/virtio.h>
#include <linux/virtio_config.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "../protocol.h"

enum {
	VRDMA_MAX_NODES = 256,
	VRDMA_NODE_NAME_SIZE = 32
};

/* One session with the backend. Open files keep it allocated after the device has gone. */
struct vrdma_device {
	struct kref references;
	struct virtio_device *virtio;
	struct virtio_shm_region window;
	u32 status; /* enum vrdma_status, written by the host */
	struct delayed_work status_work;
	struct work_struct removal_work; /* for VRDMA_EVENT_DEVICE_REMOVED */
	struct notifier_block reboot_notifier;
	unsigned long hello_deadline; /* in jiffies; 0 once the backend has answered */

	spinlock_t queue_lock; /* guards the next four */
	bool is_stopped;
	struct virtqueue *queues[VRDMA_QUEUE_COUNT];
	struct list_head pending_calls;
	u64 round_trip_count;
	wait_queue_head_t queue_space;
	struct vrdma_event *event_buffer;

	struct xarray files;    /* struct vrdma_file, by handle */
	atomic_t command_count; /* ioctl() and write() calls that have completed */
	struct xarray pins;     /* by id */
	u32 next_pin_id;

	struct rw_semaphore mapping_lock; /* guards the next two */
	struct list_head mappings;
	bool has_lost_window;

	struct mutex publish_lock; /* guards the rest, and the table of nodes against change */
	struct device *sysfs_root;
	struct list_head sysfs_directories, sysfs_leaves;
};

/* A handle, and the state of the file or netlink socket behind it. */
struct vrdma_file {
	struct vrdma_device *device;
	u32 handle;
	bool is_open; /* on the host */
	bool has_event_file;
	atomic_t owes_fatal_event;
	struct xarray held_paths; /* by inode: files that may name an XRC domain of this one */
	wait_queue_head_t waiters;
	atomic_t wake_count;

	spinlock_t poll_lock; /* guards the rest: the last poll() that found the file not ready */
	bool has_idle_state;
	__poll_t idle_events;
	int idle_wake_count, idle_command_count;
};

/* The buffers of one call. `request` and `response` move when they grow. */
struct vrdma_call {
	struct vrdma_device *device;
	struct vrdma_request *request;
	size_t request_length, request_capacity;
	struct vrdma_response *response;
	size_t response_length, response_capacity;
	struct list_head link;
	struct completion completion;
};

/* pin.c */

/* Answers a VRDMA_RECORD_PIN for the current process. */
void vrdma_pin_range(struct vrdma_device *device, struct vrdma_record *record);
void vrdma_release_pin(struct vrdma_device *device, u32 id);

/* Unless `is_dma_stopped`, the pages are only uncharged, and stay pinned until reboot. */
void vrdma_release_all_pins(struct vrdma_device *device, bool is_dma_stopped);

/* transport.c */

struct vrdma_device *vrdma_create_device(struct virtio_device *virtio);
void vrdma_put_device(struct vrdma_device *device);
int vrdma_start_queues(struct vrdma_device *device);

/* Resets the device, and releases every pin. Calls then fail with -EIO. */
void vrdma_stop_queues(struct vrdma_device *device);

void vrdma_begin_call(struct vrdma_call *call, struct vrdma_device *device,
		      enum vrdma_opcode opcode, u32 handle);
void vrdma_end_call(struct vrdma_call *call);

/* Extends the request by `length` bytes and padding, and returns them, or an ERR_PTR. */
void *vrdma_extend_request(struct vrdma_call *call, size_t length);
int vrdma_set_request_data(struct vrdma_call *call, const void *data, size_t length);
int vrdma_reserve_response(struct vrdma_call *call, size_t size);

/* One round trip, which no signal interrupts. Releases the pins that the response names. */
int vrdma_send_request(struct vrdma_call *call);

/* The same, for a call that needs no retry. Returns its result. */
s64 vrdma_run_call(struct vrdma_call *call);

/* A whole call that has no data. */
s64 vrdma_run_simple_call(struct vrdma_device *device, enum vrdma_opcode opcode, u32 handle,
			  u64 argument);

/* The response's record after `previous`, or its first if that is NULL. NULL at the end. */
struct vrdma_record *vrdma_get_next_record(const struct vrdma_call *call,
					   const struct vrdma_record *previous);

/* Allocates a handle, or returns an ERR_PTR. Destroying it closes the host's file if `is_open`. */
struct vrdma_file *vrdma_create_file(struct vrdma_device *device);
void vrdma_destroy_file(struct vrdma_file *file);

/* syscall.c: one attempt at the current process's ioctl(), write() or read(). */

long vrdma_forward_syscall(struct file *file, enum vrdma_opcode opcode, u64 address, u64 argument);

/* proxy_mmap.c */

int vrdma_mmap(struct file *file, struct vm_area_struct *vma);

/* From now on, every mapping has zero pages in place of the window's. */
void vrdma_detach_mappings(struct vrdma_device *device);

/* char_devices.c: /dev/infiniband. Only one device can be published at a time. */

int vrdma_init_nodes(const struct file_operations *operations);
void vrdma_exit_nodes(void);

/* Also creates `device->sysfs_root`. After a failure too, call vrdma_unpublish_nodes(). */
int vrdma_publish_nodes(struct vrdma_device *device);
void vrdma_prune_nodes(struct vrdma_device *device);
void vrdma_unpublish_nodes(struct vrdma_device *device);

/* Returns a reference to the published device, or NULL. */
struct vrdma_device *vrdma_get_published_device(void);

/* Each fails with 0 if there is no such node. */
dev_t vrdma_get_node_number(const char *name);
size_t vrdma_get_node_name(dev_t number, char name[VRDMA_NODE_NAME_SIZE]);

/* proxy_file.c */

extern const struct file_operations vrdma_file_operations;

/* netlink.c */

/* Fails with -EBUSY if ib_core owns NETLINK_RDMA. Does nothing the second time. */
int vrdma_register_netlink(void);
void vrdma_unregister_netlink(void);

/* sysfs_mirror.c */

/* After a failure too, call vrdma_unpublish_sysfs(). */
int vrdma_publish_sysfs(struct vrdma_device *device);
void vrdma_prune_sysfs(struct vrdma_device *device);
void vrdma_unpublish_sysfs(struct vrdma_device *device);

#endif
