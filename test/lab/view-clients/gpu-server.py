#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Writes the sysfs of a synthetic server: gpu-server.py DIRECTORY.

It has four PCIe switches, each with two NICs, two GPUs and a disk. CPUs and NUMA nodes are left
to the machine that runs the test.
"""
import os
import struct
import sys

BRIDGE, NIC, GPU, DISK = 0x060400, 0x020700, 0x030200, 0x010802
PCI_IDS = {  # vendor, device, driver
    BRIDGE: (0x1000, 0xC030, "pcieport"),
    NIC: (0x15B3, 0x1021, "mlx5_core"),
    GPU: (0x10DE, 0x2330, "nvidia"),
    DISK: (0x144D, 0xA80A, "nvme"),
}


def write_files(directory, **files):
    os.makedirs(directory, exist_ok=True)
    for name, value in files.items():
        with open(f"{directory}/{name}", "wb") as file:
            file.write(value if isinstance(value, bytes) else f"{value}\n".encode())


def create_symlink(path, target):
    write_files(os.path.dirname(path))
    write_files(target)
    os.symlink(os.path.relpath(target, os.path.dirname(path)), path)


def add_to_class(directory, subsystem, parent):
    """Lists a device in its class."""
    create_symlink(f"class/{subsystem}/{os.path.basename(directory)}", directory)
    create_symlink(f"{directory}/subsystem", f"class/{subsystem}")
    create_symlink(f"{directory}/device", parent)


def add_pci_function(parent, bus, slot, pci_class, node, buses=None):
    """Adds a PCI function. A bridge leads to the buses from buses[0] to buses[1]."""
    vendor, device, driver = PCI_IDS[pci_class]
    address = f"0000:{bus:02x}:{slot:02x}.0"
    path = f"{parent}/{address}"
    config = bytearray(256)
    struct.pack_into("<HH4xI2xB", config, 0, vendor, device, pci_class << 8, pci_class == BRIDGE)
    config[64:] = b"\xa5" * 192  # readable only by root
    if buses:
        config[0x18:0x1B] = bus, *buses
        add_to_class(f"{path}/pci_bus/0000:{buses[0]:02x}", "pci_bus", path)
    write_files(path, config=bytes(config), vendor=f"{vendor:#06x}", device=f"{device:#06x}",
          subsystem_vendor=f"{vendor:#06x}", subsystem_device="0x0001", revision="0x00", irq=0,
          numa_node=node, local_cpus=1 << node, local_cpulist=node, uevent=f"DRIVER={driver}",
          modalias=f"pci:v{vendor:08X}d{device:08X}sv{vendor:08X}sd00000001bc02sc07i00",
          resource="\n".join([" ".join(["0x" + "0" * 16] * 3)] * 13),
          max_link_speed="32.0 GT/s PCIe", max_link_width=16,
          current_link_speed="32.0 GT/s PCIe", current_link_width=16,
          **{"class": f"{pci_class:#08x}"})
    create_symlink(f"bus/pci/devices/{address}", path)
    create_symlink(f"{path}/subsystem", "bus/pci")
    create_symlink(f"{path}/driver", f"bus/pci/drivers/{driver}")
    return path


def add_nic(parent, number):
    guid = f"0200:0000:0000:{number + 1:04x}"
    device = f"{parent}/infiniband/mlx5_{number}"
    node = f"{parent}/infiniband_verbs/uverbs{number}"
    add_to_class(device, "infiniband", parent)
    write_files(device, node_guid=guid, sys_image_guid=guid, node_type="1: CA", fw_ver="28.39.1002")
    write_files(f"{device}/ports/1", state="4: ACTIVE", phys_state="5: LinkUp", lid=hex(number + 1),
          link_layer="InfiniBand", lid_mask_count=0, sm_lid="0x1", sm_sl=0, cap_mask="0xa751e848",
          rate="400 Gb/sec (4X NDR)")
    write_files(f"{device}/ports/1/gids", **{"0": f"fe80:0000:0000:0000:{guid}"})
    write_files(f"{device}/ports/1/pkeys", **{"0": "0xffff"})
    add_to_class(node, "infiniband_verbs", parent)
    write_files(node, ibdev=f"mlx5_{number}", dev=f"231:{192 + number}", abi_version=1)
    add_to_class(f"{parent}/net/ib{number}", "net", parent)
    write_files(f"{parent}/net/ib{number}", ifindex=10 + number, dev_port=0)


def add_switch(number):
    bus, node = 0x10 + 0x20 * number, number // 2
    root = f"devices/pci0000:{bus:02x}"
    add_to_class(f"{root}/pci_bus/0000:{bus:02x}", "pci_bus", root)
    port = add_pci_function(root, bus, 1, BRIDGE, node, (bus + 1, bus + 7))
    upstream = add_pci_function(port, bus + 1, 0, BRIDGE, node, (bus + 2, bus + 7))
    for slot, pci_class in enumerate([NIC, GPU, NIC, GPU, DISK]):
        secondary_bus = bus + 3 + slot
        downstream = add_pci_function(upstream, bus + 2, slot, BRIDGE, node, (secondary_bus, secondary_bus))
        leaf = add_pci_function(downstream, secondary_bus, 0, pci_class, node)
        if pci_class == NIC:
            add_nic(leaf, 2 * number + slot // 2)


def main():
    write_files(sys.argv[1])
    os.chdir(sys.argv[1])
    write_files("class/infiniband_verbs", abi_version=6)
    for number in range(4):
        add_switch(number)


main()
