/* SPDX-License-Identifier: MIT */
/* Lists the GIDs that the kernel's roce_gid_mgmt.c derives from a namespace's interfaces. */
#include "host/netns.h"

#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/nsfs.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "host/retry.h"
#include "util/nlmsg.h"

#define OWN_NETNS_PATH "/proc/thread-self/ns/net"

enum {
	DATAGRAM_SIZE = 32768, /* the longest that a dump produces */
	INITIAL_CAPACITY = 16
};

/* The first `link_count` entries are the interfaces' default GIDs, sorted by ifindex. */
struct gid_list {
	struct interface_gid *gids;
	size_t count;
	size_t capacity;
	size_t link_count;
};

static int open_route_socket(uint32_t groups)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	const int fd = to_negative_errno(
		socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
	int error;

	if (fd < 0)
		return fd;
	error = to_negative_errno(bind(fd, (const struct sockaddr *)&address, sizeof(address)));
	if (error)
		close(fd);
	return error ? error : fd;
}

static int open_sockets(struct host_netns *netns)
{
	netns->event_fd = open_route_socket(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
	netns->dump_fd = open_route_socket(0);
	return MIN(MIN(netns->event_fd, netns->dump_fd), 0);
}

/* A socket stays in the namespace in which it was created. */
static int open_sockets_in(int target_fd, int own_fd, struct host_netns *netns)
{
	struct stat target_status, own_status;
	int error;

	if (fstat(target_fd, &target_status) || fstat(own_fd, &own_status))
		return -errno;
	netns->is_foreign = target_status.st_dev != own_status.st_dev ||
			    target_status.st_ino != own_status.st_ino;
	if (netns->is_foreign && setns(target_fd, CLONE_NEWNET))
		return -errno;
	error = open_sockets(netns);
	return netns->is_foreign && setns(own_fd, CLONE_NEWNET) ? -errno : error;
}

int rdmaproxy__host_open_netns(const char *path, struct host_netns *netns)
{
	int target_fd, own_fd, error;

	if (!path)
		return open_sockets(netns);
	target_fd = RETRY_SYSCALL(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
	if (target_fd < 0)
		return target_fd;
	own_fd = RETRY_SYSCALL(open(OWN_NETNS_PATH, O_RDONLY | O_CLOEXEC));
	error = own_fd < 0 ? own_fd : open_sockets_in(target_fd, own_fd, netns);
	if (own_fd >= 0)
		close(own_fd);
	close(target_fd);
	return error;
}

/* Discards what is queued on a socket. Returns whether there was anything, or an overflow. */
static bool drain_socket(int fd)
{
	bool has_received = false;
	ssize_t result;
	char byte;

	while ((result = RETRY_SYSCALL(read(fd, &byte, sizeof(byte)))) > 0 || result == -ENOBUFS)
		has_received = true;
	return has_received || result != -EAGAIN;
}

bool rdmaproxy__host_has_netns_changed(const struct host_netns *netns)
{
	return drain_socket(netns->event_fd);
}

static int append_gid(struct gid_list *list, const struct interface_gid *gid)
{
	if (list->count == list->capacity) {
		const size_t capacity = MAX(2 * list->capacity, INITIAL_CAPACITY);
		struct interface_gid *gids = reallocarray(list->gids, capacity, sizeof(*gids));

		if (!gids)
			return -ENOMEM;
		list->gids = gids;
		list->capacity = capacity;
	}
	list->gids[list->count++] = *gid;
	return 0;
}

/* Returns the attributes that follow a message's fixed header of `header_size` bytes. */
static struct byte_span split_header(struct byte_span payload, void *header, size_t header_size)
{
	header_size = MIN(header_size, payload.length);
	memcpy(header, payload.data, header_size);
	return (struct byte_span){ payload.data + header_size, payload.length - header_size };
}

/* Such an interface is on a port only as the port's own netdev, which has a default GID. */
static bool has_no_lower_device(struct byte_span attributes)
{
	const struct byte_span kind =
		rdmaproxy__find_nla(rdmaproxy__find_nla(attributes, IFLA_LINKINFO), IFLA_INFO_KIND);

	return !kind.data || rdmaproxy__is_nla_string(kind, "veth") ||
	       rdmaproxy__is_nla_string(kind, "dummy") || rdmaproxy__is_nla_string(kind, "tun");
}

/* Adds the default GID of make_default_gid(): fe80::/64 and the MAC address in EUI-64 form. */
static int add_link(struct gid_list *list, struct byte_span payload)
{
	struct ifinfomsg header = { 0 };
	const struct byte_span attributes = split_header(payload, &header, sizeof(header));
	const struct byte_span name = rdmaproxy__find_nla(attributes, IFLA_IFNAME);
	const struct byte_span mac = rdmaproxy__find_nla(attributes, IFLA_ADDRESS);

	if (!name.data)
		return 0;

	struct interface_gid link = {
		.gid = { 0xfe, 0x80 },
		.ifindex = header.ifi_index,
		.has_link_local_gid = has_no_lower_device(attributes),
	};

	if (mac.length == ETH_ALEN) {
		const uint8_t eui64[] = { mac.data[0] ^ 2, mac.data[1], mac.data[2], 0xff, 0xfe,
					  mac.data[3],     mac.data[4], mac.data[5] };

		memcpy(link.gid + sizeof(link.gid) - sizeof(eui64), eui64, sizeof(eui64));
	}
	snprintf(link.name, sizeof(link.name), "%.*s", (int)name.length, name.data);
	return append_gid(list, &link);
}

static int compare_ifindexes(const void *left, const void *right)
{
	return COMPARE(((const struct interface_gid *)left)->ifindex,
		       ((const struct interface_gid *)right)->ifindex);
}

static struct interface_gid *find_link(const struct gid_list *list, uint32_t ifindex)
{
	return bsearch(&(struct interface_gid){ .ifindex = ifindex }, list->gids, list->link_count,
		       sizeof(*list->gids), compare_ifindexes);
}

static int add_address(struct gid_list *list, struct byte_span payload)
{
	struct ifaddrmsg header = { 0 };
	const struct byte_span attributes = split_header(payload, &header, sizeof(header));
	const struct byte_span local = rdmaproxy__find_nla(attributes, IFA_LOCAL);
	const struct byte_span address =
		local.data ? local : rdmaproxy__find_nla(attributes, IFA_ADDRESS);
	struct interface_gid *link = find_link(list, header.ifa_index);
	struct in6_addr value = { .s6_addr = { [10] = 0xff, 0xff } };
	struct interface_gid gid;

	if (!link || (header.ifa_family != AF_INET && header.ifa_family != AF_INET6) ||
	    !address.data || address.length > sizeof(value))
		return 0;
	memcpy(value.s6_addr + sizeof(value) - address.length, address.data, address.length);
	link->has_link_local_gid |= IN6_IS_ADDR_LINKLOCAL(&value);
	gid = *link;
	memcpy(gid.gid, &value, sizeof(gid.gid));
	return append_gid(list, &gid);
}

/* The kernel produces each datagram of a dump inside read(), so a non-blocking read never waits. */
static int dump_table(int fd, uint16_t type, uint8_t *buffer, struct gid_list *list,
		      int (*add)(struct gid_list *list, struct byte_span payload))
{
	const struct {
		struct nlmsghdr header;
		struct ifinfomsg any_family;
	} request = { .header = { sizeof(request), type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0 } };
	ssize_t result = RETRY_SYSCALL(write(fd, &request, sizeof(request)));

	while (result >= 0 && (result = RETRY_SYSCALL(read(fd, buffer, DATAGRAM_SIZE))) >= 0) {
		struct byte_span datagram = { buffer, result };
		struct nlmsghdr header;
		struct byte_span payload;

		while (result >= 0 && rdmaproxy__next_nlmsg(&datagram, &header, &payload)) {
			int32_t error = 0;

			if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR) {
				split_header(payload, &error, sizeof(error));
				return error;
			}
			result = add(list, payload);
		}
	}
	return (int)result;
}

int rdmaproxy__host_list_interface_gids(const struct host_netns *netns, struct interface_gid **gids)
{
	uint8_t *buffer = malloc(DATAGRAM_SIZE);
	struct gid_list list = { 0 };
	int error = -ENOMEM;

	/* A dump that failed may have left its remainder queued. */
	drain_socket(netns->dump_fd);
	if (buffer)
		error = dump_table(netns->dump_fd, RTM_GETLINK, buffer, &list, add_link);
	if (!error && list.count) {
		list.link_count = list.count;
		qsort(list.gids, list.count, sizeof(*list.gids), compare_ifindexes);
		error = dump_table(netns->dump_fd, RTM_GETADDR, buffer, &list, add_address);
	}
	free(buffer);
	if (error) {
		free(list.gids);
		return error;
	}
	for (size_t i = list.link_count; i < list.count; i++)
		list.gids[i].has_link_local_gid =
			find_link(&list, list.gids[i].ifindex)->has_link_local_gid;
	*gids = list.gids;
	return (int)list.count;
}

/* Both ioctls fail with EPERM for a user namespace that is not the caller's or a descendant. */
bool rdmaproxy__host_may_own_netns(void)
{
	const int requests[] = { NS_GET_USERNS, NS_GET_PARENT };
	int fd = RETRY_SYSCALL(open(OWN_NETNS_PATH, O_RDONLY | O_CLOEXEC));

	for (size_t i = 0; i < ARRAY_SIZE(requests) && fd >= 0; i++) {
		const int related_fd = to_negative_errno(ioctl(fd, requests[i]));

		close(fd);
		fd = related_fd;
	}
	if (fd >= 0)
		close(fd);
	return fd != -EPERM;
}
