/* SPDX-License-Identifier: MIT */
/* System calls on plain descriptors and on memory. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "host/host.h"
#include "host/retry.h"

enum {
	SMALLEST_HUGE_PAGE_SIZE = 64 << 10, /* on aarch64 */
	DEFAULT_MAX_MAP_COUNT = 65530       /* for a sandbox that has no /proc */
};

int rdmaproxy__host_set_nonblocking(int fd)
{
	return to_negative_errno(fcntl(fd, F_SETFL, O_NONBLOCK));
}

int rdmaproxy__host_poll(int fd)
{
	struct pollfd request = { .fd = fd, .events = POLLIN | POLLRDNORM };
	const int result = RETRY_SYSCALL(ppoll(&request, 1, &(struct timespec){ 0 }, NULL));

	return result < 0 ? result : request.revents;
}

int rdmaproxy__host_create_eventfd(void)
{
	return to_negative_errno(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void rdmaproxy__host_set_eventfd(int fd, bool is_readable)
{
	eventfd_t count;

	/* Either can fail only if the eventfd is already in that state. */
	if (is_readable)
		eventfd_write(fd, 1);
	else
		eventfd_read(fd, &count);
}

int rdmaproxy__host_create_epoll_set(int first, int second)
{
	struct epoll_event readable = { .events = EPOLLIN };
	const int set = to_negative_errno(epoll_create1(EPOLL_CLOEXEC));
	int error;

	if (set < 0 || (epoll_ctl(set, EPOLL_CTL_ADD, first, &readable) == 0 &&
			epoll_ctl(set, EPOLL_CTL_ADD, second, &readable) == 0))
		return set;
	error = -errno;
	close(set);
	return error;
}

int rdmaproxy__host_create_memfd(void)
{
	return to_negative_errno(memfd_create("rdmaproxy", MFD_CLOEXEC));
}

/* MAP_SHARED, because Linux 6.1 pins with FOLL_FORCE, which succeeds on any private mapping. */
int rdmaproxy__host_reserve(int empty_fd, size_t length, void **address)
{
	*address = mmap(NULL, length, PROT_NONE, MAP_SHARED, empty_fd, 0);
	return *address == MAP_FAILED ? -errno : 0;
}

/*
 * mmap() rounds a hugetlb length up to whole huge pages, and MAP_FIXED would then replace whatever
 * follows. It gets that far only if the address and the offset are aligned to a huge page.
 */
static bool would_overrun(const void *address, size_t length, int fd, uint64_t offset)
{
	struct statfs status;

	return ((uintptr_t)address | offset) % SMALLEST_HUGE_PAGE_SIZE == 0 &&
	       syscall(SYS_fstatfs, fd, &status) == 0 &&
	       (uint32_t)status.f_type == HUGETLBFS_MAGIC && length % status.f_bsize;
}

int rdmaproxy__host_map_fd(void *address, size_t length, int fd, uint64_t offset, bool is_writable)
{
	const int protection = PROT_READ | (is_writable ? PROT_WRITE : 0);

	if (would_overrun(address, length, fd, offset))
		return -EINVAL;
	return mmap(address, length, protection, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, fd,
		    (off_t)offset) == MAP_FAILED
		       ? -errno
		       : 0;
}

int rdmaproxy__host_exclude_from_fork(void *address, size_t length)
{
	return to_negative_errno(madvise(address, length, MADV_DONTFORK));
}

bool rdmaproxy__host_identify_file(int fd, uint64_t identity[2])
{
	struct stat status;

	if (syscall(SYS_fstat, fd, &status) || !S_ISREG(status.st_mode))
		return false;
	identity[0] = status.st_dev;
	identity[1] = status.st_ino;
	return true;
}

/* An old size of 0 maps the same pages again. The alias inherits the source's MADV_DONTFORK. */
int rdmaproxy__host_alias(void *address, size_t length, void *source)
{
	return mremap(source, 0, length, MREMAP_MAYMOVE | MREMAP_FIXED, address) == MAP_FAILED
		       ? -errno
		       : 0;
}

/* A third cheaper than a reservation and an alias. The guard is shared too, so it holds on 6.1. */
int rdmaproxy__host_alias_guarded(void *source, size_t length, size_t page_size, void **address)
{
	int error;

	*address = mremap(source, 0, length + page_size, MREMAP_MAYMOVE);
	if (*address == MAP_FAILED)
		return -errno;
	error = to_negative_errno(mprotect((uint8_t *)*address + length, page_size, PROT_NONE));
	if (error)
		munmap(*address, length + page_size);
	return error;
}

/* Only an optimization: the kernel's pin reports any failure. */
void rdmaproxy__host_populate(void *address, size_t length)
{
	madvise(address, length, MADV_POPULATE_READ);
}

void rdmaproxy__host_unmap(void *address, size_t length)
{
	munmap(address, length);
}

static uint64_t read_max_map_count(void)
{
	const int fd = RETRY_SYSCALL(open("/proc/sys/vm/max_map_count", O_RDONLY | O_CLOEXEC));
	char text[sizeof("2147483647")] = "";
	const ssize_t length = fd < 0 ? fd : RETRY_SYSCALL(read(fd, text, sizeof(text) - 1));

	if (fd >= 0)
		close(fd);
	return length > 0 ? strtoull(text, NULL, 10) : DEFAULT_MAX_MAP_COUNT;
}

void rdmaproxy__host_get_limits(struct host_limits *limits)
{
	struct rlimit descriptors = { 0 };

	getrlimit(RLIMIT_NOFILE, &descriptors);
	limits->page_size = sysconf(_SC_PAGESIZE);
	limits->memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * limits->page_size;
	limits->descriptors = descriptors.rlim_cur;
	limits->mappings = read_max_map_count();
}
