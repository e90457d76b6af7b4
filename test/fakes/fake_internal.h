/* SPDX-License-Identifier: MIT */
/* The internal interfaces of the fakes. Unless a comment says so, hold the lock. */
#ifndef FAKES_FAKE_INTERNAL_H
#define FAKES_FAKE_INTERNAL_H

#include "fakes/fake_host.h"

/*
 * Declares a function that ld --wrap puts in front of `name`. The original is real_NAME(). The
 * makefile's `wrapped` lists them.
 */
#define WRAP(name)                                             \
	__typeof__(name) real_##name __asm__("__real_" #name); \
	__typeof__(name) wrap_##name __asm__("__wrap_" #name)

/* fake.c. Needs no lock: requires that the library holds none while it calls `what`. */
void fake_check_unlocked(const char *what);
bool fake_is_staging(uintptr_t address, size_t length);

/* fake_guest.c */

/*
 * A range's pages lie in RAM either in order or reversed. So `frame` is its own inverse: the entry
 * for a page gives its frame, and the entry with a frame's number gives its page.
 */
struct guest_page {
	uint32_t frame;
	uint32_t memory; /* enum guest_memory */
	uint32_t pins;
	uint32_t write_pins;
	uint32_t device_pins; /* the kernel's; never more than the library's */
};

/* The pin callback's token. */
struct guest_pin {
	uint64_t address;
	uint64_t length;
	bool is_writable;
	LIST_ENTRY(guest_pin) link;
};

LIST_HEAD(guest_list, guest);
extern struct guest_list fake_guests;

/* NULL at a hole. */
struct guest_page *guest_find_page(const struct guest *guest, uint64_t address);

/* Returns -EFAULT at a hole, or at a page whose memory has any of the `forbidden` flags. */
int guest_copy(struct guest *guest, uint64_t address, void *local, size_t length, bool to_guest,
	       uint32_t forbidden);

/* NULL unless it is open. */
struct guest_fd *guest_find_fd(struct guest *guest, int32_t fd);

/* fake_callbacks.c */

extern const struct rdmaproxy_callbacks guest_callbacks;

/* fake_memory.c */

bool is_mirror_or_ram(uintptr_t address);

enum kernel_pin_flag {
	PIN_WRITE = 1 << 0,   /* the device may write */
	PIN_GUARDED = 1 << 1, /* the length is computed, so a guard page must follow */
	PIN_CACHED = 1 << 2   /* the driver remembers the address, so its mirror must stay */
};

/* As ib_umem_get() and ib_umem_release(). */
int kernel_pin(struct guest *guest, uint64_t address, uint64_t length, uint32_t flags,
	       struct fake_range *range);
void kernel_unpin(struct guest *guest, const struct fake_range *range);
bool kernel_pin_is_writable(struct guest *guest, const struct fake_range *range);

/* fake_fd.c */

extern const struct fake_fd_ops dmabuf_ops, eventfd_ops;

struct fake_fd *fake_fd_new(struct guest *guest, const struct fake_fd_ops *ops);
bool fake_fd_is_memfd(int number);

/* fake_context.c and fake_uverbs.c */

extern const struct fake_fd_ops uverbs_ops;

int uverbs_open(struct fake_fd *fd, enum fixture_index device);

/* Call it without the lock. */
int uverbs_ioctl(int fd, struct ib_uverbs_ioctl_hdr *header);

#endif
