/* SPDX-License-Identifier: MIT */
/* Dispatches each of the guest's system calls to its file's protocol, as the kernel's VFS does. */
#include <poll.h>

#include "core/file.h"

int rdmaproxy_ioctl(struct rdmaproxy_file *file, void *task, uint32_t request, uint64_t address)
{
	if (UNLIKELY(!file->ops->ioctl || request != RDMA_VERBS_IOCTL))
		return rdmaproxy__log_result(file->proxy, file->name, "ioctl()", -ENOTTY,
					     "no such ioctl");
	return file->ops->ioctl(file, task, address);
}

int64_t rdmaproxy_write(struct rdmaproxy_file *file, void *task, uint64_t address, uint64_t length)
{
	if (UNLIKELY(!file->ops->write))
		return rdmaproxy__log_result(file->proxy, file->name, "write()", -EBADF,
					     "the file is read-only");
	/* Only rdma_cm has a host descriptor and no device. */
	if (!file->device && file->host_fd >= 0)
		file->proxy->cm_requests++;
	return file->ops->write(file, task, address, length);
}

int64_t rdmaproxy_read(struct rdmaproxy_file *file, void *task, uint64_t address, uint64_t length)
{
	if (UNLIKELY(!file->ops->read))
		return rdmaproxy__log_result(file->proxy, file->name, "read()", -EINVAL,
					     "the file cannot be read");
	return file->ops->read(file, task, address, length);
}

int rdmaproxy_poll(struct rdmaproxy_file *file)
{
	return file->ops->poll ? file->ops->poll(file) : POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;
}

int rdmaproxy_poll_fd(const struct rdmaproxy_file *file)
{
	return file->poll_fd;
}

int rdmaproxy_mmap(struct rdmaproxy_file *file, void *task, const struct rdmaproxy_mapping *mapping)
{
	if (!file->ops->mmap)
		return rdmaproxy__log_result(file->proxy, file->name, "mmap()", -ENODEV,
					     "the file cannot be mapped");
	return file->ops->mmap(file, task, mapping);
}

int rdmaproxy__copy_in(struct rdmaproxy *proxy, void *task, void *buffer, uint64_t address,
		       size_t length)
{
	return length ? proxy->callbacks.copy_in(
				task, &(struct rdmaproxy_span){ address, buffer, length }, 1)
		      : 0;
}

int rdmaproxy__copy_out(struct rdmaproxy *proxy, void *task, uint64_t address, void *buffer,
			size_t length)
{
	return length ? proxy->callbacks.copy_out(
				task, &(struct rdmaproxy_span){ address, buffer, length }, 1)
		      : 0;
}
