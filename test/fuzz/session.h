/* SPDX-License-Identifier: MIT */
/*
 * The input of the uverbs, cm and netlink targets: a setup, and then steps that a guest or its host
 * takes. Each step follows a separator, so that a mutation which changes its length leaves the
 * others intact. Bytes that a short one lacks read as zero.
 */
#ifndef FUZZ_SESSION_H
#define FUZZ_SESSION_H

#include <stdint.h>

#include "support/fixture.h"

#define SEPARATOR "\x8f>>\x8f"

enum {
	SEPARATOR_SIZE = sizeof(SEPARATOR) - 1,
	MAX_SESSION = 4096,
	NODE_CM = FIXTURE_DEVICES /* the others are enum fixture_index; the corpus depends on it */
};

enum setup_flag {
	SETUP_ADDRESSES = 1 << 0,
	SETUP_PEERS = 1 << 1,
	SETUP_SMALL_QUOTAS = 1 << 2,
	SETUP_PRIVILEGED = 1 << 3,
	SETUP_QUIET = 1 << 4, /* no trace */
	SETUP_FEW_CALLBACKS = 1 << 5,
	SETUP_REREG_LEAKS_OLD_MR = 1 << 6
};

struct setup {
	uint8_t devices[2]; /* enum fixture_index; a uverbs target has its own and an rxe */
	uint8_t allow;      /* enum rdmaproxy_allow */
	uint8_t flags;      /* enum setup_flag */
	uint8_t memory;     /* enum guest_memory */
};

/* `fd` counts from GUEST_FIRST_FD. The comments say what `number` and the payload are. */
enum step_kind {
	STEP_OPEN,      /* a node */
	STEP_CREATE_FD, /* an enum guest_fd_kind */
	STEP_CLOSE,
	STEP_POKE,    /* an offset in guest memory, and bytes for it */
	STEP_PROTECT, /* a page; `fd` is its enum guest_memory */
	STEP_IOCTL,   /* an offset in guest memory, and the request */
	STEP_WRITE,   /* likewise */
	STEP_READ,    /* a length */
	STEP_MMAP,    /* the payload is a struct rdmaproxy_mapping */
	STEP_DESTROY, /* a handle */
	STEP_EVENT,   /* the host has an event for this handle */
	STEP_QUEUE,   /* it queues the payload on an event file */
	STEP_REVOKE,  /* one of the two devices */
	STEP_REMOVE,  /* likewise */
	STEP_FAULT,   /* this allocation, callback or host call of the next step fails */
	STEP_PEER,    /* a peer connects to this port, or with 0 all peers disconnect */
	STEP_SEND,    /* the payload is a netlink datagram */
	STEP_RECEIVE, /* a buffer size; `fd` is the flags */
	STEP_SOCKET,  /* a port to bind or an option to set; `fd` says which */
	STEP_KINDS
};

struct step {
	uint8_t kind;
	uint8_t fd;
	uint16_t number;
};

#endif
