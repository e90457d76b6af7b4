/* SPDX-License-Identifier: MIT */
/* The tables and hooks that mlx5.c takes from the other files of the ConnectX plug-in. */
#ifndef MLX5_H
#define MLX5_H

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include <rdmaproxy/driver.h>

/* Constants that Linux 6.1 lacks. They are macros, so that a newer header's enums do not conflict.
 */
#define MLX5_IB_ATTR_CREATE_CQ_UAR_INDEX (UVERBS_ATTR_UHW_OUT + 1)
#define MLX5_IB_ATTR_CREATE_CQ_DBR_BUF_UMEM (UVERBS_ATTR_UHW_OUT + 2)
#define MLX5_IB_ATTR_CREATE_QP_DBR_BUF_UMEM (UVERBS_ATTR_UHW_OUT + 1)
#define MLX5_IB_ATTR_GET_DATA_DIRECT_SYSFS_PATH (1 << UVERBS_ID_NS_SHIFT)
#define MLX5_IB_ATTR_REG_DMABUF_MR_ACCESS_FLAGS (1 << UVERBS_ID_NS_SHIFT)
#define MLX5_IB_METHOD_GET_DATA_DIRECT_SYSFS_PATH (MLX5_IB_METHOD_QUERY_PORT + 1)
#define MLX5_IB_MODIFY_QP_OOO_DP (1 << 0)
#define MLX5_IB_QUERY_DEV_RESP_FLAGS_OOO_DP (1 << 4)
#define MLX5_IB_UAPI_REG_DMABUF_ACCESS_DATA_DIRECT (1 << 0)

/* mlx5_queues.c */
extern const struct rdmaproxy_attr rdmaproxy__mlx5_cq_attrs[];
extern const struct rdmaproxy_attr rdmaproxy__mlx5_qp_attrs[];
extern const struct rdmaproxy_payload rdmaproxy__mlx5_create_cq[];
extern const struct rdmaproxy_payload rdmaproxy__mlx5_resize_cq[];
extern const struct rdmaproxy_payload rdmaproxy__mlx5_create_qp[];
extern const struct rdmaproxy_payload rdmaproxy__mlx5_create_srq[];
extern const struct rdmaproxy_payload rdmaproxy__mlx5_create_wq[];
int rdmaproxy__mlx5_check_cq(struct rdmaproxy_call *call);
int rdmaproxy__mlx5_check_qp(struct rdmaproxy_call *call);
void rdmaproxy__mlx5_update_cq_size(struct rdmaproxy_call *call);

/* mlx5_flow.c */
extern const struct rdmaproxy_payload rdmaproxy__mlx5_create_flow[];
extern const struct rdmaproxy_method rdmaproxy__mlx5_flow_methods[];

/* mlx5_device.c */
extern const struct rdmaproxy_attr rdmaproxy__mlx5_alloc_dm[];
extern const struct rdmaproxy_method rdmaproxy__mlx5_device_methods[];

/* mlx5_devx.c */
extern const struct rdmaproxy_method rdmaproxy__mlx5_devx_methods[];
int rdmaproxy__mlx5_check_devx(struct rdmaproxy_call *call);

#endif
