/* SPDX-License-Identifier: MIT */
/* Finds objects by a number other than their handle. Guests choose some, so the tree is balanced.
 */
#include <search.h>
#include <stdlib.h>

#include "object/object.h"

/* A search key may leave `file` and `object` NULL, which match any value. */
static int compare_alternate_ids(const void *left, const void *right)
{
	const struct alternate_id *key = left;
	const struct alternate_id *id = right;
	int order = COMPARE(key->value, id->value);

	if (!order)
		order = COMPARE(key->type, id->type);
	if (!order)
		order = COMPARE((uintptr_t)key->device, (uintptr_t)id->device);
	if (!order && key->file)
		order = COMPARE((uintptr_t)key->file, (uintptr_t)id->file);
	if (!order && key->object)
		order = COMPARE((uintptr_t)key->object, (uintptr_t)id->object);
	return order;
}

int rdmaproxy__add_alternate_id(struct rdmaproxy_file *file, struct object *object, uint64_t value,
				bool is_unique)
{
	const struct alternate_id key = { file->device, value, object->type, file, NULL, NULL };
	struct rdmaproxy *proxy = file->proxy;
	struct alternate_id *id = malloc(sizeof(*id));
	int error = 0;

	if (!id)
		return -ENOMEM;
	*id = key;
	id->object = object;
	pthread_mutex_lock(&proxy->lock);
	if (object->alternate_id ||
	    (is_unique && tfind(&key, &proxy->alternate_ids, compare_alternate_ids)))
		error = -EEXIST;
	else if (!tsearch(id, &proxy->alternate_ids, compare_alternate_ids))
		error = -ENOMEM;
	pthread_mutex_unlock(&proxy->lock);
	if (error)
		free(id);
	else
		object->alternate_id = id;
	return error;
}

void rdmaproxy__publish_alternate_id(struct alternate_id *id, struct object_table *table)
{
	atomic_store_explicit(&id->table, table, memory_order_release);
}

void rdmaproxy__remove_alternate_id(struct rdmaproxy *proxy, struct alternate_id *id)
{
	pthread_mutex_lock(&proxy->lock);
	tdelete(id, &proxy->alternate_ids, compare_alternate_ids);
	pthread_mutex_unlock(&proxy->lock);
	free(id);
}

/* Returns the published id that matches `key`, or NULL. The caller holds proxy->lock. */
static const struct alternate_id *find_alternate_id(struct rdmaproxy *proxy,
						    const struct alternate_id *key)
{
	struct alternate_id *const *node = tfind(key, &proxy->alternate_ids, compare_alternate_ids);

	return node && (*node)->table ? *node : NULL;
}

/* Locks `handle`, which may have been reused since it was found under `key`. */
static int lock_and_verify(struct object_table *table, uint32_t handle, struct alternate_id *key,
			   enum object_lock_mode mode, struct object_slot **slot)
{
	struct rdmaproxy *proxy = key->file->proxy;
	const int error = rdmaproxy__lock_object(table, key->file, handle, key->type, mode, slot);
	bool is_same_object;

	if (error)
		return error == -EBUSY ? error : -ENOENT;
	key->object = rdmaproxy__get_slot_object(*slot);
	pthread_mutex_lock(&proxy->lock);
	is_same_object = find_alternate_id(proxy, key);
	pthread_mutex_unlock(&proxy->lock);
	if (!is_same_object)
		rdmaproxy__unlock_object(*slot, key->file, mode);
	return is_same_object ? 0 : -ENOENT;
}

/* If key->file is NULL, sets it to the object's file and takes a reference, on failure too. */
static int lock_by_key(struct rdmaproxy *proxy, struct alternate_id *key,
		       enum object_lock_mode mode, struct object_slot **slot)
{
	struct object_table *table = NULL;
	const struct alternate_id *id;
	uint32_t handle = 0;

	pthread_mutex_lock(&proxy->lock);
	id = find_alternate_id(proxy, key);
	if (id && (key->file || rdmaproxy__try_hold_file(id->file))) {
		key->file = id->file;
		table = id->table;
		handle = id->object->handle;
	}
	pthread_mutex_unlock(&proxy->lock);
	return table ? lock_and_verify(table, handle, key, mode, slot) : -ENOENT;
}

int rdmaproxy__lock_in_file_by_alternate_id(struct rdmaproxy_file *file, uint16_t type,
					    uint64_t value, enum object_lock_mode mode,
					    struct object_slot **slot)
{
	struct alternate_id key = { file->device, value, type, file, NULL, NULL };

	return lock_by_key(file->proxy, &key, mode, slot);
}

int rdmaproxy__lock_by_alternate_id(struct rdmaproxy *proxy, const struct device *device,
				    uint16_t type, uint64_t value, struct object_ref *ref)
{
	struct alternate_id key = { device, value, type, NULL, NULL, NULL };
	const int error = lock_by_key(proxy, &key, OBJECT_LOCK_QUERY, &ref->slot);

	ref->file = error ? NULL : key.file;
	if (error)
		rdmaproxy_close(key.file);
	return error;
}

void rdmaproxy__put_object_ref(struct object_ref *ref)
{
	if (!ref->file)
		return;
	rdmaproxy__unlock_object(ref->slot, ref->file, OBJECT_LOCK_QUERY);
	rdmaproxy_close(ref->file);
	ref->file = NULL;
}
