"""What one trial plays out on: the nodes, the field they sit in, and what is known of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.training import Training


@dataclass(frozen=True, eq=False)
class Deployment(Layout):
    """The nodes and the receiver, in meters."""

    fusion_center: tuple[float, float] = field(kw_only=True)

    @property
    def planar(self) -> Array:
        """Positions as nodes × 2; a line lies along y = 0."""
        return np.pad(self.positions, ((0, 0), (0, 2 - self.positions.shape[1])))


@dataclass(frozen=True, eq=False)
class SideInformation:
    """What nodes and fusion center know of the field in advance, in the field's units."""

    offset: Array  # m_i, one a node
    mean_square: Array  # E(f_i − m_i)² of the noiseless field, one a node
    value_range: tuple[float, float]  # what a digital quantizer spans
    training: Training | None = None
    gap_rates: Array | float = 0.0  # how often each node had no reading in training


@dataclass(frozen=True, eq=False)
class Scene:
    """`snapshots()` yields the noiseless field of round 0, 1, …; NaN is a node with no reading.

    `time_of(round_index)` is when that snapshot was taken, in the unit of the training's times.
    """

    deployment: Deployment
    known: SideInformation
    snapshots: Callable[[], Iterator[Array]]
    time_of: Callable[[int], float] = float
