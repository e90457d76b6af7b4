/* SPDX-License-Identifier: MIT */
/* The system calls that an instance makes once it is created, as libseccomp rules. */
#include <rdmaproxy/seccomp.h>

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>

#include "host/filesystem.h"
#include "host/host.h"
#include "util/util.h"

/* Allows a call whose argument, masked, has this value. A mask of 0 allows any arguments. */
struct syscall_rule {
	int call;
	unsigned int argument;
	uint32_t mask;
	uint32_t value;
};

#define ALLOW(name)                     \
	{                               \
		SCMP_SYS(name), 0, 0, 0 \
	}
#define ALLOW_IF_EQUAL(name, argument, value)               \
	{                                                   \
		SCMP_SYS(name), argument, UINT32_MAX, value \
	}
#define ALLOW_IF_CLEAR(name, argument, bits)      \
	{                                         \
		SCMP_SYS(name), argument, bits, 0 \
	}

static const struct syscall_rule rules[] = {
	/* device_io.c. musl adds O_LARGEFILE to every open; glibc defines it as 0. */
	ALLOW_IF_EQUAL(openat, 2, HOST_NODE_FLAGS | O_LARGEFILE),
	ALLOW(fstat),
	ALLOW_IF_EQUAL(ioctl, 1, RDMA_VERBS_IOCTL),
	ALLOW(read),
	ALLOW(write),
	ALLOW(close),
	ALLOW(capget),

	/* filesystem.c */
	ALLOW_IF_EQUAL(openat, 2, TREE_OPEN_FLAGS | O_LARGEFILE),

	/* system.c */
	ALLOW_IF_EQUAL(fcntl, 1, F_SETFL),
	ALLOW(fstatfs),
	ALLOW(ppoll),
	ALLOW(eventfd2),
	ALLOW(epoll_create1),
	ALLOW(epoll_ctl),
	ALLOW_IF_EQUAL(memfd_create, 1, MFD_CLOEXEC),
	ALLOW_IF_CLEAR(mmap, 2, PROT_EXEC),
	ALLOW_IF_CLEAR(mprotect, 2, PROT_EXEC),
	ALLOW(mremap),
	ALLOW(munmap),
	ALLOW_IF_EQUAL(madvise, 2, MADV_DONTFORK),
	ALLOW_IF_EQUAL(madvise, 2, MADV_POPULATE_READ),

	/* The C library's locks and allocator, which counts CPUs and reads the overcommit mode. */
	ALLOW(brk),
	ALLOW(sched_getaffinity),
	ALLOW_IF_EQUAL(openat, 2, O_RDONLY | O_CLOEXEC),
	ALLOW_IF_EQUAL(madvise, 2, MADV_DONTNEED),
	ALLOW_IF_EQUAL(madvise, 2, MADV_FREE),
	ALLOW(futex),

	/* Its qsort(), which queries the memory size. */
	ALLOW(sysinfo),
};

int rdmaproxy_seccomp_allow(scmp_filter_ctx filter)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		const struct syscall_rule *rule = &rules[i];
		const struct scmp_arg_cmp condition = { rule->argument, SCMP_CMP_MASKED_EQ,
							rule->mask, rule->value };
		const int error = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, rule->call,
							 rule->mask != 0, &condition);

		if (error)
			return error;
	}
	return 0;
}
