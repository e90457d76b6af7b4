/* SPDX-License-Identifier: MIT */
/* A minimal embedder: plain memcpy callbacks, default quotas and default policy. */
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>
#include <rdmaproxy/mirror.h>
#include <rdmaproxy/plugins.h>

#include "bench.h"

enum {
	SCRATCH_SIZE = 4096,
	SCRATCH_COUNT = 64
};

/* The first GiB is for registrations, and scratch pages follow it. */
#define RAM_SIZE (GIB + (uint64_t)SCRATCH_SIZE * SCRATCH_COUNT)

struct embedder embedder;

static bool is_ram(uint64_t address, uint64_t length)
{
	return address <= RAM_SIZE && length <= RAM_SIZE - address;
}

static int copy_spans(const struct rdmaproxy_span *spans, size_t count, bool is_input)
{
	for (const struct rdmaproxy_span *span = spans; span < spans + count; span++) {
		uint8_t *guest = embedder.ram + span->guest;

		if (!is_ram(span->guest, span->length))
			return -EFAULT;
		memcpy(is_input ? span->local : guest, is_input ? guest : span->local,
		       span->length);
	}
	return 0;
}

static int copy_in(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	(void)task;
	return copy_spans(spans, count, true);
}

static int copy_out(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	(void)task;
	return copy_spans(spans, count, false);
}

struct extent get_extent(uint64_t length, size_t count, size_t index)
{
	const uint64_t page_size = sysconf(_SC_PAGESIZE), page_count = length / page_size;
	const uint64_t start = page_count * index / count, end = page_count * (index + 1) / count;

	return (struct extent){ length - end * page_size, (end - start) * page_size };
}

static int add_extent(struct rdmaproxy_pin *pages, struct extent extent)
{
	return embedder.mode & PIN_BY_FD
		       ? rdmaproxy_pin_fd(pages, embedder.ram_fd, extent.offset, extent.length,
					  RDMAPROXY_PIN_WRITE)
		       : rdmaproxy_pin_address(pages, embedder.ram + extent.offset, extent.length);
}

static int pin(void *task, uint64_t address, uint64_t length, uint32_t access,
	       struct rdmaproxy_pin *pages, void **token)
{
	(void)task, (void)access, (void)token;
	if (!is_ram(address, length))
		return -EFAULT;
	if (length <= SMALL_MR || !embedder.extent_count)
		return add_extent(pages, (struct extent){ address, length });
	for (size_t i = 0; i < embedder.extent_count; i++)
		add_extent(pages, get_extent(length, embedder.extent_count, i));
	return 0;
}

static void unpin(void *opaque, void *token)
{
	(void)opaque, (void)token;
}

static uint64_t get_task_id(void *task)
{
	(void)task;
	return 1;
}

static void log_line(void *opaque, enum rdmaproxy_log_level level, const char *line)
{
	(void)opaque, (void)level;
	warnx("%s", line);
}

static void *run_empty_thread(void *unused)
{
	return unused;
}

void embedder_start(void)
{
	static const struct rdmaproxy_callbacks callbacks = {
		.size = sizeof(callbacks),
		.copy_in = copy_in,
		.copy_out = copy_out,
		.pin = pin,
		.unpin = unpin,
		.task_id = get_task_id,
		.log = log_line,
	};
	struct rdmaproxy_config config = { .size = sizeof(config),
					   .callbacks = &callbacks,
					   .drivers = rdmaproxy_all_drivers,
					   .log_level = RDMAPROXY_LOG_REFUSAL };
	struct rdmaproxy_reason reason;
	pthread_t thread;

	/* The C library skips its locks until a process has had a second thread. */
	CHECK(pthread_create(&thread, NULL, run_empty_thread, NULL) == 0 &&
	      pthread_join(thread, NULL) == 0);
	embedder.ram_fd = memfd_create("guest-ram", MFD_CLOEXEC);
	CHECK(embedder.ram_fd >= 0 && ftruncate(embedder.ram_fd, RAM_SIZE) == 0);
	embedder.ram = mmap(NULL, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, embedder.ram_fd, 0);
	CHECK(embedder.ram != MAP_FAILED &&
	      madvise(embedder.ram, RAM_SIZE, MADV_POPULATE_WRITE) == 0);
	fixture_create(embedder.sysfs);
	config.snapshot = embedder.snapshot =
		fixture_take_snapshot(embedder.sysfs, (const char *[]){ "rxe0", "mlx5_0", NULL });
	if (rdmaproxy_create(&config, &embedder.proxy, &reason))
		errx(1, "%s", reason.text);
}

void embedder_stop(void)
{
	rdmaproxy_destroy(embedder.proxy);
	rdmaproxy_snapshot_free(embedder.snapshot);
	fixture_remove(embedder.sysfs);
}

/* Faults in the library's mapping of declared RAM, which happens once in a guest's life. */
static void populate_declared_ram(void)
{
	struct device device;
	struct mr_pair pair;

	device_open(&device, MLX5);
	mr_pair_prepare(&pair, &device, GIB);
	send_prepared(&pair.create);
	device_close(&device);
}

double time_in_mode(double (*timer)(void), uint32_t mode)
{
	const struct rdmaproxy_memory_config config = { .size = sizeof(config),
							.fd = embedder.ram_fd,
							.address = embedder.ram,
							.length = RAM_SIZE };
	struct rdmaproxy_memory *memory = NULL;
	double time;

	if (mode & DECLARE_RAM)
		CHECK(rdmaproxy_memory_declare(embedder.proxy, &config, &memory, NULL) == 0);
	embedder.mode = mode;
	stub_walks_pages = mode & WALK_PAGES;

	if (memory && stub_walks_pages)
		populate_declared_ram();
	time = timer();
	embedder.mode = 0;
	stub_walks_pages = false;
	rdmaproxy_memory_release(memory);
	return time;
}

/* Page 0 is for struct device. Prepared requests use the others in rotation. */
static void assign_scratch(struct context *context, size_t page)
{
	context->scratch = GIB + page * SCRATCH_SIZE;
	context->scratch_view = embedder.ram + context->scratch;
	context->scratch_size = SCRATCH_SIZE;
}

void device_open(struct device *device, enum fixture_index index)
{
	struct mlx5_ib_alloc_ucontext_req_v2 mlx5 = { 0 };
	struct request request;
	int pd;

	*device = (struct device){ .context.driver_id = fixture_devices[index].driver_id };
	assign_scratch(&device->context, 0);
	CHECK(rdmaproxy_open(embedder.proxy, fixture_devices[index].node, &device->context.file) ==
	      0);
	request_init_method(&request, &device->context, UVERBS_OBJECT_DEVICE,
			    UVERBS_METHOD_GET_CONTEXT);
	request_add_uhw(&request, index == MLX5 ? UHW_IN(mlx5) : NULL);
	CHECK(request_send(&request) == 0 && (pd = alloc_pd(&device->context)) >= 0);
	device->pd = pd;
}

void device_close(struct device *device)
{
	rdmaproxy_close(device->context.file);
}

const struct context *init_prepared(struct prepared *prepared, const struct device *device)
{
	static size_t next_page;

	prepared->context = device->context;
	assign_scratch(&prepared->context, 1 + next_page++ % (SCRATCH_COUNT - 1));
	return &prepared->context;
}

void prepare_destroy(struct prepared *prepared, const struct device *device, uint16_t type)
{
	const size_t response = type == UVERBS_OBJECT_CQ ? 8 : type == UVERBS_OBJECT_QP ? 4 : 0;

	request_init_method(&prepared->request, init_prepared(prepared, device), type,
			    type == UVERBS_OBJECT_PD ? UVERBS_METHOD_PD_DESTROY
						     : UVERBS_METHOD_MR_DESTROY);
	request_add_word(&prepared->request, UVERBS_ATTR_DESTROY_CQ_HANDLE, 0);
	if (response)
		request_add_output(&prepared->request, UVERBS_ATTR_DESTROY_CQ_RESP,
				   (struct buffer){ NULL, response });
}

void send_prepared(void *prepared)
{
	const struct request *request = &((struct prepared *)prepared)->request;

	if (request->ioctl)
		CHECK(rdmaproxy_ioctl(request->context->file, NULL, RDMA_VERBS_IOCTL,
				      request->address) == 0);
	else
		CHECK(rdmaproxy_write(request->context->file, NULL, request->address,
				      request->length) > 0);
}

void *get_attr_bytes(const struct prepared *prepared, uint16_t id)
{
	const struct ib_uverbs_attr *attr = prepared->request.ioctl->attrs;

	while (attr->attr_id != id)
		attr++;
	return embedder.ram + attr->data;
}

void mr_pair_prepare(struct mr_pair *pair, const struct device *device, uint64_t length)
{
	struct ib_uverbs_reg_mr in = { .length = length,
				       .pd_handle = device->pd,
				       .access_flags = ACCESS_WRITE };

	request_init_command(&pair->create.request, init_prepared(&pair->create, device),
			     CMD(REG_MR), BUFFER(in), (struct buffer){ NULL, sizeof(*pair->out) },
			     NULL);
	pair->in = get_attr_bytes(&pair->create, UVERBS_ATTR_CORE_IN);
	pair->out = get_attr_bytes(&pair->create, UVERBS_ATTR_CORE_OUT);
	prepare_destroy(&pair->destroy, device, UVERBS_OBJECT_MR);
}

void mr_pair_destroy(struct mr_pair *pair)
{
	pair->destroy.request.ioctl->attrs[0].data = pair->out->mr_handle;
	send_prepared(&pair->destroy);
}

void mr_pair_send(void *argument)
{
	struct mr_pair *pair = argument;

	pair->in->hca_va = pair->in->start = (pair->in->start + pair->in->length) % GIB;
	send_prepared(&pair->create);
	mr_pair_destroy(pair);
}
