"""Random projections: each node derives a sign for each slot from the beacon's seed.

This is the scheme of Haupt and Nowak, whose paper docs/model.md compares with the simulator.
"""

from typing import ClassVar, Literal

from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.schemes.base import SchemeSettings


class RademacherScheme(SchemeSettings):
    """Independent fair signs.

    A node needs only the seed and its address; `help(es.Rademacher)` gives the rule. The chips take
    two bits each, and there may be 2³⁸ of them. Large products use up to `NUMBA_NUM_THREADS`
    threads, which changes no number.
    """

    sampling: ClassVar[Sampling] = "chips"
    kind: Literal["rademacher"] = "rademacher"

    def plan(self, briefing: Briefing) -> Plan:
        return Plan(
            lambda seed, _: Rademacher(seed, briefing.deployment.nodes, briefing.slots),
            follows_seed=True,
        )


class WalshScheme(SchemeSettings):
    """Signs from a Hadamard matrix, which is never stored: the choice for very many nodes."""

    sampling: ClassVar[Sampling] = "chips"
    kind: Literal["walsh"] = "walsh"

    def plan(self, briefing: Briefing) -> Plan:
        return Plan(
            lambda seed, _: Walsh(seed, briefing.deployment.nodes, briefing.slots),
            follows_seed=True,
        )
