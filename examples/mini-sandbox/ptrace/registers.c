/* SPDX-License-Identifier: MIT */
/* System call conventions of x86-64 and aarch64. */
#include "registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

static int transfer_regset(enum __ptrace_request request, pid_t tid, uintptr_t set,
			   const void *data, size_t size)
{
	return (int)result_or_errno(
		ptrace(request, tid, set, &(struct iovec){ (void *)data, size }));
}

#ifdef __x86_64__

#define INSTRUCTION(user) ((user).rip)
#define NUMBER(user) ((user).rax)
#define RESULT(user) ((user).rax)
#define ARGUMENTS(user) &(user).rdi, &(user).rsi, &(user).rdx, &(user).r10, &(user).r8, &(user).r9

enum {
	SYSCALL_INSTRUCTION_LENGTH = 2
};

int regs_get(pid_t tid, struct regs *regs)
{
	int error = transfer_regset(PTRACE_GETREGSET, tid, NT_PRSTATUS, &regs->user,
				    sizeof(regs->user));

	regs->number = error ? NO_SYSCALL : (int)regs->user.orig_rax;
	return error;
}

int regs_set(pid_t tid, const struct regs *regs)
{
	struct user_regs_struct user = regs->user;

	user.orig_rax = (uint64_t)(int64_t)regs->number;
	return transfer_regset(PTRACE_SETREGSET, tid, NT_PRSTATUS, &user, sizeof(user));
}

struct syscall regs_get_returning_syscall(const struct regs *regs)
{
	return regs_get_syscall(regs);
}

#else

#define INSTRUCTION(user) ((user).pc)
#define NUMBER(user) ((user).regs[8])
#define RESULT(user) ((user).regs[0])
#define ARGUMENTS(user)                                                                  \
	(user).regs, (user).regs + 1, (user).regs + 2, (user).regs + 3, (user).regs + 4, \
		(user).regs + 5

enum {
	SYSCALL_INSTRUCTION_LENGTH = 4
};

int regs_get(pid_t tid, struct regs *regs)
{
	int error = transfer_regset(PTRACE_GETREGSET, tid, NT_PRSTATUS, &regs->user,
				    sizeof(regs->user));

	regs->number = NO_SYSCALL;
	return error ? error
		     : transfer_regset(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &regs->number,
				       sizeof(regs->number));
}

int regs_set(pid_t tid, const struct regs *regs)
{
	int error = transfer_regset(PTRACE_SETREGSET, tid, NT_PRSTATUS, &regs->user,
				    sizeof(regs->user));

	return error ? error
		     : transfer_regset(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &regs->number,
				       sizeof(regs->number));
}

/* The kernel has cleared its copy of the number, but the register still holds it. */
struct syscall regs_get_returning_syscall(const struct regs *regs)
{
	struct syscall call = regs_get_syscall(regs);

	call.number = (int64_t)NUMBER(regs->user);
	return call;
}

#endif

struct syscall regs_get_syscall(const struct regs *regs)
{
	const unsigned long long *const slots[] = { ARGUMENTS(regs->user) };
	struct syscall call = { .number = regs->number };

	for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
		call.args[i] = *slots[i];
	return call;
}

int64_t regs_get_result(const struct regs *regs)
{
	return (int64_t)RESULT(regs->user);
}

void regs_set_result(struct regs *regs, int64_t result)
{
	RESULT(regs->user) = (uint64_t)result;
}

uint64_t regs_get_syscall_address(const struct regs *regs)
{
	return INSTRUCTION(regs->user) - SYSCALL_INSTRUCTION_LENGTH;
}

void regs_replace_syscall(struct regs *regs, const struct syscall *call)
{
	unsigned long long *const slots[] = { ARGUMENTS(regs->user) };

	for (size_t i = 0; i < ARRAY_SIZE(slots); i++)
		*slots[i] = call->args[i];
	regs->number = (int)call->number;
}

void regs_prepare_syscall(struct regs *regs, uint64_t syscall_address, const struct syscall *call)
{
	regs_replace_syscall(regs, call);
	regs->number = NO_SYSCALL;
	NUMBER(regs->user) = (uint64_t)call->number;
	INSTRUCTION(regs->user) = syscall_address;
}
