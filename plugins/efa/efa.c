/* SPDX-License-Identifier: MIT */
/*
 * Amazon Elastic Fabric Adapter. The kernel allocates the queues and the guest maps them, so no
 * payload contains an address; only the core's attributes can give a CQ an external buffer. CQs and
 * receive rings are host memory, which is charged; send rings are device memory. SRD QPs have the
 * type IB_UVERBS_QPT_DRIVER.
 */
#include <inttypes.h>

#include <rdma/efa-abi.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <rdmaproxy/plugins.h>

#include "../plugin_output.h"

/* struct efa_ibv_alloc_ucontext_cmd, whose first member differs in name between kernels. */
struct efa_context {
	uint32_t supported_caps;
	uint32_t reserved;
};

/* struct efa_ibv_create_qp, which is shorter in Linux 6.1. */
struct efa_qp {
	uint32_t comp_mask;
	uint32_t rq_ring_size;
	uint32_t sq_ring_size;
	uint32_t driver_qp_type;
	uint16_t flags;
	uint8_t sl;
	uint8_t reserved[5];
};

/* Constants that Linux 6.1 lacks. They are macros, so that a newer header's enums do not conflict.
 */
#define EFA_ALLOC_UCONTEXT_CMD_SUPP_CAPS_TX_BATCH (1 << 0)
#define EFA_ALLOC_UCONTEXT_CMD_SUPP_CAPS_MIN_SQ_WR (1 << 1)
#define EFA_CREATE_QP_WITH_UNSOLICITED_WRITE_RECV (1 << 0)
#define EFA_IB_METHOD_MR_QUERY 0x1000
#define EFA_IB_ATTR_QUERY_MR_HANDLE 0x1000
#define EFA_IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY 0x1001
#define EFA_IB_ATTR_QUERY_MR_RESP_RECV_IC_ID 0x1002
#define EFA_IB_ATTR_QUERY_MR_RESP_RDMA_READ_IC_ID 0x1003
#define EFA_IB_ATTR_QUERY_MR_RESP_RDMA_RECV_IC_ID 0x1004

/* Likewise, for constants that only rdma-core's headers have. */
#define EFA_CREATE_CQ_WITH_SQ_COMP_64_BIT_REQ_ID (1 << 2)
#define EFA_CREATE_QP_WITH_SQ_64_BIT_REQ_ID (1 << 1)
#define EFA_QUERY_DEVICE_CAPS_SQ_64_BIT_REQ_ID (1 << 9)
#define EFA_IB_ATTR_CREATE_COMP_CNTR_COMP_BUFFER 0x1000
#define EFA_IB_ATTR_CREATE_COMP_CNTR_ERR_BUFFER 0x1001

enum {
	KNOWN_DEVICE_CAPS = (EFA_QUERY_DEVICE_CAPS_SQ_64_BIT_REQ_ID << 1) - 1,
	CQ_FLAGS = EFA_CREATE_CQ_WITH_COMPLETION_CHANNEL | EFA_CREATE_CQ_WITH_SGID |
		   EFA_CREATE_CQ_WITH_SQ_COMP_64_BIT_REQ_ID
};

static const struct rdmaproxy_field context_fields[] = {
	RDMAPROXY_FIELD(efa_context, supported_caps, RDMAPROXY_MASK,
			.mask = EFA_ALLOC_UCONTEXT_CMD_SUPP_CAPS_TX_BATCH |
				EFA_ALLOC_UCONTEXT_CMD_SUPP_CAPS_MIN_SQ_WR),
	{ .name = NULL },
};

static const struct rdmaproxy_field cq_fields[] = {
	RDMAPROXY_FIELD(efa_ibv_create_cq, comp_mask, RDMAPROXY_FLAGS, .mask = 0, .error = EINVAL),
	RDMAPROXY_FIELD(efa_ibv_create_cq, flags, RDMAPROXY_FLAGS, .mask = CQ_FLAGS),
	{ .name = NULL },
};

static const struct rdmaproxy_field qp_fields[] = {
	RDMAPROXY_FIELD(efa_qp, comp_mask, RDMAPROXY_FLAGS, .mask = 0, .error = EINVAL),
	RDMAPROXY_FIELD(efa_qp, driver_qp_type, RDMAPROXY_FLAGS, .mask = EFA_QP_DRIVER_TYPE_SRD),
	RDMAPROXY_FIELD(efa_qp, flags, RDMAPROXY_FLAGS,
			.mask = EFA_CREATE_QP_WITH_UNSOLICITED_WRITE_RECV |
				EFA_CREATE_QP_WITH_SQ_64_BIT_REQ_ID),
	{ .name = NULL },
};

/* efa_create_cq() computes the size in 32 bits. It allocates nothing for an external buffer. */
static int charge_cq(struct rdmaproxy_call *call)
{
	const struct efa_ibv_create_cq *const cq = rdmaproxy_call_payload(call);
	const uint64_t entries = rdmaproxy_call_param(call, RDMAPROXY_PARAM_ENTRIES);
	const uint64_t entry_size = (uint64_t)cq->cq_entry_size * cq->num_sub_cqs;

	if (rdmaproxy_call_has(call, RDMAPROXY_PARAM_BUFFER))
		return 0;
	if (entries != 0 && entry_size > UINT32_MAX / entries)
		return rdmaproxy_call_refusef(
			call, EINVAL, "%" PRIu64 " entries of %" PRIu64 " bytes exceed 4 GiB",
			entries, entry_size);
	return rdmaproxy_call_charge(call, entries * entry_size);
}

static void add_cq_offsets(struct rdmaproxy_call *call)
{
	const struct efa_ibv_create_cq_resp *const response =
		get_response(call, RDMAPROXY_END(efa_ibv_create_cq_resp, q_mmap_key));

	if (response && !rdmaproxy_call_has(call, RDMAPROXY_PARAM_BUFFER))
		rdmaproxy_call_add_mmap_offset(call, response->q_mmap_key, RDMAPROXY_MEMORY_RAM);
	if (response && response->comp_mask & EFA_CREATE_CQ_RESP_DB_OFF &&
	    get_response(call, RDMAPROXY_END(efa_ibv_create_cq_resp, db_mmap_key)))
		rdmaproxy_call_add_mmap_offset(call, response->db_mmap_key,
					       RDMAPROXY_MEMORY_UNCACHED);
}

static int charge_qp(struct rdmaproxy_call *call)
{
	const struct efa_qp *const qp = rdmaproxy_call_payload(call);

	return rdmaproxy_call_charge(call, qp->rq_ring_size);
}

/* qp_mmap_entries_setup() */
static void add_qp_offsets(struct rdmaproxy_call *call)
{
	const struct efa_ibv_create_qp_resp *const response =
		get_response(call, RDMAPROXY_END(efa_ibv_create_qp_resp, llq_desc_mmap_key));

	if (!response)
		return;
	rdmaproxy_call_add_mmap_offset(call, response->sq_db_mmap_key, RDMAPROXY_MEMORY_UNCACHED);
	rdmaproxy_call_add_mmap_offset(call, response->llq_desc_mmap_key,
				       RDMAPROXY_MEMORY_WRITE_COMBINING);
	if (response->rq_mmap_size == 0)
		return;
	rdmaproxy_call_add_mmap_offset(call, response->rq_db_mmap_key, RDMAPROXY_MEMORY_UNCACHED);
	rdmaproxy_call_add_mmap_offset(call, response->rq_mmap_key, RDMAPROXY_MEMORY_RAM);
}

/* libefa sets a create flag for each capability that it sees, so report only the known ones. */
static void filter_capabilities(struct rdmaproxy_call *call)
{
	struct efa_ibv_ex_query_device_resp *const device =
		get_response(call, RDMAPROXY_END(efa_ibv_ex_query_device_resp, device_caps));

	if (device)
		device->device_caps &= KNOWN_DEVICE_CAPS;
}

/* The device writes each 8-byte counter to guest memory or to a dma-buf. */
static const struct rdmaproxy_attr create_counter[] = {
	RDMAPROXY_DOORBELL_DESC_ATTR("completions", EFA_IB_ATTR_CREATE_COMP_CNTR_COMP_BUFFER,
				     RDMAPROXY_REQUIRED),
	RDMAPROXY_DOORBELL_DESC_ATTR("errors", EFA_IB_ATTR_CREATE_COMP_CNTR_ERR_BUFFER,
				     RDMAPROXY_REQUIRED),
	{ .name = NULL },
};

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_GET_CONTEXT,
	  .payloads = RDMAPROXY_LAYOUT(efa_context, 0, context_fields),
	  .response_size = sizeof(struct efa_ibv_alloc_ucontext_resp) },
	{ .verb = RDMAPROXY_VERB_QUERY_DEVICE,
	  .done = filter_capabilities,
	  .response_size = sizeof(struct efa_ibv_ex_query_device_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(efa_ibv_create_cq,
				       RDMAPROXY_END(efa_ibv_create_cq, num_sub_cqs), cq_fields),
	  .check = charge_cq,
	  .done = add_cq_offsets,
	  .response_size = sizeof(struct efa_ibv_create_cq_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .payloads = RDMAPROXY_LAYOUT(efa_qp, RDMAPROXY_END(efa_qp, driver_qp_type), qp_fields),
	  .check = charge_qp,
	  .done = add_qp_offsets,
	  .response_size = sizeof(struct efa_ibv_create_qp_resp) },
	{ .verb = RDMAPROXY_VERB_CREATE_COMP_CNTR, .attrs = create_counter },
	{ .verb = RDMAPROXY_VERB_NONE },
};

/* Reports which interconnect, such as a GPU's PCIe switch, carries each type of MR access. */
static const struct rdmaproxy_attr query_mr[] = {
	RDMAPROXY_WORD("mr", EFA_IB_ATTR_QUERY_MR_HANDLE, RDMAPROXY_REQUIRED, RDMAPROXY_USE,
		       .type = UVERBS_OBJECT_MR),
	RDMAPROXY_OUT("validity", EFA_IB_ATTR_QUERY_MR_RESP_IC_ID_VALIDITY, RDMAPROXY_REQUIRED, 2,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("recv", EFA_IB_ATTR_QUERY_MR_RESP_RECV_IC_ID, RDMAPROXY_REQUIRED, 2,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("rdma_read", EFA_IB_ATTR_QUERY_MR_RESP_RDMA_READ_IC_ID, RDMAPROXY_REQUIRED, 2,
		      RDMAPROXY_VALUE),
	RDMAPROXY_OUT("rdma_recv", EFA_IB_ATTR_QUERY_MR_RESP_RDMA_RECV_IC_ID, RDMAPROXY_REQUIRED, 2,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_method methods[] = {
	{ "EFA_QUERY_MR", UVERBS_OBJECT_MR, EFA_IB_METHOD_MR_QUERY, .attrs = query_mr },
	{ .name = NULL },
};

/*
 * Refuses a key that no response has recorded. A guest could otherwise hide a key with a short
 * response buffer, guess it, and keep the queue's pages mapped without their charge.
 */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)mapping;
	(void)page_size;
	return -EINVAL;
}

const struct rdmaproxy_driver rdmaproxy_efa = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "efa",
	.id = RDMA_DRIVER_EFA,
	.abi = EFA_UVERBS_ABI_VERSION,
	.extensions = extensions,
	.methods = RDMAPROXY_METHOD_LISTS(methods),
	.get_memory_type = get_memory_type,
};
