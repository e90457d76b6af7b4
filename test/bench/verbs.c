/* SPDX-License-Identifier: MIT */
/* One verb or pair at a time, laid out as libibverbs and libmlx5 send it, in empty ioctls. */
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_cm.h>

#include "bench.h"

enum {

	RING_STRIDE = 2 * RING_SIZE, /* a doorbell page of any size fits between rings */
	FEW_QPS = 10,
	MANY_QPS = 100 * 1000,
	ENTRY_SIZE = 64,
	QP_READY_ATTRS = 0x129181
};

struct pair {
	struct prepared create, destroy;
	const uint32_t *handle;
	__u64 *buffers; /* a queue's ring and doorbell addresses, side by side in its payload */
};

static double time_and_close(struct device *device, void (*operation)(void *), void *argument)
{
	const double time = time_operation(operation, argument);

	device_close(device);
	return time;
}

static double time_query_port(void)
{
	struct prepared query;
	struct device device;

	device_open(&device, MLX5);
	request_init_method(&query.request, init_prepared(&query, &device), UVERBS_OBJECT_DEVICE,
			    UVERBS_METHOD_QUERY_PORT);
	request_add_u64(&query.request, UVERBS_ATTR_QUERY_PORT_PORT_NUM, 1);
	request_add_output(&query.request, UVERBS_ATTR_QUERY_PORT_RESP,
			   (struct buffer){ NULL, sizeof(struct ib_uverbs_query_port_resp_ex) });
	return time_and_close(&device, send_prepared, &query);
}

static double time_modify_qp(void)
{
	struct ib_uverbs_modify_qp in = { .attr_mask = QP_READY_ATTRS };
	struct prepared modify;
	struct device device;

	device_open(&device, RXE0);
	in.qp_handle = create_plain_qp(&device.context, device.pd);
	request_init_command(&modify.request, init_prepared(&modify, &device), CMD(MODIFY_QP),
			     BUFFER(in), NO_BUFFER, NULL);
	return time_and_close(&device, send_prepared, &modify);
}

static double time_write_doorbell(void)
{
	struct ib_uverbs_post_send in = { .wqe_size = sizeof(struct ib_uverbs_send_wr) };
	struct prepared post;
	struct device device;

	device_open(&device, RXE0);
	in.qp_handle = create_plain_qp(&device.context, device.pd);
	device.context.transport = TRANSPORT_WRITE;
	request_init_command(
		&post.request, init_prepared(&post, &device), CMD(POST_SEND), BUFFER(in),
		(struct buffer){ NULL, sizeof(struct ib_uverbs_post_send_resp) }, NULL);
	return time_and_close(&device, send_prepared, &post);
}

/* Each queue gets a ring and a doorbell page that the previous one did not use. */
static void create_next_queue(struct pair *pair)
{
	if (pair->buffers) {
		pair->buffers[0] = (pair->buffers[0] + RING_STRIDE) % GIB +
				   RING_SIZE * (pair->buffers[0] == 0);
		pair->buffers[1] = pair->buffers[0] - ENTRY_SIZE;
	}
	send_prepared(&pair->create);
}

static void send_pair(void *argument)
{
	struct pair *pair = argument;

	create_next_queue(pair);
	pair->destroy.request.ioctl->attrs[0].data =
		pair->handle ? *pair->handle : pair->create.request.ioctl->attrs[0].data;
	send_prepared(&pair->destroy);
}

static double time_pd_pair(void)
{
	struct ib_uverbs_alloc_pd in = { 0 };
	struct pair pair = { 0 };
	struct device device;

	device_open(&device, RXE0);
	request_init_command(&pair.create.request, init_prepared(&pair.create, &device),
			     CMD(ALLOC_PD), BUFFER(in),
			     (struct buffer){ NULL, sizeof(*pair.handle) }, NULL);
	pair.handle = get_attr_bytes(&pair.create, UVERBS_ATTR_CORE_OUT);
	prepare_destroy(&pair.destroy, &device, UVERBS_OBJECT_PD);
	return time_and_close(&device, send_pair, &pair);
}

static double time_mr_pair(void)
{
	struct mr_pair pair;
	struct device device;

	device_open(&device, MLX5);
	mr_pair_prepare(&pair, &device, SMALL_MR);
	return time_and_close(&device, mr_pair_send, &pair);
}

static void finish_queue_request(struct pair *pair, const struct device *device, uint16_t type,
				 const struct uhw *uhw)
{
	request_add_uhw(&pair->create.request, uhw);
	pair->handle = NULL;
	pair->buffers = get_attr_bytes(&pair->create, UVERBS_ATTR_UHW_IN);
	prepare_destroy(&pair->destroy, device, type);
}

static void prepare_cq(struct pair *pair, const struct device *device)
{
	struct mlx5_ib_create_cq in = { .cqe_size = ENTRY_SIZE };
	struct mlx5_ib_create_cq_resp out = { 0 };
	struct request *request = &pair->create.request;

	request_init_method(request, init_prepared(&pair->create, device), UVERBS_OBJECT_CQ,
			    UVERBS_METHOD_CQ_CREATE);
	request_add_word(request, UVERBS_ATTR_CREATE_CQ_HANDLE, 0);
	request_add_output(request, UVERBS_ATTR_CREATE_CQ_RESP_CQE, (struct buffer){ NULL, 4 });
	request_add_u32(request, UVERBS_ATTR_CREATE_CQ_CQE, RING_SIZE / ENTRY_SIZE - 1);
	request_add_u64(request, UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 1);
	request_add_u32(request, UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, 0);
	request_add_u32(request, UVERBS_ATTR_CREATE_CQ_FLAGS, 0);
	finish_queue_request(pair, device, UVERBS_OBJECT_CQ, UHW(in, out));
}

static double time_cq_pair(void)
{
	struct device device;
	struct pair pair;

	device_open(&device, MLX5);
	prepare_cq(&pair, &device);
	return time_and_close(&device, send_pair, &pair);
}

/* Times a QP pair while `live_count` other QPs exist. */
static double time_qp_pair_among(size_t live_count)
{
	enum {
		HALF = RING_SIZE / 2 / ENTRY_SIZE
	};
	struct mlx5_ib_create_qp in = { .sq_wqe_count = HALF,
					.rq_wqe_count = HALF,
					.rq_wqe_shift = 6 };
	struct ib_uverbs_qp_cap cap = { HALF, HALF, 1, 1, 0 };
	struct mlx5_ib_create_qp_resp out = { 0 };
	struct device device;
	struct pair cq, pair;
	struct request *request = &pair.create.request;

	device_open(&device, MLX5);
	prepare_cq(&cq, &device);
	create_next_queue(&cq);

	request_init_method(request, init_prepared(&pair.create, &device), UVERBS_OBJECT_QP,
			    UVERBS_METHOD_QP_CREATE);
	request_add_word(request, UVERBS_ATTR_CREATE_QP_HANDLE, 0);
	request_add_word(request, UVERBS_ATTR_CREATE_QP_PD_HANDLE, device.pd);
	request_add_word(request, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE,
			 cq.create.request.ioctl->attrs[0].data_s64);
	request_add_word(request, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE,
			 cq.create.request.ioctl->attrs[0].data_s64);
	request_add_u64(request, UVERBS_ATTR_CREATE_QP_TYPE, IB_UVERBS_QPT_RC);
	request_add_u64(request, UVERBS_ATTR_CREATE_QP_USER_HANDLE, 1);
	request_add_input(request, UVERBS_ATTR_CREATE_QP_CAP, BUFFER(cap));
	request_add_u32(request, UVERBS_ATTR_CREATE_QP_FLAGS, 0);
	request_add_output(request, UVERBS_ATTR_CREATE_QP_RESP_CAP, BUFFER(cap));
	request_add_output(request, UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, (struct buffer){ NULL, 4 });
	finish_queue_request(&pair, &device, UVERBS_OBJECT_QP, UHW(in, out));
	for (size_t i = 0; i < live_count; i++)
		create_next_queue(&pair);
	return time_and_close(&device, send_pair, &pair);
}

/* The system calls alone that map a ring before its guard page and unmap it. */
static void map_ring(void *offset)
{
	const size_t page_size = sysconf(_SC_PAGESIZE);
	uint8_t *source = embedder.ram + (*(size_t *)offset += RING_STRIDE) % GIB;
	uint8_t *ring = mremap(source, 0, RING_SIZE + page_size, MREMAP_MAYMOVE);

	CHECK(ring != MAP_FAILED && mprotect(ring + RING_SIZE, page_size, PROT_NONE) == 0);
	munmap(ring, RING_SIZE + page_size);
}

static double time_ring_mapping(void)
{
	return time_operation(map_ring, &(size_t){ 0 });
}

/* The page walk alone, of a ring and a doorbell page that are already mapped. */
static void walk_ring(void *offset)
{
	uint8_t *ring = embedder.ram + (*(size_t *)offset += RING_STRIDE) % GIB;

	CHECK(madvise(ring, RING_SIZE, MADV_POPULATE_WRITE) == 0 &&
	      madvise(ring + RING_SIZE, 1, MADV_POPULATE_WRITE) == 0);
}

struct cm_requests {
	struct rdma_ucm_cmd_hdr create_header;
	struct rdma_ucm_create_id create;
	struct rdma_ucm_cmd_hdr destroy_header;
	struct rdma_ucm_destroy_id destroy;
	uint32_t events;
};

static void send_cm_pair(void *file)
{
	const size_t second = offsetof(struct cm_requests, destroy_header);

	CHECK(rdmaproxy_write(file, NULL, GIB, second) > 0);
	CHECK(rdmaproxy_write(file, NULL, GIB + second,
			      offsetof(struct cm_requests, events) - second) > 0);
}

/* The create writes its id straight into the destroy. */
static double time_cm_id_pair(void)
{
	struct cm_requests *requests = (void *)(embedder.ram + GIB);
	struct rdmaproxy_file *file;
	double time;

	*requests = (struct cm_requests){
		{ RDMA_USER_CM_CMD_CREATE_ID, sizeof(requests->create), sizeof(uint32_t) },
		{ .uid = 1,
		  .response = GIB + offsetof(struct cm_requests, destroy.id),
		  .ps = RDMA_PS_TCP },
		{ RDMA_USER_CM_CMD_DESTROY_ID, sizeof(requests->destroy), sizeof(uint32_t) },
		{ .response = GIB + offsetof(struct cm_requests, events) },
		0,
	};
	CHECK(rdmaproxy_open(embedder.proxy, "rdma_cm", &file) == 0);
	time = time_operation(send_cm_pair, file);
	rdmaproxy_close(file);
	return time;
}

/* clang-format off */
DEFINE_TIMER(time_qp_pair, time_qp_pair_among(0))
DEFINE_TIMER(time_among_few_qps, time_qp_pair_among(FEW_QPS))
DEFINE_TIMER(time_among_many_qps, time_qp_pair_among(MANY_QPS))
DEFINE_TIMER(time_ring_walk, time_operation(walk_ring, &(size_t){ 0 }))

#define DEFINE_PIN_MODES(timer) \
	DEFINE_TIMER(timer##_fd, time_in_mode(timer, PIN_BY_FD)) \
	DEFINE_TIMER(timer##_declared, time_in_mode(timer, DECLARE_RAM)) \
	DEFINE_TIMER(timer##_declared_fd, time_in_mode(timer, DECLARE_RAM | PIN_BY_FD))
DEFINE_PIN_MODES(time_mr_pair)
DEFINE_PIN_MODES(time_cq_pair)
DEFINE_PIN_MODES(time_qp_pair)
DEFINE_TIMER(time_cq_walk, time_in_mode(time_cq_pair, WALK_PAGES | PIN_BY_FD))
DEFINE_TIMER(time_qp_walk, time_in_mode(time_qp_pair, WALK_PAGES | PIN_BY_FD))
DEFINE_TIMER(time_cq_walk_declared, time_in_mode(time_cq_pair, WALK_PAGES | PIN_BY_FD | DECLARE_RAM))
DEFINE_TIMER(time_qp_walk_declared, time_in_mode(time_qp_pair, WALK_PAGES | PIN_BY_FD | DECLARE_RAM))
DEFINE_TIMER(time_few_qps, time_in_mode(time_among_few_qps, DECLARE_RAM))
DEFINE_TIMER(time_many_qps, time_in_mode(time_among_many_qps, DECLARE_RAM))
/* clang-format on */

const struct benchmark verb_benchmarks[] = {
	{ "query_port", time_query_port, time_empty_ioctl },
	{ "modify_qp", time_modify_qp, time_empty_ioctl },
	{ "pd_pair", time_pd_pair, time_empty_ioctl },
	{ "mr_pair", time_mr_pair, time_empty_ioctl },
	{ "cq_pair", time_cq_pair, time_empty_ioctl },
	{ "qp_pair", time_qp_pair, time_empty_ioctl },
	{ "ring_mapping", time_ring_mapping, time_empty_ioctl },
	{ "write_doorbell", time_write_doorbell, time_empty_ioctl },
	{ "cm_id_pair", time_cm_id_pair, time_empty_ioctl },
	{ "mr_pair_fd", time_mr_pair_fd, time_empty_ioctl },
	{ "mr_pair_declared", time_mr_pair_declared, time_empty_ioctl },
	{ "mr_pair_declared_fd", time_mr_pair_declared_fd, time_empty_ioctl },
	{ "cq_pair_fd", time_cq_pair_fd, time_empty_ioctl },
	{ "cq_pair_declared", time_cq_pair_declared, time_empty_ioctl },
	{ "cq_pair_declared_fd", time_cq_pair_declared_fd, time_empty_ioctl },
	{ "qp_pair_fd", time_qp_pair_fd, time_empty_ioctl },
	{ "qp_pair_declared", time_qp_pair_declared, time_empty_ioctl },
	{ "qp_pair_declared_fd", time_qp_pair_declared_fd, time_empty_ioctl },
	{ "cq_walk", time_cq_walk, time_empty_ioctl },
	{ "qp_walk", time_qp_walk, time_empty_ioctl },
	{ "cq_walk_declared", time_cq_walk_declared, time_empty_ioctl },
	{ "qp_walk_declared", time_qp_walk_declared, time_empty_ioctl },
	{ "ring_walk", time_ring_walk, time_empty_ioctl },
	{ "many_qps", time_many_qps, time_few_qps },
	{ NULL, NULL, NULL },
};
