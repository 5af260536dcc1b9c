"""The digital networks that an ensemble is measured against.

`Hybrid` follows Luo, Xiang and Rosenberg, "Does compressed sensing improve the throughput of
wireless sensor networks?", IEEE ICC 2010.
"""

from typing import ClassVar, Literal

from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.ensemble.digital.rounds import DigitalPlan
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.radio.links import DigitalLink
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.schemes.points import random_points

_GRAPH_BYTES_A_NODE = 6000.0  # the routing graph, with its tables of neighbors


class _Collection(DigitalLink, SchemeSettings):
    """Quantized readings travel as they are. A round lasts as long as its packets take."""

    sampling: ClassVar[Sampling] = "points"
    uses_slots: ClassVar[bool] = False
    multihop: ClassVar[bool]

    reporters: int | None = setting(
        None, "How many nodes report, drawn afresh each round; all of them if unset.", gt=0
    )

    def plan(self, briefing: Briefing) -> Plan:
        nodes = briefing.deployment.nodes
        count = min(self.reporters or nodes, nodes)
        return DigitalPlan(
            lambda seed, _: random_points(seed, nodes, count), link=self, multihop=self.multihop
        )

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return nodes * (_GRAPH_BYTES_A_NODE if self.multihop else 200.0)


class Tdma(_Collection):
    """Each node in turn sends its reading straight to the fusion center."""

    multihop: ClassVar[bool] = False
    kind: Literal["tdma"] = "tdma"


class Tree(_Collection):
    """Each node forwards its own reading and its children's to its parent."""

    multihop: ClassVar[bool] = True
    kind: Literal["tree"] = "tree"


class Hybrid(DigitalLink, SchemeSettings):
    """Compressive gathering: the tree adds up one Rademacher projection for each of `slots`."""

    sampling: ClassVar[Sampling] = "chips"
    kind: Literal["hybrid"] = "hybrid"
    pure: bool = setting(
        False, "Every node sends sums, even one with fewer readings than that to forward."
    )

    def plan(self, briefing: Briefing) -> Plan:
        nodes, slots = briefing.deployment.nodes, briefing.slots
        return DigitalPlan(
            lambda seed, _: Rademacher(seed, nodes, slots),
            link=self,
            multihop=True,
            sums_above=0 if self.pure else slots,
        )

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return nodes * (_GRAPH_BYTES_A_NODE + 3.0 * slots)
