"""Over-the-air computation of the field's mean: every node sends with the weight 1."""

from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.model.protocols import Briefing, Plan
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.catalog import as_decoder
from ensemble_sim.schemes.base import SchemeSettings


class MeanScheme(SchemeSettings):
    """Every node has the weight 1, so the air adds up the field. More slots repeat the sum.

    Its default decoder is `mean`. With training, `wiener` also uses the readings' correlation. On a
    fixed field, or a recording with no training, set `field.offset`, since the default would give
    the mean away.
    """

    kind: Literal["mean"] = "mean"
    decoder: Annotated[Any, pydantic.BeforeValidator(as_decoder)] = setting(
        "mean", "A decoder's kind, or a table of its settings.", validate_default=True
    )

    def check(self, briefing: Briefing) -> None:
        if briefing.known.offset_reveals_mean:
            raise InputError(
                "the default offset is the mean of the scored snapshots, so it would give away "
                'what the "mean" scheme computes; set field.offset, such as field.offset = 0'
            )

    def plan(self, briefing: Briefing) -> Plan:
        ones = Dense(np.broadcast_to(1.0, (briefing.slots, briefing.deployment.nodes)))
        return Plan(lambda _seed, _round: ones, follows_seed=False)
