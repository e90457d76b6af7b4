/* SPDX-License-Identifier: MIT */
/* vhost-user-rdma: a vhost-user backend that gives one virtual machine the host's RDMA devices. */
#include "../../common/control_socket.h"
#include "../../common/proxy_setup.h"
#include "../../common/statistics.h"
#include "confinement.h"
#include "server.h"
#include "window.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	/* Of vm.max_map_count, for the backend's threads, allocator and mappings of guest RAM. */
	RESERVED_MAPPINGS = 4096
};

const char program_name[] = "vhost-user-rdma";

static const char *socket_path;
static int inherited_fd = -1;
static int revoke_signal;

static void set_socket_path(const char *name, const char *value)
{
	if (!*value || strlen(value) >= sizeof(((struct sockaddr_un *)NULL)->sun_path))
		log_fatal("--%s takes a path of 1 to 107 bytes, not '%s'", name, value);
	socket_path = value;
}

static void set_inherited_fd(const char *name, const char *value)
{
	char *end;
	const long fd = strtol(value, &end, 10);

	if (end == value || *end || fd < 0 || fd > INT_MAX)
		log_fatal("--%s takes a descriptor number, not '%s'", name, value);
	inherited_fd = (int)fd;
}

static void set_revoke_signal(const char *name, const char *value)
{
	revoke_signal = parse_signal(name, value);
}

/* The schema of QEMU's vhost-user.json has no type for RDMA. */
static void print_capabilities(const char *name, const char *value)
{
	(void)name, (void)value;
	puts("{\n  \"type\": \"rdma\",\n  \"features\": []\n}");
	exit(EXIT_SUCCESS);
}

static const struct program_option backend_options[] = {
	{ "fd", true, set_inherited_fd },
	{ "print-capabilities", false, print_capabilities },
	{ "revoke-on", true, set_revoke_signal },
	{ "socket-path", true, set_socket_path },
};

static const struct command_line_spec command_line = {
	.help_header =
		"usage: vhost-user-rdma --socket-path PATH --device NAME [OPTION]...\n"
		"Gives one virtual machine RDMA devices of this host, and exits when it ends.\n"
		"\n"
		"  --socket-path PATH   listen for QEMU on a new socket, for this user only\n"
		"  --fd N               use this listening or connected socket instead\n"
		"  --revoke-on SIGNAL   revoke the devices on this signal, such as USR1\n"
		"  --print-capabilities describe the backend in JSON, and exit\n",
	.help_footer =
		"Here --max-mappings defaults to vm.max_map_count less 4096, and\n"
		"--max-device-mappings to its maximum, 448.\n\n"
		"The options that QEMU 11.1 or later needs:\n"
		"  -object memory-backend-memfd,id=ram,size=4G,share=on -machine "
		"memory-backend=ram\n"
		"  -chardev socket,id=rdma,path=PATH\n"
		"  -device "
		"vhost-user-test-device-pci,chardev=rdma,virtio-id=21,num_vqs=2,vq_size=256\n",
	.options = backend_options,
	.option_count = ARRAY_SIZE(backend_options),
};

static void raise_soft_limit(int resource)
{
	struct rlimit limit;

	check_or_exit(getrlimit(resource, &limit), "read a resource limit");
	limit.rlim_cur = limit.rlim_max;
	check_or_exit(setrlimit(resource, &limit), "raise a resource limit");
}

/* Each extent of a scattered buffer takes one mapping. Returns 0 for the library's default. */
static uint64_t get_default_mapping_limit(void)
{
	FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
	char text[32] = "";
	uint64_t count = 0;

	if (file && fgets(text, sizeof(text), file))
		count = strtoull(text, NULL, 10);
	if (file)
		fclose(file);
	return count > RESERVED_MAPPINGS ? count - RESERVED_MAPPINGS : 0;
}

static void set_mapping_limits(uint64_t *limits)
{
	if (limits[RDMAPROXY_QUOTA_DEVICE_MAPPINGS] > MAX_DEVICE_MAPPINGS)
		log_fatal("--max-device-mappings takes at most %d, which QEMU's memory slots allow",
			  MAX_DEVICE_MAPPINGS);
	if (!limits[RDMAPROXY_QUOTA_DEVICE_MAPPINGS])
		limits[RDMAPROXY_QUOTA_DEVICE_MAPPINGS] = MAX_DEVICE_MAPPINGS;
	if (!limits[RDMAPROXY_QUOTA_MAPPINGS])
		limits[RDMAPROXY_QUOTA_MAPPINGS] = get_default_mapping_limit();
}

/* Blocks the signals of the zero-terminated list, but for `excluded`, and returns a signalfd. */
static int create_signal_fd(const int *signals, int excluded)
{
	sigset_t set;

	sigemptyset(&set);
	for (; *signals; signals++)
		if (*signals != excluded)
			sigaddset(&set, *signals);
	sigprocmask(SIG_BLOCK, &set, NULL);
	return check_or_exit(signalfd(-1, &set, SFD_CLOEXEC), "create a signalfd");
}

static int listen_on_path(void)
{
	const int fd =
		check_or_exit(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket");
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path);
	/* Whoever connects is given the host's device descriptors. */
	umask(S_IRWXG | S_IRWXO);
	if (bind(fd, (const struct sockaddr *)&address, sizeof(address)) || listen(fd, 1))
		log_fatal("cannot listen on %s: %s", socket_path,
			  errno == EADDRINUSE ? "it exists; remove it if no backend is running"
					      : strerror(errno));
	return fd;
}

/* Returns a blocking connection to the front end, or -1 if `exit_fd` became readable first. */
static int wait_for_frontend(int exit_fd)
{
	struct pollfd fds[] = { { socket_path ? listen_on_path() : inherited_fd, POLLIN, 0 },
				{ exit_fd, POLLIN, 0 } };
	int is_listening, fd = -1;

	if (getsockopt(fds[0].fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening,
		       &(socklen_t){ sizeof(is_listening) }))
		log_fatal("--fd %d: %s", fds[0].fd, strerror(errno));
	if (!is_listening) {
		check_or_exit(fcntl(fds[0].fd, F_SETFL, 0), "make the socket blocking");
		return fds[0].fd;
	}
	check_or_exit(poll(fds, ARRAY_SIZE(fds), -1), "wait for a connection");
	if (socket_path)
		unlink(socket_path);
	if (!fds[1].revents)
		fd = check_or_exit(accept4(fds[0].fd, NULL, NULL, SOCK_CLOEXEC),
				   "accept a connection");
	close(fds[0].fd);
	return fd;
}

int main(int argc, char **argv)
{
	static struct proxy_options options;
	char **operands = parse_options(argc, argv, &command_line, &options);
	struct rdmaproxy_snapshot *snapshot;
	struct backend_server *server;
	int exit_fd, revoke_fd, socket_fd, error = 0;

	if (*operands)
		log_fatal("unexpected argument '%s'; try --help", *operands);
	if (!socket_path == (inherited_fd < 0))
		log_fatal("give either --socket-path or --fd; try --help");
	set_mapping_limits(options.limits);
	raise_soft_limit(RLIMIT_MEMLOCK);
	raise_soft_limit(RLIMIT_NOFILE);
	signal(SIGPIPE, SIG_IGN); /* a closed log must not end the guest's session */
	exit_fd = create_signal_fd((const int[]){ SIGHUP, SIGINT, SIGTERM, 0 }, revoke_signal);
	revoke_fd = create_signal_fd((const int[]){ revoke_signal, 0 }, 0);

	snapshot = create_snapshot(&options);
	drop_capabilities(options.allow, true);
	server = server_create(&options, snapshot);
	control_socket_open(options.control);
	socket_fd = wait_for_frontend(exit_fd);
	if (socket_fd >= 0) {
		drop_capabilities(options.allow, false);
		install_seccomp_filter();
		control_socket_start(server_get_proxy(server), snapshot);
		error = server_run(server, socket_fd, exit_fd, revoke_fd);
	}
	control_socket_close();
	if (options.stats)
		print_statistics(server_get_proxy(server));
	server_destroy(server);
	rdmaproxy_snapshot_free(snapshot);
	return error ? EXIT_PROXY_FAILED : EXIT_SUCCESS;
}
