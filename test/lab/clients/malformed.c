/* SPDX-License-Identifier: MIT */
/*
 * Sends requests with one defect each, and prints the errno. Resource usage must be the same at
 * both checkpoints.
 */
#include "raw.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	UNKNOWN_ID = 0x77,
};

#define UNMAPPED_ADDRESS ((void *)PAGE_BYTES)

static struct nic nic;
static int fd;
static uint8_t *pages; /* two writable pages, then a read-only one, then a hole */
static union method method;

static struct ib_uverbs_attr *init_query_port(void)
{
	static struct ib_uverbs_query_port_resp_ex port;

	method_init(&method, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT);
	method_add_attr(&method, UVERBS_ATTR_QUERY_PORT_PORT_NUM, sizeof(uint64_t), PORT_NUM);
	method_add_output(&method, UVERBS_ATTR_QUERY_PORT_RESP, &port, sizeof(port));
	return method.header.attrs;
}

/* Corrupts a valid QUERY_PORT, whose attributes are `attr`, with `expression`, and sends it. */
#define SEND_CORRUPT_METHOD(expression)                              \
	do {                                                         \
		struct ib_uverbs_attr *attr = init_query_port();     \
		(void)attr, (void)(expression);                      \
		report_errno(#expression, method_call(fd, &method)); \
	} while (0)

static void test_bad_methods(void)
{
	SEND_CORRUPT_METHOD("nothing");
	SEND_CORRUPT_METHOD(method.header.length--);
	SEND_CORRUPT_METHOD(method.header.length = 2 * PAGE_BYTES);
	SEND_CORRUPT_METHOD(method.header.num_attrs = UINT16_MAX);
	SEND_CORRUPT_METHOD(method.header.reserved1 = 1);
	SEND_CORRUPT_METHOD(method.header.reserved2 = 1);
	SEND_CORRUPT_METHOD(method.header.driver_id++);
	SEND_CORRUPT_METHOD(method.header.object_id = UNKNOWN_ID);
	SEND_CORRUPT_METHOD(method.header.method_id = UNKNOWN_ID);
	SEND_CORRUPT_METHOD(method.header.method_id = 1 << UVERBS_ID_NS_SHIFT);
	SEND_CORRUPT_METHOD(method_add_attr(&method, UNKNOWN_ID, 0, 0));
	SEND_CORRUPT_METHOD(method_add_attr(&method, UNKNOWN_ID, 64, PAGE_BYTES)->flags = 0);
	SEND_CORRUPT_METHOD(method_add_attr(&method, attr[0].attr_id, attr[0].len, PORT_NUM));
	SEND_CORRUPT_METHOD((attr[0].attr_id = UNKNOWN_ID, attr[0].flags = 0));
	SEND_CORRUPT_METHOD(attr[0].len = 4);
	SEND_CORRUPT_METHOD(attr[0].data = UNKNOWN_ID);
	SEND_CORRUPT_METHOD(attr[0].attr_data.reserved = 1);
	SEND_CORRUPT_METHOD(attr[1].len = 4);
	SEND_CORRUPT_METHOD(attr[1].data = PAGE_BYTES);
	SEND_CORRUPT_METHOD(attr[1].data = (uintptr_t)pages + 2 * PAGE_BYTES);
	SEND_CORRUPT_METHOD(attr[1].data = (uintptr_t)pages + 2 * PAGE_BYTES - 8);
	report_call("an unmapped request", ioctl(fd, RDMA_VERBS_IOCTL, UNMAPPED_ADDRESS));
	report_call("another ioctl", ioctl(fd, RDMA_VERBS_IOCTL + 1, &method));
	report_call("on an event file", ioctl(nic.channel->fd, RDMA_VERBS_IOCTL, &method));
}

static void destroy_pd(const char *label, uint16_t length, uint64_t handle)
{
	method_init(&method, UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY);
	method_add_attr(&method, UVERBS_ATTR_DESTROY_PD_HANDLE, length, handle);
	report_errno(label, method_call(fd, &method));
}

static void test_bad_handles(void)
{
	struct ibv_pd *pd = ibv_alloc_pd(nic.context);

	CHECK(pd);
	destroy_pd("no such handle", 0, UNKNOWN_ID);
	destroy_pd("a handle with high bits", 0, pd->handle + (1ULL << 32));
	destroy_pd("a negative handle", 0, UINT64_MAX);
	destroy_pd("a handle with a length", 4, pd->handle);
	CHECK(!ibv_dealloc_pd(pd));
}

static void test_bad_channels(void)
{
	struct ibv_context *other = open_device(NULL);
	struct ibv_comp_channel *other_channel = ibv_create_comp_channel(other);
	const int channels[] = { UNKNOWN_ID, STDOUT_FILENO, fd, nic.context->async_fd,
				 other_channel->fd };

	for (size_t i = 0; i < ARRAY_SIZE(channels); i++) {
		struct ibv_comp_channel channel = { .context = nic.context, .fd = channels[i] };

		report_object("a CQ on the wrong file",
			      ibv_create_cq(nic.context, 1, NULL, &channel, 0));
	}
	CHECK(!ibv_destroy_comp_channel(other_channel) && !ibv_close_device(other));
}

static void send_by_both_transports(const char *label, struct command command)
{
	printf("%s: %s by write", label, get_error_name(command_write(fd, &command)));
	printf(", %s by ioctl\n", get_error_name(command_invoke(fd, &command)));
}

#define SEND_CORRUPT_FRAME(expression)                             \
	do {                                                       \
		struct frame frame;                                \
		size_t size = command_encode(&query, &frame);      \
		(void)(expression);                                \
		report_call(#expression, write(fd, &frame, size)); \
	} while (0)

static void test_bad_frames(void)
{
	struct ib_uverbs_query_port request = { .port_num = PORT_NUM };
	struct ib_uverbs_query_port_resp response;
	const struct command query = { IB_USER_VERBS_CMD_QUERY_PORT,
				       &request,
				       sizeof(request),
				       &response,
				       sizeof(response),
				       0 };

	SEND_CORRUPT_FRAME("nothing");
	SEND_CORRUPT_FRAME(size = 0);
	SEND_CORRUPT_FRAME(size = 7);
	SEND_CORRUPT_FRAME(size += 4);
	SEND_CORRUPT_FRAME(frame.header.in_words++);
	SEND_CORRUPT_FRAME(frame.header.out_words--);
	SEND_CORRUPT_FRAME(frame.header.command = UNKNOWN_ID);
	SEND_CORRUPT_FRAME(frame.header.command = IB_USER_VERBS_CMD_QUERY_AH);
	SEND_CORRUPT_FRAME(frame.header.command |= 1 << 16);
	SEND_CORRUPT_FRAME(frame.header.command |= IB_USER_VERBS_CMD_FLAG_EXTENDED);
	SEND_CORRUPT_FRAME(frame.body[0] = 0);
	SEND_CORRUPT_FRAME(frame.body[0] = PAGE_BYTES);
	SEND_CORRUPT_FRAME((frame.header.in_words += 2, size += 8));
	SEND_CORRUPT_FRAME((frame.header.in_words += 2, size += 8, frame.body[2] = 1));
	report_call("an unmapped frame",
		    syscall(SYS_write, fd, UNMAPPED_ADDRESS, sizeof(struct frame)));
}

/* Each of these fails only after the object was created, or its pages were pinned. */
static void test_late_failures(void)
{
	struct ib_uverbs_reg_mr mr = {
		.start = (uintptr_t)pages,
		.length = PAGE_BYTES,
		.pd_handle = nic.pd->handle,
		.access_flags = ACCESS_READ_WRITE,
	};
	struct ib_uverbs_reg_mr_resp response;
	struct command command = {
		IB_USER_VERBS_CMD_REG_MR, &mr, sizeof(mr), pages + 2 * PAGE_BYTES,
		sizeof(response),         0
	};

	send_by_both_transports("an MR with a read-only response", command);
	command.response = &response;
	mr.length = 3 * PAGE_BYTES;
	send_by_both_transports("an MR that ends read-only", command);
	mr.length = 4 * PAGE_BYTES, mr.access_flags = ACCESS_READ_ONLY;
	send_by_both_transports("an MR that ends in a hole", command);
	mr.length = PAGE_BYTES, mr.access_flags = 1 << 19;
	send_by_both_transports("an MR with unknown access", command);
	mr.access_flags = 0, mr.pd_handle = nic.cq->handle;
	send_by_both_transports("an MR in a CQ", command);

	command = (struct command){ IB_USER_VERBS_CMD_ALLOC_PD, pages, 8,
				    pages + 2 * PAGE_BYTES,     4,     0 };
	send_by_both_transports("a PD with a read-only response", command);
}

/* clang-format off */
#define COMMAND(NAME, name, response_size, ...)                                         \
	{ #NAME, IB_USER_VERBS_CMD_##NAME, &(struct ib_uverbs_##name){ __VA_ARGS__ },   \
	  sizeof(struct ib_uverbs_##name), response_size }
/* clang-format on */
#define WITHOUT_RESPONSE(NAME, name, ...) COMMAND(NAME, name, 0, __VA_ARGS__)
#define WITH_RESPONSE(NAME, name, ...) \
	COMMAND(NAME, name, sizeof(struct ib_uverbs_##name##_resp), __VA_ARGS__)

/* On a context with no objects, the only defect in each of these is handle 0 (or port 0). */
static void test_every_command(void)
{
	const struct {
		const char *name;
		uint32_t number;
		const void *request;
		size_t request_size, response_size;
	} commands[] = {
		WITH_RESPONSE(GET_CONTEXT, get_context, .response = 0),
		WITH_RESPONSE(QUERY_PORT, query_port, .port_num = 0),
		WITHOUT_RESPONSE(DEALLOC_PD, dealloc_pd, .pd_handle = 0),
		WITH_RESPONSE(CREATE_AH, create_ah, .attr.port_num = 1),
		WITHOUT_RESPONSE(DESTROY_AH, destroy_ah, .ah_handle = 0),
		WITH_RESPONSE(REG_MR, reg_mr, .pd_handle = 0),
		WITH_RESPONSE(REREG_MR, rereg_mr, .flags = IBV_REREG_MR_CHANGE_ACCESS),
		WITHOUT_RESPONSE(DEREG_MR, dereg_mr, .mr_handle = 0),
		WITH_RESPONSE(ALLOC_MW, alloc_mw, .pd_handle = 0),
		WITHOUT_RESPONSE(DEALLOC_MW, dealloc_mw, .mw_handle = 0),
		WITH_RESPONSE(RESIZE_CQ, resize_cq, .cqe = 1),
		WITH_RESPONSE(DESTROY_CQ, destroy_cq, .cq_handle = 0),
		WITHOUT_RESPONSE(REQ_NOTIFY_CQ, req_notify_cq, .cq_handle = 0),
		WITH_RESPONSE(CREATE_QP, create_qp, .qp_type = IBV_QPT_RC),
		WITH_RESPONSE(QUERY_QP, query_qp, .qp_handle = 0),
		WITHOUT_RESPONSE(MODIFY_QP, modify_qp, .qp_handle = 0),
		WITH_RESPONSE(DESTROY_QP, destroy_qp, .qp_handle = 0),
		WITH_RESPONSE(POST_SEND, post_send, .wqe_size = sizeof(struct ib_uverbs_send_wr)),
		WITHOUT_RESPONSE(ATTACH_MCAST, attach_mcast, .qp_handle = 0),
		WITHOUT_RESPONSE(DETACH_MCAST, detach_mcast, .qp_handle = 0),
		WITH_RESPONSE(CREATE_SRQ, create_srq, .pd_handle = 0),
		WITHOUT_RESPONSE(MODIFY_SRQ, modify_srq, .srq_handle = 0),
		WITH_RESPONSE(QUERY_SRQ, query_srq, .srq_handle = 0),
		WITH_RESPONSE(DESTROY_SRQ, destroy_srq, .srq_handle = 0),
	};
	struct ibv_context *empty_context = open_device(NULL);

	fd = empty_context->cmd_fd;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct command command = {
			commands[i].number,        commands[i].request,
			commands[i].request_size,  commands[i].response_size ? pages : NULL,
			commands[i].response_size, 0
		};

		send_by_both_transports(commands[i].name, command);
		command.request_size -= sizeof(uint32_t);
		send_by_both_transports("  too short", command);
	}
	CHECK(!ibv_close_device(empty_context));
}

static void test_without_context(void)
{
	char path[sizeof("/dev/infiniband/") + IBV_SYSFS_NAME_MAX];

	snprintf(path, sizeof(path), "/dev/infiniband/%s", nic.context->device->dev_name);
	fd = open(path, O_RDWR);
	SEND_CORRUPT_METHOD("no context");
	send_by_both_transports(
		"a PD without a context",
		(struct command){ IB_USER_VERBS_CMD_ALLOC_PD, pages, 8, pages, 4, 0 });
	report_call("mmap without a context",
		    (long)mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0));
	CHECK(!close(fd));
}

static void test_bad_mappings(void)
{
	report_call("mmap of an unknown offset",
		    (long)mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 1L << 40));
	report_call("mmap of an event file",
		    (long)mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, nic.channel->fd, 0));
}

static int find_lowest_free_fd(void)
{
	int copy = dup(STDOUT_FILENO);

	CHECK(!close(copy));
	return copy;
}

int main(void)
{
	nic_open(&nic, NULL, DEFAULT_GID_INDEX);
	fd = nic.context->cmd_fd;
	int lowest_free_fd = find_lowest_free_fd();

	/* A sandbox may allocate state at a process's first registration, and keep it. */
	CHECK(!ibv_dereg_mr(ibv_reg_mr(nic.pd, map_pages(1), PAGE_BYTES, IBV_ACCESS_LOCAL_WRITE)));
	wait_at_checkpoint("before");
	test_bad_handles();
	test_bad_channels();
	pages = map_pages(5);
	CHECK(!mprotect(pages + 2 * PAGE_BYTES, PAGE_BYTES, PROT_READ) &&
	      !munmap(pages + 3 * PAGE_BYTES, PAGE_BYTES));
	test_bad_methods();
	test_bad_frames();
	test_late_failures();
	test_bad_mappings();
	test_every_command();
	test_without_context();
	printf("PDs: %u, MRs: %u\n", count_handles(nic.context->cmd_fd, UVERBS_OBJECT_PD),
	       count_handles(nic.context->cmd_fd, UVERBS_OBJECT_MR));
	CHECK(find_lowest_free_fd() == lowest_free_fd && !munmap(pages, 3 * PAGE_BYTES));
	wait_at_checkpoint("after");
	nic_close(&nic);
	return EXIT_SUCCESS;
}
