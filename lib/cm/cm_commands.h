/* SPDX-License-Identifier: MIT */
/* The table entries of rdma_cm's commands. Each is defined next to its handler. */
#ifndef CM_CM_COMMANDS_H
#define CM_CM_COMMANDS_H

#include "cm/cm_request.h"

/* create_id.c */
extern const struct cm_command rdmaproxy__cm_cmd_create_id;
extern const struct cm_command rdmaproxy__cm_cmd_destroy_id;

/* migrate_id.c */
extern const struct cm_command rdmaproxy__cm_cmd_migrate_id;

/* bind.c */
extern const struct cm_command rdmaproxy__cm_cmd_bind;
extern const struct cm_command rdmaproxy__cm_cmd_bind_ip;
extern const struct cm_command rdmaproxy__cm_cmd_listen;
extern const struct cm_command rdmaproxy__cm_cmd_resolve_addr;
extern const struct cm_command rdmaproxy__cm_cmd_resolve_ip;

/* route.c */
extern const struct cm_command rdmaproxy__cm_cmd_resolve_ib_service;
extern const struct cm_command rdmaproxy__cm_cmd_resolve_route;
extern const struct cm_command rdmaproxy__cm_cmd_set_option;

/* cm_query.c */
extern const struct cm_command rdmaproxy__cm_cmd_init_qp_attr;
extern const struct cm_command rdmaproxy__cm_cmd_query;
extern const struct cm_command rdmaproxy__cm_cmd_query_route;

/* connect.c */
extern const struct cm_command rdmaproxy__cm_cmd_accept;
extern const struct cm_command rdmaproxy__cm_cmd_connect;
extern const struct cm_command rdmaproxy__cm_cmd_disconnect;
extern const struct cm_command rdmaproxy__cm_cmd_notify;
extern const struct cm_command rdmaproxy__cm_cmd_reject;

/* cm_mcast.c */
extern const struct cm_command rdmaproxy__cm_cmd_join_ip_mcast;
extern const struct cm_command rdmaproxy__cm_cmd_join_mcast;
extern const struct cm_command rdmaproxy__cm_cmd_leave_mcast;

/* event.c */
extern const struct cm_command rdmaproxy__cm_cmd_get_event;
extern const struct cm_command rdmaproxy__cm_cmd_write_cm_event;

#endif
