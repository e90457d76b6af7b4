/* SPDX-License-Identifier: MIT */
/* Netlink framing: a bounded reader and writer. A datagram is a sequence of messages, and a message
 * is a struct nlmsghdr followed by attributes. Each starts with its length and is padded to 4
 * bytes. */
#ifndef UTIL_NLMSG_H
#define UTIL_NLMSG_H

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include <rdmaproxy/netlink.h>

#include "util/util.h"

#define NLDEV_TYPE(command) RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command)

/* Attributes that are newer than Linux 6.1's headers. */
enum {
	NLDEV_PRIVILEGED_QKEY_MODE = 96,
	NLDEV_DRIVER_DETAILS = 97,
	NLDEV_NAME_ASSIGN_TYPE = 101,
	NLDEV_MONITOR_MODE = 103
};

/* Bytes at any alignment. */
struct byte_span {
	const uint8_t *data;
	size_t length;
};

/* Removes the next message from `datagram`. Returns false at its end, or if it is malformed. */
bool rdmaproxy__next_nlmsg(struct byte_span *datagram, struct nlmsghdr *header,
			   struct byte_span *payload);

/* Returns the value of the last attribute of `type`. Its `data` is NULL if there is none. */
struct byte_span rdmaproxy__find_nla(struct byte_span payload, uint16_t type);

/* Returns 1, 0 if the attribute is absent (*value is unchanged), or -EINVAL if it is too short. */
int rdmaproxy__get_nla_integer(struct byte_span payload, uint16_t type, size_t size,
			       uint64_t *value);

/* Returns whether the string attribute `value` equals `text`. */
bool rdmaproxy__is_nla_string(struct byte_span value, const char *text);

/* One datagram. A write that does not fit sets `overflow`, so a caller checks once, at the end. */
struct nlmsg_buffer {
	uint8_t data[RDMAPROXY_NETLINK_MAX_REPLY];
	size_t length;
	bool overflow;
};

void rdmaproxy__append_nlmsg(struct nlmsg_buffer *buffer, const void *data, size_t length);

/* Truncates the datagram to `length` bytes, and clears `overflow`. */
void rdmaproxy__trim_nlmsg(struct nlmsg_buffer *buffer, size_t length);

/* Each begin function returns the `start` offset that the matching end function takes. */
size_t rdmaproxy__begin_nlmsg(struct nlmsg_buffer *buffer, const struct nlmsghdr *header);
void rdmaproxy__end_nlmsg(struct nlmsg_buffer *buffer, size_t start);
size_t rdmaproxy__begin_nla_nest(struct nlmsg_buffer *buffer, uint16_t type);
void rdmaproxy__end_nla_nest(struct nlmsg_buffer *buffer, size_t start);

void rdmaproxy__put_nla(struct nlmsg_buffer *buffer, uint16_t type, const void *data,
			size_t length);
void rdmaproxy__put_nla_integer(struct nlmsg_buffer *buffer, uint16_t type, size_t size,
				uint64_t value);

static inline void put_u8(struct nlmsg_buffer *buffer, uint16_t type, uint8_t value)
{
	rdmaproxy__put_nla(buffer, type, &value, sizeof(value));
}

static inline void put_u32(struct nlmsg_buffer *buffer, uint16_t type, uint32_t value)
{
	rdmaproxy__put_nla(buffer, type, &value, sizeof(value));
}

static inline void put_u64(struct nlmsg_buffer *buffer, uint16_t type, uint64_t value)
{
	rdmaproxy__put_nla(buffer, type, &value, sizeof(value));
}

static inline void put_string(struct nlmsg_buffer *buffer, uint16_t type, const char *text)
{
	rdmaproxy__put_nla(buffer, type, text, strlen(text) + 1);
}

#endif
