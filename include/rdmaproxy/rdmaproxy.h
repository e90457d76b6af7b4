/* SPDX-License-Identifier: MIT */
/*
 * librdmaproxy for embedders: safe RDMA for the guest of a sandbox or VMM.
 *
 * Life cycle. Collect a snapshot of the granted devices (snapshot.h) and create one instance per
 * guest, both before confinement. The guest's open() of a device node then becomes a struct
 * rdmaproxy_file, and its ioctl(), write(), read(), poll() and mmap() on that file become the
 * functions of the same names. The library accesses the guest through the callbacks.
 *
 * Errors. Functions and callbacks return zero or a count, or a negative errno. That errno is the
 * one Linux would return, so pass it to the guest unchanged. The reason is written to the log.
 *
 * Threads. Any thread may call any function at any time, on a file to which it holds a reference.
 * Callbacks run on the calling thread, with no lock held. The library has no threads, signal
 * handlers or global state. A call may sleep in the host kernel, or behind another call on the same
 * rdma_cm id or file, but never waits for an event.
 *
 * A `task` is the embedder's cookie for the guest thread that made the call. The library passes it
 * to the callbacks and does not store it. Guest addresses are integers, never pointers.
 */
#ifndef RDMAPROXY_RDMAPROXY_H
#define RDMAPROXY_RDMAPROXY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rdmaproxy;          /* the instance for one guest */
struct rdmaproxy_file;     /* one open file description of that guest */
struct rdmaproxy_driver;   /* a vendor plug-in: plugins.h, driver.h */
struct rdmaproxy_pin;      /* a pin in progress: mirror.h */
struct rdmaproxy_snapshot; /* the granted devices: snapshot.h */

/* The cause of a failure, as a message for an operator. A pointer to one may be NULL. */
struct rdmaproxy_reason {
	char text[512];
};

/* One segment of a copy between guest memory and a buffer of the library. */
struct rdmaproxy_span {
	uint64_t guest;
	void *local;
	size_t length;
};

enum rdmaproxy_log_level {
	RDMAPROXY_LOG_ERROR,   /* the host or the embedder failed */
	RDMAPROXY_LOG_REFUSAL, /* a request was refused; a guest can cause these at any rate */
	RDMAPROXY_LOG_TRACE    /* one line for each request */
};

/* The type of file that a request requires of a guest descriptor. */
enum rdmaproxy_fd_kind {
	RDMAPROXY_FD_DMABUF,
	RDMAPROXY_FD_EVENTFD
};

/* The caching that a device mapping needs, for an embedder that writes guest page tables. */
enum rdmaproxy_memory_type {
	RDMAPROXY_MEMORY_UNKNOWN, /* the plug-in does not specify it */
	RDMAPROXY_MEMORY_RAM,
	RDMAPROXY_MEMORY_UNCACHED,
	RDMAPROXY_MEMORY_WRITE_COMBINING
};

struct rdmaproxy_mapping_token; /* one live mapping of a device file */

/* A guest's mmap() of a device file. */
struct rdmaproxy_mapping {
	uint64_t offset;
	uint64_t length;
	int32_t protection; /* PROT_* */
	int32_t flags;      /* MAP_* */
	void *cookie;       /* set by the embedder, for replace_mapping and release_mapping */

	/* The library sets these in the copy that it passes to the map callback. */
	struct rdmaproxy_file *file;
	struct rdmaproxy_mapping_token *token; /* NULL without a replace_mapping callback */
	uint32_t memory_type;                  /* enum rdmaproxy_memory_type */
};

/*
 * For an embedder whose guest is remote, such as a VM. copy_in, pin, find_file, identify_fd and
 * prepare_reply may return this if they must query the guest first. The library continues with the
 * callbacks that do not depend on the result, so that one round trip can supply them all. The call
 * then returns the same value, with nothing sent to the host and nothing logged: repeat it with the
 * results.
 */
enum {
	RDMAPROXY_RETRY = -4096 /* not an errno */
};

enum rdmaproxy_reply_flag {
	RDMAPROXY_REPLY_UNDOABLE = 1 << 0,     /* the request is undone if copy_out fails */
	RDMAPROXY_REPLY_INSTALLS_FILE = 1 << 1 /* install_file follows if the host succeeds */
};

/*
 * The library's access to the guest. copy_in, copy_out and pin are required; the rest may be NULL.
 * In each, @task is the cookie of the current call and @opaque is rdmaproxy_config.opaque. Pointer
 * arguments are borrowed until the callback returns, unless stated otherwise.
 */
struct rdmaproxy_callbacks {
	size_t size; /* sizeof(struct rdmaproxy_callbacks); it grows only at the end */

	/**
	 * Copy from and to guest memory. To save a call, copy_in may be asked for bytes past the
	 * end of a request, though never in a further 4096-byte block.
	 *
	 * @spans: the ranges to copy
	 * @count: the number of `spans`
	 *
	 * @returns 0 if every span was copied, or -EFAULT.
	 */
	int (*copy_in)(void *task, const struct rdmaproxy_span *spans, size_t count);
	int (*copy_out)(void *task, const struct rdmaproxy_span *spans, size_t count);

	/**
	 * Keeps guest pages resident for DMA, after breaking any copy-on-write, and reports their
	 * extents in order with the functions of mirror.h.
	 *
	 * @address: the guest address; page-aligned
	 * @length: in bytes; whole pages
	 * @access: RDMAPROXY_PIN_WRITE or 0
	 * @pin: the argument for rdmaproxy_pin_address() and rdmaproxy_pin_fd()
	 * @token: receives any value that identifies this pin to unpin
	 *
	 * @returns 0; -EFAULT for a hole or a missing permission; or, as Linux does for the guest's
	 * RLIMIT_MEMLOCK, -ENOMEM or -EPERM.
	 */
	int (*pin)(void *task, uint64_t address, uint64_t length, uint32_t access,
		   struct rdmaproxy_pin *pin, void **token);

	/**
	 * Follows each successful pin once, when the device no longer uses the pages. It may be
	 * called from any thread, and after the task has exited or unmapped the range.
	 *
	 * @token: the value that pin stored
	 */
	void (*unpin)(void *opaque, void *token);

	/**
	 * Gives a new event file a read-only, blocking, close-on-exec descriptor in the task.
	 * Without this callback the guest cannot create event files, which libibverbs needs.
	 *
	 * @file: on success, the embedder owns one reference to it
	 *
	 * @returns the guest's descriptor, or a negative errno such as -EMFILE.
	 */
	int (*install_file)(void *task, struct rdmaproxy_file *file);

	/**
	 * Looks up the file behind a guest descriptor.
	 *
	 * @fd: the guest's descriptor
	 * @file: receives the file, with a reference from rdmaproxy_hold() that the library owns
	 *
	 * @returns 0, -EBADF if `fd` is not open, or -EINVAL if it is not one of the library's
	 * files.
	 */
	int (*find_file)(void *task, int32_t fd, struct rdmaproxy_file **file);

	/**
	 * Duplicates a guest's dma-buf or eventfd into this process. Without this callback, dma-buf
	 * is reported as unsupported.
	 *
	 * @fd: the guest's descriptor
	 * @kind: the type that the request requires; the library or the kernel verifies it
	 *
	 * @returns a host descriptor, which the library closes, or -EBADF if `fd` is not open.
	 */
	int (*import_fd)(void *task, int32_t fd, enum rdmaproxy_fd_kind kind);

	/**
	 * Identifies the inode behind any guest descriptor. XRC domains are shared by inode.
	 *
	 * @fd: the guest's descriptor
	 * @identity: receives two numbers that are unique to the inode, such as st_dev and st_ino
	 *
	 * @returns 0, or -EBADF if `fd` is not open.
	 */
	int (*identify_fd)(void *task, int32_t fd, uint64_t identity[2]);

	/**
	 * Maps device memory for the task. Call mmap() once and exactly as described, since some
	 * offsets can be mapped only once.
	 *
	 * @host_fd: the file to map; borrowed. The guest must never hold it.
	 * @mapping: the guest's request, with `file`, `token` and `memory_type` filled in
	 *
	 * @returns 0, or the negative errno of mmap().
	 */
	int (*map)(void *task, int host_fd, const struct rdmaproxy_mapping *mapping);

	/**
	 * Replaces every guest mapping of a file with anonymous zero pages, because its device is
	 * being revoked. Each mapping still ends with rdmaproxy_munmap(). This is for an embedder
	 * that keeps its own table of mappings; replace_mapping needs none.
	 *
	 * @file: the file that was passed to rdmaproxy_mmap()
	 */
	void (*replace_mappings)(void *opaque, struct rdmaproxy_file *file);

	/**
	 * Identifies the calling thread, for the PID column of the `rdma` tool.
	 *
	 * @returns a nonzero number that no other thread of the guest ever has.
	 */
	uint64_t (*task_id)(void *task);

	/**
	 * Translates a thread's number into the PID namespace of `task`.
	 *
	 * @id: a result of task_id
	 *
	 * @returns the thread id, or 0 if the thread has exited or `task` cannot see it.
	 */
	int32_t (*task_pid)(void *task, uint64_t id);

	/**
	 * Writes one log message.
	 *
	 * @level: at most the instance's log level
	 * @line: printable text, without a newline
	 */
	void (*log)(void *opaque, enum rdmaproxy_log_level level, const char *line);

	/**
	 * Follows each successful identify_fd once, from any thread. Keep the inode allocated until
	 * then, as the kernel does: if its number is reused, an unrelated file opens the same XRC
	 * domain.
	 *
	 * @identity: the numbers that identify_fd stored
	 */
	void (*release_inode)(void *opaque, const uint64_t identity[2]);

	/**
	 * Replaces one mapping with anonymous zero pages, because its device is being revoked. With
	 * this callback the library tracks each mapping, and the embedder ends it with
	 * rdmaproxy_munmap_token(). The two can run at the same time.
	 *
	 * @cookie: rdmaproxy_mapping.cookie
	 */
	void (*replace_mapping)(void *opaque, void *cookie);

	/**
	 * Ends the library's use of a cookie, after rdmaproxy_munmap_token() and any
	 * replace_mapping have finished with it. It does not follow a failed rdmaproxy_mmap().
	 *
	 * @cookie: rdmaproxy_mapping.cookie, which the embedder may now free
	 */
	void (*release_mapping)(void *opaque, void *cookie);

	/**
	 * Announces the output of an ioctl() or write() before the request reaches the host. An
	 * embedder that delivers output after the call returns can determine here which ranges are
	 * writable, so that its copy_out still fails in time for the undo.
	 *
	 * @spans: every range that copy_out may then be given; ignore `local`
	 * @count: the number of `spans`
	 * @flags: enum rdmaproxy_reply_flag
	 *
	 * @returns 0, RDMAPROXY_RETRY, or a negative errno that fails the request.
	 */
	int (*prepare_reply)(void *task, const struct rdmaproxy_span *spans, size_t count,
			     uint32_t flags);
};

/* Grants: rights that a guest lacks by default, whatever capabilities the sandbox has. */
enum rdmaproxy_allow {
	RDMAPROXY_ALLOW_RAW = 1 << 0,           /* raw packet QPs, flow steering, rate limits */
	RDMAPROXY_ALLOW_SNIFF = 1 << 1,         /* flows that match the whole port; needs RAW too */
	RDMAPROXY_ALLOW_DEVX = 1 << 2,          /* mlx5 firmware commands */
	RDMAPROXY_ALLOW_LOW_PORTS = 1 << 3,     /* rdma_cm ports below 1024 */
	RDMAPROXY_ALLOW_QKEY = 1 << 4,          /* privileged Q_Keys */
	RDMAPROXY_ALLOW_UNBOUND = 1 << 5,       /* queues that an address policy cannot restrict */
	RDMAPROXY_ALLOW_DEVICE_MEMORY = 1 << 6, /* memory on the NIC */
	RDMAPROXY_ALLOW_ANY_QPN = 1 << 7,       /* rdma_cm with QP numbers that the guest lacks */
	RDMAPROXY_ALLOW_DATA_DIRECT = 1 << 8    /* mlx5 DMA through a second PCI function */
};

/* The host resources that a guest can consume. */
enum rdmaproxy_quota {
	/* Bytes of pins, overlaps counted twice, and of queues that a driver allocates. */
	RDMAPROXY_QUOTA_PINNED,      /* default: 3/4 of host memory */
	RDMAPROXY_QUOTA_OBJECTS,     /* with rdma_cm ids and multicast groups; default: 2,097,152 */
	RDMAPROXY_QUOTA_DESCRIPTORS, /* host fds; default: half of RLIMIT_NOFILE, at most 65,536 */
	RDMAPROXY_QUOTA_MAPPINGS,    /* of mirrors; default: half of vm.max_map_count */
	RDMAPROXY_QUOTA_DEVICE_MAPPINGS, /* default: 32,768 */
	RDMAPROXY_QUOTA_COUNT
};

/* The maximum number of live objects of one type. */
struct rdmaproxy_object_limit {
	uint32_t type; /* a uverbs object id such as UVERBS_OBJECT_QP, or RDMAPROXY_OBJECT_CM_* */
	uint32_t limit;
};

enum {
	RDMAPROXY_OBJECT_CM_ID = 0xf000,
	RDMAPROXY_OBJECT_CM_MULTICAST = 0xf001
};

enum rdmaproxy_config_flag {
	/* Set this only if a guest's fork() leaves pinned pages with the parent. */
	RDMAPROXY_COPY_ON_FORK = 1 << 0
};

/* Zero in an optional field selects its default. */
struct rdmaproxy_config {
	size_t size; /* sizeof(struct rdmaproxy_config); it grows only at the end */
	const struct rdmaproxy_callbacks *callbacks;
	void *opaque; /* for the callbacks that have no task */

	const struct rdmaproxy_snapshot *snapshot; /* the guest is granted each of its devices */
	const struct rdmaproxy_driver *const *drivers; /* ends with NULL */

	const char *device_directory; /* the host's nodes; default: /dev/infiniband */
	uint32_t flags;               /* enum rdmaproxy_config_flag */
	uint32_t allow;               /* enum rdmaproxy_allow */
	uint32_t log_level;           /* the most verbose level that is logged */

	uint64_t limits[RDMAPROXY_QUOTA_COUNT];
	const struct rdmaproxy_object_limit *object_limits;
	size_t object_limit_count;

	/*
	 * Lists that end with NULL; a missing or empty one sets no policy. The guest sees and uses
	 * only the GIDs of `addresses` ("192.0.2.1"), and reaches only `peers` ("2001:db8::/32").
	 */
	const char *const *addresses;
	const char *const *peers;

	/*
	 * The path of the guest's network namespace, such as "/run/netns/pod"; default: that of the
	 * calling thread. The guest sees and uses only the GIDs of interfaces in it, and GIDs that
	 * have no interface. To name another namespace, rdmaproxy_create() needs CAP_SYS_ADMIN. The
	 * kernel resolves IP addresses in the sandbox's namespace, so rdma_cm then refuses them.
	 */
	const char *network_namespace;
};

/**
 * Creates the instance for one guest.
 *
 * @config: copied, except for the snapshot and the plug-ins, which must outlive the instance
 * @proxy: receives the instance; free it with rdmaproxy_destroy()
 * @reason: receives the cause of a failure
 *
 * @returns 0, -ENODEV for a device that has no plug-in, -EINVAL for an invalid setting, or the
 * negative errno of a host call.
 */
int rdmaproxy_create(const struct rdmaproxy_config *config, struct rdmaproxy **proxy,
		     struct rdmaproxy_reason *reason);

/**
 * Frees an instance.
 *
 * @proxy: an instance all of whose files are closed, or NULL
 */
void rdmaproxy_destroy(struct rdmaproxy *proxy);

/* A character device to create in the guest's /dev/infiniband, with mode 0666. */
struct rdmaproxy_node {
	char name[32];
	uint32_t major;
	uint32_t minor;
};

/**
 * Describes one device node. Revoking a device removes its node and renumbers those after it, so
 * identify a node by its name.
 *
 * @proxy: the instance
 * @index: counted from 0
 * @node: receives the description
 *
 * @returns 0, or -ENOENT if `index` is past the last node.
 */
int rdmaproxy_node(struct rdmaproxy *proxy, size_t index, struct rdmaproxy_node *node);

/**
 * Handles the guest's open() of a device node.
 *
 * @proxy: the instance
 * @name: the node's name, such as "uverbs0" or "rdma_cm"
 * @file: receives the file, with one reference that the caller owns
 *
 * @returns 0, -ENOENT for a node that is not granted, or another negative errno for the guest.
 */
int rdmaproxy_open(struct rdmaproxy *proxy, const char *name, struct rdmaproxy_file **file);

/**
 * Acquires a reference to a file.
 *
 * @file: a file to which the caller already has a reference
 */
void rdmaproxy_hold(struct rdmaproxy_file *file);

/**
 * Releases a reference to a file. Releasing the last destroys the file's objects on the host and
 * then unpins their pages, so this function may sleep and run callbacks.
 *
 * @file: the file, or NULL
 */
void rdmaproxy_close(struct rdmaproxy_file *file);

/**
 * Handles the guest's ioctl().
 *
 * @file: the file behind the guest's descriptor
 * @task: the calling guest thread
 * @request: the ioctl number
 * @address: the guest address of the argument
 *
 * @returns 0, a negative errno for the guest, or RDMAPROXY_RETRY if a callback returned it.
 */
int rdmaproxy_ioctl(struct rdmaproxy_file *file, void *task, uint32_t request, uint64_t address);

/**
 * Handle the guest's write() and read().
 *
 * @file: the file behind the guest's descriptor
 * @task: the calling guest thread
 * @address: the guest address of the buffer
 * @length: its size in bytes
 *
 * @returns the byte count, a negative errno for the guest, or RDMAPROXY_RETRY if a callback
 * returned it. On a file that has a poll descriptor, -EAGAIN means that the call would block:
 * unless the guest's file is non-blocking, wait for rdmaproxy_poll_fd() and call again.
 */
int64_t rdmaproxy_write(struct rdmaproxy_file *file, void *task, uint64_t address, uint64_t length);
int64_t rdmaproxy_read(struct rdmaproxy_file *file, void *task, uint64_t address, uint64_t length);

/**
 * Handles the guest's poll(), without waiting for an event. On an rdma_cm file it collects the
 * host's pending events, which can sleep in the kernel.
 *
 * @file: the file behind the guest's descriptor
 *
 * @returns the POLL* events that are pending.
 */
int rdmaproxy_poll(struct rdmaproxy_file *file);

/**
 * Gets a host descriptor that polls as readable, or in error, while rdmaproxy_poll() may have
 * POLLIN or POLLERR to report.
 *
 * @file: the file, which owns the descriptor
 *
 * @returns a descriptor that is only for polling, or -1 for a file that never blocks.
 */
int rdmaproxy_poll_fd(const struct rdmaproxy_file *file);

/**
 * Handles the guest's mmap(), through the map callback. As in Linux, the mapping holds a reference
 * to the file. When no guest process maps any of its pages, call rdmaproxy_munmap_token() if there
 * is a replace_mapping callback, and otherwise rdmaproxy_munmap().
 *
 * @file: the file behind the guest's descriptor
 * @task: the calling guest thread
 * @mapping: the guest's arguments and the embedder's cookie; copied
 *
 * @returns 0, or a negative errno for the guest.
 */
int rdmaproxy_mmap(struct rdmaproxy_file *file, void *task,
		   const struct rdmaproxy_mapping *mapping);

/**
 * Ends a mapping that has no token. This can release the last reference, as rdmaproxy_close() does.
 *
 * @file: the file that was passed to rdmaproxy_mmap()
 */
void rdmaproxy_munmap(struct rdmaproxy_file *file);

/**
 * Ends a mapping that has a token. This can release the last reference to its file.
 *
 * @token: from the map callback; invalid afterwards
 */
void rdmaproxy_munmap_token(struct rdmaproxy_mapping_token *token);

/**
 * Permanently removes a device from a running guest, which gets the events and errors of a
 * hot-unplug. On return, DMA has stopped and the device's pages are unpinned. This waits for the
 * calls that are running on the device, so never call it from a callback.
 *
 * @proxy: the instance
 * @name: the device, such as "mlx5_0"
 *
 * @returns 0, or -ENODEV if `name` is not granted.
 */
int rdmaproxy_revoke(struct rdmaproxy *proxy, const char *name);

/* Each array is indexed by enum rdmaproxy_quota. */
struct rdmaproxy_usage {
	uint64_t current[RDMAPROXY_QUOTA_COUNT];
	uint64_t peak[RDMAPROXY_QUOTA_COUNT];
	uint64_t limit[RDMAPROXY_QUOTA_COUNT];
	uint64_t refusals; /* requests that the library, not the host, refused */
};

/**
 * Reads the quotas.
 *
 * @proxy: the instance
 * @usage: receives the values
 */
void rdmaproxy_usage(struct rdmaproxy *proxy, struct rdmaproxy_usage *usage);

/* The counters of one type of object on one device. */
struct rdmaproxy_statistics {
	const char *device; /* NULL for rdma_cm requests, which are not counted by device */
	const char *type;   /* such as "qp" or "cm_id" */
	uint64_t objects;   /* live now */
	uint64_t requests;  /* since the instance was created */
	uint64_t refusals;  /* those of `requests` that the library refused */
};

/**
 * Reads the counters of every device and type. This takes time linear in the number of objects,
 * and does not block verbs.
 *
 * @proxy: the instance
 * @visit: called for each pair, with no lock held; `statistics` is valid until it returns
 * @opaque: the first argument of `visit`
 */
void rdmaproxy_get_statistics(struct rdmaproxy *proxy,
			      void (*visit)(void *opaque,
					    const struct rdmaproxy_statistics *statistics),
			      void *opaque);

/**
 * Changes a quota. A limit below the current usage refuses new requests and destroys nothing.
 *
 * @proxy: the instance
 * @quota: the quota to change
 * @limit: the new limit; here 0 means zero, and UINT64_MAX unlimited
 *
 * @returns 0, or -EINVAL for an unknown `quota`.
 */
int rdmaproxy_set_limit(struct rdmaproxy *proxy, enum rdmaproxy_quota quota, uint64_t limit);

/**
 * Changes the log level.
 *
 * @proxy: the instance
 * @level: the most verbose level that is logged
 */
void rdmaproxy_set_log_level(struct rdmaproxy *proxy, enum rdmaproxy_log_level level);

#ifdef __cplusplus
}
#endif

#endif
