/* SPDX-License-Identifier: MIT */
/*
 * usage: many-queues [--count QP_COUNT] [SCENARIO]...
 * Creates queues on an mlx5 device, whose rings are in the program's memory.
 */
#include "measure.h"

#include <infiniband/mlx5dv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t qp_count;

static void create_qps(bool has_cq_per_qp)
{
	const struct nic *first_nic = get_loopback_nic();
	const struct ibv_mr *mr = register_pages(map_pages(1), 1);
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .send_cq = first_nic->cq };
	struct nic last_nic;
	size_t count = 0;

	for (; count < qp_count; count++) {
		if (has_cq_per_qp)
			attr.send_cq =
				ibv_create_cq(first_nic->context, QUEUE_DEPTH, NULL, NULL, 0);
		attr.recv_cq = attr.send_cq;
		attr.cap = (struct ibv_qp_cap){ QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 };
		if (!attr.send_cq || !ibv_create_qp(first_nic->pd, &attr))
			break;
	}
	printf("created %zu of %zu QPs\n", count, qp_count);
	CHECK(count == qp_count);

	/* Both the oldest QP and a new one transfer data. */
	CHECK(is_mr_coherent(mr));
	nic_open_loopback(&last_nic);
	CHECK(!dma_write(&last_nic, last_nic.bounce->rkey, (uintptr_t)last_nic.bounce->addr + 1,
			 "D", 1));
	CHECK(((const char *)last_nic.bounce->addr)[1] == 'D');
}

static void test_shared_cq(void)
{
	create_qps(false);
}

static void test_cq_per_qp(void)
{
	create_qps(true);
}

/* Returns the page size, in KiB, of the VMA that contains `address`. */
static unsigned long get_page_size_kib(const void *address)
{
	static const char field[] = "KernelPageSize:";
	FILE *file = fopen("/proc/self/smaps", "r");
	bool is_in_vma = false;
	char line[512], *end;

	CHECK(file);
	do {
		CHECK(fgets(line, sizeof(line), file));
		const uintptr_t start = strtoul(line, &end, 16);
		if (*end == '-')
			is_in_vma = start <= (uintptr_t)address &&
				    (uintptr_t)address < strtoul(end + 1, NULL, 16);
	} while (!is_in_vma || strncmp(line, field, strlen(field)) != 0);
	CHECK(!fclose(file));
	return strtoul(line + strlen(field), NULL, 10);
}

/* The environment selects where libmlx5 allocates the rings. */
static void test_ring_page_size(void)
{
	const struct nic *nic = get_loopback_nic();
	const struct ibv_mr *mr = register_pages(map_pages(1), 1);
	struct mlx5dv_qp qp = { 0 };
	struct mlx5dv_cq cq = { 0 };
	struct mlx5dv_obj objects = { .qp = { nic->qp, &qp }, .cq = { nic->cq, &cq } };

	/* Enough requests to wrap around both rings. */
	for (int i = 0; i < 4 * QUEUE_DEPTH; i++)
		CHECK(is_mr_coherent(mr));
	CHECK(!mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ));
	printf("page size: QP %lu KiB, CQ %lu KiB\n", get_page_size_kib(qp.sq.buf),
	       get_page_size_kib(cq.buf));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "shared-cq", test_shared_cq },
		{ "cq-per-qp", test_cq_per_qp },
		{ "ring-page-size", test_ring_page_size },
	};

	qp_count = parse_number_option(&argc, &argv, "--count", 20000);
	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
