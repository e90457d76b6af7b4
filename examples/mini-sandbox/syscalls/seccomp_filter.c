/* SPDX-License-Identifier: MIT */
/*
 * Builds the guest's seccomp filters. The verbs ioctl uses user notification, which is faster. The
 * other calls use a ptrace stop, which a signal cannot interrupt: they must not fail with EINTR.
 */
#include "seccomp_filter.h"

#include "../ptrace/registers.h"

#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALL_BITS UINT32_MAX
#define TRAP SECCOMP_RET_TRACE
#define FAIL(error) (SECCOMP_RET_ERRNO | (error))

enum {
	X32_SYSCALL_BIT = 0x40000000,
	PROTOCOL_SMC = 256,
};

/* Matches if the low 32 bits of the argument with this index, masked, equal `value`. */
struct argument_match {
	uint32_t argument, mask, value;
};

struct filter_rule {
	uint32_t call, action;
	struct argument_match matches[2];
};

static const struct filter_rule base_rules[] = {
	{ SYS_ioctl, SECCOMP_RET_USER_NOTIF, { { 1, ALL_BITS, RDMA_VERBS_IOCTL } } },
	{ SYS_ioctl, SECCOMP_RET_USER_NOTIF, { { 1, ALL_BITS, ADDFD_IOCTL } } },
	{ SYS_socket, TRAP, { { 0, ALL_BITS, AF_NETLINK }, { 2, ALL_BITS, NETLINK_RDMA } } },

	/* In-kernel users of RDMA. SMC can also be selected by name, as a TCP upper layer. */
	{ SYS_socket, FAIL(EAFNOSUPPORT), { { 0, ALL_BITS, AF_RDS } } },
	{ SYS_socket, FAIL(EAFNOSUPPORT), { { 0, ALL_BITS, AF_SMC } } },
	{ SYS_socket, FAIL(EPROTONOSUPPORT), { { 2, ALL_BITS, PROTOCOL_SMC } } },
	{ SYS_setsockopt, FAIL(ENOENT), { { 1, ALL_BITS, SOL_TCP }, { 2, ALL_BITS, TCP_ULP } } },

	/* Injecting input into the caller's terminal. */
	{ SYS_ioctl, FAIL(EPERM), { { 1, ALL_BITS, TIOCSTI } } },
	{ SYS_ioctl, FAIL(EPERM), { { 1, ALL_BITS, TIOCLINUX } } },

	/* Escaping the tracer, or regaining capabilities. A filter cannot read clone3's flags. */
	{ SYS_clone, FAIL(EPERM), { { 0, CLONE_UNTRACED, CLONE_UNTRACED } } },
	{ SYS_clone, FAIL(EPERM), { { 0, CLONE_NEWUSER, CLONE_NEWUSER } } },
	{ SYS_unshare, FAIL(EPERM), { { 0, CLONE_NEWUSER, CLONE_NEWUSER } } },
	{ SYS_setns, FAIL(EPERM), { { 0 } } },
	{ SYS_clone3, FAIL(ENOSYS), { { 0 } } },

	/* Using descriptors or changing memory without a system call that a filter could trap. */
	{ SYS_io_uring_setup, FAIL(ENOSYS), { { 0 } } },
	{ SYS_io_uring_enter, FAIL(ENOSYS), { { 0 } } },
	{ SYS_io_uring_register, FAIL(ENOSYS), { { 0 } } },
	{ SYS_clone, FAIL(EPERM), { { 0, CLONE_FILES | CLONE_THREAD, CLONE_FILES } } },
	{ SYS_pidfd_getfd, FAIL(EPERM), { { 0 } } },
	{ SYS_process_madvise, FAIL(ENOSYS), { { 0 } } },
	{ SYS_remap_file_pages, FAIL(ENOSYS), { { 0 } } },
	{ SYS_userfaultfd, FAIL(ENOSYS), { { 0 } } },
};

/* Calls whose effects must be known when the process first registers memory. */
static const struct filter_rule early_memory_rules[] = {
	{ SYS_mmap, TRAP, { { 3, MAP_SHARED, MAP_SHARED } } },
	{ SYS_mlockall, TRAP, { { 0, MCL_FUTURE, MCL_FUTURE } } },
	{ SYS_io_submit, TRAP, { { 0 } } },
	{ SYS_io_destroy, TRAP, { { 0 } } },
	{ SYS_process_vm_readv, TRAP, { { 0 } } },
	{ SYS_process_vm_writev, TRAP, { { 0 } } },
};

/* Calls that change an existing mapping, or that act differently on a shadow range. */
static const struct filter_rule memory_rules[] = {
	{ SYS_brk, TRAP, { { 0 } } },
	{ SYS_clone, TRAP, { { 0, CLONE_VM, 0 } } },
#ifdef SYS_fork
	{ SYS_fork, TRAP, { { 0 } } },
#endif
	{ SYS_madvise, TRAP, { { 2, ALL_BITS, MADV_DONTNEED } } },
	{ SYS_madvise, TRAP, { { 2, ALL_BITS, MADV_DONTNEED_LOCKED } } },
	{ SYS_madvise, TRAP, { { 2, ALL_BITS, MADV_FREE } } },
	{ SYS_madvise, TRAP, { { 2, ALL_BITS, MADV_GUARD_INSTALL } } },
	{ SYS_madvise, TRAP, { { 2, ALL_BITS, MADV_KEEPONFORK } } },
	{ SYS_madvise, TRAP, { { 2, ALL_BITS, MADV_REMOVE } } },
	{ SYS_madvise, TRAP, { { 2, ALL_BITS, MADV_WIPEONFORK } } },
	{ SYS_mmap, TRAP, { { 3, MAP_FIXED, MAP_FIXED } } },
	{ SYS_mprotect, TRAP, { { 0 } } },
	{ SYS_mremap, TRAP, { { 0 } } },
	{ SYS_munmap, TRAP, { { 0 } } },
	{ SYS_pkey_mprotect, TRAP, { { 0 } } },
	{ SYS_shmat, TRAP, { { 0 } } },
	{ SYS_shmdt, TRAP, { { 0 } } },
};

/* Calls whose first argument is a descriptor. */
static const uint32_t descriptor_calls[] = {
	SYS_bind,     SYS_close,       SYS_connect,     SYS_dup,        SYS_dup3,       SYS_fcntl,
	SYS_fstat,    SYS_getpeername, SYS_getsockname, SYS_getsockopt, SYS_newfstatat, SYS_preadv2,
	SYS_pwritev2, SYS_read,        SYS_readv,       SYS_recvfrom,   SYS_recvmmsg,   SYS_recvmsg,
	SYS_sendmmsg, SYS_sendto,      SYS_setsockopt,  SYS_statx,      SYS_write,      SYS_writev,
#ifdef SYS_dup2
	SYS_dup2,
#endif
};

static void emit_instruction(struct bpf_filter *filter, uint16_t code, uint32_t operand)
{
	filter->code[filter->length++] = (struct sock_filter){ .code = code, .k = operand };
}

static void emit_load(struct bpf_filter *filter, uint32_t offset)
{
	emit_instruction(filter, BPF_LD | BPF_W | BPF_ABS, offset);
}

/* The system call number is loaded before and after, so the kernel can cache unmatched calls. */
static void emit_rule(struct bpf_filter *filter, const struct filter_rule *rule)
{
	uint16_t start = filter->length;

	emit_instruction(filter, BPF_JMP | BPF_JEQ | BPF_K, rule->call);
	for (size_t i = 0; i < ARRAY_SIZE(rule->matches) && rule->matches[i].mask; i++) {
		const struct argument_match *match = &rule->matches[i];

		emit_load(filter,
			  offsetof(struct seccomp_data, args) + match->argument * sizeof(uint64_t));
		emit_instruction(filter, BPF_ALU | BPF_AND | BPF_K, match->mask);
		emit_instruction(filter, BPF_JMP | BPF_JEQ | BPF_K, match->value);
	}
	emit_instruction(filter, BPF_RET | BPF_K, rule->action);
	for (uint16_t i = start; i < filter->length; i++)
		if (BPF_CLASS(filter->code[i].code) == BPF_JMP)
			filter->code[i].jf = (uint8_t)(filter->length - i - (i != start));
	emit_load(filter, offsetof(struct seccomp_data, nr));
}

static void emit_rules(struct bpf_filter *filter, const struct filter_rule *rules, size_t count)
{
	for (size_t i = 0; i < count; i++)
		emit_rule(filter, &rules[i]);
}

/* Other ABIs have different system call numbers, which the rules would not match. */
static void emit_abi_check(struct bpf_filter *filter)
{
	emit_load(filter, offsetof(struct seccomp_data, arch));
	emit_instruction(filter, BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH);
	filter->code[filter->length - 1].jt = 1;
	emit_instruction(filter, BPF_RET | BPF_K, FAIL(ENOSYS));
	emit_load(filter, offsetof(struct seccomp_data, nr));
	emit_instruction(filter, BPF_JMP | BPF_JGE | BPF_K, X32_SYSCALL_BIT);
	filter->code[filter->length - 1].jf = 1;
	emit_instruction(filter, BPF_RET | BPF_K, FAIL(ENOSYS));
}

int filter_install(void)
{
	struct bpf_filter filter = { 0 };

	emit_abi_check(&filter);
	emit_rules(&filter, base_rules, ARRAY_SIZE(base_rules));
	if (sandbox.has_devices)
		emit_rules(&filter, early_memory_rules, ARRAY_SIZE(early_memory_rules));
	emit_instruction(&filter, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	return check_or_exit(
		syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
			&(struct sock_fprog){ filter.length, filter.code }),
		"install the guest's seccomp filter");
}

static void emit_descriptor_rules(struct bpf_filter *filter, uint32_t mask, uint32_t value)
{
	const struct filter_rule other_rules[] = {
		{ SYS_mmap, TRAP, { { 4, mask, value }, { 3, MAP_ANONYMOUS, 0 } } },
		{ SYS_dup3, TRAP, { { 1, mask, value } } },
#ifdef SYS_dup2
		{ SYS_dup2, TRAP, { { 1, mask, value } } },
#endif
		/* These can wait on a socket that has a timeout: see syscall_entry.c. */
		{ SYS_accept, TRAP, { { 0, mask, value } } },
		{ SYS_accept4, TRAP, { { 0, mask, value } } },
		{ SYS_sendfile, TRAP, { { 0, mask, value } } },
		{ SYS_sendfile, TRAP, { { 1, mask, value } } },
		{ SYS_splice, TRAP, { { 0, mask, value } } },
		{ SYS_splice, TRAP, { { 2, mask, value } } },
		/* A filter cannot match the descriptors that these use. */
		{ SYS_close_range, TRAP, { { 0 } } },
		{ SYS_sendmsg, TRAP, { { 0 } } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(descriptor_calls); i++)
		emit_rule(filter, &(struct filter_rule){
					  descriptor_calls[i], TRAP, { { 0, mask, value } } });
	emit_rules(filter, other_rules, ARRAY_SIZE(other_rules));
}

void filter_build(uint64_t intercept_mask, struct bpf_filter *filter)
{
	filter->length = 0;
	emit_load(filter, offsetof(struct seccomp_data, nr));
	/* Every filter runs for every verb, so ioctl() is matched first. */
	emit_rule(filter, &(struct filter_rule){ SYS_ioctl, SECCOMP_RET_ALLOW, { { 0 } } });
	if (intercept_mask == INTERCEPT_MEMORY)
		emit_rules(filter, memory_rules, ARRAY_SIZE(memory_rules));
	else if (intercept_mask == INTERCEPT_ALL_FDS)
		emit_descriptor_rules(filter, 0, 0);
	else
		emit_descriptor_rules(filter, FD_CLASSES - 1,
				      (uint32_t)__builtin_ctzll(intercept_mask));
	emit_instruction(filter, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
}
