/* SPDX-License-Identifier: MIT */
/* A file is closed outside the table's lock, since that can take long. */
#include "file_table.h"

#include <errno.h>
#include <sys/param.h>

int file_table_insert(struct file_table *table, uint32_t handle, struct rdmaproxy_file *file)
{
	int error = -EBADF;

	pthread_mutex_lock(&table->lock);
	if (handle < VRDMA_MAX_HANDLES && !table->files[handle]) {
		table->files[handle] = file;
		table->end = MAX(table->end, handle + 1);
		error = 0;
	}
	pthread_mutex_unlock(&table->lock);
	return error;
}

struct rdmaproxy_file *file_table_get(struct file_table *table, uint32_t handle)
{
	struct rdmaproxy_file *file;

	pthread_mutex_lock(&table->lock);
	file = handle < table->end ? table->files[handle] : NULL;
	if (file)
		rdmaproxy_hold(file);
	pthread_mutex_unlock(&table->lock);
	return file;
}

int file_table_close(struct file_table *table, uint32_t handle)
{
	struct rdmaproxy_file *file;

	pthread_mutex_lock(&table->lock);
	file = handle < table->end ? table->files[handle] : NULL;
	if (file)
		table->files[handle] = NULL;
	pthread_mutex_unlock(&table->lock);
	if (!file)
		return -EBADF;
	rdmaproxy_close(file);
	return 0;
}

void file_table_close_all(struct file_table *table)
{
	for (; table->end; table->end--)
		file_table_close(table, table->end - 1);
}
