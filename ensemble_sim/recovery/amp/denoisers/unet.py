"""A small U-Net that predicts the white noise in a grid, run from its stored weights.

The design follows DRUNet (Zhang and others, "Plug-and-play image restoration with deep denoiser
prior", 2021): residual blocks at a half, a quarter and an eighth of the grid's resolution. The
script `analysis/denoiser` defines the same layers in PyTorch, trains them and writes `unet.npz`.
"""

import functools
from importlib import resources

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.denoisers.convolution import Layer, PaddedGrid


def predict_noise(noisy: Array, empty: Array) -> Array:
    """The expected noise in a float32 grid, whose noise must have unit variance.

    `empty` is true where a cell has no node, and holds a copy of the nearest one.
    """
    fine, middle, coarse = _levels(noisy.shape)
    at_fine = _block(0, fine, _enter(fine, noisy, empty))
    at_middle = _block(1, middle, _descend(0, fine, at_fine, middle))
    at_coarse = _block(3, coarse, _block(2, coarse, _descend(1, middle, at_middle, coarse)))
    _ascend("up.0", 1, coarse, at_coarse, middle.grids(at_middle))
    _ascend("up.1", 1, middle, _block(4, middle, at_middle), fine.grids(at_fine))
    noise = np.zeros((1, *noisy.shape), np.float32)
    _ascend("exit", 3, fine, _block(5, fine, at_fine), noise)
    return noise[0]


def _enter(padded: PaddedGrid, noisy: Array, empty: Array) -> Array:
    """The first layer: 4 × 4 filters at every second cell. Beyond the edge, cells are empty."""
    rows, columns = padded.shape
    inputs = np.ones((2, 2 * rows + 2, 2 * columns + 2), np.float32)
    down, across = (np.arange(-1, length - 1) for length in inputs.shape[1:])
    inputs[0] = noisy.take(down, axis=0, mode="clip").take(across, axis=1, mode="clip")
    inputs[1, 1 : 1 + noisy.shape[0], 1 : 1 + noisy.shape[1]] = empty
    # Each entry of a 4 × 4 window becomes a channel.
    features = padded.blank(32)
    grids = padded.grids(features)
    for tap in range(16):
        window = inputs[:, tap // 4 :: 2, tap % 4 :: 2]
        grids[2 * tap : 2 * tap + 2] = window[:, :rows, :columns]
    return _layers()["entry"](padded, features, padded.taps(1, 32))


def _block(index: int, padded: PaddedGrid, features: Array) -> Array:
    """A residual block, which adds to `features` in place."""
    taps = padded.taps(3, len(features))
    hidden = _layers()[f"blocks.{index}.first"](padded, features, taps, rectify=True)
    return _layers()[f"blocks.{index}.second"](padded, hidden, taps, onto=features)


def _descend(index: int, padded: PaddedGrid, features: Array, coarser: PaddedGrid) -> Array:
    """A layer of stride 2."""
    folded = coarser.fold(padded.grids(features))
    return _layers()[f"down.{index}"](coarser, folded, coarser.strided_taps(len(features)))


def _ascend(name: str, side: int, padded: PaddedGrid, features: Array, finer: Array) -> None:
    """A layer that gives 2 × 2 cells for each position, and adds them to the grids `finer`."""
    folded = _layers()[name](padded, features, padded.taps(side, len(features)))
    padded.unfold_onto(folded, finer)


@functools.lru_cache(maxsize=16)
def _levels(shape: tuple[int, int]) -> list[PaddedGrid]:
    return [PaddedGrid((-(-shape[0] // step), -(-shape[1] // step))) for step in (2, 4, 8)]


@functools.cache
def _layers() -> dict[str, Layer]:
    """The file holds a matrix for each layer: a row for each output channel, with the bias last."""
    with resources.files(__package__).joinpath("unet.npz").open("rb") as file:
        stored = {name: matrix.astype(np.float32) for name, matrix in np.load(file).items()}
    return {name: Layer.of(matrix[:, :-1], matrix[:, -1]) for name, matrix in stored.items()}
