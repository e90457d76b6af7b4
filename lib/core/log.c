/* SPDX-License-Identifier: MIT */
/* Formats lines for the embedder's log callback. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "core/instance.h"

void rdmaproxy__log(struct rdmaproxy *proxy, enum rdmaproxy_log_level level, const char *format,
		    ...)
{
	char line[2 * LOG_LINE_SIZE];
	va_list arguments;

	if (!rdmaproxy__is_log_enabled(proxy, level))
		return;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	rdmaproxy__make_printable(line);
	proxy->callbacks.log(proxy->opaque, level, line);
}

void rdmaproxy_set_log_level(struct rdmaproxy *proxy, enum rdmaproxy_log_level level)
{
	proxy->log_level = proxy->callbacks.log ? (int)MIN(level, RDMAPROXY_LOG_TRACE) : -1;
}

int64_t rdmaproxy__log_result(struct rdmaproxy *proxy, const char *file_name, const char *request,
			      int64_t result, const char *reason)
{
	const char *errno_name = rdmaproxy__get_errno_name(result);

	if (result >= 0) {
		rdmaproxy__log(proxy, RDMAPROXY_LOG_TRACE, "%s: %s = %" PRId64, file_name, request,
			       result);
	} else if (reason && *reason) {
		atomic_fetch_add_explicit(&proxy->refusals, 1, memory_order_relaxed);
		rdmaproxy__log(proxy, RDMAPROXY_LOG_REFUSAL, "%s: %s = -1 %s (refused: %s)",
			       file_name, request, errno_name ? errno_name : "?", reason);
	} else if (errno_name) {
		rdmaproxy__log(proxy, RDMAPROXY_LOG_TRACE, "%s: %s = -1 %s", file_name, request,
			       errno_name);
	} else {
		rdmaproxy__log(proxy, RDMAPROXY_LOG_TRACE, "%s: %s = -1 errno %" PRId64, file_name,
			       request, -result);
	}
	return result;
}
