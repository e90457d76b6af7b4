/* SPDX-License-Identifier: MIT */
/*
 * usage: gid-selectors [SCENARIO]...
 * Tries every way to select a GID or a port of $RDMA_DEVICE in verbs and sysfs. For each way it
 * prints the indexes that work, as in "QUERY_GID_ENTRY: 0 1 2".
 */
#include "../clients/client.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	GID_INDEX_COUNT = 10, /* more than any test configures */
	PORT_NUMBER_COUNT = 4,
};

/* A multicast destination needs no route, so only the source GID decides the result. */
static const union ibv_gid multicast_gid = { .raw = { 0xff, 0x0e, [15] = 1 } };

static struct ibv_pd *pd;
static struct ibv_cq *cq;

static void create_pd_and_cq(void)
{
	CHECK((pd = ibv_alloc_pd(open_device(NULL))));
	CHECK((cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0)));
}

static struct ibv_qp *create_qp(enum ibv_qp_type type)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = type
	};

	return ibv_create_qp(pd, &attr);
}

static struct ibv_ah_attr get_ah_attr(uint8_t port, uint8_t index)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = multicast_gid, .sgid_index = index, .hop_limit = 1 },
		.dlid = 0xc001,
		.is_global = 1,
		.port_num = port,
	};
}

static bool query_gid_entry(uint8_t port, uint8_t index)
{
	struct ibv_gid_entry entry;

	return ibv_query_gid_ex(pd->context, port, index, &entry, 0) == 0;
}

static bool find_in_gid_table(uint8_t port, uint8_t index)
{
	static struct ibv_gid_entry entries[GID_INDEX_COUNT];
	static ssize_t entry_count = -1;

	/* Only once: without the ioctl, libibverbs reads all 1,024 slots from sysfs. */
	if (entry_count < 0)
		entry_count = ibv_query_gid_table(pd->context, entries, GID_INDEX_COUNT, 0);
	CHECK(entry_count >= 0);
	for (ssize_t i = 0; i < entry_count; i++)
		if (entries[i].port_num == port && entries[i].gid_index == index)
			return true;
	return false;
}

/* Returns whether the file is readable and holds anything but the zero GID. */
static bool read_sysfs_file(const char *directory, uint8_t port, uint8_t index)
{
	char path[PATH_MAX];
	char text[64] = "";

	snprintf(path, sizeof(path), "%s/ports/%u/%s/%u", pd->context->device->ibdev_path, port,
		 directory, index);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	const ssize_t length = read(fd, text, sizeof(text) - 1);
	close(fd);
	return length > 0 && text[strspn(text, "0:\n")];
}

static bool read_sysfs_gid(uint8_t port, uint8_t index)
{
	return read_sysfs_file("gids", port, index);
}

static bool read_sysfs_type(uint8_t port, uint8_t index)
{
	return read_sysfs_file("gid_attrs/types", port, index);
}

static bool read_sysfs_netdev(uint8_t port, uint8_t index)
{
	return read_sysfs_file("gid_attrs/ndevs", port, index);
}

static bool create_ah(uint8_t port, uint8_t index)
{
	struct ibv_ah_attr attr = get_ah_attr(port, index);
	struct ibv_ah *ah = ibv_create_ah(pd, &attr);

	CHECK(!ah || !ibv_destroy_ah(ah));
	return ah != NULL;
}

static bool set_qp_path(uint8_t port, uint8_t index)
{
	struct ibv_qp *qp = create_qp(IBV_QPT_UC);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .path_mtu = IBV_MTU_1024,
				    .ah_attr = get_ah_attr(port, index),
				    .port_num = port };

	CHECK(qp);
	int error = ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	attr.qp_state = IBV_QPS_RTR;
	if (!error)
		error = ibv_modify_qp(qp, &attr,
				      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					      IBV_QP_RQ_PSN);
	CHECK(!ibv_destroy_qp(qp));
	return !error;
}

static const struct {
	const char *name;
	bool (*try_selector)(uint8_t port, uint8_t index);
} selectors[] = {
	{ "QUERY_GID_ENTRY", query_gid_entry }, { "QUERY_GID_TABLE", find_in_gid_table },
	{ "sysfs gids", read_sysfs_gid },       { "sysfs types", read_sysfs_type },
	{ "sysfs ndevs", read_sysfs_netdev },   { "CREATE_AH", create_ah },
	{ "MODIFY_QP", set_qp_path },
};

/* Prints the values of the GID index, or else of the port number, that each selector accepts. */
static void print_accepted_values(bool vary_port)
{
	const uint8_t value_count = vary_port ? PORT_NUMBER_COUNT : GID_INDEX_COUNT;

	create_pd_and_cq();
	for (size_t i = 0; i < ARRAY_SIZE(selectors); i++) {
		printf("%s:", selectors[i].name);
		for (uint8_t value = 0; value < value_count; value++)
			if (selectors[i].try_selector(vary_port ? value : PORT_NUM,
						      vary_port ? 0 : value))
				printf(" %u", value);
		printf("\n");
	}
}

static void list_gid_indexes(void)
{
	print_accepted_values(false);
}

static void list_port_numbers(void)
{
	print_accepted_values(true);
}

/* Queries the table into a buffer of exactly the visible size, and into one that is too small. */
static void query_exact_table(void)
{
	struct ibv_context *context = open_device(NULL);
	struct ibv_gid_entry entries[GID_INDEX_COUNT];
	const ssize_t entry_count = ibv_query_gid_table(context, entries, GID_INDEX_COUNT, 0);

	CHECK(entry_count > 1);
	printf("entries: %zd\n", entry_count);
	printf("exact buffer: %zd\n", ibv_query_gid_table(context, entries, entry_count, 0));
	report_errno("short buffer", ibv_query_gid_table(context, entries, entry_count - 1, 0));
}

static void create_datagram_qp(void)
{
	create_pd_and_cq();
	report_object("UD QP", create_qp(IBV_QPT_UD));
}

/* On InfiniBand: a path with a LID and no global route. */
static void connect_by_lid(void)
{
	struct nic nic;

	nic_open(&nic, NULL, 0);
	CHECK(nic.address.lid != 0);
	nic_connect(&nic, &nic.address);
	printf("connected by LID\n");
}

static void wait_for_suite(void)
{
	wait_at_checkpoint("paused");
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "indexes", list_gid_indexes },
		{ "ports", list_port_numbers },
		{ "exact-table", query_exact_table },
		{ "datagram", create_datagram_qp },
		{ "lid", connect_by_lid },
		{ "pause", wait_for_suite },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
