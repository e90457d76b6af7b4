/* SPDX-License-Identifier: MIT */
/*
 * Creates and destroys the objects that each vendor's provider supports, at several sizes, on the
 * mock driver. Each scenario is a vendor. Results that depend on the provider's version are
 * printed, and the suite checks them.
 */
#include "pin_check.h"

#include <dlfcn.h>
#include <infiniband/efadv.h>
#include <infiniband/manadv.h>
#include <rdma/efa-abi.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	TOEPLITZ_KEY_SIZE = 40,
	MANA_MAX_WR = 256,
	ERDMA_CQ_COUNT = 300, /* their 16-byte doorbell records fill more than one page */
};

struct object_sizes {
	size_t mr_length;
	int entries;
	uint32_t depth, segments;
};

/* The objects that every vendor has. */
struct common_objects {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_cq *cq;
	struct object_sizes size;
};

/* The minimum, a size just above a power of two, and one near the devices' limits. */
static const struct object_sizes sizes[] = {
	{ 100, 1, 1, 1 },
	{ 3 * PAGE_BYTES, 129, 129, 2 },
	{ 1000 * PAGE_BYTES + 1, 30000, 4000, 2 },
};

static void for_each_size(struct ibv_context *context, size_t cq_pin_count,
			  void (*run)(const struct common_objects *))
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);

	CHECK(channel);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct common_objects objects = { context, ibv_alloc_pd(context),
						  .size = sizes[i] };
		uint8_t *start = map_pages(sizes[i].mr_length / PAGE_BYTES + 2) + 40;

		CHECK(objects.pd);
		objects.mr =
			ibv_reg_mr(objects.pd, start, sizes[i].mr_length, IBV_ACCESS_LOCAL_WRITE);
		CHECK(objects.mr && check_new_pins("MR") == 1);
		objects.cq = ibv_create_cq(context, sizes[i].entries, NULL, channel, 0);
		CHECK(objects.cq && check_new_pins("CQ") == cq_pin_count);
		run(&objects);
		CHECK(!ibv_destroy_cq(objects.cq) && !ibv_dereg_mr(objects.mr));
		CHECK(!ibv_dealloc_pd(objects.pd) && count_pins() == 0);
	}
	CHECK(!ibv_destroy_comp_channel(channel) && !ibv_close_device(context));
}

static struct ibv_qp_init_attr get_qp_init_attr(const struct common_objects *objects,
						enum ibv_qp_type type)
{
	const struct object_sizes *size = &objects->size;

	return (struct ibv_qp_init_attr){
		.qp_type = type,
		.send_cq = objects->cq,
		.recv_cq = objects->cq,
		.cap = { size->depth, size->depth, size->segments, size->segments, 0 },
	};
}

/* Checks the pins of a new QP, moves it to INIT, and destroys it. */
static void exercise_qp(const char *label, struct ibv_qp *qp, size_t pin_count)
{
	struct ibv_qp_attr attr = { IBV_QPS_INIT, .port_num = PORT_NUM, .qkey = 1 };
	int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX;
	struct ibv_qp_init_attr init_attr;

	CHECK(qp && check_new_pins(label) == pin_count);
	CHECK(!ibv_modify_qp(
		qp, &attr, mask | (qp->qp_type == IBV_QPT_RC ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY)));
	attr.qp_state = IBV_QPS_RESET;
	int error = ibv_query_qp(qp, &attr, IBV_QP_STATE, &init_attr);
	CHECK(error == EOPNOTSUPP || (!error && attr.qp_state == IBV_QPS_INIT));
	CHECK(!ibv_destroy_qp(qp));
}

static void test_qp(const struct common_objects *objects, enum ibv_qp_type type,
		    struct ibv_srq *srq, size_t pin_count)
{
	struct ibv_qp_init_attr init_attr = get_qp_init_attr(objects, type);

	init_attr.srq = srq;
	exercise_qp(type == IBV_QPT_RC ? "RC QP" : "UD QP", ibv_create_qp(objects->pd, &init_attr),
		    pin_count);
}

static void test_ah(const struct common_objects *objects)
{
	struct ibv_ah_attr ah_attr = { .is_global = 1, .grh.hop_limit = 1, .port_num = PORT_NUM };

	CHECK(!ibv_query_gid(objects->context, PORT_NUM, 0, &ah_attr.grh.dgid));
	struct ibv_ah *ah = ibv_create_ah(objects->pd, &ah_attr);
	CHECK(ah && !ibv_destroy_ah(ah));
}

static void test_resize(const struct common_objects *objects)
{
	for (int factor = 3; factor > 1; factor--) {
		struct ibv_wc completion;
		int error = ibv_resize_cq(objects->cq, factor * objects->size.entries + 20);

		report_errno("resize", error);
		CHECK(check_new_pins("resize") == !error &&
		      ibv_poll_cq(objects->cq, 1, &completion) == 0);
	}
}

static size_t count_mapped_device_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[PAGE_BYTES];
	size_t total = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		char *end;
		const size_t start = strtoull(line, &end, 16);

		if (strstr(line, "/uverbs"))
			total += strtoull(end + 1, NULL, 16) - start;
	}
	CHECK(!fclose(maps));
	return total;
}

static void query_efa_mr(struct ibv_mr *mr)
{
	/* Debian 12's headers are older than this call. */
	struct {
		uint64_t comp_mask;
		uint16_t validity, receive, read, write;
	} ids = { 0 };
	int (*query)(struct ibv_mr *, void *, uint32_t) = dlsym(RTLD_DEFAULT, "efadv_query_mr");

	report_errno("MR query", query ? query(mr, &ids, sizeof(ids)) : EOPNOTSUPP);
	printf("interconnect: %u\n", ids.receive);
}

static void test_efa_objects(const struct common_objects *objects)
{
	struct ibv_qp_init_attr init_attr = get_qp_init_attr(objects, IBV_QPT_DRIVER);

	test_qp(objects, IBV_QPT_UD, NULL, 0);
	exercise_qp("SRD QP",
		    efadv_create_driver_qp(objects->pd, &init_attr, EFADV_QP_DRIVER_TYPE_SRD), 0);
	test_ah(objects);
	query_efa_mr(objects->mr);
}

static void test_efa(void)
{
	for_each_size(open_device(NULL), 0, test_efa_objects);
}

/* The struct is efadv_cq_init_attr, which is shorter in Debian 12's headers. */
static void test_efa_external_cq(void)
{
	struct {
		uint64_t comp_mask, wc_flags, flags;
		uint8_t *buffer;
		uint64_t length, offset;
		int32_t fd, reserved;
	} efa_attr = { .flags = 1 /* EFADV_CQ_INIT_FLAGS_EXT_MEM_DMABUF */,
		       .length = PAGE_BYTES,
		       .offset = PAGE_BYTES };
	struct ibv_cq_init_attr_ex attr = { .cqe = 16 };
	struct ibv_context *context = open_device(NULL);

	efa_attr.fd = create_dmabuf(2 * PAGE_BYTES, &efa_attr.buffer);
	efa_attr.buffer += efa_attr.offset;
	record_address(efa_attr.buffer);

	struct ibv_cq_ex *cq = efadv_create_cq(context, &attr, (void *)&efa_attr, sizeof(efa_attr));
	CHECK(cq && !close(efa_attr.fd) && check_new_pins("CQ") == 1);
	CHECK(!ibv_destroy_cq(ibv_cq_ex_to_cq(cq)) && count_pins() == 0);
}

/* libefa hides the bits that it does not know, so this writes the command directly. */
static void print_efa_capabilities(void)
{
	struct {
		struct ib_uverbs_ex_query_device_resp core;
		struct efa_ibv_ex_query_device_resp efa;
	} response = { 0 };
	const struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_ex_cmd_hdr ex_header;
		struct ib_uverbs_ex_query_device query;
	} command = {
		.header = { IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
			    sizeof(command.query) / 8, sizeof(response.core) / 8 },
		.ex_header = { (uintptr_t)&response,
			       .provider_out_words = sizeof(response.efa) / 8 },
	};

	CHECK(write(open_device(NULL)->cmd_fd, &command, sizeof(command)) == sizeof(command));
	printf("device_caps: %#x\n", response.efa.device_caps);
}

static void test_ionic_objects(const struct common_objects *objects)
{
	struct ibv_qp_init_attr init_attr = get_qp_init_attr(objects, IBV_QPT_RC);
	const size_t mapped_bytes = count_mapped_device_bytes();
	struct ibv_qp *qp = ibv_create_qp(objects->pd, &init_attr);

	printf("controller memory: %zu\n", count_mapped_device_bytes() - mapped_bytes);
	exercise_qp("RC QP", qp, 2);
	test_qp(objects, IBV_QPT_UD, NULL, 2);
	test_ah(objects);
}

/* A CQ has a ring for each of the two DMA engines. */
static void test_ionic(void)
{
	for_each_size(open_device(NULL), 2, test_ionic_objects);
}

static void test_erdma_objects(const struct common_objects *objects)
{
	test_qp(objects, IBV_QPT_RC, NULL, 2);
}

static void test_erdma(void)
{
	for_each_size(open_device(NULL), 1, test_erdma_objects);
}

/* The driver caches doorbell pages by address, so a mirror's address must not be reused. */
static void test_erdma_doorbells(void)
{
	struct ibv_context *context = open_device(NULL);
	struct ibv_cq *cqs[ERDMA_CQ_COUNT];

	for (size_t i = 0; i < ERDMA_CQ_COUNT; i++) {
		cqs[i] = ibv_create_cq(context, 1, NULL, NULL, 0);
		CHECK(cqs[i] && check_new_pins(NULL) == 1);
		/* The first page then outlives the CQ that pinned it. */
		CHECK(i != 1 || !ibv_destroy_cq(cqs[0]));
	}
	for (size_t i = 1; i < ERDMA_CQ_COUNT; i++)
		CHECK(!ibv_destroy_cq(cqs[i]));
	CHECK(count_pins() == 0 && !ibv_close_device(context));
}

static void test_irdma_objects(const struct common_objects *objects)
{
	test_qp(objects, IBV_QPT_RC, NULL, 1);
	test_qp(objects, IBV_QPT_UD, NULL, 1);
	test_ah(objects);
	test_resize(objects);
}

static void test_irdma(void)
{
	for_each_size(open_device(NULL), 2, test_irdma_objects);
}

static void test_bnxt_re_objects(const struct common_objects *objects)
{
	struct ibv_srq_init_attr size = { .attr = { objects->size.depth, objects->size.segments } };
	struct ibv_srq *srq = ibv_create_srq(objects->pd, &size);

	CHECK(srq && check_new_pins("SRQ") == 1);
	test_qp(objects, IBV_QPT_RC, srq, 1);
	CHECK(!ibv_destroy_srq(srq));
	test_qp(objects, IBV_QPT_RC, NULL, 2);
	test_qp(objects, IBV_QPT_UD, NULL, 2);
	test_ah(objects);

	/* The old ring is unpinned before ibv_resize_cq() returns. */
	size_t pin_count = count_pins();
	test_resize(objects);
	CHECK(count_pins() == pin_count);
}

static void test_bnxt_re(void)
{
	for_each_size(open_device(NULL), 1, test_bnxt_re_objects);
}

static void *alloc_mana_buffer(size_t size, void *unused)
{
	(void)unused;
	return aligned_alloc(PAGE_BYTES, size);
}

static void free_mana_buffer(void *bytes, void *unused)
{
	(void)unused;
	free(bytes);
}

static void test_mana_rss(struct ibv_pd *port_pd, struct ibv_wq *wq)
{
	struct ibv_wq *queues[] = { wq, wq };
	struct ibv_rwq_ind_table_init_attr entries = { 1, .ind_tbl = queues };
	uint8_t key[TOEPLITZ_KEY_SIZE] = { 1 };
	struct ibv_qp_init_attr_ex init_attr = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
		.pd = port_pd,
		.rwq_ind_tbl = ibv_create_rwq_ind_table(port_pd->context, &entries),
		.rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(key), key,
				  IBV_RX_HASH_SRC_IPV4 },
	};
	struct manadv_rwq wq_info;

	CHECK(init_attr.rwq_ind_tbl);
	struct ibv_qp *qp = ibv_create_qp_ex(port_pd->context, &init_attr);
	CHECK(qp && check_new_pins("RSS QP") == 0);
	/* The WQ id is returned in the 520-byte response of the RSS QP's creation. */
	CHECK(!manadv_init_obj(&(struct manadv_obj){ .rwq = { wq, &wq_info } }, MANADV_OBJ_RWQ));
	CHECK(wq_info.wq_id == wq->wq_num);
	CHECK(!ibv_destroy_qp(qp) && !ibv_destroy_rwq_ind_table(init_attr.rwq_ind_tbl));
}

/* Like DPDK, uses its own buffer allocators and a parent domain that selects the port. */
static void test_mana_ethernet(void)
{
	struct manadv_ctx_allocators allocators = { alloc_mana_buffer, free_mana_buffer, NULL };
	struct ibv_context *context = open_device(NULL);
	struct ibv_parent_domain_init_attr parent = {
		ibv_alloc_pd(context),
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.pd_context = (void *)PORT_NUM,
	};
	struct ibv_pd *port_pd = ibv_alloc_parent_domain(context, &parent);

	CHECK(port_pd &&
	      !manadv_set_context_attr(context, MANADV_CTX_ATTR_BUF_ALLOCATORS, &allocators));
	for (uint32_t depth = 1; depth <= MANA_MAX_WR; depth *= 16) {
		struct common_objects objects = { .size = { .depth = depth,
							    .segments = 1 + depth / 32 } };
		struct ibv_mr *mr = ibv_reg_mr(port_pd, map_pages(depth), depth * PAGE_BYTES,
					       ACCESS_READ_WRITE);

		objects.cq = ibv_create_cq(context, (int)depth, NULL, NULL, 0);
		CHECK(mr && objects.cq && check_new_pins("MR and CQ") == 2);

		struct ibv_qp_init_attr init_attr = get_qp_init_attr(&objects, IBV_QPT_RAW_PACKET);
		struct ibv_qp *qp = ibv_create_qp(port_pd, &init_attr);
		CHECK(qp && check_new_pins("raw QP") == 1);

		struct ibv_wq_init_attr size = { NULL,    IBV_WQT_RQ,
						 depth,   objects.size.segments,
						 port_pd, .cq = objects.cq };
		struct ibv_wq *wq = ibv_create_wq(context, &size);
		CHECK(wq && check_new_pins("WQ") == 1);
		test_mana_rss(port_pd, wq);

		CHECK(!ibv_destroy_wq(wq) && !ibv_destroy_qp(qp) && !ibv_destroy_cq(objects.cq));
		CHECK(!ibv_dereg_mr(mr) && count_pins() == 0);
	}
	CHECK(!ibv_dealloc_pd(port_pd) && !ibv_dealloc_pd(parent.pd) && !ibv_close_device(context));
}

static void test_mana_objects(const struct common_objects *objects)
{
	test_qp(objects, IBV_QPT_RC, NULL, 4);
}

static void test_mana_rc(void)
{
	for_each_size(open_device(NULL), 1, test_mana_objects);
}

/* The provider maps every Soft-RoCE queue whole, so this prints the kernel's own size for them. */
static void test_rxe_queues(void)
{
	struct ibv_context *context = open_device(NULL);
	struct ibv_pd *pd = ibv_alloc_pd(context);

	CHECK(pd);
	for (uint32_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct common_objects objects = { context, pd, .size = sizes[i] };
		struct ibv_srq_init_attr srq_attr = { .attr = { 1, 1 + 5 * i } };
		struct ibv_srq *srq = ibv_create_srq(pd, &srq_attr);

		objects.cq = ibv_create_cq(context, 1, NULL, NULL, 0);
		srq_attr.attr.max_wr = sizes[i].depth;
		CHECK(srq && !ibv_modify_srq(srq, &srq_attr.attr, IBV_SRQ_MAX_WR));
		CHECK(objects.cq && !ibv_resize_cq(objects.cq, sizes[i].entries));

		struct ibv_qp_init_attr init_attr = get_qp_init_attr(&objects, IBV_QPT_RC);
		CHECK(ibv_create_qp(pd, &init_attr));
		init_attr.srq = srq;
		init_attr.cap.max_inline_data = 200 * i;
		CHECK(ibv_create_qp(pd, &init_attr));
	}
	printf("mapped bytes: %zu\n", count_mapped_device_bytes());
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "bnxt_re", test_bnxt_re },
		{ "efa", test_efa },
		{ "efa-capabilities", print_efa_capabilities },
		{ "efa-external-cq", test_efa_external_cq },
		{ "erdma", test_erdma },
		{ "erdma-doorbells", test_erdma_doorbells },
		{ "ionic", test_ionic },
		{ "irdma", test_irdma },
		{ "mana-ethernet", test_mana_ethernet },
		{ "mana-rc", test_mana_rc },
		{ "rxe-queues", test_rxe_queues },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
