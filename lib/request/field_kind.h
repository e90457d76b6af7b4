/* SPDX-License-Identifier: MIT */
/* The properties of each enum rdmaproxy_field_kind. No code depends on the order of that enum. */
#ifndef REQUEST_FIELD_KIND_H
#define REQUEST_FIELD_KIND_H

#include <rdmaproxy/uhw.h>

#include "util/util.h"

enum field_property {
	FIELD_IS_KNOWN = 1 << 0,
	FIELD_IS_PLAIN = 1 << 1,     /* forwarded unchanged, so it may overlap another field */
	FIELD_IS_REFERENCE = 1 << 2, /* names something: an object, a file or memory */
	FIELD_IS_ADDRESS = 1 << 3,
	FIELD_IS_PINNED = 1 << 4,
	FIELD_NEEDS_LENGTH = 1 << 5,
	FIELD_IS_DESCRIPTOR = 1 << 6,
	FIELD_IS_SET_BY_HOST = 1 << 7,
	FIELD_MAY_BE_OUTPUT = 1 << 8,
	FIELD_IS_BITMASK = 1 << 9,
	FIELD_IS_UNTRACED = 1 << 10
};

/* Linux 7.2's struct ib_uverbs_buffer_desc. */
struct buffer_desc {
	uint32_t type;
	int32_t fd;
	uint32_t flags;
	uint32_t optional_flags;
	uint64_t addr;
	uint64_t length;
};

enum buffer_desc_type {
	BUFFER_TYPE_DMABUF,
	BUFFER_TYPE_VA
};

/* `addr_bytes` is the value of a RDMAPROXY_BUFFER_DESC field, in staging. */
static inline struct buffer_desc *rdmaproxy__get_buffer_desc(uint8_t *addr_bytes)
{
	return (void *)(addr_bytes - offsetof(struct buffer_desc, addr));
}

/* Returns the enum field_property bits of `kind`, or 0 if it is unknown. */
static inline uint32_t rdmaproxy__get_kind_properties(uint8_t kind)
{
	enum {
		PLAIN = FIELD_IS_KNOWN | FIELD_IS_PLAIN,
		REFERENCE = FIELD_IS_KNOWN | FIELD_IS_REFERENCE,
		DESCRIPTOR = REFERENCE | FIELD_IS_DESCRIPTOR,
		ADDRESS = REFERENCE | FIELD_IS_ADDRESS,
		SET_BY_HOST = FIELD_IS_SET_BY_HOST | FIELD_MAY_BE_OUTPUT | FIELD_IS_UNTRACED
	};
	static const uint16_t properties[] = {
		[RDMAPROXY_VALUE] = PLAIN | FIELD_MAY_BE_OUTPUT,
		[RDMAPROXY_FLAGS] = PLAIN | FIELD_IS_BITMASK,
		[RDMAPROXY_GATE] = PLAIN | FIELD_IS_BITMASK,
		[RDMAPROXY_ZERO] = FIELD_IS_KNOWN | FIELD_IS_UNTRACED,
		[RDMAPROXY_USE] = REFERENCE,
		[RDMAPROXY_PARENT] = REFERENCE,
		[RDMAPROXY_CHANGE] = REFERENCE,
		[RDMAPROXY_DESTROY] = REFERENCE,
		[RDMAPROXY_CREATE] = REFERENCE | SET_BY_HOST,
		[RDMAPROXY_KEY] = PLAIN | FIELD_IS_REFERENCE | FIELD_MAY_BE_OUTPUT,
		[RDMAPROXY_KEY_USE] = REFERENCE,
		[RDMAPROXY_KEY_PARENT] = REFERENCE,
		[RDMAPROXY_KEY_OWNER] = REFERENCE,
		[RDMAPROXY_EVENT_FILE] = DESCRIPTOR,
		[RDMAPROXY_NEW_EVENT_FILE] = DESCRIPTOR | SET_BY_HOST,
		[RDMAPROXY_DMABUF] = DESCRIPTOR,
		[RDMAPROXY_EVENTFD] = DESCRIPTOR,
		[RDMAPROXY_INODE] = DESCRIPTOR,
		[RDMAPROXY_REGION] = ADDRESS | FIELD_IS_PINNED,
		[RDMAPROXY_RING] = ADDRESS | FIELD_IS_PINNED | FIELD_NEEDS_LENGTH,
		[RDMAPROXY_RING_BOUND] = ADDRESS | FIELD_IS_PINNED | FIELD_NEEDS_LENGTH,
		[RDMAPROXY_DOORBELL] = ADDRESS | FIELD_IS_PINNED,
		[RDMAPROXY_INPUT] = ADDRESS | FIELD_NEEDS_LENGTH,
		[RDMAPROXY_OUTPUT] = ADDRESS | FIELD_NEEDS_LENGTH,
		[RDMAPROXY_MASK] = FIELD_IS_KNOWN | FIELD_IS_BITMASK,
		[RDMAPROXY_BUFFER_DESC] = ADDRESS | FIELD_IS_PINNED,
	};

	return kind < ARRAY_SIZE(properties) ? properties[kind] : 0;
}

/* Returns whether `field` has any of `properties`. */
static inline bool rdmaproxy__has_property(const struct rdmaproxy_field *field, uint32_t properties)
{
	return rdmaproxy__get_kind_properties(field->kind) & properties;
}

#endif
