"""Random projections: each node derives a sign for each slot from the beacon's seed.

This is the scheme of Haupt and Nowak, whose paper docs/papers.md compares with the simulator.
"""

from typing import ClassVar, Literal

from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.schemes.base import SchemeSettings


class RademacherScheme(SchemeSettings):
    """Independent fair signs."""

    sampling: ClassVar[Sampling] = "chips"
    kind: Literal["rademacher"] = "rademacher"

    def plan(self, briefing: Briefing) -> Plan:
        return Plan(
            lambda seed, _: Rademacher(seed, briefing.deployment.nodes, briefing.slots),
            follows_seed=True,
        )

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return nodes * (slots + 64) / 4


class WalshScheme(SchemeSettings):
    """Signs from a Hadamard matrix, which is never stored: the choice for very many nodes."""

    sampling: ClassVar[Sampling] = "chips"
    kind: Literal["walsh"] = "walsh"

    def plan(self, briefing: Briefing) -> Plan:
        return Plan(
            lambda seed, _: Walsh(seed, briefing.deployment.nodes, briefing.slots),
            follows_seed=True,
        )

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return 32.0 * (nodes + slots)
