/* SPDX-License-Identifier: MIT */
/* A simulated guest kernel with one process. It prefetches as the real driver's syscall.c does. */
#ifndef SIM_GUEST_H
#define SIM_GUEST_H

#include "sim_vmm.h"
#include "support/request.h"

/* Guest RAM. A user address from SIM_READ_ONLY to SIM_USER_END is its own physical address. */
enum sim_layout {
	SIM_STATUS_WORD = 0x2000,
	SIM_EVENT_BUFFER = 0x3000,
	SIM_CALL_BUFFERS = 0x100000, /* a request and a response for each of SIM_SLOT_COUNT */
	SIM_CHUNKS = 0x400000,
	SIM_READ_ONLY = 0x800000,
	SIM_STACK = 0x810000,
	SIM_HEAP = 0x820000,
	SIM_USER_END = 0x1000000 /* the rest of RAM is seen only from SIM_SCATTERED on */
};

/* Here the process sees the rest of RAM in runs of `run_size` bytes, in reverse order. */
#define SIM_SCATTERED (UINT64_C(1) << 40)

enum {
	SIM_SLOT_COUNT = 4, /* calls that can be in flight */
	SIM_MAX_PINS = 8192,
	SIM_MAX_FILES = 1024 /* a descriptor is its own handle */
};

struct sim_guest {
	struct sim_vmm vmm;
	uint64_t run_size;

	/* Optional. Sees each request before it is sent, and may change it. */
	void (*edit_request)(struct vrdma_request *request, size_t *length);

	uint64_t round_trip_count;
	size_t pin_count;
	bool is_pinned[SIM_MAX_PINS];
	bool is_open[SIM_MAX_FILES];
	uint64_t next_chunk;
	size_t request_length;
	uint32_t response_length;
};

extern struct sim_guest sim;

/* Launches the backend, with `sim.vmm` as the caller has set it, and starts a session. */
void sim_boot(void);

/* Starts the queues and a session, with no file open and nothing pinned. */
void sim_start_session(void);

struct vrdma_request *sim_get_request(size_t slot);
struct vrdma_response *sim_get_response(size_t slot);

/* Posts the request of a slot. It is not kicked. */
void sim_post_call(size_t slot, size_t request_length, size_t response_size);

/* Builds a request in slot 0, or sends that and returns its result. */
void sim_begin_call(enum vrdma_opcode opcode, uint32_t handle, uint64_t first, uint64_t second,
		    uint64_t third);
void sim_set_data(const void *data, size_t length);
int64_t sim_send_call(void);

/* Both of those, for a call without data. */
int64_t sim_run_call(enum vrdma_opcode opcode, uint32_t handle, uint64_t first, uint64_t second,
		     uint64_t third);

/* Builds the first attempt of an ioctl(), write() or read() in slot 0. */
void sim_begin_syscall(enum vrdma_opcode opcode, uint32_t fd, uint64_t address, uint64_t argument);
int64_t sim_run_syscall(enum vrdma_opcode opcode, uint32_t fd, uint64_t address, uint64_t argument);

/* Opens a node. The context's `file` is the descriptor, which sim_get_fd() gives back. */
struct context sim_open_node(const char *name, uint32_t driver_id);
uint32_t sim_get_fd(const struct context *context);

/* Posts the event buffer, and waits until the backend fills it. */
const struct vrdma_event *sim_wait_for_event(void);

/* The physical address of a page that the process has mapped. */
uint64_t sim_translate_address(uint64_t address);

#endif
