"""The digital networks that an ensemble is measured against.

`Hybrid` follows Luo, Xiang and Rosenberg, "Does compressed sensing improve the throughput of
wireless sensor networks?", IEEE ICC 2010.
"""

from typing import ClassVar, Literal

from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.ensemble.digital.rounds import DigitalPlan
from ensemble_sim.ensemble.turns import Turns
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.radio.links import DigitalLink
from ensemble_sim.schemes.base import SchemeSettings


class _Collection(DigitalLink, SchemeSettings):
    """Quantized readings travel as they are. A round lasts as long as its packets take."""

    sampling: ClassVar[Sampling] = "points"
    uses_slots: ClassVar[bool] = False
    multihop: ClassVar[bool]

    reporters: int | None = setting(
        None, "How many nodes report, taking turns across rounds; all of them if unset.", gt=0
    )
    report_change: float | None = setting(
        None,
        "A node reports only once its reading is this far from the last one that it delivered.",
        "field",
        ge=0,
        le=1e100,
    )

    def plan(self, briefing: Briefing) -> Plan:
        nodes = briefing.deployment.nodes
        count = min(self.reporters or nodes, nodes)
        return DigitalPlan(
            Turns(nodes, count),
            follows_seed="first",
            link=self,
            multihop=self.multihop,
            report_change=self.report_change,
        )


class Tdma(_Collection):
    """Each node in turn sends its reading straight to the fusion center.

    The rules of a link are the same for `tree` and `hybrid`. A node may radiate all of
    `power.total`, up to its peak power. A symbol lasts 1/`bits_per_slot` of a slot, so its noise
    power is `bits_per_slot` times a slot's. The quantizer leaves room for sensor noise, unless you
    state `field.value_range`.

    A `shannon` packet is sent with the power noise × loss × (2^(2·rate) − 1) × gap, and with enough
    to reach the sensitivity. It is lost if a fade puts that over the limit. A `bpsk` packet is lost
    if it arrives below the sensitivity or if any bit is wrong, each with the chance Q(√SNR). Each
    attempt meets a new fade.

    Unless you set `code_rate`, a link takes the fastest rate whose energy is within 10% of the
    least. The rates run from 1 bit a symbol down to 1/256, and a node that needs a lower one has no
    link. The energy includes the circuits at both ends and, if rounds have no period, the other
    nodes' sleep. Such a link leaves enough margin, if it can, to lose at most one packet in 1,000,
    and lets an attempt pass in a deep fade if waiting is cheaper. If the packets would overrun the
    period, the slowest links speed up.

    Under `report_change`, a reading takes ⌈log₂ nodes⌉ more bits for its address, and a node learns
    at no cost whether it arrived. A steady drift adds δ²/3 to the variance of a silent node's
    value. The decoder is told of that as far as the nodes keep reporting.
    """

    multihop: ClassVar[bool] = False
    kind: Literal["tdma"] = "tdma"


class Tree(_Collection):
    """Each node forwards its own reading and its children's to its parent.

    Each node takes the cheapest path to the fusion center. A link costs its energy for one bit,
    times the square of its expected attempts. A node considers the fusion center, its 32 nearest
    neighbors, and the 6 nearest nodes that are a hop closer. Where all links are alike, the tree is
    a star.

    The tree is rebuilt in the round after a relay dies or a node returns, which costs each node one
    beacon sent and one heard. A node that misses a round's beacon still relays, but does not
    report. Under `report_change`, a relay does not listen for a silent child, and the fusion center
    drops a node's last value only when a rebuilt tree lacks that node.
    """

    multihop: ClassVar[bool] = True
    kind: Literal["tree"] = "tree"


class Hybrid(DigitalLink, SchemeSettings):
    """Compressive gathering: the tree adds up one Rademacher projection for each of `slots`.

    Sums are exact, so they take ⌈log₂ nodes⌉ more bits than a reading. The decoder always gets
    `slots` sums, even of readings that reached the fusion center unsummed.
    """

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
