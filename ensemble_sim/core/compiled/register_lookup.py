"""Float32 products with packed chips, by looking up partial sums in a vector register.

A register of 16 lanes holds the 16 signed sums of four readings. One permutation (`vpermps`) then
looks up four chips of each of 16 columns, which does the work of 64 multiplications. With AVX2 the
register has 8 lanes, and holds the sums of three readings. `bit_products` describes the packing,
and has the kernel for other processors.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.intrinsics import intrinsic, shuffle, vector_pointer
from ensemble_sim.core.compiled.jit import kernel

_PERMUTATIONS = {16: "llvm.x86.avx512.permvar.sf.512", 8: "llvm.x86.avx2.permps"}
_FEATURES = {16: "+avx512f", 8: "+avx2"}


@functools.cache
def usable_lanes() -> tuple[int, ...]:
    """The register widths that the kernels are compiled for, the widest first."""
    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    return tuple(lanes for lanes, feature in _FEATURES.items() if feature in features)


def lookup_sums(bits: Array, values: Array, scale: float, first: int, out: Array) -> None:
    """Set `out` to scale · (the columns from `first` on) · `values`, which has one entry a row."""
    (_sums_16 if usable_lanes()[0] == 16 else _sums_8)(bits, values, scale, first, out)


@kernel
def _sums_16(bits: Array, values: Array, scale: float, first: int, out: Array) -> None:
    _sums(bits, values, scale, first, out, 16)


@kernel
def _sums_8(bits: Array, values: Array, scale: float, first: int, out: Array) -> None:
    _sums(bits, values, scale, first, out, 8)


@kernel(inline="always")
def _sums(bits: Array, values: Array, scale: float, first: int, out: Array, lanes: int) -> None:
    whole = len(out) - len(out) % lanes
    readings = np.empty(64, np.float32)
    # The last few columns are padded to a full register, so that they are rounded like the others.
    last_words, last_sums = np.zeros(lanes, np.uint64), np.zeros(lanes, np.float32)
    out[:] = 0
    for word in range(bits.shape[0]):
        present = min(64, len(values) - 64 * word)
        for row in range(present):
            readings[row] = scale * values[np.uint64(64 * word + row)]
        readings[present:] = 0
        _add_word(bits, word * bits.shape[1] + first, whole, readings, out, lanes)
        if whole < len(out):
            for column in range(whole, len(out)):
                last_words[column - whole] = bits[word, first + column]
            _add_word(last_words, 0, lanes, readings, last_sums, lanes)
    for column in range(whole, len(out)):
        out[column] = last_sums[column - whole]


@intrinsic(prefer_literal=True)
def _add_word(
    typing_context: Any, words: Any, at: Any, count: Any, readings: Any, out: Any, width: Any
) -> Any:
    """Add to out[c] the 64 readings, signed by the bits of words.flat[at + c], for c < count."""
    lanes = width.literal_value
    step = lanes.bit_length() - 1  # the chips that one look-up covers
    floats, indices = ir.VectorType(ir.FloatType(), lanes), ir.VectorType(ir.IntType(32), lanes)
    # A permutation reads 32-bit indices, so each half of a word is cut into groups of its own.
    groups = [(half, shift) for half in (0, 1) for shift in range(0, 32, step)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(floats, [floats, indices]), _PERMUTATIONS[lanes]
        )
        index = arguments[1].type

        def signed_reading(row: int, bit: int) -> Any:
            place = vector_pointer(context, builder, readings, arguments[3], index(row), 1)
            reading = builder.load(place, align=1)
            signs = floats([-1.0 if entry >> bit & 1 else 1.0 for entry in range(lanes)])
            return builder.fmul(shuffle(builder, reading, reading, [0] * lanes), signs)

        def total(terms: list[Any]) -> Any:
            """Adds in pairs, so that the additions do not wait for each other."""
            middle = len(terms) // 2
            return (
                builder.fadd(total(terms[:middle]), total(terms[middle:])) if middle else terms[0]
            )

        tables = [
            total([signed_reading(32 * half + shift + b, b) for b in range(min(step, 32 - shift))])
            for half, shift in groups
        ]
        with cgutils.for_range_slice(builder, index(0), arguments[2], index(lanes)) as (column, _):
            start = builder.add(arguments[1], column)
            place = vector_pointer(context, builder, words, arguments[0], start, lanes)
            both = builder.bitcast(
                builder.load(place, align=1), ir.VectorType(ir.IntType(32), 2 * lanes)
            )
            halves = [shuffle(builder, both, both, list(range(h, 2 * lanes, 2))) for h in (0, 1)]
            # The permutation reads only the lowest bits of an index, so no mask is needed.
            found = [
                builder.call(permute, [table, builder.lshr(halves[half], indices([shift] * lanes))])
                for table, (half, shift) in zip(tables, groups, strict=True)
            ]
            target = vector_pointer(context, builder, out, arguments[4], column, lanes)
            builder.store(
                builder.fadd(builder.load(target, align=1), total(found)), target, align=1
            )

    return types.void(words, types.intp, types.intp, readings, out, width), generate
