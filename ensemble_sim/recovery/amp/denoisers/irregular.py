"""Priors for masked grids and scattered nodes."""

import weakref

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import inverse_permutation
from ensemble_sim.core.bases.kd_order import snap_to_rows
from ensemble_sim.core.layout import Layout
from ensemble_sim.recovery.amp.denoisers.samplets import Samplets
from ensemble_sim.recovery.amp.passing import Denoiser

_ENTRIES_FOR_TREES = 2**20  # nodes × trees
_MOST_TREES = 6
_SPARSEST_MASK = 0.25

_forests: weakref.WeakKeyDictionary[Layout, list[Samplets]] = weakref.WeakKeyDictionary()


class Polynomials:
    """A field that is locally smooth: the mean over samplet bases that cut at several angles."""

    def __init__(self, layout: Layout) -> None:
        if layout not in _forests:
            count = int(np.clip(_ENTRIES_FOR_TREES // layout.nodes, 1, _MOST_TREES))
            _forests[layout] = [
                Samplets(_turned(layout.positions, tree / count * np.pi / 2), (6, 10)[tree % 2])
                for tree in range(count)
            ]
        self._trees = _forests[layout]

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        estimates, divergences = zip(
            *(t.denoise(noisy, variance) for t in self._trees), strict=True
        )
        return np.mean(estimates, axis=0), float(np.mean(divergences))


def _turned(positions: Array, angle: float) -> Array:
    turn = np.eye(positions.shape[1])
    turn[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return positions @ turn


class Embedding:
    """A full line or grid that holds the nodes, so that its priors serve them too.

    Nodes on a line go in order, a masked grid's stay where they are, and scattered nodes move to
    the cells of a grid of their own. An empty cell copies the nearest node. `shape` is () where
    the nodes fill more than a plane.
    """

    def __init__(self, layout: Layout) -> None:
        self.shape: tuple[int, ...] = ()
        self._cells: Array | None = None
        self._sources: Array | None = None
        extents = np.ptp(layout.positions, axis=0) if not layout.is_full_grid else np.empty(0)
        if layout.shape is not None and layout.is_full_grid:
            self.shape = tuple(side for side in layout.shape if side > 1) or (1,)
        elif np.count_nonzero(extents) <= 1:
            self._fill((layout.nodes,), inverse_permutation(np.lexsort(layout.positions.T)))
        elif layout.shape and layout.nodes >= _SPARSEST_MASK * np.prod(layout.shape):
            self._fill(layout.shape, layout.cells)
        elif np.count_nonzero(extents) == 2:
            order, lengths = snap_to_rows(layout.positions[:, extents > 0])
            cells = np.flatnonzero(np.arange(lengths.max()) < lengths[:, np.newaxis])
            self._fill((len(lengths), int(lengths.max())), cells[inverse_permutation(order)])

    def adapt(self, denoise: Denoiser) -> Denoiser:
        """A denoiser of the nodes, from one of `shape`."""
        cells, sources = self._cells, self._sources
        if cells is None or sources is None:
            return denoise
        probe = np.random.default_rng(0).choice([-1, 1], len(cells)).astype(np.float32)

        def on_nodes(noisy: Array, variance: float) -> tuple[Array, float]:
            estimate, divergence = denoise(noisy[sources], variance)
            if len(sources) > 1.03 * len(cells):
                # Copies share their node's noise, which the denoiser's own divergence leaves out.
                nudge = np.float32(0.2 * variance**0.5)
                nudged = denoise((noisy + nudge * probe)[sources], variance)[0]
                divergence = float(
                    np.clip((nudged - estimate)[cells] @ probe / nudge / len(cells), 0, 1)
                )
            return estimate[cells], divergence

        return on_nodes

    def _fill(self, shape: tuple[int, ...], cells: Array | None) -> None:
        from scipy.ndimage import distance_transform_edt

        assert cells is not None
        nodes = np.full(shape, -1)
        nodes.flat[cells] = np.arange(len(cells))
        nearest = distance_transform_edt(nodes < 0, return_distances=False, return_indices=True)
        self.shape = tuple(side for side in shape if side > 1) or (1,)
        self._cells, self._sources = cells, nodes[tuple(nearest)].ravel()
