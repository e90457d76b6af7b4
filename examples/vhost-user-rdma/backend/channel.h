/* SPDX-License-Identifier: MIT */
/* The socket on which the backend sends requests to the front end. */
#ifndef CHANNEL_H
#define CHANNEL_H

#include "vhost_user.h"

struct backend_channel {
	int socket_fd; /* -1 until the front end provides it, and after an error */
	int cancel_fd; /* an eventfd that is readable while no session is running; borrowed */
	int epoll_fd;  /* of both */
};

void channel_init(struct backend_channel *channel, int cancel_fd);
void channel_destroy(struct backend_channel *channel);

/* Takes over `fd`. */
int channel_set_socket(struct backend_channel *channel, int fd);

/*
 * Sends SHMEM_MAP or SHMEM_UNMAP and waits for the reply. The caller serializes requests, and must
 * not be the thread that answers the front end. Returns 0, -EINVAL if the front end refused, or
 * -ECANCELED if the session is ending or the channel has failed.
 */
int channel_request(struct backend_channel *channel, enum vhost_user_backend_request request,
		    const struct vhost_user_mmap *payload, int fd);

#endif
