/* SPDX-License-Identifier: MIT */
/* The guest's objects as the `rdma` tool lists them. Each protocol describes its own. */
#ifndef CORE_RESOURCE_H
#define CORE_RESOURCE_H

#include <sys/socket.h>

#include "core/file.h"

enum resource_type {
	RESOURCE_PD,
	RESOURCE_CQ,
	RESOURCE_QP,
	RESOURCE_CM_ID,
	RESOURCE_MR,
	RESOURCE_CTX,
	RESOURCE_SRQ,
	RESOURCE_TYPES
};

/* Ids are nonzero and unique in the guest. Zero in any other field means that it does not apply. */
struct resource {
	uint32_t id;
	uint64_t owner;   /* the task_id callback's value for its creator */
	uint32_t context; /* these four are ids */
	uint32_t pd;
	uint32_t cq;  /* of an SRQ */
	uint32_t srq; /* of a QP */
	uint32_t users;
	uint32_t qp_number; /* of a QP, or the one that a CM id was given */
	uint64_t size;      /* an MR's length; a CQ's entries */
	uint8_t subtype;    /* a QP's, SRQ's or CM id's QP type, as uverbs numbers it */

	/* For a QP, these are filled only in a detailed walk. */
	uint8_t port;
	uint8_t state;
	uint8_t migration_state;
	uint32_t remote_qp_number;
	uint32_t rq_psn;
	uint32_t sq_psn;

	uint32_t port_space; /* these are a CM id's */
	struct sockaddr_storage source;
	struct sockaddr_storage destination;
};

/* An iteration that can be suspended, and holds no reference meanwhile. Start with zeros. */
struct resource_walk {
	const struct device *device;
	enum resource_type type;
	bool detailed; /* query the host for each QP's state */

	/* Runs with no lock held. Returns false to stop; the same object comes first next time. */
	bool (*visit)(struct resource_walk *walk, const struct resource *resource);

	uint64_t file_serial;
	uint64_t position; /* within that file; its meaning is the protocol's */
};

/* Returns true once every object has been visited. */
bool rdmaproxy__walk_resources(struct rdmaproxy *proxy, struct resource_walk *walk);

/* Returns the id in *id, first assigning one if that is 0. */
uint32_t rdmaproxy__get_resource_id(struct rdmaproxy *proxy, _Atomic uint32_t *id);

#endif
