/* SPDX-License-Identifier: MIT */
/* Checks that the path of a QP or address handle has the guest's GID and an allowed peer. */
#include <arpa/inet.h>

#include "uverbs/uverbs.h"

struct checked_source {
	struct checked_source *next;
	struct ib_uverbs_gid_entry entry;
};

static int check_source(struct rdmaproxy_call *call, uint8_t port, uint8_t index)
{
	struct checked_source *source = rdmaproxy__alloc_staging(call, sizeof(*source));
	int error;

	if (!source)
		return -ENOMEM;
	error = rdmaproxy__query_host_gid(call->file, port, index, &source->entry);
	if (error)
		return error;
	error = rdmaproxy__check_host_gid(call->file, &source->entry);
	if (error == -ENODATA)
		return rdmaproxy__refuse(
			call, error,
			"GID %u of port %u is not one of the guest's addresses, or not "
			"identifiable as that of an interface in its network namespace",
			index, port);
	if (error)
		return rdmaproxy__refuse(call, error, "GID %u of port %u cannot be checked", index,
					 port);
	source->next = call->hook_data;
	call->hook_data = source;
	return 0;
}

static NOINLINE int check_global_path(struct rdmaproxy_call *call,
				      const struct ib_uverbs_qp_dest *path)
{
	const int error = check_source(call, path->port_num, path->sgid_index);
	char peer[INET6_ADDRSTRLEN];

	if (error || rdmaproxy__match_prefix_list(&call->proxy->peers, path->dgid))
		return error;
	return rdmaproxy__refuse(call, -EPERM, "the destination %s is not among the guest's peers",
				 inet_ntop(AF_INET6, path->dgid, peer, sizeof(peer)));
}

/* A path that is not global has no GID. The kernel accepts one only on InfiniBand. */
int rdmaproxy__check_path(struct rdmaproxy_call *call, const struct ib_uverbs_qp_dest *path)
{
	if (path->is_global)
		return check_global_path(call, path);
	if (call->proxy->addresses.count || call->proxy->peers.count)
		return rdmaproxy__refuse(call, -EINVAL, "the address policy needs a global route");
	return 0;
}

/*
 * The host can give a freed slot to another namespace between the check and the kernel's lookup.
 * Once the kernel references the entry its slot cannot be reused, so a second query is conclusive.
 */
int rdmaproxy__recheck_paths(struct rdmaproxy_call *call)
{
	for (const struct checked_source *source = call->hook_data; source; source = source->next) {
		const struct ib_uverbs_gid_entry *checked = &source->entry;
		struct ib_uverbs_gid_entry current;

		if (rdmaproxy__query_host_gid(call->file, checked->port_num, checked->gid_index,
					      &current) ||
		    memcmp(&current, checked, sizeof(current)) != 0)
			return rdmaproxy__refuse(call, -ENODATA,
						 "GID %u of port %u changed during the request",
						 checked->gid_index, checked->port_num);
	}
	return 0;
}
