/* SPDX-License-Identifier: MIT */
/*
 * Destroys a file's objects on the host. Closing the descriptor is not enough, since any mapping
 * keeps them alive. So each object is destroyed explicitly, and only then are its pages unpinned.
 */
#include "uverbs/uverbs.h"

enum {
	MAX_PASSES_WITHOUT_PROGRESS = 2
};

struct teardown_pass {
	uint64_t remaining_count;
	bool has_failed; /* with an error other than EIO, which means that the device is removed */
};

/* Destroys the object that a RDMAPROXY_KEY_OWNER field tied to `owner`, if it still exists. */
static int destroy_dependent(struct uverbs_file *file, const struct object *owner)
{
	struct object_slot *slot;
	struct object *dependent;
	int error = rdmaproxy__lock_in_file_by_alternate_id(
		&file->base, owner->dependent_type, owner->handle, OBJECT_LOCK_DESTROY, &slot);

	if (error)
		return error == -EBUSY ? error : 0;
	dependent = rdmaproxy__get_slot_object(slot);
	error = rdmaproxy__send_destroy(file, dependent->type, dependent->handle, &(uint64_t){ 0 });
	if (error) {
		rdmaproxy__unlock_object(slot, &file->base, OBJECT_LOCK_DESTROY);
		return error;
	}
	rdmaproxy__remove_object(slot, dependent);
	rdmaproxy__free_object(file->base.proxy, dependent);
	return 0;
}

int rdmaproxy__prepare_destroy(struct uverbs_file *file, const struct object *object)
{
	const struct rdmaproxy_driver *driver = &file->base.device->driver;
	int error = object->dependent_type ? destroy_dependent(file, object) : 0;

	if (!error && driver->prepare_destroy)
		error = driver->prepare_destroy(&file->base, object->type, object->handle,
						object->driver_data);

	/* A removed device has released everything, and its handles can still be destroyed. */
	return error == -EIO ? 0 : error;
}

static void count_failure(struct teardown_pass *pass, int error)
{
	pass->remaining_count++;
	pass->has_failed |= error != -EIO;
}

static void mark_destroyed(struct uverbs_file *file, struct object *object)
{
	object->is_destroyed = true;
	rdmaproxy__release_object_resources(file->base.proxy, object);
}

static void destroy_object(struct uverbs_file *file, uint32_t handle, struct teardown_pass *pass)
{
	struct object *object = rdmaproxy__peek_object(&file->table, handle);
	struct object_slot *slot;
	uint64_t event_counts = 0;
	int error;

	if (!object || object->is_destroyed)
		return;
	if (rdmaproxy__lock_object(&file->table, &file->base, handle, object->type,
				   OBJECT_LOCK_DESTROY, &slot)) {
		pass->remaining_count++;
		return;
	}
	rdmaproxy__detach_all_groups(file, object);
	error = rdmaproxy__prepare_destroy(file, object);
	if (!error)
		error = rdmaproxy__send_destroy(file, object->type, handle, &event_counts);
	object->size = event_counts;
	if (error)
		count_failure(pass, error);
	else
		mark_destroyed(file, object);
	rdmaproxy__unlock_object(slot, &file->base, OBJECT_LOCK_DESTROY);
}

/*
 * Children tend to have higher handles, so each pass runs downward. Several passes may be needed,
 * since only the host knows some dependencies. Returns the last pass.
 */
static struct teardown_pass destroy_all_objects(struct uverbs_file *file)
{
	struct teardown_pass pass = { .remaining_count = UINT64_MAX };
	unsigned int stalled_passes = 0;

	while (pass.remaining_count && stalled_passes < MAX_PASSES_WITHOUT_PROGRESS) {
		const uint64_t previous_count = pass.remaining_count;
		int error;

		pass = (struct teardown_pass){ 0 };
		for (uint64_t handle = rdmaproxy__get_handle_limit(&file->table); handle--;)
			destroy_object(file, handle, &pass);
		if (file->deferred.mr_count && (error = rdmaproxy__destroy_untracked_mrs(file)))
			count_failure(&pass, error);
		stalled_passes = pass.remaining_count < previous_count ? 0 : stalled_passes + 1;
	}
	return pass;
}

void rdmaproxy__teardown_file(struct uverbs_file *file)
{
	struct rdmaproxy *proxy = file->base.proxy;
	const struct teardown_pass last_pass = destroy_all_objects(file);
	uint64_t handle = last_pass.remaining_count ? rdmaproxy__get_handle_limit(&file->table) : 0;

	/* By the time that close() returns, a removed device has destroyed what gave EIO. */
	rdmaproxy__host_close(file->base.host_fd);
	file->base.host_fd = -1;

	while (handle--) {
		struct object *object = rdmaproxy__peek_object(&file->table, handle);

		if (!object || object->is_destroyed)
			continue;
		if (last_pass.has_failed) {
			rdmaproxy__leak_ranges(proxy, object->pins);
			object->pins = NULL;
		}
		object->size = 0;
		mark_destroyed(file, object);
	}
	rdmaproxy__release_deferred_pins(proxy, file->deferred, last_pass.has_failed);
	file->deferred = (struct deferred_pins){ 0 };
}
