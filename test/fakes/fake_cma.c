/* SPDX-License-Identifier: MIT */
/* A model of how cma.c binds an id to a device and matches a peer's request with a listener. */
#include "fakes/fake_cma.h"

#include <endian.h>

#include "snapshot/devices.h"

enum {
	BACKLOG = 1024,
	FIRST_EPHEMERAL_PORT = 32768
};

/* Returns the address without its family and port. An IPv4 address is the end of its GID. */
static uint8_t *get_address_bytes(union cm_sockaddr *address, size_t *length)
{
	*length = address->family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	if (address->family == AF_INET)
		return (uint8_t *)&address->in.sin_addr;
	return address->family == AF_IB ? address->ib.gid.s6_addr : address->in6.sin6_addr.s6_addr;
}

static bool is_wildcard(union cm_sockaddr address)
{
	size_t length;
	const uint8_t *bytes = get_address_bytes(&address, &length);

	if (address.family == AF_INET)
		return is_zero(bytes, length) || bytes[0] == IN_LOOPBACKNET;
	return is_zero(bytes, length - 1) && bytes[length - 1] <= 1;
}

static uint16_t get_port(const union cm_sockaddr *address)
{
	if (address->family == AF_IB)
		return be64toh(address->ib.service_id & address->ib.service_id_mask);
	return ntohs(address->in.sin_port);
}

enum fixture_index fake_cma_find_device(union cm_sockaddr address)
{
	size_t length;
	const uint8_t *bytes = get_address_bytes(&address, &length);
	uint8_t gid[sizeof(struct in6_addr)];

	for (enum fixture_index device = 0; device < FIXTURE_DEVICES; device++) {
		for (uint32_t index = 0; index < GID_EMPTY; index++) {
			fixture_get_gid(device, index, gid);
			if (memcmp(gid + sizeof(gid) - length, bytes, length) == 0)
				return device;
		}
	}
	return FAKE_CM_NO_DEVICE;
}

void fake_cma_require_granted(const struct fake_cm_id *id, const char *action)
{
	const struct rdmaproxy_snapshot *snapshot = id->fd->guest->config.snapshot;

	for (size_t i = 0; i < rdmaproxy__count_snapshot_devices(snapshot); i++)
		if (rdmaproxy__get_snapshot_device(snapshot, i)->index == id->device + 1)
			return;
	fake_fail("%s on device %d, which is not granted", action, id->device);
}

static bool is_port_in_use(uint16_t port_space, uint16_t port)
{
	const struct fake_cm_id *id;

	for (uint32_t cursor = 0; (id = fake_cm_get_next_id(&cursor));)
		if (id->state != FAKE_CM_IDLE && id->state != FAKE_CM_REMOVED &&
		    id->port_space == port_space && get_port(&id->source) == port)
			return true;
	return false;
}

int fake_cma_bind(struct fake_cm_id *id, union cm_sockaddr address)
{
	const uint16_t port = get_port(&address);
	const bool selects_device = !is_wildcard(address);

	if (id->state != FAKE_CM_IDLE)
		return -EINVAL;
	fake_require(!port || port >= IPPORT_RESERVED ||
			     id->fd->guest->config.allow & RDMAPROXY_ALLOW_LOW_PORTS,
		     "port %u is bound without the low-ports grant", port);
	if (selects_device && address.family == AF_IB && !fake_cm.is_infiniband)
		return -ENODEV;
	if (selects_device && fake_cma_find_device(address) == FAKE_CM_NO_DEVICE)
		return -EADDRNOTAVAIL;
	if (port && is_port_in_use(id->port_space, port))
		return -EADDRINUSE;
	if (selects_device)
		id->device = fake_cma_find_device(address);
	if (port && selects_device)
		fake_cma_require_granted(id, "a specific port is bound");
	if (!port && address.family != AF_IB)
		address.in.sin_port =
			htons(FIRST_EPHEMERAL_PORT + id->handle % FIRST_EPHEMERAL_PORT);
	id->has_gid_entry = selects_device;
	id->source = address;
	id->state = FAKE_CM_BOUND;
	return 0;
}

/* Only a route gives the id a GID entry: cma_bind_loopback() and cma_resolve_ib_dev() do not. */
static void acquire_device(struct fake_cm_id *id, enum fixture_index device)
{
	const bool is_loopback = is_wildcard(id->destination);
	uint8_t gid[sizeof(struct in6_addr)];
	size_t length;
	uint8_t *source = get_address_bytes(&id->source, &length);

	id->device = device;
	id->has_gid_entry = !is_loopback && id->destination.family != AF_IB;
	fixture_get_gid(device, id->source.family == AF_INET ? GID_IPV4 : GID_IPV6, gid);
	if (!is_loopback)
		memcpy(source, gid + sizeof(gid) - length, length);
	else if (id->source.family == AF_INET)
		id->source.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	else
		memcpy(source, &in6addr_loopback, length);
}

int fake_cma_resolve_addr(struct fake_cm_id *id, union cm_sockaddr source,
			  union cm_sockaddr destination)
{
	fake_require(source.family || id->state == FAKE_CM_IDLE || id->state == FAKE_CM_BOUND,
		     "a resolve with no source can change the interface of resolved id %u",
		     id->handle);
	if (!source.family)
		source.family = destination.family;

	const int error = id->state == FAKE_CM_BOUND ? 0 : fake_cma_bind(id, source);

	if (error || id->source.family != destination.family)
		return error ? error : -EINVAL;
	id->destination = destination;

	size_t length;
	const uint8_t *bytes = get_address_bytes(&destination, &length);
	const bool is_routed = !is_wildcard(destination) && destination.family != AF_IB;
	const uint32_t device = is_routed ? (uint32_t)bytes[length - 1] - FAKE_CM_FIRST_PEER : RXE0;

	if (device >= FIXTURE_DEVICES) {
		if (id->uid)
			fake_cm_queue_event(id, CM_EVENT_ADDR_ERROR)->response.status =
				-EHOSTUNREACH;
		return 0;
	}
	if (id->device == FAKE_CM_NO_DEVICE)
		acquire_device(id, device);
	return fake_cm_enter_state(id, FAKE_CM_ADDR_RESOLVED, CM_EVENT_ADDR_RESOLVED);
}

int fake_cma_listen(struct fake_cm_id *id)
{
	if (id->state == FAKE_CM_IDLE)
		fake_cma_bind(id, cm_parse_sockaddr("0.0.0.0", 0));
	if (id->state != FAKE_CM_BOUND)
		return -EINVAL;
	id->state = FAKE_CM_LISTENING;
	id->is_listener = true;
	id->backlog = BACKLOG;
	return 0;
}

static bool matches_listener(const struct fake_cm_id *id, const union cm_sockaddr *address)
{
	return id->state == FAKE_CM_LISTENING && id->backlog &&
	       get_port(&id->source) == get_port(address) &&
	       (is_wildcard(id->source) ||
		memcmp(&id->source.in6, &address->in6, sizeof(address->in6)) == 0);
}

int fake_cm_request(const char *peer_address, const char *host_address, uint16_t port)
{
	const union cm_sockaddr address = cm_parse_sockaddr(host_address, port);
	struct fake_cm_id *listener;
	uint32_t cursor = 0;

	fake_lock();
	do
		listener = fake_cm_get_next_id(&cursor);
	while (listener && !matches_listener(listener, &address));
	if (listener) {
		struct fake_cm_event *event =
			fake_cm_queue_event(listener, CM_EVENT_CONNECT_REQUEST);
		struct fake_cm_id *child = fake_cm_alloc_id(listener->fd, NULL, 0);

		child->state = FAKE_CM_REQUESTED;
		child->device = fake_cma_find_device(address);
		child->has_gid_entry = true;
		child->source = address;
		child->destination = cm_parse_sockaddr(peer_address, FIRST_EPHEMERAL_PORT);
		event->child = child;
		event->response.id = child->handle;
		listener->backlog--;
	}
	fake_unlock();
	return listener ? 0 : -ECONNREFUSED;
}

void fake_cm_disconnect_all(void)
{
	struct fake_cm_id *id;

	fake_lock();
	for (uint32_t cursor = 0; (id = fake_cm_get_next_id(&cursor));)
		if (id->state == FAKE_CM_CONNECTED)
			fake_cm_enter_state(id, FAKE_CM_DISCONNECTED, CM_EVENT_DISCONNECTED);
	fake_unlock();
}

void fake_cm_remove(enum fixture_index device)
{
	struct fake_cm_id *id;

	fake_lock();
	for (uint32_t cursor = 0; (id = fake_cm_get_next_id(&cursor));)
		if (id->device == device && id->state != FAKE_CM_REMOVED)
			fake_cm_enter_state(id, FAKE_CM_REMOVED, CM_EVENT_DEVICE_REMOVAL);
	fake_unlock();
}
