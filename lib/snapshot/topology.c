/* SPDX-License-Identifier: MIT */
/* Collects the devices' topology: PCI functions and buses, NUMA nodes and DMI ids. */
#include <stdio.h>
#include <stdlib.h>

#include "snapshot/collector.h"

#define PCI_ADDRESS "%04x:%02x:%02x.%x"

static const char function_files[] =
	"class config current_link_* device driver iommu_group irq label local_cpu* max_link_* "
	"modalias numa_node resource revision subsystem* uevent vendor";
static const char bus_files[] = "cpuaffinity cpulistaffinity device subsystem";
static const char numa_files[] = "has_* online possible node*/cpulist node*/cpumap node*/distance";
static const char dmi_files[] = "board_asset_tag board_name board_vendor product_name sys_vendor";

struct pci_address {
	unsigned int domain, bus, slot, function;
};

/* Accepts the forms of sysfs, lspci ("3b:00.0") and nvidia-smi ("00000000:3B:00.0"). */
static bool parse_pci_address(const char *text, struct pci_address *pci)
{
	char extra;

	if (sscanf(text, "%8x:%2x:%2x.%1x %c", &pci->domain, &pci->bus, &pci->slot, &pci->function,
		   &extra) == 4)
		return true;
	pci->domain = 0;
	return sscanf(text, "%2x:%2x.%1x %c", &pci->bus, &pci->slot, &pci->function, &extra) == 3;
}

static struct tree_entry *include_child(struct collector *collector, const char *directory,
					const char *name)
{
	struct tree_entry *parent = rdmaproxy__load_path(collector, collector->root, directory);

	return rdmaproxy__include_directory(collector, parent, name);
}

static void collect_pci_function(struct collector *collector, struct tree_entry *function)
{
	struct pci_address pci;
	char name[VALUE_SIZE];

	if (!function || !parse_pci_address(function->name, &pci))
		return;
	rdmaproxy__include_matches(collector, function, function_files, CONTENT_FIXED);
	include_child(collector, "bus/pci/devices", function->name);
	snprintf(name, sizeof(name), "%04x:%02x", pci.domain, pci.bus);
	rdmaproxy__include_matches(collector, include_child(collector, "class/pci_bus", name),
				   bus_files, CONTENT_FIXED);
	snprintf(name, sizeof(name), "virtual_switch_links/" PCI_ADDRESS "/*", pci.domain, pci.bus,
		 pci.slot, pci.function);
	rdmaproxy__include_matches(
		collector,
		rdmaproxy__load_path(collector, collector->root, "kernel/pci_switch_link"), name,
		CONTENT_FIXED);
}

void rdmaproxy__collect_pci_ancestors(struct collector *collector, struct tree_entry *directory)
{
	/* `directory` may be a subfunction or a vmbus device rather than a PCI function. */
	rdmaproxy__include_matches(collector, directory, function_files, CONTENT_FIXED);
	for (; directory; directory = directory->parent)
		collect_pci_function(collector, directory);
}

/* NCCL looks up function 0 of the slot, and of slot 0, to merge a NIC's ports and its VFs. */
void rdmaproxy__collect_pci_siblings(struct collector *collector, const struct tree_entry *function)
{
	struct pci_address pci;
	char name[VALUE_SIZE];

	if (!function || !parse_pci_address(function->name, &pci))
		return;
	for (int i = 0; i < 2; i++) {
		snprintf(name, sizeof(name), PCI_ADDRESS, pci.domain, pci.bus, i ? 0 : pci.slot, 0);
		collect_pci_function(
			collector, rdmaproxy__include_directory(collector, function->parent, name));
	}
}

void rdmaproxy__collect_gpu(struct collector *collector, const char *address)
{
	struct tree_entry *functions =
		rdmaproxy__load_path(collector, collector->root, "bus/pci/devices");
	struct pci_address pci;
	char name[VALUE_SIZE];
	struct tree_entry *function;

	if (!parse_pci_address(address, &pci)) {
		SET_ERROR(collector, -EINVAL,
			  "GPU \"%s\" is not a PCI address such as 0000:3b:00.0", address);
		return;
	}
	snprintf(name, sizeof(name), PCI_ADDRESS, pci.domain, pci.bus, pci.slot, pci.function);
	function = rdmaproxy__include_directory(collector, functions, name);
	if (!function) {
		SET_ERROR(collector, -ENODEV, "no GPU %s in %s/bus/pci/devices", name,
			  collector->path);
		return;
	}
	rdmaproxy__collect_pci_ancestors(collector, function);
	rdmaproxy__find_child(functions, name)->is_gpu = true;
}

static bool has_id_file(struct collector *collector, struct tree_entry *function, const char *name,
			unsigned int expected)
{
	const char *text = rdmaproxy__load_text(collector, function, name);

	return text[0] && strtoul(text, NULL, 16) == expected;
}

void rdmaproxy__collect_pci_id(struct collector *collector, const char *id)
{
	struct tree_entry *functions =
		rdmaproxy__load_path(collector, collector->root, "bus/pci/devices");
	unsigned int vendor, device;
	char extra;

	if (sscanf(id, "%4x:%4x %c", &vendor, &device, &extra) != 2) {
		SET_ERROR(collector, -EINVAL,
			  "PCI id \"%s\" is not a vendor and a device such as 15b3:2100", id);
		return;
	}
	FOR_EACH_CHILD(link, functions) {
		struct tree_entry *function =
			rdmaproxy__load_path(collector, functions, link->name);

		if (has_id_file(collector, function, "vendor", vendor) &&
		    has_id_file(collector, function, "device", device))
			rdmaproxy__collect_gpu(collector, link->name);
	}
}

void rdmaproxy__collect_numa_and_dmi(struct collector *collector)
{
	struct tree_entry *numa =
		rdmaproxy__include_directory(collector, collector->root, "devices/system/node");

	rdmaproxy__include_matches(collector, numa, numa_files, CONTENT_FIXED);
	rdmaproxy__include_matches(collector, numa, "node*/meminfo", CONTENT_LIVE);
	include_child(collector, "class/dmi", "id");
	rdmaproxy__include_matches(collector, include_child(collector, "devices/virtual/dmi", "id"),
				   dmi_files, CONTENT_FIXED);
}
