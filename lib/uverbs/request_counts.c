/* SPDX-License-Identifier: MIT */
/* Collects rdmaproxy_get_statistics() from state that requests maintain anyway. */
#include "uverbs/uverbs.h"

_Static_assert((int)CORE_OBJECT_COUNT == STATISTICS_DRIVER_TYPE, "each core object has a type");

static const char *const type_names[STATISTICS_TYPE_COUNT] = {
	[UVERBS_OBJECT_DEVICE] = "context",
	[UVERBS_OBJECT_PD] = "pd",
	[UVERBS_OBJECT_COMP_CHANNEL] = "comp_channel",
	[UVERBS_OBJECT_CQ] = "cq",
	[UVERBS_OBJECT_QP] = "qp",
	[UVERBS_OBJECT_SRQ] = "srq",
	[UVERBS_OBJECT_AH] = "ah",
	[UVERBS_OBJECT_MR] = "mr",
	[UVERBS_OBJECT_MW] = "mw",
	[UVERBS_OBJECT_FLOW] = "flow",
	[UVERBS_OBJECT_XRCD] = "xrcd",
	[UVERBS_OBJECT_RWQ_IND_TBL] = "rwq_ind_tbl",
	[UVERBS_OBJECT_WQ] = "wq",
	[UVERBS_OBJECT_FLOW_ACTION] = "flow_action",
	[UVERBS_OBJECT_DM] = "dm",
	[UVERBS_OBJECT_COUNTERS] = "counters",
	[UVERBS_OBJECT_ASYNC_EVENT] = "async_event",
	[NEWER_UVERBS_OBJECT_DMAH] = "dmah",
	[NEWER_UVERBS_OBJECT_DMABUF] = "dmabuf",
	[NEWER_UVERBS_OBJECT_COMP_CNTR] = "comp_cntr",
	[STATISTICS_DRIVER_TYPE] = "driver",
};

struct counting_walk {
	struct resource_walk walk;
	uint64_t count;
};

static bool is_uverbs_file(const struct rdmaproxy_file *file, const struct device *device)
{
	return file->device == device && file->ops->ioctl;
}

void rdmaproxy__retire_request_counts(struct uverbs_file *file)
{
	pthread_mutex_lock(&file->base.proxy->lock);
	for (size_t shard = 0; shard < SHARD_COUNT; shard++)
		for (size_t type = 0; type < STATISTICS_TYPE_COUNT; type++)
			file->base.device->closed_file_requests[type] +=
				atomic_exchange(&file->calls[shard].finished[type], 0);
	pthread_mutex_unlock(&file->base.proxy->lock);
}

/* Under the lock a closing file is counted exactly once, so no counter ever decreases. */
static void count_requests(struct rdmaproxy *proxy, const struct device *device,
			   struct rdmaproxy_statistics totals[STATISTICS_TYPE_COUNT])
{

	pthread_mutex_lock(&proxy->lock);
	for (size_t type = 0; type < STATISTICS_TYPE_COUNT; type++)
		totals[type] =
			(struct rdmaproxy_statistics){ .device = device->host->name,
						       .type = type_names[type],
						       .requests =
							       device->closed_file_requests[type],
						       .refusals = device->refusals[type] };
	FOR_EACH_ITEM(struct rdmaproxy_file, file, &proxy->files, link)
		for (size_t shard = 0; shard < SHARD_COUNT && is_uverbs_file(file, device); shard++)
			for (size_t type = 0; type < STATISTICS_TYPE_COUNT; type++)
				totals[type].requests +=
					to_uverbs_file(file)->calls[shard].finished[type];
	pthread_mutex_unlock(&proxy->lock);
}

static void count_file_objects(struct uverbs_file *file,
			       struct rdmaproxy_statistics totals[STATISTICS_TYPE_COUNT])
{
	const bool is_open = rdmaproxy__enter_file(file) == UVERBS_OPEN;
	const uint64_t handle_limit = is_open ? rdmaproxy__get_handle_limit(&file->table) : 0;

	totals[UVERBS_OBJECT_DEVICE].objects += is_open && file->has_context;
	for (uint64_t handle = 0; handle < handle_limit; handle++) {
		struct object_slot *slot;

		if (rdmaproxy__lock_object(&file->table, &file->base, handle, RDMAPROXY_ANY_TYPE,
					   OBJECT_LOCK_QUERY, &slot))
			continue;
		totals[MIN(rdmaproxy__get_slot_object(slot)->type, STATISTICS_DRIVER_TYPE)]
			.objects++;
		rdmaproxy__unlock_object(slot, &file->base, OBJECT_LOCK_QUERY);
	}
	rdmaproxy__leave_file(file, UNCOUNTED_CALL);
}

static void count_objects(struct rdmaproxy *proxy, const struct device *device,
			  struct rdmaproxy_statistics totals[STATISTICS_TYPE_COUNT])
{
	for (struct rdmaproxy_file *file = rdmaproxy__get_first_file(proxy, 0); file;
	     file = rdmaproxy__get_next_file(file)) {
		if (is_uverbs_file(file, device))
			count_file_objects(to_uverbs_file(file), totals);
		else if (file->device == device && !device->revoked)
			totals[MIN(file->type, STATISTICS_DRIVER_TYPE)].objects++;
	}
}

static bool count_resource(struct resource_walk *walk, const struct resource *resource)
{
	(void)resource;
	((struct counting_walk *)walk)->count++;
	return true;
}

static uint64_t count_cm_ids(struct rdmaproxy *proxy, const struct device *device)
{
	struct counting_walk counter = {
		.walk = { .device = device, .type = RESOURCE_CM_ID, .visit = count_resource }
	};

	rdmaproxy__walk_resources(proxy, &counter.walk);
	return counter.count;
}

void rdmaproxy_get_statistics(struct rdmaproxy *proxy,
			      void (*visit)(void *opaque,
					    const struct rdmaproxy_statistics *statistics),
			      void *opaque)
{
	for (const struct device *device = proxy->devices;
	     device < proxy->devices + proxy->device_count; device++) {
		struct rdmaproxy_statistics totals[STATISTICS_TYPE_COUNT];

		count_requests(proxy, device, totals);
		count_objects(proxy, device, totals);
		for (size_t type = 0; type < STATISTICS_TYPE_COUNT; type++)
			visit(opaque, &totals[type]);
		visit(opaque,
		      &(struct rdmaproxy_statistics){ .device = device->host->name,
						      .type = "cm_id",
						      .objects = count_cm_ids(proxy, device) });
	}
	visit(opaque, &(struct rdmaproxy_statistics){ .type = "cm_id",
						      .requests = proxy->cm_requests,
						      .refusals = proxy->cm_refusals });
}
