/* SPDX-License-Identifier: MIT */
/* Scenarios, result reporting, seeded data and RC connections for the lab's clients. */
#include "client.h"

#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	ACK_TIMEOUT = 20, /* 4 s per attempt: an emulated machine can stall that long */
	RETRY_COUNT = 7,
	SIGNAL_STATUS_BASE = 128,
};

void fail_check(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: failed: %s (errno: %m)\n", file, line, condition);
	exit(EXIT_FAILURE);
}

int wait_for_child(pid_t child)
{
	int status;

	CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : SIGNAL_STATUS_BASE + WTERMSIG(status);
}

static bool run_scenario(const struct scenario *scenario)
{
	printf("== %s\n", scenario->name);
	pid_t child = fork();
	if (child == 0) {
		scenario->run();
		exit(EXIT_SUCCESS);
	}
	int status = wait_for_child(child);
	if (status != 0)
		printf("%s ended with status %d\n", scenario->name, status);
	return status == 0;
}

int run_scenarios(const struct scenario *scenarios, size_t count, int argc, char **argv)
{
	bool passed = true;

	setlinebuf(stdout);
	for (size_t i = 0; argc == 1 && i < count; i++)
		passed &= run_scenario(&scenarios[i]);
	for (int arg = 1; arg < argc; arg++) {
		size_t i = 0;

		while (i < count && strcmp(scenarios[i].name, argv[arg]) != 0)
			i++;
		if (i == count)
			fprintf(stderr, "no scenario named '%s'\n", argv[arg]);
		passed &= i < count && run_scenario(&scenarios[i]);
	}
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

void wait_at_checkpoint(const char *name)
{
	char newline;

	printf("checkpoint %s\n", name);
	fflush(stdout);
	CHECK(TEMP_FAILURE_RETRY(read(STDIN_FILENO, &newline, 1)) >= 0);
}

const char *get_error_name(int error)
{
	const char *name = error ? strerrorname_np(abs(error)) : "ok";

	return name ? name : "unknown error";
}

void report_errno(const char *label, int error)
{
	printf("%s: %s\n", label, get_error_name(error));
}

void report_call(const char *label, long result)
{
	report_errno(label, result < 0 ? errno : 0);
}

void *report_object(const char *label, void *object)
{
	report_errno(label, object ? 0 : errno);
	return object;
}

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
	value = (value ^ value >> 27) * 0x94d049bb133111eb;
	return value ^ value >> 31;
}

void random_fill(void *bytes, size_t length, uint64_t seed)
{
	uint64_t word = 0;

	for (size_t i = 0; i < length; i++, word >>= 8) {
		if (i % sizeof(word) == 0)
			word = random_next(&seed);
		((uint8_t *)bytes)[i] = (uint8_t)word;
	}
}

/* FNV-1a. */
uint32_t compute_checksum(const void *bytes, size_t length)
{
	uint32_t sum = 0x811c9dc5;

	for (size_t i = 0; i < length; i++)
		sum = (sum ^ ((const uint8_t *)bytes)[i]) * 0x01000193;
	return sum;
}

uint8_t *map_pages(size_t count)
{
	void *pages = mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

struct ibv_context *open_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_device **device = devices;

	CHECK(devices);
	if (!name)
		name = getenv("RDMA_DEVICE");
	while (*device && name && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	if (!*device) {
		fprintf(stderr, "no RDMA device%s%s\n", name ? " named " : "", name ? name : "");
		exit(EXIT_FAILURE);
	}
	struct ibv_context *context = ibv_open_device(*device);
	CHECK(context);
	ibv_free_device_list(devices);
	return context;
}

static int find_default_gid(struct ibv_context *context, const struct ibv_port_attr *port)
{
	for (int i = 0; port->link_layer == IBV_LINK_LAYER_ETHERNET && i < port->gid_tbl_len; i++) {
		struct ibv_gid_entry entry;
		struct in6_addr address;

		if (ibv_query_gid_ex(context, PORT_NUM, i, &entry, 0) != 0)
			continue;
		memcpy(&address, &entry.gid, sizeof(address));
		if (entry.gid_type == IBV_GID_TYPE_ROCE_V2 && IN6_IS_ADDR_V4MAPPED(&address))
			return i;
	}
	return 0;
}

static void create_qp(struct nic *nic)
{
	struct ibv_qp_init_attr init_attr = {
		.qp_type = IBV_QPT_RC,
		.send_cq = nic->cq,
		.recv_cq = nic->cq,
		.cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
		.sq_sig_all = 1,
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT_NUM,
		.qp_access_flags = ACCESS_READ_WRITE,
	};

	nic->qp = ibv_create_qp(nic->pd, &init_attr);
	CHECK(nic->qp);
	CHECK(!ibv_modify_qp(nic->qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	nic->address.qp_number = nic->qp->qp_num;
}

void nic_open(struct nic *nic, const char *name, int gid_index)
{
	struct ibv_port_attr port;

	*nic = (struct nic){ .context = open_device(name) };
	CHECK(!ibv_query_port(nic->context, PORT_NUM, &port));
	nic->gid_index =
		gid_index == DEFAULT_GID_INDEX ? find_default_gid(nic->context, &port) : gid_index;
	nic->address.lid = port.lid;
	CHECK(!ibv_query_gid(nic->context, PORT_NUM, nic->gid_index, &nic->address.gid));
	nic->pd = ibv_alloc_pd(nic->context);
	CHECK(nic->pd);
	nic->channel = ibv_create_comp_channel(nic->context);
	CHECK(nic->channel);
	nic->cq = ibv_create_cq(nic->context, 2 * QUEUE_DEPTH, NULL, nic->channel, 0);
	CHECK(nic->cq);
	create_qp(nic);
}

void nic_close(struct nic *nic)
{
	CHECK(!ibv_destroy_qp(nic->qp));
	if (nic->bounce) {
		void *pages = nic->bounce->addr;

		CHECK(!ibv_dereg_mr(nic->bounce));
		CHECK(!munmap(pages, MAX_DMA_LENGTH));
	}
	CHECK(!ibv_destroy_cq(nic->cq));
	CHECK(!ibv_destroy_comp_channel(nic->channel));
	CHECK(!ibv_dealloc_pd(nic->pd));
	CHECK(!ibv_close_device(nic->context));
}

struct ibv_ah_attr nic_get_ah_attr(const struct nic *nic, const struct qp_address *peer)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = peer->gid, .sgid_index = nic->gid_index, .hop_limit = 64 },
		.dlid = peer->lid,
		.is_global = peer->lid == 0,
		.port_num = PORT_NUM,
	};
}

void nic_connect(struct nic *nic, const struct qp_address *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = nic_get_ah_attr(nic, peer),
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_number,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 12,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRY_COUNT,
		.rnr_retry = RETRY_COUNT,
	};

	CHECK(!ibv_modify_qp(nic->qp, &attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(nic->qp, &attr,
			     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

struct ibv_wc nic_wait_completion(struct nic *nic)
{
	for (;;) {
		struct ibv_wc completion;
		struct ibv_cq *cq;
		void *cq_context;

		CHECK(!nic->use_events || !ibv_req_notify_cq(nic->cq, 0));
		int count = ibv_poll_cq(nic->cq, 1, &completion);
		CHECK(count >= 0);
		if (count == 1)
			return completion;
		if (!nic->use_events) {
			sched_yield();
			continue;
		}
		CHECK(!ibv_get_cq_event(nic->channel, &cq, &cq_context) && cq == nic->cq);
		ibv_ack_cq_events(cq, 1);
	}
}

void nic_open_loopback(struct nic *nic)
{
	nic_open(nic, NULL, DEFAULT_GID_INDEX);
	nic_connect(nic, &nic->address);
	nic->bounce = ibv_reg_mr(nic->pd, map_pages(MAX_DMA_LENGTH / PAGE_BYTES), MAX_DMA_LENGTH,
				 ACCESS_READ_WRITE);
	CHECK(nic->bounce);
}

static enum ibv_wc_status execute_rdma(struct nic *nic, enum ibv_wr_opcode opcode, uint32_t rkey,
				       uint64_t iova, size_t length)
{
	struct ibv_sge local_sge = { (uintptr_t)nic->bounce->addr, length, nic->bounce->lkey };
	struct ibv_send_wr *bad_request;
	struct ibv_send_wr request = {
		.opcode = opcode,
		.sg_list = &local_sge,
		.num_sge = 1,
		.wr.rdma = { iova, rkey },
	};

	CHECK(!ibv_post_send(nic->qp, &request, &bad_request));
	return nic_wait_completion(nic).status;
}

enum ibv_wc_status dma_read(struct nic *nic, uint32_t rkey, uint64_t iova, void *buffer,
			    size_t length)
{
	CHECK(length <= MAX_DMA_LENGTH);
	enum ibv_wc_status status = execute_rdma(nic, IBV_WR_RDMA_READ, rkey, iova, length);
	memcpy(buffer, nic->bounce->addr, length);
	return status;
}

enum ibv_wc_status dma_write(struct nic *nic, uint32_t rkey, uint64_t iova, const void *buffer,
			     size_t length)
{
	CHECK(length <= MAX_DMA_LENGTH);
	memcpy(nic->bounce->addr, buffer, length);
	return execute_rdma(nic, IBV_WR_RDMA_WRITE, rkey, iova, length);
}
