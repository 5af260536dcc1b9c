"""Point samples from fixed sensors, which are chosen to give the least error in training."""

import math
from typing import ClassVar, Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.points import Points
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.placement import least_error, pivoted_qr
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.model.training import Training
from ensemble_sim.schemes.base import SchemeSettings

MAX_ENTRIES = 2**25  # sensors × nodes; placing them holds several matrices of this size


class Placed(SchemeSettings):
    """The same nodes send in every round, one a slot, and the others sleep.

    The greedy method adds the sensor that most lowers the expected error of `wiener`, and then
    exchanges each sensor for the best there is. It repeats a node where that helps more than a new
    one would. On spikes and hot spots, other sensors may suit `mixture` better. Slots × nodes may
    be at most 2²⁵.
    """

    sampling: ClassVar[Sampling] = "points"

    kind: str = "placed"
    method: Literal["greedy", "qr"] = setting(
        "greedy",
        "Least expected error, allowing for noise, power and gaps; or pivoted QR of the "
        "principal components.",
    )

    def plan(self, briefing: Briefing) -> Plan:
        training = training_for_placing(self.kind, briefing)
        points = Points(self._sensors(briefing, training), training.nodes)
        # A sensor is told the number of each slot that it sends in.
        bits = points.active_slots() * float(max(1, math.ceil(math.log2(briefing.slots))))
        return Plan(lambda seed, round_index: points, download_bits=bits, follows_seed=False)

    def check(self, briefing: Briefing) -> None:
        training_for_placing(self.kind, briefing)

    def _sensors(self, briefing: Briefing, training: Training) -> Array:
        slots, costs = briefing.slots, briefing.reading_mean_square
        if self.method == "qr":
            return training.remember(
                ("pivots", slots), lambda: pivoted_qr(gaussian_prior(training, slots), slots)
            )
        noise = briefing.sensor_noise_variance, briefing.snr
        return training.remember(
            ("sensors", slots, np.append(costs, noise[0]).tobytes(), briefing.snr),
            lambda: least_error(gaussian_prior(training, slots), slots, costs, *noise),
        )


def training_for_placing(kind: str, briefing: Briefing) -> Training:
    """The training set, or an InputError that says why a scheme cannot pick senders from it."""
    training = briefing.known.training
    if training is None or training.count < 2:
        raise InputError(
            f'the "{kind}" scheme learns from at least 2 training snapshots; use a field with '
            'many snapshots and set field.train, or use kind = "points"'
        )
    if min(briefing.slots, training.nodes) * training.nodes > MAX_ENTRIES:
        raise InputError(
            f'the "{kind}" scheme takes at most {MAX_ENTRIES:,} slots × nodes, not '
            f'{briefing.slots:,} × {training.nodes:,}; lower slots, or use kind = "points"'
        )
    return training
