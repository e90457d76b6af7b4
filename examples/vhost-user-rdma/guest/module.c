// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The guest driver of vhost-user-rdma. It takes the place of ib_core, and forwards the RDMA system
 * calls of unmodified programs to the host. This file has the life cycle of the device.
 */
#include <linux/io.h>
#include <linux/module.h>
#include <linux/reboot.h>

#include "virtio_rdmaproxy.h"

enum {
	HELLO_TIMEOUT_SECONDS = 60,
	STATUS_CONNECTING = 1 /* any value that enum vrdma_status does not define */
};

/* The bound device. There is one /dev/infiniband, and a backend can grant many RDMA devices. */
static struct virtio_device *bound_device;

static void reprobe_device(struct work_struct *work);
static DECLARE_WORK(reprobe_work, reprobe_device);
static struct device *device_to_reprobe; /* holds a reference */

static void reprobe_device(struct work_struct *work)
{
	struct device *device = xchg(&device_to_reprobe, NULL);

	if (device && device_reprobe(device))
		dev_err(device, "cannot start a new session\n");
	put_device(device);
}

/* Programs then see what they see when an RDMA device is removed. It may be called again. */
static void end_session(struct vrdma_device *device)
{
	vrdma_detach_mappings(device);
	vrdma_stop_queues(device);
	mutex_lock(&device->publish_lock);
	vrdma_unpublish_sysfs(device);
	vrdma_unpublish_nodes(device);
	mutex_unlock(&device->publish_lock);
}

static void check_status(struct work_struct *work)
{
	struct vrdma_device *device = container_of(work, struct vrdma_device, status_work.work);
	const unsigned long deadline = READ_ONCE(device->hello_deadline);
	const u32 status = READ_ONCE(device->status);
	struct device *virtio = &device->virtio->dev;

	if (status == VRDMA_STATUS_STOPPED) {
		dev_warn(virtio, "the VM was paused, which destroyed its RDMA objects\n");
		end_session(device);
		put_device(xchg(&device_to_reprobe, get_device(virtio)));
		queue_work(system_long_wq, &reprobe_work);
	} else if (status == VRDMA_STATUS_EXITED || status == VRDMA_STATUS_DIED) {
		dev_err(virtio, "the backend has %s; removing the RDMA devices\n",
			status == VRDMA_STATUS_DIED ? "died" : "exited");
		end_session(device);
	} else if (deadline && time_after(jiffies, deadline)) {
		dev_err(virtio, "no answer in %d s; see the backend's log\n",
			HELLO_TIMEOUT_SECONDS);
		end_session(device);
	} else {
		queue_delayed_work(system_long_wq, &device->status_work, HZ);
	}
}

/* Any response brings the ids of the pins that the revocation has released. */
static void handle_removal(struct work_struct *work)
{
	struct vrdma_device *device = container_of(work, struct vrdma_device, removal_work);

	mutex_lock(&device->publish_lock);
	if (device->sysfs_root) {
		vrdma_prune_nodes(device);
		vrdma_prune_sysfs(device);
	}
	mutex_unlock(&device->publish_lock);
}

static int send_hello(struct vrdma_device *device)
{
	struct vrdma_call call;
	int error;

	vrdma_begin_call(&call, device, VRDMA_OP_HELLO, 0);
	call.request->arguments[0] = VRDMA_VERSION;
	call.request->arguments[1] = PAGE_SIZE;
	call.request->arguments[2] = virt_to_phys(&device->status);
	error = vrdma_run_call(&call);
	vrdma_end_call(&call);
	WRITE_ONCE(device->hello_deadline, 0);
	if (error == -EPROTO)
		dev_err(&device->virtio->dev,
			"the backend needs another protocol version than %d, or page size than "
			"%lu\n",
			VRDMA_VERSION, PAGE_SIZE);
	if (error == -EMEDIUMTYPE)
		dev_err(&device->virtio->dev,
			"guest RAM is hugetlb memory on the host; use a plain shared memfd\n");
	return error;
}

static int start_session(struct vrdma_device *device)
{
	int error = vrdma_register_netlink();

	if (error == -EBUSY)
		dev_err(&device->virtio->dev,
			"ib_core owns RDMA netlink: unload it, add 'install ib_core /bin/false' to "
			"/etc/modprobe.d, and reload this driver\n");
	if (error)
		return error;
	error = vrdma_start_queues(device);
	if (error) {
		dev_err(&device->virtio->dev, "cannot set up the queues; QEMU needs num_vqs=%d\n",
			VRDMA_QUEUE_COUNT);
		return error;
	}
	device->hello_deadline = (jiffies + HELLO_TIMEOUT_SECONDS * HZ) | 1;
	queue_delayed_work(system_long_wq, &device->status_work, HZ);
	error = send_hello(device);
	if (error)
		return error;

	mutex_lock(&device->publish_lock);
	error = vrdma_publish_nodes(device);
	if (!error)
		error = vrdma_publish_sysfs(device);
	mutex_unlock(&device->publish_lock);
	return error;
}

/* DMA must stop before kexec reuses the memory, and older kernels do not reset virtio devices. */
static int handle_reboot(struct notifier_block *notifier, unsigned long action, void *unused)
{
	struct vrdma_device *device = container_of(notifier, struct vrdma_device, reboot_notifier);

	cancel_delayed_work_sync(&device->status_work);
	vrdma_detach_mappings(device);
	vrdma_stop_queues(device);
	return NOTIFY_DONE;
}

static void remove_device(struct virtio_device *virtio)
{
	struct vrdma_device *device = virtio->priv;

	unregister_reboot_notifier(&device->reboot_notifier);
	cancel_delayed_work_sync(&device->status_work);
	end_session(device);
	cancel_work_sync(&device->removal_work);
	virtio->config->del_vqs(virtio);
	vrdma_put_device(device);
	smp_store_release(&bound_device, NULL);
}

/* This runs before feature negotiation ends, and writes nothing to a device that is not ours. */
static int validate_device(struct virtio_device *virtio)
{
	struct virtio_shm_region window;

	if (!__virtio_test_bit(virtio, VRDMA_FEATURE_BIT) ||
	    !virtio_get_shm_region(virtio, &window, VRDMA_WINDOW_ID))
		return -ENODEV;
	return 0;
}

static int probe_device(struct virtio_device *virtio)
{
	struct vrdma_device *device;
	int error;

	if (cmpxchg(&bound_device, NULL, virtio)) {
		dev_err(&virtio->dev,
			"one backend for each VM: give it several --device options\n");
		return -EBUSY;
	}
	device = vrdma_create_device(virtio);
	if (!device) {
		smp_store_release(&bound_device, NULL);
		return -ENOMEM;
	}
	virtio->priv = device;
	virtio_get_shm_region(virtio, &device->window, VRDMA_WINDOW_ID);
	device->status = STATUS_CONNECTING;
	INIT_DELAYED_WORK(&device->status_work, check_status);
	INIT_WORK(&device->removal_work, handle_removal);
	device->reboot_notifier.notifier_call = handle_reboot;
	register_reboot_notifier(&device->reboot_notifier);
	error = start_session(device);
	if (error)
		remove_device(virtio);
	return error;
}

static const struct virtio_device_id device_ids[] = { { VRDMA_DEVICE_ID, VIRTIO_DEV_ANY_ID }, {} };
static const unsigned int feature_bits[] = { VRDMA_FEATURE_BIT };

static struct virtio_driver vrdma_driver = {
	.driver.name = KBUILD_MODNAME,
	.driver.owner = THIS_MODULE,
	.id_table = device_ids,
	.feature_table = feature_bits,
	.feature_table_size = ARRAY_SIZE(feature_bits),
	.validate = validate_device,
	.probe = probe_device,
	.remove = remove_device,
};

static int __init init_driver(void)
{
	int error = vrdma_init_nodes(&vrdma_file_operations);

	BUILD_BUG_ON(IS_ENABLED(CONFIG_CPU_BIG_ENDIAN));
	if (error)
		return error;
	error = register_virtio_driver(&vrdma_driver);
	if (error)
		vrdma_exit_nodes();
	return error;
}

static void __exit exit_driver(void)
{
	unregister_virtio_driver(&vrdma_driver);
	flush_work(&reprobe_work);
	vrdma_unregister_netlink();
	vrdma_exit_nodes();
}

module_init(init_driver);
module_exit(exit_driver);
MODULE_DEVICE_TABLE(virtio, device_ids);
MODULE_DESCRIPTION("Forwards RDMA system calls to a vhost-user-rdma backend");
MODULE_LICENSE("Dual MIT/GPL");
