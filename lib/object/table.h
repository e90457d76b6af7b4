/* SPDX-License-Identifier: MIT */
/* The table that maps handles to objects, and the lock modes of an object in it. */
#ifndef OBJECT_TABLE_H
#define OBJECT_TABLE_H

#include "core/file.h"

struct object;

enum {
	TABLE_CHUNK_COUNT = 26
};

/* The table entry of one handle. Its address is stable until the table is freed. */
struct object_slot {
	_Atomic uint64_t state;
	_Atomic(struct object *) object;
};

/* Chunks double in size and never move, so a lookup takes no lock. Initialize it to zeros. */
struct object_table {
	_Atomic(struct object_slot *) chunks[TABLE_CHUNK_COUNT];
};

enum object_lock_mode {
	OBJECT_LOCK_READ,    /* shared */
	OBJECT_LOCK_WRITE,   /* excludes other writers, but not readers */
	OBJECT_LOCK_DESTROY, /* exclusive; waits for query locks */
	OBJECT_LOCK_QUERY,   /* the library's own: it never makes a guest's request fail */
	OBJECT_LOCK_PARENT   /* shared, and held by a child for its lifetime */
};

/*
 * Locks an object. Returns -ENOENT for an unknown `handle`, -EINVAL for another `type`, and -EBUSY
 * for a conflict. Pass the same `file` for every lock on `table`: a destroy waits on its condition.
 */
int rdmaproxy__lock_object(struct object_table *table, struct rdmaproxy_file *file, uint64_t handle,
			   uint16_t type, enum object_lock_mode mode, struct object_slot **slot);
void rdmaproxy__unlock_object(struct object_slot *slot, struct rdmaproxy_file *file,
			      enum object_lock_mode mode);

/* Returns the number of OBJECT_LOCK_PARENT locks. */
uint32_t rdmaproxy__count_children(const struct object_slot *slot);

/* Valid under a lock. Read it before forwarding a destroy, after which the handle can be reused. */
static inline struct object *rdmaproxy__get_slot_object(const struct object_slot *slot)
{
	return atomic_load_explicit(&slot->object, memory_order_relaxed);
}

/* Ends an OBJECT_LOCK_DESTROY after the host has destroyed `object`, which the caller frees. */
void rdmaproxy__remove_object(struct object_slot *slot, struct object *object);

/* Returns the slot for a handle that the host has just allocated, or NULL if out of memory. */
struct object_slot *rdmaproxy__reserve_slot(struct object_table *table, uint32_t handle);

/* Makes `object` visible to other requests. It may replace one whose destroy has yet to return. */
void rdmaproxy__publish_object(struct object_slot *slot, struct object *object);

/* Returns a handle's object, or NULL. It takes no lock, so no other call may be running. */
struct object *rdmaproxy__peek_object(struct object_table *table, uint32_t handle);

/* Returns one more than the highest handle that has a slot. */
uint64_t rdmaproxy__get_handle_limit(const struct object_table *table);

/* Frees the slots, but not their objects. */
void rdmaproxy__free_table(struct object_table *table);

#endif
