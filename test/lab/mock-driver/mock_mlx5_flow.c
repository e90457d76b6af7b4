// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Mock ConnectX flows and counters. The port is in loopback: a frame that a raw packet QP sends
 * reaches every sniffer, and every other flow whose destination MAC address matches.
 */
#include "mock_mlx5.h"

#include <linux/etherdevice.h>

enum {
	CX_MAX_COUNTER_SLOTS = U16_MAX / sizeof(struct mlx5_ib_flow_counters_desc)
};

struct cx_flow {
	struct ib_flow ib;
	struct list_head node;
	struct cx_counters *counters;
	u8 address[ETH_ALEN] __aligned(2);
	u8 mask[ETH_ALEN] __aligned(2);
};

static LIST_HEAD(cx_flows); /* under mock_lock */

static struct cx_counters *cx_to_counters(struct ib_counters *ib)
{
	return container_of(ib, struct cx_counters, ib);
}

/* The first flow that uses a counter set passes its layout through a user pointer. */
static int cx_set_counter_layout(struct cx_counters *counters, struct ib_udata *udata)
{
	struct {
		u32 count, reserved;
		struct mlx5_ib_flow_counters_data data;
	} request = {};
	int error = mock_copy_request(udata, &request, sizeof(request), 0);

	guard(mutex)(&mock_lock);
	if (error || request.count == 0)
		return error ?: counters->slots ? 0 : -EINVAL;
	if (request.count > 1 || counters->slots || request.data.ncounters > CX_MAX_COUNTER_SLOTS)
		return -EINVAL;

	void *slots = memdup_array_user(u64_to_user_ptr(request.data.counters_data),
					request.data.ncounters, sizeof(*counters->slots));
	if (IS_ERR(slots))
		return PTR_ERR(slots);
	counters->slots = slots;
	counters->slot_count = request.data.ncounters;
	return 0;
}

struct ib_flow *cx_add_flow(struct ib_qp *qp, const u8 *address, const u8 *mask,
			    struct cx_counters *counters)
{
	struct cx_flow *flow = kzalloc(sizeof(*flow), GFP_KERNEL | __GFP_NOFAIL);

	flow->ib.qp = qp;
	flow->counters = counters;
	memcpy(flow->address, address, ETH_ALEN);
	memcpy(flow->mask, mask, ETH_ALEN);

	guard(mutex)(&mock_lock);
	list_add_tail(&flow->node, &cx_flows);
	return &flow->ib;
}

struct ib_flow *cx_create_flow(struct ib_qp *qp, struct ib_flow_attr *attr, struct ib_udata *udata)
{
	const union ib_flow_spec *spec = attr->flows;
	struct ib_flow_spec_eth match = {};
	struct cx_counters *counters = NULL;

	for (u32 i = 0; i < attr->num_of_specs; i++, spec = (const void *)spec + spec->size) {
		if (spec->type == IB_FLOW_SPEC_ETH)
			match = spec->eth;
		else if (spec->type == IB_FLOW_SPEC_ACTION_COUNT)
			counters = cx_to_counters(spec->flow_count.counters);
		else
			return ERR_PTR(-EOPNOTSUPP);
	}

	int error = counters ? cx_set_counter_layout(counters, udata) : 0;
	if (error)
		return ERR_PTR(error);
	return cx_add_flow(qp, match.val.dst_mac, match.mask.dst_mac, counters);
}

int cx_destroy_flow(struct ib_flow *ib)
{
	struct cx_flow *flow = container_of(ib, struct cx_flow, ib);

	guard(mutex)(&mock_lock);
	list_del(&flow->node);
	kfree(flow);
	return 0;
}

void cx_steer_frame(const struct ib_device *device, const struct cx_buffer *frame)
{
	const struct kvec *header = &frame->segments[0];
	struct cx_flow *flow;

	list_for_each_entry(flow, &cx_flows, node) {
		if (flow->ib.qp->device != device || header->iov_len < ETH_HLEN ||
		    !ether_addr_equal_masked(header->iov_base, flow->address, flow->mask))
			continue;
		if (flow->counters) {
			flow->counters->values[IB_COUNTER_PACKETS]++;
			flow->counters->values[IB_COUNTER_BYTES] += frame->length;
		}
		cx_receive_frame(flow->ib.qp, frame);
	}
}

int cx_create_counters(struct ib_counters *ib, struct uverbs_attr_bundle *attrs)
{
	return 0;
}

int cx_read_counters(struct ib_counters *ib, struct ib_counters_read_attr *read_attr,
		     struct uverbs_attr_bundle *attrs)
{
	const struct cx_counters *counters = cx_to_counters(ib);

	guard(mutex)(&mock_lock);
	for (u32 i = 0; i < counters->slot_count; i++) {
		const struct mlx5_ib_flow_counters_desc *slot = &counters->slots[i];

		if (slot->index >= read_attr->ncounters || slot->description > IB_COUNTER_BYTES)
			return -EINVAL;
		read_attr->counters_buff[slot->index] += counters->values[slot->description];
	}
	return 0;
}

int cx_destroy_counters(struct ib_counters *ib)
{
	kfree(cx_to_counters(ib)->slots);
	return 0;
}
