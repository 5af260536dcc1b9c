"""The learned prior: a convolutional network as the denoiser of message passing.

This is the idea of LDAMP (Metzler, Mousavi and Baraniuk, "Learned D-AMP", 2017), with one small
network for all noise levels. Its input is divided by the noise's standard deviation and its first
filters sum to zero, so neither the field's scale nor its offset matters.
"""

import itertools
import math

import numpy as np
from scipy.fft import dctn, idctn

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.recovery.amp.denoisers.irregular import Embedding
from ensemble_sim.recovery.amp.denoisers.tiles import TILE_CELLS, tiles
from ensemble_sim.recovery.amp.denoisers.unet import predict_noise
from ensemble_sim.recovery.amp.passing import Denoiser

# The step of the finite difference that measures the divergence, in noise standard deviations. A
# longer one blurs the derivative, and a much shorter one is lost to rounding. The scorecard is
# level from 0.025 to 0.1.
_STEP = 0.05

# With more than twice this many nodes a slot, the network works on a coarser grid that has this
# many cells a slot. The scorecard is level from 5 to 20. A grid of several tiles gets fewer, since
# there the network would take most of the time.
_CELLS_A_SLOT, _CELLS_A_SLOT_IF_TILED = 10, 4


def network(embedding: Embedding, slots: int, divergences: bool) -> Denoiser:
    """The network for these nodes, at the resolution that `slots` slots can support."""
    if not divergences:
        return NetworkDenoiser(embedding)
    cells = math.prod(embedding.shape)
    share = (_CELLS_A_SLOT_IF_TILED if cells > TILE_CELLS else _CELLS_A_SLOT) * slots / cells
    if share < 0.5:
        return embedding.adapt(CoarseNetwork(embedding.shape, share))
    return ProbedNetwork(embedding)


class NetworkDenoiser:
    """Denoises nodes in a plane by one pass of the network, and gives no divergence.

    The network errs differently on a grid that is turned. Each call turns the grid a further
    quarter, so that an iteration averages those errors out.
    """

    def __init__(self, embedding: Embedding) -> None:
        self._embedding, self._turns = embedding, itertools.cycle(range(4))

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        deviation = np.float32(variance**0.5)
        noise, divergence = self._predict((noisy - noisy.mean()) / deviation, next(self._turns))
        return noisy - deviation * noise, divergence

    def _predict(self, scaled: Array, turn: int) -> tuple[Array, float]:
        return self._noise(scaled, turn), np.nan

    def _noise(self, scaled: Array, turn: int) -> Array:
        """The noise at the nodes, as predicted on the grid after `turn` quarter turns."""
        embedding = self._embedding
        grid, empty = (np.rot90(cells, turn) for cells in (embedding.grid(scaled), embedding.empty))
        noise = np.empty(grid.shape, np.float32)
        for own, seen, inner in tiles(grid.shape):
            noise[own] = predict_noise(grid[seen], empty[seen])[inner]
        return embedding.at_nodes(np.rot90(noise, -turn))


class ProbedNetwork(NetworkDenoiser):
    """The network with its divergence, which message passing needs and a second pass measures.

    On a grid of one tile, a third pass on the next turn is averaged in. That lowers a decoder's
    error by a few percent, and would cost a larger grid too much time.
    """

    def _predict(self, scaled: Array, turn: int) -> tuple[Array, float]:
        noise, probe = self._noise(scaled, turn), self._embedding.probe
        response = self._noise(scaled + np.float32(_STEP) * probe, turn) - noise
        divergence = 1 - float(response @ probe) / _STEP / len(scaled)
        if len(scaled) <= TILE_CELLS:
            noise = (noise + self._noise(scaled, turn + 1)) / 2
        return noise, float(np.clip(divergence, 1 / len(scaled), 1))


class CoarseNetwork:
    """The network on a low-resolution copy of a grid, which has about `share` of its cells.

    The copy holds the lowest cosines. The higher ones, which few slots could not determine, are set
    to zero.
    """

    def __init__(self, shape: tuple[int, ...], share: float) -> None:
        self._shape = shape
        self._coarse = coarse = tuple(max(round(side * share**0.5), 2) for side in shape)
        self._network = ProbedNetwork(Embedding(Layout(grid_positions(coarse), coarse)))

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        rows, columns = self._coarse
        # The transforms are orthonormal, so the copy's noise is white and has the same variance.
        lowest = dctn(noisy.reshape(self._shape), norm="ortho")[:rows, :columns]
        estimate, divergence = self._network(idctn(lowest, norm="ortho").ravel(), variance)
        lowest = dctn(estimate.reshape(rows, columns), norm="ortho")
        estimate = idctn(lowest, s=self._shape, norm="ortho").ravel()
        return estimate, divergence * rows * columns / len(noisy)
