/* SPDX-License-Identifier: MIT */
/* What only a guest of vhost-user-rdma can observe: round trips, its driver's limits, removal. */
#include "../clients/pages.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

enum {
	NOBODY = 65534,
	LIMIT_PAGES = 64,
	FRAGMENTED_PAGES = 4096,
	LONG_LIST_PAGES = 1024 /* more extents than one chunk of the protocol holds */
};

static unsigned long get_round_trip_count(void)
{
	const int fd = open("/sys/class/virtio_rdmaproxy/host/round_trips", O_RDONLY);
	char text[32] = "";

	CHECK(read(fd, text, sizeof(text) - 1) > 0 && !close(fd));
	return strtoul(text, NULL, 10);
}

/* Prints the round trips that `statement` takes. An mmap() is a call of its own. */
#define COUNT_ROUND_TRIPS(label, statement)                                  \
	do {                                                                 \
		const unsigned long before = get_round_trip_count();         \
                                                                             \
		CHECK(statement);                                            \
		printf("%s: %lu\n", label, get_round_trip_count() - before); \
	} while (0)

static void count_verbs(void)
{
	struct nic *nic = get_loopback_nic();
	struct ibv_qp_init_attr *init = calloc(1, sizeof(*init));
	struct ibv_gid_entry *gids = calloc(64, sizeof(*gids));
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = PORT_NUM };
	const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	struct pollfd channel = { .fd = nic->channel->fd, .events = POLLIN };
	struct ibv_context *context = nic->context;
	struct ibv_device_attr_ex device;
	uint8_t *page = map_pages(1);
	struct ibv_port_attr port;
	struct ibv_mr *mr;
	struct ibv_qp *qp;

	CHECK(init && gids);
	*init = (struct ibv_qp_init_attr){ .send_cq = nic->cq,
					   .recv_cq = nic->cq,
					   .cap = { 1, 1, 1, 1, 0 },
					   .qp_type = IBV_QPT_RC };
	COUNT_ROUND_TRIPS("query device", !ibv_query_device_ex(context, NULL, &device));
	COUNT_ROUND_TRIPS("query port", !ibv_query_port(context, PORT_NUM, &port));
	COUNT_ROUND_TRIPS("query GID table", ibv_query_gid_table(context, gids, 64, 0) > 0);
	COUNT_ROUND_TRIPS("create PD", ibv_alloc_pd(context));
	COUNT_ROUND_TRIPS("create MR", mr = ibv_reg_mr(nic->pd, page, 1, ACCESS_READ_WRITE));
	COUNT_ROUND_TRIPS("create channel", ibv_create_comp_channel(context));
	COUNT_ROUND_TRIPS("create CQ", ibv_create_cq(context, 1, NULL, nic->channel, 0));
	COUNT_ROUND_TRIPS("create QP", qp = ibv_create_qp(nic->pd, init));
	COUNT_ROUND_TRIPS("modify QP", !ibv_modify_qp(qp, &attr, mask));
	COUNT_ROUND_TRIPS("query QP", !ibv_query_qp(qp, &attr, IBV_QP_STATE, init));
	COUNT_ROUND_TRIPS("destroy MR", !ibv_dereg_mr(mr));
	COUNT_ROUND_TRIPS("first poll", poll(&channel, 1, 0) == 0);
	COUNT_ROUND_TRIPS("second poll", poll(&channel, 1, 0) == 0);
	free(gids);
	free(init);
}

static void count_data_path(void)
{
	uint8_t *pages = map_pages(4);
	struct ibv_mr *mr = register_pages(pages, 4);
	const unsigned long before = get_round_trip_count();

	fill_by_dma(mr, 'D');
	print_pages("transfer", pages, 4, mr);
	printf("round trips: %lu\n", get_round_trip_count() - before);
}

static void test_memlock(void)
{
	const size_t size = LIMIT_PAGES * PAGE_BYTES;
	uint8_t *pages = map_pages(LIMIT_PAGES + 1);
	struct ibv_pd *pd;
	struct ibv_mr *mr;

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ size, size }) && !setuid(NOBODY));
	pd = ibv_alloc_pd(open_device(NULL));
	report_object("above the limit", ibv_reg_mr(pd, pages, size + 1, ACCESS_READ_WRITE));
	mr = report_object("at the limit", ibv_reg_mr(pd, pages, size, ACCESS_READ_WRITE));
	report_object("one more page", ibv_reg_mr(pd, pages, 1, ACCESS_READ_WRITE));
	CHECK(mr && !ibv_dereg_mr(mr));
	report_object("after deregistration", ibv_reg_mr(pd, pages, size, ACCESS_READ_WRITE));
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }));
	report_object("with a limit of 0", ibv_reg_mr(pd, pages, 1, ACCESS_READ_WRITE));
}

static void ignore_signal(int number)
{
	(void)number;
}

static void test_interrupted_read(void)
{
	const struct itimerval timer = { { 0, 50000 }, { 0, 50000 } };
	const int fd = get_loopback_nic()->channel->fd;
	uint64_t event;

	CHECK(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore_signal }, NULL));
	CHECK(!setitimer(ITIMER_REAL, &timer, NULL));
	report_call("read", read(fd, &event, sizeof(event)));
}

/* The child posts a receive to the Soft-RoCE queue that it inherits, and the parent sends to it. */
static void test_inherited_queues(void)
{
	struct nic *nic = get_loopback_nic();
	uint8_t *pages = map_pages(2);
	const struct ibv_mr *mr = register_pages(pages, 2);
	struct ibv_sge source = { (uintptr_t)pages, PAGE_BYTES, mr->lkey };
	struct ibv_sge target = { (uintptr_t)pages + PAGE_BYTES, PAGE_BYTES, mr->lkey };
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND, .sg_list = &source, .num_sge = 1 };
	struct ibv_recv_wr receive = { .sg_list = &target, .num_sge = 1 };
	pid_t child;

	report_call("a private mapping",
		    (long)mmap(NULL, PAGE_BYTES, PROT_RW, MAP_PRIVATE, nic->context->cmd_fd, 0));
	fill_pages(pages, 1, 'S');
	child = fork();
	if (child == 0)
		_exit(ibv_post_recv(nic->qp, &receive, &(struct ibv_recv_wr *){ NULL }));
	CHECK(wait_for_child(child) == 0);
	CHECK(!ibv_post_send(nic->qp, &send, &(struct ibv_send_wr *){ NULL }));
	CHECK(!nic_wait_completion(nic).status && !nic_wait_completion(nic).status);
	print_pages("the parent", pages, 2, NULL);
}

static void test_long_page_list(void)
{
	uint32_t *pages = (void *)map_pages(LONG_LIST_PAGES);
	uint32_t *scattered = (void *)map_pages(LONG_LIST_PAGES);
	const size_t stride = PAGE_BYTES / sizeof(*pages);
	size_t mismatch_count = 0;
	struct ibv_mr *mr;

	/* Faulting two ranges in alternately leaves neither with adjacent frames. */
	madvise(pages, LONG_LIST_PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
	madvise(scattered, LONG_LIST_PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
	for (uint32_t i = 0; i < LONG_LIST_PAGES; i++)
		pages[i * stride] = scattered[i * stride] = i;
	mr = register_pages(scattered, LONG_LIST_PAGES);
	for (uint32_t i = LONG_LIST_PAGES - 1, value; i < LONG_LIST_PAGES; i -= 31) {
		CHECK(!dma_read(get_loopback_nic(), mr->rkey, (uintptr_t)&scattered[i * stride],
				&value, sizeof(value)));
		mismatch_count += value != i;
	}
	printf("mismatches: %zu\n", mismatch_count);
}

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, int fd, int flags)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd,
					   flags };

	return ibv_open_xrcd(context, &attr);
}

static void test_xrc_domains(void)
{
	struct ibv_context *context = open_device(NULL);
	const int fd = create_filled_file(1), other_fd = create_filled_file(1);

	report_object("create", open_xrcd(context, fd, O_CREAT | O_EXCL));
	report_object("open the same file", open_xrcd(context, dup(fd), 0));
	report_object("create it again", open_xrcd(context, fd, O_CREAT | O_EXCL));
	report_object("open another file", open_xrcd(context, other_fd, 0));
	report_object("a closed descriptor", open_xrcd(context, 999, O_CREAT));
}

static void wait_for_removal(void)
{
	uint8_t *pages = map_pages(4);
	struct ibv_mr *mr = register_pages(pages, 4);
	struct nic *nic = get_loopback_nic();
	struct ibv_async_event event;
	struct ibv_wc completion;

	fill_by_dma(mr, 'D');
	wait_at_checkpoint("held");
	CHECK(!ibv_get_async_event(nic->context, &event));
	printf("event: %s\n",
	       event.event_type == IBV_EVENT_DEVICE_FATAL ? "DEVICE_FATAL" : "other");
	wait_at_checkpoint("removed");
	report_object("create", ibv_alloc_pd(nic->context));
	printf("completions: %d\n", ibv_poll_cq(nic->cq, 1, &completion));
	print_pages("memory", pages, 4, NULL);
}

/* Leaves every second page of a large range free while `command` runs. */
static int run_fragmented(char **command)
{
	uint8_t *pages = map_pages(FRAGMENTED_PAGES);
	pid_t child;

	madvise(pages, FRAGMENTED_PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
	CHECK(!madvise(pages, FRAGMENTED_PAGES * PAGE_BYTES, MADV_POPULATE_WRITE));
	for (size_t i = 0; i < FRAGMENTED_PAGES; i += 2)
		CHECK(!madvise(pages + i * PAGE_BYTES, PAGE_BYTES, MADV_DONTNEED));
	child = fork();
	if (child == 0)
		CHECK(!execvp(command[0], command));
	return wait_for_child(child);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "count-verbs", count_verbs },
		{ "count-data-path", count_data_path },
		{ "memlock", test_memlock },
		{ "interrupted-read", test_interrupted_read },
		{ "inherited-queues", test_inherited_queues },
		{ "long-page-list", test_long_page_list },
		{ "xrc-domains", test_xrc_domains },
		{ "removal", wait_for_removal },
	};

	CHECK(argc > 1);
	if (strcmp(argv[1], "--fragmented") == 0)
		return run_fragmented(argv + 2);
	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
