/* SPDX-License-Identifier: MIT */
/* The internals of the fake kernel's uverbs: its objects, its list of the ABI, and one call. */
#ifndef FAKES_FAKE_KERNEL_H
#define FAKES_FAKE_KERNEL_H

#include "fakes/fake_internal.h"

enum {
	MAX_PINS = 4,
	ANY_OBJECT = 0xffff,
	WHOLE_BUFFER = 0xffff,
	GROUPS = 256
};

struct kernel_object {
	uint16_t type;
	uint32_t handle;
	uint32_t number; /* never reused: its QPN, CQN, key and so on */
	uint64_t cookie;
	uint32_t users;
	struct kernel_object **parents;
	size_t parent_count;
	struct fake_range pins[MAX_PINS];
	size_t pin_count;
	struct event_file *channel; /* these two are references */
	struct event_file *async;
	uint32_t delivered[2]; /* completion and async events */

	uint32_t subtype;
	uint32_t access;      /* of an MR */
	uint64_t iova;        /* likewise */
	uint64_t length;      /* of an MR; the entries of a CQ */
	bool is_queue;        /* an irdma MR that holds a queue, and that no queue uses yet */
	uint32_t queue_count; /* the queues that live in such an MR */
	struct kernel_object *queue_mr;
	struct ib_uverbs_query_qp_resp qp;
	uint32_t group_count;
	uint8_t (*groups)[16 + sizeof(uint16_t)];
};

struct kernel_context {
	struct guest *guest;
	enum fixture_index device;
	uint32_t driver_id;
	bool has_context;
	bool is_removed;
	bool is_closed;
	uint64_t negotiated; /* the driver's own */
	struct kernel_object **objects;
	uint32_t object_capacity;
	uint32_t first_free; /* no lower handle is */
	LIST_HEAD(, event_file) event_files;
	struct event_file *default_async;
	LIST_ENTRY(kernel_context) link;
};

/* What a field or an attribute is to the kernel. */
enum role {
	ROLE_END,
	ROLE_IN,  /* a plain value or buffer */
	ROLE_OUT, /* `arg` bytes; they start with the object's number, or else with `value` */
	ROLE_USE, /* the handles: `arg` is the type */
	ROLE_PARENT,
	ROLE_PARENTS, /* an array of them */
	ROLE_TARGET,  /* the object that the handler works on */
	ROLE_DESTROY,
	ROLE_NEW,
	ROLE_FILE, /* event files: `arg` is the type */
	ROLE_NEW_FILE,
	ROLE_DMABUF,
	ROLE_EVENTFD,
	ROLE_INODE
};

/* The values that handlers look at. */
enum value {
	NO_VALUE,
	TYPE,
	FLAGS,
	COOKIE,
	ENTRIES,
	SEND_WR,
	RECV_WR,
	RECV_SGE,
	SRQ,
	TABLE,
	SOURCE_QPN,
	ADDRESS,
	LENGTH,
	IOVA,
	ACCESS,
	DMABUF,
	PORT,
	INDEX,
	VALUE_COUNT
};

struct abi_field {
	uint8_t role;
	uint8_t value;
	uint16_t arg;
	uint16_t offset; /* in a write command: in the response for what the kernel writes */
	uint8_t size;
};

struct kernel_call {
	struct kernel_context *context;
	struct fake_request *request;
	struct kernel_object *object; /* new, target or to be destroyed */
	enum role operation;
	uint16_t new_file_type; /* 0 for none */
	uint8_t *new_file_at;
	uint8_t new_file_size;
	struct kernel_object changes; /* collects parents, pins and event files */
	uint32_t value_mask;
	uint64_t values[VALUE_COUNT];
	struct buffer in, out, uhw_in, uhw_out;
};

/* A method's attributes are listed in the order of their ids, from `first`. */
struct abi_method {
	uint32_t driver_id; /* 0 for the core; a driver's entry may add to a core method */
	uint16_t object;
	uint16_t method;
	uint16_t first;
	bool has_uhw;
	uint32_t needs; /* enum rdmaproxy_allow */
	int (*run)(struct kernel_call *call);
	const struct abi_field *attrs;
};

struct abi_command {
	uint32_t command;
	uint16_t in_size;
	uint16_t out_size;
	int (*run)(struct kernel_call *call);
	const struct abi_field *fields;
};

/* fake_abi.c. Each ends with an entry that has no list. */
extern const struct abi_method abi_methods[];
extern const struct abi_command abi_commands[];

/* fake_context.c */

struct kernel_object *object_new(struct kernel_context *context, uint16_t type);
int object_find(struct kernel_context *context, uint64_t handle, uint16_t type,
		struct kernel_object **object);
void object_add_parent(struct kernel_object *object, struct kernel_object *parent);

/* Drops the parents, pins and event files. */
void object_clear(struct kernel_context *context, struct kernel_object *object);
void object_free(struct kernel_context *context, struct kernel_object *object);

/* fake_events.c */

int event_file_new(struct kernel_context *context, uint16_t type);

/* Takes a reference. Fails with -EBADF unless the context created the file, with this type. */
int event_file_find(struct kernel_context *context, int64_t number, uint16_t type,
		    struct event_file **found);
struct event_file *event_file_get(struct event_file *file);

/* Drops a reference, and the object's undelivered events. Both may be NULL. */
void event_file_put(struct event_file *file, const struct kernel_object *object);
void event_file_queue(struct event_file *file, struct kernel_object *object, struct buffer record);

/* The context has been closed or removed. */
void shut_down_event_files(struct kernel_context *context);
void fake_fd_queue(struct fake_fd *fd, struct buffer record);

/* fake_uverbs.c */

static inline bool has_value(const struct kernel_call *call, enum value value)
{
	return call->value_mask & 1U << value;
}

void set_value(struct kernel_call *call, enum value value, uint64_t number);
void require_grant(const struct kernel_call *call, uint32_t allow, const char *what);
int add_parent(struct kernel_call *call, uint64_t handle, uint16_t type);
int add_parents(struct kernel_call *call, struct buffer handles, uint16_t type);
int add_pin(struct kernel_call *call, uint64_t address, uint64_t length, uint32_t flags);

/* Writes as much of a response as fits in `out`. */
void copy_response(struct buffer out, const void *data, size_t size);

/* fake_verbs.c: the core's handlers. */

/* Pins ADDRESS and LENGTH, unless they are part of a dma-buf. */
int pin_region(struct kernel_call *call, uint32_t access);

int run_get_context(struct kernel_call *call);
int run_query_device(struct kernel_call *call);
int run_query_port(struct kernel_call *call);
int run_query_gid_entry(struct kernel_call *call);
int run_query_gid_table(struct kernel_call *call);
int run_info_handles(struct kernel_call *call);
int run_reg_mr(struct kernel_call *call);
int run_rereg_mr(struct kernel_call *call);
int run_query_mr(struct kernel_call *call);
int run_create_cq(struct kernel_call *call);
int run_resize_cq(struct kernel_call *call);
int run_create_qp_method(struct kernel_call *call);
int run_create_qp_command(struct kernel_call *call);
int run_open_qp(struct kernel_call *call);
int run_modify_qp(struct kernel_call *call);
int run_query_qp(struct kernel_call *call);
int run_multicast(struct kernel_call *call);
int run_create_srq(struct kernel_call *call);
int run_modify_srq(struct kernel_call *call);
int run_create_wq(struct kernel_call *call);
int run_create_table(struct kernel_call *call);
int run_create_flow(struct kernel_call *call);
int run_destroy_queue(struct kernel_call *call);
int run_post(struct kernel_call *call);
int run_poll_cq(struct kernel_call *call);

/* fake_drivers.c: what each driver does with its payloads. Any of these may be NULL. */

struct driver_model {
	int (*get_context)(struct kernel_call *call);
	int (*reg_mr)(struct kernel_call *call);
	int (*create_cq)(struct kernel_call *call);
	int (*resize_cq)(struct kernel_call *call);
	int (*create_qp)(struct kernel_call *call);
	int (*create_srq)(struct kernel_call *call);
	int (*modify_srq)(struct kernel_call *call);
	int (*create_wq)(struct kernel_call *call);
	int (*create_flow)(struct kernel_call *call);
	int (*poll_cq)(struct kernel_call *call);
	uint64_t data_path; /* a bit for each such write command that it has */
};

const struct driver_model *get_driver_model(uint32_t driver_id);

/* Swaps the object's first pin with the call's. */
void swap_first_pin(struct kernel_call *call);

int run_create_comp_cntr(struct kernel_call *call);
int run_devx_umem(struct kernel_call *call);
int run_devx_other(struct kernel_call *call);

#endif
