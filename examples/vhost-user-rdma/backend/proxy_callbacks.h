/* SPDX-License-Identifier: MIT */
/* The library's callbacks. `opaque` is the struct virtio_device, and `task` a struct guest_call. */
#ifndef CALLBACKS_H
#define CALLBACKS_H

#include "guest_call.h"

extern const struct rdmaproxy_callbacks device_callbacks;

/*
 * The call that this thread is handling, or NULL. The ids of pins that it releases go in its own
 * response, so that the guest has uncharged them when its system call returns.
 */
extern _Thread_local struct guest_call *current_call;

#endif
