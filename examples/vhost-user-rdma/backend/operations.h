/* SPDX-License-Identifier: MIT */
/* The operations of the call queue. */
#ifndef OPERATIONS_H
#define OPERATIONS_H

#include "guest_call.h"

/* The private memory of one thread that handles calls. */
struct call_buffers {
	struct guest_call call;
	_Alignas(8) char request[VRDMA_MAX_MESSAGE_SIZE];
	_Alignas(8) char response[VRDMA_MAX_MESSAGE_SIZE];
};

/* Handles the call in `chain`, and completes that. It may sleep, but never waits for the guest. */
void handle_call(struct virtio_device *device, const struct descriptor_chain *chain,
		 struct call_buffers *buffers);

#endif
