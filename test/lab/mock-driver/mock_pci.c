// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Module initialization: a PCI domain with one function per requested NIC. The PCI core reads an
 * emulated configuration space, so sysfs shows a real function, and unbinding its driver removes
 * the NIC.
 */
#include "mock_driver.h"

#include <linux/unaligned.h>

enum {
	DOMAIN = 1,
	MAX_NICS = 16,
	CONFIG_SIZE = 256,
	PCIE_CAP_OFFSET = 0x60, /* of the PCI Express capability */
	PCIE_CAP_VERSION = 2,
	PCIE_LINK_STATUS = PCI_EXP_LNKSTA_CLS_16_0GB | 16 << PCI_EXP_LNKSTA_NLW_SHIFT,
};

static const struct mock_vendor *const vendors[] = {
	&mock_bnxt_re,        &mock_efa,  &mock_erdma, &mock_irdma,
	&mock_irdma_unlisted, &mock_mana, &mock_mlx5,  &mock_mlx5_data_direct,
#if MOCK_HAS_LINUX_7_2
	&mock_ionic,
#endif
};

static struct {
	struct pci_driver driver;
	struct pci_device_id ids[2];
} drivers[ARRAY_SIZE(vendors)];

static char *nics[MAX_NICS];
static unsigned int nic_count;
module_param_array(nics, charp, &nic_count, 0444);

static u8 configs[MAX_NICS][CONFIG_SIZE];

static int read_config(struct pci_bus *bus, unsigned int devfn, int where, int size, u32 *value)
{
	*value = ~0U;
	if (bus->number != 0 || PCI_FUNC(devfn) != 0 || PCI_SLOT(devfn) >= nic_count)
		return PCIBIOS_DEVICE_NOT_FOUND;
	*value = 0;
	if (where + size <= CONFIG_SIZE)
		memcpy(value, &configs[PCI_SLOT(devfn)][where], size);
	return PCIBIOS_SUCCESSFUL;
}

static int ignore_write(struct pci_bus *bus, unsigned int devfn, int where, int size, u32 value)
{
	return PCIBIOS_SUCCESSFUL;
}

static int init_config_space(u8 *config, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
		if (strcmp(vendors[i]->name, name) != 0)
			continue;
		put_unaligned_le16(vendors[i]->pci_vendor, config + PCI_VENDOR_ID);
		put_unaligned_le16(vendors[i]->pci_device, config + PCI_DEVICE_ID);
		put_unaligned_le16(vendors[i]->pci_vendor, config + PCI_SUBSYSTEM_VENDOR_ID);
		put_unaligned_le16(PCI_CLASS_NETWORK_ETHERNET, config + PCI_CLASS_DEVICE);
		put_unaligned_le16(PCI_STATUS_CAP_LIST, config + PCI_STATUS);
		config[PCI_CAPABILITY_LIST] = PCIE_CAP_OFFSET;
		config[PCIE_CAP_OFFSET] = PCI_CAP_ID_EXP;
		put_unaligned_le16(PCIE_CAP_VERSION, config + PCIE_CAP_OFFSET + PCI_EXP_FLAGS);
		put_unaligned_le32(PCIE_LINK_STATUS, config + PCIE_CAP_OFFSET + PCI_EXP_LNKCAP);
		put_unaligned_le16(PCIE_LINK_STATUS, config + PCIE_CAP_OFFSET + PCI_EXP_LNKSTA);
		return 0;
	}
	pr_err("mock_rdma: unknown NIC name %s\n", name);
	return -EINVAL;
}

static int probe_function(struct pci_dev *pci, const struct pci_device_id *id)
{
	struct mock_device *device = mock_add_device(vendors[id->driver_data], pci);

	if (IS_ERR(device))
		return PTR_ERR(device);
	pci_set_drvdata(pci, device);
	return 0;
}

static void remove_function(struct pci_dev *pci)
{
	mock_remove_device(pci_get_drvdata(pci));
}

static int add_driver(size_t index)
{
	const struct mock_vendor *vendor = vendors[index];
	int error = vendor->start ? vendor->start() : 0;

	drivers[index].ids[0] = (struct pci_device_id){
		PCI_DEVICE(vendor->pci_vendor, vendor->pci_device),
		.driver_data = index,
	};
	drivers[index].driver = (struct pci_driver){
		.name = vendor->pci_driver,
		.id_table = drivers[index].ids,
		.probe = probe_function,
		.remove = remove_function,
	};
	return error ?: pci_register_driver(&drivers[index].driver);
}

/* The VM is disposable, so there is no module exit and no cleanup after a failure. */
static int __init mock_init(void)
{
	static struct pci_ops ops = { .read = read_config, .write = ignore_write };
	static struct pci_sysdata domain = { .domain = DOMAIN };
	int error = 0;

	for (size_t i = 0; !error && i < nic_count; i++)
		error = init_config_space(configs[i], nics[i]);
	error = error ?: mock_create_proc_files();
	for (size_t i = 0; !error && i < ARRAY_SIZE(vendors); i++)
		error = vendors[i]->ops ? add_driver(i) : 0;
	if (error)
		return error;

	struct pci_bus *bus = pci_scan_bus(0, &ops, &domain);
	if (!bus)
		return -ENOMEM;
	pci_bus_add_devices(bus);
	return 0;
}
module_init(mock_init);

MODULE_DESCRIPTION("Mock RDMA NIC drivers, for tests");
MODULE_LICENSE("Dual MIT/GPL");
