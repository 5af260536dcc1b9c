"""What one trial plays out on: the nodes, the field they sit in, and what is known of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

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
    # Gives the side information of other training snapshots, where it was learned from these.
    learn: Callable[[Training], "SideInformation"] | None = None

    def trained_on(self, training: Training) -> "SideInformation":
        """What would be known if these were the only training snapshots."""
        return self.learn(training) if self.learn else replace(self, training=training)


@dataclass(frozen=True, eq=False)
class FieldPower:
    """How much the nodes really have to send, which sets the measured transmit gain.

    `mean_square` is the mean of (f_i − m_i)² at each node, in the field's units squared, where a
    gap counts as zero. `presence` is the share of the rounds in which a node has a reading.
    """

    mean_square: Array
    presence: Array | float = 1.0

    @classmethod
    def of(cls, snapshots: Iterable[Array], offset: Array) -> "FieldPower":
        """The mean over these snapshots, which have NaN for a gap."""
        squares, readings, count = np.zeros(len(offset)), np.zeros(len(offset)), 0
        for snapshot in snapshots:
            present = ~np.isnan(snapshot)
            squares += np.square(snapshot - offset, where=present, out=np.zeros(len(offset)))
            readings += present
            count += 1
        return cls(squares / count, readings / count)

    def with_sensor_noise(self, variance: Array | float) -> Array:
        """The mean square of what each node sends: D_i."""
        return self.mean_square + variance * self.presence


@dataclass(frozen=True, eq=False)
class Scene:
    """The nodes of one trial, and the field that they sit in.

    `snapshots()` yields the noiseless field of round 0, 1, …, with NaN where a node has no reading.
    `time_of(round_index)` is when that snapshot was taken, in the unit of the training's times.
    `power(rounds)` is the field's true power over a trial of so many rounds. For a random field it
    is the mean over the whole family, or else the gain would give away what was drawn.
    """

    deployment: Deployment
    known: SideInformation
    snapshots: Callable[[], Iterator[Array]]
    power: Callable[[int], FieldPower]
    time_of: Callable[[int], float] = float
