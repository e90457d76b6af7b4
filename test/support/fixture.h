/* SPDX-License-Identifier: MIT */
/* A small sysfs tree with a device of each supported driver. It needs no Check and no fake. */
#ifndef SUPPORT_FIXTURE_H
#define SUPPORT_FIXTURE_H

#include <rdmaproxy/snapshot.h>

/* Device N has node "uverbsN", minor FIXTURE_FIRST_MINOR + N, kernel index N + 1 and one port. */
enum fixture_index {
	RXE0,
	RXE1,
	MLX5,
	EFA,
	IRDMA,
	MANA,
	BNXT_RE,
	ERDMA,
	IONIC,
	FIXTURE_DEVICES
};

enum {
	FIXTURE_MAJOR = 231,
	FIXTURE_FIRST_MINOR = 192,
	FIXTURE_CM_MAJOR = 10,
	FIXTURE_CM_MINOR = 121,
	FIXTURE_IFINDEX = 42, /* the host's, for every port */
	FIXTURE_GIDS = 6,     /* table entries; the last two are empty */
	FIXTURE_PATH_SIZE = 256
};

/* Device N has the GIDs fe80::M, ::ffff:192.0.2.M, 2001:db8::M and ::ffff:198.51.100.M: M = N+1. */
enum fixture_gid {
	GID_LINK_LOCAL,
	GID_IPV4,
	GID_IPV6,
	GID_OTHER_IPV4,
	GID_EMPTY
};

struct fixture_device {
	const char *name; /* such as rxe0 or mlx5_0 */
	const char *node;
	uint32_t driver_id;
	uint32_t abi;
};

extern const struct fixture_device fixture_devices[FIXTURE_DEVICES];

uint64_t fixture_get_guid(enum fixture_index device);
void fixture_get_gid(enum fixture_index device, uint32_t index, uint8_t gid[16]);

/* These exit the process if they fail. */

/* Writes the tree in a new temporary directory, and stores its path in `root`. */
void fixture_create(char root[FIXTURE_PATH_SIZE]);

/* Writes or replaces one file, and the directories above it. */
void fixture_write(const char *root, const char *path, const char *text);

/* Removes a file or a tree. */
void fixture_remove(const char *path);

/* A snapshot of the named devices, a list that ends with NULL. */
struct rdmaproxy_snapshot *fixture_take_snapshot(const char *root, const char *const *devices);

#endif
