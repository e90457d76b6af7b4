/* SPDX-License-Identifier: MIT */
/* Loopback connections on the mock ConnectX. */
#include "mlx5_connection.h"

#include <infiniband/mlx5dv.h>
#include <string.h>

enum {
	MAX_SEND_SGE = 5 /* a send then takes two WQEBBs, and some wrap */
};

struct nic open_connection(const struct nic *nic, uint32_t depth, uint32_t cqe_size,
			   struct ibv_srq *srq)
{
	struct ibv_cq_init_attr_ex size = { .cqe = 2 * depth };
	struct mlx5dv_cq_init_attr entry = { MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
					     .cqe_size = cqe_size };
	struct ibv_qp_attr init = { IBV_QPS_INIT, .port_num = PORT_NUM,
				    .qp_access_flags = ACCESS_READ_WRITE };
	struct nic connection = *nic;

	if (nic->pd != nic->bounce->pd) {
		size.comp_mask = IBV_CQ_INIT_ATTR_MASK_PD;
		size.parent_domain = nic->pd;
	}
	connection.cq = ibv_cq_ex_to_cq(mlx5dv_create_cq(nic->context, &size, &entry));
	CHECK(connection.cq);
	struct ibv_qp_init_attr init_attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = connection.cq,
		.recv_cq = connection.cq,
		.srq = srq,
		.cap = { depth, depth, MAX_SEND_SGE, 2, 0 },
		.sq_sig_all = 1,
	};
	connection.qp = ibv_create_qp(nic->pd, &init_attr);
	CHECK(connection.qp);
	CHECK(!ibv_modify_qp(connection.qp, &init,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	connection.address.qp_number = connection.qp->qp_num;
	nic_connect(&connection, &connection.address);
	return connection;
}

void close_connection(const struct nic *connection)
{
	CHECK(!ibv_destroy_qp(connection->qp) && !ibv_destroy_cq(connection->cq));
}

void post_message(const struct nic *connection, uint64_t round)
{
	uint8_t *out = connection->bounce->addr;
	struct ibv_sge in = { (uintptr_t)out + MESSAGE_SIZE, MESSAGE_SIZE,
			      connection->bounce->lkey };
	struct ibv_sge sges[MAX_SEND_SGE];
	struct ibv_recv_wr receive = { round, .sg_list = &in, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr send = { round, .sg_list = sges, .opcode = IBV_WR_SEND }, *bad_send;

	send.num_sge = 1 + round % MAX_SEND_SGE;
	for (uint32_t i = 0, size = MESSAGE_SIZE / send.num_sge; i * size < MESSAGE_SIZE; i++)
		sges[i] = (struct ibv_sge){ (uintptr_t)out + i * size, size, in.lkey };
	random_fill(out, MESSAGE_SIZE, round + ((uint64_t)connection->qp->qp_num << 32));
	CHECK(connection->qp->srq ? !ibv_post_srq_recv(connection->qp->srq, &receive, &bad_receive)
				  : !ibv_post_recv(connection->qp, &receive, &bad_receive));
	CHECK(!ibv_post_send(connection->qp, &send, &bad_send));
}

void complete_message(struct nic *connection, uint64_t round)
{
	const uint8_t *out = connection->bounce->addr;

	for (int i = 0; i < 2; i++) {
		struct ibv_wc completion = nic_wait_completion(connection);

		CHECK(completion.status == IBV_WC_SUCCESS && completion.wr_id == round);
	}
	CHECK(memcmp(out, out + MESSAGE_SIZE, MESSAGE_SIZE) == 0);
}

void exchange_messages(struct nic *connection, uint64_t rounds)
{
	for (uint64_t round = 0; round < rounds; round++) {
		post_message(connection, round);
		complete_message(connection, round);
	}
}

void open_nic(struct nic *nic)
{
	nic_open_loopback(nic);
	CHECK(check_new_pins("connection") == 3);
}

void close_nic(struct nic *nic)
{
	nic_close(nic);
	CHECK(count_pins() == 0);
}

void check_writable(struct nic *nic, const struct ibv_mr *mr, const uint8_t *bytes)
{
	uint8_t message[MESSAGE_SIZE];

	random_fill(message, MESSAGE_SIZE, mr->rkey + (uintptr_t)bytes);
	CHECK(dma_write(nic, mr->rkey, (uintptr_t)bytes, message, MESSAGE_SIZE) == IBV_WC_SUCCESS);
	CHECK(memcmp(bytes, message, MESSAGE_SIZE) == 0);
}
