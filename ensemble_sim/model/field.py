"""A recorded field: snapshots of nodes, and where the nodes are."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from ensemble_sim.core.arrays import Array, extents, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout


@dataclass(frozen=True, eq=False, repr=False)
class Field:
    """Snapshots of a recorded field, and where its nodes are. `read_field` makes one from a file.

    Parameters
    ----------
    values : array of shape (snapshots, nodes)
        The readings in time order. NaN or a masked cell is a gap.
    positions : array of shape (nodes, 2), or (nodes,) on a line
        x and y in meters.
    shape : (rows, columns) or (nodes,), optional
        The grid or line that the nodes lie on, in row-major order. Unset, they are scattered.
    cells : array of shape (nodes,), optional
        Each node's flat index into the grid, where some cells have no node.
    to_scale : bool
        False where the source gave no positions. Cells are then one unit apart, and a study
        stretches them to `network.size`.
    times : array of shape (snapshots,), optional
        datetime64 in UTC, plain numbers, or ISO text for a climate model's calendar.
    time_unit : str
        The unit of times that are plain numbers, such as "s" or "h", if it is known.
    names : tuple of str, optional
        The stations' names, one for each node.
    longitude, latitude : arrays of shape (nodes,), optional
        In degrees.
    variable, units : str
        What was measured and in what units, for labels.
    dropped : dict
        How many stations, cells or snapshots the reader left out, by reason.
    notes : tuple of str
        What else the reader did or assumed.
    rows_may_be_snapshots : bool
        True for a bare matrix that was read as one image. A study that sets `train` reads its
        rows as snapshots.

    Examples
    --------
    >>> Field(np.zeros((10, 3)), [[0, 0], [10, 0], [0, 20]], units="K")
    Field(10 snapshots × 3 nodes, scattered)
    """

    values: Array
    positions: Array
    _: KW_ONLY
    shape: tuple[int, ...] | None = None
    cells: Array | None = None
    to_scale: bool = True
    times: Array | None = None
    time_unit: str = ""
    names: tuple[str, ...] | None = None
    longitude: Array | None = None
    latitude: Array | None = None
    variable: str = ""
    units: str = ""
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    rows_may_be_snapshots: bool = False

    def __post_init__(self) -> None:
        values = np.atleast_2d(with_gaps(self.values))
        positions = with_gaps(self.positions)
        positions = positions[:, None] if positions.ndim == 1 else positions
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "positions", positions)
        if values.ndim != 2 or positions.shape not in ((self.nodes, 1), (self.nodes, 2)):
            raise InputError(
                f"a Field takes values as snapshots × nodes and positions as nodes × 2, "
                f"not {values.shape} and {positions.shape}"
            )
        on_grid = math.prod(self.shape or (self.nodes,)) if self.cells is None else len(self.cells)
        if on_grid != self.nodes:
            raise InputError(f"the grid has {on_grid} nodes, but the values have {self.nodes}")
        if not np.isfinite(positions).all():
            raise InputError("a Field's positions must be finite")
        if not values.size or not np.isfinite(self.value_range).all():
            raise InputError("a Field's values must be finite, or NaN for a gap, and not all gaps")

    @property
    def snapshots(self) -> int:
        """The number of snapshots."""
        return self.values.shape[0]

    @property
    def nodes(self) -> int:
        """The number of nodes."""
        return self.values.shape[1]

    @property
    def layout(self) -> Layout:
        """The positions and the grid, as decoders take them."""
        return Layout(self.positions, self.shape, self.cells)

    @property
    def dates(self) -> Array | None:
        """The times as datetime64[ms], or None if they are plain numbers, text or absent."""
        times = np.asarray(self.times)
        if times.dtype.kind == "O" and times.ndim == 1:
            import pandas as pd

            times = pd.Index(times.tolist()).values
        return times.astype("datetime64[ms]") if times.dtype.kind == "M" else None

    @property
    def value_range(self) -> tuple[float, float]:
        """The lowest and the highest reading."""
        low, high = (extreme.reduce(self.values, axis=None) for extreme in (np.fmin, np.fmax))
        return float(low), float(high)

    @property
    def remarks(self) -> tuple[str, ...]:
        """All that the user should be told: what was dropped, then the notes."""
        counts = (f"{reason}: {count:,} dropped" for reason, count in self.dropped.items())
        return (*counts, *self.notes)

    def describe(self) -> dict[str, str]:
        """The main facts, as `ensemble-sim inspect` prints them.

        Returns
        -------
        dict
            Plain text under headings such as "nodes", "extent", "range" and "gaps".

        Examples
        --------
        >>> Field([[1.0, 4.0]], [[0, 0], [30, 40]], units="K").describe()["range"]
        '1 to 4 K'
        """
        gaps = np.isnan(self.values)
        whole = self.nodes - np.count_nonzero(gaps.any(axis=0))
        facts = {
            "variable": self.variable,
            "units": self.units or "not stated",
            "nodes": f"{self.nodes:,}",
            "layout": self._layout_text(),
            "extent": self._extent_text(),
            "longitude": _span(self.longitude, "°"),
            "latitude": _span(self.latitude, "°"),
            "snapshots": f"{self.snapshots:,}",
            "times": self._times_text(),
            "range": _span(np.array(self.value_range), f" {self.units}".rstrip()),
            "gaps": f"{np.count_nonzero(gaps):,} ({gaps.mean():.2%} of the readings); "
            f"nodes with no gap: {whole:,}",
        }
        return {heading: text for heading, text in facts.items() if text}

    def __repr__(self) -> str:
        return f"Field({self.snapshots:,} snapshots × {self.nodes:,} nodes, {self._layout_text()})"

    def _layout_text(self) -> str:
        if self.shape is None:
            return "scattered"
        form = "line of" if len(self.shape) == 1 else "grid of"
        masked = "" if self.cells is None else "masked "
        return f"{masked}{form} {' × '.join(map(str, self.shape))}"

    def _extent_text(self) -> str:
        if not self.to_scale:
            return "no positions given; the nodes span network.size"
        sides = extents(self.positions)
        divisor, unit = (1000, "km") if sides.max() >= 10_000 else (1, "m")
        return f"{' × '.join(f'{side / divisor:,.5g}' for side in sides)} {unit}"

    def _times_text(self) -> str:
        if self.times is None:
            return ""
        ends = (
            str(time).replace("T", " ").removesuffix(" 00:00:00") for time in self.times[[0, -1]]
        )
        return " to ".join(dict.fromkeys(ends))


def _span(values: Array | None, unit: str) -> str:
    return "" if values is None else f"{np.nanmin(values):.6g} to {np.nanmax(values):.6g}{unit}"
