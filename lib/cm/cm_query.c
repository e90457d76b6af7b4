/* SPDX-License-Identifier: MIT */
/* The commands that read an id's addresses, paths, service records and QP attributes. */
#include "cm/cm_commands.h"

enum {
	MAX_PATH_COUNT = 2 /* primary and alternate */
};

_Static_assert(sizeof(struct rdma_ucm_query_addr_resp) >=
		       sizeof(struct rdma_ucm_query_path_resp) +
			       MAX_PATH_COUNT * sizeof(struct ib_path_rec_data),
	       "the staged QUERY response holds every path");

/*
 * Forwards a query, and clears the response if the id is on a device that the guest may not use. An
 * id can acquire a device at any time but never loses it, so the check follows the query.
 */
static int forward_query(struct cm_request *request)
{
	struct cm_binding binding;
	int error = rdmaproxy__cm_forward_request(request);

	if (!error)
		error = rdmaproxy__cm_verify_device(request->id, &binding);
	if (error != -ENODEV)
		return error;
	memset(request->response->bytes, 0, request->response->length);
	return 0;
}

const struct cm_command rdmaproxy__cm_cmd_query_route = {
	CM_REQUEST("QUERY_ROUTE", rdma_ucm_query, CM_ID_FIELD(rdma_ucm_query)),
	CM_RESPONSE(rdma_ucm_query, offsetof(struct rdma_ucm_query_route_resp, ibdev_index),
		    sizeof(struct rdma_ucm_query_route_resp)),
	.handle = forward_query,
};

/* The kernel writes only the paths that exist and fit. */
static int query_paths(struct cm_request *request)
{
	struct arg *response = request->response;
	const struct rdma_ucm_query_path_resp *header = (const void *)response->bytes;
	const size_t capacity = (response->length - sizeof(*header)) / sizeof(header->path_data[0]);
	const int error = forward_query(request);

	response->length =
		sizeof(*header) + MIN(capacity, header->num_paths) * sizeof(header->path_data[0]);
	return error;
}

static bool is_service_query(const void *body)
{
	return ((const struct rdma_ucm_query *)body)->option == CM_QUERY_IB_SERVICE;
}

/* The kernel writes the records that exist and fit, and nothing at all unless one does. */
static int query_services(struct cm_request *request)
{
	struct arg *response = request->response;
	const struct cm_query_ib_service_resp *services = (const void *)response->bytes;
	const int error = forward_query(request);
	const size_t capacity = (response->length - sizeof(*services)) / sizeof(services->recs[0]);
	const size_t count = MIN(capacity, services->num_service_recs);

	response->length = count ? sizeof(*services) + count * sizeof(services->recs[0]) : 0;
	return error;
}

static int handle_query(struct cm_request *request)
{
	const struct rdma_ucm_query *body = request->body;

	switch (body->option) {
	case RDMA_USER_CM_QUERY_ADDR:
	case RDMA_USER_CM_QUERY_GID:
		return forward_query(request);
	case RDMA_USER_CM_QUERY_PATH:
		return query_paths(request);
	case CM_QUERY_IB_SERVICE:
		return query_services(request);
	default:
		return rdmaproxy__refuse(&request->call, -ENOSYS, "option %u is unknown",
					 body->option);
	}
}

const struct cm_command rdmaproxy__cm_cmd_query = {
	CM_REQUEST("QUERY", rdma_ucm_query, CM_ID_FIELD(rdma_ucm_query),
		   RDMAPROXY_FIELD(rdma_ucm_query, option, RDMAPROXY_VALUE)),
	CM_RESPONSE(rdma_ucm_query, sizeof(struct rdma_ucm_query_path_resp),
		    sizeof(struct rdma_ucm_query_addr_resp)),
	.has_unbounded_response = is_service_query,
	.handle = handle_query,
};

const struct cm_command rdmaproxy__cm_cmd_init_qp_attr = {
	CM_REQUEST("INIT_QP_ATTR", rdma_ucm_init_qp_attr, CM_ID_FIELD(rdma_ucm_init_qp_attr),
		   RDMAPROXY_FIELD(rdma_ucm_init_qp_attr, qp_state, RDMAPROXY_VALUE)),
	CM_RESPONSE(rdma_ucm_init_qp_attr, sizeof(struct ib_uverbs_qp_attr),
		    sizeof(struct ib_uverbs_qp_attr)),
	.flags = CM_NEEDS_DEVICE,
};
