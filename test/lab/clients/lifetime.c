/* SPDX-License-Identifier: MIT */
/*
 * Drops the last reference to a context by close, munmap, exec or SIGKILL. Its objects and pins
 * must exist at the checkpoint "held", and not at "released".
 */
#include "pages.h"
#include "raw.h"

#include <rdma/rdma_user_rxe.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	PAGE_COUNT = 64,
};

/* Returns the only reference to the context. The async event file stays open, but holds none. */
static int create_context_with_mr(void)
{
	struct ibv_context *context = open_device(NULL);
	struct ibv_pd *pd = ibv_alloc_pd(context);

	CHECK(pd &&
	      ibv_reg_mr(pd, map_pages(PAGE_COUNT), PAGE_COUNT * PAGE_BYTES, ACCESS_READ_WRITE));
	return context->cmd_fd;
}

static void release_by_close(void)
{
	int fd = create_context_with_mr(), copy = dup(fd);

	CHECK(!close(fd));
	wait_at_checkpoint("held");
	CHECK(!close(copy));
	wait_at_checkpoint("released");
}

static void release_by_unmap(void)
{
	struct ib_uverbs_create_cq request = { .cqe = 1, .comp_channel = -1 };
	struct {
		uint32_t handle, entries;
		struct rxe_create_cq_resp driver;
	} response;
	struct command create = { IB_USER_VERBS_CMD_CREATE_CQ,
				  &request,
				  sizeof(request),
				  &response,
				  sizeof(struct ib_uverbs_create_cq_resp),
				  sizeof(response.driver) };
	int fd = create_context_with_mr();

	CHECK(!command_invoke(fd, &create));
	void *queue =
		mmap(NULL, PAGE_BYTES, PROT_RW, MAP_SHARED, fd, (off_t)response.driver.mi.offset);
	CHECK(queue != MAP_FAILED && !close(fd));
	wait_at_checkpoint("held");
	CHECK(!munmap(queue, PAGE_BYTES));
	wait_at_checkpoint("released");
}

static void release_by_exec(void)
{
	create_context_with_mr();
	get_loopback_nic();
	wait_at_checkpoint("held");
	CHECK(!execlp("sh", "sh", "-c", "echo checkpoint released; read -r line; true", NULL));
}

static void release_by_kill(void)
{
	int fd = create_context_with_mr();
	pid_t child = fork();

	if (child == 0) {
		get_loopback_nic();
		pause();
	}
	CHECK(child > 0 && !close(fd));
	wait_at_checkpoint("held");
	CHECK(!kill(child, SIGKILL) && wait_for_child(child));
	wait_at_checkpoint("released");
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "close", release_by_close },
		{ "unmap", release_by_unmap },
		{ "exec", release_by_exec },
		{ "kill", release_by_kill },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
