/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Declarations shared by the mock ConnectX. The cx_ prefix avoids the kernel's mlx5_ names. */
#ifndef MOCK_MLX5_H
#define MOCK_MLX5_H

#include "mock_driver.h"

#include <linux/mlx5/cq.h>
#include <linux/mlx5/device.h>
#include <linux/mlx5/qp.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#define to_cx(object, type) container_of(object, struct cx_##type, base.ib)

enum {
	CX_MAX_WR = 1 << 15,
	CX_MAX_CQE = (1 << 22) - 1,
	CX_MAX_WQE_SIZE = 512,
	CX_MAX_SEGMENTS = 64, /* a send WQE's segment count has six bits */
	CX_BLUEFLAME_SIZE = 512,
	CX_INDEX_MASK = 0xffffff, /* of a CQ's counters */
	CX_ARM_CONSUMED = -1,     /* replaces a consumed arm word; never a valid request */
};

/* Marks the connected QPs and the armed CQs, so that polling skips the idle ones. */
#define CX_ACTIVE XA_MARK_0

/* A work queue in user memory. */
struct cx_ring {
	u8 *bytes;
	u32 count;
	u32 shift;
	const __be32 *doorbell_counter; /* in the doorbell record */
	u16 consumed;
	u16 head;    /* the next entry, if linked */
	bool linked; /* SRQ WQEs form a linked list */
};

struct cx_cq {
	struct mock_cq base;
	__be32 *record; /* consumer index, arm word */
	u32 entry_size;
	u32 uar;
	u32 produced;
	u32 produced_solicited; /* `produced` after the last solicited CQE */
	u32 arm;                /* the arm word, if armed */
};

struct cx_srq {
	struct mock_srq base;
	struct cx_ring ring;
};

struct cx_wq {
	struct mock_wq base;
	struct cx_ring ring;
	u32 user_index;
};

struct cx_qp {
	struct mock_qp base;
	struct cx_ring sq, rq;
	u32 user_index;
	u32 uar;
	u16 doorbell_count; /* the send counter at the last UAR write */
	bool is_dct;
};

/* A scatter list of pinned memory or of inline data in a WQE. */
struct cx_buffer {
	struct kvec segments[CX_MAX_SEGMENTS];
	u32 count;
	size_t length;
};

/* The fields of a CQE. */
struct cx_completion {
	u8 opcode;
	u8 syndrome;
	u8 send_opcode;
	bool solicited;
	u16 index;
	u32 qp_number;
	u32 user_index;
	u32 length;
	__be32 immediate;
};

static inline size_t cx_get_ring_size(const struct cx_ring *ring)
{
	return (size_t)ring->count << ring->shift;
}

static inline bool cx_is_mlx5_device(const struct ib_device *device)
{
	return device->ops.driver_id == RDMA_DRIVER_MLX5;
}

/* mock_mlx5_data_direct.c */
extern const struct uapi_definition cx_data_direct_methods[];
struct ib_mr *cx_reg_dmabuf_mr(struct ib_pd *pd, u64 offset, u64 length, u64 iova, int fd,
			       int access, MOCK_DMAH_PARAMETER struct uverbs_attr_bundle *attrs);

/* mock_mlx5_queues.c */
extern const struct uapi_definition cx_queue_methods[];
int cx_create_cq(struct mock_cq *base, u32 entries, struct ib_udata *udata);
int cx_resize_cq(struct ib_cq *ib, mock_cqe_count_t entries, struct ib_udata *udata);
int cx_create_srq(struct mock_srq *base, struct ib_udata *udata);
int cx_create_wq(struct mock_wq *base, struct ib_udata *udata);
int cx_create_qp(struct mock_qp *base, struct ib_qp_init_attr *init, struct ib_udata *udata);
int cx_modify_qp(struct mock_qp *base, struct ib_udata *udata);

/* mock_mlx5_engine.c. cx_write_cqe() requires mock_lock. */
int cx_start_engine(void);
int cx_register_uar(void *page, u32 *number);
void cx_unregister_uar(const void *page);
void cx_write_cqe(struct ib_cq *ib, const struct cx_completion *completion);

/* mock_mlx5_transfer.c; both require mock_lock. cx_run_qp() returns true if it ran a WQE. */
bool cx_run_qp(struct cx_qp *qp);
void cx_receive_frame(struct ib_qp *qp, const struct cx_buffer *frame);

/* mock_mlx5_flow.c */
struct cx_counters {
	struct ib_counters ib;
	u64 values[IB_COUNTER_BYTES + 1];
	struct mlx5_ib_flow_counters_desc *slots; /* output index of each counter */
	u32 slot_count;
};

struct ib_flow *cx_create_flow(struct ib_qp *qp, struct ib_flow_attr *attr, struct ib_udata *udata);
struct ib_flow *cx_add_flow(struct ib_qp *qp, const u8 *address, const u8 *mask,
			    struct cx_counters *counters);
int cx_destroy_flow(struct ib_flow *ib);
int cx_create_counters(struct ib_counters *ib, struct uverbs_attr_bundle *attrs);
int cx_read_counters(struct ib_counters *ib, struct ib_counters_read_attr *read_attr,
		     struct uverbs_attr_bundle *attrs);
int cx_destroy_counters(struct ib_counters *ib);
void cx_steer_frame(const struct ib_device *device, const struct cx_buffer *frame);

/* mock_mlx5_steering.c */
extern const struct uapi_definition cx_steering_methods[];
int cx_destroy_action(struct ib_flow_action *action);

/* mock_mlx5_devx.c */
struct cx_object;
extern const struct uapi_definition cx_devx_methods[];
void cx_fill_output(u8 *output, size_t size, const struct cx_object *object);
void cx_unsubscribe(const void *object_or_channel); /* under mock_lock */

/* mock_mlx5_channel.c */
extern const struct uapi_definition cx_channel_methods[];
struct cx_channel *cx_get_channel(struct uverbs_attr_bundle *attrs, u16 id);
/* Queues `cookie` and `size` bytes of command output. Requires mock_lock. */
void cx_queue_event(struct cx_channel *channel, u64 cookie, size_t size,
		    const struct cx_object *object);

#endif
