/* SPDX-License-Identifier: MIT */
/* What the rdma_cm tests share: addresses in the fixture, an open file, and common steps. */
#ifndef UNIT_CM_CM_FIXTURE_H
#define UNIT_CM_CM_FIXTURE_H

#include "core/resource.h"
#include "fakes/fake_cm.h"
#include "support/harness.h"

#define RXE0_ADDRESS "192.0.2.1"
#define RXE0_SECOND_ADDRESS "198.51.100.1"
#define RXE1_ADDRESS "192.0.2.2"
#define RXE0_PEER "192.0.2.100" /* routed through RXE0 */
#define RXE1_PEER "192.0.2.101"
#define UNREACHABLE_PEER "192.0.2.99"
#define GROUP_ADDRESS "239.1.1.1"
#define AS_GID(ipv4_address) "::ffff:" ipv4_address
#define STRING_LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Requires that `call` fails with `error`, and that it logs a reason which contains `text`. */
#define FAILS_WITH_REASON(error, call, text) \
	(guest_clear_log(guest), ASSERT_ERRNO(error, call), assert_logged(text))

enum {
	UID = 0x1d,
	SECOND_UID = 0x2d,
	PORT = 7471,
	QP_NUMBER = 77, /* of no QP */
	TOS = 32
};

/* The file that start_cm_guest() opens, and the event that was last read from it. */
extern struct channel cm;
extern struct rdma_ucm_event_resp event;

void assert_logged(const char *text);

/* Makes every port an InfiniBand port. Call it before the guest starts. */
void use_infiniband_ports(void);

/* Starts the guest with two devices, or with one and the any-qpn grant, and opens `cm`. */
void start_cm_guest_with_two_devices(void);
void start_cm_guest(enum fixture_index device);

struct channel open_channel(void);

/* These return a new id in `cm`. */
int create_id(void);
int create_listener(const char *address);
int create_routed_id(void);

/* Reads the next event of `cm` into `event`, requires its type, and returns its id. */
int expect_event(enum cm_event_type type);

/* Requires the id's device and source address. A `port` of 0 stands for any. */
void assert_binding(int id, enum fixture_index device, const char *address, uint16_t port);

bool is_poll_fd_readable(const struct channel *channel);

struct cm_id_listing {
	struct resource_walk walk;
	struct resource last;
	size_t count;
	size_t max_count;
};

/* Lists the ids on the guest's nth device. It stops and resumes the walk after each id. */
struct cm_id_listing list_ids(size_t device_index);

#endif
