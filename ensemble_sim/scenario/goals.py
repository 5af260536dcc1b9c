"""The [search] and [goal] tables: errors that a study aims at."""

from typing import Literal

from ensemble_sim.model.settings import REQUIRED, Settings, setting
from ensemble_sim.schemes.base import MAX_SLOTS


class Search(Settings):
    """Find, for each sweep point and scheme, what it takes to reach a mean error."""

    target_mse: float = setting(REQUIRED, "The mean error to reach.", "field²", gt=0)
    vary: Literal["power", "slots"] = setting(
        "power", "Find the least total power, or the fewest slots."
    )
    max_slots: int | None = setting(
        None, "The most slots to try; the number of nodes if unset.", gt=0, le=MAX_SLOTS
    )


class Goal(Settings):
    """A stated error. Results gain the share of trials that meet it, and the time it holds."""

    mse: float = setting(REQUIRED, "The stated error.", "field²", gt=0)
    window: int = setting(
        1, "A lifetime ends when the mean error of this many rounds in a row exceeds it.", gt=0
    )
