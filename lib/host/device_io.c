/* SPDX-License-Identifier: MIT */
/* System calls on the RDMA nodes, and on the event files that they create. */
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/host.h"
#include "host/retry.h"

int rdmaproxy__host_open_directory(const char *path)
{
	return RETRY_SYSCALL(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

int rdmaproxy__host_open_node(int directory, const char *name, dev_t number)
{
	const int fd = RETRY_SYSCALL(openat(directory, name, HOST_NODE_FLAGS));
	struct stat status;

	if (fd < 0)
		return fd;
	if (syscall(SYS_fstat, fd, &status) == 0 && S_ISCHR(status.st_mode) &&
	    status.st_rdev == number)
		return fd;
	close(fd);
	return -ENODEV;
}

int rdmaproxy__host_ioctl(int fd, struct ib_uverbs_ioctl_hdr *request)
{
	return RETRY_SYSCALL(ioctl(fd, RDMA_VERBS_IOCTL, request));
}

ssize_t rdmaproxy__host_write(int fd, const void *data, size_t length)
{
	return RETRY_SYSCALL(write(fd, data, length));
}

ssize_t rdmaproxy__host_read(int fd, void *data, size_t length)
{
	return RETRY_SYSCALL(read(fd, data, length));
}

void rdmaproxy__host_close(int fd)
{
	if (fd >= 0)
		close(fd);
}

bool rdmaproxy__host_is_capable(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* If capget() fails, assume that the guest could inherit the capability. */
	return syscall(SYS_capget, &header, sets) != 0 ||
	       sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}
