/* SPDX-License-Identifier: MIT */
/* Formats a request's arguments and results for the trace, with the guest's own values. */
#include <inttypes.h>
#include <stdio.h>

#include "request/call.h"

enum {
	MAX_COMMAND_NAME_LENGTH = 64,
	NUMBER_SIZE = 24,
	MAX_DECIMAL = 1 << 24 /* a larger value is printed in hexadecimal */
};

void rdmaproxy__trace_text(struct rdmaproxy_call *call, const char *name, const char *text)
{
	const size_t size = sizeof(call->trace) - MAX_COMMAND_NAME_LENGTH - call->trace_length;
	const char *separator = call->starts_results ? (call->trace_length ? " -> " : "-> ")
				: call->trace_length ? ", "
						     : "";
	const size_t length =
		snprintf(call->trace + call->trace_length, size, "%s%s=%s", separator, name, text);

	call->starts_results = false;
	if (length < size)
		call->trace_length += length;
}

void rdmaproxy__trace_number(struct rdmaproxy_call *call, const char *name, int64_t value)
{
	char number[NUMBER_SIZE];

	snprintf(number, sizeof(number), "%" PRId64, value);
	rdmaproxy__trace_text(call, name, number);
}

void rdmaproxy__trace_field(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			    uint64_t value)
{
	char number[NUMBER_SIZE];

	if (rdmaproxy__has_property(field, FIELD_IS_UNTRACED))
		return;
	if (rdmaproxy__has_property(field, FIELD_IS_DESCRIPTOR)) {
		rdmaproxy__trace_number(call, field->name, (int32_t)value);
	} else if (rdmaproxy__has_property(field, FIELD_IS_BITMASK | FIELD_IS_ADDRESS) ||
		   (value > MAX_DECIMAL && field->param != RDMAPROXY_PARAM_LENGTH)) {
		snprintf(number, sizeof(number), "%#" PRIx64, value);
		rdmaproxy__trace_text(call, field->name, number);
	} else {
		rdmaproxy__trace_number(call, field->name, (int64_t)value);
	}
}
