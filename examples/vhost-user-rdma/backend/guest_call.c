/* SPDX-License-Identifier: MIT */
/* Parses the framing of a request, and builds that of its response. */
#include "guest_call.h"

#include "../../common/logging.h"

#include <errno.h>
#include <string.h>

_Static_assert(sizeof(struct vrdma_response) + MAX_QUESTIONS * sizeof(struct vrdma_record) <=
		       VRDMA_MIN_RESPONSE_SIZE,
	       "every question must fit in a response");

static int refuse_request(const char *defect, size_t length)
{
	log_ratelimited("request of %zu bytes refused: %s", length, defect);
	return -EBADMSG;
}

static int parse_records(struct guest_call *call, size_t offset, size_t length)
{
	while (offset < length) {
		const struct vrdma_record *record =
			(const void *)((const char *)call->request + offset);

		if (length - offset < sizeof(*record) ||
		    length - offset - sizeof(*record) < VRDMA_ALIGN(record->data_length))
			return refuse_request("a record is truncated", length);
		if (call->record_count == VRDMA_MAX_RECORDS)
			return refuse_request("it has too many records", length);
		if (record->type > VRDMA_RECORD_NEW_FILE || record->error > 0 ||
		    record->error <= RDMAPROXY_RETRY)
			return refuse_request("a record's type or error is invalid", length);
		if (record->type == VRDMA_RECORD_INPUT && !record->error &&
		    record->data_length != record->range.length)
			return refuse_request("an input's data_length is not its length", length);
		call->records[call->record_count++] = (struct request_record){ record, NULL };
		offset += sizeof(*record) + VRDMA_ALIGN(record->data_length);
	}
	return 0;
}

static int create_pins(struct guest_call *call)
{
	for (size_t i = 0; i < call->record_count; i++) {
		const struct vrdma_record *record = call->records[i].record;

		if (record->type != VRDMA_RECORD_PIN || !record->pin.pinned_length)
			continue;
		call->records[i].pin = pins_create(&call->device->pins, record->pin.id);
		if (!call->records[i].pin)
			return -ENOMEM;
	}
	call->has_pins = true;
	return 0;
}

int call_begin(struct guest_call *call, struct virtio_device *device, const void *request,
	       size_t request_length, void *response, size_t response_capacity)
{
	const size_t header_size = sizeof(*call->request);
	int error;

	call->device = device;
	call->file = NULL;
	call->request = request;
	call->data = (const char *)request + header_size;
	call->record_count = call->question_count = call->required_capacity = 0;
	call->has_pins = false;
	call->response = response;
	*call->response = (struct vrdma_response){ 0 };
	call->response_length = sizeof(*call->response);
	call->response_capacity = response_capacity & ~(size_t)7;
	call->released_pins.first = NULL;

	if (request_length < header_size ||
	    request_length - header_size < VRDMA_ALIGN(call->request->data_length))
		return refuse_request("its header or data is truncated", request_length);
	error = parse_records(call, header_size + VRDMA_ALIGN(call->request->data_length),
			      request_length);
	return error ? error : create_pins(call);
}

int call_get_string(const struct guest_call *call, char *text, size_t size)
{
	const size_t length = call->request->data_length;

	if (length >= size)
		return -ENAMETOOLONG;
	if (memchr(call->data, '\0', length))
		return -EINVAL;
	*(char *)mempcpy(text, call->data, length) = '\0';
	return 0;
}

void *call_get_data_buffer(const struct guest_call *call, size_t *size)
{
	*size = call->response_capacity - sizeof(*call->response);
	return call->response + 1;
}

/* Takes `length` bytes that are already in place into the response, and zeroes their padding. */
static void extend_response(struct guest_call *call, size_t length)
{
	memset((char *)call->response + call->response_length + length, 0,
	       VRDMA_ALIGN(length) - length);
	call->response_length += VRDMA_ALIGN(length);
}

void call_set_data_length(struct guest_call *call, size_t length)
{
	call->response->data_length = length;
	extend_response(call, length);
}

int call_add_record(struct guest_call *call, const struct vrdma_record *record, const void *data)
{
	char *end = (char *)call->response + call->response_length;
	const size_t length = sizeof(*record) + record->data_length;

	if (VRDMA_ALIGN(length) > call->response_capacity - call->response_length)
		return -ENOSPC;
	memcpy(end, record, sizeof(*record));
	if (data)
		memcpy(end + sizeof(*record), data, record->data_length);
	extend_response(call, length);
	return 0;
}

int call_add_question(struct guest_call *call, const struct vrdma_record *question)
{
	/* What does not fit is asked for in the next attempt. */
	if (call->question_count < MAX_QUESTIONS)
		call->questions[call->question_count++] = *question;
	return RDMAPROXY_RETRY;
}

static void add_unpins(struct guest_call *call)
{
	struct vrdma_record *record = (void *)((char *)call->response + call->response_length);
	const size_t free_size = call->response_capacity - call->response_length;
	const size_t max_count =
		free_size > sizeof(*record) ? (free_size - sizeof(*record)) / sizeof(uint32_t) : 0;
	bool has_more;
	const size_t count =
		pins_collect_ids(&call->device->pins, &call->released_pins,
				 max_count ? (uint32_t *)(record + 1) : NULL, max_count, &has_more);

	if (has_more)
		call->response->flags |= VRDMA_RESPONSE_MORE_UNPINS;
	if (!count)
		return;
	*record = (struct vrdma_record){ .type = VRDMA_RECORD_UNPIN,
					 .data_length = count * sizeof(uint32_t) };
	extend_response(call, sizeof(*record) + record->data_length);
}

size_t call_end(struct guest_call *call, int64_t result)
{
	const bool owns_pins = call->has_pins && result != RDMAPROXY_RETRY;

	if (result == RDMAPROXY_RETRY) {
		*call->response = (struct vrdma_response){ .flags = VRDMA_RESPONSE_RETRY,
							   .value = call->required_capacity };
		call->response_length = sizeof(*call->response);
		for (size_t i = 0; i < call->question_count; i++)
			call_add_record(call, &call->questions[i], NULL);
	} else {
		call->response->result = result;
		call->response->flags = owns_pins ? VRDMA_RESPONSE_OWNS_PINS : 0;
	}

	/* A call that is to be retried has created nothing, so it holds the only references. */
	for (size_t i = 0; i < call->record_count; i++) {
		struct guest_pin *pin = call->records[i].pin;

		if (pin && owns_pins)
			pins_put(&call->device->pins, pin, &call->released_pins);
		else if (pin)
			pins_free(&call->device->pins, pin);
	}
	add_unpins(call);
	return call->response_length;
}
