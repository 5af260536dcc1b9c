"""The [search] and [goal] tables: values of the error, or of any metric, to aim at."""

from typing import Any, ClassVar, Literal, Self

import pydantic

from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.schemes.base import MAX_SLOTS


class Aim(Settings):
    """A metric and a target for it. The key `mse_key` gives both at once, for the mse."""

    mse_key: ClassVar[str]

    metric: str = setting("mse", "A column of the results, built in or from `[metrics]`.")
    target: float | None = setting(None, "The value to reach, in that metric's unit.")

    @pydantic.model_validator(mode="after")
    def _check_one_target(self) -> Self:
        short = getattr(self, self.mse_key)
        if short is not None and self.metric != "mse":
            raise ValueError(f'{self.mse_key} is for the mse; give "{self.metric}" a target')
        if short is not None and self.target is not None:
            raise ValueError(f"{self.mse_key} and target both set the target; keep one of them")
        if short is None and self.target is None:
            raise ValueError(f"{self.mse_key} is required, or else metric and target; add it")
        return self

    @property
    def level(self) -> float:
        """The target, by whichever key it was given."""
        return getattr(self, self.mse_key) if self.target is None else self.target


class Search(Aim):
    """Find, for each sweep point and scheme, what it takes for a mean error to reach a target."""

    mse_key: ClassVar[str] = "target_mse"

    target_mse: float | None = setting(None, "Short for a target for the mse.", "field²", gt=0)
    vary: Literal["power", "slots"] = setting(
        "power", "Find the least total power, or the fewest slots."
    )
    max_slots: int | None = setting(
        None, "The most slots to try; the number of nodes if unset.", gt=0, le=MAX_SLOTS
    )

    def description(self) -> dict[str, Any]:
        """The search as plain values, the same whichever key gave its target."""
        return self.model_dump(exclude={"target_mse"}) | {"target": self.level}


class Goal(Aim):
    """A stated error. Results gain the share of trials that meet it, and the time it holds."""

    mse_key: ClassVar[str] = "mse"

    mse: float | None = setting(None, "Short for a target for the mse.", "field²", gt=0)
    window: int = setting(
        1, "A lifetime ends when the mean of this many rounds in a row misses the target.", gt=0
    )
