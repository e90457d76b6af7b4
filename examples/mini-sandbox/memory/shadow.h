/* SPDX-License-Identifier: MIT */
/*
 * Shadow ranges: the internal interface of this directory.
 *
 * The host pins only what the supervisor has mapped, and private memory cannot be mapped twice. So
 * the first registration of private pages migrates them: it copies them to a memfd, and maps that
 * shared at their addresses. The system calls that could tell the difference are emulated.
 *
 * - A registered range stays mapped to the device's pages until the guest unmaps or discards it.
 * - A step that can fail precedes the change to a live mapping, or is rolled back.
 * - No page is copied while a thread, the supervisor or asynchronous I/O may write to it.
 *
 * Unless noted, the functions here are for the handler of a stopped task.
 */
#ifndef SHADOW_H
#define SHADOW_H

#include "../ptrace/tracer.h"
#include "guest_memory.h"

#include <sys/param.h>
#include <sys/syscall.h>

enum {
	PROT_MASK = PROT_READ | PROT_WRITE | PROT_EXEC,

	/* Pages exist twice while they are copied, so a range is migrated in steps of this size. */
	MIGRATION_STEP = 2 << 20,

	/* The unit in which mappings are queried, and in which pins keep a range migrated. */
	MAX_SHADOW_LENGTH = 64 << 20,
};

#define NO_FD UINT64_MAX

/* proc_maps.c */

/* A kernel VMA, or part of one. */
struct mapping_info {
	uint64_t start, end;
	int protection;
	bool is_shared, is_file, is_segment;
	uint64_t offset, inode;

	/* Only in smaps. */
	uint32_t flags; /* enum vm_flag */
	int protection_key;
	uint64_t page_size;
	uint64_t used_size; /* resident or swapped; not 0 if there may be guard regions */
};

struct mapping_list {
	struct mapping_info *items; /* the caller frees this */
	size_t count;
};

enum maps_file {
	PROC_MAPS,
	PROC_SMAPS, /* reading it walks the page tables */
};

/* Reads the first VMA that ends above `address`, in time linear in the VMAs below it. */
int read_next_mapping(const struct task *task, enum maps_file file, uint64_t address,
		      struct mapping_info *info);
int read_shared_mappings(const struct task *task, enum maps_file file, struct mapping_list *list);

/* guest_mapping.c: injected calls that create, move and inspect mappings */

/* Installs `fd` in the task, even at its soft RLIMIT_NOFILE. The caller closes it there. */
int install_temporary_fd(struct task *task, int fd);

/* Calls mmap() far from the program's own mappings, and returns the address. */
int64_t map_at_remote_address(struct task *task, uint64_t length, int protection, int flags,
			      uint64_t fd, uint64_t offset);

/* Calls mremap() with MREMAP_FIXED and `flags`. */
int move_mapping(struct task *task, uint64_t from, uint64_t to, uint64_t length, int flags);

/* Makes sure that a following move can be rolled back, even at vm.max_map_count. */
int reserve_spare_mappings(struct task *task);

/* Call this when a rollback has failed. Returns whether to repeat it; if not, the task is dead. */
bool recover_failed_rollback(struct task *task);

/* Whether the task uses a page of the range between injected calls, so that it must stay mapped. */
bool is_used_by_injection(const struct task *task, uint64_t start, uint64_t end);

/*
 * Describes the kernel VMA at `start`, from there up to at most `end`, rounded out to its page
 * size. The result may be shorter than the VMA. The task's threads must be stopped.
 */
int query_mapping(struct task *task, uint64_t start, uint64_t end, struct mapping_info *info);

/* Whether the mapping that `info` describes needs set_mapping_attributes(). */
bool has_mapping_attributes(const struct mapping_info *info);

/* Gives a mapping at `address` the protection, protection key and advice of `info`. */
int set_mapping_attributes(struct task *task, uint64_t address, const struct mapping_info *info);

/* Locks or unlocks a new mapping as `info` says. */
int set_mapping_lock(struct task *task, const struct mapping_info *info);

/* async_io.c */

void aio_begin_submission(struct task *task);
void aio_destroy_context(struct task *task, uint64_t ring_address);
void aio_record_move(struct task *task, uint64_t start, uint64_t end);

/* Whether an asynchronous read into the range is in flight. The task's threads must be stopped. */
bool aio_is_writing(struct task *task, uint64_t start, uint64_t end);

/* Waits until none is. Fails with -EBUSY after a timeout. */
int aio_wait_for_range(struct task *task, uint64_t start, uint64_t end);

/* shadow_copy.c */

/* Copies the pages of the shadow range `vma` from or to `address` in the task. */
int copy_shadow_pages(struct task *task, enum copy_direction direction, const struct vma *vma,
		      uint64_t address);

/* migrate.c */

/* Stops the task's threads and takes the write lock, which the functions below need. */
void lock_and_stop_threads(struct task *task);

/* Migrates the private pages of the range, each of which must allow `protection`. */
int migrate_range(struct task *task, uint64_t start, uint64_t end, int protection);

/* restore.c */

enum restored_content {
	CONTENT_COPIED,    /* from the shadow range */
	CONTENT_DISCARDED, /* zeros, or the file's */
};

/*
 * Maps private memory with the attributes of `shadow` over the shadow range `vma`, which has the
 * same bounds and need not be in the table. This consumes its saved mapping.
 */
int map_private_memory(struct task *task, const struct vma *vma, const struct mapping_info *shadow,
		       enum restored_content content);

/* Ends the shadow range that is in the table at these addresses. */
int restore_range(struct task *task, uint64_t start, uint64_t end, enum restored_content content);

/* Ends the shadow ranges that nothing pins, as far as the resource limits allow. */
void restore_unpinned_ranges(struct task *task, uint64_t start, uint64_t end);

/* vma_sync.c. These need only the write lock. */

/* Removes a range that the guest has unmapped or replaced from the table, and frees its pages. */
void release_range(struct task *task, uint64_t start, uint64_t end);

/* Frees the pages of the shadow ranges in the range. */
void punch_shadow_ranges(const struct address_space *space, uint64_t start, uint64_t end);

/* Updates the table from the task's shared mappings, or from /proc if there is no list. */
void sync_vmas_with_list(struct task *task, const struct mapping_list *list);
void sync_vmas(struct task *task);

/* Starts to trap the process's memory calls. It takes the lock itself. */
int intercept_memory_syscalls(struct task *task);

/* pin_extents.c, for any thread */

struct pinned_extents {
	struct backing **backings;
	size_t backing_count;
	struct host_mapping mirror; /* of scattered huge pages; otherwise empty */
};

/*
 * Pins the `vma_count` VMAs that cover the range, and reports their extents to the library. It
 * needs the read lock. Call unpin_extents() even after a failure.
 */
int pin_extents(const struct address_space *space, uint64_t start, uint64_t end, size_t vma_count,
		struct rdmaproxy_pin *pin, struct pinned_extents *extents);
void unpin_extents(const struct pinned_extents *extents);

/* Each of these runs one of the task's system calls, and returns the result. */

int64_t handle_fork(struct task *task);    /* fork.c */
int64_t handle_madvise(struct task *task); /* madvise.c */
int64_t handle_mmap(struct task *task);    /* guest_mmap.c */
int64_t handle_mremap(struct task *task);  /* mremap.c */

/* guest_mmap.c */

/* Runs the mmap() `call`, and records its result in the table unless `backing` is NULL. */
int64_t run_mmap(struct task *task, const struct syscall *call, struct backing *backing);

#endif
