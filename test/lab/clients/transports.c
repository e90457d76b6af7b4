/* SPDX-License-Identifier: MIT */
/*
 * Creates each type of object by write(), by INVOKE_WRITE and as libibverbs does (by a method,
 * where there is one), and destroys each of those by all three transports.
 */
#include "raw.h"

#include <rdma/rdma_user_rxe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Sends a command. NULL selects libibverbs for a create, and the method for a destroy. */
typedef int transport_fn(int fd, const struct command *command);

static struct nic nic;
static uint8_t *page;

/* Every create's response begins with the handle. */
static uint32_t send_create(transport_fn *send, struct command command)
{
	uint32_t response[64];

	command.response = response;
	CHECK(!send(nic.context->cmd_fd, &command));
	return response[0];
}

#define CREATE(send, NAME, request, response_type, driver_size)                                    \
	send_create(send, (struct command){ IB_USER_VERBS_CMD_##NAME, &(request), sizeof(request), \
					    NULL, sizeof(struct response_type), driver_size })

static uint32_t create_pd(transport_fn *send)
{
	struct ib_uverbs_alloc_pd request = { 0 };

	if (!send)
		return ibv_alloc_pd(nic.context)->handle;
	return CREATE(send, ALLOC_PD, request, ib_uverbs_alloc_pd_resp, 0);
}

static uint32_t create_mr(transport_fn *send)
{
	struct ib_uverbs_reg_mr request = {
		.start = (uintptr_t)page,
		.length = PAGE_BYTES,
		.pd_handle = nic.pd->handle,
		.access_flags = ACCESS_READ_WRITE,
	};

	if (!send)
		return ibv_reg_mr(nic.pd, page, PAGE_BYTES, ACCESS_READ_WRITE)->handle;
	return CREATE(send, REG_MR, request, ib_uverbs_reg_mr_resp, 0);
}

static uint32_t create_mw(transport_fn *send)
{
	struct ib_uverbs_alloc_mw request = { .pd_handle = nic.pd->handle,
					      .mw_type = IBV_MW_TYPE_1 };

	if (!send)
		return ibv_alloc_mw(nic.pd, IBV_MW_TYPE_1)->handle;
	return CREATE(send, ALLOC_MW, request, ib_uverbs_alloc_mw_resp, 0);
}

static uint32_t create_ah(transport_fn *send)
{
	struct ibv_ah_attr path = nic_get_ah_attr(&nic, &nic.address);
	struct ib_uverbs_create_ah request = {
		.pd_handle = nic.pd->handle,
		.attr = { .grh.sgid_index = nic.gid_index, .is_global = 1, .port_num = PORT_NUM },
	};

	memcpy(request.attr.grh.dgid, &nic.address.gid, sizeof(nic.address.gid));
	if (!send)
		return ibv_create_ah(nic.pd, &path)->handle;
	return CREATE(send, CREATE_AH, request, ib_uverbs_create_ah_resp,
		      sizeof(struct rxe_create_ah_resp));
}

static uint32_t create_cq(transport_fn *send)
{
	struct ib_uverbs_create_cq request = { .cqe = 1, .comp_channel = nic.channel->fd };

	if (!send)
		return ibv_create_cq(nic.context, 1, NULL, NULL, 0)->handle;
	return CREATE(send, CREATE_CQ, request, ib_uverbs_create_cq_resp,
		      sizeof(struct rxe_create_cq_resp));
}

static uint32_t create_srq(transport_fn *send)
{
	struct ib_uverbs_create_srq request = {
		.pd_handle = nic.pd->handle,
		.max_wr = 1,
		.max_sge = 1,
	};

	if (!send)
		return ibv_create_srq(nic.pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } })
			->handle;
	return CREATE(send, CREATE_SRQ, request, ib_uverbs_create_srq_resp,
		      sizeof(struct rxe_create_srq_resp));
}

static uint32_t create_qp(transport_fn *send)
{
	struct ibv_qp_init_attr init_attr = { .send_cq = nic.cq,
					      .recv_cq = nic.cq,
					      .qp_type = IBV_QPT_RC };
	struct ib_uverbs_create_qp request = {
		.pd_handle = nic.pd->handle,
		.send_cq_handle = nic.cq->handle,
		.recv_cq_handle = nic.cq->handle,
		.qp_type = IBV_QPT_RC,
	};

	if (!send)
		return ibv_create_qp(nic.pd, &init_attr)->handle;
	return CREATE(send, CREATE_QP, request, ib_uverbs_create_qp_resp,
		      sizeof(struct rxe_create_qp_resp));
}

/* `response_size` is nonzero for a destroy that reports event counts. */
static const struct object_type {
	const char *name;
	uint32_t (*create)(transport_fn *send);
	uint16_t object, method;
	uint32_t command;
	size_t response_size;
} object_types[] = {
	{ "PD", create_pd, UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY, IB_USER_VERBS_CMD_DEALLOC_PD,
	  0 },
	{ "MR", create_mr, UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY, IB_USER_VERBS_CMD_DEREG_MR,
	  0 },
	{ "MW", create_mw, UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY, IB_USER_VERBS_CMD_DEALLOC_MW,
	  0 },
	{ "AH", create_ah, UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY, IB_USER_VERBS_CMD_DESTROY_AH,
	  0 },
	{ "CQ", create_cq, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, IB_USER_VERBS_CMD_DESTROY_CQ,
	  sizeof(struct ib_uverbs_destroy_cq_resp) },
	{ "SRQ", create_srq, UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY,
	  IB_USER_VERBS_CMD_DESTROY_SRQ, sizeof(struct ib_uverbs_destroy_srq_resp) },
	{ "QP", create_qp, UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, IB_USER_VERBS_CMD_DESTROY_QP,
	  sizeof(struct ib_uverbs_destroy_qp_resp) },
};

static int destroy_object(const struct object_type *type, transport_fn *send, uint32_t handle)
{
	/* These ids, and the layout of the request, are the same for every type. */
	enum {
		HANDLE = UVERBS_ATTR_DESTROY_CQ_HANDLE,
		RESPONSE = UVERBS_ATTR_DESTROY_CQ_RESP,
	};
	struct ib_uverbs_destroy_cq request = { .cq_handle = handle };
	struct command command = { type->command, &handle, sizeof(handle), NULL, 0, 0 };
	uint64_t response;
	union method method;

	method_init(&method, type->object, type->method);
	method_add_attr(&method, HANDLE, 0, handle);
	if (type->response_size) {
		method_add_output(&method, RESPONSE, &response, type->response_size);
		command =
			(struct command){ type->command,       &request, sizeof(request), &response,
					  type->response_size, 0 };
	}
	return send ? send(nic.context->cmd_fd, &command)
		    : method_call(nic.context->cmd_fd, &method);
}

static void test_transport_pairs(const struct object_type *type)
{
	static transport_fn *const transports[] = { command_write, command_invoke, NULL };
	static const char *const names[] = { "write", "INVOKE_WRITE", "method" };

	for (size_t creator = 0; creator < ARRAY_SIZE(transports); creator++) {
		for (size_t destroyer = 0; destroyer < ARRAY_SIZE(transports); destroyer++) {
			uint32_t handle = type->create(transports[creator]);
			uint32_t count = count_handles(nic.context->cmd_fd, type->object);

			CHECK(!destroy_object(type, transports[destroyer], handle));
			CHECK(count_handles(nic.context->cmd_fd, type->object) == count - 1);
			printf("%s %u, %s then %s; again: %s", type->name, handle, names[creator],
			       names[destroyer],
			       get_error_name(destroy_object(type, transports[destroyer], handle)));
			printf("; in use or another type: %s\n",
			       get_error_name(destroy_object(type, transports[destroyer],
							     nic.pd->handle)));
		}
	}
}

int main(void)
{
	page = map_pages(1);
	nic_open(&nic, NULL, DEFAULT_GID_INDEX);
	for (size_t i = 0; i < ARRAY_SIZE(object_types); i++)
		test_transport_pairs(&object_types[i]);
	nic_close(&nic);
	return EXIT_SUCCESS;
}
