/* SPDX-License-Identifier: MIT */
/* Examines a guest's file descriptor through a duplicate in the supervisor. */
#include "file_properties.h"

#include <asm/termbits.h>
#include <fcntl.h>
#include <linux/major.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <unistd.h>

enum {
	PTMX_MINOR = 2
};

static int import_or_log(const struct task *task, int fd)
{
	int duplicate = task_import_fd(task, fd);

	if (duplicate < 0 && duplicate != -EBADF && duplicate != -ESRCH)
		log_ratelimited("cannot restart a call of thread %d on descriptor %d: %s",
				task->tid, fd, describe_error(-duplicate));
	return duplicate;
}

static int get_int_option(int socket_fd, int option, int default_value)
{
	int value;

	return getsockopt(socket_fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) }) < 0
		       ? default_value
		       : value;
}

static int64_t get_timeout_option(int socket_fd, int option)
{
	struct timeval timeout = { 0 };

	getsockopt(socket_fd, SOL_SOCKET, option, &timeout, &(socklen_t){ sizeof(timeout) });
	if (timeout.tv_sec > INT32_MAX)
		return 0;
	return timeout.tv_sec * NSEC_PER_SEC + timeout.tv_usec * 1000;
}

static void examine_socket(int fd, struct file_properties *file)
{
	struct pollfd events = { fd, POLLRDHUP | POLLPRI, 0 };

	ppoll(&events, 1, &(struct timespec){ 0 }, NULL);
	file->class = FILE_CLASS_SOCKET;
	file->min_read_size = (uint32_t)get_int_option(fd, SO_RCVLOWAT, 1);
	file->read_timeout = get_timeout_option(fd, SO_RCVTIMEO);
	file->write_timeout = get_timeout_option(fd, SO_SNDTIMEO);
	file->is_stream = get_int_option(fd, SO_TYPE, 0) == SOCK_STREAM;
	file->is_unix = get_int_option(fd, SO_DOMAIN, 0) == AF_UNIX;
	file->has_peek_offset = get_int_option(fd, SO_PEEK_OFF, -1) >= 0;
	file->is_shut_down = events.revents & (POLLRDHUP | POLLHUP);
	file->has_urgent_data = events.revents & POLLPRI;
}

static void examine_character_device(int fd, dev_t device, struct file_properties *file)
{
	struct termios settings;

	if (major(device) == MEM_MAJOR) {
		file->class = FILE_CLASS_MEMORY_DEVICE;
	} else if (ioctl(fd, TCGETS, &settings) == 0) {
		file->class = FILE_CLASS_TERMINAL;
		/* On a pty master, TCGETS returns the settings of the slave. */
		if (device == makedev(TTYAUX_MAJOR, PTMX_MINOR) || (settings.c_lflag & ICANON))
			return;
		file->min_read_size = settings.c_cc[VMIN];
		file->read_timeout = settings.c_cc[VTIME] * (NSEC_PER_SEC / 10);
	}
}

/* Closing a duplicate of a regular file would flush it, which can block the tracer. */
static bool is_on_storage(const struct task *task, int fd)
{
	struct statx status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", task->tid, fd);
	return statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 &&
	       (S_ISREG(status.stx_mode) || S_ISBLK(status.stx_mode));
}

struct file_properties get_file_properties(const struct task *task, int fd)
{
	struct file_properties file = { .class = FILE_CLASS_OTHER };
	int duplicate = is_on_storage(task, fd) ? -1 : import_or_log(task, fd);
	struct stat status = { 0 };

	if (duplicate < 0)
		return file;
	fstat(duplicate, &status);
	file.is_nonblocking = fcntl(duplicate, F_GETFL) & O_NONBLOCK;
	if (S_ISFIFO(status.st_mode))
		file.class = FILE_CLASS_PIPE;
	else if (S_ISSOCK(status.st_mode))
		examine_socket(duplicate, &file);
	else if (S_ISCHR(status.st_mode))
		examine_character_device(duplicate, status.st_rdev, &file);
	close(duplicate);
	return file;
}

int consume_socket_error(const struct task *task, int fd)
{
	int duplicate = import_or_log(task, fd);

	if (duplicate < 0)
		return 0;
	int error = get_int_option(duplicate, SO_ERROR, 0);
	close(duplicate);
	return error;
}
