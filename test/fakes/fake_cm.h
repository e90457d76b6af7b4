/* SPDX-License-Identifier: MIT */
/*
 * The fake host's rdma_cm node: set fake_host.cm = &fake_cm_ops. Like the kernel's, it reaches
 * every device of the fixture, allocates the lowest free host-wide handle, and ignores grants. It
 * aborts if a pointer is not staging, if an id or descriptor is another guest's, or if a command
 * could act on a device, port, GID or Q_Key that the guest was not granted.
 *
 * A device owns the addresses of its GIDs. A peer whose address ends in FAKE_CM_FIRST_PEER + N is
 * routed through device N, and any other is unreachable. A loopback or AF_IB peer selects RXE0.
 */
#ifndef FAKES_FAKE_CM_H
#define FAKES_FAKE_CM_H

#include "fakes/fake_host.h"
#include "support/cm_calls.h"

enum {
	FAKE_CM_FIRST_PEER = 100,
	FAKE_CM_SERVICE_COUNT = 30 /* of service records; each byte of record N is N */
};

struct fake_cm_state {
	uint64_t ids; /* these two are counts of live objects */
	uint64_t groups;
	uint64_t queued_event_count;
	uint64_t rejected_count; /* of requests whose child was destroyed before ACCEPT */
	uint64_t command_count;
	uint8_t connect_tos; /* of the id that last connected */

	/* Set by a test. */
	bool is_infiniband;             /* every port; otherwise RoCE */
	bool is_linux_6_12;             /* otherwise 7.2 */
	void (*on_connect_param)(void); /* runs in CONNECT and ACCEPT, without the fakes' lock */
};

extern const struct fake_fd_ops fake_cm_ops;
extern struct fake_cm_state fake_cm;

/* A peer connects to one of the host's addresses. Returns -ECONNREFUSED if no listener matches. */
int fake_cm_request(const char *peer_address, const char *host_address, uint16_t port);

/* Every peer disconnects. */
void fake_cm_disconnect_all(void);

/* The kernel removes a device, and queues DEVICE_REMOVAL on its ids. */
void fake_cm_remove(enum fixture_index device);

#endif
