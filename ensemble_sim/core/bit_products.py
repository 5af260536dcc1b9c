"""Products with a matrix of signs held at one bit each.

`bits` is uint64, words × columns: row j of column i is 1 − 2·(bit j % 64 of bits[j // 64, i]).
A byte stands for eight signs, so a table with an entry for each of its 256 values does eight
additions in one. A word's eight tables fit in the first-level cache.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.intrinsics import popcount
from ensemble_sim.core.jit import REORDER, kernel

_BYTE = np.uint64(255)


@kernel(fastmath=REORDER)
def signed_row_sums(
    bits: Array, values: Array, first: int, last: int, tables: Array, sums: Array
) -> None:
    """Set sums[64·first : 64·last] to those rows times `values`. `tables` is 2,048 of scratch."""
    for word in range(first, last):
        for entry in range(2048):
            tables[entry] = 0
        for column in range(len(values)):
            signs, value = bits[word, column], values[column]
            for byte in range(8):
                tables[np.uint64(256 * byte) + (signs >> np.uint64(8 * byte) & _BYTE)] += value
        # A table's halves differ in its top bit. Folding them together exposes the next bit.
        for byte in range(8):
            for bit in range(7, -1, -1):
                low, half = np.uint64(256 * byte), np.uint64(1 << bit)
                total = tables.dtype.type(0)
                for entry in range(low, low + half):
                    plus, minus = tables[entry], tables[entry + half]
                    total += plus - minus
                    tables[entry] = plus + minus
                sums[64 * word + 8 * byte + bit] = total


@kernel
def signed_column_sums(
    bits: Array, samples: Array, first: int, last: int, tables: Array, sums: Array
) -> None:
    """Add to sums[first:last] those columns times `samples`, which has 64 entries a word."""
    for word in range(bits.shape[0]):
        for byte in range(8):
            low = np.uint64(256 * byte)
            tables[low] = 0
            for bit in range(8):
                half, sample = np.uint64(1 << bit), samples[64 * word + 8 * byte + bit]
                for entry in range(low, low + half):
                    partial = tables[entry]
                    tables[entry], tables[entry + half] = partial + sample, partial - sample
        for column in range(np.uint64(first), np.uint64(last)):
            signs, total = bits[word, column], sums[column]
            for byte in range(8):
                total += tables[np.uint64(256 * byte) + (signs >> np.uint64(8 * byte) & _BYTE)]
            sums[column] = total


@kernel
def transpose_bits(bits: Array, rows: Array) -> None:
    """Fill `rows` (64·words × ⌈columns/64⌉, zeros) so that its bits run along each row."""
    for word in range(bits.shape[0]):
        for group in range(rows.shape[1]):
            for column in range(64 * group, min(64 * group + 64, bits.shape[1])):
                rows[64 * word + column % 64, group] = bits[word, column]
        # Swap the off-diagonal quarters of ever smaller squares (Hacker's Delight, 7-3).
        half, mask = 32, np.uint64(0xFFFFFFFF)
        while half:
            for row in range(64 * word, 64 * word + 64):
                if not row & half:
                    for group in range(rows.shape[1]):
                        upper, lower = rows[row, group], rows[row + half, group]
                        moved = (upper >> np.uint64(half) ^ lower) & mask
                        rows[row, group] = upper ^ moved << np.uint64(half)
                        rows[row + half, group] = lower ^ moved
            half //= 2
            mask ^= mask << np.uint64(half)


@kernel
def row_correlations(rows: Array, columns: int, first: int, last: int, out: Array) -> None:
    """Fill the symmetric `out` with the mean product of two rows' signs.

    Item i is row i together with the row as far from the end, so that all items cost alike.
    """
    count = len(out)
    for item in range(2 * first, 2 * last):
        row = count - 1 - item // 2 if item % 2 else item // 2
        for other in range(row + 1):
            differing = 0
            for group in range(rows.shape[1]):
                differing += popcount(rows[row, group] ^ rows[other, group])
            out[row, other] = out[other, row] = (columns - 2 * differing) / columns
