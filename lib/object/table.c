/* SPDX-License-Identifier: MIT */
/*
 * A lock-free map from handles to objects. All of an object's locks are counted in its slot's
 * state word, so taking one is a single compare-and-swap.
 */
#include <stdlib.h>

#include "object/object.h"

/* Three counters and three flags. A counter whose top bit is set is saturated. */
#define ONE_READER (UINT64_C(1) << 0)
#define ONE_QUERY (UINT64_C(1) << 22)
#define ONE_CHILD (UINT64_C(1) << 32)
#define LIVE (UINT64_C(1) << 61)
#define WRITING (UINT64_C(1) << 62)
#define DESTROYING (UINT64_C(1) << 63)
#define READERS (ONE_QUERY - ONE_READER)
#define QUERIES (ONE_CHILD - ONE_QUERY)
#define CHILDREN (LIVE - ONE_CHILD)

static const struct {
	uint64_t increment;
	uint64_t conflicts;
} lock_modes[] = {
	[OBJECT_LOCK_READ] = { ONE_READER, DESTROYING | ONE_QUERY >> 1 },
	[OBJECT_LOCK_WRITE] = { WRITING, DESTROYING | WRITING },
	[OBJECT_LOCK_DESTROY] = { DESTROYING, DESTROYING | WRITING | READERS },
	[OBJECT_LOCK_QUERY] = { ONE_QUERY, DESTROYING | ONE_CHILD >> 1 },
	[OBJECT_LOCK_PARENT] = { ONE_CHILD, DESTROYING | LIVE >> 1 },
};

/* Chunk n has FIRST_CHUNK << n slots. */
enum {
	FIRST_CHUNK_BITS = 7,
	FIRST_CHUNK = 1 << FIRST_CHUNK_BITS
};

static unsigned int get_chunk_index(uint32_t handle)
{
	return 63 - __builtin_clzll((uint64_t)handle + FIRST_CHUNK) - FIRST_CHUNK_BITS;
}

static uint64_t get_first_handle(unsigned int chunk)
{
	return ((uint64_t)FIRST_CHUNK << chunk) - FIRST_CHUNK;
}

/* Threads get consecutive handles, so each 8 by 8 block is transposed against false sharing. */
static uint64_t transpose_index(uint64_t index)
{
	return (index & ~UINT64_C(077)) | (index & 07) << 3 | (index & 070) >> 3;
}

static inline struct object_slot *find_slot(struct object_table *table, uint32_t handle)
{
	const unsigned int chunk = get_chunk_index(handle);
	struct object_slot *slots =
		atomic_load_explicit(&table->chunks[chunk], memory_order_acquire);

	return slots ? slots + transpose_index(handle - get_first_handle(chunk)) : NULL;
}

static void wait_for_queries(struct object_slot *slot, struct rdmaproxy_file *file)
{
	pthread_mutex_lock(&file->lock);
	while (slot->state & QUERIES)
		pthread_cond_wait(&file->drained, &file->lock);
	pthread_mutex_unlock(&file->lock);
}

int rdmaproxy__lock_object(struct object_table *table, struct rdmaproxy_file *file, uint64_t handle,
			   uint16_t type, enum object_lock_mode mode, struct object_slot **slot)
{
	struct object_slot *found = handle <= UINT32_MAX ? find_slot(table, handle) : NULL;
	uint64_t state = found ? atomic_load_explicit(&found->state, memory_order_relaxed) : 0;
	int error = 0;

	do {
		if (!(state & LIVE))
			return -ENOENT;
		/* After a removal the slot stays DESTROYING, with no object, until it is reused. */
		if (state & lock_modes[mode].conflicts)
			return rdmaproxy__get_slot_object(found) ? -EBUSY : -ENOENT;
	} while (!atomic_compare_exchange_weak(&found->state, &state,
					       state + lock_modes[mode].increment));

	if (type != RDMAPROXY_ANY_TYPE && rdmaproxy__get_slot_object(found)->type != type)
		error = -EINVAL;
	else if (mode == OBJECT_LOCK_DESTROY && state & CHILDREN)
		error = -EBUSY;
	else if (mode == OBJECT_LOCK_DESTROY && state & QUERIES)
		wait_for_queries(found, file);

	if (error)
		rdmaproxy__unlock_object(found, file, mode);
	else
		*slot = found;
	return error;
}

void rdmaproxy__unlock_object(struct object_slot *slot, struct rdmaproxy_file *file,
			      enum object_lock_mode mode)
{
	const uint64_t state = atomic_fetch_sub(&slot->state, lock_modes[mode].increment);

	if (mode == OBJECT_LOCK_QUERY && state & DESTROYING) {
		pthread_mutex_lock(&file->lock);
		pthread_cond_broadcast(&file->drained);
		pthread_mutex_unlock(&file->lock);
	}
}

uint32_t rdmaproxy__count_children(const struct object_slot *slot)
{
	return (slot->state & CHILDREN) / ONE_CHILD;
}

/* A concurrent create may have been given the handle, and have replaced `object` already. */
void rdmaproxy__remove_object(struct object_slot *slot, struct object *object)
{
	atomic_compare_exchange_strong(&slot->object, &object, NULL);
}

struct object_slot *rdmaproxy__reserve_slot(struct object_table *table, uint32_t handle)
{
	struct object_slot *slot = find_slot(table, handle);
	struct object_slot *expected = NULL;
	struct object_slot *slots;

	if (slot)
		return slot;
	slots = calloc((size_t)FIRST_CHUNK << get_chunk_index(handle), sizeof(*slots));
	if (slots && !atomic_compare_exchange_strong(&table->chunks[get_chunk_index(handle)],
						     &expected, slots))
		free(slots);
	return find_slot(table, handle);
}

void rdmaproxy__publish_object(struct object_slot *slot, struct object *object)
{
	atomic_store_explicit(&slot->object, object, memory_order_relaxed);
	atomic_store_explicit(&slot->state, LIVE, memory_order_release);
}

struct object *rdmaproxy__peek_object(struct object_table *table, uint32_t handle)
{
	const struct object_slot *slot = find_slot(table, handle);

	return slot ? rdmaproxy__get_slot_object(slot) : NULL;
}

uint64_t rdmaproxy__get_handle_limit(const struct object_table *table)
{
	unsigned int chunks = TABLE_CHUNK_COUNT;

	while (chunks && !table->chunks[chunks - 1])
		chunks--;
	return get_first_handle(chunks);
}

void rdmaproxy__free_table(struct object_table *table)
{
	for (size_t i = 0; i < TABLE_CHUNK_COUNT; i++)
		free(table->chunks[i]);
}
