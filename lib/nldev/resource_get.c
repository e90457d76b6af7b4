/* SPDX-License-Identifier: MIT */
/* NLDEV replies about the guest's own objects. They never contain a memory key. */
#include <rdma/ib_user_ioctl_verbs.h>
#include <stdlib.h>

#include "nldev/nldev.h"

enum {
	MAX_INDEX_BYTES = 64 << 20, /* for all of a guest's SRQ dumps together */
	RANGES_PER_ENTRY = 180      /* this many always fit in a datagram */
};

enum field_condition {
	ALWAYS,
	IF_SET,
	IF_CONNECTED,
	IF_MIGRATES,
	IF_HAS_QP
};

struct resource_field_spec {
	uint16_t attribute; /* 0 ends a list */
	uint8_t size;
	uint8_t condition;
	uint16_t offset; /* these two locate the member in struct resource */
	uint8_t member_size;
};

#define FIELD(attribute, type, member, condition)                                      \
	{                                                                              \
		attribute, sizeof(type), condition, offsetof(struct resource, member), \
			sizeof(((struct resource *)0)->member)                         \
	}

static const struct resource_field_spec pd_fields[] = {
	FIELD(RDMA_NLDEV_ATTR_RES_USECNT, uint64_t, users, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_CTXN, uint32_t, context, IF_SET),
	{ 0 },
};

static const struct resource_field_spec cq_fields[] = {
	FIELD(RDMA_NLDEV_ATTR_RES_CQE, uint32_t, size, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_USECNT, uint64_t, users, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_CTXN, uint32_t, context, IF_SET),
	{ 0 },
};

static const struct resource_field_spec qp_fields[] = {
	FIELD(RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t, port, IF_SET),
	FIELD(RDMA_NLDEV_ATTR_RES_PDN, uint32_t, pd, IF_SET),
	FIELD(RDMA_NLDEV_ATTR_RES_RQPN, uint32_t, remote_qp_number, IF_CONNECTED),
	FIELD(RDMA_NLDEV_ATTR_RES_RQ_PSN, uint32_t, rq_psn, IF_CONNECTED),
	FIELD(RDMA_NLDEV_ATTR_RES_SQ_PSN, uint32_t, sq_psn, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, uint8_t, migration_state, IF_MIGRATES),
	FIELD(RDMA_NLDEV_ATTR_RES_TYPE, uint8_t, subtype, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_STATE, uint8_t, state, ALWAYS),
	{ 0 },
};

static const struct resource_field_spec cm_id_fields[] = {
	FIELD(RDMA_NLDEV_ATTR_PORT_INDEX, uint32_t, port, IF_SET),
	FIELD(RDMA_NLDEV_ATTR_RES_LQPN, uint32_t, qp_number, IF_HAS_QP),
	FIELD(RDMA_NLDEV_ATTR_RES_TYPE, uint8_t, subtype, IF_HAS_QP),
	FIELD(RDMA_NLDEV_ATTR_RES_PS, uint32_t, port_space, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_STATE, uint8_t, state, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_SRC_ADDR, struct sockaddr_storage, source, IF_SET),
	FIELD(RDMA_NLDEV_ATTR_RES_DST_ADDR, struct sockaddr_storage, destination, IF_SET),
	{ 0 },
};

static const struct resource_field_spec mr_fields[] = {
	FIELD(RDMA_NLDEV_ATTR_RES_MRLEN, uint64_t, size, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_PDN, uint32_t, pd, IF_SET),
	{ 0 },
};

static const struct resource_field_spec srq_fields[] = {
	FIELD(RDMA_NLDEV_ATTR_RES_TYPE, uint8_t, subtype, ALWAYS),
	FIELD(RDMA_NLDEV_ATTR_RES_PDN, uint32_t, pd, IF_SET),
	FIELD(RDMA_NLDEV_ATTR_RES_CQN, uint32_t, cq, IF_SET),
	{ 0 },
};

const struct resource_spec rdmaproxy__resource_specs[RESOURCE_SPEC_COUNT] = {
	[RESOURCE_PD] = { "pd", RESOURCE_PD, RDMA_NLDEV_ATTR_RES_PD, RDMA_NLDEV_ATTR_RES_PD_ENTRY,
			  RDMA_NLDEV_ATTR_RES_PDN, false, pd_fields },
	[RESOURCE_CQ] = { "cq", RESOURCE_CQ, RDMA_NLDEV_ATTR_RES_CQ, RDMA_NLDEV_ATTR_RES_CQ_ENTRY,
			  RDMA_NLDEV_ATTR_RES_CQN, false, cq_fields },
	[RESOURCE_QP] = { "qp", RESOURCE_QP, RDMA_NLDEV_ATTR_RES_QP, RDMA_NLDEV_ATTR_RES_QP_ENTRY,
			  RDMA_NLDEV_ATTR_RES_LQPN, true, qp_fields },
	[RESOURCE_CM_ID] = { "cm_id", RESOURCE_CM_ID, RDMA_NLDEV_ATTR_RES_CM_ID,
			     RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, RDMA_NLDEV_ATTR_RES_CM_IDN, true,
			     cm_id_fields },
	[RESOURCE_MR] = { "mr", RESOURCE_MR, RDMA_NLDEV_ATTR_RES_MR, RDMA_NLDEV_ATTR_RES_MR_ENTRY,
			  RDMA_NLDEV_ATTR_RES_MRN, false, mr_fields },
	[RESOURCE_CTX] = { "ctx", RESOURCE_CTX, RDMA_NLDEV_ATTR_RES_CTX,
			   RDMA_NLDEV_ATTR_RES_CTX_ENTRY, RDMA_NLDEV_ATTR_RES_CTXN, false, NULL },
	[RESOURCE_SRQ] = { "srq", RESOURCE_SRQ, RDMA_NLDEV_ATTR_RES_SRQ,
			   RDMA_NLDEV_ATTR_RES_SRQ_ENTRY, RDMA_NLDEV_ATTR_RES_SRQN, false,
			   srq_fields },
	[RESOURCE_SPEC_MR_COUNTERS] = { "mr", RESOURCE_MR, RDMA_NLDEV_ATTR_RES_MR,
					RDMA_NLDEV_ATTR_RES_MR_ENTRY, RDMA_NLDEV_ATTR_RES_MRN,
					false, NULL },
};

static uint32_t get_reported_id(const struct nldev_request *request,
				const struct resource *resource)
{
	return request->walk.type == RESOURCE_QP ? resource->qp_number : resource->id;
}

static bool is_field_reported(const struct resource_field_spec *field,
			      const struct resource *resource)
{
	const uint8_t type = resource->subtype;
	const bool is_connected = type == IB_UVERBS_QPT_RC || type == IB_UVERBS_QPT_UC;

	switch (field->condition) {
	case IF_SET:
		return !is_zero((const uint8_t *)resource + field->offset, field->member_size);
	case IF_CONNECTED:
		return is_connected;
	case IF_MIGRATES:
		return is_connected || type == IB_UVERBS_QPT_XRC_INI ||
		       type == IB_UVERBS_QPT_XRC_TGT;
	case IF_HAS_QP:
		return resource->qp_number != 0;
	default:
		return true;
	}
}

/*
 * Writes up to RANGES_PER_ENTRY ranges of an SRQ's QP numbers, from index->next on. Returns the
 * position of the first pair left, or 0 if none is.
 */
static size_t put_srq_users(struct nlmsg_buffer *buffer, const struct srq_index *index,
			    uint32_t srq)
{
	const size_t table =
		rdmaproxy__begin_nla_nest(buffer, RDMA_NLDEV_ATTR_RES_QP | NLA_F_NESTED);
	const uint64_t *pairs = index->pairs;
	size_t position = 0;

	for (size_t end = index->count; position < end;) {
		const size_t middle = position + (end - position) / 2;

		if (pairs[middle] >> 32 < srq)
			position = middle + 1;
		else
			end = middle;
	}
	if (index->next && pairs[index->next] >> 32 == srq)
		position = index->next;
	for (int i = 0;
	     i < RANGES_PER_ENTRY && position < index->count && pairs[position] >> 32 == srq; i++) {
		const size_t entry = rdmaproxy__begin_nla_nest(
			buffer, RDMA_NLDEV_ATTR_RES_QP_ENTRY | NLA_F_NESTED);
		const size_t first = position++;

		while (position < index->count && pairs[position] == pairs[position - 1] + 1)
			position++;
		put_u32(buffer,
			position - first > 1 ? RDMA_NLDEV_ATTR_MIN_RANGE : RDMA_NLDEV_ATTR_RES_LQPN,
			pairs[first]);
		if (position - first > 1)
			put_u32(buffer, RDMA_NLDEV_ATTR_MAX_RANGE, pairs[position - 1]);
		rdmaproxy__end_nla_nest(buffer, entry);
	}
	rdmaproxy__end_nla_nest(buffer, table);
	return position < index->count && pairs[position] >> 32 == srq ? position : 0;
}

/* Returns as put_srq_users() does. */
static size_t put_resource(struct nldev_request *request, const struct resource *resource)
{
	const struct rdmaproxy_callbacks *callbacks = &request->proxy->callbacks;
	struct nlmsg_buffer *buffer = request->buffer;
	int32_t pid = 0;

	put_u32(buffer, request->resource_spec->id_attribute, get_reported_id(request, resource));
	for (const struct resource_field_spec *field = request->resource_spec->fields;
	     field && field->attribute; field++) {
		const uint8_t *member = (const uint8_t *)resource + field->offset;

		if (!is_field_reported(field, resource))
			continue;
		if (field->size == field->member_size)
			rdmaproxy__put_nla(buffer, field->attribute, member, field->size);
		else
			rdmaproxy__put_nla_integer(buffer, field->attribute, field->size,
						   load_integer(member, field->member_size));
	}
	if (request->walk.type == RESOURCE_CQ)
		put_u8(buffer, RDMA_NLDEV_ATTR_DEV_DIM, 0); /* DIM applies only to kernel CQs */
	if (resource->owner && callbacks->task_pid &&
	    request->resource_spec != &rdmaproxy__resource_specs[RESOURCE_SPEC_MR_COUNTERS])
		pid = callbacks->task_pid(request->task, resource->owner);
	if (pid > 0)
		put_u32(buffer, RDMA_NLDEV_ATTR_RES_PID, pid);
	return request->walk.type == RESOURCE_SRQ
		       ? put_srq_users(buffer, &request->srq_index, resource->id)
		       : 0;
}

static bool is_hidden_driver_qp(const struct nldev_request *request,
				const struct resource *resource)
{
	return request->walk.type == RESOURCE_QP && resource->subtype == IB_UVERBS_QPT_DRIVER &&
	       !request->value[ARG_DETAILS];
}

static bool is_on_other_port(const struct nldev_request *request, const struct resource *resource)
{
	return request->resource_spec->has_port && request->has_value[ARG_PORT] &&
	       request->value[ARG_PORT] != resource->port;
}

/* Returns true if `visit` never stopped the walk. */
static bool walk_from_start(struct nldev_request *request, enum resource_type type,
			    bool (*visit)(struct resource_walk *walk,
					  const struct resource *resource))
{
	request->walk =
		(struct resource_walk){ .device = request->device, .type = type, .visit = visit };
	return rdmaproxy__walk_resources(request->proxy, &request->walk);
}

static bool count_resource(struct resource_walk *walk, const struct resource *resource)
{
	struct nldev_request *request = (struct nldev_request *)walk;

	request->resource_count += !is_hidden_driver_qp(request, resource);
	return true;
}

int rdmaproxy__fill_resource_summary(struct nldev_request *request)
{
	struct nlmsg_buffer *buffer = request->buffer;
	size_t table;

	put_device_handle(request);
	table = rdmaproxy__begin_nla_nest(buffer, RDMA_NLDEV_ATTR_RES_SUMMARY);
	for (enum resource_type type = 0; type < RESOURCE_TYPES; type++) {
		const size_t entry =
			rdmaproxy__begin_nla_nest(buffer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);

		request->resource_count = 0;
		walk_from_start(request, type, count_resource);
		put_string(buffer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME,
			   rdmaproxy__resource_specs[type].name);
		put_u64(buffer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, request->resource_count);
		rdmaproxy__end_nla_nest(buffer, entry);
	}
	rdmaproxy__end_nla_nest(buffer, table);
	return 0;
}

static bool add_srq_user(struct resource_walk *walk, const struct resource *qp)
{
	struct nldev_request *request = (struct nldev_request *)walk;
	struct srq_index *index = &request->srq_index;

	if (!qp->srq)
		return true;
	if (!index->pairs)
		index->capacity++;
	else if (index->count < index->capacity)
		index->pairs[index->count++] = (uint64_t)qp->srq << 32 | qp->qp_number;
	return true;
}

static int compare_pairs(const void *first, const void *second)
{
	return COMPARE(*(const uint64_t *)first, *(const uint64_t *)second);
}

/* One pass counts and one fills. Searching all QPs for each SRQ, as Linux does, is quadratic. */
static int build_srq_index(struct nldev_request *request)
{
	struct srq_index *index = &request->srq_index;
	size_t size;

	walk_from_start(request, RESOURCE_QP, add_srq_user);
	size = index->capacity * sizeof(*index->pairs);
	if (size == 0)
		return 0;
	if (atomic_fetch_add(&request->proxy->netlink_bytes, size) + size > MAX_INDEX_BYTES)
		return REFUSE(request, -ENOMEM,
			      "this dump needs %zu bytes, and unread SRQ dumps are limited to %d",
			      size, MAX_INDEX_BYTES);
	index->pairs = malloc(size);
	if (!index->pairs)
		return -ENOMEM;
	walk_from_start(request, RESOURCE_QP, add_srq_user);
	qsort(index->pairs, index->count, sizeof(*index->pairs), compare_pairs);
	return 0;
}

void rdmaproxy__free_srq_index(struct nldev_request *request)
{
	request->proxy->netlink_bytes -=
		request->srq_index.capacity * sizeof(*request->srq_index.pairs);
	free(request->srq_index.pairs);
}

static int prepare_listing(struct nldev_request *request)
{
	if (request->has_value[ARG_PORT] && !has_valid_port(request))
		return -EINVAL;
	return request->resource_spec->type == RESOURCE_SRQ ? build_srq_index(request) : 0;
}

static bool skip_other_ids(struct resource_walk *walk, const struct resource *resource)
{
	const struct nldev_request *request = (struct nldev_request *)walk;

	return get_reported_id(request, resource) != request->value[ARG_ID];
}

static bool put_requested_resource(struct resource_walk *walk, const struct resource *resource)
{
	struct nldev_request *request = (struct nldev_request *)walk;

	if (skip_other_ids(walk, resource))
		return false; /* it has just been destroyed */
	if (is_on_other_port(request, resource))
		request->result = -EAGAIN; /* as in Linux */
	else
		request->result = put_resource(request, resource) ? -EMSGSIZE : 0;
	return false;
}

int rdmaproxy__fill_resource_info(struct nldev_request *request)
{
	int error = -EINVAL;

	if (request->has_value[ARG_ID] &&
	    request->has_value[ARG_PORT] == request->resource_spec->has_port)
		error = prepare_listing(request);
	if (error)
		return error;
	put_device_handle(request);
	request->result = -ENOENT;
	/* Find it first, so that the host is queried for this object only. */
	if (!walk_from_start(request, request->resource_spec->type, skip_other_ids)) {
		request->walk.detailed = true;
		request->walk.visit = put_requested_resource;
		rdmaproxy__walk_resources(request->proxy, &request->walk);
	}
	return request->result;
}

/* An SRQ whose QPs do not fit in one entry is listed again, with the remaining ones. */
static bool put_entries(struct resource_walk *walk, const struct resource *resource)
{
	struct nldev_request *request = (struct nldev_request *)walk;
	struct nlmsg_buffer *buffer = request->buffer;

	if (is_hidden_driver_qp(request, resource) || is_on_other_port(request, resource))
		return true;
	do {
		const size_t entry =
			rdmaproxy__begin_nla_nest(buffer, request->resource_spec->entry_attribute);
		const size_t next = put_resource(request, resource);

		if (buffer->overflow) {
			rdmaproxy__trim_nlmsg(buffer, entry);
			return false;
		}
		rdmaproxy__end_nla_nest(buffer, entry);
		request->srq_index.next = next;
	} while (request->srq_index.next);
	return true;
}

int rdmaproxy__dump_resources(struct nldev_request *request)
{
	struct nlmsg_buffer *buffer = request->buffer;
	size_t table;

	if (request->is_complete)
		return 0;
	if (!request->walk.visit) {
		const int error = prepare_listing(request);

		if (error)
			return error;
		request->walk = (struct resource_walk){ .device = request->device,
							.type = request->resource_spec->type,
							.detailed = true,
							.visit = put_entries };
	}
	rdmaproxy__begin_nlmsg(buffer, &request->reply);
	put_device_handle(request);
	table = rdmaproxy__begin_nla_nest(buffer, request->resource_spec->table_attribute);
	request->is_complete = rdmaproxy__walk_resources(request->proxy, &request->walk);
	rdmaproxy__end_nla_nest(buffer, table);
	rdmaproxy__end_nlmsg(buffer, 0);
	return buffer->length > table + NLA_HDRLEN;
}
