/* SPDX-License-Identifier: MIT */
/*
 * Decides whether a GID's interface is in the guest's network namespace. The kernel reports that
 * interface's index and name but not its namespace, and every pod has an eth0 at index 2. So an
 * entry is the guest's only if all of these hold:
 *
 * - one of the guest's interfaces has that index, that name and that GID;
 * - no other entry of the port agrees in all three, since the two could not be told apart;
 * - that interface is on this port, as far as its link-local GIDs show.
 */
#include "core/gid.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "host/netns.h"

enum {
	CACHE_SIZE = 32
};

/* An entry that has passed the whole check. It stays the guest's until its interfaces change. */
struct cached_gid {
	const struct device *device;
	struct ib_uverbs_gid_entry entry;
};

struct guest_netns {
	struct host_netns host;
	pthread_mutex_t lock;       /* guards the rest, and the use of the sockets */
	struct interface_gid *gids; /* sorted by GID */
	size_t gid_count;
	bool is_current;
	uint64_t generation; /* counts the reloads of `gids` */
	struct cached_gid cache[CACHE_SIZE];
};

/* What is known of one table entry while a table is filtered. */
struct gid_match {
	bool is_matched;
	bool needs_link_local_gid;
	bool is_visible;
};

int rdmaproxy__open_guest_netns(struct rdmaproxy *proxy, const char *path,
				struct rdmaproxy_reason *reason)
{
	int error;

	proxy->netns = malloc(sizeof(*proxy->netns));
	if (!proxy->netns)
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	*proxy->netns = (struct guest_netns){ .host = { .event_fd = -1, .dump_fd = -1 },
					      .lock = PTHREAD_MUTEX_INITIALIZER };
	error = rdmaproxy__host_open_netns(path, &proxy->netns->host);
	if (!error)
		return 0;
	return rdmaproxy__set_reason(reason, error, "network namespace %s: %s",
				     path ? path : "of the sandbox",
				     error == -EINVAL  ? "not a network namespace file"
				     : error == -EPERM ? "reading it needs CAP_SYS_ADMIN"
						       : strerror(-error));
}

void rdmaproxy__close_guest_netns(struct rdmaproxy *proxy)
{
	if (!proxy->netns)
		return;
	rdmaproxy__host_close(proxy->netns->host.event_fd);
	rdmaproxy__host_close(proxy->netns->host.dump_fd);
	free(proxy->netns->gids);
	free(proxy->netns);
}

bool rdmaproxy__has_foreign_netns(const struct rdmaproxy *proxy)
{
	return proxy->netns->host.is_foreign;
}

static int compare_gids(const void *left, const void *right)
{
	return memcmp(left, right, GID_SIZE);
}

/* Reloads the interface list if it has changed. The caller holds the lock. */
static int refresh_interfaces(struct guest_netns *netns)
{
	int count;

	if (!rdmaproxy__host_has_netns_changed(&netns->host) && netns->is_current)
		return 0;
	free(netns->gids);
	netns->gids = NULL;
	netns->generation++;
	memset(netns->cache, 0, sizeof(netns->cache));
	count = rdmaproxy__host_list_interface_gids(&netns->host, &netns->gids);
	netns->is_current = count >= 0;
	netns->gid_count = MAX(count, 0);
	if (netns->gids)
		qsort(netns->gids, netns->gid_count, sizeof(*netns->gids), compare_gids);
	return MIN(count, 0);
}

/* Finds the guest's interface that has `gid`, by `name` or, if that is NULL, by `ifindex`. */
static const struct interface_gid *find_interface(const struct guest_netns *netns, const void *gid,
						  uint32_t ifindex, const char *name)
{
	const struct interface_gid *found = netns->gid_count
						    ? bsearch(gid, netns->gids, netns->gid_count,
							      sizeof(*netns->gids), compare_gids)
						    : NULL;

	if (!found)
		return NULL;
	while (found > netns->gids && compare_gids(gid, found - 1) == 0)
		found--;
	for (; found < netns->gids + netns->gid_count && compare_gids(gid, found) == 0; found++)
		if (name ? strcmp(found->name, name) == 0 : found->ifindex == ifindex)
			return found;
	return NULL;
}

int64_t rdmaproxy__find_gid_interface(struct rdmaproxy *proxy, const uint8_t gid[GID_SIZE],
				      const char *name)
{
	struct guest_netns *netns = proxy->netns;
	const struct interface_gid *interface;
	int64_t result;

	pthread_mutex_lock(&netns->lock);
	result = refresh_interfaces(netns);
	interface = find_interface(netns, gid, 0, name);
	if (!result)
		result = interface ? (int64_t)interface->ifindex : -ENODATA;
	pthread_mutex_unlock(&netns->lock);
	return result;
}

/* InfiniBand, iWARP and EFA ports have this type. Their GIDs are the port's, not an interface's. */
static bool has_interface(const struct ib_uverbs_gid_entry *entry)
{
	return entry->gid_type != IB_UVERBS_GID_TYPE_IB;
}

static bool matches_address_policy(const struct rdmaproxy *proxy,
				   const struct ib_uverbs_gid_entry *entry)
{
	return rdmaproxy__match_prefix_list(&proxy->addresses, (const uint8_t *)entry->gid);
}

/* Compares the entry's GID, interface index and interface name with the guest's interfaces. */
static int match_entry(struct rdmaproxy *proxy, const struct device *device,
		       const struct ib_uverbs_gid_entry *entry, struct gid_match *match)
{
	struct interface_gid interface = { 0 };
	const struct interface_gid *found;
	char name[GID_ATTRIBUTE_SIZE];
	int error;

	pthread_mutex_lock(&proxy->netns->lock);
	found = find_interface(proxy->netns, entry->gid, entry->netdev_ifindex, NULL);
	if (found)
		interface = *found;
	pthread_mutex_unlock(&proxy->netns->lock);

	*match = (struct gid_match){ .is_matched = found != NULL,
				     .needs_link_local_gid = interface.has_link_local_gid };
	/* A saved snapshot's names say nothing about the host's table. */
	if (!found || !rdmaproxy__is_snapshot_live(proxy->snapshot))
		return 0;
	error = rdmaproxy__read_gid_attribute(device->host, entry->port_num, "ndevs",
					      entry->gid_index, name);
	match->is_matched = strcmp(name, interface.name) == 0;
	return error;
}

/* Applies the second and third conditions to the matched entry at `index`. */
static bool is_unambiguous(const struct ib_uverbs_gid_entry *entries,
			   const struct gid_match *matches, size_t count, size_t index)
{
	const struct ib_uverbs_gid_entry *entry = &entries[index];
	bool is_on_port = !matches[index].needs_link_local_gid;

	for (size_t i = 0; i < count; i++) {
		struct in6_addr gid;

		if (!matches[i].is_matched || entries[i].port_num != entry->port_num ||
		    entries[i].netdev_ifindex != entry->netdev_ifindex)
			continue;
		memcpy(&gid, entries[i].gid, sizeof(gid));
		is_on_port |= IN6_IS_ADDR_LINKLOCAL(&gid);
		if (i != index && entries[i].gid_type == entry->gid_type &&
		    compare_gids(&gid, entry->gid) == 0)
			return false;
	}
	return is_on_port;
}

static struct cached_gid *get_cache_slot(struct guest_netns *netns, const struct device *device,
					 const struct ib_uverbs_gid_entry *entry)
{
	return &netns->cache[(device->host->index * 7 + entry->port_num * 11 + entry->gid_index) %
			     CACHE_SIZE];
}

/* The caller holds the lock. */
static bool is_cached(struct guest_netns *netns, const struct device *device,
		      const struct ib_uverbs_gid_entry *entry)
{
	const struct cached_gid *slot = get_cache_slot(netns, device, entry);

	return slot->device == device && memcmp(&slot->entry, entry, sizeof(*entry)) == 0;
}

/* Sets is_visible in each match, and caches the result unless the interfaces were reloaded. */
static void decide_entries(struct rdmaproxy *proxy, const struct device *device,
			   const struct ib_uverbs_gid_entry *entries, struct gid_match *matches,
			   size_t count, uint64_t generation)
{
	struct guest_netns *netns = proxy->netns;

	pthread_mutex_lock(&netns->lock);
	for (size_t i = 0; i < count; i++) {
		const struct ib_uverbs_gid_entry *entry = &entries[i];
		const bool is_own =
			matches[i].is_matched && (is_cached(netns, device, entry) ||
						  is_unambiguous(entries, matches, count, i));

		matches[i].is_visible =
			(is_own || !has_interface(entry)) && matches_address_policy(proxy, entry);
		if (is_own && netns->generation == generation)
			*get_cache_slot(netns, device, entry) =
				(struct cached_gid){ device, *entry };
	}
	pthread_mutex_unlock(&netns->lock);
}

int rdmaproxy__filter_gid_table(struct rdmaproxy *proxy, const struct device *device,
				struct ib_uverbs_gid_entry *entries, size_t count)
{
	struct gid_match *matches = calloc(count + 1, sizeof(*matches));
	uint64_t generation;
	int visible_count = 0;
	int error;

	if (!matches)
		return -ENOMEM;
	pthread_mutex_lock(&proxy->netns->lock);
	error = refresh_interfaces(proxy->netns);
	generation = proxy->netns->generation;
	pthread_mutex_unlock(&proxy->netns->lock);

	for (size_t i = 0; i < count && !error; i++)
		if (has_interface(&entries[i]))
			error = match_entry(proxy, device, &entries[i], &matches[i]);
	if (!error)
		decide_entries(proxy, device, entries, matches, count, generation);
	for (size_t i = 0; i < count; i++)
		if (matches[i].is_visible)
			entries[visible_count++] = entries[i];
	free(matches);
	return error ? error : visible_count;
}

static int check_against_table(struct rdmaproxy *proxy, const struct device *device,
			       const struct ib_uverbs_gid_entry *entry, list_gids_fn *list_gids,
			       void *source)
{
	struct ib_uverbs_gid_entry *entries = NULL;
	int count = list_gids(source, &entries);
	int error;

	if (count >= 0)
		count = rdmaproxy__filter_gid_table(proxy, device, entries, count);
	error = count < 0 ? count : -ENODATA;
	for (int i = 0; i < count; i++)
		if (memcmp(&entries[i], entry, sizeof(*entry)) == 0)
			error = 0;
	free(entries);
	return error;
}

int rdmaproxy__check_gid_entry(struct rdmaproxy *proxy, const struct device *device,
			       const struct ib_uverbs_gid_entry *entry, list_gids_fn *list_gids,
			       void *source)
{
	struct guest_netns *netns = proxy->netns;
	bool is_known;
	int error;

	if (!matches_address_policy(proxy, entry))
		return -ENODATA;
	if (!has_interface(entry))
		return 0;
	pthread_mutex_lock(&netns->lock);
	error = refresh_interfaces(netns);
	is_known = is_cached(netns, device, entry);
	if (!error && !is_known && !find_interface(netns, entry->gid, entry->netdev_ifindex, NULL))
		error = -ENODATA;
	pthread_mutex_unlock(&netns->lock);
	return error || is_known ? error
				 : check_against_table(proxy, device, entry, list_gids, source);
}
