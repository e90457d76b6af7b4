/* SPDX-License-Identifier: MIT */
/* The guest's RAM: the regions that the front end reports, and the files behind them. */
#ifndef GUEST_MEMORY_H
#define GUEST_MEMORY_H

#include "vhost_user.h"

#include <pthread.h>
#include <rdmaproxy/mirror.h>
#include <stdbool.h>

enum {
	MAX_MEMORY_SLOTS = 509, /* as in libvhost-user; QEMU counts device mappings too */
	MAX_RAM_FILES = 256
};

/* Mapped whole, and unmapped only between sessions, so that a translated pointer stays valid. */
struct ram_file {
	uint8_t *mapping; /* NULL in a free entry */
	uint64_t size;
	int fd;
	dev_t device;
	ino_t inode;
	bool is_hugetlb;
	struct rdmaproxy_memory *declaration;
};

struct ram_region {
	struct vhost_user_region range;
	struct ram_file *file;
};

struct guest_memory {
	struct rdmaproxy *proxy;
	_Atomic bool has_hugetlb;

	pthread_rwlock_t lock; /* guards the rest */
	size_t region_count;
	struct ram_region regions[MAX_MEMORY_SLOTS];
	struct ram_file files[MAX_RAM_FILES];
};

void guest_memory_init(struct guest_memory *memory, struct rdmaproxy *proxy);

/*
 * Takes over `fd`. A region that is not shared memory, such as another device's BAR, is ignored
 * and never mapped. Fails only for a region that no front end should report.
 */
int guest_memory_add_region(struct guest_memory *memory, const struct vhost_user_region *range,
			    int fd);
void guest_memory_remove_region(struct guest_memory *memory, const struct vhost_user_region *range);

/* Unmaps the files that no region uses. No session may be running. */
void guest_memory_release_unused(struct guest_memory *memory);
void guest_memory_destroy(struct guest_memory *memory);

size_t guest_memory_count_regions(struct guest_memory *memory);

/* Each returns NULL unless the range lies in one region. The guest can write there at any time. */
void *guest_memory_translate(struct guest_memory *memory, uint64_t guest_address, uint64_t length);
void *guest_memory_translate_frontend(struct guest_memory *memory, uint64_t frontend_address,
				      uint64_t length);

/* Reports a guest-physical range to the library. Fails with -EFAULT if any of it is not RAM. */
int guest_memory_add_to_pin(struct guest_memory *memory, struct rdmaproxy_pin *pin,
			    uint64_t guest_address, uint64_t length);

#endif
