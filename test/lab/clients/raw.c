/* SPDX-License-Identifier: MIT */
/* Encodes and sends uverbs methods and commands. */
#include "raw.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

void method_init(union method *method, uint16_t object, uint16_t id)
{
	memset(method, 0, sizeof(*method));
	method->header.length = sizeof(method->header);
	method->header.object_id = object;
	method->header.method_id = id;
	method->header.driver_id = RDMA_DRIVER_RXE;
}

struct ib_uverbs_attr *method_add_attr(union method *method, uint16_t id, uint16_t length,
				       uint64_t data)
{
	struct ib_uverbs_attr *attr = &method->header.attrs[method->header.num_attrs++];

	method->header.length += sizeof(*attr);
	*attr = (struct ib_uverbs_attr){
		.attr_id = id,
		.len = length,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
	return attr;
}

struct ib_uverbs_attr *method_add_input(union method *method, uint16_t id, const void *in,
					size_t length)
{
	uint64_t inlined = 0;

	if (length > sizeof(inlined))
		return method_add_attr(method, id, length, (uintptr_t)in);
	memcpy(&inlined, in, length);
	return method_add_attr(method, id, length, inlined);
}

struct ib_uverbs_attr *method_add_output(union method *method, uint16_t id, void *out,
					 size_t length)
{
	return method_add_attr(method, id, length, (uintptr_t)out);
}

int method_call(int fd, union method *method)
{
	return ioctl(fd, RDMA_VERBS_IOCTL, method) ? errno : 0;
}

size_t command_encode(const struct command *command, struct frame *frame)
{
	size_t size = sizeof(frame->header) + command->request_size;

	*frame = (struct frame){
		.header.command = command->number,
		.header.in_words = size / sizeof(uint32_t),
		.header.out_words =
			(command->response_size + command->driver_size) / sizeof(uint32_t),
	};
	memcpy(frame->body, command->request, command->request_size);
	if (command->response)
		frame->body[0] = (uintptr_t)command->response;
	return size;
}

int command_write(int fd, const struct command *command)
{
	struct frame frame;
	size_t size = command_encode(command, &frame);
	ssize_t written = write(fd, &frame, size);

	CHECK(written < 0 || (size_t)written == size);
	return written < 0 ? errno : 0;
}

int command_invoke(int fd, const struct command *command)
{
	uint8_t *response = command->response;
	union method method;

	method_init(&method, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE);
	method_add_attr(&method, UVERBS_ATTR_WRITE_CMD, sizeof(uint64_t), command->number);
	if (command->request_size)
		method_add_input(&method, UVERBS_ATTR_CORE_IN, command->request,
				 command->request_size);
	if (command->response_size)
		method_add_output(&method, UVERBS_ATTR_CORE_OUT, response, command->response_size);
	if (command->driver_size)
		method_add_output(&method, UVERBS_ATTR_UHW_OUT, response + command->response_size,
				  command->driver_size);
	return method_call(fd, &method);
}

uint32_t count_handles(int fd, uint16_t object)
{
	uint32_t handles[64], count = 0;
	union method method;

	method_init(&method, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES);
	method_add_attr(&method, UVERBS_ATTR_INFO_OBJECT_ID, sizeof(uint64_t), object);
	method_add_output(&method, UVERBS_ATTR_INFO_TOTAL_HANDLES, &count, sizeof(count));
	method_add_output(&method, UVERBS_ATTR_INFO_HANDLES_LIST, handles, sizeof(handles));
	CHECK(!method_call(fd, &method));
	return count;
}
