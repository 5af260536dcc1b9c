"""Decoding a dense line or grid at the resolution that its slots can support.

A few slots cannot resolve many nodes. A decoder that tries takes far longer, and its priors, which
look a fixed number of nodes around, see too little of the field. So the observation is restated for
a grid of cells, and the estimate on that grid is interpolated back to the nodes.
"""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.fft import dctn, idctn, next_fast_len

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.core.compiled.jit import kernel
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import BasisFunctions, Dense, Projection
from ensemble_sim.core.partition import Partition
from ensemble_sim.model.noise import one_if_alike
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.steps import Reduced

# The cells' sums of chips are held as a matrix of at most this many entries. A larger one would be
# slower to multiply by than the chips themselves. A round choice.
_MOST_SUMS = 2**23
# Chips that are unpacked at once. More take fewer calls, and no longer fit the processor's cache.
_CHIPS_AT_ONCE = 2**20


def coarsened(observation: Observation, cells: float) -> Reduced | None:
    """The observation on the widest cells that number `cells` or more.

    None if those are single nodes, if the nodes do not fill a line or a grid, or if the rows are
    not chips, cosines or point samples.
    """
    layout, projections, noise = observation.layout, observation.projections, observation.noise
    if layout.shape is None or not layout.is_full_grid:
        return None
    axes = sum(side > 1 for side in layout.shape) or 1
    if (width := int((layout.nodes / cells) ** (1 / axes) + 1e-9)) < 2:
        return None
    partition = _partition(tuple(layout.shape), width)
    to_nodes: Callable[[Array], Array] = partition.interpolate
    rows: Projection | None = None
    if projections.sampled_nodes is not None:
        rows = Points(partition.cell_of[projections.sampled_nodes], partition.size)
    elif projections.basis_functions is not None and len(layout.shape) <= 2:
        to_nodes = functools.partial(_resampled, shape=partition.shape, finer=layout.shape)
        rows = _cosines_of_cells(projections.basis_functions, partition.cell_layout, to_nodes)
    elif projections.chip_size and projections.slots * partition.size <= _MOST_SUMS:
        rows = _ChipSums(projections, partition)
    if rows is None:
        return None
    # There are far more nodes than slots, so each slot has sensor noise of its own.
    on_cells = replace(
        observation,
        projections=rows,
        layout=partition.cell_layout,
        offset=partition.means(observation.offset),
        sensor_noise_variance=0.0,
        channel_noise_variance=one_if_alike(noise.by_sample(projections))
        if noise.slot_is_known
        else None,
        training=None,
        mean_square=None,
    )
    return Reduced(on_cells, to_nodes, partition.means)


@functools.lru_cache(maxsize=4)
def _partition(shape: tuple[int, ...], width: int) -> Partition:
    # The priors use cosine transforms, which are slow on a length with a large prime factor.
    sides = (min(next_fast_len(-(-side // width), real=True), side) for side in shape)
    return Partition(Layout(grid_positions(shape), shape), tuple(sides))


def _resampled(values: Array, shape: tuple[int, ...], finer: tuple[int, ...]) -> Array:
    """The field on the `finer` grid that has the same cosine series as `values`."""
    return idctn(dctn(values.reshape(shape), norm="forward"), s=finer, norm="forward").ravel()


def _cosines_of_cells(
    functions: BasisFunctions, cells: Layout, to_nodes: Callable[[Array], Array]
) -> Projection | None:
    """The cells' own cosines as rows, if the functions that were sent are those, resampled."""
    cosines = make_basis("dct", cells)
    # Give each cosine its number as its coefficient, and see in which slots the numbers turn up.
    numbered = to_nodes(cosines.synthesize(np.arange(1.0, cells.nodes + 1)))
    gain = (len(numbered) / cells.nodes) ** 0.5
    numbers = functions.basis.analyze(numbered)[functions.indices] / gain
    whole = np.rint(numbers)
    if whole.min() < 1 or np.abs(numbers - whole).max() > 1e-6:
        return None
    return BasisRows(cosines, whole.astype(int) - 1, functions.scales * gain)


class _ChipSums(Dense):
    """The sums of chips over cells. Like the chips, they are independent and of mean zero."""

    has_independent_entries = True

    def __init__(self, chips: Projection, partition: Partition) -> None:
        sums = np.zeros((chips.slots, partition.size), np.float32)
        edges = np.flatnonzero(np.diff(partition.cell_of, prepend=-1, append=-1))
        cells, batch = partition.cell_of[edges[:-1]], max(8, _CHIPS_AT_ONCE // chips.nodes)
        for start in range(0, chips.slots, batch):
            signs = np.ascontiguousarray(chips.chips(start, start + batch))
            _add_runs(signs, edges, cells, sums[start : start + batch])
        super().__init__(sums.astype(np.float64) * (chips.chip_size or 1.0))
        self._single = self.matrix.astype(np.float32)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return (self._single if values.dtype == np.float32 else self.matrix)[start:stop] @ values

    def backward(self, samples: Array) -> Array:
        return samples @ (self._single if samples.dtype == np.float32 else self.matrix)


@kernel
def _add_runs(signs: Array, edges: Array, cells: Array, sums: Array) -> None:
    """Add the signs of nodes edges[r]:edges[r + 1], which all lie in cells[r], to that cell."""
    for slot in range(len(signs)):
        row = signs[slot]
        for run in range(len(cells)):
            total = np.int32(0)
            for sign in row[edges[run] : edges[run + 1]]:
                total = np.int32(total + sign)
            sums[slot, cells[run]] += total
