/* SPDX-License-Identifier: MIT */
/*
 * A process outside the guest that repeats the host's later mounts and unmounts in the guest's
 * mount namespace. Mount propagation would be simpler, but it keeps each mount's flags and type,
 * so the guest would get usable device nodes, and any sysfs that the host mounts.
 */
#include "launch.h"

#include "mount_table.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct mount_namespace {
	int fd, root_fd;
	FILE *mountinfo;
	struct mount_table table;
};

static struct mount_namespace host, guest;
static int own_fd_directory; /* /proc/self/fd, in the host's /proc */
static pid_t monitor_pid;

static int open_proc_file(pid_t pid, const char *name, int flags)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	int fd = open(path, flags | O_CLOEXEC);
	if (fd < 0)
		log_fatal("cannot open %s: %s", path, describe_error(errno));
	return fd;
}

static void open_namespace(struct mount_namespace *namespace, pid_t pid)
{
	namespace->fd = open_proc_file(pid, "ns/mnt", O_RDONLY);
	namespace->root_fd = open_proc_file(pid, "root", O_PATH);
	namespace->mountinfo = fdopen(open_proc_file(pid, "mountinfo", O_RDONLY), "r");
	if (!namespace->mountinfo)
		log_fatal("cannot read mountinfo: %s", describe_error(errno));
}

/* The guest can change the directories on the path, so no symbolic link is followed. */
static int open_mount_point(const struct mount_namespace *namespace, const struct volume *volume)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS };

	return (int)result_or_errno(
		syscall(SYS_openat2, namespace->root_fd, volume->mount_point, &how, sizeof(how)));
}

/* Enters `namespace` and opens the root of `volume`. Returns -ENOENT if another mount covers it. */
static int open_volume(const struct mount_namespace *namespace, const struct volume *volume)
{
	int fd = setns(namespace->fd, CLONE_NEWNS) < 0 ? -errno
						       : open_mount_point(namespace, volume);
	struct statx status;

	/* The mount id is always returned, and an empty mask needs no request to the filesystem. */
	if (fd < 0 || (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0 &&
		       status.stx_mnt_id == volume->mount_id))
		return fd;
	close(fd);
	return -ENOENT;
}

/* Returns a detached copy of one host mount, without its submounts. */
static int clone_volume(const struct volume *volume)
{
	int source = open_volume(&host, volume);

	if (source < 0)
		return source;
	int clone = (int)result_or_errno(
		open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH));
	close(source);
	return clone;
}

static int attach_volume(const struct volume *volume)
{
	struct mount_attr attributes = { .attr_set = MOUNT_ATTR_NODEV, .propagation = MS_PRIVATE };
	int clone = clone_volume(volume);

	if (clone < 0)
		return clone;
	int target = open_mount_point(&guest, volume), error = target < 0 ? target : 0;
	if (!error &&
	    (mount_setattr(clone, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0 ||
	     setns(guest.fd, CLONE_NEWNS) < 0 ||
	     move_mount(clone, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) <
		     0))
		error = -errno;
	if (target >= 0)
		close(target);
	close(clone);
	return error;
}

/* This fails for a mount that a user namespace has inherited, which the kernel locks. */
static bool detach_volume(const struct volume *volume)
{
	int fd = open_volume(&guest, volume);
	char name[16];

	if (fd < 0)
		return false;
	snprintf(name, sizeof(name), "%d", fd);
	bool detached = fchdir(own_fd_directory) == 0 && umount2(name, MNT_DETACH) == 0;
	close(fd);
	return detached;
}

static bool detach_removed_volumes(void)
{
	bool detached_any = false;

	for (size_t i = 0; i < guest.table.count; i++)
		if (!mount_table_contains(&host.table, &guest.table.volumes[i]))
			detached_any |= detach_volume(&guest.table.volumes[i]);
	return detached_any;
}

static int synchronize_volumes(void)
{
	int error = mount_table_read(&host.table, host.mountinfo);

	/* An unmount removes the mounts below it, and can uncover others. */
	while (!error && !(error = mount_table_read(&guest.table, guest.mountinfo)) &&
	       detach_removed_volumes())
		continue;
	for (size_t i = 0; i < host.table.count && !error; i++) {
		const struct volume *volume = &host.table.volumes[i];
		int result = mount_table_contains(&guest.table, volume) ? 0 : attach_volume(volume);

		/* The caller could not reach a volume that gives ENOENT or EACCES either. */
		if (result < 0 && result != -ENOENT && result != -EACCES)
			log_ratelimited("cannot add the host's mount %llu to the guest: %s",
					(unsigned long long)volume->mount_id,
					describe_error(-result));
	}
	return error;
}

static _Noreturn void run_monitor(int init_pidfd, int user_namespace, int ready_fd)
{
	char byte;

	prctl(PR_SET_NAME, "volume-monitor");
	check_or_exit(read(ready_fd, &byte, 1), "wait for the guest's mounts");

	/* An ordinary user can clone mounts only in a copy, to which the host's shared ones
	 * propagate. */
	if (user_namespace >= 0) {
		check_or_exit(setns(user_namespace, CLONE_NEWUSER),
			      "enter the guest's user namespace");
		check_or_exit(unshare(CLONE_NEWNS), "create a mount namespace");
	}
	open_namespace(&host, getpid());
	own_fd_directory = open_proc_file(getpid(), "fd", O_PATH);
	confine_volume_monitor();
	prctl(PR_SET_PDEATHSIG, SIGKILL);

	struct pollfd events[] = { { fileno(host.mountinfo), POLLPRI, 0 },
				   { init_pidfd, POLLIN, 0 } };
	while (!events[1].revents) {
		int error = synchronize_volumes();

		if (error)
			log_ratelimited("cannot read the mount table: %s", describe_error(-error));
		check_or_exit(poll(events, ARRAY_SIZE(events), -1), "wait for the host's mounts");
	}
	_exit(0);
}

void start_volume_monitor(pid_t init_pid, int init_pidfd, bool has_user_namespace, int ready_fd)
{
	int user_namespace =
		has_user_namespace ? open_proc_file(init_pid, "ns/user", O_RDONLY) : -1;

	/* The init process becomes non-dumpable later, and its namespaces inaccessible. */
	open_namespace(&guest, init_pid);
	monitor_pid = check_task_creation(fork(), "start the volume monitor");
	if (monitor_pid == 0)
		run_monitor(init_pidfd, user_namespace, ready_fd);
	if (user_namespace >= 0)
		close(user_namespace);
	close(guest.fd);
	close(guest.root_fd);
	fclose(guest.mountinfo);
}

/* If the tracer has already reaped the monitor, its pid may have been reused. */
void stop_volume_monitor(void)
{
	if (waitpid(monitor_pid, NULL, WNOHANG) == 0 && kill(monitor_pid, SIGKILL) == 0)
		waitpid(monitor_pid, NULL, 0);
}
