/* SPDX-License-Identifier: MIT */
/* Netlink dumps for each object listed, and snapshots for each device, in empty ioctls. */
#include <linux/netlink.h>

#include <rdma/rdma_netlink.h>
#include <rdmaproxy/netlink.h>

#include "bench.h"

static double time_dump(size_t count)
{
	struct {
		struct nlmsghdr header;
		struct nlattr attr;
		uint32_t index;
	} request = { { sizeof(request), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_MR_GET),
			NLM_F_REQUEST | NLM_F_DUMP, 0, 0 },
		      { NLA_HDRLEN + sizeof(uint32_t), RDMA_NLDEV_ATTR_DEV_INDEX },
		      MLX5 + 1 };
	struct nlmsghdr reply[RDMAPROXY_NETLINK_MAX_REPLY / sizeof(struct nlmsghdr)];
	struct rdmaproxy_file *netlink;
	struct device device;
	struct mr_pair pair;
	size_t bytes = 0;
	double time;

	device_open(&device, MLX5);
	mr_pair_prepare(&pair, &device, SMALL_MR);
	for (size_t i = 0; i < count; i++)
		send_prepared(&pair.create);
	CHECK(rdmaproxy_netlink_open(embedder.proxy, &netlink) == 0);

	time = get_time_ns();
	CHECK(rdmaproxy_netlink_send(netlink, NULL, &request, sizeof(request)) > 0);
	for (int64_t length;
	     (length = rdmaproxy_netlink_receive(netlink, NULL, reply, sizeof(reply), 0)) > 0;)
		bytes += length;
	time = get_time_ns() - time;

	CHECK(bytes > count * 2 * NLA_HDRLEN);
	rdmaproxy_close(netlink);
	device_close(&device);
	return time / (double)count;
}

static double time_dump_1k(void)
{
	return time_dump(1000);
}

static double time_dump_100k(void)
{
	return time_dump(100000);
}

static void take_snapshot(void *unused)
{
	(void)unused;
	rdmaproxy_snapshot_free(fixture_take_snapshot(embedder.sysfs, NULL));
}

static double time_snapshot_device(void)
{
	return time_operation(take_snapshot, NULL) / FIXTURE_DEVICES;
}

const struct benchmark view_benchmarks[] = {
	{ "netlink_dump_1k", time_dump_1k, time_empty_ioctl },
	{ "netlink_dump_100k", time_dump_100k, time_empty_ioctl },
	{ "snapshot_device", time_snapshot_device, time_empty_ioctl },
	{ NULL, NULL, NULL },
};
