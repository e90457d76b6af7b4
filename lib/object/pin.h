/* SPDX-License-Identifier: MIT */
/* Guest pages that the embedder has pinned, and their mirror: where the host kernel finds them. */
#ifndef OBJECT_PIN_H
#define OBJECT_PIN_H

#include <rdmaproxy/mirror.h>

#include "core/instance.h"

/* A contiguous view of a pinned range in this process. */
struct mirror {
	uint8_t *address;
	uint8_t *reservation;           /* NULL if the range is used in place */
	size_t reservation_size;        /* with alignment padding and the guard page */
	struct doorbell_page *doorbell; /* if it is a reference to a shared mirror */
	uint32_t mapping_count;         /* as charged */
};

enum pin_flag {
	PINNED_WRITABLE = 1 << 0,
	PINNED_GUARDED = 1 << 1, /* its length is computed, so a guard page must follow */
	PINNED_DOORBELL = 1 << 2,
	PINNED_RETIRED = 1 << 3 /* replaced by a resize, but still pinned by the host */
};

/* reservation.c. Each that returns an int fills in `mirror`, or returns the host's errno. */

size_t rdmaproxy__get_alignment(const struct rdmaproxy *proxy, uint64_t offset, uint64_t length);
int rdmaproxy__reserve_mirror(const struct rdmaproxy *proxy, size_t alignment, size_t length,
			      struct mirror *mirror);
int rdmaproxy__alias_guarded(const struct rdmaproxy *proxy, void *source, size_t length,
			     struct mirror *mirror);

/* declared_memory.c */

/*
 * Returns where the library has mapped an extent of declared memory, or NULL. `start` is an offset
 * in `fd` or, if that is negative, an address.
 */
uint8_t *rdmaproxy__find_declared(const struct rdmaproxy *proxy, int fd, uint64_t start,
				  uint64_t length);
void rdmaproxy__free_declarations(struct rdmaproxy *proxy);

/* doorbell.c */

struct file_page {
	uint64_t identity[2];
	uint64_t offset;
};

/* If `page` has a shared mirror, makes `mirror` a reference to it. */
bool rdmaproxy__find_doorbell(struct rdmaproxy *proxy, const struct file_page *page,
			      struct mirror *mirror);

/* Takes over the mapping in `mirror`, and leaves a reference there. */
int rdmaproxy__share_doorbell(struct rdmaproxy *proxy, const struct file_page *page,
			      struct mirror *mirror);

/* Drops the reference in `mirror`. After the last, `mirror` has the mapping again. */
void rdmaproxy__put_doorbell(struct rdmaproxy *proxy, struct mirror *mirror);

/* Frees the state of the doorbells of leaked objects. They stay mapped. */
void rdmaproxy__free_doorbells(struct rdmaproxy *proxy);

/* mirror.c */

/* A mirror under construction. Set the first four members and zero the rest. */
struct rdmaproxy_pin {
	struct rdmaproxy *proxy;
	size_t length;
	uint32_t flags; /* enum pin_flag */
	struct rdmaproxy_reason *reason;

	struct mirror mirror;
	size_t mapped_length;
	bool has_file_extents;
	int error;
};

/* Call this after the last extent. Release pin->mirror on failure too. */
int rdmaproxy__finish_mirror(struct rdmaproxy_pin *pin);

/* Unmaps and uncharges what the library mapped for `mirror`. */
void rdmaproxy__release_mirror(struct rdmaproxy *proxy, struct mirror *mirror);

/* pinned_range.c */

struct pinned_range {
	struct pinned_range *next;
	struct mirror mirror;
	size_t length;
	void *token;    /* the embedder's */
	uint32_t flags; /* enum pin_flag */
};

/* Pins and mirrors whole pages, and adds them at the head of `list`. */
int rdmaproxy__pin_range(struct rdmaproxy *proxy, void *task, uint64_t address, uint64_t length,
			 uint32_t flags, struct pinned_range **list,
			 struct rdmaproxy_reason *reason);

/* Unmaps the mirrors of a list, except doorbells, once the host's verb has returned. */
void rdmaproxy__unmap_transient_mirrors(struct rdmaproxy *proxy, struct pinned_range *list);

/* Unpins and frees a whole list. */
void rdmaproxy__unpin_ranges(struct rdmaproxy *proxy, struct pinned_range *list);

/* Frees a list and leaves its pages pinned, because the device may still access them. */
void rdmaproxy__leak_ranges(struct rdmaproxy *proxy, struct pinned_range *list);

#endif
