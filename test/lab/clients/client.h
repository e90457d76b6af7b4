/* SPDX-License-Identifier: MIT */
/*
 * Helpers shared by the lab's clients. The clients are ordinary libibverbs programs that do not
 * link the library. Most print their results, so that a suite can compare two runs.
 */
#ifndef CLIENT_H
#define CLIENT_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Exits if `condition` is false. Unlike assert(), it is evaluated with NDEBUG too. */
#define CHECK(condition) ((condition) ? (void)0 : fail_check(__FILE__, __LINE__, #condition))

enum {
	PAGE_BYTES = 4096,
	PORT_NUM = 1,
	DEFAULT_GID_INDEX = -1,
	QUEUE_DEPTH = 16,
	MAX_DMA_LENGTH = 16 * PAGE_BYTES,
	ACCESS_READ_WRITE =
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
	ACCESS_READ_ONLY = IBV_ACCESS_REMOTE_READ,
};

/* What a peer needs to connect to a QP. */
struct qp_address {
	union ibv_gid gid;
	uint32_t qp_number;
	uint32_t lid;
};

/* An open device with one RC QP. */
struct nic {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *bounce; /* the local buffer of dma_read() and dma_write() */
	struct qp_address address;
	int gid_index;
	bool use_events; /* wait on `channel` instead of polling */
};

/* A named part of a client, which the command line can select. */
struct scenario {
	const char *name;
	void (*run)(void);
};

_Noreturn void fail_check(const char *file, int line, const char *condition);

/* Runs the scenarios named in `argv`, or all, each in its own process. Returns an exit status. */
int run_scenarios(const struct scenario *scenarios, size_t count, int argc, char **argv);

/* Waits for a child. Returns its exit status, or 128 plus the signal that killed it. */
int wait_for_child(pid_t child);

/* Prints "checkpoint NAME" and waits for a line of input, while the suite inspects the host. */
void wait_at_checkpoint(const char *name);

/* Returns "ok" if `error` is 0, or else its name, such as "EINVAL". The sign is ignored. */
const char *get_error_name(int error);

/* Print "LABEL: ok" or "LABEL: EINVAL", given an errno value, a call's result, or a pointer. */
void report_errno(const char *label, int error);
void report_call(const char *label, long result);
void *report_object(const char *label, void *object);

uint64_t random_next(uint64_t *state);
void random_fill(void *bytes, size_t length, uint64_t seed);
uint32_t compute_checksum(const void *bytes, size_t length);

/* Maps `count` pages of private anonymous memory. */
uint8_t *map_pages(size_t count);

/* A NULL `name` selects $RDMA_DEVICE, or else the first device. */
struct ibv_context *open_device(const char *name);

/* DEFAULT_GID_INDEX prefers RoCE v2 over IPv4. The QP is left in the INIT state. */
void nic_open(struct nic *nic, const char *name, int gid_index);
void nic_close(struct nic *nic);
struct ibv_ah_attr nic_get_ah_attr(const struct nic *nic, const struct qp_address *peer);
void nic_connect(struct nic *nic, const struct qp_address *peer);
struct ibv_wc nic_wait_completion(struct nic *nic);

/* Opens the default device and connects its QP to itself, for dma_read() and dma_write(). */
void nic_open_loopback(struct nic *nic);

/* Post one RDMA read or write of at most MAX_DMA_LENGTH bytes, and wait for it. */
enum ibv_wc_status dma_read(struct nic *nic, uint32_t rkey, uint64_t iova, void *buffer,
			    size_t length);
enum ibv_wc_status dma_write(struct nic *nic, uint32_t rkey, uint64_t iova, const void *buffer,
			     size_t length);

#endif
