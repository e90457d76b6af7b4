/* SPDX-License-Identifier: MIT */
/*
 * usage: revocation target|writer FILE
 * The writer streams a counter into the target's memory by RDMA, until the target loses its device.
 * They exchange their addresses through FILE, which starts empty.
 */
#include "pages.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	POLL_INTERVAL_US = 2000,
	OBSERVATION_US = 300000,
};

static struct {
	struct qp_address target, writer;
	uint64_t iova;
	uint32_t rkey;
	atomic_bool writer_ready, connected;
} * shared;

static struct nic nic;

static void wait_for_flag(const atomic_bool *flag)
{
	while (!*flag)
		usleep(POLL_INTERVAL_US);
}

static _Noreturn void run_writer(void)
{
	nic.bounce = ibv_reg_mr(nic.pd, map_pages(1), PAGE_BYTES, ACCESS_READ_WRITE);
	shared->writer = nic.address;
	shared->writer_ready = true;
	wait_for_flag(&shared->connected);
	nic_connect(&nic, &shared->target);
	nic.use_events = true;

	uint64_t count = 0;
	enum ibv_wc_status status;

	do {
		count++;
		usleep(POLL_INTERVAL_US);
		status = dma_write(&nic, shared->rkey, shared->iova, &count, sizeof(count));
	} while (status == IBV_WC_SUCCESS);
	/* The target may reply with a NAK. Do not exit: the suite counts this process's pins. */
	fprintf(stderr, "a write failed: %s\n", ibv_wc_status_str(status));
	for (;;)
		pause();
}

static void use_removed_device(struct ibv_mr *mr)
{
	struct ibv_port_attr port;
	struct ibv_wc completion;

	report_errno("query", ibv_query_port(nic.context, PORT_NUM, &port));
	report_object("create", ibv_alloc_pd(nic.context));
	report_object("register", ibv_reg_mr(nic.pd, mr->addr, PAGE_BYTES, ACCESS_READ_WRITE));
	report_errno("destroy", ibv_dereg_mr(mr));
	printf("the queue is still mapped, with %d completions\n",
	       ibv_poll_cq(nic.cq, 1, &completion));
}

static void run_target(void)
{
	volatile uint64_t *counter = (uint64_t *)map_pages(1);
	struct ibv_mr *mr = ibv_reg_mr(nic.pd, (void *)counter, PAGE_BYTES, ACCESS_READ_WRITE);
	struct ibv_async_event event;

	CHECK(mr);
	shared->target = nic.address;
	shared->iova = (uintptr_t)counter;
	shared->rkey = mr->rkey;
	wait_for_flag(&shared->writer_ready);
	nic_connect(&nic, &shared->writer);
	shared->connected = true;
	while (*counter < 10)
		usleep(POLL_INTERVAL_US);
	wait_at_checkpoint("streaming");

	CHECK(!ibv_get_async_event(nic.context, &event));
	printf("event: %s\n",
	       event.event_type == IBV_EVENT_DEVICE_FATAL ? "DEVICE_FATAL" : "other");
	wait_at_checkpoint("revoked");
	uint64_t final_count = *counter;
	usleep(OBSERVATION_US);
	printf("DMA has %s\n",
	       final_count >= 10 && *counter == final_count ? "stopped" : "not stopped");
	use_removed_device(mr);
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	int fd = open(argv[2], O_RDWR);

	CHECK(!ftruncate(fd, PAGE_BYTES));
	shared = (void *)map_pages_at(NULL, 1, PROT_RW, MAP_SHARED, fd);
	nic_open(&nic, NULL, DEFAULT_GID_INDEX);
	if (strcmp(argv[1], "writer") == 0)
		run_writer();
	run_target();
	return EXIT_SUCCESS;
}
