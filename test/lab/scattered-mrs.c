/* SPDX-License-Identifier: MIT */
/*
 * An embedder whose guest registers ten MRs of 30,000 extents each on Soft-RoCE, under the default
 * quotas. While all are live, a native QP in this process writes to each. The process must then
 * have as many mappings as it had before the registrations.
 */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdmaproxy/mirror.h>
#include <rdmaproxy/plugins.h>
#include <rdmaproxy/snapshot.h>

#include "clients/client.h"

enum {
	MR_COUNT = 10,
	EXTENT_COUNT = 30000,
	PAGE_STRIDE = 7, /* coprime with EXTENT_COUNT, so that an MR uses each page once */
	WRITES_PER_MR = 4
};

#define MR_LENGTH ((uint64_t)EXTENT_COUNT * PAGE_BYTES)

static int ram_fd;
static struct rdmaproxy_file *device_file, *event_file;

/* MR number `n` is at guest address n * MR_LENGTH. Each is a different permutation of the RAM. */
static uint64_t get_ram_offset(uint64_t address)
{
	return (address / PAGE_BYTES * PAGE_STRIDE + address / MR_LENGTH) % EXTENT_COUNT *
	       PAGE_BYTES;
}

/* The guest's requests are in this process's own memory. */
static int copy_in(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	(void)task;
	for (size_t i = 0; i < count; i++)
		memcpy(spans[i].local, (void *)(uintptr_t)spans[i].guest, spans[i].length);
	return 0;
}

static int copy_out(void *task, const struct rdmaproxy_span *spans, size_t count)
{
	(void)task;
	for (size_t i = 0; i < count; i++)
		memcpy((void *)(uintptr_t)spans[i].guest, spans[i].local, spans[i].length);
	return 0;
}

static int pin_pages(void *task, uint64_t address, uint64_t length, uint32_t access,
		     struct rdmaproxy_pin *pin, void **token)
{
	(void)task, (void)token;
	for (uint64_t page = address; page < address + length; page += PAGE_BYTES)
		rdmaproxy_pin_fd(pin, ram_fd, get_ram_offset(page), PAGE_BYTES, access);
	return 0;
}

static int install_file(void *task, struct rdmaproxy_file *file)
{
	(void)task;
	event_file = file;
	return 3;
}

static void log_line(void *opaque, enum rdmaproxy_log_level level, const char *line)
{
	(void)opaque, (void)level;
	warnx("%s", line);
}

static const struct rdmaproxy_callbacks callbacks = {
	.size = sizeof(callbacks),
	.copy_in = copy_in,
	.copy_out = copy_out,
	.pin = pin_pages,
	.install_file = install_file,
	.log = log_line,
};

static uint64_t response[32];

static const void *send_command(uint32_t command, const void *request, size_t size)
{
	static _Alignas(PAGE_BYTES) uint8_t message[PAGE_BYTES];
	const struct ib_uverbs_cmd_hdr header = { command, (sizeof(header) + size) / 4,
						  sizeof(response) / 4 };

	memcpy(message, &header, sizeof(header));
	memcpy(message + sizeof(header), request, size);
	CHECK(rdmaproxy_write(device_file, NULL, (uintptr_t)message, sizeof(header) + size) > 0);
	return response;
}

#define SEND_COMMAND(command, tag, ...)                                                     \
	send_command(IB_USER_VERBS_CMD_##command, &(struct ib_uverbs_##tag){ __VA_ARGS__ }, \
		     sizeof(struct ib_uverbs_##tag))
#define CREATE_OBJECT(command, tag, ...)                       \
	(*(const struct ib_uverbs_##tag##_resp *)SEND_COMMAND( \
		command, tag, .response = (uintptr_t)response, __VA_ARGS__))

/* Connects a new QP of the guest with the native one. Returns the guest's PD. */
static uint32_t connect_guest(struct nic *nic)
{
	struct ib_uverbs_qp_dest path = {
		.sgid_index = nic->gid_index, .hop_limit = 1, .is_global = 1, .port_num = PORT_NUM
	};

	memcpy(path.dgid, nic->address.gid.raw, sizeof(path.dgid));
	SEND_COMMAND(GET_CONTEXT, get_context, .response = (uintptr_t)response);

	const uint32_t pd = CREATE_OBJECT(ALLOC_PD, alloc_pd, ).pd_handle;
	const uint32_t cq =
		CREATE_OBJECT(CREATE_CQ, create_cq, .cqe = 1, .comp_channel = -1).cq_handle;
	const struct ib_uverbs_create_qp_resp qp =
		CREATE_OBJECT(CREATE_QP, create_qp, .pd_handle = pd, .send_cq_handle = cq,
			      .recv_cq_handle = cq, .qp_type = IBV_QPT_RC);

	SEND_COMMAND(MODIFY_QP, modify_qp, .qp_handle = qp.qp_handle,
		     .attr_mask =
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		     .qp_state = IBV_QPS_INIT, .port_num = PORT_NUM,
		     .qp_access_flags = ACCESS_READ_WRITE);
	SEND_COMMAND(MODIFY_QP, modify_qp, .qp_handle = qp.qp_handle,
		     .attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		     .qp_state = IBV_QPS_RTR, .dest = path, .path_mtu = IBV_MTU_1024,
		     .dest_qp_num = nic->address.qp_number);
	nic_connect(nic, &(struct qp_address){ .gid = nic->address.gid, .qp_number = qp.qpn });
	return pd;
}

static size_t count_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;

	CHECK(maps);
	for (int character; (character = getc(maps)) != EOF;)
		count += character == '\n';
	CHECK(fclose(maps) == 0);
	return count;
}

static void write_and_compare(struct nic *nic, uint32_t rkey, uint64_t address)
{
	static uint8_t expected[MAX_DMA_LENGTH], actual[MAX_DMA_LENGTH];

	random_fill(expected, sizeof(expected), address + 1);
	CHECK(dma_write(nic, rkey, address, expected, sizeof(expected)) == IBV_WC_SUCCESS);
	for (size_t offset = 0; offset < sizeof(actual); offset += PAGE_BYTES)
		CHECK(pread(ram_fd, actual + offset, PAGE_BYTES,
			    (off_t)get_ram_offset(address + offset)) == PAGE_BYTES);
	CHECK(memcmp(expected, actual, sizeof(actual)) == 0);
}

static void test_mrs(struct nic *nic)
{
	const uint32_t pd = connect_guest(nic);
	const size_t mapping_count = count_mappings();
	const uint64_t last_page = (MR_LENGTH - MAX_DMA_LENGTH) / PAGE_BYTES;
	uint32_t rkeys[MR_COUNT];

	for (size_t mr = 0; mr < MR_COUNT; mr++)
		rkeys[mr] = CREATE_OBJECT(REG_MR, reg_mr, .start = mr * MR_LENGTH,
					  .length = MR_LENGTH, .hca_va = mr * MR_LENGTH,
					  .pd_handle = pd, .access_flags = ACCESS_READ_WRITE)
				    .rkey;
	for (size_t mr = 0; mr < MR_COUNT; mr++)
		for (size_t i = 0; i < WRITES_PER_MR; i++)
			write_and_compare(nic, rkeys[mr],
					  mr * MR_LENGTH +
						  last_page * i / (WRITES_PER_MR - 1) * PAGE_BYTES);
	CHECK(count_mappings() == mapping_count);
	printf("%d MRs of %d extents are live, with %zu mappings as before\n", MR_COUNT,
	       EXTENT_COUNT, mapping_count);
}

int main(void)
{
	struct rdmaproxy_snapshot_config grant = { .size = sizeof(grant) };
	struct rdmaproxy_config config = { .size = sizeof(config),
					   .callbacks = &callbacks,
					   .drivers = rdmaproxy_all_drivers,
					   .log_level = RDMAPROXY_LOG_REFUSAL };
	struct rdmaproxy_snapshot *snapshot;
	struct rdmaproxy *proxy;
	struct nic nic = { 0 };

	nic_open(&nic, NULL, DEFAULT_GID_INDEX);
	CHECK(nic.bounce = ibv_reg_mr(nic.pd, map_pages(MAX_DMA_LENGTH / PAGE_BYTES),
				      MAX_DMA_LENGTH, ACCESS_READ_WRITE));
	CHECK((ram_fd = memfd_create("guest-ram", MFD_CLOEXEC)) >= 0 &&
	      ftruncate(ram_fd, MR_LENGTH) == 0);

	grant.devices = (const char *[]){ ibv_get_device_name(nic.context->device), NULL };
	CHECK(rdmaproxy_snapshot_take(&grant, &snapshot, NULL) == 0);
	config.snapshot = snapshot;
	CHECK(rdmaproxy_create(&config, &proxy, NULL) == 0);
	CHECK(rdmaproxy_open(proxy, nic.context->device->dev_name, &device_file) == 0);

	test_mrs(&nic);

	rdmaproxy_close(event_file);
	rdmaproxy_close(device_file);
	rdmaproxy_destroy(proxy);
	rdmaproxy_snapshot_free(snapshot);
	return 0;
}
