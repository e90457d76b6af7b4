/* SPDX-License-Identifier: MIT */
/* VRDMA_OP_SYSFS_LIST and VRDMA_OP_SYSFS_READ. Each returns the call's result. */
#ifndef SYSFS_H
#define SYSFS_H

#include "guest_call.h"

int64_t handle_sysfs_list(struct guest_call *call);
int64_t handle_sysfs_read(struct guest_call *call);

#endif
