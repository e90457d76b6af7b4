/* SPDX-License-Identifier: MIT */
/*
 * The fake host's descriptors, and the wrappers of lib/host/ for them. A descriptor that the
 * library creates for itself is real, and is tracked to detect a leak or a double close.
 */
#include "fakes/fake_internal.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "host/host.h"

static const struct fake_fd_ops directory_ops = { .name = "directory" };
const struct fake_fd_ops dmabuf_ops = { .name = "dma-buf" };
const struct fake_fd_ops eventfd_ops = { .name = "eventfd" };

static struct descriptor {
	enum descriptor_kind {
		CLOSED,
		FAKE,
		REAL,
		MEMFD
	} kind;
	struct fake_fd fake;
} descriptors[GUEST_FIRST_FD];

struct fake_host fake_host;

WRAP(rdmaproxy__host_open_directory);
WRAP(rdmaproxy__host_open_node);
WRAP(rdmaproxy__host_ioctl);
WRAP(rdmaproxy__host_write);
WRAP(rdmaproxy__host_read);
WRAP(rdmaproxy__host_close);
WRAP(rdmaproxy__host_is_capable);
WRAP(rdmaproxy__host_set_nonblocking);
WRAP(rdmaproxy__host_poll);
WRAP(rdmaproxy__host_create_eventfd);
WRAP(rdmaproxy__host_create_epoll_set);
WRAP(rdmaproxy__host_create_memfd);

static int64_t unlock_and_return(int64_t result)
{
	fake_unlock();
	return result;
}

/* Tracks `number` unless it is a negative errno. Returns it. */
static int track_fd(int number, enum descriptor_kind kind)
{
	if (number < 0)
		return number;
	fake_lock();
	fake_require(number < GUEST_FIRST_FD && descriptors[number].kind == CLOSED,
		     "host descriptor %d is out of range, or was closed outside lib/host/", number);
	descriptors[number].kind = kind;
	fake_host.descriptors++;
	return unlock_and_return(number);
}

struct fake_fd *fake_fd_new(struct guest *guest, const struct fake_fd_ops *ops)
{
	int number = track_fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), FAKE);

	fake_require(number >= 0, "the fake host is out of descriptors");
	descriptors[number].fake = (struct fake_fd){ .number = number, .ops = ops, .guest = guest };
	guest->host_descriptors++;
	return &descriptors[number].fake;
}

static enum descriptor_kind get_fd_kind(int number)
{
	return number >= 0 && number < GUEST_FIRST_FD ? descriptors[number].kind : CLOSED;
}

struct fake_fd *fake_fd_get(int number)
{
	return get_fd_kind(number) == FAKE ? &descriptors[number].fake : NULL;
}

bool fake_fd_is_memfd(int number)
{
	return get_fd_kind(number) == MEMFD;
}

void fake_fd_set_events(struct fake_fd *fd, int poll_events)
{
	eventfd_t value;

	if (poll_events && !fd->events)
		eventfd_write(fd->number, 1);
	if (!poll_events && fd->events)
		eventfd_read(fd->number, &value);
	fd->events = poll_events;
}

/* Takes the lock. Returns NULL for a real descriptor. */
static struct fake_fd *lock_fd(int number, const char *operation_name)
{
	fake_lock();
	fake_require(get_fd_kind(number) != CLOSED,
		     "%s of descriptor %d, which is not the library's", operation_name, number);
	return fake_fd_get(number);
}

static void close_fd(int number)
{
	struct fake_fd *fd = fake_fd_get(number);

	if (fd)
		fd->guest->host_descriptors--;
	descriptors[number].kind = CLOSED;
	fake_host.descriptors--;
	real_rdmaproxy__host_close(number);
}

int wrap_rdmaproxy__host_open_directory(const char *path)
{
	struct guest *guest;

	if (should_inject_fault("host_open_directory"))
		return -EMFILE;
	if (fake_host.real_directory && strcmp(path, fake_host.real_directory) == 0)
		return track_fd(real_rdmaproxy__host_open_directory(path), REAL);
	fake_lock();
	LIST_FOREACH(guest, &fake_guests, link)
		if (strcmp(path, guest->directory) == 0)
			return unlock_and_return(fake_fd_new(guest, &directory_ops)->number);
	return unlock_and_return(-ENOENT);
}

static int open_node(struct guest *guest, const char *name, dev_t number)
{
	bool is_cm = strcmp(name, "rdma_cm") == 0;
	enum fixture_index device = 0;

	while (device < FIXTURE_DEVICES && strcmp(name, fixture_devices[device].node) != 0)
		device++;
	if (is_cm ? !fake_host.cm : device == FIXTURE_DEVICES)
		return -ENOENT;
	if (number != (is_cm ? makedev(FIXTURE_CM_MAJOR, FIXTURE_CM_MINOR)
			     : makedev(FIXTURE_MAJOR, FIXTURE_FIRST_MINOR + device)))
		return -ENODEV;

	struct fake_fd *fd = fake_fd_new(guest, is_cm ? fake_host.cm : &uverbs_ops);
	int result = 0;

	fd->is_nonblocking = true;
	if (!is_cm)
		result = uverbs_open(fd, device);
	else if (fd->ops->open)
		result = fd->ops->open(fd);
	if (result < 0)
		close_fd(fd->number);
	return result < 0 ? result : fd->number;
}

int wrap_rdmaproxy__host_open_node(int directory, const char *name, dev_t number)
{
	fake_check_unlocked("host_open_node");
	if (should_inject_fault("host_open_node"))
		return -EMFILE;

	const struct fake_fd *fd = lock_fd(directory, "openat");

	if (!fd)
		return unlock_and_return(
			track_fd(real_rdmaproxy__host_open_node(directory, name, number), REAL));
	return unlock_and_return(open_node(fd->guest, name, number));
}

int wrap_rdmaproxy__host_ioctl(int number, struct ib_uverbs_ioctl_hdr *request)
{
	fake_check_unlocked("host_ioctl");
	if (should_inject_fault("host_ioctl"))
		return -ENOMEM;

	const struct fake_fd *fd = lock_fd(number, "ioctl");

	if (!fd)
		return unlock_and_return(real_rdmaproxy__host_ioctl(number, request));
	fake_require(fd->ops == &uverbs_ops, "ioctl on the host's %s", fd->ops->name);
	fake_unlock();
	return uverbs_ioctl(number, request);
}

ssize_t wrap_rdmaproxy__host_write(int number, const void *data, size_t length)
{
	if (should_inject_fault("host_write"))
		return -ENOMEM;

	struct fake_fd *fd = lock_fd(number, "write");

	/* rdma_cm commands run under an id's or a file's mutex. fake_cm.c checks the other locks.
	 */
	if (fd && fd->ops != fake_host.cm)
		fake_check_unlocked("host_write");

	if (!fd)
		return unlock_and_return(real_rdmaproxy__host_write(number, data, length));
	fake_require(fd->ops->write, "write on the host's %s", fd->ops->name);
	fake_check_staging(data, length);
	return unlock_and_return(fd->ops->write(fd, data, length));
}

ssize_t wrap_rdmaproxy__host_read(int number, void *data, size_t length)
{
	if (should_inject_fault("host_read"))
		return -ENOMEM;

	struct fake_fd *fd = lock_fd(number, "read");

	if (!fd)
		return unlock_and_return(real_rdmaproxy__host_read(number, data, length));
	fake_require(fd->ops->read, "read on the host's %s", fd->ops->name);
	fake_require(fd->is_nonblocking, "a read of the host's %s could block", fd->ops->name);
	fake_check_staging(data, length);
	return unlock_and_return(fd->ops->read(fd, data, length));
}

void wrap_rdmaproxy__host_close(int number)
{
	if (number < 0)
		return;

	struct fake_fd *fd = lock_fd(number, "close");

	if (fd && fd->ops->close)
		fd->ops->close(fd);
	close_fd(number);
	fake_unlock();
}

bool wrap_rdmaproxy__host_is_capable(int capability)
{
	if (fake_host.real_directory)
		return real_rdmaproxy__host_is_capable(capability);
	return !fake_host.is_unprivileged;
}

int wrap_rdmaproxy__host_set_nonblocking(int number)
{
	if (should_inject_fault("host_set_nonblocking"))
		return -ENOMEM;

	struct fake_fd *fd = lock_fd(number, "fcntl");

	if (fd)
		fd->is_nonblocking = true;
	return unlock_and_return(real_rdmaproxy__host_set_nonblocking(number));
}

int wrap_rdmaproxy__host_poll(int number)
{
	const struct fake_fd *fd = lock_fd(number, "poll");
	int events = real_rdmaproxy__host_poll(number);

	return unlock_and_return(fd ? fd->events : events);
}

int wrap_rdmaproxy__host_create_eventfd(void)
{
	return should_inject_fault("host_create_eventfd")
		       ? -EMFILE
		       : track_fd(real_rdmaproxy__host_create_eventfd(), REAL);
}

int wrap_rdmaproxy__host_create_epoll_set(int first, int second)
{
	if (should_inject_fault("host_create_epoll_set"))
		return -EMFILE;
	return track_fd(real_rdmaproxy__host_create_epoll_set(first, second), REAL);
}

int wrap_rdmaproxy__host_create_memfd(void)
{
	if (should_inject_fault("host_create_memfd"))
		return -EMFILE;
	return track_fd(real_rdmaproxy__host_create_memfd(), MEMFD);
}
