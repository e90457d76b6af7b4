/* SPDX-License-Identifier: MIT */
/* The requests that a guest's Linux AIO context has in flight. */
#ifndef AIO_CONTEXT_H
#define AIO_CONTEXT_H

#include "../sandbox.h"

#include <sys/queue.h>

/* A completion names only the iocb's address, so requests that reuse an address share an entry. */
struct aio_request {
	TAILQ_ENTRY(aio_request) link;
	uint64_t iocb_address;
	uint64_t count;
	uint64_t start, end; /* encloses the memory that they write; start > end if none */
};

struct aio_context {
	LIST_ENTRY(aio_context) link;
	uint64_t ring_address; /* which is also its aio_context_t */
	uint32_t tail;         /* completions before this ring index have been seen */
	TAILQ_HEAD(, aio_request) requests;
};

void aio_context_add_request(struct aio_context *context, uint64_t iocb_address, uint64_t start,
			     uint64_t end);
void aio_context_remove_request(struct aio_context *context, uint64_t iocb_address);

/* Also removes the context from its list. */
void aio_context_destroy(struct aio_context *context);

#endif
