"""Processor instructions that Numba does not offer, and helpers for writing more of them.

A Numba intrinsic is called at compile time with its arguments' types. It returns a signature and a
`generate` function, which emits the LLVM code. These use LLVM's generic types, so they compile for
any processor.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types

# Untyped, because Numba's annotation counts the typing context among a caller's arguments.
intrinsic: Any = extending.intrinsic


@intrinsic
def multiply_high(typing_context: Any, left: Any, right: Any) -> Any:
    """The upper 64 bits of the product of two uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The number of set bits in a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


def vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: int
) -> Any:
    """For use in an intrinsic: the address of `lanes` items from a flat index of an array."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), lanes)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    """For use in an intrinsic: the chosen lanes of two vectors laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))
