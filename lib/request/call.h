/* SPDX-License-Identifier: MIT */
/*
 * One request in progress. A protocol decodes it into arguments, each a buffer with an attribute
 * spec, and then runs these steps: copy in, check, translate, its own forward, parse the outputs,
 * copy out, commit, end. A failure skips to the end, which releases whatever was not committed.
 */
#ifndef REQUEST_CALL_H
#define REQUEST_CALL_H

#include "object/object.h"
#include "request/field_kind.h"
#include "request/registry.h"

enum {
	MAX_ARGS = MAX_METHOD_ATTRS + 2, /* with UHW_IN and UHW_OUT */
	MAX_ADDRESSES = 8,
	PARAM_SCRATCH_NOTE = RDMAPROXY_PARAM_COUNT, /* the note of a request that has no object */
	MAX_IDENTITIES = 2,
	STAGING_ALIGNMENT = 8,
	INLINE_STAGING_SIZE = 4096 /* on the stack; a larger request continues on the heap */
};

/* The library's copy of one buffer of the request or its response. */
struct arg {
	const struct rdmaproxy_attr *spec;
	const struct rdmaproxy_field *fields; /* spec->fields, unless the protocol selects others */
	uint8_t *bytes;         /* aligned, and zero-padded to the spec's size and to 8 */
	uint64_t guest_address; /* of an output */
	uint32_t length;        /* as the guest stated it */
	bool is_written;        /* set by the protocol on an output to copy out */
	uint16_t index;         /* for the protocol's use */
};

/* A field spec, and the address of its value in staging. */
struct field_ref {
	const struct rdmaproxy_field *field;
	uint8_t *bytes;
};

/* A resource that rdmaproxy__end_call() releases. */
struct cleanup_entry {
	struct cleanup_entry *next;
	enum cleanup_kind {
		CLEANUP_NONE,
		CLEANUP_READ_LOCK,
		CLEANUP_FILE,
		CLEANUP_DESCRIPTOR,
		CLEANUP_STAGING_BLOCK
	} kind;
	union {
		struct object_slot *slot;
		struct rdmaproxy_file *file;
		int fd;
	};
};

struct rdmaproxy_call {
	struct rdmaproxy *proxy;
	struct rdmaproxy_file *file;
	struct object_table *table;
	void *task;
	uint8_t *staging; /* the next free byte */
	size_t staging_left;
	const struct rdmaproxy_extension *extension; /* of a uverbs request, once selected */

	/* The members from here to `params` start as zero. */
	const char *name;        /* of the command, once it is known */
	const char *error_field; /* the field or attribute that caused a refusal */
	const uint8_t *payload;  /* UHW_IN */
	struct cleanup_entry *cleanup_list;
	struct pinned_range *pins;
	struct driver_memory *driver_memory;
	struct object *target;      /* the object that the request creates, changes or destroys */
	struct object *used_object; /* the first that it locks for reading */
	const struct rdmaproxy_field *new_handle_field; /* NULL unless the host writes a handle */
	const struct rdmaproxy_field *new_file_field;   /* NULL unless it writes a descriptor */
	uint32_t param_mask;                            /* a bit for each param that is set */
	int override_errno; /* set by a `done` hook to fail a request that the host completed */
	uint16_t trace_length;
	uint8_t operation; /* on `target`: RDMAPROXY_CREATE, _CHANGE or _DESTROY; otherwise 0 */
	uint8_t rings;     /* enum rdmaproxy_rings */
	uint8_t statistics_type; /* of a uverbs request */
	uint8_t parent_count;
	uint8_t arg_count;
	uint8_t span_count;
	uint8_t address_count;
	uint8_t identity_count;
	bool is_charged;  /* a hook has called rdmaproxy_call_charge() */
	bool needs_retry; /* a callback has returned RDMAPROXY_RETRY */
	bool is_traced;
	bool is_quiet;       /* a refusal is logged only when tracing */
	bool starts_results; /* the next traced value is the first of the results */

	/* The rest is initialized only as far as the members above say. */
	uint64_t params[PARAM_SCRATCH_NOTE + 1];
	struct object_slot *target_slot;
	struct object *owner; /* from a RDMAPROXY_KEY_OWNER field */
	uint8_t *new_handle;
	uint8_t *new_file;
	void *hook_data; /* passed from a core method's check hook to its other hooks */
	struct object_slot *parents[MAX_PARENTS]; /* locked, and moved to `target` by the commit */
	struct arg args[MAX_ARGS];
	struct rdmaproxy_span spans[MAX_ARGS + MAX_ADDRESSES + 1]; /* for the next guest copy */
	struct field_ref addresses[MAX_ADDRESSES];
	struct field_ref identities[MAX_IDENTITIES]; /* the new object's alternate id and inode */
	struct rdmaproxy_reason reason;              /* empty unless the library refuses */
	char trace[LOG_LINE_SIZE];
	_Alignas(16) uint8_t inline_staging[INLINE_STAGING_SIZE];
};

/* call.c */

static inline void rdmaproxy__begin_call(struct rdmaproxy_call *call, struct rdmaproxy_file *file,
					 struct object_table *table, void *task)
{
	const size_t zero_start = offsetof(struct rdmaproxy_call, name);

	zero_small((uint8_t *)call + zero_start,
		   offsetof(struct rdmaproxy_call, params) - zero_start);
	call->proxy = file->proxy;
	call->file = file;
	call->table = table;
	call->task = task;
	call->staging = call->inline_staging;
	call->staging_left = sizeof(call->inline_staging);
	call->is_traced = rdmaproxy__is_log_enabled(file->proxy, RDMAPROXY_LOG_TRACE);
	call->reason.text[0] = '\0';
}

void rdmaproxy__release_call_resources(struct rdmaproxy_call *call);
COLD int64_t rdmaproxy__log_call(const struct rdmaproxy_call *call, int64_t result);

/* Releases what was not committed, and logs the request. Returns `result`, or RDMAPROXY_RETRY. */
static inline int64_t rdmaproxy__end_call(struct rdmaproxy_call *call, int64_t result)
{
	if (call->operation | call->parent_count | (uintptr_t)call->cleanup_list |
	    (uintptr_t)call->pins | (uintptr_t)call->driver_memory)
		rdmaproxy__release_call_resources(call);
	return UNLIKELY(result < 0 || call->is_traced || call->reason.text[0])
		       ? rdmaproxy__log_call(call, result)
		       : result;
}

/* Sets the reason for a refusal, which makes `error` count as one. Returns `error`. */
#define rdmaproxy__refuse(call, error, ...) \
	rdmaproxy__set_reason(&(call)->reason, error, __VA_ARGS__)

/* The same, and names the field or attribute that caused it. */
#define rdmaproxy__refuse_field(call, name, error, ...) \
	((call)->error_field = (name), rdmaproxy__refuse(call, error, __VA_ARGS__))

static inline bool rdmaproxy__is_refused(const struct rdmaproxy_call *call)
{
	return call->reason.text[0];
}

COLD int rdmaproxy__grow_staging(struct rdmaproxy_call *call, size_t size);

/* Returns aligned memory that lasts until the end of the call, or NULL after a refusal. */
static inline void *rdmaproxy__alloc_staging(struct rdmaproxy_call *call, size_t size)
{
	size = align_up(size, STAGING_ALIGNMENT);
	if (UNLIKELY(size > call->staging_left) && rdmaproxy__grow_staging(call, size))
		return NULL;
	call->staging += size;
	call->staging_left -= size;
	return call->staging - size;
}

/* Returns a CLEANUP_NONE entry for the caller to fill in, or NULL after a refusal. */
static inline struct cleanup_entry *rdmaproxy__add_cleanup(struct rdmaproxy_call *call)
{
	struct cleanup_entry *entry = rdmaproxy__alloc_staging(call, sizeof(*entry));

	if (entry) {
		entry->next = call->cleanup_list;
		entry->kind = CLEANUP_NONE;
		call->cleanup_list = entry;
	}
	return entry;
}

/*
 * The last step before the host: runs the prepare_reply callback, with `extra_output` as one more
 * range unless it is empty. Returns RDMAPROXY_RETRY if any callback of this call has.
 */
int rdmaproxy__prepare_reply(struct rdmaproxy_call *call, struct rdmaproxy_span extra_output,
			     uint32_t flags);

/* Returns the argument with attribute `id`, or NULL if the request has none. */
static inline struct arg *rdmaproxy__find_arg(const struct rdmaproxy_call *call, uint16_t id)
{
	for (const struct arg *arg = call->args; arg < call->args + call->arg_count; arg++)
		if (arg->spec->id == id)
			return (struct arg *)arg;
	return NULL;
}

/* check.c */

/*
 * Runs the field specs of `count` arguments: checks values and sets params, locks objects,
 * translates descriptors, and allocates the object of a create. Addresses and identities are
 * deferred to rdmaproxy__translate_fields().
 */
int rdmaproxy__check_args(struct rdmaproxy_call *call, const struct arg *args, size_t count);

/* Refuses an input that has a nonzero byte past `known_size`. */
int rdmaproxy__check_unknown_bytes(struct rdmaproxy_call *call, const struct arg *arg,
				   size_t known_size);

/* Runs one field spec, for a hook that has found the field in a trailing array. */
int rdmaproxy__check_field(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
			   uint8_t *bytes);

/* Sets params and the alternate id from an output that the host has written. */
int rdmaproxy__parse_output(struct rdmaproxy_call *call, const struct arg *arg);

/* translate.c */

/* Gives a new object its identities, then pins or stages each address and rewrites it. */
int rdmaproxy__translate_fields(struct rdmaproxy_call *call);

/* Checks RDMAPROXY_PARAM_ACCESS as ib_check_mr_access() does, and refuses on-demand paging. */
int rdmaproxy__check_access(struct rdmaproxy_call *call);

/* Returns whether these access flags let the device write, as ib_access_writable() does. */
bool rdmaproxy__is_access_writable(uint64_t access);

/* commit.c */

/* After a create, reads the new handle and reserves its slot. On failure, undo the create. */
int rdmaproxy__reserve_new_handle(struct rdmaproxy_call *call);

/* Updates the object table to match what the host has done. */
void rdmaproxy__commit_call(struct rdmaproxy_call *call);

/* trace.c: each appends "name=value" to the request's line. */

COLD void rdmaproxy__trace_field(struct rdmaproxy_call *call, const struct rdmaproxy_field *field,
				 uint64_t value);
COLD void rdmaproxy__trace_number(struct rdmaproxy_call *call, const char *name, int64_t value);
COLD void rdmaproxy__trace_text(struct rdmaproxy_call *call, const char *name, const char *text);

static inline bool rdmaproxy__has_param(const struct rdmaproxy_call *call, unsigned int param)
{
	return call->param_mask & 1U << param;
}

/* Returns 0 for a param that is not set. */
static inline uint64_t rdmaproxy__get_param(const struct rdmaproxy_call *call, unsigned int param)
{
	return rdmaproxy__has_param(call, param) ? call->params[param] : 0;
}

static inline void rdmaproxy__set_param(struct rdmaproxy_call *call, unsigned int param,
					uint64_t value)
{
	call->params[param] = value;
	call->param_mask |= 1U << param;
}

#endif
