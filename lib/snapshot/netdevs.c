/* SPDX-License-Identifier: MIT */
/*
 * Relates RDMA devices to network interfaces. A GID's ndevs file names its interface even if that
 * is in another network namespace, where the same name can denote another interface. So on a live
 * host a name counts only if the guest's interface of that name also has the GID.
 */
#include <stdio.h>
#include <stdlib.h>

#include "host/filesystem.h"
#include "host/netns.h"
#include "snapshot/collector.h"

static const char netdev_files[] = "addr_len dev_id dev_port device ifindex iflink subsystem type";
static const char live_netdev_files[] =
	"address bonding/ad_num_ports carrier duplex flags mode mtu operstate pkey speed";

static struct tree_entry *load_net_class(struct collector *collector)
{
	return rdmaproxy__load_path(collector, collector->root, "class/net");
}

static struct tree_entry *include_class_link(struct collector *collector, const char *name)
{
	return rdmaproxy__include_directory(collector, load_net_class(collector), name);
}

static void load_interface_gids(struct collector *collector)
{
	struct host_netns netns = { .event_fd = -1, .dump_fd = -1 };
	int result;

	if (collector->has_interface_gids)
		return;
	collector->has_interface_gids = true;
	result = rdmaproxy__host_open_netns(collector->netns_path, &netns);
	if (!result)
		result = rdmaproxy__host_list_interface_gids(&netns, &collector->interface_gids);
	rdmaproxy__close_tree_fd(netns.event_fd);
	rdmaproxy__close_tree_fd(netns.dump_fd);
	collector->interface_gid_count = MAX(result, 0);
	if (result < 0)
		SET_ERROR(collector, result,
			  "cannot list the interfaces of network namespace %s: %s",
			  collector->netns_path ? collector->netns_path : "of the caller",
			  strerror(-result));
}

/* Returns the guest's record of `gid` on the interface at `link`, or NULL. */
static const struct interface_gid *
find_interface_gid(struct collector *collector, struct tree_entry *link, const uint8_t gid[16])
{
	struct tree_entry *interface = rdmaproxy__load_path(collector, link->parent, link->name);
	const unsigned long ifindex =
		strtoul(rdmaproxy__load_text(collector, interface, "ifindex"), NULL, 10);

	load_interface_gids(collector);
	for (size_t i = 0; i < collector->interface_gid_count; i++) {
		const struct interface_gid *candidate = &collector->interface_gids[i];

		if (candidate->ifindex == ifindex && strcmp(candidate->name, link->name) == 0 &&
		    memcmp(candidate->gid, gid, sizeof(candidate->gid)) == 0)
			return candidate;
	}
	return NULL;
}

/* A GID of a port, and the guest's interface that it belongs to. */
struct gid_owner {
	uint8_t gid[16];
	struct tree_entry *link;   /* in class/net */
	bool needs_link_local_gid; /* as in struct interface_gid */
};

/* `file` is in gid_attrs/ndevs. Returns false if its slot is empty, or not the guest's. */
static bool find_gid_owner(struct collector *collector, struct tree_entry *file,
			   struct gid_owner *owner)
{
	const char *text = rdmaproxy__load_text(collector, file->parent, file->name);
	const struct interface_gid *interface_gid;
	char name[VALUE_SIZE];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, "\n"), text);
	*owner = (struct gid_owner){ .link = rdmaproxy__find_child(load_net_class(collector),
								   name) };
	snprintf(name, sizeof(name), "../../gids/%s", file->name);
	if (!owner->link ||
	    !rdmaproxy__parse_gid(rdmaproxy__load_text(collector, file->parent, name), owner->gid))
		return false;
	if (!collector->is_live)
		return true;
	interface_gid = find_interface_gid(collector, owner->link, owner->gid);
	owner->needs_link_local_gid = interface_gid && interface_gid->has_link_local_gid;
	return interface_gid != NULL;
}

static bool has_gid_of_netdev(struct collector *collector, struct tree_entry *port,
			      const struct tree_entry *link)
{
	struct tree_entry *files = rdmaproxy__load_path(collector, port, "gid_attrs/ndevs");
	struct gid_owner owner;

	/* Two namespaces can share an IP address, but hardly a link-local one, which has the MAC.
	 */
	FOR_EACH_CHILD(file, files)
		if (find_gid_owner(collector, file, &owner) && owner.link == link &&
		    (!owner.needs_link_local_gid || owner.gid[0] == 0xfe))
			return true;
	return false;
}

bool rdmaproxy__has_netdev(struct collector *collector, struct tree_entry *device_link,
			   const char *name)
{
	const struct tree_entry *link = rdmaproxy__find_child(load_net_class(collector), name);
	struct tree_entry *device =
		rdmaproxy__load_path(collector, device_link->parent, device_link->name);
	struct tree_entry *ports = rdmaproxy__load_path(collector, device, "ports");

	if (!link)
		return false;
	if (rdmaproxy__find_child(rdmaproxy__load_path(collector, device, "device/net"), name))
		return true;
	FOR_EACH_CHILD(port, ports)
		if (has_gid_of_netdev(collector, port, link))
			return true;
	return false;
}

static struct tree_entry *collect_interface(struct collector *collector,
					    struct tree_entry *interface)
{
	rdmaproxy__include_matches(collector, interface, netdev_files, CONTENT_FIXED);
	rdmaproxy__include_matches(collector, interface, live_netdev_files, CONTENT_LIVE);
	rdmaproxy__collect_pci_ancestors(collector, rdmaproxy__find_entry(interface, "device"));
	return interface;
}

/*
 * Includes only the first netdev of the port. Representors ("pf0vf1") and the later ones, such as
 * IPoIB child interfaces, may belong to other tenants.
 */
static void collect_function_netdev(struct collector *collector, struct tree_entry *port,
				    struct tree_entry *function)
{
	struct tree_entry *interfaces = rdmaproxy__load_path(collector, function, "net");

	FOR_EACH_CHILD(interface, interfaces) {
		const char *number = rdmaproxy__load_text(collector, interface, "dev_port");

		if (strtoul(number, NULL, 10) + 1 == strtoul(port->name, NULL, 10) &&
		    !strstr(rdmaproxy__load_text(collector, interface, "phys_port_name"), "pf")) {
			include_class_link(collector, interface->name);
			port->netdev = collect_interface(
				collector, rdmaproxy__include_directory(collector, interfaces,
									interface->name));
			return;
		}
	}
}

/* Sets port->netdev to that of GID 0, which may be a bond, or else to the PCI function's. */
static void collect_port_netdev(struct collector *collector, struct snapshot_device *device,
				uint32_t port_number, struct tree_entry *port)
{
	struct tree_entry *interface = NULL;
	char name[VALUE_SIZE];
	const int error = rdmaproxy__read_entry_line(port, "gid_attrs/ndevs/0", name);

	if (is_resource_exhaustion(error))
		SET_ERROR(collector, error, "%s/%s: %s", collector->path, port->path,
			  strerror(-error));
	collect_function_netdev(collector, port,
				rdmaproxy__find_entry(device->directory, "device"));
	if (name[0] &&
	    (!collector->is_live || rdmaproxy__has_port_netdev(collector, device, port_number)))
		interface = include_class_link(collector, name);
	if (interface)
		port->netdev = collect_interface(collector, interface);
}

/* Saves reading a table of up to 1,024 slots on a host that has no VLAN, macvlan or bridge. */
static bool may_have_upper_netdevs(struct collector *collector, const struct tree_entry *port)
{
	if (!collector->is_live || collector->netns_path || !port->netdev)
		return true;
	FOR_EACH_CHILD(child, port->netdev)
		if (strncmp(child->name, "upper_", strlen("upper_")) == 0)
			return true;
	return false;
}

/* Includes an interface that is visible only with one of its GIDs. */
static void collect_upper_netdev(struct collector *collector, const struct gid_owner *owner)
{
	struct tree_entry *link = owner->link;
	struct tree_entry *interface = rdmaproxy__load_path(collector, link->parent, link->name);
	uint8_t(*gids)[sizeof(owner->gid)];

	if (!interface || !S_ISDIR(interface->mode) ||
	    (interface->is_included && !interface->gid_count))
		return;
	gids = reallocarray(interface->gids, interface->gid_count + 1, sizeof(*gids));
	if (!gids) {
		SET_ERROR(collector, -ENOMEM, OUT_OF_MEMORY);
		return;
	}
	memcpy(gids[interface->gid_count++], owner->gid, sizeof(*gids));
	interface->gids = gids;
	link->upper_netdev = interface->upper_netdev = interface;
	collect_interface(collector, include_class_link(collector, link->name));
}

void rdmaproxy__collect_port_netdevs(struct collector *collector, struct snapshot_device *device)
{
	for (uint32_t number = 1; number <= device->port_count; number++)
		collect_port_netdev(collector, device, number,
				    rdmaproxy__get_port_directory(device, number));
}

void rdmaproxy__collect_upper_netdevs(struct collector *collector, struct snapshot_device *device)
{
	for (uint32_t number = 1; number <= device->port_count; number++) {
		struct tree_entry *port = rdmaproxy__get_port_directory(device, number);
		struct tree_entry *files =
			may_have_upper_netdevs(collector, port)
				? rdmaproxy__load_path(collector, port, "gid_attrs/ndevs")
				: NULL;
		struct gid_owner owner;

		FOR_EACH_CHILD(file, files)
			if (find_gid_owner(collector, file, &owner))
				collect_upper_netdev(collector, &owner);
	}
}
