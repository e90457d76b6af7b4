/* SPDX-License-Identifier: MIT */
/* Implements async-read.h. */
#include "async-read.h"

#include "../clients/client.h"
#include "blocking-fs.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/syscall.h>
#include <unistd.h>

static aio_context_t aio_context;

int get_direct_fd(void)
{
	static int fd = -1;

	if (fd < 0)
		fd = open(BLOCKING_FS_FILE, O_RDONLY | O_DIRECT);
	CHECK(fd >= 0);
	return fd;
}

void start_async_read(void *buffer, size_t length, char letter, unsigned timeout_ms)
{
	struct iocb request = {
		.aio_lio_opcode = IOCB_CMD_PREAD,
		.aio_fildes = get_direct_fd(),
		.aio_buf = (uintptr_t)buffer,
		.aio_nbytes = length,
		.aio_offset = (letter - 'A') * BLOCKING_FS_SECTION_BYTES,
	};
	struct iocb *requests[] = { &request };

	CHECK(aio_context || !syscall(SYS_io_setup, 1, &aio_context));
	CHECK(ioctl(get_direct_fd(), BLOCKING_FS_HOLD, timeout_ms) == 0);
	CHECK(syscall(SYS_io_submit, aio_context, 1, requests) == 1);
}

long finish_async_read(void)
{
	struct io_event event;

	CHECK(ioctl(get_direct_fd(), BLOCKING_FS_RELEASE) >= 0);
	CHECK(syscall(SYS_io_getevents, aio_context, 1, 1, &event, NULL) == 1);
	return event.res;
}
