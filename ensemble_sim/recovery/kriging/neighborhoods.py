"""Kriging with a moving neighborhood: each tile of nodes is predicted from its nearest samples.

Near samples screen off far ones (Stein, "The screening effect in kriging", 2002), so little
accuracy is lost, and time grows in proportion to the nodes. The nodes of a tile share one
factorization.
"""

import numpy as np
from scipy.spatial import KDTree

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.threads import share_out
from ensemble_sim.recovery.kriging.conditioning import condition
from ensemble_sim.recovery.kriging.covariance import Samples, StationaryCovariance
from ensemble_sim.recovery.kriging.quadtree import ZCurve

MOST_NEIGHBORS = 1024
# A neighborhood holds at least this many times the samples inside its tile. A higher ratio serves
# the tile's edges better, but makes more tiles to factor. A round choice.
_NEIGHBORS_PER_TILE_SAMPLE = 4
# Larger tiles need fewer factorizations, but their work array outgrows the processor's cache.
_MOST_TILE_NODES = 256
# The neighborhood's size is chosen on this many tiles, at this many nodes in each. More would make
# the choice steadier and slower. These are round choices.
_PROBED_TILES = 8
_PROBED_NODES = 16
# Doubling the neighbors takes about four times as long, so it must lower the error variance to this
# share. A round choice.
_REQUIRED_ERROR_RATIO = 0.95
# The neighbors stop doubling where nodes × neighbors² would pass this, which takes about two
# seconds.
_MOST_WORK = 2**33
# Tiles × neighbors in one call of the kernel. This bounds the memory for their indices.
_BATCH_MEMBERS = 2**18


class Neighborhoods:
    """The posterior at `positions` (dimensions × nodes) of the field without its nugget."""

    def __init__(
        self, covariance: StationaryCovariance, samples: Samples, positions: Array
    ) -> None:
        self._covariance, self._table = covariance, covariance.table(samples)
        sites, targets = self._table[:-2], covariance.metric @ positions
        self._tree, self._curve = KDTree(sites.T), ZCurve(targets)
        codes = self._curve.codes(targets)
        self._order = np.argsort(codes, kind="stable")
        self._targets, self._codes = targets.take(self._order, axis=1), codes[self._order]
        self._site_codes = np.sort(self._curve.codes(sites))
        # On a grid, many samples are equally near a tile's center. A tiny irrational shift of the
        # center breaks those ties in a fixed way, where rounding would otherwise decide.
        self._off_center = 1e-6 * np.ptp(targets, axis=1) / np.pi ** np.arange(len(targets))

    def enough_neighbors(self) -> int:
        """Double the neighborhood while that lowers the error expected on a few tiles."""
        neighbors, nodes = 24 if len(self._targets) == 1 else 48, len(self._order)
        while neighbors < self._tree.n and nodes * (2 * neighbors) ** 2 <= _MOST_WORK:
            edges = self._tiles(neighbors)
            tiles = np.linspace(0, len(edges) - 2, 2 * _PROBED_TILES + 1)[1::2].astype(int)
            chosen = np.linspace(edges[tiles], edges[tiles + 1] - 1, _PROBED_NODES, axis=1)
            targets = self._targets.take(chosen.astype(int).ravel(), axis=1)
            edges = np.arange(_PROBED_TILES + 1) * _PROBED_NODES
            near, far = (
                self._solve(targets, edges, m)[1].sum() for m in (neighbors, 2 * neighbors)
            )
            if far >= _REQUIRED_ERROR_RATIO * near or 4 * neighbors > MOST_NEIGHBORS:
                break
            neighbors *= 2
        return min(neighbors, self._tree.n)

    def posterior(self, neighbors: int) -> Array:
        """The mean and the variance at each node, as 2 × nodes."""
        solved = self._solve(self._targets, self._tiles(neighbors), neighbors)
        posterior = np.empty_like(solved)
        posterior[0, self._order], posterior[1, self._order] = solved
        return posterior

    def _tiles(self, neighbors: int) -> Array:
        """The tiles' edges, as indices into the nodes in Z-order."""
        nodes, samples = len(self._order), self._tree.n
        if neighbors >= samples:
            return np.append(np.arange(0, nodes, max(_MOST_TILE_NODES, samples)), nodes)
        # Limiting the nodes as well keeps tiles small where samples are missing.
        most_samples = max(1, neighbors // _NEIGHBORS_PER_TILE_SAMPLE)
        most_nodes = min(1.5 * most_samples * nodes / samples, max(_MOST_TILE_NODES, 2 * neighbors))
        return self._curve.boxes((self._codes, most_nodes), (self._site_codes, most_samples))

    def _solve(self, targets: Array, edges: Array, neighbors: int) -> Array:
        neighbors, sizes = min(neighbors, self._tree.n), np.diff(edges)
        centers = (np.add.reduceat(targets, edges[:-1], axis=1) / sizes).T + self._off_center
        posterior, edges = np.empty((2, targets.shape[1])), edges.astype(np.uint64)
        batch = _BATCH_MEMBERS // neighbors

        def solve_tiles(first: int, last: int) -> None:
            work = np.empty((neighbors + len(targets), neighbors + sizes.max() + 1))
            for start in range(first, last, batch):
                stop = min(start + batch, last)
                members = self._tree.query(centers[start:stop], neighbors)[1].astype(np.uint64)
                condition(
                    self._covariance.coefficients,
                    self._table,
                    members.ravel(),
                    np.arange(0, members.size + 1, neighbors, dtype=np.uint64),
                    targets,
                    edges[start : stop + 1],
                    work,
                    np.empty((2, members.size)),
                    posterior,
                )

        share_out(solve_tiles, len(sizes), nanoseconds=0.1 * posterior.size * neighbors**2)
        np.maximum(posterior[1], 0, out=posterior[1])
        return posterior
