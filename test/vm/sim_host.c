/* SPDX-License-Identifier: MIT */
/* Each __wrap_ function replaces the one of that name, by the linker's --wrap option. */
#include "sim_host.h"

#include <errno.h>
#include <rdma/mlx5-abi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
int __wrap_rdmaproxy__host_ioctl(int fd, struct ib_uverbs_ioctl_hdr *request);
ssize_t __wrap_rdmaproxy__host_read(int fd, void *data, size_t length);
__typeof__(rdmaproxy_ioctl) __wrap_rdmaproxy_ioctl, __real_rdmaproxy_ioctl;
__typeof__(rdmaproxy_write) __wrap_rdmaproxy_write, __real_rdmaproxy_write;
/* NOLINTEND(bugprone-reserved-identifier) */

#define METHOD(object, method) (UVERBS_OBJECT_##object << 16 | UVERBS_METHOD_##method)

struct sim_host sim_host;

static atomic_bool is_handle_used[2 * SIM_MAX_PINS];

static int allocate_handle(void)
{
	for (size_t handle = 0; handle < sizeof(is_handle_used) / sizeof(*is_handle_used);
	     handle++) {
		if (!is_handle_used[handle] && !atomic_exchange(&is_handle_used[handle], true)) {
			sim_host.object_count++;
			return (int)handle;
		}
	}
	return -ENOMEM;
}

static int free_handle(uint32_t handle)
{
	REQUIRE(atomic_exchange(&is_handle_used[handle], false));
	sim_host.object_count--;
	return 0;
}

static int create_event_file(void)
{
	const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);

	sim_host.last_event_fd = fd;
	return fd;
}

static struct ib_uverbs_attr *find_attr(struct ib_uverbs_ioctl_hdr *request, uint16_t id)
{
	for (size_t i = 0; i < request->num_attrs; i++)
		if (request->attrs[i].attr_id == id)
			return &request->attrs[i];
	return NULL;
}

/* Stores a new handle or descriptor at the start of the command's response. */
static int return_u32(const struct ib_uverbs_attr *output, int value)
{
	if (value >= 0)
		memcpy((void *)(uintptr_t)output->data, &value, sizeof(value));
	return MIN(value, 0);
}

static int handle_command(struct ib_uverbs_ioctl_hdr *request)
{
	const struct ib_uverbs_attr *input = find_attr(request, UVERBS_ATTR_CORE_IN);
	const struct ib_uverbs_attr *output = find_attr(request, UVERBS_ATTR_CORE_OUT);
	const struct ib_uverbs_reg_mr *region;

	if (!input)
		return -ENOSPC;
	switch (find_attr(request, UVERBS_ATTR_WRITE_CMD)->data) {
	case CMD(REG_MR):
		region = (const void *)(uintptr_t)input->data;
		if (sim_host.on_register)
			sim_host.on_register((const uint8_t *)(uintptr_t)region->start,
					     region->length);
		return return_u32(output, allocate_handle());
	case CMD(ALLOC_PD):
		return return_u32(output, allocate_handle());
	case CMD(CREATE_COMP_CHANNEL):
		return return_u32(output, create_event_file());
	case CMD(DEALLOC_PD):
	case CMD(DEREG_MR):
		return free_handle(input->data);
	case CMD(MODIFY_QP):
	case CMD(QUERY_PORT):
	case EX_CMD(QUERY_DEVICE):
		return 0;
	default:
		return -EOPNOTSUPP;
	}
}

/* In each of these methods, the attribute with id 0 is the handle or descriptor. */
static int handle_method(struct ib_uverbs_ioctl_hdr *request)
{
	struct ib_uverbs_attr *handle = find_attr(request, 0);

	switch (request->object_id << 16 | request->method_id) {
	case METHOD(DEVICE, INVOKE_WRITE):
		return handle_command(request);
	case METHOD(DEVICE, QUERY_PORT):
		if (sim_host.on_query_port)
			sim_host.on_query_port();
		return 0;
	case METHOD(DEVICE, GET_CONTEXT):
	case METHOD(DEVICE, QUERY_GID_TABLE):
		return 0;
	case METHOD(ASYNC_EVENT, ASYNC_EVENT_ALLOC):
		return handle ? (int)MIN(handle->data_s64 = create_event_file(), 0) : -EINVAL;
	case METHOD(CQ, CQ_CREATE):
	case METHOD(QP, QP_CREATE):
		if (!handle)
			return -EINVAL;
		handle->data_s64 = allocate_handle();
		if (request->object_id == UVERBS_OBJECT_QP)
			return return_u32(find_attr(request, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM),
					  (int)handle->data_s64);
		return handle->data_s64 < 0 ? -ENOMEM : 0;
	case METHOD(PD, PD_DESTROY):
	case METHOD(MR, MR_DESTROY):
	case METHOD(CQ, CQ_DESTROY):
	case METHOD(QP, QP_DESTROY):
		return handle ? free_handle(handle->data) : -EINVAL;
	default:
		return -EPROTONOSUPPORT;
	}
}

int __wrap_rdmaproxy__host_ioctl(int fd, struct ib_uverbs_ioctl_hdr *request)
{
	const int error = handle_method(request);

	(void)fd;
	for (size_t i = 0; !error && i < request->num_attrs; i++)
		request->attrs[i].flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	return error;
}

ssize_t __wrap_rdmaproxy__host_read(int fd, void *data, size_t length)
{
	const ssize_t result = read(fd, data, length);

	return result < 0 ? -errno : result;
}

/* The request builder asserts the value of a success, but an edited request may be any call. */
static int64_t normalize_result(int64_t result, int64_t expected)
{
	return sim.edit_request && result >= 0 ? expected : result;
}

int __wrap_rdmaproxy_ioctl(struct rdmaproxy_file *file, void *task, uint32_t request,
			   uint64_t address)
{
	int64_t result;

	if (task != &sim)
		return __real_rdmaproxy_ioctl(file, task, request, address);
	result = sim_run_syscall(VRDMA_OP_IOCTL, (uintptr_t)file, address, request);
	return (int)normalize_result(result, 0);
}

int64_t __wrap_rdmaproxy_write(struct rdmaproxy_file *file, void *task, uint64_t address,
			       uint64_t length)
{
	int64_t result;

	if (task != &sim)
		return __real_rdmaproxy_write(file, task, address, length);
	result = sim_run_syscall(VRDMA_OP_WRITE, (uintptr_t)file, address, length);
	return normalize_result(result, (int64_t)length);
}

static char fixture_root[FIXTURE_PATH_SIZE];
static struct rdmaproxy_snapshot *snapshot;
static pid_t fixture_owner;

static void remove_fixture(void)
{
	rdmaproxy_snapshot_free(snapshot);
	if (getpid() == fixture_owner)
		fixture_remove(fixture_root);
}

const struct rdmaproxy_snapshot *sim_get_snapshot(void)
{
	if (!snapshot) {
		fixture_create(fixture_root);
		snapshot = fixture_take_snapshot(fixture_root,
						 (const char *[]){ "rxe0", "mlx5_0", NULL });
		fixture_owner = getpid();
		atexit(remove_fixture);
	}
	return snapshot;
}

struct context sim_open_context(enum fixture_index device)
{
	struct mlx5_ib_alloc_ucontext_req_v2 payload = { .lib_caps = MLX5_LIB_CAP_DYN_UAR };
	struct context context =
		sim_open_node(fixture_devices[device].node, fixture_devices[device].driver_id);

	REQUIRE(!get_context(&context, device == MLX5 ? UHW_IN(payload) : NULL));
	return context;
}

void require_no_resources(const struct rdmaproxy_usage *usage)
{
	REQUIRE(sim_host.object_count == 0);
	for (size_t i = 0; i < RDMAPROXY_QUOTA_COUNT; i++)
		REQUIRE(usage->current[i] == 0);
}
