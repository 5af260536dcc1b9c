"""Point sampling: one randomly chosen node sends in each slot."""

from typing import ClassVar, Literal

import numpy as np

from ensemble_sim.core.operators.points import Points
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings


def random_points(seed: int, nodes: int, slots: int, replacement: bool = False) -> Points:
    """One random sender for each slot.

    Without replacement, no node sends twice before every node has sent once. Adding slots keeps the
    earlier senders, so the points of a sweep or a search over slots share their draws.
    """
    generator = np.random.default_rng(seed)
    if replacement:
        return Points(generator.integers(nodes, size=slots), nodes)
    return Points(np.resize(generator.permutation(nodes)[:slots], slots), nodes)


class PointSampling(SchemeSettings):
    """Every node works out the senders from the beacon's seed."""

    sampling: ClassVar[Sampling] = "points"
    kind: Literal["points"] = "points"
    replacement: bool = setting(False, "Draw each slot's sender afresh, so that some repeat.")

    def plan(self, briefing: Briefing) -> Plan:
        nodes, slots = briefing.deployment.nodes, briefing.slots
        return Plan(
            lambda seed, _: random_points(seed, nodes, slots, self.replacement),
            mean_column_energy=np.full(nodes, slots / nodes),
            follows_seed=True,
        )

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return 16.0 * (nodes + slots)
