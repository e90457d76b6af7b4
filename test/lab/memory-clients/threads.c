/* SPDX-License-Identifier: MIT */
/* Registers memory while other threads write to it, block on it, fork or register it too. */
#include "../clients/pages.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	THREAD_COUNT = 3,
	ROUND_COUNT = 24,
	STACK_PAGES = 64,
	TIMEOUT_SECONDS = 100, /* expires only if a wake-up is lost */
};

static atomic_bool should_stop;
static uint8_t *arena;

static void start_threads(pthread_t *threads, void *(*thread_function)(void *))
{
	for (uintptr_t i = 0; i < THREAD_COUNT; i++)
		CHECK(!pthread_create(&threads[i], NULL, thread_function, (void *)i));
}

static void join_threads(const pthread_t *threads)
{
	should_stop = true;
	for (int i = 0; i < THREAD_COUNT; i++)
		CHECK(!pthread_join(threads[i], NULL));
}

/* Registers one more page of the arena at a time, while the threads run. */
static void register_concurrently(void *(*thread_function)(void *))
{
	pthread_t threads[THREAD_COUNT];

	arena = map_pages(ROUND_COUNT);
	get_loopback_nic();
	start_threads(threads, thread_function);
	for (int round = 0; round < ROUND_COUNT; round++) {
		struct ibv_mr *mr = register_pages(arena + round * PAGE_BYTES, 1);

		if (round % 2)
			deregister_mr(mr);
	}
	join_threads(threads);
	puts("no write was lost");
}

static void *increment_in_every_page(void *index)
{
	for (uint64_t count = 0; !should_stop; count++) {
		for (int page = 0; page < ROUND_COUNT; page++) {
			volatile uint64_t *counters = (uint64_t *)(arena + page * PAGE_BYTES);

			CHECK(counters[(uintptr_t)index]++ == count);
		}
	}
	return NULL;
}

static void *read_into_every_page(void *index)
{
	int pipe_fds[2];

	CHECK(!pipe(pipe_fds));
	for (uint64_t count = 0; !should_stop; count++) {
		uint64_t *counter =
			(uint64_t *)(arena + count % ROUND_COUNT * PAGE_BYTES) + (uintptr_t)index;

		CHECK(write(pipe_fds[1], &count, sizeof(count)) == sizeof(count));
		CHECK(read(pipe_fds[0], counter, sizeof(count)) == sizeof(count) &&
		      *counter == count);
	}
	return NULL;
}

static void *fork_and_overwrite(void *index)
{
	volatile uint8_t *own_byte = arena + (uintptr_t)index;

	do {
		pid_t child = fork();

		if (child == 0) {
			memset(arena, 'C', ROUND_COUNT * PAGE_BYTES);
			_exit(EXIT_SUCCESS);
		}
		CHECK(wait_for_child(child) == 0);
		for (int page = 0; page < ROUND_COUNT; page++)
			CHECK(own_byte[page * PAGE_BYTES] == 0);
	} while (!should_stop);
	return NULL;
}

static void *register_and_transfer(void *index)
{
	struct nic nic;

	nic_open_loopback(&nic);
	for (uint64_t round = 0; round < ROUND_COUNT; round++) {
		uint64_t *word = (uint64_t *)(arena + round * PAGE_BYTES) + (uintptr_t)index;
		struct ibv_mr *mr = ibv_reg_mr(nic.pd, word, sizeof(*word), ACCESS_READ_WRITE);
		uint8_t *scratch = map_pages(1);

		CHECK(mr && !dma_write(&nic, mr->rkey, (uintptr_t)word, &round, sizeof(round)));
		CHECK(*word == round && !munmap(scratch, PAGE_BYTES));
		deregister_mr(mr);
	}
	nic_close(&nic);
	return NULL;
}

static void test_writers(void)
{
	register_concurrently(increment_in_every_page);
}

static void test_kernel_writers(void)
{
	register_concurrently(read_into_every_page);
}

static void test_forks(void)
{
	register_concurrently(fork_and_overwrite);
}

static void test_registrations(void)
{
	register_concurrently(register_and_transfer);
}

/* What the waiters block on, in the page that is registered. */
static struct {
	int pipe[2], sockets[2], semaphore;
	uint32_t private_word, shared_word;
	pthread_mutex_t mutex;
	pthread_t joined;
	char received;
} * wait_objects;

static const struct timespec timeout = { .tv_sec = TIMEOUT_SECONDS };

static long block_in_read(void)
{
	return read(wait_objects->pipe[0], &wait_objects->received, 1);
}

static long block_in_poll(void)
{
	return poll(&(struct pollfd){ wait_objects->sockets[1], POLLIN, 0 }, 1,
		    TIMEOUT_SECONDS * 1000);
}

static long block_in_epoll_wait(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0);

	CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, wait_objects->sockets[1], &event));
	return epoll_wait(epoll, &event, 1, TIMEOUT_SECONDS * 1000);
}

static long block_in_timed_recv(void)
{
	const struct timeval socket_timeout = { .tv_sec = TIMEOUT_SECONDS };
	char bytes[2];

	CHECK(!setsockopt(wait_objects->sockets[0], SOL_SOCKET, SO_RCVTIMEO, &socket_timeout,
			  sizeof(socket_timeout)));
	return recv(wait_objects->sockets[0], bytes, sizeof(bytes), 0);
}

static long block_in_sigtimedwait(void)
{
	sigset_t signal_set;

	sigemptyset(&signal_set);
	sigaddset(&signal_set, SIGUSR1);
	return sigtimedwait(&signal_set, NULL, &timeout);
}

static long block_in_semop(void)
{
	return semtimedop(wait_objects->semaphore, &(struct sembuf){ .sem_op = -1 }, 1, &timeout);
}

/* EAGAIN means that the word had already changed. */
static long wait_for_word(uint32_t *word, int operation)
{
	long result = syscall(SYS_futex, word, operation, 0, &timeout);

	return result < 0 && errno == EAGAIN ? 0 : result;
}

static long block_in_private_futex(void)
{
	return wait_for_word(&wait_objects->private_word, FUTEX_WAIT_PRIVATE);
}

static long block_in_shared_futex(void)
{
	return wait_for_word(&wait_objects->shared_word, FUTEX_WAIT);
}

static long block_in_pthread_join(void)
{
	struct timespec deadline = { .tv_sec = time(NULL) + TIMEOUT_SECONDS };

	return pthread_timedjoin_np(wait_objects->joined, NULL, &deadline);
}

static void *wait_for_mutex(void *unused)
{
	CHECK(!pthread_mutex_lock(&wait_objects->mutex));
	return unused;
}

static struct waiter {
	const char *name;
	long (*call)(void);
	pthread_t thread;
	_Atomic pid_t tid;
	long result;
	int error;
} waiters[] = {
	{ .name = "read", .call = block_in_read },
	{ .name = "poll", .call = block_in_poll },
	{ .name = "epoll_wait", .call = block_in_epoll_wait },
	{ .name = "recv with a timeout", .call = block_in_timed_recv },
	{ .name = "sigtimedwait", .call = block_in_sigtimedwait },
	{ .name = "semtimedop", .call = block_in_semop },
	{ .name = "private futex", .call = block_in_private_futex },
	{ .name = "shared futex", .call = block_in_shared_futex },
	{ .name = "pthread_join", .call = block_in_pthread_join },
};

static void *run_waiter(void *argument)
{
	struct waiter *waiter = argument;

	waiter->tid = gettid();
	waiter->result = waiter->call();
	waiter->error = waiter->result < 0 ? errno : 0;
	return NULL;
}

static bool is_blocked(pid_t thread)
{
	char path[64], state = 0;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", thread);
	FILE *file = fopen(path, "r");
	CHECK(file && fscanf(file, "%*d %*s %c", &state) == 1 && !fclose(file));
	return state == 'S';
}

static void start_waiters(void *joined_stack)
{
	pthread_attr_t attributes;
	sigset_t all_signals;

	CHECK(!sigfillset(&all_signals) && !sigdelset(&all_signals, SIGTERM) &&
	      !sigprocmask(SIG_BLOCK, &all_signals, NULL));
	CHECK(!pipe(wait_objects->pipe) &&
	      !socketpair(AF_UNIX, SOCK_STREAM, 0, wait_objects->sockets));
	wait_objects->semaphore = semget(IPC_PRIVATE, 1, 0600);
	CHECK(!pthread_mutex_init(&wait_objects->mutex, NULL) &&
	      !pthread_mutex_lock(&wait_objects->mutex));
	/* The word that pthread_join waits on is at the top of the joined thread's stack. */
	CHECK(!pthread_attr_init(&attributes));
	CHECK(!pthread_attr_setstack(&attributes, joined_stack, STACK_PAGES * PAGE_BYTES));
	CHECK(!pthread_create(&wait_objects->joined, &attributes, wait_for_mutex, NULL));
	for (struct waiter *waiter = waiters; waiter < waiters + ARRAY_SIZE(waiters); waiter++) {
		CHECK(!pthread_create(&waiter->thread, NULL, run_waiter, waiter));
		while (!waiter->tid || !is_blocked(waiter->tid))
			usleep(1000);
	}
}

static void wake_and_report(void)
{
	CHECK(write(wait_objects->pipe[1], "x", 1) == 1);
	CHECK(write(wait_objects->sockets[0], "x", 1) == 1 &&
	      write(wait_objects->sockets[1], "xy", 2) == 2);
	CHECK(!kill(getpid(), SIGUSR1));
	CHECK(!semop(wait_objects->semaphore, &(struct sembuf){ .sem_op = 1 }, 1));
	wait_objects->private_word = wait_objects->shared_word = 1;
	syscall(SYS_futex, &wait_objects->private_word, FUTEX_WAKE_PRIVATE, 1);
	syscall(SYS_futex, &wait_objects->shared_word, FUTEX_WAKE, 1);
	CHECK(!pthread_mutex_unlock(&wait_objects->mutex));
	for (struct waiter *waiter = waiters; waiter < waiters + ARRAY_SIZE(waiters); waiter++) {
		CHECK(!pthread_join(waiter->thread, NULL));
		printf("%s: %ld, %s\n", waiter->name, waiter->result,
		       get_error_name(waiter->error));
	}
	CHECK(wait_objects->received == 'x' && !semctl(wait_objects->semaphore, 0, IPC_RMID));
}

static void test_blocked_during_registration(void)
{
	uint8_t *pages = map_pages(STACK_PAGES + 1);

	wait_objects = (void *)(pages + STACK_PAGES * PAGE_BYTES);
	start_waiters(pages);
	register_pages(pages, STACK_PAGES + 1);
	wake_and_report();
}

static void test_blocked_during_deregistration(void)
{
	uint8_t *pages = map_pages(STACK_PAGES + 1);
	struct ibv_mr *mr = register_pages(pages, STACK_PAGES + 1);

	wait_objects = (void *)(pages + STACK_PAGES * PAGE_BYTES);
	start_waiters(pages);
	deregister_mr(mr);
	pid_t child = fork();
	if (child == 0)
		_exit(EXIT_SUCCESS);
	CHECK(wait_for_child(child) == 0);
	wake_and_report();
}

static void *open_files(void *unused)
{
	while (!should_stop)
		close(open("/dev/null", O_RDONLY));
	return unused;
}

static void test_shared_mappings_during_opens(void)
{
	pthread_t threads[THREAD_COUNT];

	start_threads(threads, open_files);
	for (int round = 0; round < 4 * ROUND_COUNT; round++)
		munmap(map_pages_at(NULL, 1, PROT_RW, MAP_SHARED_ANON, -1), PAGE_BYTES);
	join_threads(threads);
	puts("every mmap succeeded");
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "writers", test_writers },
		{ "kernel-writers", test_kernel_writers },
		{ "forks", test_forks },
		{ "registrations", test_registrations },
		{ "shared-mappings-during-opens", test_shared_mappings_during_opens },
		{ "blocked-during-registration", test_blocked_during_registration },
		{ "blocked-during-deregistration", test_blocked_during_deregistration },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
