/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The mock driver is written for Linux 7.2. This adapts it to Linux 6.12. */
#ifndef MOCK_COMPAT_H
#define MOCK_COMPAT_H

#include <linux/version.h>

#define MOCK_HAS_LINUX_7_2 (LINUX_VERSION_CODE >= KERNEL_VERSION(7, 2, 0))

#if MOCK_HAS_LINUX_7_2

#define MOCK_DMAH_PARAMETER struct ib_dmah *dmah,
#define MOCK_IMPORT_DMA_BUF MODULE_IMPORT_NS("DMA_BUF")
typedef unsigned int mock_cqe_count_t;

#else

#define MOCK_DMAH_PARAMETER
#define MOCK_IMPORT_DMA_BUF MODULE_IMPORT_NS(DMA_BUF)
typedef int mock_cqe_count_t;

#define resize_user_cq resize_cq

/* There are no buffer descriptors, so every ring is at the address in the payload. */
#define ib_umem_get_va ib_umem_get
#define ib_umem_get_attr_or_va(device, attrs, id, ...) ib_umem_get(device, __VA_ARGS__)
#define ib_umem_get_cq_buf_or_va(device, attrs, ...) ib_umem_get(device, __VA_ARGS__)
#define ib_umem_get_attr(...) NULL
#define ib_umem_get_cq_buf(...) NULL

enum {
	UVERBS_ATTR_CREATE_QP_BUF_UMEM,
	UVERBS_ATTR_CREATE_QP_RQ_BUF_UMEM,
	UVERBS_ATTR_CREATE_QP_SQ_BUF_UMEM,
	MLX5_IB_ATTR_CREATE_CQ_DBR_BUF_UMEM,
	MLX5_IB_ATTR_CREATE_QP_DBR_BUF_UMEM,
};

#endif

#endif
