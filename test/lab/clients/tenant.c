/* SPDX-License-Identifier: MIT */
/* Exceeds a sandbox's quotas and violates its address policy, and prints each errno. */
#include "pages.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	MAX_OBJECT_COUNT = 100000,
	MR_PAGES = 16,
	LAB_GID_COUNT = 3,
	CHILD_COUNT = 200,
	MAX_LIFETIME_US = 60000,
};

/* Calls `create` until it fails. Destroying one object must then allow exactly one more. */
static void fill_quota(void *(*create)(void), int (*destroy)(void *))
{
	void *last = NULL;
	int count = 0;

	for (void *object; count < MAX_OBJECT_COUNT && (object = create()); count++)
		last = object;
	printf("refused after %d: %s\n", count, get_error_name(errno));
	wait_at_checkpoint("full");
	CHECK(last && !destroy(last));
	report_object("replacement", create());
	report_object("one more", create());
}

static struct ibv_context *context;
static struct ibv_pd *pd;

static void *create_pd(void)
{
	return ibv_alloc_pd(context);
}

static int destroy_pd(void *object)
{
	return ibv_dealloc_pd(object);
}

static void *create_mr(void)
{
	return ibv_reg_mr(pd, map_pages(MR_PAGES), MR_PAGES * PAGE_BYTES, ACCESS_READ_WRITE);
}

static int destroy_mr(void *object)
{
	return ibv_dereg_mr(object);
}

static void *create_channel(void)
{
	return ibv_create_comp_channel(context);
}

static int destroy_channel(void *object)
{
	return ibv_destroy_comp_channel(object);
}

static void *create_cq(void)
{
	return ibv_create_cq(context, 1, NULL, NULL, 0);
}

static int destroy_cq(void *object)
{
	return ibv_destroy_cq(object);
}

/* Each Soft-RoCE queue is one mapping. */
static void fill_mappings(void)
{
	context = open_device(NULL);
	fill_quota(create_cq, destroy_cq);
}

static void fill_objects(void)
{
	context = open_device(NULL);
	fill_quota(create_pd, destroy_pd);
}

static void fill_pins(void)
{
	pd = ibv_alloc_pd(open_device(NULL));
	fill_quota(create_mr, destroy_mr);
}

static void fill_descriptors(void)
{
	struct rlimit limit;

	CHECK(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = limit.rlim_max;
	CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
	context = open_device(NULL);
	fill_quota(create_channel, destroy_channel);
}

static struct ibv_qp *create_qp(struct nic *nic, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init_attr = { .send_cq = nic->cq,
					      .recv_cq = nic->cq,
					      .qp_type = type };

	return ibv_create_qp(nic->pd, &init_attr);
}

/* Moves a new QP to RTR with `path`, and with `alternate` unless it is NULL. Returns an errno. */
static int modify_qp_to_path(struct nic *nic, struct ibv_ah_attr path,
			     const struct ibv_ah_attr *alternate)
{
	struct ibv_qp *qp = create_qp(nic, IBV_QPT_UC);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = PORT_NUM,
				    .alt_port_num = PORT_NUM };
	int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;

	CHECK(qp &&
	      !ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	attr.path_mtu = IBV_MTU_1024;
	attr.ah_attr = path;
	if (alternate)
		attr.alt_ah_attr = *alternate;
	return ibv_modify_qp(qp, &attr, mask | (alternate ? IBV_QP_ALT_PATH : 0));
}

static struct ibv_ah_attr make_ah_attr(const struct nic *nic, const char *ip, int gid_index)
{
	struct qp_address peer = { 0 };

	CHECK(inet_pton(AF_INET6, ip, &peer.gid) == 1);
	struct ibv_ah_attr path = nic_get_ah_attr(nic, &peer);
	path.grh.sgid_index = gid_index;
	return path;
}

static void print_path_result(struct nic *nic, const char *ip, int gid_index)
{
	struct ibv_ah_attr path = make_ah_attr(nic, ip, gid_index);

	printf("GID %d to %s: QP %s", gid_index, ip,
	       get_error_name(modify_qp_to_path(nic, path, NULL)));
	printf(", AH %s\n", get_error_name(ibv_create_ah(nic->pd, &path) ? 0 : errno));
}

/* The GID indexes and addresses are the lab's. */
static void test_paths(void)
{
	struct nic nic;

	nic_open(&nic, NULL, DEFAULT_GID_INDEX);
	print_path_result(&nic, "::ffff:192.0.2.1", 1);
	print_path_result(&nic, "::ffff:192.0.2.127", 1);
	print_path_result(&nic, "::ffff:192.0.2.128", 1);
	print_path_result(&nic, "2001:db8::1", 2);
	print_path_result(&nic, "2001:db8::1", 9);

	struct ibv_ah_attr allowed_path = make_ah_attr(&nic, "::ffff:192.0.2.1", 1);
	struct ibv_ah_attr denied_path = make_ah_attr(&nic, "::ffff:192.0.2.128", 1);
	report_errno("alternate path to 192.0.2.1",
		     modify_qp_to_path(&nic, allowed_path, &allowed_path));
	report_errno("alternate path to 192.0.2.128",
		     modify_qp_to_path(&nic, allowed_path, &denied_path));
	report_object("UD QP", create_qp(&nic, IBV_QPT_UD));
}

static void print_gids(void)
{
	struct ibv_gid_entry entries[LAB_GID_COUNT];
	char text[INET6_ADDRSTRLEN];

	context = open_device(NULL);
	for (int i = 0; i < LAB_GID_COUNT; i++) {
		int error = ibv_query_gid_ex(context, PORT_NUM, i, entries, 0);

		printf("GID %d: %s\n", i,
		       error ? get_error_name(error)
			     : inet_ntop(AF_INET6, &entries->gid, text, sizeof(text)));
	}
	printf("table:");
	for (ssize_t i = 0, n = ibv_query_gid_table(context, entries, LAB_GID_COUNT, 0); i < n; i++)
		printf(" %u", entries[i].gid_index);
	putchar('\n');
}

/* Creates, uses and destroys objects until the process is killed. */
static void run_churn(void)
{
	for (int iteration = 0;; iteration++) {
		uint8_t *pages =
			map_pages_at(NULL, MR_PAGES, PROT_RW,
				     iteration % 2 ? MAP_SHARED_ANON : MAP_PRIVATE_ANON, -1);
		struct ibv_mr *mr = register_pages(pages, MR_PAGES);
		struct nic other;

		if (iteration == 0)
			wait_at_checkpoint("busy");
		nic_open_loopback(&other);
		fill_by_dma(mr, 'D');
		CHECK(!madvise(pages, PAGE_BYTES, MADV_DONTNEED));
		deregister_mr(mr);
		nic_close(&other);
		CHECK(!munmap(pages, MR_PAGES * PAGE_BYTES));
	}
}

/* The sandbox outlives the children, so it must release each child's resources itself. */
static void kill_children(void)
{
	uint64_t state = 1;

	get_loopback_nic();
	wait_at_checkpoint("before");
	for (int i = 0; i < CHILD_COUNT; i++) {
		pid_t child = fork();

		if (child == 0) {
			CHECK(freopen("/dev/null", "w", stdout) &&
			      freopen("/dev/null", "r", stdin));
			run_churn();
		}
		usleep(random_next(&state) % MAX_LIFETIME_US);
		CHECK(child > 0 && !kill(child, SIGKILL) && wait_for_child(child) == 128 + SIGKILL);
	}
	wait_at_checkpoint("after");
	uint8_t *page = map_pages(1);
	fill_pages(page, 1, 'A');
	print_pages("the parent", page, 1, register_pages(page, 1));
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "fill-objects", fill_objects },
		{ "fill-pins", fill_pins },
		{ "fill-descriptors", fill_descriptors },
		{ "fill-mappings", fill_mappings },
		{ "paths", test_paths },
		{ "gids", print_gids },
		{ "churn", run_churn },
		{ "kill-children", kill_children },
	};

	CHECK(argc > 1);
	return run_scenarios(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
