/* SPDX-License-Identifier: MIT */
/*
 * The host kernel, in place of lib/host/: the fixture's devices, with their handles, dependencies,
 * pins and event files. It checks each request that the library forwards, and aborts unless:
 *
 * - each buffer is the library's staging, and each attribute is one that it knows;
 * - each address that the kernel would pin is a live mirror of the right guest's pages, as far as
 *   the kernel would go. The pages stay pinned, and a doorbell's mirror stays mapped, until the
 *   object is destroyed;
 * - each descriptor is one that the host or the embedder gave the library;
 * - the request uses no right that the guest was not granted.
 *
 * It knows the ABI from the kernel's source, never from the library's tables. Every driver has
 * every verb but those of the data path; for a kernel that lacks one, use the `before` hook.
 */
#ifndef FAKES_FAKE_HOST_H
#define FAKES_FAKE_HOST_H

#include <sys/types.h>

#include <rdmaproxy/uhw.h>

#include "fakes/fake_guest.h"
#include "host/netns.h"

#define NO_COMMAND UINT32_MAX

/* A forwarded request, as the hooks see it. */
struct fake_request {
	uint16_t object;
	uint16_t method;
	uint32_t command; /* of an INVOKE_WRITE; otherwise NO_COMMAND */
	uint16_t attr_count;
	bool is_probe; /* it has no buffers or attributes, so it can do nothing */
	int result;    /* for `after`, which may change it */

	/* Copies of the start of CORE_IN and UHW_IN, padded with zeros. */
	_Alignas(8) uint8_t in[256];
	_Alignas(8) uint8_t uhw[RDMAPROXY_MAX_PAYLOAD];
	uint32_t in_length;
	uint32_t uhw_length;

	/* The library's own request. Valid only in a hook. */
	struct ib_uverbs_ioctl_hdr *header;
};

/* A host descriptor. Each is a real eventfd underneath, so it can be polled. */
struct fake_fd {
	int number;
	const struct fake_fd_ops *ops;
	struct guest *guest; /* whose instance has it */
	void *state;         /* the ops' own */
	int events;
	bool is_nonblocking;
};

/* Each is called with the fakes' lock held, and may be NULL. */
struct fake_fd_ops {
	const char *name;
	int (*open)(struct fake_fd *fd); /* for a node */
	ssize_t (*write)(struct fake_fd *fd, const void *data, size_t length);
	ssize_t (*read)(struct fake_fd *fd, void *data, size_t length);
	void (*close)(struct fake_fd *fd);
};

struct fake_host {
	/* Settings. */
	const struct fake_fd_ops
		*cm;          /* implements the rdma_cm node; without it, opening that fails */
	bool is_unprivileged; /* the sandbox has no capability */
	bool delays_munmap;   /* the latest mirrors stay readable for the test, as the verb saw them
			       */
	bool rereg_leaks_old_mr;    /* a rereg cannot destroy the old MR, which gets a new handle */
	const char *real_directory; /* a device directory of the test's, for the real lib/host/ */

	/* If set, these replace the GID table of every device, and the namespace's interfaces. */
	const struct ib_uverbs_gid_entry *gid_table;
	size_t gid_count;
	const struct interface_gid *interface_gids;
	size_t interface_gid_count;
	bool has_netns_changed; /* cleared when the library reads it */
	bool may_own_netns;     /* the sandbox has capabilities that capget() does not show */

	/* If set, every tree is treated as the host's sysfs, and this is the host's RDMA netlink.
	 */
	int (*netlink)(const void *request, size_t length,
		       int (*receive)(void *opaque, const void *data, size_t length), void *opaque);

	/* Hooks, run with no lock held. If `before` returns other than 0, that is the result. */
	int (*before)(struct fake_request *request);
	void (*after)(struct fake_request *request);

	/* Counts. */
	uint64_t requests; /* forwarded, not counting probes and GID queries */
	uint64_t probes;
	uint64_t gid_queries;
	uint64_t objects;     /* live handles */
	uint64_t attachments; /* of QPs to multicast groups */
	uint64_t pins;        /* ranges that the kernel holds */
	uint64_t mirrors;     /* reservations that the library holds */
	uint64_t guard_hits;  /* pins that ran into a guard page, and so failed with EFAULT */
	uint64_t descriptors;
	struct fake_request last; /* the latest that was not a probe */
};

extern struct fake_host fake_host;

/* A range that the kernel has pinned. A doorbell's length is 8. */
struct fake_range {
	uint64_t guest; /* the guest address of its first byte */
	uint64_t length;
	uint8_t *host; /* the address that the library forwarded */
	bool is_in_place;
	bool is_cached; /* by address, as a doorbell page is */
};

/*
 * An object's pins are in the order of its payload's fields, and a resize replaces the first.
 * Past the last, or for an unknown handle, the length is 0.
 */
struct fake_range fake_host_get_pin(const struct context *context, uint32_t handle, size_t index);

/* An object's UVERBS_OBJECT_* type; -1 for an unknown handle. */
int fake_host_get_type(const struct context *context, uint32_t handle);

/* An attribute's bytes in a hook's request, inline or not, and its length. NULL if absent. */
void *fake_request_get_attr(const struct fake_request *request, uint16_t id, size_t *length);

/* Queues a completion event for a CQ, or an async event for a CQ, QP, SRQ or WQ. */
void fake_host_queue_completion(const struct context *context, uint32_t cq);
void fake_host_queue_async_event(const struct context *context, uint32_t handle,
				 uint32_t event_type);

/* Queues a record on the event file behind a guest descriptor. */
void fake_host_queue_record(struct guest *guest, int32_t fd, const void *record, size_t length);

/* Unplugs a device, as from a driver that can disassociate. Its sysfs files are the test's job. */
void fake_host_remove(enum fixture_index device);

/* Returns the interface on which the fixture has GID number `gid_index` of `device`. */
struct interface_gid fake_host_make_interface_gid(enum fixture_index device, uint32_t gid_index);

/*
 * Returns every plug-in, but with no charges for kernel memory and no refusal of unknown mmap
 * offsets, so that a test of the core can compare the quota with the pinned bytes.
 */
const struct rdmaproxy_driver *const *fake_get_uncharged_drivers(void);

/* Restores the removed devices, and clears the settings and hooks. */
void fake_host_reset(void);

/* For a fake of another node. These need the lock. */
struct fake_fd *fake_fd_get(int number); /* NULL unless it is open and fake */
void fake_fd_set_events(struct fake_fd *fd, int poll_events);

#endif
