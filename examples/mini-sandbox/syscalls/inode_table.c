/* SPDX-License-Identifier: MIT */
/* Keeps the inodes that name XRC domains allocated, so that their numbers are not reused. */
#include "syscalls.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct held_inode {
	uint64_t identity[2];
	uint64_t references;
	int path_fd;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `by_identity` */
static void *by_identity;

/* The identity is the first member, so it also serves as a key. */
static int compare_identities(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(uint64_t[2]));
}

int hold_inode(void *task, int32_t fd, uint64_t identity[2])
{
	struct inode_identity found;
	int path_fd = task_open_fd_path(task, fd, &found);

	if (path_fd < 0)
		return path_fd;
	struct held_inode *inode = allocate_or_exit(sizeof(*inode));
	*inode = (struct held_inode){ { found.device, found.inode }, .path_fd = path_fd };
	memcpy(identity, inode->identity, sizeof(inode->identity));

	pthread_mutex_lock(&lock);
	struct held_inode **entry = tsearch(inode, &by_identity, compare_identities);
	bool is_inserted = entry && *entry == inode;
	if (entry)
		(*entry)->references++;
	pthread_mutex_unlock(&lock);
	if (!is_inserted) {
		close(path_fd);
		free(inode);
	}
	return entry ? 0 : -ENOMEM;
}

void release_inode(void *opaque, const uint64_t identity[2])
{
	(void)opaque;
	pthread_mutex_lock(&lock);
	struct held_inode *inode =
		*(struct held_inode **)tfind(identity, &by_identity, compare_identities);
	bool is_unused = --inode->references == 0;
	if (is_unused)
		tdelete(inode, &by_identity, compare_identities);
	pthread_mutex_unlock(&lock);
	if (is_unused) {
		close(inode->path_fd);
		free(inode);
	}
}
