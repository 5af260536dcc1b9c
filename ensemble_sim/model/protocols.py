"""What a scheme and a decoder must offer. The built-in ones and a user's own are alike."""

import math
import numbers
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, runtime_checkable

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.copies import detached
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
        The rows of weights in a round: its channel uses, or twice as many with `quadrature`.
    sensor_noise_variance : float or ndarray of shape (nodes,)
        In the field's units squared. It is an array only where nodes have their own.
    snr : float
        The total received power over the noise power; infinite on a noiseless channel. With
        `sync = "pilots"`, it counts only the data's power that arrives in phase.
    seed : int
        The scenario's seed, which is the same in every trial.
    samples_per_row : int
        The real samples that the decoder gets of each row. It is 1 unless `sync = "none"`, where
        each antenna hears the row through gains of its own.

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
    samples_per_row: int = 1

    @property
    def reading_mean_square(self) -> Array:
        """D_i, each node's mean square about its offset with its sensor noise, of shape (nodes,).

        A node radiates in proportion to weight² · D_i.
        """
        return self.known.mean_square + self.sensor_noise_variance


@dataclass(frozen=True, eq=False)
class Stage:
    """Some of the slots of a round, whose weights may follow from what was heard before them.

    Parameters
    ----------
    weights : Projection or array_like of shape (slots of this stage, nodes)
        Their scale does not matter, since each stage radiates the power budget on average.
    feedback_bits : float
        The length of the broadcast that tells the nodes these weights. It takes time and listening
        energy, and a node that misses it, as it may a beacon, is silent in this stage.

    Notes
    -----
    A node reads only once a round, and keeps its fade and its phase error through all the stages.
    Each stage starts with the oscillators resynchronized, and has its own `pilot_slots`.

    Examples
    --------
    >>> import numpy as np
    >>> def stages(seed, round_index, previous):
    ...     seen = yield Stage(np.kron(np.eye(2), np.ones(4)))  # the sum of each half of 8 nodes
    ...     half = abs(seen.centered).argmax()
    ...     yield Stage(np.eye(8)[4 * half :][:4], feedback_bits=1)  # each node of the larger one
    >>> plan = Plan(stages=stages)
    """

    weights: Any
    feedback_bits: float = 0.0

    def __post_init__(self) -> None:
        bits = self.feedback_bits
        if not (isinstance(bits, numbers.Real) and 0 <= float(bits) < math.inf):
            raise InputError(f"feedback_bits must be a finite number, at least 0, not {bits!r}")
        if not isinstance(self.weights, Projection):  # its maker may go on to reuse the array
            object.__setattr__(self, "weights", detached(self.weights))


Stages = Generator[Stage, Observation | None, None]


@dataclass(frozen=True, eq=False)
class Plan:
    """What the nodes send in each round of a trial.

    Parameters
    ----------
    weights : callable
        `weights(seed, round_index)` gives the (slots, nodes) projection or matrix that the nodes
        which heard that beacon send with. Its scale does not matter, since the engine sets the gain
        that meets the power budget. Under a scheme's `every`, `round_index` counts only the rounds
        that collect.
    download_bits : float or ndarray of shape (nodes,)
        The bits that each node must receive once, before the first round.
    mean_column_energy : ndarray of shape (nodes,), optional
        Each node's sum of squared weights, averaged over the seeds. If it is given, all rounds
        share one gain, which follows from a formula. Otherwise the gain is calibrated before the
        trials, by calling the plan with other seeds.
    stages : generator function, optional
        In place of `weights`, for a round with feedback. `stages(seed, round_index, previous)`
        yields each `Stage`, and gets back an `Observation` of the round's stages so far, or None if
        nothing has arrived. `previous` is the last round's `Estimate`, or None. The stages together
        may take up to the scenario's slots.
    follows_seed : bool or "first", optional
        False says that the weights do not depend on the seed, so a node that has no weight sleeps
        through the beacon. True lets the engine call `weights` with an earlier seed, for a node
        that missed the beacon. "first" is like True, but every beacon repeats the first one's seed,
        so a node that has heard any of them sleeps through the rounds in which it has no weight.
        If unset, a trial calls `weights` once a round, with its seed.

    Notes
    -----
    To calibrate the gain, a run calls your scheme on draws that no trial uses, once for each sweep
    point and worker. Each stage number gets a factor of its own, since feedback steers the weights
    toward large readings. If `stages` looks at `previous`, your decoder is called too, with
    `kalman` in place of a trained `auto`. Processes take no part.

    Calibration plays 16 trials or more, until each factor is known to 1% or 1,000 rounds have
    passed. There are fewer rounds above 16,000 nodes, and as few as 3 trials if they are long. A
    stage that seldom meets a large reading is calibrated less well, and errs toward too little
    power if no draw met one. The column `radiated_power` shows the result.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> plan = es.Plan(lambda seed, round_index: es.Rademacher(seed, nodes=64, slots=16))
    >>> plan.weights(7, 0).shape
    (16, 64)
    """

    weights: Callable[[int, int], Projection] | None = None
    download_bits: float | Array = 0.0
    mean_column_energy: Array | None = field(default=None, kw_only=True)
    stages: Callable[[int, int, Estimate | None], Stages] | None = field(default=None, kw_only=True)
    follows_seed: bool | Literal["first"] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if callable(self.weights) == callable(self.stages):
            raise InputError(
                "a Plan takes one function: weights(seed, round_index), or "
                "stages(seed, round_index, previous)"
            )
        if self.stages and self.follows_seed is not None:
            raise InputError("follows_seed describes weights; leave it unset for a plan of stages")
        for name in ("download_bits", "mean_column_energy"):
            object.__setattr__(self, name, detached(getattr(self, name)))

    def stages_of(self, seed: int, round_index: int, previous: Estimate | None) -> Stages:
        """The stages of one round, whichever way the plan was given. Fixed weights are one stage.

        Parameters
        ----------
        seed : int
            The seed in this round's beacon.
        round_index : int
            The round's index, from 0.
        previous : Estimate or None
            The estimate of the round before.

        Yields
        ------
        Stage

        Examples
        --------
        >>> plan = Plan(lambda seed, round_index: [[1, 1]])
        >>> [stage.weights for stage in plan.stages_of(7, 0, None)]
        [[[1, 1]]]
        """
        if self.stages:
            yield from self.stages(seed, round_index, previous)
        elif self.weights:
            yield Stage(self.weights(seed, round_index))


@runtime_checkable
class Scheme(Protocol):
    def plan(self, briefing: Briefing) -> Plan:
        """Called once for each trial, and for each draw of the gain's calibration.

        Keep what is costly with `briefing.known.training.remember`.
        """


class Decoder(Protocol):
    def __call__(self, observation: Observation, /) -> Estimate | Array:
        """Estimate the field at every node."""
