/* SPDX-License-Identifier: MIT */
/* Builds uverbs requests without libibverbs. The functions that send one return 0 or an errno. */
#ifndef RAW_H
#define RAW_H

#include "client.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

union method {
	struct ib_uverbs_ioctl_hdr header;
	uint8_t buffer[2 * PAGE_BYTES];
};

void method_init(union method *method, uint16_t object, uint16_t id);

/* Adds a mandatory attribute: a handle or constant, an input, or an output. */
struct ib_uverbs_attr *method_add_attr(union method *method, uint16_t id, uint16_t length,
				       uint64_t data);
struct ib_uverbs_attr *method_add_input(union method *method, uint16_t id, const void *in,
					size_t length);
struct ib_uverbs_attr *method_add_output(union method *method, uint16_t id, void *out,
					 size_t length);

int method_call(int fd, union method *method);

/* A non-extended write() command. In `response`, the driver's bytes follow the core's. */
struct command {
	uint32_t number;
	const void *request;
	size_t request_size;
	void *response;
	size_t response_size, driver_size;
};

/* A command in the wire format of write(). */
struct frame {
	struct ib_uverbs_cmd_hdr header;
	uint64_t body[64];
};

size_t command_encode(const struct command *command, struct frame *frame);
int command_write(int fd, const struct command *command);
int command_invoke(int fd, const struct command *command);

/* Returns the file's count of objects of type `object`, from INFO_HANDLES. */
uint32_t count_handles(int fd, uint16_t object);

#endif
