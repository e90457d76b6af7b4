/* SPDX-License-Identifier: MIT */
/*
 * Page mirroring: how the pin callback tells the library where guest pages are.
 *
 * The host kernel pins by the sandbox's addresses, so it needs a range to be contiguous there.
 *
 * - A range that is one extent of declared memory is used in place, with no system call.
 * - So is any range that is one extent given by address, unless it is a ring. A ring's length is
 *   computed by the plug-in, so a guard page must stop a kernel that pins more.
 * - Otherwise the library maps the extents again, in order, before a guard page. They must be
 * shared memory, and hugetlb memory must be given by descriptor, in whole huge pages. Anything else
 * fails the request with -EFAULT.
 *
 * Such a mirror is unmapped when its verb returns, since the kernel's pin holds the pages. Only a
 * doorbell page keeps its mirror, because drivers cache it by address.
 */
#ifndef RDMAPROXY_MIRROR_H
#define RDMAPROXY_MIRROR_H

#include <rdmaproxy/rdmaproxy.h>

#ifdef __cplusplus
extern "C" {
#endif

enum rdmaproxy_pin_access {
	RDMAPROXY_PIN_WRITE = 1 << 0 /* the device may write */
};

/**
 * Adds the next extent of a pin, by address. Valid only inside the pin callback.
 *
 * Make each extent as long as possible, since only a single extent can be used in place.
 *
 * @pin: the callback's argument
 * @address: page-aligned, in one mapping of this process. It must keep the same pages until unpin.
 * @length: in bytes; a nonzero number of whole pages
 *
 * @returns 0, -ENOMEM or -EFAULT. The library records a failure, so the callback may ignore it or
 * stop early.
 */
int rdmaproxy_pin_address(struct rdmaproxy_pin *pin, void *address, uint64_t length);

/**
 * Adds the next extent of a pin, by file and offset. Valid only inside the pin callback.
 *
 * @pin: the callback's argument
 * @fd: a file such as a memfd; borrowed for this call
 * @offset: page-aligned
 * @length: in bytes; a nonzero number of whole pages
 * @access: RDMAPROXY_PIN_WRITE if `fd` can be mapped writable, even for a read-only pin, because
 *   Linux 6.1 pins only writable shared mappings; otherwise 0
 *
 * @returns as rdmaproxy_pin_address() does.
 */
int rdmaproxy_pin_fd(struct rdmaproxy_pin *pin, int fd, uint64_t offset, uint64_t length,
		     uint32_t access);

struct rdmaproxy_memory; /* one declaration */

enum {
	RDMAPROXY_MAX_DECLARATIONS = 1024 /* at a time, in one instance */
};

enum rdmaproxy_memory_flag {
	/*
	 * `address` is followed by an inaccessible page until the release, so the library uses that
	 * mapping and makes none. This suits memory that cannot be mapped twice. The page must be a
	 * MAP_SHARED mapping, because Linux 6.1 pins a private PROT_NONE mapping.
	 */
	RDMAPROXY_MEMORY_HAS_GUARD = 1 << 0
};

/* A range of writable, shared memory. Give `fd`, `address` or both. hugetlb memory needs `fd`. */
struct rdmaproxy_memory_config {
	size_t size;     /* sizeof(struct rdmaproxy_memory_config); it grows only at the end */
	int fd;          /* the descriptor that rdmaproxy_pin_fd() will be given, or -1 */
	uint64_t offset; /* in that file */
	void *address;   /* the mapping that rdmaproxy_pin_address() will be given, or NULL */
	uint64_t length; /* whole pages, or whole huge pages */
	uint32_t flags;  /* enum rdmaproxy_memory_flag */
};

/**
 * Declares that a range holds this guest's memory and nothing else, as a VM's RAM does.
 *
 * The library maps the range once, before a guard page, and uses any single extent inside it in
 * place. If a plug-in computes a ring length that is too short, the device can therefore reach
 * other pages of the range, but nothing outside it. May be called at any time, under the seccomp
 * rules too.
 *
 * @proxy: the instance
 * @config: the range; copied. Its `fd` must stay open, and its `address` mapped, until the release.
 * @memory: receives the declaration
 * @reason: receives the cause of a failure; may be NULL
 *
 * @returns 0, -EINVAL for a range that cannot be mapped again, -ENOMEM, or -ENOSPC if there are
 * RDMAPROXY_MAX_DECLARATIONS already.
 */
int rdmaproxy_memory_declare(struct rdmaproxy *proxy, const struct rdmaproxy_memory_config *config,
			     struct rdmaproxy_memory **memory, struct rdmaproxy_reason *reason);

/**
 * Ends a declaration. rdmaproxy_destroy() ends those that remain.
 *
 * @memory: may be NULL. Every pin inside it must have been unpinned.
 */
void rdmaproxy_memory_release(struct rdmaproxy_memory *memory);

#ifdef __cplusplus
}
#endif

#endif
