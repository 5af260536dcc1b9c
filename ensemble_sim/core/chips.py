"""Projections whose weights are signs that each node derives from a seed and its address."""

import numbers
import weakref
from abc import abstractmethod
from functools import cached_property

import numpy as np

from ensemble_sim.core import bit_products
from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.philox import fill_streams
from ensemble_sim.core.projection import Projection, float_vector
from ensemble_sim.core.threads import share_out

MAX_SIZE = 2**30  # nodes, and slots
MAX_STORED_CHIPS = 2**39  # 64 GiB

# Nodes and fusion center ask for the same chips. An entry lasts while an operator holds it.
_live_bits: weakref.WeakValueDictionary[tuple[int, int, int], Array] = weakref.WeakValueDictionary()


class Chips(Projection):
    """A slots × nodes matrix with entries ±1/√nodes. Nothing is computed until it is used."""

    def __init__(self, seed: int, nodes: int, slots: int) -> None:
        self.seed = _whole_number("seed", seed, 0, 2**64 - 1)
        super().__init__(
            _whole_number("slots", slots, 1, MAX_SIZE), _whole_number("nodes", nodes, 1, MAX_SIZE)
        )
        self.scale: float = self.nodes**-0.5

    def __repr__(self) -> str:
        return f"{type(self).__name__}(seed={self.seed}, nodes={self.nodes}, slots={self.slots})"

    @abstractmethod
    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        """The signs of rows start:stop, as int8."""

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self.chips(start, stop) * self.scale

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return np.full(self.nodes, len(self.run(start, stop)) / self.nodes)

    def column_peak(self) -> Array:
        return np.full(self.nodes, 1 / self.nodes)

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return np.full(self.nodes, len(self.run(start, stop)))


class Rademacher(Chips):
    """Independent fair signs, held at one bit each.

    Node a takes the words of `numpy.random.Philox(key=[seed, a]).random_raw()`; its chip for slot
    j is 1 − 2·(bit j % 64 of word j // 64). More slots or nodes leave the earlier chips alone.

    >>> Rademacher(seed=7, nodes=4096, slots=1024).chips().shape
    (1024, 4096)
    """

    def __init__(self, seed: int, nodes: int, slots: int) -> None:
        super().__init__(seed, nodes, slots)
        if self.nodes * self.slots > MAX_STORED_CHIPS:
            raise InputError(
                f"{self.nodes:,} nodes × {self.slots:,} slots of Rademacher chips would take "
                f"{self.nodes * self.slots / 2**33:,.0f} GiB; use Walsh chips, which need no matrix"
            )

    @cached_property
    def bits(self) -> Array:
        """Read-only uint64, ⌈slots/64⌉ × nodes: bit j % 64 of bits[j // 64, a] is set where node
        a's chip for slot j is −1. Bits past the last slot are clear."""
        key = (self.seed, self.nodes, self.slots)
        if (known := _live_bits.get(key)) is not None:
            return known
        bits = np.empty((-(-self.slots // 64), self.nodes), np.uint64)
        share_out(
            lambda first, last: fill_streams(np.uint64(self.seed), first, last, bits),
            self.nodes,
            nanoseconds=5 * max(4, len(bits)) * self.nodes,
        )
        bits[-1] &= np.uint64(2**64 - 1 >> -self.slots % 64)
        bits.flags.writeable = False
        _live_bits[key] = bits
        return bits

    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        run = self.run(start, stop)
        words = self.bits[run.start // 64 : -(-run.stop // 64)].astype("<u8", copy=False)
        octets = words.view(np.int8).reshape(len(words), self.nodes, 8).transpose(0, 2, 1)
        octets = octets.reshape(-1, self.nodes)[run.start % 64 // 8 :][: len(run) // 8 + 2]
        # Move each bit to the top of its byte, spread it over the byte (0 or −1), and set the last.
        lifts = (1 << np.arange(7, -1, -1)).astype(np.int8)[:, np.newaxis]
        signs = np.ascontiguousarray(octets)[:, np.newaxis] * lifts
        signs >>= 7
        signs |= 1
        return signs.reshape(-1, self.nodes)[run.start % 8 :][: len(run)]

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values, run = float_vector(values, self.nodes, "node"), self.run(start, stop)
        bits = self.bits[run.start // 64 : -(-run.stop // 64)]
        sums = np.empty(64 * len(bits), values.dtype)

        def add_words(first: int, last: int) -> None:
            tables = np.empty(2048, values.dtype)
            bit_products.signed_row_sums(bits, values, first, last, tables, sums)

        share_out(add_words, len(bits), nanoseconds=3 * bits.size)
        return sums[run.start % 64 :][: len(run)] * self.scale

    def adjoint(self, samples: Array) -> Array:
        samples, bits = float_vector(samples, self.slots, "slot"), self.bits
        padded = np.zeros(64 * len(bits), samples.dtype)
        np.multiply(samples, self.scale, out=padded[: self.slots])
        sums = np.zeros(self.nodes, samples.dtype)

        def add_nodes(first: int, last: int) -> None:
            tables = np.empty(2048, samples.dtype)
            bit_products.signed_column_sums(bits, padded, first, last, tables, sums)

        share_out(add_nodes, self.nodes, nanoseconds=3 * bits.size)
        return sums

    def gram(self) -> Array:
        rows = np.zeros((64 * len(self.bits), -(-self.nodes // 64)), np.uint64)
        bit_products.transpose_bits(self.bits, rows)
        gram = np.empty((self.slots, self.slots))
        share_out(
            lambda first, last: bit_products.row_correlations(rows, self.nodes, first, last, gram),
            (self.slots + 1) // 2,
            nanoseconds=0.2 * self.slots * rows.size,
        )
        return gram


def _whole_number(name: str, value: int, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        raise InputError(f"{name} must lie between {least} and {most:,}, not {value}")
    return int(value)
