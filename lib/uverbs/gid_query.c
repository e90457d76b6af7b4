/* SPDX-License-Identifier: MIT */
/* GID table queries. An entry that the guest may not use looks empty; none is renumbered. */
#include <inttypes.h>
#include <stdlib.h>

#include "core/gid.h"
#include "uverbs/message.h"
#include "uverbs/spec.h"

enum {
	MAX_TABLE_ENTRIES = UINT16_MAX / sizeof(struct ib_uverbs_gid_entry) /* in one attribute */
};

/* A list_gids_fn whose `source` is a uverbs file. */
static int list_host_gids(void *source, struct ib_uverbs_gid_entry **entries)
{
	const struct rdmaproxy_file *file = source;
	union ioctl_message message;
	uint64_t count = 0;
	int error;

	*entries = calloc(MAX_TABLE_ENTRIES, sizeof(**entries));
	if (!*entries)
		return -ENOMEM;
	begin_message(&message, file, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE);
	append_attr(&message, UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, sizeof(uint64_t),
		    sizeof(**entries));
	append_output(&message, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, *entries,
		      MAX_TABLE_ENTRIES * sizeof(**entries));
	append_output(&message, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, &count,
		      sizeof(count));
	error = send_message(&message, file);
	return error ? error : (int)MIN(count, MAX_TABLE_ENTRIES);
}

int rdmaproxy__query_host_gid(const struct rdmaproxy_file *file, uint32_t port, uint32_t index,
			      struct ib_uverbs_gid_entry *entry)
{
	union ioctl_message message;

	*entry = (struct ib_uverbs_gid_entry){ 0 };
	begin_message(&message, file, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY);
	append_attr(&message, UVERBS_ATTR_QUERY_GID_ENTRY_PORT, sizeof(uint64_t), port);
	append_attr(&message, UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, sizeof(uint64_t), index);
	append_attr(&message, UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, sizeof(uint32_t), 0);
	append_output(&message, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, entry, sizeof(*entry));
	return send_message(&message, file);
}

int rdmaproxy__check_host_gid(struct rdmaproxy_file *file, const struct ib_uverbs_gid_entry *entry)
{
	return rdmaproxy__check_gid_entry(file->proxy, file->device, entry, list_host_gids, file);
}

static void filter_gid_entry(struct rdmaproxy_call *call)
{
	call->override_errno = rdmaproxy__check_host_gid(
		call->file,
		rdmaproxy_call_attr(call, UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, &(size_t){ 0 }));
}

/* The host's table may be larger than the guest's buffer, so the library queries it whole. */
static int forward_gid_table(struct rdmaproxy_call *call)
{
	const uint64_t entry_size = rdmaproxy__get_param(call, RDMAPROXY_PARAM_LENGTH);
	struct arg *table = rdmaproxy__find_arg(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
	struct arg *total = rdmaproxy__find_arg(call, UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES);
	struct ib_uverbs_gid_entry *entries = NULL;
	int count;

	if (!entry_size || !table->length || table->length % entry_size)
		return rdmaproxy__refuse_field(call, table->spec->name, -EINVAL,
					       "length %u is not a multiple of ENTRY_SIZE %" PRIu64,
					       table->length, entry_size);
	count = list_host_gids(call->file, &entries);
	if (count >= 0)
		count = rdmaproxy__filter_gid_table(call->proxy, call->file->device, entries,
						    count);
	if (count > (int64_t)(table->length / entry_size))
		count = -EINVAL;
	for (int i = 0; i < count; i++) {
		memset(table->bytes + i * entry_size, 0, entry_size);
		memcpy(table->bytes + i * entry_size, &entries[i],
		       MIN(entry_size, sizeof(*entries)));
	}
	free(entries);
	store_integer(total->bytes, sizeof(uint64_t), count);
	table->is_written = total->is_written = count >= 0;
	return MIN(count, 0);
}

/* clang-format off */
const struct rdmaproxy_method rdmaproxy__gid_specs[] = {
	{ "QUERY_GID_TABLE", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE,
	  .forward = forward_gid_table,
	  .attrs = RDMAPROXY_ATTRS(
		RDMAPROXY_IN("ENTRY_SIZE", UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE,
			     RDMAPROXY_REQUIRED, 8, RDMAPROXY_VALUE,
			     .param = RDMAPROXY_PARAM_LENGTH),
		RDMAPROXY_FLAGS_IN("FLAGS", UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0, 0,
				   RDMAPROXY_PARAM_NONE),
		RDMAPROXY_BUFFER("RESP_ENTRIES", UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES,
				 RDMAPROXY_ATTR_OUT, RDMAPROXY_REQUIRED, 0, RDMAPROXY_ANY_SIZE),
		OPAQUE_OUT("RESP_NUM_ENTRIES", UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, 8)) },
	{ "QUERY_GID_ENTRY", UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY,
	  .done = filter_gid_entry,
	  .attrs = RDMAPROXY_ATTRS(
		RDMAPROXY_IN("PORT", UVERBS_ATTR_QUERY_GID_ENTRY_PORT, RDMAPROXY_REQUIRED, 8,
			     RDMAPROXY_VALUE),
		RDMAPROXY_IN("GID_INDEX", UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, RDMAPROXY_REQUIRED,
			     8, RDMAPROXY_VALUE),
		RDMAPROXY_FLAGS_IN("FLAGS", UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, RDMAPROXY_REQUIRED,
				   0, RDMAPROXY_PARAM_NONE),
		RDMAPROXY_BUFFER("RESP_ENTRY", UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY,
				 RDMAPROXY_ATTR_OUT, RDMAPROXY_REQUIRED | RDMAPROXY_EXTENSIBLE,
				 sizeof(struct ib_uverbs_gid_entry),
				 sizeof(struct ib_uverbs_gid_entry))) },
	{ .name = NULL },
};
/* clang-format on */
