"""What a scheme and a decoder must offer. The built-in ones and a user's own are alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.scene import Deployment, SideInformation

# What a decoder is handed: random ±1 chips, single nodes' readings, or any other weights.
Sampling = Literal["chips", "points", "weights"]


@dataclass(frozen=True, eq=False)
class Briefing:
    """All that a scheme may use to choose its weights. It never holds the true field.

    Attributes
    ----------
    deployment : Layout
        The nodes' `positions` and the `fusion_center`, in meters, and the number of `nodes`.
    known : SideInformation
        The `offset` and `mean_square` of each node, the `value_range`, and any `training`.
    slots : int
        The channel uses of a round.
    sensor_noise_variance : float or ndarray of shape (nodes,)
        In the field's units squared. It is an array only where nodes have their own.
    snr : float
        The total received power over the noise power; infinite on a noiseless channel.
    seed : int
        The scenario's seed, which is the same in every trial.

    Examples
    --------
    >>> import numpy as np
    >>> def gaussian_weights(seed, briefing):
    ...     shape = briefing.slots, briefing.deployment.nodes
    ...     return np.random.default_rng(seed).normal(size=shape)
    """

    deployment: Deployment
    known: SideInformation
    slots: int
    sensor_noise_variance: float | Array
    snr: float
    seed: int

    @property
    def reading_mean_square(self) -> Array:
        """D_i: a node radiates in proportion to weight² · D_i."""
        return self.known.mean_square + self.sensor_noise_variance


@dataclass(frozen=True, eq=False)
class Plan:
    """What the nodes send in each round of a trial.

    Parameters
    ----------
    weights : callable
        `weights(seed, round_index)` gives the (slots, nodes) projection or matrix that the nodes
        which heard that beacon send with. Its scale does not matter, since the engine sets the gain
        that meets the power budget.
    download_bits : float or ndarray of shape (nodes,)
        The bits that each node must receive once, before the first round.
    mean_column_energy : ndarray of shape (nodes,), optional
        Each node's sum of squared weights, averaged over the seeds. If it is given, all rounds
        share one gain, and the budget is met on average. Otherwise each round gets its own gain,
        which amplifies a round whose weights happen to fall on quiet nodes.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> plan = es.Plan(lambda seed, round_index: es.Rademacher(seed, nodes=64, slots=16))
    >>> plan.weights(7, 0).shape
    (16, 64)
    """

    weights: Callable[[int, int], Projection]
    download_bits: float | Array = 0.0
    mean_column_energy: Array | None = field(default=None, kw_only=True)


@runtime_checkable
class Scheme(Protocol):
    def plan(self, briefing: Briefing) -> Plan:
        """Called once a trial. Keep what is costly with `briefing.known.training.remember`."""


class Decoder(Protocol):
    def __call__(self, observation: Observation, /) -> Estimate | Array:
        """Estimate the field at every node."""
