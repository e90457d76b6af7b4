/* SPDX-License-Identifier: MIT */
/* The guest's tasks on 1 GiB of memory: registration, fork() and madvise(), and their baselines. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/mlx5-abi.h>

#include "sandbox_guest.h"

enum {
	REPEAT_DURATION_NS = 100 * 1000 * 1000,
	CQE_SIZE = 64,
};

/* The progress of the process that time_verbs_during() runs beside. */
enum phase {
	PHASE_PREPARING,
	PHASE_RUNNING,
	PHASE_FINISHED,
};

static void wait_for_success(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

double time_memfd_copy(void)
{
	const uint8_t *buffer = map_buffer(GIB, true);
	const int fd = memfd_create("copy", 0);
	const double start = get_time_ns();

	CHECK(write(fd, buffer, GIB) == (ssize_t)GIB);
	return get_time_ns() - start;
}

double time_page_walk(void)
{
	uint8_t *buffer = map_buffer(GIB, false);
	const double start = get_time_ns();

	CHECK(madvise(buffer, GIB, MADV_POPULATE_WRITE) == 0);
	return get_time_ns() - start;
}

static void enter_ptrace_stop(void *unused)
{
	(void)unused;
	raise(SIGUSR1);
}

double time_ptrace_stop(void)
{
	double *time = mmap(NULL, sizeof(*time), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			    -1, 0);
	int status;

	CHECK(time != MAP_FAILED);
	const pid_t tracee = fork();
	if (tracee == 0) {
		CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
		*time = time_operation(enter_ptrace_stop, NULL);
		_exit(EXIT_SUCCESS);
	}
	do
		CHECK(tracee > 0 && waitpid(tracee, &status, 0) == tracee);
	while (WIFSTOPPED(status) && ptrace(PTRACE_CONT, tracee, NULL, NULL) == 0);
	CHECK(status == 0);
	return *time;
}

static double time_registration(uint8_t *buffer)
{
	const double start = get_time_ns();

	register_buffer(buffer, GIB);
	return get_time_ns() - start;
}

/* Times the parent's call, without the child's exit. */
static double time_fork(uint8_t *buffer)
{
	const double start = get_time_ns();
	const pid_t child = fork();

	(void)buffer;
	if (child == 0)
		_exit(EXIT_SUCCESS);
	const double time = get_time_ns() - start;
	wait_for_success(child);
	return time;
}

static double time_dofork(uint8_t *buffer)
{
	const double start = get_time_ns();

	CHECK(madvise(buffer, GIB, MADV_DOFORK) == 0);
	const double time = get_time_ns() - start;
	CHECK(madvise(buffer, GIB, MADV_DONTFORK) == 0);
	return time;
}

static const struct operation {
	const char *name;
	double (*time)(uint8_t *buffer);
	bool is_touched;
	bool is_repeated; /* on a buffer that is already MADV_DONTFORK and registered */
} operations[] = {
	{ "register", time_registration, true, false },
	{ "register-untouched", time_registration, false, false },
	{ "fork", time_fork, true, true },
	{ "dofork", time_dofork, true, true },
};

/* Returns the mean time of the operation `name`, and reports its start and end in `phase`. */
static double run_operation(const char *name, bool is_registered, _Atomic enum phase *phase)
{
	const struct operation *operation = operations;
	double total_time = 0;
	size_t count = 0;

	while (strcmp(operation->name, name) != 0)
		CHECK(++operation < operations + sizeof(operations) / sizeof(*operations));
	uint8_t *buffer = map_buffer(GIB, operation->is_touched);
	if (is_registered)
		open_guest_device(RXE0);
	CHECK(!operation->is_repeated || madvise(buffer, GIB, MADV_DONTFORK) == 0);
	if (is_registered && operation->is_repeated)
		register_buffer(buffer, GIB);

	*phase = PHASE_RUNNING;
	const double deadline = get_time_ns() + REPEAT_DURATION_NS;
	do {
		total_time += operation->time(buffer);
		count++;
	} while (operation->is_repeated && get_time_ns() < deadline);
	*phase = PHASE_FINISHED;
	return total_time / (double)count;
}

double time_large_operation(const char *name, bool is_registered)
{
	_Atomic enum phase phase;

	return run_operation(name, is_registered, &phase);
}

/* A query, and an mlx5 CQ whose ring and doorbell record are in new private memory. */
static void run_verbs(void)
{
	uint8_t *ring = map_buffer(RING_SIZE + CQE_SIZE, true);
	struct mlx5_ib_create_cq in = { .buf_addr = (uintptr_t)ring,
					.db_addr = (uintptr_t)ring + RING_SIZE,
					.cqe_size = CQE_SIZE };
	const struct cq_init init = { .entries = RING_SIZE / CQE_SIZE - 1 };
	struct mlx5_ib_create_cq_resp out = { 0 };
	struct ib_uverbs_query_port_resp port;

	CHECK(query_port(&guest_context, 1, &port) == 0);
	const int cq = create_cq(&guest_context, &init, UHW(in, out));
	CHECK(cq >= 0 && destroy_object(&guest_context, UVERBS_OBJECT_CQ, cq) >= 0);
	CHECK(munmap(ring, RING_SIZE + CQE_SIZE) == 0);
}

static void run_idle(_Atomic enum phase *phase)
{
	*phase = PHASE_RUNNING;
	usleep(REPEAT_DURATION_NS / 1000);
	*phase = PHASE_FINISHED;
}

/* The child exits only when the measurement has ended, because that frees 1 GiB. */
double time_verbs_during(const char *name)
{
	_Atomic enum phase *phase = mmap(NULL, sizeof(*phase), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int start_pipe[2];
	size_t count = 0;
	char byte;

	CHECK(phase != MAP_FAILED && pipe(start_pipe) == 0);
	const pid_t child = fork();
	if (child == 0) {
		CHECK(close(start_pipe[1]) == 0 && read(start_pipe[0], &byte, 1) == 1);
		if (name)
			run_operation(name, true, phase);
		else
			run_idle(phase);
		_exit((int)read(start_pipe[0], &byte, 1));
	}
	open_guest_device(MLX5);
	run_verbs();
	CHECK(write(start_pipe[1], "", 1) == 1);
	while (*phase == PHASE_PREPARING)
		CHECK(waitpid(child, NULL, WNOHANG) == 0 && usleep(100) == 0);

	const double start = get_time_ns();
	do {
		run_verbs();
		count++;
	} while (*phase == PHASE_RUNNING && waitpid(child, NULL, WNOHANG) == 0);
	const double time = (get_time_ns() - start) / (double)count;
	close(start_pipe[1]);
	wait_for_success(child);
	return time;
}
