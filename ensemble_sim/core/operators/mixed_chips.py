"""Rademacher chips where some nodes use other seeds than the rest."""

from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import kernel
from ensemble_sim.core.compiled.philox import fill_streams
from ensemble_sim.core.operators.chips import Rademacher


class MixedRademacher(Rademacher):
    """`common`, except that node `addresses[i]` derives its chips from `seeds[i]`."""

    def __init__(self, common: Rademacher, addresses: Array, seeds: Array) -> None:
        super().__init__(common.seed, common.nodes, common.slots)
        self._common, self._addresses, self._seeds = common, addresses, seeds

    @cached_property
    def bits(self) -> Array:
        bits = self._common.bits.copy()
        _refill(self._seeds, self._addresses, bits)
        bits[-1] &= np.uint64(2**64 - 1 >> -self.slots % 64)
        bits.flags.writeable = False
        return bits


@kernel
def _refill(seeds: Array, addresses: Array, bits: Array) -> None:
    for index in range(len(addresses)):
        fill_streams(seeds[index], addresses[index], addresses[index] + 1, bits)
