/* SPDX-License-Identifier: MIT */
/* The RDMA connection manager's node, /dev/infiniband/rdma_cm. */
#ifndef CM_CM_H
#define CM_CM_H

#include "core/file.h"

/* Opens `node` on the host and returns the guest's file in *file, or a negative errno. */
int rdmaproxy__cm_open(struct rdmaproxy *proxy, const struct snapshot_node *node,
		       struct rdmaproxy_file **file, struct rdmaproxy_reason *reason);

#endif
