/* SPDX-License-Identifier: MIT */
/*
 * Calls that time out, each in its own process and all concurrently. A wakeup after two thirds of
 * the timeout must neither end the call nor restart its timeout.
 */
#include "wakeup.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	TIMEOUT_SECONDS = 9,
	TIMEOUT_MS = TIMEOUT_SECONDS * 1000,
	WAKEUP_SECONDS = 6,
	MIN_ELAPSED_MS = TIMEOUT_MS - 100, /* socket timeouts are counted in jiffies */
	RESTARTED_ELAPSED_MS = TIMEOUT_MS + WAKEUP_SECONDS * 1000 - 100,
	LARGE_SIZE = 1 << 20,
};

static struct timespec timeout = { TIMEOUT_SECONDS, 0 };
static char buffer[LARGE_SIZE];
static int fds[2], ready_fd;
static int64_t start_ms;

static int64_t get_time_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *trigger_delayed_wakeup(void *unused)
{
	sleep(WAKEUP_SECONDS);
	trigger_wakeup();
	return unused;
}

/* Each test calls this just before it blocks. */
static void start_timer(void)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, trigger_delayed_wakeup, NULL));
	CHECK(write(ready_fd, "", 1) == 1);
	start_ms = get_time_ms();
}

#define EXPECT_RESULT(call, expected) (start_timer(), CHECK((call) == (expected)))
#define EXPECT_ERROR(call, expected) (start_timer(), CHECK((call) == -1 && errno == (expected)))

static void set_timeout(int fd, int option)
{
	CHECK(!setsockopt(fd, SOL_SOCKET, option, &(struct timeval){ TIMEOUT_SECONDS, 0 },
			  sizeof(struct timeval)));
}

static void test_epoll_wait(void)
{
	EXPECT_RESULT(epoll_wait(epoll_create1(0), (void *)buffer, 1, TIMEOUT_MS), 0);
}

static void test_epoll_pwait(void)
{
	EXPECT_RESULT(
		epoll_pwait(epoll_create1(0), (void *)buffer, 1, TIMEOUT_MS, &(sigset_t){ 0 }), 0);
}

static void test_epoll_pwait2(void)
{
	EXPECT_RESULT(epoll_pwait2(epoll_create1(0), (void *)buffer, 1, &timeout, NULL), 0);
}

static void test_poll(void)
{
	EXPECT_RESULT(poll(NULL, 0, TIMEOUT_MS), 0);
}

static void test_ppoll(void)
{
	EXPECT_RESULT(ppoll(NULL, 0, &timeout, NULL), 0);
}

static void test_futex(void)
{
	EXPECT_ERROR(syscall(SYS_futex, &(int){ 0 }, FUTEX_WAIT, 0, &timeout), ETIMEDOUT);
}

static void test_sigtimedwait(void)
{
	EXPECT_ERROR(sigtimedwait(&(sigset_t){ 0 }, NULL, &timeout), EAGAIN);
}

static void test_semtimedop(void)
{
	int id = semget(IPC_PRIVATE, 1, 0600);

	EXPECT_ERROR(semtimedop(id, &(struct sembuf){ .sem_op = -1 }, 1, &timeout), EAGAIN);
	CHECK(!semctl(id, 0, IPC_RMID));
}

static void wait_for_aio_events(long number)
{
	aio_context_t context = 0;

	CHECK(!syscall(SYS_io_setup, 1, &context));
	EXPECT_RESULT(syscall(number, context, 1L, 1L, buffer, &timeout, NULL), 0);
}

static void test_io_getevents(void)
{
	wait_for_aio_events(SYS_io_getevents);
}

static void test_io_pgetevents(void)
{
	wait_for_aio_events(SYS_io_pgetevents);
}

static void open_tcp_with_timeout(int option)
{
	open_tcp_pair(fds);
	set_timeout(fds[0], option);
}

static void test_read(void)
{
	open_tcp_with_timeout(SO_RCVTIMEO);
	EXPECT_ERROR(read(fds[0], buffer, 1), EAGAIN);
}

static void test_read_duplicate(void)
{
	open_tcp_with_timeout(SO_RCVTIMEO);
	EXPECT_ERROR(read(dup(fds[0]), buffer, 1), EAGAIN);
}

static void test_partial_receive(void)
{
	open_tcp_with_timeout(SO_RCVTIMEO);
	CHECK(write(fds[1], buffer, 1) == 1);
	EXPECT_RESULT(recv(fds[0], buffer, 2, MSG_WAITALL), 1);
}

static void send_until_timeout(void)
{
	set_timeout(fds[0], SO_SNDTIMEO);
	start_timer();
	ssize_t count = send(fds[0], buffer, LARGE_SIZE, 0);
	CHECK(count > 0 && count < LARGE_SIZE);
}

static void test_partial_send(void)
{
	open_tcp_pair(fds);
	send_until_timeout();
}

/* In these two, the timeout counts from the last progress. */
static void test_partial_unix_send(void)
{
	open_unix_pair(fds, SOCK_STREAM);
	send_until_timeout();
}

static void test_partial_batch(void)
{
	struct mmsghdr messages[2] = { 0 };

	open_unix_pair(fds, SOCK_DGRAM);
	set_timeout(fds[0], SO_RCVTIMEO);
	CHECK(write(fds[1], buffer, 1) == 1);
	EXPECT_RESULT(recvmmsg(fds[0], messages, 2, 0, NULL), 1);
	CHECK(recv(fds[0], buffer, 1, MSG_DONTWAIT) == -1 && errno == EAGAIN);
}

static void open_full_socket(void)
{
	open_unix_pair(fds, SOCK_DGRAM);
	while (send(fds[0], buffer, PAGE_BYTES, MSG_DONTWAIT) > 0)
		continue;
	set_timeout(fds[0], SO_SNDTIMEO);
}

static void test_write(void)
{
	open_full_socket();
	EXPECT_ERROR(write(fds[0], buffer, 1), EAGAIN);
}

static void test_sendfile(void)
{
	open_full_socket();
	EXPECT_ERROR(sendfile(fds[0], open("/proc/self/exe", O_RDONLY), NULL, 1), EAGAIN);
}

static void test_splice(void)
{
	int pipe_fds[2];

	open_tcp_with_timeout(SO_RCVTIMEO);
	CHECK(!pipe(pipe_fds));
	EXPECT_ERROR(splice(fds[0], NULL, pipe_fds[1], NULL, 1, 0), EAGAIN);
}

static void test_accept(void)
{
	int listener = open_tcp_listener(1);

	set_timeout(listener, SO_RCVTIMEO);
	EXPECT_ERROR(accept(listener, NULL, NULL), EAGAIN);
}

static void test_read_accepted(void)
{
	int listener = open_tcp_listener(1);

	set_timeout(listener, SO_RCVTIMEO);
	CHECK(!connect_to_listener(socket(AF_INET, SOCK_STREAM, 0), listener));
	EXPECT_ERROR(read(accept(listener, NULL, NULL), buffer, 1), EAGAIN);
}

/* The first connection fills the backlog of `listener`, so the second waits. */
static void connect_to_full_backlog(int domain, int listener, int expected_error)
{
	int fd = socket(domain, SOCK_STREAM, 0);

	CHECK(!connect_to_listener(socket(domain, SOCK_STREAM, 0), listener));
	CHECK(poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, -1) == 1);
	set_timeout(fd, SO_SNDTIMEO);
	EXPECT_ERROR(connect_to_listener(fd, listener), expected_error);
}

static void test_tcp_connect(void)
{
	connect_to_full_backlog(AF_INET, open_tcp_listener(0), EINPROGRESS);
}

static void test_unix_connect(void)
{
	int listener = socket(AF_UNIX, SOCK_STREAM, 0);

	CHECK(!bind(listener, &(struct sockaddr){ .sa_family = AF_UNIX }, sizeof(sa_family_t)));
	CHECK(!listen(listener, 0));
	connect_to_full_backlog(AF_UNIX, listener, EAGAIN);
}

static void *send_after_timeout(void *unused)
{
	sleep(TIMEOUT_SECONDS + 2);
	CHECK(write(fds[1], buffer, 1) == 1);
	return unused;
}

/* recvmmsg() checks its timeout only after each datagram. */
static void test_recvmmsg(void)
{
	struct mmsghdr messages[2] = { 0 };
	pthread_t thread;

	open_unix_pair(fds, SOCK_DGRAM);
	CHECK(!pthread_create(&thread, NULL, send_after_timeout, NULL));
	EXPECT_RESULT(recvmmsg(fds[0], messages, 2, 0, &timeout), 1);
}

static void test_terminal_read(void)
{
	open_raw_terminal(fds, 0, TIMEOUT_SECONDS * 10);
	EXPECT_RESULT(read(fds[0], buffer, 1), 0);
}

#define TEST(name)                 \
	{                          \
#name, test_##name \
	}

static const struct scenario tests[] = {
	TEST(epoll_wait),
	TEST(epoll_pwait),
	TEST(epoll_pwait2),
	TEST(poll),
	TEST(ppoll),
	TEST(futex),
	TEST(sigtimedwait),
	TEST(semtimedop),
	TEST(io_getevents),
	TEST(io_pgetevents),
	TEST(read),
	TEST(read_duplicate),
	TEST(partial_receive),
	TEST(partial_send),
	TEST(partial_unix_send),
	TEST(partial_batch),
	TEST(write),
	TEST(sendfile),
	TEST(splice),
	TEST(accept),
	TEST(read_accepted),
	TEST(tcp_connect),
	TEST(unix_connect),
	TEST(recvmmsg),
	TEST(terminal_read),
};

static pid_t start_test(const struct scenario *test)
{
	int ready_pipe[2];

	CHECK(!pipe(ready_pipe));
	pid_t child = fork();
	if (child == 0) {
		ready_fd = ready_pipe[1];
		alarm(10 * TIMEOUT_SECONDS);
		init_wakeup();
		test->run();

		int64_t elapsed_ms = get_time_ms() - start_ms;
		bool is_on_time = elapsed_ms >= MIN_ELAPSED_MS && elapsed_ms < RESTARTED_ELAPSED_MS;
		if (!is_on_time)
			fprintf(stderr, "%s returned after %ld ms\n", test->name, (long)elapsed_ms);
		_exit(!is_on_time);
	}
	CHECK(child > 0 && !close(ready_pipe[1]));
	CHECK(read(ready_pipe[0], buffer, 1) == 1 && !close(ready_pipe[0]));
	return child;
}

int main(void)
{
	pid_t children[ARRAY_SIZE(tests)];
	bool all_passed = true;

	for (size_t i = 0; i < ARRAY_SIZE(tests); i++)
		children[i] = start_test(&tests[i]);
	for (size_t i = 0; i < ARRAY_SIZE(tests); i++) {
		bool passed = wait_for_child(children[i]) == 0;

		printf("%s: %s\n", tests[i].name, passed ? "timed out on time" : "failed");
		all_passed &= passed;
	}
	return all_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
