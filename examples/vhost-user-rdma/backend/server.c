/* SPDX-License-Identifier: MIT */
/* Waits for the front end's messages, for signals, and for events to pass to the guest. */
#include "server.h"

#include "../../common/proxy_setup.h"
#include "frontend.h"
#include "proxy_callbacks.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct backend_server {
	struct device_session session;
	const struct rdmaproxy_snapshot *snapshot;
	int revoked_fd; /* an eventfd that is signalled after each revocation */
	bool has_revoker;
	pthread_t revoker; /* the thread for `revoke_fd` */
};

enum poll_index {
	POLL_EXIT,
	POLL_SOCKET,
	POLL_REVOKE,
	POLL_REVOKED,
	POLL_FILES,
	POLL_EVENT_KICK,
	POLL_COUNT
};

static int revoke_and_notify(void *opaque, const char *name)
{
	struct backend_server *server = opaque;
	const int error = session_revoke(&server->session, name);

	if (!error)
		eventfd_write(server->revoked_fd, 1);
	return error;
}

struct backend_server *server_create(const struct proxy_options *options,
				     const struct rdmaproxy_snapshot *snapshot)
{
	struct backend_server *server = allocate_or_exit(sizeof(*server));
	struct rdmaproxy_config config = { .callbacks = &device_callbacks,
					   .opaque = &server->session.device,
					   .snapshot = snapshot,
					   .flags = RDMAPROXY_COPY_ON_FORK };

	server->snapshot = snapshot;
	server->revoked_fd = check_or_exit(eventfd(0, EFD_CLOEXEC), "create an eventfd");
	session_init(&server->session, create_proxy(options, &config));
	set_revoke_handler(revoke_and_notify, server);
	return server;
}

void server_destroy(struct backend_server *server)
{
	session_destroy(&server->session);
	rdmaproxy_destroy(server_get_proxy(server));
	close(server->revoked_fd);
	free(server);
}

struct rdmaproxy *server_get_proxy(const struct backend_server *server)
{
	return server->session.device.proxy;
}

static void *revoke_devices(void *argument)
{
	struct backend_server *server = argument;

	revoke_all_devices(server_get_proxy(server), server->snapshot);
	return NULL;
}

/* The front end sends messages while it replaces mappings, so this thread must stay free. */
static int start_revocation(struct backend_server *server)
{
	const int error = pthread_create(&server->revoker, NULL, revoke_devices, server);

	if (error)
		log_message("cannot start a thread to revoke the devices: %s; exiting instead",
			    strerror(error));
	server->has_revoker = !error;
	return -error;
}

static void handle_events(struct backend_server *server, const struct pollfd *fds)
{
	struct virtio_device *device = &server->session.device;
	eventfd_t value;

	if (fds[POLL_REVOKED].revents) {
		eventfd_read(server->revoked_fd, &value);
		device->events.flags |= VRDMA_EVENT_DEVICE_REMOVED;
	}
	if (fds[POLL_FILES].revents)
		events_collect(&device->events);
	if (fds[POLL_EVENT_KICK].revents)
		eventfd_read(fds[POLL_EVENT_KICK].fd, &value);
	if (server->session.is_running)
		events_deliver(&device->events, &device->queues[VRDMA_QUEUE_EVENTS],
			       &device->memory);
}

/* The guest kicks the event queue for every buffer, which matters only if an event is waiting. */
static int get_event_kick_fd(const struct device_session *session)
{
	const struct virtio_device *device = &session->device;

	return session->is_running && (device->events.flags || device->events.ready_count)
		       ? device->queues[VRDMA_QUEUE_EVENTS].kick_fd
		       : -1;
}

int server_run(struct backend_server *server, int socket_fd, int exit_fd, int revoke_fd)
{
	struct device_session *session = &server->session;
	struct frontend_connection connection = { .socket_fd = socket_fd, .session = session };
	struct pollfd fds[POLL_COUNT] = {
		[POLL_EXIT] = { exit_fd, POLLIN, 0 },
		[POLL_SOCKET] = { socket_fd, POLLIN, 0 },
		[POLL_REVOKE] = { revoke_fd, POLLIN, 0 },
		[POLL_REVOKED] = { server->revoked_fd, POLLIN, 0 },
		[POLL_FILES] = { session->device.events.epoll_fd, POLLIN, 0 },
		[POLL_EVENT_KICK] = { -1, POLLIN, 0 },
	};
	int error = 0;

	while (!error && !fds[POLL_EXIT].revents) {
		fds[POLL_EVENT_KICK].fd = get_event_kick_fd(session);
		if (poll(fds, POLL_COUNT, -1) < 0) {
			error = errno == EINTR ? 0 : -errno;
			continue;
		}
		handle_events(server, fds);
		if (fds[POLL_REVOKE].revents) {
			fds[POLL_REVOKE].fd = -1; /* a revocation is permanent */
			error = start_revocation(server);
		}
		if (!error && fds[POLL_SOCKET].revents)
			error = frontend_handle_message(&connection);
	}
	session_stop(session, VRDMA_STATUS_EXITED);
	if (server->has_revoker)
		pthread_join(server->revoker, NULL);
	if (error && error != -ECONNRESET)
		return error;
	return session->device.memory.has_hugetlb ? -EMEDIUMTYPE : 0;
}
