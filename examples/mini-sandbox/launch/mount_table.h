/* SPDX-License-Identifier: MIT */
/* The volumes in a /proc/PID/mountinfo: the mounts that hold ordinary files. */
#ifndef MOUNT_TABLE_H
#define MOUNT_TABLE_H

#include "../sandbox.h"

#include <stdio.h>

struct volume {
	char *line; /* owns the strings below */
	uint64_t mount_id;
	const char *device, *root, *mount_point;
	bool is_read_only;
};

/* Sorted by mount point, so a volume follows those above it. */
struct mount_table {
	struct volume *volumes;
	size_t count;
};

/* Replaces the contents of `table`, which starts zeroed. Returns 0 or a negative errno. */
int mount_table_read(struct mount_table *table, FILE *mountinfo);

/* Compares everything but the mount id, which differs between namespaces. */
bool mount_table_contains(const struct mount_table *table, const struct volume *volume);

#endif
