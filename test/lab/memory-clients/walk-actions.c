/* SPDX-License-Identifier: MIT */
/* Implements walk-actions.h: memory calls, verbs and writes. */
#include "walk-actions.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	MEMLOCK_LIMIT = MAX_DMA_LENGTH + 12 * PAGE_BYTES,
};

struct slot slots[SLOT_COUNT];
static int file_fd;

/* Where a VMA may begin. mremap() stays between these, since the kernel need not merge VMAs. */
static bool is_vma_boundary[ARENA_PAGES + 1];

void init_arena(void)
{
	file_fd = create_filled_file(2 * MAX_RANGE_PAGES);
	map_pages_at(ARENA, ARENA_PAGES, PROT_RW, MAP_PRIVATE_ANON, -1);
	set_soft_limit(RLIMIT_MEMLOCK, MEMLOCK_LIMIT);
}

uint32_t draw_number(struct step *step, uint32_t limit)
{
	return random_next(&step->random_state) % limit;
}

static void mark_boundaries(size_t first_page, size_t page_count)
{
	is_vma_boundary[first_page] = is_vma_boundary[first_page + page_count] = true;
}

static int get_error(bool has_succeeded)
{
	return has_succeeded ? 0 : errno;
}

static int call_mmap(struct step *step)
{
	const int flags = DRAW_ONE_OF(step, MAP_PRIVATE_ANON, MAP_PRIVATE_ANON, MAP_PRIVATE_ANON,
				      MAP_SHARED_ANON, MAP_PRIVATE, MAP_SHARED);
	const off_t offset =
		flags & MAP_ANONYMOUS ? 0 : draw_number(step, MAX_RANGE_PAGES) * PAGE_BYTES;

	step->choice = flags;
	if (mmap(step->start, step->length, PROT_RW, flags | MAP_FIXED, file_fd, offset) ==
	    MAP_FAILED)
		return errno;
	memset(&is_vma_boundary[step->first_page], false, step->page_count);
	mark_boundaries(step->first_page, step->page_count);
	return 0;
}

static int call_munmap(struct step *step)
{
	mark_boundaries(step->first_page, 1);
	return get_error(!munmap(step->start, PAGE_BYTES));
}

static int call_mprotect(struct step *step)
{
	step->choice = DRAW_ONE_OF(step, PROT_RW, PROT_RW, PROT_RW, PROT_RW, PROT_READ, PROT_NONE);
	mark_boundaries(step->first_page, step->page_count);
	return get_error(!mprotect(step->start, step->length, step->choice));
}

static int call_madvise(struct step *step)
{
	step->choice = DRAW_ONE_OF(step, MADV_DONTNEED, MADV_DONTNEED, MADV_DONTFORK, MADV_DOFORK);
	mark_boundaries(step->first_page, step->page_count);
	return get_error(!madvise(step->start, step->length, step->choice));
}

static int call_mremap(struct step *step)
{
	size_t page_count = 1;

	while (page_count < step->page_count && !is_vma_boundary[step->first_page + page_count])
		page_count++;
	const size_t length = page_count * PAGE_BYTES;
	const uint32_t target_page = draw_number(step, ARENA_PAGES - page_count + 1);

	step->choice = (int)target_page;
	if (mremap(step->start, length, length, MREMAP_MAYMOVE | MREMAP_FIXED,
		   ARENA + target_page * PAGE_BYTES) == MAP_FAILED)
		return errno;
	mark_boundaries(step->first_page, page_count);
	mark_boundaries(target_page, page_count);
	return 0;
}

static int call_mlockall(struct step *step)
{
	step->choice = DRAW_ONE_OF(step, MCL_CURRENT, MCL_FUTURE, MCL_CURRENT | MCL_FUTURE,
				   MCL_CURRENT | MCL_ONFAULT);
	return get_error(!mlockall(step->choice));
}

static int call_munlockall(struct step *step)
{
	(void)step;
	return get_error(!munlockall());
}

static int store_by_cpu(struct step *step)
{
	fill_pages(step->start, step->page_count, step->letter);
	return 0;
}

static int store_by_dma(struct step *step)
{
	if (step->slot->mr && step->slot->is_writable)
		fill_by_dma(step->slot->mr, step->letter);
	return 0;
}

static int call_fork(struct step *step)
{
	fflush(stdout);
	const pid_t child = fork();
	if (child == 0) {
		fill_pages(step->start, step->page_count, step->letter);
		if (!step->has_read_in_flight)
			print_pages("child", ARENA, ARENA_PAGES, NULL);
		exit(EXIT_SUCCESS);
	}
	if (child < 0)
		return errno;
	CHECK(wait_for_child(child) == 0);
	return 0;
}

static int register_range(struct step *step)
{
	struct slot *slot = step->slot;

	slot->is_writable = draw_number(step, 4) != 0;
	step->choice = slot->is_writable ? ACCESS_READ_WRITE : ACCESS_READ_ONLY;
	slot->mr = ibv_reg_mr_iova2(get_loopback_nic()->pd, step->start, step->length,
				    (uintptr_t)step->start, step->choice);
	return get_error(slot->mr);
}

static int deregister_slot(struct step *step)
{
	if (step->slot->mr)
		deregister_mr(step->slot->mr);
	step->slot->mr = NULL;
	return 0;
}

/* The whole process does not fit MEMLOCK_LIMIT, so the limit is raised until munlockall(). */
static int raise_memlock_limit(struct step *step)
{
	(void)step;
	set_soft_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
	return 0;
}

static int lower_memlock_limit(struct step *step)
{
	(void)step;
	set_soft_limit(RLIMIT_MEMLOCK, MEMLOCK_LIMIT);
	return 0;
}

/* Destroys the object if there is one, which fails while it has users, and else creates it. */
#define TOGGLE_OBJECT(object, destroy, create)                   \
	do {                                                     \
		if (!(object))                                   \
			return get_error(((object) = (create))); \
		const int error = (destroy)(object);             \
		if (!error)                                      \
			(object) = NULL;                         \
		return error;                                    \
	} while (0)

static struct ibv_pd *draw_pd(struct step *step)
{
	struct ibv_pd *pd = slots[draw_number(step, SLOT_COUNT)].pd;

	return pd ? pd : get_loopback_nic()->pd;
}

static int toggle_pd(struct step *step)
{
	TOGGLE_OBJECT(step->slot->pd, ibv_dealloc_pd, ibv_alloc_pd(get_loopback_nic()->context));
}

static int toggle_cq(struct step *step)
{
	step->choice = DRAW_ONE_OF(step, 0, 1, 100, 1 << 20);
	TOGGLE_OBJECT(step->slot->cq, ibv_destroy_cq,
		      ibv_create_cq(get_loopback_nic()->context, step->choice, NULL, NULL, 0));
}

static int toggle_srq(struct step *step)
{
	struct ibv_srq_init_attr init = { .attr.max_wr = DRAW_ONE_OF(step, 0, 4, 64) };

	init.attr.max_sge = DRAW_ONE_OF(step, 1, 2, 99);
	TOGGLE_OBJECT(step->slot->srq, ibv_destroy_srq, ibv_create_srq(draw_pd(step), &init));
}

static int toggle_qp(struct step *step)
{
	struct ibv_cq *cq = step->slot->cq ? step->slot->cq : get_loopback_nic()->cq;
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1, 0 } };

	init.srq = slots[draw_number(step, SLOT_COUNT)].srq;
	init.qp_type = DRAW_ONE_OF(step, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
				   IBV_QPT_RAW_PACKET);
	TOGGLE_OBJECT(step->slot->qp, ibv_destroy_qp, ibv_create_qp(draw_pd(step), &init));
}

static int toggle_mw(struct step *step)
{
	TOGGLE_OBJECT(step->slot->mw, ibv_dealloc_mw, ibv_alloc_mw(draw_pd(step), IBV_MW_TYPE_2));
}

static int toggle_ah(struct step *step)
{
	const struct nic *nic = get_loopback_nic();
	struct ibv_ah_attr attr = nic_get_ah_attr(nic, &nic->address);

	attr.grh.sgid_index = DRAW_ONE_OF(step, attr.grh.sgid_index, attr.grh.sgid_index, 200);
	TOGGLE_OBJECT(step->slot->ah, ibv_destroy_ah, ibv_create_ah(draw_pd(step), &attr));
}

static int modify_qp(struct step *step)
{
	const int init_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	const int mask = DRAW_ONE_OF(step, IBV_QP_STATE, init_mask | IBV_QP_ACCESS_FLAGS,
				     init_mask | IBV_QP_QKEY);
	struct ibv_qp_attr attr = { .port_num = PORT_NUM };

	attr.qp_state = DRAW_ONE_OF(step, IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_INIT, IBV_QPS_RTR,
				    IBV_QPS_ERR);
	attr.qkey = DRAW_ONE_OF(step, 1, INT32_MIN);
	return step->slot->qp ? ibv_modify_qp(step->slot->qp, &attr, mask) : 0;
}

static const struct action actions[] = {
	{ "mmap", call_mmap, .weight = 8 },
	{ "munmap", call_munmap, .weight = 2 },
	{ "mprotect", call_mprotect, .weight = 4, .can_apply_partly = true },
	{ "madvise", call_madvise, .weight = 5, .can_apply_partly = true },
	{ "mremap", call_mremap, .weight = 3 },
	{ "mlockall", call_mlockall, .weight = 1, .prepare = raise_memlock_limit },
	{ "munlockall", call_munlockall, .weight = 3, .prepare = lower_memlock_limit },
	{ "store", store_by_cpu, .weight = 12, .writes_pages = true },
	{ "rdma write", store_by_dma, .weight = 12, .writes_pages = true },
	{ "fork", call_fork, .weight = 3 },
	{ "register", register_range, .weight = 14, .prepare = deregister_slot },
	{ "deregister", deregister_slot, .weight = 3 },
	{ "pd", toggle_pd, .weight = 2 },
	{ "cq", toggle_cq, .weight = 2 },
	{ "srq", toggle_srq, .weight = 2 },
	{ "qp", toggle_qp, .weight = 3 },
	{ "mw", toggle_mw, .weight = 1 },
	{ "ah", toggle_ah, .weight = 1 },
	{ "modify qp", modify_qp, .weight = 3 },
};

const struct action *draw_action(struct step *step)
{
	const struct action *chosen = actions;
	uint32_t total_weight = 0;

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		total_weight += actions[i].weight;
		if (draw_number(step, total_weight) < actions[i].weight)
			chosen = &actions[i];
	}
	return chosen;
}
