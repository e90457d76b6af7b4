/* SPDX-License-Identifier: MIT */
/*
 * Runs a session (session.h) against the fakes, which check it. Only the uverbs targets take verbs
 * from their input. For the other two, a device is opened with a few objects already in it.
 */
#include "session.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <rdmaproxy/netlink.h>
#include <rdmaproxy/plugins.h>

#include "fakes/fake_cm.h"
#include "fuzz.h"
#include "support/verbs_calls.h"

enum {
	ARENA_PAGES = 1024,
	MAX_MAPPINGS = 8,
	MAX_FAULT = 64
};

enum protocol {
	UVERBS = 1 << 0,
	CM = 1 << 1,
	NETLINK = 1 << 2,
	ALL = UVERBS | CM | NETLINK
};

struct fuzz_session {
	enum protocol protocol;
	struct setup setup;
	struct guest *guest;
	uint8_t fd_nodes[UINT8_MAX + 1]; /* for each descriptor: its node + 1, or else 0 */
	struct rdmaproxy_file *socket;
	struct rdmaproxy_file *mapped[MAX_MAPPINGS];
	size_t mapping_count;

	/* The step in progress. */
	struct step step;
	struct buffer payload;
	int32_t fd;
	struct rdmaproxy_file *file;
};

static const struct rdmaproxy_snapshot *get_snapshot(const uint8_t devices[2])
{
	static struct rdmaproxy_snapshot *snapshots[FIXTURE_DEVICES][FIXTURE_DEVICES];
	struct rdmaproxy_snapshot **snapshot = &snapshots[devices[0]][devices[1]];
	const char *names[] = { fixture_devices[devices[0]].name, fixture_devices[devices[1]].name,
				NULL };

	if (!*snapshot)
		*snapshot = fixture_take_snapshot(get_fuzz_directory(), names);
	return *snapshot;
}

static void set_quotas(struct rdmaproxy_config *config, bool are_small)
{
	static const struct rdmaproxy_object_limit cq_limit = { UVERBS_OBJECT_CQ, 2 };

	config->limits[RDMAPROXY_QUOTA_PINNED] = are_small ? 8 * PAGE : (uint64_t)1 << 36;
	config->limits[RDMAPROXY_QUOTA_OBJECTS] = are_small ? 6 : 1024;
	config->limits[RDMAPROXY_QUOTA_DESCRIPTORS] = are_small ? 6 : 128;
	config->limits[RDMAPROXY_QUOTA_MAPPINGS] = are_small ? 6 : 256;
	config->limits[RDMAPROXY_QUOTA_DEVICE_MAPPINGS] = are_small ? 6 : 256;
	config->object_limits = &cq_limit;
	config->object_limit_count = are_small;
}

static void begin_session(struct fuzz_session *session)
{
	static const char *const addresses[] = { "192.0.2.1", "192.0.2.3", "2001:db8::2", NULL };
	static const char *const peers[] = { "192.0.2.0/25", "2001:db8::/32", NULL };
	struct setup *setup = &session->setup;
	struct guest *guest = session->guest = guest_new();

	guest->config.drivers = rdmaproxy_all_drivers;
	setup->devices[0] %= FIXTURE_DEVICES;
	setup->devices[1] %= FIXTURE_DEVICES;
	guest->config.allow = setup->allow;
	guest->config.addresses = setup->flags & SETUP_ADDRESSES ? addresses : NULL;
	guest->config.peers = setup->flags & SETUP_PEERS ? peers : NULL;
	if (setup->flags & SETUP_QUIET)
		guest->config.log_level = RDMAPROXY_LOG_ERROR;
	if (setup->flags & SETUP_FEW_CALLBACKS)
		guest->callbacks =
			(struct rdmaproxy_callbacks){ .size = guest->callbacks.size,
						      .copy_in = guest->callbacks.copy_in,
						      .copy_out = guest->callbacks.copy_out,
						      .pin = guest->callbacks.pin,
						      .unpin = guest->callbacks.unpin };
	set_quotas(&guest->config, setup->flags & SETUP_SMALL_QUOTAS);
	guest_alloc(guest, ARENA_PAGES * PAGE, setup->memory & ~MEMORY_HOLE);

	fake_host.cm = &fake_cm_ops;
	fake_host.is_unprivileged = !(setup->flags & SETUP_PRIVILEGED);

	/* A rereg leaks the old MR only if something references it, as a DEVX object can. */
	fake_host.rereg_leaks_old_mr =
		setup->flags & SETUP_REREG_LEAKS_OLD_MR && setup->allow & RDMAPROXY_ALLOW_DEVX;
	fake_require(guest_start(guest, get_snapshot(setup->devices)) == 0, "%s",
		     guest->reason.text);
}

static void end_session(struct fuzz_session *session)
{
	fault_disarm();
	rdmaproxy_close(session->socket);
	while (session->mapping_count)
		rdmaproxy_munmap(session->mapped[--session->mapping_count]);
	guest_free(session->guest);
	fake_host_reset();
}

static bool is_device(const struct fuzz_session *session)
{
	uint8_t node = session->fd_nodes[session->step.fd];

	return session->file && node != 0 && node - 1 != NODE_CM;
}

static struct context make_context(const struct fuzz_session *session, int32_t fd)
{
	uint8_t node = session->fd_nodes[fd - GUEST_FIRST_FD] - 1;

	return guest_make_context(session->guest->task, fd, fixture_devices[node].driver_id,
				  TRANSPORT_METHOD);
}

/* Vendors that need payloads refuse the queues, which leaves their devices with fewer objects. */
static void create_objects(struct context context, uint64_t memory)
{
	get_context(&context, NULL);

	uint32_t pd = alloc_pd(&context);
	uint32_t cq = create_cq(&context, &(struct cq_init){ .entries = 1 }, NULL);
	struct qp_init qp = { .type = IB_UVERBS_QPT_RC, .pd = pd, .send_cq = cq, .recv_cq = cq };

	create_qp(&context, &qp, NULL);
	reg_mr(&context, pd, memory, 1, ACCESS_WRITE);
	qp.srq = create_srq(&context, &(struct srq_init){ IB_UVERBS_SRQT_TM, pd, cq, 0, 1, 1, 0 },
			    NULL);
	qp.has_srq = true;
	qp.type = IB_UVERBS_QPT_UD;
	create_qp(&context, &qp, NULL);
}

static void step_open(struct fuzz_session *session)
{
	uint8_t node = session->step.number % (NODE_CM + 1);

	if (node == NODE_CM && session->protocol == UVERBS)
		return;

	int fd = guest_open(session->guest,
			    node == NODE_CM ? "rdma_cm" : fixture_devices[node].node);

	if (fd < 0)
		return;
	session->fd_nodes[fd - GUEST_FIRST_FD] = node + 1;
	if (node != NODE_CM && session->protocol != UVERBS)
		create_objects(make_context(session, fd), session->guest->task->scratch);
}

static void step_create_fd(struct fuzz_session *session)
{
	guest_create_fd(session->guest,
			MAX(GUEST_FD_PLAIN, session->step.number % (GUEST_FD_EVENTFD + 1)),
			session->step.fd);
}

static void step_close(struct fuzz_session *session)
{
	session->fd_nodes[session->step.fd] = 0;
	guest_close(session->guest, session->fd);
}

/* The offsets reach the first 64 KiB of the scratch memory, which has no hole. */
static uint64_t write_payload(struct fuzz_session *session)
{
	uint64_t address = session->guest->task->scratch + session->step.number;

	guest_poke(session->guest, address, session->payload.data, session->payload.size);
	return address;
}

static void step_poke(struct fuzz_session *session)
{
	write_payload(session);
}

static void step_protect(struct fuzz_session *session)
{
	uint64_t arena = session->guest->task->scratch + GUEST_SCRATCH + PAGE;

	guest_protect(session->guest, arena + session->step.number % ARENA_PAGES * PAGE, PAGE,
		      session->step.fd);
}

static void step_ioctl(struct fuzz_session *session)
{
	if (session->file)
		rdmaproxy_ioctl(session->file, session->guest->task, RDMA_VERBS_IOCTL,
				write_payload(session));
}

static void step_write(struct fuzz_session *session)
{
	if (session->file && (session->protocol == UVERBS || !is_device(session)))
		rdmaproxy_write(session->file, session->guest->task, write_payload(session),
				session->payload.size);
}

static void step_read(struct fuzz_session *session)
{
	struct task *task = session->guest->task;
	struct rdmaproxy_file *file = session->file ? session->file : session->socket;

	if (!file)
		return;
	rdmaproxy_poll(file);
	rdmaproxy_read(file, task, task->scratch, session->step.number);
}

static void step_mmap(struct fuzz_session *session)
{
	struct rdmaproxy_mapping mapping = { 0 };

	memcpy(&mapping, session->payload.data,
	       MIN(session->payload.size, offsetof(struct rdmaproxy_mapping, cookie)));
	if (session->file && session->mapping_count < MAX_MAPPINGS &&
	    rdmaproxy_mmap(session->file, session->guest->task, &mapping) == 0)
		session->mapped[session->mapping_count++] = session->file;
}

static void step_destroy(struct fuzz_session *session)
{
	if (!is_device(session))
		return;

	struct context context = make_context(session, session->fd);
	int type = fake_host_get_type(&context, session->step.number);

	if (type > 0 && type <= UVERBS_OBJECT_COUNTERS)
		destroy_object(&context, type, session->step.number);
}

static void step_event(struct fuzz_session *session)
{
	if (!is_device(session))
		return;

	struct context context = make_context(session, session->fd);

	fake_host_queue_completion(&context, session->step.number);
	fake_host_queue_async_event(&context, session->step.number, EVENT_QP_FATAL);
}

/* The payload is arbitrary, so it could trigger the leak checks on replies. */
static void step_queue(struct fuzz_session *session)
{
	session->guest->skips_leak_checks = true;
	if (session->payload.size)
		fake_host_queue_record(session->guest, session->fd, session->payload.data,
				       session->payload.size);
}

static void step_revoke(struct fuzz_session *session)
{
	uint8_t device = session->setup.devices[session->step.number % 2];

	rdmaproxy_revoke(session->guest->proxy, fixture_devices[device].name);
}

static void step_remove(struct fuzz_session *session)
{
	uint8_t device = session->setup.devices[session->step.number % 2];

	fake_host_remove(device);
	fake_cm_remove(device);
}

static void step_fault(struct fuzz_session *session)
{
	fault_arm(session->step.number % MAX_FAULT);
}

static void step_peer(struct fuzz_session *session)
{
	static const char *const address_pairs[][2] = {
		{ "192.0.2.100", "192.0.2.1" },    { "192.0.2.200", "192.0.2.1" },
		{ "192.0.2.101", "192.0.2.2" },    { "198.51.100.100", "198.51.100.1" },
		{ "2001:db8::64", "2001:db8::1" }, { "2001:db8::65", "2001:db8::2" }
	};
	const char *const *addresses = address_pairs[session->step.fd % ARRAY_SIZE(address_pairs)];

	if (session->step.number)
		fake_cm_request(addresses[0], addresses[1], session->step.number);
	else
		fake_cm_disconnect_all();
}

static bool ensure_socket(struct fuzz_session *session)
{
	return session->socket ||
	       rdmaproxy_netlink_open(session->guest->proxy, &session->socket) == 0;
}

static void step_send(struct fuzz_session *session)
{
	struct buffer datagram = session->payload;

	/* An error quotes the request. */
	session->guest->skips_leak_checks |= fake_resembles_leak(datagram.data, datagram.size);
	if (ensure_socket(session))
		rdmaproxy_netlink_send(session->socket, session->guest->task, datagram.data,
				       datagram.size);
}

static void check_datagram(const struct guest *guest, const struct nlmsghdr *message, int length)
{
	fake_require(guest->skips_leak_checks || (!fake_is_uninitialized(message, length) &&
						  !fake_has_sandbox_address(message, length)),
		     "a netlink reply has uninitialized bytes or a sandbox address");
	while (length > 0 && NLMSG_OK(message, (unsigned int)length))
		message = NLMSG_NEXT(message, length);
	fake_require(length <= 0, "a netlink reply is not whole messages");
}

static void step_receive(struct fuzz_session *session)
{
	struct nlmsghdr reply[RDMAPROXY_NETLINK_MAX_REPLY / sizeof(struct nlmsghdr)];
	size_t buffer_size = MIN(session->step.number, sizeof(reply));

	if (!ensure_socket(session))
		return;

	int64_t length = rdmaproxy_netlink_receive(session->socket, session->guest->task, reply,
						   buffer_size, session->step.fd & MSG_PEEK);

	fake_require(length <= RDMAPROXY_NETLINK_MAX_REPLY, "a netlink reply is too long");
	if (length > 0 && (size_t)length <= buffer_size)
		check_datagram(session->guest, reply, length);
}

static void step_socket(struct fuzz_session *session)
{
	if (!ensure_socket(session))
		return;
	if (session->step.fd == 0) {
		rdmaproxy_netlink_bind(session->socket, session->guest->task, session->step.number);
	} else if (session->step.fd == UINT8_MAX) {
		rdmaproxy_close(session->socket);
		session->socket = NULL;
	} else {
		rdmaproxy_netlink_option(session->socket, session->step.fd, session->step.number);
	}
}

static const struct {
	void (*run)(struct fuzz_session *session);
	enum protocol protocols;
} steps[STEP_KINDS] = {
	[STEP_OPEN] = { step_open, ALL },          [STEP_CREATE_FD] = { step_create_fd, ALL },
	[STEP_CLOSE] = { step_close, ALL },        [STEP_POKE] = { step_poke, UVERBS | CM },
	[STEP_PROTECT] = { step_protect, UVERBS }, [STEP_IOCTL] = { step_ioctl, UVERBS },
	[STEP_WRITE] = { step_write, ALL },        [STEP_READ] = { step_read, ALL },
	[STEP_MMAP] = { step_mmap, UVERBS },       [STEP_DESTROY] = { step_destroy, ALL },
	[STEP_EVENT] = { step_event, UVERBS },     [STEP_QUEUE] = { step_queue, UVERBS },
	[STEP_REVOKE] = { step_revoke, ALL },      [STEP_REMOVE] = { step_remove, ALL },
	[STEP_FAULT] = { step_fault, ALL },        [STEP_PEER] = { step_peer, CM | NETLINK },
	[STEP_SEND] = { step_send, NETLINK },      [STEP_RECEIVE] = { step_receive, NETLINK },
	[STEP_SOCKET] = { step_socket, NETLINK },
};

/* Fills `head` from the input's next record, and returns the remainder of that record. */
static struct buffer parse_record(struct buffer *input, struct buffer head)
{
	uint8_t *start = input->data;
	const uint8_t *separator = memmem(start, input->size, SEPARATOR, SEPARATOR_SIZE);
	size_t size = separator ? (size_t)(separator - start) : input->size;
	size_t used = separator ? size + SEPARATOR_SIZE : size;
	size_t head_size = MIN(size, head.size);

	memset(head.data, 0, head.size);
	memcpy(head.data, start, head_size);
	*input = (struct buffer){ start + used, input->size - used };
	return (struct buffer){ start + head_size, size - head_size };
}

static void run_session(enum protocol protocol, const struct target *target, const uint8_t *data,
			size_t size)
{
	struct buffer input = { (void *)data, MIN(size, MAX_SESSION) };
	struct fuzz_session session = { .protocol = protocol };

	parse_record(&input, BUFFER(session.setup));
	if (protocol == UVERBS) {
		session.setup.devices[0] = target->device;
		session.setup.devices[1] = target->device == RXE0 ? RXE1 : RXE0;
	}
	begin_session(&session);
	while (input.size) {
		session.payload = parse_record(&input, BUFFER(session.step));
		session.fd = GUEST_FIRST_FD + session.step.fd;
		session.file = guest_get_file(session.guest, session.fd);

		enum step_kind kind = session.step.kind % STEP_KINDS;

		if (steps[kind].protocols & protocol)
			steps[kind].run(&session);
		if (kind != STEP_FAULT && kind != STEP_POKE)
			fault_arm(0);
	}
	end_session(&session);
}

void fuzz_uverbs(const struct target *target, const uint8_t *data, size_t size)
{
	run_session(UVERBS, target, data, size);
}

void fuzz_cm(const struct target *target, const uint8_t *data, size_t size)
{
	run_session(CM, target, data, size);
}

void fuzz_netlink(const struct target *target, const uint8_t *data, size_t size)
{
	run_session(NETLINK, target, data, size);
}
