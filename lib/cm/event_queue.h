/* SPDX-License-Identifier: MIT */
/* The queue of events that a file holds for the guest, and the mutex that keeps it in order. */
#ifndef CM_EVENT_QUEUE_H
#define CM_EVENT_QUEUE_H

#include "cm/cm_types.h"

void rdmaproxy__cm_lock_events(struct cm_file *file);

/* First updates the eventfd, so that the poll descriptor is readable while events are queued. */
void rdmaproxy__cm_unlock_events(struct cm_file *file);

size_t rdmaproxy__cm_count_events(struct cm_file *file);

/* These two need the mutex of event->object's id, and the event mutex of its file. */
void rdmaproxy__cm_append_event(struct cm_event *event);
void rdmaproxy__cm_prepend_event(struct cm_event *event);

/* Needs only the id's mutex. Does not free the event. */
void rdmaproxy__cm_dequeue_event(struct cm_event *event);

/* Moves the events of a locked id to the end of another file's queue. Needs both event mutexes. */
void rdmaproxy__cm_move_events(struct cm_id *id, struct cm_file *destination);

#endif
