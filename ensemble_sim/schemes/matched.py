"""Matched projections: the signals of a smooth field add up coherently."""

from typing import Literal

from ensemble_sim.core.bases.named import BasisName, check_basis, make_basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.model.protocols import Briefing, Plan
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings


class Matched(SchemeSettings):
    """In slot j a node weights its reading by its entry of basis function j, coarsest first.

    It computes that from its own place, so there is nothing to download.
    """

    kind: Literal["matched"] = "matched"
    basis: BasisName = setting("haar", "The basis whose first functions are sent.")

    def check(self, briefing: Briefing) -> None:
        check_basis(self.basis, briefing.deployment)

    def plan(self, briefing: Briefing) -> Plan:
        rows = BasisRows(make_basis(self.basis, briefing.deployment), briefing.slots)
        return Plan(lambda _seed, _round: rows)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return 100.0 * (nodes + slots)
