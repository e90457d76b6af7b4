/* SPDX-License-Identifier: MIT */
/*
 * Builds uverbs requests in guest memory, for any of the three transports, as libibverbs does. It
 * needs only the library's public header, so the benchmark uses it too.
 */
#ifndef SUPPORT_REQUEST_H
#define SUPPORT_REQUEST_H

#include <stdbool.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <rdmaproxy/rdmaproxy.h>

#include "support/newer_abi.h"

#define CMD(name) ((uint32_t)IB_USER_VERBS_CMD_##name)
#define EX_CMD(name) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##name)

enum transport {
	TRANSPORT_METHOD, /* the ioctl method where a verb has one, and otherwise: */
	TRANSPORT_INVOKE, /* the write command inside INVOKE_WRITE */
	TRANSPORT_WRITE,  /* the write command by write() */
	TRANSPORT_COUNT
};

/* One thread's use of an open device. Another thread needs its own task and scratch memory. */
struct context {
	struct rdmaproxy_file *file;
	void *task;
	uint32_t driver_id;
	enum transport transport;
	int32_t async_fd; /* 0 until there is one */

	/* Guest memory for the request in progress, and where this process sees it. */
	uint64_t scratch;
	uint8_t *scratch_view;
	size_t scratch_size;
};

/* A buffer of the caller's. An output is initialized from it, and copied back after the call. */
struct buffer {
	void *data;
	size_t size;
};

#define BUFFER(object) ((struct buffer){ &(object), sizeof(object) })
#define NO_BUFFER ((struct buffer){ NULL, 0 })

/* The vendor's payloads. As a parameter, NULL means none. */
struct uhw {
	struct buffer in;
	struct buffer out;
};

#define UHW(in, out) (&(struct uhw){ BUFFER(in), BUFFER(out) })
#define UHW_IN(in) (&(struct uhw){ BUFFER(in), NO_BUFFER })
#define UHW_OUT(out) (&(struct uhw){ NO_BUFFER, BUFFER(out) })

enum {
	REQUEST_MAX_ATTRS = 32
};

/* A request in the context's scratch memory. Tests may edit it before it is sent. */
struct request {
	const struct context *context;
	struct ib_uverbs_ioctl_hdr *ioctl; /* one of these two is NULL */
	struct ib_uverbs_cmd_hdr *write;
	uint64_t address; /* the system call's arguments */
	uint64_t length;
	size_t used;
	size_t output_count;
	struct request_output {
		struct buffer caller;
		const void *view;
	} outputs[REQUEST_MAX_ATTRS];
};

/* Starts an ioctl method. */
void request_init_method(struct request *request, const struct context *context, uint16_t object,
			 uint16_t method);

/* Each adds a mandatory attribute and returns it. A new handle or descriptor is in its `data`. */
struct ib_uverbs_attr *request_add_word(struct request *request, uint16_t id, int64_t handle_or_fd);
struct ib_uverbs_attr *request_add_input(struct request *request, uint16_t id, struct buffer in);
struct ib_uverbs_attr *request_add_u32(struct request *request, uint16_t id, uint32_t value);
struct ib_uverbs_attr *request_add_u64(struct request *request, uint16_t id, uint64_t value);
struct ib_uverbs_attr *request_add_output(struct request *request, uint16_t id, struct buffer out);
void request_add_uhw(struct request *request, const struct uhw *uhw);

/* Builds a whole write command, by write() or INVOKE_WRITE according to context->transport. */
void request_init_command(struct request *request, const struct context *context, uint32_t command,
			  struct buffer in, struct buffer out, const struct uhw *uhw);

/* Makes the system call, and copies the outputs back. Returns 0 or a negative errno. */
int request_send(struct request *request);

/* request_init_command(), then request_send(). */
int send_command(const struct context *context, uint32_t command, struct buffer in,
		 struct buffer out, const struct uhw *uhw);

#endif
