/* SPDX-License-Identifier: MIT */
/*
 * Providers do not expose their ring addresses, so this file interposes ioctl() and write() and
 * records every word that they send. It also emulates three things that the lab lacks:
 *
 * - An older kernel, so that libibverbs creates queues through another transport: set
 *   $LAB_TRANSPORT to "invoke" for INVOKE_WRITE, or to "write" for write().
 * - A newer provider: $LAB_CONTEXT_BIT is the number of a bit to set in the GET_CONTEXT payload.
 * - A DMA heap, on any file: an allocation returns a udmabuf.
 */
#include "pin_check.h"

#include <linux/dma-heap.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MAX_WORDS = 1 << 14,
	MAX_PAYLOAD = 512,
};

static uint64_t words[MAX_WORDS];
static size_t word_count;

uint64_t get_recorded_word(size_t age)
{
	return age < word_count && age < MAX_WORDS ? words[(word_count - 1 - age) % MAX_WORDS] : 0;
}

void clear_recorded_words(void)
{
	word_count = 0;
}

static void record_words(const void *bytes, size_t length)
{
	for (size_t offset = 0; length <= MAX_PAYLOAD && offset + sizeof(uint64_t) <= length;
	     offset += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, (const char *)bytes + offset, sizeof(word));
		if (word >= PAGE_BYTES)
			words[word_count++ % MAX_WORDS] = word;
	}
}

void record_address(const void *address)
{
	record_words(&address, sizeof(address));
}

static void set_context_bit(struct ib_uverbs_attr *payload)
{
	const char *text = getenv("LAB_CONTEXT_BIT");
	uint8_t *bytes = payload->len <= sizeof(payload->data)
				 ? (uint8_t *)&payload->data
				 : (uint8_t *)(uintptr_t)payload->data;

	if (!text)
		return;
	const size_t bit = strtoul(text, NULL, 10);

	CHECK(bit / 8 < payload->len);
	bytes[bit / 8] |= 1 << bit % 8;
}

static bool is_method_disabled(const struct ib_uverbs_ioctl_hdr *header)
{
	const char *transport = getenv("LAB_TRANSPORT");

	if (!transport)
		return false;
	switch (header->object_id) {
	case UVERBS_OBJECT_CQ:
	case UVERBS_OBJECT_QP:
	case UVERBS_OBJECT_SRQ:
	case UVERBS_OBJECT_WQ:
		return true;
	case UVERBS_OBJECT_DEVICE:
		return header->method_id == UVERBS_METHOD_INVOKE_WRITE &&
		       strcmp(transport, "write") == 0;
	default:
		return false;
	}
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;

	va_start(arguments, request);
	void *argument = va_arg(arguments, void *);
	va_end(arguments);

	struct dma_heap_allocation_data *allocation = argument;
	struct ib_uverbs_ioctl_hdr *header = argument;

	if (request == DMA_HEAP_IOCTL_ALLOC) {
		allocation->fd = create_dmabuf(allocation->len, NULL);
		return 0;
	}
	if (request == RDMA_VERBS_IOCTL && is_method_disabled(header)) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	for (size_t i = 0; request == RDMA_VERBS_IOCTL && i < header->num_attrs; i++) {
		struct ib_uverbs_attr *attr = &header->attrs[i];

		if (header->object_id == UVERBS_OBJECT_DEVICE &&
		    header->method_id == UVERBS_METHOD_GET_CONTEXT &&
		    attr->attr_id == UVERBS_ATTR_UHW_IN)
			set_context_bit(attr);
		if (attr->len <= sizeof(attr->data))
			record_words(&attr->data, sizeof(attr->data));
		else
			record_words((const void *)(uintptr_t)attr->data, attr->len);
	}
	return (int)syscall(SYS_ioctl, fd, request, argument);
}

ssize_t write(int fd, const void *buf, size_t n)
{
	record_words(buf, n);
	return syscall(SYS_write, fd, buf, n);
}
