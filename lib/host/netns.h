/* SPDX-License-Identifier: MIT */
/* The interfaces of a network namespace, read from rtnetlink. Errors are negative errnos. */
#ifndef HOST_NETNS_H
#define HOST_NETNS_H

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

/* A GID that the kernel derives from an interface, if the interface is on a RoCE port. */
struct interface_gid {
	uint8_t gid[16];
	uint32_t ifindex;
	char name[IF_NAMESIZE];

	/* If it is on a port, one of its link-local GIDs is always in that port's table. */
	bool has_link_local_gid;
};

struct host_netns {
	int event_fd; /* receives link and address changes */
	int dump_fd;
	bool is_foreign; /* it is not the calling thread's namespace */
};

/* Opens the namespace at `path`, or the calling thread's if that is NULL. */
int rdmaproxy__host_open_netns(const char *path, struct host_netns *netns);

/* Returns whether a link or address has changed since the previous call. */
bool rdmaproxy__host_has_netns_changed(const struct host_netns *netns);

/* Allocates *gids, which the caller frees, and returns their number. One caller at a time. */
int rdmaproxy__host_list_interface_gids(const struct host_netns *netns,
					struct interface_gid **gids);

/*
 * Returns false if the calling thread's network namespace belongs to its own user namespace or to
 * an ancestor. Otherwise the thread may have every capability there, which capget() does not show.
 */
bool rdmaproxy__host_may_own_netns(void);

#endif
