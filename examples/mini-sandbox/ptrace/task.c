/* SPDX-License-Identifier: MIT */
/* The table of the guest's threads, and the kernel's information about each. */
#include "task.h"

#include "../memory/address_space.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
	PIDFD_OF_THREAD = O_EXCL, /* PIDFD_THREAD, of Linux 6.9 */
	MAX_STATUS_LINE = 256,
	STAT_FIELDS_TO_FLAGS = 7, /* in /proc/TID/stat, counted from the command name */
	PF_EXITING = 4,
	MAX_TEMPORARY_MAPPING = 4 << 20,
};

struct task_list tasks;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards changes to `by_tid` */
static void *by_tid;

static int compare_tids(const void *a, const void *b)
{
	return ((const struct task *)a)->tid - ((const struct task *)b)->tid;
}

struct task *task_add(pid_t tid)
{
	static uint32_t serial;
	struct task *task = allocate_or_exit(sizeof(*task));

	task->references = 1;
	task->tid = task->tgid = tid;
	task->id = (uint64_t)++serial << 32 | (uint32_t)tid;
	LIST_INSERT_HEAD(&tasks, task, link);
	pthread_mutex_lock(&lock);
	if (!tsearch(task, &by_tid, compare_tids))
		log_fatal("out of memory");
	pthread_mutex_unlock(&lock);
	return task;
}

void task_remove(struct task *task)
{
	task->dead = true;
	LIST_REMOVE(task, link);
	pthread_mutex_lock(&lock);
	tdelete(task, &by_tid, compare_tids);
	pthread_mutex_unlock(&lock);
}

struct task *task_find(pid_t tid)
{
	struct task key;

	key.tid = tid;
	struct task **found = tfind(&key, &by_tid, compare_tids);
	return found ? *found : NULL;
}

struct task *task_get(pid_t tid)
{
	pthread_mutex_lock(&lock);
	struct task *task = task_find(tid);
	if (task)
		task->references++;
	pthread_mutex_unlock(&lock);
	return task;
}

void task_put(struct task *task)
{
	if (--task->references > 0)
		return;
	if (task->space)
		address_space_put(task->space);
	free(task->aio_submission);
	free(task);
}

struct task *task_find_by_guest_tid(pid_t guest_tid)
{
	struct task *task;

	LIST_FOREACH(task, &tasks, link)
		if (task_get_guest_tid(task) == guest_tid)
			break;
	return task;
}

/* Any stop clears a pending interrupt, so a task that makes injected calls is interrupted later. */
void task_interrupt(struct task *task)
{
	if (task->is_injecting) {
		task->stop_after_resume = true;
	} else if (!task->dead) {
		task->interrupt_requested = true;
		ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
	}
}

void send_notification_response(uint64_t notification_id, int64_t result)
{
	struct seccomp_notif_resp response = { .id = notification_id, .val = result };

	ioctl(sandbox.listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* Returns the line's last field, or "". */
static const char *find_status_field(pid_t tid, const char *label, char line[MAX_STATUS_LINE])
{
	bool found = false;

	snprintf(line, MAX_STATUS_LINE, "/proc/%d/status", tid);
	FILE *file = fopen(line, "re");
	if (!file)
		return "";
	while (!found && fgets(line, MAX_STATUS_LINE, file))
		found = strncmp(line, label, strlen(label)) == 0;
	fclose(file);

	const char *tab = found ? strrchr(line, '\t') : NULL;
	return tab ? tab + 1 : "";
}

uint64_t task_read_status_field(pid_t tid, const char *label, int base)
{
	char line[MAX_STATUS_LINE];

	return strtoull(find_status_field(tid, label, line), NULL, base);
}

bool task_is_zombie(const struct task *task)
{
	char line[MAX_STATUS_LINE];

	return *find_status_field(task->tid, "State:", line) == 'Z';
}

/* Returns `text`, which is empty after an error. */
static char *read_proc_file(const struct task *task, const char *name, char text[MAX_STATUS_LINE])
{
	snprintf(text, MAX_STATUS_LINE, "/proc/%d/%s", task->tid, name);
	int fd = open(text, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, MAX_STATUS_LINE - 1);

	text[length > 0 ? length : 0] = '\0';
	if (fd >= 0)
		close(fd);
	return text;
}

/* The file holds "running", or the number followed by the arguments. */
bool task_get_blocking_syscall(const struct task *task, int64_t *number)
{
	char text[MAX_STATUS_LINE], *end;

	*number = strtoll(read_proc_file(task, "syscall", text), &end, 10);
	return end != text;
}

bool task_is_exiting(const struct task *task)
{
	char text[MAX_STATUS_LINE];
	const char *field = strrchr(read_proc_file(task, "stat", text), ')');

	for (int i = 0; field && i < STAT_FIELDS_TO_FLAGS; i++)
		field = strchr(field + 1, ' ');
	return field && (strtoul(field, NULL, 10) & PF_EXITING);
}

pid_t task_get_guest_tid(struct task *task)
{
	if (!task->guest_tid)
		task->guest_tid = (pid_t)task_read_status_field(task->tid, "NSpid:", 10);
	return task->guest_tid;
}

static bool is_near_limit(const struct task *task, int resource, const char *usage_label)
{
	struct rlimit limit;

	return prlimit(task->tid, resource, NULL, &limit) == 0 &&
	       task_read_status_field(task->tid, usage_label, 10) * 1024 + MAX_TEMPORARY_MAPPING >
		       limit.rlim_cur;
}

static const char *get_failure_cause(const struct task *task, int error)
{
	if (error == -EAGAIN)
		return "RLIMIT_MEMLOCK is reached";
	if (error == -EMFILE)
		return "RLIMIT_NOFILE is reached";
	if (error != -ENOMEM)
		return strerror(-error);
	if (is_near_limit(task, RLIMIT_AS, "VmSize:"))
		return "RLIMIT_AS is reached";
	if (is_near_limit(task, RLIMIT_DATA, "VmData:"))
		return "RLIMIT_DATA is reached";
	return "vm.max_map_count is reached, or no memory or huge page is available";
}

void log_resource_failure(const struct task *task, const char *action, int error)
{
	if (!task->dead)
		log_ratelimited("host process %d: cannot %s: %s", task->tgid, action,
				get_failure_cause(task, error));
}

int task_import_fd(const struct task *task, int fd)
{
	int pidfd = (int)syscall(SYS_pidfd_open, task->tid, PIDFD_OF_THREAD);

	if (pidfd < 0)
		pidfd = (int)syscall(SYS_pidfd_open, task->tgid, 0);
	if (pidfd < 0)
		return -errno;
	int copy =
		task->dead ? -ESRCH : (int)result_or_errno(syscall(SYS_pidfd_getfd, pidfd, fd, 0));
	close(pidfd);
	return copy;
}

static int identify_path(int directory, const char *path, struct inode_identity *identity)
{
	struct statx status;

	if (statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) < 0)
		return errno == ENOENT ? -EBADF : -errno;
	*identity = (struct inode_identity){ makedev(status.stx_dev_major, status.stx_dev_minor),
					     status.stx_ino };
	return 0;
}

/* /proc is preferred because closing a duplicate would flush the file. */
int task_identify_fd(const struct task *task, int fd, struct inode_identity *identity)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", task->tid, fd);
	int error = identify_path(AT_FDCWD, path, identity);
	if (error != -EACCES) /* EACCES means that the task is not dumpable */
		return error;

	int copy = task_import_fd(task, fd);
	if (copy < 0)
		return copy;
	error = identify_path(copy, "", identity);
	close(copy);
	return error;
}

int task_open_fd_path(const struct task *task, int fd, struct inode_identity *identity)
{
	int copy = task_import_fd(task, fd);
	char path[32];

	if (copy < 0)
		return copy;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy);
	int path_fd = (int)result_or_errno(open(path, O_PATH | O_CLOEXEC));
	int error = identify_path(copy, "", identity);
	close(copy);
	if (error && path_fd >= 0)
		close(path_fd);
	return error ? error : path_fd;
}
