/* SPDX-License-Identifier: MIT */
/* The guest's /sys: paths, live files, the address policy and revocation. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "unit/snapshot/saved_tree.h"

#define PORT "class/infiniband/mlx5_0/ports/1/"
#define ASSERT_CONTENTS(path, expected) ck_assert_str_eq(read_contents(path), expected)
#define ASSERT_LISTING(path, expected) ck_assert_str_eq(list_directory(path), expected)

static struct rdmaproxy_sysfs_entry entry;
static char text[PAGE];

static int look_up_path(const char *path)
{
	return rdmaproxy_sysfs_lookup(guest->proxy, path, &entry);
}

static int64_t read_path(const char *path)
{
	return rdmaproxy_sysfs_read(guest->proxy, path, text, sizeof(text) - 1);
}

static const char *read_contents(const char *path)
{
	text[ASSERT_OK(read_path(path))] = '\0';
	return text;
}

static const char *list_directory(const char *path)
{
	uint64_t position = 0;
	size_t length = 0;

	text[0] = '\0';
	while (ASSERT_OK(rdmaproxy_sysfs_list(guest->proxy, path, &position, &entry)))
		length += snprintf(text + length, sizeof(text) - length, "%s ", entry.name);
	return text;
}

TEST(the_guest_sees_every_saved_entry)
{
	enter_saved_tree();
	start_guest_on_tree();
	ASSERT_LISTING("", "bus class devices ");
	for (const struct saved_entry *spec = saved_entries + 1; spec->path; spec++) {
		ASSERT_OK(look_up_path(spec->path));
		ck_assert_int_eq(S_ISLNK(entry.mode), spec->target != NULL);
		ck_assert_int_eq(S_ISREG(entry.mode), spec->text != NULL);
		if (spec->text && !spec->text[0])
			ASSERT_ERRNO(EINVAL, read_path(spec->path));
		else if (spec->text || spec->target)
			ASSERT_CONTENTS(spec->path, spec->text ? spec->text : spec->target);
	}
}

TEST(paths_resolve_as_in_the_kernel)
{
	uint64_t position = 0;
	uint64_t inode;

	enter_saved_tree();
	start_guest_on_tree();
	ASSERT_OK(look_up_path(FUNCTION "/class"));
	inode = entry.inode;
	ASSERT_OK(look_up_path("class//pci_bus/./0000:01/../../0000:01:00.1/class"));
	ck_assert_uint_eq(entry.inode, inode);
	ASSERT_OK(look_up_path("class/infiniband/mlx5_0/"));
	ck_assert(S_ISDIR(entry.mode));
	ASSERT_LISTING(PORT "gids", "0 1 2 ");
	ASSERT_ERRNO(ENOENT, look_up_path(".."));
	ASSERT_ERRNO(ENOENT, look_up_path(MANIFEST));
	ASSERT_ERRNO(ENOTDIR, look_up_path(PORT "state/"));
	ASSERT_ERRNO(ENOTDIR, rdmaproxy_sysfs_list(guest->proxy, PORT "state", &position, &entry));
	ASSERT_ERRNO(EISDIR, read_path("class"));
	memset(text, 'x', NAME_MAX + 1);
	ASSERT_ERRNO(ENAMETOOLONG, look_up_path(text));
	ck_assert_int_eq(rdmaproxy_sysfs_read(guest->proxy, PORT "state", text, 2), 2);
}

TEST(only_granted_devices_are_visible)
{
	START_GUEST(RXE1);
	ASSERT_LISTING("class/infiniband", "rxe1 ");
	ASSERT_ERRNO(ENOENT, look_up_path("class/infiniband/rxe0/node_guid"));
	ASSERT_ERRNO(ENOENT, look_up_path("class/infiniband_verbs/uverbs0/ibdev"));
}

TEST(port_state_is_live_and_topology_is_not)
{
	enter_saved_tree();
	start_guest_on_tree();
	write_tree_file(DEVICE "/ports/1/state", "1: DOWN\n");
	write_tree_file(FUNCTION "/numa_node", "1\n");
	ASSERT_CONTENTS(PORT "state", "1: DOWN\n");
	ASSERT_CONTENTS(FUNCTION "/numa_node", "0\n");
	write_tree_link(DEVICE "/ports/1/state", "lid");
	ASSERT_ERRNO(ELOOP, read_path(PORT "state"));
}

TEST(a_hidden_gid_reads_as_an_empty_slot)
{
	static const char *const addresses[] = { "192.0.2.1", NULL };

	enter_saved_tree();
	guest->config.addresses = addresses;
	start_guest_on_tree();
	ASSERT_CONTENTS(PORT "gids/0", "0000:0000:0000:0000:0000:0000:0000:0000\n");
	ASSERT_ERRNO(EINVAL, read_path(PORT "gid_attrs/types/0"));
	ASSERT_CONTENTS(PORT "gids/1", "0000:0000:0000:0000:0000:ffff:c000:0201\n");
	ASSERT_CONTENTS(PORT "gid_attrs/types/1", "RoCE v2\n");
	write_tree_file(DEVICE "/ports/1/gids/1", "0000:0000:0000:0000:0000:ffff:c000:0202\n");
	ASSERT_CONTENTS(PORT "gids/1", "0000:0000:0000:0000:0000:0000:0000:0000\n");
	ASSERT_ERRNO(EINVAL, read_path(PORT "gid_attrs/types/1"));
}

TEST_EACH(a_revoked_or_removed_device_disappears, 2)
{
	enter_saved_tree();
	start_guest_on_tree();
	if (_i)
		fixture_remove(NODE);
	else
		ASSERT_OK(rdmaproxy_revoke(guest->proxy, "mlx5_0"));
	ASSERT_LISTING("class/infiniband", "");
	ASSERT_LISTING("class/infiniband_verbs", "abi_version ");
	ASSERT_LISTING(FUNCTION "/infiniband_verbs", "");
	ASSERT_ERRNO(ENOENT, read_path(DEVICE "/node_guid"));
	ASSERT_CONTENTS(FUNCTION "/class", "0x020700\n");
}
