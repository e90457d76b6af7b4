#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""usage: raw-netlink.py [COMMAND_NUMBER]...

Sends valid and invalid NLDEV requests about device 0, and prints the structure of each reply. By
default it sends Linux 6.12's commands, and two that no kernel has.
"""
import socket
import struct
import sys

NETLINK_RDMA, NLDEV = 20, 5 << 10
REQUEST, ACK, DUMP = 1, 4, 0x300
ERROR, DONE = 2, 3
DEFAULT_COMMANDS = [*range(29), 62, 63]


def pack_attribute(type_id, value):
    value = struct.pack("I", value) if isinstance(value, int) else value
    return struct.pack("HH", 4 + len(value), type_id) + value + bytes(-len(value) % 4)


DEVICE, PORT = pack_attribute(1, 0), pack_attribute(3, 1)
PAYLOADS = {
    "nothing": b"",
    "device": DEVICE,
    "unknown device": pack_attribute(1, 999),
    "short device": pack_attribute(1, b"\0"),
    "port": DEVICE + PORT,
    "unknown port": DEVICE + pack_attribute(3, 2),
    "unknown attribute": DEVICE + PORT + pack_attribute(999, 0),
    "uverbs": DEVICE + pack_attribute(69, b"uverbs\0"),
    "uverbs and port": DEVICE + PORT + pack_attribute(69, b"uverbs\0"),
    "uverbs alone": pack_attribute(69, b"uverbs\0"),
    "rdma_cm": pack_attribute(69, b"rdma_cm\0"),
    "rdma_cm and device": DEVICE + pack_attribute(69, b"rdma_cm\0"),
    "unknown PD": DEVICE + pack_attribute(60, 99999),
    "unknown QP": DEVICE + PORT + pack_attribute(21, 99999),
    "QP counter mode": DEVICE + PORT + pack_attribute(75, 19) + pack_attribute(74, 0),
    "MR counters": DEVICE + pack_attribute(75, 40),
}


def describe_message(type_id, flags, body):
    if type_id in (ERROR, DONE):
        return f"({type_id} {flags:#x} status {struct.unpack_from('i', body)[0]} of {len(body)})"
    attribute_ids = []
    while body:
        length, number = struct.unpack_from("HH", body)
        attribute_ids += [number] if number else []
        body = body[length + -length % 4:]
    return f"({type_id:#x} {flags:#x} {sorted(attribute_ids)})"


def receive_replies(sock):
    """Reads up to the ACK, error or end of dump. Dumped entries depend on other processes' objects."""
    while True:
        data = sock.recv(32768)
        while data:
            length, type_id, flags, sequence, port = struct.unpack_from("IHHII", data)
            assert (sequence, port) == (7, sock.getsockname()[0])
            if type_id in (ERROR, DONE) or not flags:
                yield describe_message(type_id, flags, data[16:length])
            if type_id in (ERROR, DONE):
                return
            data = data[length + -length % 4:]


def main():
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_RDMA)
    for command in [int(argument) for argument in sys.argv[1:]] or DEFAULT_COMMANDS:
        for flags in REQUEST | ACK, REQUEST | DUMP:
            for name, payload in PAYLOADS.items():
                header = struct.pack("IHHII", 16 + len(payload), NLDEV + command, flags, 7, 0)
                sock.send(header + payload)
                replies = list(receive_replies(sock))
                print(command, hex(flags), name, *replies)
                if name == "device" and "status -1 " in replies[0]:
                    break  # EPERM comes before the payload is read


main()
