/* SPDX-License-Identifier: MIT */
/* Scripts the fake host's next request through its hooks. */
#include "unit/plugins/responses.h"

#include <string.h>
#include <sys/mman.h>

static uint16_t next_id;
static struct buffer next_output;
static struct buffer captured_payload;

static void write_output(struct fake_request *request)
{
	size_t length;
	void *bytes = fake_request_get_attr(request, next_id, &length);

	if (request->is_probe)
		return;
	ck_assert_ptr_nonnull(bytes);
	memcpy(bytes, next_output.data, MIN(length, next_output.size));
	fake_host.after = NULL;
}

void set_next_output(uint16_t id, struct buffer output)
{
	next_id = id;
	next_output = output;
	fake_host.after = write_output;
}

static int copy_payload(struct fake_request *request)
{
	if (request->uhw_length == 0)
		return 0;
	memcpy(captured_payload.data, request->uhw, captured_payload.size);
	fake_host.before = NULL;
	return 0;
}

void capture_next_payload(struct buffer payload)
{
	captured_payload = payload;
	fake_host.before = copy_payload;
}

int probe_memory_type(const struct context *context, uint64_t offset)
{
	const struct rdmaproxy_mapping mapping = {
		.offset = offset, .length = PAGE, .protection = PROT_READ, .flags = MAP_SHARED
	};
	const int error = rdmaproxy_mmap(context->file, context->task, &mapping);

	if (error)
		return error;
	rdmaproxy_munmap(context->file);
	return (int)guest->last_mapping.memory_type;
}
