/* SPDX-License-Identifier: MIT */
/* Each queued event is on two lists: its file's, for reading, and its id's, for destroying. */
#include "cm/event_queue.h"

void rdmaproxy__cm_lock_events(struct cm_file *file)
{
	pthread_mutex_lock(&file->event_mutex);
}

/* DESTROY_ID can empty the queue and leave the eventfd signaled. The next poll or read resets it.
 */
void rdmaproxy__cm_unlock_events(struct cm_file *file)
{
	const bool has_events = rdmaproxy__cm_count_events(file) > 0;

	if (has_events != file->is_eventfd_signaled)
		rdmaproxy__set_file_readable(&file->base, has_events);
	file->is_eventfd_signaled = has_events;
	pthread_mutex_unlock(&file->event_mutex);
}

size_t rdmaproxy__cm_count_events(struct cm_file *file)
{
	pthread_mutex_lock(&file->table->lock);

	const size_t count = file->event_count;

	pthread_mutex_unlock(&file->table->lock);
	return count;
}

void rdmaproxy__cm_append_event(struct cm_event *event)
{
	struct cm_id *id = event->object->id;

	append_node(&id->events, &event->id_link);
	pthread_mutex_lock(&id->table->lock);
	append_node(&id->file->events, &event->file_link);
	id->file->event_count++;
	pthread_mutex_unlock(&id->table->lock);
}

void rdmaproxy__cm_prepend_event(struct cm_event *event)
{
	struct cm_id *id = event->object->id;

	prepend_node(&id->events, &event->id_link);
	pthread_mutex_lock(&id->table->lock);
	prepend_node(&id->file->events, &event->file_link);
	id->file->event_count++;
	pthread_mutex_unlock(&id->table->lock);
}

void rdmaproxy__cm_dequeue_event(struct cm_event *event)
{
	struct cm_id *id = event->object->id;

	remove_node(&id->events, &event->id_link);
	pthread_mutex_lock(&id->table->lock);
	remove_node(&id->file->events, &event->file_link);
	id->file->event_count--;
	pthread_mutex_unlock(&id->table->lock);
}

void rdmaproxy__cm_move_events(struct cm_id *id, struct cm_file *destination)
{
	pthread_mutex_lock(&id->table->lock);
	FOR_EACH_ITEM(struct cm_event, event, &id->events, id_link) {
		remove_node(&id->file->events, &event->file_link);
		append_node(&destination->events, &event->file_link);
		id->file->event_count--;
		destination->event_count++;
	}
	pthread_mutex_unlock(&id->table->lock);
}
