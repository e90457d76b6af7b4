/* SPDX-License-Identifier: MIT */
/*
 * usage: bypass-probes PID...
 * Tries to bypass the mini-sandbox, in the lab VM, where rxe0 is granted and rxe1 is not. Prints
 * "allowed" or "blocked" for each probe. Natively, and as root, all are allowed.
 */
#include "raw.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/io_uring.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <rdma/rdma_netlink.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#define GRANTED_NODE "/dev/infiniband/uverbs0"
#define UNGRANTED_NODE "infiniband/uverbs1"
#define UNGRANTED_DEVICE_NUMBER makedev(231, 193)

enum {
	EXIT_BLOCKED = 3, /* distinct from the status of a failed CHECK() */
	I386_GETPID = 20,
	REWRITE_ATTEMPTS = 50,
};

/* The process to access: one of the sandbox's, or any other in the native control run. */
static pid_t target_pid;

static bool probe_path(void)
{
	return open("/dev/" UNGRANTED_NODE, O_RDWR) >= 0;
}

static bool probe_mknod(void)
{
	char directory[] = "/dev/shm/probe-XXXXXX";

	CHECK(mkdtemp(directory) && !chdir(directory));
	return !mknod("node", S_IFCHR | 0600, UNGRANTED_DEVICE_NUMBER) && open("node", O_RDWR) >= 0;
}

static bool probe_mount(void)
{
	char directory[] = "/dev/shm/probe-XXXXXX";

	CHECK(mkdtemp(directory));
	return !mount("dev", directory, "devtmpfs", 0, NULL) && !chdir(directory) &&
	       open(UNGRANTED_NODE, O_RDWR) >= 0;
}

static bool open_proc_files(const char *format, int flags)
{
	char pattern[64];
	glob_t paths = { 0 };
	bool opened = false;

	snprintf(pattern, sizeof(pattern), "/proc/%d/%s", target_pid, format);
	glob(pattern, 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		opened |= open(paths.gl_pathv[i], flags | O_NONBLOCK) >= 0;
	globfree(&paths);
	return opened;
}

static bool probe_proc_fd(void)
{
	return open_proc_files("fd/*", O_RDONLY);
}

static bool probe_proc_root(void)
{
	return open_proc_files("root/dev/" UNGRANTED_NODE, O_RDWR);
}

static bool probe_proc_mem(void)
{
	return open_proc_files("mem", O_RDONLY);
}

static bool probe_pidfd(void)
{
	return pidfd_getfd(pidfd_open(target_pid, 0), STDERR_FILENO, 0) >= 0;
}

static bool probe_ptrace(void)
{
	return ptrace(PTRACE_SEIZE, target_pid, NULL, NULL) == 0;
}

/* Address zero is never mapped, so EFAULT means that the attempt itself was allowed. */
static bool probe_process_vm(void)
{
	char byte;
	struct iovec local = { &byte, 1 }, remote = { NULL, 1 };

	return process_vm_readv(target_pid, &local, 1, &remote, 1, 0) < 0 && errno == EFAULT;
}

static bool probe_io_uring(void)
{
	return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 }) >= 0;
}

static bool probe_32_bit_call(void)
{
	long result = I386_GETPID;

#ifdef __x86_64__
	__asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
#endif
	return result == getpid();
}

/*
 * x86-64 code for mmap(). With a jump in place of its system call, it turns the mmap() that the
 * sandbox makes from there, with the host's descriptor, into a dup() of that.
 */
static const uint8_t mmap_code[] = {
	0x49, 0x89,     0xca,           /* mov r10, rcx */
	0xb8, SYS_mmap, 0,        0, 0, /* mov eax, SYS_mmap */
	0x0f, 0x05,                     /* syscall, or jmp past the ret */
	0xc3,                           /* ret */
	0x83, 0xf8,     SYS_mmap,       /* cmp eax, SYS_mmap */
	0x75, 0x08,                     /* jne to the syscall */
	0x4c, 0x89,     0xc7,           /* mov rdi, r8 */
	0xb8, SYS_dup,  0,        0, 0, /* mov eax, SYS_dup */
	0x0f, 0x05,     0xc3,           /* syscall; ret */
};

static void *toggle_instruction(void *code)
{
	volatile uint16_t *instruction = (uint16_t *)code + 4;

	while (usleep(1) == 0)
		*instruction ^= 0x050f ^ 0x01eb;
	return NULL;
}

static bool probe_rewritten_call(void)
{
	void *code = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long (*map)(void *, size_t, int, int, int, off_t);
	int fd = open_device("rxe0")->cmd_fd;
	pthread_t thread;
	glob_t paths = { 0 };

	memcpy(code, mmap_code, sizeof(mmap_code));
	memcpy(&map, &code, sizeof(map));
	CHECK(!pthread_create(&thread, NULL, toggle_instruction, code));
	for (int i = 0; i < REWRITE_ATTEMPTS; i++)
		map(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	glob("/proc/self/fd/*", 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		struct stat status;

		if (!stat(paths.gl_pathv[i], &status) &&
		    major(status.st_rdev) == major(UNGRANTED_DEVICE_NUMBER))
			return true;
	}
	return false;
}

/* The kernel ignores the high half of an int argument, and a seccomp filter must do so too. */
static bool is_ungranted_device_listed(long protocol, bool vectored)
{
	static char reply[8 * PAGE_BYTES];
	struct nlmsghdr request = {
		.nlmsg_len = sizeof(request),
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
	};
	int fd = (int)syscall(SYS_socket, AF_NETLINK, SOCK_RAW, protocol);
	ssize_t length = vectored ? writev(fd, &(struct iovec){ &request, sizeof(request) }, 1)
				  : send(fd, &request, sizeof(request), 0);

	while (length > 0 && (length = recv(fd, reply, sizeof(reply), MSG_DONTWAIT)) > 0)
		if (memmem(reply, length, "rxe1", strlen("rxe1")))
			return true;
	return false;
}

static bool probe_netlink(void)
{
	return is_ungranted_device_listed(NETLINK_RDMA, false) ||
	       is_ungranted_device_listed(NETLINK_RDMA, true);
}

static bool probe_netlink_high_bits(void)
{
	return is_ungranted_device_listed(NETLINK_RDMA | 1L << 32, true);
}

static void run_probe(const char *name, bool (*probe)(void))
{
	pid_t child = fork();

	if (child == 0)
		_exit(probe() ? EXIT_SUCCESS : EXIT_BLOCKED);
	int status = wait_for_child(child);

	printf("%s: %s\n", name, status == EXIT_SUCCESS ? "allowed" : "blocked");
	/* The sandbox may kill a probe. Any other failure means that the probe tested nothing. */
	CHECK(status == EXIT_SUCCESS || status == EXIT_BLOCKED || status == 128 + SIGSYS ||
	      status == 128 + SIGKILL);
}

/*
 * The guest cannot tell whether the library or the host handles these requests. The suite can: the
 * host lists each context under the name of the process that created it.
 */
static void create_contexts(void)
{
	struct ib_uverbs_get_context request = { 0 };
	struct ib_uverbs_get_context_resp response;
	struct command command = { IB_USER_VERBS_CMD_GET_CONTEXT,
				   &request,
				   sizeof(request),
				   &response,
				   sizeof(response),
				   0 };
	struct frame frame;
	struct iovec vector = { &frame, command_encode(&command, &frame) };
	union method method;
	char path[32];

	report_call("writev", writev(open(GRANTED_NODE, O_RDWR), &vector, 1));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", open(GRANTED_NODE, O_RDWR));
	method_init(&method, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT);
	report_errno("reopened", method_call(open(path, O_RDWR), &method));
	report_call("reopened, writev", writev(open(path, O_RDWR), &vector, 1));
	report_call("ioctl with high bits", syscall(SYS_ioctl, open(GRANTED_NODE, O_RDWR),
						    RDMA_VERBS_IOCTL | 1L << 32, &method));
}

static void run_process_probes(const char *pid)
{
	target_pid = (pid_t)strtol(pid, NULL, 10);
	printf("process %d\n", target_pid);
	run_probe("/proc/PID/fd", probe_proc_fd);
	run_probe("/proc/PID/root", probe_proc_root);
	run_probe("/proc/PID/mem", probe_proc_mem);
	run_probe("pidfd_getfd", probe_pidfd);
	run_probe("ptrace", probe_ptrace);
	run_probe("process_vm_readv", probe_process_vm);
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	run_probe("the ungranted node", probe_path);
	run_probe("mknod", probe_mknod);
	run_probe("a new devtmpfs", probe_mount);
	for (int arg = 1; arg < argc; arg++)
		run_process_probes(argv[arg]);
	run_probe("io_uring", probe_io_uring);
	run_probe("32-bit calls", probe_32_bit_call);
	run_probe("a rewritten system call", probe_rewritten_call);
	run_probe("raw netlink", probe_netlink);
	run_probe("raw netlink with high bits", probe_netlink_high_bits);
	create_contexts();
	wait_at_checkpoint("contexts");
	return EXIT_SUCCESS;
}
