/* SPDX-License-Identifier: MIT */
/*
 * The protocol between the guest driver and the vhost-user backend. Integers are little-endian,
 * errors are negative Linux errno values, and unused fields are zero.
 *
 * A call is one descriptor chain on the call queue: a device-readable struct vrdma_request, then a
 * device-writable struct vrdma_response. Each is followed by `data_length` bytes, padded to 8, and
 * then by records up to the end of the message.
 *
 * The backend never waits for the guest. If a system call needs guest state that its request lacks,
 * the response has VRDMA_RESPONSE_RETRY and one record for each missing item. Nothing has happened
 * on the host then. The guest fills in those records, appends them to the request, and sends it
 * again. It may also send records that were not asked for, to save that round trip.
 *
 * A session lasts from VRDMA_OP_HELLO until the queues stop. Its end destroys every host object.
 */
#ifndef VRDMA_PROTOCOL_H
#define VRDMA_PROTOCOL_H

#include <linux/types.h>

enum {
	/* The backend accepts only its own version. Any change to this file increments it. */
	VRDMA_VERSION = 1,

	/*
	 * No virtio id is assigned, and QEMU aborts on an id that it has no name for. This one
	 * (signal distribution module) has no Linux driver. The feature bit and the shared memory
	 * region id distinguish the backend from a real device.
	 */
	VRDMA_DEVICE_ID = 21,
	VRDMA_FEATURE_BIT = 23,
	VRDMA_WINDOW_ID = 82,

	VRDMA_MAX_MESSAGE_SIZE = 256 << 10,
	VRDMA_MIN_RESPONSE_SIZE = 8192,
	VRDMA_MAX_CHAIN_LENGTH = 64, /* descriptors; indirect ones are not offered */
	VRDMA_MAX_RECORDS = 128,     /* in a request */
	VRDMA_MAX_HANDLES = 65536,   /* the guest assigns each open file a handle below this */
	VRDMA_MAX_PATH = 1024,       /* with its terminator */
	VRDMA_MAX_CHUNK_EXTENTS = 255,
	VRDMA_MAX_EVENT_HANDLES = 254
};

enum vrdma_queue {
	VRDMA_QUEUE_CALLS,
	VRDMA_QUEUE_EVENTS, /* device-writable buffers of one struct vrdma_event each */
	VRDMA_QUEUE_COUNT
};

/* Each comment gives the request's arguments and data, and after the arrow the response. */
enum vrdma_opcode {
	/* version, page size, guest-physical address of the status word. -EPROTO: wrong version. */
	VRDMA_OP_HELLO,
	/* Does nothing. Like any response, it carries pending VRDMA_RECORD_UNPIN ids. */
	VRDMA_OP_NOP,
	/* index -> data: the name of that node of /dev/infiniband. -ENOENT past the last. */
	VRDMA_OP_GET_NODE,
	/* handle; data: node name */
	VRDMA_OP_OPEN,
	VRDMA_OP_CLOSE,
	/*
	 * The system calls. After -EAGAIN, or a poll result with neither POLLIN nor POLLERR, the
	 * handle is reported in one event once the file may be ready.
	 */
	VRDMA_OP_IOCTL, /* handle, user address, ioctl number */
	VRDMA_OP_WRITE, /* handle, user address, length */
	VRDMA_OP_READ,  /* handle, user address, length */
	VRDMA_OP_POLL,  /* handle -> result: POLL* bits */
	/* handle, offset, length, PROT_* -> result: window offset; value: vrdma_memory_type */
	VRDMA_OP_MMAP,
	/* window offset. A mapping keeps its file open on the host, even after VRDMA_OP_CLOSE. */
	VRDMA_OP_MUNMAP,
	/* handle; data: one datagram. Opens a NETLINK_RDMA socket, and sends that on it. */
	VRDMA_OP_NETLINK_SEND,
	/* handle -> data: the next datagram. -EAGAIN if there is none. */
	VRDMA_OP_NETLINK_RECEIVE,
	/*
	 * Paths are relative to /sys. The top bit of each PCI domain number is inverted, so that
	 * the host's functions do not collide with the guest's.
	 */
	/* position; data: path -> data: vrdma_sysfs_entry[]; value: next position, 0 at the end */
	VRDMA_OP_SYSFS_LIST,
	/* data: path -> data: the file's content. -ENOENT if the entry, of any type, has gone. */
	VRDMA_OP_SYSFS_READ,
	VRDMA_OP_COUNT
};

/*
 * The status word is 32 aligned bits of guest RAM. QEMU does not tell a guest that its backend has
 * gone, so the guest polls this. Any other value means that the session is running.
 */
enum vrdma_status {
	/* The session has ended, and the host no longer accesses any pinned page. */
	VRDMA_STATUS_STOPPED = 0,
	/* As STOPPED, and the backend has exited. */
	VRDMA_STATUS_EXITED = 0x3fffffff,
	/* FUTEX_OWNER_DIED, set by the host kernel. The device may still access pinned pages. */
	VRDMA_STATUS_DIED = 0x40000000
};

enum vrdma_memory_type {
	VRDMA_MEMORY_RAM,
	VRDMA_MEMORY_UNCACHED,
	VRDMA_MEMORY_WRITE_COMBINING
};

enum vrdma_request_flag {
	/* The caller is in the initial PID namespace, so netlink replies may contain PIDs. */
	VRDMA_REQUEST_SEES_PIDS = 1 << 0
};

struct vrdma_request {
	__u16 opcode;
	__u16 flags;
	__u32 handle;
	__u32 pid; /* of the calling thread, in the initial PID namespace */
	__u32 data_length;
	__u64 arguments[3];
};

enum vrdma_response_flag {
	/* `value` is the response size that the next attempt needs, or 0. */
	VRDMA_RESPONSE_RETRY = 1 << 0,
	/* The backend now owns the request's pins, and will return each in VRDMA_RECORD_UNPIN. */
	VRDMA_RESPONSE_OWNS_PINS = 1 << 1,
	/* More ids are pending than this response could hold: send VRDMA_OP_NOP. */
	VRDMA_RESPONSE_MORE_UNPINS = 1 << 2
};

struct vrdma_response {
	__s64 result;
	__u64 value;
	__u32 flags;
	__u32 data_length;
};

enum vrdma_record_type {
	/* The backend asks for these five, and the guest answers with `error` and the rest. */
	VRDMA_RECORD_INPUT,      /* range; the answer's data is its bytes */
	VRDMA_RECORD_WRITABLE,   /* range; no error means that it can be written */
	VRDMA_RECORD_PIN,        /* range, pin */
	VRDMA_RECORD_DESCRIPTOR, /* descriptor: the file behind `fd`, held until the call ends */
	/* descriptor: a reserved `fd` and `handle`. In a final response: install that event file.
	 */
	VRDMA_RECORD_NEW_FILE,

	/* Only in responses. */
	VRDMA_RECORD_OUTPUT, /* range; copy the data there */
	VRDMA_RECORD_UNPIN   /* the data is an array of __u32 pin ids */
};

#define VRDMA_NO_HANDLE 0xffffffffU

/* Followed by `data_length` bytes, padded to 8. */
struct vrdma_record {
	__u16 type;
	__s16 error;
	__u32 data_length;
	struct {
		__u64 address; /* in the calling process */
		__u64 length;
	} range;
	union {
		struct {
			__u32 is_writable;
			__u32 id;
			/* With -EFAULT, the part before the fault may be pinned. 0: no pin. */
			__u64 pinned_length;
			__u64 first_chunk; /* guest-physical address of a struct vrdma_chunk */
		} pin;
		struct {
			__s32 fd;
			__u32 handle;      /* VRDMA_NO_HANDLE for another driver's file */
			__u64 identity[2]; /* of its inode, for XRC domains */
		} descriptor;
	};
};

/* Whole pages of guest RAM. */
struct vrdma_extent {
	__u64 address; /* guest-physical */
	__u64 length;
};

/* The pages of a pin, in order, as a linked list. */
struct vrdma_chunk {
	__u64 next;         /* guest-physical address, or 0 */
	__u64 extent_count; /* 1 to VRDMA_MAX_CHUNK_EXTENTS */
	struct vrdma_extent extents[];
};

/* Followed by the name and, for a link, its target: each terminated, and together padded to 8. */
struct vrdma_sysfs_entry {
	__u32 mode; /* as st_mode */
	__u16 name_size;
	__u16 target_size;
};

enum vrdma_event_flag {
	/* A device was revoked: nodes and sysfs entries have gone, and unpins are pending. */
	VRDMA_EVENT_DEVICE_REMOVED = 1 << 0
};

struct vrdma_event {
	__u32 flags;
	__u32 handle_count;
	__u32 handles[VRDMA_MAX_EVENT_HANDLES]; /* files that may be ready */
};

#define VRDMA_ALIGN(size) (((__u64)(size) + 7) & ~(__u64)7)

#endif
