"""The [power] table: the budget of radiated power, and how it scales with density."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import pydantic

from ensemble_sim.model.quantities import Watts
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.radio.control import Control

DEFAULT_TOTAL = 1e-3  # W


class Factor(NamedTuple):
    """`level` is the power that the nodes really have to send, over what was declared. The squared
    gain is divided by `backoff`, which is larger where a node would exceed a limit of its own."""

    level: float = 1.0
    backoff: float = 1.0


@dataclass
class Calibration:
    """What was measured before the trials, and so says nothing of any of their rounds.

    `factors` has one entry for each stage number. `shared_slots` is the mean number of slots in
    those stages of a round that send sums. `senders` is the number of nodes that sent in any round
    of a plan without stages. It is 0 if it was not measured.
    """

    factors: Sequence[Factor] = (Factor(),)
    shared_slots: float | None = None
    senders: int = 0

    def factor(self, stage: int) -> Factor:
        """A stage that no draw has reached takes the factor of the last that one did."""
        return self.factors[min(stage, len(self.factors) - 1)]


class Power(Settings):
    """Mean radiated power during a burst, scaled by (nodes / reference_nodes) ** exponent.

    The calibrated gain allows for path loss, but only for the mean cost of shadowing and fading, so
    one trial may radiate more or less. On a fixed field or a recording it is calibrated over all
    the rounds of a trial, so changing `rounds` can change the first round. `help(es.Plan)` says how
    a scheme of your own is calibrated.

    Under any `control` but `inversion`, a node's limit is on its mean power over a burst. For
    `optimal`, let node i have the channel gain hᵢ and the limit Pᵢ, and sort the amplitudes qᵢ =
    |hᵢ|·√Pᵢ in rising order. For readings of unit variance and the noise power N, the receiver
    divides the sum by s = min over j of (N + q₁² + … + qⱼ²)/(q₁ + … + qⱼ). Nodes with qᵢ < s send
    at their limit, and the others arrive with the amplitude s. The sender of a point sample always
    sends at its limit.

    These policies measure the channels once in `coherence_rounds` under fading, and once a trial
    under shadowing alone. The gains are exact unless `estimation_error` is set, and reach the
    decoder as part of the weights. Powers that followed each node's true mean square would reveal
    the field, so the policies use the declared ones, times one calibrated factor. A round in which
    a policy silences every node is an `outage`.

    >>> Power(per_node="1 uW", exponent=-2.0).total_watts(2048)
    0.000512
    """

    total: Watts | None = setting(
        None, "Mean radiated power, summed over the nodes; 1 mW if neither key is set.", "W", gt=0
    )
    per_node: Watts | None = setting(None, "The total over the number of nodes.", "W", gt=0)
    exponent: float = setting(
        0.0, "The power given scales as (nodes / reference_nodes) ** exponent.", ge=-8, le=8
    )
    reference_nodes: int = setting(1024, "The density at which the power is as given.", gt=0)
    gain: Literal["measured", "declared"] = setting(
        "measured",
        "Calibrate the transmit gain in advance, so that the budget is radiated on average; or "
        "trust the declared mean square.",
    )
    control: Control = setting(
        "inversion",
        "How nodes meet their channels. All but inversion take per_node as each node's limit. From "
        "Python, also a function of an es.Uplink.",
    )

    @pydantic.model_validator(mode="after")
    def _refuse_two_budgets(self) -> Self:
        if self.total is not None and self.per_node is not None:
            raise ValueError("total and per_node both set the budget; keep one of them")
        return self

    def total_watts(self, nodes: int) -> float:
        given = self.per_node * nodes if self.per_node else self.total or DEFAULT_TOTAL
        return given * (nodes / self.reference_nodes) ** self.exponent
