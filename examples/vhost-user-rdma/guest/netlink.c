// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* NETLINK_RDMA, in every network namespace. Each request gets a socket of its own on the host. */
#include <linux/module.h>
#include <net/net_namespace.h>
#include <net/netlink.h>
#include <net/netns/generic.h>
#include <net/sock.h>
#include <uapi/rdma/rdma_netlink.h>

#include "virtio_rdmaproxy.h"

static unsigned int namespace_id;
static bool is_registered;

/* Returns the host's socket, or an ERR_PTR. */
static struct vrdma_file *send_to_host(const struct nlmsghdr *request)
{
	struct vrdma_device *device = vrdma_get_published_device();
	struct vrdma_file *socket;
	struct vrdma_call call;
	int error;

	if (!device)
		return ERR_PTR(-ENODEV);
	socket = vrdma_create_file(device);
	vrdma_put_device(device);
	if (IS_ERR(socket))
		return socket;
	vrdma_begin_call(&call, socket->device, VRDMA_OP_NETLINK_SEND, socket->handle);
	error = vrdma_set_request_data(&call, request, request->nlmsg_len);
	if (!error) {
		/* netlink_rcv_skb() sends the acknowledgement. */
		((struct nlmsghdr *)(call.request + 1))->nlmsg_flags &= ~NLM_F_ACK;
		error = vrdma_run_call(&call);
	}
	vrdma_end_call(&call);
	socket->is_open = !error;
	if (!error)
		return socket;
	vrdma_destroy_file(socket);
	return ERR_PTR(error);
}

/* libibverbs compares this number with that of the node that it opens. */
static void replace_device_number(struct nlmsghdr *message)
{
	const struct nlattr *name = nlmsg_find_attr(message, 0, RDMA_NLDEV_ATTR_CHARDEV_NAME);
	struct nlattr *number = nlmsg_find_attr(message, 0, RDMA_NLDEV_ATTR_CHARDEV);
	char text[VRDMA_NODE_NAME_SIZE];
	u64 value;

	if (!name || !number || nla_len(number) != sizeof(value) ||
	    nla_strscpy(text, name, sizeof(text)) < 0)
		return;
	value = huge_encode_dev(vrdma_get_node_number(text));
	memcpy(nla_data(number), &value, sizeof(value));
}

/* Returns the length of the messages, or the status of an NLMSG_DONE or NLMSG_ERROR. */
static int copy_messages(struct sk_buff *reply, struct nlmsghdr *message, int remaining, u32 port)
{
	for (; nlmsg_ok(message, remaining); message = nlmsg_next(message, &remaining)) {
		if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
			return *(const int *)nlmsg_data(message);
		if (NLMSG_ALIGN(message->nlmsg_len) > skb_tailroom(reply))
			return -EMSGSIZE;
		message->nlmsg_pid = port;
		if (message->nlmsg_type ==
		    RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET_CHARDEV))
			replace_device_number(message);
		skb_put_data(reply, message, NLMSG_ALIGN(message->nlmsg_len));
	}
	return reply->len;
}

/* Appends the host's next datagram to `reply`. Returns as copy_messages() does. */
static int receive_from_host(const struct vrdma_file *socket, struct sk_buff *reply, u32 port)
{
	struct vrdma_call call;
	int result;

	vrdma_begin_call(&call, socket->device, VRDMA_OP_NETLINK_RECEIVE, socket->handle);
	result = vrdma_run_call(&call);
	if (result > 0)
		result = copy_messages(reply, (void *)(call.response + 1),
				       call.response->data_length, port);
	vrdma_end_call(&call);
	return result == -EAGAIN ? 0 : result;
}

static int start_dump(struct netlink_callback *dump)
{
	dump->data = send_to_host(dump->nlh);
	return PTR_ERR_OR_ZERO(dump->data);
}

static int continue_dump(struct sk_buff *reply, struct netlink_callback *dump)
{
	return receive_from_host(dump->data, reply, NETLINK_CB(dump->skb).portid);
}

static int end_dump(struct netlink_callback *dump)
{
	vrdma_destroy_file(dump->data);
	return 0;
}

static int handle_message(struct sk_buff *request, struct nlmsghdr *message,
			  struct netlink_ext_ack *ack)
{
	struct netlink_dump_control control = { .start = start_dump,
						.dump = continue_dump,
						.done = end_dump,
						.min_dump_alloc = VRDMA_MIN_RESPONSE_SIZE };
	const u32 port = NETLINK_CB(request).portid;
	struct vrdma_file *socket;
	struct sk_buff *reply;
	int result;

	if (message->nlmsg_flags & NLM_F_DUMP)
		return netlink_dump_start(request->sk, request, message, &control);
	socket = send_to_host(message);
	if (IS_ERR(socket))
		return PTR_ERR(socket);
	reply = alloc_skb(VRDMA_MIN_RESPONSE_SIZE, GFP_KERNEL);
	result = reply ? receive_from_host(socket, reply, port) : -ENOMEM;
	vrdma_destroy_file(socket);
	if (result > 0)
		return nlmsg_unicast(request->sk, reply, port);
	kfree_skb(reply);
	return result;
}

static void handle_datagram(struct sk_buff *request)
{
	netlink_rcv_skb(request, handle_message);
}

static int create_socket(struct net *net)
{
	struct netlink_kernel_cfg config = { .input = handle_datagram,
					     .flags = NL_CFG_F_NONROOT_RECV };
	struct sock **socket = net_generic(net, namespace_id);

	*socket = netlink_kernel_create(net, NETLINK_RDMA, &config);
	return *socket ? 0 : -EBUSY;
}

static void destroy_socket(struct net *net)
{
	netlink_kernel_release(*(struct sock **)net_generic(net, namespace_id));
}

static struct pernet_operations namespace_operations = {
	.init = create_socket,
	.exit = destroy_socket,
	.id = &namespace_id,
	.size = sizeof(struct sock *),
};

int vrdma_register_netlink(void)
{
	const int error = is_registered ? 0 : register_pernet_subsys(&namespace_operations);

	is_registered = !error;
	return error;
}

void vrdma_unregister_netlink(void)
{
	if (is_registered)
		unregister_pernet_subsys(&namespace_operations);
}
