/* SPDX-License-Identifier: MIT */
/* A guest's policy: its grants, its own addresses and its peers. */
#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "core/instance.h"

enum {
	ALL_GRANTS = (RDMAPROXY_ALLOW_DATA_DIRECT << 1) - 1,
	IPV4_OFFSET = 12, /* in the IPv4-mapped form */
	ADDRESS_BITS = GID_SIZE * CHAR_BIT
};

/* Clients fall back from an optional feature only on EOPNOTSUPP. */
static const struct {
	uint32_t grant;
	int error;
	const char *reason;
} grants[] = {
	{ RDMAPROXY_ALLOW_DEVX, -EOPNOTSUPP, "needs the devx grant" },
	{ RDMAPROXY_ALLOW_DEVICE_MEMORY, -EOPNOTSUPP, "needs the device-memory grant" },
	{ RDMAPROXY_ALLOW_DATA_DIRECT, -EOPNOTSUPP, "needs the data-direct grant" },
	{ RDMAPROXY_ALLOW_RAW, -EPERM, "needs the raw grant" },
	{ RDMAPROXY_ALLOW_SNIFF, -EPERM, "needs the sniff grant" },
	{ RDMAPROXY_ALLOW_LOW_PORTS, -EACCES, "needs the low-ports grant" },
	{ RDMAPROXY_ALLOW_QKEY, -EPERM, "needs the qkey grant" },
	{ RDMAPROXY_ALLOW_ANY_QPN, -EPERM, "needs the any-qpn grant: the QP is not the guest's" },
	{ RDMAPROXY_ALLOW_UNBOUND, -EPERM,
	  "needs the unbound grant: the address policy cannot bind it" },
};

int rdmaproxy__check_grants(const struct rdmaproxy *proxy, uint32_t allow,
			    struct rdmaproxy_reason *reason)
{
	if (allow & (RDMAPROXY_ALLOW_RAW | RDMAPROXY_ALLOW_DEVX))
		allow |= RDMAPROXY_ALLOW_UNBOUND;
	for (size_t i = 0; i < ARRAY_SIZE(grants) && allow & ~proxy->allow; i++)
		if (allow & ~proxy->allow & grants[i].grant)
			return rdmaproxy__set_reason(reason, grants[i].error, "%s",
						     grants[i].reason);
	return 0;
}

static bool match_prefix(const struct cidr_prefix *prefix, const uint8_t gid[GID_SIZE])
{
	const size_t bytes = prefix->length / CHAR_BIT;
	const unsigned int bits = prefix->length % CHAR_BIT;

	return memcmp(prefix->address, gid, bytes) == 0 &&
	       (!bits || (prefix->address[bytes] ^ gid[bytes]) >> (CHAR_BIT - bits) == 0);
}

bool rdmaproxy__match_prefix_list(const struct prefix_list *prefixes, const uint8_t gid[GID_SIZE])
{
	for (size_t i = 0; i < prefixes->count; i++)
		if (match_prefix(&prefixes->list[i], gid))
			return true;
	return prefixes->count == 0;
}

/* Parses "ADDRESS" or "ADDRESS/BITS". Surrounding spaces and IPv6 brackets are ignored. */
static bool parse_prefix(const char *text, struct cidr_prefix *prefix)
{
	char address[INET6_ADDRSTRLEN] = "";
	uint32_t mapped_bits = 0;
	size_t length;

	text += strspn(text, " \t[");
	length = strcspn(text, "]/ \t\r\n");
	if (length >= sizeof(address))
		return false;
	memcpy(address, text, length);
	text += length + (text[length] == ']');

	if (inet_pton(AF_INET, address, prefix->address + IPV4_OFFSET) == 1) {
		memset(prefix->address + IPV4_OFFSET - 2, 0xff, 2);
		mapped_bits = IPV4_OFFSET * CHAR_BIT;
	} else if (inet_pton(AF_INET6, address, prefix->address) != 1) {
		return false;
	}
	prefix->length = ADDRESS_BITS;
	if (*text == '/' && isdigit((unsigned char)text[1])) {
		char *end;
		const unsigned long bits = strtoul(text + 1, &end, 10);

		if (bits > ADDRESS_BITS - mapped_bits)
			return false;
		prefix->length = mapped_bits + bits;
		text = end;
	}
	return text[strspn(text, " \t\r\n")] == '\0';
}

static int parse_prefix_list(const char *const *texts, bool are_addresses,
			     struct prefix_list *prefixes, struct rdmaproxy_reason *reason)
{
	if (!texts || !*texts)
		return 0;
	while (texts[prefixes->count])
		prefixes->count++;
	prefixes->list = calloc(prefixes->count, sizeof(*prefixes->list));
	if (!prefixes->list)
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	for (size_t i = 0; i < prefixes->count; i++) {
		if (!parse_prefix(texts[i], &prefixes->list[i]))
			return rdmaproxy__set_reason(
				reason, -EINVAL, "'%s' is not an IP %s", texts[i],
				are_addresses ? "address" : "network such as 192.0.2.0/24");
		/* An address pasted from `ip address` has its interface's prefix length. */
		if (are_addresses)
			prefixes->list[i].length = ADDRESS_BITS;
	}
	return 0;
}

int rdmaproxy__init_policy(struct rdmaproxy *proxy, const struct rdmaproxy_config *config,
			   struct rdmaproxy_reason *reason)
{
	int error;

	if (config->allow & ~ALL_GRANTS)
		return rdmaproxy__set_reason(reason, -EINVAL, "allow: unknown bit in %#x",
					     config->allow);
	if ((error = parse_prefix_list(config->addresses, true, &proxy->addresses, reason)) ||
	    (error = parse_prefix_list(config->peers, false, &proxy->peers, reason)))
		return error;
	proxy->allow = config->allow;
	if (!proxy->addresses.count && !proxy->peers.count)
		proxy->allow |= RDMAPROXY_ALLOW_UNBOUND;
	return 0;
}

uint64_t rdmaproxy__get_hidden_capabilities(const struct rdmaproxy *proxy)
{
	const uint64_t on_demand_paging = UINT64_C(1) << 31;

	return on_demand_paging |
	       (proxy->allow & RDMAPROXY_ALLOW_RAW ? 0 : IB_UVERBS_DEVICE_MANAGED_FLOW_STEERING);
}
