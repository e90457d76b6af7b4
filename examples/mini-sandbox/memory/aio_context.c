/* SPDX-License-Identifier: MIT */
#include "aio_context.h"

#include <stdlib.h>
#include <sys/param.h>

static struct aio_request *find_request(const struct aio_context *context, uint64_t iocb_address)
{
	struct aio_request *request;

	TAILQ_FOREACH(request, &context->requests, link)
		if (request->iocb_address == iocb_address)
			break;
	return request;
}

void aio_context_add_request(struct aio_context *context, uint64_t iocb_address, uint64_t start,
			     uint64_t end)
{
	struct aio_request *request = find_request(context, iocb_address);

	if (!request) {
		request = allocate_or_exit(sizeof(*request));
		request->iocb_address = iocb_address;
		request->start = UINT64_MAX;
		TAILQ_INSERT_TAIL(&context->requests, request, link);
	}
	request->count++;
	request->start = MIN(request->start, start);
	request->end = MAX(request->end, end);
}

void aio_context_remove_request(struct aio_context *context, uint64_t iocb_address)
{
	struct aio_request *request = find_request(context, iocb_address);

	if (request && --request->count == 0) {
		TAILQ_REMOVE(&context->requests, request, link);
		free(request);
	}
}

void aio_context_destroy(struct aio_context *context)
{
	for (struct aio_request *request = TAILQ_FIRST(&context->requests), *next; request;
	     request = next) {
		next = TAILQ_NEXT(request, link);
		free(request);
	}
	LIST_REMOVE(context, link);
	free(context);
}
