/* SPDX-License-Identifier: MIT */
/* Starts and stops the device. All but session_revoke() are for the main loop's thread. */
#ifndef SESSION_H
#define SESSION_H

#include "workers.h"

struct device_session {
	struct virtio_device device;
	struct worker_pool pool;
	bool is_running;
	/* Held by a revocation, whose references to files would outlive a stop. */
	pthread_mutex_t revocation_lock;
};

/* `session` is zeroed memory. The proxy has device_callbacks, with &session->device as opaque. */
void session_init(struct device_session *session, struct rdmaproxy *proxy);
void session_destroy(struct device_session *session);

/* A failure, which a guest can cause, is logged and leaves the device stopped. */
void session_start(struct device_session *session);

/* On return, every host object is destroyed and nothing accesses guest RAM. */
void session_stop(struct device_session *session, enum vrdma_status status);

/* As rdmaproxy_revoke(). The main loop must keep running, so call it on another thread. */
int session_revoke(struct device_session *session, const char *name);

#endif
