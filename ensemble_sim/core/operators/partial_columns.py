"""Sums over a few columns of chips, each of which stops at a slot of its own."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.intrinsics import popcount
from ensemble_sim.core.compiled.jit import kernel
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.walsh import Walsh


def partial_forward(
    chips: Rademacher | Walsh, addresses: Array, values: Array, start: int, stops: Array
) -> Array:
    """For slots from `start` to the last stop, Σ_i w[slot, addresses[i]]·values[i] over the i
    with slot < stops[i]."""
    sums = np.zeros(stops.max() - start)
    if isinstance(chips, Walsh):
        _add_walsh(chips.rows, chips.signs, chips.size, addresses, values, start, stops, sums)
    else:
        _add_bits(chips.bits, addresses, values, start, stops, sums)
    return sums * chips.scale


@kernel
def _add_bits(
    bits: Array, addresses: Array, values: Array, start: int, stops: Array, sums: Array
) -> None:
    for index in range(len(addresses)):
        value, slot = values[index], start
        while slot < stops[index]:
            word = np.int64(bits[slot >> 6, addresses[index]]) >> (slot & 63)
            run = sums[slot - start : min(stops[index], (slot | 63) + 1) - start]
            for bit in range(len(run)):
                run[bit] += -value if word >> bit & 1 else value
            slot += len(run)


@kernel
def _add_walsh(
    rows: Array,
    signs: Array,
    size: int,
    addresses: Array,
    values: Array,
    start: int,
    stops: Array,
    sums: Array,
) -> None:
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
