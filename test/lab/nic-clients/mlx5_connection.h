/* SPDX-License-Identifier: MIT */
/* Loopback connections on the mock ConnectX, and the checks on their traffic. */
#ifndef MLX5_CONNECTION_H
#define MLX5_CONNECTION_H

#include "pin_check.h"

enum {
	MESSAGE_SIZE = 300,
	SMALL_DEPTH = 4,
	ROUND_COUNT = 100, /* wraps a small ring many times */
};

/* Creates a QP that is connected to itself, with its own CQ. nic->pd may be a parent domain. */
struct nic open_connection(const struct nic *nic, uint32_t depth, uint32_t cqe_size,
			   struct ibv_srq *srq);
void close_connection(const struct nic *connection);

/* Sends one message within the bounce buffer, from 1 to MAX_SEND_SGE segments. */
void post_message(const struct nic *connection, uint64_t round);
void complete_message(struct nic *connection, uint64_t round);
void exchange_messages(struct nic *connection, uint64_t rounds);
void open_nic(struct nic *nic);
void close_nic(struct nic *nic);
void check_writable(struct nic *nic, const struct ibv_mr *mr, const uint8_t *bytes);

#endif
