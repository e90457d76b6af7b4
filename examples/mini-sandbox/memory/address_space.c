/* SPDX-License-Identifier: MIT */
#include "address_space.h"

#include "../ptrace/coroutine.h"
#include "aio_context.h"

#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

static unsigned exiting_count; /* of address spaces whose pages are being freed */

struct address_space *address_space_create(void)
{
	struct address_space *space = allocate_or_exit(sizeof(*space));

	pthread_mutex_init(&space->mutex, NULL);
	pthread_cond_init(&space->write_unlocked, NULL);
	return address_space_attach(space);
}

struct address_space *address_space_attach(struct address_space *space)
{
	space->references++;
	space->task_count++;
	return space;
}

struct address_space *address_space_fork(const struct address_space *parent)
{
	struct address_space *space = address_space_create();

	space->next_hint_offset = parent->next_hint_offset;
	space->spare_mappings = parent->spare_mappings;
	space->syscall_address = parent->syscall_address;
	space->untracked_file_count = parent->untracked_file_count;
	space->has_revoked = parent->has_revoked;
	FOR_EACH_VMA(vma, parent, 0, UINT64_MAX)
		if (!is_shadow_vma(vma))
			vma_insert(space, vma);
	return space;
}

static void release_shadows(void *argument)
{
	struct address_space *space = argument;

	vmas_erase(space, 0, UINT64_MAX);
	arena_put(space->arena);
	arena_put(space->huge_arena);
	space->arena = space->huge_arena = NULL;
}

/* Device mappings are released first: a process that waits for this one may depend on that. */
void address_space_detach(struct address_space *space)
{
	const struct vma *vma;

	if (--space->task_count > 0)
		return;
	address_space_write_lock(space);
	for (uint64_t address = 0; (vma = vma_find_first(space, address, UINT64_MAX));) {
		address = vma->end;
		if (!is_shadow_vma(vma))
			vmas_erase(space, vma->start, vma->end);
	}
	exiting_count++;
	if (space->vma_count > 0 || space->arena || space->huge_arena)
		coroutine_offload(release_shadows, space);
	exiting_count--;
	while (!LIST_EMPTY(&space->aio_contexts))
		aio_context_destroy(LIST_FIRST(&space->aio_contexts));
	address_space_write_unlock(space);
}

static bool has_no_exiting_space(const void *unused)
{
	(void)unused;
	return exiting_count == 0;
}

void wait_for_exiting_address_spaces(void)
{
	coroutine_wait_until(has_no_exiting_space, NULL, NO_TIMEOUT);
}

void address_space_put(struct address_space *space)
{
	if (--space->references == 0)
		free(space);
}

void address_space_read_lock(struct address_space *space)
{
	if (is_tracer_thread())
		return;
	pthread_mutex_lock(&space->mutex);
	while (space->is_write_locked) {
		prepare_to_block();
		pthread_cond_wait(&space->write_unlocked, &space->mutex);
	}
	space->reader_count++;
	pthread_mutex_unlock(&space->mutex);
}

void address_space_read_unlock(struct address_space *space)
{
	if (!is_tracer_thread() && --space->reader_count == 0 && space->is_write_locked)
		wake_event_loop();
}

static bool has_no_writer(const void *space)
{
	return !((const struct address_space *)space)->is_write_locked;
}

static bool has_no_reader(const void *space)
{
	return ((const struct address_space *)space)->reader_count == 0;
}

void address_space_remote_lock(struct address_space *space)
{
	space->references++;
	coroutine_wait_until(has_no_writer, space, NO_TIMEOUT);
	space->reader_count++;
}

void address_space_remote_unlock(struct address_space *space)
{
	space->reader_count--;
	address_space_put(space);
}

static void set_write_locked(struct address_space *space, bool is_locked)
{
	pthread_mutex_lock(&space->mutex);
	space->is_write_locked = is_locked;
	pthread_mutex_unlock(&space->mutex);
}

void address_space_write_lock(struct address_space *space)
{
	set_write_locked(space, true);
	coroutine_wait_until(has_no_reader, space, NO_TIMEOUT);
}

void address_space_write_unlock(struct address_space *space)
{
	set_write_locked(space, false);
	pthread_cond_broadcast(&space->write_unlocked);
}

/* Ranges that overlap compare as equal. */
static int compare_ranges(const void *a, const void *b)
{
	const struct vma *first = a, *second = b;

	return (first->start >= second->end) - (first->end <= second->start);
}

struct vma *vma_find_first(const struct address_space *space, uint64_t start, uint64_t end)
{
	struct vma key = { .start = start, .end = end }, *first = NULL, **found;

	while (key.start < key.end && (found = tfind(&key, &space->vmas, compare_ranges))) {
		first = *found;
		key.end = first->start;
	}
	return first;
}

struct vma vma_clip(const struct vma *vma, uint64_t start, uint64_t end)
{
	struct vma part = *vma;

	part.start = MAX(vma->start, start);
	part.end = MIN(vma->end, end);
	part.offset += part.start - vma->start;
	if (part.saved_address)
		part.saved_address += part.start - vma->start;
	return part;
}

static struct vma *duplicate_vma(const struct vma *source)
{
	struct vma *vma = allocate_or_exit(sizeof(*vma));

	*vma = *source;
	if (vma->backing)
		vma->backing->references++;
	return vma;
}

static bool is_device_vma(const struct vma *vma)
{
	return vma->backing && vma->backing->kind == BACKING_DEVICE;
}

static void link_vma(struct address_space *space, struct vma *vma)
{
	if (!tsearch(vma, &space->vmas, compare_ranges))
		log_fatal("out of memory");
	space->vma_count++;
	vma->space = space;
	if (is_device_vma(vma))
		LIST_INSERT_HEAD(&vma->backing->vmas, vma, device_link);
}

static void split_vma_at(struct address_space *space, uint64_t address)
{
	struct vma *lower = vma_find_first(space, address, address + 1);

	if (!lower || lower->start == address)
		return;
	const struct vma upper = vma_clip(lower, address, lower->end);
	lower->end = address;
	link_vma(space, duplicate_vma(&upper));
}

void vmas_split(struct address_space *space, uint64_t start, uint64_t end)
{
	split_vma_at(space, start);
	split_vma_at(space, end);
}

void vmas_erase(struct address_space *space, uint64_t start, uint64_t end)
{
	struct vma *vma;

	vmas_split(space, start, end);
	while ((vma = vma_find_first(space, start, end))) {
		tdelete(vma, &space->vmas, compare_ranges);
		space->vma_count--;
		if (is_device_vma(vma))
			LIST_REMOVE(vma, device_link);
		backing_put(vma->backing);
		free(vma);
	}
}

void vmas_copy(struct address_space *space, uint64_t start, uint64_t end, uint64_t destination)
{
	FOR_EACH_VMA(vma, space, start, end) {
		struct vma copy = vma_clip(vma, start, end);

		copy.start += destination - start;
		copy.end += destination - start;
		vma_insert(space, &copy);
	}
}

void vma_insert(struct address_space *space, const struct vma *source)
{
	struct vma *vma = duplicate_vma(source);

	vmas_erase(space, vma->start, vma->end);
	link_vma(space, vma);
}
