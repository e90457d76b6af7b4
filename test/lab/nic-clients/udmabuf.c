/* SPDX-License-Identifier: MIT */
/* Creates real dma-bufs, with the kernel's udmabuf exporter. */
#include "pin_check.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int create_dmabuf(size_t size, uint8_t **bytes)
{
	const int memory = memfd_create("dmabuf", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	const int exporter = open("/dev/udmabuf", O_RDWR | O_CLOEXEC);
	const struct udmabuf_create request = { memory, UDMABUF_FLAGS_CLOEXEC, 0, size };

	CHECK(exporter >= 0 && !ftruncate(memory, (off_t)size) &&
	      !fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK));
	const int buffer = (int)syscall(SYS_ioctl, exporter, UDMABUF_CREATE, &request);

	CHECK(buffer >= 0);
	if (bytes) {
		*bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
		CHECK(*bytes != MAP_FAILED);
	}
	CHECK(!close(exporter) && !close(memory));
	return buffer;
}
