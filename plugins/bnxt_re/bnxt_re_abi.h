/* SPDX-License-Identifier: MIT */
/*
 * The parts of <rdma/bnxt_re-abi.h> that Linux 6.1 lacks. The constants are macros, and the structs
 * have their own names, so that they do not conflict with the declarations of a newer header.
 */
#ifndef BNXT_RE_ABI_H
#define BNXT_RE_ABI_H

#include <stdint.h>

#include <rdma/bnxt_re-abi.h>
#include <rdma/ib_user_ioctl_cmds.h>

/* struct bnxt_re_uctx_req */
struct bnxt_context {
	uint64_t comp_mask;
};

/* struct bnxt_re_cq_req */
struct bnxt_cq {
	uint64_t cq_va;
	uint64_t cq_handle; /* an opaque cookie */
};

/* struct bnxt_re_resize_cq_req */
struct bnxt_resize {
	uint64_t cq_va;
};

/* struct bnxt_re_qp_req */
struct bnxt_qp {
	uint64_t qpsva;
	uint64_t qprva;
	uint64_t qp_handle; /* an opaque cookie */
	uint64_t comp_mask;
	uint32_t sq_slots;
	uint32_t sq_npsn;
};

/* The sizes of struct bnxt_re_cq_resp and struct bnxt_re_srq_resp, which have grown. */
enum {
	CQ_RESPONSE_SIZE = 24,
	SRQ_RESPONSE_SIZE = 16
};

#define BNXT_RE_COMP_MASK_REQ_UCNTX_POW2_SUPPORT 0x01
#define BNXT_RE_COMP_MASK_REQ_UCNTX_VAR_WQE_SUPPORT 0x02

#define BNXT_RE_UCNTX_CMASK_DBR_PACING_ENABLED 0x08
#define BNXT_RE_UCNTX_CMASK_POW2_DISABLED 0x10

/* Every BNXT_RE_UCNTX_CMASK_* bit of Linux 7.2. */
#define KNOWN_CONTEXT_CAPS 0xdf

#define BNXT_RE_OBJECT_ALLOC_PAGE 0x1000
#define BNXT_RE_OBJECT_NOTIFY_DRV 0x1001
#define BNXT_RE_OBJECT_GET_TOGGLE_MEM 0x1002
#define BNXT_RE_OBJECT_DBR 0x1003
#define BNXT_RE_OBJECT_DEFAULT_DBR 0x1004

#define BNXT_RE_METHOD_ALLOC_PAGE 0x1000
#define BNXT_RE_METHOD_DESTROY_PAGE 0x1001
#define BNXT_RE_METHOD_NOTIFY_DRV 0x1000
#define BNXT_RE_METHOD_GET_TOGGLE_MEM 0x1000
#define BNXT_RE_METHOD_RELEASE_TOGGLE_MEM 0x1001
#define BNXT_RE_METHOD_DBR_ALLOC 0x1000
#define BNXT_RE_METHOD_DBR_FREE 0x1001
#define BNXT_RE_METHOD_GET_DEFAULT_DBR 0x1002

#define BNXT_RE_ALLOC_PAGE_HANDLE 0x1000
#define BNXT_RE_ALLOC_PAGE_TYPE 0x1001
#define BNXT_RE_ALLOC_PAGE_DPI 0x1002
#define BNXT_RE_ALLOC_PAGE_MMAP_OFFSET 0x1003
#define BNXT_RE_ALLOC_PAGE_MMAP_LENGTH 0x1004
#define BNXT_RE_DESTROY_PAGE_HANDLE 0x1000

#define BNXT_RE_TOGGLE_MEM_HANDLE 0x1000
#define BNXT_RE_TOGGLE_MEM_TYPE 0x1001
#define BNXT_RE_TOGGLE_MEM_RES_ID 0x1002
#define BNXT_RE_TOGGLE_MEM_MMAP_PAGE 0x1003
#define BNXT_RE_TOGGLE_MEM_MMAP_OFFSET 0x1004
#define BNXT_RE_TOGGLE_MEM_MMAP_LENGTH 0x1005
#define BNXT_RE_RELEASE_TOGGLE_MEM_HANDLE 0x1000

/* enum bnxt_re_alloc_page_type. The two DBR types are for doorbell pacing. */
#define BNXT_RE_ALLOC_WC_PAGE 0
#define BNXT_RE_ALLOC_DBR_BAR_PAGE 1
#define BNXT_RE_ALLOC_DBR_PAGE 2

/* enum bnxt_re_get_toggle_mem_type */
#define BNXT_RE_CQ_TOGGLE_MEM 0
#define BNXT_RE_SRQ_TOGGLE_MEM 1

#endif
