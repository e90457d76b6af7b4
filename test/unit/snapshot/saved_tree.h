/* SPDX-License-Identifier: MIT */
/* A saved snapshot of format version 1, and helpers for the tests that edit it. */
#ifndef UNIT_SAVED_TREE_H
#define UNIT_SAVED_TREE_H

#include "support/harness.h"

#define BRIDGE "devices/pci0000:00/0000:00:01.0"
#define FUNCTION BRIDGE "/0000:01:00.1"
#define DEVICE FUNCTION "/infiniband/mlx5_0"
#define NODE FUNCTION "/infiniband_verbs/uverbs2"
#define MANIFEST "rdmaproxy-snapshot"

/* A file has text, a link a target, and an empty directory neither. */
struct saved_entry {
	const char *path;
	const char *text;
	const char *target;
};

/* Ends with a NULL path. Its device has the node of the fixture's MLX5. */
extern const struct saved_entry saved_entries[];

/* Writes the tree below the test's own fixture, and makes it the working directory. */
void enter_saved_tree(void);

/* Replaces a file of that tree, or makes it a link. */
void write_tree_file(const char *path, const char *text);
void write_tree_link(const char *path, const char *target);

/* Takes a snapshot of `device`, or of every device if that is NULL. Sets guest->reason. */
int take_snapshot(const char *root, const char *device, struct rdmaproxy_snapshot **snapshot);

/* Starts `guest` on a snapshot of the working directory. */
void start_guest_on_tree(void);

#endif
