/* SPDX-License-Identifier: MIT */
/* The part of the vhost-user wire format (QEMU's docs/interop/vhost-user.rst) that is used. */
#ifndef VHOST_USER_H
#define VHOST_USER_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum vhost_user_request {
	VHOST_USER_GET_FEATURES = 1,
	VHOST_USER_SET_FEATURES = 2,
	VHOST_USER_SET_OWNER = 3,
	VHOST_USER_SET_VRING_NUM = 8,
	VHOST_USER_SET_VRING_ADDR = 9,
	VHOST_USER_SET_VRING_BASE = 10,
	VHOST_USER_GET_VRING_BASE = 11,
	VHOST_USER_SET_VRING_KICK = 12,
	VHOST_USER_SET_VRING_CALL = 13,
	VHOST_USER_SET_VRING_ERR = 14,
	VHOST_USER_GET_PROTOCOL_FEATURES = 15,
	VHOST_USER_SET_PROTOCOL_FEATURES = 16,
	VHOST_USER_SET_VRING_ENABLE = 18,
	VHOST_USER_SET_BACKEND_REQ_FD = 21,
	VHOST_USER_GET_MAX_MEM_SLOTS = 36,
	VHOST_USER_ADD_MEM_REG = 37,
	VHOST_USER_REM_MEM_REG = 38,
	VHOST_USER_GET_SHMEM_CONFIG = 44,
	VHOST_USER_REQUEST_COUNT
};

enum vhost_user_backend_request {
	VHOST_USER_BACKEND_SHMEM_MAP = 9,
	VHOST_USER_BACKEND_SHMEM_UNMAP = 10
};

enum {
	VHOST_USER_VERSION = 1,
	VHOST_USER_VERSION_MASK = 3,
	VHOST_USER_REPLY = 1 << 2,
	VHOST_USER_NEED_REPLY = 1 << 3,

	VHOST_USER_F_PROTOCOL_FEATURES = 1 << 30,

	VHOST_USER_PROTOCOL_F_REPLY_ACK = 1 << 3,
	VHOST_USER_PROTOCOL_F_BACKEND_REQ = 1 << 5,
	VHOST_USER_PROTOCOL_F_BACKEND_SEND_FD = 1 << 10,
	VHOST_USER_PROTOCOL_F_CONFIGURE_MEM_SLOTS = 1 << 15,
	VHOST_USER_PROTOCOL_F_SHMEM = 1 << 22,

	VHOST_USER_VRING_INDEX_MASK = 0xff,
	VHOST_USER_FLAG_MAP_RW = 1,
	VHOST_USER_MAX_SHMEM_REGIONS = 256
};

struct vhost_user_header {
	uint32_t request;
	uint32_t flags;
	uint32_t size;
};

struct vhost_user_region {
	uint64_t guest_address;
	uint64_t size;
	uint64_t frontend_address;
	uint64_t file_offset;
};

struct vhost_user_vring_address {
	uint32_t index;
	uint32_t flags;
	uint64_t descriptors, used, available, log;
};

struct vhost_user_mmap {
	uint8_t region_id;
	uint8_t padding[7];
	uint64_t file_offset;
	uint64_t region_offset;
	uint64_t length;
	uint64_t flags;
};

union vhost_user_payload {
	uint64_t u64;
	struct {
		uint32_t index, value;
	} state;
	struct vhost_user_vring_address address;
	struct {
		uint64_t padding;
		struct vhost_user_region region;
	} memory;
	struct {
		uint32_t count, padding;
		uint64_t sizes[VHOST_USER_MAX_SHMEM_REGIONS];
	} shmem;
	struct vhost_user_mmap mmap;
};

struct vhost_user_message {
	struct vhost_user_header header;
	union vhost_user_payload payload;
	int fd; /* -1 if there is none */
};

/* Sends all of `data`, with `fd` unless that is -1. Returns 0 or a negative errno. */
int vhost_user_send_bytes(int socket_fd, const void *data, size_t length, int fd);

/* Sends a message. Its descriptor is borrowed. */
int vhost_user_send(int socket_fd, const struct vhost_user_message *message);

/*
 * Receives a message; the caller owns its descriptor. Fails with -ECONNRESET at the end of the
 * stream, and with -EPROTO for a wrong version or an oversized payload.
 */
int vhost_user_receive(int socket_fd, struct vhost_user_message *message);

/* Closes `*fd` unless it is -1, and stores `new_fd` in it. */
void replace_fd(int *fd, int new_fd);

#endif
