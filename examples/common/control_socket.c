/* SPDX-License-Identifier: MIT */
/* Accepts control connections. Each has a thread, so that a stalled one delays no other. */
#include "control_socket.h"

#include "control_commands.h"
#include "detached_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	CLIENT_TIMEOUT_SECONDS = 10,
	ACCEPT_RETRY_NS = 100000000,
	MAX_STATUS_LINE = 256,
};

static struct {
	const char *path;
	int listen_fd;
	struct control_target target;
	pthread_rwlock_t lock; /* a command holds it for reading; it guards target.proxy */
} server = { .lock = PTHREAD_RWLOCK_INITIALIZER };

/* Returns whether `address` is a socket that a killed server has left behind. */
static bool is_stale_socket(const struct sockaddr_un *address)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct stat status;
	bool is_stale = lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
			connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0 &&
			errno == ECONNREFUSED;

	close(fd);
	return is_stale;
}

void control_socket_open(const char *path)
{
	if (!path)
		return;

	const struct sockaddr_un address = get_control_address(path);
	int fd = check_or_exit(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket");

	if (is_stale_socket(&address))
		unlink(path);
	/* bind() gives the file the mode of the socket's inode. */
	if (fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		log_fatal("--control %s: %s", path,
			  errno == EADDRINUSE
				  ? "it is in use, or is not a socket; choose another path"
				  : describe_error(errno));
	server.path = path;
	server.listen_fd = fd;
}

/*
 * A guest runs as the socket's owner, but in a PID namespace below the caller's, so its NSpid line
 * has several ids. Pid 0 is a peer outside the caller's namespace, such as a container's host.
 */
static bool is_peer_allowed(int fd)
{
	char line[MAX_STATUS_LINE];
	struct ucred peer;
	bool is_allowed = false;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
		return false;
	if (peer.pid == 0)
		return true;
	snprintf(line, sizeof(line), "/proc/%d/status", peer.pid);
	int status_fd = open(line, O_RDONLY | O_CLOEXEC);
	FILE *status = status_fd < 0 ? NULL : fdopen(status_fd, "r");
	if (!status) {
		close(status_fd);
		return false;
	}
	while (fgets(line, sizeof(line), status))
		if (strncmp(line, "NSpid:", strlen("NSpid:")) == 0)
			is_allowed = strchr(line, '\t') == strrchr(line, '\t');
	fclose(status);
	return is_allowed;
}

/* Returns whether a non-blocking call that has failed should be repeated. */
static bool wait_for_client(int fd, short events)
{
	return errno == EAGAIN && ppoll(&(struct pollfd){ fd, events, 0 }, 1,
					&(struct timespec){ CLIENT_TIMEOUT_SECONDS, 0 }, NULL) > 0;
}

/* Reads one line, and removes its newline. Returns false at a timeout or without a newline. */
static bool read_request(int fd, char request[MAX_CONTROL_REQUEST])
{
	size_t length = 0;
	char *newline;

	while (!(newline = memchr(request, '\n', length)) && length < MAX_CONTROL_REQUEST) {
		ssize_t count = read(fd, request + length, MAX_CONTROL_REQUEST - length);

		if (count > 0)
			length += (size_t)count;
		else if (count == 0 || !wait_for_client(fd, POLLIN))
			return false;
	}
	if (newline)
		*newline = '\0';
	return newline != NULL;
}

static void write_reply(int fd, const char *reply, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t count = write(fd, reply + done, length - done);

		if (count >= 0)
			done += (size_t)count;
		else if (!wait_for_client(fd, POLLOUT))
			return;
	}
}

static void *handle_client(void *argument)
{
	int fd = (int)(intptr_t)argument;
	char request[MAX_CONTROL_REQUEST] = "", *reply = NULL;
	size_t length = 0;
	FILE *output = read_request(fd, request) ? open_memstream(&reply, &length) : NULL;

	if (output) {
		pthread_rwlock_rdlock(&server.lock);
		if (server.target.proxy)
			run_control_command(&server.target, request, output);
		pthread_rwlock_unlock(&server.lock);
		if (fclose(output) == 0)
			write_reply(fd, reply, length);
		free(reply);
	}
	close(fd);
	return NULL;
}

static void *accept_clients(void *unused)
{
	static const char refusal[] =
		CONTROL_ERROR "clients in a nested PID namespace are refused\n";

	for (;;) {
		int fd = accept4(server.listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (fd < 0) {
			log_ratelimited("cannot accept a control client: %s",
					describe_error(errno));
			ppoll(NULL, 0, &(struct timespec){ 0, ACCEPT_RETRY_NS }, NULL);
		} else if (!is_peer_allowed(fd)) {
			write_reply(fd, refusal, strlen(refusal));
			close(fd);
		} else if (start_detached_thread(handle_client, (void *)(intptr_t)fd) < 0) {
			/* A guest that has exhausted pids.max must still be revocable. */
			handle_client((void *)(intptr_t)fd);
		}
	}
	return unused;
}

void control_socket_start(struct rdmaproxy *proxy, const struct rdmaproxy_snapshot *snapshot)
{
	server.target = (struct control_target){ proxy, snapshot };
	if (server.path)
		check_task_creation(start_detached_thread(accept_clients, NULL),
				    "start the control thread");
}

void control_socket_close(void)
{
	if (server.path)
		unlinkat(AT_FDCWD, server.path, 0);
	pthread_rwlock_wrlock(&server.lock);
	server.target.proxy = NULL;
	pthread_rwlock_unlock(&server.lock);
}
