/* SPDX-License-Identifier: MIT */
#include "coroutine.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <time.h>
#include <ucontext.h>

enum {
	COROUTINE_STACK_SIZE = 256 << 10
};

struct coroutine {
	TAILQ_ENTRY(coroutine) link;
	ucontext_t context;
	void (*function)(void *argument);
	void *argument;

	/* While it waits. */
	bool (*condition)(const void *argument);
	const void *condition_argument;
	int64_t deadline_ms;
};

TAILQ_HEAD(coroutine_list, coroutine);

static struct coroutine_list idle = TAILQ_HEAD_INITIALIZER(idle);
static struct coroutine_list waiting = TAILQ_HEAD_INITIALIZER(waiting);
static struct coroutine *current;
static ucontext_t event_loop_context;
static int wakeup_fd;
static _Thread_local bool is_tracer;

static int64_t get_time_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void run_functions(void)
{
	for (;;) {
		current->function(current->argument);
		TAILQ_INSERT_HEAD(&idle, current, link);
		swapcontext(&current->context, &event_loop_context);
	}
}

bool coroutine_reserve(void)
{
	if (!TAILQ_EMPTY(&idle))
		return true;
	char *stack = mmap(NULL, COROUTINE_STACK_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
	if (stack == MAP_FAILED)
		return false;
	mprotect(stack, sandbox.page_size, PROT_NONE);

	struct coroutine *coroutine = allocate_or_exit(sizeof(*coroutine));
	getcontext(&coroutine->context);
	coroutine->context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = COROUTINE_STACK_SIZE };
	makecontext(&coroutine->context, run_functions, 0);
	TAILQ_INSERT_HEAD(&idle, coroutine, link);
	return true;
}

int coroutines_init(void)
{
	is_tracer = true;
	check_or_exit(coroutine_reserve() ? 0 : -1, "allocate a coroutine stack");
	wakeup_fd = check_or_exit(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd");
	return wakeup_fd;
}

static void switch_to(struct coroutine *coroutine, struct coroutine_list *list)
{
	TAILQ_REMOVE(list, coroutine, link);
	current = coroutine;
	swapcontext(&event_loop_context, &coroutine->context);
}

void coroutine_start(void (*function)(void *argument), void *argument)
{
	struct coroutine *coroutine = TAILQ_FIRST(&idle);

	coroutine->function = function;
	coroutine->argument = argument;
	switch_to(coroutine, &idle);
}

bool coroutines_resume(void)
{
	struct coroutine *coroutine;

	TAILQ_FOREACH(coroutine, &waiting, link) {
		if (coroutine->condition(coroutine->condition_argument) ||
		    (coroutine->deadline_ms && get_time_ms() >= coroutine->deadline_ms)) {
			switch_to(coroutine, &waiting);
			return true;
		}
	}
	return false;
}

int coroutines_limit_timeout(int timeout_ms)
{
	const struct coroutine *coroutine;

	TAILQ_FOREACH(coroutine, &waiting, link) {
		if (!coroutine->deadline_ms)
			continue;
		int64_t remaining_ms = coroutine->deadline_ms - get_time_ms();
		if (timeout_ms == NO_TIMEOUT || remaining_ms < timeout_ms)
			timeout_ms = (int)MAX(remaining_ms, 0);
	}
	return timeout_ms;
}

bool has_waiting_coroutines(void)
{
	return !TAILQ_EMPTY(&waiting);
}

void wake_event_loop(void)
{
	eventfd_write(wakeup_fd, 1);
}

bool is_tracer_thread(void)
{
	return is_tracer;
}

bool coroutine_wait_until(bool (*condition)(const void *argument), const void *argument,
			  int timeout_ms)
{
	if (condition(argument))
		return true;
	current->condition = condition;
	current->condition_argument = argument;
	current->deadline_ms = timeout_ms == NO_TIMEOUT ? 0 : get_time_ms() + timeout_ms;
	TAILQ_INSERT_TAIL(&waiting, current, link);
	swapcontext(&current->context, &event_loop_context);
	return condition(argument);
}

static void run_offloaded_call(void *argument)
{
	struct offloaded_call *call = argument;

	call->function(call->argument);
	call->is_running = false;
	wake_event_loop();
}

static bool is_offloaded_call_done(const void *call)
{
	return !((const struct offloaded_call *)call)->is_running;
}

void coroutine_start_offload(struct offloaded_call *call)
{
	call->is_running = true;
	if (!try_spawn_worker(run_offloaded_call, call))
		run_offloaded_call(call);
}

void coroutine_finish_offload(const struct offloaded_call *call)
{
	coroutine_wait_until(is_offloaded_call_done, call, NO_TIMEOUT);
}

void coroutine_offload(void (*function)(void *argument), void *argument)
{
	struct offloaded_call call = { .function = function, .argument = argument };

	coroutine_start_offload(&call);
	coroutine_finish_offload(&call);
}
