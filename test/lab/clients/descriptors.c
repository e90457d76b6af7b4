/* SPDX-License-Identifier: MIT */
/* Duplicates, passes, inherits, polls and reads the device's file descriptors. */
#include "pages.h"
#include "raw.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
	INHERITED_FD = 100,
	EVENT_TIMEOUT_MS = 100000,
};

static void print_fd_flags(const char *label, int fd)
{
	printf("%s: access mode %d, non-blocking %d, close-on-exec %d\n", label,
	       fcntl(fd, F_GETFL) & O_ACCMODE, !!(fcntl(fd, F_GETFL) & O_NONBLOCK),
	       fcntl(fd, F_GETFD));
}

static void test_attributes(void)
{
	struct nic *nic = get_loopback_nic();
	struct stat status;
	char bytes[16];

	print_fd_flags("device", nic->context->cmd_fd);
	print_fd_flags("async events", nic->context->async_fd);
	print_fd_flags("channel", nic->channel->fd);
	CHECK(!fstat(nic->context->cmd_fd, &status));
	printf("character device %d, %u:%u\n", S_ISCHR(status.st_mode), major(status.st_rdev),
	       minor(status.st_rdev));
	report_call("read the device", read(nic->context->cmd_fd, bytes, sizeof(bytes)));
	report_call("seek the device", lseek(nic->context->cmd_fd, 0, SEEK_SET));
	report_call("write the channel", write(nic->channel->fd, bytes, sizeof(bytes)));
}

/* Both transports must work on `fd`, and list the PD that was created on the original. */
static void use_device_fd(const char *label, int fd)
{
	uint32_t unused_handle = UINT16_MAX;
	struct command command = {
		IB_USER_VERBS_CMD_DEALLOC_PD, &unused_handle, sizeof(unused_handle), NULL, 0, 0
	};

	printf("%s: %u PD, %s\n", label, count_handles(fd, UVERBS_OBJECT_PD),
	       get_error_name(command_write(fd, &command)));
}

static int pass_over_socket(int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct msghdr message = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct cmsghdr *rights = (struct cmsghdr *)control;
	int sockets[2];

	rights->cmsg_len = CMSG_LEN(sizeof(fd));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets));
	CHECK(sendmsg(sockets[0], &message, 0) == 0 && !close(fd));
	CHECK(recvmsg(sockets[1], &message, 0) == 0);
	memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	return fd;
}

static void test_duplicates(void)
{
	struct ibv_context *context = open_device(NULL);
	int original = context->cmd_fd, copy = dup(original);

	CHECK(ibv_alloc_pd(context));
	use_device_fd("dup", copy);
	CHECK(!close(original));
	use_device_fd("the original closed", copy);
	CHECK(open("/dev/null", O_WRONLY) == original);
	report_call("its number, on another file", write(original, "x", 1));
	use_device_fd("dup2", dup2(copy, original));
	int high_fd = fcntl(copy, F_DUPFD, 900);
	CHECK(!close(original) && !close(copy));
	use_device_fd("F_DUPFD", high_fd);
	use_device_fd("passed over a socket", pass_over_socket(high_fd));
}

static void run_after_exec(void)
{
	printf("after exec: %u PD\n", count_handles(INHERITED_FD, UVERBS_OBJECT_PD));
}

/* A child registers its own memory through the parent's context. */
static void test_inherited(void)
{
	struct nic *nic = get_loopback_nic();
	uint8_t *page = map_pages(1);
	struct ibv_mr *shared_mr = (void *)map_pages_at(NULL, 1, PROT_RW, MAP_SHARED_ANON, -1);
	pid_t child = fork();

	if (child == 0) {
		fill_pages(page, 1, 'C');
		struct ibv_mr *mr = ibv_reg_mr(nic->pd, page, PAGE_BYTES, ACCESS_READ_WRITE);
		CHECK(mr && dup2(nic->context->cmd_fd, INHERITED_FD) == INHERITED_FD);
		*shared_mr = *mr;
		CHECK(!execl("/proc/self/exe", "descriptors", "--after-exec", NULL));
	}
	CHECK(wait_for_child(child) == 0);
	print_pages("the child's MR outlives it", page, 1, shared_mr);
}

static void generate_event(void)
{
	struct nic *nic = get_loopback_nic();
	char byte;

	CHECK(!ibv_req_notify_cq(nic->cq, 0));
	CHECK(!dma_read(nic, nic->bounce->rkey, (uintptr_t)nic->bounce->addr, &byte, 1));
}

static void print_readiness(const char *label, int fd, int timeout_ms)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLOUT };
	struct pollfd entry = { .fd = fd, .events = POLLIN | POLLOUT };
	int epoll = epoll_create1(0);

	CHECK(poll(&entry, 1, timeout_ms) >= 0 && !epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	printf("%s: poll %#x, epoll %d\n", label, entry.revents, epoll_wait(epoll, &event, 1, 0));
	CHECK(!close(epoll));
}

static void test_polling(void)
{
	int fd = dup(get_loopback_nic()->channel->fd);
	uint64_t cookies[4];

	CHECK(!fcntl(get_loopback_nic()->channel->fd, F_SETFL, O_NONBLOCK));
	print_fd_flags("the copy", fd);
	print_readiness("idle", fd, 0);
	report_call("read", read(fd, cookies, sizeof(cookies)));
	generate_event();
	generate_event();
	print_readiness("two events", fd, EVENT_TIMEOUT_MS);
	report_call("a short read", read(fd, cookies, 4));
	printf("a long read: %zd\n", read(fd, cookies, sizeof(cookies)));
	CHECK(cookies[0] == (uintptr_t)get_loopback_nic()->cq);
	print_readiness("one event", fd, EVENT_TIMEOUT_MS);
	printf("a long read: %zd\n", read(fd, cookies, sizeof(cookies)));
	print_readiness("idle again", fd, 0);
	CHECK(!ioctl(fd, FIONBIO, &(int){ 0 }));
	print_fd_flags("the original", get_loopback_nic()->channel->fd);
}

/* ibv_destroy_cq() waits for the ack of every event that was read, so read-ahead would hang it. */
static void test_unread_events(void)
{
	struct nic *nic = get_loopback_nic();
	int fd = nic->channel->fd;

	generate_event();
	print_readiness("an event", fd, EVENT_TIMEOUT_MS);
	CHECK(!ibv_destroy_qp(nic->qp));
	report_errno("destroy the CQ", ibv_destroy_cq(nic->cq));
	print_readiness("the event was discarded", fd, 0);
}

static void *wait_for_async_event(void *unused)
{
	struct ibv_async_event event;

	CHECK(!ibv_get_async_event(get_loopback_nic()->context, &event));
	printf("async event: %s\n", ibv_event_type_str(event.event_type));
	CHECK(event.element.qp == get_loopback_nic()->qp);
	ibv_ack_async_event(&event);
	return unused;
}

/* One thread blocks in read() while another calls verbs, the last of which generates an event. */
static void test_blocked_reader(void)
{
	struct nic *nic = get_loopback_nic();
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	uint8_t *page = map_pages(1);
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, wait_for_async_event, NULL));
	for (int i = 0; i < 20; i++)
		deregister_mr(register_pages(page, 1));
	print_pages("while the reader is blocked", page, 1, register_pages(page, 1));
	CHECK(!ibv_modify_qp(nic->qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	CHECK(!pthread_join(thread, NULL) && !ibv_destroy_qp(nic->qp));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "attributes", test_attributes },       { "duplicates", test_duplicates },
		{ "inherited", test_inherited },         { "polling", test_polling },
		{ "unread-events", test_unread_events }, { "blocked-reader", test_blocked_reader },
	};

	if (argc != 2 || strcmp(argv[1], "--after-exec") != 0)
		return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
	run_after_exec();
	return EXIT_SUCCESS;
}
