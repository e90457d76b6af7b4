/* SPDX-License-Identifier: MIT */
/* The steps of the scenario. */
#include "support/scenario.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include <linux/netlink.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_netlink.h>
#include <rdmaproxy/netlink.h>

#include "fakes/fake_cm.h"
#include "support/verbs_calls.h"

#define STEP(call) record_step(scenario, #call, call)
#define COMMAND(command, in, out) STEP(send_command(&scenario->context, command, in, out, NULL))
#define IN(tag, ...)                                                \
	((struct buffer){ &(struct ib_uverbs_##tag){ __VA_ARGS__ }, \
			  sizeof(struct ib_uverbs_##tag) })
#define OUT(tag) ((struct buffer){ NULL, sizeof(struct ib_uverbs_##tag) })
#define OUTPUT_BUFFER(size) ((struct buffer){ NULL, size })

/* A vendor's payload, as the 64-bit words of its struct. */
#define PAYLOAD(...)                                                                          \
	(&(struct uhw){ { (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }) }, \
			OUTPUT_BUFFER(64) })
#define HALVES(low, high) ((uint64_t)(high) << 32 | (low))

enum {
	RING_SIZE = 16 * PAGE,
	LARGE_MR_SIZE = 64 * PAGE /* enough for the library to populate its mirror */
};

static void check_resource_usage(const struct verbs_scenario *scenario, const char *name)
{
	struct rdmaproxy_usage usage;

	rdmaproxy_usage(scenario->guest->proxy, &usage);
	fake_require(usage.current[RDMAPROXY_QUOTA_PINNED] == scenario->guest->counts.live_bytes,
		     "after %s, %" PRIu64 " bytes are charged and %" PRIu64 " pinned", name,
		     usage.current[RDMAPROXY_QUOTA_PINNED], scenario->guest->counts.live_bytes);

	/* An rdma_cm id that the host failed to destroy is left for its file's close. */
	if (scenario->is_revoked || fake_cm.ids)
		return;

	/* A rereg that could not list the host's MRs keeps its old pin, and an MR's charge with it.
	 */
	const uint64_t extra =
		usage.current[RDMAPROXY_QUOTA_OBJECTS] - fake_host.objects - fake_host.attachments;

	fake_require(!extra || extra == scenario->guest->counts.live_pins - fake_host.pins,
		     "after %s, the library and the host count different objects", name);
}

static int record_step(struct verbs_scenario *scenario, const char *name, int64_t result)
{
	if (fault_get_failed_point() && !scenario->faulted_step)
		scenario->faulted_step = name;
	if (result < 0 && !scenario->failed_step) {
		scenario->failed_step = name;
		scenario->error = (int)result;
	}
	check_resource_usage(scenario, name);
	return (int)result;
}

static void destroy_unless_revoking(struct verbs_scenario *scenario, uint16_t type, uint32_t handle)
{
	if (!scenario->ends_by_revocation)
		STEP(destroy_object(&scenario->context, type, handle));
}

static int close_fd(const struct verbs_scenario *scenario, int32_t fd)
{
	guest_close(scenario->guest, fd);
	return 0;
}

static uint64_t alloc_pages(const struct verbs_scenario *scenario, uint64_t length, uint32_t memory)
{
	return guest_alloc(scenario->guest, length, memory);
}

/*
 * Sends a method whose attributes have the ids from `first` on. In `signature`, 'h' is the next of
 * `words`, 'i' and 'I' are that as an input of 4 or 8 bytes, and a digit is an output of that size.
 */
static int send_method(const struct verbs_scenario *scenario, uint16_t object, uint16_t id,
		       const char *signature, const uint64_t *words)
{
	uint16_t first = id < DRIVER_NS ? 0 : DRIVER_NS;
	struct request request;

	request_init_method(&request, &scenario->context, object, id);
	for (uint16_t i = 0; signature[i]; i++) {
		if (signature[i] == 'h')
			request_add_word(&request, first + i, *words++);
		else if (signature[i] == 'i')
			request_add_u32(&request, first + i, *words++);
		else if (signature[i] == 'I')
			request_add_u64(&request, first + i, *words++);
		else
			request_add_output(&request, first + i, OUTPUT_BUFFER(signature[i] - '0'));
	}
	return signature[0] == 'h' ? send_create(&request) : request_send(&request);
}

#define METHOD(object, id, signature, ...) \
	STEP(send_method(scenario, object, id, signature, (const uint64_t[]){ __VA_ARGS__ }))

static void run_queries(struct verbs_scenario *scenario)
{
	const struct context *context = &scenario->context;
	struct ib_uverbs_ex_query_device_resp device;
	struct ib_uverbs_query_port_resp port;
	struct ib_uverbs_gid_entry gids[FIXTURE_GIDS];
	uint64_t count;

	STEP(query_device(context, &device, NULL));
	COMMAND(CMD(QUERY_DEVICE), IN(query_device, 0), OUT(query_device_resp));
	STEP(query_port(context, 1, &port));
	STEP(query_gid(context, GID_IPV4, gids));
	STEP(query_gid_table(context, BUFFER(gids), sizeof(*gids), &count));
	METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT, "48", 0);
	METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES, "I48", UVERBS_OBJECT_PD);
	METHOD(UVERBS_OBJECT_DEVICE, NEWER_METHOD_QUERY_PORT_SPEED, "I8", 1);
	METHOD(UVERBS_OBJECT_DEVICE, NEWER_METHOD_QUERY_COMP_CNTR_CAPS, "484", 0);
}

static void run_memory_verbs(struct verbs_scenario *scenario, uint32_t pd)
{
	const struct context *context = &scenario->context;
	int32_t dmabuf = guest_create_fd(scenario->guest, GUEST_FD_DMABUF, 0);
	struct region mixed = { pd, alloc_pages(scenario, 3 * PAGE, MEMORY_MIXED), 3 * PAGE,
				ACCESS_WRITE };
	uint32_t mw = STEP(alloc_mw(context, pd));
	uint32_t dm = STEP(alloc_dm(context, PAGE));
	uint32_t mrs[5];

	mrs[0] = STEP(reg_mr(context, pd, alloc_pages(scenario, PAGE, 0), PAGE, ACCESS_WRITE));
	mrs[1] = STEP(reg_mr(context, pd, alloc_pages(scenario, LARGE_MR_SIZE, MEMORY_BY_FD),
			     LARGE_MR_SIZE, 0));
	mrs[2] = STEP(reg_mr_ex(context, &mixed, 0));
	mrs[3] = STEP(reg_dmabuf_mr(context, &(struct region){ .pd = pd, .length = PAGE }, dmabuf));
	mrs[4] = STEP(reg_dm_mr(context, pd, dm, PAGE));
	STEP(rereg_mr(context, mrs[0], REREG_TRANSLATION | REREG_PD, &mixed));
	METHOD(UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, "h4488", mrs[0]);
	for (size_t i = 0; i < ARRAY_SIZE(mrs); i++)
		destroy_unless_revoking(scenario, UVERBS_OBJECT_MR, mrs[i]);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_MW, mw);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_DM, dm);
}

static void run_events(struct verbs_scenario *scenario)
{
	const struct context *context = &scenario->context;
	struct cq_init init = { .entries = 1, .is_extended = true };
	struct ib_uverbs_async_event_desc event;

	init.channel = STEP(create_channel(context));

	uint32_t cq = STEP(create_cq(context, &init, NULL));

	COMMAND(CMD(REQ_NOTIFY_CQ), IN(req_notify_cq, .cq_handle = cq), NO_BUFFER);
	COMMAND(EX_CMD(MODIFY_CQ), IN(ex_modify_cq, .cq_handle = cq, .attr_mask = 1), NO_BUFFER);
	STEP(resize_cq(context, cq, 2, NULL));
	fake_host_queue_completion(context, cq);
	fake_host_queue_async_event(context, cq, EVENT_CQ_ERROR);
	for (int i = 0; i < 2; i++) {
		int32_t fd = i ? context->async_fd : init.channel;

		if (guest_get_file(scenario->guest, fd) &&
		    STEP(rdmaproxy_poll(guest_get_file(scenario->guest, fd))))
			STEP(guest_read(scenario->guest, fd, &event, sizeof(event)));
	}
	destroy_unless_revoking(scenario, UVERBS_OBJECT_CQ, cq);
}

static void run_counters(struct verbs_scenario *scenario, uint32_t qp)
{
	uint32_t counters = STEP(create_counters(&scenario->context));
	uint32_t completions = METHOD(NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_CREATE, "h", 0);

	METHOD(UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_READ, "h8", counters);
	METHOD(UVERBS_OBJECT_QP, NEWER_METHOD_QP_ATTACH_COMP_CNTR, "hhi", qp, completions, 1);
	METHOD(NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_COMP_CNTR_MODIFY, "hIII", completions, 0, 0, 1);
	METHOD(NEWER_OBJECT_COMP_CNTR, NEWER_METHOD_COMP_CNTR_READ, "hI8", completions, 0);
	destroy_unless_revoking(scenario, NEWER_OBJECT_COMP_CNTR, completions);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_COUNTERS, counters);
}

static void run_ud_verbs(struct verbs_scenario *scenario, uint32_t pd, uint32_t cq)
{
	const struct context *context = &scenario->context;
	struct ib_uverbs_ah_attr peer = { .grh.sgid_index = GID_IPV4,
					  .is_global = 1,
					  .port_num = 1 };
	struct qp_init init = {
		.type = IB_UVERBS_QPT_UD, .pd = pd, .send_cq = cq, .recv_cq = cq, .has_srq = true
	};
	uint64_t mminfo = alloc_pages(scenario, PAGE, 0);

	init.srq = STEP(create_srq(context, &(struct srq_init){ .pd = pd, .max_wr = 1 }, NULL));

	uint32_t qp = STEP(create_qp(context, &init, NULL));
	uint32_t ah = STEP(create_ah(context, pd, &peer, NULL));

	STEP(send_command(context, CMD(MODIFY_SRQ), IN(modify_srq, init.srq, SRQ_MASK_MAX_WR, 2, 0),
			  NO_BUFFER, UHW_IN(mminfo)));
	COMMAND(CMD(QUERY_SRQ), IN(query_srq, .srq_handle = init.srq), OUT(query_srq_resp));
	STEP(modify_qp(context, &(struct ib_uverbs_modify_qp){ .qp_handle = qp }));
	COMMAND(EX_CMD(MODIFY_QP), IN(ex_modify_qp, .base.qp_handle = qp), OUT(ex_modify_qp_resp));
	COMMAND(CMD(QUERY_QP), IN(query_qp, .qp_handle = qp), OUT(query_qp_resp));
	STEP(ring_doorbell(context, qp));
	run_counters(scenario, qp);
	STEP(send_multicast(context, CMD(ATTACH_MCAST), qp, 1));
	if (!scenario->ends_by_revocation)
		STEP(send_multicast(context, CMD(DETACH_MCAST), qp, 1));
	destroy_unless_revoking(scenario, UVERBS_OBJECT_AH, ah);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_QP, qp);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_SRQ, init.srq);
}

static void run_xrc(struct verbs_scenario *scenario, uint32_t pd, uint32_t cq)
{
	const struct context *context = &scenario->context;
	int32_t file = guest_create_fd(scenario->guest, GUEST_FD_PLAIN, 1);
	uint32_t xrcd = STEP(open_xrcd(context, file, O_CREAT));
	struct srq_init shared = { .type = IB_UVERBS_SRQT_XRC, .pd = pd, .cq = cq, .xrcd = xrcd };
	struct qp_init init = { .type = IB_UVERBS_QPT_XRC_TGT, .pd = xrcd };
	uint32_t srq = STEP(create_srq(context, &shared, NULL));
	uint32_t target = STEP(create_qp(context, &init, NULL));

	destroy_unless_revoking(scenario, UVERBS_OBJECT_QP, STEP(open_qp(context, xrcd, init.qpn)));
	destroy_unless_revoking(scenario, UVERBS_OBJECT_QP, target);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_SRQ, srq);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_XRCD, xrcd);
}

static void run_flow_steering(struct verbs_scenario *scenario, uint32_t pd, uint32_t cq)
{
	const struct context *context = &scenario->context;
	struct ib_uverbs_flow_spec_eth spec = { .type = FLOW_SPEC_ETH, .size = sizeof(spec) };
	struct qp_init init = { .type = IB_UVERBS_QPT_RAW_PACKET, .pd = pd, .has_table = true };
	uint32_t wq = STEP(create_wq(context, &(struct wq_init){ .pd = pd, .cq = cq }, NULL));

	COMMAND(EX_CMD(MODIFY_WQ), IN(ex_modify_wq, .attr_mask = 1, .wq_handle = wq), NO_BUFFER);
	init.table = STEP(create_rwq_ind_table(context, &wq, 0));

	uint32_t qp = STEP(create_qp(context, &init, NULL));

	destroy_unless_revoking(scenario, UVERBS_OBJECT_FLOW,
				STEP(create_flow(context, qp, 0, BUFFER(spec), 1, NULL)));
	destroy_unless_revoking(scenario, UVERBS_OBJECT_QP, qp);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_RWQ_IND_TBL, init.table);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_WQ, wq);
}

/* Returns the error of a system call, or the one in the dump's last message. */
static int dump_qps(const struct verbs_scenario *scenario, struct rdmaproxy_file *socket)
{
	struct {
		struct nlmsghdr header;
		struct nlattr attribute;
		uint32_t device;
	} dump = { { sizeof(dump), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_QP_GET),
		     NLM_F_REQUEST | NLM_F_DUMP, 0, 0 },
		   { NLA_HDRLEN + sizeof(dump.device), RDMA_NLDEV_ATTR_DEV_INDEX },
		   scenario->device + 1 };
	struct task *task = scenario->guest->task;
	struct nlmsghdr reply[RDMAPROXY_NETLINK_MAX_REPLY / sizeof(struct nlmsghdr)];
	int64_t length = rdmaproxy_netlink_send(socket, task, &dump, sizeof(dump));

	while (length >= 0) {
		length = rdmaproxy_netlink_receive(socket, task, reply, sizeof(reply), 0);
		for (struct nlmsghdr *message = reply; length > 0;
		     message = NLMSG_NEXT(message, length))
			if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
				return *(const int32_t *)NLMSG_DATA(message);
	}
	return (int)length;
}

static void run_netlink(struct verbs_scenario *scenario)
{
	struct rdmaproxy_file *socket;
	char text[PAGE];

	STEP(rdmaproxy_sysfs_read(scenario->guest->proxy, "class/infiniband/rxe0/ports/1/state",
				  text, sizeof(text)));
	if (STEP(rdmaproxy_netlink_open(scenario->guest->proxy, &socket)) < 0)
		return;
	STEP(dump_qps(scenario, socket));
	rdmaproxy_close(socket);
}

static void run_cm(struct verbs_scenario *scenario)
{
	struct channel channel = { scenario->guest->task,
				   STEP(guest_open(scenario->guest, "rdma_cm")), NULL };
	struct rdma_ucm_event_resp event;

	if (channel.fd < 0)
		return;
	channel.file = guest_get_file(scenario->guest, channel.fd);

	uint32_t id = STEP(cm_create(&channel, RDMA_PS_TCP, 1));

	STEP(cm_resolve(&channel, id, NULL, "192.0.2.100"));
	STEP(cm_get_event(&channel, &event));
	STEP(close_fd(scenario, channel.fd));
}

static void run_core_verbs(struct verbs_scenario *scenario, uint32_t pd)
{
	struct rdmaproxy_mapping queue = { .length = PAGE,
					   .protection = PROT_READ,
					   .flags = MAP_SHARED };
	uint32_t cq = STEP(create_cq(&scenario->context, &(struct cq_init){ .entries = 1 }, NULL));

	if (STEP(rdmaproxy_mmap(scenario->context.file, scenario->context.task, &queue)) == 0)
		rdmaproxy_munmap(scenario->context.file);
	run_queries(scenario);
	run_memory_verbs(scenario, pd);
	run_events(scenario);
	run_ud_verbs(scenario, pd, cq);
	run_xrc(scenario, pd, cq);
	run_flow_steering(scenario, pd, cq);
	run_netlink(scenario);
	run_cm(scenario);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_CQ, cq);
}

/* Creates a CQ and an RC QP. `resize` is NULL for a driver that cannot resize a CQ. */
static void run_queue_verbs(struct verbs_scenario *scenario, uint32_t pd,
			    const struct uhw *cq_payload, const struct uhw *resize,
			    const struct uhw *qp_payload)
{
	const struct context *context = &scenario->context;
	uint32_t cq = STEP(create_cq(context, &(struct cq_init){ .entries = 1 }, cq_payload));
	struct qp_init init = { .type = IB_UVERBS_QPT_RC,
				.pd = pd,
				.send_cq = cq,
				.recv_cq = cq,
				.cap = { 1, 1, 1, 1, 0 } };
	uint32_t qp = STEP(create_qp(context, &init, qp_payload));

	if (resize)
		STEP(resize_cq(context, cq, 8, resize));
	if (scenario->device == BNXT_RE)
		COMMAND(CMD(POLL_CQ), IN(poll_cq, .cq_handle = cq, .ne = 1),
			OUTPUT_BUFFER(sizeof(struct ib_uverbs_poll_cq_resp) +
				      sizeof(struct ib_uverbs_wc)));
	destroy_unless_revoking(scenario, UVERBS_OBJECT_QP, qp);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_CQ, cq);
}

static int create_devx_object(const struct verbs_scenario *scenario)
{
	uint8_t command[16] = { 0 };
	struct request request;

	request_init_method(&request, &scenario->context, MLX5_IB_OBJECT_DEVX_OBJ,
			    MLX5_IB_METHOD_DEVX_OBJ_CREATE);
	request_add_word(&request, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE, 0);
	request_add_input(&request, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, BUFFER(command));
	request_add_output(&request, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, BUFFER(command));
	return send_create(&request);
}

static void run_mlx5_methods(struct verbs_scenario *scenario, uint64_t memory)
{
	int32_t event_fd = guest_create_fd(scenario->guest, GUEST_FD_EVENTFD, 0);
	int32_t events = METHOD(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
				MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC, "hi", 0, 0);
	uint32_t action = METHOD(UVERBS_OBJECT_FLOW_ACTION,
				 MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER, "hII", 0, 0, 0);
	uint32_t object = STEP(create_devx_object(scenario));
	uint8_t record[PAGE] = { 0 };

	METHOD(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, "hIIi4", 0, memory, PAGE,
	       IB_UVERBS_ACCESS_LOCAL_WRITE);
	METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, "hI844", 0, 0);
	METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT, "hhii", events, object, 0,
	       event_fd);
	if (events >= 0) {
		fake_host_queue_record(scenario->guest, events, record, sizeof(record));
		STEP(guest_read(scenario->guest, events, record, sizeof(record)));
	}
	destroy_unless_revoking(scenario, UVERBS_OBJECT_FLOW_ACTION, action);
}

static void run_vendor_verbs(struct verbs_scenario *scenario, uint32_t pd)
{
	enum {
		IRDMA_QP_MEMORY = 1,
		IRDMA_CQ_MEMORY = 2
	};
	const uint64_t ring = alloc_pages(scenario, RING_SIZE, 0);
	const uint64_t second = alloc_pages(scenario, 2 * PAGE, MEMORY_SCATTERED);
	const uint64_t third = alloc_pages(scenario, RING_SIZE, MEMORY_BY_FD);
	const uint64_t doorbell = alloc_pages(scenario, PAGE, 0);
	const struct context *context = &scenario->context;
	uint32_t queue_mrs[2];

	switch (scenario->device) {
	case MLX5:
		run_queue_verbs(scenario, pd, PAYLOAD(ring, doorbell, 64, 0), PAYLOAD(third, 64),
				PAYLOAD(second, doorbell + 64, HALVES(64, 64), 6, 0, 0, 0));
		run_mlx5_methods(scenario, ring);
		break;
	case EFA:
		run_queue_verbs(scenario, pd, PAYLOAD(HALVES(0, 32), 1), NULL, PAYLOAD(0, 0, 0));
		break;
	case IRDMA:
		queue_mrs[0] =
			STEP(reg_mr_uhw(context, &(struct region){ pd, ring, PAGE, ACCESS_WRITE },
					PAYLOAD(IRDMA_CQ_MEMORY)));
		queue_mrs[1] =
			STEP(reg_mr_uhw(context, &(struct region){ pd, third, PAGE, ACCESS_WRITE },
					PAYLOAD(IRDMA_QP_MEMORY)));
		run_queue_verbs(scenario, pd, PAYLOAD(ring, 0), NULL, PAYLOAD(third, 0));
		destroy_unless_revoking(scenario, UVERBS_OBJECT_MR, queue_mrs[0]);
		destroy_unless_revoking(scenario, UVERBS_OBJECT_MR, queue_mrs[1]);
		break;
	case IONIC:
		run_queue_verbs(scenario, pd, PAYLOAD(ring, PAGE, second, 2 * PAGE, 3), NULL,
				PAYLOAD(third, RING_SIZE, ring, RING_SIZE, 0));
		break;
	case MANA:
		run_queue_verbs(scenario, pd, PAYLOAD(ring, 0), NULL,
				PAYLOAD(ring, second, third, doorbell, HALVES(PAGE, 2 * PAGE),
					HALVES(PAGE, PAGE)));
		break;
	case BNXT_RE:
		run_queue_verbs(scenario, pd, PAYLOAD(second, 0), PAYLOAD(third),
				PAYLOAD(ring, third, 0));
		break;
	default:
		run_queue_verbs(scenario, pd, PAYLOAD(doorbell, second, 2 * PAGE), NULL,
				PAYLOAD(doorbell + 64, ring, RING_SIZE));
		break;
	}
}

void scenario_prepare(struct guest *guest)
{
	guest->config.allow =
		RDMAPROXY_ALLOW_RAW | RDMAPROXY_ALLOW_DEVX | RDMAPROXY_ALLOW_DEVICE_MEMORY;
	fake_host.is_unprivileged = true;
	fake_host.cm = &fake_cm_ops;
}

void scenario_run(struct verbs_scenario *scenario)
{
	const struct fixture_device *device = &fixture_devices[scenario->device];
	int32_t fd = STEP(guest_open(scenario->guest, device->node));

	if (fd < 0)
		return;
	scenario->context = guest_make_context(scenario->guest->task, fd, device->driver_id,
					       scenario->transport);
	STEP(get_context(&scenario->context, scenario->device == MLX5 ||
							     scenario->device == IRDMA ||
							     scenario->device == IONIC
						     ? PAYLOAD(0, 0)
						     : NULL));

	uint32_t pd = STEP(alloc_pd(&scenario->context));

	if (scenario->device == RXE0)
		run_core_verbs(scenario, pd);
	else
		run_vendor_verbs(scenario, pd);
	destroy_unless_revoking(scenario, UVERBS_OBJECT_PD, pd);
	if (scenario->ends_by_revocation) {
		scenario->is_revoked = true;
		STEP(rdmaproxy_revoke(scenario->guest->proxy, device->name));
		fake_require(scenario->guest->counts.live_pins == 0, "pins outlive a revocation");
	}
	STEP(close_fd(scenario, fd));
}
