/* SPDX-License-Identifier: MIT */
/* Formatted failure reasons, and public structs that grow between releases. */
#include "util/util.h"

#include <stdarg.h>
#include <stdio.h>

void rdmaproxy__make_printable(char *text)
{
	for (; *text; text++)
		if ((uint8_t)*text < ' ' || *text == '\x7f')
			*text = '?';
}

int rdmaproxy__set_reason(struct rdmaproxy_reason *reason, int error, const char *format, ...)
{
	va_list arguments;

	if (!reason)
		return error;
	va_start(arguments, format);
	vsnprintf(reason->text, sizeof(reason->text), format, arguments);
	va_end(arguments);
	rdmaproxy__make_printable(reason->text);
	return error;
}

int rdmaproxy__copy_sized_struct(void *destination, size_t size, const void *source,
				 size_t min_size)
{
	const size_t source_size = source ? *(const size_t *)source : 0;

	if (!source || source_size < min_size)
		return -EINVAL;
	if (source_size > size && !is_zero((const uint8_t *)source + size, source_size - size))
		return -EINVAL;
	memset(destination, 0, size);
	memcpy(destination, source, MIN(size, source_size));
	return 0;
}
