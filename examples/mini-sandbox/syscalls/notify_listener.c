/* SPDX-License-Identifier: MIT */
/*
 * Receives the verbs ioctl by seccomp user notification. One thread both receives and handles
 * verbs, because the kernel would wake every thread that waited. If that thread blocks, it hands
 * the receiver's role to another.
 */
#include "syscalls.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

/* Linux 6.6: wake the other side synchronously, on this CPU. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1
#endif

enum {
	/* The receiver, the watchdog, the signal forwarder, and two threads for requests. */
	RESERVED_WORKER_COUNT = 5
};

static const struct timespec hand_off_timeout = { .tv_nsec = 2000000 };

/* Odd while the receiver handles a verb. The thread that makes it even picks the next receiver. */
static _Atomic uint64_t sequence;
static _Thread_local uint64_t own_sequence;

static atomic_bool is_watchdog_asleep, needs_receiver;
static sem_t watchdog_wakeup;

static void add_fd_to_task(const struct task *task, uint64_t notification_id)
{
	struct seccomp_notif_addfd request = {
		.id = notification_id,
		.flags = SECCOMP_ADDFD_FLAG_SEND,
		.srcfd = (uint32_t)(task->addfd_source - 1),
		.newfd_flags = task->addfd_flags,
	};

	if (ioctl(sandbox.listener_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &request) < 0)
		send_notification_response(notification_id, -errno);
}

static bool has_guest_exited(void)
{
	struct pollfd entry = { .fd = sandbox.listener_fd };

	return ppoll(&entry, 1, &(struct timespec){ 0 }, NULL) > 0 && (entry.revents & POLLHUP);
}

/* Returns a reference to the next task that makes a verb, or NULL when the guest has exited. */
static struct task *receive_verb(void)
{
	struct seccomp_notif notification;

	for (;;) {
		memset(&notification, 0, sizeof(notification));
		if (ioctl(sandbox.listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &notification) < 0) {
			if (has_guest_exited())
				return NULL;
			continue; /* a signal interrupted the caller first */
		}
		struct task *task = task_get((pid_t)notification.pid);
		if (!task) {
			send_notification_response(notification.id, -ESRCH);
		} else if (task->addfd_source) {
			add_fd_to_task(task, notification.id);
			task_put(task);
		} else {
			memcpy(task->call.args, notification.data.args, sizeof(task->call.args));
			task->notification_id = notification.id;
			task->notification_pending = true;
			return task;
		}
	}
}

static int64_t handle_verb(struct task *task)
{
	const uint64_t *args = task->call.args;
	struct rdmaproxy_file *file;
	int result = proxy_fd_get_file(task, (int32_t)args[0], &file);

	if (result < 0)
		return result == -EBADF ? -EBADF : -ENOTTY;
	count_request();
	result = rdmaproxy_ioctl(file, task, (uint32_t)args[1], args[2]);
	rdmaproxy_close(file);
	request_update_state(task, 0);
	return result;
}

static bool end_sequence(uint64_t value)
{
	return value % 2 && atomic_compare_exchange_strong(&sequence, &value, value + 1);
}

static void run_receiver(void *unused);

static void replace_receiver(uint64_t value)
{
	if (end_sequence(value) && !try_spawn_worker(run_receiver, NULL)) {
		needs_receiver = true;
		sem_post(&watchdog_wakeup);
	}
}

static void hand_off_receiver(void)
{
	replace_receiver(own_sequence);
}

static void run_receiver(void *unused)
{
	bool is_receiver = true;
	struct task *task;

	(void)unused;
	set_blocking_hook(hand_off_receiver);
	while (is_receiver && (task = receive_verb())) {
		own_sequence = ++sequence;
		if (is_watchdog_asleep && atomic_exchange(&is_watchdog_asleep, false))
			sem_post(&watchdog_wakeup);

		int64_t result = handle_verb(task);
		is_receiver = end_sequence(own_sequence);
		request_finish(task, result);
	}
	set_blocking_hook(NULL);
}

static void handle_queued_verb(void *task)
{
	request_finish(task, handle_verb(task));
}

/* At the task limit the watchdog receives, because a blocked verb may depend on task_add_fd(). */
static void queue_verbs_until_receiver_starts(void)
{
	struct task *task;

	while (!try_spawn_worker(run_receiver, NULL) && (task = receive_verb()))
		spawn_worker(handle_queued_verb, task);
}

/* Any verb can block in the host's driver. The watchdog sleeps while no verb is being made. */
static void run_watchdog(void *unused)
{
	(void)unused;
	for (;;) {
		if (atomic_exchange(&needs_receiver, false))
			queue_verbs_until_receiver_starts();

		uint64_t observed = sequence;
		nanosleep(&hand_off_timeout, NULL);
		replace_receiver(observed);
		is_watchdog_asleep = sequence == observed;
		if (is_watchdog_asleep && sequence == observed)
			sem_wait(&watchdog_wakeup);
	}
}

void listener_start(int fd)
{
	sandbox.listener_fd = fd;
	ioctl(fd, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	sem_init(&watchdog_wakeup, 0, 0);
	reserve_workers(RESERVED_WORKER_COUNT);
	spawn_worker(run_receiver, NULL);
	spawn_worker(run_watchdog, NULL);
}
