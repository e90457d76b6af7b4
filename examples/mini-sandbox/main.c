/* SPDX-License-Identifier: MIT */
/* mini-sandbox: runs an unmodified program whose only way to RDMA is librdmaproxy. */
#include "sandbox.h"

#include "../common/control_socket.h"
#include "../common/detached_thread.h"
#include "../common/proxy_setup.h"
#include "fuse/fuse_filesystem.h"
#include "fuse/network_interfaces.h"
#include "launch/launch.h"
#include "ptrace/tracer.h"
#include "syscalls/proxy_fd.h"
#include "syscalls/syscalls.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

const char program_name[] = "mini-sandbox";
struct sandbox sandbox = { .has_netlink = true };

static struct proxy_options options;
static struct rdmaproxy_snapshot *snapshot;
static sigset_t forwarded_signals;
static int revoke_signal;
static bool is_session_leader;

static void parse_no_netlink(const char *name, const char *value)
{
	(void)name;
	(void)value;
	sandbox.has_netlink = false;
}

static void parse_revoke_on(const char *name, const char *value)
{
	revoke_signal = parse_signal(name, value);
}

static const struct program_option sandbox_options[] = {
	{ "no-netlink", false, parse_no_netlink },
	{ "revoke-on", true, parse_revoke_on },
};

static const struct command_line_spec command_line = {
	.help_header = "usage: mini-sandbox --device NAME [OPTION]... -- PROGRAM [ARG]...\n"
		       "\n"
		       "Runs an unmodified program whose only way to RDMA is librdmaproxy.\n",
	.help_footer =
		"Sandbox:\n"
		"  --no-netlink         no RDMA netlink; discovery falls back on /sys\n"
		"  --revoke-on SIGNAL   revoke the devices when mini-sandbox receives SIGNAL\n"
		"\n"
		"Example: mini-sandbox --device rxe0 --trace -- ibv_devinfo\n"
		"\n"
		"PROGRAM is optional with --save-snapshot. The exit status is the program's, or "
		"125\n"
		"if the sandbox failed, 126 if the program cannot be run, and 127 if it was not "
		"found.\n",
	.options = sandbox_options,
	.option_count = ARRAY_SIZE(sandbox_options),
};

static void init_sandbox(void)
{
	struct rdmaproxy_config config = {
		.callbacks = &callbacks,
		.snapshot = snapshot,
		.flags = RDMAPROXY_COPY_ON_FORK,
	};

	sandbox.proxy = create_proxy(&options, &config);
	sandbox.page_size = (uint64_t)sysconf(_SC_PAGESIZE);
	sandbox.has_devices = !options.no_device;
}

static void revoke_devices(void *unused)
{
	(void)unused;
	revoke_all_devices(sandbox.proxy, snapshot);
}

/* A terminal signals the guest itself, but its hang-up goes only to the leader of the session. */
static bool has_reached_guest(const siginfo_t *signal)
{
	return signal->si_code == SI_KERNEL &&
	       !(is_session_leader && (signal->si_signo == SIGHUP || signal->si_signo == SIGCONT));
}

static void *forward_signals(void *unused)
{
	siginfo_t signal;

	(void)unused;
	for (;;) {
		if (sigwaitinfo(&forwarded_signals, &signal) < 0)
			continue;
		if (signal.si_signo == revoke_signal)
			spawn_worker(revoke_devices, NULL);
		else if (!has_reached_guest(&signal))
			tracer_signal_program(signal.si_signo);
	}
	return NULL;
}

/* Stop signals are not forwarded: they must stop the supervisor, for which the shell waits. */
static void prepare_signals(void)
{
	static const int standard_signals[] = { SIGHUP,  SIGINT,  SIGQUIT,  SIGUSR1,
						SIGUSR2, SIGALRM, SIGTERM,  SIGABRT,
						SIGPWR,  SIGURG,  SIGWINCH, SIGCONT };

	is_session_leader = getsid(0) == getpid();
	sigemptyset(&forwarded_signals);
	for (size_t i = 0; i < ARRAY_SIZE(standard_signals); i++)
		sigaddset(&forwarded_signals, standard_signals[i]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(&forwarded_signals, number);
	launch_prepare(&forwarded_signals);
}

static void *run_fuse_server(void *unused)
{
	fuse_run();
	return unused;
}

/* Not a worker: the sandbox cannot run without these threads, so they must not wait in a queue. */
static void start_thread(void *(*function)(void *))
{
	check_task_creation(start_detached_thread(function, NULL), "start a thread");
}

/* Returns the program's wait status. */
static int run_guest(char **command)
{
	pid_t init_pid = launch_init_process(command, options.control);
	int sysfs_fd = mount_namespace_sysfs();

	network_interfaces_init(sysfs_fd);
	if (sysfs_fd >= 0)
		close(sysfs_fd);
	confine_supervisor();
	proxy_fds_init();
	fuse_init(launch_receive_fd(), revoke_signal || options.control);
	start_thread(run_fuse_server);
	listener_start(launch_receive_fd());
	tracer_attach(init_pid);
	start_thread(forward_signals);
	control_socket_start(sandbox.proxy, snapshot);
	launch_program();
	return tracer_run();
}

/* The supervisor is not dumpable, so raising the fatal signal writes no second core file. */
static _Noreturn void exit_with_wait_status(int status)
{
	if (WIFSIGNALED(status)) {
		sigset_t fatal_signal;

		sigemptyset(&fatal_signal);
		sigaddset(&fatal_signal, WTERMSIG(status));
		signal(WTERMSIG(status), SIG_DFL);
		raise(WTERMSIG(status));
		pthread_sigmask(SIG_UNBLOCK, &fatal_signal, NULL);
	}
	_exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_PROXY_FAILED);
}

int main(int argc, char **argv)
{
	char **command = parse_options(argc, argv, &command_line, &options);

	prepare_signals();
	snapshot = create_snapshot(&options);
	if (!command[0] && options.save_snapshot)
		return EXIT_SUCCESS;
	if (!command[0])
		log_fatal("no program to run; try --help");

	drop_raw_capabilities(options.allow);
	init_sandbox();
	control_socket_open(options.control);
	int status = run_guest(command);
	control_socket_close();
	stop_volume_monitor();
	if (options.stats)
		print_statistics(sandbox.proxy);
	exit_with_wait_status(status);
}
