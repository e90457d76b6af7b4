/* SPDX-License-Identifier: MIT */
/* The actions that random-walk draws from, and the state that they act on. */
#ifndef WALK_ACTIONS_H
#define WALK_ACTIONS_H

#include "measure.h"

enum {
	ARENA_PAGES = 24,
	MAX_RANGE_PAGES = 6,
	SLOT_COUNT = 6,
};

/* Far from the addresses that the kernel chooses, so that unmapped pages stay unmapped. */
#define ARENA ((uint8_t *)0x200000000000)

/* At most one verbs object of each type. */
struct slot {
	struct ibv_mr *mr;
	bool is_writable;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_srq *srq;
	struct ibv_mw *mw;
	struct ibv_ah *ah;
};

extern struct slot slots[SLOT_COUNT];

/* The operands of one action. A copy repeats the action with the same random choices. */
struct step {
	uint64_t random_state;
	struct slot *slot;
	size_t first_page, page_count;
	uint8_t *start;
	size_t length;
	char letter; /* what a write stores */
	bool has_read_in_flight;
	int choice; /* set by the action: its flags, advice or target page, for the transcript */
};

struct action {
	const char *name;
	int (*run)(struct step *step);     /* returns 0 or an errno */
	int (*prepare)(struct step *step); /* optional; is not repeated with `run` */
	uint32_t weight;
	bool writes_pages;     /* so it would race with an asynchronous read */
	bool can_apply_partly; /* as in Linux, it can fail after it has changed part of its range */
};

/* Maps the arena, and sets an RLIMIT_MEMLOCK that the registrations can reach. */
void init_arena(void);

/* Returns a number below `limit`. */
uint32_t draw_number(struct step *step, uint32_t limit);

const struct action *draw_action(struct step *step);

#define DRAW_ONE_OF(step, ...) \
	((const int[]){        \
		__VA_ARGS__ }[draw_number(step, ARRAY_SIZE(((const int[]){ __VA_ARGS__ })))])

#endif
