/* SPDX-License-Identifier: MIT */
/*
 * The interface of blocking-fs, a FUSE filesystem that stands for a slow disk. A test holds its
 * reads in flight, so that it can order events without measuring time.
 */
#ifndef BLOCKING_FS_H
#define BLOCKING_FS_H

#include <sys/ioctl.h>

#define BLOCKING_FS_MOUNT_POINT "/tmp/blocking-fs"
#define BLOCKING_FS_FILE BLOCKING_FS_MOUNT_POINT "/data"

enum {
	/* The file has one section for each letter, and section N is filled with 'A' + N. */
	BLOCKING_FS_SECTION_BYTES = 1 << 20,
	BLOCKING_FS_SECTION_COUNT = 26,
};

/* These are ioctls on BLOCKING_FS_FILE. */

/* Holds reads until BLOCKING_FS_RELEASE, or until the timeout: the argument, in milliseconds. */
#define BLOCKING_FS_HOLD _IO('B', 1)

/* Blocks until a read is held or the hold ends. Returns the number of held reads. */
#define BLOCKING_FS_WAIT _IO('B', 2)

/* Completes the held reads. Returns their number, which is 0 after the timeout. */
#define BLOCKING_FS_RELEASE _IO('B', 3)

#endif
