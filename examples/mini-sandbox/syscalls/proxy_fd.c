/* SPDX-License-Identifier: MIT */
/*
 * The table of proxy fds. A pipe holds a byte while the library's file is readable, and its write
 * end reports an error when the guest has closed its last descriptor.
 */
#include "proxy_fd.h"

#include "../ptrace/tracer.h"
#include "seccomp_filter.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	EVENTS_PER_CALL = 64,
	EVENT_HANGUP = 1, /* the low bit of an epoll key; the other bits are the inode */
};

struct proxy_pipe {
	struct proxy_fd fd;
	atomic_uint references;
	atomic_bool is_update_queued;
	LIST_ENTRY(proxy_pipe) link;

	/* Guards the pipe's content and the next two. It is held across rdmaproxy_poll(). */
	pthread_mutex_t lock;
	bool is_readable, is_closed;
};

/* Guards the next three, and each task's fd_cache. Every verb takes it, so nothing sleeps in it. */
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static void *by_inode;
static LIST_HEAD(, proxy_pipe) readable_pipes;
static uint64_t generation = 1; /* increases when a descriptor may refer to a different file */

static atomic_size_t readable_count;
static int epoll_fd;
static _Atomic dev_t pipe_device;

static int compare_inodes(const void *a, const void *b)
{
	uint64_t first = ((const struct proxy_fd *)a)->inode;
	uint64_t second = ((const struct proxy_fd *)b)->inode;

	return (first > second) - (first < second);
}

static struct proxy_pipe *find_pipe(uint64_t inode)
{
	struct proxy_pipe **found =
		tfind(&(struct proxy_fd){ .inode = inode }, &by_inode, compare_inodes);

	return found ? *found : NULL;
}

static void put_pipe(struct proxy_pipe *pipe)
{
	if (--pipe->references == 0)
		free(pipe);
}

void proxy_fds_init(void)
{
	epoll_fd = check_or_exit(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor");
}

int proxy_fds_get_epoll_fd(void)
{
	return epoll_fd;
}

void proxy_fds_invalidate_cache(void)
{
	pthread_mutex_lock(&table_lock);
	generation++;
	pthread_mutex_unlock(&table_lock);
}

static const struct proxy_fd *find_by_identity(const struct inode_identity *identity)
{
	const struct proxy_pipe *pipe =
		identity->device == pipe_device ? find_pipe(identity->inode) : NULL;

	return pipe ? &pipe->fd : NULL;
}

const struct proxy_fd *proxy_fd_find(const struct task *task, int fd)
{
	struct inode_identity identity;

	return by_inode && task_identify_fd(task, fd, &identity) == 0 ? find_by_identity(&identity)
								      : NULL;
}

/* Closing an intercepted descriptor changes the generation, so a verb makes no system call here. */
int proxy_fd_get_file(void *cookie, int32_t fd, struct rdmaproxy_file **file)
{
	struct task *task = cookie;
	struct inode_identity identity;
	int error = 0;

	pthread_mutex_lock(&table_lock);
	if (task->fd_cache.generation != generation || task->fd_cache.fd != fd) {
		uint64_t before = task->intercept_mask & intercept_mask_for_fd(fd) ? generation : 0;

		pthread_mutex_unlock(&table_lock);
		error = task_identify_fd(task, fd, &identity) < 0 ? -EBADF : 0;
		pthread_mutex_lock(&table_lock);

		const struct proxy_fd *found = error ? NULL : find_by_identity(&identity);
		task->fd_cache.fd = fd;
		task->fd_cache.file = found ? found->file : NULL;
		task->fd_cache.generation = found ? before : 0;
	}
	*file = task->fd_cache.file;
	if (*file)
		rdmaproxy_hold(*file);
	pthread_mutex_unlock(&table_lock);
	return *file || error ? error : -EINVAL;
}

/* A read end in the supervisor would hide the guest's last close, so none stays open. */
static int open_read_end(const struct proxy_pipe *pipe, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", pipe->fd.write_fd);
	return (int)result_or_errno(open(path, flags | O_CLOEXEC));
}

/* Only rdma_cm's poll can sleep, and a verb never consumes rdma_cm events. */
static bool may_poll_sleep(const struct proxy_pipe *pipe)
{
	return pipe->fd.kind == PROXY_FD_DEVICE;
}

static void set_readable(struct proxy_pipe *pipe, bool is_readable)
{
	if (pipe->is_readable == is_readable)
		return;
	pipe->is_readable = is_readable;
	pthread_mutex_lock(&table_lock);
	if (is_readable) {
		LIST_INSERT_HEAD(&readable_pipes, pipe, link);
		readable_count++;
	} else {
		LIST_REMOVE(pipe, link);
		readable_count--;
	}
	pthread_mutex_unlock(&table_lock);
}

static void drain_pipe(struct proxy_pipe *pipe)
{
	int read_fd = open_read_end(pipe, O_RDONLY | O_NONBLOCK);
	char bytes[PIPE_BUF];

	if (read_fd < 0)
		return;
	while (read(read_fd, bytes, sizeof(bytes)) == sizeof(bytes))
		continue;
	close(read_fd);
	set_readable(pipe, false);
}

/*
 * Drops the caller's reference. Each new event adds a byte, which gives edge-triggered epoll its
 * edge and O_ASYNC its signal.
 */
static void update_pipe(struct proxy_pipe *pipe, bool has_new_event)
{
	pthread_mutex_lock(&pipe->lock);
	if (!pipe->is_closed && rdmaproxy_poll_fd(pipe->fd.file) >= 0) {
		bool has_input = rdmaproxy_poll(pipe->fd.file) & (POLLIN | POLLERR | POLLHUP);

		if (!has_input && pipe->is_readable)
			drain_pipe(pipe);
		else if (has_input && (has_new_event || !pipe->is_readable) &&
			 write(pipe->fd.write_fd, "", 1) == 1)
			set_readable(pipe, true);
	}
	pthread_mutex_unlock(&pipe->lock);
	put_pipe(pipe);
}

/* A call on one file can remove events from another, as destroying a CQ does. */
void proxy_fd_update_readiness(uint64_t inode)
{
	struct proxy_pipe *pipe;
	size_t count = 0;

	if (!inode && readable_count == 0)
		return;
	pthread_mutex_lock(&table_lock);
	struct proxy_pipe *own = find_pipe(inode);
	struct proxy_pipe **pipes =
		allocate_or_exit((readable_count + 1) * sizeof(struct proxy_pipe *));
	if (own)
		pipes[count++] = own;
	LIST_FOREACH(pipe, &readable_pipes, link)
		if (pipe != own && (!may_poll_sleep(pipe) || (own && may_poll_sleep(own))))
			pipes[count++] = pipe;
	for (size_t i = 0; i < count; i++)
		pipes[i]->references++;
	pthread_mutex_unlock(&table_lock);

	for (size_t i = 0; i < count; i++)
		update_pipe(pipes[i], false);
	free(pipes);
}

static void run_queued_update(void *argument)
{
	struct proxy_pipe *pipe = argument;

	pipe->is_update_queued = false;
	update_pipe(pipe, true);
}

static void handle_input_event(struct proxy_pipe *pipe)
{
	if (atomic_exchange(&pipe->is_update_queued, true))
		return;
	pipe->references++;
	if (may_poll_sleep(pipe))
		spawn_worker(run_queued_update, pipe);
	else
		run_queued_update(pipe);
}

static void remove_from_epoll(const struct proxy_pipe *pipe)
{
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, rdmaproxy_poll_fd(pipe->fd.file), NULL);
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, pipe->fd.write_fd, NULL);
}

static void close_pipe(void *argument)
{
	struct proxy_pipe *pipe = argument;

	pthread_mutex_lock(&pipe->lock);
	pipe->is_closed = true;
	set_readable(pipe, false);
	pthread_mutex_unlock(&pipe->lock);
	close(pipe->fd.write_fd);
	rdmaproxy_close(pipe->fd.file);
	put_pipe(pipe);
}

static void handle_hangup_event(struct proxy_pipe *pipe)
{
	pthread_mutex_lock(&table_lock);
	generation++;
	tdelete(pipe, &by_inode, compare_inodes);
	pthread_mutex_unlock(&table_lock);
	remove_from_epoll(pipe);
	defer_release(close_pipe, pipe);
}

void proxy_fds_process_events(void)
{
	struct epoll_event events[EVENTS_PER_CALL];
	int count;

	do {
		count = epoll_wait(epoll_fd, events, EVENTS_PER_CALL, 0);
		for (int i = 0; i < count; i++) {
			struct proxy_pipe *pipe = find_pipe(events[i].data.u64 >> 1);

			if (pipe && (events[i].data.u64 & EVENT_HANGUP))
				handle_hangup_event(pipe);
			else if (pipe)
				handle_input_event(pipe);
		}
	} while (count == EVENTS_PER_CALL);
}

static int add_to_epoll(int fd, uint32_t event_mask, uint64_t key)
{
	struct epoll_event event = { .events = event_mask, .data.u64 = key };

	return (int)result_or_errno(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
}

/* Returns the guest's end, which polls as writable only if the file would in Linux. */
static int create_pipe(struct proxy_pipe *pipe, int flags)
{
	int poll_fd = rdmaproxy_poll_fd(pipe->fd.file), ends[2];
	bool is_writable = poll_fd < 0 || pipe->fd.kind == PROXY_FD_SOCKET;
	int open_flags = (is_writable ? O_RDWR : O_RDONLY) | (flags & O_NONBLOCK);
	struct stat status;

	pipe->fd.write_fd = -1;
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;
	pipe->fd.write_fd = ends[1];
	fcntl(ends[1], F_SETPIPE_SZ, 1);
	check_or_exit(fstat(ends[1], &status), "stat a pipe");
	pipe->fd.inode = status.st_ino;
	pipe_device = status.st_dev;

	int error = add_to_epoll(ends[1], 0, pipe->fd.inode << 1 | EVENT_HANGUP);
	if (!error)
		error = poll_fd < 0 ? (int)result_or_errno(write(ends[1], "", 1))
				    : add_to_epoll(poll_fd, EPOLLIN | EPOLLET, pipe->fd.inode << 1);
	int guest_end = error < 0 ? error : open_read_end(pipe, open_flags);
	close(ends[0]);
	return guest_end;
}

static int add_intercepted_fd(struct task *task, int guest_end, int flags)
{
	int error = task_ensure_stopped(task);
	int fd = error ? error : task_add_fd(task, guest_end, flags & O_CLOEXEC);

	if (fd >= 0 && (error = task_add_intercepts(task, intercept_mask_for_fd(fd))))
		INJECT(task, close, fd);
	return error ? error : fd;
}

struct install_job {
	struct task *task;
	struct proxy_pipe *pipe;
	int flags, result;
};

static void install_pipe(void *argument)
{
	struct install_job *job = argument;
	struct proxy_pipe *pipe = job->pipe;
	int guest_end = job->result = create_pipe(pipe, job->flags);

	if (guest_end == -EMFILE)
		log_ratelimited("cannot create a proxy fd: the supervisor is at RLIMIT_NOFILE");
	if (guest_end >= 0) {
		job->result = add_intercepted_fd(job->task, guest_end, job->flags);
		close(guest_end);
	}
	if (job->result < 0) {
		remove_from_epoll(pipe);
		close(pipe->fd.write_fd);
		free(pipe);
		return;
	}
	pthread_mutex_lock(&table_lock);
	if (!tsearch(pipe, &by_inode, compare_inodes))
		log_fatal("out of memory");
	pthread_mutex_unlock(&table_lock);

	/* An event that arrived during the injected calls did not find the pipe in the table. */
	handle_input_event(pipe);
}

int proxy_fd_install(struct task *task, const struct proxy_fd *description, int flags)
{
	struct install_job job = { task, allocate_or_exit(sizeof(*job.pipe)), flags, 0 };

	job.pipe->fd = *description;
	job.pipe->references = 1;
	pthread_mutex_init(&job.pipe->lock, NULL);
	tracer_run_job(task, install_pipe, &job);
	return job.result;
}
