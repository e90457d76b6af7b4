/* SPDX-License-Identifier: MIT */
/*
 * The front end stops the queues in the same way for a reset, a pause and its own exit. After a
 * reset the guest reuses its memory at once, so every stop destroys every host object.
 */
#include "device_session.h"

#include "../../common/logging.h"

#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

void session_init(struct device_session *session, struct rdmaproxy *proxy)
{
	struct virtio_device *device = &session->device;

	device->proxy = proxy;
	device->stop_fd =
		check_or_exit(eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd");
	window_init(&device->window, proxy, device->stop_fd);
	guest_memory_init(&device->memory, proxy);
	for (size_t i = 0; i < VRDMA_QUEUE_COUNT; i++)
		virtqueue_init(&device->queues[i]);
	pthread_mutex_init(&device->files.lock, NULL);
	pthread_mutex_init(&device->pins.lock, NULL);
	pthread_mutex_init(&session->revocation_lock, NULL);
	events_init(&device->events);
	status_word_init(&device->status);
}

void session_destroy(struct device_session *session)
{
	struct virtio_device *device = &session->device;

	session_stop(session, VRDMA_STATUS_EXITED);
	pthread_mutex_destroy(&session->revocation_lock);
	status_word_destroy(&device->status);
	events_destroy(&device->events);
	pthread_mutex_destroy(&device->pins.lock);
	pthread_mutex_destroy(&device->files.lock);
	for (size_t i = 0; i < VRDMA_QUEUE_COUNT; i++)
		virtqueue_destroy(&device->queues[i]);
	guest_memory_destroy(&device->memory);
	window_destroy(&device->window);
	close(device->stop_fd);
}

void session_start(struct device_session *session)
{
	struct virtio_device *device = &session->device;
	int error;

	for (size_t i = 0; i < VRDMA_QUEUE_COUNT; i++) {
		if (virtqueue_start(&device->queues[i], &device->memory)) {
			log_ratelimited("virtqueue %zu, of size %u, is misaligned or not in shared "
					"memory; guest RAM must be -object "
					"memory-backend-memfd,share=on",
					i, device->queues[i].size);
			return;
		}
	}
	error = workers_start(&session->pool, device);
	if (error) {
		log_ratelimited("cannot start a worker thread: %s", strerror(-error));
		workers_stop(&session->pool);
		return;
	}
	session->is_running = true;
}

int session_revoke(struct device_session *session, const char *name)
{
	int error;

	pthread_mutex_lock(&session->revocation_lock);
	error = rdmaproxy_revoke(session->device.proxy, name);
	pthread_mutex_unlock(&session->revocation_lock);
	return error;
}

void session_stop(struct device_session *session, enum vrdma_status status)
{
	struct virtio_device *device = &session->device;

	if (!session->is_running)
		return;
	workers_stop(&session->pool);
	pthread_mutex_lock(&session->revocation_lock);
	window_release_files(&device->window);
	file_table_close_all(&device->files);
	pthread_mutex_unlock(&session->revocation_lock);
	pins_discard_released(&device->pins);
	events_clear(&device->events);
	status_word_detach(&device->status, status);
	guest_memory_release_unused(&device->memory);
	session->is_running = false;
}
