/* SPDX-License-Identifier: MIT */
/*
 * Limits on the resources that a guest can make the sandbox hold. An uncharged amount is cached in
 * the thread's shard for its next charge, so threads that create and destroy share no cache line.
 * The shards are drained before a charge fails or sets a new peak, which keeps both exact.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "core/instance.h"

enum {
	DEFAULT_OBJECTS = 1 << 21,
	DEFAULT_DESCRIPTORS = 1 << 16,
	DEFAULT_DEVICE_MAPPINGS = 1 << 15
};

struct counter_shard {
	_Alignas(CACHE_LINE) _Atomic uint64_t count;
};

struct quota {
	const char *name;
	uint32_t object_type;      /* of a per-type limit */
	atomic_bool is_over_limit; /* the limit was lowered, so cached amounts must not be reused */

	_Alignas(CACHE_LINE) pthread_mutex_t lock; /* guards the next three */
	uint64_t limit;
	uint64_t reserved; /* the usage, plus what the shards cache */
	uint64_t peak;
	struct counter_shard cached[SHARD_COUNT];
};

static void init_quota(struct quota *quota, const char *name, uint32_t object_type, uint64_t limit)
{
	*quota = (struct quota){ .name = name,
				 .object_type = object_type,
				 .limit = limit,
				 .lock = PTHREAD_MUTEX_INITIALIZER };
}

int rdmaproxy__init_quotas(struct rdmaproxy *proxy, const struct rdmaproxy_config *config,
			   const struct host_limits *host)
{
	const struct {
		const char *name;
		uint64_t limit;
	} defaults[RDMAPROXY_QUOTA_COUNT] = {
		[RDMAPROXY_QUOTA_PINNED] = { "pinned memory", host->memory / 4 * 3 },
		[RDMAPROXY_QUOTA_OBJECTS] = { "objects", DEFAULT_OBJECTS },
		[RDMAPROXY_QUOTA_DESCRIPTORS] = { "descriptors",
						  MIN(host->descriptors / 2, DEFAULT_DESCRIPTORS) },
		[RDMAPROXY_QUOTA_MAPPINGS] = { "mirror mappings", host->mappings / 2 },
		[RDMAPROXY_QUOTA_DEVICE_MAPPINGS] = { "device mappings", DEFAULT_DEVICE_MAPPINGS },
	};

	proxy->quota_count = RDMAPROXY_QUOTA_COUNT + config->object_limit_count;
	proxy->quotas = aligned_alloc(CACHE_LINE, proxy->quota_count * sizeof(*proxy->quotas));
	if (!proxy->quotas)
		return -ENOMEM;
	for (size_t i = 0; i < RDMAPROXY_QUOTA_COUNT; i++)
		init_quota(&proxy->quotas[i], defaults[i].name, 0,
			   config->limits[i] ? config->limits[i] : defaults[i].limit);
	for (size_t i = 0; i < config->object_limit_count; i++)
		init_quota(&proxy->quotas[RDMAPROXY_QUOTA_COUNT + i], "objects of this type",
			   config->object_limits[i].type, config->object_limits[i].limit);
	return 0;
}

static void drain_shards(struct quota *quota)
{
	for (size_t i = 0; i < SHARD_COUNT; i++)
		if (quota->cached[i].count)
			quota->reserved -= atomic_exchange(&quota->cached[i].count, 0);
}

/* Never exceeds the limit, even briefly, so an oversized charge cannot fail a concurrent one. */
static bool try_charge_slow(struct quota *quota, uint64_t amount, struct rdmaproxy_reason *reason)
{
	uint64_t usage, limit;
	bool fits;

	pthread_mutex_lock(&quota->lock);
	limit = quota->limit;
	if (quota->reserved > limit || amount > MIN(quota->peak, limit) - quota->reserved)
		drain_shards(quota);
	usage = quota->reserved;
	if (quota->is_over_limit && usage <= limit)
		quota->is_over_limit = false;
	fits = usage <= limit && amount <= limit - usage;
	quota->reserved += fits ? amount : 0;
	quota->peak = MAX(quota->peak, quota->reserved);
	pthread_mutex_unlock(&quota->lock);
	if (!fits)
		rdmaproxy__set_reason(reason, 0,
				      "%" PRIu64 " in use and %" PRIu64
				      " more is over the limit on %s, which is %" PRIu64,
				      usage, amount, quota->name, limit);
	return fits;
}

static inline bool try_charge(struct quota *quota, uint64_t amount, struct rdmaproxy_reason *reason)
{
	_Atomic uint64_t *cached = &quota->cached[get_shard_index()].count;

	for (uint64_t available = *cached; available >= amount && !quota->is_over_limit;)
		if (atomic_compare_exchange_weak(cached, &available, available - amount))
			return true;
	return try_charge_slow(quota, amount, reason);
}

static void uncharge_quota(struct quota *quota, uint64_t amount)
{
	quota->cached[get_shard_index()].count += amount;
}

int rdmaproxy__charge(struct rdmaproxy *proxy, enum rdmaproxy_quota quota, uint64_t amount,
		      struct rdmaproxy_reason *reason)
{
	if (try_charge(&proxy->quotas[quota], amount, reason))
		return 0;
	return quota == RDMAPROXY_QUOTA_DESCRIPTORS ? -EMFILE : -ENOMEM;
}

void rdmaproxy__uncharge(struct rdmaproxy *proxy, enum rdmaproxy_quota quota, uint64_t amount)
{
	if (amount)
		uncharge_quota(&proxy->quotas[quota], amount);
}

static struct quota *find_type_quota(struct rdmaproxy *proxy, uint16_t type)
{
	for (size_t i = RDMAPROXY_QUOTA_COUNT; i < proxy->quota_count; i++)
		if (proxy->quotas[i].object_type == type)
			return &proxy->quotas[i];
	return NULL;
}

int rdmaproxy__charge_object(struct rdmaproxy *proxy, uint16_t type,
			     struct rdmaproxy_reason *reason)
{
	struct quota *type_quota = find_type_quota(proxy, type);

	if (type_quota && !try_charge(type_quota, 1, reason))
		return -ENOMEM;
	if (try_charge(&proxy->quotas[RDMAPROXY_QUOTA_OBJECTS], 1, reason))
		return 0;
	if (type_quota)
		uncharge_quota(type_quota, 1);
	return -ENOMEM;
}

void rdmaproxy__uncharge_object(struct rdmaproxy *proxy, uint16_t type)
{
	struct quota *type_quota = find_type_quota(proxy, type);

	if (type_quota)
		uncharge_quota(type_quota, 1);
	uncharge_quota(&proxy->quotas[RDMAPROXY_QUOTA_OBJECTS], 1);
}

int rdmaproxy_set_limit(struct rdmaproxy *proxy, enum rdmaproxy_quota quota, uint64_t limit)
{
	struct quota *state;

	if ((unsigned int)quota >= RDMAPROXY_QUOTA_COUNT)
		return -EINVAL;
	state = &proxy->quotas[quota];
	pthread_mutex_lock(&state->lock);
	state->limit = limit;
	drain_shards(state);
	state->is_over_limit = state->reserved > limit;
	pthread_mutex_unlock(&state->lock);
	return 0;
}

void rdmaproxy_usage(struct rdmaproxy *proxy, struct rdmaproxy_usage *usage)
{
	for (size_t i = 0; i < RDMAPROXY_QUOTA_COUNT; i++) {
		struct quota *quota = &proxy->quotas[i];

		pthread_mutex_lock(&quota->lock);
		drain_shards(quota);
		usage->current[i] = quota->reserved;
		usage->peak[i] = quota->peak;
		usage->limit[i] = quota->limit;
		pthread_mutex_unlock(&quota->lock);
	}
	usage->refusals = proxy->refusals;
}
