/* SPDX-License-Identifier: MIT */
/*
 * The kernel shares an XRC domain among all processes on the host that open the same inode. So each
 * guest inode is represented by a surrogate memfd that only this instance has.
 */
#include <search.h>
#include <stdlib.h>

#include "object/object.h"

struct surrogate_inode {
	uint64_t identity[2];
	int fd;
	uint32_t references; /* guarded by proxy->lock */
};

static int compare_identities(const void *left, const void *right)
{
	return memcmp(left, right, sizeof(((struct surrogate_inode *)NULL)->identity));
}

static void free_surrogate(struct rdmaproxy *proxy, struct surrogate_inode *inode)
{
	if (inode)
		rdmaproxy__host_close(inode->fd);
	rdmaproxy__uncharge(proxy, RDMAPROXY_QUOTA_DESCRIPTORS, 1);
	free(inode);
}

/* Creates a surrogate before it searches the tree, since no lock is held across a host call. */
static int find_or_create_surrogate(struct rdmaproxy *proxy, const uint64_t identity[2],
				    struct surrogate_inode **inode, struct rdmaproxy_reason *reason)
{
	int result = rdmaproxy__charge(proxy, RDMAPROXY_QUOTA_DESCRIPTORS, 1, reason);
	struct surrogate_inode *const *node = NULL;
	struct surrogate_inode *new_inode;

	if (result)
		return result;
	new_inode = malloc(sizeof(*new_inode));
	if (new_inode)
		*new_inode = (struct surrogate_inode){ .identity = { identity[0], identity[1] },
						       .fd = rdmaproxy__host_create_memfd() };
	result = new_inode && new_inode->fd < 0 ? new_inode->fd : -ENOMEM;

	pthread_mutex_lock(&proxy->lock);
	if (new_inode && new_inode->fd >= 0)
		node = tsearch(new_inode, &proxy->surrogate_inodes, compare_identities);
	if (node) {
		*inode = *node;
		(*inode)->references++;
		result = (*inode)->fd;
	}
	pthread_mutex_unlock(&proxy->lock);

	if (!node)
		rdmaproxy__set_reason(reason, result, "cannot create a memfd for the XRC domain");
	if (!node || *inode != new_inode)
		free_surrogate(proxy, new_inode);
	return result;
}

static void release_guest_inode(const struct rdmaproxy *proxy, const uint64_t identity[2])
{
	if (proxy->callbacks.release_inode)
		proxy->callbacks.release_inode(proxy->opaque, identity);
}

int rdmaproxy__get_surrogate_inode(struct rdmaproxy *proxy, void *task, int32_t guest_fd,
				   struct surrogate_inode **inode, struct rdmaproxy_reason *reason)
{
	uint64_t identity[2];
	int result = proxy->callbacks.identify_fd
			     ? proxy->callbacks.identify_fd(task, guest_fd, identity)
			     : -EOPNOTSUPP;

	if (result)
		return rdmaproxy__set_reason(
			reason, result, "cannot identify the inode of descriptor %d", guest_fd);
	result = find_or_create_surrogate(proxy, identity, inode, reason);
	if (result < 0)
		release_guest_inode(proxy, identity);
	return result;
}

void rdmaproxy__put_surrogate_inode(struct rdmaproxy *proxy, struct surrogate_inode *inode)
{
	const uint64_t identity[2] = { inode->identity[0], inode->identity[1] };
	bool is_last;

	pthread_mutex_lock(&proxy->lock);
	is_last = --inode->references == 0;
	if (is_last)
		tdelete(inode, &proxy->surrogate_inodes, compare_identities);
	pthread_mutex_unlock(&proxy->lock);
	if (is_last)
		free_surrogate(proxy, inode);
	release_guest_inode(proxy, identity);
}
