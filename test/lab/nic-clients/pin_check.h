/* SPDX-License-Identifier: MIT */
/* Compares the memory that the mock driver has pinned with this process's own memory. */
#ifndef PIN_CHECK_H
#define PIN_CHECK_H

#include "../clients/client.h"

/*
 * Exits unless every pin made since the last call consists entirely of this process's memory, at an
 * address that the provider has sent since that call. Prints `label` and the pins, unless `label`
 * is NULL, and returns their count. Doorbell pages and records are checked, but neither printed nor
 * counted.
 */
size_t check_new_pins(const char *label);

/* Returns the number of live pins of all processes. */
size_t count_pins(void);

/* Returns the word that the provider sent `age` words ago, or 0 if none was recorded. */
uint64_t get_recorded_word(size_t age);
void clear_recorded_words(void);

/* Records the address of a ring that the provider describes to the kernel in another way. */
void record_address(const void *address);

/* Returns the descriptor of a new dma-buf. Unless `bytes` is NULL, sets it to a mapping. */
int create_dmabuf(size_t size, uint8_t **bytes);

#endif
