/* SPDX-License-Identifier: MIT */
/*
 * The verbs, sent by context->transport. One that creates an object or a descriptor returns its
 * number; the others return 0. Failure is a negative errno. Like request.h, this needs no fake.
 */
#ifndef SUPPORT_VERBS_CALLS_H
#define SUPPORT_VERBS_CALLS_H

#include "support/request.h"

enum {
	ACCESS_READ = IB_UVERBS_ACCESS_REMOTE_READ,
	ACCESS_WRITE = IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_REMOTE_WRITE
};

struct cq_init {
	uint32_t entries;
	int32_t channel; /* 0 for none */
	uint32_t flags;
	uint64_t cookie;
	bool is_extended; /* as a write command, use the EX form even if the plain one suffices */
};

struct qp_init {
	uint8_t type; /* IB_UVERBS_QPT_* */
	uint32_t pd;  /* for XRC_TGT, an XRCD */
	uint32_t send_cq;
	uint32_t recv_cq;
	bool has_srq;
	uint32_t srq;
	bool has_table;
	uint32_t table;
	uint32_t source_qpn; /* 0 for none */
	uint32_t flags;
	struct ib_uverbs_qp_cap cap;
	uint64_t cookie;
	bool is_extended;
	uint32_t qpn; /* set on success */
};

struct srq_init {
	uint32_t type; /* IB_UVERBS_SRQT_* */
	uint32_t pd;
	uint32_t cq;   /* unless it is basic */
	uint32_t xrcd; /* for XRC */
	uint32_t max_wr;
	uint32_t max_sge;
	uint64_t cookie;
};

struct wq_init {
	uint32_t pd;
	uint32_t cq;
	uint32_t max_wr;
	uint32_t max_sge;
	uint32_t flags;
	uint64_t cookie;
};

struct region {
	uint32_t pd;
	uint64_t address; /* the iova too */
	uint64_t length;
	uint32_t access;
};

/* Sends a method whose first attribute is a new handle or descriptor, and returns that. */
int send_create(struct request *request);

/* Creates the context and its async event file, and sets context->async_fd. */
int get_context(struct context *context, const struct uhw *uhw);
int alloc_async_file(const struct context *context);

int query_device(const struct context *context, struct ib_uverbs_ex_query_device_resp *device,
		 const struct uhw *uhw);
int query_port(const struct context *context, uint8_t port, struct ib_uverbs_query_port_resp *out);
int query_gid(const struct context *context, uint32_t index, struct ib_uverbs_gid_entry *entry);
int query_gid_table(const struct context *context, struct buffer entries, uint64_t entry_size,
		    uint64_t *count);

int alloc_pd(const struct context *context);
int reg_mr(const struct context *context, uint32_t pd, uint64_t address, uint64_t length,
	   uint32_t access);
int reg_mr_uhw(const struct context *context, const struct region *region, const struct uhw *uhw);
int rereg_mr(const struct context *context, uint32_t mr, uint32_t flags,
	     const struct region *region);

/* The method of kernels after 6.12. With an fd other than 0, the address is an offset in it. */
int reg_mr_ex(const struct context *context, const struct region *region, int32_t fd);
int reg_dmabuf_mr(const struct context *context, const struct region *region, int32_t fd);
int alloc_mw(const struct context *context, uint32_t pd);
int alloc_dm(const struct context *context, uint64_t length);
int reg_dm_mr(const struct context *context, uint32_t pd, uint32_t dm, uint64_t length);

int create_channel(const struct context *context);
int create_cq(const struct context *context, const struct cq_init *init, const struct uhw *uhw);
int resize_cq(const struct context *context, uint32_t cq, uint32_t entries, const struct uhw *uhw);
int create_qp(const struct context *context, struct qp_init *init, const struct uhw *uhw);
int modify_qp(const struct context *context, const struct ib_uverbs_modify_qp *change);
int open_qp(const struct context *context, uint32_t xrcd, uint32_t qpn);
int create_srq(const struct context *context, const struct srq_init *init, const struct uhw *uhw);
int create_wq(const struct context *context, const struct wq_init *init, const struct uhw *uhw);

/* An indirection table of 1 << log_size queues, 16 at most. */
int create_rwq_ind_table(const struct context *context, const uint32_t *wqs, uint32_t log_size);
int create_ah(const struct context *context, uint32_t pd, const struct ib_uverbs_ah_attr *attr,
	      const struct uhw *uhw);
int open_xrcd(const struct context *context, int32_t fd, uint32_t flags);
int create_counters(const struct context *context);

/* `specs` contains `count` flow specifications, 256 bytes at most. */
int create_flow(const struct context *context, uint32_t qp, uint32_t type, struct buffer specs,
		uint8_t count, const struct uhw *uhw);

/* `command` is CMD(ATTACH_MCAST) or CMD(DETACH_MCAST); `group` is the GID's last byte. */
int send_multicast(const struct context *context, uint32_t command, uint32_t qp, uint8_t group);

/* The Soft-RoCE send doorbell, which is always a write(). */
int ring_doorbell(const struct context *context, uint32_t qp);

/* Destroys a core object, whose type is a UVERBS_OBJECT_*. Returns its delivered events. */
int destroy_object(const struct context *context, uint16_t type, uint32_t handle);

#endif
