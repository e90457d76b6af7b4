/* SPDX-License-Identifier: MIT */
/* A stopped thread's registers, for system calls. No other file depends on the architecture. */
#ifndef REGISTERS_H
#define REGISTERS_H

#include "../sandbox.h"

#include <linux/audit.h>
#include <sys/user.h>

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#define CLONE_CHILD_TID_ARGUMENT 3
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#define CLONE_CHILD_TID_ARGUMENT 4
#else
#error "the mini-sandbox knows the registers of x86-64 and aarch64 only"
#endif

/* Results that the kernel turns into a restart or EINTR before the program can see them. */
enum {
	ERESTARTSYS = 512,    /* restart, unless a handler without SA_RESTART runs */
	ERESTARTNOINTR = 513, /* always restart */
	ERESTARTNOHAND = 514, /* restart, unless a handler runs */
};

enum {
	NO_SYSCALL = -1,
	SYSCALL_ARGUMENT_COUNT = 6,
};

struct syscall {
	int64_t number;
	uint64_t args[SYSCALL_ARGUMENT_COUNT];
};

struct regs {
	struct user_regs_struct user;
	int number; /* of the call that the thread is in, or NO_SYSCALL */
};

int regs_get(pid_t tid, struct regs *regs);
int regs_set(pid_t tid, const struct regs *regs);

/* On aarch64 the result replaces the first argument. */
struct syscall regs_get_syscall(const struct regs *regs);
int64_t regs_get_result(const struct regs *regs);
void regs_set_result(struct regs *regs, int64_t result);

/* The address of the system call instruction that the thread has just executed. */
uint64_t regs_get_syscall_address(const struct regs *regs);

/* At the entry to a call: replaces it with `call`. */
void regs_replace_syscall(struct regs *regs, const struct syscall *call);

/* Abandons the current call, if any, and sets up `call` at `syscall_address`. */
void regs_prepare_syscall(struct regs *regs, uint64_t syscall_address, const struct syscall *call);

/* The last call, for a thread that is about to return from it to user mode. */
struct syscall regs_get_returning_syscall(const struct regs *regs);

#endif
