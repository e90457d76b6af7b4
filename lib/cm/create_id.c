/* SPDX-License-Identifier: MIT */
/* CREATE_ID and DESTROY_ID. */
#include <rdma/ib_user_ioctl_verbs.h>

#include "cm/cm_commands.h"
#include "cm/cm_forward.h"
#include "cm/id.h"

/* As ucma_get_qp_type(). The host rejects an unknown port space. */
static uint8_t get_qp_type(const struct rdma_ucm_create_id *body)
{
	if (body->ps == RDMA_PS_IB)
		return body->qp_type;
	return body->ps == RDMA_PS_TCP ? IB_UVERBS_QPT_RC : IB_UVERBS_QPT_UD;
}

static int handle_create_id(struct cm_request *request)
{
	const struct rdma_ucm_create_id *body = request->body;
	const uint64_t owner = rdmaproxy__get_task_id(request->call.proxy, request->call.task);
	int error =
		rdmaproxy__cm_alloc_id(request->file, owner, &request->id, &request->call.reason);

	if (error)
		return error;

	struct cm_id *id = request->id;

	id->object.uid = body->uid;
	id->port_space = body->ps;
	id->qp_type = get_qp_type(body);
	error = rdmaproxy__cm_host_create_id(request->file, id->object.token, id->port_space,
					     id->qp_type, &id->object.host_handle);
	return rdmaproxy__cm_finish_create(request, &id->object, error);
}

const struct cm_command rdmaproxy__cm_cmd_create_id = {
	CM_REQUEST("CREATE_ID", rdma_ucm_create_id,
		   RDMAPROXY_FIELD(rdma_ucm_create_id, ps, RDMAPROXY_VALUE)),
	CM_RESPONSE(rdma_ucm_create_id, sizeof(uint32_t), sizeof(uint32_t)),
	.flags = CM_IS_UNDOABLE,
	.handle = handle_create_id,
};

const struct cm_command rdmaproxy__cm_cmd_destroy_id = {
	CM_REQUEST("DESTROY_ID", rdma_ucm_destroy_id, CM_ID_FIELD(rdma_ucm_destroy_id)),
	CM_RESPONSE(rdma_ucm_destroy_id, sizeof(uint32_t), sizeof(uint32_t)),
	.flags = CM_ALLOWS_NO_HOST_ID,
	.handle = rdmaproxy__cm_handle_destroy,
};
