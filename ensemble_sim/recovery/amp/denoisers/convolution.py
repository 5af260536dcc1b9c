"""The layers of a convolutional network, with their inner loop as explicit SIMD code.

Each channel is stored as one flat row, with zeros around the grid. A filter's tap is then a fixed
distance along that row, so a layer is a matrix product whose right side is never copied. A block of
output channels and positions stays in registers while the taps are added up.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.intrinsics import intrinsic, shuffle, vector_pointer
from ensemble_sim.core.compiled.jit import kernel
from ensemble_sim.core.compiled.register_lookup import usable_lanes


@functools.cache
def _block() -> tuple[int, int]:
    """The channels and positions of a block: as many as the processor's registers hold."""
    return (8, 32) if 16 in usable_lanes() else (4, 16)


class PaddedGrid:
    """Where a grid of `shape` lies in a channel's flat row.

    One zero separates the grid's rows, and serves as the border of both. More zeros come before
    and after the grid. `inside` is 1 on the grid and 0 elsewhere.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape, self.width, lanes = shape, shape[1] + 1, _block()[1]
        self.first = (self.width // 16 + 1) * 16
        self.last = self.first + -(-shape[0] * self.width // lanes) * lanes
        # An odd number of cache lines, so that the channels do not compete for the same cache sets.
        self.length = ((self.last + self.first + 15) // 16 | 1) * 16
        self.inside = self.blank(1)
        self.grids(self.inside)[...] = 1
        self.taps = functools.cache(self._taps)
        self.strided_taps = functools.cache(self._strided_taps)

    def blank(self, channels: int) -> Array:
        return np.zeros((channels, self.length), np.float32)

    def grids(self, features: Array) -> Array:
        """A view of (channels, length) features as (channels, rows, columns)."""
        rows, columns = self.shape
        flat = features[:, self.first : self.first + rows * self.width]
        return flat.reshape(len(features), rows, self.width)[:, :, :columns]

    def _taps(self, side: int, channels: int) -> Array:
        """The flat distance to each input of a filter of side 1 or 3: row, column, channel."""
        steps = np.arange(side) - side // 2
        places = steps[:, np.newaxis] * self.width + steps
        return (places.reshape(-1, 1) + self.length * np.arange(channels)).ravel()

    def _strided_taps(self, channels: int) -> Array:
        """The same for a filter of side 3 and stride 2, on features that `fold` made."""
        cell, phase = np.divmod(np.arange(-1, 2), 2)
        plane = (2 * phase[:, np.newaxis] + phase) * channels
        places = cell[:, np.newaxis] * self.width + cell + plane * self.length
        return (places.reshape(-1, 1) + self.length * np.arange(channels)).ravel()

    def fold(self, fine: Array) -> Array:
        """Grids of twice the resolution as four times the channels, one for each of 2 × 2 cells."""
        folded = self.blank(4 * len(fine))
        _fold(fine, self.grids(folded))
        return folded

    def unfold_onto(self, folded: Array, fine: Array) -> None:
        """Undo `fold`, and add the result to the grids `fine`."""
        _add_unfolded(self.grids(folded), fine)


@kernel
def _fold(fine: Array, folded: Array) -> None:
    channels, rows, columns = fine.shape
    for channel in range(4 * channels):
        down, across = divmod(channel // channels, 2)
        for row in range(down, rows, 2):
            source, target = fine[channel % channels, row, across:], folded[channel, row // 2]
            for column in range(np.uint64((columns - across + 1) // 2)):
                target[column] = source[column + column]


@kernel
def _add_unfolded(folded: Array, fine: Array) -> None:
    channels, rows, columns = fine.shape
    for channel in range(4 * channels):
        down, across = divmod(channel // channels, 2)
        for row in range(down, rows, 2):
            source, target = folded[channel, row // 2], fine[channel % channels, row, across:]
            for column in range(np.uint64((columns - across + 1) // 2)):
                target[column + column] += source[column]


@dataclass(frozen=True, eq=False)
class Layer:
    """A layer's weights, in the order in which the inner loop reads them."""

    weights: Array  # blocks × taps × channels of a block
    bias: Array

    @classmethod
    def of(cls, weights: Array, bias: Array) -> "Layer":
        """From weights of shape (output channels, taps). Zero channels fill up the last block."""
        channels = _block()[0]
        spare = (0, -len(bias) % channels)
        blocks = np.pad(weights, (spare, (0, 0))).reshape(-1, channels, weights.shape[1])
        ordered = blocks.transpose(0, 2, 1).astype(np.float32, order="C")
        return cls(ordered, np.pad(bias, spare).astype(np.float32))

    def __call__(
        self,
        padded: PaddedGrid,
        features: Array,
        taps: Array,
        onto: Array | None = None,
        rectify: bool = False,
    ) -> Array:
        """The layer's output, added in place to `onto` if that is given."""
        assert len(taps) == self.weights.shape[1]  # the kernel does not check its indices
        out = padded.blank(len(self.bias)) if onto is None else onto
        least = 0.0 if rectify else -np.inf
        span = padded.first, padded.last, _block()[1]
        _convolve(features, taps, self.weights, self.bias, least, padded.inside, out, *span)
        return out


@intrinsic
def _add_block(
    typing_context: Any,
    features: Any,
    taps: Any,
    weights: Any,
    bias: Any,
    least: Any,
    inside: Any,
    out: Any,
    at: Any,
) -> Any:
    """For one block from position `at`: out += inside · max(bias + weights · features, least)."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        channels, lanes = _block()
        index, start, fused = arguments[7].type, arguments[7], ("contract",)

        def array(argument: int) -> Any:
            return context.make_array(signature.args[argument])(
                context, builder, arguments[argument]
            )

        def item(argument: int, position: Any) -> Any:
            return builder.load(builder.gep(array(argument).data, [position]))

        def vector(argument: int, position: Any) -> Any:
            kind = signature.args[argument]
            return vector_pointer(context, builder, kind, arguments[argument], position, lanes)

        def spread(value: Any) -> Any:
            empty = ir.VectorType(value.type, 1)(None)
            single = builder.insert_element(empty, value, ir.IntType(32)(0))
            return shuffle(builder, single, single, [0] * lanes)

        sums = [
            cgutils.alloca_once_value(builder, spread(item(3, index(channel))))
            for channel in range(channels)
        ]
        with cgutils.for_range(builder, array(1).nitems) as tap:
            values = builder.load(vector(0, builder.add(item(1, tap.index), start)), align=1)
            row = builder.mul(tap.index, index(channels))
            for channel, total in enumerate(sums):
                weight = spread(item(2, builder.add(row, index(channel))))
                product = builder.fmul(weight, values, flags=fused)
                builder.store(builder.fadd(builder.load(total), product, flags=fused), total)

        floor, mask = spread(arguments[4]), builder.load(vector(5, start), align=1)
        for channel, total in enumerate(sums):
            value = builder.load(total)
            value = builder.select(builder.fcmp_ordered(">", value, floor), value, floor)
            target = vector(6, builder.add(start, builder.mul(array(5).nitems, index(channel))))
            value = builder.fadd(builder.load(target, align=1), builder.fmul(value, mask))
            builder.store(value, target, align=1)

    return types.void(features, taps, weights, bias, least, inside, out, types.intp), generate


@kernel
def _convolve(
    features: Array,
    taps: Array,
    weights: Array,
    bias: Array,
    least: float,
    inside: Array,
    out: Array,
    first: int,
    last: int,
    lanes: int,
) -> None:
    channels, floor = weights.shape[2], np.float32(least)
    for at in range(first, last, lanes):
        for block in range(len(weights)):
            top = block * channels
            _add_block(features, taps, weights[block], bias[top:], floor, inside, out[top:], at)
