/* SPDX-License-Identifier: MIT */
/*
 * Runs a shell command while it holds RDMA objects, for the `rdma` tool to list:
 *
 *	with-objects objects COMMAND   some of each type, one of them created by a child that has
 *exited with-objects churn COMMAND     QPs that are created and destroyed in a loop; no call may
 *fail
 */
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../clients/client.h"

enum {
	LISTENING_PORT = 7471,
	BOUND_PORT
};

static struct ibv_qp *create_qp(const struct nic *nic, enum ibv_qp_type type, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr init_attr = {
		.send_cq = nic->cq,
		.recv_cq = nic->cq,
		.srq = srq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = type,
	};
	struct ibv_qp *qp = ibv_create_qp(nic->pd, &init_attr);

	CHECK(qp);
	return qp;
}

static struct rdma_cm_id *create_bound_id(const struct nic *nic, uint16_t port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };
	struct rdma_cm_id *id;

	memcpy(&address.sin_addr, &nic->address.gid.raw[12], sizeof(address.sin_addr));
	CHECK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) == 0);
	CHECK(rdma_bind_addr(id, (struct sockaddr *)&address) == 0);
	return id;
}

static void create_objects(struct nic *nic)
{
	struct ibv_srq_init_attr init_attr = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(nic->pd, &init_attr);
	struct nic error_nic;
	uint8_t byte;
	pid_t child;

	CHECK(srq && ibv_create_srq(nic->pd, &init_attr));
	create_qp(nic, IBV_QPT_RC, srq);
	create_qp(nic, IBV_QPT_RC, srq);
	create_qp(nic, IBV_QPT_UC, NULL);
	create_qp(nic, IBV_QPT_UD, srq);
	CHECK(ibv_create_cq(nic->context, 100, NULL, NULL, 0));
	CHECK(ibv_reg_mr(nic->pd, map_pages(3), 2 * PAGE_BYTES + 1, ACCESS_READ_WRITE));
	CHECK(rdma_listen(create_bound_id(nic, LISTENING_PORT), 1) == 0);
	create_bound_id(nic, BOUND_PORT);

	/* The device, not a verb, moves this QP to the error state. */
	nic_open_loopback(&error_nic);
	CHECK(dma_read(&error_nic, UINT32_MAX, 0, &byte, sizeof(byte)) != IBV_WC_SUCCESS);

	child = fork();
	if (child == 0)
		_exit(!ibv_alloc_pd(nic->context));
	CHECK(wait_for_child(child) == 0);
}

static void recreate_qps(const struct nic *nic)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct ibv_qp *qps[QUEUE_DEPTH];

	for (size_t i = 0; i < ARRAY_SIZE(qps); i++)
		qps[i] = create_qp(nic, IBV_QPT_RC, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(qps); i++) {
		CHECK(ibv_modify_qp(qps[i], &reset, IBV_QP_STATE) == 0);
		CHECK(ibv_destroy_qp(qps[i]) == 0);
	}
}

int main(int argc, char **argv)
{
	const bool is_churn_mode = argc == 3 && strcmp(argv[1], "churn") == 0;
	struct nic nic;
	pid_t child;
	int status = 0;

	CHECK(argc == 3);
	nic_open_loopback(&nic);
	if (!is_churn_mode)
		create_objects(&nic);
	child = fork();
	if (child == 0)
		_exit(execl("/bin/sh", "sh", "-ec", argv[2], NULL));
	CHECK(child > 0);
	while (waitpid(child, &status, is_churn_mode ? WNOHANG : 0) == 0)
		recreate_qps(&nic);
	return status != 0;
}
