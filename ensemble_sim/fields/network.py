"""The [network] table: how many nodes there are, and where."""

import math
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt, field_validator, model_validator

from ensemble_sim.core.layout import MAX_NODES
from ensemble_sim.model.key_types import Encoding, OneOrMany, Positions
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.model.streams import Streams
from ensemble_sim.readers.keys import Column, ReadKeys

Point = tuple[float, float]
_READ_KEYS = ("positions", "position_columns", "missing", "decimal", "encoding")


class Network(Settings):
    """The nodes and their sensors.

    `nodes` alone makes a grid. If no full grid has cells within 2:1 of square, its last row is
    short. A field on a line, such as `blocks`, puts the nodes on a line of length `size`.

    `positions` is a table or a GeoJSON file, or from Python a data frame, a dictionary of columns
    or an array. Its nodes are numbered in its order, and each needs a position. With `nodes` too,
    each trial takes that many at random. A heading may state a unit, as in `power (dBm)` or
    `power_mW`. One that only comes near a known heading, such as `gain`, is refused, and any other
    column gets a warning. On digital links, a node keeps to its own `power` by a silence that
    lengthens the round.
    """

    path_keys: ClassVar[tuple[str, ...]] = ("positions",)  # keys whose text names a file

    nodes: int | None = setting(None, "Number of nodes.", gt=0, le=MAX_NODES)
    grid: tuple[PositiveInt, PositiveInt] | None = setting(None, "Rows and columns of nodes.")
    layout: Literal["grid", "random", "clustered"] = setting(
        "grid", "Evenly spaced, scattered uniformly, or gathered around random centers."
    )
    clusters: int = setting(8, "Centers of a clustered layout.", gt=0, le=10**6)
    cluster_spread: float = setting(
        0.05, "A cluster's standard deviation, as a share of the longer side.", gt=0, le=1
    )
    placement_seed: int | None = setting(
        None,
        "Fixes one random placement for all trials. If unset, each trial has its own.",
        ge=0,
        lt=2**63,
    )
    positions: Positions = setting(
        None,
        "Your own nodes: a table with x and y, or longitude and latitude, and optionally "
        "noise_variance, gain_db, power and battery; or [[x, y], …] in meters.",
    )
    position_columns: tuple[str, ...] | dict[str, Column] = setting(
        (), 'Headings for the table of positions, such as ["node", "x", "y"].'
    )
    missing: OneOrMany[float | str] = setting(
        (), "Numbers or words in that table that stand for an empty cell."
    )
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark of that table.")
    encoding: Encoding = setting("utf-8", "The text encoding of that table.")
    area: tuple[Point, Point] | None = setting(
        None,
        "With positions, the lowest and the highest [x, y] that a computed field covers; if unset, "
        "the box around the nodes.",
        "m",
    )
    size: PositiveFloat | tuple[PositiveFloat, PositiveFloat] = setting(
        100.0, "The longer side of the area, or its [width, height].", "m"
    )
    fusion_center: Point | None = setting(
        None, "The receiver's [x, y]; the middle of the area if unset.", "m"
    )
    sensor_noise_variance: float = setting(0.0, "Gaussian noise on a reading.", "field²", ge=0)
    sensor_noise: Literal["round", "slot"] = setting(
        "round", "Whether a node reads once a round, or afresh each slot."
    )

    @field_validator("area")
    @classmethod
    def _check_area(cls, area: tuple[Point, Point] | None) -> tuple[Point, Point] | None:
        if area and not np.less(*area).all():
            raise ValueError("write [[x, y], [x, y]], with the lower x and y first")
        return area

    @model_validator(mode="after")
    def _check_positions(self) -> Self:
        if self.positions is None and self.area:
            raise ValueError("area applies to positions, which is not set; use size or grid")
        if self.positions is not None and (self.grid or self.layout != "grid"):
            other = "grid" if self.grid else "layout"
            raise ValueError(f"positions and {other} both place the nodes; keep one of them")
        return self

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

    def read_keys(self) -> ReadKeys:
        """The keys that say how to read the table of positions."""
        return ReadKeys(**{key: getattr(self, key) for key in _READ_KEYS})
