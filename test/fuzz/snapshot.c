/* SPDX-License-Identifier: MIT */
/*
 * Fuzzes the snapshot loader. The input is a tree, one entry to a line: "PATH/" is a directory,
 * "PATH>TARGET" a link, and "PATH=TEXT" a file, in which '|' stands for a newline. What loads must
 * show nothing from outside the tree, and must load the same again once it is saved.
 */
#include "fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <rdmaproxy/netlink.h>

enum {
	MAX_TREE = 8192,
	MAX_DEPTH = 24
};

/* A file beside the tree, which no input can contain, since '|' becomes a newline. */
#define SECRET "out|side"

static bool is_plain_name(const char *name)
{
	return *name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* Makes the directories of a path, following no link, and leaves its last part in *name. */
static int open_parent(const char *root, char *path, char **name)
{
	int directory = open(root, O_PATH | O_CLOEXEC);
	char *slash;

	for (int depth = 0; directory >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
		int next = -1;

		*slash = '\0';
		if (is_plain_name(path) && depth++ < MAX_DEPTH) {
			mkdirat(directory, path, S_IRWXU);
			next = openat(directory, path,
				      O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		}
		close(directory);
		directory = next;
	}
	*name = path;
	return directory;
}

static void make_file(int directory, const char *name, char *text)
{
	int fd =
		openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

	for (char *bar = text; (bar = strchr(bar, '|'));)
		*bar = '\n';
	if (fd >= 0) {
		dprintf(fd, "%s", text);
		close(fd);
	}
}

/* An absolute target starts from this process's own directory. */
static void make_link(int directory, const char *name, const char *target)
{
	char full_path[PATH_MAX];

	snprintf(full_path, sizeof(full_path), "%s%s", *target == '/' ? get_fuzz_directory() : "",
		 target);
	if (symlinkat(full_path, directory, name) < 0)
		fake_require(errno != ENOSPC, "the disk is full");
}

static void make_entry(const char *root, char *line)
{
	char *separator = line + strcspn(line, "=>");
	char kind = *separator;
	char *name;

	*separator = '\0';

	int directory = open_parent(root, line, &name);

	if (directory < 0)
		return;
	if (kind == '=' && is_plain_name(name))
		make_file(directory, name, separator + 1);
	else if (kind == '>' && is_plain_name(name))
		make_link(directory, name, separator + 1);
	close(directory);
}

/* Reads all that the guest can see. */
static void walk_sysfs(struct rdmaproxy *proxy, char path[PATH_MAX])
{
	struct rdmaproxy_sysfs_entry entry, looked_up;
	size_t length = strlen(path);
	uint64_t position = 0;
	char text[PAGE];

	while (rdmaproxy_sysfs_list(proxy, path, &position, &entry) > 0) {
		snprintf(path + length, PATH_MAX - length, "/%s", entry.name);

		int result = rdmaproxy_sysfs_lookup(proxy, path, &looked_up);

		fake_require(result == -ENAMETOOLONG ||
				     (result == 0 && looked_up.inode == entry.inode),
			     "%s is listed, but cannot be looked up", path);

		int64_t size = rdmaproxy_sysfs_read(proxy, path, text, sizeof(text));

		fake_require(size <= 0 || !S_ISREG(entry.mode) ||
				     !memmem(text, size, SECRET, strlen(SECRET)),
			     "%s shows a file from outside the tree", path);
		if (S_ISDIR(entry.mode) && result == 0)
			walk_sysfs(proxy, path);
		path[length] = '\0';
	}
}

/* Netlink's replies parse the tree's files too. */
static void dump_netlink(struct guest *guest, uint16_t command, uint32_t device)
{
	struct {
		struct nlmsghdr header;
		struct nlattr attribute;
		uint32_t device;
	} request = { { sizeof(request), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command),
			NLM_F_REQUEST | NLM_F_DUMP, 0, 0 },
		      { NLA_HDRLEN + sizeof(device), RDMA_NLDEV_ATTR_DEV_INDEX },
		      device };
	struct rdmaproxy_file *socket;

	if (rdmaproxy_netlink_open(guest->proxy, &socket) < 0)
		return;
	rdmaproxy_netlink_send(socket, guest->task, &request, sizeof(request));
	while (rdmaproxy_netlink_receive(socket, guest->task, &request, sizeof(request), 0) > 0)
		continue;
	rdmaproxy_close(socket);
}

static void read_as_guest(const struct rdmaproxy_snapshot *snapshot, bool has_policy)
{
	static const char *const addresses[] = { "192.0.2.1", NULL };
	struct guest *guest = guest_new();
	char path[PATH_MAX] = "";

	guest->config.addresses = has_policy ? addresses : NULL;
	if (guest_start(guest, snapshot) == 0) {
		walk_sysfs(guest->proxy, path);
		dump_netlink(guest, RDMA_NLDEV_CMD_GET, 0);
		for (uint32_t device = 0; device < 2; device++)
			dump_netlink(guest, RDMA_NLDEV_CMD_PORT_GET, device);
	}
	guest_free(guest);
}

static int load_snapshot(const char *root, struct rdmaproxy_snapshot **snapshot,
			 struct rdmaproxy_reason *reason)
{
	struct rdmaproxy_snapshot_config config = { .size = sizeof(config), .root = root };

	return rdmaproxy_snapshot_take(&config, snapshot, reason);
}

static bool has_device(const struct rdmaproxy_snapshot *snapshot,
		       const struct rdmaproxy_device_info *expected)
{
	struct rdmaproxy_device_info info;

	for (size_t i = 0; rdmaproxy_snapshot_device(snapshot, i, &info) == 0; i++)
		if (strcmp(info.name, expected->name) == 0)
			return strcmp(info.node, expected->node) == 0 &&
			       info.driver_id == expected->driver_id;
	return false;
}

static void save_and_load(const struct rdmaproxy_snapshot *snapshot)
{
	struct rdmaproxy_snapshot *loaded;
	struct rdmaproxy_device_info info;
	struct rdmaproxy_reason reason;
	char saved[PATH_MAX];

	snprintf(saved, sizeof(saved), "%s/saved", get_fuzz_directory());
	if (rdmaproxy_snapshot_save(snapshot, saved, NULL) == 0) {
		fake_require(load_snapshot(saved, &loaded, &reason) == 0,
			     "a saved snapshot does not load: %s", reason.text);
		for (size_t i = 0; rdmaproxy_snapshot_device(snapshot, i, &info) == 0; i++)
			fake_require(has_device(loaded, &info), "saving lost %s: %s", info.name,
				     reason.text);
		rdmaproxy_snapshot_free(loaded);
	}
	fixture_remove(saved);
}

void fuzz_snapshot(const struct target *target, const uint8_t *data, size_t size)
{
	struct rdmaproxy_snapshot *snapshot;
	char text[MAX_TREE + 1] = "";
	char root[PATH_MAX];

	(void)target;
	memcpy(text, data, MIN(size, MAX_TREE));
	fixture_write(get_fuzz_directory(), "secret", SECRET);
	snprintf(root, sizeof(root), "%s/tree", get_fuzz_directory());
	fake_require(mkdir(root, S_IRWXU) == 0, "cannot make %s", root);
	for (char *cursor = text; cursor;)
		make_entry(root, strsep(&cursor, "\n"));

	if (load_snapshot(root, &snapshot, NULL) == 0) {
		read_as_guest(snapshot, size % 2);
		save_and_load(snapshot);
		rdmaproxy_snapshot_free(snapshot);
	}
	fixture_remove(root);
}
