/* SPDX-License-Identifier: MIT */
/*
 * The word of guest RAM that tells the guest whether its session is running. It is a robust futex
 * of the main loop's thread, so the host kernel marks it even if the backend is killed.
 */
#ifndef STATUS_WORD_H
#define STATUS_WORD_H

#include "../protocol.h"

#include <linux/futex.h>
#include <stddef.h>
#include <stdint.h>

struct status_word {
	struct robust_list_head head;
	struct robust_list entry;
	struct robust_list_head *libc_head;
	uint32_t owner_tid;
	uint32_t *_Atomic word; /* NULL unless the guest has started a session */
};

/* Call both on the main loop's thread, which must lock no robust mutex in between. */
void status_word_init(struct status_word *status);
void status_word_destroy(struct status_word *status);

/* Marks `word` as running. Fails with -EBUSY if a word is already attached. */
int status_word_attach(struct status_word *status, uint32_t *word);

/* Stores `value` in the attached word, if there is one, and forgets it. */
void status_word_detach(struct status_word *status, enum vrdma_status value);

#endif
