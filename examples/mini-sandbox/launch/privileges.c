/* SPDX-License-Identifier: MIT */
/* The capabilities of each process, and the supervisor's seccomp filter. */
#include "launch.h"

#include "../../common/control_socket.h"

#include <linux/capability.h>
#include <rdmaproxy/seccomp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CAP(name) (UINT64_C(1) << CAP_##name)

enum {
	WORD_BITS = 32
};

/* Root keeps its privileges over files, user ids and its own limits, but none over the host. */
static const uint64_t guest_capabilities =
	CAP(CHOWN) | CAP(DAC_OVERRIDE) | CAP(FOWNER) | CAP(FSETID) | CAP(KILL) | CAP(SETGID) |
	CAP(SETUID) | CAP(SETPCAP) | CAP(NET_BIND_SERVICE) | CAP(IPC_LOCK) | CAP(IPC_OWNER) |
	CAP(SYS_CHROOT) | CAP(SYS_NICE) | CAP(SYS_RESOURCE) | CAP(AUDIT_WRITE);

static const uint64_t supervisor_capabilities =
	CAP(DAC_OVERRIDE) | CAP(KILL) | CAP(NET_BIND_SERVICE) | CAP(NET_RAW) | CAP(IPC_LOCK) |
	CAP(IPC_OWNER) | CAP(SYS_PTRACE) | CAP(SYS_RESOURCE);

/* The system calls of the supervisor, in addition to the library's. */
static const int supervisor_syscalls[] = {
	/* threads, signals and time */
	SCMP_SYS(brk), SCMP_SYS(clock_gettime), SCMP_SYS(clock_nanosleep), SCMP_SYS(exit),
	SCMP_SYS(exit_group), SCMP_SYS(futex), SCMP_SYS(getpid), SCMP_SYS(getrandom),
	SCMP_SYS(gettid), SCMP_SYS(restart_syscall), SCMP_SYS(rseq), SCMP_SYS(rt_sigaction),
	SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigtimedwait), SCMP_SYS(sched_getaffinity),
	SCMP_SYS(sched_yield), SCMP_SYS(set_robust_list), SCMP_SYS(signalfd4), SCMP_SYS(tgkill),
	/* the guest's tasks */
	SCMP_SYS(capget), SCMP_SYS(getegid), SCMP_SYS(geteuid), SCMP_SYS(kill),
	SCMP_SYS(pidfd_getfd), SCMP_SYS(pidfd_open), SCMP_SYS(prlimit64),
	SCMP_SYS(process_vm_readv), SCMP_SYS(process_vm_writev), SCMP_SYS(ptrace), SCMP_SYS(wait4),
	/* its memory */
	SCMP_SYS(fallocate), SCMP_SYS(ftruncate), SCMP_SYS(madvise), SCMP_SYS(memfd_create),
	SCMP_SYS(mmap), SCMP_SYS(mprotect), SCMP_SYS(mremap), SCMP_SYS(munmap), SCMP_SYS(pread64),
	SCMP_SYS(pwrite64), SCMP_SYS(shmat), SCMP_SYS(shmctl), SCMP_SYS(shmdt),
	/* its descriptors */
	SCMP_SYS(epoll_create1), SCMP_SYS(epoll_ctl), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_wait),
	SCMP_SYS(eventfd2), SCMP_SYS(fcntl), SCMP_SYS(getsockopt), SCMP_SYS(ppoll), SCMP_SYS(pipe2),
	SCMP_SYS(statx),
	/* --control */
	CONTROL_SYSCALLS,
	/* /proc, FUSE and the log */
	SCMP_SYS(close), SCMP_SYS(fstat), SCMP_SYS(fstatfs), SCMP_SYS(getdents64), SCMP_SYS(lseek),
	SCMP_SYS(newfstatat), SCMP_SYS(openat), SCMP_SYS(read), SCMP_SYS(readlinkat),
	SCMP_SYS(write), SCMP_SYS(writev)
};

static int get_capabilities(pid_t tid, struct __user_cap_data_struct *sets)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, tid };

	return (int)syscall(SYS_capget, &header, sets);
}

bool has_capability(pid_t tid, int capability)
{
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	return get_capabilities(tid, sets) == 0 &&
	       (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

static void limit_capabilities(uint64_t mask)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	check_or_exit(get_capabilities(0, sets), "read capabilities");
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++, mask >>= WORD_BITS) {
		sets[i].effective &= (uint32_t)mask;
		sets[i].permitted &= (uint32_t)mask;
		sets[i].inheritable &= (uint32_t)mask;
	}
	check_or_exit(syscall(SYS_capset, &header, sets), "drop capabilities");
}

void drop_raw_capabilities(uint32_t allow)
{
	bool needs_raw = allow & (RDMAPROXY_ALLOW_RAW | RDMAPROXY_ALLOW_QKEY);

	limit_capabilities(~(CAP(SYS_RAWIO) | (needs_raw ? 0 : CAP(NET_RAW))));
}

/* With no_new_privs, execve() cannot restore a capability, even for root. */
void confine_guest(void)
{
	limit_capabilities(guest_capabilities);
	check_or_exit(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
}

void confine_volume_monitor(void)
{
	limit_capabilities(CAP(DAC_OVERRIDE) | CAP(SYS_ADMIN) | CAP(SYS_CHROOT));
	check_or_exit(prctl(PR_SET_DUMPABLE, 0), "make the volume monitor non-dumpable");
}

static int add_supervisor_rules(scmp_filter_ctx filter)
{
	const uint64_t ioctl_type = _IOC_TYPEMASK << _IOC_TYPESHIFT;
	int error = 0;

	for (size_t i = 0; i < ARRAY_SIZE(supervisor_syscalls) && !error; i++)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, supervisor_syscalls[i], 0);
	if (!error) /* the listener's requests, which all have this type */
		error = seccomp_rule_add(
			filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
			SCMP_A1(SCMP_CMP_MASKED_EQ, ioctl_type, (uint64_t)'!' << _IOC_TYPESHIFT));
	if (!error)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
					 SCMP_A1(SCMP_CMP_EQ, TCGETS, 0));
	if (!error)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
					 SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
	if (!error) /* a filter cannot see its flags, and the C library falls back on clone */
		error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
	return error;
}

void confine_supervisor(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

	limit_capabilities(supervisor_capabilities);
	check_or_exit(prctl(PR_SET_DUMPABLE, 0), "make the supervisor non-dumpable");

	int error = filter ? add_supervisor_rules(filter) : -ENOMEM;
	if (!error)
		error = rdmaproxy_seccomp_allow(filter);
	if (!error)
		error = seccomp_load(filter);
	if (error)
		log_fatal("cannot confine the supervisor: %s", describe_error(-error));
	seccomp_release(filter);
}
