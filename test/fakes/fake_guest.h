/* SPDX-License-Identifier: MIT */
/*
 * A guest and its embedder: shared-memory RAM behind a page table, a descriptor table, and the
 * library's callbacks, which check every reply for sandbox addresses and uninitialized bytes.
 */
#ifndef FAKES_FAKE_GUEST_H
#define FAKES_FAKE_GUEST_H

#include <sys/queue.h>

#include "fakes/fake.h"
#include "support/fixture.h"
#include "support/request.h"

enum {
	GUEST_BASE = 0x10000000, /* nothing of this process lies there */
	GUEST_PAGES = 16384,
	GUEST_SCRATCH = 40 * PAGE,
	GUEST_FIRST_FD = 5000, /* above every host descriptor, so that the two cannot be confused */
	GUEST_FDS = 256,
	GUEST_TASKS = 8,
	GUEST_FIRST_PID = 100, /* task N has id N + 1 and pid GUEST_FIRST_PID + N */
	GUEST_LOG_SIZE = 16384
};

/* Page attributes. With none of these, pages are writable and contiguous, given by address. */
enum guest_memory {
	MEMORY_SCATTERED = 1 << 0, /* no page follows its neighbour in RAM */
	MEMORY_BY_FD = 1 << 1,     /* the pin callback gives a descriptor and an offset */
	MEMORY_MIXED = 1 << 2,     /* it does so for every second page */
	MEMORY_READ_ONLY = 1 << 3,
	MEMORY_HOLE = 1 << 4
};

enum guest_fd_kind {
	GUEST_FD_CLOSED,
	GUEST_FD_RDMA,
	GUEST_FD_PLAIN,
	GUEST_FD_DMABUF,
	GUEST_FD_EVENTFD
};

/* The library's `task`. Each has scratch memory of its own. */
struct task {
	struct guest *guest;
	uint64_t scratch;
	uint8_t *scratch_view;
	bool has_exited; /* task_pid no longer finds it */
};

struct guest_counts {
	uint64_t copies_in;
	uint64_t copies_out;
	uint64_t pins; /* cumulative */
	uint64_t live_pins;
	uint64_t live_bytes;
	uint64_t live_inodes; /* identified, and not yet released */
	uint64_t maps;
	uint64_t replaced; /* calls of replace_mappings */
	uint64_t lines[RDMAPROXY_LOG_TRACE + 1];
};

struct guest {
	/* Edit these before guest_start(). They begin with every plug-in, callback and log line. */
	struct rdmaproxy_config config;
	struct rdmaproxy_callbacks callbacks;

	struct rdmaproxy *proxy;
	struct rdmaproxy_reason reason;
	struct task *task; /* the first */
	struct guest_counts counts;
	struct rdmaproxy_mapping last_mapping;

	/* The test leaves pages pinned on purpose, so guest_free() does not count them. */
	bool allows_leaked_pins;

	/* If set, these run with no lock held: after each copy_in, and before each pin. */
	void (*on_copy_in)(struct guest *guest);
	void (*on_pin)(struct guest *guest);

	/* The other members are private to the fakes. */
	char directory[32];
	int ram_fd;
	uint8_t *ram;
	struct guest_page *pages;
	uint32_t page_count;
	uint64_t host_descriptors;
	LIST_HEAD(, guest_pin) pins;
	struct task tasks[GUEST_TASKS];
	struct guest_fd {
		enum guest_fd_kind kind;
		struct rdmaproxy_file *file;
		uint64_t inode;
	} fds[GUEST_FDS];
	bool skips_leak_checks; /* it has itself sent bytes that look uninitialized, or like a
			  sandbox address */
	size_t log_length;
	char log[GUEST_LOG_SIZE];
	LIST_ENTRY(guest) link;
};

struct guest *guest_new(void);

/* Creates the instance. Returns what rdmaproxy_create() does; guest->reason has the message. */
int guest_start(struct guest *guest, const struct rdmaproxy_snapshot *snapshot);

/*
 * Closes the descriptors, destroys the instance, and requires that no pin, mirror, host object,
 * host descriptor or quota charge remains.
 */
void guest_free(struct guest *guest);

/* Task number `index`, for a thread of its own. */
struct task *guest_get_task(struct guest *guest, uint32_t index);

/* Memory. A new range is zeroed, and has a hole on each side. */
uint64_t guest_alloc(struct guest *guest, uint64_t length, uint32_t memory);

/* Changes how existing pages behave. MEMORY_SCATTERED has no effect here. */
void guest_protect(struct guest *guest, uint64_t address, uint64_t length, uint32_t memory);

/* These ignore MEMORY_READ_ONLY, and abort at a hole. */
void guest_poke(struct guest *guest, uint64_t address, const void *data, size_t length);
void guest_peek(struct guest *guest, uint64_t address, void *data, size_t length);

/* Descriptors. Those that create one return its number or a negative errno. */
int guest_open(struct guest *guest, const char *node);
int guest_install(struct guest *guest, struct rdmaproxy_file *file); /* takes the reference */
int guest_create_fd(struct guest *guest, enum guest_fd_kind kind, uint64_t inode);
void guest_close(struct guest *guest, int32_t fd);

/* The file behind a descriptor, borrowed; NULL if there is none. */
struct rdmaproxy_file *guest_get_file(struct guest *guest, int32_t fd);

/* read() and write(), through the first task's scratch memory. */
int64_t guest_read(struct guest *guest, int32_t fd, void *data, size_t length);
int64_t guest_write(struct guest *guest, int32_t fd, const void *data, size_t length);

/* What the verbs need to use an open device from a task. It sends nothing. */
struct context guest_make_context(struct task *task, int32_t fd, uint32_t driver_id,
				  enum transport transport);

/* Whether a line since guest_clear_log() contains `text`. The log is cleared when it is full. */
bool guest_log_contains(struct guest *guest, const char *text);
void guest_clear_log(struct guest *guest);

#endif
