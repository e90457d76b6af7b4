/* SPDX-License-Identifier: MIT */
/* The commands that establish and end a connection: CONNECT, ACCEPT, REJECT, NOTIFY, DISCONNECT. */
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "cm/cm_commands.h"

enum {
	QP_NUMBER_MASK = 0xffffff
};

#define PRIVILEGED_QKEY_BIT 0x80000000U

static void unlock_qp(struct cm_request *request, bool is_replied)
{
	(void)is_replied;
	rdmaproxy__put_object_ref(&request->qp);
}

/*
 * Forwards a request that states a QP number, which must be the guest's on the id's device. An
 * iWARP device connects whichever QP has that number, and an InfiniBand or RoCE peer ends the
 * connection that it already has with that number. The QP stays locked until the request ends, so
 * that it cannot be destroyed and its number given to another process meanwhile.
 */
static int forward_with_qp(struct cm_request *request, uint32_t qp_number, bool is_qp_optional)
{
	struct rdmaproxy_call *call = &request->call;
	int error = 0;

	request->cleanup = unlock_qp;
	qp_number &= QP_NUMBER_MASK;
	if ((qp_number || !is_qp_optional) &&
	    rdmaproxy__lock_by_alternate_id(call->proxy, request->id->device, UVERBS_OBJECT_QP,
					    qp_number, &request->qp) < 0)
		error = rdmaproxy_call_need(call, RDMAPROXY_ALLOW_ANY_QPN);
	if (!error)
		error = rdmaproxy__cm_forward_request(request);
	if (!error)
		request->id->qp_number = qp_number;
	return error;
}

static int handle_connect(struct cm_request *request)
{
	const struct rdma_ucm_connect *body = request->body;

	if (!body->conn_param.valid)
		return rdmaproxy__refuse(&request->call, -EINVAL, "conn_param.valid is 0");

	/* A UD id only looks up the peer's QP, and needs none itself. */
	return forward_with_qp(request, body->conn_param.qp_num,
			       request->id->qp_type == IB_UVERBS_QPT_UD);
}

const struct cm_command rdmaproxy__cm_cmd_connect = {
	CM_REQUEST("CONNECT", rdma_ucm_connect, CM_ID_FIELD(rdma_ucm_connect),
		   RDMAPROXY_FIELD(rdma_ucm_connect, conn_param.qp_num, RDMAPROXY_VALUE),
		   RDMAPROXY_FIELD(rdma_ucm_connect, conn_param.qkey, RDMAPROXY_GATE,
				   .mask = PRIVILEGED_QKEY_BIT, .needs = RDMAPROXY_ALLOW_QKEY)),
	.request.min_size = offsetof(struct rdma_ucm_connect, ece),
	.flags = CM_NEEDS_DEVICE,
	.next_state = CM_STATE_CONNECT,
	.handle = handle_connect,
};

/* With conn_param the passive side accepts and sets its uid. Without, the active side sends RTU. */
static int handle_accept(struct cm_request *request)
{
	struct rdma_ucm_accept *body = request->body;
	const uint64_t uid = body->uid;

	body->uid = request->object->token;
	if (!body->conn_param.valid)
		return rdmaproxy__cm_forward_request(request);

	const int error = forward_with_qp(request, body->conn_param.qp_num, false);

	if (!error)
		request->object->uid = uid;
	return error;
}

const struct cm_command rdmaproxy__cm_cmd_accept = {
	CM_REQUEST("ACCEPT", rdma_ucm_accept, CM_ID_FIELD(rdma_ucm_accept),
		   RDMAPROXY_FIELD(rdma_ucm_accept, conn_param.qp_num, RDMAPROXY_VALUE),
		   RDMAPROXY_FIELD(rdma_ucm_accept, conn_param.qkey, RDMAPROXY_GATE,
				   .mask = PRIVILEGED_QKEY_BIT, .needs = RDMAPROXY_ALLOW_QKEY)),
	.request.min_size = offsetof(struct rdma_ucm_accept, ece),
	.flags = CM_NEEDS_DEVICE,
	.handle = handle_accept,
};

const struct cm_command rdmaproxy__cm_cmd_reject = {
	CM_REQUEST("REJECT", rdma_ucm_reject, CM_ID_FIELD(rdma_ucm_reject),
		   RDMAPROXY_FIELD(rdma_ucm_reject, reason, RDMAPROXY_VALUE)),
	.flags = CM_NEEDS_DEVICE,
};

/*
 * For IB_EVENT_PATH_MIG, cm_migrate() switches to the alternate path that the peer stated. That can
 * start at a port of any device, and the kernel copies it without taking references.
 */
static int handle_notify(struct cm_request *request)
{
	const struct rdma_ucm_notify *body = request->body;

	if (body->event != CM_NOTIFY_COMM_EST)
		return rdmaproxy__refuse(&request->call, -EINVAL,
					 "event %u, expected %d (COMM_EST)", body->event,
					 CM_NOTIFY_COMM_EST);
	return rdmaproxy__cm_forward_request(request);
}

const struct cm_command rdmaproxy__cm_cmd_notify = {
	CM_REQUEST("NOTIFY", rdma_ucm_notify, CM_ID_FIELD(rdma_ucm_notify),
		   RDMAPROXY_FIELD(rdma_ucm_notify, event, RDMAPROXY_VALUE)),
	.flags = CM_NEEDS_DEVICE,
	.handle = handle_notify,
};

const struct cm_command rdmaproxy__cm_cmd_disconnect = {
	CM_REQUEST("DISCONNECT", rdma_ucm_disconnect, CM_ID_FIELD(rdma_ucm_disconnect)),
	.flags = CM_NEEDS_DEVICE,
};
