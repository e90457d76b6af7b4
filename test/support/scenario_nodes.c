/* SPDX-License-Identifier: MIT */
/* A short scenario on real device nodes: a pseudo-terminal, which can be polled and written. */
#include "support/scenario.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>

#include "support/cm_calls.h"
#include "support/verbs_calls.h"

/* Links the node to the terminal. With a `number_file`, the snapshot gets its number too. */
static void create_node(const char *root, int master, const char *node, const char *number_file)
{
	char text[PATH_MAX];
	struct stat status;

	snprintf(text, sizeof(text), "%s/%s", root, node);
	fake_require(symlink(ptsname(master), text) == 0 && stat(text, &status) == 0,
		     "cannot make %s", text);
	snprintf(text, sizeof(text), "%u:%u\n", major(status.st_rdev), minor(status.st_rdev));
	if (number_file)
		fixture_write(root, number_file, text);
}

static void use_nodes(struct guest *guest, int master)
{
	struct context context = guest_make_context(guest->task, guest_open(guest, "uverbs2"),
						    RDMA_DRIVER_MLX5, TRANSPORT_METHOD);
	struct channel channel = { guest->task, guest_open(guest, "rdma_cm"), NULL };
	struct mlx5_ib_alloc_ucontext_req_v2 devx = { .flags = MLX5_IB_ALLOC_UCTX_DEVX };
	struct rdma_ucm_cmd_hdr written;

	channel.file = guest_get_file(guest, channel.fd);
	fake_require(guest_open(guest, "uverbs0") == -ENODEV, "a node with another number opens");
	fake_require(context.file && channel.file, "a node does not open");
	fake_require(alloc_pd(&context) == -ENOTTY, "an ioctl does not reach the node");

	/* For DEVX the library asks which capabilities it has. */
	fake_require(get_context(&context, UHW_IN(devx)) < 0, "a terminal has a context");
	fake_require(cm_create(&channel, RDMA_PS_TCP, 1) >= 0 &&
			     read(master, &written, sizeof(written)) > 0,
		     "a write does not reach the node");
}

void scenario_run_on_real_nodes(const char *root, void (*on_created)(void))
{
	int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	struct guest *guest = guest_new();

	fake_require(master >= 0 && unlockpt(master) == 0, "cannot make a pseudo-terminal");
	create_node(root, master, "uverbs0", NULL);
	create_node(root, master, "uverbs2", "class/infiniband_verbs/uverbs2/dev");
	create_node(root, master, "rdma_cm", "class/misc/rdma_cm/dev");

	struct rdmaproxy_snapshot *snapshot =
		fixture_take_snapshot(root, (const char *const[]){ "rxe0", "mlx5_0", NULL });

	fake_host.real_directory = guest->config.device_directory = root;
	guest->config.allow = RDMAPROXY_ALLOW_DEVX;
	fake_require(guest_start(guest, snapshot) == 0, "%s", guest->reason.text);
	if (on_created)
		on_created();
	use_nodes(guest, master);
	guest_free(guest);
	rdmaproxy_snapshot_free(snapshot);
	close(master);
}
