"""What a scheme and a decoder must offer. The built-in ones and a user's own are alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.scene import Deployment, SideInformation

# What a decoder is handed: random ±1 chips, single nodes' readings, or any other weights.
Sampling = Literal["chips", "points", "weights"]


@dataclass(frozen=True, eq=False)
class Briefing:
    """All that a scheme may use to choose its weights. It holds no truth."""

    deployment: Deployment
    known: SideInformation
    slots: int
    sensor_noise_variance: float  # field units squared
    snr: float  # total transmit power over noise power, as received; inf on a noiseless channel
    seed: int  # the scenario's, the same in every trial

    @property
    def reading_mean_square(self) -> Array:
        """D_i: a node radiates in proportion to weight² · D_i."""
        return self.known.mean_square + self.sensor_noise_variance


@dataclass(frozen=True, eq=False)
class Plan:
    """`weights(seed, round_index)` is what nodes that heard that beacon send with.

    Its scale is free: the engine sets the gain that meets the power budget. `download_bits`, a
    number or one a node, is what a node must receive once, before the first round.
    """

    weights: Callable[[int, int], Projection]
    download_bits: float | Array = 0.0


@runtime_checkable
class Scheme(Protocol):
    def plan(self, briefing: Briefing) -> Plan:
        """Called once a trial. Keep what is costly with `briefing.known.training.remember`."""


class Decoder(Protocol):
    def __call__(self, observation: Observation, /) -> Estimate | Array:
        """Estimate the field at every node."""
