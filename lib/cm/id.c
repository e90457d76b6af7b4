/* SPDX-License-Identifier: MIT */
/* The table of a guest's ids and multicast groups, and each id's mutex and reference count. */
#include "cm/id.h"

#include <stdlib.h>

#include "cm/cm_forward.h"
#include "cm/event_queue.h"

enum {
	SPARE_HANDLE_COUNT = 16,
	TOKEN_HANDLE_BITS = 32
};

struct cm_id_table *rdmaproxy__cm_get_id_table(struct rdmaproxy *proxy)
{
	pthread_mutex_lock(&proxy->lock);

	struct cm_id_table *table = proxy->cm_id_table;

	if (!table && (table = malloc(sizeof(*table))))
		*table = (struct cm_id_table){ .proxy = proxy, .lock = PTHREAD_MUTEX_INITIALIZER };
	if (table)
		table->file_count++;
	proxy->cm_id_table = table;
	pthread_mutex_unlock(&proxy->lock);
	return table;
}

void rdmaproxy__cm_put_id_table(struct cm_id_table *table)
{
	struct rdmaproxy *proxy = table->proxy;

	pthread_mutex_lock(&proxy->lock);
	if (--table->file_count == 0) {
		proxy->cm_id_table = NULL;
		pthread_mutex_destroy(&table->lock);
		free(table->objects);
		free(table);
	}
	pthread_mutex_unlock(&proxy->lock);
}

/* A token is a serial number above the handle. It is never 0, a uid that gets no events. */
static void assign_token(struct cm_id_table *table, struct cm_object *object)
{
	object->token = (++table->last_serial << 1 | 1) << TOKEN_HANDLE_BITS | object->base.handle;
}

static int grow_table(struct cm_id_table *table, size_t capacity)
{
	struct cm_object **objects =
		reallocarray(table->objects, capacity, sizeof(struct cm_object *));

	if (!objects)
		return -ENOMEM;
	while (table->capacity < capacity)
		objects[table->capacity++] = NULL;
	table->objects = objects;
	return 0;
}

/* Allocates cyclically in a range that is at most half full, so that the search is short. */
static int insert_object(struct cm_id_table *table, struct cm_object *object)
{
	const size_t max_handle = 2 * table->object_count + SPARE_HANDLE_COUNT;

	if (max_handle >= table->capacity && grow_table(table, 2 * max_handle))
		return -ENOMEM;
	do {
		if (table->next_handle > max_handle)
			table->next_handle = 0;
		object->base.handle = table->next_handle++;
	} while (table->objects[object->base.handle]);
	assign_token(table, object);
	table->objects[object->base.handle] = object;
	table->object_count++;
	return 0;
}

static void link_id(struct cm_id *id, struct cm_file *file)
{
	id->file = file;
	id->position = ++id->table->last_serial;
	append_node(&file->ids, &id->file_link);
}

static void unlink_id(struct cm_id *id)
{
	if (id->file->cursor == id)
		id->file->cursor = LIST_ITEM(id->file_link.previous, struct cm_id, file_link);
	remove_node(&id->file->ids, &id->file_link);
}

int rdmaproxy__cm_alloc_id(struct cm_file *file, uint64_t owner, struct cm_id **id,
			   struct rdmaproxy_reason *reason)
{
	struct cm_id_table *table = file->table;
	struct object *base;
	int error = rdmaproxy__alloc_object(table->proxy, owner, RDMAPROXY_OBJECT_CM_ID,
					    sizeof(**id), &base, reason);

	if (error)
		return error;

	struct cm_id *new_id = (struct cm_id *)base;

	new_id->object.id = new_id;
	new_id->table = table;
	atomic_init(&new_id->reference_count, 2); /* the table's and the caller's */
	pthread_mutex_init(&new_id->mutex, NULL);
	pthread_mutex_lock(&new_id->mutex);

	pthread_mutex_lock(&table->lock);
	error = insert_object(table, &new_id->object);
	if (!error)
		link_id(new_id, file);
	pthread_mutex_unlock(&table->lock);
	if (error) {
		new_id->reference_count--;
		rdmaproxy__cm_unlock_id(new_id);
		return error;
	}
	*id = new_id;
	return 0;
}

int rdmaproxy__cm_alloc_group(struct cm_id *id, struct cm_object **group,
			      struct rdmaproxy_reason *reason)
{
	struct cm_id_table *table = id->table;
	struct object *base;
	int error = rdmaproxy__alloc_object(table->proxy, id->object.base.owner,
					    RDMAPROXY_OBJECT_CM_MULTICAST, sizeof(**group), &base,
					    reason);

	if (error)
		return error;
	*group = (struct cm_object *)base;
	(*group)->id = id;
	pthread_mutex_lock(&table->lock);
	error = insert_object(table, *group);
	pthread_mutex_unlock(&table->lock);
	if (error)
		rdmaproxy__free_object(table->proxy, base);
	else
		prepend_node(&id->groups, &(*group)->group_link);
	return error;
}

void rdmaproxy__cm_unlock_id(struct cm_id *id)
{
	pthread_mutex_unlock(&id->mutex);
	if (--id->reference_count == 0) {
		pthread_mutex_destroy(&id->mutex);
		rdmaproxy__free_object(id->table->proxy, &id->object.base);
	}
}

/* Runs under the table's lock. */
typedef struct cm_object *find_function(struct cm_file *file, uint64_t key);

/*
 * Locks the id of the object that find() returns. The object can be removed or moved during the
 * wait for the mutex, so find() is repeated afterwards; the reference keeps the mutex valid.
 */
static struct cm_object *find_and_lock(struct cm_file *file, find_function *find, uint64_t key)
{
	struct cm_id *locked_id = NULL;

	for (;;) {
		pthread_mutex_lock(&file->table->lock);

		struct cm_object *object = find(file, key);
		struct cm_id *id = object ? object->id : NULL;

		if (id && id != locked_id)
			id->reference_count++;
		pthread_mutex_unlock(&file->table->lock);
		if (id == locked_id)
			return object;
		if (locked_id)
			rdmaproxy__cm_unlock_id(locked_id);
		if (!id)
			return NULL;
		pthread_mutex_lock(&id->mutex);
		locked_id = id;
	}
}

static struct cm_object *find_by_handle(struct cm_file *file, uint64_t handle)
{
	return handle < file->table->capacity ? file->table->objects[handle] : NULL;
}

/* A stale token must not match the id that reuses its handle: the caller may have that id locked.
 */
static struct cm_object *find_by_token(struct cm_file *file, uint64_t token)
{
	struct cm_object *object = find_by_handle(file, (uint32_t)token);

	return object && object->token == token ? object : NULL;
}

static struct cm_object *find_by_position(struct cm_file *file, uint64_t position)
{
	if (file->cursor && file->cursor->position >= position)
		file->cursor = NULL;

	struct cm_id *id =
		file->cursor ? file->cursor : LIST_ITEM(file->ids.first, struct cm_id, file_link);

	for (; id && id->position < position;
	     id = LIST_ITEM(id->file_link.next, struct cm_id, file_link))
		file->cursor = id;
	return id ? &id->object : NULL;
}

static struct cm_object *find_by_first_event(struct cm_file *file, uint64_t unused)
{
	const struct cm_event *event = LIST_ITEM(file->events.first, struct cm_event, file_link);

	(void)unused;
	return event ? event->object : NULL;
}

struct cm_object *rdmaproxy__cm_lock_by_handle(struct cm_file *file, uint32_t handle)
{
	return find_and_lock(file, find_by_handle, handle);
}

struct cm_object *rdmaproxy__cm_lock_by_token(struct cm_file *file, uint64_t token)
{
	return find_and_lock(file, find_by_token, token);
}

struct cm_id *rdmaproxy__cm_lock_by_position(struct cm_file *file, uint64_t position)
{
	const struct cm_object *object = find_and_lock(file, find_by_position, position);

	return object ? object->id : NULL;
}

/* Both lists have the same order, so the file's oldest event is its id's oldest. */
struct cm_event *rdmaproxy__cm_lock_first_event(struct cm_file *file)
{
	const struct cm_object *object = find_and_lock(file, find_by_first_event, 0);

	return object ? LIST_ITEM(object->id->events.first, struct cm_event, id_link) : NULL;
}

void rdmaproxy__cm_renew_token(struct cm_id *id)
{
	pthread_mutex_lock(&id->table->lock);
	assign_token(id->table, &id->object);
	pthread_mutex_unlock(&id->table->lock);
}

void rdmaproxy__cm_move_id(struct cm_id *id, struct cm_file *destination)
{
	rdmaproxy__cm_move_events(id, destination);
	pthread_mutex_lock(&id->table->lock);
	unlink_id(id);
	link_id(id, destination);
	pthread_mutex_unlock(&id->table->lock);
}

static void discard_event(struct cm_event *event)
{
	struct cm_id *id = event->object->id;
	struct cm_object *child = rdmaproxy__cm_lock_by_token(id->file, event->child_token);

	if (child) {
		rdmaproxy__cm_destroy_object(child);
		rdmaproxy__cm_unlock_id((struct cm_id *)child);
	}
	rdmaproxy__cm_dequeue_event(event);
	if (event != &id->removal_event)
		free(event);
}

void rdmaproxy__cm_reject_queued_requests(struct cm_id *id)
{
	FOR_EACH_ITEM(struct cm_event, event, &id->events, id_link) {
		if (event->child_token)
			discard_event(event);
	}
}

void rdmaproxy__cm_remove_object(struct cm_object *object)
{
	struct cm_id *id = object->id;
	struct cm_id_table *table = id->table;
	const bool is_group = object != &id->object;

	FOR_EACH_ITEM(struct cm_event, event, &id->events, id_link) {
		if (!is_group || event->object == object)
			discard_event(event);
	}
	while (!is_group && id->groups.first)
		rdmaproxy__cm_remove_object(
			LIST_ITEM(id->groups.first, struct cm_object, group_link));

	pthread_mutex_lock(&table->lock);
	table->objects[object->base.handle] = NULL;
	table->object_count--;
	if (!is_group)
		unlink_id(id);
	pthread_mutex_unlock(&table->lock);

	if (is_group) {
		remove_node(&id->groups, &object->group_link);
		rdmaproxy__free_object(table->proxy, &object->base);
	} else {
		id->reference_count--; /* the table's; the caller has another */
	}
}

void rdmaproxy__cm_destroy_object(struct cm_object *object)
{
	if (!object->id->object.base.is_destroyed)
		rdmaproxy__cm_host_destroy(object->id->file, object->base.type,
					   object->host_handle);
	rdmaproxy__cm_remove_object(object);
}
