/* SPDX-License-Identifier: MIT */
/*
 * DEVX, under RDMAPROXY_ALLOW_DEVX: commands that go directly to the ConnectX firmware, which
 * validates them. They refer to memory only by UMEM id, so UMEM_REG has the only address to
 * translate.
 */
#include <endian.h>
#include <linux/capability.h>
#include <string.h>

#include "mlx5.h"

enum {
	MLX5_CMD_OP_QUERY_HCA_CAP = 0x100,
	RATE_CONTEXT_SIZE = 48,
	UMEM_ACCESS = IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_REMOTE_WRITE |
		      IB_UVERBS_ACCESS_REMOTE_READ | IB_UVERBS_ACCESS_RELAXED_ORDERING
};

/* The big-endian header of every firmware command. A reply is at least as long. */
struct devx_command_header {
	uint16_t opcode;
	uint16_t uid;
	uint16_t tunnel;
	uint16_t modifier;
	uint64_t target;
};

enum {
	HEADER_SIZE = sizeof(struct devx_command_header)
};

/*
 * Requires the grant, and that the guest would inherit no capability of the sandbox:
 * mlx5_ib_devx_create() gives a DEVX context the firmware rights that match its creator's.
 */
int rdmaproxy__mlx5_check_devx(struct rdmaproxy_call *call)
{
	const int error = rdmaproxy_call_need(call, RDMAPROXY_ALLOW_DEVX);

	if (error)
		return error;
	if (rdmaproxy_call_is_capable(call, CAP_SYS_RAWIO))
		return rdmaproxy_call_refuse(
			call, EOPNOTSUPP,
			"DEVX would inherit CAP_SYS_RAWIO, which the sandbox must drop");
	if (!rdmaproxy_call_has_grant(call, RDMAPROXY_ALLOW_RAW) &&
	    rdmaproxy_call_is_capable(call, CAP_NET_RAW))
		return rdmaproxy_call_refuse(
			call, EOPNOTSUPP,
			"DEVX would inherit the sandbox's CAP_NET_RAW: drop it, or grant raw");
	return 0;
}

/* libmlx5 sends this at every open, to read the capabilities of its own PCI function. */
static bool is_capability_query(const struct rdmaproxy_call *call)
{
	size_t length;
	const void *const bytes =
		rdmaproxy_call_attr(call, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, &length);
	struct devx_command_header header;

	if (length != sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	return be16toh(header.opcode) == MLX5_CMD_OP_QUERY_HCA_CAP && header.uid == 0 &&
	       header.tunnel == 0 && header.target == 0;
}

static int check_command(struct rdmaproxy_call *call)
{
	return is_capability_query(call) ? 0 : rdmaproxy__mlx5_check_devx(call);
}

static const struct rdmaproxy_attr general_command[] = {
	RDMAPROXY_BUFFER("command", MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	RDMAPROXY_BUFFER("reply", MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, RDMAPROXY_ATTR_OUT,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr query_uar[] = {
	RDMAPROXY_IN("index", MLX5_IB_ATTR_DEVX_QUERY_UAR_USER_IDX, RDMAPROXY_REQUIRED, 4,
		     RDMAPROXY_VALUE),
	RDMAPROXY_OUT("page", MLX5_IB_ATTR_DEVX_QUERY_UAR_DEV_IDX, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr query_eqn[] = {
	RDMAPROXY_IN("vector", MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC, RDMAPROXY_REQUIRED, 4,
		     RDMAPROXY_VALUE),
	RDMAPROXY_OUT("eqn", MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr subscribe_event[] = {
	RDMAPROXY_WORD("channel", MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_EVENT_FILE, .type = MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD),
	RDMAPROXY_WORD("object", MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE, 0, RDMAPROXY_USE,
		       .type = MLX5_IB_OBJECT_DEVX_OBJ),
	RDMAPROXY_BUFFER("events", MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST,
			 RDMAPROXY_ATTR_IN, RDMAPROXY_REQUIRED, sizeof(uint16_t),
			 RDMAPROXY_ANY_SIZE),
	RDMAPROXY_IN("eventfd", MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM, 0, 4, RDMAPROXY_EVENTFD),
	RDMAPROXY_IN("cookie", MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, 0, 8, RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr create_object[] = {
	RDMAPROXY_WORD("object", MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_CREATE, .type = MLX5_IB_OBJECT_DEVX_OBJ),
	RDMAPROXY_BUFFER("command", MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	RDMAPROXY_BUFFER("reply", MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, RDMAPROXY_ATTR_OUT,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr destroy_object[] = {
	RDMAPROXY_WORD("object", MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_DESTROY, .type = MLX5_IB_OBJECT_DEVX_OBJ),
	{ .name = NULL },
};

/* The next three methods also accept the handle of a verbs object. */
static const struct rdmaproxy_attr modify_object[] = {
	RDMAPROXY_WORD("object", MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_USE, .type = RDMAPROXY_ANY_TYPE),
	RDMAPROXY_BUFFER("command", MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	RDMAPROXY_BUFFER("reply", MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT, RDMAPROXY_ATTR_OUT,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr query_object[] = {
	RDMAPROXY_WORD("object", MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_USE, .type = RDMAPROXY_ANY_TYPE),
	RDMAPROXY_BUFFER("command", MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	RDMAPROXY_BUFFER("reply", MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT, RDMAPROXY_ATTR_OUT,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr query_object_async[] = {
	RDMAPROXY_WORD("object", MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_USE, .type = RDMAPROXY_ANY_TYPE),
	RDMAPROXY_BUFFER("command", MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_CMD_IN, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, HEADER_SIZE, RDMAPROXY_ANY_SIZE),
	RDMAPROXY_WORD("channel", MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD, RDMAPROXY_REQUIRED,
		       RDMAPROXY_EVENT_FILE, .type = MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD),
	RDMAPROXY_IN("wr_id", MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_VALUE),
	RDMAPROXY_IN("length", MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_VALUE),
	{ .name = NULL },
};

/* With a dma-buf, the address is an offset into it. */
static bool is_guest_memory(const struct rdmaproxy_call *call)
{
	return !rdmaproxy_call_has(call, RDMAPROXY_PARAM_DMABUF);
}

static const struct rdmaproxy_attr register_umem[] = {
	RDMAPROXY_WORD("umem", MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_CREATE, .type = MLX5_IB_OBJECT_DEVX_UMEM),
	RDMAPROXY_IN("addr", MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_REGION, .when = is_guest_memory, .is_union = true),
	RDMAPROXY_IN("length", MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, RDMAPROXY_REQUIRED, 8,
		     RDMAPROXY_VALUE, .param = RDMAPROXY_PARAM_LENGTH),
	RDMAPROXY_FLAGS_IN("access", MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, 0, UMEM_ACCESS,
			   RDMAPROXY_PARAM_ACCESS),
	RDMAPROXY_OUT("id", MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, RDMAPROXY_REQUIRED, 4,
		      RDMAPROXY_VALUE),
	RDMAPROXY_IN("page_sizes", MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP, 0, 8, RDMAPROXY_VALUE),
	RDMAPROXY_WORD("dmabuf", MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD, 0, RDMAPROXY_DMABUF,
		       .param = RDMAPROXY_PARAM_DMABUF),
	{ .name = NULL },
};

static const struct rdmaproxy_attr deregister_umem[] = {
	RDMAPROXY_WORD("umem", MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_DESTROY, .type = MLX5_IB_OBJECT_DEVX_UMEM),
	{ .name = NULL },
};

static const struct rdmaproxy_attr alloc_command_channel[] = {
	RDMAPROXY_WORD("channel", MLX5_IB_ATTR_DEVX_ASYNC_CMD_FD_ALLOC_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_NEW_EVENT_FILE, .type = MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD),
	{ .name = NULL },
};

static const struct rdmaproxy_attr alloc_event_channel[] = {
	RDMAPROXY_WORD("channel", MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_NEW_EVENT_FILE, .type = MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD),
	RDMAPROXY_FLAGS_IN("flags", MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS,
			   RDMAPROXY_REQUIRED, MLX5_IB_UAPI_DEVX_CR_EV_CH_FLAGS_OMIT_DATA,
			   RDMAPROXY_PARAM_NONE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr alloc_pacing[] = {
	RDMAPROXY_WORD("pp", MLX5_IB_ATTR_PP_OBJ_ALLOC_HANDLE, RDMAPROXY_REQUIRED, RDMAPROXY_CREATE,
		       .type = MLX5_IB_OBJECT_PP),
	RDMAPROXY_BUFFER("rate", MLX5_IB_ATTR_PP_OBJ_ALLOC_CTX, RDMAPROXY_ATTR_IN,
			 RDMAPROXY_REQUIRED, 1, RATE_CONTEXT_SIZE),
	RDMAPROXY_FLAGS_IN("flags", MLX5_IB_ATTR_PP_OBJ_ALLOC_FLAGS, RDMAPROXY_REQUIRED,
			   MLX5_IB_UAPI_PP_ALLOC_FLAGS_DEDICATED_INDEX, RDMAPROXY_PARAM_NONE),
	RDMAPROXY_OUT("index", MLX5_IB_ATTR_PP_OBJ_ALLOC_INDEX, RDMAPROXY_REQUIRED, 2,
		      RDMAPROXY_VALUE),
	{ .name = NULL },
};

static const struct rdmaproxy_attr destroy_pacing[] = {
	RDMAPROXY_WORD("pp", MLX5_IB_ATTR_PP_OBJ_DESTROY_HANDLE, RDMAPROXY_REQUIRED,
		       RDMAPROXY_DESTROY, .type = MLX5_IB_OBJECT_PP),
	{ .name = NULL },
};

const struct rdmaproxy_method rdmaproxy__mlx5_devx_methods[] = {
	{ "DEVX_COMMAND", MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER, .attrs = general_command,
	  .check = check_command },
	{ "DEVX_QUERY_UAR", MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_UAR,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = query_uar, .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_QUERY_EQN", MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_QUERY_EQN,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = query_eqn, .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_SUBSCRIBE", MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = subscribe_event,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_CREATE", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = create_object,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_DESTROY", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_DESTROY,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = destroy_object,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_MODIFY", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = modify_object,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_QUERY", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = query_object,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_QUERY_ASYNC", MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = query_object_async,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_REG_UMEM", MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = register_umem,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_DEREG_UMEM", MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = deregister_umem,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_ALLOC_COMMAND_CHANNEL", MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD,
	  MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC, .needs = RDMAPROXY_ALLOW_DEVX,
	  .attrs = alloc_command_channel, .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_ALLOC_EVENT_CHANNEL", MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
	  MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC, .needs = RDMAPROXY_ALLOW_DEVX,
	  .attrs = alloc_event_channel, .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_ALLOC_PACING", MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_ALLOC,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = alloc_pacing,
	  .check = rdmaproxy__mlx5_check_devx },
	{ "DEVX_DESTROY_PACING", MLX5_IB_OBJECT_PP, MLX5_IB_METHOD_PP_OBJ_DESTROY,
	  .needs = RDMAPROXY_ALLOW_DEVX, .attrs = destroy_pacing,
	  .check = rdmaproxy__mlx5_check_devx },
	{ .name = NULL },
};
