/* SPDX-License-Identifier: MIT */
/* The entry point of every rdma_cm command. */
#ifndef CM_CM_DISPATCH_H
#define CM_CM_DISPATCH_H

#include "core/file.h"

/* The write operation of an rdma_cm file. Returns `length`, or a negative errno. */
int64_t rdmaproxy__cm_write(struct rdmaproxy_file *base, void *task, uint64_t address,
			    uint64_t length);

#endif
