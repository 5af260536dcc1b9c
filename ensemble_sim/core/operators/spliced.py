"""A projection whose columns come from several others."""

from collections.abc import Callable

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection


class Spliced(Projection):
    """Node i's column comes from `parts[choice[i]]`."""

    def __init__(self, parts: list[Projection], choice: Array) -> None:
        super().__init__(*parts[0].shape)
        self.parts = parts
        self.choice = choice
        if len({part.chip_size for part in parts}) == 1:
            self.chip_size = parts[0].chip_size

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        shares = (
            part.forward(values * (self.choice == index), start, stop)
            for index, part in enumerate(self.parts)
        )
        return sum(shares, np.zeros(len(self.run(start, stop)), values.dtype))

    def splice(self, measure: Callable[[Projection], Array]) -> Array:
        """Each node's entry or column of `measure`, taken of its own part."""
        spliced = measure(self.parts[0])
        for index, part in enumerate(self.parts[1:], 1):
            spliced = np.where(self.choice == index, measure(part), spliced)
        return spliced

    def backward(self, samples: Array) -> Array:
        return self.splice(lambda part: part.backward(samples))

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self.splice(lambda part: part.toarray(start, stop))

    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        return self.splice(lambda part: part.chips(start, stop))

    def forward_until(self, addresses: Array, values: Array, start: int, stops: Array) -> Array:
        sums = np.zeros(stops.max() - start)
        for index, part in enumerate(self.parts):
            if (own := self.choice[addresses] == index).any():
                share = part.forward_until(addresses[own], values[own], start, stops[own])
                sums[: len(share)] += share
        return sums

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return self.splice(lambda part: part.column_energy(start, stop))

    def column_peak(self) -> Array:
        return self.splice(lambda part: part.column_peak())

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return self.splice(lambda part: part.active_slots(start, stop))
