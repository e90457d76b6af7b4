/* SPDX-License-Identifier: MIT */
/* The scenarios of mlx5-queues that use a dma-buf. */
#ifndef DMABUF_SCENARIOS_H
#define DMABUF_SCENARIOS_H

void test_dmabuf(void);
void test_dmabuf_queues(void);
void test_data_direct(void);

#endif
