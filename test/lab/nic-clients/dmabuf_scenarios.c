/* SPDX-License-Identifier: MIT */
/* ConnectX MRs and queues in a dma-buf. udmabuf substitutes for a GPU as the exporter. */
#include "dmabuf_scenarios.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mlx5_connection.h"

/* Newer than Debian 12's headers. */
enum {
	ALLOW_CC_UNPROTECTED_ALLOC = 1 << 2, /* enum ibv_parent_domain_init_attr_mask */
	ACCESS_DATA_DIRECT = 1 << 0          /* enum mlx5dv_reg_dmabuf_access */
};

void test_dmabuf(void)
{
	const int memory = memfd_create("not a dma-buf", MFD_CLOEXEC);
	uint8_t *bytes;
	const int buffer = create_dmabuf(4 * PAGE_BYTES, &bytes);
	struct nic nic;

	CHECK(memory >= 0);
	open_nic(&nic);
	report_object("UCX's probe",
		      ibv_reg_dmabuf_mr(nic.pd, 0, PAGE_BYTES, 0, -1, ACCESS_READ_WRITE));
	report_object("memfd as a dma-buf",
		      ibv_reg_dmabuf_mr(nic.pd, 0, PAGE_BYTES, 0, memory, ACCESS_READ_WRITE));
	struct ibv_mr *mr =
		ibv_reg_dmabuf_mr(nic.pd, PAGE_BYTES, 2 * PAGE_BYTES, (uintptr_t)bytes + PAGE_BYTES,
				  buffer, ACCESS_READ_WRITE);
	CHECK(mr && !close(buffer));
	check_writable(&nic, mr, bytes + 2 * PAGE_BYTES);
	CHECK(!ibv_dereg_mr(mr));
	close_nic(&nic);
}

/* With this parent domain, libmlx5 takes rings and doorbell records from a DMA heap. */
void test_dmabuf_queues(void)
{
	struct nic nic;

	open_nic(&nic);
	struct ibv_parent_domain_init_attr attr = { nic.pd,
						    .comp_mask = ALLOW_CC_UNPROTECTED_ALLOC };
	struct nic parent = nic;

	parent.pd = ibv_alloc_parent_domain(nic.context, &attr);
	CHECK(parent.pd);
	struct nic connection = open_connection(&parent, SMALL_DEPTH, 64, NULL);

	CHECK(check_new_pins("CQ and QP") == 2);
	exchange_messages(&connection, ROUND_COUNT);
	close_connection(&connection);
	CHECK(!ibv_dealloc_pd(parent.pd));
	close_nic(&nic);
}

/* Prints the results of NCCL's probes. Only a data direct MR needs a page-aligned iova. */
void test_data_direct(void)
{
	int (*get_path)(struct ibv_context *, char *, size_t) =
		dlsym(RTLD_DEFAULT, "mlx5dv_get_data_direct_sysfs_path");
	struct ibv_mr *(*reg_mr)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int, int) =
		dlsym(RTLD_DEFAULT, "mlx5dv_reg_dmabuf_mr");
	char path[PATH_MAX] = "/sys";
	uint8_t *bytes;
	const int buffer = create_dmabuf(2 * PAGE_BYTES, &bytes);
	struct nic nic;

	CHECK(get_path && reg_mr);
	open_nic(&nic);
	const int error =
		get_path(nic.context, path + sizeof("/sys") - 1, sizeof(path) - sizeof("/sys"));

	report_errno("path query", error);
	if (!error)
		report_call(path, access(path, F_OK));
	report_object("unaligned MR", reg_mr(nic.pd, 1, PAGE_BYTES, 1, buffer, ACCESS_READ_WRITE,
					     ACCESS_DATA_DIRECT));

	struct ibv_mr *mr =
		report_object("MR", reg_mr(nic.pd, 0, PAGE_BYTES, (uintptr_t)bytes, buffer,
					   ACCESS_READ_WRITE, ACCESS_DATA_DIRECT));
	if (mr) {
		check_writable(&nic, mr, bytes);
		CHECK(!ibv_dereg_mr(mr));
	}
	close_nic(&nic);
}
