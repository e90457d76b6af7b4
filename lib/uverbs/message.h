/* SPDX-License-Identifier: MIT */
/* Builds and sends one RDMA_VERBS_IOCTL to the host. */
#ifndef UVERBS_MESSAGE_H
#define UVERBS_MESSAGE_H

#include "uverbs/uverbs.h"

union ioctl_message {
	struct ib_uverbs_ioctl_hdr header;
	uint8_t buffer[sizeof(struct ib_uverbs_ioctl_hdr) +
		       (MAX_ARGS + 1) * sizeof(struct ib_uverbs_attr)];
};

static inline void begin_message(union ioctl_message *message, const struct rdmaproxy_file *file,
				 uint16_t object_id, uint16_t method_id)
{
	message->header = (struct ib_uverbs_ioctl_hdr){ .object_id = object_id,
							.method_id = method_id,
							.driver_id = file->device->driver.id };
}

/* Each is mandatory, since a kernel that skipped one might interpret the others differently. */
static inline struct ib_uverbs_attr *append_attr(union ioctl_message *message, uint16_t id,
						 uint16_t length, uint64_t data)
{
	struct ib_uverbs_attr *attr = &message->header.attrs[message->header.num_attrs++];

	*attr = (struct ib_uverbs_attr){
		.attr_id = id, .len = length, .flags = UVERBS_ATTR_F_MANDATORY, .data = data
	};
	return attr;
}

/* Write commands travel inside INVOKE_WRITE, which takes each buffer as a separate attribute. */
static inline void begin_command(union ioctl_message *message, const struct rdmaproxy_file *file,
				 uint32_t command)
{
	begin_message(message, file, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
	append_attr(message, UVERBS_ATTR_WRITE_CMD, sizeof(uint64_t), command);
}

static inline void begin_spec(union ioctl_message *message, const struct rdmaproxy_file *file,
			      const struct rdmaproxy_method *method)
{
	if (method->object == WRITE_COMMAND)
		begin_command(message, file, method->method);
	else if (method->object == WRITE_EX_COMMAND)
		begin_command(message, file, IB_USER_VERBS_CMD_FLAG_EXTENDED | method->method);
	else
		begin_message(message, file, method->object, method->method);
}

/* The buffer at `bytes` must have at least 8 bytes, whatever `length` is. */
static inline struct ib_uverbs_attr *append_input(union ioctl_message *message, uint16_t id,
						  const void *bytes, uint16_t length)
{
	return append_attr(message, id, length,
			   length <= sizeof(uint64_t) ? load_integer(bytes, sizeof(uint64_t))
						      : (uintptr_t)bytes);
}

static inline struct ib_uverbs_attr *append_output(union ioctl_message *message, uint16_t id,
						   void *bytes, uint16_t length)
{
	return append_attr(message, id, length, (uintptr_t)bytes);
}

static inline int send_message(union ioctl_message *message, const struct rdmaproxy_file *file)
{
	message->header.length =
		sizeof(message->header) + message->header.num_attrs * sizeof(struct ib_uverbs_attr);
	return rdmaproxy__host_ioctl(file->host_fd, &message->header);
}

#endif
