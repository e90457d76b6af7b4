/* SPDX-License-Identifier: MIT */
/*
 * Creates and resizes each kind of Soft-RoCE queue, which the kernel allocates. A "large" queue
 * takes at least 2 MiB, a "medium" one between 512 KiB and 1 MiB, and a "small" one a few pages.
 */
#include "../clients/client.h"

#include <stdlib.h>

enum {
	SMALL_COUNT = 1,
	MEDIUM_CQE_COUNT = 4095, /* of 128 bytes */
	LARGE_CQE_COUNT = 32767,
	LARGE_WR_COUNT = 4095, /* of more than 512 bytes, with SGE_COUNT entries */
	SGE_COUNT = 27,
	REPEAT_COUNT = 4,
};

static struct ibv_pd *pd;

static struct ibv_cq *create_cq(int cqe_count)
{
	return ibv_create_cq(pd->context, cqe_count, NULL, NULL, 0);
}

static struct ibv_qp *create_qp(struct ibv_cq *cq, uint32_t send_wr_count, uint32_t recv_wr_count)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { send_wr_count, recv_wr_count, SGE_COUNT, SGE_COUNT, 0 },
		.qp_type = IBV_QPT_RC,
	};

	return ibv_create_qp(pd, &attr);
}

static struct ibv_srq *create_srq(uint32_t wr_count)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = wr_count, .max_sge = SGE_COUNT } };

	return ibv_create_srq(pd, &attr);
}

/* Each iteration fits in 1 MiB only if the previous one released its charge. */
static void recreate_medium_cq(void)
{
	for (int i = 0; i < REPEAT_COUNT; i++) {
		struct ibv_cq *cq = create_cq(MEDIUM_CQE_COUNT);

		CHECK(cq && !ibv_destroy_cq(cq));
	}
}

int main(void)
{
	struct ibv_srq_attr large_srq = { .max_wr = LARGE_WR_COUNT };

	CHECK((pd = ibv_alloc_pd(open_device(NULL))));
	recreate_medium_cq();

	struct ibv_cq *cq = report_object("small CQ", create_cq(SMALL_COUNT));
	struct ibv_srq *srq = report_object("small SRQ", create_srq(SMALL_COUNT));

	CHECK(cq && srq);
	report_object("large CQ", create_cq(LARGE_CQE_COUNT));
	report_object("large SRQ", create_srq(LARGE_WR_COUNT));
	report_object("large send queue", create_qp(cq, LARGE_WR_COUNT, SMALL_COUNT));
	report_object("large receive queue", create_qp(cq, SMALL_COUNT, LARGE_WR_COUNT));
	report_errno("large CQ by resize", ibv_resize_cq(cq, LARGE_CQE_COUNT));
	report_errno("large SRQ by resize", ibv_modify_srq(srq, &large_srq, IBV_SRQ_MAX_WR));
	report_object("small QP", create_qp(cq, SMALL_COUNT, SMALL_COUNT));
	return EXIT_SUCCESS;
}
