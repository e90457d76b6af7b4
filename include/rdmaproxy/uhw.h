/* SPDX-License-Identifier: MIT */
/*
 * The specs that describe a request: its fields, the attributes that carry them, and the vendor's
 * own payload (UHW). One interpreter executes the core's specs and a plug-in's. An attribute or
 * method without a spec is not forwarded. Bytes of a struct that no field covers pass unchanged.
 *
 * Every list ends with an entry whose name is NULL. The macros are optional shorthand.
 */
#ifndef RDMAPROXY_UHW_H
#define RDMAPROXY_UHW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rdmaproxy_call; /* one request in progress: driver.h */

/* Parameters that fields set for hooks. Each has one name on both transports. */
enum rdmaproxy_param {
	RDMAPROXY_PARAM_NONE,
	RDMAPROXY_PARAM_TYPE,     /* of a QP, SRQ, WQ or flow */
	RDMAPROXY_PARAM_FLAGS,    /* create flags; what a rereg changes */
	RDMAPROXY_PARAM_MASK,     /* attr_mask or comp_mask */
	RDMAPROXY_PARAM_ENTRIES,  /* requested of a CQ by create, resize or poll */
	RDMAPROXY_PARAM_RECV_WR,  /* of a QP, SRQ or WQ, as requested */
	RDMAPROXY_PARAM_RECV_SGE, /* likewise */
	RDMAPROXY_PARAM_SEND_WR,
	RDMAPROXY_PARAM_SEND_SGE,
	RDMAPROXY_PARAM_INLINE,
	RDMAPROXY_PARAM_SRQ,        /* present if a QP uses one */
	RDMAPROXY_PARAM_TABLE,      /* present if a QP names an indirection table */
	RDMAPROXY_PARAM_SOURCE_QPN, /* present if a QP sends under another's number */
	RDMAPROXY_PARAM_ADDRESS,    /* of a region, in the guest */
	RDMAPROXY_PARAM_LENGTH,     /* of a region */
	RDMAPROXY_PARAM_IOVA,
	RDMAPROXY_PARAM_ACCESS,   /* enum ib_uverbs_access_flags */
	RDMAPROXY_PARAM_DMABUF,   /* present if the memory is a dma-buf */
	RDMAPROXY_PARAM_SIZE,     /* in a response: the entries that a CQ has */
	RDMAPROXY_PARAM_EVENTS,   /* in a response: the events delivered for a destroyed object */
	RDMAPROXY_PARAM_DRIVER_0, /* these are the plug-in's own */
	RDMAPROXY_PARAM_DRIVER_1,
	RDMAPROXY_PARAM_DRIVER_2,
	RDMAPROXY_PARAM_DRIVER_3,
	RDMAPROXY_PARAM_BUFFER,    /* present if attributes, not the payload, give a queue's ring */
	RDMAPROXY_PARAM_RQ_BUFFER, /* likewise, for the separate rings of a raw packet QP */
	RDMAPROXY_PARAM_SQ_BUFFER,
	RDMAPROXY_PARAM_COUNT
};

enum rdmaproxy_field_kind {
	/* Plain values. They are traced, and stored in the spec's `param` if it has one. */
	RDMAPROXY_VALUE,
	RDMAPROXY_FLAGS, /* a bit outside `mask` is refused with `error` (default: EOPNOTSUPP) */
	RDMAPROXY_GATE,  /* any bit inside `mask` needs the grants in `needs` */
	RDMAPROXY_ZERO,  /* cleared: an address or flags that the host must not act on */

	/* Handles of an object of `type`. The object is locked until the request ends. */
	RDMAPROXY_USE,
	RDMAPROXY_PARENT,  /* and cannot be destroyed before the one being created or changed */
	RDMAPROXY_CHANGE,  /* this request's mirrors and parents replace the object's */
	RDMAPROXY_DESTROY, /* destroyed if the request succeeds */
	RDMAPROXY_CREATE,  /* written by the host; the object owns the mirrors and parents */

	/*
	 * An object's alternate id, for ABIs that use it instead of the handle. `type` is its
	 * uverbs type. A key set by the guest must be unique in the file; an unknown one is refused
	 * with `error` (default: ENOENT).
	 */
	RDMAPROXY_KEY,        /* the key of the object being created */
	RDMAPROXY_KEY_USE,    /* as USE */
	RDMAPROXY_KEY_PARENT, /* as PARENT */
	RDMAPROXY_KEY_OWNER,  /* as USE, and destroying it destroys the new object; one at most */

	/* Descriptors. A negative one passes as -1. */
	RDMAPROXY_EVENT_FILE,     /* an event file of `type` */
	RDMAPROXY_NEW_EVENT_FILE, /* written by the host */
	RDMAPROXY_DMABUF,
	RDMAPROXY_EVENTFD,
	RDMAPROXY_INODE, /* any file, of which only the inode is used */

	/*
	 * Guest addresses, translated once every check has passed. The length comes from the
	 * `length` hook or else from `param`. Except for a REGION, an address or length of 0 passes
	 * as address 0.
	 */
	RDMAPROXY_REGION,     /* pinned: the request states PARAM_LENGTH and PARAM_ACCESS */
	RDMAPROXY_RING,       /* pinned writable, before a guard page; 4 GiB at most */
	RDMAPROXY_RING_BOUND, /* as RING, for an upper bound: pins the part that is mapped */
	RDMAPROXY_DOORBELL, /* one page pinned writable; the record is `mask` bytes (default: 8) */
	RDMAPROXY_INPUT,    /* read by the host during the call; 64 KiB at most */
	RDMAPROXY_OUTPUT,   /* written by the host during the call; likewise */

	/* A value whose bits outside `mask` are cleared, because the host ignores them. */
	RDMAPROXY_MASK,

	/*
	 * The `addr` of a struct ib_uverbs_buffer_desc; use the macros below. A virtual address is
	 * pinned writable, as a RING of the stated length or, if `mask` is not 0, as a DOORBELL. A
	 * dma-buf is imported. The field sets its `param`.
	 */
	RDMAPROXY_BUFFER_DESC
};

enum {
	RDMAPROXY_ANY_TYPE = 0xffff,
	RDMAPROXY_BUFFER_DESC_SIZE = 32,
	RDMAPROXY_BUFFER_DESC_ADDR_OFFSET = 16
};

/* One integer in a buffer. In an output, only values, KEY and the two kinds the host writes. */
struct rdmaproxy_field {
	const char *name;
	uint16_t offset;
	uint8_t size;   /* 1, 2, 4 or 8 */
	uint8_t kind;   /* enum rdmaproxy_field_kind */
	uint8_t param;  /* enum rdmaproxy_param */
	uint8_t error;  /* a positive errno */
	uint16_t type;  /* a uverbs object id, or RDMAPROXY_ANY_TYPE */
	uint16_t needs; /* enum rdmaproxy_allow */

	/* The bytes mean something else while `when` is false, and pass unchanged. */
	bool is_union;
	uint64_t mask;

	/*
	 * Returns whether the host will use the field; NULL means always. If not, an address is
	 * cleared and a handle is invalidated. For an address, `call` has every parameter;
	 * otherwise those of earlier fields of the buffer, and in a payload all of the core's.
	 */
	bool (*when)(const struct rdmaproxy_call *call);

	/* For an address: returns the number of bytes that the driver accesses there. */
	uint64_t (*length)(const struct rdmaproxy_call *call);
};

/* How an ioctl attribute carries its bytes. */
enum rdmaproxy_attr_form {
	RDMAPROXY_ATTR_IN,    /* PTR_IN, constants and flags */
	RDMAPROXY_ATTR_OUT,   /* PTR_OUT */
	RDMAPROXY_ATTR_ENUM,  /* ENUM_IN: as IN, with an element id that passes unchanged */
	RDMAPROXY_ATTR_WORD,  /* IDR, FD and RAW_FD: eight bytes, with a length of 0 */
	RDMAPROXY_ATTR_ARRAY, /* IDRS_ARRAY: the one field applies to every four bytes */
};

enum rdmaproxy_attr_flag {
	RDMAPROXY_REQUIRED = 1 << 0,
	RDMAPROXY_EXTENSIBLE = 1 << 1 /* may exceed `size`: an input with zeros, an output freely */
};

enum {
	RDMAPROXY_ANY_SIZE = 0xffff
};

struct rdmaproxy_attr {
	const char *name;
	uint16_t id;
	uint8_t form;  /* enum rdmaproxy_attr_form */
	uint8_t flags; /* enum rdmaproxy_attr_flag */
	uint16_t min_size;
	uint16_t size;  /* or RDMAPROXY_ANY_SIZE, where fields lie within min_size */
	uint16_t needs; /* enum rdmaproxy_allow, if the attribute is present */
	const struct rdmaproxy_field *fields;
};

enum {
	RDMAPROXY_MAX_PAYLOAD = 256
};

/*
 * One layout of a verb's UHW input. A shorter payload than min_size is refused, missing bytes
 * read as zero, and bytes past `size` must be zero. min_size must cover all that the driver reads
 * whatever length was stated, and must not end inside an address.
 */
struct rdmaproxy_payload {
	const char *name;
	uint16_t min_size;
	uint16_t size;
	uint16_t needs; /* enum rdmaproxy_allow */

	/* The first layout whose `when` is NULL or true is used. If there is none: EINVAL. */
	bool (*when)(const struct rdmaproxy_call *call);
	const struct rdmaproxy_field *fields;
};

/* Lists as compound literals. */
#define RDMAPROXY_FIELDS(...) ((const struct rdmaproxy_field[]){ __VA_ARGS__, { .name = NULL } })
#define RDMAPROXY_ATTRS(...) ((const struct rdmaproxy_attr[]){ __VA_ARGS__, { .name = NULL } })
#define RDMAPROXY_PAYLOADS(...) \
	((const struct rdmaproxy_payload[]){ __VA_ARGS__, { .name = NULL } })

/* The size of a struct up to and including a member. */
#define RDMAPROXY_END(tag, member) \
	(offsetof(struct tag, member) + sizeof(((struct tag *)0)->member))

/* A member of a UAPI struct. The rest is its kind, then any other designated initializers. */
#define RDMAPROXY_FIELD(tag, member, ...)                                      \
	{                                                                      \
		.name = #member, .offset = offsetof(struct tag, member),       \
		.size = sizeof(((struct tag *)0)->member), .kind = __VA_ARGS__ \
	}

/* A layout that is a whole struct. The rest is its min_size, then any other initializers. */
#define RDMAPROXY_PAYLOAD(tag, ...)                                               \
	{                                                                         \
		.name = #tag, .size = sizeof(struct tag), .min_size = __VA_ARGS__ \
	}

/* The `payloads` of a verb that has one layout. */
#define RDMAPROXY_LAYOUT(tag, min_size_, fields_) \
	RDMAPROXY_PAYLOADS(RDMAPROXY_PAYLOAD(tag, min_size_, .fields = (fields_)))

/* Attributes that are a single field. The rest is as for RDMAPROXY_FIELD. */
#define RDMAPROXY_SCALAR(name_, id_, form_, flags_, min_size_, max_size, ...)         \
	{                                                                             \
		.name = (name_), .id = (id_), .form = (form_), .flags = (flags_),     \
		.min_size = (min_size_), .size = (max_size),                          \
		.fields = RDMAPROXY_FIELDS(                                           \
			{ .name = (name_), .size = (max_size), .kind = __VA_ARGS__ }) \
	}
#define RDMAPROXY_WORD(name, id, flags, ...) \
	RDMAPROXY_SCALAR(name, id, RDMAPROXY_ATTR_WORD, flags, 8, 8, __VA_ARGS__)
#define RDMAPROXY_IN(name, id, flags, bytes, ...) \
	RDMAPROXY_SCALAR(name, id, RDMAPROXY_ATTR_IN, flags, bytes, bytes, __VA_ARGS__)
#define RDMAPROXY_OUT(name, id, flags, bytes, ...) \
	RDMAPROXY_SCALAR(name, id, RDMAPROXY_ATTR_OUT, flags, bytes, bytes, __VA_ARGS__)

/* The kernel's FLAGS_IN: four or eight bytes, and EINVAL for a bit outside `known`. */
#define RDMAPROXY_FLAGS_IN(name, id, flags, known, param_)                          \
	RDMAPROXY_SCALAR(name, id, RDMAPROXY_ATTR_IN, flags, 4, 8, RDMAPROXY_FLAGS, \
			 .mask = (known), .error = EINVAL, .param = (param_))

/* An attribute that is a buffer. The rest is its maximum size, then any other initializers. */
#define RDMAPROXY_BUFFER(name_, id_, form_, flags_, min_size_, ...)               \
	{                                                                         \
		.name = (name_), .id = (id_), .form = (form_), .flags = (flags_), \
		.min_size = (min_size_), .size = __VA_ARGS__                      \
	}

/* An attribute that is a struct ib_uverbs_buffer_desc. The rest is initializers of its field. */
#define RDMAPROXY_DESC_ATTR(name_, id, flags, ...)                                                 \
	RDMAPROXY_BUFFER(name_, id, RDMAPROXY_ATTR_IN, (flags) | RDMAPROXY_EXTENSIBLE,             \
			 RDMAPROXY_BUFFER_DESC_SIZE, RDMAPROXY_BUFFER_DESC_SIZE,                   \
			 .fields = RDMAPROXY_FIELDS({ .name = (name_),                             \
						      .offset = RDMAPROXY_BUFFER_DESC_ADDR_OFFSET, \
						      .size = 8,                                   \
						      .kind = RDMAPROXY_BUFFER_DESC,               \
						      __VA_ARGS__ }))
#define RDMAPROXY_BUFFER_DESC_ATTR(name, id, flags) RDMAPROXY_DESC_ATTR(name, id, flags, .mask = 0)
#define RDMAPROXY_DOORBELL_DESC_ATTR(name, id, flags) \
	RDMAPROXY_DESC_ATTR(name, id, flags, .mask = 8)

#ifdef __cplusplus
}
#endif

#endif
