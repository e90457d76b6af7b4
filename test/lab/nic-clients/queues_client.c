/* SPDX-License-Identifier: MIT */
/* Tests every ConnectX queue layout that needs no grant, through libmlx5 on the mock driver. */
#include "dmabuf_scenarios.h"
#include "mlx5_connection.h"

#include <fcntl.h>
#include <infiniband/mlx5dv.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5-abi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	CONNECTION_COUNT = 40, /* enough doorbell records for two pages */
};

static void test_rings(void)
{
	static const struct {
		uint32_t depth, cqe_size;
	} geometries[] = { { 1, 64 }, { SMALL_DEPTH, 128 }, { 100, 64 }, { 4000, 128 } };
	struct nic nic;

	open_nic(&nic);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(geometries); i++) {
		uint32_t depth = geometries[i / 2].depth;
		struct ibv_srq_init_attr size = { .attr = { depth, 1 + i } };
		struct ibv_srq *srq = i % 2 ? ibv_create_srq(nic.pd, &size) : NULL;
		struct nic connection =
			open_connection(&nic, depth, geometries[i / 2].cqe_size, srq);

		CHECK(check_new_pins(srq ? "CQ, QP and SRQ" : "CQ and QP") == 2 + i % 2);
		exchange_messages(&connection, ROUND_COUNT);
		close_connection(&connection);
		CHECK(!srq || !ibv_destroy_srq(srq));
	}
	close_nic(&nic);
}

static struct nic open_checked_connection(const struct nic *nic)
{
	const struct nic connection = open_connection(nic, SMALL_DEPTH, 64, NULL);

	CHECK(check_new_pins(NULL) == 2);
	return connection;
}

/* libmlx5 packs doorbell records into pages, which the driver caches by address. */
static void test_doorbells(void)
{
	struct nic nic, connections[CONNECTION_COUNT];

	open_nic(&nic);
	for (size_t i = 0; i < CONNECTION_COUNT; i++)
		connections[i] = open_checked_connection(&nic);
	/* Each pass replaces every second connection, including the first user of each page. */
	for (size_t pass = 0; pass < 2; pass++) {
		for (size_t i = pass; i < CONNECTION_COUNT; i += 2)
			close_connection(&connections[i]);
		for (size_t i = 1 - pass; i < CONNECTION_COUNT; i += 2)
			exchange_messages(&connections[i], 2);
		for (size_t i = CONNECTION_COUNT - 2 + pass; i < CONNECTION_COUNT; i -= 2)
			connections[i] = open_checked_connection(&nic);
	}
	for (size_t i = 0; i < CONNECTION_COUNT; i++) {
		exchange_messages(&connections[i], 2);
		close_connection(&connections[i]);
	}
	close_nic(&nic);
}

/*
 * Negative control: maps a new page at the address of a doorbell page that the driver has cached,
 * as a library would if it reused a doorbell's mirror address. Natively, the last check must fail.
 */
static void test_reused_doorbell_address(void)
{
	struct ibv_context *context = open_device(NULL);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct mlx5dv_cq cq_info = { 0 };

	CHECK(cq && check_new_pins("first CQ") == 1);
	CHECK(!mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { cq, &cq_info } }, MLX5DV_OBJ_CQ));

	uint8_t *page = (uint8_t *)cq_info.dbrec - (uintptr_t)cq_info.dbrec % PAGE_BYTES;
	CHECK(mmap(page, PAGE_BYTES, PROT_READ | PROT_WRITE,
		   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page);
	CHECK(ibv_create_cq(context, 1, NULL, NULL, 0) && check_new_pins("second CQ") == 1);
}

/* libmlx5 does not send a resize to the current size, so this writes the command directly. */
static void resize_to_same_size(const struct ibv_cq *cq)
{
	size_t pages = (cq->cqe + 1) * 64 / PAGE_BYTES + 1;
	uint8_t *unused_ring = map_pages(pages);
	struct ib_uverbs_resize_cq_resp response;
	struct ib_uverbs_resize_cq resize = { (uintptr_t)&response, cq->handle, cq->cqe };
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint8_t resize[sizeof(resize)];
		struct mlx5_ib_resize_cq payload;
	} command = {
		{ IB_USER_VERBS_CMD_RESIZE_CQ, sizeof(command) / 4, sizeof(response) / 4 },
		.payload = { .buf_addr = (uintptr_t)unused_ring, .cqe_size = 64 },
	};

	memcpy(command.resize, &resize, sizeof(resize));
	CHECK(write(cq->context->cmd_fd, &command, sizeof(command)) == sizeof(command));
	CHECK(response.cqe == (uint32_t)cq->cqe && !munmap(unused_ring, pages * PAGE_BYTES));
}

static void test_resize(void)
{
	static const int sizes[] = { 100, 5000, 7, 63 };
	struct nic nic;

	open_nic(&nic);
	struct nic connection = open_connection(&nic, SMALL_DEPTH, 64, NULL);
	CHECK(check_new_pins("CQ and QP") == 2);
	size_t pin_count = count_pins();

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		/* This round's completions are in flight during the resize. */
		post_message(&connection, i);
		CHECK(!ibv_resize_cq(connection.cq, sizes[i]));
		complete_message(&connection, i);
		CHECK(check_new_pins("resize") == 1);
		exchange_messages(&connection, ROUND_COUNT);
		resize_to_same_size(connection.cq);
		CHECK(check_new_pins("resize to the same size") == 0 && count_pins() == pin_count);
		exchange_messages(&connection, ROUND_COUNT);
	}
	close_connection(&connection);
	close_nic(&nic);
}

static void test_xrc(void)
{
	struct ibv_xrcd_init_attr xrcd_attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
						-1, O_CREAT };
	struct nic nic;

	open_nic(&nic);
	struct ibv_xrcd *xrcd = ibv_open_xrcd(nic.context, &xrcd_attr);
	struct ibv_srq_init_attr_ex srq_attr = {
		.attr = { 1000, 3 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = nic.pd,
		.xrcd = xrcd,
		.cq = nic.cq,
	};
	struct ibv_qp_init_attr_ex send_attr = { .qp_type = IBV_QPT_XRC_SEND,
						 .send_cq = nic.cq,
						 .cap = { .max_send_wr = 200, .max_send_sge = 1 },
						 .comp_mask = IBV_QP_INIT_ATTR_PD,
						 .pd = nic.pd };
	struct ibv_qp_init_attr_ex receive_attr = { .qp_type = IBV_QPT_XRC_RECV,
						    .comp_mask = IBV_QP_INIT_ATTR_XRCD,
						    .xrcd = xrcd };
	CHECK(xrcd);

	struct ibv_srq *srq = ibv_create_srq_ex(nic.context, &srq_attr);
	CHECK(srq && check_new_pins("XRC SRQ") == 1);
	struct ibv_qp *sender = ibv_create_qp_ex(nic.context, &send_attr);
	CHECK(sender && check_new_pins("XRC sender") == 1);
	struct ibv_qp *receiver = ibv_create_qp_ex(nic.context, &receive_attr);
	CHECK(receiver && check_new_pins("XRC receiver") == 0);

	CHECK(!ibv_destroy_qp(receiver) && !ibv_destroy_qp(sender) && !ibv_destroy_srq(srq));
	CHECK(!ibv_close_xrcd(xrcd));
	close_nic(&nic);
}

static struct ibv_qp *create_dc(const struct nic *nic, struct ibv_srq *srq,
				struct mlx5dv_dc_init_attr dc_attr)
{
	struct mlx5dv_qp_init_attr dv_attr = { MLX5DV_QP_INIT_ATTR_MASK_DC,
					       .dc_init_attr = dc_attr };
	struct ibv_qp_init_attr_ex init_attr = {
		.qp_type = IBV_QPT_DRIVER,
		.send_cq = nic->cq,
		.recv_cq = nic->cq,
		.srq = srq,
		.cap = { .max_send_wr = srq ? 0 : 100, .max_send_sge = !srq },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = nic->pd,
	};

	return mlx5dv_create_qp(nic->context, &init_attr, &dv_attr);
}

static void test_dc(void)
{
	const uint32_t key = 0x5eed1234;
	struct ibv_srq_init_attr size = { .attr = { SMALL_DEPTH, 1 } };
	struct ibv_qp_attr attr = { IBV_QPS_INIT, .port_num = PORT_NUM };
	struct ibv_qp_init_attr init_attr;
	struct nic nic;

	open_nic(&nic);
	struct ibv_srq *srq = ibv_create_srq(nic.pd, &size);
	struct ibv_qp *initiator =
		create_dc(&nic, NULL, (struct mlx5dv_dc_init_attr){ .dc_type = MLX5DV_DCTYPE_DCI });
	CHECK(srq && initiator && check_new_pins("SRQ and DCI") == 2);

	struct ibv_qp *target =
		create_dc(&nic, srq,
			  (struct mlx5dv_dc_init_attr){ MLX5DV_DCTYPE_DCT, .dct_access_key = key });
	CHECK(target && check_new_pins("DCT") == 0);
	CHECK(!ibv_modify_qp(target, &attr, IBV_QP_STATE | IBV_QP_PORT));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(target, &attr, IBV_QP_STATE));
	/* The mock driver returns the access key as the qkey. */
	CHECK(!ibv_query_qp(target, &attr, IBV_QP_QKEY, &init_attr) && attr.qkey == key);

	CHECK(!ibv_destroy_qp(target) && !ibv_destroy_qp(initiator) && !ibv_destroy_srq(srq));
	close_nic(&nic);
}

static void test_rereg(void)
{
	uint8_t *first = map_pages(2), *second = map_pages(5) + 100;
	struct nic nic;

	open_nic(&nic);
	struct ibv_pd *other_pd = ibv_alloc_pd(nic.context);
	struct ibv_mr *mr = ibv_reg_mr(other_pd, first, 2 * PAGE_BYTES, ACCESS_READ_WRITE);
	CHECK(mr && check_new_pins("MR") == 1);

	CHECK(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, nic.pd, NULL, 0, 0));
	CHECK(!ibv_dealloc_pd(other_pd) && check_new_pins("PD change") == 0);
	check_writable(&nic, mr, first);

	CHECK(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, second, 4 * PAGE_BYTES, 0));
	CHECK(check_new_pins("address change") == 1);
	check_writable(&nic, mr, second + 3 * PAGE_BYTES);

	CHECK(!ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS, NULL,
			    first, PAGE_BYTES, ACCESS_READ_ONLY));
	CHECK(check_new_pins("change to read-only") == 1);
	report_call("gaining write access",
		    ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ACCESS_READ_WRITE));

	CHECK(!ibv_dereg_mr(mr));
	close_nic(&nic);
}

static void test_device_memory(void)
{
	struct ibv_alloc_dm_attr size = { .length = 2 * PAGE_BYTES };
	uint8_t message[MESSAGE_SIZE], copy[MESSAGE_SIZE];
	struct nic nic;

	open_nic(&nic);
	struct ibv_dm *dm = report_object("device memory", ibv_alloc_dm(nic.context, &size));
	if (dm) {
		struct ibv_mr *mr = ibv_reg_dm_mr(nic.pd, dm, 0, size.length,
						  ACCESS_READ_WRITE | IBV_ACCESS_ZERO_BASED);

		random_fill(message, MESSAGE_SIZE, 1);
		CHECK(mr && !ibv_memcpy_to_dm(dm, PAGE_BYTES, message, MESSAGE_SIZE));
		CHECK(dma_read(&nic, mr->rkey, PAGE_BYTES, copy, MESSAGE_SIZE) == IBV_WC_SUCCESS);
		CHECK(memcmp(copy, message, MESSAGE_SIZE) == 0 && !ibv_dereg_mr(mr) &&
		      !ibv_free_dm(dm));
	}
	close_nic(&nic);
}

/* The clock pages, a second UAR and the read-only queries need no grant. */
static void test_queries(void)
{
	struct ibv_values_ex now = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };
	struct ibv_td_init_attr td_attr = { 0 };
	struct mlx5dv_clock_info clock;
	struct mlx5dv_port port;
	struct nic nic;

	open_nic(&nic);
	CHECK(!mlx5dv_get_clock_info(nic.context, &clock) && clock.mult == 1);
	CHECK(!ibv_query_rt_values_ex(nic.context, &now));
	CHECK(clock.last_cycles != 0 && (uint64_t)now.raw_clock.tv_nsec == clock.last_cycles);
	CHECK(!mlx5dv_query_port(nic.context, PORT_NUM, &port) && port.vport == PORT_NUM);

	struct ibv_td *thread_domain = ibv_alloc_td(nic.context, &td_attr);
	struct ibv_ah_attr ah_attr = nic_get_ah_attr(&nic, &nic.address);
	struct ibv_ah *ah = ibv_create_ah(nic.pd, &ah_attr);
	CHECK(thread_domain && !ibv_dealloc_td(thread_domain) && ah && !ibv_destroy_ah(ah));

	struct ibv_context *imported = ibv_import_device(dup(nic.context->cmd_fd));
	CHECK(imported);
	struct ibv_pd *pd = ibv_import_pd(imported, nic.pd->handle);
	CHECK(pd);
	ibv_unimport_pd(pd);
	CHECK(!ibv_close_device(imported));
	close_nic(&nic);
}

static void *get_preallocated_ring(size_t size, void *ring)
{
	CHECK(size <= 2 * PAGE_BYTES);
	return ring;
}

static void keep_ring(void *ring, void *unused)
{
	(void)ring;
	(void)unused;
}

/*
 * Creates CQs with one-page and two-page rings, for the test of short_plugin.c. Both start at a
 * registered buffer, so that its two pages are adjacent in the sandbox's view of guest memory too.
 */
static void test_cq_sizes(void)
{
	struct mlx5dv_ctx_allocators allocators = { get_preallocated_ring, keep_ring,
						    map_pages(2) };
	struct ibv_context *context = open_device(NULL);
	struct ibv_pd *pd = ibv_alloc_pd(context);

	CHECK(pd && ibv_reg_mr(pd, allocators.data, 2 * PAGE_BYTES, IBV_ACCESS_LOCAL_WRITE));
	CHECK(check_new_pins("MR") == 1);
	CHECK(!mlx5dv_set_context_attr(context, MLX5DV_CTX_ATTR_BUF_ALLOCATORS, &allocators));
	for (int entries = PAGE_BYTES / 64; entries <= 2 * PAGE_BYTES / 64; entries *= 2) {
		struct ibv_cq *cq = ibv_create_cq(context, entries - 1, NULL, NULL, 0);

		printf("CQ of %d bytes: %s\n", entries * 64, get_error_name(cq ? 0 : errno));
		CHECK(check_new_pins("CQ") == (cq != NULL) && (!cq || !ibv_destroy_cq(cq)));
		CHECK(count_pins() == 1);
	}
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "rings", test_rings },
		{ "doorbells", test_doorbells },
		{ "reused-doorbell-address", test_reused_doorbell_address },
		{ "resize", test_resize },
		{ "xrc", test_xrc },
		{ "dc", test_dc },
		{ "rereg", test_rereg },
		{ "device-memory", test_device_memory },
		{ "dmabuf", test_dmabuf },
		{ "dmabuf-queues", test_dmabuf_queues },
		{ "data-direct", test_data_direct },
		{ "queries", test_queries },
		{ "cq-sizes", test_cq_sizes },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
