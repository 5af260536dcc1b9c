"""Products with a matrix of ±1 chips that is stored at one bit a chip.

`bits` is uint64, words × columns: row j of column i is 1 − 2·(bit j % 64 of bits[j // 64, i]). Bits
past the last row are clear. `column_sums` looks up tables of partial sums, as in the method of the
Four Russians (Arlazarov, Dinic, Kronrod and Faradzev, 1970). It runs on any processor, and
`register_lookup` is faster in float32 with AVX2 or AVX-512.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.bit_vectors import store_sums, transpose_square
from ensemble_sim.core.compiled.intrinsics import popcount
from ensemble_sim.core.compiled.jit import REORDER, kernel

_BYTE = np.uint64(255)
# The four signs that each value of a nibble (half a byte) stands for: 4 × 16.
_NIBBLE_SIGNS = 1 - 2 * (np.arange(16) >> np.arange(4)[:, np.newaxis] & 1).astype(np.float32)


@kernel(fastmath=REORDER)
def column_sums(bits: Array, values: Array, scale: float, first: int, out: Array) -> None:
    """Set out[i] to `scale` times the inner product of column `first` + i with `values` (rows,).

    A byte stands for eight signs, so a table of the sums for its 256 values does eight additions in
    one look-up. Each table is built from those of its two nibbles. A word's eight tables fit in the
    first-level cache.
    """
    scaled, nibbles = np.empty(64, out.dtype), np.empty(256, out.dtype)
    tables = np.empty(2048, out.dtype)
    for column in range(len(out)):
        out[column] = 0
    for word in range(bits.shape[0]):
        for row in range(64):
            scaled[row] = scale * values[64 * word + row] if 64 * word + row < len(values) else 0.0
        for nibble in range(16):
            a, b = scaled[4 * nibble], scaled[4 * nibble + 1]
            c, d = scaled[4 * nibble + 2], scaled[4 * nibble + 3]
            for entry in range(16):
                nibbles[16 * nibble + entry] = (
                    a * _NIBBLE_SIGNS[0, entry] + b * _NIBBLE_SIGNS[1, entry]
                ) + (c * _NIBBLE_SIGNS[2, entry] + d * _NIBBLE_SIGNS[3, entry])
        for byte in range(8):
            for high in range(16):
                upper = nibbles[32 * byte + 16 + high]
                store_sums(tables, 256 * byte + 16 * high, nibbles, 32 * byte, upper)
        for column in range(len(out)):
            signs, total = bits[word, np.uint64(first + column)], out[column]
            for byte in range(8):
                total += tables[np.uint64(256 * byte) + (signs >> np.uint64(8 * byte) & _BYTE)]
            out[column] = total


@kernel
def transpose_bits(bits: Array, out: Array) -> None:
    """Fill `out` (⌈columns/64⌉ × 64·words) with the transposed matrix, in the same packing."""
    square = np.empty(64, np.uint64)
    for word in range(bits.shape[0]):
        for group in range(out.shape[0]):
            present = min(64, bits.shape[1] - 64 * group)
            for column in range(present):
                square[column] = bits[word, np.uint64(64 * group + column)]
            for column in range(present, 64):
                square[np.uint64(column)] = 0
            transpose_square(square, out, group * out.shape[1] + 64 * word)


@kernel
def row_correlations(rows: Array, columns: int, first: int, last: int, out: Array) -> None:
    """Fill the symmetric `out` with the mean product of each two rows' signs.

    `rows` is rows × words, as `transpose_bits` packs it. The call does the work items
    `first`:`last`. Item i is row i together with the row as far from the end, so that all items
    take equally long and threads can share them evenly.
    """
    count = len(out)
    for item in range(2 * first, 2 * last):
        row = count - 1 - item // 2 if item % 2 else item // 2
        for other in range(row + 1):
            differing = 0
            for group in range(rows.shape[1]):
                differing += popcount(rows[row, group] ^ rows[other, group])
            out[row, other] = out[other, row] = (columns - 2 * differing) / columns
