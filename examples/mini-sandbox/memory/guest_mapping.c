/* SPDX-License-Identifier: MIT */
/* Injected system calls that create, move and inspect a guest's mappings. */
#include "shadow.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

enum {
	/* Below a non-PIE executable, and misaligned, so that no hugetlb mapping can move here. */
	PROBE_ADDRESS = 1 << 20,
	SPARE_MAPPING_COUNT = 3,
};

static const struct {
	enum vm_flag flag;
	int advice;
} advice_for_flags[] = {
	{ VM_DONTCOPY, MADV_DONTFORK },     { VM_DONTDUMP, MADV_DONTDUMP },
	{ VM_WIPEONFORK, MADV_WIPEONFORK }, { VM_HUGEPAGE, MADV_HUGEPAGE },
	{ VM_NOHUGEPAGE, MADV_NOHUGEPAGE },
};

int install_temporary_fd(struct task *task, int fd)
{
	int guest_fd = task_add_fd(task, fd, O_CLOEXEC);
	struct rlimit limit;

	if (guest_fd != -EMFILE || prlimit(task->tid, RLIMIT_NOFILE, NULL, &limit) < 0)
		return guest_fd;
	prlimit(task->tid, RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }, NULL);
	guest_fd = task_add_fd(task, fd, O_CLOEXEC);
	prlimit(task->tid, RLIMIT_NOFILE, &limit, NULL);
	return guest_fd;
}

/* The program may fill the holes between its mappings, so the hint is at 3/16 of the space. */
int64_t map_at_remote_address(struct task *task, uint64_t length, int protection, int flags,
			      uint64_t fd, uint64_t offset)
{
	uint64_t stack = (uintptr_t)__builtin_frame_address(0);
	uint64_t sixteenth = UINT64_C(1) << (63 - __builtin_clzll(stack) - 3);
	uint64_t hint = 3 * sixteenth + task->space->next_hint_offset % sixteenth;

	task->space->next_hint_offset += round_up(length, MIN_HUGE_PAGE_SIZE);
	return INJECT(task, mmap, hint, length, (uint32_t)protection, (uint32_t)flags, fd, offset);
}

static int remap_fixed(struct task *task, uint64_t from, uint64_t old_length, uint64_t to,
		       uint64_t new_length, int flags)
{
	int64_t result = INJECT(task, mremap, from, old_length, new_length,
				(uint32_t)(MREMAP_MAYMOVE | MREMAP_FIXED | flags), to);

	return (int)MIN(result, 0);
}

int move_mapping(struct task *task, uint64_t from, uint64_t to, uint64_t length, int flags)
{
	return remap_fixed(task, from, length, to, length, flags);
}

/*
 * A move can add two VMAs, after which mremap() may refuse to move them back. Unmapping three
 * spare VMAs then brings the count below what it was before the move.
 */
int reserve_spare_mappings(struct task *task)
{
	const uint64_t page_size = sandbox.page_size, length = SPARE_MAPPING_COUNT * page_size;

	if (task->space->spare_mappings)
		return 0;
	int64_t address = map_at_remote_address(task, length, PROT_READ,
						MAP_PRIVATE | MAP_ANONYMOUS, NO_FD, 0);
	if (address < 0)
		return (int)address;
	int error = (int)INJECT(task, mprotect, address + page_size, page_size, PROT_NONE);
	if (error)
		INJECT(task, munmap, address, length);
	else
		task->space->spare_mappings = (uint64_t)address;
	return error;
}

bool recover_failed_rollback(struct task *task)
{
	uint64_t address = task->space->spare_mappings;

	task->space->spare_mappings = 0;
	if (address && INJECT(task, munmap, address, SPARE_MAPPING_COUNT * sandbox.page_size) == 0)
		return true;
	log_resource_failure(task, "move a mapping back, so it is killed", -ENOMEM);
	task_kill(task);
	return false;
}

/* The task executes one instruction, and the kernel updates its rseq area. */
bool is_used_by_injection(const struct task *task, uint64_t start, uint64_t end)
{
	struct __ptrace_rseq_configuration rseq = { 0 };

	ptrace(PTRACE_GET_RSEQ_CONFIGURATION, task->tid, sizeof(rseq), &rseq);
	return (rseq.rseq_abi_pointer >= start && rseq.rseq_abi_pointer < end) ||
	       (task->syscall_address + sizeof(uint32_t) > start && task->syscall_address < end);
}

/*
 * Only smaps shows a VMA's flags, and reading it takes time linear in the VMAs and pages below. So
 * the range is moved to the bottom of the address space, read there, and moved back. The move adds
 * a page, because Linux 6.17 and later would otherwise move several VMAs in one call.
 */
static int query_by_moving(struct task *task, uint64_t start, uint64_t length,
			   struct mapping_info *info)
{
	const uint64_t page_size = sandbox.page_size;
	int error = read_next_mapping(task, PROC_MAPS, 0, info);

	if (error || info->start <= PROBE_ADDRESS + page_size || reserve_spare_mappings(task) < 0)
		return -EAGAIN;
	length = MIN(length, info->start - PROBE_ADDRESS - page_size);
	for (;; length = round_up(length / 2, page_size)) {
		error = is_used_by_injection(task, start, start + length)
				? -EBUSY
				: remap_fixed(task, start, length, PROBE_ADDRESS,
					      length + page_size, 0);
		if ((error != -EFAULT && error != -EBUSY) || length == page_size)
			break;
	}
	if (error)
		return error;
	error = read_next_mapping(task, PROC_SMAPS, PROBE_ADDRESS, info);
	while (remap_fixed(task, PROBE_ADDRESS, length + page_size, start, length, 0) < 0)
		if (!recover_failed_rollback(task))
			return -ESRCH;
	info->start = start;
	info->end = start + length;
	return error;
}

struct smaps_query {
	const struct task *task;
	uint64_t address;
	struct mapping_info *info;
	int error;
};

static void run_smaps_query(void *argument)
{
	struct smaps_query *query = argument;

	query->error = read_next_mapping(query->task, PROC_SMAPS, query->address, query->info);
}

int query_mapping(struct task *task, uint64_t start, uint64_t end, struct mapping_info *info)
{
	struct smaps_query query = { task, start, info, 0 };
	int error = query_by_moving(task, start, MIN(end - start, MAX_SHADOW_LENGTH), info);

	if (!error || error == -EFAULT)
		return error;
	coroutine_offload(run_smaps_query, &query);
	if (query.error || info->start > start)
		return query.error ? query.error : -EFAULT;
	info->start = round_down(start, info->page_size);
	info->end = MIN(info->end, round_up(end, info->page_size));
	return 0;
}

bool has_mapping_attributes(const struct mapping_info *info)
{
	for (size_t i = 0; i < ARRAY_SIZE(advice_for_flags); i++)
		if (info->flags & advice_for_flags[i].flag)
			return true;
	return info->protection_key != 0;
}

int set_mapping_attributes(struct task *task, uint64_t address, const struct mapping_info *info)
{
	const uint64_t length = info->end - info->start;
	int64_t error =
		info->protection_key
			? INJECT(task, pkey_mprotect, address, length, (uint32_t)info->protection,
				 (uint32_t)info->protection_key)
			: INJECT(task, mprotect, address, length, (uint32_t)info->protection);

	for (size_t i = 0; i < ARRAY_SIZE(advice_for_flags) && !error; i++)
		if (info->flags & advice_for_flags[i].flag)
			error = INJECT(task, madvise, address, length,
				       (uint32_t)advice_for_flags[i].advice);
	return (int)error;
}

/* This follows the replacement of the old mapping, so that the range counts once as locked. */
int set_mapping_lock(struct task *task, const struct mapping_info *info)
{
	const uint64_t length = info->end - info->start;

	if (info->flags & VM_LOCKED)
		return (int)INJECT(task, mlock2, info->start, length, MLOCK_ONFAULT);
	return task->space->may_lock_future ? (int)INJECT(task, munlock, info->start, length) : 0;
}
