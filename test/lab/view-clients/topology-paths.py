#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Reads `lspci -t` or lstopo's XML, and prints each leaf's ancestors on a line."""
import re
import sys
import xml.etree.ElementTree as tree

NODE = re.compile(r"\[\w{4}:\w\w\]|\w\w\.\d(-\[[-\w]+\])?")
KEYS = "type", "nodeset", "pci_busid", "bridge_pci", "pci_type", "pci_link_speed", "name"


def print_lspci_paths(text):
    """The ancestors of a line are the nodes of the previous line that lie to its left."""
    path = []
    for line in text.splitlines():
        nodes = list(NODE.finditer(line))
        path = [node for node in path if node.end() < nodes[0].start()] + nodes
        print(*(node.group() for node in path))


def print_lstopo_paths(node, path):
    path = path + [node.get(key) for key in KEYS if node.get(key)]
    if node.get("type") == "OSDev":
        print(*path)
    for child in node.findall("object"):
        print_lstopo_paths(child, path)


def main():
    text = sys.stdin.read()
    if text.startswith("<"):
        print_lstopo_paths(tree.fromstring(text), [])
    else:
        print_lspci_paths(text)


main()
