/* SPDX-License-Identifier: MIT */
/* The guest's open files, by the handles that it assigns. Handles are untrusted. */
#ifndef FILE_TABLE_H
#define FILE_TABLE_H

#include "../protocol.h"

#include <pthread.h>
#include <rdmaproxy/rdmaproxy.h>

struct file_table {
	pthread_mutex_t lock; /* guards the rest */
	uint32_t end;         /* above every handle that was used */
	struct rdmaproxy_file *files[VRDMA_MAX_HANDLES];
};

/* On success, takes over one reference. Fails with -EBADF if `handle` is invalid or in use. */
int file_table_insert(struct file_table *table, uint32_t handle, struct rdmaproxy_file *file);

/* Returns a new reference, or NULL. */
struct rdmaproxy_file *file_table_get(struct file_table *table, uint32_t handle);

/* Drops the table's reference. Fails with -EBADF if there is no such handle. */
int file_table_close(struct file_table *table, uint32_t handle);

/* No call may be running. */
void file_table_close_all(struct file_table *table);

#endif
