/* SPDX-License-Identifier: MIT */
/* rdmaproxy_snapshot_take(): selects the devices, and collects their directories and nodes. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "host/filesystem.h"
#include "snapshot/collector.h"

static const struct {
	const char *patterns;
	enum content_type content;
} device_files[] = {
	{ "board_id device fw_ver hca_type hw_rev node_guid node_type parent ports ports/* "
	  "ports/*/link_layer subsystem sys_image_guid",
	  CONTENT_FIXED },
	{ "hw_counters/* node_desc tc/*/traffic_class ports/*/cap_mask ports/*/*counters/* "
	  "ports/*/has_smi ports/*/lid* ports/*/pkeys/* ports/*/rate ports/*/sm_* ports/*/*state",
	  CONTENT_LIVE },
	{ "ports/*/gids/*", CONTENT_GID },
	{ "ports/*/gid_attrs/*/*", CONTENT_GID_ATTRIBUTE },
};

static const char node_files[] = "abi_version dev device ibdev subsystem uevent";

/* For each node in `nodes`, sets uverbs_node in the entry of `class` that its ibdev file names. */
static void match_nodes(struct collector *collector, struct tree_entry *class,
			const struct tree_entry *nodes)
{
	FOR_EACH_CHILD(node, nodes) {
		struct tree_entry *directory =
			rdmaproxy__load_path(collector, node->parent, node->name);
		const char *text = rdmaproxy__load_text(collector, directory, "ibdev");
		char name[VALUE_SIZE];
		struct tree_entry *link;

		snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, "\r\n"), text);
		link = rdmaproxy__find_child(class, name);
		if (link && !link->uverbs_node)
			link->uverbs_node = node;
	}
}

/* A captured tree may lack class/infiniband_verbs, so look under the device's function too. */
static void find_uverbs_node(struct collector *collector, struct tree_entry *class,
			     struct tree_entry *link)
{
	struct tree_entry *directory = rdmaproxy__load_path(collector, class, link->name);

	if (!link->uverbs_node)
		match_nodes(collector, class,
			    rdmaproxy__load_path(collector, directory, "device/infiniband_verbs"));
}

/* `link` is the node's entry in a class directory or under a device. */
static bool read_node(struct collector *collector, struct tree_entry *link,
		      struct snapshot_node *node)
{
	struct tree_entry *directory = rdmaproxy__load_path(collector, link->parent, link->name);
	unsigned int major, minor;

	if (strlen(link->name) >= sizeof(node->name) ||
	    sscanf(rdmaproxy__load_text(collector, directory, "dev"), "%4u:%7u", &major, &minor) !=
		    2 ||
	    sscanf(rdmaproxy__load_text(collector, directory, "abi_version"), "%9u", &node->abi) !=
		    1)
		return false;
	node->number = makedev(major, minor);
	snprintf(node->name, sizeof(node->name), "%s", link->name);
	return true;
}

/* The guest opens a device by its node's name, and the manifest lists it under that name. */
static bool has_unique_node_name(const struct rdmaproxy_snapshot *snapshot,
				 const struct snapshot_node *node)
{
	int length = 0;

	for (size_t i = 0; i < snapshot->device_count; i++)
		if (strcmp(snapshot->devices[i].node.name, node->name) == 0)
			return false;
	sscanf(node->name, "uverbs%*[0-9]%n", &length);
	return length > 0 && !node->name[length];
}

/* Fills in `device` without including anything. Returns why it is unusable, or NULL. */
static const char *examine_device(struct collector *collector, struct tree_entry *link,
				  struct snapshot_device *device)
{
	struct tree_entry *directory = rdmaproxy__load_path(collector, link->parent, link->name);
	const struct tree_entry *ports = rdmaproxy__find_child(directory, "ports");

	*device = (struct snapshot_device){ .directory = directory };
	if (!directory || !directory->parent || !S_ISDIR(directory->mode))
		return "its link in class/infiniband is dangling";
	if (directory->device)
		return "its directory belongs to another device";
	if (strlen(link->name) >= sizeof(device->name))
		return "its name is too long";
	find_uverbs_node(collector, link->parent, link);
	if (!link->uverbs_node)
		return "it has no uverbs node (is ib_uverbs loaded?)";
	if (!read_node(collector, link->uverbs_node, &device->node))
		return "its uverbs node has no valid dev or abi_version";
	if (!has_unique_node_name(collector->snapshot, &device->node))
		return "its uverbs node is not named uverbsN, or has another device's name";
	if (!ports || !S_ISDIR(ports->mode) ||
	    !rdmaproxy__load_path(collector, directory, "ports/1"))
		return "it has no port 1";
	if (!rdmaproxy__parse_guid(rdmaproxy__load_text(collector, directory, "node_guid"),
				   &device->node_guid))
		return "it has no valid node_guid";
	snprintf(device->name, sizeof(device->name), "%s", link->name);
	return NULL;
}

/* Includes `link` and its target, and makes both disappear with `device`. */
static struct tree_entry *include_device_directory(struct collector *collector,
						   struct tree_entry *link,
						   struct snapshot_device *device)
{
	struct tree_entry *directory =
		rdmaproxy__include_directory(collector, link->parent, link->name);

	if (directory)
		link->device = directory->device = device;
	return directory;
}

static void collect_device(struct collector *collector, struct tree_entry *link,
			   struct snapshot_device *device)
{
	struct tree_entry *directory = include_device_directory(collector, link, device);
	struct tree_entry *function;

	for (size_t i = 0; i < ARRAY_SIZE(device_files); i++)
		rdmaproxy__include_matches(collector, directory, device_files[i].patterns,
					   device_files[i].content);
	device->node_directory = include_device_directory(collector, link->uverbs_node, device);
	rdmaproxy__include_matches(collector, device->node_directory, node_files, CONTENT_FIXED);
	/* An empty live pattern keeps the directory open, for rdmaproxy__is_device_present(). */
	rdmaproxy__include_matches(collector, device->node_directory, "", CONTENT_LIVE);
	function = rdmaproxy__find_entry(directory, "device");
	rdmaproxy__collect_pci_ancestors(collector, function);
	rdmaproxy__collect_pci_siblings(collector, function);
	while (rdmaproxy__get_port_directory(device, device->port_count + 1))
		device->port_count++;
	collector->snapshot->device_count++;
}

static void append_reason(struct rdmaproxy_reason *list, const char *separator, const char *text)
{
	const size_t length = strlen(list->text);

	snprintf(list->text + length, sizeof(list->text) - length, "%s%s", length ? separator : "",
		 text);
}

static bool has_node(struct collector *collector, struct tree_entry *class, struct tree_entry *link,
		     const char *name)
{
	static const char directory[] = "/dev/infiniband/";

	if (strncmp(name, directory, strlen(directory)) == 0)
		name += strlen(directory);
	find_uverbs_node(collector, class, link);
	return link->uverbs_node && strcmp(link->uverbs_node->name, name) == 0;
}

/* Finds a device by its own name, its node's, or that of an interface on it, in that order. */
static struct tree_entry *find_device_link(struct collector *collector, struct tree_entry *class,
					   const char *name)
{
	struct tree_entry *found = rdmaproxy__find_child(class, name);

	if (found)
		return found;
	FOR_EACH_CHILD(link, class)
		if (has_node(collector, class, link, name))
			return link;
	FOR_EACH_CHILD(link, class) {
		if (!rdmaproxy__has_netdev(collector, link, name))
			continue;
		if (found)
			SET_ERROR(collector, -EINVAL,
				  "interface %s is on both %s and %s; name the RDMA device", name,
				  found->name, link->name);
		found = link;
	}
	return found;
}

static void collect_named_device(struct collector *collector, struct tree_entry *class,
				 const char *name)
{
	struct rdmaproxy_snapshot *snapshot = collector->snapshot;
	struct tree_entry *link = find_device_link(collector, class, name);
	struct rdmaproxy_reason names = { "" };

	if (!link) {
		FOR_EACH_CHILD(other, class)
			append_reason(&names, ", ", other->name);
		SET_ERROR(collector, -ENODEV, "no RDMA device \"%s\"; %s has %s", name,
			  collector->path, names.text[0] ? names.text : "none");
	} else if (!link->device) {
		struct snapshot_device *device = &snapshot->devices[snapshot->device_count];
		const char *cause = examine_device(collector, link, device);

		if (cause)
			SET_ERROR(collector, -ENODEV, "%s is unusable: %s", link->name, cause);
		else
			collect_device(collector, link, device);
	}
}

static void collect_usable_devices(struct collector *collector, struct tree_entry *class,
				   struct rdmaproxy_reason *skipped)
{
	const char *last_cause = NULL;

	FOR_EACH_CHILD(link, class) {
		struct rdmaproxy_snapshot *snapshot = collector->snapshot;
		struct snapshot_device *device = &snapshot->devices[snapshot->device_count];
		const char *cause = examine_device(collector, link, device);

		if (!cause) {
			collect_device(collector, link, device);
			continue;
		}
		append_reason(skipped, "; ", link->name);
		append_reason(skipped, cause == last_cause ? " likewise" : " is unusable: ",
			      cause == last_cause ? "" : cause);
		last_cause = cause;
	}
}

static void collect_devices(struct collector *collector, const char *const *names,
			    struct rdmaproxy_reason *skipped)
{
	struct rdmaproxy_snapshot *snapshot = collector->snapshot;
	struct tree_entry *class =
		rdmaproxy__load_path(collector, collector->root, "class/infiniband");
	struct tree_entry *nodes =
		rdmaproxy__load_path(collector, collector->root, "class/infiniband_verbs");
	struct tree_entry *cm;

	snapshot->devices =
		calloc(class && class->children ? class->size + 1 : 1, sizeof(*snapshot->devices));
	if (!snapshot->devices) {
		SET_ERROR(collector, -ENOMEM, OUT_OF_MEMORY);
		return;
	}
	match_nodes(collector, class, nodes);
	if (!names)
		collect_usable_devices(collector, class, skipped);
	for (; names && *names && !collector->error; names++)
		collect_named_device(collector, class, *names);
	if (snapshot->device_count == 0)
		return;
	rdmaproxy__include_matches(collector, nodes, "abi_version", CONTENT_FIXED);
	cm = rdmaproxy__find_child(rdmaproxy__load_path(collector, collector->root, "class/misc"),
				   "rdma_cm");
	if (cm && read_node(collector, cm, &snapshot->cm))
		rdmaproxy__include_matches(
			collector, rdmaproxy__include_directory(collector, cm->parent, cm->name),
			node_files, CONTENT_FIXED);
}

static void collect_snapshot(struct collector *collector,
			     const struct rdmaproxy_snapshot_config *config,
			     struct rdmaproxy_reason *skipped)
{
	struct rdmaproxy_snapshot *snapshot = collector->snapshot;
	const struct tree_entry *root = rdmaproxy__load_path(collector, collector->root, "");
	const bool is_saved = rdmaproxy__find_child(root, MANIFEST_NAME);

	collector->netns_path = config->network_namespace;
	collector->is_saved = is_saved;
	snapshot->is_live = collector->is_live = collector->is_live && !is_saved;
	/* Check the version first, because a later format may change everything else. */
	if (is_saved) {
		rdmaproxy__check_manifest_version(collector);
		rdmaproxy__check_saved_links(collector);
	} else if (!rdmaproxy__find_child(root, "class") &&
		   !rdmaproxy__find_child(root, "devices")) {
		SET_ERROR(collector, -EINVAL, "%s is neither a sysfs tree nor a saved snapshot",
			  collector->path);
	}
	collect_devices(collector, config->devices, skipped);
	for (const char *const *gpu = config->gpus; gpu && *gpu; gpu++)
		rdmaproxy__collect_gpu(collector, *gpu);
	for (const char *const *id = config->pci_ids; id && *id; id++)
		rdmaproxy__collect_pci_id(collector, *id);
	rdmaproxy__collect_numa_and_dmi(collector);
	if (collector->error)
		return;
	rdmaproxy__infer_device_attributes(collector);
	if (is_saved)
		rdmaproxy__load_manifest(collector, !config->gpus);
	else if (snapshot->device_count > 0 && collector->is_live)
		rdmaproxy__query_device_attributes(collector);
	for (size_t i = 0; i < snapshot->device_count; i++) {
		snapshot->devices[i].index = snapshot->devices[i].attributes[DEVICE_ATTR_INDEX];
		snapshot->devices[i].driver_id =
			snapshot->devices[i].attributes[DEVICE_ATTR_DRIVER_ID];
		rdmaproxy__collect_port_netdevs(collector, &snapshot->devices[i]);
	}
	for (size_t i = 0; i < snapshot->device_count; i++)
		rdmaproxy__collect_upper_netdevs(collector, &snapshot->devices[i]);
}

int rdmaproxy_snapshot_take(const struct rdmaproxy_snapshot_config *config,
			    struct rdmaproxy_snapshot **snapshot, struct rdmaproxy_reason *reason)
{
	struct rdmaproxy_snapshot_config config_copy;
	struct rdmaproxy_reason skipped = { "" };
	struct collector collector;

	*snapshot = NULL;
	if (rdmaproxy__copy_sized_struct(&config_copy, sizeof(config_copy), config,
					 offsetof(struct rdmaproxy_snapshot_config, pci_ids)) < 0)
		return rdmaproxy__set_reason(
			reason, -EINVAL,
			"config is NULL, or config->size is not valid; expected %zu",
			sizeof(config_copy));
	rdmaproxy__open_collector(&collector, config_copy.root ? config_copy.root : "/sys", reason);
	if (!collector.error)
		collect_snapshot(&collector, &config_copy, &skipped);
	rdmaproxy__close_collector(&collector);
	if (collector.error) {
		rdmaproxy_snapshot_free(collector.snapshot);
		return collector.error;
	}
	*snapshot = collector.snapshot;
	return rdmaproxy__set_reason(reason, 0, "%s", skipped.text);
}
