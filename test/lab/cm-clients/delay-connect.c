/* SPDX-License-Identifier: MIT */
/*
 * An LD_PRELOAD library that delays every rdma_connect() but the first. `ib_write_bw -R` needs it:
 * its server tells the client to make the data connection, and only then listens for it.
 */
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum {
	DELAY_SECONDS = 3
};

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	static bool has_connected;
	const void *symbol = dlsym(RTLD_NEXT, "rdma_connect");
	int (*real_connect)(struct rdma_cm_id *, struct rdma_conn_param *);

	memcpy((void *)&real_connect, (const void *)&symbol, sizeof(symbol));
	if (has_connected)
		sleep(DELAY_SECONDS);
	has_connected = true;
	return real_connect(id, conn_param);
}
