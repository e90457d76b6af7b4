/* SPDX-License-Identifier: MIT */
/* A guest address space, and the table of its mappings that the supervisor can reach. */
#ifndef ADDRESS_SPACE_H
#define ADDRESS_SPACE_H

#include "backing.h"

#include <pthread.h>
#include <sys/queue.h>

/* The VmFlags of /proc/PID/smaps that must survive a migration. */
enum vm_flag {
	VM_DONTCOPY = 1 << 0,
	VM_DONTDUMP = 1 << 1,
	VM_LOCKED = 1 << 2,

	/* A shared mapping cannot have these, or they would mean something else there. */
	VM_WIPEONFORK = 1 << 3,
	VM_HUGEPAGE = 1 << 4,
	VM_NOHUGEPAGE = 1 << 5,
	VM_NORESERVE = 1 << 6,
	VM_GROWSDOWN = 1 << 7,
	VM_PRIVATE_FLAGS =
		VM_WIPEONFORK | VM_HUGEPAGE | VM_NOHUGEPAGE | VM_NORESERVE | VM_GROWSDOWN,
};

/*
 * A range with one backing and one protection. It need not match a kernel VMA. Without a backing it
 * is a former shadow range: private again, but perhaps not merged with its neighbours.
 */
struct vma {
	uint64_t start, end;
	int protection;
	struct backing *backing;
	uint64_t offset;   /* in the backing */
	bool is_populated; /* the guest has allocated its pages */

	/* For a shadow range. */
	uint32_t private_flags; /* VM_PRIVATE_FLAGS */
	bool is_file;
	uint64_t saved_address; /* of the original mapping, for a file or the main stack; or 0 */

	/* For a device mapping. */
	struct address_space *space;
	LIST_ENTRY(vma) device_link;
};

struct address_space {
	atomic_uint references;
	_Atomic uint64_t pinned_bytes; /* for RLIMIT_MEMLOCK */
	atomic_bool has_unpinned_stack;

	/*
	 * A reader-writer lock whose writer is a coroutine. The handler writes to change the table
	 * or to move pages. Other threads read, to pin and to copy.
	 */
	pthread_mutex_t mutex;
	pthread_cond_t write_unlocked;
	atomic_uint reader_count;
	atomic_bool is_write_locked;

	void *vmas; /* ordinary private memory is not in this table */
	size_t vma_count;

	/* The remaining members belong to the tracer. */
	bool has_handler;
	unsigned task_count;
	struct arena *arena, *huge_arena;
	LIST_HEAD(, aio_context) aio_contexts;
	uint64_t next_hint_offset;       /* for the supervisor's own mappings in the guest */
	uint64_t spare_mappings;         /* their address, or 0: see reserve_spare_mappings() */
	uint64_t stack_start, stack_end; /* encloses the main stack's shadow ranges */
	uint64_t brk;                    /* 0 if unknown */
	uint64_t syscall_address;        /* a system call instruction, once a device is mapped */
	uint64_t untracked_file_count;
	bool may_lock_future; /* it has called mlockall(MCL_FUTURE) */
	bool has_revoked;
};

static inline bool is_shadow_vma(const struct vma *vma)
{
	return vma->backing && vma->backing->kind == BACKING_SHADOW;
}

/* Whether the guest mapped the range with MAP_PRIVATE. */
static inline bool is_private_vma(const struct vma *vma)
{
	return !vma->backing || is_shadow_vma(vma);
}

/* Each attaches one task, which later detaches, and then drops its reference. */
struct address_space *address_space_create(void);
struct address_space *address_space_attach(struct address_space *space);

/* The child's table has no shadow ranges, and ignores MADV_DONTFORK: see memory/fork.c. */
struct address_space *address_space_fork(const struct address_space *parent);

void address_space_detach(struct address_space *space);
void address_space_put(struct address_space *space);

/* Waits until the shadow ranges of the processes that have exited are freed. */
void wait_for_exiting_address_spaces(void);

/* These do nothing on the tracer thread, where the space's own handler is the only writer. */
void address_space_read_lock(struct address_space *space);
void address_space_read_unlock(struct address_space *space);

/* For a handler of another address space. */
void address_space_remote_lock(struct address_space *space);
void address_space_remote_unlock(struct address_space *space);

void address_space_write_lock(struct address_space *space);
void address_space_write_unlock(struct address_space *space);

/* The lowest VMA that overlaps the range, or NULL. */
struct vma *vma_find_first(const struct address_space *space, uint64_t start, uint64_t end);

/* The body may change the VMA's bounds or its neighbours, but must not remove it. */
#define FOR_EACH_VMA(vma, space, from, to)                                \
	for (struct vma * (vma) = vma_find_first(space, from, to); (vma); \
	     (vma) = vma_find_first(space, (vma)->end, to))

/* A copy of the part of `vma` that lies in the range. It holds no reference. */
struct vma vma_clip(const struct vma *vma, uint64_t start, uint64_t end);

/* The remaining functions need the write lock. */

/* Splits any VMA that crosses either end of the range. */
void vmas_split(struct address_space *space, uint64_t start, uint64_t end);
void vmas_erase(struct address_space *space, uint64_t start, uint64_t end);

/* Copies the VMAs in the range to `destination`, replacing what is there. */
void vmas_copy(struct address_space *space, uint64_t start, uint64_t end, uint64_t destination);

/* Replaces the VMAs in its range with a copy of `source`, which takes its own reference. */
void vma_insert(struct address_space *space, const struct vma *source);

#endif
