/* SPDX-License-Identifier: MIT */
/* The memory type that each plug-in reports for each mapping, as its kernel driver maps it. */
#include <errno.h>

#include <rdma/efa-abi.h>
#include <rdma/irdma-abi.h>
#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include <rdmaproxy/plugins.h>

#include "unit/plugins/responses.h"
#include "unit/plugins/rings.h"

static struct context context;

#define ASSERT_MEMORY_TYPE(offset, type) ck_assert_int_eq(probe_memory_type(&context, offset), type)

static struct qp_init get_qp_init(int cq)
{
	return (struct qp_init){ .type = IB_UVERBS_QPT_UD,
				 .pd = ASSERT_OK(alloc_pd(&context)),
				 .send_cq = cq,
				 .recv_cq = cq };
}

TEST_EACH(rxe_queues_are_ram_and_other_offsets_are_refused, TRANSPORT_COUNT)
{
	struct mminfo queues[5] = { 0 };
	struct rxe_create_qp_resp received = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++)
		queues[i].offset = (i + 1) * PAGE;
	guest->config.drivers = rdmaproxy_all_drivers;
	context = open_context(RXE0, _i);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(queues[0]));
	const int cq = ASSERT_OK(
		create_cq(&context, &(struct cq_init){ .entries = 1 }, UHW_OUT(received)));
	struct qp_init init = get_qp_init(cq);

	ASSERT_MEMORY_TYPE(PAGE, RDMAPROXY_MEMORY_RAM);
	ASSERT_REFUSED(EINVAL, probe_memory_type(&context, 2 * PAGE));
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(queues[1]));
	ASSERT_OK(resize_cq(&context, cq, 2, UHW_OUT(received)));
	ASSERT_REFUSED(EINVAL, probe_memory_type(&context, PAGE));
	set_next_output(UVERBS_ATTR_UHW_OUT, (struct buffer){ &queues[2], sizeof(received) });
	ASSERT_OK(create_qp(&context, &init, UHW_OUT(received)));
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(queues[4]));
	ASSERT_OK(create_srq(&context, &(struct srq_init){ .pd = init.pd }, UHW_OUT(received)));
	for (size_t i = 1; i < ARRAY_SIZE(queues); i++)
		ASSERT_MEMORY_TYPE(queues[i].offset, RDMAPROXY_MEMORY_RAM);
}

TEST_EACH(efa_keys_have_the_type_of_their_response_field, TRANSPORT_COUNT)
{
	struct efa_ibv_create_cq cq_payload = { .cq_entry_size = 32, .num_sub_cqs = 2 };
	struct efa_ibv_create_qp qp_payload = { .rq_ring_size = PAGE, .sq_ring_size = PAGE };
	struct efa_ibv_create_cq_resp cq_response = { .comp_mask = EFA_CREATE_CQ_RESP_DB_OFF,
						      .q_mmap_key = 0,
						      .db_mmap_key = PAGE };
	struct efa_ibv_create_qp_resp qp_response = { .sq_db_mmap_key = 2 * PAGE,
						      .llq_desc_mmap_key = 3 * PAGE,
						      .rq_db_mmap_key = 4 * PAGE,
						      .rq_mmap_key = 5 * PAGE,
						      .rq_mmap_size = PAGE };
	struct efa_ibv_create_qp_resp received = { 0 };

	guest->config.drivers = rdmaproxy_all_drivers;
	context = open_context(EFA, _i);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(cq_response));
	struct qp_init init = get_qp_init(ASSERT_OK(
		create_cq(&context, &(struct cq_init){ .entries = 1 }, UHW(cq_payload, received))));

	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(qp_response));
	const int qp = ASSERT_OK(create_qp(&context, &init, UHW(qp_payload, received)));

	ASSERT_MEMORY_TYPE(2 * PAGE, RDMAPROXY_MEMORY_UNCACHED);
	ASSERT_MEMORY_TYPE(3 * PAGE, RDMAPROXY_MEMORY_WRITE_COMBINING);
	ASSERT_MEMORY_TYPE(4 * PAGE, RDMAPROXY_MEMORY_UNCACHED);
	ASSERT_MEMORY_TYPE(5 * PAGE, RDMAPROXY_MEMORY_RAM);
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP, qp));

	/* Without a receive ring, its keys are 0, which is also the CQ's key. */
	qp_response = (struct efa_ibv_create_qp_resp){ .sq_db_mmap_key = 2 * PAGE,
						       .llq_desc_mmap_key = 3 * PAGE };
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(qp_response));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_QP,
				 ASSERT_OK(create_qp(&context, &init, UHW(qp_payload, received)))));
	ASSERT_MEMORY_TYPE(0, RDMAPROXY_MEMORY_RAM);
	ASSERT_MEMORY_TYPE(PAGE, RDMAPROXY_MEMORY_UNCACHED);

	/* A guest that takes no response cannot map by guessing. */
	ASSERT_OK(create_qp(&context, &init, UHW_IN(qp_payload)));
	ASSERT_REFUSED(EINVAL, probe_memory_type(&context, 5 * PAGE));
}

static int modify_irdma_qp(int qp, struct irdma_modify_qp_resp *response)
{
	struct ib_uverbs_ex_modify_qp command = { .base.qp_handle = qp };
	struct ib_uverbs_ex_modify_qp_resp core_response = { 0 };

	return send_command(&context, EX_CMD(MODIFY_QP), BUFFER(command), BUFFER(core_response),
			    UHW_OUT(*response));
}

static uint64_t register_irdma_ring(int pd, uint16_t type)
{
	struct irdma_mem_reg_req payload = { .reg_type = type };
	const struct region region = { pd, alloc_ring(PAGE), PAGE, ACCESS_WRITE };

	ASSERT_OK(reg_mr_uhw(&context, &region, UHW_IN(payload)));
	return region.address;
}

TEST(only_an_irdma_push_page_is_write_combining)
{
	struct irdma_alloc_ucontext_req context_payload = { .userspace_ver = IRDMA_ABI_VER };
	struct irdma_modify_qp_resp response = { PAGE, 2 * PAGE, .push_valid = 1 };
	struct irdma_modify_qp_resp received = response;

	context = open_device(IRDMA, TRANSPORT_INVOKE);
	ASSERT_OK(get_context(&context, UHW_IN(context_payload)));
	const int pd = ASSERT_OK(alloc_pd(&context));
	uint64_t cq_payload[2] = { register_irdma_ring(pd, IRDMA_MEMREG_TYPE_CQ) };
	uint64_t qp_payload[2] = { register_irdma_ring(pd, IRDMA_MEMREG_TYPE_QP) };
	struct qp_init init = get_qp_init(ASSERT_OK(
		create_cq(&context, &(struct cq_init){ .entries = 1 }, UHW_IN(cq_payload))));
	const int qp = ASSERT_OK(create_qp(&context, &init, UHW_IN(qp_payload)));

	/* The driver writes no response here, so the buffer's old content must not count. */
	ASSERT_OK(modify_irdma_qp(qp, &received));
	ASSERT_MEMORY_TYPE(PAGE, RDMAPROXY_MEMORY_UNCACHED);

	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(response));
	ASSERT_OK(modify_irdma_qp(qp, &received));
	ASSERT_MEMORY_TYPE(0, RDMAPROXY_MEMORY_UNCACHED);
	ASSERT_MEMORY_TYPE(PAGE, RDMAPROXY_MEMORY_WRITE_COMBINING);
	ASSERT_MEMORY_TYPE(2 * PAGE, RDMAPROXY_MEMORY_UNCACHED);
}

TEST(mana_and_erdma_map_only_doorbells)
{
	fake_host.is_unprivileged = true;
	START_GUEST(MANA, ERDMA);
	context = open_context(MANA, TRANSPORT_METHOD);
	ASSERT_MEMORY_TYPE(0, RDMAPROXY_MEMORY_WRITE_COMBINING);
	context = open_context(ERDMA, TRANSPORT_METHOD);
	ASSERT_MEMORY_TYPE(PAGE, RDMAPROXY_MEMORY_UNCACHED);
}

static uint64_t get_mlx5_offset(uint64_t command)
{
	return command * 256 * PAGE;
}

static void alloc_mlx5_uar(uint64_t type, uint64_t offset)
{
	struct request request;
	uint64_t received = 0;
	uint32_t word = 0;

	request_init_method(&request, &context, MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC);
	request_add_word(&request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE, 0);
	request_add_u64(&request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE, type);
	request_add_output(&request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, BUFFER(received));
	request_add_output(&request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, BUFFER(word));
	request_add_output(&request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, BUFFER(word));
	set_next_output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, BUFFER(offset));
	ASSERT_OK(request_send(&request));
}

TEST(an_mlx5_page_has_the_type_of_its_command_or_its_uar_object)
{
	static const struct {
		enum mlx5_ib_mmap_cmd command;
		enum rdmaproxy_memory_type type;
	} cases[] = {
		{ MLX5_IB_MMAP_REGULAR_PAGE, RDMAPROXY_MEMORY_WRITE_COMBINING },
		{ MLX5_IB_MMAP_WC_PAGE, RDMAPROXY_MEMORY_WRITE_COMBINING },
		{ MLX5_IB_MMAP_NC_PAGE, RDMAPROXY_MEMORY_UNCACHED },
		{ MLX5_IB_MMAP_CORE_CLOCK, RDMAPROXY_MEMORY_UNCACHED },
		{ MLX5_IB_MMAP_ALLOC_WC, RDMAPROXY_MEMORY_WRITE_COMBINING },
		{ MLX5_IB_MMAP_CLOCK_INFO, RDMAPROXY_MEMORY_RAM },
		{ MLX5_IB_MMAP_DEVICE_MEM, RDMAPROXY_MEMORY_WRITE_COMBINING },
	};
	struct mlx5_ib_alloc_ucontext_req_v2 payload = { 0 };
	const uint64_t first_uar = get_mlx5_offset(MLX5_IB_MMAP_DEVICE_MEM + 1);

	guest->config.allow = RDMAPROXY_ALLOW_DEVICE_MEMORY;
	context = open_device(MLX5, TRANSPORT_METHOD);
	ASSERT_OK(get_context(&context, UHW_IN(payload)));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ASSERT_MEMORY_TYPE(get_mlx5_offset(cases[i].command), cases[i].type);
	alloc_mlx5_uar(MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC, first_uar);
	alloc_mlx5_uar(MLX5_IB_UAPI_UAR_ALLOC_TYPE_BF, first_uar + PAGE);
	ASSERT_MEMORY_TYPE(first_uar, RDMAPROXY_MEMORY_UNCACHED);
	ASSERT_MEMORY_TYPE(first_uar + PAGE, RDMAPROXY_MEMORY_WRITE_COMBINING);
}
