/* SPDX-License-Identifier: MIT */
/* Checks the granted devices' nodes and addresses against the host. */
#include "grant_checks.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	MAX_PATH_LENGTH = 256,
	MAX_VALUE_LENGTH = 64,
	IPV4_OFFSET = 12, /* in an IPv4-mapped IPv6 address */
};

void check_device_nodes(const struct rdmaproxy_snapshot *snapshot)
{
	struct rdmaproxy_device_info device;
	char path[MAX_PATH_LENGTH];

	for (size_t i = 0; rdmaproxy_snapshot_device(snapshot, i, &device) == 0; i++) {
		snprintf(path, sizeof(path), "/dev/infiniband/%s", device.node);
		if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) < 0)
			log_fatal("cannot use %s, the node of %s: %s; %s", path, device.name,
				  strerror(errno),
				  errno == EACCES ? "give this user read and write access to it"
						  : "in a container, pass it with --device");
	}
}

static struct in6_addr map_ipv4(struct in_addr ipv4)
{
	struct in6_addr address = { 0 };

	memset(address.s6_addr + IPV4_OFFSET - 2, 0xff, 2);
	memcpy(address.s6_addr + IPV4_OFFSET, &ipv4, sizeof(ipv4));
	return address;
}

/* Returns `text` as a GID, ignoring brackets, a prefix length and a newline; zero if invalid. */
static struct in6_addr parse_address(const char *text)
{
	struct in6_addr address = { 0 };
	char bare[INET6_ADDRSTRLEN];
	struct in_addr ipv4;

	text += strspn(text, "[");
	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(text, "]/\n"), text);
	if (inet_pton(AF_INET, bare, &ipv4) == 1)
		return map_ipv4(ipv4);
	inet_pton(AF_INET6, bare, &address);
	return address;
}

/* Returns whether an interface in this network namespace has `address`. */
static bool is_local_address(const struct in6_addr *address)
{
	struct ifaddrs *interfaces;
	bool found = false;

	check_or_exit(getifaddrs(&interfaces), "list the network interfaces");
	for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next) {
		const void *name = each->ifa_addr;
		int family = name ? each->ifa_addr->sa_family : AF_UNSPEC;
		struct in6_addr local;

		if (family == AF_INET)
			local = map_ipv4(((const struct sockaddr_in *)name)->sin_addr);
		else if (family == AF_INET6)
			local = ((const struct sockaddr_in6 *)name)->sin6_addr;
		else
			continue;
		found = memcmp(&local, address, sizeof(local)) == 0;
	}
	freeifaddrs(interfaces);
	return found;
}

/* Reads `name` in `directory` of the guest's sysfs. Returns false if there is no such file. */
static bool read_attribute(struct rdmaproxy *proxy, const char *directory, const char *name,
			   char value[MAX_VALUE_LENGTH])
{
	char path[2 * MAX_PATH_LENGTH];

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	memset(value, 0, MAX_VALUE_LENGTH);
	return rdmaproxy_sysfs_read(proxy, path, value, MAX_VALUE_LENGTH - 1) != -ENOENT;
}

static bool port_has_gid(struct rdmaproxy *proxy, const char *port, const struct in6_addr *address)
{
	char name[MAX_VALUE_LENGTH], value[MAX_VALUE_LENGTH];

	for (unsigned index = 0;; index++) {
		snprintf(name, sizeof(name), "gids/%u", index);
		if (!read_attribute(proxy, port, name, value))
			return false;

		const struct in6_addr gid = parse_address(value);
		if (!IN6_IS_ADDR_UNSPECIFIED(&gid) && memcmp(&gid, address, sizeof(gid)) == 0)
			return true;
	}
}

/* Only RoCE has a GID for each IP address. On other ports, any local address may be usable. */
static bool device_has_address(struct rdmaproxy *proxy, const char *name,
			       const struct in6_addr *address)
{
	char path[MAX_PATH_LENGTH], value[MAX_VALUE_LENGTH];

	snprintf(path, sizeof(path), "class/infiniband/%s", name);
	bool is_iwarp = read_attribute(proxy, path, "node_type", value) && strstr(value, "RNIC");
	for (unsigned port = 1;; port++) {
		snprintf(path, sizeof(path), "class/infiniband/%s/ports/%u", name, port);
		if (!read_attribute(proxy, path, "link_layer", value))
			return false;
		if (port_has_gid(proxy, path, address) ||
		    ((is_iwarp || !strstr(value, "Ethernet")) && is_local_address(address)))
			return true;
	}
}

void check_addresses(struct rdmaproxy *proxy, const struct rdmaproxy_snapshot *snapshot,
		     const struct string_list *addresses)
{
	for (size_t i = 0; i < addresses->count; i++) {
		const struct in6_addr address = parse_address(addresses->items[i]);
		struct rdmaproxy_device_info device;
		bool found = false;

		for (size_t k = 0; !found && rdmaproxy_snapshot_device(snapshot, k, &device) == 0;
		     k++)
			found = device_has_address(proxy, device.name, &address);
		if (!found)
			log_fatal("--address %s is on no granted device; add it to the device's "
				  "interface and set that up, or see the GIDs in ibv_devinfo -v",
				  addresses->items[i]);
	}
}
