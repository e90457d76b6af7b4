/* SPDX-License-Identifier: MIT */
/* Taking and saving snapshots: the saved format, malformed trees, and confinement to the root. */
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "snapshot/devices.h"
#include "unit/snapshot/saved_tree.h"
#include "util/nlmsg.h"

#define ASSERT_REASON(expected)                                                     \
	ck_assert_msg(strstr(guest->reason.text, expected), "the reason is \"%s\"", \
		      guest->reason.text)

enum {
	TEXT_SIZE = 512,
	OPEN_DIRECTORIES = 16
};

static struct rdmaproxy_snapshot *snapshot;
static size_t leaf_count;

static const char *read_text(const char *path)
{
	static char text[TEXT_SIZE];
	FILE *file = fopen(path, "r");

	ck_assert_msg(file, "no %s", path);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

static int count_leaf(const char *path, const struct stat *status, int type, struct FTW *position)
{
	(void)type;
	leaf_count += !S_ISDIR(status->st_mode) && strcmp(path + position->base, ".keep") != 0;
	return 0;
}

/* Takes a snapshot of the working directory, saves it, and changes into the copy. */
static void enter_copy(void)
{
	ASSERT_OK(take_snapshot(".", NULL, &snapshot));
	ASSERT_OK(rdmaproxy_snapshot_save(snapshot, "../copy", &guest->reason));
	rdmaproxy_snapshot_free(snapshot);
	ck_assert_int_eq(chdir("../copy"), 0);
}

static void assert_tree_equals_saved_entries(void)
{
	nftw(".", count_leaf, OPEN_DIRECTORIES, FTW_PHYS);
	for (const struct saved_entry *spec = saved_entries; spec->path; spec++) {
		char target[TEXT_SIZE] = "";

		ck_assert_msg(access(spec->path, F_OK) == 0, "no %s", spec->path);
		if (spec->text)
			ck_assert_str_eq(read_text(spec->path), spec->text);
		if (readlink(spec->path, target, sizeof(target) - 1) > 0 || spec->target)
			ck_assert_pstr_eq(target, spec->target);
		leaf_count -= spec->text || spec->target;
	}
	ck_assert_uint_eq(leaf_count, 0);
}

TEST(version_1_loads_whole_and_saves_the_same)
{
	enter_saved_tree();
	enter_copy();
	assert_tree_equals_saved_entries();
}

TEST(a_saved_snapshot_has_no_empty_directory_for_git_to_drop)
{
	enter_saved_tree();
	enter_copy();
	ck_assert_int_eq(access("bus/pci/drivers/mlx5_core/.keep", F_OK), 0);
	ck_assert_int_eq(access("bus/pci/.keep", F_OK), -1);
	ASSERT_OK(take_snapshot(".", NULL, &snapshot));
	rdmaproxy_snapshot_free(snapshot);
}

TEST(a_dropped_empty_directory_is_refused_with_the_cause)
{
	enter_saved_tree();
	fixture_remove("bus/pci/drivers");
	ASSERT_ERRNO(EINVAL, take_snapshot(".", NULL, &snapshot));
	ASSERT_REASON(
		"0000:01:00.1/driver is a dangling link to ../../../../bus/pci/drivers/mlx5_core");
}

TEST(crlf_line_ends_load_as_lf)
{
	enter_saved_tree();
	for (const struct saved_entry *entry = saved_entries; entry->path; entry++) {
		char text[TEXT_SIZE] = "";
		size_t length = 0;

		for (const char *byte = entry->text; byte && *byte; byte++) {
			if (*byte == '\n')
				text[length++] = '\r';
			text[length++] = *byte;
		}
		if (entry->text)
			write_tree_file(entry->path, text);
	}
	enter_copy();
	assert_tree_equals_saved_entries();
}

TEST(pci_config_is_binary)
{
	enter_saved_tree();
	write_tree_file(FUNCTION "/config", "\r\n");
	enter_copy();
	ck_assert_str_eq(read_text(FUNCTION "/config"), "\r\n");
}

/* cp -L leaves a directory, and git without symbolic links a file. */
TEST_EACH(a_replaced_link_is_refused_with_the_cause, 2)
{
	enter_saved_tree();
	ck_assert_int_eq(unlink("class/infiniband/mlx5_0"), 0);
	write_tree_file(_i ? "class/infiniband/mlx5_0" : "class/infiniband/mlx5_0/node_guid",
			"1\n");
	ASSERT_ERRNO(EINVAL, take_snapshot(".", NULL, &snapshot));
	ASSERT_REASON("class/infiniband/mlx5_0 is not a symbolic link");
}

TEST(a_device_has_the_manifests_attributes)
{
	const struct snapshot_device *device;
	struct rdmaproxy_device_info info;
	uint8_t gid[16];

	enter_saved_tree();
	ASSERT_OK(take_snapshot(".", "mlx5_0", &snapshot));
	ASSERT_OK(rdmaproxy_snapshot_device(snapshot, 0, &info));
	ASSERT_ERRNO(ENOENT, rdmaproxy_snapshot_device(snapshot, 1, &info));
	ck_assert_str_eq(info.node, "uverbs2");
	ck_assert_uint_eq(info.driver_id, RDMA_DRIVER_MLX5);
	device = rdmaproxy__get_snapshot_device(snapshot, 0);
	ck_assert_uint_eq(device->index, 7);
	ck_assert_uint_eq(device->node_guid, 0x02000000000000a1);
	ck_assert_uint_eq(device->port_count, 1);
	ck_assert_uint_eq(rdmaproxy__get_cm_node(snapshot)->abi, 4);
	ASSERT_OK(rdmaproxy__read_sysfs_gid(device, 1, 1, gid));
	ck_assert_mem_eq(gid + 10, "\xff\xff\xc0\x00\x02\x01", 6);
	ASSERT_ERRNO(EINVAL, rdmaproxy__read_sysfs_gid(device, 1, 3, gid));
	ck_assert(rdmaproxy__is_device_present(device));
	fixture_remove(NODE);
	write_tree_file(NODE "/dev", "another device has taken the node\n");
	ck_assert(!rdmaproxy__is_device_present(device));
	rdmaproxy_snapshot_free(snapshot);
}

TEST(the_manifest_may_be_saved_by_any_editor)
{
	enter_saved_tree();
	write_tree_file(
		MANIFEST,
		"\xef\xbb\xbf# edited\r\n\r\n  Version\t1 \r\nGPU 00:02.0\rnetns=0\n"
		"device uverbs9 index=1 driver=14\r\n"
		"DEVICE uverbs2  driver = 01 index=07 capabilities=0X180001234 dim 1 naming=1");
	enter_copy();
	assert_tree_equals_saved_entries();
}

static const struct {
	const char *text;
	int error;
	const char *reason;
} bad_manifests[] = {
	{ "version 2\nanything\n", ENOTSUP, "format version 2; this library reads version 1" },
	{ "", EINVAL, "line 1: expected \"version\"" },
	{ "version one\n", EINVAL, "expected a number at \"one\"" },
	{ "version 1 2\n", EINVAL, "expected the end of the line" },
	{ "version 1\n", EINVAL, "no line for uverbs2, the node of mlx5_0" },
	{ "version 1\r\n\r\nnic x\r\n", EINVAL, "line 3" },
	{ "version 1\ndevice uverbs2 index=7\n", EINVAL, "needs an index and a driver" },
	{ "version 1\ndevice uverbs2 index=-1 driver=1\n", EINVAL, "expected a number" },
	{ "version 1\ndevice uverbs2 index=4294967296 driver=1\n", EINVAL, "too large" },
	{ "version 1\ndevice uverbs2 index=1 index=2\n", EINVAL, "repeated name at \"index\"" },
	{ "version 1\ndevice uverbs2 index=1 driver=1\ndevice uverbs2\n", EINVAL, "listed twice" },
	{ "version 1\ngpu 0000:09:00.0\n", ENODEV, "no GPU 0000:09:00.0" },
	{ "version 1\ngpu ../x\n", EINVAL, "not a PCI address" },
};

TEST_EACH(a_bad_manifest_is_refused_with_the_cause, ARRAY_SIZE(bad_manifests))
{
	enter_saved_tree();
	write_tree_file(MANIFEST, bad_manifests[_i].text);
	ASSERT_ERRNO(bad_manifests[_i].error, take_snapshot(".", NULL, &snapshot));
	ASSERT_REASON(bad_manifests[_i].reason);
	ck_assert_ptr_null(snapshot);
}

static const struct {
	const char *uevent;
	uint32_t driver_id;
} inferences[] = {
	{ "DRIVER=mlx5_core\n", RDMA_DRIVER_MLX5 },  { "DRIVER=mlx5_core.sf\n", RDMA_DRIVER_MLX5 },
	{ "DRIVER=ice\n", RDMA_DRIVER_IRDMA },       { "DRIVER=ib_qib\n", RDMA_DRIVER_QIB },
	{ "DRIVER=iceberg\n", RDMA_DRIVER_UNKNOWN }, { "", RDMA_DRIVER_UNKNOWN },
};

TEST_EACH(a_plain_tree_has_its_driver_inferred, ARRAY_SIZE(inferences))
{
	enter_saved_tree();
	fixture_remove(MANIFEST);
	write_tree_file(FUNCTION "/uevent", inferences[_i].uevent);
	ASSERT_OK(take_snapshot(".", NULL, &snapshot));
	ck_assert_uint_eq(rdmaproxy__get_snapshot_device(snapshot, 0)->driver_id,
			  inferences[_i].driver_id);
	rdmaproxy_snapshot_free(snapshot);
}

TEST(a_device_with_no_driver_id_is_named_by_its_bus_driver)
{
	enter_saved_tree();
	fixture_remove(MANIFEST);
	write_tree_file(FUNCTION "/uevent", "DRIVER=newnic\n");
	ASSERT_OK(take_snapshot(".", NULL, &snapshot));
	ASSERT_ERRNO(ENODEV, guest_start(guest, snapshot));
	ASSERT_REASON("its driver, newnic (id 0), has no plug-in");
	rdmaproxy_snapshot_free(snapshot);
}

static const char *name_on_host = "mlx5_0";
static int32_t host_status;

/* Every request gets the same reply, except that only a dump names the device. */
static int reply_as_host(const void *request, size_t length,
			 int (*receive)(void *opaque, const void *data, size_t length),
			 void *opaque)
{
	struct nlmsg_buffer buffer = { 0 };
	size_t status;

	(void)length;
	rdmaproxy__begin_nlmsg(&buffer,
			       &(struct nlmsghdr){ .nlmsg_type = NLDEV_TYPE(RDMA_NLDEV_CMD_GET) });
	put_u32(&buffer, RDMA_NLDEV_ATTR_DEV_INDEX, 12);
	put_u32(&buffer, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_EFA);
	if (((const struct nlmsghdr *)request)->nlmsg_flags & NLM_F_DUMP)
		put_string(&buffer, RDMA_NLDEV_ATTR_DEV_NAME, name_on_host);
	rdmaproxy__end_nlmsg(&buffer, 0);
	status = rdmaproxy__begin_nlmsg(&buffer, &(struct nlmsghdr){ .nlmsg_type = NLMSG_DONE });
	rdmaproxy__append_nlmsg(&buffer, &host_status, sizeof(host_status));
	rdmaproxy__end_nlmsg(&buffer, status);
	return receive(opaque, buffer.data, buffer.length);
}

TEST(a_live_tree_has_the_hosts_attributes_or_is_refused)
{
	enter_saved_tree();
	fixture_remove(MANIFEST);
	fake_host.netlink = reply_as_host;
	ASSERT_OK(take_snapshot(".", NULL, &snapshot));
	ck_assert_uint_eq(rdmaproxy__get_snapshot_device(snapshot, 0)->index, 12);
	ck_assert_uint_eq(rdmaproxy__get_snapshot_device(snapshot, 0)->driver_id, RDMA_DRIVER_EFA);
	rdmaproxy_snapshot_free(snapshot);
	name_on_host = "mlx5_00";
	ASSERT_ERRNO(ENODEV, take_snapshot(".", NULL, &snapshot));
	ASSERT_REASON("this network namespace lacks");
	host_status = -EPERM;
	ASSERT_ERRNO(EPERM, take_snapshot(".", NULL, &snapshot));
	ASSERT_REASON("cannot query the host's RDMA netlink");
}

TEST(what_was_not_granted_or_listed_is_left_out)
{
	enter_saved_tree();
	write_tree_file(BRIDGE "/0000:01:00.2/class", "another tenant's function\n");
	write_tree_link("bus/pci/devices/0000:01:00.2", "../../../" BRIDGE "/0000:01:00.2");
	write_tree_file(FUNCTION "/net/ib0.8001/ifindex", "10\n");
	write_tree_file(FUNCTION "/resource0", "a BAR\n");
	write_tree_file("devices/virtual/dmi/id/product_serial", "secret\n");
	write_tree_file("module/nvidia_peermem/version", "1\n");
	write_tree_link("class/infiniband/scif0", "../../devices/gone");
	write_tree_link(BRIDGE "/label", "../../../bus/pci/drivers/gone");
	enter_copy();
	ASSERT_REASON("scif0 is unusable: its link in class/infiniband is dangling");
	assert_tree_equals_saved_entries();
}

TEST(a_representor_is_left_out_though_its_name_comes_first)
{
	enter_saved_tree();
	write_tree_file(FUNCTION "/net/enp1s0f1_0/phys_port_name", "pf1vf0\n");
	write_tree_file(FUNCTION "/net/enp1s0f1_0/ifindex", "10\n");
	enter_copy();
	assert_tree_equals_saved_entries();
}

/* The host gives the port no netdev, as when that is in another namespace. */
TEST(a_netdev_that_only_shares_the_gids_name_is_left_out)
{
	enter_saved_tree();
	fixture_remove(MANIFEST);
	write_tree_file(DEVICE "/ports/1/gid_attrs/ndevs/0", "eth0\n");
	write_tree_file("class/net/eth0/ifindex", "2\n");
	fake_host.netlink = reply_as_host;
	enter_copy();
	ck_assert_int_eq(access("class/net/eth0", F_OK), -1);
	ck_assert_str_eq(read_text("class/net/ib0/ifindex"), "9\n");
}

/* The interface of the saved tree's GID 1, 192.0.2.1, and another that no GID names. */
static void add_vlans(void)
{
	write_tree_file(DEVICE "/ports/1/gid_attrs/ndevs/1", "vlan5\n");
	write_tree_file("devices/virtual/net/vlan5/ifindex", "15\n");
	write_tree_link("class/net/vlan5", "../../devices/virtual/net/vlan5");
	write_tree_file("devices/virtual/net/vlan6/ifindex", "16\n");
	write_tree_link("class/net/vlan6", "../../devices/virtual/net/vlan6");
}

TEST_EACH(an_interface_is_visible_with_its_gid, 3)
{
	static const char *const policies[][2] = { { NULL }, { "192.0.2.1" }, { "192.0.2.2" } };
	const int expected = _i == 2 ? -ENOENT : 0;
	struct rdmaproxy_sysfs_entry entry;

	enter_saved_tree();
	add_vlans();
	enter_copy();
	guest->config.addresses = policies[_i];
	start_guest_on_tree();
	ck_assert_int_eq(rdmaproxy_sysfs_lookup(guest->proxy, "class/net/vlan5", &entry), expected);
	ck_assert_int_eq(
		rdmaproxy_sysfs_lookup(guest->proxy, "devices/virtual/net/vlan5/ifindex", &entry),
		expected);
	ASSERT_ERRNO(ENOENT, rdmaproxy_sysfs_lookup(guest->proxy, "class/net/vlan6", &entry));
	ASSERT_OK(rdmaproxy_sysfs_lookup(guest->proxy, "class/net/ib0", &entry));
}

/* In the first case, the guest's vlan5 has another address: the GID is another namespace's. */
TEST_EACH(a_live_interface_must_have_the_gid, 2)
{
	static struct interface_gid vlan = { .gid = { [10] = 0xff, 0xff, 192, 0, 2 },
					     .ifindex = 15,
					     .name = "vlan5" };

	enter_saved_tree();
	fixture_remove(MANIFEST);
	add_vlans();
	write_tree_link(FUNCTION "/net/ib0/upper_vlan5", "gone");
	vlan.gid[15] = _i ? 1 : 2;
	fake_host.netlink = reply_as_host;
	fake_host.interface_gids = &vlan;
	fake_host.interface_gid_count = 1;
	ck_assert_int_eq(take_snapshot(".", "vlan5", &snapshot), _i ? 0 : -ENODEV);
	rdmaproxy_snapshot_free(snapshot);
	enter_copy();
	ck_assert_int_eq(access("class/net/vlan5", F_OK), _i ? 0 : -1);
}

TEST_EACH(a_device_can_be_named_by_its_node_or_an_interface, 4)
{
	static const char *const names[] = { "uverbs2", "/dev/infiniband/uverbs2", "ib0", "vlan5" };
	struct rdmaproxy_device_info info;

	enter_saved_tree();
	add_vlans();
	ASSERT_ERRNO(ENODEV, take_snapshot(".", "vlan6", &snapshot));
	ASSERT_OK(take_snapshot(".", names[_i], &snapshot));
	ASSERT_OK(rdmaproxy_snapshot_device(snapshot, 0, &info));
	ck_assert_str_eq(info.name, "mlx5_0");
	rdmaproxy_snapshot_free(snapshot);
}

TEST(an_interface_on_two_devices_is_refused)
{
	enter_saved_tree();
	write_tree_link(FUNCTION "/infiniband/mlx5_1/device", "../../../0000:01:00.1");
	write_tree_link("class/infiniband/mlx5_1", "../../" FUNCTION "/infiniband/mlx5_1");
	ASSERT_ERRNO(EINVAL, take_snapshot(".", "ib0", &snapshot));
	ASSERT_REASON("interface ib0 is on both mlx5_0 and mlx5_1");
}

TEST(a_pci_switch_has_the_names_of_its_peers)
{
	const char *link = "kernel/pci_switch_link/virtual_switch_links/0000:00:01.0/0000:00:02.0";

	enter_saved_tree();
	write_tree_file(link, "");
	enter_copy();
	ck_assert_int_eq(access(link, F_OK), 0);
}

static void add_pci_function(const char *address, const char *device_id)
{
	char path[TEXT_SIZE], target[TEXT_SIZE];

	snprintf(path, sizeof(path), "devices/pci0008:00/%s/vendor", address);
	write_tree_file(path, "0x15b3\n");
	snprintf(path, sizeof(path), "devices/pci0008:00/%s/device", address);
	write_tree_file(path, device_id);
	snprintf(path, sizeof(path), "bus/pci/devices/%s", address);
	snprintf(target, sizeof(target), "../../../devices/pci0008:00/%s", address);
	write_tree_link(path, target);
}

TEST(functions_are_included_by_pci_id_and_saved)
{
	const char *pci_ids[] = { "15B3:2100", NULL };
	const struct rdmaproxy_snapshot_config config = { .size = sizeof(config),
							  .root = ".",
							  .pci_ids = pci_ids };

	enter_saved_tree();
	add_pci_function("0008:00:01.0", "0x2100\n");
	add_pci_function("0008:00:02.0", "0x1023\n");
	ASSERT_OK(rdmaproxy_snapshot_take(&config, &snapshot, &guest->reason));
	ASSERT_OK(rdmaproxy_snapshot_save(snapshot, "../first", &guest->reason));
	rdmaproxy_snapshot_free(snapshot);
	ck_assert_int_eq(chdir("../first"), 0);
	enter_copy();
	ck_assert_str_eq(read_text("bus/pci/devices/0008:00:01.0/device"), "0x2100\n");
	ck_assert_int_eq(access("devices/pci0008:00/0008:00:02.0", F_OK), -1);
	pci_ids[0] = "15b3";
	ASSERT_ERRNO(EINVAL, rdmaproxy_snapshot_take(&config, &snapshot, &guest->reason));
	ASSERT_REASON("PCI id \"15b3\" is not");
}

TEST(a_config_from_the_first_release_is_accepted)
{
	const struct rdmaproxy_snapshot_config config = {
		.size = offsetof(struct rdmaproxy_snapshot_config, pci_ids),
		.root = ".",
		.pci_ids = (const char *const[]){ "past the end", NULL },
	};

	enter_saved_tree();
	ASSERT_OK(rdmaproxy_snapshot_take(&config, &snapshot, &guest->reason));
	rdmaproxy_snapshot_free(snapshot);
}

TEST(no_link_leads_outside_the_root)
{
	char absolute[FIXTURE_PATH_SIZE + sizeof("/outside")];

	enter_saved_tree();
	write_tree_file("../outside/ad_num_ports", "secret\n");
	snprintf(absolute, sizeof(absolute), "%s/outside", fixture_root);
	write_tree_link(FUNCTION "/net/ib0/bonding", absolute);
	write_tree_link(FUNCTION "/net/ib0/device", "../../../../../../../outside");
	write_tree_link(FUNCTION "/vendor", "../../../../../outside/ad_num_ports");
	write_tree_link(FUNCTION "/irq", "irq");
	write_tree_link(DEVICE "/subsystem", absolute);
	write_tree_link(DEVICE "/ports/2", "/");
	ck_assert_int_eq(mkfifo(FUNCTION "/modalias", S_IRWXU), 0);
	enter_copy();
	assert_tree_equals_saved_entries();
}

TEST(config_is_cut_to_what_an_ordinary_user_reads)
{
	char config[256] = "";

	enter_saved_tree();
	memset(config, 'x', sizeof(config) - 1);
	write_tree_file(FUNCTION "/config", config);
	enter_copy();
	ck_assert_uint_eq(strlen(read_text(FUNCTION "/config")), 64);
}

TEST(a_node_that_no_class_lists_is_found_under_its_function)
{
	enter_saved_tree();
	fixture_remove("class/infiniband_verbs");
	ASSERT_OK(take_snapshot(".", "mlx5_0", &snapshot));
	rdmaproxy_snapshot_free(snapshot);
}

static const struct {
	const char *missing;
	const char *reason;
} defects[] = {
	{ DEVICE, "mlx5_0 is unusable: its link in class/infiniband is dangling" },
	{ DEVICE "/node_guid", "no valid node_guid" },
	{ DEVICE "/ports", "no port 1" },
	{ FUNCTION "/infiniband_verbs", "no uverbs node" },
	{ FUNCTION "/infiniband_verbs/uverbs2/dev", "no valid dev" },
};

TEST_EACH(an_unusable_device_is_named_with_its_cause, ARRAY_SIZE(defects))
{
	enter_saved_tree();
	fixture_remove(defects[_i].missing);
	ASSERT_ERRNO(ENODEV, take_snapshot(".", "mlx5_0", &snapshot));
	ASSERT_REASON(defects[_i].reason);
	ASSERT_OK(take_snapshot(".", NULL, &snapshot));
	ASSERT_REASON(defects[_i].reason);
	ck_assert_uint_eq(rdmaproxy__count_snapshot_devices(snapshot), 0);
	ck_assert_ptr_null(rdmaproxy__get_cm_node(snapshot));
	rdmaproxy_snapshot_free(snapshot);
}

TEST_EACH(a_node_needs_a_name_that_can_be_saved, 3)
{
	static const char *const names[] = { "uverbs2", "UVERBS2", "uverbs3 #" };
	static const char *const files[][2] = { { "ibdev", "mlx5_1\n" },
						{ "dev", "231:195\n" },
						{ "abi_version", "1\n" } };
	char path[TEXT_SIZE];

	enter_saved_tree();
	write_tree_file("class/infiniband/mlx5_1/node_guid", "0200:0000:0000:00a2\n");
	write_tree_file("class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE\n");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		snprintf(path, sizeof(path),
			 "class/infiniband/mlx5_1/device/infiniband_verbs/%s/%s", names[_i],
			 files[i][0]);
		write_tree_file(path, files[i][1]);
	}
	enter_copy();
	ASSERT_REASON("mlx5_1 is unusable: its uverbs node is not named uverbsN, or has another "
		      "device's name");
	assert_tree_equals_saved_entries();
}

TEST(a_wrong_name_or_root_is_explained)
{
	enter_saved_tree();
	ASSERT_ERRNO(ENODEV, take_snapshot(".", "../infiniband/mlx5_0", &snapshot));
	ASSERT_REASON("has mlx5_0");
	ASSERT_ERRNO(ENOENT, take_snapshot("nowhere", NULL, &snapshot));
	ASSERT_REASON("nowhere: No such file");
	ASSERT_ERRNO(EINVAL, take_snapshot("class", NULL, &snapshot));
	ASSERT_REASON("neither a sysfs tree nor a saved snapshot");
	ck_assert_int_eq(truncate(FUNCTION "/resource", 2 << 20), 0);
	ASSERT_ERRNO(EFBIG, take_snapshot(".", NULL, &snapshot));
	ASSERT_REASON("resource is longer than 1 MiB");
}

TEST(saving_overwrites_nothing)
{
	enter_saved_tree();
	ASSERT_OK(take_snapshot(".", NULL, &snapshot));
	ASSERT_ERRNO(ENOTEMPTY, rdmaproxy_snapshot_save(snapshot, ".", &guest->reason));
	ASSERT_REASON("not empty");
	rdmaproxy_snapshot_free(snapshot);
	assert_tree_equals_saved_entries();
}

static int take_and_save(void)
{
	int error = take_snapshot(".", NULL, &snapshot);

	if (!error)
		error = rdmaproxy_snapshot_save(snapshot, "../copy", &guest->reason);
	rdmaproxy_snapshot_free(snapshot);
	return error;
}

/* The last attempt can only save if the failed ones left the directory empty. */
TEST(each_allocation_and_host_call_may_fail)
{
	enter_saved_tree();
	for (uint32_t fault_index = 1;; fault_index++) {
		int error;

		fault_arm(fault_index);
		error = take_and_save();
		if (!fault_disarm())
			break;
		ck_assert_msg(error == -ENOMEM || error == -EMFILE || error == -ENOSPC,
			      "fault %u gave %d", fault_index, error);
	}
	ck_assert_int_eq(chdir("../copy"), 0);
	assert_tree_equals_saved_entries();
}
