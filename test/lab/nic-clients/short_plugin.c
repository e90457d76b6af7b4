/* SPDX-License-Identifier: MIT */
/*
 * A faulty plug-in: the ConnectX plug-in, except that it computes one page as the length of every
 * CQ ring. It is linked into the mini-sandbox before the archive, so it overrides
 * rdmaproxy_all_drivers.
 * If $LAB_UNDECLARED is set, the mini-sandbox also declares no guest memory.
 */
#include <stdlib.h>

#include <rdma/mlx5-abi.h>
#include <rdmaproxy/driver.h>
#include <rdmaproxy/mirror.h>
#include <rdmaproxy/plugins.h>

enum {
	SHORT_LENGTH = 4096
};

static uint64_t get_short_length(const struct rdmaproxy_call *call)
{
	(void)call;
	return SHORT_LENGTH;
}

static const struct rdmaproxy_extension create_cq = {
	RDMAPROXY_VERB_CREATE_CQ,
	.payloads = RDMAPROXY_PAYLOADS({
		.name = "mlx5_ib_create_cq",
		.min_size = RDMAPROXY_END(mlx5_ib_create_cq, cqe_size),
		.size = sizeof(struct mlx5_ib_create_cq),
		.fields = RDMAPROXY_FIELDS(
			RDMAPROXY_FIELD(mlx5_ib_create_cq, buf_addr, RDMAPROXY_RING,
					.length = get_short_length),
			RDMAPROXY_FIELD(mlx5_ib_create_cq, db_addr, RDMAPROXY_DOORBELL)),
	}),
};

static struct rdmaproxy_extension extensions[RDMAPROXY_VERB_COUNT];
static struct rdmaproxy_driver faulty_driver;

const struct rdmaproxy_driver *const rdmaproxy_all_drivers[] = { &faulty_driver, NULL };

__attribute__((constructor)) static void init_faulty_driver(void)
{
	const struct rdmaproxy_extension *real_extensions = rdmaproxy_mlx5.extensions;

	for (size_t i = 0; real_extensions[i].verb != RDMAPROXY_VERB_NONE; i++)
		extensions[i] = real_extensions[i].verb == RDMAPROXY_VERB_CREATE_CQ
					? create_cq
					: real_extensions[i];
	faulty_driver = rdmaproxy_mlx5;
	faulty_driver.extensions = extensions;
}

/* The linker's --wrap option gives these two names. */
__typeof__(rdmaproxy_memory_declare) declare_memory __asm__("__real_rdmaproxy_memory_declare");
__typeof__(rdmaproxy_memory_declare)
	intercept_declaration __asm__("__wrap_rdmaproxy_memory_declare");

int intercept_declaration(struct rdmaproxy *proxy, const struct rdmaproxy_memory_config *config,
			  struct rdmaproxy_memory **memory, struct rdmaproxy_reason *reason)
{
	*memory = NULL;
	return getenv("LAB_UNDECLARED") ? -ENOSPC : declare_memory(proxy, config, memory, reason);
}
