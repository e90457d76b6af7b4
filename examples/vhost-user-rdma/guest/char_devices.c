// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The nodes of /dev/infiniband. Their numbers are the guest's own: the host's may be in use. */
#include <linux/device.h>
#include <linux/module.h>

#include "virtio_rdmaproxy.h"

static struct class *node_class;
static int node_major;

static DEFINE_SPINLOCK(published_lock); /* guards the next two */
static struct vrdma_device *published_device;
static char node_names[VRDMA_MAX_NODES][VRDMA_NODE_NAME_SIZE]; /* by minor; empty if unused */

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0)
static char *get_node_path(const struct device *node, umode_t *mode)
#else
static char *get_node_path(struct device *node, umode_t *mode)
#endif
{
	if (mode)
		*mode = 0666;
	return kasprintf(GFP_KERNEL, "infiniband/%s", dev_name(node));
}

int vrdma_init_nodes(const struct file_operations *operations)
{
	node_major = __register_chrdev(0, 0, VRDMA_MAX_NODES, KBUILD_MODNAME, operations);
	if (node_major < 0)
		return node_major;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 4, 0)
	node_class = class_create(KBUILD_MODNAME);
#else
	node_class = class_create(THIS_MODULE, KBUILD_MODNAME);
#endif
	if (IS_ERR(node_class)) {
		__unregister_chrdev(node_major, 0, VRDMA_MAX_NODES, KBUILD_MODNAME);
		return PTR_ERR(node_class);
	}
	node_class->devnode = get_node_path;
	return 0;
}

void vrdma_exit_nodes(void)
{
	class_destroy(node_class);
	__unregister_chrdev(node_major, 0, VRDMA_MAX_NODES, KBUILD_MODNAME);
}

struct vrdma_device *vrdma_get_published_device(void)
{
	struct vrdma_device *device;

	spin_lock(&published_lock);
	device = published_device;
	if (device)
		kref_get(&device->references);
	spin_unlock(&published_lock);
	return device;
}

dev_t vrdma_get_node_number(const char *name)
{
	dev_t number = 0;

	spin_lock(&published_lock);
	for (unsigned int minor = 0; *name && !number && minor < VRDMA_MAX_NODES; minor++)
		if (!strcmp(node_names[minor], name))
			number = MKDEV(node_major, minor);
	spin_unlock(&published_lock);
	return number;
}

size_t vrdma_get_node_name(dev_t number, char name[VRDMA_NODE_NAME_SIZE])
{
	spin_lock(&published_lock);
	memcpy(name, node_names[MINOR(number)], VRDMA_NODE_NAME_SIZE);
	spin_unlock(&published_lock);
	return strlen(name);
}

static void set_node_name(unsigned int minor, const char *name)
{
	spin_lock(&published_lock);
	strscpy(node_names[minor], name, VRDMA_NODE_NAME_SIZE);
	spin_unlock(&published_lock);
}

static int fetch_node_name(struct vrdma_device *device, unsigned int index,
			   char name[VRDMA_NODE_NAME_SIZE])
{
	struct vrdma_call call;
	int error;

	vrdma_begin_call(&call, device, VRDMA_OP_GET_NODE, 0);
	call.request->arguments[0] = index;
	error = vrdma_run_call(&call);
	if (!error)
		snprintf(name, VRDMA_NODE_NAME_SIZE, "%.*s", (int)call.response->data_length,
			 (const char *)(call.response + 1));
	vrdma_end_call(&call);
	return error;
}

static ssize_t round_trips_show(struct device *root, struct device_attribute *attribute, char *text)
{
	const struct vrdma_device *device = dev_get_drvdata(root);

	return sysfs_emit(text, "%llu\n", READ_ONCE(device->round_trip_count));
}

static DEVICE_ATTR_RO(round_trips);
static struct attribute *root_attrs[] = { &dev_attr_round_trips.attr, NULL };
ATTRIBUTE_GROUPS(root);

int vrdma_publish_nodes(struct vrdma_device *device)
{
	struct device *node =
		device_create_with_groups(node_class, NULL, 0, device, root_groups, "host");
	char name[VRDMA_NODE_NAME_SIZE];
	int error = 0;

	if (IS_ERR(node))
		return PTR_ERR(node);
	device->sysfs_root = node;
	spin_lock(&published_lock);
	published_device = device;
	spin_unlock(&published_lock);

	for (unsigned int minor = 0; minor < VRDMA_MAX_NODES; minor++) {
		error = fetch_node_name(device, minor, name);
		if (error)
			break;
		set_node_name(minor, name);
		node = device_create(node_class, NULL, MKDEV(node_major, minor), NULL, "%s", name);
		if (IS_ERR(node))
			return PTR_ERR(node);
	}
	return error == -ENOENT ? 0 : error;
}

static void remove_nodes(const unsigned long *kept_minors)
{
	for (unsigned int minor = 0; minor < VRDMA_MAX_NODES; minor++) {
		if (!node_names[minor][0] || test_bit(minor, kept_minors))
			continue;
		set_node_name(minor, "");
		device_destroy(node_class, MKDEV(node_major, minor));
	}
}

void vrdma_prune_nodes(struct vrdma_device *device)
{
	DECLARE_BITMAP(kept_minors, VRDMA_MAX_NODES) = { 0 };
	char name[VRDMA_NODE_NAME_SIZE];

	for (unsigned int index = 0; !fetch_node_name(device, index, name); index++) {
		const dev_t number = vrdma_get_node_number(name);

		if (number)
			__set_bit(MINOR(number), kept_minors);
	}
	remove_nodes(kept_minors);
}

void vrdma_unpublish_nodes(struct vrdma_device *device)
{
	DECLARE_BITMAP(kept_minors, VRDMA_MAX_NODES) = { 0 };

	if (!device->sysfs_root)
		return;
	remove_nodes(kept_minors);
	spin_lock(&published_lock);
	published_device = NULL;
	spin_unlock(&published_lock);
	device_unregister(device->sysfs_root);
	device->sysfs_root = NULL;
}
