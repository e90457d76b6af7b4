/* SPDX-License-Identifier: MIT */
/* The ConnectX plug-in's own methods and mappings, with and without their grants. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include <rdma/mlx5-abi.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_verbs.h>

#include "unit/plugins/responses.h"
#include "unit/plugins/rings.h"

enum {
	COMMAND_SIZE = 16
};

static struct context context;
static struct request request;

static int get_context_with_flags(uint32_t flags)
{
	struct mlx5_ib_alloc_ucontext_req_v2 payload = { .flags = flags };

	return get_context(&context, UHW_IN(payload));
}

static void set_up_context(uint32_t allow)
{
	fake_host.is_unprivileged = allow & RDMAPROXY_ALLOW_DEVX;
	guest->config.allow = allow;
	context = open_device(MLX5, TRANSPORT_METHOD);
	ASSERT_OK(
		get_context_with_flags(allow & RDMAPROXY_ALLOW_DEVX ? MLX5_IB_ALLOC_UCTX_DEVX : 0));
}

/* Starts a method whose first attribute is this handle or descriptor. */
static void begin_method(uint16_t object, uint16_t method, int handle)
{
	request_init_method(&request, &context, object, method);
	request_add_word(&request, DRIVER_NS, handle);
}

static int send_handle(uint16_t object, uint16_t method, int handle)
{
	begin_method(object, method, handle);
	return request_send(&request);
}

/* For an output that the test does not read. */
static void add_output(uint16_t id, size_t size)
{
	static uint8_t ignored[PAGE];

	request_add_output(&request, id, (struct buffer){ ignored, size });
}

static void add_zeros(uint16_t id, size_t size)
{
	static uint8_t zeros[PAGE];

	request_add_input(&request, id, (struct buffer){ zeros, size });
}

static int send_firmware_command(struct buffer command, struct buffer reply)
{
	request_init_method(&request, &context, MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER);
	request_add_input(&request, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, command);
	request_add_output(&request, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, reply);
	return request_send(&request);
}

static int create_object(void)
{
	begin_method(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_CREATE, 0);
	add_zeros(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN, COMMAND_SIZE);
	add_output(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, COMMAND_SIZE);
	return send_create(&request);
}

static int register_umem(uint64_t address, uint64_t length, uint32_t access, int dmabuf)
{
	begin_method(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG, 0);
	request_add_u64(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, address);
	request_add_u64(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, length);
	request_add_u32(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, access);
	add_output(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, sizeof(uint32_t));
	if (dmabuf)
		request_add_word(&request, MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD, dmabuf);
	return send_create(&request);
}

static int create_event_channel(void)
{
	begin_method(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC,
		     0);
	request_add_u32(&request, MLX5_IB_ATTR_DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS, 0);
	return send_create(&request);
}

static int subscribe_event(int channel, int eventfd)
{
	begin_method(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT, channel);
	add_zeros(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST, sizeof(uint16_t));
	request_add_u32(&request, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM, eventfd);
	return request_send(&request);
}

static int create_matcher(uint64_t table)
{
	begin_method(MLX5_IB_OBJECT_FLOW_MATCHER, MLX5_IB_METHOD_FLOW_MATCHER_CREATE, 0);
	add_zeros(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_MASK, sizeof(struct mlx5_ib_match_params));
	add_zeros(MLX5_IB_ATTR_FLOW_MATCHER_FLOW_TYPE, sizeof(uint16_t));
	add_zeros(MLX5_IB_ATTR_FLOW_MATCHER_MATCH_CRITERIA, 1);
	request_add_u64(&request, MLX5_IB_ATTR_FLOW_MATCHER_FT_TYPE, table);
	return send_create(&request);
}

static int create_action(uint64_t table)
{
	begin_method(UVERBS_OBJECT_FLOW_ACTION, MLX5_IB_METHOD_FLOW_ACTION_CREATE_MODIFY_HEADER, 0);
	add_zeros(MLX5_IB_ATTR_CREATE_MODIFY_HEADER_ACTIONS_PRM, 16);
	request_add_u64(&request, MLX5_IB_ATTR_CREATE_MODIFY_HEADER_FT_TYPE, table);
	return send_create(&request);
}

static int create_rule(int matcher, uint32_t action)
{
	begin_method(UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_CREATE_FLOW, 0);
	add_zeros(MLX5_IB_ATTR_CREATE_FLOW_MATCH_VALUE, sizeof(struct mlx5_ib_match_params));
	request_add_word(&request, MLX5_IB_ATTR_CREATE_FLOW_MATCHER, matcher);
	request_add_u32(&request, MLX5_IB_ATTR_CREATE_FLOW_ARR_FLOW_ACTIONS, action);
	return send_create(&request);
}

static int alloc_device_memory(uint64_t type)
{
	request_init_method(&request, &context, UVERBS_OBJECT_DM, UVERBS_METHOD_DM_ALLOC);
	request_add_word(&request, UVERBS_ATTR_ALLOC_DM_HANDLE, 0);
	request_add_u64(&request, UVERBS_ATTR_ALLOC_DM_LENGTH, PAGE);
	request_add_u32(&request, UVERBS_ATTR_ALLOC_DM_ALIGNMENT, 0);
	add_output(MLX5_IB_ATTR_ALLOC_DM_RESP_START_OFFSET, sizeof(uint64_t));
	request_add_u64(&request, MLX5_IB_ATTR_ALLOC_DM_REQ_TYPE, type);
	return send_create(&request);
}

static int map_page(enum mlx5_ib_mmap_cmd command, uint64_t length, int32_t protection)
{
	const struct rdmaproxy_mapping mapping = { .offset = (uint64_t)command * 256 * PAGE,
						   .length = length,
						   .protection = protection,
						   .flags = MAP_SHARED };
	const int result = rdmaproxy_mmap(context.file, context.task, &mapping);

	if (result == 0)
		rdmaproxy_munmap(context.file);
	return result;
}

TEST_EACH(devx_is_refused_at_open_and_the_retry_succeeds, TRANSPORT_COUNT)
{
	context = open_device(MLX5, _i);
	ASSERT_REFUSED(EOPNOTSUPP, get_context_with_flags(MLX5_IB_ALLOC_UCTX_DEVX));
	ASSERT_REFUSED(EOPNOTSUPP, get_context_with_flags(MLX5_IB_ALLOC_UCTX_DEVX << 1));
	ASSERT_OK(get_context_with_flags(0));
}

TEST(the_devx_probe_at_open_is_not_logged_as_a_refusal)
{
	guest->config.log_level = RDMAPROXY_LOG_REFUSAL;
	context = open_device(MLX5, TRANSPORT_METHOD);
	ASSERT_REFUSED(EOPNOTSUPP, get_context_with_flags(MLX5_IB_ALLOC_UCTX_DEVX));
	ck_assert_uint_eq(guest->counts.lines[RDMAPROXY_LOG_REFUSAL], 0);
	ASSERT_OK(get_context_with_flags(0));
	ASSERT_REFUSED(EOPNOTSUPP, create_object());
	ASSERT_LOGGED("devx grant");
}

TEST(devx_is_refused_while_the_sandbox_has_capabilities)
{
	guest->config.allow = RDMAPROXY_ALLOW_DEVX;
	guest->config.log_level = RDMAPROXY_LOG_REFUSAL;
	context = open_device(MLX5, TRANSPORT_METHOD);
	ASSERT_REFUSED(EOPNOTSUPP, get_context_with_flags(MLX5_IB_ALLOC_UCTX_DEVX));
	ASSERT_LOGGED("CAP_SYS_RAWIO");
}

TEST(without_devx_only_the_capability_query_passes)
{
	uint8_t query[COMMAND_SIZE + 4] = { [0] = 0x01, [7] = 0x03 };
	const struct buffer command = { query, COMMAND_SIZE };
	uint8_t reply[64] = { 0 };

	set_up_context(0);
	ASSERT_OK(send_firmware_command(command, BUFFER(reply)));
	ASSERT_REFUSED(EOPNOTSUPP, send_firmware_command(BUFFER(query), BUFFER(reply)));
	for (size_t i = 0; i < COMMAND_SIZE; i++) {
		const bool is_modifier = i == 6 || i == 7;

		query[i] ^= 0x80;
		if (is_modifier)
			ASSERT_OK(send_firmware_command(command, BUFFER(reply)));
		else
			ASSERT_REFUSED(EOPNOTSUPP, send_firmware_command(command, BUFFER(reply)));
		query[i] ^= 0x80;
	}
	ASSERT_REFUSED(EOPNOTSUPP, create_object());
	ASSERT_REFUSED(EOPNOTSUPP, create_event_channel());
	ASSERT_REFUSED(EOPNOTSUPP, register_umem(alloc_ring(PAGE), PAGE, ACCESS_WRITE, 0));
}

static int fail_in_firmware(struct fake_request *forwarded_request)
{
	struct ib_uverbs_attr *reply = &forwarded_request->header->attrs[1];

	*(uint8_t *)(uintptr_t)reply->data = 3;
	reply->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	return -EREMOTEIO;
}

TEST(a_firmware_failure_returns_its_status)
{
	uint8_t command[COMMAND_SIZE] = { 0x08, 0x0d };
	uint8_t reply[COMMAND_SIZE] = { 0 };

	set_up_context(RDMAPROXY_ALLOW_DEVX);
	fake_host.before = fail_in_firmware;
	ASSERT_ERRNO(EREMOTEIO, send_firmware_command(BUFFER(command), BUFFER(reply)));
	fake_host.before = NULL;
	ck_assert_uint_eq(reply[0], 3);
}

TEST(a_umem_is_mirrored_until_it_is_deregistered)
{
	set_up_context(RDMAPROXY_ALLOW_DEVX);
	const uint64_t address = alloc_ring(3 * PAGE) + 100;
	const uint64_t read_only = guest_alloc(guest, PAGE, MEMORY_READ_ONLY);
	const int umem = ASSERT_OK(register_umem(address, 3 * PAGE, ACCESS_WRITE, 0));

	assert_ring(fake_host_get_pin(&context, umem, 0), address, 3 * PAGE);
	ASSERT_OK(send_handle(MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG, umem));
	ASSERT_REFUSED(EFAULT, register_umem(read_only, PAGE, ACCESS_WRITE, 0));
	ASSERT_REFUSED(EINVAL, register_umem(0, UINT64_MAX, IB_UVERBS_ACCESS_ON_DEMAND, 0));
	ASSERT_PIN_COUNT(0);

	/* These two objects are destroyed when the file closes. */
	ASSERT_OK(register_umem(read_only, PAGE, ACCESS_READ, 0));
	ASSERT_OK(create_object());
}

static int assert_dmabuf_offset(struct fake_request *forwarded_request)
{
	const uint64_t offset = 2 * PAGE;
	size_t length;

	ck_assert_mem_eq(
		fake_request_get_attr(forwarded_request, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, &length),
		&offset, sizeof(offset));
	fake_host.before = NULL;
	return 0;
}

TEST(a_umem_in_a_dmabuf_keeps_its_offset)
{
	set_up_context(RDMAPROXY_ALLOW_DEVX);
	const int dmabuf = ASSERT_OK(guest_create_fd(guest, GUEST_FD_DMABUF, 1));

	fake_host.before = assert_dmabuf_offset;
	ASSERT_OK(register_umem(2 * PAGE, PAGE, ACCESS_WRITE, dmabuf));
	ASSERT_REFUSED(EBADF, register_umem(2 * PAGE, PAGE, ACCESS_WRITE, dmabuf + 1));
	ASSERT_PIN_COUNT(0);
}

TEST(devx_events_use_the_guests_descriptors)
{
	uint8_t sent[72];
	uint8_t received[128];

	set_up_context(RDMAPROXY_ALLOW_DEVX);
	const int channel = ASSERT_OK(create_event_channel());
	const int eventfd = ASSERT_OK(guest_create_fd(guest, GUEST_FD_EVENTFD, 1));

	ASSERT_OK(subscribe_event(channel, eventfd));
	ASSERT_REFUSED(EBADF, subscribe_event(context.async_fd, eventfd));
	ASSERT_REFUSED(EBADF, subscribe_event(channel, eventfd + 1));

	memset(sent, 7, sizeof(sent));
	fake_host_queue_record(guest, channel, sent, sizeof(sent));
	ck_assert_int_eq(guest_read(guest, channel, received, sizeof(received)), sizeof(sent));
	ck_assert_mem_eq(received, sent, sizeof(sent));
}

TEST(devx_reaches_a_verbs_object_by_its_handle)
{
	set_up_context(RDMAPROXY_ALLOW_DEVX);
	const int pd = ASSERT_OK(alloc_pd(&context));

	for (int handle = pd; handle <= pd + 1; handle++) {
		begin_method(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_QUERY, handle);
		add_zeros(MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN, COMMAND_SIZE);
		add_output(MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT, PAGE);
		ck_assert_int_eq(request_send(&request), handle == pd ? 0 : -ENOENT);
	}
}

TEST(steering_needs_the_raw_grant)
{
	set_up_context(RDMAPROXY_ALLOW_DEVX);
	ASSERT_REFUSED(EPERM, create_matcher(MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_RX));
	ASSERT_REFUSED(EPERM, create_action(MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_RX));
	ASSERT_REFUSED(EPERM, create_rule(0, 0));
}

TEST(a_rule_references_its_matcher_and_actions_in_nic_tables_only)
{
	set_up_context(RDMAPROXY_ALLOW_RAW);
	const int matcher = ASSERT_OK(create_matcher(MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX));
	const int action = ASSERT_OK(create_action(MLX5_IB_UAPI_FLOW_TABLE_TYPE_NIC_TX));
	const int rule = ASSERT_OK(create_rule(matcher, action));

	ASSERT_ERRNO(EBUSY, send_handle(MLX5_IB_OBJECT_FLOW_MATCHER,
					MLX5_IB_METHOD_FLOW_MATCHER_DESTROY, matcher));
	ASSERT_ERRNO(EBUSY, destroy_object(&context, UVERBS_OBJECT_FLOW_ACTION, action));
	ASSERT_OK(send_handle(UVERBS_OBJECT_FLOW, MLX5_IB_METHOD_DESTROY_FLOW, rule));
	ASSERT_OK(destroy_object(&context, UVERBS_OBJECT_FLOW_ACTION, action));
	ASSERT_REFUSED(ENOENT, create_rule(matcher, action));
	for (uint64_t table = MLX5_IB_UAPI_FLOW_TABLE_TYPE_FDB; table < 8; table++) {
		ASSERT_REFUSED(EPERM, create_matcher(table));
		ASSERT_REFUSED(EPERM, create_action(table));
	}
}

TEST(uars_count_against_their_own_limit)
{
	static const struct rdmaproxy_object_limit limit = { MLX5_IB_OBJECT_UAR, 1 };

	guest->config.object_limits = &limit;
	guest->config.object_limit_count = 1;
	set_up_context(0);
	for (int i = 0; i < 2; i++) {
		begin_method(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC, 0);
		request_add_u64(&request, MLX5_IB_ATTR_UAR_OBJ_ALLOC_TYPE,
				MLX5_IB_UAPI_UAR_ALLOC_TYPE_NC);
		add_output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, sizeof(uint64_t));
		add_output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, sizeof(uint32_t));
		add_output(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, sizeof(uint32_t));
		ck_assert_int_eq(request_send(&request), i == 0 ? 0 : -ENOMEM);
	}
}

TEST(queries_need_no_grant)
{
	set_up_context(0);
	begin_method(UVERBS_OBJECT_PD, MLX5_IB_METHOD_PD_QUERY, ASSERT_OK(alloc_pd(&context)));
	add_output(MLX5_IB_ATTR_QUERY_PD_RESP_PDN, sizeof(uint32_t));
	ASSERT_OK(request_send(&request));

	request_init_method(&request, &context, UVERBS_OBJECT_DEVICE, MLX5_IB_METHOD_QUERY_PORT);
	request_add_u32(&request, MLX5_IB_ATTR_QUERY_PORT_PORT_NUM, 1);
	add_output(MLX5_IB_ATTR_QUERY_PORT, sizeof(struct mlx5_ib_uapi_query_port));
	ASSERT_OK(request_send(&request));

	request_init_method(&request, &context, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_CONTEXT);
	add_output(MLX5_IB_ATTR_QUERY_CONTEXT_RESP_UCTX,
		   sizeof(struct mlx5_ib_alloc_ucontext_resp));
	ASSERT_OK(request_send(&request));
}

TEST(an_asynchronous_query_needs_a_command_channel)
{
	set_up_context(RDMAPROXY_ALLOW_DEVX);
	begin_method(MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD, MLX5_IB_METHOD_DEVX_ASYNC_CMD_FD_ALLOC, 0);
	const int commands = ASSERT_OK(send_create(&request));
	const int channels[] = { commands, ASSERT_OK(create_event_channel()) };
	const int object = ASSERT_OK(create_object());

	for (size_t i = 0; i < ARRAY_SIZE(channels); i++) {
		begin_method(MLX5_IB_OBJECT_DEVX_OBJ, MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY, object);
		add_zeros(MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_CMD_IN, COMMAND_SIZE);
		request_add_word(&request, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD, channels[i]);
		request_add_u64(&request, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID, 1);
		request_add_u64(&request, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN, COMMAND_SIZE);
		ck_assert_int_eq(request_send(&request), channels[i] == commands ? 0 : -EBADF);
	}
}

TEST(device_memory_needs_its_grant)
{
	set_up_context(0);
	ASSERT_REFUSED(EOPNOTSUPP, alloc_device_memory(MLX5_IB_UAPI_DM_TYPE_MEMIC));
	ASSERT_REFUSED(EINVAL, map_page(MLX5_IB_MMAP_DEVICE_MEM, PAGE, PROT_WRITE));
}

TEST(granted_device_memory_is_never_a_steering_table)
{
	set_up_context(RDMAPROXY_ALLOW_DEVICE_MEMORY);
	begin_method(UVERBS_OBJECT_DM, MLX5_IB_METHOD_DM_QUERY,
		     ASSERT_OK(alloc_device_memory(MLX5_IB_UAPI_DM_TYPE_MEMIC)));
	add_output(MLX5_IB_ATTR_QUERY_DM_RESP_START_OFFSET, sizeof(uint64_t));
	add_output(MLX5_IB_ATTR_QUERY_DM_RESP_PAGE_INDEX, sizeof(uint16_t));
	add_output(MLX5_IB_ATTR_QUERY_DM_RESP_LENGTH, sizeof(uint64_t));
	ASSERT_OK(request_send(&request));
	ASSERT_OK(map_page(MLX5_IB_MMAP_DEVICE_MEM, PAGE, PROT_WRITE));
	ASSERT_REFUSED(EPERM, alloc_device_memory(MLX5_IB_UAPI_DM_TYPE_STEERING_SW_ICM));
}

TEST_EACH(a_clock_page_is_read_only, 2)
{
	const enum mlx5_ib_mmap_cmd clock = _i ? MLX5_IB_MMAP_CORE_CLOCK : MLX5_IB_MMAP_CLOCK_INFO;

	set_up_context(0);
	ASSERT_OK(map_page(clock, PAGE, PROT_READ));
	ASSERT_REFUSED(EPERM, map_page(clock, PAGE, PROT_READ | PROT_WRITE));
	ASSERT_REFUSED(EINVAL, map_page(clock, 2 * PAGE, PROT_READ));
	ASSERT_OK(map_page(MLX5_IB_MMAP_NC_PAGE, PAGE, PROT_WRITE));
	ck_assert_uint_eq(guest->counts.maps, 2);
}

TEST(unsupported_methods_have_the_errno_that_clients_expect)
{
	set_up_context(RDMAPROXY_ALLOW_RAW | RDMAPROXY_ALLOW_DEVX);
	ASSERT_REFUSED(EOPNOTSUPP,
		       send_handle(MLX5_IB_OBJECT_VAR, MLX5_IB_METHOD_VAR_OBJ_ALLOC, 0));
	ASSERT_REFUSED(EOPNOTSUPP, send_handle(MLX5_IB_OBJECT_STEERING_ANCHOR,
					       MLX5_IB_METHOD_STEERING_ANCHOR_CREATE, 0));
}

TEST_EACH(a_context_request_has_16_bytes_and_loses_unknown_lib_caps, TRANSPORT_COUNT)
{
	struct mlx5_ib_alloc_ucontext_req short_payload = { 0 };
	struct mlx5_ib_alloc_ucontext_req_v2 payload = { .lib_caps = 0xffff };

	context = open_device(MLX5, _i);
	ASSERT_REFUSED(EINVAL, get_context(&context, UHW_IN(short_payload)));
	capture_next_payload(BUFFER(payload));
	ASSERT_OK(get_context(&context, UHW_IN(payload)));
	ck_assert_uint_eq(payload.lib_caps, MLX5_LIB_CAP_4K_UAR | MLX5_LIB_CAP_DYN_UAR);
}

TEST(unknown_device_flags_are_hidden)
{
	struct mlx5_ib_query_device_resp device = { .flags = 0xffff };
	struct mlx5_ib_query_device_resp received = { 0 };
	struct ib_uverbs_ex_query_device_resp core;

	set_up_context(0);
	set_next_output(UVERBS_ATTR_UHW_OUT, BUFFER(device));
	ASSERT_OK(query_device(&context, &core, UHW_OUT(received)));
	ck_assert_uint_eq(received.flags, 0x1f);
}

static int query_data_direct_path(void)
{
	request_init_method(&request, &context, UVERBS_OBJECT_DEVICE,
			    MLX5_IB_METHOD_QUERY_PORT + 1);
	add_output(DRIVER_NS, PAGE);
	return request_send(&request);
}

static int register_dmabuf(int pd, uint32_t mlx5_access)
{
	request_init_method(&request, &context, UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR);
	request_add_word(&request, UVERBS_ATTR_REG_DMABUF_MR_HANDLE, 0);
	request_add_word(&request, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE, pd);
	request_add_u64(&request, UVERBS_ATTR_REG_DMABUF_MR_OFFSET, 0);
	request_add_u64(&request, UVERBS_ATTR_REG_DMABUF_MR_LENGTH, PAGE);
	request_add_u64(&request, UVERBS_ATTR_REG_DMABUF_MR_IOVA, 0);
	request_add_u32(&request, UVERBS_ATTR_REG_DMABUF_MR_FD,
			ASSERT_OK(guest_create_fd(guest, GUEST_FD_DMABUF, 1)));
	request_add_u32(&request, UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS, ACCESS_WRITE);
	add_output(UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY, sizeof(uint32_t));
	add_output(UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY, sizeof(uint32_t));
	request_add_u32(&request, DRIVER_NS, mlx5_access);
	return send_create(&request);
}

TEST(data_direct_needs_its_grant)
{
	set_up_context(RDMAPROXY_ALLOW_RAW | RDMAPROXY_ALLOW_DEVX);
	const int pd = ASSERT_OK(alloc_pd(&context));

	ASSERT_REFUSED(ENODEV, query_data_direct_path());
	ASSERT_LOGGED("data-direct grant");
	ASSERT_REFUSED(EOPNOTSUPP, register_dmabuf(pd, 1));
	ASSERT_OK(register_dmabuf(pd, 0));
}

TEST(the_data_direct_grant_allows_the_path_query_and_the_one_flag)
{
	set_up_context(RDMAPROXY_ALLOW_DATA_DIRECT);
	const int pd = ASSERT_OK(alloc_pd(&context));

	ASSERT_OK(query_data_direct_path());
	ASSERT_OK(register_dmabuf(pd, 1));
	ASSERT_REFUSED(EINVAL, register_dmabuf(pd, 2));
}
