/* SPDX-License-Identifier: MIT */
/* Creates the snapshot and the instance that the common options describe. */
#include "proxy_setup.h"

#include "grant_checks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <rdmaproxy/plugins.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Noreturn void exit_with_device_list(const struct rdmaproxy_snapshot *snapshot,
					    const struct rdmaproxy_reason *unusable_reason)
{
	struct rdmaproxy_device_info device;
	size_t count = 0;

	fprintf(stderr, "%s: choose a --device:", program_name);
	while (rdmaproxy_snapshot_device(snapshot, count++, &device) == 0)
		fprintf(stderr, " %s,", device.name);
	fputs(count > 1 ? " or none\n" : " none, as there is no RDMA device here\n", stderr);
	if (unusable_reason->text[0])
		log_message("%s", unusable_reason->text);
	log_fatal("try --help");
}

/* config.network_namespace is not enough: rdma_cm resolves addresses in its caller's namespace. */
static void enter_network_namespace(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || setns(fd, CLONE_NEWNET) < 0)
		log_fatal("--netns %s: %s", path,
			  errno == EINVAL  ? "not a network namespace file"
			  : errno == EPERM ? "entering it needs CAP_SYS_ADMIN"
					   : describe_error(errno));
	close(fd);
}

int mount_namespace_sysfs(void)
{
	int context = (int)syscall(SYS_fsopen, "sysfs", FSOPEN_CLOEXEC), fd = -1;

	if (context < 0)
		return -1;
	if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
		fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
	int error = errno;
	close(context);
	errno = error;
	return fd;
}

/* Exits with `reason`, in which `temporary_path`, unless it is empty, stands for the sysfs. */
static _Noreturn void exit_with_reason(const char *reason, const char *temporary_path)
{
	const char *match = *temporary_path ? strstr(reason, temporary_path) : NULL;

	if (!match)
		log_fatal("%s", reason);
	log_fatal("%.*sthe namespace's /sys%s", (int)(match - reason), reason,
		  match + strlen(temporary_path));
}

struct rdmaproxy_snapshot *create_snapshot(const struct proxy_options *options)
{
	/* libmlx5 looks up the data direct PCI function in /sys. */
	static const char *const data_direct_ids[] = { "15b3:2100", NULL };
	struct rdmaproxy_snapshot_config config = {
		.size = sizeof(config),
		.root = options->sysfs,
		.devices = options->all_devices ? NULL : options->devices.items,
		.gpus = options->gpus.items,
		.pci_ids = options->allow & RDMAPROXY_ALLOW_DATA_DIRECT ? data_direct_ids : NULL,
	};
	struct rdmaproxy_reason reason = { "" };
	struct rdmaproxy_snapshot *snapshot;
	struct rdmaproxy_device_info device;
	char sysfs_path[32] = "";
	int sysfs_fd = -1;

	if (options->netns)
		enter_network_namespace(options->netns);
	if (options->netns && !config.root) {
		sysfs_fd = check_or_exit(mount_namespace_sysfs(), "mount sysfs for --netns");
		snprintf(sysfs_path, sizeof(sysfs_path), "/proc/self/fd/%d", sysfs_fd);
		config.root = sysfs_path;
	}
	if (rdmaproxy_snapshot_take(&config, &snapshot, &reason) < 0)
		exit_with_reason(reason.text, sysfs_path);
	if (sysfs_fd >= 0)
		close(sysfs_fd);
	if (!options->devices.items ||
	    (options->all_devices && rdmaproxy_snapshot_device(snapshot, 0, &device) < 0))
		exit_with_device_list(snapshot, &reason);
	if (options->all_devices && reason.text[0])
		log_message("%s", reason.text);
	if (options->save_snapshot &&
	    rdmaproxy_snapshot_save(snapshot, options->save_snapshot, &reason) < 0)
		log_fatal("%s", reason.text);
	return snapshot;
}

struct rdmaproxy *create_proxy(const struct proxy_options *options, struct rdmaproxy_config *config)
{
	struct rdmaproxy_reason reason;
	struct rdmaproxy *proxy;

	config->size = sizeof(*config);
	config->drivers = rdmaproxy_all_drivers;
	config->allow = options->allow;
	config->log_level = options->trace ? RDMAPROXY_LOG_TRACE : RDMAPROXY_LOG_REFUSAL;
	config->addresses = options->addresses.items;
	config->peers = options->peers.items;
	memcpy(config->limits, options->limits, sizeof(options->limits));
	if (rdmaproxy_create(config, &proxy, &reason) < 0)
		log_fatal("%s", reason.text);
	if (!options->sysfs)
		check_device_nodes(config->snapshot);
	check_addresses(proxy, config->snapshot, &options->addresses);
	return proxy;
}

static int (*revoke_handler)(void *opaque, const char *name);
static void *revoke_opaque;

void set_revoke_handler(int (*handler)(void *opaque, const char *name), void *opaque)
{
	revoke_handler = handler;
	revoke_opaque = opaque;
}

int revoke_device(struct rdmaproxy *proxy, const char *name)
{
	return revoke_handler ? revoke_handler(revoke_opaque, name) : rdmaproxy_revoke(proxy, name);
}

void revoke_all_devices(struct rdmaproxy *proxy, const struct rdmaproxy_snapshot *snapshot)
{
	struct rdmaproxy_device_info device;

	for (size_t i = 0; rdmaproxy_snapshot_device(snapshot, i, &device) == 0; i++)
		if (revoke_device(proxy, device.name) == 0)
			log_message("revoked %s", device.name);
}
