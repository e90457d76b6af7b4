/* SPDX-License-Identifier: MIT */
/* Checks a mirror by reading through it, as a device would. */
#include "unit/plugins/rings.h"

#include <string.h>
#include <unistd.h>

uint64_t alloc_ring(uint64_t length)
{
	return guest_alloc(guest, 2 * length + PAGE, MEMORY_SCATTERED);
}

uint64_t alloc_doorbell(void)
{
	return guest_alloc(guest, PAGE, 0) + PAGE - sizeof(uint64_t);
}

/* write() reports a fault as EFAULT, where a load would raise a signal. */
static bool is_readable(const uint8_t *byte)
{
	int pipe_fds[2];

	ASSERT_OK(pipe(pipe_fds));
	const bool was_read = write(pipe_fds[1], byte, 1) == 1;

	close(pipe_fds[0]);
	close(pipe_fds[1]);
	return was_read;
}

static void assert_shared(const struct fake_range *pin, uint64_t offset)
{
	const uint8_t changed = pin->host[offset] + 1;

	guest_poke(guest, pin->guest + offset, &changed, 1);
	ck_assert_uint_eq(pin->host[offset], changed);
}

void assert_bounded_ring(struct fake_range pin, uint64_t address, uint64_t length,
			 uint64_t mirrored)
{
	const uint64_t end = (address + mirrored + PAGE - 1) / PAGE * PAGE - address;

	ck_assert_uint_eq(pin.guest, address);
	ck_assert_uint_eq(pin.length, length);
	assert_shared(&pin, 0);
	assert_shared(&pin, end - 1);
	ck_assert_msg(!is_readable(pin.host + end), "no guard page after %ju bytes",
		      (uintmax_t)end);
}

void assert_ring(struct fake_range pin, uint64_t address, uint64_t length)
{
	assert_bounded_ring(pin, address, length, length);
}

void assert_doorbell(struct fake_range pin, uint64_t address)
{
	ck_assert_uint_eq(pin.guest, address);
	assert_shared(&pin, 0);
}

uint64_t get_forwarded_u64(size_t offset)
{
	uint64_t value;

	memcpy(&value, fake_host.last.uhw + offset, sizeof(value));
	return value;
}
