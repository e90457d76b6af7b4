/* SPDX-License-Identifier: MIT */
/* Interprets socket addresses as the kernel's cma.c does, and selects a source address. */
#include "cm/sockaddr.h"

#include <arpa/inet.h>
#include <endian.h>
#include <limits.h>
#include <stdio.h>

#include "core/gid.h"

enum {
	MAPPED_IPV4_WORD = 3 /* the index of a.b.c.d in the s6_addr32 of ::ffff:a.b.c.d */
};

uint16_t rdmaproxy__cm_get_address_size(const union cm_address *address)
{
	switch (address->family) {
	case AF_INET:
		return sizeof(address->in);
	case AF_INET6:
		return sizeof(address->in6);
	case AF_IB:
		return sizeof(address->ib);
	default:
		return 0;
	}
}

uint16_t rdmaproxy__cm_parse_address(union cm_address *address, const void *field,
				     size_t field_size)
{
	memset(address, 0, sizeof(*address));
	memcpy(address, field, MIN(field_size, sizeof(*address)));

	const uint16_t size = rdmaproxy__cm_get_address_size(address);

	return size <= field_size ? size : 0;
}

uint16_t rdmaproxy__cm_get_port(const union cm_address *address)
{
	if (address->family == AF_IB)
		return (uint16_t)be64toh(address->ib.service_id & address->ib.service_id_mask);
	return ntohs(address->family == AF_INET ? address->in.sin_port : address->in6.sin6_port);
}

static struct in6_addr convert_to_gid(const union cm_address *address)
{
	if (address->family == AF_INET)
		return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(UINT16_MAX),
							 address->in.sin_addr.s_addr } };
	return address->family == AF_IB ? address->ib.gid : address->in6.sin6_addr;
}

static void set_from_gid(union cm_address *address, struct in6_addr gid)
{
	if (address->family == AF_INET)
		address->in.sin_addr.s_addr = gid.s6_addr32[MAPPED_IPV4_WORD];
	else if (address->family == AF_INET6)
		address->in6.sin6_addr = gid;
	else
		address->ib.gid = gid;
}

struct cm_address_string rdmaproxy__cm_format_address(const union cm_address *address)
{
	const struct in6_addr gid = convert_to_gid(address);
	struct cm_address_string string = { "none" };
	char host[INET6_ADDRSTRLEN];

	if (address->family == AF_INET)
		snprintf(string.text, sizeof(string.text), "%s:%u",
			 inet_ntop(AF_INET, &address->in.sin_addr, host, sizeof(host)),
			 rdmaproxy__cm_get_port(address));
	else if (rdmaproxy__cm_get_address_size(address))
		snprintf(string.text, sizeof(string.text), "[%s]:%u",
			 inet_ntop(AF_INET6, &gid, host, sizeof(host)),
			 rdmaproxy__cm_get_port(address));
	return string;
}

union cm_address rdmaproxy__cm_make_wildcard(const union cm_address *address)
{
	union cm_address wildcard = *address;

	set_from_gid(&wildcard, (struct in6_addr)IN6ADDR_ANY_INIT);
	return wildcard;
}

bool rdmaproxy__cm_is_wildcard(const union cm_address *address)
{
	if (address->family == AF_INET) {
		const uint32_t host = ntohl(address->in.sin_addr.s_addr);

		return host == INADDR_ANY || host >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	}

	const struct in6_addr gid = convert_to_gid(address);

	return !address->family || IN6_IS_ADDR_UNSPECIFIED(&gid) || IN6_IS_ADDR_LOOPBACK(&gid);
}

bool rdmaproxy__cm_is_specific_ip(const union cm_address *address)
{
	return address->family != AF_IB && !rdmaproxy__cm_is_wildcard(address);
}

bool rdmaproxy__cm_match_address(const struct prefix_list *prefixes,
				 const union cm_address *address)
{
	const struct in6_addr gid = convert_to_gid(address);

	return rdmaproxy__match_prefix_list(prefixes, gid.s6_addr);
}

struct source_selection {
	sa_family_t family;
	struct in6_addr destination;
	struct in6_addr best_gid;
	int best_prefix_length; /* -1 until there is a candidate */
};

static int get_common_prefix_length(const struct in6_addr *first, const struct in6_addr *second)
{
	int length = 0;

	for (size_t i = 0; i < ARRAY_SIZE(first->s6_addr32); i++) {
		const uint32_t difference = ntohl(first->s6_addr32[i] ^ second->s6_addr32[i]);

		if (difference)
			return length + __builtin_clz(difference);
		length += sizeof(difference) * CHAR_BIT;
	}
	return length;
}

/* Returns false if the GID's family or scope differs from the destination's. */
static bool add_candidate(struct source_selection *selection, const uint8_t bytes[GID_SIZE])
{
	struct in6_addr gid;

	memcpy(&gid, bytes, sizeof(gid));
	if (IN6_IS_ADDR_UNSPECIFIED(&gid) ||
	    IN6_IS_ADDR_V4MAPPED(&gid) != (selection->family == AF_INET))
		return false;
	if (selection->family == AF_INET6 &&
	    IN6_IS_ADDR_LINKLOCAL(&gid) != IN6_IS_ADDR_LINKLOCAL(&selection->destination))
		return false;

	const int length = get_common_prefix_length(&gid, &selection->destination);

	if (length > selection->best_prefix_length) {
		selection->best_gid = gid;
		selection->best_prefix_length = length;
	}
	return true;
}

/* Adds the first suitable GID that the guest can see on each port. */
static void add_device_candidates(struct source_selection *selection, struct rdmaproxy *proxy,
				  const struct device *device)
{
	for (uint32_t port = 1; port <= device->host->port_count; port++) {
		for (uint32_t index = 0;; index++) {
			uint8_t gid[GID_SIZE];
			const int error =
				rdmaproxy__read_visible_gid(proxy, device, port, index, gid);

			if (error ? error != -ENODATA : add_candidate(selection, gid))
				break;
		}
	}
}

bool rdmaproxy__cm_select_source(struct rdmaproxy *proxy, const union cm_address *destination,
				 union cm_address *source)
{
	struct source_selection selection = { .family = destination->family,
					      .destination = convert_to_gid(destination),
					      .best_prefix_length = -1 };

	for (size_t i = 0; i < proxy->addresses.count; i++)
		add_candidate(&selection, proxy->addresses.list[i].address);
	for (size_t i = 0; !proxy->addresses.count && i < proxy->device_count; i++)
		if (!proxy->devices[i].revoked)
			add_device_candidates(&selection, proxy, &proxy->devices[i]);
	if (selection.best_prefix_length < 0)
		return false;

	source->family = destination->family;
	set_from_gid(source, selection.best_gid);
	if (source->family == AF_INET6)
		source->in6.sin6_scope_id = destination->in6.sin6_scope_id;
	else if (source->family == AF_IB)
		source->ib.pkey = destination->ib.pkey;
	return true;
}
