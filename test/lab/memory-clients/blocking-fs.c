/* SPDX-License-Identifier: MIT */
/* usage: blocking-fs. Mounts the filesystem of blocking-fs.h, and serves it in the background. */
#include "blocking-fs.h"

#include "../clients/client.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	FILE_NODE_ID = FUSE_ROOT_ID + 1,
	MAX_HELD_READS = 64,
	MAX_READ_BYTES = 32 * PAGE_BYTES, /* the kernel's default */
	CACHE_TIMEOUT_SECONDS = 3600,
};

struct request {
	struct fuse_in_header header;
	union {
		struct fuse_read_in read;
		struct fuse_ioctl_in ioctl;
		uint8_t bytes[FUSE_MIN_READ_BUFFER];
	};
};

static int fuse_fd, timer_fd;
static bool is_holding;
static struct request held_reads[MAX_HELD_READS];
static int held_count;
static uint64_t waiter_id; /* the pending BLOCKING_FS_WAIT request, or 0 */

static void send_reply(uint64_t request_id, int error, const void *data, size_t length)
{
	struct fuse_out_header header = { sizeof(header) + length, -error, request_id };
	const struct iovec parts[] = { { &header, sizeof(header) }, { (void *)data, length } };

	/* ENOENT: the requester was killed. */
	CHECK(writev(fuse_fd, parts, ARRAY_SIZE(parts)) >= 0 || errno == ENOENT);
}

static void send_ioctl_result(uint64_t request_id, int result)
{
	const struct fuse_ioctl_out reply = { .result = result };

	send_reply(request_id, 0, &reply, sizeof(reply));
}

static void complete_read(const struct request *request)
{
	static char data[MAX_READ_BYTES];

	CHECK(request->read.size <= sizeof(data));
	memset(data, 'A' + (int)(request->read.offset / BLOCKING_FS_SECTION_BYTES),
	       request->read.size);
	send_reply(request->header.unique, 0, data, request->read.size);
}

static void wake_waiter(void)
{
	if (waiter_id && (held_count > 0 || !is_holding)) {
		send_ioctl_result(waiter_id, held_count);
		waiter_id = 0;
	}
}

/* A timeout_ms of 0 ends the hold. Returns the number of reads that this completed. */
static int set_hold(uint64_t timeout_ms)
{
	const struct itimerspec timeout = { .it_value = { timeout_ms / 1000,
							  timeout_ms % 1000 * 1000000 } };
	const int completed_count = held_count;

	CHECK(!timerfd_settime(timer_fd, 0, &timeout, NULL));
	is_holding = timeout_ms != 0;
	for (int i = 0; i < held_count; i++)
		complete_read(&held_reads[i]);
	held_count = 0;
	return completed_count;
}

static void handle_ioctl(const struct request *request)
{
	const uint64_t id = request->header.unique;

	if (request->ioctl.cmd == BLOCKING_FS_HOLD)
		send_ioctl_result(id, set_hold((uint32_t)request->ioctl.arg));
	else if (request->ioctl.cmd == BLOCKING_FS_RELEASE)
		send_ioctl_result(id, set_hold(0));
	else if (request->ioctl.cmd == BLOCKING_FS_WAIT)
		waiter_id = id;
	else
		send_reply(id, ENOTTY, NULL, 0);
}

static struct fuse_attr get_attributes(uint64_t node_id)
{
	return (struct fuse_attr){
		.ino = node_id,
		.mode = node_id == FILE_NODE_ID ? S_IFREG | 0666 : S_IFDIR | 0755,
		.nlink = 1,
		.size = BLOCKING_FS_SECTION_COUNT * BLOCKING_FS_SECTION_BYTES,
	};
}

static void handle_request(const struct request *request)
{
	const uint64_t id = request->header.unique;
	const struct fuse_init_out init = { .major = FUSE_KERNEL_VERSION,
					    .minor = FUSE_KERNEL_MINOR_VERSION,
					    .flags = FUSE_ASYNC_READ | FUSE_ASYNC_DIO,
					    .max_background = MAX_HELD_READS,
					    .max_write = PAGE_BYTES };
	const struct fuse_entry_out entry = { .nodeid = FILE_NODE_ID,
					      .entry_valid = CACHE_TIMEOUT_SECONDS,
					      .attr_valid = CACHE_TIMEOUT_SECONDS,
					      .attr = get_attributes(FILE_NODE_ID) };
	const struct fuse_attr_out attributes = { .attr_valid = CACHE_TIMEOUT_SECONDS,
						  .attr = get_attributes(request->header.nodeid) };
	/* Without FOPEN_KEEP_CACHE, each open() empties the file's page cache. */
	const struct fuse_open_out opened = { 0 };

	switch (request->header.opcode) {
	case FUSE_INIT:
		send_reply(id, 0, &init, sizeof(init));
		break;
	case FUSE_LOOKUP:
		send_reply(id, 0, &entry, sizeof(entry));
		break;
	case FUSE_GETATTR:
		send_reply(id, 0, &attributes, sizeof(attributes));
		break;
	case FUSE_OPEN:
		send_reply(id, 0, &opened, sizeof(opened));
		break;
	case FUSE_READ:
		CHECK(held_count < MAX_HELD_READS);
		if (is_holding)
			held_reads[held_count++] = *request;
		else
			complete_read(request);
		break;
	case FUSE_IOCTL:
		handle_ioctl(request);
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT: /* disk I/O cannot be interrupted either */
		break;
	default:
		send_reply(id, ENOSYS, NULL, 0);
	}
}

int main(void)
{
	char options[128];

	fuse_fd = open("/dev/fuse", O_RDWR | O_NONBLOCK);
	timer_fd = timerfd_create(CLOCK_MONOTONIC, 0);
	CHECK(fuse_fd >= 0 && timer_fd >= 0 && !mkdir(BLOCKING_FS_MOUNT_POINT, 0755));
	snprintf(options, sizeof(options), "fd=%d,rootmode=%o,user_id=0,group_id=0,allow_other",
		 fuse_fd, S_IFDIR);
	CHECK(!mount("blocking-fs", BLOCKING_FS_MOUNT_POINT, "fuse", 0, options));
	CHECK(!daemon(false, true));
	for (;;) {
		struct pollfd fds[] = { { fuse_fd, POLLIN, 0 }, { timer_fd, POLLIN, 0 } };
		struct request request;

		CHECK(poll(fds, ARRAY_SIZE(fds), -1) > 0);
		if (fds[1].revents)
			set_hold(0);
		if (read(fuse_fd, &request, sizeof(request)) > 0)
			handle_request(&request);
		else
			CHECK(errno == EAGAIN);
		wake_waiter();
	}
}
