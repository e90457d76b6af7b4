/* SPDX-License-Identifier: MIT */
/* Connects the request builder to a device node inside the mini-sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>

#include "sandbox_guest.h"

static _Alignas(4096) uint8_t scratch[4096];
static int device_fd = -1;

struct context guest_context = { .scratch = (uintptr_t)scratch,
				 .scratch_view = scratch,
				 .scratch_size = sizeof(scratch) };
uint32_t guest_pd;

/* The request builder calls these two. In a guest they are the system calls themselves. */
int rdmaproxy_ioctl(struct rdmaproxy_file *file, void *task, uint32_t request, uint64_t address)
{
	(void)file, (void)task;
	return ioctl(device_fd, request, address) ? -errno : 0;
}

int64_t rdmaproxy_write(struct rdmaproxy_file *file, void *task, uint64_t address, uint64_t length)
{
	const ssize_t result = write(device_fd, (void *)(uintptr_t)address, length);

	(void)file, (void)task;
	return result < 0 ? -errno : result;
}

void open_guest_device(enum fixture_index index)
{
	struct mlx5_ib_alloc_ucontext_req_v2 mlx5 = { 0 };
	struct request request;
	char path[64];
	int pd;

	snprintf(path, sizeof(path), "/dev/infiniband/uverbs%d", index);
	device_fd = open(path, O_RDWR);
	guest_context.driver_id = index == MLX5 ? RDMA_DRIVER_MLX5 : RDMA_DRIVER_RXE;
	request_init_method(&request, &guest_context, UVERBS_OBJECT_DEVICE,
			    UVERBS_METHOD_GET_CONTEXT);
	request_add_uhw(&request, index == MLX5 ? UHW_IN(mlx5) : NULL);
	CHECK(request_send(&request) == 0 && (pd = alloc_pd(&guest_context)) >= 0);
	guest_pd = pd;
}

uint8_t *map_buffer(size_t length, bool is_touched)
{
	uint8_t *buffer =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(buffer != MAP_FAILED);
	/* This fails only in a kernel without transparent huge pages. */
	madvise(buffer, length, MADV_NOHUGEPAGE);
	return is_touched ? memset(buffer, 1, length) : buffer;
}

int register_buffer(void *address, size_t length)
{
	const int mr = reg_mr(&guest_context, guest_pd, (uintptr_t)address, length, ACCESS_WRITE);

	CHECK(mr >= 0);
	return mr;
}
