"""The [search] and [goal] tables: values of the error, or of any metric, to aim at."""

from typing import Any, ClassVar, Literal, Self, get_args

import pydantic

from ensemble_sim.core.layout import MAX_NODES
from ensemble_sim.model.metric import ERRORS, metric_named
from ensemble_sim.model.quantities import in_unit
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.schemes.base import MAX_SLOTS

_ERROR_TARGET = "A target for the error: `map_mse` if the nodes vary, and otherwise `mse`."
Varied = Literal["nodes", "slots", "power"]


class Aim(Settings):
    """A metric and a target for it. The key `mse_key` is the target for an error."""

    mse_key: ClassVar[str]

    metric: str = setting(
        "mse", "A column of the results, built in or from `[metrics]`. Unset, the scenario's."
    )
    target: float | None = setting(None, "The value to reach, in that metric's unit.")

    @pydantic.field_validator("target", mode="before")
    @classmethod
    def _in_unit_of_metric(cls, target: Any, so_far: pydantic.ValidationInfo) -> Any:
        return in_unit(target, metric_named(so_far.data.get("metric", "mse")).unit)

    @pydantic.model_validator(mode="after")
    def _check_one_target(self) -> Self:
        short = getattr(self, self.mse_key)
        if short is not None and self.metric not in ERRORS:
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
    """Find, for each sweep point and scheme, what it takes for a mean error to reach a target.

    Where higher is better, as for `snr_db`, it asks for at least the target. Trials with no value
    for the metric are left out of its mean. A search for power needs a noisy channel.

    The powers that are tried lie 2 dB apart. Three trials bracket the answer, and then all trials
    run at the powers around it, on the same draws. The error above its floor is interpolated on
    logarithmic axes or, where it falls steeply, bisected to 1% in power. Slots are bisected to one.
    The answer's interval holds every value at which the mean error's own covers the target.

    More power can raise the error, by clipping or by draining batteries. So before it gives up, a
    search scans the SNRs from −60 to 100 dB for a dip in the error.
    """

    mse_key: ClassVar[str] = "target_mse"

    target_mse: float | None = setting(None, _ERROR_TARGET, "field²", gt=0)
    vary: Varied | tuple[Varied, ...] = setting(
        "power",
        "Find the least total power, or the fewest slots. With the nodes, or a list of several, "
        "find the design with the best `objective`. For `tdma` and `tree`, slots are `reporters`.",
    )
    objective: str | None = setting(
        None, "The column that a design should be best in; `energy` if unset."
    )
    max_nodes: int | None = setting(
        None, "The most nodes to try; the scenario's if unset.", gt=0, le=MAX_NODES
    )
    max_slots: int | None = setting(
        None, "The most slots to try; the number of nodes if unset.", gt=0, le=MAX_SLOTS
    )

    @pydantic.field_validator("vary", mode="before")
    @classmethod
    def _check_varied(cls, vary: Any) -> Any:
        names = list(vary) if isinstance(vary, list | tuple) else [vary]
        if not names or any(name not in get_args(Varied) for name in names):
            raise ValueError('must be "nodes", "slots" or "power", or a list of them')
        return vary

    @pydantic.model_validator(mode="after")
    def _check_max_nodes(self) -> Self:
        if self.max_nodes and "nodes" not in self.varied:
            raise ValueError('max_nodes does nothing unless vary has "nodes"; add it, or remove it')
        return self

    @property
    def varied(self) -> list[str]:
        given = (self.vary,) if isinstance(self.vary, str) else self.vary
        return [name for name in get_args(Varied) if name in given]

    @property
    def finds_design(self) -> bool:
        """Whether it looks for the best objective, and not just the least power or slots."""
        return self.objective is not None or self.varied not in (["power"], ["slots"])

    def description(self) -> dict[str, Any]:
        """The search as plain values, the same however it was written."""
        plain = self.model_dump(include={"metric", "max_slots"}) | {"target": self.level}
        if not self.finds_design:
            return plain | {"vary": self.varied[0]}
        objective = self.objective or "energy"
        return plain | {"vary": self.varied, "objective": objective, "max_nodes": self.max_nodes}


class Goal(Aim):
    """A stated error. Results gain the share of trials that meet it, and the time it holds.

    A trial whose metric is NaN is left out of that share. A `warm_up` keeps a tracker's cold start
    from deciding the lifetime.
    """

    mse_key: ClassVar[str] = "mse"

    mse: float | None = setting(None, _ERROR_TARGET, "field²", gt=0)
    window: int = setting(
        1, "A lifetime ends when the mean of this many rounds in a row misses the target.", gt=0
    )
