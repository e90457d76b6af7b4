/* SPDX-License-Identifier: MIT */
/* Alibaba Elastic RDMA. A queue has a doorbell record and one buffer of an explicit length. */
#include <linux/capability.h>
#include <rdma/erdma-abi.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <rdmaproxy/driver.h>
#include <rdmaproxy/plugins.h>

#define PARAM_QBUF_LEN RDMAPROXY_PARAM_DRIVER_0

enum {
	QP_DOORBELL_SIZE = 16 /* one record for each of the two rings */
};

static const struct rdmaproxy_field cq_fields[] = {
	RDMAPROXY_FIELD(erdma_ureq_create_cq, db_record_va, RDMAPROXY_DOORBELL),
	RDMAPROXY_FIELD(erdma_ureq_create_cq, qbuf_va, RDMAPROXY_RING, .param = PARAM_QBUF_LEN),
	RDMAPROXY_FIELD(erdma_ureq_create_cq, qbuf_len, RDMAPROXY_VALUE, .param = PARAM_QBUF_LEN),
	RDMAPROXY_FIELD(erdma_ureq_create_cq, rsvd0, RDMAPROXY_FLAGS, .mask = 0),
	{ .name = NULL },
};

/* init_user_qp() checks that both rings lie within qbuf_len, and pins them separately. */
static const struct rdmaproxy_field qp_fields[] = {
	RDMAPROXY_FIELD(erdma_ureq_create_qp, db_record_va, RDMAPROXY_DOORBELL,
			.mask = QP_DOORBELL_SIZE),
	RDMAPROXY_FIELD(erdma_ureq_create_qp, qbuf_va, RDMAPROXY_RING, .param = PARAM_QBUF_LEN),
	RDMAPROXY_FIELD(erdma_ureq_create_qp, qbuf_len, RDMAPROXY_VALUE, .param = PARAM_QBUF_LEN),
	RDMAPROXY_FIELD(erdma_ureq_create_qp, rsvd0, RDMAPROXY_FLAGS, .mask = 0),
	{ .name = NULL },
};

/* Older devices share one set of doorbells, which the kernel maps for CAP_SYS_RAWIO only. */
static int check_context(struct rdmaproxy_call *call)
{
	if (rdmaproxy_sandbox_is_capable(CAP_SYS_RAWIO))
		return rdmaproxy_call_refuse(call, EPERM, "the sandbox must drop CAP_SYS_RAWIO");
	return 0;
}

static const struct rdmaproxy_extension extensions[] = {
	{ .verb = RDMAPROXY_VERB_GET_CONTEXT,
	  .check = check_context,
	  .response_size = sizeof(struct erdma_uresp_alloc_ctx) },
	{ .verb = RDMAPROXY_VERB_CREATE_CQ,
	  .payloads = RDMAPROXY_LAYOUT(erdma_ureq_create_cq,
				       RDMAPROXY_END(erdma_ureq_create_cq, qbuf_len), cq_fields),
	  .response_size = sizeof(struct erdma_uresp_create_cq) },
	{ .verb = RDMAPROXY_VERB_CREATE_QP,
	  .payloads = RDMAPROXY_LAYOUT(erdma_ureq_create_qp,
				       RDMAPROXY_END(erdma_ureq_create_qp, qbuf_len), qp_fields),
	  .response_size = sizeof(struct erdma_uresp_create_qp) },
	{ .verb = RDMAPROXY_VERB_NONE },
};

/* erdma_mmap() maps only doorbell registers. */
static int get_memory_type(const struct rdmaproxy_mapping *mapping, size_t page_size)
{
	(void)mapping;
	(void)page_size;
	return RDMAPROXY_MEMORY_UNCACHED;
}

const struct rdmaproxy_driver rdmaproxy_erdma = {
	.size = sizeof(struct rdmaproxy_driver),
	.name = "erdma",
	.id = RDMA_DRIVER_ERDMA,
	.abi = ERDMA_ABI_VERSION,
	.extensions = extensions,
	.get_memory_type = get_memory_type,
};
