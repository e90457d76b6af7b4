/* SPDX-License-Identifier: MIT */
/* Tests raw Ethernet frames through libmlx5, on the mock driver's loopback port. */
#include "pin_check.h"

#include <infiniband/mlx5dv.h>
#include <net/ethernet.h>
#include <stdio.h>
#include <string.h>

enum {
	FRAME_COUNT = 100,
	DEPTH = 8,
	MIN_FRAME_SIZE = 60,
	MAX_FRAME_SIZE = 1514,
	LOG_TABLE_SIZE = 1,
	TOEPLITZ_KEY_SIZE = 40,
	PCAP_HEADER_SIZE = 24,
};

static const uint8_t destination[ETH_ALEN] = { 2, 0, 0, 0, 0, 0x42 };

/* Fills in frame number `index` of the test traffic, and returns its length. */
static uint32_t make_frame(uint8_t *frame, uint64_t index)
{
	uint64_t state = index;
	uint32_t length =
		MIN_FRAME_SIZE + random_next(&state) % (MAX_FRAME_SIZE - MIN_FRAME_SIZE + 1);

	random_fill(frame, length, state);
	memcpy(frame, destination, ETH_ALEN);
	return length;
}

static struct ibv_qp *create_raw_qp(const struct nic *nic, uint32_t max_send_wr,
				    uint32_t max_recv_wr)
{
	struct ibv_qp_init_attr init_attr = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.send_cq = nic->cq,
		.recv_cq = nic->cq,
		.cap = { max_send_wr, max_recv_wr, 1, 1, 0 },
		.sq_sig_all = 1,
	};
	struct ibv_qp_attr attr = { IBV_QPS_INIT, .port_num = PORT_NUM };
	struct ibv_qp *qp = report_object("raw QP", ibv_create_qp(nic->pd, &init_attr));

	CHECK(!qp || !ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT));
	for (attr.qp_state = IBV_QPS_RTR; qp && attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	return qp;
}

static struct ibv_flow *create_mac_flow(struct ibv_qp *qp, struct ibv_counters *counters)
{
	struct {
		struct ibv_flow_attr attr;
		struct ibv_flow_spec_eth ethernet;
		struct ibv_flow_spec_counter_action count;
	} __attribute__((packed, aligned(8))) rule = {
		{ .type = IBV_FLOW_ATTR_NORMAL,
		  .num_of_specs = counters ? 2 : 1,
		  .port = PORT_NUM },
		{ .type = IBV_FLOW_SPEC_ETH, .size = sizeof(rule.ethernet) },
		{ IBV_FLOW_SPEC_ACTION_COUNT, sizeof(rule.count), counters },
	};

	memcpy(rule.ethernet.val.dst_mac, destination, ETH_ALEN);
	memset(rule.ethernet.mask.dst_mac, 0xff, ETH_ALEN);
	return ibv_create_flow(qp, &rule.attr);
}

static uint32_t send_frame(const struct nic *nic, struct ibv_qp *qp, uint64_t index)
{
	struct ibv_sge frame = { (uintptr_t)nic->bounce->addr, make_frame(nic->bounce->addr, index),
				 nic->bounce->lkey };
	struct ibv_send_wr send = { .sg_list = &frame, .num_sge = 1, .opcode = IBV_WR_SEND },
			   *bad_wr;

	CHECK(!ibv_post_send(qp, &send, &bad_wr));
	return frame.length;
}

/* Sends every frame from `qp`, receives it there or on `wq`, and returns their total length. */
static uint64_t loop_frames(struct nic *nic, struct ibv_qp *qp, struct ibv_wq *wq)
{
	const uint8_t *out = nic->bounce->addr, *in = out + PAGE_BYTES;
	struct ibv_sge receive_sge = { (uintptr_t)in, MAX_FRAME_SIZE, nic->bounce->lkey };
	struct ibv_recv_wr receive = { .sg_list = &receive_sge, .num_sge = 1 }, *bad_wr;
	uint64_t total = 0;

	for (uint64_t i = 0; i < FRAME_COUNT; i++) {
		CHECK(wq ? !ibv_post_wq_recv(wq, &receive, &bad_wr)
			 : !ibv_post_recv(qp, &receive, &bad_wr));
		uint32_t length = send_frame(nic, qp, i);

		for (int j = 0; j < 2; j++) {
			struct ibv_wc completion = nic_wait_completion(nic);

			CHECK(completion.status == IBV_WC_SUCCESS);
			CHECK(completion.opcode == IBV_WC_SEND || completion.byte_len == length);
		}
		CHECK(memcmp(in, out, length) == 0);
		total += length;
	}
	return total;
}

static void open_nic(struct nic *nic)
{
	nic_open_loopback(nic);
	CHECK(check_new_pins("connection") == 3);
}

static void test_counters(void)
{
	struct ibv_counters_init_attr counters_attr = { 0 };
	struct ibv_counter_attach_attr bytes = { IBV_COUNTER_BYTES, .index = 0 };
	struct ibv_counter_attach_attr packets = { IBV_COUNTER_PACKETS, .index = 2 };
	uint64_t values[3] = { 0 };
	struct nic nic;

	open_nic(&nic);
	struct ibv_qp *qp = create_raw_qp(&nic, DEPTH, DEPTH);
	struct ibv_qp *large = create_raw_qp(&nic, 4000, 9000);
	CHECK(qp && large && check_new_pins("two raw QPs") == 4);

	struct ibv_counters *set = ibv_create_counters(nic.context, &counters_attr);
	CHECK(set && !ibv_attach_counters_point_flow(set, &bytes, NULL) &&
	      !ibv_attach_counters_point_flow(set, &packets, NULL));
	struct ibv_flow *flow = create_mac_flow(qp, set);
	CHECK(flow);

	uint64_t total = loop_frames(&nic, qp, NULL);
	CHECK(!ibv_read_counters(set, values, ARRAY_SIZE(values), 0));
	CHECK(values[0] == total && values[1] == 0 && values[2] == FRAME_COUNT);

	CHECK(!ibv_destroy_flow(flow) && !ibv_destroy_counters(set));
	CHECK(!ibv_destroy_qp(large) && !ibv_destroy_qp(qp));
	nic_close(&nic);
	CHECK(count_pins() == 0);
}

/* The mlx5 flow methods: a matcher, an array of actions and a destination QP. */
static void test_steering(void)
{
	enum {
		ADDRESS_OFFSET = 8,
		MATCH_SIZE = 64
	};
	uint64_t mask[1 + MATCH_SIZE / 8] = { MATCH_SIZE },
				       value[ARRAY_SIZE(mask)] = { MATCH_SIZE };
	uint64_t header_actions[2] = { 0 };
	struct nic nic;

	memset((uint8_t *)&mask[1] + ADDRESS_OFFSET, 0xff, ETH_ALEN);
	memcpy((uint8_t *)&value[1] + ADDRESS_OFFSET, destination, ETH_ALEN);
	open_nic(&nic);

	struct mlx5dv_flow_matcher_attr matcher_attr = { IBV_FLOW_ATTR_NORMAL,
							 .match_criteria_enable = 1,
							 .match_mask = (void *)mask };
	struct mlx5dv_flow_matcher *matcher =
		mlx5dv_create_flow_matcher(nic.context, &matcher_attr);
	struct ibv_flow_action *modify_header = mlx5dv_create_flow_action_modify_header(
		nic.context, sizeof(header_actions), header_actions, MLX5DV_FLOW_TABLE_TYPE_NIC_RX);
	struct ibv_qp *qp = create_raw_qp(&nic, DEPTH, DEPTH);
	struct mlx5dv_flow_action_attr actions[] = {
		{ MLX5DV_FLOW_ACTION_IBV_FLOW_ACTION, .action = modify_header },
		{ MLX5DV_FLOW_ACTION_DEST_IBV_QP, .qp = qp },
	};
	CHECK(matcher && modify_header && qp);
	struct ibv_flow *flow =
		mlx5dv_create_flow(matcher, (void *)value, ARRAY_SIZE(actions), actions);
	CHECK(flow);

	loop_frames(&nic, qp, NULL);
	report_errno("destroy an action in use", ibv_destroy_flow_action(modify_header));
	CHECK(!ibv_destroy_flow(flow) && !ibv_destroy_flow_action(modify_header));
	CHECK(!mlx5dv_destroy_flow_matcher(matcher) && !ibv_destroy_qp(qp));
	nic_close(&nic);
}

static struct ibv_wq *create_wq(const struct nic *nic, uint32_t depth, uint32_t segments)
{
	struct ibv_wq_init_attr init_attr = { NULL,     IBV_WQT_RQ, depth,
					      segments, nic->pd,    .cq = nic->cq };
	struct ibv_wq_attr ready = { IBV_WQ_ATTR_STATE, .wq_state = IBV_WQS_RDY };
	struct ibv_wq *wq = ibv_create_wq(nic->context, &init_attr);

	CHECK(wq && !ibv_modify_wq(wq, &ready));
	return wq;
}

static void test_rss(void)
{
	uint8_t key[TOEPLITZ_KEY_SIZE] = { 1 };
	struct nic nic;

	open_nic(&nic);
	struct ibv_qp *sender = create_raw_qp(&nic, DEPTH, 0);
	struct ibv_wq *queues[1 << LOG_TABLE_SIZE] = { create_wq(&nic, 5000, 7),
						       create_wq(&nic, DEPTH, 1) };
	CHECK(sender && check_new_pins("sender and two WQs") == 3);

	struct ibv_rwq_ind_table_init_attr entries = { LOG_TABLE_SIZE, .ind_tbl = queues };
	struct ibv_qp_init_attr_ex init_attr = {
		.qp_type = IBV_QPT_RAW_PACKET,
		.comp_mask =
			IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_IND_TABLE | IBV_QP_INIT_ATTR_RX_HASH,
		.pd = nic.pd,
		.rwq_ind_tbl = ibv_create_rwq_ind_table(nic.context, &entries),
		.rx_hash_conf = { IBV_RX_HASH_FUNC_TOEPLITZ, sizeof(key), key,
				  IBV_RX_HASH_SRC_IPV4 },
	};
	CHECK(init_attr.rwq_ind_tbl);
	struct ibv_qp *rss_qp = ibv_create_qp_ex(nic.context, &init_attr);
	CHECK(rss_qp && check_new_pins("RSS QP") == 0);
	struct ibv_flow *flow = create_mac_flow(rss_qp, NULL);
	CHECK(flow);
	loop_frames(&nic, sender, queues[ARRAY_SIZE(queues) - 1]);

	CHECK(!ibv_destroy_flow(flow) && !ibv_destroy_qp(rss_qp) && !ibv_destroy_qp(sender));
	CHECK(!ibv_destroy_rwq_ind_table(init_attr.rwq_ind_tbl));
	CHECK(!ibv_destroy_wq(queues[0]) && !ibv_destroy_wq(queues[1]));
	nic_close(&nic);
	CHECK(count_pins() == 0);
}

/* Prints the result of each operation that needs a grant. */
static void report_permissions(void)
{
	struct ibv_flow_attr sniffer_attr = { .type = IBV_FLOW_ATTR_SNIFFER, .port = PORT_NUM };
	struct nic nic;

	open_nic(&nic);
	struct ibv_qp_init_attr_ex source_qpn_attr = {
		.qp_type = IBV_QPT_UD,
		.send_cq = nic.cq,
		.recv_cq = nic.cq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
		.pd = nic.pd,
		.create_flags = IBV_QP_CREATE_SOURCE_QPN,
		.source_qpn = 0x123,
	};
	if (report_object("source QPN", ibv_create_qp_ex(nic.context, &source_qpn_attr)))
		CHECK(check_new_pins("QP with a source QPN") == 2);

	struct ibv_qp *qp = create_raw_qp(&nic, DEPTH, DEPTH);
	if (qp) {
		report_object("flow", create_mac_flow(qp, NULL));
		report_object("sniffer", ibv_create_flow(qp, &sniffer_attr));
	}
}

static void send_frames(void)
{
	struct nic nic;

	nic_open_loopback(&nic);
	struct ibv_qp *qp = create_raw_qp(&nic, DEPTH, 0);
	CHECK(qp);
	for (uint64_t i = 0; i < FRAME_COUNT; i++) {
		send_frame(&nic, qp, i);
		CHECK(nic_wait_completion(&nic).status == IBV_WC_SUCCESS);
	}
}

/* Checks that the pcap file on standard input holds exactly the frames of send_frames(). */
static void compare_capture(void)
{
	uint8_t expected[MAX_FRAME_SIZE], actual[MAX_FRAME_SIZE];
	struct {
		uint32_t seconds, fraction, captured, length;
	} record;

	CHECK(fread(actual, PCAP_HEADER_SIZE, 1, stdin) == 1);
	for (uint64_t i = 0; i < FRAME_COUNT; i++) {
		uint32_t length = make_frame(expected, i);

		CHECK(fread(&record, sizeof(record), 1, stdin) == 1);
		CHECK(record.captured == length && record.length == length);
		CHECK(fread(actual, length, 1, stdin) == 1 &&
		      memcmp(actual, expected, length) == 0);
	}
	CHECK(getchar() == EOF);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "counters", test_counters },
		{ "steering", test_steering },
		{ "rss", test_rss },
		{ "permissions", report_permissions },
		{ "send-frames", send_frames },
		{ "compare-capture", compare_capture },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
