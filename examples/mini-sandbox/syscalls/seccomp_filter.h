/* SPDX-License-Identifier: MIT */
/* The guest's seccomp filters: a base filter for every task, and more once a process uses RDMA. */
#ifndef SECCOMP_FILTER_H
#define SECCOMP_FILTER_H

#include "../sandbox.h"

#include <linux/filter.h>
#include <rdma/rdma_user_ioctl_cmds.h>

enum {
	/* Descriptors are trapped by their number modulo this, which bounds the filter count. */
	FD_CLASSES = 32,
	MAX_FILTER_LENGTH = 512,
};

/* Fetches a descriptor from the listener. A guest's own filter may refuse the verbs ioctl. */
#define ADDFD_IOCTL _IO(RDMA_IOCTL_MAGIC, 0xff)

/* An intercept mask has one bit for each class of descriptor, and this bit. */
#define INTERCEPT_MEMORY (UINT64_C(1) << FD_CLASSES)
#define INTERCEPT_ALL_FDS (INTERCEPT_MEMORY - 1)

static inline uint64_t intercept_mask_for_fd(int fd)
{
	return UINT64_C(1) << ((unsigned)fd % FD_CLASSES);
}

struct bpf_filter {
	uint16_t length;
	struct sock_filter code[MAX_FILTER_LENGTH];
};

/* Installs the base filter in the calling process, and returns its notification descriptor. */
int filter_install(void);

/* Builds the filter for INTERCEPT_MEMORY, for INTERCEPT_ALL_FDS, or for one class. */
void filter_build(uint64_t intercept_mask, struct bpf_filter *filter);

#endif
