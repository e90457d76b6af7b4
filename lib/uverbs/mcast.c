/* SPDX-License-Identifier: MIT */
/*
 * Tracks each QP's multicast groups, since an attached QP cannot be destroyed. A group is marked
 * after it is attached and unmarked before it is detached, so a race can only leave an extra mark.
 * call->used_object is the QP, and call->hook_data its struct mcast_membership.
 */
#include <stdlib.h>

#include "uverbs/spec.h"

/* Returns the link to the membership, or the end of the list. The caller holds the file's lock. */
static struct mcast_membership **find_membership(struct object *qp, const uint8_t gid[GID_SIZE])
{
	struct mcast_membership **link = &qp->memberships;

	while (*link && memcmp((*link)->gid, gid, GID_SIZE) != 0)
		link = &(*link)->next;
	return link;
}

static int add_membership(struct rdmaproxy_call *call, const struct ib_uverbs_attach_mcast *request,
			  struct mcast_membership **link)
{
	const int error = rdmaproxy__charge(call->proxy, RDMAPROXY_QUOTA_OBJECTS, 1, &call->reason);

	if (error)
		return error;
	*link = malloc(sizeof(**link));
	if (!*link) {
		rdmaproxy__uncharge(call->proxy, RDMAPROXY_QUOTA_OBJECTS, 1);
		return rdmaproxy__refuse(call, -ENOMEM, OUT_OF_MEMORY);
	}
	**link = (struct mcast_membership){ .lid = request->mlid };
	memcpy((*link)->gid, request->gid, GID_SIZE);
	return 0;
}

static void put_membership(struct rdmaproxy_call *call, bool is_attached)
{
	struct mcast_membership *membership = call->hook_data;

	pthread_mutex_lock(&call->file->lock);
	membership->is_attached |= is_attached;
	if (--membership->call_count == 0 && !membership->is_attached) {
		*find_membership(call->used_object, membership->gid) = membership->next;
		free(membership);
		rdmaproxy__uncharge(call->proxy, RDMAPROXY_QUOTA_OBJECTS, 1);
	}
	pthread_mutex_unlock(&call->file->lock);
}

/* Under a second LID, Soft-RoCE would count an attachment that it can never detach. */
static int check_attach(struct rdmaproxy_call *call)
{
	const struct ib_uverbs_attach_mcast *request = get_core_request(call);
	struct mcast_membership **link;
	int error = 0;

	pthread_mutex_lock(&call->file->lock);
	link = find_membership(call->used_object, request->gid);
	if (!*link)
		error = add_membership(call, request, link);
	else if ((*link)->lid != request->mlid)
		error = rdmaproxy__refuse(call, -EINVAL,
					  "mlid %#x: the QP is in this group with LID %#x",
					  request->mlid, (*link)->lid);
	if (!error && *link) {
		call->hook_data = *link;
		(*link)->call_count++;
	}
	pthread_mutex_unlock(&call->file->lock);
	return error;
}

static void clean_up_attach(struct rdmaproxy_call *call, bool host_succeeded)
{
	put_membership(call, host_succeeded);
}

static int check_detach(struct rdmaproxy_call *call)
{
	const struct ib_uverbs_detach_mcast *request = get_core_request(call);
	struct mcast_membership *membership;

	call->hook_data = NULL;
	pthread_mutex_lock(&call->file->lock);
	membership = *find_membership(call->used_object, request->gid);
	if (membership && membership->is_attached && membership->lid == request->mlid) {
		call->hook_data = membership;
		membership->is_attached = false;
		membership->call_count++;
	}
	pthread_mutex_unlock(&call->file->lock);
	return 0;
}

static void clean_up_detach(struct rdmaproxy_call *call, bool host_succeeded)
{
	if (call->hook_data)
		put_membership(call, !host_succeeded);
}

void rdmaproxy__detach_all_groups(struct uverbs_file *file, const struct object *qp)
{
	for (const struct mcast_membership *group = qp->memberships; group; group = group->next) {
		struct ib_uverbs_detach_mcast request = { .qp_handle = qp->handle,
							  .mlid = group->lid };

		memcpy(request.gid, group->gid, GID_SIZE);
		rdmaproxy_send_command(&file->base, IB_USER_VERBS_CMD_DETACH_MCAST, &request,
				       sizeof(request), NULL, 0);
	}
}

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__mcast_specs[] = {
	{ "ATTACH_MCAST", WRITE_COMMAND, IB_USER_VERBS_CMD_ATTACH_MCAST,
	  .check = check_attach, .cleanup = clean_up_attach,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_attach_mcast,
			RDMAPROXY_FIELD(ib_uverbs_attach_mcast, qp_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_QP)),
		NO_CORE_OUT) },
	{ "DETACH_MCAST", WRITE_COMMAND, IB_USER_VERBS_CMD_DETACH_MCAST,
	  .check = check_detach, .cleanup = clean_up_detach,
	  .attrs = RDMAPROXY_ATTRS(
		CORE_IN(ib_uverbs_detach_mcast,
			RDMAPROXY_FIELD(ib_uverbs_detach_mcast, qp_handle, RDMAPROXY_USE,
					.type = UVERBS_OBJECT_QP)),
		NO_CORE_OUT) },
	{ .name = NULL },
};
/* clang-format on */
