/* SPDX-License-Identifier: MIT */
/*
 * Runs the shipped archive, with the C library's own allocator, under rdmaproxy_seccomp_allow() and
 * nothing more but exit_group(). A sanitizer would need rules of its own, so this has none.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdmaproxy/seccomp.h>

#include "support/scenario.h"

static char root[FIXTURE_PATH_SIZE];

static void report_syscall(int signal, siginfo_t *info, void *context)
{
	char line[64];
	int length =
		snprintf(line, sizeof(line), "# system call %d has no rule\n", info->si_syscall);

	/* Not stdio, which would make calls of its own. */
	(void)context;
	(void)!write(STDERR_FILENO, line, length);
	_exit(signal);
}

static void load_filter(void)
{
	struct sigaction action = { .sa_sigaction = report_syscall, .sa_flags = SA_SIGINFO };
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);

	if (sigaction(SIGSYS, &action, NULL) < 0 || !filter ||
	    rdmaproxy_seccomp_allow(filter) < 0 ||
	    seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit_group), 0) < 0 ||
	    seccomp_load(filter) < 0)
		errx(EXIT_FAILURE, "cannot load the filter");
}

static struct guest *start_guest(struct guest *guest, enum fixture_index device)
{
	const char *names[] = { fixture_devices[device].name, NULL };

	if (guest_start(guest, fixture_take_snapshot(root, names)) < 0)
		errx(EXIT_FAILURE, "%s", guest->reason.text);
	return guest;
}

static void run_scenarios(void)
{
	struct verbs_scenario scenarios[2 * FIXTURE_DEVICES];

	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		enum fixture_index device = i / 2 == RXE1 ? RXE0 : i / 2;

		scenarios[i] = (struct verbs_scenario){ .guest = guest_new(),
							.device = device,
							.transport = i % TRANSPORT_COUNT,
							.ends_by_revocation = i % 2 };
		scenario_prepare(scenarios[i].guest);
		start_guest(scenarios[i].guest, device);
	}
	load_filter();
	for (size_t i = 0; i < ARRAY_SIZE(scenarios); i++) {
		scenario_run(&scenarios[i]);
		if (scenarios[i].error)
			errx(EXIT_FAILURE, "%s gave errno %d", scenarios[i].failed_step,
			     -scenarios[i].error);
		guest_free(scenarios[i].guest);
	}
}

static void use_real_nodes(void)
{
	scenario_run_on_real_nodes(root, load_filter);
}

static int compare_bytes(const void *first, const void *second)
{
	return memcmp(first, second, 1);
}

/* As a dump of SRQs does. glibc's qsort() calls sysinfo() only once, so no large sort comes before.
 */
static void sort_large_array(void)
{
	static uint8_t bytes[PAGE];

	load_filter();
	qsort(bytes, sizeof(bytes), 1, compare_bytes);
}

static void create_socket(void)
{
	load_filter();
	socket(AF_UNIX, SOCK_STREAM, 0);
}

static void call_other_ioctl(void)
{
	load_filter();
	ioctl(-1, FIONREAD, NULL);
}

static void map_executable(void)
{
	load_filter();
	if (mmap(NULL, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
		_exit(EXIT_FAILURE);
}

static bool run_in_child(const char *name, void (*run)(void), int expected)
{
	pid_t child = fork();
	int status = -1;

	if (child == 0) {
		if (expected == SIGSYS)
			close(STDERR_FILENO);
		run();
		_exit(EXIT_SUCCESS);
	}
	waitpid(child, &status, 0);

	bool passed = WIFEXITED(status) && WEXITSTATUS(status) == expected;

	dprintf(STDOUT_FILENO, "%s - seccomp:%s\n", passed ? "ok" : "not ok", name);
	return passed;
}

int main(void)
{
	bool passed = true;

	fixture_create(root);
	passed &= run_in_child("the_rules_allow_every_verb", run_scenarios, EXIT_SUCCESS);
	passed &= run_in_child("the_rules_allow_the_calls_on_real_nodes", use_real_nodes,
			       EXIT_SUCCESS);
	passed &= run_in_child("the_rules_allow_a_large_sort", sort_large_array, EXIT_SUCCESS);
	passed &= run_in_child("the_rules_allow_no_socket", create_socket, SIGSYS);
	passed &= run_in_child("the_rules_allow_no_other_ioctl", call_other_ioctl, SIGSYS);
	passed &= run_in_child("the_rules_allow_no_executable_mapping", map_executable, SIGSYS);
	fixture_remove(root);
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
