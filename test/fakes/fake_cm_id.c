/* SPDX-License-Identifier: MIT */
/* A model of how ucma.c keeps ids, multicast groups and events. */
#include "fakes/fake_cm_id.h"

#include <poll.h>
#include <stdlib.h>

enum {
	MAX_HANDLES = 1 << 18
};

/* Two tables, so that the handles of ids and groups overlap as the kernel's do. */
static struct fake_cm_handle_table {
	struct fake_cm_id *slots[MAX_HANDLES];
	uint32_t lowest_free;
	uint32_t end;
} ids, groups;

struct fake_cm_state fake_cm;

static struct fake_fd *get_fd(const struct fake_cm_id *id)
{
	return id->owner ? id->owner->fd : id->fd;
}

static void update_poll_events(struct fake_fd *fd)
{
	const struct fake_cm_event_list *events = fd->state;

	fake_fd_set_events(fd, TAILQ_EMPTY(events) ? 0 : POLLIN | POLLRDNORM);
}

struct fake_cm_id *fake_cm_alloc_id(struct fake_fd *fd, struct fake_cm_id *owner, uint64_t uid)
{
	struct fake_cm_handle_table *table = owner ? &groups : &ids;
	struct fake_cm_id *id = fake_alloc(sizeof(*id));

	while (table->slots[table->lowest_free])
		table->lowest_free++;
	fake_require(table->lowest_free + 1 < MAX_HANDLES, "the fake host has %d ids", MAX_HANDLES);
	*id = (struct fake_cm_id){ table->lowest_free, fd, owner, uid,
				   .device = FAKE_CM_NO_DEVICE };
	table->slots[id->handle] = id;
	table->end = MAX(table->end, id->handle + 1);
	if (owner)
		owner->group_count++;
	++*(owner ? &fake_cm.groups : &fake_cm.ids);
	return id;
}

/* Moves the events of `id` and of its groups to another list. */
static void move_events(const struct fake_cm_id *id, struct fake_cm_event_list *destination)
{
	struct fake_cm_event_list *source = get_fd(id)->state;

	for (struct fake_cm_event *event = TAILQ_FIRST(source), *next; event; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->id == id || event->id->owner == id) {
			TAILQ_REMOVE(source, event, link);
			TAILQ_INSERT_TAIL(destination, event, link);
		}
	}
	update_poll_events(get_fd(id));
}

void fake_cm_free_id(struct fake_cm_id *id)
{
	struct fake_cm_handle_table *table = id->owner ? &groups : &ids;
	struct fake_cm_event_list events = TAILQ_HEAD_INITIALIZER(events);

	move_events(id, &events);
	for (struct fake_cm_event *event = TAILQ_FIRST(&events), *next; event; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->child)
			fake_cm_free_id(event->child);
		fake_cm.queued_event_count--;
		free(event);
	}
	for (uint32_t handle = 0; id->group_count && handle < groups.end; handle++)
		if (groups.slots[handle] && groups.slots[handle]->owner == id)
			fake_cm_free_id(groups.slots[handle]);
	if (id->owner)
		id->owner->group_count--;
	fake_cm.rejected_count += id->state == FAKE_CM_REQUESTED;
	--*(id->owner ? &fake_cm.groups : &fake_cm.ids);
	table->slots[id->handle] = NULL;
	table->lowest_free = MIN(table->lowest_free, id->handle);
	free(id);
}

struct fake_cm_id *fake_cm_find_id(const struct fake_fd *fd, uint32_t handle, bool is_group)
{
	struct fake_cm_id *id =
		handle < MAX_HANDLES ? (is_group ? &groups : &ids)->slots[handle] : NULL;

	fake_require(id && get_fd(id) == fd, "id %u does not belong to this file", handle);
	return id;
}

struct fake_cm_id *fake_cm_get_next_id(uint32_t *cursor)
{
	while (*cursor < ids.end)
		if (ids.slots[(*cursor)++])
			return ids.slots[*cursor - 1];
	return NULL;
}

void fake_cm_move_id(struct fake_cm_id *id, struct fake_fd *destination)
{
	if (id->fd != destination)
		move_events(id, destination->state);
	id->fd = destination;
	update_poll_events(destination);
}

struct fake_cm_event *fake_cm_queue_event(struct fake_cm_id *id, enum cm_event_type type)
{
	struct fake_cm_event_list *events = get_fd(id)->state;
	struct fake_cm_event *event = fake_alloc(sizeof(*event));

	event->id = id;
	event->response.uid = id->uid;
	event->response.id = id->handle;
	event->response.event = type;
	TAILQ_INSERT_TAIL(events, event, link);
	fake_cm.queued_event_count++;
	update_poll_events(get_fd(id));
	return event;
}

int fake_cm_dequeue_event(struct fake_fd *fd, struct rdma_ucm_event_resp *response)
{
	struct fake_cm_event_list *events = fd->state;
	struct fake_cm_event *event = TAILQ_FIRST(events);

	if (!event)
		return -EAGAIN;
	*response = event->response;
	event->id->backlog += event->child != NULL;
	TAILQ_REMOVE(events, event, link);
	fake_cm.queued_event_count--;
	free(event);
	update_poll_events(fd);
	return 0;
}

int fake_cm_enter_state(struct fake_cm_id *id, enum fake_cm_id_state state, enum cm_event_type type)
{
	id->state = state;
	if (id->uid)
		fake_cm_queue_event(id, type);
	return 0;
}
