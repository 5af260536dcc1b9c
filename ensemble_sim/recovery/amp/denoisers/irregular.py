"""Denoisers for nodes that do not fill a regular grid: masked grids and scattered nodes.

`Polynomials` works on the true positions, with samplets (Harbrecht and Multerer, 2022). `Embedding`
moves the nodes onto a full line or grid, so that the denoisers for those apply.
"""

import weakref
from functools import cached_property

import cachetools
import numpy as np

from ensemble_sim.core.arrays import Array, extents
from ensemble_sim.core.bases.basis import inverse_permutation
from ensemble_sim.core.bases.kd_order import snap_to_rows
from ensemble_sim.core.layout import Layout
from ensemble_sim.recovery.amp.denoisers.samplets import Samplets
from ensemble_sim.recovery.amp.passing import Denoiser

# Each further samplet basis hides more of the seams between clusters, and costs as much time and
# memory as the first. Large layouts get fewer, so that nodes × bases stays within a budget. On
# the scorecard, two bases cost 0.4% of error and twelve gain nothing.
_MOST_BASES = 6
_MOST_NODES_TIMES_BASES = 2**20
# A masked grid keeps its own cells if nodes fill at least this share of them. That preserves its
# geometry, but the denoiser spends its time on empty cells too. Half or twice gains nothing.
_SPARSEST_MASK = 0.25
# Up to this many cells for each node, the divergence on the grid serves for the nodes. Above it the
# divergence is measured, which doubles the time. A round choice.
_NEARLY_FULL = 1.03


class Polynomials:
    """Denoises a locally smooth field by the mean of its estimates in several samplet bases."""

    def __init__(self, layout: Layout) -> None:
        self._bases = _samplet_bases(layout)

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        estimates, divergences = zip(
            *(basis.denoise(noisy, variance) for basis in self._bases), strict=True
        )
        return np.mean(estimates, axis=0), float(np.mean(divergences))


@cachetools.cached(weakref.WeakKeyDictionary(), key=lambda layout: layout)
def _samplet_bases(layout: Layout) -> list[Samplets]:
    """Bases on the positions at several rotations, kept for as long as the layout lives.

    They alternate between 6 and 10 moments: in a plane, the quadratics and the cubics.
    """
    count = int(np.clip(_MOST_NODES_TIMES_BASES // layout.nodes, 1, _MOST_BASES))
    return [
        Samplets(_rotated(layout.positions, index / count * np.pi / 2), (6, 10)[index % 2])
        for index in range(count)
    ]


def _rotated(positions: Array, angle: float) -> Array:
    rotation = np.eye(positions.shape[1])
    rotation[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return positions @ rotation


class Embedding:
    """A full line or grid that holds the nodes, so that the denoisers for those serve any layout.

    Nodes on a line are put in order, those of a masked grid keep their cells, and scattered nodes
    are matched to the cells of a new grid. An empty cell copies the nearest node. `shape` is the
    shape of the line or grid, and () if the nodes span more than two dimensions.
    """

    def __init__(self, layout: Layout) -> None:
        self.shape: tuple[int, ...] = ()
        self._nodes = layout.nodes
        # Each node's cell, and each cell's node. Both stay None on a full grid.
        self._cells: Array | None = None
        self._sources: Array | None = None
        sides = extents(layout.positions) if not layout.is_full_grid else np.empty(0)
        if layout.shape is not None and layout.is_full_grid:
            self.shape = tuple(side for side in layout.shape if side > 1) or (1,)
        elif np.count_nonzero(sides) <= 1:
            self._fill((layout.nodes,), inverse_permutation(np.lexsort(layout.positions.T)))
        elif layout.shape and layout.nodes >= _SPARSEST_MASK * np.prod(layout.shape):
            self._fill(layout.shape, layout.cells)
        elif np.count_nonzero(sides) == 2:
            order, lengths = snap_to_rows(layout.positions[:, sides > 0])
            cells = np.flatnonzero(np.arange(lengths.max()) < lengths[:, np.newaxis])
            self._fill((len(lengths), int(lengths.max())), cells[inverse_permutation(order)])

    def grid(self, values: Array) -> Array:
        """The nodes' values as an array of `shape`."""
        return (values if self._sources is None else values[self._sources]).reshape(self.shape)

    def at_nodes(self, grid: Array) -> Array:
        """The inverse of `grid`."""
        return grid.ravel() if self._cells is None else grid.ravel()[self._cells]

    @cached_property
    def empty(self) -> Array:
        """An array of `shape`, true where a cell holds no node of its own."""
        empty = np.full(self.shape, self._cells is not None)
        if self._cells is not None:
            empty.flat[self._cells] = False
        return empty

    @cached_property
    def probe(self) -> Array:
        """A random sign for each node.

        A finite difference along these signs measures a denoiser's divergence (Ramani, Blu and
        Unser, "Monte-Carlo SURE", 2008).
        """
        return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), self._nodes)

    def adapt(self, denoise: Denoiser) -> Denoiser:
        """Turn a denoiser of arrays of `shape` into a denoiser of the nodes."""
        cells, sources = self._cells, self._sources
        if cells is None or sources is None:
            return denoise

        def on_nodes(noisy: Array, variance: float) -> tuple[Array, float]:
            estimate, divergence = denoise(noisy[sources], variance)
            if len(sources) > _NEARLY_FULL * len(cells):
                # Copied cells repeat their node's noise, which the denoiser's own divergence
                # ignores. So the divergence is measured.
                step, probe = np.float32(0.2 * variance**0.5), self.probe
                perturbed = denoise((noisy + step * probe)[sources], variance)[0]
                divergence = float(
                    np.clip((perturbed - estimate)[cells] @ probe / step / len(cells), 0, 1)
                )
            return estimate[cells], divergence

        return on_nodes

    def _fill(self, shape: tuple[int, ...], cells: Array | None) -> None:
        """Put each node in its cell (a flat index into `shape`), and fill the empty cells."""
        from scipy.ndimage import distance_transform_edt

        assert cells is not None
        nodes = np.full(shape, -1)
        nodes.flat[cells] = np.arange(len(cells))
        nearest = distance_transform_edt(nodes < 0, return_distances=False, return_indices=True)
        self.shape = tuple(side for side in shape if side > 1) or (1,)
        self._cells, self._sources = cells, nodes[tuple(nearest)].ravel()
