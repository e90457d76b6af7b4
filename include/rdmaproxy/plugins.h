/* SPDX-License-Identifier: MIT */
/*
 * The vendor plug-ins, for struct rdmaproxy_config. Each is an archive member of its own, so a
 * program links only those that it names.
 */
#ifndef RDMAPROXY_PLUGINS_H
#define RDMAPROXY_PLUGINS_H

#include <rdmaproxy/rdmaproxy.h>

#ifdef __cplusplus
extern "C" {
#endif

extern const struct rdmaproxy_driver rdmaproxy_bnxt_re; /* Broadcom NetXtreme */
extern const struct rdmaproxy_driver rdmaproxy_efa;     /* Amazon Elastic Fabric Adapter */
extern const struct rdmaproxy_driver rdmaproxy_erdma;   /* Alibaba Elastic RDMA */
extern const struct rdmaproxy_driver rdmaproxy_ionic;   /* AMD Pensando */
extern const struct rdmaproxy_driver rdmaproxy_irdma;   /* Intel Ethernet, and Google Cloud RDMA */
extern const struct rdmaproxy_driver rdmaproxy_mana;    /* Microsoft Azure Network Adapter */
extern const struct rdmaproxy_driver rdmaproxy_mlx5;    /* NVIDIA ConnectX */
extern const struct rdmaproxy_driver rdmaproxy_rxe;     /* Soft-RoCE */

/* All of the above, ending with NULL. */
extern const struct rdmaproxy_driver *const rdmaproxy_all_drivers[];

#ifdef __cplusplus
}
#endif

#endif
