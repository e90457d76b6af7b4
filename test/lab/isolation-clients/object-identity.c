/* SPDX-License-Identifier: MIT */
/*
 * usage: object-identity [SCENARIO]...
 * Uses device nodes, inodes, descriptors and QP numbers that can name another object.
 */
#include "../clients/raw.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	OPENER_COUNT = 8
};

static char node_path[PATH_MAX];

static void find_node_path(void)
{
	struct ibv_context *context = open_device(NULL);

	snprintf(node_path, sizeof(node_path), "/dev/infiniband/%s", context->device->dev_name);
	CHECK(!ibv_close_device(context));
}

/* Opens the node and reads the device's sysfs, before and after the suite moves the device. */
static void reopen_node(void)
{
	char state_path[PATH_MAX];

	find_node_path();
	snprintf(state_path, sizeof(state_path), "/sys/class/infiniband/%s/ports/1/state",
		 getenv("RDMA_DEVICE"));
	for (int is_moved = 0; is_moved <= 1; is_moved++) {
		const int node_fd = open(node_path, O_RDWR);
		char byte;

		report_call(is_moved ? "node after the move" : "node", node_fd);
		close(node_fd);
		const int state_fd = open(state_path, O_RDONLY);
		report_call(is_moved ? "sysfs after the move" : "sysfs",
			    state_fd < 0 ? state_fd : read(state_fd, &byte, 1));
		close(state_fd);
		if (!is_moved)
			wait_at_checkpoint("opened");
	}
}

/* Opens the node until that fails. Writes one byte to `ready_fd` after the first success. */
static _Noreturn void open_until_revoked(dev_t expected_device, int ready_fd)
{
	struct stat status;
	int fd;

	for (bool is_first = true; (fd = open(node_path, O_RDWR)) >= 0; is_first = false) {
		CHECK(!fstat(fd, &status));
		CHECK(status.st_rdev == expected_device);
		CHECK(!is_first || write(ready_fd, "", 1) == 1);
		close(fd);
	}
	exit(EXIT_SUCCESS);
}

/* Keeps several open() calls in progress, so that a revocation falls inside one of them. */
static void open_during_revocation(void)
{
	pid_t openers[OPENER_COUNT];
	struct stat status;
	int ready_pipe[2];
	char byte;

	find_node_path();
	CHECK(!stat(node_path, &status) && !pipe(ready_pipe));
	for (size_t i = 0; i < OPENER_COUNT; i++)
		if ((openers[i] = fork()) == 0)
			open_until_revoked(status.st_rdev, ready_pipe[1]);
	close(ready_pipe[1]);
	for (size_t i = 0; i < OPENER_COUNT; i++)
		CHECK(read(ready_pipe[0], &byte, 1) == 1);
	wait_at_checkpoint("opening");
	for (size_t i = 0; i < OPENER_COUNT; i++)
		CHECK(wait_for_child(openers[i]) == EXIT_SUCCESS);
	report_call("rdma_cm after revocation", open("/dev/infiniband/rdma_cm", O_RDWR));
}

static void create_exclusive_xrcd(struct ibv_context *context, const char *label, int fd)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = O_CREAT | O_EXCL,
	};

	report_object(label, ibv_open_xrcd(context, &attr));
}

static int create_unlinked_file(void)
{
	const int fd = open("xrcd", O_RDWR | O_CREAT | O_EXCL, S_IRUSR);

	CHECK(fd >= 0 && !unlink("xrcd"));
	return fd;
}

/* The working directory must be on a file system that reuses free inode numbers, such as ext4. */
static void reuse_xrcd_inode(void)
{
	struct ibv_context *context = open_device(NULL);
	const int fd = create_unlinked_file();

	create_exclusive_xrcd(context, "first file", fd);
	create_exclusive_xrcd(context, "first file again", fd);
	CHECK(!close(fd));
	create_exclusive_xrcd(context, "second file", create_unlinked_file());
}

/* Opens an XRC target QP by its number, which is valid only in the domain that has the QP. */
static void open_xrc_qp(void)
{
	struct ibv_context *context = open_device(NULL);
	struct ibv_xrcd_init_attr xrcd_attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct ibv_qp_init_attr_ex qp_attr = { .qp_type = IBV_QPT_XRC_RECV,
					       .comp_mask = IBV_QP_INIT_ATTR_XRCD };

	CHECK((qp_attr.xrcd = ibv_open_xrcd(context, &xrcd_attr)));
	const struct ibv_qp *qp = ibv_create_qp_ex(context, &qp_attr);
	CHECK(qp);

	struct ibv_qp_open_attr open_attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qp->qp_num,
		.xrcd = qp_attr.xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	report_object("through its own domain", ibv_open_qp(context, &open_attr));
	CHECK((open_attr.xrcd = ibv_open_xrcd(context, &xrcd_attr)));
	report_object("through another domain", ibv_open_qp(context, &open_attr));
}

static void use_foreign_event_file(void)
{
	struct ibv_context *context = open_device("rxe0");
	struct ibv_comp_channel *own_channel = ibv_create_comp_channel(context);
	struct ibv_comp_channel *foreign_channel = ibv_create_comp_channel(open_device("rxe1"));

	CHECK(own_channel && foreign_channel);
	CHECK(ibv_create_cq(context, 1, NULL, own_channel, 0));
	CHECK(!report_object("CQ on rxe1's channel",
			     ibv_create_cq(context, 1, NULL, foreign_channel, 0)));
}

/* GET_CONTEXT by write(), as rdma-core sent it before version 28. */
static void create_legacy_context(void)
{
	struct ib_uverbs_get_context request = { 0 };
	struct ib_uverbs_get_context_resp response = { 0 };
	struct ib_uverbs_alloc_pd pd_request = { 0 };
	struct ib_uverbs_alloc_pd_resp pd_response;

	find_node_path();
	const int fd = open(node_path, O_RDWR);
	CHECK(fd >= 0);
	CHECK(!command_write(fd,
			     &(struct command){ IB_USER_VERBS_CMD_GET_CONTEXT, &request,
						sizeof(request), &response, sizeof(response), 0 }));
	printf("completion vectors: %u\n", response.num_comp_vectors);
	report_call("async file", fcntl(response.async_fd, F_GETFD));
	report_errno("PD",
		     command_write(fd, &(struct command){ IB_USER_VERBS_CMD_ALLOC_PD, &pd_request,
							  sizeof(pd_request), &pd_response,
							  sizeof(pd_response), 0 }));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "moved-device", reopen_node },
		{ "revocation", open_during_revocation },
		{ "xrcd-inode", reuse_xrcd_inode },
		{ "xrc-qp-number", open_xrc_qp },
		{ "event-file", use_foreign_event_file },
		{ "legacy-context", create_legacy_context },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
