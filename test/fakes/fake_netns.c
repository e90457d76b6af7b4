/* SPDX-License-Identifier: MIT */
/* The fake host's network namespace. By default every GID of the fixture is on an interface in it.
 */
#include "fakes/fake_internal.h"

#include <stdio.h>

WRAP(rdmaproxy__host_open_netns);
WRAP(rdmaproxy__host_has_netns_changed);
WRAP(rdmaproxy__host_list_interface_gids);
WRAP(rdmaproxy__host_may_own_netns);

int wrap_rdmaproxy__host_open_netns(const char *path, struct host_netns *netns)
{
	netns->is_foreign = path != NULL;
	return should_inject_fault("host_open_netns") ? -EMFILE : 0;
}

bool wrap_rdmaproxy__host_has_netns_changed(const struct host_netns *netns)
{
	bool has_changed;

	(void)netns;
	fake_lock();
	has_changed = fake_host.has_netns_changed;
	fake_host.has_netns_changed = false;
	fake_unlock();
	return has_changed;
}

struct interface_gid fake_host_make_interface_gid(enum fixture_index device, uint32_t gid_index)
{
	struct interface_gid interface = { .ifindex = FIXTURE_IFINDEX };

	fixture_get_gid(device, gid_index, interface.gid);
	snprintf(interface.name, sizeof(interface.name), "eth%u", device);
	return interface;
}

int wrap_rdmaproxy__host_list_interface_gids(const struct host_netns *netns,
					     struct interface_gid **gids)
{
	const size_t count = fake_host.interface_gids ? fake_host.interface_gid_count
						      : FIXTURE_DEVICES * GID_EMPTY;

	(void)netns;
	if (should_inject_fault("host_list_interface_gids"))
		return -ENOMEM;
	*gids = fake_alloc((count + 1) * sizeof(**gids));
	for (size_t i = 0; i < count; i++)
		(*gids)[i] = fake_host.interface_gids
				     ? fake_host.interface_gids[i]
				     : fake_host_make_interface_gid(i / GID_EMPTY, i % GID_EMPTY);
	return (int)count;
}

bool wrap_rdmaproxy__host_may_own_netns(void)
{
	return fake_host.may_own_netns;
}
