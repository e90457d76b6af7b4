/* SPDX-License-Identifier: MIT */
/*
 * Uses the device under a stream of signals. No call may fail with EINTR unless it blocks, no
 * request may run twice, and every signal must arrive once.
 */
#include "../clients/pages.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	ROUND_COUNT = 40,
	SIGNAL_INTERVAL_US = 300,
	MAX_PENDING_SIGNALS = 4,
	SIGNALS_BEFORE_COMPLETION = 20,
};

static uint8_t *arena;
static atomic_uint sent_count, received_count;
static atomic_bool should_stop;
static pthread_t target_thread, sender_thread;

/* Increments a counter in every page, including the one that is being registered. */
static void handle_signal(int number)
{
	(void)number;
	for (int page = 0; page < ROUND_COUNT; page++)
		++*(volatile unsigned *)(arena + page * PAGE_BYTES);
	received_count++;
}

/* Real-time signals queue, so they can be counted. */
static void *send_signals(void *unused)
{
	while (!should_stop) {
		if (sent_count - received_count < MAX_PENDING_SIGNALS) {
			sent_count++;
			CHECK(!pthread_kill(target_thread, SIGRTMIN));
		}
		usleep(SIGNAL_INTERVAL_US);
	}
	return unused;
}

static void start_signals(int flags)
{
	arena = map_pages(ROUND_COUNT);
	target_thread = pthread_self();
	CHECK(!sigaction(SIGRTMIN,
			 &(struct sigaction){ .sa_handler = handle_signal, .sa_flags = flags },
			 NULL));
	CHECK(!pthread_create(&sender_thread, NULL, send_signals, NULL));
	while (received_count == 0)
		usleep(SIGNAL_INTERVAL_US);
}

static void stop_signals(void)
{
	should_stop = true;
	CHECK(!pthread_join(sender_thread, NULL));
	while (received_count < sent_count)
		usleep(SIGNAL_INTERVAL_US);
	for (int page = 0; page < ROUND_COUNT; page++)
		CHECK(*(unsigned *)(arena + page * PAGE_BYTES) == sent_count);
	puts("each signal was delivered once");
}

/* Calls that a sandbox may trap too, and that never block. */
static void make_nonblocking_calls(void)
{
	int fd = open("/dev/null", O_WRONLY);
	uint8_t *pages = map_pages_at(NULL, 2, PROT_RW, MAP_SHARED_ANON, -1);
	struct stat status;

	CHECK(fd >= 0 && write(fd, "x", 1) == 1 && !fstat(fd, &status) && !close(fd));
	CHECK(!mprotect(pages, PAGE_BYTES, PROT_READ) &&
	      !madvise(pages, PAGE_BYTES, MADV_DONTNEED));
	CHECK(!munmap(pages, 2 * PAGE_BYTES));
}

/* A handle is the lowest free number, so a create that ran twice would leave a gap. */
static void use_device(void)
{
	struct nic *nic = get_loopback_nic();
	uint32_t handle = nic->bounce->handle;

	for (uint64_t round = 0; round < ROUND_COUNT; round++) {
		uint64_t *word = (uint64_t *)(arena + round * PAGE_BYTES) + 1;
		struct ibv_mr *mr = register_pages(arena + round * PAGE_BYTES, 1);
		struct ibv_cq *cq = ibv_create_cq(nic->context, 1, NULL, NULL, 0);

		CHECK(mr->handle == ++handle && cq && cq->handle == handle + 1);
		CHECK(!dma_write(nic, mr->rkey, (uintptr_t)word, &round, sizeof(round)));
		CHECK(*word == round && !ibv_destroy_cq(cq));
		make_nonblocking_calls();
		if (round % 8 == 0)
			CHECK(!ibv_close_device(open_device(NULL)));
	}
	printf("last handle: %u\n", handle);
}

static void test_verbs(void)
{
	start_signals(0);
	use_device();
	stop_signals();
}

static void test_verbs_with_restart(void)
{
	start_signals(SA_RESTART);
	use_device();
	stop_signals();
}

static void *complete_after_signals(void *nic)
{
	const struct ibv_mr *bounce = ((struct nic *)nic)->bounce;
	char byte;

	for (unsigned start = received_count; received_count < start + SIGNALS_BEFORE_COMPLETION;)
		usleep(SIGNAL_INTERVAL_US);
	CHECK(!dma_read(nic, bounce->rkey, (uintptr_t)bounce->addr, &byte, 1));
	return NULL;
}

static void wait_for_event(struct nic *nic)
{
	struct ibv_cq *cq;
	void *cookie;

	report_call("ibv_get_cq_event", ibv_get_cq_event(nic->channel, &cq, &cookie));
}

static void test_interrupted_wait(void)
{
	struct nic *nic = get_loopback_nic();
	struct ibv_async_event event;

	start_signals(0);
	wait_for_event(nic);
	report_call("ibv_get_async_event", ibv_get_async_event(nic->context, &event));
	stop_signals();
}

static void test_restarted_wait(void)
{
	struct nic *nic = get_loopback_nic();
	pthread_t thread;

	CHECK(!ibv_req_notify_cq(nic->cq, 0));
	start_signals(SA_RESTART);
	CHECK(!pthread_create(&thread, NULL, complete_after_signals, nic));
	wait_for_event(nic);
	CHECK(!pthread_join(thread, NULL));
	stop_signals();
}

/* Every second child inherits the registered page. Each fork() must create exactly one child. */
static void test_forks(void)
{
	uint8_t *page = map_pages(1);
	sigset_t mask;

	register_pages(page, 1);
	start_signals(SA_RESTART);
	for (int round = 0; round < 4 * ROUND_COUNT; round++) {
		const bool is_inherited = round % 2;

		CHECK(!madvise(page, PAGE_BYTES, is_inherited ? MADV_DOFORK : MADV_DONTFORK));
		const pid_t child = fork();
		CHECK(!sigprocmask(SIG_BLOCK, NULL, &mask) && !sigismember(&mask, SIGRTMIN));
		if (child == 0) {
			if (is_inherited)
				*page = 'C';
			_exit(EXIT_SUCCESS);
		}
		CHECK(child > 0 && wait_for_child(child) == 0 && *page == 0);
	}
	CHECK(wait(NULL) < 0 && errno == ECHILD);
	stop_signals();
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "verbs", test_verbs },
		{ "verbs-with-restart", test_verbs_with_restart },
		{ "interrupted-wait", test_interrupted_wait },
		{ "restarted-wait", test_restarted_wait },
		{ "forks", test_forks },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
