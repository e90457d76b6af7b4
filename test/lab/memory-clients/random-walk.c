/* SPDX-License-Identifier: MIT */
/*
 * usage: random-walk [--fail-call INDEX] STEPS SEED...
 * For each seed, runs random actions (verbs, memory calls and writes) on one small arena, and
 * prints each result and the pages after it. A native and a sandboxed run must print the same.
 *
 * Some actions run while an asynchronous read of their range is in flight, which needs blocking-fs.
 * Some run under a tight resource limit. With --fail-call, faulty-sandbox also fails the INDEXth
 * system call that it injects for each action, counting from 1. An action may fail for either
 * reason, but must then have changed nothing. It is repeated without the limit or fault, and only
 * that result is printed.
 */
#include "async-read.h"
#include "fault-control.h"
#include "walk-actions.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	NO_RESOURCE = -1,
	/* The mini-sandbox delays a registration until the read completes. */
	READ_TIMEOUT_MS = 150,
	READ_FREQUENCY = 6,  /* one step in this many */
	LIMIT_FREQUENCY = 6, /* likewise */
	MARKER = '#',
};

/* The arena's and the MRs' content, and which pages of the arena each writable MR reaches. */
struct memory_state {
	char arena[ARENA_PAGES];
	struct {
		char pages[MAX_RANGE_PAGES];
		char arena_after_write[ARENA_PAGES];
	} mrs[SLOT_COUNT];
};

static uint32_t failed_call_index;
static int control_fd = -1, probe_pipe[2];

/* Gets each page's first byte, or '-' if it is unreadable: write() gives EFAULT, not a signal. */
static void sample_arena(char bytes[ARENA_PAGES])
{
	for (size_t page = 0; page < ARENA_PAGES; page++)
		if (write(probe_pipe[1], ARENA + page * PAGE_BYTES, 1) != 1)
			CHECK(errno == EFAULT && write(probe_pipe[1], "-", 1) == 1);
	CHECK(read(probe_pipe[0], bytes, ARENA_PAGES) == ARENA_PAGES);
}

static void get_memory_state(struct memory_state *state)
{
	static char content[MAX_RANGE_PAGES * PAGE_BYTES], markers[sizeof(content)];
	struct nic *nic = get_loopback_nic();

	memset(state, 0, sizeof(*state));
	memset(markers, MARKER, sizeof(markers));
	sample_arena(state->arena);
	for (size_t i = 0; i < SLOT_COUNT; i++) {
		const struct ibv_mr *mr = slots[i].mr;

		if (!mr)
			continue;
		CHECK(!dma_read(nic, mr->rkey, (uintptr_t)mr->addr, content, mr->length));
		for (size_t page = 0; page < mr->length / PAGE_BYTES; page++)
			state->mrs[i].pages[page] = content[page * PAGE_BYTES];
		if (!slots[i].is_writable)
			continue;
		CHECK(!dma_write(nic, mr->rkey, (uintptr_t)mr->addr, markers, mr->length));
		sample_arena(state->mrs[i].arena_after_write);
		CHECK(!dma_write(nic, mr->rkey, (uintptr_t)mr->addr, content, mr->length));
	}
}

static void exclude_range(struct memory_state *state, const struct step *step)
{
	memset(&state->arena[step->first_page], 0, step->page_count);
	for (size_t i = 0; i < SLOT_COUNT; i++)
		memset(&state->mrs[i].arena_after_write[step->first_page], 0, step->page_count);
}

static void set_fault_countdown(uint32_t countdown)
{
	const struct fault_control control = { countdown };

	CHECK(control_fd < 0 ||
	      pwrite(control_fd, &control, sizeof(control), 0) == sizeof(control));
}

/* Returns a limit that leaves `headroom` pages or descriptors of `resource`. */
static rlim_t get_tight_limit(int resource, uint32_t headroom)
{
	switch (resource) {
	case RLIMIT_AS:
		return get_status_bytes("VmSize:") + headroom * PAGE_BYTES;
	case RLIMIT_DATA:
		return get_status_bytes("VmData:") + headroom * PAGE_BYTES;
	case RLIMIT_MEMLOCK:
		return get_status_bytes("VmLck:") + headroom * PAGE_BYTES;
	default:
		return count_open_fds() + headroom / 4;
	}
}

/* Makes the first attempt at an action, with the fault and, unless NO_RESOURCE, a tight limit. */
static int try_action(const struct action *action, struct step *step, int resource,
		      uint32_t headroom)
{
	rlim_t original_limit = 0;

	if (resource != NO_RESOURCE) {
		const rlim_t limit = get_tight_limit(resource, headroom);

		/* The limit must not admit a call that the original limit would refuse. */
		original_limit = set_soft_limit(resource, limit);
		if (original_limit < limit)
			set_soft_limit(resource, original_limit);
	}
	set_fault_countdown(failed_call_index);
	const int error = action->run(step);
	set_fault_countdown(0);
	if (resource != NO_RESOURCE)
		set_soft_limit(resource, original_limit);
	return error;
}

static int run_with_failures(const struct action *action, struct step *step, int resource,
			     uint32_t headroom)
{
	const struct step original_step = *step;
	struct memory_state before, after;

	get_memory_state(&before);
	const int first_error = try_action(action, step, resource, headroom);
	if (!first_error)
		return 0;
	get_memory_state(&after);
	if (action->can_apply_partly) {
		exclude_range(&before, step);
		exclude_range(&after, step);
	}
	*step = original_step;
	const int error = action->run(step);
	/* An error that recurs is Linux's own, and the transcript covers its effects. */
	if (error != first_error && memcmp(&before, &after, sizeof(before)) != 0)
		printf("%s failed with %s, but changed memory\n", action->name,
		       get_error_name(first_error));
	return error;
}

static int run_during_read(const struct action *action, struct step *step)
{
	const size_t first_page = step->first_page + draw_number(step, step->page_count);
	const size_t page_count = first_page + 1 < ARENA_PAGES ? 1 + draw_number(step, 2) : 1;

	step->has_read_in_flight = true;
	start_async_read(ARENA + first_page * PAGE_BYTES, page_count * PAGE_BYTES,
			 (char)(step->letter - 'a' + 'A'), READ_TIMEOUT_MS);
	const int error = action->run(step);
	printf("asynchronous read of pages %zu+%zu: %ld\n", first_page, page_count,
	       finish_async_read());
	return error;
}

static int run_action(const struct action *action, struct step *step)
{
	const bool has_read = draw_number(step, READ_FREQUENCY) == 0 && !action->writes_pages;
	const uint32_t headroom = draw_number(step, 8);
	int resource = DRAW_ONE_OF(step, RLIMIT_AS, RLIMIT_DATA, RLIMIT_MEMLOCK, RLIMIT_NOFILE);

	if (draw_number(step, LIMIT_FREQUENCY) != 0)
		resource = NO_RESOURCE;
	if (action->prepare)
		action->prepare(step);
	if (has_read)
		return run_during_read(action, step);
	if (action->writes_pages || (resource == NO_RESOURCE && !failed_call_index))
		return action->run(step);
	return run_with_failures(action, step, resource, headroom);
}

static void run_step(unsigned long index, uint64_t seed)
{
	struct step step = { .random_state = seed, .letter = (char)('a' + index % 26) };
	const struct action *action = draw_action(&step);

	step.slot = &slots[draw_number(&step, SLOT_COUNT)];
	step.page_count = 1 + draw_number(&step, MAX_RANGE_PAGES);
	step.first_page = draw_number(&step, ARENA_PAGES - step.page_count + 1);
	step.start = ARENA + step.first_page * PAGE_BYTES;
	step.length = step.page_count * PAGE_BYTES;
	const int error = run_action(action, &step);
	printf("%lu %s %d, slot %td, pages %zu+%zu, ", index, action->name, step.choice,
	       step.slot - slots, step.first_page, step.page_count);
	print_pages(get_error_name(error), ARENA, ARENA_PAGES, step.slot->mr);
}

static _Noreturn void run_walk(const char *seed, unsigned long step_count)
{
	uint64_t random_state = strtoull(seed, NULL, 0);

	printf("== seed %s\n", seed);
	CHECK(!pipe(probe_pipe));
	if (failed_call_index) {
		control_fd = open(FAULT_CONTROL_FILE, O_WRONLY);
		CHECK(control_fd >= 0);
	}
	get_loopback_nic();
	init_arena();
	for (unsigned long index = 0; index < step_count; index++)
		run_step(index, random_next(&random_state));
	exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	failed_call_index = parse_number_option(&argc, &argv, "--fail-call", 0);
	CHECK(argc > 2);
	for (int i = 2; i < argc; i++) {
		const pid_t child = fork();

		if (child == 0)
			run_walk(argv[i], strtoul(argv[1], NULL, 0));
		CHECK(wait_for_child(child) == 0);
	}
	return EXIT_SUCCESS;
}
