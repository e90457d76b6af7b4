/* SPDX-License-Identifier: MIT */
/* Calls the verbs that no pingpong calls, including those that Soft-RoCE does not support. */
#include "pages.h"
#include "raw.h"

#include <fcntl.h>
#include <stdio.h>

static void test_queries(void)
{
	struct ibv_context *context = get_loopback_nic()->context;
	struct ibv_gid_entry gids[8];
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr qp;
	__be16 pkey;

	ssize_t count = ibv_query_gid_table(context, gids, ARRAY_SIZE(gids), 0);
	for (ssize_t i = 0; i < count; i++)
		printf("GID %u: %08x, type %u, interface %u\n", gids[i].gid_index,
		       compute_checksum(&gids[i].gid, sizeof(gids[i].gid)), gids[i].gid_type,
		       gids[i].ndev_ifindex);
	report_errno("a short GID table", (int)ibv_query_gid_table(context, gids, 1, 0));
	report_errno("an empty GID entry", ibv_query_gid_ex(context, PORT_NUM, 100, gids, 0));
	report_errno("a GID index out of range",
		     ibv_query_gid_ex(context, PORT_NUM, 100000, gids, 0));
	report_errno("no such port", ibv_query_gid_ex(context, PORT_NUM + 1, 0, gids, 0));
	CHECK(!ibv_query_pkey(context, PORT_NUM, 0, &pkey));
	CHECK(!ibv_query_qp(get_loopback_nic()->qp, &qp, IBV_QP_STATE | IBV_QP_AV, &init_attr));
	printf("P_Key %#x, QP state %d, GID %d, depth %u\n", pkey, qp.qp_state,
	       qp.ah_attr.grh.sgid_index, init_attr.cap.max_send_wr);
}

/* libibverbs does not send this command or the probes below to Soft-RoCE, so they are built here.
 */
static void send_rereg_mr(const char *label, const struct ib_uverbs_rereg_mr *request)
{
	struct ib_uverbs_rereg_mr_resp response;
	struct command command = { IB_USER_VERBS_CMD_REREG_MR, request, sizeof(*request), &response,
				   sizeof(response),           0 };

	report_errno(label, command_invoke(get_loopback_nic()->context->cmd_fd, &command));
}

#define REREG_MR(label, mr, change, ...)                   \
	send_rereg_mr(label, &(struct ib_uverbs_rereg_mr){ \
				     .mr_handle = (mr)->handle, .flags = (change), __VA_ARGS__ })

static void test_reregister(void)
{
	uint8_t *pages = map_pages(2);
	struct ibv_pd *pd = ibv_alloc_pd(get_loopback_nic()->context);
	struct ibv_mr *mr = register_pages(pages, 1);

	REREG_MR("to another PD", mr, IBV_REREG_MR_CHANGE_PD, .pd_handle = pd->handle);
	report_errno("free that PD", ibv_dealloc_pd(pd));
	REREG_MR("to the original PD", mr, IBV_REREG_MR_CHANGE_PD,
		 .pd_handle = get_loopback_nic()->pd->handle);
	REREG_MR("to other pages", mr, IBV_REREG_MR_CHANGE_TRANSLATION,
		 .start = (uintptr_t)pages + PAGE_BYTES, .length = PAGE_BYTES);
	fill_by_dma(mr, 'D');
	REREG_MR("to read-only", mr, IBV_REREG_MR_CHANGE_ACCESS, .access_flags = ACCESS_READ_ONLY);
	print_pages("afterwards", pages, 2, mr);
	mr = ibv_reg_mr(get_loopback_nic()->pd, pages, PAGE_BYTES, ACCESS_READ_ONLY);
	REREG_MR("from read-only to writable", mr, IBV_REREG_MR_CHANGE_ACCESS,
		 .access_flags = ACCESS_READ_WRITE);
}

static void test_window(void)
{
	struct nic *nic = get_loopback_nic();
	uint8_t *pages = map_pages(2);
	struct ibv_mr *mr =
		ibv_reg_mr(nic->pd, pages, 2 * PAGE_BYTES, ACCESS_READ_WRITE | IBV_ACCESS_MW_BIND);
	struct ibv_mw *mw = ibv_alloc_mw(nic->pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = {
		.bind_info = { mr, (uintptr_t)pages + PAGE_BYTES, PAGE_BYTES,
			       IBV_ACCESS_REMOTE_WRITE },
	};

	CHECK(mr && mw && !ibv_bind_mw(nic->qp, mw, &bind) && !nic_wait_completion(nic).status);
	report_errno("deregister under a window", ibv_dereg_mr(mr));
	fill_by_dma(&(struct ibv_mr){ .addr = pages + PAGE_BYTES,
				      .length = PAGE_BYTES,
				      .rkey = mw->rkey },
		    'W');
	print_pages("through the window", pages, 2, NULL);
}

static void test_resize(void)
{
	struct nic *nic = get_loopback_nic();
	struct ibv_srq_init_attr init_attr = { .attr = { .max_wr = 4, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(nic->pd, &init_attr);
	struct ibv_srq_attr attr = { .max_wr = 500, .srq_limit = 2 };
	struct ibv_recv_wr receive = { 0 }, *bad_request;
	uint8_t *page = map_pages(1);

	report_errno("a larger CQ", ibv_resize_cq(nic->cq, 1000));
	report_errno("too large a CQ", ibv_resize_cq(nic->cq, 1 << 30));
	fill_pages(page, 1, 'A');
	print_pages("the CQ still works", page, 1, register_pages(page, 1));
	CHECK(srq);
	report_errno("a larger SRQ", ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR));
	report_errno("a limit", ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
	for (int i = 0; i < 400; i++)
		CHECK(!ibv_post_srq_recv(srq, &receive, &bad_request));
	CHECK(!ibv_query_srq(srq, &attr) && !ibv_destroy_srq(srq));
	printf("%d entries, %u requests, limit %u\n", nic->cq->cqe, attr.max_wr, attr.srq_limit);
}

static void test_multicast(void)
{
	struct nic *nic = get_loopback_nic();
	struct ibv_qp_init_attr init_attr = { .send_cq = nic->cq,
					      .recv_cq = nic->cq,
					      .qp_type = IBV_QPT_UD };
	struct ibv_qp *qp = ibv_create_qp(nic->pd, &init_attr);
	const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

	CHECK(qp);
	report_errno("attach", ibv_attach_mcast(qp, &group, 0));
	report_errno("attach twice", ibv_attach_mcast(qp, &group, 0));
	report_errno("attach to a unicast address", ibv_attach_mcast(qp, &nic->address.gid, 0));
	report_errno("attach an RC queue", ibv_attach_mcast(nic->qp, &group, 0));
	report_errno("destroy while attached", ibv_destroy_qp(qp));
	report_errno("detach", ibv_detach_mcast(qp, &group, 0));
	report_errno("detach twice", ibv_detach_mcast(qp, &group, 0));
	report_errno("attach before exit", ibv_attach_mcast(qp, &group, 0));
}

static void probe_dma_buf(const char *label, uint64_t length)
{
	const int32_t invalid_fd = -1;
	const uint32_t access = 0;
	uint32_t key;
	union method method;

	method_init(&method, UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR);
	method_add_attr(&method, UVERBS_ATTR_REG_DMABUF_MR_HANDLE, 0, 0);
	method_add_attr(&method, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, 0,
			get_loopback_nic()->pd->handle);
	method_add_attr(&method, UVERBS_ATTR_REG_DMABUF_MR_OFFSET, sizeof(uint64_t), 0);
	method_add_attr(&method, UVERBS_ATTR_REG_DMABUF_MR_LENGTH, sizeof(uint64_t), length);
	method_add_attr(&method, UVERBS_ATTR_REG_DMABUF_MR_IOVA, sizeof(uint64_t), 0);
	method_add_input(&method, UVERBS_ATTR_REG_DMABUF_MR_FD, &invalid_fd, sizeof(invalid_fd));
	method_add_input(&method, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, &access, sizeof(access));
	method_add_output(&method, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, &key, sizeof(key));
	method_add_output(&method, UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, &key, sizeof(key));
	report_errno(label, method_call(get_loopback_nic()->context->cmd_fd, &method));
}

/* Applications select a code path by the results of these requests. */
static void test_probes(void)
{
	int fd = get_loopback_nic()->context->cmd_fd;
	struct ib_uverbs_open_xrcd xrcd = { .fd = -1, .oflags = O_CREAT };
	struct ib_uverbs_open_xrcd_resp response;
	union method method;

	probe_dma_buf("NCCL's dma-buf probe", 0);
	probe_dma_buf("UCX's dma-buf probe", PAGE_BYTES);
	report_errno("XRC domain",
		     command_invoke(fd, &(struct command){ IB_USER_VERBS_CMD_OPEN_XRCD, &xrcd,
							   sizeof(xrcd), &response,
							   sizeof(response), 0 }));
	method_init(&method, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC);
	method_add_attr(&method, UVERBS_ATTR_ALLOC_DM_HANDLE, 0, 0);
	method_add_attr(&method, UVERBS_ATTR_ALLOC_DM_LENGTH, sizeof(uint64_t), PAGE_BYTES);
	method_add_attr(&method, UVERBS_ATTR_ALLOC_DM_ALIGNMENT, sizeof(uint32_t), 0);
	report_errno("device memory", method_call(fd, &method));
	method_init(&method, UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_CREATE);
	method_add_attr(&method, UVERBS_ATTR_CREATE_COUNTERS_HANDLE, 0, 0);
	report_errno("counters", method_call(fd, &method));
	report_object("relaxed ordering",
		      ibv_reg_mr_iova2(get_loopback_nic()->pd, map_pages(1), PAGE_BYTES, 0,
				       ACCESS_READ_WRITE | IBV_ACCESS_RELAXED_ORDERING));
}

/* A sandbox refuses this, whatever the device supports. */
static void test_on_demand_paging(void)
{
	report_object("on-demand paging",
		      ibv_reg_mr(get_loopback_nic()->pd, map_pages(1), PAGE_BYTES,
				 ACCESS_READ_WRITE | IBV_ACCESS_ON_DEMAND));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "queries", test_queries },
		{ "reregister", test_reregister },
		{ "window", test_window },
		{ "resize", test_resize },
		{ "multicast", test_multicast },
		{ "probes", test_probes },
		{ "on-demand-paging", test_on_demand_paging },
	};

	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
