/* SPDX-License-Identifier: MIT */
/* The verbs interface: /dev/infiniband/uverbsN and the event files that it creates. */
#ifndef UVERBS_UVERBS_H
#define UVERBS_UVERBS_H

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "core/resource.h"
#include "request/call.h"

#define REASON_NO_CONTEXT "the file has no context"
#define REASON_REVOKED "the device is revoked"

/* Ids that Linux 6.1's headers lack have the prefix NEWER_, so that later headers do not clash. */
enum {
	NEWER_UVERBS_OBJECT_DMAH = 17,
	NEWER_UVERBS_OBJECT_DMABUF = 18,
	NEWER_UVERBS_OBJECT_COMP_CNTR = 19,
	CORE_OBJECT_COUNT,

	/* A write command's spec has one of these as its object id, and its number as method id. */
	WRITE_COMMAND = CORE_OBJECT_COUNT,
	WRITE_EX_COMMAND,

	MAX_METHOD_ID = 15,
	MAX_COMMAND_NUMBER = 63
};

static inline bool is_write_command(const struct rdmaproxy_method *method)
{
	return method->object == WRITE_COMMAND || method->object == WRITE_EX_COMMAND;
}

/* A spec, with what is derived from it and from the device's plug-in. */
struct method_entry {
	const struct rdmaproxy_method *method;
	const struct rdmaproxy_extension *extension; /* never NULL */
	uint64_t required_attrs; /* a bit for each, numbered as in decode_ioctl.c */
	uint8_t statistics_type;
	uint8_t attr_count; /* of the method itself */
	bool is_refused;    /* by its spec, or as a data path verb that the plug-in does not use */
};

/* One device's index of the core's specs. */
struct method_table {
	const struct rdmaproxy_extension *extensions[RDMAPROXY_VERB_COUNT]; /* never NULL */
	const struct rdmaproxy_method *destroy_methods[CORE_OBJECT_COUNT];
	struct method_entry methods[CORE_OBJECT_COUNT][MAX_METHOD_ID + 1];
	struct method_entry commands[2][MAX_COMMAND_NUMBER + 1]; /* plain, then extended */
};

enum uverbs_state {
	UVERBS_OPEN,
	UVERBS_DRAINING, /* being revoked: new calls fail */
	UVERBS_REVOKED   /* the host's file is closed; the guest may still destroy its handles */
};

/* What is kept for the untracked MRs that REREG_MR may have left on the host. */
struct deferred_pins {
	struct pinned_range *pins;
	uint64_t mr_count; /* each is charged as an MR */
};

enum {
	UNCOUNTED_CALL =
		STATISTICS_TYPE_COUNT /* one that is not a request, such as a resource walk */
};

/* The difference is the number of running calls, so the statistics need no counter of their own. */
struct call_counters {
	_Alignas(CACHE_LINE) _Atomic uint64_t started;
	_Atomic uint64_t finished[UNCOUNTED_CALL + 1]; /* by statistics type */
};

struct uverbs_file {
	struct rdmaproxy_file base;
	struct deferred_pins deferred; /* these two are guarded by base.lock */
	struct linked_list mappings;

	_Alignas(CACHE_LINE) _Atomic enum uverbs_state state;
	atomic_bool has_context;
	atomic_bool has_mws;
	_Atomic uint32_t context_id;
	_Atomic uint64_t context_owner;
	struct object_table table;
	struct call_counters calls[SHARD_COUNT];
};

static inline struct uverbs_file *to_uverbs_file(struct rdmaproxy_file *base)
{
	return (struct uverbs_file *)base;
}

/* Counts a running call, which a revocation waits for. Returns the file's state. */
static inline enum uverbs_state rdmaproxy__enter_file(struct uverbs_file *file)
{
	file->calls[get_shard_index()].started++;
	return file->state;
}

static inline void rdmaproxy__leave_file(struct uverbs_file *file, uint8_t statistics_type)
{
	file->calls[get_shard_index()].finished[statistics_type]++;
	if (UNLIKELY(file->state == UVERBS_DRAINING)) {
		pthread_mutex_lock(&file->base.lock);
		pthread_cond_broadcast(&file->base.drained);
		pthread_mutex_unlock(&file->base.lock);
	}
}

/* uverbs_file.c */

int rdmaproxy__open_uverbs_file(struct rdmaproxy *proxy, struct device *device,
				struct rdmaproxy_file **file, struct rdmaproxy_reason *reason);

/* mmap.c */

int rdmaproxy__handle_uverbs_mmap(struct rdmaproxy_file *base, void *task,
				  const struct rdmaproxy_mapping *mapping);

/* Has the embedder replace every mapping of a file that is being revoked. No call may be running.
 */
void rdmaproxy__replace_mappings(struct uverbs_file *file);

/* dispatch.c: the ioctl and write operations of a uverbs file. */

int rdmaproxy__handle_uverbs_ioctl(struct rdmaproxy_file *base, void *task, uint64_t address);
int64_t rdmaproxy__handle_uverbs_write(struct rdmaproxy_file *base, void *task, uint64_t address,
				       uint64_t length);

/* method_table.c */

/* The specs of each core object type, ending with NULL. */
extern const struct rdmaproxy_method *const rdmaproxy__core_spec_lists[];

/* Allocates device->method_table. */
int rdmaproxy__build_method_table(struct device *device);

/* host_request.c */

/* Destroys an object on the host. `event_counts` receives the response, if there is one. */
int rdmaproxy__send_destroy(struct uverbs_file *file, uint16_t type, uint32_t handle,
			    uint64_t *event_counts);

/* teardown.c */

/* Does what must precede the destruction of `object`, which the caller has locked for that. */
int rdmaproxy__prepare_destroy(struct uverbs_file *file, const struct object *object);

/* Destroys every object on the host, closes its file, and unpins. No call may be running. */
void rdmaproxy__teardown_file(struct uverbs_file *file);

/* mcast.c */

/* Detaches `qp` from its multicast groups. A failure shows when the QP is destroyed. */
void rdmaproxy__detach_all_groups(struct uverbs_file *file, const struct object *qp);

/* untracked_mr.c */

/*
 * After a REREG_MR, takes over the MR's old pins if the host may have kept the old MR. Returns
 * whether it did so, in which case it also takes over the charge for one MR.
 */
bool rdmaproxy__defer_replaced_pins(struct rdmaproxy_call *call);

/* Destroys the MRs that REREG_MR has left on the host. No call may be running. */
int rdmaproxy__destroy_untracked_mrs(struct uverbs_file *file);

/* Uncharges them, and unpins their pages or, with `must_leak`, leaves those pinned. */
void rdmaproxy__release_deferred_pins(struct rdmaproxy *proxy, struct deferred_pins deferred,
				      bool must_leak);

/* event_file.c */

int rdmaproxy__alloc_event_file(struct uverbs_file *parent, uint16_t type,
				struct rdmaproxy_file **file, struct rdmaproxy_reason *reason);

/* Takes ownership of `host_fd`, on failure too. */
int rdmaproxy__register_event_file(struct rdmaproxy_file *file, int host_fd);

/* request_counts.c */

/* Moves the file's request counts to its device, before it closes. */
void rdmaproxy__retire_request_counts(struct uverbs_file *file);

/* list.c */

bool rdmaproxy__list_uverbs_resources(struct rdmaproxy_file *base, struct resource_walk *walk);

/* gid_query.c */

/* Reads one entry of the host's GID table, with the kernel's errors. */
int rdmaproxy__query_host_gid(const struct rdmaproxy_file *file, uint32_t port, uint32_t index,
			      struct ib_uverbs_gid_entry *entry);

/* Returns 0 if the guest may use that entry, or -ENODATA. */
int rdmaproxy__check_host_gid(struct rdmaproxy_file *file, const struct ib_uverbs_gid_entry *entry);

/* path.c. call->hook_data lists the source GIDs of the request's paths: set it to NULL first. */

/* Checks the source and destination of a QP's or an address handle's path. */
int rdmaproxy__check_path(struct rdmaproxy_call *call, const struct ib_uverbs_qp_dest *path);

/* After the host has succeeded, refuses the request if a source GID has changed since its check. */
int rdmaproxy__recheck_paths(struct rdmaproxy_call *call);

#endif
