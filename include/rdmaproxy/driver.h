/* SPDX-License-Identifier: MIT */
/*
 * The Driver API, for plug-in authors. A plug-in is one constant struct rdmaproxy_driver: specs
 * (uhw.h) for what the vendor adds to the core verbs, and for its own methods. Hooks are for what a
 * spec cannot express. They run on many threads at once, and keep state only in the object and file
 * notes below. In every hook and function, @call is the request in progress, valid until the hook
 * returns.
 */
#ifndef RDMAPROXY_DRIVER_H
#define RDMAPROXY_DRIVER_H

#include <errno.h>

#include <rdmaproxy/rdmaproxy.h>
#include <rdmaproxy/uhw.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The core verbs that a vendor can extend, over either transport: ioctl() or write(). */
enum rdmaproxy_verb {
	RDMAPROXY_VERB_NONE,
	RDMAPROXY_VERB_GET_CONTEXT,
	RDMAPROXY_VERB_QUERY_CONTEXT,
	RDMAPROXY_VERB_QUERY_DEVICE,
	RDMAPROXY_VERB_ALLOC_PD,
	RDMAPROXY_VERB_CREATE_AH,
	RDMAPROXY_VERB_REG_MR,
	RDMAPROXY_VERB_REREG_MR,
	RDMAPROXY_VERB_REG_DMABUF_MR,
	RDMAPROXY_VERB_ALLOC_MW,
	RDMAPROXY_VERB_CREATE_CQ,
	RDMAPROXY_VERB_RESIZE_CQ,
	RDMAPROXY_VERB_CREATE_QP,
	RDMAPROXY_VERB_MODIFY_QP,
	RDMAPROXY_VERB_CREATE_SRQ,
	RDMAPROXY_VERB_MODIFY_SRQ,
	RDMAPROXY_VERB_CREATE_WQ,
	RDMAPROXY_VERB_MODIFY_WQ,
	RDMAPROXY_VERB_CREATE_TABLE,
	RDMAPROXY_VERB_CREATE_FLOW,
	RDMAPROXY_VERB_ALLOC_DM,

	/* The data path. These are refused unless the plug-in has an extension for them. */
	RDMAPROXY_VERB_POST_SEND,
	RDMAPROXY_VERB_POLL_CQ,
	RDMAPROXY_VERB_NOTIFY_CQ,

	/* Without an extension for this, the device reports no completion counters. */
	RDMAPROXY_VERB_CREATE_COMP_CNTR,
	RDMAPROXY_VERB_COUNT
};

/* What a vendor adds to a core verb. Without one, the verb's payload must be empty or zero. */
struct rdmaproxy_extension {
	enum rdmaproxy_verb verb;
	const struct rdmaproxy_payload *payloads;
	const struct rdmaproxy_field *response; /* in UHW_OUT, if the guest's buffer has them */
	const struct rdmaproxy_attr *attrs;     /* added to the verb's ioctl method */

	/**
	 * Validates a request, after every spec has passed and before any address is translated.
	 *
	 * @returns 0, or the result of rdmaproxy_call_refuse().
	 */
	int (*check)(struct rdmaproxy_call *call);

	/* Runs after the host has succeeded, before the reply is copied to the guest. */
	void (*done)(struct rdmaproxy_call *call);

	/*
	 * The maximum size that the driver writes to UHW_OUT, whatever length the guest stated. The
	 * library's buffer is at least this long. Default: RDMAPROXY_DEFAULT_RESPONSE_SIZE.
	 */
	uint16_t response_size;
};

enum {
	RDMAPROXY_DEFAULT_RESPONSE_SIZE = 520
};

/*
 * An ioctl method. A plug-in's are refused until the file has a context. Each type of object that
 * a plug-in creates needs a method that destroys it and has no required input but the handle: the
 * library sends it when the file closes.
 */
struct rdmaproxy_method {
	const char *name;
	uint16_t object;
	uint16_t method;
	uint16_t needs; /* enum rdmaproxy_allow */
	bool has_uhw; /* takes UHW_IN and UHW_OUT; for a plug-in's method the input must be zero */
	uint8_t verb; /* for the core's methods: enum rdmaproxy_verb */
	const struct rdmaproxy_attr *attrs;
	int (*check)(struct rdmaproxy_call *call); /* as in struct rdmaproxy_extension */
	void (*done)(struct rdmaproxy_call *call); /* likewise */

	/* If set, the method is refused on purpose, for this reason. */
	const char *refused;
	uint8_t error; /* its positive errno; default: EPROTONOSUPPORT, as for an absent method */

	/**
	 * Releases what `check` acquired. Runs at the end of each request whose `check` succeeded.
	 *
	 * @host_succeeded: whether the host executed the request
	 */
	void (*cleanup)(struct rdmaproxy_call *call, bool host_succeeded);

	/**
	 * For the core's methods only: replaces the step that sends the request to the host.
	 *
	 * @returns 0, or a negative errno for the guest.
	 */
	int (*forward)(struct rdmaproxy_call *call);
};

struct rdmaproxy_driver {
	size_t size;      /* sizeof(struct rdmaproxy_driver); it grows only at the end */
	const char *name; /* the kernel driver's */
	uint32_t id;      /* enum rdma_driver_id */
	uint32_t abi;     /* the driver's ABI version; a device with another is refused */
	const struct rdmaproxy_extension *extensions;  /* ends with RDMAPROXY_VERB_NONE */
	const struct rdmaproxy_method *const *methods; /* lists, ending with NULL; may be NULL */

	/**
	 * Validates a guest's mmap(). If NULL, only the kernel validates it.
	 *
	 * @mapping: the guest's arguments
	 * @page_size: the host's, in bytes
	 * @allow: the guest's grants
	 *
	 * @returns 0, or a negative errno that refuses the mapping.
	 */
	int (*check_mmap)(const struct rdmaproxy_mapping *mapping, size_t page_size,
			  uint32_t allow);

	/**
	 * Classifies a mapping whose offset no hook has passed to rdmaproxy_call_add_mmap_offset().
	 *
	 * @mapping: the guest's arguments
	 * @page_size: the host's, in bytes
	 *
	 * @returns an enum rdmaproxy_memory_type, or a negative errno that refuses the mapping.
	 */
	int (*get_memory_type)(const struct rdmaproxy_mapping *mapping, size_t page_size);

	/**
	 * Runs before an object is destroyed, by the guest or at a close or revocation, for a
	 * driver whose destroy would otherwise leak a resource.
	 *
	 * @file: the object's file, for rdmaproxy_send_command()
	 * @type: its uverbs object id
	 * @handle: its host handle
	 * @note: its object note
	 *
	 * @returns 0, or a negative errno that fails the destroy.
	 */
	int (*prepare_destroy)(struct rdmaproxy_file *file, uint16_t type, uint32_t handle,
			       uint64_t note);
};

/**
 * Sends a write command to the host, unvalidated. Valid only inside a prepare_destroy hook.
 *
 * @file: the hook's argument
 * @command: an IB_USER_VERBS_CMD_* number
 * @in: the command's struct
 * @in_size: its size in bytes; at least 8
 * @out: receives the response; may be NULL
 * @out_size: its size in bytes
 *
 * @returns 0, or the host's negative errno.
 */
int rdmaproxy_send_command(struct rdmaproxy_file *file, uint32_t command, const void *in,
			   uint16_t in_size, void *out, uint16_t out_size);

/* A driver's `methods`, from one list or more. */
#define RDMAPROXY_METHOD_LISTS(...) ((const struct rdmaproxy_method *const[]){ __VA_ARGS__, NULL })

/* The kernel's roundup_pow_of_two(), for ring lengths. `count` is at most 2^63. */
static inline uint64_t rdmaproxy_power_of_two(uint64_t count)
{
	return count <= 1 ? 1 : UINT64_C(2) << (63 - __builtin_clzll(count - 1));
}

/**
 * Tests whether a field of the request has set a parameter.
 *
 * @param: the parameter
 */
bool rdmaproxy_call_has(const struct rdmaproxy_call *call, enum rdmaproxy_param param);

/**
 * Reads a parameter.
 *
 * @param: the parameter
 *
 * @returns its value, or 0 if no field has set it.
 */
uint64_t rdmaproxy_call_param(const struct rdmaproxy_call *call, enum rdmaproxy_param param);

/**
 * Gets the UHW input.
 *
 * @returns the library's copy: aligned, and padded with zeros to RDMAPROXY_MAX_PAYLOAD bytes.
 */
const void *rdmaproxy_call_payload(const struct rdmaproxy_call *call);

/**
 * Gets an attribute, including UHW_IN and UHW_OUT. A `done` hook may modify an output.
 *
 * @id: the attribute's id
 * @length: receives its size in bytes, or 0 if it is absent
 *
 * @returns the library's copy, or NULL if the attribute is absent.
 */
void *rdmaproxy_call_attr(const struct rdmaproxy_call *call, uint16_t id, size_t *length);

/**
 * Record why a request is refused, for the embedder's log.
 *
 * @error: the negative errno for the guest
 * @reason, @format: the message, copied. Name the field, its value and the limit.
 *
 * @returns `error`, for the hook to return.
 */
int rdmaproxy_call_refuse(struct rdmaproxy_call *call, int error, const char *reason);
__attribute__((format(printf, 3, 4))) int
rdmaproxy_call_refusef(struct rdmaproxy_call *call, int error, const char *format, ...);

/**
 * Require grants. The quiet form is for features that clients routinely probe: it logs a missing
 * grant only in a trace.
 *
 * @allow: enum rdmaproxy_allow bits
 *
 * @returns 0 if the guest has them all; otherwise a negative errno, for the hook to return.
 */
int rdmaproxy_call_need(struct rdmaproxy_call *call, uint32_t allow);
int rdmaproxy_call_need_quietly(struct rdmaproxy_call *call, uint32_t allow);

/**
 * Tests for grants, without refusing the request.
 *
 * @allow: enum rdmaproxy_allow bits
 *
 * @returns whether the guest has them all.
 */
bool rdmaproxy_call_has_grant(const struct rdmaproxy_call *call, uint32_t allow);

/**
 * Test whether the host would find a capability on the calling thread, so that the guest would
 * inherit it. The second also counts a capability that the sandbox may have over its network
 * namespace alone.
 *
 * @capability: a CAP_* number
 */
bool rdmaproxy_sandbox_is_capable(int capability);
bool rdmaproxy_call_is_capable(const struct rdmaproxy_call *call, int capability);

/**
 * For a `check` hook: charges host kernel memory, which the driver will allocate for the object
 * being created or modified, to RDMAPROXY_QUOTA_PINNED. The charges of one request add up. A
 * successful modification replaces the object's earlier charge. The charge lasts until the object
 * is destroyed and every mapping of its mmap offsets has ended.
 *
 * @bytes: the size of one allocation; rounded up to whole pages
 *
 * @returns 0, or -ENOMEM for the hook to return.
 */
int rdmaproxy_call_charge(struct rdmaproxy_call *call, uint64_t bytes);

enum {
	RDMAPROXY_MAX_MMAP_OFFSETS = 4 /* in one request */
};

/**
 * For a `done` hook: records an offset that the driver has returned for the guest to map. The
 * record belongs to the object being created or charged, and otherwise to the file. If it cannot be
 * stored, the request fails with ENOMEM.
 *
 * @offset: as the guest will pass it to mmap()
 * @type: the memory type of the mapping
 */
void rdmaproxy_call_add_mmap_offset(struct rdmaproxy_call *call, uint64_t offset,
				    enum rdmaproxy_memory_type type);

/**
 * Gets the object note: one word of driver data, initially 0, that is stored with an object. It is
 * that of the object being created, changed or destroyed, or else of the first object that the
 * request uses, as MODIFY_QP does. Requests that only use an object can run concurrently, so access
 * its note atomically in them.
 *
 * @returns the note, never NULL. A request with no object gets a word that lasts until it ends.
 */
uint64_t *rdmaproxy_call_object_note(struct rdmaproxy_call *call);

/**
 * For a `check` hook: sets the key of the object being created, as a RDMAPROXY_KEY field does.
 *
 * @key: a value that is unique in the file, and not UINT64_MAX
 *
 * @returns 0, or -EINVAL or -ENOMEM for the hook to return.
 */
int rdmaproxy_call_set_key(struct rdmaproxy_call *call, uint64_t key);

enum {
	RDMAPROXY_FILE_NOTES = 4
};

/**
 * Read and write a file note: a word of driver data, initially 0, that is stored with the open
 * device, such as the features that its context negotiated.
 *
 * @index: less than RDMAPROXY_FILE_NOTES. Any other index logs an error; reading it returns 0, and
 *   writing it fails the request with EINVAL.
 * @value: the word to store
 */
uint64_t rdmaproxy_call_file_note(const struct rdmaproxy_call *call, uint32_t index);
void rdmaproxy_call_set_file_note(struct rdmaproxy_call *call, uint32_t index, uint64_t value);

/* The rings that the host has pinned after a change such as a resize. Doorbells always remain. */
enum rdmaproxy_rings {
	RDMAPROXY_RINGS_NEW,   /* the default: the request's rings, if it has any */
	RDMAPROXY_RINGS_OLD,   /* the previous rings; the host ignored the request's */
	RDMAPROXY_RINGS_BOTH,  /* both sets, until a later change reports RDMAPROXY_RINGS_SETTLE */
	RDMAPROXY_RINGS_SETTLE /* the host has released the previous rings */
};

/**
 * For a `done` hook: states which rings must stay pinned. If the driver's destroy does not release
 * both sets, make it release the previous one in prepare_destroy.
 *
 * @rings: the rings that the host uses now
 */
void rdmaproxy_call_keep_rings(struct rdmaproxy_call *call, enum rdmaproxy_rings rings);

#ifdef __cplusplus
}
#endif

#endif
