/* SPDX-License-Identifier: MIT */
/* Runs the tests, and prints a result line for each, with its stderr if it fails. */
#include "sim_tests.h"

#include "fuzz_targets.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	RAM_SIZE = 64 << 20,
	TIMEOUT_SECONDS = 300,
	RANDOM_INPUT_COUNT = 300,
	RANDOM_INPUT_SIZE = 400
};

static char log_text[1 << 16];

static const char *read_log(int fd)
{
	const off_t start = lseek(fd, 0, SEEK_END) - (off_t)sizeof(log_text) + 1;
	const ssize_t length = pread(fd, log_text, sizeof(log_text) - 1, start < 0 ? 0 : start);

	log_text[length < 0 ? 0 : length] = '\0';
	return log_text;
}

void require_log(const char *text)
{
	REQUIRE(strstr(read_log(STDERR_FILENO), text));
}

int finish_backend(void)
{
	if (sim.vmm.ram) {
		vmm_disconnect(&sim.vmm);
		sim.vmm.ram = NULL;
	}
	require_no_resources(&sim.vmm.final_usage);
	return sim.vmm.backend_result;
}

static void run_random_inputs(void (*target)(const uint8_t *data, size_t size))
{
	unsigned short seed[3] = { 1, 2, 3 };
	uint8_t input[RANDOM_INPUT_SIZE];

	for (size_t i = 0; i < RANDOM_INPUT_COUNT; i++) {
		for (size_t j = 0; j < sizeof(input); j++)
			input[j] = nrand48(seed) % 3 ? nrand48(seed) : 0;
		target(input, nrand48(seed) % sizeof(input));
	}
}

static void test_queue_target(void)
{
	run_random_inputs(fuzz_queue);
}

static void test_message_target(void)
{
	run_random_inputs(fuzz_messages);
}

static const struct sim_test fuzz_tests[] = {
	{ "the virtqueue fuzz target passes on seeded random input", test_queue_target },
	{ "the vhost-user fuzz target passes on seeded random input", test_message_target },
	{ NULL, NULL },
};

static bool run_test(const struct sim_test *test)
{
	const int log_fd = memfd_create("log", MFD_CLOEXEC);
	const pid_t child = fork();
	int status;

	if (child == 0) {
		dup2(log_fd, STDERR_FILENO);
		alarm(TIMEOUT_SECONDS);
		sim.vmm = (struct sim_vmm){ .snapshot = sim_get_snapshot(), .ram_size = RAM_SIZE };
		sim.run_size = SIM_PAGE_SIZE;
		test->run();
		finish_backend();
		exit(EXIT_SUCCESS);
	}
	REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
	printf("%s - %s\n%s", status ? "not ok" : "ok", test->title,
	       status ? read_log(log_fd) : "");
	fflush(stdout);
	close(log_fd);
	return status == 0;
}

int main(void)
{
	const struct sim_test *const lists[] = { call_tests, lifecycle_tests, invalid_input_tests,
						 fuzz_tests, NULL };
	bool has_passed = true;

	sim_get_snapshot();
	for (size_t i = 0; lists[i]; i++)
		for (const struct sim_test *test = lists[i]; test->title; test++)
			has_passed &= run_test(test);
	return has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
