/* SPDX-License-Identifier: MIT */
/*
 * The library's system calls on devices, descriptors and memory. Each returns a negative errno on
 * failure, and none is interrupted by a signal. seccomp.c lists them all.
 */
#ifndef HOST_HOST_H
#define HOST_HOST_H

#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <rdma/rdma_user_ioctl_cmds.h>

/* device_io.c: the RDMA nodes and the event files that they create. Tests link a fake instead. */

#define HOST_NODE_FLAGS (O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

int rdmaproxy__host_open_directory(const char *path);

/* Opens a node, non-blocking. Fails with -ENODEV unless it is character device `number`. */
int rdmaproxy__host_open_node(int directory, const char *name, dev_t number);
int rdmaproxy__host_ioctl(int fd, struct ib_uverbs_ioctl_hdr *request);
ssize_t rdmaproxy__host_write(int fd, const void *data, size_t length);
ssize_t rdmaproxy__host_read(int fd, void *data, size_t length);

/* Closes any descriptor of the library's. Accepts a negative one. */
void rdmaproxy__host_close(int fd);

/* Returns whether this thread has an effective capability such as CAP_NET_RAW. */
bool rdmaproxy__host_is_capable(int capability);

/* system.c: everything else. */

int rdmaproxy__host_set_nonblocking(int fd);

/* Returns the poll() events that are pending now. */
int rdmaproxy__host_poll(int fd);

/* An eventfd, used as a flag that makes a descriptor readable. */
int rdmaproxy__host_create_eventfd(void);
void rdmaproxy__host_set_eventfd(int fd, bool is_readable);

/* Returns an epoll descriptor that is readable while `first` or `second` is. */
int rdmaproxy__host_create_epoll_set(int first, int second);

/* Stores st_dev and st_ino in `identity`. Returns false unless `fd` is a regular file. */
bool rdmaproxy__host_identify_file(int fd, uint64_t identity[2]);

/* Returns a new, empty memfd. */
int rdmaproxy__host_create_memfd(void);

/* Reserves addresses as a shared PROT_NONE mapping of `empty_fd`, which cannot be pinned. */
int rdmaproxy__host_reserve(int empty_fd, size_t length, void **address);
int rdmaproxy__host_map_fd(void *address, size_t length, int fd, uint64_t offset, bool is_writable);
int rdmaproxy__host_alias(void *address, size_t length, void *source);

/* Maps shared memory again, anywhere, with the page after it made inaccessible. */
int rdmaproxy__host_alias_guarded(void *source, size_t length, size_t page_size, void **address);
int rdmaproxy__host_exclude_from_fork(void *address, size_t length);
void rdmaproxy__host_populate(void *address, size_t length);
void rdmaproxy__host_unmap(void *address, size_t length);

struct host_limits {
	size_t page_size;
	uint64_t memory;
	uint64_t descriptors;
	uint64_t mappings; /* vm.max_map_count */
};

void rdmaproxy__host_get_limits(struct host_limits *limits);

#endif
