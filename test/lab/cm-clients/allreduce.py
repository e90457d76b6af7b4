# SPDX-License-Identifier: MIT
# Sums a small vector, and one large enough to be registered, over all MPI ranks.
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
for count in 1, 65536:
    values = array("i", range(world.rank, world.rank + count))
    total = array("i", values)
    world.Allreduce(values, total)
    assert list(total) == [world.size * i + sum(range(world.size)) for i in range(count)]
print(f"rank {world.rank} of {world.size} computed the expected sums")
