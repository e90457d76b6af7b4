/* SPDX-License-Identifier: MIT */
/* One call: the checked private copy of its request, and its response while that is built. */
#ifndef CALL_H
#define CALL_H

#include "device.h"

enum {
	MAX_QUESTIONS = 64
};

/* A record of the request. Its data follows it. */
struct request_record {
	const struct vrdma_record *record;
	struct guest_pin *pin; /* for a VRDMA_RECORD_PIN that pinned pages */
};

/* This is the library's `task`. */
struct guest_call {
	struct virtio_device *device;
	struct rdmaproxy_file *file; /* of the request's handle, if its opcode takes one */

	const struct vrdma_request *request;
	const char *data; /* request->data_length bytes */
	size_t record_count;
	struct request_record records[VRDMA_MAX_RECORDS];
	bool has_pins; /* every pin of the request has its struct guest_pin */

	struct vrdma_response *response;
	size_t response_length, response_capacity;
	size_t required_capacity; /* if the output would not fit */
	int64_t window_offset;    /* set by the map callback */
	struct pin_list released_pins;

	/* The records that the guest must supply before the call is made again. */
	size_t question_count;
	struct vrdma_record questions[MAX_QUESTIONS];
};

/*
 * Checks the framing of a request. Both buffers are aligned private memory, and the response's
 * capacity is at least VRDMA_MIN_RESPONSE_SIZE. Call call_end() after a failure too.
 */
int call_begin(struct guest_call *call, struct virtio_device *device, const void *request,
	       size_t request_length, void *response, size_t response_capacity);

/* Completes the response, with the questions if `result` is RDMAPROXY_RETRY. Returns its length. */
size_t call_end(struct guest_call *call, int64_t result);

/* Copies the request's data as a string. Fails with -ENAMETOOLONG or -EINVAL. */
int call_get_string(const struct guest_call *call, char *text, size_t size);

/* The response's data, which precedes any record. The buffer holds more than 4096 bytes. */
void *call_get_data_buffer(const struct guest_call *call, size_t *size);
void call_set_data_length(struct guest_call *call, size_t length);

/* Appends a record and `record->data_length` bytes. Fails with -ENOSPC. */
int call_add_record(struct guest_call *call, const struct vrdma_record *record, const void *data);

/* Asks the guest for a record. Returns RDMAPROXY_RETRY. */
int call_add_question(struct guest_call *call, const struct vrdma_record *question);

#endif
