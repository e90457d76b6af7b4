/* SPDX-License-Identifier: MIT */
/* The end of a request, with its single cleanup path, and what is rare on the way there. */
#include <stdio.h>
#include <stdlib.h>

#include "request/guest_copy.h"

enum {
	HEAP_STAGING_SIZE = 16384
};

void rdmaproxy__release_call_resources(struct rdmaproxy_call *call)
{
	if (call->operation == RDMAPROXY_CREATE)
		rdmaproxy__free_object(call->proxy, call->target);
	else if (call->operation)
		rdmaproxy__unlock_object(call->target_slot, call->file,
					 call->operation == RDMAPROXY_CHANGE ? OBJECT_LOCK_WRITE
									     : OBJECT_LOCK_DESTROY);
	if (call->pins)
		rdmaproxy__unpin_ranges(call->proxy, call->pins);
	if (call->driver_memory)
		rdmaproxy__release_driver_memory(call->driver_memory);
	for (size_t i = 0; i < call->parent_count; i++)
		rdmaproxy__unlock_object(call->parents[i], call->file, OBJECT_LOCK_PARENT);

	/* Newest first, so that an entry is processed before the staging block that holds it. */
	for (struct cleanup_entry *entry = call->cleanup_list, *next; entry; entry = next) {
		next = entry->next;
		if (entry->kind == CLEANUP_READ_LOCK)
			rdmaproxy__unlock_object(entry->slot, call->file, OBJECT_LOCK_READ);
		else if (entry->kind == CLEANUP_FILE)
			rdmaproxy_close(entry->file);
		else if (entry->kind == CLEANUP_DESCRIPTOR)
			rdmaproxy__host_close(entry->fd);
		else if (entry->kind == CLEANUP_STAGING_BLOCK)
			free(entry);
	}
}

int64_t rdmaproxy__log_call(const struct rdmaproxy_call *call, int64_t result)
{
	const bool has_field = rdmaproxy__is_refused(call) && call->error_field;
	char request[LOG_LINE_SIZE];
	char reason[LOG_LINE_SIZE];

	if (call->needs_retry || result == RDMAPROXY_RETRY)
		return RDMAPROXY_RETRY;
	if (result < 0 && rdmaproxy__is_refused(call))
		++*(call->file->device ? &call->file->device->refusals[call->statistics_type]
				       : &call->proxy->cm_refusals);
	if (!call->is_traced && (call->is_quiet || !rdmaproxy__is_refused(call))) {
		call->proxy->refusals += call->is_quiet;
		return result;
	}
	snprintf(request, sizeof(request), "%s(%.*s)", call->name ? call->name : "request",
		 call->trace_length, call->trace);
	snprintf(reason, sizeof(reason), "%s%s%s", has_field ? call->error_field : "",
		 has_field ? ": " : "", call->reason.text);
	return rdmaproxy__log_result(call->proxy, call->file->name, request, result, reason);
}

int rdmaproxy__grow_staging(struct rdmaproxy_call *call, size_t size)
{
	const size_t block_size = MAX(size, HEAP_STAGING_SIZE);
	struct cleanup_entry *block = malloc(sizeof(*block) + block_size);

	if (!block)
		return rdmaproxy__refuse(call, -ENOMEM, OUT_OF_MEMORY);
	*block =
		(struct cleanup_entry){ .next = call->cleanup_list, .kind = CLEANUP_STAGING_BLOCK };
	call->cleanup_list = block;
	call->staging = (uint8_t *)(block + 1);
	call->staging_left = block_size;
	return 0;
}

int rdmaproxy__prepare_reply(struct rdmaproxy_call *call, struct rdmaproxy_span extra_output,
			     uint32_t flags)
{
	const uint8_t added_count = call->span_count;
	int error = 0;

	if (call->proxy->callbacks.prepare_reply) {
		for (const struct arg *arg = call->args; arg < call->args + call->arg_count; arg++)
			if (arg->spec->form == RDMAPROXY_ATTR_OUT)
				rdmaproxy__add_span(call, arg->guest_address, NULL, arg->length);
		rdmaproxy__add_span(call, extra_output.guest, NULL, extra_output.length);
		error = call->proxy->callbacks.prepare_reply(call->task, call->spans,
							     call->span_count, flags);
		call->span_count = added_count;
	}
	if (call->needs_retry)
		return RDMAPROXY_RETRY;
	return error ? rdmaproxy__refuse(call, error, "the response cannot be delivered") : 0;
}
