/* SPDX-License-Identifier: MIT */
/* How the fake rdma_cm gives an id its device. All need the fakes' lock. */
#ifndef FAKES_FAKE_CMA_H
#define FAKES_FAKE_CMA_H

#include "fakes/fake_cm_id.h"

/* Aborts unless the id's device is granted. `action` starts the message. */
void fake_cma_require_granted(const struct fake_cm_id *id, const char *action);

/* Returns the device that has this address, or FAKE_CM_NO_DEVICE. */
enum fixture_index fake_cma_find_device(union cm_sockaddr address);

/* rdma_bind_addr(), rdma_resolve_addr() and rdma_listen(). */
int fake_cma_bind(struct fake_cm_id *id, union cm_sockaddr address);
int fake_cma_resolve_addr(struct fake_cm_id *id, union cm_sockaddr source,
			  union cm_sockaddr destination);
int fake_cma_listen(struct fake_cm_id *id);

#endif
