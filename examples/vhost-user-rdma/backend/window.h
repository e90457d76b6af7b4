/* SPDX-License-Identifier: MIT */
/* The shared memory region, a PCI BAR in the guest, in which the front end maps device pages. */
#ifndef WINDOW_H
#define WINDOW_H

#include "channel.h"

#include <pthread.h>
#include <rdmaproxy/rdmaproxy.h>
#include <stdbool.h>

enum {
	WINDOW_SIZE = 1 << 30,
	/* QEMU aborts when RAM regions and device mappings together exceed its memory slots. */
	MAX_DEVICE_MAPPINGS = 448
};

struct window_mapping {
	uint64_t offset, length;
	struct rdmaproxy_file *file; /* NULL once its session has ended */
};

struct mapping_window {
	int zero_fd; /* a memfd of WINDOW_SIZE, which replaces the pages of a revoked device */
	size_t node_count;
	dev_t *node_numbers; /* of the granted devices, revoked or not */

	pthread_mutex_t lock; /* guards the rest; held across a request to the front end */
	struct backend_channel channel;
	size_t mapping_count;
	struct window_mapping mappings[MAX_DEVICE_MAPPINGS]; /* sorted by offset */
};

void window_init(struct mapping_window *window, struct rdmaproxy *proxy, int cancel_fd);
void window_destroy(struct mapping_window *window);

/* Whether `fd` is one of the files that the window maps. It takes no lock. */
bool window_maps_file(const struct mapping_window *window, int fd);

/* Takes over `fd`. No session may be running. */
int window_set_channel(struct mapping_window *window, int fd);

/* Returns the new mapping's offset in the window, or a negative errno. */
int64_t window_map(struct mapping_window *window, struct rdmaproxy_file *file, int host_fd,
		   const struct rdmaproxy_mapping *mapping, size_t max_count);

/* Fails with -EINVAL if no mapping starts at `offset`. */
int window_unmap(struct mapping_window *window, uint64_t offset);

/* Replaces each mapping of `file` with zero pages. */
void window_replace_mappings(struct mapping_window *window, const struct rdmaproxy_file *file);

/*
 * Releases the files of all mappings at the end of a session, when the front end takes no requests.
 * It drops the mappings itself at a reset but not at a pause, which looks the same to the backend.
 * So their ranges stay reserved until the next session calls window_remove_stale().
 */
void window_release_files(struct mapping_window *window);
void window_remove_stale(struct mapping_window *window);

#endif
