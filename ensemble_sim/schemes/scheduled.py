"""Point samples whose senders change from round to round, in a cycle that training picks."""

import math
from typing import ClassVar

import numpy as np

from ensemble_sim.ensemble.turns import Rota
from ensemble_sim.learning.priors.dynamics import has_dynamics
from ensemble_sim.learning.weights.schedule import schedule
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.schemes.placed import Placed, training_for_placing

# Twice as long a cycle gains under 1% on the real data sets, and doubles the download.
_TURNS, _LONGEST = 4, 128
_MOST_VALUES = 2**20  # rounds × nodes of a cycle that is left unset, which takes a few seconds


class Scheduled(SchemeSettings):
    """Each round's senders are those that a Kalman filter needs most, and the others sleep.

    Where the training snapshots are no series, it is the same as `placed`.
    """

    sampling: ClassVar[Sampling] = "points"

    kind: str = "scheduled"
    cycle: int | None = setting(
        None,
        "Rounds until the senders repeat; if unset, enough for four turns a node, up to 128.",
        "rounds",
        ge=1,
        le=4096,
    )

    def check(self, briefing: Briefing) -> None:
        training_for_placing(self.kind, briefing)

    def plan(self, briefing: Briefing) -> Plan:
        training, slots = training_for_placing(self.kind, briefing), briefing.slots
        nodes = training.nodes
        rounds = self.cycle or min(
            math.ceil(_TURNS * nodes / slots), _LONGEST, _MOST_VALUES // nodes
        )
        if rounds <= 1 or not has_dynamics(training):
            return Placed().plan(briefing)
        noise = briefing.sensor_noise_variance + briefing.reading_mean_square.mean() / briefing.snr
        senders = training.remember(
            ("schedule", slots, rounds, np.asarray(noise).tobytes()),
            lambda: schedule(training, slots, rounds, noise),
        )
        # A node is told the place in the cycle of each slot that it sends in.
        bits = np.bincount(senders.ravel(), minlength=nodes) * float(
            math.ceil(math.log2(senders.size))
        )
        return Plan(Rota(nodes, senders), bits, follows_seed=False)
