"""The [power] table: the budget of radiated power, and how it scales with density."""

from typing import Literal, Self

import pydantic

from ensemble_sim.model.settings import Settings, Watts, setting
from ensemble_sim.radio.control import Control

DEFAULT_TOTAL = 1e-3  # W


class Power(Settings):
    """Mean radiated power during a burst, scaled by (nodes / reference_nodes) ** exponent.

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
        "Set the transmit gain from the field's true mean square, so that the budget is what is "
        "radiated; or from the declared one, with no feedback.",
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
