/* SPDX-License-Identifier: MIT */
/*
 * A simulated VMM: guest RAM, two virtqueues and a vhost-user front end. The real backend runs on
 * threads of the same process. One thread plays the guest.
 */
#ifndef SIM_VMM_H
#define SIM_VMM_H

#include "../../examples/vhost-user-rdma/backend/vhost_user.h"
#include "../../examples/vhost-user-rdma/protocol.h"

#include <linux/virtio_ring.h>
#include <pthread.h>
#include <rdmaproxy/snapshot.h>
#include <stdbool.h>

/* Aborts unless `condition` holds, so that it serves tests, fuzz targets and the benchmark. */
#define REQUIRE(condition) ((condition) ? (void)0 : abort_at(__FILE__, __LINE__, #condition))

enum {
	SIM_PAGE_SIZE = 4096,
	SIM_QUEUE_SIZE = 16,
	/* Queue N has its rings in page N of RAM. The front end sees RAM at this address. */
	SIM_FRONTEND_BASE = 0x40000000,
	SIM_TIMEOUT_MS = 60000
};

struct sim_queue {
	struct vring ring;
	uint16_t next_used;
	int kick_fd, call_fd;
};

struct sim_vmm {
	/* Set before vmm_launch(). */
	const struct rdmaproxy_snapshot *snapshot;
	uint64_t ram_size;
	unsigned int memfd_flags;
	bool is_channel_manual; /* no thread answers the backend's requests on `channel_fd` */

	uint8_t *ram;
	int ram_fd, socket_fd, backend_socket_fd, channel_fd, revoke_fd;
	struct sim_queue queues[VRDMA_QUEUE_COUNT];
	pthread_t backend_thread, channel_thread;
	struct rdmaproxy *_Atomic proxy;
	int backend_result;
	struct rdmaproxy_usage final_usage; /* when the backend's main loop has ended */
	_Atomic int mapping_count;          /* in the window */
	_Atomic int memfd_mapping_count;    /* SHMEM_MAP requests for a regular file so far */
};

_Noreturn void abort_at(const char *file, int line, const char *condition);

/* Starts the backend on a socket. It has been sent nothing. */
void vmm_launch(struct sim_vmm *vmm);

/* Negotiates the features, and reports RAM, as QEMU does. */
void vmm_negotiate(struct sim_vmm *vmm);

/* Disconnects, as a killed QEMU does, and waits for the backend. Returns server_run()'s result. */
int vmm_disconnect(struct sim_vmm *vmm);

/* Sends a message that asks for a reply. Returns its first 64 bits, or -1 if the backend ended. */
int64_t vmm_send_message(struct sim_vmm *vmm, uint32_t request, const void *payload, size_t size,
			 int fd);

/* Clears the rings and starts the queues, or stops them as for a reset or a pause. */
void vmm_start_queues(struct sim_vmm *vmm);
void vmm_stop_queues(struct sim_vmm *vmm);

/* Makes a descriptor chain available. Call vmm_kick() next. */
void vmm_post_chain(struct sim_vmm *vmm, enum vrdma_queue queue, uint16_t head);
void vmm_kick(struct sim_vmm *vmm, enum vrdma_queue queue);

/* Returns false if no chain is used within `timeout_ms`. */
bool vmm_wait_for_used(struct sim_vmm *vmm, enum vrdma_queue index, struct vring_used_elem *used,
		       int timeout_ms);

#endif
