/* SPDX-License-Identifier: MIT */
/*
 * Calls that block after a partial transfer. A second thread waits until the call sleeps, triggers
 * wakeups, and then acts as the peer. Each call must return its full count and the right bytes.
 */
#include "wakeup.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	DATA_SIZE = 1 << 20,
	HALF_SIZE = DATA_SIZE / 2,
	COPY_SIZE = 16 << 20,
	PART_SIZE = 8,
	POLL_INTERVAL_US = 2000,
	WAKEUP_COUNT = 2,
	ECHO_ROUNDS = 200,
	MAX_ECHO_SIZE = 1 << 16,
};

static uint8_t sent[DATA_SIZE], received[DATA_SIZE];
static struct iovec send_vector[] = { { sent, 1 },
				      { sent + 1, HALF_SIZE - 1 },
				      { sent + HALF_SIZE, HALF_SIZE } };
static struct iovec receive_vector[] = { { received, 1 }, { received + 1, 2 * PART_SIZE - 1 } };
static int fds[2], pipe_fds[2];
static pthread_t main_thread, peer_thread;
static void (*peer_action)(void);
static atomic_bool call_started, call_returned;

static bool is_main_thread_asleep(void)
{
	char status[256] = "";
	int fd = open("/proc/self/stat", O_RDONLY);

	CHECK(read(fd, status, sizeof(status) - 1) > 0 && !close(fd));
	return strstr(status, ") S ") != NULL;
}

static void wait_until_blocked(void)
{
	do
		usleep(POLL_INTERVAL_US);
	while (!call_returned && !(call_started && is_main_thread_asleep()));
}

static void *run_peer(void *unused)
{
	for (int i = 0; i < WAKEUP_COUNT; i++) {
		wait_until_blocked();
		trigger_wakeup();
	}
	wait_until_blocked();
	peer_action();
	return unused;
}

static void start_thread(void *(*function)(void *))
{
	init_wakeup();
	main_thread = pthread_self();
	CHECK(!pthread_create(&peer_thread, NULL, function, NULL));
	call_started = true;
}

static void start_peer(void (*action)(void))
{
	peer_action = action;
	start_thread(run_peer);
}

static void expect_count(ssize_t count, ssize_t expected)
{
	call_returned = true;
	printf("returned %zd of %zd: %s\n", count, expected, get_error_name(count < 0 ? errno : 0));
	CHECK(count == expected && !pthread_join(peer_thread, NULL));
}

static void expect_data(ssize_t count, ssize_t expected)
{
	expect_count(count, expected);
	CHECK(memcmp(sent, received, (size_t)expected) == 0);
}

/* Receives everything, with one more wakeup after the call has made progress. */
static void receive_all(void)
{
	for (ssize_t total = 0, count; total < DATA_SIZE; total += count) {
		CHECK((count = read(fds[1], received + total, (size_t)(DATA_SIZE - total))) > 0);
		if (total < HALF_SIZE / 2 && total + count >= HALF_SIZE / 2)
			trigger_wakeup();
	}
}

static void open_pipe(void)
{
	CHECK(!pipe(pipe_fds));
	fds[0] = pipe_fds[1];
	fds[1] = pipe_fds[0];
}

static int create_data_file(size_t size)
{
	int fd = memfd_create("data", 0);

	for (size_t done = 0; done < size; done += DATA_SIZE)
		CHECK(write(fd, sent, DATA_SIZE) == DATA_SIZE);
	CHECK(lseek(fd, 0, SEEK_SET) == 0);
	return fd;
}

static void test_pipe_write(void)
{
	open_pipe();
	start_peer(receive_all);
	expect_data(write(fds[0], sent, DATA_SIZE), DATA_SIZE);
}

static void test_pipe_pwritev2(void)
{
	open_pipe();
	start_peer(receive_all);
	expect_data(pwritev2(fds[0], send_vector, ARRAY_SIZE(send_vector), -1, 0), DATA_SIZE);
}

static void test_terminal_write(void)
{
	open_raw_terminal(fds, 1, 0);
	start_peer(receive_all);
	expect_data(write(fds[0], sent, DATA_SIZE), DATA_SIZE);
}

static void test_tcp_writev(void)
{
	open_tcp_pair(fds);
	start_peer(receive_all);
	expect_data(writev(fds[0], send_vector, ARRAY_SIZE(send_vector)), DATA_SIZE);
}

static void test_unix_sendmsg(void)
{
	const struct msghdr message = { .msg_iov = send_vector,
					.msg_iovlen = ARRAY_SIZE(send_vector) };

	open_unix_pair(fds, SOCK_STREAM);
	start_peer(receive_all);
	expect_data(sendmsg(fds[0], &message, 0), DATA_SIZE);
}

static void send_batch(struct mmsghdr *messages, unsigned count)
{
	start_peer(receive_all);
	expect_count(sendmmsg(fds[0], messages, count, 0), count);
	for (unsigned i = 0; i < count; i++)
		CHECK(messages[i].msg_len == DATA_SIZE / count);
	CHECK(memcmp(sent, received, DATA_SIZE) == 0);
}

static void test_stream_sendmmsg(void)
{
	struct mmsghdr messages[] = { { .msg_hdr = { .msg_iov = send_vector, .msg_iovlen = 2 } },
				      { .msg_hdr = { .msg_iov = send_vector + 2,
						     .msg_iovlen = 1 } } };

	open_unix_pair(fds, SOCK_STREAM);
	send_batch(messages, ARRAY_SIZE(messages));
}

static void test_datagram_sendmmsg(void)
{
	static struct mmsghdr messages[DATA_SIZE / PAGE_BYTES];
	static struct iovec vector[ARRAY_SIZE(messages)];

	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		vector[i] = (struct iovec){ sent + i * PAGE_BYTES, PAGE_BYTES };
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &vector[i], .msg_iovlen = 1 };
	}
	open_unix_pair(fds, SOCK_DGRAM);
	send_batch(messages, ARRAY_SIZE(messages));
}

static void test_sendfile(void)
{
	int file = create_data_file(DATA_SIZE);
	off_t offset = 0;

	open_tcp_pair(fds);
	start_peer(receive_all);
	expect_data(sendfile(fds[0], file, &offset, DATA_SIZE), DATA_SIZE);
	CHECK(offset == DATA_SIZE);
}

/* It asks for more than the pipe holds, and must not wait for that. */
static void test_splice(void)
{
	open_unix_pair(fds, SOCK_STREAM);
	CHECK(!pipe(pipe_fds) && fcntl(pipe_fds[1], F_SETPIPE_SZ, DATA_SIZE) == DATA_SIZE);
	CHECK(write(pipe_fds[1], sent, DATA_SIZE) == DATA_SIZE);
	start_peer(receive_all);
	expect_data(splice(pipe_fds[0], NULL, fds[0], NULL, 2 * DATA_SIZE, 0), DATA_SIZE);
}

static void empty_pipe(void)
{
	CHECK(read(fds[1], received, PAGE_BYTES) == PAGE_BYTES);
}

static void open_full_pipe(void)
{
	open_pipe();
	CHECK(fcntl(fds[0], F_SETPIPE_SZ, PAGE_BYTES) == PAGE_BYTES);
	CHECK(write(fds[0], sent, PAGE_BYTES) == PAGE_BYTES);
}

static void test_vmsplice(void)
{
	open_full_pipe();
	start_peer(empty_pipe);
	expect_count(vmsplice(fds[0], &(struct iovec){ map_pages(2), 2 * PAGE_BYTES }, 1, 0),
		     PAGE_BYTES);
}

static void test_tee(void)
{
	int input[2];

	open_full_pipe();
	CHECK(!pipe(input) && write(input[1], sent, PART_SIZE) == PART_SIZE);
	start_peer(empty_pipe);
	expect_count(tee(input[0], fds[0], PAGE_BYTES, 0), PART_SIZE);
}

static void send_second_part(void)
{
	CHECK(write(fds[1], sent + PART_SIZE, PART_SIZE) == PART_SIZE);
}

/* Queues the first of two parts; `action` supplies the second. */
static void start_sender(void (*action)(void))
{
	CHECK(write(fds[1], sent, PART_SIZE) == PART_SIZE);
	start_peer(action);
}

static void test_waitall(void)
{
	open_tcp_pair(fds);
	start_sender(send_second_part);
	expect_data(recv(fds[0], received, 2 * PART_SIZE, MSG_WAITALL), 2 * PART_SIZE);
}

static void test_waitall_peek(void)
{
	open_tcp_pair(fds);
	start_sender(send_second_part);
	expect_data(recv(fds[0], received, 2 * PART_SIZE, MSG_WAITALL | MSG_PEEK), 2 * PART_SIZE);
}

static void close_peer(void)
{
	CHECK(!close(fds[1]));
}

static void test_waitall_end_of_file(void)
{
	open_tcp_pair(fds);
	start_sender(close_peer);
	expect_data(recv(fds[0], received, 2 * PART_SIZE, MSG_WAITALL), PART_SIZE);
}

static void reset_connection(void)
{
	CHECK(!setsockopt(fds[1], SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			  sizeof(struct linger)));
	close_peer();
}

/* The error that ends a partial transfer belongs to the next call. */
static void test_waitall_reset(void)
{
	open_tcp_pair(fds);
	start_sender(reset_connection);
	expect_data(recv(fds[0], received, 2 * PART_SIZE, MSG_WAITALL), PART_SIZE);
	CHECK(read(fds[0], received, 1) == -1 && errno == ECONNRESET);
	CHECK(read(fds[0], received, 1) == 0);
}

static void test_write_reset(void)
{
	int error = 0;

	open_tcp_pair(fds);
	start_peer(reset_connection);
	ssize_t count = write(fds[0], sent, DATA_SIZE);
	CHECK(count > 0 && count < DATA_SIZE && !pthread_join(peer_thread, NULL));
	CHECK(!getsockopt(fds[0], SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }));
	CHECK(error == ECONNRESET);
}

static void send_second_part_with_fd(void)
{
	struct cmsghdr control[2] = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	const struct msghdr message = { .msg_iov = &(struct iovec){ sent + PART_SIZE, PART_SIZE },
					.msg_iovlen = 1,
					.msg_control = control,
					.msg_controllen = CMSG_SPACE(sizeof(int)) };

	memcpy(&control[1], &fds[1], sizeof(int));
	CHECK(sendmsg(fds[1], &message, 0) == PART_SIZE);
}

static void test_waitall_rights(void)
{
	struct cmsghdr control[2] = { 0 };
	struct msghdr message = { .msg_iov = receive_vector,
				  .msg_iovlen = ARRAY_SIZE(receive_vector),
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };

	open_unix_pair(fds, SOCK_STREAM);
	start_sender(send_second_part_with_fd);
	expect_data(recvmsg(fds[0], &message, MSG_WAITALL), 2 * PART_SIZE);
	CHECK(message.msg_controllen == CMSG_SPACE(sizeof(int)) &&
	      control->cmsg_type == SCM_RIGHTS);
}

/* The read also returns the bytes beyond the low-water mark. */
static void test_lowat(void)
{
	open_unix_pair(fds, SOCK_STREAM);
	set_int_option(fds[0], SO_RCVLOWAT, PART_SIZE + 1);
	start_sender(send_second_part);
	expect_data(read(fds[0], received, DATA_SIZE), 2 * PART_SIZE);
}

static void test_terminal_vmin(void)
{
	open_raw_terminal(fds, 2 * PART_SIZE, 0);
	start_sender(send_second_part);
	expect_data(read(fds[0], received, DATA_SIZE), 2 * PART_SIZE);
}

static void test_recvmmsg(void)
{
	struct iovec vector[] = { { received, PART_SIZE }, { received + PART_SIZE, PART_SIZE } };
	struct mmsghdr messages[] = { { .msg_hdr = { .msg_iov = vector, .msg_iovlen = 1 } },
				      { .msg_hdr = { .msg_iov = vector + 1, .msg_iovlen = 1 } } };

	open_unix_pair(fds, SOCK_DGRAM);
	start_sender(send_second_part);
	expect_count(recvmmsg(fds[0], messages, 2, 0, NULL), 2);
	CHECK(memcmp(sent, received, 2 * PART_SIZE) == 0);
	CHECK(recv(fds[0], received, 1, MSG_DONTWAIT) == -1 && errno == EAGAIN);
}

static void test_splice_before_timeout(void)
{
	open_unix_pair(fds, SOCK_STREAM);
	CHECK(!pipe(pipe_fds));
	CHECK(!setsockopt(fds[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 1000, 0 },
			  sizeof(struct timeval)));
	start_peer(send_second_part);
	expect_count(splice(fds[0], NULL, pipe_fds[1], NULL, PART_SIZE, 0), PART_SIZE);
}

static void test_epoll_wait(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll_fd = epoll_create1(0);

	open_unix_pair(fds, SOCK_STREAM);
	CHECK(!epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fds[0], &event));
	start_peer(send_second_part);
	expect_count(epoll_wait(epoll_fd, &event, 1, -1), 1);
}

static void test_io_getevents(void)
{
	struct iocb requests[2];
	struct io_event events[2];
	aio_context_t context = 0;

	open_unix_pair(fds, SOCK_STREAM);
	CHECK(!syscall(SYS_io_setup, 2, &context));
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		requests[i] = (struct iocb){ .aio_data = i,
					     .aio_lio_opcode = IOCB_CMD_POLL,
					     .aio_fildes = (uint32_t)fds[0],
					     .aio_buf = i ? POLLIN : POLLOUT };
		CHECK(syscall(SYS_io_submit, context, 1L, &(struct iocb *){ &requests[i] }) == 1);
	}
	start_peer(send_second_part);
	expect_count(syscall(SYS_io_getevents, context, 2L, 2L, events, NULL), 2);
	CHECK(events[0].data == 0 && events[1].data == 1);
}

static void ignore_signal(int number)
{
	(void)number;
}

static void send_handled_signal(void)
{
	CHECK(!pthread_kill(main_thread, SIGUSR1));
}

static void install_handler(void)
{
	const struct sigaction action = { .sa_handler = ignore_signal, .sa_flags = SA_RESTART };

	CHECK(!sigaction(SIGUSR1, &action, NULL));
}

static void test_handler_ends_transfer(void)
{
	install_handler();
	open_tcp_pair(fds);
	start_sender(send_handled_signal);
	expect_data(recv(fds[0], received, 2 * PART_SIZE, MSG_WAITALL), PART_SIZE);
}

static void test_handler_ends_timeout(void)
{
	install_handler();
	start_peer(send_handled_signal);
	expect_count(epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, 1000000), -1);
}

/* The remaining calls never sleep, but check for signals between pages. */
static void *trigger_wakeups_until_return(void *unused)
{
	while (!call_returned) {
		trigger_wakeup();
		usleep(POLL_INTERVAL_US);
	}
	return unused;
}

static void test_getrandom(void)
{
	start_thread(trigger_wakeups_until_return);
	expect_count(getrandom(map_pages(COPY_SIZE / PAGE_BYTES), COPY_SIZE, 0), COPY_SIZE);
}

static void test_dev_zero(void)
{
	const struct iovec vector = { map_pages(COPY_SIZE / PAGE_BYTES), COPY_SIZE };

	start_thread(trigger_wakeups_until_return);
	expect_count(preadv(open("/dev/zero", O_RDONLY), &vector, 1, 0), COPY_SIZE);
}

static void test_copy_file_range(void)
{
	int input = create_data_file(COPY_SIZE), output = create_data_file(0);

	start_thread(trigger_wakeups_until_return);
	expect_count(copy_file_range(input, NULL, output, NULL, COPY_SIZE, 0), COPY_SIZE);
	CHECK(pread(output, received, DATA_SIZE, COPY_SIZE - DATA_SIZE) == DATA_SIZE);
	CHECK(memcmp(sent, received, DATA_SIZE) == 0);
}

static void *echo_forever(void *unused)
{
	static uint8_t buffer[PAGE_BYTES];

	for (ssize_t count; (count = read(fds[1], buffer, sizeof(buffer))) > 0;)
		CHECK(write(fds[1], buffer, (size_t)count) == count);
	return unused;
}

/* Wakeups arrive at arbitrary points of each call and of its restart. */
static void test_random_sizes(void)
{
	uint64_t seed = 1;
	pthread_t echo_thread;

	open_unix_pair(fds, SOCK_STREAM);
	CHECK(!pthread_create(&echo_thread, NULL, echo_forever, NULL));
	start_thread(trigger_wakeups_until_return);
	for (int round = 0; round < ECHO_ROUNDS; round++) {
		size_t size = 1 + random_next(&seed) % MAX_ECHO_SIZE;

		CHECK(write(fds[0], sent + round, size) == (ssize_t)size);
		CHECK(recv(fds[0], received, size, MSG_WAITALL) == (ssize_t)size);
		CHECK(memcmp(sent + round, received, size) == 0);
	}
	expect_count(recv(fds[0], received, 1, MSG_DONTWAIT), -1);
}

#define TEST(name)                 \
	{                          \
#name, test_##name \
	}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		TEST(pipe_write),
		TEST(pipe_pwritev2),
		TEST(terminal_write),
		TEST(tcp_writev),
		TEST(unix_sendmsg),
		TEST(stream_sendmmsg),
		TEST(datagram_sendmmsg),
		TEST(sendfile),
		TEST(splice),
		TEST(vmsplice),
		TEST(tee),
		TEST(waitall),
		TEST(waitall_peek),
		TEST(waitall_end_of_file),
		TEST(waitall_reset),
		TEST(write_reset),
		TEST(waitall_rights),
		TEST(lowat),
		TEST(terminal_vmin),
		TEST(recvmmsg),
		TEST(splice_before_timeout),
		TEST(epoll_wait),
		TEST(io_getevents),
		TEST(handler_ends_transfer),
		TEST(handler_ends_timeout),
		TEST(getrandom),
		TEST(dev_zero),
		TEST(copy_file_range),
		TEST(random_sizes),
	};

	random_fill(sent, sizeof(sent), 1);
	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
