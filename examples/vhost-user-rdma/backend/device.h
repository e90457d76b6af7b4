/* SPDX-License-Identifier: MIT */
/* The state of the virtio device, which the main loop and the workers share. */
#ifndef DEVICE_H
#define DEVICE_H

#include "events.h"
#include "file_table.h"
#include "pins.h"
#include "status_word.h"
#include "window.h"

struct virtio_device {
	struct rdmaproxy *proxy;
	int stop_fd; /* an eventfd that is readable while no session is running */
	struct guest_memory memory;
	struct virtqueue queues[VRDMA_QUEUE_COUNT];
	struct mapping_window window;
	struct file_table files;
	struct pin_tracker pins;
	struct pending_events events;
	struct status_word status;
};

#endif
