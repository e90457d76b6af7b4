/* SPDX-License-Identifier: MIT */
/* The rdma_cm ABI, with the parts that the UAPI headers lack, or lacked in Linux 6.12. */
#ifndef CM_CM_ABI_H
#define CM_CM_ABI_H

#include <netinet/in.h>
#include <stdint.h>

/* After netinet/in.h, whose struct sockaddr_in6 it must use. */
#include <rdma/rdma_user_cm.h>

/* The kernel's enum rdma_cm_state. */
enum cm_state {
	CM_STATE_IDLE,
	CM_STATE_ADDR_QUERY,
	CM_STATE_ADDR_RESOLVED,
	CM_STATE_ROUTE_QUERY,
	CM_STATE_ROUTE_RESOLVED,
	CM_STATE_CONNECT,
	CM_STATE_DISCONNECT,
	CM_STATE_ADDR_BOUND,
	CM_STATE_LISTEN,
	CM_STATE_DEVICE_REMOVAL,
	CM_STATE_DESTROYING,
	CM_STATE_ADDRINFO_QUERY,
	CM_STATE_ADDRINFO_RESOLVED
};

/* The kernel's enum rdma_cm_event_type. */
enum cm_event_type {
	CM_EVENT_ADDR_RESOLVED,
	CM_EVENT_ADDR_ERROR,
	CM_EVENT_ROUTE_RESOLVED,
	CM_EVENT_ROUTE_ERROR,
	CM_EVENT_CONNECT_REQUEST,
	CM_EVENT_CONNECT_RESPONSE,
	CM_EVENT_CONNECT_ERROR,
	CM_EVENT_UNREACHABLE,
	CM_EVENT_REJECTED,
	CM_EVENT_ESTABLISHED,
	CM_EVENT_DISCONNECTED,
	CM_EVENT_DEVICE_REMOVAL,
	CM_EVENT_MULTICAST_JOIN,
	CM_EVENT_MULTICAST_ERROR,
	CM_EVENT_ADDR_CHANGE,
	CM_EVENT_TIMEWAIT_EXIT,
	CM_EVENT_ADDRINFO_RESOLVED,
	CM_EVENT_ADDRINFO_ERROR,
	CM_EVENT_USER,
	CM_EVENT_INTERNAL
};

/* The kernel's struct sockaddr_ib. All but the family is big-endian. */
struct cm_sockaddr_ib {
	sa_family_t family;
	uint16_t pkey;
	uint32_t flow_info;
	struct in6_addr gid;
	uint64_t service_id;
	uint64_t service_id_mask;
	uint64_t scope_id;
};

enum {
	CM_NOTIFY_COMM_EST = 4, /* the kernel's IB_EVENT_COMM_EST */

	/* The flags of the path that ucma_set_ib_path() selects. */
	CM_PATH_FLAGS_PRIMARY = IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL
};

/* Byte offsets in the PathRecord of struct ib_path_rec_data (IBTA volume 1, 15.2.5.16). */
enum {
	CM_PATH_DGID_OFFSET = 8,
	CM_PATH_SGID_OFFSET = 24,
	CM_PATH_HOP_LIMIT_OFFSET = 47
};

/*
 * Newer than Linux 6.12: RDMA_USER_CM_CMD_RESOLVE_IB_SERVICE, RDMA_USER_CM_CMD_WRITE_CM_EVENT and
 * RDMA_USER_CM_QUERY_IB_SERVICE, with their structs.
 */
enum {
	CM_CMD_RESOLVE_IB_SERVICE = 23,
	CM_CMD_WRITE_CM_EVENT = 24,
	CM_QUERY_IB_SERVICE = 3,
	CM_SERVICE_FLAG_ID = 1 << 0,
	CM_SERVICE_FLAG_NAME = 1 << 1,
	CM_SERVICE_NAME_SIZE = 64,
	CM_SERVICE_RECORD_SIZE = 176 /* struct ib_user_service_rec */
};

struct cm_resolve_ib_service {
	uint32_t id;
	uint32_t reserved;
	uint64_t service_id;
	uint8_t service_name[CM_SERVICE_NAME_SIZE];
	uint32_t flags;
	uint32_t service_reserved;
};

struct cm_query_ib_service_resp {
	uint32_t num_service_recs;
	uint32_t reserved;
	uint8_t recs[][CM_SERVICE_RECORD_SIZE];
};

struct cm_write_cm_event {
	uint32_t id;
	uint32_t reserved;
	uint32_t event;
	uint32_t status;
	union {
		struct rdma_ucm_conn_param conn;
		struct rdma_ucm_ud_param ud;
		uint64_t arg; /* the only member that the kernel reads */
	} param;
};

/* What one write() holds: a header, and a body as large as any command's. */
struct cm_message {
	struct rdma_ucm_cmd_hdr header;
	_Alignas(uint64_t) uint8_t body[sizeof(struct cm_write_cm_event)];
};

#endif
