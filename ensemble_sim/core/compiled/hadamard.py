"""The fast Walsh-Hadamard transform, which multiplies by Walsh chips in n·log n additions.

It is the in-place butterfly algorithm, in natural (Sylvester) order (Fino and Algazi, 1976). A
stage replaces each two entries a stride apart by their sum and difference. Stages are done two at a
time where possible, on SIMD vectors.
"""

from typing import Any

import numpy as np
from numba import types

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.intrinsics import intrinsic, shuffle, vector_pointer
from ensemble_sim.core.compiled.jit import kernel
from ensemble_sim.core.compiled.threads import share_out

_LANES = 8  # the entries in a SIMD vector
# The short stages run on pieces of this many entries. Longer pieces leave fewer stages that must
# pass over the whole array, but no longer fit in the second-level cache.
_CACHED = 2**15


def hadamard(values: Array) -> Array:
    """Overwrite `values` with out[r] = Σ_a (−1)^popcount(r & a)·values[a] along its last axis.

    It must be float32 or float64 and C-contiguous, and that axis a power of two long. The
    transform is not normalized: applied twice, it multiplies by the length.
    """
    size = values.shape[-1]
    if size & (size - 1) or not values.flags.carray or values.dtype.char not in "fd":
        raise ValueError("the transform needs writable, contiguous floats, a power of two long")
    if size < _LANES:
        index = np.arange(size)
        values[...] = values @ parity_signs(index[:, np.newaxis] & index)
        return values
    flat, piece = values.reshape(-1), min(size, _CACHED)
    share_out(
        lambda first, last: _stages(flat[first * piece : last * piece], 1, piece),
        len(flat) // piece,
        nanoseconds=len(flat),
    )
    if size > piece:
        _stages(flat, piece, size)
    return values


def parity_signs(numbers: Array) -> Array:
    """(−1)^popcount, as int8."""
    return 1 - 2 * (np.bitwise_count(numbers) & 1).view(np.int8)


def _butterflies(radix: int, within: bool = False) -> Any:
    """Make an intrinsic that transforms `radix` vectors lying `stride` apart, lane by lane.

    With `within`, it transforms the lanes of one vector instead.
    """

    @intrinsic
    def butterfly(typing_context: Any, array: Any, at: Any, stride: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            data, index, step = arguments
            places = [builder.add(index, builder.mul(step, step.type(i))) for i in range(radix)]
            places = [vector_pointer(context, builder, array, data, i, _LANES) for i in places]
            vectors = [builder.load(place, align=1) for place in places]
            for bit in (1, 2, 4) if within else ():
                (vector,) = vectors
                partner = shuffle(builder, vector, vector, [i ^ bit for i in range(_LANES)])
                signs = vector.type([-1.0 if i & bit else 1.0 for i in range(_LANES)])
                vectors = [builder.fadd(partner, builder.fmul(vector, signs))]
            for bit in (1, 2)[: radix // 2]:
                vectors = [
                    (builder.fsub if i & bit else builder.fadd)(vectors[i & ~bit], vectors[i | bit])
                    for i in range(radix)
                ]
            for vector, place in zip(vectors, places, strict=True):
                builder.store(vector, place, align=1)

        return types.void(array, types.intp, types.intp), generate

    return butterfly


_along_lanes, _two_vectors, _four_vectors = _butterflies(1, True), _butterflies(2), _butterflies(4)


@kernel
def _stages(values: Array, first_stride: int, size: int) -> None:
    """On each run of `size` entries, do the stages whose stride is at least `first_stride`."""
    for begin in range(0, len(values), size):
        stride, end = first_stride, begin + size
        if stride == 1:
            for at in range(begin, end, _LANES):
                _along_lanes(values, at, 0)
            stride = _LANES
        while 4 * stride <= size:
            for vector in range(size // (4 * _LANES)):
                offset = vector * _LANES & (stride - 1)
                _four_vectors(values, begin + 4 * (vector * _LANES - offset) + offset, stride)
            stride *= 4
        if stride < size:
            for at in range(begin, begin + stride, _LANES):
                _two_vectors(values, at, stride)
