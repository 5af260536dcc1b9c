"""Chips from the rows of a Hadamard matrix, whose products need no matrix."""

import weakref
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.hadamard import hadamard, parity_signs
from ensemble_sim.core.compiled.intrinsics import multiply_high
from ensemble_sim.core.compiled.jit import kernel
from ensemble_sim.core.compiled.partial_columns import add_walsh_columns
from ensemble_sim.core.operators.chips import Chips, Rademacher
from ensemble_sim.core.operators.projection import float_vector

_ROW_ADDRESS = 2**64 - 1  # no node has this address, so its random stream chooses the rows


@dataclass(frozen=True, eq=False)
class _Draw:
    rows: Array
    signs: Array
    picks: Array


# The nodes and the fusion center use the same draw, which is kept while any operator holds it.
_live_draws: weakref.WeakValueDictionary[tuple[int, int, int], _Draw] = (
    weakref.WeakValueDictionary()
)


class Walsh(Chips):
    """Random rows of a Hadamard matrix, with a random sign for each node.

    With N (`size`) the next power of two ≥ nodes, slots come in blocks of N, and node a's chip
    for slot j is signs[j // N, a]·(−1)^popcount(rows[j] & a). Products take O(N log N) a block.
    Rows of one block are orthogonal over all N columns, so over the nodes only if nodes = N.

    Parameters
    ----------
    seed : int
        The beacon's seed, from 0 to 2⁶⁴ − 1.
    nodes, slots : int
        The operator has the shape (slots, nodes), and its entries are ±1/√nodes.

    Notes
    -----
    A node can derive its chips from the seed and its address. Its sign in block b is its
    `Rademacher` chip number b. The rows are a Fisher-Yates shuffle of 0…N − 1, which takes one word
    for each slot from the stream of the address 2⁶⁴ − 1. There may be 2³⁰ nodes, and as many slots.

    Examples
    --------
    >>> Walsh(seed=7, nodes=4, slots=2).gram().tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    @property
    def size(self) -> int:
        """N, the length of the transform."""
        return 1 << (self.nodes - 1).bit_length()

    @property
    def rows(self) -> Array:
        """Each slot's row of the Hadamard matrix, distinct within a block. Read-only int64."""
        return self._draw.rows

    @property
    def signs(self) -> Array:
        """Read-only int8, blocks × nodes: each node's first Rademacher chips."""
        return self._draw.signs

    @cached_property
    def _draw(self) -> _Draw:
        key, size = (self.seed, self.nodes, self.slots), self.size
        if (known := _live_draws.get(key)) is not None:
            return known
        stream = np.random.Philox(key=np.array([self.seed, _ROW_ADDRESS], np.uint64))
        rows = np.empty(self.slots, np.int64)
        _deal(stream.random_raw(self.slots), np.arange(size, dtype=np.int32), rows)
        signs = Rademacher(self.seed, self.nodes, -(-self.slots // size)).chips().copy()
        rows.flags.writeable = signs.flags.writeable = False
        draw = _live_draws[key] = _Draw(rows, signs, (np.arange(self.slots) & -size) + rows)
        return draw

    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        run = self.run(start, stop)
        rows = self.rows[start:stop, np.newaxis].astype(np.uint32)
        chips = parity_signs(rows & np.arange(self.nodes, dtype=np.uint32))
        chips *= self.signs[np.arange(run.start, run.stop) // self.size]
        return chips

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values, run = float_vector(values, self.nodes, "node"), self.run(start, stop)
        first = run.start // self.size
        signs = self.signs[first : -(-run.stop // self.size)]
        spectra = np.empty((len(signs), self.size), values.dtype)
        np.multiply(signs, values, out=spectra[:, : self.nodes])
        spectra[:, self.nodes :] = 0
        picks = self._draw.picks[start:stop]
        return (
            hadamard(spectra).take(picks - first * self.size if first else picks) * self.chip_size
        )

    def backward(self, samples: Array) -> Array:
        samples = float_vector(samples, self.slots, "slot")
        spectra = np.zeros((len(self.signs), self.size), samples.dtype)
        spectra.reshape(-1)[self._draw.picks] = samples * self.chip_size
        blocks = hadamard(spectra)[:, : self.nodes]
        blocks *= self.signs
        return blocks[0] if len(blocks) == 1 else blocks.sum(axis=0)

    def forward_until(self, addresses: Array, values: Array, start: int, stops: Array) -> Array:
        sums = np.zeros(stops.max() - start)
        add_walsh_columns(self.rows, self.signs, self.size, addresses, values, start, stops, sums)
        return sums * self.chip_size

    def _gram(self) -> Array:
        size, rows = self.size, self.rows
        gram = np.empty((self.slots, self.slots))
        blocks = np.arange(self.slots) // size
        # Two rows multiply to the row of their XOR, so one transform serves a pair of blocks.
        for block, signs in enumerate(self.signs):
            spectra = np.zeros((len(self.signs), size))
            spectra[:, : self.nodes] = self.signs * signs
            spectra = hadamard(spectra) / self.nodes
            own = slice(block * size, (block + 1) * size)
            spectra.take(blocks * size + (rows[own, np.newaxis] ^ rows), out=gram[own], mode="clip")
        return gram


@kernel
def _deal(words: Array, deck: Array, rows: Array) -> None:
    """A Fisher-Yates shuffle, one random word a card, that starts over when the deck runs out."""
    for slot in range(len(rows)):
        top = slot & (len(deck) - 1)
        drawn = top + np.int64(multiply_high(words[slot], np.uint64(len(deck) - top)))
        deck[top], deck[drawn] = deck[drawn], deck[top]
        rows[slot] = deck[top]
