/* SPDX-License-Identifier: MIT */
/* The guest's mappings of a device: their checks, their lifetime and their revocation. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "uverbs/uverbs.h"

struct rdmaproxy_mapping_token {
	struct uverbs_file *file;
	void *cookie;
	struct driver_memory *driver_memory;
	_Atomic uint32_t references; /* the embedder's, and one while a callback runs */
	bool is_mapped;
	bool is_listed; /* this and `link` are guarded by the file's lock */
	struct list_node link;
};

void rdmaproxy_munmap(struct rdmaproxy_file *file)
{
	rdmaproxy__uncharge(file->proxy, RDMAPROXY_QUOTA_DEVICE_MAPPINGS, 1);
	rdmaproxy_close(file);
}

static void put_token(struct rdmaproxy_mapping_token *token, uint32_t count)
{
	struct rdmaproxy_file *file = &token->file->base;
	const struct rdmaproxy *proxy = file->proxy;

	if (atomic_fetch_sub(&token->references, count) != count)
		return;
	if (token->is_mapped && proxy->callbacks.release_mapping)
		proxy->callbacks.release_mapping(proxy->opaque, token->cookie);
	rdmaproxy__put_driver_memory(token->driver_memory);
	free(token);
	rdmaproxy_munmap(file);
}

static void unlist_token(struct rdmaproxy_mapping_token *token)
{
	pthread_mutex_lock(&token->file->base.lock);
	if (token->is_listed)
		remove_node(&token->file->mappings, &token->link);
	token->is_listed = false;
	pthread_mutex_unlock(&token->file->base.lock);
}

void rdmaproxy_munmap_token(struct rdmaproxy_mapping_token *token)
{
	unlist_token(token);
	put_token(token, 1);
}

/* Removes the first mapping from the file's list, and returns it with a reference. */
static struct rdmaproxy_mapping_token *pop_token(struct uverbs_file *file)
{
	struct rdmaproxy_mapping_token *token;

	pthread_mutex_lock(&file->base.lock);
	token = LIST_ITEM(file->mappings.first, struct rdmaproxy_mapping_token, link);
	if (token) {
		remove_node(&file->mappings, &token->link);
		token->is_listed = false;
		token->references++;
	}
	pthread_mutex_unlock(&file->base.lock);
	return token;
}

void rdmaproxy__replace_mappings(struct uverbs_file *file)
{
	const struct rdmaproxy *proxy = file->base.proxy;
	struct rdmaproxy_mapping_token *token;

	while ((token = pop_token(file))) {
		proxy->callbacks.replace_mapping(proxy->opaque, token->cookie);
		put_token(token, 1);
	}
	if (proxy->callbacks.replace_mappings)
		proxy->callbacks.replace_mappings(proxy->opaque, &file->base);
}

static int check_mapping(const struct uverbs_file *file, const struct rdmaproxy_mapping *mapping,
			 struct rdmaproxy_reason *reason)
{
	const struct rdmaproxy *proxy = file->base.proxy;
	const struct rdmaproxy_driver *driver = &file->base.device->driver;
	int error;

	if (!proxy->callbacks.map)
		return rdmaproxy__set_reason(reason, -ENODEV, "the embedder has no map callback");
	if (!file->has_context)
		return rdmaproxy__set_reason(reason, -EINVAL, REASON_NO_CONTEXT);
	if (!mapping->length || mapping->offset & (proxy->page_size - 1))
		return rdmaproxy__set_reason(reason, -EINVAL,
					     "the length is 0, or the offset is not page-aligned");
	error = driver->check_mmap ? driver->check_mmap(mapping, proxy->page_size, proxy->allow)
				   : 0;
	if (error)
		rdmaproxy__set_reason(
			reason, error,
			"the plug-in does not allow this mapping, with protection %#x",
			mapping->protection);
	return error;
}

/* Sets mapping->memory_type. Sets *memory to a reference if the offset belongs to an object. */
static int find_memory(struct uverbs_file *file, struct rdmaproxy_mapping *mapping,
		       struct driver_memory **memory, struct rdmaproxy_reason *reason)
{
	const struct rdmaproxy_driver *driver = &file->base.device->driver;
	int type = rdmaproxy__find_mmap_offset(&file->base, mapping->offset, memory);

	if (type < 0)
		type = driver->get_memory_type
			       ? driver->get_memory_type(mapping, file->base.proxy->page_size)
			       : RDMAPROXY_MEMORY_UNKNOWN;
	if (type < 0)
		return rdmaproxy__set_reason(reason, type,
					     "the driver has not given out this offset");
	mapping->memory_type = type;
	return 0;
}

/* The token is listed first, since the embedder may end the mapping before its callback returns. */
static int map_with_token(struct uverbs_file *file, void *task, struct rdmaproxy_mapping *mapping,
			  struct driver_memory *memory, struct rdmaproxy_reason *reason)
{
	struct rdmaproxy_mapping_token *token = malloc(sizeof(*token));
	int error;

	if (!token) {
		rdmaproxy_munmap(&file->base);
		return rdmaproxy__set_reason(reason, -ENOMEM, OUT_OF_MEMORY);
	}
	*token = (struct rdmaproxy_mapping_token){ .file = file,
						   .cookie = mapping->cookie,
						   .driver_memory = memory,
						   .references = 2,
						   .is_listed = true };
	if (memory)
		memory->references++;
	pthread_mutex_lock(&file->base.lock);
	prepend_node(&file->mappings, &token->link);
	pthread_mutex_unlock(&file->base.lock);

	mapping->token = token;
	error = file->base.proxy->callbacks.map(task, file->base.host_fd, mapping);
	token->is_mapped = !error;
	if (error)
		unlist_token(token);
	put_token(token, error ? 2 : 1);
	return error;
}

/* A successful mapping holds one charge and one reference to the file. */
static int create_mapping(struct uverbs_file *file, void *task, struct rdmaproxy_mapping *mapping,
			  struct driver_memory *memory, struct rdmaproxy_reason *reason)
{
	struct rdmaproxy *proxy = file->base.proxy;
	int error = rdmaproxy__charge(proxy, RDMAPROXY_QUOTA_DEVICE_MAPPINGS, 1, reason);

	if (error)
		return error;
	rdmaproxy_hold(&file->base);
	if (proxy->callbacks.replace_mapping)
		return map_with_token(file, task, mapping, memory, reason);
	error = proxy->callbacks.map(task, file->base.host_fd, mapping);
	if (error)
		rdmaproxy_munmap(&file->base);
	return error;
}

int rdmaproxy__handle_uverbs_mmap(struct rdmaproxy_file *base, void *task,
				  const struct rdmaproxy_mapping *mapping)
{
	struct uverbs_file *file = to_uverbs_file(base);
	struct rdmaproxy_mapping copy = *mapping;
	struct rdmaproxy_reason reason = { "" };
	struct driver_memory *memory = NULL;
	char request[LOG_LINE_SIZE];
	int error = rdmaproxy__enter_file(file) == UVERBS_OPEN
			    ? check_mapping(file, mapping, &reason)
			    : rdmaproxy__set_reason(&reason, -EIO, REASON_REVOKED);

	copy.file = base;
	copy.token = NULL;
	if (!error)
		error = find_memory(file, &copy, &memory, &reason);
	if (!error)
		error = create_mapping(file, task, &copy, memory, &reason);
	rdmaproxy__put_driver_memory(memory);
	rdmaproxy__leave_file(file, UNCOUNTED_CALL);
	snprintf(request, sizeof(request), "mmap(offset=%#" PRIx64 ", length=%" PRIu64 ")",
		 copy.offset, copy.length);
	return (int)rdmaproxy__log_result(base->proxy, base->name, request, error, reason.text);
}
