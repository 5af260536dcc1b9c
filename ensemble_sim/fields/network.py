"""The [network] table: how many nodes there are, and where."""

import math
from typing import Literal, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from ensemble_sim.core.layout import MAX_NODES
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.model.streams import Streams


class Network(Settings):
    """The nodes and their sensors."""

    nodes: int | None = setting(None, "Number of nodes.", gt=0, le=MAX_NODES)
    grid: tuple[PositiveInt, PositiveInt] | None = setting(None, "Rows and columns of nodes.")
    layout: Literal["grid", "random"] = setting("grid", "Evenly spaced, or scattered uniformly.")
    placement_seed: int | None = setting(
        None,
        "Fixes one random placement for all trials. If unset, each trial has its own.",
        ge=0,
        lt=2**63,
    )
    size: float = setting(100.0, "The longer side of the area.", "m", gt=0)
    fusion_center: tuple[float, float] | None = setting(
        None, "The receiver's [x, y]; the middle of the area if unset.", "m"
    )
    sensor_noise_variance: float = setting(0.0, "Gaussian noise on a reading.", "field²", ge=0)
    sensor_noise: Literal["round", "slot"] = setting(
        "round", "Whether a node reads once a round, or afresh each slot."
    )

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.grid is None:
            return self
        cells = math.prod(self.grid)
        if cells > MAX_NODES:
            raise ValueError(f"grid = {list(self.grid)} is past the limit of {MAX_NODES:,} nodes")
        if self.nodes not in (None, cells):
            raise ValueError(
                f"nodes = {self.nodes}, but grid = {list(self.grid)} holds {cells}; "
                "keep only one of network.nodes and network.grid"
            )
        return self

    @property
    def count(self) -> int | None:
        """The number of nodes asked for, by either key."""
        return math.prod(self.grid) if self.grid else self.nodes

    def placement_generator(self, streams: Streams) -> np.random.Generator:
        """The source of chance that places the nodes in the trial that `streams` belongs to."""
        chosen = streams if self.placement_seed is None else Streams(self.placement_seed)
        return chosen.generator("placement")
