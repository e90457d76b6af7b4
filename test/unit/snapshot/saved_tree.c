/* SPDX-License-Identifier: MIT */
/* Every release must load all of these entries. Never edit them: a new format gets a new table. */
#include "unit/snapshot/saved_tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PORT DEVICE "/ports/1"
#define GPU "devices/pci0000:00/0000:00:02.0"

const struct saved_entry saved_entries[] = {
	{ MANIFEST,
	  .text = "version 1\n"
		  "netns 0\n"
		  "device uverbs2 index=7 driver=1 capabilities=0x180001234 dim=1 naming=1\n"
		  "gpu 0000:00:02.0\n" },
	{ "bus/pci/devices/0000:00:01.0", .target = "../../../" BRIDGE },
	{ "bus/pci/devices/0000:00:02.0", .target = "../../../" GPU },
	{ "bus/pci/devices/0000:01:00.0", .target = "../../../" BRIDGE "/0000:01:00.0" },
	{ "bus/pci/devices/0000:01:00.1", .target = "../../../" FUNCTION },
	{ .path = "bus/pci/drivers/mlx5_core" },
	{ "class/infiniband/mlx5_0", .target = "../../" DEVICE },
	{ "class/infiniband_verbs/abi_version", .text = "6\n" },
	{ "class/infiniband_verbs/uverbs2", .target = "../../" NODE },
	{ "class/misc/rdma_cm", .target = "../../devices/virtual/misc/rdma_cm" },
	{ "class/net/ib0", .target = "../../" FUNCTION "/net/ib0" },
	{ "class/pci_bus/0000:01", .target = "../../" BRIDGE "/pci_bus/0000:01" },
	{ BRIDGE "/class", .text = "0x060400\n" },
	{ BRIDGE "/max_link_speed", .text = "16.0 GT/s PCIe\n" },
	{ BRIDGE "/pci_bus/0000:01/device", .target = "../../../0000:00:01.0" },
	{ BRIDGE "/0000:01:00.0/class", .text = "0x020700\n" },
	{ FUNCTION "/class", .text = "0x020700\n" },
	{ FUNCTION "/config", .text = "\xb3\x15\x21\x10" },
	{ FUNCTION "/driver", .target = "../../../../bus/pci/drivers/mlx5_core" },
	{ FUNCTION "/net/ib0/ifindex", .text = "9\n" },
	{ FUNCTION "/net/ib0/speed", .text = "" },
	{ FUNCTION "/numa_node", .text = "0\n" },
	{ FUNCTION "/resource",
	  .text = "0x00000000f0000000 0x00000000f1ffffff 0x000000000014220c\n" },
	{ FUNCTION "/subsystem", .target = "../../../../bus/pci" },
	{ FUNCTION "/uevent", .text = "DRIVER=mlx5_core\nPCI_CLASS=20700\n" },
	{ DEVICE "/board_id", .text = "Made Up Board 2\n" },
	{ DEVICE "/device", .target = "../../../0000:01:00.1" },
	{ DEVICE "/fw_ver", .text = "28.39.1002\n" },
	{ DEVICE "/node_guid", .text = "0200:0000:0000:00a1\n" },
	{ DEVICE "/node_type", .text = "1: CA\n" },
	{ DEVICE "/sys_image_guid", .text = "0200:0000:0000:00a0\n" },
	{ PORT "/cap_mask", .text = "0xa751e848\n" },
	{ PORT "/counters/port_rcv_data", .text = "5\n" },
	{ PORT "/gid_attrs/types/0", .text = "IB/RoCE v1\n" },
	{ PORT "/gid_attrs/types/1", .text = "RoCE v2\n" },
	{ PORT "/gid_attrs/types/2", .text = "" },
	{ PORT "/gids/0", .text = "fe80:0000:0000:0000:0200:0000:0000:00a1\n" },
	{ PORT "/gids/1", .text = "0000:0000:0000:0000:0000:ffff:c000:0201\n" },
	{ PORT "/gids/2", .text = "0000:0000:0000:0000:0000:0000:0000:0000\n" },
	{ PORT "/hw_counters/lifespan", .text = "10\n" },
	{ PORT "/hw_counters/out_of_buffer", .text = "18446744073709551615\n" },
	{ PORT "/lid", .text = "0x1c\n" },
	{ PORT "/link_layer", .text = "InfiniBand\n" },
	{ PORT "/phys_state", .text = "5: LinkUp\n" },
	{ PORT "/pkeys/0", .text = "0xffff\n" },
	{ PORT "/state", .text = "4: ACTIVE\n" },
	{ NODE "/abi_version", .text = "1\n" },
	{ NODE "/dev", .text = "231:194\n" },
	{ NODE "/ibdev", .text = "mlx5_0\n" },
	{ GPU "/class", .text = "0x030200\n" },
	{ "devices/system/node/node0/cpumap", .text = "ff\n" },
	{ "devices/virtual/dmi/id/product_name", .text = "Example\n" },
	{ "devices/virtual/misc/rdma_cm/abi_version", .text = "4\n" },
	{ "devices/virtual/misc/rdma_cm/dev", .text = "10:121\n" },
	{ 0 },
};

void write_tree_file(const char *path, const char *text)
{
	fixture_write(".", path, text);
}

/* Makes the directories above a path, and leaves nothing at it. */
static void prepare_path(const char *path)
{
	if (unlink(path) == 0)
		return;
	write_tree_file(path, "");
	ck_assert_int_eq(unlink(path), 0);
}

void write_tree_link(const char *path, const char *target)
{
	prepare_path(path);
	ck_assert_int_eq(symlink(target, path), 0);
}

void enter_saved_tree(void)
{
	ck_assert_int_eq(chdir(create_private_fixture()), 0);
	ck_assert_int_eq(mkdir("saved", S_IRWXU), 0);
	ck_assert_int_eq(chdir("saved"), 0);
	for (const struct saved_entry *spec = saved_entries; spec->path; spec++) {
		if (spec->text) {
			write_tree_file(spec->path, spec->text);
		} else if (spec->target) {
			write_tree_link(spec->path, spec->target);
		} else {
			prepare_path(spec->path);
			ck_assert_int_eq(mkdir(spec->path, S_IRWXU), 0);
		}
	}
}

int take_snapshot(const char *root, const char *device, struct rdmaproxy_snapshot **snapshot)
{
	const struct rdmaproxy_snapshot_config config = {
		.size = sizeof(config),
		.root = root,
		.devices = device ? (const char *const[]){ device, NULL } : NULL,
	};

	return rdmaproxy_snapshot_take(&config, snapshot, &guest->reason);
}

static struct rdmaproxy_snapshot *guest_snapshot;

static void free_guest_snapshot(void)
{
	rdmaproxy_snapshot_free(guest_snapshot);
}

void start_guest_on_tree(void)
{
	ASSERT_OK(take_snapshot(".", NULL, &guest_snapshot));
	atexit(free_guest_snapshot);
	ASSERT_OK(guest_start(guest, guest_snapshot));
}
