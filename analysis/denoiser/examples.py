"""Batches of noisy cuts of the training fields, in units of the noise's standard deviation."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from analysis.denoiser.fields import gaussian, training_field

_BATCH = 12
# Sides that halve evenly and sides that do not, so that the network learns both kinds of edge.
_SHAPES = ((64, 64), (64, 64), (48, 64), (57, 51), (42, 70), (69, 44))
_MASKS = 100
_MASKED_SHARE = 0.1


class Batch(NamedTuple):
    """Tensors of shape (cuts, 1, rows, columns). An empty cell copies the nearest node."""

    noisy: torch.Tensor
    noise: torch.Tensor
    present: torch.Tensor  # 1 where a cell holds a node, and 0 where it is empty


class Examples:
    """Draws batches from a pool of `count` fields that is generated once."""

    def __init__(self, rng: Generator, count: int) -> None:
        self._rng = rng
        self._fields = [training_field(rng) for _ in range(count)]
        self._masks = {shape: [_mask(rng, shape) for _ in range(_MASKS)] for shape in _SHAPES}

    def batch(self) -> Batch:
        rng = self._rng
        shape = _SHAPES[rng.integers(len(_SHAPES))]
        noise = rng.standard_normal((_BATCH, *shape), np.float32)
        noisy, present = noise.copy(), np.ones_like(noise)
        for index in range(_BATCH):
            # Message passing starts with noise of a few times the field's standard deviation, and
            # ends at a few hundredths of it.
            strength = np.exp(rng.triangular(np.log(0.15), np.log(2.5), np.log(60)))
            noisy[index] += rng.choice([-1, 1]) * strength * self._cut(shape)
            if rng.random() < _MASKED_SHARE:
                present[index], nearest = self._masks[shape][rng.integers(_MASKS)]
                noisy[index] = noisy[index][nearest]
        return Batch(*(torch.from_numpy(array[:, None]) for array in (noisy, noise, present)))

    def _cut(self, shape: tuple[int, int]) -> NDArray:
        rng = self._rng
        field = np.rot90(self._fields[rng.integers(len(self._fields))], rng.integers(4))
        top, left = rng.integers(np.subtract(field.shape, shape) + 1)
        cut = field[top : top + shape[0], left : left + shape[1]]
        return cut if rng.random() < 0.5 else cut[::-1]


def _mask(rng: Generator, shape: tuple[int, int]) -> tuple[NDArray, tuple[NDArray, ...]]:
    """Which cells hold nodes, in regions or at random, and the nearest such cell to each."""
    level = gaussian(rng)[: shape[0], : shape[1]] if rng.random() < 0.6 else rng.random(shape)
    empty = level < np.quantile(level, rng.uniform(0.02, 0.7))
    nearest = ndimage.distance_transform_edt(empty, return_distances=False, return_indices=True)
    return ~empty, tuple(nearest)
