"""What a decoder takes, and what it returns."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.training import Training


@dataclass(frozen=True, eq=False)
class Observation:
    """What reached the fusion center and what it knew beforehand. It holds no truth.

        centered = projections @ (field + sensor noise − offset) + channel noise

    All is in the field's units: the transmit gain and the channel's mean gain are divided out.
    `sensor_noise_variance` covers errors that a node holds for the round (a number, or one a
    node) and `channel_noise_variance` errors drawn afresh each slot (a number, or one a slot);
    either includes the impairments of its kind, and None means unknown. `memory` is the
    `Estimate.memory` of the round before, None in a trial's first.
    """

    centered: Array
    projections: Projection
    layout: Layout
    offset: Array
    sensor_noise_variance: float | Array | None = None
    channel_noise_variance: float | Array | None = None
    training: Training | None = None
    memory: Any = None
    mean_square: Array | None = None  # each node's, about its offset, as declared in advance

    @cached_property
    def samples(self) -> Array:
        """The samples with the offset put back: projections @ readings + noise."""
        if not self.offset.any():
            return self.centered
        return self.centered + self.projections.forward(self.offset)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The recovered field, one float64 value a node, offset included.

    `std` is each node's error bar (one standard deviation), where the decoder has one. `chosen`
    names the prior or decoder that a self-tuning decoder settled on. Each entry of `details`
    becomes a column of the result tables.
    """

    field: Array
    std: Array | None = None
    chosen: str = ""
    converged: bool = True
    details: Mapping[str, float] = dataclasses.field(default_factory=dict)
    memory: Any = None
