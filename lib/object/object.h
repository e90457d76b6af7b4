/* SPDX-License-Identifier: MIT */
/*
 * The library's state for one host object, like the kernel's ib_uobject, and the table that finds
 * it by handle. A request locks each object that it names. As in uverbs_try_lock_object(), a
 * conflicting lock fails with EBUSY instead of waiting.
 */
#ifndef OBJECT_OBJECT_H
#define OBJECT_OBJECT_H

#include "object/driver_memory.h"
#include "object/pin.h"
#include "object/table.h"

enum {
	MAX_PARENTS = 6 /* a QP can name a PD, two CQs, an SRQ, an indirection table and a ring */
};

/* A QP's membership of a multicast group. It is charged as an object. */
struct mcast_membership {
	struct mcast_membership *next;
	uint8_t gid[GID_SIZE];
	uint16_t lid;
	bool is_attached;
	uint32_t call_count; /* attach and detach requests in progress */
};

/* A protocol may embed one at the start of a larger struct. */
struct object {
	uint32_t handle;
	uint16_t type;
	uint8_t parent_count;
	bool is_destroyed; /* on the host, while the guest still has the handle */

	/* Of an object that is destroyed with this one, and whose alternate id is `handle`. */
	_Atomic uint16_t dependent_type;
	_Atomic uint32_t resource_id;
	uint32_t subtype; /* a queue's type, or an MR's access flags */
	uint64_t owner;   /* the task_id callback's value for its creator */
	uint64_t size;    /* as in struct resource; once destroyed, its delivered event count */
	uint64_t driver_data;
	struct pinned_range *pins;
	struct driver_memory *driver_memory;
	struct alternate_id *alternate_id;
	struct surrogate_inode *inode;
	struct mcast_membership *memberships; /* guarded by the file's lock */
	struct object_slot
		*parents[MAX_PARENTS]; /* only the first `parent_count` are initialized */
};

/* object.c */

/* Charges the quota and allocates `size` zeroed bytes that start with a struct object. */
int rdmaproxy__alloc_object(struct rdmaproxy *proxy, uint64_t owner, uint16_t type, size_t size,
			    struct object **object, struct rdmaproxy_reason *reason);

/* Releases everything that an object owns, once the host has destroyed it. */
void rdmaproxy__release_object_resources(struct rdmaproxy *proxy, struct object *object);

/* Releases its resources and frees it. Accepts NULL. */
void rdmaproxy__free_object(struct rdmaproxy *proxy, struct object *object);

/* alternate_id.c: a second number by which requests name an object, such as a QP number. */

struct alternate_id {
	const struct device *device;
	uint64_t value;
	uint16_t type;
	struct rdmaproxy_file *file;
	const struct object *object;
	_Atomic(struct object_table *) table; /* NULL until the object is published */
};

/* Indexes `object` under `value`. With `is_unique`, returns -EEXIST if the file has that value. */
int rdmaproxy__add_alternate_id(struct rdmaproxy_file *file, struct object *object, uint64_t value,
				bool is_unique);
void rdmaproxy__publish_alternate_id(struct alternate_id *id, struct object_table *table);
void rdmaproxy__remove_alternate_id(struct rdmaproxy *proxy, struct alternate_id *id);

/* Locks the object of `type` in `file` that has this alternate id. Errors are as for a handle. */
int rdmaproxy__lock_in_file_by_alternate_id(struct rdmaproxy_file *file, uint16_t type,
					    uint64_t value, enum object_lock_mode mode,
					    struct object_slot **slot);

/* An object that is locked from outside its own file. */
struct object_ref {
	struct rdmaproxy_file *file;
	struct object_slot *slot;
};

/*
 * Finds an object of `type` in any of the guest's files on `device`, and keeps it alive on the host
 * until rdmaproxy__put_object_ref(): a destroy waits. Returns -ENOENT or -EBUSY if there is none.
 */
int rdmaproxy__lock_by_alternate_id(struct rdmaproxy *proxy, const struct device *device,
				    uint16_t type, uint64_t value, struct object_ref *ref);

/* May drop the last reference to the file, and so sleep and call back. Accepts a zeroed `ref`. */
void rdmaproxy__put_object_ref(struct object_ref *ref);

/* inode.c: the memfd that represents a guest's inode to the host, which keys an XRC domain. */

/* Returns the surrogate's descriptor, which is valid until rdmaproxy__put_surrogate_inode(). */
int rdmaproxy__get_surrogate_inode(struct rdmaproxy *proxy, void *task, int32_t guest_fd,
				   struct surrogate_inode **inode, struct rdmaproxy_reason *reason);
void rdmaproxy__put_surrogate_inode(struct rdmaproxy *proxy, struct surrogate_inode *inode);

#endif
