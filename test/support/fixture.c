/* SPDX-License-Identifier: MIT */
/* Writes the fixture's tree, in the format of rdmaproxy_snapshot_save(). */
#include "support/fixture.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <rdma/ib_user_ioctl_verbs.h>

#include "support/newer_abi.h"

enum {
	TEXT_SIZE = 1024,
	OPEN_DIRECTORIES = 16
};

const struct fixture_device fixture_devices[FIXTURE_DEVICES] = {
	[RXE0] = { "rxe0", "uverbs0", RDMA_DRIVER_RXE, 2 },
	[RXE1] = { "rxe1", "uverbs1", RDMA_DRIVER_RXE, 2 },
	[MLX5] = { "mlx5_0", "uverbs2", RDMA_DRIVER_MLX5, 1 },
	[EFA] = { "efa_0", "uverbs3", RDMA_DRIVER_EFA, 1 },
	[IRDMA] = { "irdma0", "uverbs4", RDMA_DRIVER_IRDMA, 5 },
	[MANA] = { "mana_0", "uverbs5", DRIVER_ID_MANA, 1 },
	[BNXT_RE] = { "bnxt_re0", "uverbs6", RDMA_DRIVER_BNXT_RE, 1 },
	[ERDMA] = { "erdma_0", "uverbs7", RDMA_DRIVER_ERDMA, 1 },
	[IONIC] = { "ionic_0", "uverbs8", DRIVER_ID_IONIC, 1 },
};

uint64_t fixture_get_guid(enum fixture_index device)
{
	return 0x0202c9fffe000001 + device;
}

void fixture_get_gid(enum fixture_index device, uint32_t index, uint8_t gid[16])
{
	static const char *const prefixes[GID_EMPTY] = { "fe80::", "::ffff:192.0.2.0",
							 "2001:db8::", "::ffff:198.51.100.0" };

	memset(gid, 0, sizeof(struct in6_addr));
	if (index < GID_EMPTY && inet_pton(AF_INET6, prefixes[index], gid) == 1)
		gid[sizeof(struct in6_addr) - 1] = device + 1;
}

void fixture_write(const char *root, const char *path, const char *text)
{
	char full_path[PATH_MAX];

	snprintf(full_path, sizeof(full_path), "%s/%s", root, path);
	for (char *slash = full_path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(full_path, 0755) < 0 && errno != EEXIST)
			err(EXIT_FAILURE, "%s", full_path);
		*slash = '/';
	}

	FILE *file = fopen(full_path, "we");

	if (!file || fputs(text, file) < 0 || fclose(file) < 0)
		err(EXIT_FAILURE, "%s", full_path);
}

/* Writes one file. The format gives its path, a space, and its line. */
__attribute__((format(printf, 2, 3))) static void write_line(const char *root, const char *format,
							     ...)
{
	char text[TEXT_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	char *line = strchr(text, ' ');

	*line++ = '\0';
	fixture_write(root, text, line);
}

static void write_gid(const char *root, enum fixture_index device, uint32_t index)
{
	const char *name = fixture_devices[device].name;
	uint16_t gid[8];

	fixture_get_gid(device, index, (uint8_t *)gid);
	write_line(root,
		   "class/infiniband/%s/ports/1/gids/%u %04x:%04x:%04x:%04x:%04x:%04x:%04x:%04x\n",
		   name, index, ntohs(gid[0]), ntohs(gid[1]), ntohs(gid[2]), ntohs(gid[3]),
		   ntohs(gid[4]), ntohs(gid[5]), ntohs(gid[6]), ntohs(gid[7]));
	if (index >= GID_EMPTY)
		return;
	write_line(root, "class/infiniband/%s/ports/1/gid_attrs/types/%u RoCE v2\n", name, index);
	write_line(root, "class/infiniband/%s/ports/1/gid_attrs/ndevs/%u eth%u\n", name, index,
		   device);
}

static void write_device(const char *root, enum fixture_index index)
{
	const struct fixture_device *device = &fixture_devices[index];

	write_line(root, "class/infiniband/%s/node_guid 0202:c9ff:fe00:%04x\n", device->name,
		   index + 1);
	write_line(root, "class/infiniband/%s/node_type 1: CA\n", device->name);
	write_line(root, "class/infiniband/%s/ports/1/state 4: ACTIVE\n", device->name);
	write_line(root, "class/infiniband/%s/ports/1/phys_state 5: LinkUp\n", device->name);
	write_line(root, "class/infiniband/%s/ports/1/link_layer Ethernet\n", device->name);
	for (uint32_t gid = 0; gid < FIXTURE_GIDS; gid++)
		write_gid(root, index, gid);
	write_line(root, "class/infiniband_verbs/%s/ibdev %s\n", device->node, device->name);
	write_line(root, "class/infiniband_verbs/%s/dev %d:%d\n", device->node, FIXTURE_MAJOR,
		   FIXTURE_FIRST_MINOR + index);
	write_line(root, "class/infiniband_verbs/%s/abi_version %u\n", device->node, device->abi);
}

void fixture_create(char root[FIXTURE_PATH_SIZE])
{
	const char *temporary = getenv("TMPDIR");
	char attributes[TEXT_SIZE] = "version 1\n";

	snprintf(root, FIXTURE_PATH_SIZE, "%s/rdmaproxy-XXXXXX", temporary ? temporary : P_tmpdir);
	if (!mkdtemp(root))
		err(EXIT_FAILURE, "%s", root);
	for (enum fixture_index i = 0; i < FIXTURE_DEVICES; i++) {
		size_t used = strlen(attributes);

		write_device(root, i);
		snprintf(attributes + used, sizeof(attributes) - used,
			 "device %s index=%u driver=%u\n", fixture_devices[i].node, i + 1,
			 fixture_devices[i].driver_id);
	}
	fixture_write(root, "rdmaproxy-snapshot", attributes);
	write_line(root, "class/infiniband_verbs/abi_version 6\n");
	write_line(root, "class/misc/rdma_cm/dev %d:%d\n", FIXTURE_CM_MAJOR, FIXTURE_CM_MINOR);
	write_line(root, "class/misc/rdma_cm/abi_version 4\n");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status, (void)type, (void)walk;
	return remove(path);
}

void fixture_remove(const char *path)
{
	if (nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS) != 0)
		err(EXIT_FAILURE, "removing %s", path);
}

struct rdmaproxy_snapshot *fixture_take_snapshot(const char *root, const char *const *devices)
{
	struct rdmaproxy_snapshot_config config = { .size = sizeof(config),
						    .root = root,
						    .devices = devices };
	struct rdmaproxy_snapshot *snapshot;
	struct rdmaproxy_reason reason;

	if (rdmaproxy_snapshot_take(&config, &snapshot, &reason) < 0)
		errx(EXIT_FAILURE, "the fixture does not load: %s", reason.text);
	return snapshot;
}
