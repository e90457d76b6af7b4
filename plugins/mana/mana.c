/* SPDX-License-Identifier: MIT */
/* Microsoft Azure Network Adapter. Rings are in guest memory; doorbells are mmapped. */
#include <rdma/ib_user_ioctl_verbs.h>

#include <rdmaproxy/plugins.h>

#include "../plugin_output.h"

/* A macro, since newer headers declare it in enum rdma_driver_id. */
#define RDMA_DRIVER_MANA 20

/* From <rdma/mana-abi.h>, which Linux 6.1 lacks, and from the driver. */
enum {
	MANA_IB_UVERBS_ABI_VERSION = 1,
	CQE_SIZE = 64,
	MANA_IB_CREATE_RNIC_CQ = 1 << 0,
	MANA_IB_RX_HASH_FUNC_TOEPLITZ = 1 << 0,
	RC_RING_COUNT = 4,
	CQ_RESPONSE_SIZE = 8,   /* struct mana_ib_create_cq_resp */
	RSS_RESPONSE_SIZE = 520 /* struct mana_ib_create_qp_rss_resp, the longest for a QP */
};

/* struct mana_ib_create_cq */
struct mana_cq {
	uint64_t buf_addr;
	uint16_t flags;
	uint16_t reserved0;
	uint32_t reserved1;
};

/* struct mana_ib_create_wq */
struct mana_wq {
	uint64_t wq_buf_addr;
	uint32_t wq_buf_size;
	uint32_t reserved;
};

/* struct mana_ib_create_qp */
struct mana_raw_qp {
	uint64_t sq_buf_addr;
	uint32_t sq_buf_size;
	uint32_t port;
};

/* struct mana_ib_create_qp_rss */
struct mana_rss_qp {
	uint64_t rx_hash_fields_mask;
	uint8_t rx_hash_function;
	uint8_t reserved[7];
	uint32_t rx_hash_key_len;
	uint8_t rx_hash_key[40];
	uint32_t port;
};

/* struct mana_ib_create_rc_qp */
struct mana_rc_qp {
	uint64_t queue_buf[RC_RING_COUNT];
	uint32_t queue_size[RC_RING_COUNT];
};

/* Linux 7.2 has no response. Each bit of a later comp_mask enables a payload without an entry. */
static void hide_capabilities(struct rdmaproxy_call *call)
{
	uint64_t *const comp_mask = get_response(call, sizeof(*comp_mask));

	if (comp_mask)
		*comp_mask = 0;
}

static uint64_t get_cq_length(const struct rdmaproxy_call *call)
{
	return rdmaproxy_call_param(call, RDMAPROXY_PARAM_ENTRIES) * CQE_SIZE;
}

/* Later kernels assign meanings to the reserved fields, which have no table entry. */
static const struct rdmaproxy_field cq_fields[] = {
	RDMAPROXY_FIELD(mana_cq, buf_addr, RDMAPROXY_RING, .length = get_cq_length),
	RDMAPROXY_FIELD(mana_cq, flags, RDMAPROXY_FLAGS, .mask = MANA_IB_CREATE_RNIC_CQ),
	RDMAPROXY_FIELD(mana_cq, reserved0, RDMAPROXY_FLAGS, .mask = 0),
	RDMAPROXY_FIELD(mana_cq, reserved1, RDMAPROXY_FLAGS, .mask = 0),
	{ .name = NULL },
};

static const struct rdmaproxy_field wq_fields[] = {
	RDMAPROXY_FIELD(mana_wq, wq_buf_addr, RDMAPROXY_RING, .param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(mana_wq, wq_buf_size, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(mana_wq, reserved, RDMAPROXY_FLAGS, .mask = 0),
	{ .name = NULL },
};

static const struct rdmaproxy_field raw_fields[] = {
	RDMAPROXY_FIELD(mana_raw_qp, sq_buf_addr, RDMAPROXY_RING,
			.param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(mana_raw_qp, sq_buf_size, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_DRIVER_0),
	{ .name = NULL },
};

/* An RSS QP has no ring: it distributes traffic over the WQs of its indirection table. */
static const struct rdmaproxy_field rss_fields[] = {
	RDMAPROXY_FIELD(mana_rss_qp, rx_hash_function, RDMAPROXY_FLAGS,
			.mask = MANA_IB_RX_HASH_FUNC_TOEPLITZ, .error = EINVAL),
	{ .name = NULL },
};

static const struct rdmaproxy_field rc_fields[] = {
	RDMAPROXY_FIELD(mana_rc_qp, queue_buf[0], RDMAPROXY_RING,
			.param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(mana_rc_qp, queue_size[0], RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(mana_rc_qp, queue_buf[1], RDMAPROXY_RING,
			.param = RDMAPROXY_PARAM_DRIVER_1),
	RDMAPROXY_FIELD(mana_rc_qp, queue_size[1], RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_DRIVER_1),
	RDMAPROXY_FIELD(mana_rc_qp, queue_buf[2], RDMAPROXY_RING,
			.param = RDMAPROXY_PARAM_DRIVER_2),
	RDMAPROXY_FIELD(mana_rc_qp, queue_size[2], RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_DRIVER_2),
	RDMAPROXY_FIELD(mana_rc_qp, queue_buf[3], RDMAPROXY_RING,
			.param = RDMAPROXY_PARAM_DRIVER_3),
	RDMAPROXY_FIELD(mana_rc_qp, queue_size[3], RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_DRIVER_3),
	{ .name = NULL },
};

static bool is_rc(const struct rdmaproxy_call *call)
{
	return rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE) == IB_UVERBS_QPT_RC;
}

static bool is_raw(const struct rdmaproxy_call *call)
{
	return rdmaproxy_call_param(call, RDMAPROXY_PARAM_TYPE) == IB_UVERBS_QPT_RAW_PACKET;
}

static bool is_rss(const struct rdmaproxy_call *call)
{
	return is_raw(call) && rdmaproxy_call_has(call, RDMAPROXY_PARAM_TABLE);
}

/* Same selection as mana_ib_create_qp(). Other QP types have no layout, and are refused. */
static const struct rdmaproxy_payload create_qp[] = {
	RDMAPROXY_PAYLOAD(mana_rss_qp, sizeof(struct mana_rss_qp), .when = is_rss,
			  .fields = rss_fields),
	RDMAPROXY_PAYLOAD(mana_raw_qp, sizeof(struct mana_raw_qp), .when = is_raw,
			  .fields = raw_fields),
	RDMAPROXY_PAYLOAD(mana_rc_qp, sizeof(struct mana_rc_qp), .when = is_rc,
			  .fields = rc_fields),
	{ .name = NULL },
};

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_GET_CONTEXT, .done = hide_capabilities },
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(mana_cq, RDMAPROXY_END(mana_cq, buf_addr), cq_fields),
	  .response_size = CQ_RESPONSE_SIZE },
	{ .verb = RDMAPROXY_VERB_CREATE_WQ,
	  .payloads = RDMAPROXY_PAYLOADS(
		  RDMAPROXY_PAYLOAD(mana_wq, sizeof(struct mana_wq), .fields = wq_fields)) },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .payloads = create_qp,
	  .response_size = RSS_RESPONSE_SIZE },
	{ .verb = RDMAPROXY_VERB_NONE },
};

/* mana_ib_mmap() maps only the doorbell page. */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)mapping;
	(void)page_size;
	return RDMAPROXY_MEMORY_WRITE_COMBINING;
}

const struct rdmaproxy_driver rdmaproxy_mana = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "mana",
	.id = RDMA_DRIVER_MANA,
	.abi = MANA_IB_UVERBS_ABI_VERSION,
	.extensions = extensions,
	.get_memory_type = get_memory_type,
};
