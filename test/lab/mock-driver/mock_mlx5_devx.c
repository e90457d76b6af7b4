// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * DEVX with the kernel's methods and attributes but no firmware. An object stores the body of its
 * last create or modify command. A query returns that body, and a modify raises an event.
 */
#include "mock_mlx5.h"

#include <linux/eventfd.h>

enum {
	CX_HEADER_SIZE = MLX5_ST_SZ_BYTES(general_obj_in_cmd_hdr)
};

#define CX_COMMAND_IN(id)                                                          \
	UVERBS_ATTR_PTR_IN(id, UVERBS_ATTR_MIN_SIZE(CX_HEADER_SIZE), UA_MANDATORY, \
			   UA_ALLOC_AND_COPY)
#define CX_COMMAND_OUT(id) \
	UVERBS_ATTR_PTR_OUT(id, UVERBS_ATTR_MIN_SIZE(CX_HEADER_SIZE), UA_MANDATORY)

struct cx_object {
	u8 state[SZ_1K];
};

struct cx_subscription {
	struct list_head node;
	const struct cx_object *object;
	struct cx_channel *channel;
	struct eventfd_ctx *eventfd;
	u64 cookie;
};

static LIST_HEAD(cx_subscriptions); /* under mock_lock */

static int cx_check_devx(struct uverbs_attr_bundle *attrs)
{
	const struct mock_context *context = mock_get_attrs_context(attrs);

	if (IS_ERR(context))
		return PTR_ERR(context);
	return context->features & MLX5_IB_ALLOC_UCTX_DEVX ? 0 : -EINVAL;
}

/* The output is a zeroed header, which means success, and as much of the state as fits. */
void cx_fill_output(u8 *output, size_t size, const struct cx_object *object)
{
	if (object && size > CX_HEADER_SIZE)
		memcpy(output + CX_HEADER_SIZE, object->state,
		       min(size - CX_HEADER_SIZE, sizeof(object->state)));
}

static int cx_copy_output(struct uverbs_attr_bundle *attrs, u16 id, const struct cx_object *object)
{
	size_t size = uverbs_attr_get_len(attrs, id);
	u8 *output = uverbs_zalloc(attrs, size);

	if (IS_ERR(output))
		return PTR_ERR(output);
	cx_fill_output(output, size, object);
	return uverbs_copy_to(attrs, id, output, size);
}

static void cx_store_command(struct cx_object *object, struct uverbs_attr_bundle *attrs, u16 id)
{
	memcpy_and_pad(object->state, sizeof(object->state),
		       uverbs_attr_get_alloced_ptr(attrs, id) + CX_HEADER_SIZE,
		       uverbs_attr_get_len(attrs, id) - CX_HEADER_SIZE, 0);
}

void cx_unsubscribe(const void *object_or_channel)
{
	struct cx_subscription *subscription, *next;

	list_for_each_entry_safe(subscription, next, &cx_subscriptions, node) {
		if (subscription->object != object_or_channel &&
		    subscription->channel != object_or_channel)
			continue;
		if (subscription->eventfd)
			eventfd_ctx_put(subscription->eventfd);
		list_del(&subscription->node);
		kfree(subscription);
	}
}

/* Modify and query accept a handle of any type, but only DEVX objects have state here. */
static struct cx_object *cx_get_object(struct uverbs_attr_bundle *attrs, u16 id)
{
	struct ib_uobject *object = uverbs_attr_get_uobject(attrs, id);

	return uobj_get_object_id(object) == MLX5_IB_OBJECT_DEVX_OBJ ? object->object : NULL;
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OTHER)(struct uverbs_attr_bundle *attrs)
{
	const void *command = uverbs_attr_get_alloced_ptr(attrs, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN);
	bool is_allowlisted =
		MLX5_GET(general_obj_in_cmd_hdr, command, opcode) == MLX5_CMD_OP_QUERY_HCA_CAP;
	int error = is_allowlisted ? 0 : cx_check_devx(attrs);

	return error ?: cx_copy_output(attrs, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, NULL);
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_QUERY_EQN)(struct uverbs_attr_bundle *attrs)
{
	u32 vector;
	int error = uverbs_copy_from(&vector, attrs, MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC);

	return error
		       ?: mock_copy_to_attr(attrs, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, u32,
					    vector + 1);
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT)(struct uverbs_attr_bundle *attrs)
{
	struct cx_subscription subscription = {
		.channel = cx_get_channel(attrs, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE),
	};
	int error = cx_check_devx(attrs);
	u32 fd;

	if (error)
		return error;
	if (uverbs_attr_is_valid(attrs, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE))
		subscription.object =
			cx_get_object(attrs, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE);
	if (uverbs_copy_from(&fd, attrs, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM) == 0)
		subscription.eventfd = eventfd_ctx_fdget(fd);
	else
		error = uverbs_copy_from(&subscription.cookie, attrs,
					 MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE);
	if (error || IS_ERR(subscription.eventfd))
		return error ?: PTR_ERR(subscription.eventfd);

	struct cx_subscription *subscription_copy =
		kmemdup(&subscription, sizeof(subscription), GFP_KERNEL | __GFP_NOFAIL);
	guard(mutex)(&mock_lock);
	list_add_tail(&subscription_copy->node, &cx_subscriptions);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OTHER,
			    CX_COMMAND_IN(MLX5_IB_ATTR_DEVX_OTHER_CMD_IN),
			    CX_COMMAND_OUT(MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_QUERY_EQN,
			    MOCK_IN(MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC, u32),
			    MOCK_OUT(MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, u32));

DECLARE_UVERBS_NAMED_METHOD(
	MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT,
	UVERBS_ATTR_FD(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE,
		       MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, UVERBS_ACCESS_READ, UA_MANDATORY),
	UVERBS_ATTR_IDR(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_OBJ_HANDLE, MLX5_IB_OBJECT_DEVX_OBJ,
			UVERBS_ACCESS_READ, UA_OPTIONAL),
	UVERBS_ATTR_PTR_IN(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST,
			   UVERBS_ATTR_MIN_SIZE(sizeof(u16)), UA_MANDATORY, UA_ALLOC_AND_COPY),
	UVERBS_ATTR_PTR_IN(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_COOKIE, UVERBS_ATTR_TYPE(u64),
			   UA_OPTIONAL),
	UVERBS_ATTR_PTR_IN(MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM, UVERBS_ATTR_TYPE(u32),
			   UA_OPTIONAL));

DECLARE_UVERBS_GLOBAL_METHODS(MLX5_IB_OBJECT_DEVX, &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OTHER),
			      &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_QUERY_EQN),
			      &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT));

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OBJ_CREATE)(struct uverbs_attr_bundle *attrs)
{
	int error = cx_check_devx(attrs);

	if (error)
		return error;

	struct cx_object *object = kzalloc(sizeof(*object), GFP_KERNEL | __GFP_NOFAIL);
	cx_store_command(object, attrs, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN);
	uverbs_attr_get_uobject(attrs, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE)->object = object;
	uverbs_finalize_uobj_create(attrs, MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE);
	return cx_copy_output(attrs, MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT, NULL);
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OBJ_MODIFY)(struct uverbs_attr_bundle *attrs)
{
	struct cx_object *object = cx_get_object(attrs, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE);
	const struct cx_subscription *subscription;

	if (!object)
		return -EINVAL;

	guard(mutex)(&mock_lock);
	cx_store_command(object, attrs, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN);
	list_for_each_entry(subscription, &cx_subscriptions, node) {
		if (subscription->object != object)
			continue;
		if (subscription->eventfd)
			eventfd_signal(subscription->eventfd);
		else
			cx_queue_event(subscription->channel, subscription->cookie,
				       sizeof(struct mlx5_eqe), object);
	}
	return cx_copy_output(attrs, MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT, NULL);
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OBJ_QUERY)(struct uverbs_attr_bundle *attrs)
{
	return FIRST_ERROR(
		cx_check_devx(attrs),
		cx_copy_output(attrs, MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT,
			       cx_get_object(attrs, MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE)));
}

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY)(struct uverbs_attr_bundle *attrs)
{
	u64 cookie;
	u16 size;

	if (cx_check_devx(attrs) ||
	    uverbs_get_const(&size, attrs, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN) ||
	    uverbs_copy_from(&cookie, attrs, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID))
		return -EINVAL;

	guard(mutex)(&mock_lock);
	cx_queue_event(cx_get_channel(attrs, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD), cookie, size,
		       cx_get_object(attrs, MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE));
	return 0;
}

static int cx_free_object(struct ib_uobject *object, enum rdma_remove_reason why,
			  struct uverbs_attr_bundle *attrs)
{
	guard(mutex)(&mock_lock);
	cx_unsubscribe(object->object);
	kfree(object->object);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OBJ_CREATE,
			    MOCK_HANDLE(MLX5_IB_ATTR_DEVX_OBJ_CREATE_HANDLE,
					MLX5_IB_OBJECT_DEVX_OBJ, UVERBS_ACCESS_NEW),
			    CX_COMMAND_IN(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_IN),
			    CX_COMMAND_OUT(MLX5_IB_ATTR_DEVX_OBJ_CREATE_CMD_OUT));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
			    MOCK_HANDLE(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_HANDLE, UVERBS_IDR_ANY_OBJECT,
					UVERBS_ACCESS_READ),
			    CX_COMMAND_IN(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_IN),
			    CX_COMMAND_OUT(MLX5_IB_ATTR_DEVX_OBJ_MODIFY_CMD_OUT));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OBJ_QUERY,
			    MOCK_HANDLE(MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE, UVERBS_IDR_ANY_OBJECT,
					UVERBS_ACCESS_READ),
			    CX_COMMAND_IN(MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN),
			    CX_COMMAND_OUT(MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_OUT));

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY,
			    MOCK_HANDLE(MLX5_IB_ATTR_DEVX_OBJ_QUERY_HANDLE, UVERBS_IDR_ANY_OBJECT,
					UVERBS_ACCESS_READ),
			    CX_COMMAND_IN(MLX5_IB_ATTR_DEVX_OBJ_QUERY_CMD_IN),
			    MOCK_IN(MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN, u64),
			    UVERBS_ATTR_FD(MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD,
					   MLX5_IB_OBJECT_DEVX_ASYNC_CMD_FD, UVERBS_ACCESS_READ,
					   UA_MANDATORY),
			    MOCK_IN(MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID, u64));

DECLARE_UVERBS_NAMED_METHOD_DESTROY(MLX5_IB_METHOD_DEVX_OBJ_DESTROY,
				    MOCK_HANDLE(MLX5_IB_ATTR_DEVX_OBJ_DESTROY_HANDLE,
						MLX5_IB_OBJECT_DEVX_OBJ, UVERBS_ACCESS_DESTROY));

DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_DEVX_OBJ, UVERBS_TYPE_ALLOC_IDR(cx_free_object),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_CREATE),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_MODIFY),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_QUERY),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_DESTROY));

static int UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_UMEM_REG)(struct uverbs_attr_bundle *attrs)
{
	u64 address, length;
	u32 access;

	if (cx_check_devx(attrs) ||
	    uverbs_copy_from(&address, attrs, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR) ||
	    uverbs_copy_from(&length, attrs, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN) ||
	    uverbs_get_flags32(&access, attrs, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS,
			       IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE |
				       IB_ACCESS_REMOTE_READ | IB_ACCESS_RELAXED_ORDERING))
		return -EINVAL;

	struct mock_resources *resources = kzalloc(sizeof(*resources), GFP_KERNEL | __GFP_NOFAIL);
	resources->context = mock_get_attrs_context(attrs);

	const struct mock_pin *pin = mock_pin_memory(resources, "UMEM", address, length, access);
	if (IS_ERR(pin)) {
		kfree(resources);
		return PTR_ERR(pin);
	}
	uverbs_attr_get_uobject(attrs, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE)->object = resources;
	uverbs_finalize_uobj_create(attrs, MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE);
	return mock_copy_to_attr(attrs, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, u32, pin->number);
}

static int cx_free_umem(struct ib_uobject *object, enum rdma_remove_reason why,
			struct uverbs_attr_bundle *attrs)
{
	mock_release_resources(object->object);
	kfree(object->object);
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(
	MLX5_IB_METHOD_DEVX_UMEM_REG,
	MOCK_HANDLE(MLX5_IB_ATTR_DEVX_UMEM_REG_HANDLE, MLX5_IB_OBJECT_DEVX_UMEM, UVERBS_ACCESS_NEW),
	MOCK_IN(MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR, u64), MOCK_IN(MLX5_IB_ATTR_DEVX_UMEM_REG_LEN, u64),
	UVERBS_ATTR_FLAGS_IN(MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS, enum ib_access_flags),
	UVERBS_ATTR_CONST_IN(MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP, u64),
	MOCK_OUT(MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, u32));

DECLARE_UVERBS_NAMED_METHOD_DESTROY(MLX5_IB_METHOD_DEVX_UMEM_DEREG,
				    MOCK_HANDLE(MLX5_IB_ATTR_DEVX_UMEM_DEREG_HANDLE,
						MLX5_IB_OBJECT_DEVX_UMEM, UVERBS_ACCESS_DESTROY));

DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_DEVX_UMEM, UVERBS_TYPE_ALLOC_IDR(cx_free_umem),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_UMEM_REG),
			    &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_UMEM_DEREG));

const struct uapi_definition cx_devx_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX_OBJ),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX_UMEM),
	UAPI_DEF_CHAIN(cx_channel_methods),
	{},
};
