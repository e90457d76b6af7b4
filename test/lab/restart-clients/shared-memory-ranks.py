# SPDX-License-Identifier: MIT
"""Two MPI ranks exchange a small and a large message, and check every byte."""
import random

from mpi4py import MPI

world = MPI.COMM_WORLD
peer = 1 - world.rank
for size in (64, 1 << 20):
    received = bytearray(size)
    world.Sendrecv(random.Random(world.rank).randbytes(size), peer, recvbuf=received, source=peer)
    assert received == random.Random(peer).randbytes(size), f"wrong data in {size} bytes"
print(f"rank {world.rank} of {world.size} received the expected data")
