"""The setting of one trial: the nodes, the field that they read, and what is known of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training

NodeValue = Literal["noise_variance", "gain_db", "power", "battery"]


@dataclass(frozen=True, eq=False)
class Deployment(Layout):
    """Where the nodes and the receiver are, in meters, and what sets each node apart.

    Each of the nodes' own values is None, or an array of shape (nodes,) in which NaN means that the
    scenario's setting holds for that node. `each` joins the two.

    Attributes
    ----------
    positions : ndarray of shape (nodes, 2), or (nodes, 1) on a line
    fusion_center : tuple of float
        The receiver's x and y.
    noise_variance
        A node's sensor noise, in the field's units squared.
    gain_db
        The gain that a node adds to each of its links, as an antenna would, in dB.
    power
        A node's limit on its mean radiated power, in watts.
    battery
        The energy that a node starts with, in joules.

    Examples
    --------
    >>> two = Deployment(np.eye(2), fusion_center=(0, 0), battery=np.array([5.0, np.nan]))
    >>> two.each("battery", 9.0).tolist(), two.each("power", 1e-3)
    ([5.0, 9.0], 0.001)
    """

    _: KW_ONLY
    fusion_center: tuple[float, float]
    noise_variance: Array | None = None
    gain_db: Array | None = None
    power: Array | None = None
    battery: Array | None = None

    def each(self, name: NodeValue, default: float) -> Array | float:
        """Each node's value of `name`, with `default` where a node has none of its own.

        Where no node has one this is the single number `default`, for which there are faster paths.
        """
        own = getattr(self, name)
        return default if own is None else np.where(np.isnan(own), default, own)

    @property
    def planar(self) -> Array:
        """Positions as nodes × 2; a line lies along y = 0."""
        return np.pad(self.positions, ((0, 0), (0, 2 - self.positions.shape[1])))


@dataclass(frozen=True, eq=False)
class SideInformation:
    """What nodes and fusion center know of the field in advance, in the field's units."""

    offset: Array  # m_i: what each node subtracts from its reading before it sends
    mean_square: Array  # E(f_i − m_i)² of the noiseless field, at each node
    value_range: tuple[float, float]  # of the noiseless field, unless the user stated it
    training: Training | None = None
    gap_rates: Array | float = 0.0  # how often each node had no reading in training
    # If all this was learned from `training`, the function that learns it from other snapshots.
    learn: Callable[[Training], "SideInformation"] | None = None
    # Whether the offset is the mean of the very snapshots that are scored. An estimate of the
    # field's mean would then be good with nothing sent.
    offset_reveals_mean: bool = False
    range_is_stated: bool = False

    def quantizer_range(
        self, bits: int, sensor_noise_variance: Array | float
    ) -> tuple[float, float]:
        """The stated range, or else the field's with room for the sensors' noise at each end.

        Clipped noise has a mean, which no decoder can average away. So the room is such that noise
        carries a reading from an end of the field's range out of it only once in 2^bits times.
        """
        if self.range_is_stated:
            return self.value_range
        room = -NormalDist().inv_cdf(0.5**bits) * float(np.mean(sensor_noise_variance)) ** 0.5
        return self.value_range[0] - room, self.value_range[1] + room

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


# Takes the field at the nodes, once for each round in order, and gives it at the reference points
# with NaN for a gap. None means that the field has proved to be defined only at the nodes.
Truth = Callable[[Array], Array | None]


@dataclass(frozen=True, eq=False)
class Area:
    """One trial's reference points, as points × dimensions in the nodes' meters."""

    positions: Array
    truth: Truth


@dataclass(frozen=True, eq=False)
class Scene:
    """The nodes of one trial, and the field that they sit in.

    `snapshots()` yields the noiseless field of round 0, 1, …, with NaN where a node has no reading.
    `time_of(round_index)` is when that snapshot was taken, in the unit of the training's times.
    `power(rounds, every)` is the field's true power over the rounds of a trial that collect. For a
    random field it is the mean over the whole family, or the gain would give away what was drawn.
    `area(streams)` gives the reference points of the trial with those streams, or None if the nodes
    are all the places that the field has. `is_series` is as in `Observation`.
    """

    deployment: Deployment
    known: SideInformation
    snapshots: Callable[[], Iterator[Array]]
    power: Callable[[int, int], FieldPower]
    area: Callable[[Streams], Area | None]
    time_of: Callable[[int], float] = float
    is_series: bool = False
