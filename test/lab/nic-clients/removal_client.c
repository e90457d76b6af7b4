/* SPDX-License-Identifier: MIT */
/*
 * Waits at a checkpoint with a working connection while its device is removed, then prints the
 * result of each kind of call. It waits again with all objects open, so that the test can check
 * that no pin remains.
 */
#include "../clients/client.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>

static void *wait_for_completion(void *channel)
{
	static int error;
	struct ibv_cq *cq;
	void *cookie;

	error = ibv_get_cq_event(channel, &cq, &cookie) ? errno : 0;
	return &error;
}

int main(void)
{
	struct ibv_send_wr send = { .opcode = IBV_WR_RDMA_WRITE }, *bad_wr;
	struct ibv_async_event event;
	struct ibv_port_attr port;
	struct ibv_wc completion;
	pthread_t waiter;
	struct nic nic;
	uint8_t byte = 1;
	void *error;

	setlinebuf(stdout);
	nic_open_loopback(&nic);
	CHECK(dma_write(&nic, nic.bounce->rkey, (uintptr_t)nic.bounce->addr + 1, &byte, 1) ==
	      IBV_WC_SUCCESS);
	CHECK(!pthread_create(&waiter, NULL, wait_for_completion, nic.channel));
	wait_at_checkpoint("ready");

	CHECK(!ibv_get_async_event(nic.context, &event));
	printf("event: %s\n", ibv_event_type_str(event.event_type));
	ibv_ack_async_event(&event);
	CHECK(!pthread_join(waiter, &error));
	report_errno("blocked wait for a completion", *(int *)error);
	printf("further events: %d\n",
	       poll(&(struct pollfd){ nic.context->async_fd, POLLIN, 0 }, 1, 0));
	report_object("PD allocation", ibv_alloc_pd(nic.context));
	report_errno("port query", ibv_query_port(nic.context, PORT_NUM, &port));
	/* This writes to the UAR page, which must still be mapped. */
	report_errno("send", ibv_post_send(nic.qp, &send, &bad_wr));
	printf("completions: %d\n", ibv_poll_cq(nic.cq, 1, &completion));
	report_errno("destroy", ibv_destroy_qp(nic.qp));
	wait_at_checkpoint("removed");
	return ibv_close_device(nic.context);
}
