"""The inner steps of `bit_products`, as explicit SIMD code, since LLVM does not vectorize them.

Each is a Numba intrinsic (see `intrinsics`), whose `generate` emits LLVM instructions.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ensemble_sim.core.compiled.intrinsics import intrinsic, shuffle, vector_pointer


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, ir.IntType(32)(0))
    return shuffle(builder, single, single, [0] * lanes)


@intrinsic
def store_sums(typing_context: Any, out: Any, to: Any, terms: Any, at: Any, addend: Any) -> Any:
    """out[to : to + 16] = terms[at : at + 16] + addend."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source = vector_pointer(context, builder, terms, arguments[2], arguments[3], 16)
        sums = builder.fadd(builder.load(source, align=1), _broadcast(builder, arguments[4], 16))
        target = vector_pointer(context, builder, out, arguments[0], arguments[1], 16)
        builder.store(sums, target, align=1)

    return types.void(out, types.intp, terms, types.intp, out.dtype), generate


@intrinsic
def transpose_square(typing_context: Any, square: Any, out: Any, to: Any) -> Any:
    """Write the transpose of 64 words, as a square of bits, at a flat index of `out`.

    Swaps the off-diagonal quarters of ever smaller squares (Hacker's Delight, section 7-3).
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        index = arguments[2].type
        places = [
            vector_pointer(context, builder, square, arguments[0], index(at), 4)
            for at in range(0, 64, 4)
        ]
        vectors = [builder.load(place, align=1) for place in places]

        def swapped(upper: Any, lower: Any, half: int) -> tuple[Any, Any]:
            mask = sum(1 << bit for bit in range(64) if not bit & half)
            shift, keep = upper.type([half] * 4), upper.type([mask] * 4)
            moved = builder.and_(builder.xor(builder.lshr(upper, shift), lower), keep)
            return builder.xor(upper, builder.shl(moved, shift)), builder.xor(lower, moved)

        # The 64 words are held as 16 vectors of four. Words four or more apart lie in different
        # vectors, so these swaps work on whole vectors.
        for half in (32, 16, 8, 4):
            for i, j in ((i, i + half // 4) for i in range(16) if not i & half // 4):
                vectors[i], vectors[j] = swapped(vectors[i], vectors[j], half)
        # Words one or two apart share a vector, so their lanes are first shuffled into two.
        for i in range(0, 16, 2):
            pair = vectors[i], vectors[i + 1]
            for half, lanes in (
                (2, ([0, 1, 4, 5], [2, 3, 6, 7])),
                (1, ([0, 4, 2, 6], [1, 5, 3, 7])),
            ):
                upper, lower = (shuffle(builder, *pair, chosen) for chosen in lanes)
                upper, lower = swapped(upper, lower, half)
                pair = (
                    shuffle(builder, upper, lower, lanes[0]),
                    shuffle(builder, upper, lower, lanes[1]),
                )
            for at, vector in zip((4 * i, 4 * i + 4), pair, strict=True):
                place = builder.add(arguments[2], index(at))
                builder.store(
                    vector, vector_pointer(context, builder, out, arguments[1], place, 4), 1
                )

    return types.void(square, out, types.intp), generate
