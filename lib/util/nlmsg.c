/* SPDX-License-Identifier: MIT */
/* Reading and writing netlink messages and attributes. */
#include "util/nlmsg.h"

/*
 * Removes a message or attribute of `length` bytes, and its padding, from `input`. `body` receives
 * what follows its header.
 */
static bool consume_item(struct byte_span *input, size_t header_size, size_t length,
			 struct byte_span *body)
{
	const size_t padded = MIN(NLMSG_ALIGN(length), input->length);

	if (length < header_size || length > input->length)
		return false;
	*body = (struct byte_span){ input->data + header_size, length - header_size };
	*input = (struct byte_span){ input->data + padded, input->length - padded };
	return true;
}

bool rdmaproxy__next_nlmsg(struct byte_span *datagram, struct nlmsghdr *header,
			   struct byte_span *payload)
{
	if (datagram->length < sizeof(*header))
		return false;
	memcpy(header, datagram->data, sizeof(*header));
	return consume_item(datagram, sizeof(*header), header->nlmsg_len, payload);
}

struct byte_span rdmaproxy__find_nla(struct byte_span payload, uint16_t type)
{
	struct byte_span found = { 0 };
	struct byte_span value;
	struct nlattr header;

	while (payload.length >= sizeof(header)) {
		memcpy(&header, payload.data, sizeof(header));
		if (!consume_item(&payload, sizeof(header), header.nla_len, &value))
			break;
		if ((header.nla_type & NLA_TYPE_MASK) == type)
			found = value;
	}
	return found;
}

int rdmaproxy__get_nla_integer(struct byte_span payload, uint16_t type, size_t size,
			       uint64_t *value)
{
	const struct byte_span found = rdmaproxy__find_nla(payload, type);

	if (!found.data)
		return 0;
	if (found.length < size)
		return -EINVAL;
	*value = load_integer(found.data, size);
	return 1;
}

bool rdmaproxy__is_nla_string(struct byte_span value, const char *text)
{
	const size_t length = strlen(text);

	return value.data && strnlen((const char *)value.data, value.length) == length &&
	       memcmp(value.data, text, length) == 0;
}

void rdmaproxy__append_nlmsg(struct nlmsg_buffer *buffer, const void *data, size_t length)
{
	buffer->overflow |= length > sizeof(buffer->data) - buffer->length;
	if (buffer->overflow)
		return;
	memcpy(buffer->data + buffer->length, data, length);
	memset(buffer->data + buffer->length + length, 0, NLMSG_ALIGN(length) - length);
	buffer->length += NLMSG_ALIGN(length);
}

void rdmaproxy__trim_nlmsg(struct nlmsg_buffer *buffer, size_t length)
{
	buffer->length = length;
	buffer->overflow = false;
}

size_t rdmaproxy__begin_nlmsg(struct nlmsg_buffer *buffer, const struct nlmsghdr *header)
{
	const size_t start = buffer->length;

	rdmaproxy__append_nlmsg(buffer, header, sizeof(*header));
	return start;
}

void rdmaproxy__end_nlmsg(struct nlmsg_buffer *buffer, size_t start)
{
	if (!buffer->overflow)
		store_integer(buffer->data + start, sizeof(uint32_t), buffer->length - start);
}

size_t rdmaproxy__begin_nla_nest(struct nlmsg_buffer *buffer, uint16_t type)
{
	const size_t start = buffer->length;

	rdmaproxy__append_nlmsg(buffer, &(struct nlattr){ .nla_type = type }, NLA_HDRLEN);
	return start;
}

void rdmaproxy__end_nla_nest(struct nlmsg_buffer *buffer, size_t start)
{
	if (!buffer->overflow)
		store_integer(buffer->data + start, sizeof(uint16_t), buffer->length - start);
}

void rdmaproxy__put_nla(struct nlmsg_buffer *buffer, uint16_t type, const void *data, size_t length)
{
	rdmaproxy__append_nlmsg(buffer, &(struct nlattr){ NLA_HDRLEN + length, type }, NLA_HDRLEN);
	rdmaproxy__append_nlmsg(buffer, data, length);
}

void rdmaproxy__put_nla_integer(struct nlmsg_buffer *buffer, uint16_t type, size_t size,
				uint64_t value)
{
	uint8_t bytes[sizeof(value)];

	store_integer(bytes, size, value);
	rdmaproxy__put_nla(buffer, type, bytes, size);
}
