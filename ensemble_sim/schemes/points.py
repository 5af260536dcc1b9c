"""Point sampling: one node sends in each slot, and the nodes take turns in a random order."""

from typing import ClassVar, Literal

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.turns import Turns
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings


class PointSampling(SchemeSettings):
    """Every node works out the senders from the beacon's seed."""

    sampling: ClassVar[Sampling] = "points"
    kind: Literal["points"] = "points"
    replacement: bool = setting(False, "Draw each slot's sender afresh, so that some repeat.")
    senders: int = setting(
        1,
        "Nodes that send in each slot, or in each part of one, for the antennas to tell apart. "
        'More than one needs sync = "none".',
        gt=0,
    )

    @property
    def sends(self) -> Literal["sums", "points"]:
        return "sums" if self.senders > 1 else "points"

    def check(self, briefing: Briefing) -> None:
        if self.senders > (nodes := briefing.deployment.nodes):
            raise InputError(
                f"senders = {self.senders:,} is more than the {nodes:,} nodes; lower it"
            )

    def plan(self, briefing: Briefing) -> Plan:
        nodes, count = briefing.deployment.nodes, briefing.slots * self.senders
        turns = Turns(nodes, count, self.senders)

        def drawn_afresh(seed: int, _: int) -> Projection:
            return turns.weights_of(np.random.default_rng(seed).integers(nodes, size=count))

        weights = drawn_afresh if self.replacement else turns
        # A node that is drawn twice for one slot sends with the weight 2.
        energy = np.full(nodes, count / nodes * (1 + self.replacement * (self.senders - 1) / nodes))
        return Plan(weights, mean_column_energy=energy, follows_seed=self.replacement or "first")
