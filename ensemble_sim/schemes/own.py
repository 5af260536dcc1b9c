"""A user's own scheme, wrapped so that it has the common keys and its weights are checked.

The scheme gets copies of all that it is shown, and the engine keeps copies of all that it returns.
"""

import contextlib
from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.copies import detached
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Briefing, Plan, Scheme, Stage, Stages
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.recovery.reconstruct import as_projection
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.schemes.catalog import SCHEMES


class OwnScheme(SchemeSettings):
    """Wraps an object with a `plan` method, or a function `weights(seed, briefing)`."""

    kind: Literal["own"] = "own"
    scheme: Any = setting(REQUIRED, "The user's object or function.")

    def plan(self, briefing: Briefing) -> Plan:
        briefing = detached(briefing)
        if isinstance(self.scheme, Scheme):
            plan = self.scheme.plan(briefing)
        else:
            plan = Plan(lambda seed, _: self.scheme(seed, briefing))
        if not isinstance(plan, Plan):
            raise InputError(f"a scheme's plan method must return an es.Plan, not {plan!r}")
        slots, nodes = briefing.slots, briefing.deployment.nodes

        def weights(seed: int, round_index: int) -> Projection:
            assert plan.weights is not None
            matrix = as_projection(plan.weights(seed, round_index))
            if matrix.shape != (slots, nodes):
                raise InputError(
                    f"weights must be slots × nodes, {slots, nodes}, not {matrix.shape}"
                )
            return detached(matrix)

        def stages(seed: int, round_index: int, previous: Estimate | None) -> Stages:
            assert plan.stages is not None
            own, seen = plan.stages(seed, round_index, detached(previous)), None
            if not isinstance(own, Generator):
                raise InputError("stages must be a generator function, which yields each es.Stage")
            with contextlib.suppress(StopIteration):
                while True:
                    seen = yield _checked_stage(own.send(detached(seen)), nodes)

        return replace(plan, stages=stages) if plan.stages else replace(plan, weights=weights)


def _checked_stage(stage: Any, nodes: int) -> Stage:
    if not isinstance(stage, Stage):
        raise InputError(f"stages must yield es.Stage(weights), not a {type(stage).__name__}")
    weights = stage.weights
    is_one_row = isinstance(weights, np.ndarray) and weights.ndim == 1
    weights = as_projection(weights[np.newaxis] if is_one_row else weights)
    if weights.nodes != nodes:
        raise InputError(
            f"a stage's weights need a column for each of {nodes:,} nodes, not {weights.nodes:,}"
        )
    return replace(stage, weights=detached(weights))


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
