/* SPDX-License-Identifier: MIT */
/* usage: guest TASK. Times TASK for the benchmarks in sandbox.c, and prints nanoseconds. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox_guest.h"

/* SECCOMP_IOCTL_NOTIF_SET_FLAGS and SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP, from Linux 6.6. */
#define SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

static _Alignas(4096) uint8_t small_buffer[SMALL_MR];

static void send_query(void *unused)
{
	struct ib_uverbs_query_port_resp port;

	(void)unused;
	CHECK(query_port(&guest_context, 1, &port) == 0);
}

static void send_doorbell(void *qp)
{
	CHECK(ring_doorbell(&guest_context, *(int *)qp) >= 0);
}

static double time_doorbell(void)
{
	open_guest_device(RXE0);

	int qp = create_plain_qp(&guest_context, guest_pd);

	guest_context.transport = TRANSPORT_WRITE;
	return time_operation(send_doorbell, &qp);
}

static void register_page(void *page)
{
	CHECK(destroy_object(&guest_context, UVERBS_OBJECT_MR, register_buffer(page, SMALL_MR)) ==
	      0);
}

static double time_repeated_registration(void)
{
	open_guest_device(RXE0);
	return time_operation(register_page, small_buffer);
}

/* Registers `count` new ranges that are not adjacent. Returns the time for one page. */
static double time_first_registrations(size_t count, size_t pages)
{
	const size_t page_size = sysconf(_SC_PAGESIZE), stride = (pages + 1) * page_size;
	uint8_t *memory = map_buffer(count * stride, true);
	double start;

	open_guest_device(RXE0);
	register_page(small_buffer);
	start = get_time_ns();
	for (size_t i = 0; i < count; i++)
		register_buffer(memory + i * stride, pages * page_size);
	return (get_time_ns() - start) / (double)(count * pages);
}

/* A minimal supervisor: for each verb, it reads the header and attributes and writes a response. */
static _Noreturn void run_supervisor(int listener)
{
	ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
	for (;;) {
		struct seccomp_notif notification = { 0 };
		uint8_t bytes[48];
		const struct iovec local = { bytes, sizeof(bytes) };
		const struct iovec remote = { small_buffer, sizeof(bytes) };

		CHECK(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notification) == 0);
		for (size_t i = 0; i < 2; i++)
			CHECK(process_vm_readv((pid_t)notification.pid, &local, 1, &remote, 1, 0) >
			      0);
		CHECK(process_vm_writev((pid_t)notification.pid, &local, 1, &remote, 1, 0) > 0);
		CHECK(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
			    &(struct seccomp_notif_resp){ .id = notification.id }) == 0);
	}
}

static double time_notification(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	pid_t supervisor;
	double time;

	memset(small_buffer, 0, sizeof(small_buffer));
	CHECK(seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(ioctl), 1,
			       SCMP_A1_32(SCMP_CMP_EQ, RDMA_VERBS_IOCTL)) == 0 &&
	      seccomp_load(filter) == 0);
	CHECK((supervisor = fork()) >= 0);
	if (supervisor == 0)
		run_supervisor(seccomp_notify_fd(filter));
	/* Under Yama, a child needs this permission to access its parent's memory. */
	prctl(PR_SET_PTRACER, supervisor);
	time = time_operation(send_query, NULL);
	kill(supervisor, SIGKILL);
	waitpid(supervisor, NULL, 0);
	return time;
}

/* Typical system calls of a program that does not use RDMA. */
static void use_files(void *unused)
{
	const int fd = open("/dev/zero", O_RDWR);
	uint8_t *page =
		mmap(NULL, SMALL_MR, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct stat status;

	(void)unused;
	CHECK(fd >= 0 && page != MAP_FAILED && fstat(fd, &status) == 0);
	CHECK(read(fd, page, SMALL_MR) > 0 && write(fd, page, SMALL_MR) > 0);
	CHECK(munmap(page, SMALL_MR) == 0 && close(fd) == 0);
}

/* Returns what follows `prefix` in `task`, or NULL. */
static const char *skip_prefix(const char *task, const char *prefix)
{
	return strncmp(task, prefix, strlen(prefix)) == 0 ? task + strlen(prefix) : NULL;
}

static double time_task(const char *task)
{
	const char *operation;

	if ((operation = skip_prefix(task, "native:")))
		return time_large_operation(operation, false);
	if ((operation = skip_prefix(task, "sandboxed:")))
		return time_large_operation(operation, true);
	if ((operation = skip_prefix(task, "during:")))
		return time_verbs_during(strcmp(operation, "idle") == 0 ? NULL : operation);
	if (strcmp(task, "memfd-copy") == 0)
		return time_memfd_copy();
	if (strcmp(task, "page-walk") == 0)
		return time_page_walk();
	if (strcmp(task, "ptrace-stop") == 0)
		return time_ptrace_stop();
	if (strcmp(task, "verb") == 0 || strcmp(task, "write") == 0) {
		open_guest_device(RXE0);
		guest_context.transport = *task == 'w' ? TRANSPORT_WRITE : TRANSPORT_METHOD;
		return time_operation(send_query, NULL);
	}
	if (strcmp(task, "doorbell") == 0)
		return time_doorbell();
	if (strcmp(task, "notification") == 0)
		return time_notification();
	if (strcmp(task, "repeated-mr") == 0)
		return time_repeated_registration();
	if (strchr(task, 'x')) /* COUNTxPAGES */
		return time_first_registrations(strtoul(task, NULL, 10),
						strtoul(strchr(task, 'x') + 1, NULL, 10));
	if (strcmp(task, "files") == 0)
		return time_operation(use_files, NULL);
	CHECK(strcmp(task, "nothing") == 0);
	return 0;
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	printf("%f\n", time_task(argv[1]));
	return 0;
}
