/* SPDX-License-Identifier: MIT */
/* The instance for one guest: its callbacks, devices, quotas, policy and log. */
#ifndef CORE_INSTANCE_H
#define CORE_INSTANCE_H

#include <pthread.h>
#include <stdatomic.h>

#include <rdmaproxy/driver.h>

#include "host/host.h"
#include "snapshot/devices.h"
#include "util/linked_list.h"
#include "util/util.h"

enum {
	/* Requests are counted by the core's uverbs object id, and then these. */
	STATISTICS_DRIVER_TYPE = 20,
	STATISTICS_TYPE_COUNT
};

/* A granted device. */
struct device {
	const struct snapshot_device *host;
	struct rdmaproxy_driver driver;    /* a validated copy of its plug-in */
	struct method_table *method_table; /* built by lib/uverbs */
	atomic_bool revoked;
	uint64_t closed_file_requests[STATISTICS_TYPE_COUNT]; /* guarded by proxy->lock */
	_Atomic uint64_t refusals[STATISTICS_TYPE_COUNT];
};

enum {
	SHARD_BITS = 5,
	SHARD_COUNT = 1 << SHARD_BITS
};

/* Counters that every request changes are sharded by thread, to avoid cache line contention. */
static inline size_t get_shard_index(void)
{
	return (uintptr_t)__builtin_thread_pointer() * UINT64_C(0x9e3779b97f4a7c15) >>
	       (64 - SHARD_BITS);
}

enum {
	GID_SIZE = 16
};

/* An IPv4 prefix is stored in its IPv4-mapped form, which is how it appears in a GID. */
struct cidr_prefix {
	uint8_t address[GID_SIZE];
	uint32_t length; /* in bits */
};

struct prefix_list {
	struct cidr_prefix *list;
	size_t count;
};

struct rdmaproxy {
	struct rdmaproxy_callbacks callbacks;
	void *opaque;
	const struct rdmaproxy_snapshot *snapshot;
	struct device *devices;
	size_t device_count;
	int device_directory_fd;
	int guard_fd; /* an empty memfd that backs guard pages */
	size_t page_size;
	uint32_t flags;
	uint32_t allow;        /* includes RDMAPROXY_ALLOW_UNBOUND when no address policy is set */
	bool may_own_netns;    /* see rdmaproxy__host_may_own_netns() */
	_Atomic int log_level; /* -1 without a log callback */
	struct prefix_list addresses;
	struct prefix_list peers;
	struct guest_netns *netns; /* NULL if no device is granted */
	struct quota *quotas;      /* indexed by enum rdmaproxy_quota, then the per-type limits */
	size_t quota_count;
	_Atomic(struct declaration_table *) declarations; /* allocated by the first declaration */

	/* The rest is mutable, so it starts a cache line of its own. */
	_Alignas(CACHE_LINE) _Atomic uint64_t refusals;
	_Atomic uint64_t cm_requests;
	_Atomic uint64_t cm_refusals;
	_Atomic uint32_t last_resource_id;
	_Atomic size_t netlink_bytes; /* held by SRQ dumps in progress */

	pthread_mutex_t lock;     /* guards the rest */
	struct linked_list files; /* oldest first */
	pthread_cond_t file_closed;
	uint64_t last_file_serial;
	void *alternate_ids;             /* a tsearch() tree of struct alternate_id */
	void *doorbell_pages;            /* a tsearch() tree of struct doorbell_page */
	void *surrogate_inodes;          /* a tsearch() tree of struct surrogate_inode */
	struct cm_id_table *cm_id_table; /* allocated by lib/cm while an rdma_cm file is open */
};

/* instance.c */

/* Allocates an instance whose devices have no plug-in yet. `config` has its full size. */
int rdmaproxy__create_instance(const struct rdmaproxy_config *config, struct rdmaproxy **proxy,
			       struct rdmaproxy_reason *reason);

void rdmaproxy__free_instance(struct rdmaproxy *proxy);

/* Returns the granted device with this kernel index, or NULL if there is none or it is revoked. */
struct device *rdmaproxy__find_device_by_index(struct rdmaproxy *proxy, uint32_t kernel_index);

static inline uint64_t rdmaproxy__get_task_id(const struct rdmaproxy *proxy, void *task)
{
	return proxy->callbacks.task_id ? proxy->callbacks.task_id(task) : 0;
}

/* nodes.c */

/* Returns the node called `name` and sets *device, to NULL for rdma_cm. NULL if there is none. */
const struct snapshot_node *rdmaproxy__find_node(struct rdmaproxy *proxy, const char *name,
						 struct device **device);

/* log.c */

enum {
	LOG_LINE_SIZE = 768
};

static inline bool rdmaproxy__is_log_enabled(const struct rdmaproxy *proxy,
					     enum rdmaproxy_log_level level)
{
	return atomic_load_explicit(&proxy->log_level, memory_order_relaxed) >= (int)level;
}

PRINTF(3, 4)
void rdmaproxy__log(struct rdmaproxy *proxy, enum rdmaproxy_log_level level, const char *format,
		    ...);

/*
 * Logs "FILE_NAME: REQUEST = RESULT". A failure with a `reason` is the library's refusal, and is
 * counted. If `reason` is NULL or empty the line is only traced. Returns `result`.
 */
int64_t rdmaproxy__log_result(struct rdmaproxy *proxy, const char *file_name, const char *request,
			      int64_t result, const char *reason);

/* quota.c. A failed charge returns the kernel's errno, and `reason` names the limit. */

int rdmaproxy__init_quotas(struct rdmaproxy *proxy, const struct rdmaproxy_config *config,
			   const struct host_limits *host);
int rdmaproxy__charge(struct rdmaproxy *proxy, enum rdmaproxy_quota quota, uint64_t amount,
		      struct rdmaproxy_reason *reason);
void rdmaproxy__uncharge(struct rdmaproxy *proxy, enum rdmaproxy_quota quota, uint64_t amount);
int rdmaproxy__charge_object(struct rdmaproxy *proxy, uint16_t type,
			     struct rdmaproxy_reason *reason);
void rdmaproxy__uncharge_object(struct rdmaproxy *proxy, uint16_t type);

/* policy.c */

int rdmaproxy__init_policy(struct rdmaproxy *proxy, const struct rdmaproxy_config *config,
			   struct rdmaproxy_reason *reason);

/* Returns 0 if the guest has every grant in `allow`, or else the errno for a missing one. */
int rdmaproxy__check_grants(const struct rdmaproxy *proxy, uint32_t allow,
			    struct rdmaproxy_reason *reason);

/* Returns the device capability flags of the features that the guest would be refused. */
uint64_t rdmaproxy__get_hidden_capabilities(const struct rdmaproxy *proxy);

/* Returns whether `gid`, or an IP address in GID form, matches a prefix or the list is empty. */
bool rdmaproxy__match_prefix_list(const struct prefix_list *prefixes, const uint8_t gid[GID_SIZE]);

#endif
