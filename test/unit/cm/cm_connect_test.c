/* SPDX-License-Identifier: MIT */
/* Connect and accept, and the QP numbers that they state. */
#include <rdma/ib_user_ioctl_cmds.h>

#include "unit/cm/cm_fixture.h"

enum {
	IB_EVENT_PATH_MIG = 7,
	DESTROY_WAIT_NS = 100 * 1000 * 1000,
	NS_PER_SECOND = 1000 * 1000 * 1000
};

struct cm_test_qp {
	struct context context;
	int handle;
	uint32_t number;
};

static struct cm_test_qp create_rc_qp(enum fixture_index device)
{
	struct cm_test_qp qp = { .context = open_context(device, 0) };
	const int cq = ASSERT_OK(create_cq(&qp.context, &(struct cq_init){ .entries = 1 }, NULL));
	struct qp_init init = { .type = IB_UVERBS_QPT_RC,
				.pd = ASSERT_OK(alloc_pd(&qp.context)),
				.send_cq = cq,
				.recv_cq = cq };

	qp.handle = ASSERT_OK(create_qp(&qp.context, &init, NULL));
	qp.number = init.qpn;
	return qp;
}

static int create_child_id(void)
{
	create_listener(RXE0_ADDRESS);
	ASSERT_OK(fake_cm_request(RXE0_PEER, RXE0_ADDRESS, PORT));
	return expect_event(CM_EVENT_CONNECT_REQUEST);
}

TEST(events_of_a_connection_have_the_guests_handle_and_uid)
{
	start_cm_guest(RXE0);

	const int id = create_routed_id();

	ASSERT_OK(cm_connect(&cm, id, QP_NUMBER));
	ck_assert_int_eq(expect_event(CM_EVENT_CONNECT_RESPONSE), id);
	ck_assert_uint_eq(event.uid, UID);
	ASSERT_OK(CM_WRITE(&cm, RDMA_USER_CM_CMD_ACCEPT, (struct rdma_ucm_accept){ .id = id }));
	ASSERT_OK(cm_notify(&cm, id, CM_NOTIFY_COMM_EST));
	ASSERT_OK(CM_WRITE(&cm, RDMA_USER_CM_CMD_DISCONNECT,
			   (struct rdma_ucm_disconnect){ .id = id }));
	expect_event(CM_EVENT_DISCONNECTED);
	ck_assert_int_eq(cm_destroy(&cm, id), 4);
	FAILS_WITH_REASON(ENOENT, cm_destroy(&cm, id), "does not exist");
	ASSERT_LOGGED("DESTROY_ID(");
}

TEST(a_qp_number_must_be_the_guests_on_the_ids_device)
{
	start_cm_guest_with_two_devices();

	const int id = create_routed_id();
	const struct rdma_ucm_connect privileged = {
		.conn_param = { .qkey = UINT32_MAX, .valid = 1 }, .id = id
	};

	FAILS_WITH_REASON(EPERM, cm_connect(&cm, id, create_rc_qp(RXE1).number), "any-qpn");
	FAILS_WITH_REASON(EPERM, cm_connect(&cm, id, 0), "any-qpn");
	FAILS_WITH_REASON(EPERM, CM_WRITE(&cm, RDMA_USER_CM_CMD_CONNECT, privileged), "qkey");

	const int child = create_child_id();

	FAILS_WITH_REASON(EPERM, cm_accept(&cm, child, 1, UID), "any-qpn");
	ASSERT_OK(cm_accept(&cm, child, create_rc_qp(RXE0).number, UID));
	ASSERT_OK(cm_connect(&cm, id, create_rc_qp(RXE0).number));
}

TEST(notify_cannot_migrate_to_the_peers_alternate_path)
{
	start_cm_guest(RXE0);

	const int child = create_child_id();

	ASSERT_OK(cm_accept(&cm, child, QP_NUMBER, UID));
	FAILS_WITH_REASON(EINVAL, cm_notify(&cm, child, IB_EVENT_PATH_MIG), "event 7, expected 4");
}

static struct cm_test_qp connecting_qp;
static pthread_t destroy_thread;

static void *destroy_connecting_qp(void *unused)
{
	struct context context = connecting_qp.context;

	(void)unused;
	context.task = guest_get_task(guest, 1);
	return (void *)(intptr_t)destroy_object(&context, UVERBS_OBJECT_QP, connecting_qp.handle);
}

static void require_destroy_to_block(void)
{
	struct timespec deadline;

	ASSERT_OK(-pthread_create(&destroy_thread, NULL, destroy_connecting_qp, NULL));
	ASSERT_OK(clock_gettime(CLOCK_REALTIME, &deadline));
	deadline.tv_nsec += DESTROY_WAIT_NS;
	deadline.tv_sec += deadline.tv_nsec / NS_PER_SECOND;
	deadline.tv_nsec %= NS_PER_SECOND;
	ck_assert_int_eq(pthread_timedjoin_np(destroy_thread, NULL, &deadline), ETIMEDOUT);
}

/* Otherwise the host could give the QP's number to another process before the kernel uses it. */
TEST_EACH(destroying_a_qp_waits_for_its_connect_or_accept, 2)
{
	const bool is_accept = _i;
	void *destroy_result;

	start_cm_guest_with_two_devices();

	const int id = is_accept ? create_child_id() : create_routed_id();

	connecting_qp = create_rc_qp(RXE0);
	fake_cm.on_connect_param = require_destroy_to_block;
	ASSERT_OK(is_accept ? cm_accept(&cm, id, connecting_qp.number, UID)
			    : cm_connect(&cm, id, connecting_qp.number));
	ASSERT_OK(-pthread_join(destroy_thread, &destroy_result));
	ASSERT_OK((intptr_t)destroy_result);
}
