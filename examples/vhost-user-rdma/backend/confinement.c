/* SPDX-License-Identifier: MIT */
/* Confines the backend once it is connected to its front end. */
#include "confinement.h"

#include "../../common/control_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/sockios.h>
#include <rdmaproxy/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* What the backend calls in addition to the library's list. */
static const int backend_calls[] = {
	/* threads and time */
	SCMP_SYS(clock_gettime), SCMP_SYS(exit), SCMP_SYS(exit_group), SCMP_SYS(getrandom),
	SCMP_SYS(restart_syscall), SCMP_SYS(rseq), SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(set_robust_list),
	/* the front end and the queues */
	SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_wait), SCMP_SYS(poll), SCMP_SYS(recvmsg),
	SCMP_SYS(sendmsg),
	/* guest RAM, and the pages that replace a revoked device's */
	SCMP_SYS(fallocate), SCMP_SYS(fstatfs), SCMP_SYS(newfstatat),
	/* --control, which reads its peer's status through stdio */
	CONTROL_SYSCALLS, SCMP_SYS(lseek), SCMP_SYS(writev)
};

void drop_capabilities(uint32_t allow, bool keeps_dac_override)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	uint32_t kept = CAP_TO_MASK(CAP_IPC_LOCK);

	if (allow & (RDMAPROXY_ALLOW_RAW | RDMAPROXY_ALLOW_QKEY))
		kept |= CAP_TO_MASK(CAP_NET_RAW);
	if (allow & RDMAPROXY_ALLOW_LOW_PORTS)
		kept |= CAP_TO_MASK(CAP_NET_BIND_SERVICE);
	if (keeps_dac_override)
		kept |= CAP_TO_MASK(CAP_DAC_OVERRIDE);
	check_or_exit(syscall(SYS_capget, &header, sets), "read capabilities");
	sets[0] = (struct __user_cap_data_struct){ sets[0].effective & kept,
						   sets[0].permitted & kept, 0 };
	sets[1] = (struct __user_cap_data_struct){ 0 };
	check_or_exit(syscall(SYS_capset, &header, sets), "drop capabilities");
}

static int add_backend_rules(scmp_filter_ctx filter)
{
	int error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), 1,
				     SCMP_A1_32(SCMP_CMP_EQ, SIOCOUTQ, 0));

	if (!error) /* fdopen() */
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
					 SCMP_A1_32(SCMP_CMP_EQ, F_GETFL, 0));
	if (!error)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
					 SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
	/* A filter cannot read the flags of clone3(), and the C library falls back to clone(). */
	if (!error)
		error = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
	for (size_t i = 0; i < ARRAY_SIZE(backend_calls) && !error; i++)
		error = seccomp_rule_add(filter, SCMP_ACT_ALLOW, backend_calls[i], 0);
	return error;
}

void install_seccomp_filter(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
	int error = filter ? rdmaproxy_seccomp_allow(filter) : -ENOMEM;

	if (!error)
		error = add_backend_rules(filter);
	if (!error)
		error = seccomp_load(filter);
	if (error)
		log_fatal("cannot install the seccomp filter: %s", strerror(-error));
	seccomp_release(filter);
}
