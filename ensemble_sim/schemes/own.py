"""A user's own scheme, given the keys that every scheme has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.protocols import Briefing, Plan, Scheme
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.recovery.reconstruct import as_projection
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.schemes.catalog import SCHEMES


class OwnScheme(SchemeSettings):
    """Wraps an object with a `plan` method, or a function `weights(seed, briefing)`."""

    kind: Literal["own"] = "own"
    scheme: Any = setting(REQUIRED, "The user's object or function.")

    def plan(self, briefing: Briefing) -> Plan:
        if isinstance(self.scheme, Scheme):
            plan = self.scheme.plan(briefing)
        else:
            plan = Plan(lambda seed, _: self.scheme(seed, briefing))
        expected = (briefing.slots, briefing.deployment.nodes)

        def weights(seed: int, round_index: int) -> Projection:
            matrix = as_projection(plan.weights(seed, round_index))
            if matrix.shape != expected:
                raise InputError(f"weights must be slots × nodes, {expected}, not {matrix.shape}")
            return matrix

        return replace(plan, weights=weights)


def as_scheme(choice: Any) -> SchemeSettings:
    """A scheme from its kind or its table. A user's own may stand wherever a kind does."""
    if isinstance(choice, SchemeSettings):
        return choice
    table = choice if isinstance(choice, Mapping) else {"kind": choice}
    kind = table.get("kind")
    if isinstance(kind, Scheme) or callable(kind):
        table = {**table, "kind": "own", "scheme": kind}
    if table.get("kind") != "own":
        return SCHEMES.build(table)
    if isinstance(table.get("scheme"), str):
        raise ValueError("this scheme was defined in Python; run it from the script that holds it")
    return OwnScheme.model_validate(table)
