/* SPDX-License-Identifier: MIT */
/*
 * The fake kernel's own list of the ABI, from the kernel's uverbs_std_types*.c, uverbs_cmd.c and
 * hw/. It is independent of the library's tables, so that an error in either is detected.
 */
#include "fakes/fake_kernel.h"

#include <rdma/mlx5_user_ioctl_cmds.h>

#define LIST(...) ((const struct abi_field[]){ __VA_ARGS__, { .role = ROLE_END } })
#define OBJECT(name) UVERBS_OBJECT_##name
#define MLX5_OBJECT(name) MLX5_IB_OBJECT_##name

/* clang-format off */
#define PLAIN { .role = ROLE_IN }
#define IN(value_) { .role = ROLE_IN, .value = (value_) }
#define OUT(bytes) { .role = ROLE_OUT, .arg = (bytes) }
#define ECHO(value_) { .role = ROLE_OUT, .value = (value_), .arg = 4 }
#define AS(role_, type) { .role = ROLE_##role_, .arg = (type) }
#define AS_VALUE(role_, type, value_) { .role = ROLE_##role_, .value = (value_), .arg = (type) }
#define ASYNC_FILE AS(FILE, OBJECT(ASYNC_EVENT))

/* A descriptor that is declared as a plain input of four bytes. */
#define FD_IN(role_, value_) { .role = ROLE_##role_, .value = (value_), .size = 4 }

#define CORE(object_, method_, run_, ...) \
	{ .object = (object_), .method = (method_), .run = (run_), .attrs = LIST(__VA_ARGS__) }
#define WITH_UHW(object_, method_, run_, ...) \
	{ .object = (object_), .method = (method_), .has_uhw = true, .run = (run_), \
	  .attrs = LIST(__VA_ARGS__) }
#define DESTROYS(type, method_) CORE(type, method_, NULL, AS(DESTROY, type))
#define DESTROYS_QUEUE(type, bytes) CORE(type, 1, run_destroy_queue, AS(DESTROY, type), OUT(bytes))

/* The driver's own attributes, from id DRIVER_NS + skip. */
#define VENDOR(driver, object_, method_, skip, needs_, run_, ...) \
	{ .driver_id = RDMA_DRIVER_##driver, .object = (object_), .method = (method_), \
	  .first = DRIVER_NS + (skip), .needs = (needs_), .run = (run_), .attrs = LIST(__VA_ARGS__) }
#define OWN(driver, object, index, needs, ...) \
	VENDOR(driver, object, DRIVER_NS + (index), 0, needs, NULL, __VA_ARGS__)
#define OWN_DESTROY(driver, object) OWN(driver, object, 1, 0, AS(DESTROY, object))

enum {
	RAW = RDMAPROXY_ALLOW_RAW,
	DEVX = RDMAPROXY_ALLOW_DEVX,
	BNXT_RE_PAGE = DRIVER_NS,
	BNXT_RE_NOTIFY,
	BNXT_RE_TOGGLE
};

const struct abi_method abi_methods[] = {
	CORE(OBJECT(DEVICE), UVERBS_METHOD_INFO_HANDLES, run_info_handles, IN(TYPE), OUT(4), OUT(0)),
	CORE(OBJECT(DEVICE), UVERBS_METHOD_QUERY_PORT, run_query_port, IN(PORT), OUT(WHOLE_BUFFER)),
	WITH_UHW(OBJECT(DEVICE), UVERBS_METHOD_GET_CONTEXT, run_get_context, OUT(4), OUT(8)),
	CORE(OBJECT(DEVICE), UVERBS_METHOD_QUERY_CONTEXT, NULL, OUT(4), OUT(8)),
	CORE(OBJECT(DEVICE), UVERBS_METHOD_QUERY_GID_TABLE, run_query_gid_table,
	     IN(LENGTH), IN(FLAGS), OUT(0), OUT(8)),
	CORE(OBJECT(DEVICE), UVERBS_METHOD_QUERY_GID_ENTRY, run_query_gid_entry,
	     IN(PORT), IN(INDEX), IN(FLAGS), OUT(WHOLE_BUFFER)),
	CORE(OBJECT(DEVICE), NEWER_METHOD_QUERY_PORT_SPEED, NULL, IN(PORT), OUT(8)),
	CORE(OBJECT(DEVICE), NEWER_METHOD_QUERY_COMP_CNTR_CAPS, NULL, OUT(4), OUT(8), OUT(4)),

	WITH_UHW(OBJECT(CQ), UVERBS_METHOD_CQ_CREATE, run_create_cq,
		 AS(NEW, OBJECT(CQ)), IN(ENTRIES), IN(COOKIE), AS(FILE, OBJECT(COMP_CHANNEL)), PLAIN,
		 IN(FLAGS), ECHO(ENTRIES), ASYNC_FILE, PLAIN, PLAIN, AS_VALUE(DMABUF, 0, DMABUF), PLAIN,
		 PLAIN),
	WITH_UHW(OBJECT(QP), UVERBS_METHOD_QP_CREATE, run_create_qp_method,
		 AS(NEW, OBJECT(QP)), AS(PARENT, OBJECT(XRCD)), AS(PARENT, OBJECT(PD)),
		 AS_VALUE(PARENT, OBJECT(SRQ), SRQ), AS(PARENT, OBJECT(CQ)), AS(PARENT, OBJECT(CQ)),
		 AS_VALUE(PARENT, OBJECT(RWQ_IND_TBL), TABLE), IN(COOKIE), PLAIN, IN(TYPE), IN(FLAGS),
		 IN(SOURCE_QPN), ASYNC_FILE, OUT(sizeof(struct ib_uverbs_qp_cap)), OUT(4), PLAIN,
		 PLAIN, PLAIN),
	CORE(OBJECT(QP), NEWER_METHOD_QP_ATTACH_COMP_CNTR, NULL,
	     AS(TARGET, OBJECT(QP)), AS(USE, NEWER_OBJECT_COMP_CNTR), PLAIN),
	WITH_UHW(OBJECT(SRQ), UVERBS_METHOD_SRQ_CREATE, run_create_srq,
		 AS(NEW, OBJECT(SRQ)), AS(PARENT, OBJECT(PD)), AS(PARENT, OBJECT(XRCD)),
		 AS(PARENT, OBJECT(CQ)), IN(COOKIE), IN(RECV_WR), IN(RECV_SGE), PLAIN, PLAIN, IN(TYPE),
		 ASYNC_FILE, ECHO(RECV_WR), ECHO(RECV_SGE), OUT(4)),
	WITH_UHW(OBJECT(WQ), UVERBS_METHOD_WQ_CREATE, run_create_wq,
		 AS(NEW, OBJECT(WQ)), AS(PARENT, OBJECT(PD)), AS(PARENT, OBJECT(CQ)), IN(COOKIE),
		 IN(TYPE), ASYNC_FILE, IN(RECV_WR), IN(RECV_SGE), IN(FLAGS), ECHO(RECV_WR),
		 ECHO(RECV_SGE), OUT(4)),
	DESTROYS_QUEUE(OBJECT(CQ), 8),
	DESTROYS_QUEUE(OBJECT(QP), 4),
	DESTROYS_QUEUE(OBJECT(SRQ), 4),
	DESTROYS_QUEUE(OBJECT(WQ), 4),

	CORE(OBJECT(MR), UVERBS_METHOD_DM_MR_REG, NULL,
	     AS(NEW, OBJECT(MR)), PLAIN, IN(LENGTH), AS(PARENT, OBJECT(PD)), IN(ACCESS),
	     AS(PARENT, OBJECT(DM)), OUT(4), OUT(4)),
	CORE(OBJECT(MR), UVERBS_METHOD_QUERY_MR, run_query_mr,
	     AS(TARGET, OBJECT(MR)), OUT(4), OUT(4), OUT(8), OUT(8)),
	CORE(OBJECT(MR), UVERBS_METHOD_REG_DMABUF_MR, run_reg_mr,
	     AS(NEW, OBJECT(MR)), AS(PARENT, OBJECT(PD)), IN(ADDRESS), IN(LENGTH), IN(IOVA),
	     FD_IN(DMABUF, DMABUF), IN(ACCESS), OUT(4), OUT(4)),
	CORE(OBJECT(MR), NEWER_METHOD_REG_MR, run_reg_mr,
	     AS(NEW, OBJECT(MR)), AS(PARENT, OBJECT(PD)), AS(PARENT, NEWER_OBJECT_DMAH), IN(IOVA),
	     IN(ADDRESS), IN(LENGTH), IN(ACCESS), AS_VALUE(DMABUF, 0, DMABUF), PLAIN, OUT(4), OUT(4)),
	DESTROYS(OBJECT(MR), UVERBS_METHOD_MR_DESTROY),

	DESTROYS(OBJECT(PD), UVERBS_METHOD_PD_DESTROY),
	DESTROYS(OBJECT(AH), UVERBS_METHOD_AH_DESTROY),
	DESTROYS(OBJECT(MW), UVERBS_METHOD_MW_DESTROY),
	DESTROYS(OBJECT(FLOW), UVERBS_METHOD_FLOW_DESTROY),
	DESTROYS(OBJECT(XRCD), UVERBS_METHOD_XRCD_DESTROY),
	DESTROYS(OBJECT(RWQ_IND_TBL), UVERBS_METHOD_RWQ_IND_TBL_DESTROY),
	DESTROYS(OBJECT(FLOW_ACTION), UVERBS_METHOD_FLOW_ACTION_DESTROY),
	{ .object = OBJECT(DM), .method = UVERBS_METHOD_DM_ALLOC,
	  .needs = RDMAPROXY_ALLOW_DEVICE_MEMORY, .attrs = LIST(AS(NEW, OBJECT(DM)), PLAIN, PLAIN) },
	DESTROYS(OBJECT(DM), UVERBS_METHOD_DM_FREE),
	CORE(OBJECT(COUNTERS), UVERBS_METHOD_COUNTERS_CREATE, NULL, AS(NEW, OBJECT(COUNTERS))),
	DESTROYS(OBJECT(COUNTERS), UVERBS_METHOD_COUNTERS_DESTROY),
	CORE(OBJECT(COUNTERS), UVERBS_METHOD_COUNTERS_READ, NULL,
	     AS(TARGET, OBJECT(COUNTERS)), OUT(WHOLE_BUFFER), PLAIN),
	CORE(OBJECT(ASYNC_EVENT), UVERBS_METHOD_ASYNC_EVENT_ALLOC, NULL,
	     AS(NEW_FILE, OBJECT(ASYNC_EVENT))),
	CORE(NEWER_OBJECT_DMAH, NEWER_METHOD_CREATE, NULL,
	     AS(NEW, NEWER_OBJECT_DMAH), PLAIN, PLAIN, PLAIN),
	DESTROYS(NEWER_OBJECT_DMAH, NEWER_METHOD_DESTROY),
	CORE(NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_CREATE, run_create_comp_cntr,
	     AS(NEW, NEWER_OBJECT_COMP_CNTR)),
	DESTROYS(NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_DESTROY),
	CORE(NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_COMP_CNTR_MODIFY, NULL,
	     AS(TARGET, NEWER_OBJECT_COMP_CNTR), PLAIN, PLAIN, PLAIN),
	CORE(NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_COMP_CNTR_READ, NULL,
	     AS(TARGET, NEWER_OBJECT_COMP_CNTR), PLAIN, OUT(8)),

	/* What mlx5 adds to the core's methods. */
	VENDOR(MLX5, OBJECT(DEVICE), UVERBS_METHOD_QUERY_CONTEXT, 0, 0, NULL, OUT(WHOLE_BUFFER)),
	VENDOR(MLX5, OBJECT(CQ), UVERBS_METHOD_CQ_CREATE, 2, 0, NULL, PLAIN, PLAIN),
	VENDOR(MLX5, OBJECT(QP), UVERBS_METHOD_QP_CREATE, 2, 0, NULL, PLAIN),
	VENDOR(MLX5, OBJECT(MR), UVERBS_METHOD_REG_DMABUF_MR, 0, 0, NULL, PLAIN),
	VENDOR(MLX5, OBJECT(DM), UVERBS_METHOD_DM_ALLOC, 0, 0, NULL, OUT(8), OUT(2), PLAIN),

	OWN(MLX5, OBJECT(DEVICE), 0, 0, IN(PORT), OUT(WHOLE_BUFFER)),
	OWN(MLX5, OBJECT(DEVICE), 1, RDMAPROXY_ALLOW_DATA_DIRECT, OUT(WHOLE_BUFFER)),
	OWN(MLX5, OBJECT(PD), 0, 0, AS(TARGET, OBJECT(PD)), OUT(4)),
	OWN(MLX5, OBJECT(DM), 0, 0, AS(TARGET, OBJECT(DM)), PLAIN, OUT(8), OUT(2)),
	OWN(MLX5, OBJECT(DM), 1, 0, AS(TARGET, OBJECT(DM)), OUT(8), OUT(2), OUT(8)),
	OWN(MLX5, MLX5_OBJECT(UAR), 0, 0, AS(NEW, MLX5_OBJECT(UAR)), PLAIN, OUT(8), OUT(4), OUT(4)),
	OWN_DESTROY(MLX5, MLX5_OBJECT(UAR)),
	OWN(MLX5, MLX5_OBJECT(PP), 0, DEVX, AS(NEW, MLX5_OBJECT(PP)), PLAIN, PLAIN, OUT(2)),
	OWN_DESTROY(MLX5, MLX5_OBJECT(PP)),

	OWN(MLX5, MLX5_OBJECT(FLOW_MATCHER), 0, RAW,
	    AS(NEW, MLX5_OBJECT(FLOW_MATCHER)), PLAIN, PLAIN, PLAIN, PLAIN, PLAIN, PLAIN),
	OWN_DESTROY(MLX5, MLX5_OBJECT(FLOW_MATCHER)),
	OWN(MLX5, OBJECT(FLOW), 0, RAW,
	    AS(NEW, OBJECT(FLOW)), PLAIN, AS(PARENT, OBJECT(QP)), AS(USE, MLX5_OBJECT(DEVX_OBJ)),
	    AS(PARENT, MLX5_OBJECT(FLOW_MATCHER)), AS(PARENTS, OBJECT(FLOW_ACTION)), PLAIN,
	    AS(PARENTS, MLX5_OBJECT(DEVX_OBJ)), PLAIN, PLAIN),
	OWN_DESTROY(MLX5, OBJECT(FLOW)),
	OWN(MLX5, OBJECT(FLOW_ACTION), 0, RAW, AS(NEW, OBJECT(FLOW_ACTION)), PLAIN, PLAIN),
	OWN(MLX5, OBJECT(FLOW_ACTION), 1, RAW, AS(NEW, OBJECT(FLOW_ACTION)), PLAIN, PLAIN, PLAIN),

	VENDOR(MLX5, MLX5_OBJECT(DEVX), DRIVER_NS, 0, 0, run_devx_other, PLAIN, OUT(WHOLE_BUFFER)),
	OWN(MLX5, MLX5_OBJECT(DEVX), 1, DEVX, PLAIN, OUT(4)),
	OWN(MLX5, MLX5_OBJECT(DEVX), 2, DEVX, PLAIN, OUT(4)),
	OWN(MLX5, MLX5_OBJECT(DEVX), 3, DEVX,
	    AS(FILE, MLX5_OBJECT(DEVX_ASYNC_EVENT_FD)), AS(USE, ANY_OBJECT), PLAIN,
	    FD_IN(EVENTFD, NO_VALUE), PLAIN),
	OWN(MLX5, MLX5_OBJECT(DEVX_OBJ), 0, DEVX,
	    AS(NEW, MLX5_OBJECT(DEVX_OBJ)), PLAIN, OUT(WHOLE_BUFFER)),
	OWN_DESTROY(MLX5, MLX5_OBJECT(DEVX_OBJ)),
	OWN(MLX5, MLX5_OBJECT(DEVX_OBJ), 2, DEVX, AS(TARGET, ANY_OBJECT), PLAIN, OUT(WHOLE_BUFFER)),
	OWN(MLX5, MLX5_OBJECT(DEVX_OBJ), 3, DEVX, AS(TARGET, ANY_OBJECT), PLAIN, OUT(WHOLE_BUFFER)),
	OWN(MLX5, MLX5_OBJECT(DEVX_OBJ), 4, DEVX,
	    AS(TARGET, ANY_OBJECT), PLAIN, AS(FILE, MLX5_OBJECT(DEVX_ASYNC_CMD_FD)), PLAIN, PLAIN),
	VENDOR(MLX5, MLX5_OBJECT(DEVX_UMEM), DRIVER_NS, 0, DEVX, run_devx_umem,
	       AS(NEW, MLX5_OBJECT(DEVX_UMEM)), IN(ADDRESS), IN(LENGTH), IN(ACCESS), OUT(4), PLAIN,
	       AS_VALUE(DMABUF, 0, DMABUF)),
	OWN_DESTROY(MLX5, MLX5_OBJECT(DEVX_UMEM)),
	OWN(MLX5, MLX5_OBJECT(DEVX_ASYNC_CMD_FD), 0, DEVX,
	    AS(NEW_FILE, MLX5_OBJECT(DEVX_ASYNC_CMD_FD))),
	OWN(MLX5, MLX5_OBJECT(DEVX_ASYNC_EVENT_FD), 0, DEVX,
	    AS(NEW_FILE, MLX5_OBJECT(DEVX_ASYNC_EVENT_FD)), PLAIN),

	VENDOR(EFA, NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_CREATE, 0, 0, NULL, PLAIN, PLAIN),
	OWN(EFA, OBJECT(MR), 0, 0, AS(TARGET, OBJECT(MR)), OUT(2), OUT(2), OUT(2), OUT(2)),

	OWN(BNXT_RE, BNXT_RE_PAGE, 0, 0, AS(NEW, BNXT_RE_PAGE), PLAIN, OUT(4), OUT(8), OUT(4)),
	OWN_DESTROY(BNXT_RE, BNXT_RE_PAGE),
	OWN(BNXT_RE, BNXT_RE_NOTIFY, 0, 0, { .role = ROLE_END }),
	OWN(BNXT_RE, BNXT_RE_TOGGLE, 0, 0,
	    AS(NEW, BNXT_RE_TOGGLE), PLAIN, PLAIN, OUT(8), OUT(4), OUT(4)),
	OWN_DESTROY(BNXT_RE, BNXT_RE_TOGGLE),

	{ .attrs = NULL }
};

/* A member of struct ib_uverbs_NAME. */
#define AT(name, member, role_, value_, type) \
	{ .role = ROLE_##role_, .value = (value_), .arg = (type), \
	  .offset = offsetof(struct ib_uverbs_##name, member), \
	  .size = sizeof(((struct ib_uverbs_##name *)0)->member) }
#define GET(name, member, value) AT(name, member, IN, value, 0)
#define PUT(name, member, value) AT(name, member, OUT, value, 0)
#define HANDLE(name, member, role, type) AT(name, member, role, NO_VALUE, OBJECT(type))
#define SIZE(name) sizeof(struct ib_uverbs_##name)
#define UP_TO(name, member) RDMAPROXY_END(ib_uverbs_##name, member)

#define COMMAND(command, in, out, run, ...) { command, in, out, run, LIST(__VA_ARGS__) }
#define WITH_RESPONSE(command, name, run, ...) \
	COMMAND(command, SIZE(name), SIZE(name##_resp), run, __VA_ARGS__)
#define WITHOUT_RESPONSE(command, name, run, ...) COMMAND(command, SIZE(name), 0, run, __VA_ARGS__)

const struct abi_command abi_commands[] = {
	WITH_RESPONSE(CMD(GET_CONTEXT), get_context, run_get_context,
		HANDLE(get_context_resp, async_fd, NEW_FILE, ASYNC_EVENT)),
	WITH_RESPONSE(CMD(QUERY_DEVICE), query_device, run_query_device, PLAIN),
	COMMAND(EX_CMD(QUERY_DEVICE), SIZE(ex_query_device),
		UP_TO(ex_query_device_resp, response_length), run_query_device, PLAIN),
	WITH_RESPONSE(CMD(QUERY_PORT), query_port, run_query_port, GET(query_port, port_num, PORT)),
	WITH_RESPONSE(CMD(ALLOC_PD), alloc_pd, NULL, HANDLE(alloc_pd_resp, pd_handle, NEW, PD)),
	WITHOUT_RESPONSE(CMD(DEALLOC_PD), dealloc_pd, NULL, HANDLE(dealloc_pd, pd_handle, DESTROY, PD)),
	WITH_RESPONSE(CMD(CREATE_AH), create_ah, NULL,
		HANDLE(create_ah_resp, ah_handle, NEW, AH), HANDLE(create_ah, pd_handle, PARENT, PD)),
	WITHOUT_RESPONSE(CMD(DESTROY_AH), destroy_ah, NULL, HANDLE(destroy_ah, ah_handle, DESTROY, AH)),

	WITH_RESPONSE(CMD(REG_MR), reg_mr, run_reg_mr,
		HANDLE(reg_mr_resp, mr_handle, NEW, MR), HANDLE(reg_mr, pd_handle, PARENT, PD),
		GET(reg_mr, start, ADDRESS), GET(reg_mr, length, LENGTH), GET(reg_mr, hca_va, IOVA),
		GET(reg_mr, access_flags, ACCESS), PUT(reg_mr_resp, lkey, NO_VALUE),
		PUT(reg_mr_resp, rkey, NO_VALUE)),
	WITH_RESPONSE(CMD(REREG_MR), rereg_mr, run_rereg_mr,
		HANDLE(rereg_mr, mr_handle, TARGET, MR), GET(rereg_mr, flags, FLAGS),
		GET(rereg_mr, start, ADDRESS), GET(rereg_mr, length, LENGTH),
		GET(rereg_mr, hca_va, IOVA), GET(rereg_mr, pd_handle, INDEX),
		GET(rereg_mr, access_flags, ACCESS), PUT(rereg_mr_resp, lkey, NO_VALUE),
		PUT(rereg_mr_resp, rkey, NO_VALUE)),
	WITHOUT_RESPONSE(CMD(DEREG_MR), dereg_mr, NULL, HANDLE(dereg_mr, mr_handle, DESTROY, MR)),
	WITH_RESPONSE(CMD(ALLOC_MW), alloc_mw, NULL,
		HANDLE(alloc_mw_resp, mw_handle, NEW, MW), HANDLE(alloc_mw, pd_handle, PARENT, PD),
		PUT(alloc_mw_resp, rkey, NO_VALUE)),
	WITHOUT_RESPONSE(CMD(DEALLOC_MW), dealloc_mw, NULL, HANDLE(dealloc_mw, mw_handle, DESTROY, MW)),

	WITH_RESPONSE(CMD(CREATE_COMP_CHANNEL), create_comp_channel, NULL,
		HANDLE(create_comp_channel_resp, fd, NEW_FILE, COMP_CHANNEL)),
	WITH_RESPONSE(CMD(CREATE_CQ), create_cq, run_create_cq,
		HANDLE(create_cq_resp, cq_handle, NEW, CQ), GET(create_cq, user_handle, COOKIE),
		GET(create_cq, cqe, ENTRIES), HANDLE(create_cq, comp_channel, FILE, COMP_CHANNEL),
		PUT(create_cq_resp, cqe, ENTRIES)),
	COMMAND(EX_CMD(CREATE_CQ), SIZE(ex_create_cq), SIZE(ex_create_cq_resp), run_create_cq,
		HANDLE(create_cq_resp, cq_handle, NEW, CQ), GET(ex_create_cq, user_handle, COOKIE),
		GET(ex_create_cq, cqe, ENTRIES), HANDLE(ex_create_cq, comp_channel, FILE, COMP_CHANNEL),
		PUT(create_cq_resp, cqe, ENTRIES)),
	WITH_RESPONSE(CMD(RESIZE_CQ), resize_cq, run_resize_cq,
		HANDLE(resize_cq, cq_handle, TARGET, CQ), GET(resize_cq, cqe, ENTRIES),
		PUT(resize_cq_resp, cqe, ENTRIES)),
	WITHOUT_RESPONSE(EX_CMD(MODIFY_CQ), ex_modify_cq, NULL,
			 HANDLE(ex_modify_cq, cq_handle, TARGET, CQ)),
	WITH_RESPONSE(CMD(DESTROY_CQ), destroy_cq, run_destroy_queue,
		HANDLE(destroy_cq, cq_handle, DESTROY, CQ)),
	WITH_RESPONSE(CMD(POLL_CQ), poll_cq, run_poll_cq,
		HANDLE(poll_cq, cq_handle, TARGET, CQ), GET(poll_cq, ne, ENTRIES)),
	WITHOUT_RESPONSE(CMD(REQ_NOTIFY_CQ), req_notify_cq, run_post,
	       HANDLE(req_notify_cq, cq_handle, TARGET, CQ)),

	WITH_RESPONSE(CMD(CREATE_QP), create_qp, run_create_qp_command,
		HANDLE(create_qp_resp, qp_handle, NEW, QP), PUT(create_qp_resp, qpn, NO_VALUE)),
	COMMAND(EX_CMD(CREATE_QP), UP_TO(ex_create_qp, comp_mask), SIZE(ex_create_qp_resp),
		run_create_qp_command,
		HANDLE(create_qp_resp, qp_handle, NEW, QP), PUT(create_qp_resp, qpn, NO_VALUE)),
	COMMAND(CMD(OPEN_QP), SIZE(open_qp), SIZE(create_qp_resp), run_open_qp,
		HANDLE(create_qp_resp, qp_handle, NEW, QP), HANDLE(open_qp, pd_handle, PARENT, XRCD),
		GET(open_qp, user_handle, COOKIE), GET(open_qp, qp_type, TYPE),
		GET(open_qp, qpn, INDEX), PUT(create_qp_resp, qpn, INDEX)),
	WITH_RESPONSE(CMD(QUERY_QP), query_qp, run_query_qp, HANDLE(query_qp, qp_handle, TARGET, QP)),
	WITHOUT_RESPONSE(CMD(MODIFY_QP), modify_qp, run_modify_qp,
			 HANDLE(modify_qp, qp_handle, TARGET, QP)),
	WITHOUT_RESPONSE(EX_CMD(MODIFY_QP), modify_qp, run_modify_qp,
			 HANDLE(modify_qp, qp_handle, TARGET, QP)),
	WITH_RESPONSE(CMD(DESTROY_QP), destroy_qp, run_destroy_queue,
		HANDLE(destroy_qp, qp_handle, DESTROY, QP)),
	WITH_RESPONSE(CMD(POST_SEND), post_send, run_post,
		HANDLE(post_send, qp_handle, TARGET, QP), GET(post_send, wr_count, ENTRIES)),
	WITHOUT_RESPONSE(CMD(ATTACH_MCAST), attach_mcast, run_multicast,
	       HANDLE(attach_mcast, qp_handle, TARGET, QP)),
	WITHOUT_RESPONSE(CMD(DETACH_MCAST), detach_mcast, run_multicast,
	       HANDLE(detach_mcast, qp_handle, TARGET, QP)),

	WITH_RESPONSE(CMD(CREATE_SRQ), create_srq, run_create_srq,
		HANDLE(create_srq_resp, srq_handle, NEW, SRQ), GET(create_srq, user_handle, COOKIE),
		HANDLE(create_srq, pd_handle, PARENT, PD), GET(create_srq, max_wr, RECV_WR),
		GET(create_srq, max_sge, RECV_SGE), PUT(create_srq_resp, max_wr, RECV_WR)),
	COMMAND(CMD(CREATE_XSRQ), SIZE(create_xsrq), SIZE(create_srq_resp), run_create_srq,
		HANDLE(create_srq_resp, srq_handle, NEW, SRQ), GET(create_xsrq, user_handle, COOKIE),
		GET(create_xsrq, srq_type, TYPE), HANDLE(create_xsrq, pd_handle, PARENT, PD),
		GET(create_xsrq, max_wr, RECV_WR), GET(create_xsrq, max_sge, RECV_SGE),
		PUT(create_srq_resp, max_wr, RECV_WR), PUT(create_srq_resp, srqn, NO_VALUE)),
	WITHOUT_RESPONSE(CMD(MODIFY_SRQ), modify_srq, run_modify_srq,
	       HANDLE(modify_srq, srq_handle, TARGET, SRQ), GET(modify_srq, attr_mask, FLAGS)),
	WITH_RESPONSE(CMD(QUERY_SRQ), query_srq, NULL, HANDLE(query_srq, srq_handle, TARGET, SRQ)),
	WITH_RESPONSE(CMD(DESTROY_SRQ), destroy_srq, run_destroy_queue,
		HANDLE(destroy_srq, srq_handle, DESTROY, SRQ)),

	WITH_RESPONSE(CMD(OPEN_XRCD), open_xrcd, NULL,
		HANDLE(open_xrcd_resp, xrcd_handle, NEW, XRCD), AT(open_xrcd, fd, INODE, NO_VALUE, 0)),
	WITHOUT_RESPONSE(CMD(CLOSE_XRCD), close_xrcd, NULL,
			 HANDLE(close_xrcd, xrcd_handle, DESTROY, XRCD)),
	WITH_RESPONSE(EX_CMD(CREATE_FLOW), create_flow, run_create_flow,
		HANDLE(create_flow_resp, flow_handle, NEW, FLOW),
		HANDLE(create_flow, qp_handle, PARENT, QP), GET(create_flow, flow_attr.type, TYPE)),
	WITHOUT_RESPONSE(EX_CMD(DESTROY_FLOW), destroy_flow, NULL,
	       HANDLE(destroy_flow, flow_handle, DESTROY, FLOW)),
	COMMAND(EX_CMD(CREATE_WQ), UP_TO(ex_create_wq, max_sge), SIZE(ex_create_wq_resp),
		run_create_wq,
		HANDLE(ex_create_wq_resp, wq_handle, NEW, WQ), GET(ex_create_wq, user_handle, COOKIE),
		HANDLE(ex_create_wq, pd_handle, PARENT, PD), HANDLE(ex_create_wq, cq_handle, PARENT, CQ),
		PUT(ex_create_wq_resp, wqn, NO_VALUE)),
	COMMAND(EX_CMD(MODIFY_WQ), UP_TO(ex_modify_wq, curr_wq_state), 0, NULL,
		HANDLE(ex_modify_wq, wq_handle, TARGET, WQ)),
	WITH_RESPONSE(EX_CMD(DESTROY_WQ), ex_destroy_wq, run_destroy_queue,
		HANDLE(ex_destroy_wq, wq_handle, DESTROY, WQ)),
	WITH_RESPONSE(EX_CMD(CREATE_RWQ_IND_TBL), ex_create_rwq_ind_table, run_create_table,
		HANDLE(ex_create_rwq_ind_table_resp, ind_tbl_handle, NEW, RWQ_IND_TBL),
		GET(ex_create_rwq_ind_table, log_ind_tbl_size, LENGTH)),
	WITHOUT_RESPONSE(EX_CMD(DESTROY_RWQ_IND_TBL), ex_destroy_rwq_ind_table, NULL,
	       HANDLE(ex_destroy_rwq_ind_table, ind_tbl_handle, DESTROY, RWQ_IND_TBL)),

	{ .fields = NULL }
};
/* clang-format on */
