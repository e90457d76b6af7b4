/* SPDX-License-Identifier: MIT */
/* Helpers of the plug-ins' suites: guest memory for rings, and assertions on its mirrors. */
#ifndef UNIT_RINGS_H
#define UNIT_RINGS_H

#include "support/harness.h"

enum {
	UNMAPPED_ADDRESS = 0x12345000 /* not mapped in the guest */
};

/* Allocates scattered pages with more mapped after them, so only the plug-in limits the mirror. */
uint64_t alloc_ring(uint64_t length);

/* Returns the address of the last eight bytes of a new page. */
uint64_t alloc_doorbell(void);

/*
 * The host pinned `length` bytes at `address`. The mirror covers `mirrored` bytes, then a guard
 * page.
 */
void assert_bounded_ring(struct fake_range pin, uint64_t address, uint64_t length,
			 uint64_t mirrored);
void assert_ring(struct fake_range pin, uint64_t address, uint64_t length);
void assert_doorbell(struct fake_range pin, uint64_t address);

#define ASSERT_PIN_COUNT(count) ck_assert_uint_eq(guest->counts.live_pins, count)

/* Returns the eight bytes at `offset` of the last payload that the host received. */
uint64_t get_forwarded_u64(size_t offset);

#endif
