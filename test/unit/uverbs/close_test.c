/* SPDX-License-Identifier: MIT */
/* How a device file is released: by its last reference, by revocation, or by the host's removal. */
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>

#include <rdma/mlx5_user_ioctl_cmds.h>

#include "support/verbs_fixture.h"

static const struct rdmaproxy_mapping queue = {
	.offset = 8 * PAGE, .length = 2 * PAGE, .protection = PROT_WRITE, .flags = MAP_SHARED
};

TEST(a_mapping_is_made_once_as_asked_and_holds_the_file)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	ASSERT_OK(rdmaproxy_mmap(fixture.context.file, guest->task, &queue));
	ck_assert_uint_eq(guest->counts.maps, 1);
	ck_assert_mem_eq(&guest->last_mapping, &queue, offsetof(struct rdmaproxy_mapping, file));

	close_device(&fixture.context);
	ck_assert_uint_eq(guest->counts.live_pins, 1);
	rdmaproxy_munmap(fixture.context.file);
	ck_assert_uint_eq(fake_host.objects + guest->counts.live_pins, 0);
}

TEST(a_bad_mapping_is_refused)
{
	struct context context = open_device(RXE0, TRANSPORT_METHOD);

	ASSERT_REFUSED(EINVAL, rdmaproxy_mmap(context.file, guest->task, &queue));
	ASSERT_OK(get_context(&context, NULL));
	ASSERT_REFUSED(EINVAL,
		       rdmaproxy_mmap(context.file, guest->task, &(struct rdmaproxy_mapping){ 0 }));
	ASSERT_REFUSED(EINVAL,
		       rdmaproxy_mmap(context.file, guest->task,
				      &(struct rdmaproxy_mapping){ .offset = 1, .length = PAGE }));
	ck_assert_uint_eq(guest->counts.maps, 0);
}

TEST(only_the_last_reference_closes)
{
	struct verbs_fixture fixture = open_fixture(TRANSPORT_METHOD);

	rdmaproxy_hold(fixture.context.file);
	close_device(&fixture.context);
	ASSERT_OK(fixture_reg_mr(&fixture, 1, 0));
	rdmaproxy_close(fixture.context.file);
	ck_assert_uint_eq(fake_host.objects + guest->counts.live_pins, 0);
	rdmaproxy_close(NULL);
}

static uint64_t destroys;

static void count_destroys(struct fake_request *request)
{
	destroys += request->command == NO_COMMAND && request->result == 0;
}

/* Handles are reused, so a child's can be lower than its parent's. */
TEST(a_close_destroys_each_object_explicitly_in_any_handle_order)
{
	guest->config.allow = RDMAPROXY_ALLOW_RAW;

	struct context context = open_context(RXE0, TRANSPORT_METHOD);
	uint32_t next = 7;

	for (uint32_t handle = 0; handle < next; handle++)
		ASSERT_OK(alloc_pd(&context));

#define BELOW(create) \
	(ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_PD, --next)), (uint32_t)ASSERT_OK(create))
	struct verbs_fixture fixture = { context, --next, 0 };
	struct qp_init rss = { .type = IB_UVERBS_QPT_RAW_PACKET,
			       .pd = fixture.pd,
			       .has_table = true };

	fixture.cq = BELOW(create_cq(&context, &(struct cq_init){ .entries = 1 }, NULL));

	uint32_t wq = BELOW(fixture_create_wq(&fixture));

	rss.table = BELOW(create_rwq_ind_table(&context, &wq, 0));

	uint32_t qp = BELOW(create_qp(&context, &rss, NULL));

	BELOW(create_flow(&context, qp, 0, NO_BUFFER, 0, NULL));
	ck_assert_uint_eq(BELOW(fixture_reg_mr(&fixture, 1, MEMORY_BY_FD)), 0);
	ASSERT_OK(send_multicast(&context, CMD(ATTACH_MCAST), qp, 1));

	fake_host.after = count_destroys;
	close_device(&context);
	ck_assert_uint_eq(destroys, 7);
	ck_assert_uint_eq(guest->counts.lines[RDMAPROXY_LOG_ERROR], 0);
}

TEST_EACH(a_close_detaches_exactly_the_groups_that_are_attached, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	int qp = ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_UD));

	ASSERT_ERRNO(EINVAL,
		     send_multicast(&fixture.context, CMD(ATTACH_MCAST),
				    ASSERT_OK(fixture_create_qp(&fixture, IB_UVERBS_QPT_RC)), 1));
	for (uint8_t i = 0; i < 6; i++)
		ASSERT_OK(send_multicast(&fixture.context, CMD(ATTACH_MCAST), qp, i / 2));
	ASSERT_OK(send_multicast(&fixture.context, CMD(DETACH_MCAST), qp, 0));
	ASSERT_ERRNO(EINVAL, send_multicast(&fixture.context, CMD(DETACH_MCAST), qp, 0));
	fake_host.before = fail_with_enomem;
	ASSERT_ERRNO(ENOMEM, send_multicast(&fixture.context, CMD(DETACH_MCAST), qp, 1));
	fake_host.before = NULL;
	ASSERT_ERRNO(EBUSY, destroy_object(&fixture.context, UVERBS_OBJECT_QP, qp));

	uint64_t expected = fake_host.requests + fake_host.objects + 2;

	close_device(&fixture.context);
	ck_assert_uint_eq(fake_host.requests, expected);
}

TEST_EACH(a_group_has_one_lid_and_counts_as_an_object, TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i);
	struct ib_uverbs_attach_mcast other_lid = { .gid = { 0xff, 0x0e, [15] = 1 },
						    .qp_handle = ASSERT_OK(fixture_create_qp(
							    &fixture, IB_UVERBS_QPT_UD)) };

	ASSERT_OK(send_multicast(&fixture.context, CMD(ATTACH_MCAST), other_lid.qp_handle, 1));
	ASSERT_REFUSED(EINVAL, send_command(&fixture.context, CMD(ATTACH_MCAST), BUFFER(other_lid),
					    NO_BUFFER, NULL));
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS],
			  fake_host.objects + 1);
	ASSERT_OK(send_multicast(&fixture.context, CMD(DETACH_MCAST), other_lid.qp_handle, 1));
	ck_assert_uint_eq(get_current_usage().current[RDMAPROXY_QUOTA_OBJECTS], fake_host.objects);
	ASSERT_OK(send_command(&fixture.context, CMD(ATTACH_MCAST), BUFFER(other_lid), NO_BUFFER,
			       NULL));
}

static void check_removed(const struct verbs_fixture *fixture, uint32_t mr, int32_t channel)
{
	struct ib_uverbs_async_event_desc event;
	struct rdmaproxy_file *async = guest_get_file(guest, fixture->context.async_fd);
	struct pollfd ready = { rdmaproxy_poll_fd(async), POLLIN, 0 };

	ck_assert_int_eq(poll(&ready, 1, 0), 1);
	ck_assert(rdmaproxy_poll(async) & POLLIN);
	ASSERT_ERRNO(EINVAL, guest_read(guest, fixture->context.async_fd, &event, 8));
	ASSERT_OK(guest_read(guest, fixture->context.async_fd, &event, sizeof(event)));
	ck_assert_uint_eq(event.event_type, EVENT_DEVICE_FATAL);
	ASSERT_ERRNO(EAGAIN, guest_read(guest, fixture->context.async_fd, &event, sizeof(event)));
	ck_assert_int_eq(poll(&ready, 1, 0), 0);
	ASSERT_ERRNO(EIO, guest_read(guest, channel, &event, sizeof(event)));

	ASSERT_ERRNO(EIO, alloc_pd(&fixture->context));
	ASSERT_ERRNO(EIO, fixture_reg_mr(fixture, 1, 0));
	ASSERT_OK(destroy_object(&fixture->context, UVERBS_OBJECT_MR, mr));
	ck_assert_uint_eq(guest->counts.live_pins, 0);
	ASSERT_ERRNO(ENOENT, destroy_object(&fixture->context, UVERBS_OBJECT_MR, mr));

	/* libibverbs waits until it has acknowledged this many events. */
	ck_assert_int_eq(destroy_object(&fixture->context, UVERBS_OBJECT_CQ, fixture->cq), 1);
}

TEST_EACH(a_revoked_device_looks_like_a_removed_one, 2 * TRANSPORT_COUNT)
{
	struct verbs_fixture fixture = open_fixture(_i / 2);
	int mr = ASSERT_OK(fixture_reg_mr(&fixture, 2, MEMORY_SCATTERED));
	int32_t channel = ASSERT_OK(create_channel(&fixture.context));
	struct ib_uverbs_async_event_desc event;

	fake_host_queue_async_event(&fixture.context, fixture.cq, EVENT_CQ_ERROR);
	ASSERT_OK(guest_read(guest, fixture.context.async_fd, &event, sizeof(event)));
	if (_i % 2) {
		ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
		ck_assert_uint_eq(fake_host.objects + fake_host.mirrors + guest->counts.live_pins,
				  0);
	} else {
		fake_host_remove(RXE0);

		/* EIO is no proof that the device has stopped DMA. */
		ASSERT_ERRNO(EIO, alloc_pd(&fixture.context));
		ck_assert_uint_eq(guest->counts.live_pins, 1);
	}
	check_removed(&fixture, mr, channel);
}

TEST(a_revocation_affects_every_file_of_one_device_and_no_other)
{
	START_GUEST(RXE0, RXE1);

	struct verbs_fixture fixtures[] = { open_fixture(TRANSPORT_METHOD),
					    open_fixture(TRANSPORT_METHOD),
					    open_fixture_on(RXE1, TRANSPORT_METHOD) };
	struct rdmaproxy_node node;

	for (size_t i = 0; i < ARRAY_SIZE(fixtures); i++)
		ASSERT_OK(fixture_reg_mr(&fixtures[i], 1, 0));

	/* Only its mapping references this file. */
	ASSERT_OK(rdmaproxy_mmap(fixtures[0].context.file, guest->task, &queue));
	close_device(&fixtures[0].context);

	ASSERT_OK(rdmaproxy_revoke(guest->proxy, "rxe0"));
	ck_assert_uint_eq(guest->counts.live_pins, 1);
	ck_assert_uint_eq(guest->counts.replaced, 2);
	rdmaproxy_munmap(fixtures[0].context.file);
	ASSERT_REFUSED(EIO, rdmaproxy_mmap(fixtures[1].context.file, guest->task, &queue));
	ASSERT_REFUSED(ENOENT, guest_open(guest, "uverbs0"));
	ASSERT_OK(rdmaproxy_node(guest->proxy, 0, &node));
	ck_assert_str_eq(node.name, "uverbs1");
	ASSERT_ERRNO(ENODEV, rdmaproxy_revoke(guest->proxy, "rxe0"));
	ASSERT_ERRNO(ENODEV, rdmaproxy_revoke(guest->proxy, "mlx5_0"));

	ASSERT_OK(fixture_reg_mr(&fixtures[2], 1, 0));
	ck_assert_int_eq(rdmaproxy_poll(guest_get_file(guest, fixtures[2].context.async_fd)), 0);
}

/* The kernel removes a driver's own methods with the device, including its destroys. */
TEST(a_removed_devices_own_objects_are_unpinned_at_the_close)
{
	guest->config.allow = RDMAPROXY_ALLOW_DEVX;
	fake_host.is_unprivileged = true;

	struct context context = open_context(MLX5, TRANSPORT_METHOD);
	struct request request;

	request_init_method(&request, &context, MLX5_IB_OBJECT_DEVX_UMEM,
			    MLX5_IB_METHOD_DEVX_UMEM_REG);
	request_add_word(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, 0);
	request_add_u64(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, guest_alloc(guest, PAGE, 0));
	request_add_u64(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, PAGE);
	request_add_u32(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, IB_UVERBS_ACCESS_LOCAL_WRITE);
	request_add_output(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, (struct buffer){ NULL, 4 });
	ASSERT_OK(request_send(&request));
	fake_host_remove(MLX5);
	close_device(&context);
	ck_assert_uint_eq(guest->counts.live_pins, 0);
}

TEST(a_node_that_another_device_reuses_is_not_opened)
{
	char node[PATH_MAX];

	/* A device that moves to another network namespace keeps its own sysfs directory. */
	snprintf(node, sizeof(node), "%s/class/infiniband_verbs/uverbs0", create_private_fixture());
	START_GUEST(RXE0);
	fixture_remove(node);
	fixture_write(fixture_root, "class/infiniband_verbs/uverbs0/dev", "231:192\n");
	ASSERT_REFUSED(ENXIO, guest_open(guest, "uverbs0"));
}
