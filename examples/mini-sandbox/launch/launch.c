/* SPDX-License-Identifier: MIT */
/*
 * Starts the guest in new mount and PID namespaces, and in a user namespace if the caller lacks
 * CAP_SYS_ADMIN. The init process sets them up, forks the program, and then only reaps orphans.
 */
#include "launch.h"

#include "../ptrace/restart.h"
#include "../syscalls/seccomp_filter.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ID_MAP_REMEDY                                                                           \
	"run as an ordinary user with kernel.apparmor_restrict_unprivileged_userns=0, or with " \
	"CAP_SYS_ADMIN and CAP_SYS_PTRACE"

enum {
	FIRST_PROGRAM_PID = 2,
	MAX_OOM_SCORE_ADJ = 1000,
};

/* The supervisor works for every guest process, so it must not be bound by one's soft limits. */
static const int raised_limits[] = { RLIMIT_AS,      RLIMIT_CPU,    RLIMIT_DATA, RLIMIT_FSIZE,
				     RLIMIT_MEMLOCK, RLIMIT_NOFILE, RLIMIT_NPROC };

/* The values that the program inherits, from before the supervisor changed its own. */
static struct {
	struct rlimit limits[ARRAY_SIZE(raised_limits)];
	sigset_t signal_mask;
	sighandler_t sigchld_handler;
} inherited;

static int control_socket; /* between the supervisor and the init process */
static int init_pidfd;
static int writable_proc_fd; /* in the init process, and in the program until it calls exec */

static void raise_limit(int resource, struct rlimit *original)
{
	const struct rlimit unlimited = { RLIM_INFINITY, RLIM_INFINITY };

	check_or_exit(getrlimit(resource, original), "read a resource limit");
	if (setrlimit(resource, &unlimited) < 0)
		setrlimit(resource, &(struct rlimit){ original->rlim_max, original->rlim_max });
}

/* A closed standard stream stays closed in the guest, but the supervisor must not reuse its fd. */
static void reserve_standard_fds(void)
{
	int fd;

	do
		fd = check_or_exit(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null");
	while (fd <= STDERR_FILENO);
	close(fd);
}

void launch_prepare(const sigset_t *blocked_signals)
{
	sigset_t mask = *blocked_signals;

	for (size_t i = 0; i < ARRAY_SIZE(raised_limits); i++)
		raise_limit(raised_limits[i], &inherited.limits[i]);
	reserve_standard_fds();
	sigaddset(&mask, SIGCHLD);
	sigaddset(&mask, SIGPIPE);
	sigaddset(&mask, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &mask, &inherited.signal_mask);
	inherited.sigchld_handler = signal(SIGCHLD, SIG_DFL);
}

static bool is_inherited(int fd)
{
	return fcntl(fd, F_GETFD) == 0;
}

/* A directory gives access to the host's mounts, and a device or netlink socket may be RDMA. */
static bool is_unsafe_for_guest(int fd)
{
	struct stat status;
	int domain = AF_UNSPEC;

	if (fd == writable_proc_fd)
		return false;
	if (!is_inherited(fd) || fstat(fd, &status) < 0)
		return true;
	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof(domain) });
	return S_ISDIR(status.st_mode) || (S_ISCHR(status.st_mode) && !isatty(fd)) ||
	       domain == AF_NETLINK;
}

/* Closes the descriptors above the standard streams for which `should_close` returns true. */
static void close_descriptors(bool (*should_close)(int fd))
{
	DIR *directory = opendir("/proc/self/fd");

	if (!directory)
		log_fatal("cannot list /proc/self/fd: %s", describe_error(errno));
	for (const struct dirent *entry; (entry = readdir(directory));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd > STDERR_FILENO && fd != dirfd(directory) && should_close(fd))
			close(fd);
	}
	closedir(directory);
}

__attribute__((format(printf, 3, 4))) static void
write_proc_file(const char *path, const char *remedy, const char *format, ...)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	va_list arguments;
	char text[32];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		log_fatal("cannot write %s: %s; %s", path, describe_error(errno), remedy);
	close(fd);
}

static uint64_t read_pid_max(void)
{
	int fd = check_or_exit(open("/proc/sys/kernel/pid_max", O_RDONLY | O_CLOEXEC),
			       "open pid_max");
	char text[32] = "";

	check_or_exit(read(fd, text, sizeof(text) - 1), "read pid_max");
	close(fd);
	return strtoull(text, NULL, 10);
}

static bool are_coprime(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t remainder = a % b;

		a = b;
		b = remainder;
	}
	return a == 1;
}

/*
 * Programs such as MPI ranks name shared memory and identify peers by pid, so each sandbox needs
 * different ones. This maps the supervisor's pid one-to-one to the program's. A stride near the
 * golden ratio puts consecutive supervisors far apart, so their descendants' pids differ too.
 */
static void set_program_pid(pid_t supervisor_pid)
{
	uint64_t range = read_pid_max() - FIRST_PROGRAM_PID, stride = range * 618034 / 1000000;

	while (!are_coprime(range, stride))
		stride++;
	write_proc_file("/proc/sys/kernel/ns_last_pid",
			"use a kernel with CONFIG_CHECKPOINT_RESTORE", "%d",
			FIRST_PROGRAM_PID - 1 + (int)((uint64_t)supervisor_pid * stride % range));
}

/* These exit silently if the peer has exited, since it has logged the reason. */
static int receive_control_value(void)
{
	int value;

	if (read(control_socket, &value, sizeof(value)) != sizeof(value))
		_exit(EXIT_PROXY_FAILED);
	return value;
}

static void send_control_value(int value)
{
	if (write(control_socket, &value, sizeof(value)) != sizeof(value))
		_exit(EXIT_PROXY_FAILED);
}

static _Noreturn void exec_program(char **command)
{
	char path[64];

	/* The supervisor maps every registered page, so the OOM killer would otherwise select it.
	 */
	prctl(PR_SET_DUMPABLE, 1);
	snprintf(path, sizeof(path), "/proc/self/fd/%d/self/oom_score_adj", writable_proc_fd);
	write_proc_file(path, "allow it in the security policy", "%d", MAX_OOM_SCORE_ADJ);
	for (size_t i = 0; i < ARRAY_SIZE(raised_limits); i++)
		check_or_exit(setrlimit(raised_limits[i], &inherited.limits[i]),
			      "restore a resource limit");
	signal(SIGCHLD, inherited.sigchld_handler);
	sigprocmask(SIG_SETMASK, &inherited.signal_mask, NULL);
	execvp(command[0], command);

	int error = errno;
	log_message("cannot run %s: %s", command[0], describe_error(error));
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

static _Noreturn void run_init_process(char **command, const char *hidden_path,
				       pid_t supervisor_pid, int mounts_ready_fd)
{
	check_or_exit(prctl(PR_SET_PDEATHSIG, SIGKILL), "set the guest's parent-death signal");
	send_control_value(mount_fuse_filesystem());
	build_guest_mounts();
	set_program_pid(supervisor_pid);
	writable_proc_fd = finish_guest_mounts();
	if (hidden_path)
		hide_file_from_guest(hidden_path);
	close(mounts_ready_fd);
	confine_guest();
	install_restart_filter();
	send_control_value(filter_install());
	receive_control_value();

	/* This process's memory is a copy of the supervisor's. */
	close_descriptors(is_unsafe_for_guest);
	check_or_exit(prctl(PR_SET_DUMPABLE, 0), "make the init process non-dumpable");
	signal(SIGCHLD, SIG_IGN);
	if (check_task_creation(fork(), "start the program") == 0)
		exec_program(command);
	close_range(0, ~0U, 0);
	for (;;)
		pause();
}

/* The peer of a pipe must see end of file when the guest closes it. */
static void close_inherited_descriptors(void)
{
	int null_fd = check_or_exit(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null");

	dup2(null_fd, STDIN_FILENO);
	dup2(null_fd, STDOUT_FILENO);
	close(null_fd);
	close_descriptors(is_inherited);
}

static pid_t clone_into_namespaces(bool needs_user_namespace)
{
	uint64_t flags = CLONE_NEWNS | CLONE_NEWPID | (needs_user_namespace ? CLONE_NEWUSER : 0);
	int64_t pid = syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);

	if (pid >= 0 || errno == EAGAIN)
		return check_task_creation(pid, "start the guest");
	if (!needs_user_namespace)
		return check_with_remedy(
			pid, "create the guest's namespaces",
			"raise user.max_mnt_namespaces and user.max_pid_namespaces, "
			"or allow clone() in the container's seccomp profile");
	return check_with_remedy(
		pid, "create a user namespace",
		"raise user.max_user_namespaces, set kernel.unprivileged_userns_clone=1, "
		"or run with CAP_SYS_ADMIN and CAP_SYS_PTRACE");
}

pid_t launch_init_process(char **command, const char *hidden_path)
{
	bool needs_user_namespace = !has_capability(0, CAP_SYS_ADMIN);
	pid_t supervisor_pid = getpid();
	uid_t uid = geteuid();
	gid_t gid = getegid();
	int sockets[2], mounts_ready[2];

	check_or_exit(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets),
		      "create a socket pair");
	check_or_exit(pipe2(mounts_ready, O_CLOEXEC), "create a pipe");
	pid_t pid = clone_into_namespaces(needs_user_namespace);
	control_socket = sockets[pid == 0];
	close(sockets[pid != 0]);
	if (pid == 0) {
		if (needs_user_namespace) {
			write_proc_file("/proc/self/setgroups", ID_MAP_REMEDY, "deny");
			write_proc_file("/proc/self/uid_map", ID_MAP_REMEDY, "%u %u 1", uid, uid);
			write_proc_file("/proc/self/gid_map", ID_MAP_REMEDY, "%u %u 1", gid, gid);
		}
		run_init_process(command, hidden_path, supervisor_pid, mounts_ready[1]);
	}
	close_inherited_descriptors();
	close(mounts_ready[1]);
	init_pidfd =
		check_or_exit(syscall(SYS_pidfd_open, pid, 0), "open the init process's pidfd");
	start_volume_monitor(pid, init_pidfd, needs_user_namespace, mounts_ready[0]);
	close(mounts_ready[0]);
	return pid;
}

int launch_receive_fd(void)
{
	return check_with_remedy(syscall(SYS_pidfd_getfd, init_pidfd, receive_control_value(), 0),
				 "get ptrace access to the guest",
				 "grant CAP_SYS_PTRACE (--cap-add SYS_PTRACE in a container), or "
				 "set kernel.yama.ptrace_scope to 0 or 1");
}

void launch_program(void)
{
	send_control_value(0);
	close(control_socket);
	close(init_pidfd);
}
