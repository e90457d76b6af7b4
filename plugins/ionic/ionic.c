/* SPDX-License-Identifier: MIT */
/*
 * AMD Pensando ionic. Each ring is in guest memory and has an explicit size. There are no doorbell
 * records. A QP's rings can also be placed in the controller memory buffer (CMB).
 */
#include <rdmaproxy/plugins.h>

#include "../plugin_output.h"

/* A macro, since newer headers declare it in enum rdma_driver_id. */
#define RDMA_DRIVER_IONIC 21

/* From <rdma/ionic-abi.h>, which Linux 6.12 lacks. Reserved arrays are split into integers. */
enum {
	IONIC_ABI_VERSION = 1,
	IONIC_CMB_ENABLE = 1 << 0,
	IONIC_CMB_WC = 1 << 3,
	CQ_RESPONSE_SIZE = 16 /* struct ionic_cq_resp */
};

struct ionic_qdesc {
	uint64_t addr;
	uint32_t size;
	uint16_t mask;
	uint8_t depth_log2;
	uint8_t stride_log2;
};

struct ionic_ctx_req {
	uint64_t rsvd;
};

struct ionic_ctx_resp {
	uint8_t capabilities[32];
	uint64_t phc_offset; /* so far only in rdma-core's headers */
};

struct ionic_cq_req {
	struct ionic_qdesc cq[2];
	uint8_t udma_mask;
	uint8_t rsvd8;
	uint16_t rsvd16;
	uint32_t rsvd32;
};

struct ionic_qp_req {
	struct ionic_qdesc sq;
	struct ionic_qdesc rq;
	uint8_t sq_spec;
	uint8_t rq_spec;
	uint8_t sq_cmb;
	uint8_t rq_cmb;
	uint8_t udma_mask;
	uint8_t rsvd8;
	uint16_t rsvd16;
};

struct ionic_qp_resp {
	uint32_t qpid;
	uint8_t sq_cmb;
	uint8_t rq_cmb;
	uint8_t udma_idx;
	uint8_t rsvd;
	uint64_t sq_cmb_offset;
	uint64_t rq_cmb_offset;
};

/* The driver ignores every reserved field, so they are cleared and not refused. */
static const struct rdmaproxy_field context_fields[] = {
	RDMAPROXY_FIELD(ionic_ctx_req, rsvd, RDMAPROXY_ZERO),
	{ .name = NULL },
};

/* The state of the PTP hardware clock is a read-only page of kernel memory. */
static void add_clock_offset(struct rdmaproxy_call *call)
{
	const struct ionic_ctx_resp *const response = get_response(call, sizeof(*response));

	if (response && response->phc_offset != 0)
		rdmaproxy_call_add_mmap_offset(call, response->phc_offset, RDMAPROXY_MEMORY_RAM);
}

/* ionic_create_cq() pins one ring for each DMA engine that udma_mask selects. */
static bool uses_first_engine(const struct rdmaproxy_call *call)
{
	const struct ionic_cq_req *const request = rdmaproxy_call_payload(call);

	return request->udma_mask & 1 << 0;
}

static bool uses_second_engine(const struct rdmaproxy_call *call)
{
	const struct ionic_cq_req *const request = rdmaproxy_call_payload(call);

	return request->udma_mask & 1 << 1;
}

static const struct rdmaproxy_field cq_fields[] = {
	RDMAPROXY_FIELD(ionic_cq_req, cq[0].addr, RDMAPROXY_RING, .when = uses_first_engine,
			.param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(ionic_cq_req, cq[0].size, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(ionic_cq_req, cq[1].addr, RDMAPROXY_RING, .when = uses_second_engine,
			.param = RDMAPROXY_PARAM_DRIVER_1),
	RDMAPROXY_FIELD(ionic_cq_req, cq[1].size, RDMAPROXY_VALUE,
			.param = RDMAPROXY_PARAM_DRIVER_1),
	RDMAPROXY_FIELD(ionic_cq_req, udma_mask, RDMAPROXY_VALUE),
	RDMAPROXY_FIELD(ionic_cq_req, rsvd8, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(ionic_cq_req, rsvd16, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(ionic_cq_req, rsvd32, RDMAPROXY_ZERO),
	{ .name = NULL },
};

static bool lacks_device_memory_grant(const struct rdmaproxy_call *call)
{
	return !rdmaproxy_call_has_grant(call, RDMAPROXY_ALLOW_DEVICE_MEMORY);
}

/*
 * The provider requests the CMB for every QP, and all tenants share that pool. Without the grant
 * the request is cleared, so the QP uses its host rings, as it does when the pool is exhausted.
 */
static const struct rdmaproxy_field qp_fields[] = {
	RDMAPROXY_FIELD(ionic_qp_req, sq.addr, RDMAPROXY_RING, .param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(ionic_qp_req, sq.size, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_DRIVER_0),
	RDMAPROXY_FIELD(ionic_qp_req, rq.addr, RDMAPROXY_RING, .param = RDMAPROXY_PARAM_DRIVER_1),
	RDMAPROXY_FIELD(ionic_qp_req, rq.size, RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_DRIVER_1),
	RDMAPROXY_FIELD(ionic_qp_req, sq_cmb, RDMAPROXY_ZERO, .when = lacks_device_memory_grant,
			.is_union = true),
	RDMAPROXY_FIELD(ionic_qp_req, rq_cmb, RDMAPROXY_ZERO, .when = lacks_device_memory_grant,
			.is_union = true),
	RDMAPROXY_FIELD(ionic_qp_req, rsvd8, RDMAPROXY_ZERO),
	RDMAPROXY_FIELD(ionic_qp_req, rsvd16, RDMAPROXY_ZERO),
	{ .name = NULL },
};

static void add_cmb_offset(struct rdmaproxy_call *call, uint8_t cmb_flags, uint64_t offset)
{
	if (cmb_flags & IONIC_CMB_ENABLE)
		rdmaproxy_call_add_mmap_offset(call, offset,
					       cmb_flags & IONIC_CMB_WC
						       ? RDMAPROXY_MEMORY_WRITE_COMBINING
						       : RDMAPROXY_MEMORY_UNCACHED);
}

static void add_qp_offsets(struct rdmaproxy_call *call)
{
	const struct ionic_qp_resp *const response = get_response(call, sizeof(*response));

	if (!response)
		return;
	add_cmb_offset(call, response->sq_cmb, response->sq_cmb_offset);
	add_cmb_offset(call, response->rq_cmb, response->rq_cmb_offset);
}

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_GET_CONTEXT,
	  .payloads = RDMAPROXY_LAYOUT(ionic_ctx_req, sizeof(struct ionic_ctx_req), context_fields),
	  .done = add_clock_offset,
	  .response_size = sizeof(struct ionic_ctx_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(ionic_cq_req, sizeof(struct ionic_cq_req), cq_fields),
	  .response_size = CQ_RESPONSE_SIZE },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .payloads = RDMAPROXY_LAYOUT(ionic_qp_req, sizeof(struct ionic_qp_req), qp_fields),
	  .done = add_qp_offsets,
	  .response_size = sizeof(struct ionic_qp_resp) },
	{ .verb = RDMAPROXY_VERB_NONE },
};

/* The only offset that is not recorded is the context's doorbell page. */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)mapping;
	(void)page_size;
	return RDMAPROXY_MEMORY_UNCACHED;
}

const struct rdmaproxy_driver rdmaproxy_ionic = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "ionic",
	.id = RDMA_DRIVER_IONIC,
	.abi = IONIC_ABI_VERSION,
	.extensions = extensions,
	.get_memory_type = get_memory_type,
};
