// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Merges the backend's sysfs tree into the guest's. Names are copied once, and every read is
 * forwarded. Directories that clients reach only through links go below `device->sysfs_root`.
 */
#include <linux/device.h>
#include <linux/kobject.h>
#include <linux/topology.h>

#include "virtio_rdmaproxy.h"

/* The guest's own directories, which gain entries. */
static const char *const shared_paths[] = { "bus",    "bus/pci",    "bus/pci/devices",
					    "class",  "class/misc", "class/pci_bus",
					    "devices" };

/* Below a shared directory, only directories with these prefixes keep their path. */
static const char *const public_prefixes[] = { "class/infiniband", "devices/pci" };

/* The guest's own interfaces, NUMA nodes and DMI data are the true ones. */
static const char *const skipped_paths[] = { "class/dmi",           "class/net",
					     "devices/system",      "devices/virtual/dmi",
					     "devices/virtual/net", "kernel" };

struct sysfs_node {
	struct list_head link; /* parents come before their children */
	struct vrdma_device *device;
	struct sysfs_node *parent;
	umode_t mode;
	bool is_shared, is_gone;
	bool is_created;         /* of a file or link */
	struct kobject *kobject; /* of a directory; NULL for the root */
	struct kobj_attribute attribute;
	const char *name, *target; /* both point into `path` */
	char path[];
};

static bool is_listed(const char *const *paths, size_t count, const char *path, bool is_prefix)
{
	for (size_t i = 0; i < count; i++)
		if (is_prefix ? strstarts(path, paths[i]) : !strcmp(path, paths[i]))
			return true;
	return false;
}

static s64 run_path_call(struct vrdma_call *call, const struct sysfs_node *node,
			 enum vrdma_opcode opcode, u64 position)
{
	int error;

	vrdma_begin_call(call, node->device, opcode, 0);
	call->request->arguments[0] = position;
	error = vrdma_set_request_data(call, node->path, strlen(node->path));
	return error ? error : vrdma_run_call(call);
}

/* The host's device numbers, NUMA nodes and CPUs mean nothing here. Returns 0 for other files. */
static ssize_t show_guest_value(const struct sysfs_node *node, char *text)
{
	const int numa_node = dev_to_node(node->device->virtio->dev.parent);
	const struct cpumask *cpus =
		numa_node == NUMA_NO_NODE ? cpu_online_mask : cpumask_of_node(numa_node);
	const dev_t number =
		strcmp(node->name, "dev") ? 0 : vrdma_get_node_number(node->parent->name);

	if (number)
		return sysfs_emit(text, "%u:%u\n", MAJOR(number), MINOR(number));
	if (!strcmp(node->name, "numa_node"))
		return sysfs_emit(text, "%d\n", numa_node);
	if (!strcmp(node->name, "local_cpus") || !strcmp(node->name, "cpuaffinity"))
		return sysfs_emit(text, "%*pb\n", cpumask_pr_args(cpus));
	if (!strcmp(node->name, "local_cpulist") || !strcmp(node->name, "cpulistaffinity"))
		return sysfs_emit(text, "%*pbl\n", cpumask_pr_args(cpus));
	return 0;
}

static ssize_t show_file(struct kobject *kobject, struct kobj_attribute *attribute, char *text)
{
	const struct sysfs_node *node = container_of(attribute, struct sysfs_node, attribute);
	ssize_t result = show_guest_value(node, text);
	struct vrdma_call call;

	if (result)
		return result;
	result = min_t(s64, run_path_call(&call, node, VRDMA_OP_SYSFS_READ, 0), PAGE_SIZE - 1);
	if (result > 0)
		memcpy(text, call.response + 1, result);
	vrdma_end_call(&call);
	return result;
}

/* Returns a reference to the kobject of a subdirectory or of a link's target, or NULL. */
static struct kobject *get_child_kobject(struct kobject *parent, const char *name)
{
	struct kernfs_node *entry = sysfs_get_dirent(parent->sd, name);
	struct kobject *child = NULL;

	if (entry && kernfs_type(entry) == KERNFS_LINK)
		child = kobject_get(entry->symlink.target_kn->priv);
	else if (entry && kernfs_type(entry) == KERNFS_DIR)
		child = kobject_get(entry->priv);
	sysfs_put(entry);
	return child;
}

/* The kernel exports no kobject for /sys/bus or /sys/class, but each device links into one. */
static struct kobject *get_shared_kobject(const struct sysfs_node *node)
{
	struct vrdma_device *device = node->device;
	struct kobject *subsystem, *kobject;

	if (node->parent->kobject)
		return get_child_kobject(node->parent->kobject, node->name);
	if (!strcmp(node->name, "devices"))
		return kobject_get(&device->sysfs_root->kobj.kset->kobj);
	subsystem = get_child_kobject(strcmp(node->name, "bus") ? &device->sysfs_root->kobj
								: &device->virtio->dev.kobj,
				      "subsystem");
	kobject = subsystem ? kobject_get(subsystem->parent) : NULL;
	kobject_put(subsystem);
	return kobject;
}

/* sysfs would log a stack trace for a duplicate name. */
static bool has_collision(const struct sysfs_node *node, struct kobject *parent)
{
	struct kernfs_node *entry = sysfs_get_dirent(parent->sd, node->name);

	if (entry)
		dev_warn(&node->device->virtio->dev, "the host's /sys/%s is left out: it exists\n",
			 node->path);
	sysfs_put(entry);
	return entry != NULL;
}

/* Leaves `node->kobject` NULL if the directory is to be left out. */
static int create_directory(struct sysfs_node *node)
{
	struct kobject *parent = node->parent->kobject;

	node->is_shared = is_listed(shared_paths, ARRAY_SIZE(shared_paths), node->path, false);
	if (node->is_shared) {
		node->kobject = get_shared_kobject(node);
		return 0;
	}
	if (node->parent->is_shared &&
	    !is_listed(public_prefixes, ARRAY_SIZE(public_prefixes), node->path, true))
		parent = &node->device->sysfs_root->kobj;
	if (has_collision(node, parent))
		return 0;
	node->kobject = kobject_create_and_add(node->name, parent);
	return node->kobject ? 0 : -ENOMEM;
}

static int create_file(struct sysfs_node *node)
{
	int error;

	node->attribute = (struct kobj_attribute){ .attr = { .name = node->name, .mode = 0444 },
						   .show = show_file };
	sysfs_attr_init(&node->attribute.attr);
	error = sysfs_create_file(node->parent->kobject, &node->attribute.attr);
	node->is_created = !error;
	return error;
}

static struct sysfs_node *allocate_node(struct vrdma_device *device, struct sysfs_node *parent,
					const char *name, const char *target)
{
	const char *directory = parent ? parent->path : "";
	const size_t path_size = strlen(directory) + !!*directory + strlen(name) + 1;
	struct sysfs_node *node =
		kzalloc(struct_size(node, path, path_size + strlen(target) + 1), GFP_KERNEL);

	if (!node)
		return NULL;
	node->device = device;
	node->parent = parent;
	snprintf(node->path, path_size, "%s%s%s", directory, *directory ? "/" : "", name);
	node->name = kbasename(node->path);
	node->target = memcpy(node->path + path_size, target, strlen(target));
	return node;
}

static int add_entry(struct sysfs_node *parent, const struct vrdma_sysfs_entry *entry)
{
	const char *name = (const char *)(entry + 1);
	struct vrdma_device *device = parent->device;
	struct sysfs_node *node;
	int error = 0;

	/* With a uevent file, udev would load the host device's driver, and with it ib_core. */
	if (S_ISREG(entry->mode) && (parent->is_shared || !strcmp(name, "uevent")))
		return 0;
	node = allocate_node(device, parent, name,
			     entry->target_size ? name + entry->name_size : "");
	if (!node)
		return -ENOMEM;
	node->mode = entry->mode;
	if (!S_ISDIR(node->mode)) {
		list_add_tail(&node->link, &device->sysfs_leaves);
		return S_ISREG(node->mode) ? create_file(node) : 0;
	}
	if (!is_listed(skipped_paths, ARRAY_SIZE(skipped_paths), node->path, false))
		error = create_directory(node);
	if (node->kobject)
		list_add_tail(&node->link, &device->sysfs_directories);
	else
		kfree(node);
	return error;
}

static int populate_directory(struct sysfs_node *directory)
{
	u64 position = 0;
	int error;

	do {
		struct vrdma_call call;

		error = run_path_call(&call, directory, VRDMA_OP_SYSFS_LIST, position);
		for (size_t offset = 0; !error && offset < call.response->data_length;) {
			const struct vrdma_sysfs_entry *entry =
				(void *)(call.response + 1) + offset;

			error = add_entry(directory, entry);
			offset +=
				VRDMA_ALIGN(sizeof(*entry) + entry->name_size + entry->target_size);
		}
		position = error ? 0 : call.response->value;
		vrdma_end_call(&call);
	} while (position);
	return error == -ENOENT ? 0 : error; /* its device has just been revoked */
}

static struct sysfs_node *find_directory(struct sysfs_node *parent, const char *name, size_t length)
{
	struct sysfs_node *node;

	if (length == 2 && !memcmp(name, "..", 2))
		return parent->parent;
	list_for_each_entry(node, &parent->device->sysfs_directories, link)
		if (node->parent == parent && !strncmp(node->name, name, length) &&
		    !node->name[length])
			return node;
	return NULL;
}

/* A link to a directory that was left out is left out too. */
static int create_link(struct sysfs_node *node)
{
	struct sysfs_node *target = *node->target ? node->parent : NULL;
	struct kobject *parent = node->parent->kobject;
	int error;

	for (const char *rest = node->target; target && *rest; rest += strspn(rest, "/")) {
		const size_t length = strcspn(rest, "/");

		target = find_directory(target, rest, length);
		rest += length;
	}
	if (!parent || !target || !target->kobject || has_collision(node, parent))
		return 0;
	error = sysfs_create_link(parent, target->kobject, node->name);
	node->is_created = !error;
	return error;
}

int vrdma_publish_sysfs(struct vrdma_device *device)
{
	struct sysfs_node *node = allocate_node(device, NULL, "", "");
	int error = 0;

	if (!node)
		return -ENOMEM;
	node->mode = S_IFDIR;
	node->is_shared = true;
	list_add(&node->link, &device->sysfs_directories);

	/* The list grows as it is walked, so this is a breadth-first traversal. */
	list_for_each_entry(node, &device->sysfs_directories, link)
		if (!error)
			error = populate_directory(node);
	list_for_each_entry(node, &device->sysfs_leaves, link)
		if (!error && S_ISLNK(node->mode))
			error = create_link(node);
	return error;
}

static void remove_gone_nodes(struct vrdma_device *device)
{
	struct sysfs_node *node, *next;

	list_for_each_entry_safe(node, next, &device->sysfs_leaves, link) {
		if (!node->is_gone && !node->parent->is_gone)
			continue;
		if (node->is_created && S_ISLNK(node->mode))
			sysfs_remove_link(node->parent->kobject, node->name);
		else if (node->is_created)
			sysfs_remove_file(node->parent->kobject, &node->attribute.attr);
		list_del(&node->link);
		kfree(node);
	}
	list_for_each_entry_safe_reverse(node, next, &device->sysfs_directories, link) {
		if (!node->is_gone)
			continue;
		if (!node->is_shared)
			kobject_del(node->kobject);
		kobject_put(node->kobject);
		list_del(&node->link);
		kfree(node);
	}
}

static void mark_if_gone(struct sysfs_node *node)
{
	struct vrdma_call call;

	node->is_gone = node->parent && node->parent->is_gone;
	if (node->is_gone || S_ISREG(node->mode))
		return;
	node->is_gone = run_path_call(&call, node, VRDMA_OP_SYSFS_READ, 0) == -ENOENT;
	vrdma_end_call(&call);
}

void vrdma_prune_sysfs(struct vrdma_device *device)
{
	struct sysfs_node *node;

	list_for_each_entry(node, &device->sysfs_directories, link)
		mark_if_gone(node);
	list_for_each_entry(node, &device->sysfs_leaves, link)
		mark_if_gone(node);
	remove_gone_nodes(device);
}

void vrdma_unpublish_sysfs(struct vrdma_device *device)
{
	struct sysfs_node *node;

	list_for_each_entry(node, &device->sysfs_directories, link)
		node->is_gone = true;
	remove_gone_nodes(device);
}
