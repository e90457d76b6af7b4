/* SPDX-License-Identifier: MIT */
/*
 * A minimal VMM. Guest RAM is one shared mapping behind a page table, so a buffer's pages are
 * scattered. The guest, simulated by a few functions, finds its Soft-RoCE device by netlink,
 * registers a buffer and connects it to a peer.
 *
 * usage: minimal-vmm DEVICE PEER-IPV4 PEER-QPN
 * Prints "QPN RKEY ADDRESS LENGTH", waits for a line of input, then prints the buffer's bytes.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#endif
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_netlink.h>
#include <rdmaproxy/mirror.h>
#include <rdmaproxy/netlink.h>
#include <rdmaproxy/plugins.h>
#include <rdmaproxy/snapshot.h>

enum {
	PAGE_COUNT = 32,
	PAGE_STRIDE = 13,
	MESSAGE_SIZE = 256
};

/* The VMM's side: all that an embedder has to supply. */

struct vm {
	uint8_t *ram;
	size_t page_size;
	struct rdmaproxy_file *device, *events;
};

/* The page table. Returns the host address of guest `address`, or NULL if it is not mapped. */
static uint8_t *translate_address(const struct vm *vm, uint64_t address)
{
	const uint64_t page = address / vm->page_size;

	return page < PAGE_COUNT ? vm->ram + page * PAGE_STRIDE % PAGE_COUNT * vm->page_size +
					   address % vm->page_size
				 : NULL;
}

static int copy_spans(const struct vm *vm, const struct rdmaproxy_span *spans, size_t count,
		      int is_input)
{
	for (const struct rdmaproxy_span *span = spans; span < spans + count; span++) {
		for (size_t done = 0, chunk_length; done < span->length; done += chunk_length) {
			uint8_t *guest = translate_address(vm, span->guest + done);
			uint8_t *local = (uint8_t *)span->local + done;

			if (!guest)
				return -EFAULT;
			chunk_length = vm->page_size - (span->guest + done) % vm->page_size;
			chunk_length = chunk_length < span->length - done ? chunk_length
									  : span->length - done;
			memcpy(is_input ? local : guest, is_input ? guest : local, chunk_length);
		}
	}
	return 0;
}

static int copy_in(void *vm, const struct rdmaproxy_span *spans, size_t count)
{
	return copy_spans(vm, spans, count, 1);
}

static int copy_out(void *vm, const struct rdmaproxy_span *spans, size_t count)
{
	return copy_spans(vm, spans, count, 0);
}

/* This RAM never moves, so a pin needs no token and no unpin. */
static int pin_pages(void *task, uint64_t address, uint64_t length, uint32_t access,
		     struct rdmaproxy_pin *pages, void **token)
{
	const struct vm *vm = task;

	(void)access, (void)token;
	for (uint64_t done = 0; done < length; done += vm->page_size) {
		if (!translate_address(vm, address + done))
			return -EFAULT;
		rdmaproxy_pin_address(pages, translate_address(vm, address + done), vm->page_size);
	}
	return 0;
}

static int install_file(void *task, struct rdmaproxy_file *file)
{
	((struct vm *)task)->events = file;
	return 3; /* the guest's only descriptor besides the device */
}

static void log_line(void *opaque, enum rdmaproxy_log_level level, const char *line)
{
	(void)opaque, (void)level;
	warnx("%s", line);
}

static const struct rdmaproxy_callbacks callbacks = {
	.size = sizeof(callbacks),
	.copy_in = copy_in,
	.copy_out = copy_out,
	.pin = pin_pages,
	.install_file = install_file,
	.log = log_line,
};

/* The guest's side: what rdma-core would send, and a guest driver would forward. */

static void check_result(int64_t result, const char *operation)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", operation, strerror((int)-result));
}

/* Sends a netlink request, and copies one attribute of the first reply. */
static void query_netlink(struct vm *vm, struct rdmaproxy *proxy, void *request,
			  uint16_t attribute_type, void *value, size_t buffer_size)
{
	static struct {
		struct nlmsghdr header;
		uint8_t attrs[RDMAPROXY_NETLINK_MAX_REPLY];
	} reply;
	struct rdmaproxy_file *netlink;
	struct nlattr attr;

	check_result(rdmaproxy_netlink_open(proxy, &netlink), "netlink");
	check_result(rdmaproxy_netlink_send(netlink, vm, request,
					    ((struct nlmsghdr *)request)->nlmsg_len),
		     "send");
	check_result(rdmaproxy_netlink_receive(netlink, vm, &reply, sizeof(reply), 0), "receive");
	rdmaproxy_close(netlink);
	for (size_t offset = 0; offset + NLMSG_HDRLEN < reply.header.nlmsg_len;
	     offset += NLA_ALIGN(attr.nla_len)) {
		memcpy(&attr, reply.attrs + offset, sizeof(attr));
		if (attr.nla_type == attribute_type && attr.nla_len - sizeof(attr) <= buffer_size) {
			memcpy(value, reply.attrs + offset + sizeof(attr),
			       attr.nla_len - sizeof(attr));
			return;
		}
	}
	check_result(-ENODEV, "discovery");
}

static void open_first_device(struct vm *vm, struct rdmaproxy *proxy)
{
	struct nlmsghdr list = { sizeof(list), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
				 NLM_F_REQUEST | NLM_F_DUMP, 0, 0 };
	struct {
		struct nlmsghdr header;
		struct nlattr index_attr;
		uint32_t index;
		struct nlattr type_attr;
		char type[8];
	} query = { { sizeof(query), RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET_CHARDEV),
		      NLM_F_REQUEST, 0, 0 },
		    { 8, RDMA_NLDEV_ATTR_DEV_INDEX },
		    0,
		    { 12, RDMA_NLDEV_ATTR_CHARDEV_TYPE },
		    "uverbs" };
	char node[32];

	query_netlink(vm, proxy, &list, RDMA_NLDEV_ATTR_DEV_INDEX, &query.index,
		      sizeof(query.index));
	query_netlink(vm, proxy, &query, RDMA_NLDEV_ATTR_CHARDEV_NAME, node, sizeof(node));
	check_result(rdmaproxy_open(proxy, node, &vm->device), node);
}

/* Writes a command in guest page 0. Returns its response, which is at guest address 0. */
static const void *send_command(struct vm *vm, uint32_t command, const void *request, size_t size)
{
	const struct ib_uverbs_cmd_hdr header = { command, (sizeof(header) + size) / 4,
						  MESSAGE_SIZE / 4 };

	memcpy(translate_address(vm, MESSAGE_SIZE), &header, sizeof(header));
	memcpy(translate_address(vm, MESSAGE_SIZE + sizeof(header)), request, size);
	check_result(rdmaproxy_write(vm->device, vm, MESSAGE_SIZE, sizeof(header) + size),
		     "write command");
	return translate_address(vm, 0);
}

#define SEND_COMMAND(vm, command, tag, ...)                                                     \
	send_command(vm, IB_USER_VERBS_CMD_##command, &(struct ib_uverbs_##tag){ __VA_ARGS__ }, \
		     sizeof(struct ib_uverbs_##tag))
#define CREATE_OBJECT(vm, command, tag, ...) \
	(*(const struct ib_uverbs_##tag##_resp *)SEND_COMMAND(vm, command, tag, __VA_ARGS__))

static void share_buffer(struct vm *vm, uint64_t address, uint64_t length, const char *peer,
			 uint32_t peer_qpn)
{
	enum {
		INIT = 1,
		INIT_ATTRS = 0x39,
		READY = 2,
		READY_ATTRS = 0x129181,
		MTU_1024 = 3
	};
	const uint32_t access = IB_UVERBS_ACCESS_LOCAL_WRITE | IB_UVERBS_ACCESS_REMOTE_WRITE;
	struct ib_uverbs_qp_dest path = { .dgid = { [10] = 0xff, 0xff },
					  .sgid_index = 1,
					  .hop_limit = 1,
					  .is_global = 1,
					  .port_num = 1 };
	uint32_t pd, cq, rkey;
	struct ib_uverbs_create_qp_resp qp;

	check_result(inet_pton(AF_INET, peer, path.dgid + 12) == 1 ? 0 : -EINVAL, peer);
	SEND_COMMAND(vm, GET_CONTEXT, get_context, .response = 0);
	pd = CREATE_OBJECT(vm, ALLOC_PD, alloc_pd, .response = 0).pd_handle;
	rkey = CREATE_OBJECT(vm, REG_MR, reg_mr, .start = address, .length = length,
			     .hca_va = address, .pd_handle = pd, .access_flags = access)
		       .rkey;
	cq = CREATE_OBJECT(vm, CREATE_CQ, create_cq, .cqe = 1, .comp_channel = -1).cq_handle;
	qp = CREATE_OBJECT(vm, CREATE_QP, create_qp, .pd_handle = pd, .send_cq_handle = cq,
			   .recv_cq_handle = cq, .qp_type = IB_UVERBS_QPT_RC);
	SEND_COMMAND(vm, MODIFY_QP, modify_qp, .qp_handle = qp.qp_handle, .attr_mask = INIT_ATTRS,
		     .qp_state = INIT, .port_num = 1, .qp_access_flags = access);
	SEND_COMMAND(vm, MODIFY_QP, modify_qp, .qp_handle = qp.qp_handle, .attr_mask = READY_ATTRS,
		     .qp_state = READY, .dest = path, .path_mtu = MTU_1024,
		     .dest_qp_num = peer_qpn);
	printf("%u %u %ju %ju\n", qp.qpn, rkey, (uintmax_t)address, (uintmax_t)length);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct vm vm = { .page_size = sysconf(_SC_PAGESIZE) };
	const uint64_t buffer = vm.page_size + 100, length = 15 * vm.page_size;
	struct rdmaproxy_snapshot *snapshot;
	struct rdmaproxy_reason reason;
	struct rdmaproxy *proxy;

	if (argc != 4)
		errx(2, "usage: minimal-vmm DEVICE PEER-IPV4 PEER-QPN");
	vm.ram = mmap(NULL, PAGE_COUNT * vm.page_size, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	check_result(vm.ram == MAP_FAILED ? -errno : 0, "guest RAM");

	const struct rdmaproxy_snapshot_config grant = {
		.size = sizeof(grant),
		.devices = (const char *[]){ argv[1], NULL },
	};
	if (rdmaproxy_snapshot_take(&grant, &snapshot, &reason))
		errx(EXIT_FAILURE, "%s", reason.text);

	const struct rdmaproxy_config config = {
		.size = sizeof(config),
		.callbacks = &callbacks,
		.snapshot = snapshot,
		.drivers = (const struct rdmaproxy_driver *[]){ &rdmaproxy_rxe, NULL },
		.log_level = RDMAPROXY_LOG_REFUSAL,
	};
	if (rdmaproxy_create(&config, &proxy, &reason))
		errx(EXIT_FAILURE, "%s", reason.text);

	open_first_device(&vm, proxy);
	share_buffer(&vm, buffer, length, argv[2], strtoul(argv[3], NULL, 0));
	getchar();
	for (uint64_t i = 0; i < length; i++)
		putchar(*translate_address(&vm, buffer + i));

	rdmaproxy_close(vm.events);
	rdmaproxy_close(vm.device);
	rdmaproxy_destroy(proxy);
	rdmaproxy_snapshot_free(snapshot);
	return 0;
}
