"""Sums over a few columns of chips, for nodes that die part of the way through a burst.

Both kernels add values[i] times the chip of node addresses[i] to sums[slot − start], for every
slot from `start` up to stops[i].
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.intrinsics import popcount
from ensemble_sim.core.compiled.jit import kernel


@kernel
def add_bit_columns(
    bits: Array, addresses: Array, values: Array, start: int, stops: Array, sums: Array
) -> None:
    """For Rademacher chips, packed as `bit_products` describes."""
    for index in range(len(addresses)):
        value, slot = values[index], start
        while slot < stops[index]:
            word = np.int64(bits[slot >> 6, addresses[index]]) >> (slot & 63)
            run = sums[slot - start : min(stops[index], (slot | 63) + 1) - start]
            for bit in range(len(run)):
                run[bit] += -value if word >> bit & 1 else value
            slot += len(run)


@kernel
def add_walsh_columns(
    rows: Array,
    signs: Array,
    size: int,
    addresses: Array,
    values: Array,
    start: int,
    stops: Array,
    sums: Array,
) -> None:
    """For Walsh chips, whose slots come in blocks of `size`, a power of two.

    `rows` holds each slot's Hadamard row, and `signs` (blocks × nodes) each node's random sign.
    """
    for index in range(len(addresses)):
        address, slot = addresses[index], start
        while slot < stops[index]:
            value = values[index] * signs[slot // size, address]
            run = sums[slot - start : min(stops[index], (slot | size - 1) + 1) - start]
            run_rows = rows[slot:]
            for step in range(len(run)):
                odd = np.int64(popcount(np.uint64(run_rows[step] & address))) & 1
                run[step] += (1 - 2 * odd) * value
            slot += len(run)
