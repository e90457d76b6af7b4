/* SPDX-License-Identifier: MIT */
/*
 * If an MW or a DEVX object references an MR, REREG_MR cannot destroy it. The kernel then keeps the
 * old MR under a handle that it does not report, and still succeeds (rdma_assign_uobject()). We
 * cannot tell which pages such an untracked MR pins. So while one may exist, every REREG_MR defers
 * the release of the pins that it replaces, and of the charge for one MR.
 */
#include <stdlib.h>

#include "uverbs/message.h"

enum {
	MAX_LISTED_HANDLES = UINT16_MAX / sizeof(uint32_t) /* what one attribute holds */
};

/* Returns the number of MR handles that the host wrote to `handles`. */
static int64_t list_host_mrs(struct uverbs_file *file, uint32_t handles[MAX_LISTED_HANDLES])
{
	union ioctl_message message;
	uint32_t count = 0;
	int error;

	begin_message(&message, &file->base, UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES);
	append_attr(&message, UVERBS_ATTR_INFO_OBJECT_ID, sizeof(uint64_t), UVERBS_OBJECT_MR);
	append_output(&message, UVERBS_ATTR_INFO_TOTAL_HANDLES, &count, sizeof(count));
	append_output(&message, UVERBS_ATTR_INFO_HANDLES_LIST, handles,
		      MAX_LISTED_HANDLES * sizeof(*handles));
	error = send_message(&message, &file->base);
	return error ? error : (int64_t)count;
}

/* An MR that is being destroyed does not count, since its handle may already have been reused. */
static bool is_tracked(struct uverbs_file *file, uint32_t handle)
{
	struct object_slot *slot;
	bool is_live;

	if (rdmaproxy__lock_object(&file->table, &file->base, handle, UVERBS_OBJECT_MR,
				   OBJECT_LOCK_QUERY, &slot))
		return false;
	is_live = !rdmaproxy__get_slot_object(slot)->is_destroyed;
	rdmaproxy__unlock_object(slot, &file->base, OBJECT_LOCK_QUERY);
	return is_live;
}

/*
 * Returns 0 only if no untracked MR remains. An MR that another thread is creating or destroying is
 * taken for one. Unless `destroyed_count` is NULL, destroys and counts those that it finds.
 */
static int scan_untracked_mrs(struct uverbs_file *file, size_t *destroyed_count)
{
	uint32_t *handles = calloc(MAX_LISTED_HANDLES, sizeof(*handles));
	const int64_t count = handles ? list_host_mrs(file, handles) : -ENOMEM;
	int result = count >= MAX_LISTED_HANDLES ? -EBUSY : (int)MIN(count, 0);

	for (int64_t i = 0; i < MIN(count, MAX_LISTED_HANDLES); i++) {
		int error = -EBUSY;

		if (is_tracked(file, handles[i]))
			continue;
		if (destroyed_count &&
		    !(error = rdmaproxy__send_destroy(file, UVERBS_OBJECT_MR, handles[i],
						      &(uint64_t){ 0 })))
			++*destroyed_count;
		else
			result = error;
	}
	free(handles);
	return result;
}

int rdmaproxy__destroy_untracked_mrs(struct uverbs_file *file)
{
	size_t destroyed_count;
	int error;

	do {
		destroyed_count = 0;
		error = scan_untracked_mrs(file, &destroyed_count);
	} while (error && destroyed_count);
	return error;
}

void rdmaproxy__release_deferred_pins(struct rdmaproxy *proxy, struct deferred_pins deferred,
				      bool must_leak)
{
	while (deferred.mr_count--)
		rdmaproxy__uncharge_object(proxy, UVERBS_OBJECT_MR);
	if (must_leak)
		rdmaproxy__leak_ranges(proxy, deferred.pins);
	else
		rdmaproxy__unpin_ranges(proxy, deferred.pins);
}

/* The file's list has only what other threads added during the scan, so the walk is short. */
static void append_deferred_pins(struct uverbs_file *file, struct deferred_pins deferred)
{
	struct pinned_range **tail = &file->deferred.pins;

	pthread_mutex_lock(&file->base.lock);
	while (*tail)
		tail = &(*tail)->next;
	*tail = deferred.pins;
	file->deferred.mr_count += deferred.mr_count;
	pthread_mutex_unlock(&file->base.lock);
}

/* If INFO_HANDLES lists no untracked MR, releases the pins that earlier calls deferred. */
bool rdmaproxy__defer_replaced_pins(struct rdmaproxy_call *call)
{
	struct uverbs_file *file = to_uverbs_file(call->file);
	struct pinned_range *old_pins = call->target->pins;
	struct deferred_pins deferred;

	if (!file->has_mws && !(call->proxy->allow & RDMAPROXY_ALLOW_DEVX))
		return false;
	pthread_mutex_lock(&file->base.lock);
	deferred = file->deferred;
	file->deferred = (struct deferred_pins){ 0 };
	pthread_mutex_unlock(&file->base.lock);
	if (!scan_untracked_mrs(file, NULL)) {
		rdmaproxy__release_deferred_pins(call->proxy, deferred, false);
		return false;
	}
	deferred.mr_count++;
	if (old_pins && call->pins) {
		call->target->pins = NULL;
		old_pins->next = deferred.pins;
		deferred.pins = old_pins;
	}
	append_deferred_pins(file, deferred);
	return true;
}
