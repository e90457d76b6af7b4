/* SPDX-License-Identifier: MIT */
/*
 * mremap(). A shadow range splits the private mapping that it is in, and the kernel resizes only a
 * single VMA. So such a mapping is moved piece by piece, which keeps the device's pages.
 */
#include "shadow.h"

struct remap_request {
	uint64_t start, old_length, new_length;
	int flags;
	uint64_t destination;
};

/* Moves the VMAs in the range, and sets `moved` to the number of bytes that it has moved. */
static int move_pieces(struct task *task, uint64_t from, uint64_t to, uint64_t length, int flags,
		       uint64_t table_start, uint64_t *moved)
{
	while (*moved < length) {
		uint64_t position = table_start + *moved, table_end = table_start + length;
		const struct vma *vma = vma_find_first(task->space, position, table_end);
		uint64_t piece_end = !vma                    ? table_end
				     : vma->start > position ? vma->start
							     : vma->end;
		uint64_t step = MIN(piece_end, table_end) - position;
		int error;

		/* The table does not have every boundary, and EFAULT means that one is crossed. */
		while ((error = move_mapping(task, from + *moved, to + *moved, step, flags)) ==
			       -EFAULT &&
		       step > sandbox.page_size)
			step = round_up(step / 2, sandbox.page_size);
		if (error)
			return error;
		*moved += step;
	}
	return 0;
}

/* Returns the address of an empty copy of a saved mapping, extended to `new_length`. */
static int64_t clone_saved_mapping(struct task *task, uint64_t saved_address, uint64_t length,
				   uint64_t new_length)
{
	int64_t address = map_at_remote_address(task, new_length, PROT_NONE,
						MAP_PRIVATE | MAP_ANONYMOUS, NO_FD, 0);
	if (address < 0)
		return address;
	int64_t result = move_mapping(task, saved_address, address, length, MREMAP_DONTUNMAP);
	if (result == 0 && new_length > length) {
		INJECT(task, munmap, address + length, new_length - length);
		result = INJECT(task, mremap, address, length, new_length, 0);
	}
	if (result < 0)
		INJECT(task, munmap, address, new_length);
	return result < 0 ? result : address;
}

/*
 * Maps empty private memory at `range`, with the attributes of the shadow page at `address`. For a
 * file, it continues the mapping of `shadow` from `skipped_length` bytes after its start.
 */
static int map_empty_memory(struct task *task, const struct vma *shadow,
			    const struct mapping_info *range, uint64_t skipped_length)
{
	const uint64_t length = range->end - range->start;
	struct vma vma = *shadow;

	vma.start = range->start;
	vma.end = range->end;
	if (shadow->saved_address) {
		int64_t address =
			clone_saved_mapping(task, shadow->saved_address,
					    shadow->end - shadow->start, skipped_length + length);
		if (address < 0)
			return (int)address;
		if (skipped_length)
			INJECT(task, munmap, address, skipped_length);
		vma.saved_address = address + skipped_length;
	}
	int error = map_private_memory(task, &vma, range, CONTENT_DISCARDED);
	if (error && vma.saved_address)
		INJECT(task, munmap, vma.saved_address, length);
	return error;
}

/* Extends the mapping that ends at `end`. `last` is the VMA of its last page, or has no backing. */
static int extend_in_place(struct task *task, const struct vma *last, uint64_t end, uint64_t length)
{
	const uint64_t page_size = sandbox.page_size;
	struct mapping_info info;

	if (!last->backing) {
		int64_t result =
			INJECT(task, mremap, end - page_size, page_size, page_size + length);

		return (int)MIN(result, 0);
	}
	if (INJECT(task, mmap, end, length, PROT_NONE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, NO_FD, 0) < 0)
		return -ENOMEM;
	INJECT(task, munmap, end, length);

	int error = query_mapping(task, end - page_size, end, &info);
	info.start = end;
	info.end = end + length;
	return error ? error : map_empty_memory(task, last, &info, page_size);
}

/* MREMAP_DONTUNMAP has left a second mapping of each shadow range, where Linux leaves no pages. */
static int replace_source_shadows(struct task *task, uint64_t start, uint64_t end)
{
	struct mapping_info info;
	const struct vma *vma;
	int error = 0;

	while (!error && (vma = vma_find_first(task->space, start, end))) {
		struct vma part = vma_clip(vma, start, end);

		if (is_shadow_vma(vma) &&
		    !(error = query_mapping(task, part.start, part.end, &info))) {
			part.end = info.end;
			error = map_empty_memory(task, &part, &info, 0);
		}
		start = part.end;
	}
	return error;
}

/* Returns the address of a free range for the result. */
static int64_t clear_destination(struct task *task, const struct remap_request *request)
{
	int64_t address = (int64_t)request->destination;

	if (!(request->flags & MREMAP_FIXED))
		address = INJECT(task, mmap, request->flags & MREMAP_DONTUNMAP ? address : 0,
				 request->new_length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, NO_FD,
				 0);
	int64_t error = address < 0 ? address : INJECT(task, munmap, address, request->new_length);
	if (error)
		return error;
	release_range(task, address, address + request->new_length);
	return address;
}

static int64_t move_and_extend(struct task *task, const struct remap_request *request,
			       const struct vma *last)
{
	const uint64_t start = request->start,
		       length = MIN(request->old_length, request->new_length);
	const int keeps_source = request->flags & MREMAP_DONTUNMAP;
	uint64_t moved = 0, moved_back = 0;
	int error = reserve_spare_mappings(task);
	int64_t address = error ? error : clear_destination(task, request);

	if (address < 0)
		return address;
	error = move_pieces(task, start, address, length, keeps_source, start, &moved);
	vmas_copy(task->space, start, start + moved, address);
	if (!error && keeps_source)
		error = replace_source_shadows(task, start, start + length);
	if (!error && request->new_length > length)
		error = extend_in_place(task, last, address + length, request->new_length - length);
	if (!error) {
		if (!keeps_source)
			vmas_erase(task->space, start, start + length);
		return address;
	}
	while (move_pieces(task, address, start, moved, 0, address, &moved_back) < 0 &&
	       recover_failed_rollback(task))
		continue;
	vmas_copy(task->space, address, address + moved, start);
	vmas_erase(task->space, address, address + moved);
	return error;
}

/* The checks of mremap() that the calls for the pieces would not make. */
static int check_request(struct task *task, const struct remap_request *request)
{
	const uint64_t start = request->start, destination = request->destination;
	const uint64_t length = MIN(request->old_length, request->new_length);
	const bool must_move = request->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);
	const bool is_resized = request->old_length != request->new_length;

	if ((request->flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)) ||
	    (must_move && !(request->flags & MREMAP_MAYMOVE)) || start % sandbox.page_size ||
	    length == 0 || ((request->flags & MREMAP_DONTUNMAP) && is_resized) ||
	    (must_move && (destination % sandbox.page_size || (int64_t)destination < 0 ||
			   (start < destination + request->new_length &&
			    destination < start + request->old_length))))
		return -EINVAL;
	FOR_EACH_VMA(vma, task->space, start, start + length) {
		if (!is_private_vma(vma))
			return -EFAULT;
		if (vma->backing && vma->backing->page_size > sandbox.page_size &&
		    (request->new_length > length || (request->flags & MREMAP_DONTUNMAP)))
			return -EINVAL;
	}
	/* msync() does nothing here, except to fail if part of the range is unmapped. */
	return INJECT(task, msync, start, length, MS_ASYNC) < 0 ? -EFAULT : 0;
}

static int64_t emulate_mremap(struct task *task, const struct remap_request *request)
{
	const uint64_t end = request->start + request->old_length;
	const uint64_t kept_end = request->start + MIN(request->old_length, request->new_length);
	const struct vma *vma = vma_find_first(task->space, end - sandbox.page_size, end);
	const struct vma last =
		vma ? vma_clip(vma, end - sandbox.page_size, end) : (struct vma){ 0 };
	int64_t result = check_request(task, request);

	if (result < 0)
		return result;
	tracer_stop_threads(task->space);
	if (!(request->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))) {
		result = extend_in_place(task, &last, end,
					 request->new_length - request->old_length);
		if (result == 0 || !(request->flags & MREMAP_MAYMOVE))
			return result < 0 ? result : (int64_t)request->start;
	}
	result = move_and_extend(task, request, &last);
	if (result >= 0 && kept_end < end && INJECT(task, munmap, kept_end, end - kept_end) == 0)
		release_range(task, kept_end, end);
	if (result == -ENOMEM || result == -EAGAIN)
		log_resource_failure(task, "remap registered memory", (int)result);
	return result;
}

/* Records a call that the kernel has made on a shared mapping, or that has only shrunk a range. */
static void record_mremap(struct task *task, const struct remap_request *request, uint64_t address)
{
	/* An old length of 0 asks for a second mapping of the same shared pages. */
	const uint64_t length =
		MIN(MAX(request->old_length, sandbox.page_size), request->new_length);
	const uint64_t start = request->start;

	release_range(task, start + length, start + MAX(request->old_length, length));
	if (address != start) {
		release_range(task, address, address + request->new_length);
		vmas_copy(task->space, start, start + length, address);
		if (request->old_length && !(request->flags & MREMAP_DONTUNMAP))
			vmas_erase(task->space, start, start + length);
	}
	release_range(task, address + length, address + request->new_length);

	struct vma *last = vma_find_first(task->space, address + length - 1, address + length);
	if (last && request->new_length > length)
		last->end = address + request->new_length;
}

int64_t handle_mremap(struct task *task)
{
	const uint64_t *args = task->call.args;
	const struct remap_request request = {
		.start = args[0],
		.old_length = round_up(args[1], sandbox.page_size),
		.new_length = round_up(args[2], sandbox.page_size),
		.flags = (int)args[3],
		.destination = args[4],
	};
	const uint64_t length = MAX(MIN(request.old_length, request.new_length), 1);
	const bool only_shrinks = request.new_length <= request.old_length &&
				  !(request.flags & (MREMAP_FIXED | MREMAP_DONTUNMAP));
	bool is_split = false;
	int64_t result;

	address_space_write_lock(task->space);
	FOR_EACH_VMA(vma, task->space, request.start, request.start + length)
		is_split |= is_private_vma(vma);
	if (is_split && !only_shrinks)
		result = emulate_mremap(task, &request);
	else if ((result = task_inject(task, &task->call)) >= 0)
		record_mremap(task, &request, (uint64_t)result);
	else if (request.flags & MREMAP_FIXED) /* the destination may have been unmapped */
		sync_vmas(task);
	address_space_write_unlock(task->space);
	return result;
}
