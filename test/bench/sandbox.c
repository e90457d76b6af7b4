/* SPDX-License-Identifier: MIT */
/* The mini-sandbox on the stub host, against native runs. sandbox_guest.c does the timing. */
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

/* The other two programs are in this program's directory. */
static void get_sibling_path(char path[PATH_MAX], const char *name)
{
	char *slash;

	CHECK(realpath("/proc/self/exe", path) && (slash = strrchr(path, '/')));
	snprintf(slash, PATH_MAX - (slash - path), "/%s", name);
}

/* Returns the time that the guest printed. */
static double run_guest(const char *task, bool is_sandboxed)
{
	char sandbox[PATH_MAX], guest[PATH_MAX], output[32] = "";
	const char *devices = strstr(task, "during:") ? "rxe0,mlx5_0" : "rxe0";
	const char *command[] = { sandbox, "--sysfs", embedder.sysfs, "--device", devices,
				  "--",    guest,     task,           NULL };
	const char **argv = is_sandboxed ? command : command + 6;
	posix_spawn_file_actions_t actions;
	int output_pipe[2], status;
	pid_t pid;

	get_sibling_path(sandbox, "mini-sandbox");
	get_sibling_path(guest, "guest");
	CHECK(pipe2(output_pipe, O_CLOEXEC) == 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output_pipe[1], STDOUT_FILENO);
	CHECK(posix_spawn(&pid, argv[0], &actions, NULL, (char **)argv, environ) == 0);
	posix_spawn_file_actions_destroy(&actions);
	close(output_pipe[1]);
	CHECK(waitpid(pid, &status, 0) == pid && status == 0);
	CHECK(read(output_pipe[0], output, sizeof(output) - 1) > 0);
	close(output_pipe[0]);
	return strtod(output, NULL);
}

static double time_startup(bool is_sandboxed)
{
	const double before = get_time_ns();

	run_guest("nothing", is_sandboxed);
	return get_time_ns() - before;
}

/* Runs a sandboxed task with a stub host whose REG_MR faults the pages in, as the kernel's does. */
static double run_with_page_walk(const char *task)
{
	CHECK(setenv("BENCH_WALK_PAGES", "1", 1) == 0);
	const double time = run_guest(task, true);
	CHECK(unsetenv("BENCH_WALK_PAGES") == 0);
	return time;
}

/* clang-format off */
DEFINE_TIMER(time_verb, run_guest("verb", true))
DEFINE_TIMER(time_write, run_guest("write", true))
DEFINE_TIMER(time_doorbell, run_guest("doorbell", true))
DEFINE_TIMER(time_notification, run_guest("notification", false))
DEFINE_TIMER(time_first_mr, run_guest("200x1", true))
DEFINE_TIMER(time_repeated_mr, run_guest("repeated-mr", true))
DEFINE_TIMER(time_20k_mrs, run_guest("20000x1", true))
DEFINE_TIMER(time_2k_mrs, run_guest("2000x1", true))
DEFINE_TIMER(time_1g_mr, run_guest("1x262144", true))
DEFINE_TIMER(time_100m_mr, run_guest("1x26214", true))
DEFINE_TIMER(time_touched_mr, run_with_page_walk("sandboxed:register"))
DEFINE_TIMER(time_memfd_copy, run_guest("memfd-copy", false))
DEFINE_TIMER(time_untouched_mr, run_with_page_walk("sandboxed:register-untouched"))
DEFINE_TIMER(time_page_walk, run_guest("page-walk", false))
DEFINE_TIMER(time_sandboxed_fork, run_guest("sandboxed:fork", true) - run_guest("ptrace-stop", false))
DEFINE_TIMER(time_native_fork, run_guest("native:fork", false))
DEFINE_TIMER(time_sandboxed_dofork, run_guest("sandboxed:dofork", true))
DEFINE_TIMER(time_native_dofork, run_guest("native:dofork", false))
DEFINE_TIMER(time_during_touched_mr, run_with_page_walk("during:register"))
DEFINE_TIMER(time_during_untouched_mr, run_with_page_walk("during:register-untouched"))
DEFINE_TIMER(time_during_fork, run_guest("during:fork", true))
DEFINE_TIMER(time_during_dofork, run_guest("during:dofork", true))
DEFINE_TIMER(time_during_idle, run_guest("during:idle", true))
DEFINE_TIMER(time_sandboxed_startup, time_startup(true))
DEFINE_TIMER(time_native_startup, time_startup(false))
DEFINE_TIMER(time_sandboxed_files, run_guest("files", true))
DEFINE_TIMER(time_native_files, run_guest("files", false))
/* clang-format on */

const struct benchmark sandbox_benchmarks[] = {
	{ "sandbox_verb", time_verb, time_notification },
	{ "sandbox_write", time_write, time_notification },
	{ "sandbox_doorbell", time_doorbell, time_notification },
	{ "sandbox_mr_first", time_first_mr, time_notification },
	{ "sandbox_mr_again", time_repeated_mr, time_notification },
	{ "sandbox_mr_20k", time_20k_mrs, time_2k_mrs },
	{ "sandbox_mr_1g", time_1g_mr, time_100m_mr },
	{ "sandbox_mr_copy", time_touched_mr, time_memfd_copy },
	{ "sandbox_mr_untouched", time_untouched_mr, time_page_walk },
	{ "sandbox_fork", time_sandboxed_fork, time_native_fork },
	{ "sandbox_dofork", time_sandboxed_dofork, time_native_dofork },
	{ "sandbox_during_mr", time_during_touched_mr, time_during_idle },
	{ "sandbox_during_walk", time_during_untouched_mr, time_during_idle },
	{ "sandbox_during_fork", time_during_fork, time_during_idle },
	{ "sandbox_during_madv", time_during_dofork, time_during_idle },
	{ "sandbox_start", time_sandboxed_startup, time_native_startup },
	{ "sandbox_no_rdma", time_sandboxed_files, time_native_files },
	{ NULL, NULL, NULL },
};
