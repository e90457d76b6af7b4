/* SPDX-License-Identifier: MIT */
/* The steps that the rdma_cm tests share. */
#include "unit/cm/cm_fixture.h"

#include <endian.h>
#include <poll.h>

struct channel cm;
struct rdma_ucm_event_resp event;

void assert_logged(const char *text)
{
	ASSERT_LOGGED(text);
}

void use_infiniband_ports(void)
{
	const char *root = create_private_fixture();

	fixture_write(root, "class/infiniband/rxe0/ports/1/link_layer", "InfiniBand\n");
	fixture_write(root, "class/infiniband/rxe1/ports/1/link_layer", "InfiniBand\n");
	fake_cm.is_infiniband = true;
}

struct channel open_channel(void)
{
	const int fd = ASSERT_OK(guest_open(guest, "rdma_cm"));

	return (struct channel){ guest->task, fd, guest_get_file(guest, fd) };
}

void start_cm_guest_with_two_devices(void)
{
	fake_host.cm = &fake_cm_ops;
	START_GUEST(RXE0, RXE1);
	cm = open_channel();
}

void start_cm_guest(enum fixture_index device)
{
	guest->config.allow |= RDMAPROXY_ALLOW_ANY_QPN;
	fake_host.cm = &fake_cm_ops;
	START_GUEST(device);
	cm = open_channel();
}

int create_id(void)
{
	return ASSERT_OK(cm_create(&cm, RDMA_PS_TCP, UID));
}

int create_listener(const char *address)
{
	const int id = create_id();

	ASSERT_OK(cm_bind(&cm, id, address, PORT));
	ASSERT_OK(cm_listen(&cm, id));
	return id;
}

int create_routed_id(void)
{
	const int id = create_id();

	ASSERT_OK(cm_resolve(&cm, id, NULL, RXE0_PEER));
	expect_event(CM_EVENT_ADDR_RESOLVED);
	ASSERT_OK(cm_resolve_route(&cm, id));
	expect_event(CM_EVENT_ROUTE_RESOLVED);
	return id;
}

int expect_event(enum cm_event_type type)
{
	ck_assert_int_eq(cm_get_event(&cm, &event), type);
	return (int)event.id;
}

void assert_binding(int id, enum fixture_index device, const char *address, uint16_t port)
{
	const union cm_sockaddr expected = cm_parse_sockaddr(address, port);
	struct rdma_ucm_query_addr_resp response;
	union cm_sockaddr actual;

	ASSERT_OK(cm_query_addr(&cm, id, &response));
	ck_assert_uint_eq(be64toh(response.node_guid), fixture_get_guid(device));
	actual.storage = response.src_addr;
	if (!port && actual.family != AF_IB)
		actual.in.sin_port = 0;
	ck_assert_mem_eq(&actual, &expected, offsetof(union cm_sockaddr, ib.service_id));
}

bool is_poll_fd_readable(const struct channel *channel)
{
	struct pollfd entry = { .fd = rdmaproxy_poll_fd(channel->file), .events = POLLIN };

	return poll(&entry, 1, 0) == 1;
}

static bool add_to_listing(struct resource_walk *walk, const struct resource *resource)
{
	struct cm_id_listing *listing = (struct cm_id_listing *)walk;

	if (listing->count == listing->max_count)
		return false;
	listing->last = *resource;
	listing->count++;
	return true;
}

struct cm_id_listing list_ids(size_t device_index)
{
	struct cm_id_listing listing = { .walk = { .device = &guest->proxy->devices[device_index],
						   .type = RESOURCE_CM_ID,
						   .visit = add_to_listing } };

	do
		listing.max_count++;
	while (!rdmaproxy__walk_resources(guest->proxy, &listing.walk));
	return listing;
}
