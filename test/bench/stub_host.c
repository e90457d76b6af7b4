/* SPDX-License-Identifier: MIT */
/* A stub of the host's RDMA nodes, which does as little as a request needs to succeed. */
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_cm.h>

#include "bench.h"
#include "host/filesystem.h"
#include "host/host.h"

static struct {
	_Alignas(64) uint32_t next_handle; /* on a cache line of its own */
} shared;
_Thread_local uint32_t *stub_next_handle = &shared.next_handle;
bool stub_walks_pages;

static void *to_pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

static struct ib_uverbs_attr *find_attr(struct ib_uverbs_ioctl_hdr *request, uint16_t id)
{
	struct ib_uverbs_attr *attr = request->attrs;

	while (attr->attr_id != id)
		attr++;
	return attr;
}

static int handle_command(struct ib_uverbs_ioctl_hdr *request)
{
	const uint64_t command = find_attr(request, UVERBS_ATTR_WRITE_CMD)->data;

	if (command == CMD(REG_MR) && stub_walks_pages) {
		const struct ib_uverbs_reg_mr *region =
			to_pointer(find_attr(request, UVERBS_ATTR_CORE_IN)->data);

		if (madvise(to_pointer(region->start), region->length, MADV_POPULATE_WRITE))
			return -errno;
	}
	if (command == CMD(ALLOC_PD) || command == CMD(REG_MR))
		*(uint32_t *)to_pointer(find_attr(request, UVERBS_ATTR_CORE_OUT)->data) =
			(*stub_next_handle)++;
	return 0;
}

/* A CQ's payload starts with the same two addresses as a QP's. */
static int walk_queue(struct ib_uverbs_ioctl_hdr *request)
{
	const struct mlx5_ib_create_cq *queue =
		to_pointer(find_attr(request, UVERBS_ATTR_UHW_IN)->data);
	const uint64_t page_size = sysconf(_SC_PAGESIZE);

	if (madvise(to_pointer(queue->buf_addr), RING_SIZE, MADV_POPULATE_WRITE) ||
	    madvise(to_pointer(queue->db_addr & -page_size), page_size, MADV_POPULATE_WRITE))
		return -errno;
	return 0;
}

/* The library asks only whether an output was written, so every attribute is marked. */
int rdmaproxy__host_ioctl(int fd, struct ib_uverbs_ioctl_hdr *request)
{
	const bool is_queue =
		request->object_id == UVERBS_OBJECT_CQ || request->object_id == UVERBS_OBJECT_QP;

	(void)fd;
	for (size_t i = 0; i < request->num_attrs; i++)
		request->attrs[i].flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	if (request->object_id == UVERBS_OBJECT_DEVICE)
		return request->method_id == UVERBS_METHOD_INVOKE_WRITE ? handle_command(request)
									: 0;
	if (!is_queue || request->method_id != UVERBS_METHOD_QP_CREATE) {
		--*stub_next_handle;
		return 0;
	}
	if (request->object_id == UVERBS_OBJECT_QP)
		*(uint32_t *)to_pointer(
			find_attr(request, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM)->data) =
			*stub_next_handle;
	find_attr(request, UVERBS_ATTR_CREATE_QP_HANDLE)->data = (*stub_next_handle)++;
	return stub_walks_pages ? walk_queue(request) : 0;
}

/* rdma_cm. Responses start as zeros, which are a valid id and event count. */
ssize_t rdmaproxy__host_write(int fd, const void *data, size_t length)
{
	(void)fd;
	return ((const struct rdma_ucm_cmd_hdr *)data)->cmd == RDMA_USER_CM_CMD_GET_EVENT
		       ? -EAGAIN
		       : (ssize_t)length;
}

ssize_t rdmaproxy__host_read(int fd, void *data, size_t length)
{
	(void)fd, (void)data, (void)length;
	return -EAGAIN;
}

int rdmaproxy__host_open_directory(const char *path)
{
	(void)path;
	return eventfd(0, EFD_CLOEXEC);
}

int rdmaproxy__host_open_node(int directory, const char *name, dev_t number)
{
	(void)directory, (void)name, (void)number;
	return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void rdmaproxy__host_close(int fd)
{
	if (fd >= 0)
		close(fd);
}

bool rdmaproxy__host_is_capable(int capability)
{
	(void)capability;
	return false;
}

int rdmaproxy__host_query_nldev(const void *request, size_t length,
				int (*receive)(void *opaque, const void *data, size_t length),
				void *opaque)
{
	(void)request, (void)length, (void)receive, (void)opaque;
	return -EPROTONOSUPPORT;
}
