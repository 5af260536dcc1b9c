"""Chips: ±1 weights that each node derives from the beacon's seed and its own address.

These are the random projections of Haupt and Nowak.
"""

import numbers
import weakref
from abc import abstractmethod
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled import bit_products
from ensemble_sim.core.compiled.partial_columns import add_bit_columns
from ensemble_sim.core.compiled.philox import fill_streams
from ensemble_sim.core.compiled.register_lookup import lookup_sums, usable_lanes
from ensemble_sim.core.compiled.threads import share_out
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection, float_vector

_WORDS_WORTH_THREADS = 2**16  # in a smaller matrix, even asking for threads shows in the time
MAX_SIZE = 2**30  # nodes, and slots: the largest power of two that Walsh's int32 indices can hold
# Chips are stored at a bit each, along with their transpose. This many take 64 GiB, a round choice
# for all the memory of a large workstation.
MAX_STORED_CHIPS = 2**38

# The nodes and the fusion center use the same chips, so they are computed once. The reference is
# weak, since the bits can take gigabytes and must go when the last operator that uses them does.
_live_bits: weakref.WeakValueDictionary[tuple[int, int, int], Array] = weakref.WeakValueDictionary()


class Chips(Projection):
    """A slots × nodes matrix with entries ±1/√nodes. Nothing is computed until it is used."""

    chip_size: float

    def __init__(self, seed: int, nodes: int, slots: int) -> None:
        self.seed = _whole_number("seed", seed, 0, 2**64 - 1)
        super().__init__(
            _whole_number("slots", slots, 1, MAX_SIZE), _whole_number("nodes", nodes, 1, MAX_SIZE)
        )
        self.chip_size = self.nodes**-0.5

    def __repr__(self) -> str:
        return f"{type(self).__name__}(seed={self.seed}, nodes={self.nodes}, slots={self.slots})"

    @abstractmethod
    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        raise NotImplementedError

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self.chips(start, stop) * self.chip_size

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return np.full(self.nodes, len(self.run(start, stop)) / self.nodes)

    def column_peak(self) -> Array:
        return np.full(self.nodes, 1 / self.nodes)

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return np.full(self.nodes, len(self.run(start, stop)))


class Rademacher(Chips):
    """Independent fair signs, ±1/√nodes, held at one bit each.

    Node a takes the words of `numpy.random.Philox(key=[seed, a]).random_raw()`. Its chip for slot
    j is 1 − 2·(bit j % 64 of word j // 64), so adding slots or nodes leaves the earlier chips as
    they were.

    Parameters
    ----------
    seed : int
        The beacon's seed, from 0 to 2⁶⁴ − 1.
    nodes, slots : int
        The operator has the shape (slots, nodes), and takes nodes × slots / 4 bytes.

    Examples
    --------
    >>> Rademacher(seed=7, nodes=4096, slots=1024).chips().shape
    (1024, 4096)
    """

    has_independent_entries = True

    def __init__(self, seed: int, nodes: int, slots: int) -> None:
        super().__init__(seed, nodes, slots)
        if self.nodes * self.slots > MAX_STORED_CHIPS:
            raise InputError(
                f"{self.nodes:,} nodes × {self.slots:,} slots of Rademacher chips would take "
                f"{self.nodes * self.slots / 2**32:,.0f} GiB; use Walsh chips, which need no matrix"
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

    @cached_property
    def _bits_by_slot(self) -> Array:
        """The transpose of `bits`, packed alike: ⌈nodes/64⌉ × slots, padded to whole words."""
        packed = np.empty((-(-self.nodes // 64), 64 * len(self.bits)), np.uint64)
        bit_products.transpose_bits(self.bits, packed)
        packed.flags.writeable = False
        return packed

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values, run = float_vector(values, self.nodes, "node"), self.run(start, stop)
        return _column_sums(self._bits_by_slot, values, self.chip_size, run)

    def backward(self, samples: Array) -> Array:
        samples = float_vector(samples, self.slots, "slot")
        return _column_sums(self.bits, samples, self.chip_size, range(self.nodes))

    def forward_until(self, addresses: Array, values: Array, start: int, stops: Array) -> Array:
        sums = np.zeros(stops.max() - start)
        add_bit_columns(self.bits, addresses, values, start, stops, sums)
        return sums * self.chip_size

    def _gram(self) -> Array:
        rows = self._bits_by_slot.T.copy()
        gram = np.empty((self.slots, self.slots))
        share_out(
            lambda first, last: bit_products.row_correlations(rows, self.nodes, first, last, gram),
            (self.slots + 1) // 2,
            nanoseconds=0.2 * self.slots * rows.size,
        )
        return gram


def _column_sums(bits: Array, values: Array, scale: float, columns: range) -> Array:
    sums = np.empty(len(columns), values.dtype)
    in_registers = values.dtype == np.float32 and usable_lanes()
    product = lookup_sums if in_registers else bit_products.column_sums
    if bits.size < _WORDS_WORTH_THREADS:
        product(bits, values, scale, columns.start, sums)
        return sums

    def add(first: int, last: int) -> None:
        product(bits, values, scale, columns.start + first, sums[first:last])

    share_out(add, len(sums), nanoseconds=(0.3 if in_registers else 2) * len(bits) * len(sums))
    return sums


def _whole_number(name: str, value: int, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be an integer, not {value!r}")
    if not least <= int(value) <= most:
        raise InputError(f"{name} must lie between {least} and {most:,}, not {value}")
    return int(value)
