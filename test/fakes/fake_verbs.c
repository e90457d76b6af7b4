/* SPDX-License-Identifier: MIT */
/* What the fake kernel does for the core verbs, beyond their table entries. */
#include "fakes/fake_kernel.h"

#include <endian.h>
#include <stdlib.h>

enum {
	MAX_ENTRIES = 1 << 22,
	MAX_FLOW_SPECS = 10,
	PORT_ACTIVE = 4,
	LINK_LAYER_ETHERNET = 2,
	WRITING_ACCESS = IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_REMOTE_WRITE |
			 IB_UVERBS_ACCESS_REMOTE_ATOMIC | IB_UVERBS_ACCESS_MW_BIND
};

static const uint32_t privileged_qkey = 1U << 31;

/* Runs the driver's part of a verb, if it has one. */
#define DRIVER(call, verb) run_driver(call, get_driver_model((call)->context->driver_id)->verb)

static int run_driver(struct kernel_call *call, int (*run)(struct kernel_call *call))
{
	return run ? run(call) : 0;
}

static struct buffer get_attr(const struct kernel_call *call, uint16_t id)
{
	struct buffer buffer;

	buffer.data = fake_request_get_attr(call->request, id, &buffer.size);
	return buffer;
}

int run_get_context(struct kernel_call *call)
{
	int result = call->context->has_context ? -EINVAL : DRIVER(call, get_context);

	if (result == 0)
		call->context->has_context = true;
	return result;
}

/* The device claims every feature, so that a test can see which the library hides. */
int run_query_device(struct kernel_call *call)
{
	struct ib_uverbs_ex_query_device_resp device = {
		.base = { .node_guid = htobe64(fixture_get_guid(call->context->device)),
			  .max_mr_size = UINT64_MAX,
			  .device_cap_flags = UINT32_MAX,
			  .max_cqe = MAX_ENTRIES - 1,
			  .phys_port_cnt = 1 },
		.response_length = MIN(call->out.size, sizeof(device)),
		.odp_caps = { UINT32_MAX, { UINT32_MAX, UINT32_MAX, UINT32_MAX }, 0 },
		.device_cap_flags_ex = UINT64_MAX,
		.raw_packet_caps = UINT32_MAX,
		.max_dm_size = PAGE,
		.xrc_odp_caps = UINT32_MAX,
	};
	bool is_extended = call->request->command == EX_CMD(QUERY_DEVICE);

	if (!call->context->has_context)
		return -EINVAL;
	copy_response(call->out, &device, is_extended ? sizeof(device) : sizeof(device.base));
	return 0;
}

int run_query_port(struct kernel_call *call)
{
	struct ib_uverbs_query_port_resp port = { .gid_tbl_len = FIXTURE_GIDS,
						  .state = PORT_ACTIVE,
						  .link_layer = LINK_LAYER_ETHERNET };

	if (!call->context->has_context || call->values[PORT] != 1)
		return -EINVAL;
	copy_response(call->out, &port, sizeof(port));
	return 0;
}

static uint64_t count_gids(void)
{
	return fake_host.gid_table ? fake_host.gid_count : GID_EMPTY;
}

/* `position` counts the valid entries of the table. */
static struct ib_uverbs_gid_entry get_gid_entry(const struct kernel_call *call, uint32_t position)
{
	struct ib_uverbs_gid_entry entry = { .gid_index = position,
					     .port_num = 1,
					     .gid_type = IB_UVERBS_GID_TYPE_ROCE_V2,
					     .netdev_ifindex = FIXTURE_IFINDEX };

	fixture_get_gid(call->context->device, position, (uint8_t *)entry.gid);
	return fake_host.gid_table ? fake_host.gid_table[position] : entry;
}

int run_query_gid_entry(struct kernel_call *call)
{
	for (uint32_t i = 0; call->context->has_context && i < count_gids(); i++) {
		const struct ib_uverbs_gid_entry entry = get_gid_entry(call, i);

		if (entry.port_num == call->values[PORT] &&
		    entry.gid_index == call->values[INDEX]) {
			copy_response(call->out, &entry, sizeof(entry));
			return 0;
		}
	}
	return call->context->has_context && call->values[PORT] == 1 &&
			       call->values[INDEX] < FIXTURE_GIDS
		       ? -ENODATA
		       : -EINVAL;
}

int run_query_gid_table(struct kernel_call *call)
{
	struct buffer table = get_attr(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
	uint64_t size = call->values[LENGTH];
	uint64_t count = count_gids();

	if (!call->context->has_context || size == 0 || table.size % size ||
	    table.size / size < count)
		return -EINVAL;
	for (uint32_t i = 0; i < count; i++) {
		struct ib_uverbs_gid_entry entry = get_gid_entry(call, i);
		struct buffer element = { (uint8_t *)table.data + i * size, size };

		memset(element.data, 0, size);
		copy_response(element, &entry, sizeof(entry));
	}
	copy_response(get_attr(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES), &count,
		      sizeof(count));
	return 0;
}

int run_info_handles(struct kernel_call *call)
{
	const struct kernel_context *context = call->context;
	struct buffer list = get_attr(call, UVERBS_ATTR_INFO_HANDLES_LIST);
	uint32_t total = 0;

	if (list.size == 0 || list.size % sizeof(uint32_t))
		return -EINVAL;
	for (uint32_t handle = 0; handle < context->object_capacity; handle++) {
		if (!context->objects[handle] ||
		    context->objects[handle]->type != call->values[TYPE])
			continue;
		if (total >= list.size / sizeof(uint32_t))
			break;
		memcpy((uint32_t *)list.data + total++, &handle, sizeof(handle));
	}
	copy_response(get_attr(call, UVERBS_ATTR_INFO_TOTAL_HANDLES), &total, sizeof(total));
	return 0;
}

int pin_region(struct kernel_call *call, uint32_t access)
{
	fake_require(!(access & IB_UVERBS_ACCESS_ON_DEMAND), "on-demand paging is forwarded");
	if (has_value(call, DMABUF))
		return 0;
	return add_pin(call, call->values[ADDRESS], call->values[LENGTH],
		       access & WRITING_ACCESS ? PIN_WRITE : 0);
}

static int pin_mr(struct kernel_call *call, uint32_t access)
{
	if ((call->values[ADDRESS] ^ call->values[IOVA]) % PAGE && has_value(call, ADDRESS))
		return -EINVAL;
	return pin_region(call, access);
}

int run_reg_mr(struct kernel_call *call)
{
	int result = pin_mr(call, call->values[ACCESS]);

	call->object->access = call->values[ACCESS];
	call->object->iova = call->values[IOVA];
	call->object->length = call->values[LENGTH];
	return result < 0 || has_value(call, DMABUF) ? result : DRIVER(call, reg_mr);
}

/* As when the driver created a new MR and could not destroy the old. */
static void leak_old_mr(struct kernel_call *call)
{
	struct kernel_object *mr = call->object;
	struct kernel_object *old = object_new(call->context, UVERBS_OBJECT_MR);

	object_add_parent(old, mr->parents[0]);
	if (!(call->values[FLAGS] & REREG_TRANSLATION))
		return; /* the new one takes over the pages */
	old->pins[0] = mr->pins[0];
	old->pin_count = mr->pin_count;
	mr->pin_count = 0;
}

int run_rereg_mr(struct kernel_call *call)
{
	struct kernel_object *mr = call->object;
	uint64_t flags = call->values[FLAGS];
	uint32_t access = flags & REREG_ACCESS ? call->values[ACCESS] : mr->access;
	int result = 0;

	if (!flags || flags & ~(uint64_t)(REREG_TRANSLATION | REREG_PD | REREG_ACCESS))
		return flags ? -EOPNOTSUPP : -EINVAL;
	if (mr->parent_count != 1 || mr->is_queue || mr->queue_count)
		return -EINVAL;
	if (flags & REREG_PD)
		result = add_parent(call, call->values[INDEX], UVERBS_OBJECT_PD);
	if (result == 0 && flags & REREG_TRANSLATION)
		result = pin_mr(call, access);
	if (result < 0)
		return result;

	if (fake_host.rereg_leaks_old_mr)
		leak_old_mr(call);
	if (flags & REREG_TRANSLATION) {
		swap_first_pin(call);
		mr->iova = call->values[IOVA];
		mr->length = call->values[LENGTH];
	}
	if (flags & REREG_PD) {
		struct kernel_object *old = mr->parents[0];

		mr->parents[0] = call->changes.parents[0];
		call->changes.parents[0] = old;
	}

	/* Not every driver pins again when only the access changes. */
	mr->access = access;
	fake_require(!(access & IB_UVERBS_ACCESS_ON_DEMAND), "on-demand paging is forwarded");
	fake_require(!(access & WRITING_ACCESS) || !mr->pin_count ||
			     kernel_pin_is_writable(call->context->guest, &mr->pins[0]),
		     "a rereg lets the device write pages that are pinned for reading");
	return 0;
}

int run_query_mr(struct kernel_call *call)
{
	const struct kernel_object *mr = call->object;

	copy_response(get_attr(call, UVERBS_ATTR_QUERY_MR_RESP_LENGTH), &mr->length,
		      sizeof(mr->length));
	copy_response(get_attr(call, UVERBS_ATTR_QUERY_MR_RESP_IOVA), &mr->iova, sizeof(mr->iova));
	return 0;
}

int run_create_cq(struct kernel_call *call)
{
	if (call->values[ENTRIES] == 0 || call->values[ENTRIES] >= MAX_ENTRIES)
		return -EINVAL;
	call->object->length = call->values[ENTRIES];
	return DRIVER(call, create_cq);
}

int run_resize_cq(struct kernel_call *call)
{
	if (call->values[ENTRIES] == 0 || call->values[ENTRIES] >= MAX_ENTRIES)
		return -EINVAL;
	return DRIVER(call, resize_cq);
}

static int create_qp(struct kernel_call *call)
{
	switch (call->values[TYPE]) {
	case IB_UVERBS_QPT_RAW_PACKET:
		require_grant(call, RDMAPROXY_ALLOW_RAW, "a raw packet QP");
		break;
	case IB_UVERBS_QPT_XRC_TGT:
		return 0; /* the driver is given no payload */
	case IB_UVERBS_QPT_RC:
	case IB_UVERBS_QPT_UC:
	case IB_UVERBS_QPT_UD:
	case IB_UVERBS_QPT_XRC_INI:
	case IB_UVERBS_QPT_DRIVER:
		break;
	default:
		return -EINVAL;
	}
	if (has_value(call, SOURCE_QPN))
		require_grant(call, RDMAPROXY_ALLOW_RAW, "a source QPN");
	if (call->values[SEND_WR] >= MAX_ENTRIES || call->values[RECV_WR] >= MAX_ENTRIES)
		return -EINVAL;
	return DRIVER(call, create_qp);
}

static void set_cap_values(struct kernel_call *call, const struct ib_uverbs_qp_cap *cap)
{
	bool receives = call->values[TYPE] != IB_UVERBS_QPT_XRC_INI;

	set_value(call, SEND_WR, cap->max_send_wr);
	set_value(call, RECV_WR, receives ? cap->max_recv_wr : 0);
	set_value(call, RECV_SGE, receives ? cap->max_recv_sge : 0);
}

int run_create_qp_method(struct kernel_call *call)
{
	struct buffer asked = get_attr(call, UVERBS_ATTR_CREATE_QP_CAP);
	struct ib_uverbs_qp_cap cap;

	if (asked.size < sizeof(cap))
		return -EINVAL;
	memcpy(&cap, asked.data, sizeof(cap));
	set_cap_values(call, &cap);
	copy_response(get_attr(call, UVERBS_ATTR_CREATE_QP_RESP_CAP), &cap, sizeof(cap));
	return create_qp(call);
}

/* Which of the handles count depends on the rest, as in create_qp() of uverbs_cmd.c. */
static int add_qp_parents(struct kernel_call *call, const struct ib_uverbs_ex_create_qp *in)
{
	bool has_table = in->comp_mask & IB_UVERBS_CREATE_QP_MASK_IND_TABLE;
	bool receives = in->qp_type != IB_UVERBS_QPT_XRC_INI;
	int result = 0;

	if (has_table) {
		set_value(call, TABLE, in->rwq_ind_tbl_handle);
		if (in->max_recv_wr || in->max_recv_sge || in->is_srq)
			return -EINVAL;
		result = add_parent(call, in->rwq_ind_tbl_handle, UVERBS_OBJECT_RWQ_IND_TBL);
	}
	if (in->qp_type == IB_UVERBS_QPT_XRC_TGT)
		return result ? result : add_parent(call, in->pd_handle, UVERBS_OBJECT_XRCD);
	if (!result && receives && in->is_srq) {
		set_value(call, SRQ, in->srq_handle);
		result = add_parent(call, in->srq_handle, UVERBS_OBJECT_SRQ);
	}
	if (!result && receives && !has_table)
		result = add_parent(call, in->recv_cq_handle, UVERBS_OBJECT_CQ);
	if (!result && (!has_table || in->max_send_wr))
		result = add_parent(call, in->send_cq_handle, UVERBS_OBJECT_CQ);
	return result ? result : add_parent(call, in->pd_handle, UVERBS_OBJECT_PD);
}

int run_create_qp_command(struct kernel_call *call)
{
	struct ib_uverbs_ex_create_qp in = { 0 };
	size_t response = sizeof(uint64_t);

	if (call->request->command == CMD(CREATE_QP))
		memcpy(&in, call->request->in + response,
		       sizeof(struct ib_uverbs_create_qp) - response);
	else
		memcpy(&in, call->request->in, sizeof(in));

	set_value(call, COOKIE, in.user_handle);
	set_value(call, TYPE, in.qp_type);
	set_cap_values(call,
		       &(struct ib_uverbs_qp_cap){ in.max_send_wr, in.max_recv_wr, in.max_send_sge,
						   in.max_recv_sge, in.max_inline_data });
	if (in.create_flags & QP_FLAG_SOURCE_QPN)
		set_value(call, SOURCE_QPN, in.source_qpn);

	int result = add_qp_parents(call, &in);

	return result < 0 ? result : create_qp(call);
}

int run_open_qp(struct kernel_call *call)
{
	const struct kernel_context *context = call->context;

	for (uint32_t handle = 0; handle < context->object_capacity; handle++) {
		const struct kernel_object *qp = context->objects[handle];

		if (qp && qp->type == UVERBS_OBJECT_QP && qp->subtype == IB_UVERBS_QPT_XRC_TGT &&
		    qp->number == call->values[INDEX])
			return call->values[TYPE] == IB_UVERBS_QPT_XRC_TGT ? 0 : -EINVAL;
	}
	return -EINVAL;
}

int run_modify_qp(struct kernel_call *call)
{
	const struct ib_uverbs_modify_qp *in = (const void *)call->request->in;
	struct ib_uverbs_query_qp_resp *qp = &call->object->qp;

	if (in->attr_mask & QP_MASK_QKEY && in->qkey & privileged_qkey)
		require_grant(call, RDMAPROXY_ALLOW_QKEY, "a privileged Q_Key");
	if (in->attr_mask & QP_MASK_PORT && in->port_num != 1)
		return -EINVAL;
	if (in->attr_mask & QP_MASK_STATE)
		qp->qp_state = qp->cur_qp_state = in->qp_state;
	if (in->attr_mask & QP_MASK_PORT)
		qp->port_num = in->port_num;
	if (in->attr_mask & QP_MASK_QKEY)
		qp->qkey = in->qkey;
	if (in->attr_mask & QP_MASK_AV)
		qp->dest = in->dest;
	if (in->attr_mask & QP_MASK_ALT_PATH)
		qp->alt_dest = in->alt_dest;
	if (in->attr_mask & QP_MASK_RQ_PSN)
		qp->rq_psn = in->rq_psn;
	if (in->attr_mask & QP_MASK_SQ_PSN)
		qp->sq_psn = in->sq_psn;
	if (in->attr_mask & QP_MASK_DEST_QPN)
		qp->dest_qp_num = in->dest_qp_num;
	return 0;
}

int run_query_qp(struct kernel_call *call)
{
	copy_response(call->out, &call->object->qp, sizeof(call->object->qp));
	return 0;
}

int run_multicast(struct kernel_call *call)
{
	const struct ib_uverbs_attach_mcast *in = (const void *)call->request->in;
	struct kernel_object *qp = call->object;
	uint8_t group[sizeof(*qp->groups)];
	uint32_t at = 0;

	memcpy(group, in->gid, sizeof(in->gid));
	memcpy(group + sizeof(in->gid), &in->mlid, sizeof(in->mlid));
	while (at < qp->group_count && memcmp(qp->groups[at], group, sizeof(group)) != 0)
		at++;

	if (call->request->command == CMD(DETACH_MCAST)) {
		if (at == qp->group_count)
			return -EINVAL;
		memmove(qp->groups[at], qp->groups[--qp->group_count], sizeof(group));
		fake_host.attachments--;
		return 0;
	}
	if (qp->subtype != IB_UVERBS_QPT_UD && qp->subtype != IB_UVERBS_QPT_RAW_PACKET)
		return -EINVAL;
	if (at == GROUPS)
		return -ENOMEM;
	if (!qp->groups)
		qp->groups = fake_alloc(GROUPS * sizeof(group));
	memcpy(qp->groups[at], group, sizeof(group));
	fake_host.attachments += at == qp->group_count;
	qp->group_count += at == qp->group_count;
	return 0;
}

int run_create_srq(struct kernel_call *call)
{
	const struct ib_uverbs_create_xsrq *in = (const void *)call->request->in;
	uint64_t type = call->values[TYPE];
	int result = 0;

	if (type > IB_UVERBS_SRQT_TM || call->values[RECV_WR] >= MAX_ENTRIES ||
	    call->values[RECV_SGE] >= MAX_ENTRIES)
		return -EINVAL;
	if (call->request->command == CMD(CREATE_XSRQ) && type != IB_UVERBS_SRQT_BASIC) {
		result = add_parent(call, in->cq_handle, UVERBS_OBJECT_CQ);
		if (result == 0 && type == IB_UVERBS_SRQT_XRC)
			result = add_parent(call, in->xrcd_handle, UVERBS_OBJECT_XRCD);
	}
	return result < 0 ? result : DRIVER(call, create_srq);
}

int run_modify_srq(struct kernel_call *call)
{
	return DRIVER(call, modify_srq);
}

int run_create_wq(struct kernel_call *call)
{
	return DRIVER(call, create_wq);
}

int run_create_table(struct kernel_call *call)
{
	const size_t head = sizeof(struct ib_uverbs_ex_create_rwq_ind_table);

	if (call->values[LENGTH] > IB_USER_VERBS_MAX_LOG_IND_TBL_SIZE)
		return -EINVAL;

	size_t size = sizeof(uint32_t) << call->values[LENGTH];

	if (call->in.size < head + size)
		return -ENOSPC;
	return add_parents(call, (struct buffer){ (uint8_t *)call->in.data + head, size },
			   UVERBS_OBJECT_WQ);
}

static int parse_flow_spec(struct kernel_call *call, struct buffer *specs)
{
	struct ib_uverbs_flow_spec_action_handle spec = { 0 };

	copy_response(BUFFER(spec), specs->data, specs->size);
	if (specs->size < sizeof(spec.hdr) || spec.size < sizeof(spec.hdr) ||
	    spec.size > specs->size)
		return -EINVAL;
	*specs = (struct buffer){ (uint8_t *)specs->data + spec.size, specs->size - spec.size };
	if (spec.type != FLOW_SPEC_ACTION_HANDLE && spec.type != FLOW_SPEC_ACTION_COUNT)
		return 0;
	if (spec.size != sizeof(spec))
		return -EINVAL;
	return add_parent(call, spec.handle,
			  spec.type == FLOW_SPEC_ACTION_COUNT ? UVERBS_OBJECT_COUNTERS
							      : UVERBS_OBJECT_FLOW_ACTION);
}

int run_create_flow(struct kernel_call *call)
{
	const struct ib_uverbs_create_flow *in = (const void *)call->request->in;
	struct buffer specs = { (uint8_t *)call->in.data + sizeof(*in), in->flow_attr.size };
	int result = 0;

	require_grant(call, RDMAPROXY_ALLOW_RAW, "a flow");
	if (call->values[TYPE] == FLOW_TYPE_SNIFFER)
		require_grant(call, RDMAPROXY_ALLOW_SNIFF, "a sniffer flow");
	if (in->flow_attr.num_of_specs > MAX_FLOW_SPECS)
		return -EINVAL;
	if (call->in.size < sizeof(*in) + specs.size)
		return -ENOSPC;
	for (uint8_t i = 0; result == 0 && i < in->flow_attr.num_of_specs; i++)
		result = parse_flow_spec(call, &specs);
	if (result == 0 && specs.size)
		return -EINVAL;
	return result < 0 ? result : DRIVER(call, create_flow);
}

int run_destroy_queue(struct kernel_call *call)
{
	const struct kernel_object *queue = call->object;
	struct ib_uverbs_ex_destroy_wq_resp wq = { .events_reported = queue->delivered[1] };

	if (queue->type == UVERBS_OBJECT_CQ)
		copy_response(call->out, queue->delivered, sizeof(queue->delivered));
	else if (call->request->command == EX_CMD(DESTROY_WQ))
		copy_response(call->out, &wq, sizeof(wq));
	else
		copy_response(call->out, &queue->delivered[1], sizeof(queue->delivered[1]));
	return 0;
}

int run_post(struct kernel_call *call)
{
	fake_require(call->values[ENTRIES] == 0, "work requests are forwarded");
	return 0;
}

int run_poll_cq(struct kernel_call *call)
{
	/* The kernel writes as many as were asked for, whatever the stated buffer size. */
	fake_require(call->out.size >= sizeof(struct ib_uverbs_poll_cq_resp) +
					       call->values[ENTRIES] * sizeof(struct ib_uverbs_wc),
		     "POLL_CQ could write past its response");
	return DRIVER(call, poll_cq);
}
